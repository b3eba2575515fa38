"""OpenAI's Chat Completions, and the dialects of it that other vendors speak."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

import msgspec
from msgspec import Struct

from leviath.context.messages import AssistantMessage, Message, ResultsMessage, UserMessage
from leviath.providers.contract import Reply, Usage
from leviath.providers.faults import BROKEN, DECLINED, Fault, from_error
from leviath.providers.vendors import LOCAL
from leviath.providers.wires import base
from leviath.providers.wires.base import FROM_TOOLS, NOTED, Call, Json, Writer, encode, nonblank, offers_tools
from leviath.providers.wires.media import AUDIO_FORMATS, IMAGES, PDF, Inline, file_name, made_at, with_stand_ins
from leviath.providers.wires.reading import Draft, Reader, ended_early, parsed_call, usage_of

_FOREIGN_CALL = {"extra_content": {"google": {"thought_signature": base.UNSIGNED}}}
_MISTRAL = re.compile(r"(mi[sx]|devs|codes|magis|minis)tral", re.IGNORECASE)
_DECLINED = ("content_filter", "safety", "recitation", "refusal")
_FAILED = ("error", "malformed_function_call", "missing_thought_signature")


class ChatWriter(Writer):
    __slots__ = ("_after_results", "_marks", "_signs")
    valid_id = re.compile(r".{1,40}")
    carries = (*IMAGES, PDF, *AUDIO_FORMATS)

    def __init__(self, call: Call, key: object) -> None:
        self._marks = call.route.vendor.marks_cache and "anthropic/" in call.model.id
        self._signs = call.route.name != "openrouter" and "gemini" in call.model.id  # through Google's compatible API
        self._after_results = False
        super().__init__(call, key)

    def opening(self, call: Call) -> tuple[Json, list[Json]]:
        fields: Json = {"model": call.model.id}
        if offers_tools(call):
            fields["tools"] = [{"type": "function", "function": function} for function in base.functions(call)]
        content = self.system_blocks(call.request.prompt) if self._marks else base.system_text(call)
        return fields, base.system_turn(call, content)

    def entries(self, message: Message, marked: bool) -> list[Json]:
        entries: list[Json]
        if isinstance(message, AssistantMessage):
            entries = [self._said(message)]
        elif isinstance(message, UserMessage):
            entries = self._user(self.content(message.text, message.parts), self._after_results)
        else:
            entries = self._results(message)
        last = entries[-1]
        self._after_results = last["role"] == "tool"
        if marked and self._marks and last["content"]:
            if isinstance(last["content"], str):
                last["content"] = [self.text_block(last["content"])]
            self.mark(last["content"])
        return entries

    def _user(self, content: str | list[Json], after_results: bool) -> list[Json]:
        turn = {"role": "user", "content": content}
        if after_results and _MISTRAL.search(self.model.id):  # it refuses a user turn right after results
            return [{"role": "assistant", "content": NOTED}, turn]
        return [turn]

    def _results(self, message: ResultsMessage) -> list[Json]:
        """A result holds only text, so its media follow in a user turn."""
        entries, files = list[Json](), list[Json]()
        for sent, result in zip(self.open_ids, message.results, strict=True):
            text, media = self.apart(result.text, result.parts)
            entries.append({"role": "tool", "tool_call_id": sent, "content": text})
            files += map(self.media_block, media)
        return entries + self._user([self.text_block(FROM_TOOLS), *files], True) if files else entries

    def media_block(self, media: Inline) -> Json:
        if media.is_image:
            return {"type": "image_url", "image_url": {"url": media.url}}
        if format := AUDIO_FORMATS.get(media.part.mime_type):
            return {"type": "input_audio", "input_audio": {"data": media.data, "format": format}}
        return {"type": "file", "file": {"filename": file_name(media.part), "file_data": media.url}}

    def _said(self, message: AssistantMessage) -> Json:
        text = with_stand_ins(message.text, message.parts)
        entry: Json = {"role": "assistant", "content": "" if message.calls and not text.strip() else nonblank(text)}
        calls: list[Json] = [
            {"id": sent, "type": "function", "function": {"name": name, "arguments": encode(call.arguments).decode()}}
            for sent, name, call in self.sendable(message)
        ]
        if calls and self._signs:
            calls[0] |= _FOREIGN_CALL
        for block in self.in_order(message, "", tool_use=calls):
            if "function" in block:
                entry.setdefault("tool_calls", []).append(block)
            else:
                entry |= block
        return entry

    def closing(self, call: Call, given: Json) -> Json:
        request, vendor = call.request, call.route.vendor
        cap = "max_completion_tokens" if "max_tokens" in call.refused else "max_tokens"
        fields = given | {cap: request.max_tokens, "stream": call.stream}
        if call.stream:
            fields["stream_options"] = {"include_usage": True}
        if vendor.affinity_field:
            fields[vendor.affinity_field] = call.lane[-64:]
        if vendor.asks_for_images and "image/*" in call.model.output_types:
            fields["modalities"] = ["image", "text"] if "text/*" in call.model.output_types else ["image"]
        if self._marks and not request.one_off:
            fields["cache_control"] = self.marker
        if offers_tools(call):
            if request.forbid_tools:
                fields["tool_choice"] = "none"
            elif request.must_call and self.provider == LOCAL:
                fields["tool_choice"] = "required"
        return fields


class _Function(Struct, gc=False):
    name: str | None = None
    arguments: str | Json | None = None


class _CallPiece(Struct, gc=False):
    index: int | None = None
    id: str | None = None
    function: _Function | None = None
    extra_content: Json | None = None


class _Link(Struct, gc=False):
    url: str = ""


class _Part(Struct, gc=False):
    text: str = ""
    image_url: _Link | None = None


class _Said(Struct, gc=False):
    content: str | list[_Part] | None = None
    images: list[_Part] | None = None
    refusal: str | None = None
    tool_calls: list[_CallPiece] | None = None
    reasoning_content: str | None = None
    reasoning_details: list[Json] | None = None


class _Choice(Struct, gc=False):
    delta: _Said | None = None
    message: _Said | None = None
    finish_reason: str | None = None
    error: Any = None


class _PromptDetails(Struct):
    cached_tokens: int | None = None
    cache_write_tokens: int | None = None


class _Counts(Struct):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    total_tokens: int | None = None
    prompt_tokens_details: _PromptDetails | None = None
    cost: Any = None


class _Chunk(Struct, gc=False):
    choices: list[_Choice] | None = None
    usage: _Counts | None = None
    error: Any = None


class _Arriving(Struct):
    """A call that is still arriving."""

    id: str | None
    name: str = ""
    pieces: list[str] = []
    signature: Json | None = None


_decode_chunk = msgspec.json.Decoder(_Chunk).decode


class ChatReader(Reader):
    def __init__(self, call: Call, on_text: Callable[[str], None] | None) -> None:
        super().__init__(call, on_text)
        self._text: list[str] = []
        self._thought: list[str] = []
        self._details: list[Json] = []
        self._arriving: list[_Arriving] = []
        self._open: dict[int | None, _Arriving] = {}
        self._draft = Draft(call.route.name)
        self._refusal = ""
        self._counts = _Counts()
        self._finish: str | None = None

    def events(self, payloads: list[bytes]) -> None:
        for payload in payloads:
            if payload.startswith(b"[DONE]"):
                self._finish = self._finish or ("stop" if self._text or self._arriving else None)
            else:
                self._take(_decode_chunk(payload), whole=False)

    def whole(self, body: bytes) -> None:
        chunk = _decode_chunk(body)
        self._take(chunk, whole=True)
        self._finish = self._finish or ("stop" if chunk.choices else None)

    def _take(self, chunk: _Chunk, whole: bool) -> None:
        choice = chunk.choices[0] if chunk.choices else _Choice()
        if error := chunk.error or choice.error:
            raise from_error(error)
        self._counts = chunk.usage or self._counts
        self._finish = choice.finish_reason or self._finish
        if not (said := choice.delta or choice.message):
            return
        if said.content:
            text = said.content if isinstance(said.content, str) else "".join(part.text for part in said.content)
            self._text.append(text)
            if self.on_text:
                self.on_text(text)
        if said.images or type(said.content) is list:
            for part in (*(said.images or ()), *(said.content if isinstance(said.content, list) else ())):
                self._draft.files += made_at(part.image_url.url) if part.image_url else ()
        for piece in said.tool_calls or ():
            self._take_call(piece, whole)
        self._thought += [said.reasoning_content] if said.reasoning_content else []
        self._details += said.reasoning_details or ()
        self._refusal += said.refusal or ""

    def _take_call(self, piece: _CallPiece, whole: bool) -> None:
        call, function = self._open.get(piece.index), piece.function or _Function()
        # Some servers give every call the same index, or none: only a new id or a name shows that one has begun.
        if call is None or whole or (function.name and (piece.index is None or (piece.id or call.id) != call.id)):
            call = self._open[piece.index] = _Arriving(piece.id)
            self._arriving.append(call)
        call.name = function.name or call.name
        call.signature = piece.extra_content or call.signature
        if arguments := function.arguments:
            call.pieces.append(arguments if isinstance(arguments, str) else encode(arguments).decode())

    def reply(self) -> Reply:
        if not self._finish:
            raise ended_early()
        finish = self._finish.lower()
        if self._refusal or finish.startswith(_DECLINED):
            raise Fault(DECLINED, self._refusal or self._finish)
        if finish.endswith(_FAILED):
            raise Fault(BROKEN, f"the reply ended in {self._finish}")
        cut_off, draft = finish == "length", self._draft
        kept = {"reasoning_content": "".join(self._thought), "reasoning_details": _rejoined(self._details)}
        for name, value in kept.items():
            if value:
                draft.think({name: value})
        draft.say("".join(self._text))
        for it in self._arriving:
            call = parsed_call(it.id, it.name, "".join(it.pieces), cut_off and it is self._arriving[-1])
            draft.call(call, {"extra_content": it.signature} if it.signature else None)
        return draft.reply(self._usage(), cut_off)

    def _usage(self) -> Usage:
        counts = self._counts
        details, prompt = counts.prompt_tokens_details or _PromptDetails(), counts.prompt_tokens or 0
        read, written = details.cached_tokens or 0, details.cache_write_tokens or 0
        # Some servers count reasoning in the total alone.
        output = max(counts.completion_tokens or 0, (counts.total_tokens or 0) - prompt)
        stated = self.call.route.vendor.states_cost and isinstance(counts.cost, int | float)
        return usage_of(prompt, output, read, written, float(counts.cost) if stated else None)


def _rejoined(fragments: list[Json]) -> list[Json]:
    """OpenRouter streams a block of reasoning in fragments, and its signature holds only for the whole."""
    blocks: list[Json] = []
    for fragment in fragments:
        field = {"reasoning.text": "text", "reasoning.summary": "summary"}.get(fragment.get("type", ""))
        last = blocks[-1] if blocks else {}
        if field and not last.get("signature") and all(last.get(k) == fragment.get(k) for k in ("type", "index")):
            joined = (last.get(field) or "") + (fragment.get(field) or "")
            last |= {name: value for name, value in fragment.items() if value} | {field: joined}
        else:
            blocks.append(fragment)
    return blocks
