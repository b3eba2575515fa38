"""What a model is sent and what it says, in no vendor's format."""

from __future__ import annotations

from typing import Any

from msgspec import Struct

from leviath.mime.parts import Part

NO_EFFECT = ("[error]", "[denied]", "[unavailable]", "[blocked]")


class ToolSpec(Struct, frozen=True):
    name: str
    description: str
    schema: dict[str, Any]


class ToolCall(Struct, frozen=True, omit_defaults=True):
    id: str
    name: str
    arguments: dict[str, Any]
    broken: str | None = None  # what arrived, when it was no JSON object; `arguments` is then {"_raw": broken}


class ToolResult(Struct, frozen=True):
    call_id: str
    name: str
    text: str
    parts: tuple[Part, ...] = ()

    @property
    def failed(self) -> bool:
        return self.text.startswith(NO_EFFECT)


class Reasoning(Struct, frozen=True):
    """A model's thinking as its provider sent it. Only that provider reads it or is sent it again."""

    provider: str
    blocks: tuple[dict[str, Any], ...]


class UserMessage(Struct, frozen=True):
    text: str
    parts: tuple[Part, ...] = ()


class Instructions(UserMessage, frozen=True):
    """System text among the messages, for a model that takes it. It follows a user turn; only a reply follows it."""

    added: tuple[ToolSpec, ...] = ()  # tools that are new from here on, or defined anew
    removed: tuple[str, ...] = ()


class AssistantMessage(Struct, frozen=True, omit_defaults=True):
    text: str = ""
    calls: tuple[ToolCall, ...] = ()
    reasoning: Reasoning | None = None
    parts: tuple[Part, ...] = ()


class ResultsMessage(Struct, frozen=True):
    """One result for each call of the message before it, in call order."""

    results: tuple[ToolResult, ...]


Message = UserMessage | AssistantMessage | ResultsMessage


class Prompt(Struct):
    """One base and the messages added since. It only grows: a new base is a new `Prompt`."""

    tools: tuple[ToolSpec, ...]
    system: tuple[str, ...]
    messages: list[Message]
    # Prefixes that a later base or another run is likely to share, as counts of system blocks and of messages.
    # A provider with explicit cache markers marks these (three at most between them) and the end.
    shared_system: tuple[int, ...] = ()
    shared_messages: tuple[int, ...] = ()
    system_sources: tuple[tuple[str, str], ...] = ()  # for each system block, its region (or "") and volatility
    added_tools: tuple[ToolSpec, ...] = ()  # by the `Instructions` among the messages
    encoded: Any = None  # the provider's own bytes for what it has sent so far, so that nothing is encoded twice
