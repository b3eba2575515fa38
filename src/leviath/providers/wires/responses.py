"""OpenAI's Responses API, which xAI and Meta speak too. Nothing is stored there, so reasoning comes back encrypted."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

import msgspec
from msgspec import Struct

from leviath.context.messages import AssistantMessage, Instructions, Message, UserMessage
from leviath.providers.contract import Reply, Usage
from leviath.providers.faults import DECLINED, Fault, from_error
from leviath.providers.wires import base
from leviath.providers.wires.base import NOTHING, Call, Json, Writer, encode, nest, offers_tools
from leviath.providers.wires.media import IMAGES, PDF, Inline, file_name, made, with_stand_ins
from leviath.providers.wires.reading import Draft, Reader, ended_early, parsed_call, usage_of

LEAST_CAP = 16
TICKS_PER_USD = 1e10
_BREAKPOINTS = re.compile(r"gpt-(5\.[6-9]|[6-9])")  # these read the cache only at a breakpoint
_NEVER_REASONS = re.compile(r"gpt-[34]")
_STATEFUL = ("previous_response_id", "conversation", "background")


class ResponsesWriter(Writer):
    __slots__ = ("_marks", "_shared")
    list_name = b"input"
    carries = (*IMAGES, PDF)

    def __init__(self, call: Call, key: object) -> None:
        self._marks = bool(_BREAKPOINTS.match(call.model.id)) and not call.request.one_off
        self._shared = max(call.request.prompt.shared_messages, default=0)
        super().__init__(call, key)

    def opening(self, call: Call) -> tuple[Json, list[Json]]:
        fields: Json = {"model": call.model.id}
        # Strict, which is the default, would make every optional argument required.
        tools = [{"type": "function", **function, "strict": False} for function in base.functions(call)]
        if "image/*" in call.model.output_types:
            tools.append({"type": "image_generation"})
        if tools:
            fields["tools"] = tools
        content = self.system_blocks(call.request.prompt) if self._marks else base.system_text(call)
        return fields, base.system_turn(call, content)

    def entries(self, message: Message, marked: bool) -> list[Json]:
        if isinstance(message, AssistantMessage):
            return self._said(message)
        if isinstance(message, UserMessage):
            role = "system" if isinstance(message, Instructions) else "user"
            field, entries = "content", [{"role": role, "content": self.content(message.text, message.parts)}]
        else:
            field, entries = "output", [
                {"type": "function_call_output", "call_id": sent, "output": self.content(it.text, it.parts)}
                for sent, it in zip(self.open_ids, message.results, strict=True)
            ]  # fmt: skip
        # Any later message may be where a request ends, and the next request must have a breakpoint there.
        if self._marks and (marked or self.count >= self._shared):
            content = entries[-1][field]
            entries[-1][field] = blocks = [self.text_block(content)] if isinstance(content, str) else content
            self.mark(blocks)
        return entries

    def _said(self, message: AssistantMessage) -> list[Json]:
        calls = [
            {"type": "function_call", "call_id": sent, "name": name, "arguments": encode(call.arguments).decode()}
            for sent, name, call in self.sendable(message)
        ]
        items = self.in_order(message, with_stand_ins(message.text, message.parts), tool_use=calls)
        while items and items[-1].get("type") == "reasoning":  # refused without the item that followed it
            items.pop()
        return items or [self.said_block(NOTHING, {})]

    def text_block(self, text: str) -> Json:
        return {"type": "input_text", "text": text}

    def said_block(self, text: str, kept: Json) -> Json:
        if "id" not in kept:
            return {"type": "message", "role": "assistant", "content": text} | kept
        content = [{"type": "output_text", "text": text, "annotations": []}]
        return {"type": "message", "role": "assistant", "status": "completed", "content": content} | kept

    def media_block(self, media: Inline) -> Json:
        held = media.file_id and {"file_id": media.file_id}
        if media.is_image:
            return {"type": "input_image", **(held or {"image_url": media.url}), "detail": "auto"}
        return {"type": "input_file", **(held or {"filename": file_name(media.part), "file_data": media.url})}

    def mark(self, blocks: list[Json]) -> None:
        blocks[-1]["prompt_cache_breakpoint"] = {"mode": "explicit"}

    def closing(self, call: Call, given: Json) -> Json:
        request, fields = call.request, _translated(given)
        fields |= {"max_output_tokens": _cap(call), "stream": call.stream, "store": False}
        fields["prompt_cache_key"] = call.lane[-64:]
        if "include" not in call.refused and not _NEVER_REASONS.match(call.model.id):
            asked = fields.get("include")
            fields["include"] = [*(asked if isinstance(asked, list) else ()), "reasoning.encrypted_content"]
        if request.one_off and _BREAKPOINTS.match(call.model.id):
            nest(fields, "prompt_cache_options", {"mode": "explicit"})  # and with no breakpoint, nothing is written
        if request.forbid_tools and offers_tools(call):
            fields["tool_choice"] = "none"
        return fields


def _cap(call: Call) -> int:
    return max(LEAST_CAP, call.request.max_tokens)


def _translated(given: Json) -> Json:
    """Parameters written for Chat Completions, moved to where this API has them."""
    fields = {name: value for name, value in given.items() if name not in _STATEFUL}
    if "reasoning_effort" in fields:
        nest(fields, "reasoning", {"effort": fields.pop("reasoning_effort")})
    if "verbosity" in fields:
        nest(fields, "text", {"verbosity": fields.pop("verbosity")})
    if form := fields.pop("response_format", None):
        if isinstance(form, dict) and isinstance(form.get("json_schema"), dict):
            form = {"type": "json_schema", "name": "answer"} | form["json_schema"]
        nest(fields, "text", {"format": form})
    return fields


class _InputDetails(Struct):
    cached_tokens: int | None = None
    cache_write_tokens: int | None = None


class Counts(Struct):
    input_tokens: int | None = None
    output_tokens: int | None = None
    total_tokens: int | None = None
    input_tokens_details: _InputDetails | None = None
    cost_in_usd_ticks: int | None = None  # xAI

    def usage(self) -> Usage:
        prompt, details, ticks = self.input_tokens or 0, self.input_tokens_details, self.cost_in_usd_ticks
        cached = (details.cached_tokens or 0, details.cache_write_tokens or 0) if details else (0, 0)
        output = max(self.output_tokens or 0, (self.total_tokens or 0) - prompt)
        return usage_of(prompt, output, *cached, None if ticks is None else ticks / TICKS_PER_USD)


class _Incomplete(Struct):
    reason: str | None = None


class _Response(Struct):
    status: str | None = None
    output: list[Json] | None = None
    incomplete_details: _Incomplete | None = None
    usage: Counts | None = None
    error: Any = None


class _Event(Struct, gc=False):
    type: str = "error"
    delta: Any = None
    item: Json | None = None
    response: _Response | None = None


_decode_event = msgspec.json.Decoder(_Event).decode
_decode_response = msgspec.json.Decoder(_Response).decode
_LAST_EVENTS = ("response.completed", "response.incomplete", "response.failed")


class ResponsesReader(Reader):
    def __init__(self, call: Call, on_text: Callable[[str], None] | None) -> None:
        super().__init__(call, on_text)
        self._items: list[Json] = []
        self._response: _Response | None = None

    def events(self, payloads: list[bytes]) -> None:
        for payload in payloads:
            if self._response:
                return
            event = _decode_event(payload)
            if event.type == "response.output_text.delta":
                self.tell(event.delta)
            elif event.type == "response.output_item.done" and event.item:
                self._items.append(event.item)
            elif event.type in _LAST_EVENTS:
                self._response = event.response
            elif event.type == "error":
                error = msgspec.json.decode(payload)
                raise from_error(error.get("error") or error)

    def whole(self, body: bytes) -> None:
        self._response = _decode_response(body)
        self.tell("".join(_text(item, "text") for item in self._response.output or () if item["type"] == "message"))

    def reply(self) -> Reply:
        response = self._response
        if response and (response.error or response.status == "failed"):
            raise from_error(response.error or "the response failed")
        if response is None or not (response.status or response.output):
            raise ended_early()
        # The items as they finished, which have their reasoning; then any that the end of the stream broke into.
        items = self._items + (response.output or [])[len(self._items) :]
        why = (response.incomplete_details or _Incomplete()).reason
        refusal = "".join(_text(item, "refusal") for item in items if item["type"] == "message")
        if refusal or why == "content_filter":
            raise Fault(DECLINED, refusal or "content_filter")
        usage = (response.usage or Counts()).usage()
        # llama.cpp calls every reply completed.
        cut_off = response.status == "incomplete" or usage.completion_tokens == _cap(self.call)
        return self._draft(items, cut_off).reply(usage, cut_off)

    def _draft(self, items: list[Json], cut_off: bool) -> Draft:
        draft, thoughts = Draft(self.call.route.name), list[Json]()
        for item in items:
            kind = item["type"]
            if kind == "reasoning":
                if item.get("encrypted_content") or item.get("content"):  # or it is only a reference to a stored one
                    thoughts.append({name: it for name, it in item.items() if it is not None and name != "status"})
                continue
            # Reasoning is sent back only with the item that followed it, which the id ties to it.
            kept = {name: item[name] for name in (("id", "phase") if thoughts else ("phase",)) if item.get(name)}
            said = _text(item, "text") if kind == "message" else ""
            for thought in thoughts if said.strip() or kind == "function_call" else ():
                draft.think(thought)
            thoughts = []
            if kind == "message":
                draft.say(said, kept)
            elif kind == "function_call":
                lost = cut_off and item is items[-1]
                draft.call(parsed_call(item.get("call_id"), item["name"], item.get("arguments"), lost), kept)
            elif kind == "image_generation_call":
                draft.files += made(item.get("result"))
        return draft


def _text(message: Json, field: str) -> str:
    return "".join(part.get(field) or "" for part in message.get("content") or ())
