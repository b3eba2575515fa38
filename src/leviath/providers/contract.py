"""What a run asks of a provider, and what it gets back."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Protocol

from msgspec import Struct

from leviath.context.messages import AssistantMessage, Prompt
from leviath.errors import LeviathError
from leviath.mime.parts import File, Part

if TYPE_CHECKING:
    from leviath.config.model import Config
    from leviath.providers.network import Opener

Blocker = Literal[
    "provider_missing", "credits_exhausted", "auth_failed", "forbidden",
    "providers_unavailable", "provider_unreachable", "provider_timed_out", "provider_failed",
]  # fmt: skip


class Price(Struct, frozen=True, omit_defaults=True):
    """USD per million tokens."""

    input: float
    output: float
    cache_read: float
    cache_write: float
    long_from: int | None = None  # a prompt of more tokens than this is billed, whole, at `long`
    long: Price | None = None
    image_output: float | None = None  # where drawing costs more than writing

    def rates_for(self, usage: Usage) -> Price:
        return self.long if self.long and usage.input_tokens > (self.long_from or 0) else self

    def of(self, usage: Usage) -> float:
        rates = self.rates_for(usage)
        cached = usage.cached_tokens * rates.cache_read + usage.cache_write_tokens * rates.cache_write
        drawn = usage.image_tokens * ((self.image_output or rates.output) - rates.output)
        return (usage.prompt_tokens * rates.input + usage.completion_tokens * rates.output + cached + drawn) / 1e6


class Model(Struct, frozen=True, omit_defaults=True):
    """A model on a provider, with what was known of it when the run began. It holds no key: it is journaled."""

    provider: str
    id: str
    window: int
    max_output: int
    price: Price | None = None
    takes_tools: bool = True
    takes_temperature: bool = True
    takes_system: bool = True
    streams: bool = True
    input_types: tuple[str, ...] = ("text/*",)
    output_types: tuple[str, ...] = ("text/*",)
    retention: str = "unknown"  # how long the provider keeps a prompt: "zero", "<days>d", "indefinite" or "unknown"
    window_is_guess: bool = False
    takes_system_turns: bool = False  # system text among the messages, which leaves the cache before it intact
    takes_tool_turns: bool = False  # and changes to its tools there

    @property
    def label(self) -> str:
        return f"{self.provider}/{self.id}"


class Choice(Struct, frozen=True):
    """The models of one blueprint, best first. The first runs and the rest are failovers."""

    stages: dict[str, tuple[Model, ...]]
    summarizer: Model | None  # None: summaries use the stage's own model
    titlers: tuple[Model, ...]  # empty: no title
    warnings: tuple[str, ...]


class Request(Struct, frozen=True):
    prompt: Prompt
    max_tokens: int
    parameters: dict[str, Any] = {}
    timeout_secs: float | None = None  # for all tries together; None takes the config's
    forbid_tools: bool = False
    must_call: bool = False  # the stage still owes its answer; only a model too small to follow that is forced
    one_off: bool = False  # nothing will follow this prompt, so it is not worth paying to cache it
    # How a part of a message is to be sent: as these bytes, or as this text. Without it, as its stand-in.
    deliver: Callable[[Part], bytes | str] | None = None


class Usage(Struct, frozen=True, omit_defaults=True):
    prompt_tokens: int = 0  # neither read from the cache nor written to it
    completion_tokens: int = 0
    cached_tokens: int = 0
    cache_write_tokens: int = 0
    cost_usd: float | None = None  # None: the model has no price
    cost_is_exact: bool = False  # the provider stated the cost
    image_tokens: int = 0  # those of the completion that are an image or a video

    @property
    def input_tokens(self) -> int:
        return self.prompt_tokens + self.cached_tokens + self.cache_write_tokens


class Reply(Struct, frozen=True):
    message: AssistantMessage
    usage: Usage
    cut_off: bool = False  # stopped by the output cap
    files: tuple[File, ...] = ()  # media that the model made


class ProviderScript(Protocol):
    """A provider written in Rhai. Its methods raise LeviathError, whose `thrown` is what the script threw."""

    path: Path
    version: str
    secrets: set[str]

    @property
    def about(self) -> Any: ...  # its annotations
    @property
    def problem(self) -> str | None: ...
    def defines(self, function: str) -> bool: ...
    def list_models(self, opener: Opener) -> Any: ...
    def warm_models(self, models: list[str], opener: Opener) -> None: ...
    async def count_tokens(self, text: str, model: str, opener: Opener) -> Any: ...
    async def infer(self, request: Any, opener: Opener, take: Callable[[Any], None], streamed: bool) -> None: ...


FindScripts = Callable[["Config"], Mapping[str, ProviderScript]]


class ModelError(LeviathError):
    """A call that failed for good, its retries spent."""

    def __init__(self, message: str, *, try_next: bool = False, blocker: Blocker | None = None) -> None:
        super().__init__(message)
        self.try_next = try_next  # another model may well succeed
        self.blocker = blocker  # with no model left, the run pauses for this instead of failing


class PromptTooLong(ModelError):
    """The provider counted more than its window holds. `tokens` and `limit` are its figures, if it gave any."""

    def __init__(self, message: str, tokens: int | None = None, limit: int | None = None) -> None:
        super().__init__(message)
        self.tokens, self.limit = tokens, limit


class StaleReasoning(ModelError):
    """The provider refused thinking that was replayed to it. A new base drops that thinking."""
