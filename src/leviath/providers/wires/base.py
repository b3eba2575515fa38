"""What the wires share in writing: a prompt encoded piece by piece."""

from __future__ import annotations

import re
import zlib
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any, ClassVar

import msgspec
from msgspec import Struct, structs

from leviath.context.messages import AssistantMessage, Message, Prompt, ResultsMessage, ToolCall, ToolSpec, UserMessage
from leviath.mime.parts import Part
from leviath.providers.contract import Model, Reply, Request
from leviath.providers.vendors import Route
from leviath.providers.wires.media import Inline, delivered

Json = dict[str, Any]
encode = msgspec.json.Encoder().encode

MAX_SHARED_MARKERS = 3
FROM_TOOLS = "The files in the tool results above:"
NOTED = "Noted."  # parts two user turns for a model that refuses them side by side
NOTHING = "(empty)"  # stands in for blank text, which providers refuse
UNSIGNED = "skip_thought_signature_validator"  # stands in for Gemini's signature on a step that it did not think up
_OURS = frozenset({
    "model", "system", "instructions", "messages", "input", "contents", "prompt", "tools", "stream", "stream_options",
    "system_instruction", "n", "cache_control", "max_tokens", "max_completion_tokens", "max_output_tokens",
})  # fmt: skip
_ODD_IN_NAME = re.compile(r"[^\w-]", re.ASCII)


class Call(Struct):
    """A request, with all else that decides its bytes."""

    route: Route
    model: Model
    request: Request
    lane: str
    stream: bool
    cache_ttl: str
    refused: frozenset[str]  # fields that this model is known to refuse
    file_secs: int | None = None  # how long the vendor is to keep large parts; None sends them all inline
    files: dict[str, str] = {}  # by hash, the ids of those that it holds


class Writer(ABC):
    """The bytes of one prompt for one model. It lives in `Prompt.encoded`, so each message is encoded once."""

    __slots__ = (
        "_call_ids", "_deliver", "_files", "_key", "_last", "_pieces", "count", "marker", "model", "open_ids",
        "provider", "vendor",
    )  # fmt: skip
    list_name: ClassVar[bytes] = b"messages"
    valid_id: ClassVar[re.Pattern[str]] = re.compile(r"[\w-]{1,64}", re.ASCII)
    carries: ClassVar[tuple[str, ...]]  # the types that it can send as bytes

    def __init__(self, call: Call, key: object) -> None:
        self.provider, self.vendor, self.model = call.route.name, call.route.vendor, call.model
        self.marker = {"type": "ephemeral"} | ({"ttl": "1h"} if call.cache_ttl == "1h" else {})
        self.open_ids: list[str] = []  # of the latest calls, as they were sent
        self.count = 0  # of the messages encoded so far
        self._last: list[Message] = []  # the last two of them, which can still change if they got no reply
        self._key, self._deliver, self._files = key, call.request.deliver, call.files
        self._call_ids: set[str] = set()
        fields, first = self.opening(call)
        self._pieces = [b'%b%b"%b":[' % (encode(fields)[:-1], b"," if fields else b"", self.list_name)]
        self._pieces[0] = _shared(self._pieces[0] + (self.listed(first) if first else b""))

    @classmethod
    def body(cls, call: Call, continued: bytes = b"") -> list[bytes]:
        """The request in pieces. All that can change comes after the messages."""
        prompt = call.request.prompt
        key = (call.route.name, call.model.id, call.cache_ttl, prompt.shared_system, prompt.shared_messages)
        if type(prompt.encoded) is not cls or prompt.encoded._key != key or prompt.encoded._is_outdated(call):
            prompt.encoded = cls(call, key)
        self: Writer = prompt.encoded
        self._deliver, self._files = call.request.deliver, call.files
        for message in prompt.messages[self.count :]:
            marked = self.count + 1 in prompt.shared_messages and self.count + 1 in _marked_messages(prompt)
            sent = message if self.takes_calls(call) else _in_words(message)
            self._pieces.append(self.listed(self.entries(sent, marked)))
            self.count += 1
        self._last = prompt.messages[-2:]
        settings = encode(self.closing(call, parameters(call)))
        return [*self._pieces, b"".join((continued, self.list_end(call), b",", settings[1:]))]

    def takes_calls(self, call: Call) -> bool:
        """Whether earlier calls and results can be sent as such."""
        return call.model.takes_tools

    def _is_outdated(self, call: Call) -> bool:
        last = call.request.prompt.messages[self.count - len(self._last) : self.count]
        return last != self._last or not self._files.items() <= call.files.items()

    def listed(self, entries: list[Json]) -> bytes:
        """Entries as the next items of the list of messages."""
        return b"".join((b"" if self._pieces[-1].endswith(b"[") else b",", memoryview(encode(entries))[1:-1]))

    def list_end(self, call: Call) -> bytes:
        return b"]"

    def sendable(self, message: AssistantMessage) -> list[tuple[str, str, ToolCall]]:
        """Each call with an id and a name that this wire takes, whichever vendor's model made it."""
        self.open_ids = []
        for call in message.calls:
            sent = call.id
            while sent in self._call_ids or not self.valid_id.fullmatch(sent):
                sent = f"call_{len(self._call_ids)}_{zlib.crc32(sent.encode()):08x}"
            self._call_ids.add(sent)
            self.open_ids.append(sent)
        return [(sent, safe_name(call.name), call) for sent, call in zip(self.open_ids, message.calls, strict=True)]

    def thinking(self, message: AssistantMessage) -> tuple[Json, ...]:
        return message.reasoning.blocks if message.reasoning and message.reasoning.provider == self.provider else ()

    def in_order(self, message: AssistantMessage, text: str, **others: list[Json]) -> list[Json]:
        """A reply's blocks in their first order. Among its thinking, the stubs that `Draft` left hold their places."""
        blocks: list[Json] = []
        for block in (*self.thinking(message), {"type": "text", "length": len(text)}):
            kind, kept = block.get("type"), block.get("kept", {})
            if kind == "text":
                piece, text = text[: block["length"]], text[block["length"] :]
                blocks += [self.said_block(piece, kept)] if piece.strip() else []
            elif kind in others:
                blocks += [others[kind].pop(0) | kept] if others[kind] else []
            else:
                blocks.append(block)
        for unplaced in others.values():
            blocks += unplaced
        return blocks

    def delivered(self, parts: Iterable[Part]) -> list[Inline | str]:
        return [
            Inline(part, "", self._files[part.sha256])
            if part.deliver == "native" and part.sha256 in self._files
            else delivered(part, self._deliver, self.vendor, self.carries)
            for part in parts
        ]

    def blocks(self, text: str, parts: Iterable[Part]) -> list[Json]:
        """Text and parts as content blocks: at least one, and none blank."""
        items = [*([text] if text.strip() else []), *self.delivered(parts)] or [NOTHING]
        return [self.text_block(it) if isinstance(it, str) else self.media_block(it) for it in items]

    def content(self, text: str, parts: tuple[Part, ...]) -> str | list[Json]:
        """The same, for a place that takes a plain string too."""
        return self.blocks(text, parts) if parts else nonblank(text)

    def apart(self, text: str, parts: tuple[Part, ...]) -> tuple[str, list[Inline]]:
        """For a place that takes only a string: all the text, and the media that must go elsewhere."""
        if not parts:
            return nonblank(text), []
        sent = self.delivered(parts)
        told = (it if isinstance(it, str) else it.part.stand_in for it in sent)
        return "\n".join(filter(None, (text, *told))), [it for it in sent if isinstance(it, Inline)]

    def text_block(self, text: str) -> Json:
        return {"type": "text", "text": text}

    def said_block(self, text: str, kept: Json) -> Json:
        """The model's own text, with the fields that it came with."""
        return self.text_block(text) | kept

    def mark(self, blocks: list[Json]) -> None:
        """Puts a cache marker at the end of some blocks."""
        blocks[-1] = blocks[-1] | {"cache_control": self.marker}

    def system_blocks(self, prompt: Prompt) -> list[Json]:
        """The system text, with a cache marker at the end of each shared prefix."""
        blocks, unmarked = list[Json](), False
        for count, text in enumerate(prompt.system, 1):
            if text.strip():
                blocks.append(self.text_block(text))
                unmarked = True
            if unmarked and count in prompt.shared_system[:MAX_SHARED_MARKERS]:
                self.mark(blocks)
                unmarked = False
        return blocks

    @abstractmethod
    def media_block(self, media: Inline) -> Json: ...

    @abstractmethod
    def opening(self, call: Call) -> tuple[Json, list[Json]]:
        """The fields that precede the messages, and any message that precedes the prompt's own."""

    @abstractmethod
    def entries(self, message: Message, marked: bool) -> list[Json]:
        """One message on the wire. `marked` says that a shared prefix ends with it."""

    @abstractmethod
    def closing(self, call: Call, given: Json) -> Json:
        """The fields that follow the messages, among them the stage's parameters, which are `given`."""


@lru_cache(maxsize=32)
def _shared(piece: bytes) -> bytes:
    """The copy already held of these bytes: runs of one stage open with the same tools and instructions."""
    return piece


def _in_words(message: Message) -> Message:
    if isinstance(message, ResultsMessage):
        text = "\n\n".join(f"[{result.name} returned]\n{result.text}" for result in message.results)
        return UserMessage(text, tuple(part for result in message.results for part in result.parts))
    if isinstance(message, AssistantMessage) and message.calls:
        made = (f"[Called {call.name} with {encode(call.arguments).decode()}]" for call in message.calls)
        return AssistantMessage("\n".join(filter(None, (message.text, *made))), parts=message.parts)
    return message


def _marked_messages(prompt: Prompt) -> tuple[int, ...]:
    return prompt.shared_messages[: max(0, MAX_SHARED_MARKERS - len(prompt.shared_system))]


def parameters(call: Call) -> Json:
    """Those of the stage's parameters that may be passed on, and the fields that the route adds."""
    fields = {name: value for name, value in call.request.parameters.items() if name not in _OURS}
    if not call.model.takes_temperature or "temperature" in call.refused:
        fields.pop("temperature", None)
    for name, value in call.route.fields.items():
        nest(fields, name, value)
    return fields


def nest(fields: Json, name: str, inner: Json) -> None:
    """Adds to the object under `name`, keeping what the stage put there."""
    fields[name] = fields[name] | inner if isinstance(fields.get(name), dict) else inner


def offers_tools(call: Call) -> bool:
    return bool(call.request.prompt.tools) and call.model.takes_tools


def functions(call: Call, schema_name: str = "parameters") -> list[Json]:
    """The tools on offer, in the form that most wires start from."""
    tools = _by_safe_name(call.request.prompt.tools) if call.model.takes_tools else {}
    return [{"name": name, "description": tool.description, schema_name: tool.schema} for name, tool in tools.items()]


def _by_safe_name(tools: tuple[ToolSpec, ...]) -> dict[str, ToolSpec]:
    """Providers refuse a dot in a name, so `a.b` is offered as `a_b`, unless a tool has that name already."""
    exact = {tool.name for tool in tools}
    return {name: tool for tool in tools if (name := safe_name(tool.name)) == tool.name or name not in exact}


def with_own_names(reply: Reply, tools: tuple[ToolSpec, ...]) -> Reply:
    """The reply, with each call under its tool's name rather than the one offered."""
    if not any("." in tool.name for tool in tools):
        return reply
    names = {offered: tool.name for offered, tool in _by_safe_name(tools).items()}
    calls = tuple(structs.replace(it, name=names.get(it.name, it.name)) for it in reply.message.calls)
    return structs.replace(reply, message=structs.replace(reply.message, calls=calls))


def told(call: Call) -> Iterator[tuple[str, tuple[Part, ...]]]:
    """The text and the parts of each message and result."""
    for message in call.request.prompt.messages:
        if isinstance(message, ResultsMessage):
            yield from ((result.text, result.parts) for result in message.results)
        else:
            yield message.text, message.parts


def system_text(call: Call) -> str:
    return "\n\n".join(text for text in call.request.prompt.system if text.strip())


def system_turn(call: Call, content: str | list[Json]) -> list[Json]:
    """The instructions as a message of their own, if there are any."""
    return [{"role": "system" if call.model.takes_system else "user", "content": content}] if content else []


def safe_name(name: str) -> str:
    return _ODD_IN_NAME.sub("_", name)[:128] or "_"


def nonblank(text: str) -> str:
    return NOTHING if not text or text.isspace() else text
