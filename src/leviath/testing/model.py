"""A model that answers from a script, so that an agent can be tested with no key and no network.

model = ScriptedModel(call("read_file", path="notes.txt"), "The notes are about tea.")
async with Runtime(models=model) as runtime: ...
assert "tea" in model.requests[1].last
"""

from __future__ import annotations

import inspect
import logging
from collections import deque
from collections.abc import Awaitable, Callable, Iterator, Sequence
from itertools import count
from typing import TYPE_CHECKING, Any

from msgspec import Struct, json, structs

from leviath.blueprint.model import Blueprint
from leviath.blueprint.models import ModelRef
from leviath.config.model import Config
from leviath.context import tokens
from leviath.context.messages import AssistantMessage, Message, ResultsMessage, ToolCall, ToolSpec
from leviath.errors import LeviathError
from leviath.providers.catalog import FREE, Catalog
from leviath.providers.contract import Choice, Model, ModelError, Reply, Request, Usage
from leviath.providers.known import identity
from leviath.providers.model_cache import ModelCache
from leviath.providers.vendors import owner_of

if TYPE_CHECKING:
    from leviath.runs.events import CallKind
    from leviath.runs.live import Run

SUMMARY = "A summary of the earlier work."


class ModelRequest(Struct, frozen=True):
    """One call, as the model saw it."""

    run_id: str
    task: str
    stage: str
    kind: str  # "stage", "routing" (which stage comes next?) or "compaction"
    model: str
    tools: tuple[ToolSpec, ...]
    system: tuple[str, ...]
    messages: tuple[Message, ...]

    @property
    def last(self) -> str:
        """The text of the newest message: after tool calls, their results."""
        return "\n".join(texts(self.messages[-1:]))

    @property
    def text(self) -> str:
        """The whole prompt."""
        return "\n".join([*self.system, *texts(self.messages)])


def texts(messages: Sequence[Message]) -> Iterator[str]:
    for message in messages:
        if isinstance(message, ResultsMessage):
            yield from (result.text for result in message.results)
            continue
        yield from filter(None, [message.text])
        for made in message.calls if isinstance(message, AssistantMessage) else ():
            yield f"{made.name} {json.encode(made.arguments).decode()}"


Said = str | ToolCall | Sequence[str | ToolCall] | Reply | ModelError
Scripted = Said | Callable[[ModelRequest], Said | Awaitable[Said]]


def call(tool: str, /, **arguments: Any) -> ToolCall:
    try:
        return ToolCall("", tool, json.decode(json.encode(arguments)))  # as a model would send them
    except TypeError as error:
        raise LeviathError(f"the arguments of this {tool} call are not JSON ({error}): give plain values") from None


class ScriptedModel:
    """Gives its replies in order, to whichever run asks. Each is text, a `call`, a list of those, a `ModelError` to
    fail with, or a function from the `ModelRequest` to one of them.

    `then` answers once they are used up; without it, a further call fails its stage. `summary` answers every request
    for a summary. Tokens are estimated, and priced as for the first model that the stage names.
    """

    def __init__(self, *replies: Scripted, then: Scripted | None = None, summary: Scripted = SUMMARY) -> None:
        self.requests: list[ModelRequest] = []
        self.unused = deque(replies)
        self._then = ModelError("the scripted model has no reply left: add one") if then is None else then
        self._summary, self._call_numbers = summary, count(1)

    async def choose(self, blueprint: Blueprint, config: Config, override: str | None) -> Choice:
        stages = blueprint.stages.values()
        return Choice({it.name: (offline(it.model.models, config, override),) for it in stages}, None, (), ())

    async def ask(
        self, run: Run, kind: CallKind, model: Model, request: Request, admit: Callable[[], None], has_next: bool
    ) -> Reply:
        admit()
        state, prompt = run.state, request.prompt
        about = state.id, state.launch.task, state.stage.name, kind, model.label
        self.requests.append(seen := ModelRequest(*about, prompt.tools, prompt.system, tuple(prompt.messages)))
        scripted = self._summary if kind == "compaction" else self.unused.popleft() if self.unused else self._then
        reply = self._reply(await _said(scripted, seen))
        if kind == "stage" and reply.message.text:
            run.engine.watchers.streaming(state)(reply.message.text)
        if reply.usage != Usage():
            return reply
        given = tokens.count(seen.text) if request.one_off else state.window.prompt_tokens
        cached = 0 if request.one_off else min(given, state.cached_prefix)
        written = tokens.count(reply.message.text) + tokens.count_calls(reply.message)
        usage = Usage(completion_tokens=written, cached_tokens=cached, cache_write_tokens=given - cached)
        return structs.replace(reply, usage=structs.replace(usage, cost_usd=(model.price or FREE).of(usage)))

    def _reply(self, said: Said) -> Reply:
        if isinstance(said, ModelError):
            raise said
        if isinstance(said, Reply):
            return said
        pieces = [said] if isinstance(said, str | ToolCall) else said
        if not (isinstance(pieces, Sequence) and all(isinstance(piece, str | ToolCall) for piece in pieces)):
            raise ModelError(f"a scripted reply is text, a call(...) or a list of those, not {said!r:.200}")
        calls = (piece for piece in pieces if isinstance(piece, ToolCall))
        named = (structs.replace(made, id=made.id or f"call_{next(self._call_numbers)}") for made in calls)
        return Reply(AssistantMessage("\n".join(it for it in pieces if isinstance(it, str)), tuple(named)), Usage())


async def _said(scripted: Scripted, seen: ModelRequest) -> Said:
    try:
        said = scripted(seen) if callable(scripted) else scripted
        return await said if inspect.isawaitable(said) else said
    except ModelError:
        raise
    except Exception as error:  # such as a failed assertion
        logging.getLogger("leviath").exception("a scripted reply failed")
        return ModelError(f"a scripted reply raised {error!r}")


def offline(refs: Sequence[ModelRef], config: Config, override: str | None = None) -> Model:
    """The first of a stage's models, from the built-in tables alone. One with no known price is free."""
    catalog = Catalog(config, ModelCache())
    ref = catalog.pin(refs[0] if refs and not override else ModelRef(None, override or "model"))
    model = catalog.model(ref.provider or owner_of(identity(ref.model)) or "scripted", ref.model)
    # A failed call with system turns in it is made again without them, which would use up a reply.
    return structs.replace(model, price=model.price or FREE, takes_system_turns=False)
