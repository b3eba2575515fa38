"""Google's Interactions API. Nothing is stored there, so every request carries all the steps so far."""

from __future__ import annotations

import re
from collections.abc import Callable
from itertools import groupby
from typing import Any

import msgspec
from msgspec import Struct, structs

from leviath.context.messages import AssistantMessage, Message, ResultsMessage, UserMessage
from leviath.mime.parts import File
from leviath.providers.contract import Reply, Usage
from leviath.providers.faults import Fault, from_error
from leviath.providers.wires import base
from leviath.providers.wires.base import FROM_TOOLS, NOTHING, Call, Json, Writer, offers_tools, safe_name
from leviath.providers.wires.media import IMAGES, PDF, Inline, made
from leviath.providers.wires.reading import Draft, Reader, ended_early, parsed_call, usage_of

_BEFORE_SIGNATURES = re.compile(r"gemini-[12]\b|gemma")  # these take no media inside a result either
_TOP_LEVEL = ("response_format", "response_modalities", "safety_settings", "service_tier", "labels")
_STATEFUL = ("store", "previous_interaction_id", "background")
_SAMPLING = ("temperature", "top_p", "top_k")
_RENAMED = {"reasoning_effort": "thinking_level", "stop": "stop_sequences"}
_CUT_OFF = ("incomplete", "requires_continuation", "budget_exceeded")
_DRAWN = ("image", "video")
_FORMATS = {"video/*": {"type": "video", "delivery": "inline"}}  # a link is never followed
_WHOLE = ("completed", "requires_action")


class GeminiWriter(Writer):
    __slots__ = ()
    list_name = b"input"
    carries = (*IMAGES, PDF, "image/heic", "image/heif", "audio/*", "video/*")

    def opening(self, call: Call) -> tuple[Json, list[Json]]:
        fields: Json = {"model": call.model.id.removeprefix("models/")}
        if offers_tools(call):
            fields["tools"] = [{"type": "function", **function} for function in base.functions(call)]
        if not (system := base.system_text(call)):
            return fields, []
        if call.model.takes_system:
            return fields | {"system_instruction": system}, []
        return fields, [_user([self.text_block(system)])]

    def entries(self, message: Message, marked: bool) -> list[Json]:
        if isinstance(message, AssistantMessage):
            return self._said(message)
        if isinstance(message, UserMessage):
            return [_user(self.blocks(message.text, message.parts))]
        return self._results(message)

    def _said(self, message: AssistantMessage) -> list[Json]:
        calls = [
            {"type": "function_call", "id": sent, "name": name, "arguments": call.arguments}
            for sent, name, call in self.sendable(message)
        ]
        media = [_output(block) for block in self.blocks("", message.parts)] if message.parts else []
        steps = self.in_order(message, message.text, media=media, tool_use=calls)
        if all(step["type"] == "thought" for step in steps):
            steps.append(self.said_block(NOTHING, {}))
        if (message.calls or message.parts) and not _is_signed(steps, self.model.id):
            steps.insert(0, {"type": "thought", "signature": base.UNSIGNED})
        return steps

    def _results(self, message: ResultsMessage) -> list[Json]:
        steps, after = list[Json](), list[Json]()
        for sent, it in zip(self.open_ids, message.results, strict=True):
            text, media = self.apart(it.text, it.parts)
            inside = [self.text_block(text)]
            for file in media:
                fits = file.is_image and not _BEFORE_SIGNATURES.match(self.model.id)
                (inside if fits else after).append(self.media_block(file))
            step: Json = {"type": "function_result", "call_id": sent, "name": safe_name(it.name)}
            steps.append(step | {"result": inside if inside[1:] else text} | ({"is_error": True} if it.failed else {}))
        return [*steps, _user([self.text_block(FROM_TOOLS), *after])] if after else steps

    def said_block(self, text: str, kept: Json) -> Json:
        return _output(self.text_block(text))

    def media_block(self, media: Inline) -> Json:
        kind = media.part.mime_type
        return {"type": "document" if kind == PDF else kind.partition("/")[0], "mime_type": kind, "data": media.data}

    def closing(self, call: Call, given: Json) -> Json:
        settings = _translated(given, _STATEFUL if call.model.takes_temperature else _STATEFUL + _SAMPLING)
        fields = {name: settings.pop(name) for name in _TOP_LEVEL if name in settings}
        if call.model.output_types != ("text/*",) and "response_modalities" not in fields:
            formats = [_FORMATS.get(it) or {"type": it.partition("/")[0]} for it in call.model.output_types]
            fields.setdefault("response_format", formats)
        if call.request.forbid_tools and offers_tools(call):
            settings["tool_choice"] = "none"
        settings["max_output_tokens"] = call.request.max_tokens
        return fields | {"generation_config": settings, "store": False, "stream": call.stream}


def _user(content: list[Json]) -> Json:
    return {"type": "user_input", "content": content}


def _output(block: Json) -> Json:
    return {"type": "model_output", "content": [block]}


def _is_signed(steps: list[Json], model: str) -> bool:
    return bool(_BEFORE_SIGNATURES.match(model)) or any("signature" in step for step in steps)


def _translated(given: Json, unwanted: tuple[str, ...]) -> Json:
    """Parameters written for Chat Completions, under this API's names."""
    if isinstance(inner := given.pop("generation_config", None), dict):
        given |= inner
    fields = {_RENAMED.get(name, name): value for name, value in given.items() if name not in unwanted}
    if isinstance(stop := fields.get("stop_sequences"), str):
        fields["stop_sequences"] = [stop]
    json_text = {"type": "text", "mime_type": "application/json"}
    match fields.get("response_format"):
        case {"type": "json_schema", "json_schema": {"schema": schema}}:
            fields["response_format"] = json_text | {"schema": schema}
        case {"type": "json_object"}:
            fields["response_format"] = json_text
    return fields


class _Share(Struct):
    modality: str = ""
    tokens: int = 0


class _Counts(Struct):
    total_input_tokens: int | None = None
    total_cached_tokens: int | None = None
    total_output_tokens: int | None = None
    total_thought_tokens: int | None = None
    output_tokens_by_modality: list[_Share] | None = None

    def usage(self) -> Usage:
        output = (self.total_output_tokens or 0) + (self.total_thought_tokens or 0)
        usage = usage_of(self.total_input_tokens or 0, output, self.total_cached_tokens or 0)
        drawn = sum(share.tokens for share in self.output_tokens_by_modality or () if share.modality in _DRAWN)
        return structs.replace(usage, image_tokens=drawn)


class _Interaction(Struct):
    status: str | None = None
    steps: list[Json] | None = None
    usage: _Counts | None = None
    errors: list[Any] | None = None
    error: Any = None


class _Event(Struct, gc=False):
    event_type: str = "error"
    index: int = 0
    step: Json | None = None
    delta: Json | None = None
    interaction: _Interaction | None = None
    error: Any = None


_decode_event = msgspec.json.Decoder(_Event).decode
_decode_interaction = msgspec.json.Decoder(_Interaction).decode


class GeminiReader(Reader):
    def __init__(self, call: Call, on_text: Callable[[str], None] | None) -> None:
        super().__init__(call, on_text)
        self._steps: dict[int, tuple[Json, list[Json]]] = {}  # each as it opened, and its content and deltas
        self._ending: _Interaction | None = None

    def events(self, payloads: list[bytes]) -> None:
        for payload in payloads:
            if self._ending or payload.startswith(b"[DONE]"):
                return
            event = _decode_event(payload)
            if event.event_type == "step.delta" and event.delta:
                self._add(event.index, event.delta)
            elif event.event_type == "step.start" and event.step:
                self._open(event.index, event.step)
            elif event.event_type == "interaction.completed" and event.interaction:
                self._end(event.interaction)
            elif event.event_type == "error":
                raise from_error(event.error)

    def whole(self, body: bytes) -> None:
        self._end(_decode_interaction(body))

    def _open(self, index: int, step: Json) -> None:
        self._steps[index] = step, []
        for block in step.get("content") or ():
            self._add(index, block)

    def _add(self, index: int, piece: Json) -> None:
        step, pieces = self._steps[index]
        pieces.append(piece)
        if step["type"] == "model_output":
            self.tell(piece.get("text"))

    def _end(self, ending: _Interaction) -> None:
        self._ending = ending
        for index, step in enumerate(() if self._steps else ending.steps or ()):
            self._open(index, step)

    def reply(self) -> Reply:
        ending = self._ending
        if ending is None or not (ending.status or ending.error):
            raise ended_early()
        if ending.status not in (*_WHOLE, *_CUT_OFF):
            raise self._failure(ending)
        draft, cut_off = Draft(self.call.route.name), ending.status in _CUT_OFF
        for number, (step, pieces) in enumerate(self._steps.values(), 1):
            if step["type"] == "model_output":
                _take_output(draft, pieces)
            elif step["type"] == "function_call":
                arguments = _joined(pieces, "arguments") or step.get("arguments")
                lost = cut_off and number == len(self._steps)
                signed = {"signature": step["signature"]} if step.get("signature") else None
                draft.call(parsed_call(step.get("id"), step["name"], arguments, lost), signed)
            elif step["type"] == "thought" and (signature := _joined(pieces, "signature") or step.get("signature")):
                summary = [*(step.get("summary") or ()), *(it["content"] for it in pieces if it.get("content"))]
                draft.think({"type": "thought", "signature": signature} | ({"summary": summary} if summary else {}))
        return draft.reply((ending.usage or _Counts()).usage(), cut_off)

    def _failure(self, ending: _Interaction) -> Fault:
        errors = (ending.error, *(ending.errors or ()), *(step.get("error") for step, _ in self._steps.values()))
        return from_error(next(filter(None, errors), f"the reply ended as {ending.status}"))


def _joined(pieces: list[Json], field: str) -> str:
    return "".join(piece.get(field) or "" for piece in pieces)


def _take_output(draft: Draft, pieces: list[Json]) -> None:
    """Text and sound arrive in pieces, and each image whole."""
    for kind, alike in groupby(pieces, lambda piece: piece["type"]):
        if kind == "text":
            draft.say(_joined([*alike], "text"))
            continue
        files = [file for piece in alike for file in made(piece.get("data"), piece.get("mime_type"))]
        if kind == "audio" and files:
            files = [File(b"".join(file.data for file in files), None, files[0].mime_type)]
        for file in files:
            draft.show(file)
