"""Anthropic's Messages API."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from typing import Any

import msgspec
from msgspec import Struct

from leviath.context.messages import AssistantMessage, Instructions, Message, UserMessage
from leviath.providers.contract import Reply, Usage
from leviath.providers.faults import DECLINED, Fault, from_error
from leviath.providers.wires.base import NOTHING, Call, Json, Writer, encode, functions, offers_tools, safe_name
from leviath.providers.wires.media import IMAGES, PDF, Inline, with_stand_ins
from leviath.providers.wires.reading import Draft, Reader, ended_early, parsed_call

_CUT_OFF = ("max_tokens", "model_context_window_exceeded")
_DECLINED = ("refusal", "schema_enforcement_failed")
_SPOKEN = ("text", "tool_use")


class MessagesWriter(Writer):
    __slots__ = ()
    valid_id = re.compile(r"[\w-]+", re.ASCII)
    carries = (*IMAGES, PDF)

    def opening(self, call: Call) -> tuple[Json, list[Json]]:
        prompt = call.request.prompt
        fields: Json = {"model": call.model.id}
        if offers_tools(call):
            fields["tools"] = functions(call, "input_schema")
        if not (system := self.system_blocks(prompt)):
            return fields, []
        return (fields | {"system": system}, []) if call.model.takes_system else (fields, [_turn("user", system)])

    def entries(self, message: Message, marked: bool) -> list[Json]:
        if isinstance(message, AssistantMessage):
            turn = _turn("assistant", self._said(message))
        elif isinstance(message, Instructions):
            turn = _turn("system", [self.text_block(message.text), *_tool_changes(message)])
        elif isinstance(message, UserMessage):
            turn = _turn("user", self.blocks(message.text, message.parts))
        else:
            results: list[Json] = [
                {"type": "tool_result", "tool_use_id": sent, "content": self.content(result.text, result.parts)}
                | ({"is_error": True} if result.failed else {})
                for sent, result in zip(self.open_ids, message.results, strict=True)
            ]
            turn = _turn("user", results)
        if marked:
            self.mark(turn["content"])
        return [turn]

    def _said(self, message: AssistantMessage) -> list[Json]:
        uses = [
            {"type": "tool_use", "id": sent, "name": name, "input": call.arguments}
            for sent, name, call in self.sendable(message)
        ]
        blocks = self.in_order(message, with_stand_ins(message.text, message.parts), tool_use=uses)
        return blocks if blocks and blocks[-1]["type"] in _SPOKEN else [*blocks, self.text_block(NOTHING)]

    def media_block(self, media: Inline) -> Json:
        inline = {"type": "base64", "media_type": media.part.mime_type, "data": media.data}
        source = {"type": "file", "file_id": media.file_id} if media.file_id else inline
        return {"type": "image" if media.is_image else "document", "source": source}

    def closing(self, call: Call, given: Json) -> Json:
        fields = given | {"max_tokens": call.request.max_tokens, "stream": call.stream}
        if call.request.forbid_tools and offers_tools(call):
            # Another `tool_choice` is another cache, which no later request would read.
            fields["tool_choice"] = {"type": "none"}
        elif not call.request.one_off:
            # At the top level it marks the last block, so no message changes when the end moves on.
            fields["cache_control"] = self.marker
        return fields


def _turn(role: str, content: list[Json]) -> Json:
    return {"role": role, "content": content}


def _tool_changes(message: Instructions) -> Iterator[Json]:
    for name in message.removed:
        yield {"type": "tool_removal", "tool": {"type": "tool_reference", "name": safe_name(name)}}
    for tool in message.added:
        definition = {"name": safe_name(tool.name), "description": tool.description, "input_schema": tool.schema}
        yield {"type": "tool_addition", "tool": {"type": "tool_definition", "definition": definition}}


class _Counts(Struct):
    input_tokens: int | None = None
    output_tokens: int | None = None
    cache_read_input_tokens: int | None = None
    cache_creation_input_tokens: int | None = None


class _Message(Struct):
    content: list[Json] = []
    stop_reason: str | None = None
    usage: _Counts | None = None
    error: Any = None


class _Delta(Struct, gc=False):
    text: str | None = None
    partial_json: str | None = None
    thinking: str | None = None
    signature: str | None = None
    stop_reason: str | None = None


class _Event(Struct, gc=False):
    type: str = "error"
    index: int = 0
    delta: _Delta | None = None
    content_block: Json | None = None
    message: _Message | None = None
    usage: _Counts | None = None
    error: Any = None


class _Block(Struct):
    """A block as it opened, and the text or JSON that has been streamed into it."""

    fields: Json
    pieces: list[str] = []

    def complete(self) -> Json:
        kind, streamed = self.fields["type"], "".join(self.pieces)
        if kind in ("text", "thinking"):
            return self.fields | {kind: self.fields.get(kind, "") + streamed}
        return self.fields | {"input": msgspec.json.decode(streamed)} if streamed else self.fields


_decode_event = msgspec.json.Decoder(_Event).decode
_decode_message = msgspec.json.Decoder(_Message).decode


class MessagesReader(Reader):
    def __init__(self, call: Call, on_text: Callable[[str], None] | None) -> None:
        super().__init__(call, on_text)
        self._blocks: list[_Block] = []
        self._open: dict[int, _Block] = {}
        self._counts = self._before_pause = (0, 0, 0, 0)
        self._stop: str | None = None
        self._ended = False

    def events(self, payloads: list[bytes]) -> None:
        for payload in payloads:
            if self._ended:
                return
            event = _decode_event(payload)
            kind, delta = event.type, event.delta
            if kind == "content_block_delta" and delta:
                block = self._open[event.index]
                block.pieces.append(delta.text or delta.partial_json or delta.thinking or "")
                if delta.signature:
                    block.fields["signature"] = block.fields.get("signature", "") + delta.signature
                elif delta.text and self.on_text:
                    self.on_text(delta.text)
            elif kind == "content_block_start" and event.content_block:
                self._open[event.index] = self._add(event.content_block)
            elif kind == "message_start" and event.message:
                self._count(event.message.usage)
            elif kind == "message_delta" and delta:
                self._stop = delta.stop_reason or self._stop
                self._count(event.usage)
            elif kind == "message_stop":
                self._ended = True
            elif kind == "error":
                raise from_error(event.error)

    def whole(self, body: bytes) -> None:
        message = _decode_message(body)
        if message.error:
            raise from_error(message.error)
        for fields in message.content:
            self._add(fields)
        self._count(message.usage)
        self._stop, self._ended = message.stop_reason, bool(message.stop_reason or message.content)

    def _add(self, fields: Json) -> _Block:
        self._blocks.append(_Block(fields))
        self.tell(fields.get("text"))
        return self._blocks[-1]

    def _count(self, counts: _Counts | None) -> None:
        if counts:
            fresh, output, read, written = self._counts
            self._counts = (
                counts.input_tokens or fresh,
                counts.output_tokens or output,
                counts.cache_read_input_tokens or read,
                counts.cache_creation_input_tokens or written,
            )

    def continuation(self) -> bytes:
        if self._stop != "pause_turn" or not self._ended:
            return b""
        self._before_pause, self._counts = self._totals(), (0, 0, 0, 0)
        self._stop, self._ended = None, False
        return b"," + encode(_turn("assistant", [block.complete() for block in self._blocks]))

    def _totals(self) -> tuple[int, int, int, int]:
        now, before = self._counts, self._before_pause
        return now[0] + before[0], now[1] + before[1], now[2] + before[2], now[3] + before[3]

    def reply(self) -> Reply:
        if not self._ended:
            raise ended_early()
        cut_off, draft = self._stop in _CUT_OFF, Draft(self.call.route.name)
        for block in self._blocks:
            fields = block.fields
            if fields["type"] == "text":
                draft.say(block.complete()["text"])
            elif fields["type"] == "tool_use":
                arguments = "".join(block.pieces) or fields.get("input") or ""
                lost = cut_off and block is self._blocks[-1]
                draft.call(parsed_call(fields.get("id"), fields["name"], arguments, lost))
            elif (thought := block.complete()).get("signature") or thought["type"] != "thinking" or not cut_off:
                draft.think(thought)  # thinking that was cut off has no signature, and would be refused
        reply = draft.reply(Usage(*self._totals()), cut_off)
        if self._stop in _DECLINED:
            raise Fault(DECLINED, f"{self._stop}: {reply.message.text}".removesuffix(": "))
        return reply
