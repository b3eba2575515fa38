"""A provider written in Rhai: the request that its script gets, and what is made of its answer or its error."""

from __future__ import annotations

import asyncio
import re
from collections.abc import Callable
from contextlib import suppress
from itertools import chain, repeat
from typing import Any

import msgspec
from msgspec import Struct, structs

from leviath.context.messages import AssistantMessage, Message, ResultsMessage, UserMessage
from leviath.context.tokens import count
from leviath.errors import LeviathError
from leviath.mime.parts import File
from leviath.providers import faults
from leviath.providers.contract import PromptTooLong, ProviderScript, Reply, Usage
from leviath.providers.faults import Fault
from leviath.providers.network import Opener
from leviath.providers.wires import base
from leviath.providers.wires.base import Call, Json, Writer
from leviath.providers.wires.media import Inline, made
from leviath.providers.wires.reading import Draft, ended_early, parsed_call, usage_of

_CUT_OFF = ("TokenLimit", "length", "max_tokens")
_RETRIED = {"rate_limited": faults.BUSY, "transport": faults.UNREACHABLE, "server": faults.BROKEN}
_LABELS = ("dns-failure", "connection-refused", "tls-failure", "timeout", "connection-dropped", "transport",
           "bad-request", "not-found", "server-error", "malformed-response")  # fmt: skip


class ScriptWriter(Writer):
    __slots__ = ()
    valid_id = re.compile(r".+")
    carries = ("*/*",)

    def opening(self, call: Call) -> tuple[Json, list[Json]]:
        prompt = call.request.prompt
        shared = max(prompt.shared_system, default=0)
        sources = zip(prompt.system, chain(prompt.system_sources, repeat(("", "stable"))), strict=False)
        rest = "Never" if call.request.one_off else "UntilChanged"
        system = [
            {"text": text, "cache_hint": "Always" if at < shared else rest, "region": name, "volatility": how}
            for at, (text, (name, how)) in enumerate(sources)
            if text.strip()
        ]
        fields = {"model": call.model.id, "tools": base.functions(call), "system": system * call.model.takes_system}
        return fields, [] if call.model.takes_system else base.system_turn(call, base.system_text(call))

    def entries(self, message: Message, marked: bool) -> list[Json]:
        if isinstance(message, AssistantMessage):
            entry = {"role": "assistant", "content": self._said(message)}
        elif isinstance(message, UserMessage):
            entry = {"role": "user", "content": self.content(message.text, message.parts)}
        else:
            results, files = list[Json](), list[Json]()
            for sent, result in zip(self.open_ids, message.results, strict=True):
                text, media = self.apart(result.text, result.parts)
                results.append({"type": "tool_result", "tool_use_id": sent, "content": text, "is_error": result.failed})
                files += map(self.media_block, media)
            entry = {"role": "user", "content": results + files}
        return [{**entry, "cache_breakpoint": True} if marked else entry]

    def _said(self, message: AssistantMessage) -> str | list[Json]:
        uses = [
            {"type": "tool_use", "id": sent, "name": name, "input": call.arguments}
            for sent, name, call in self.sendable(message)
        ]
        if not uses:
            return self.content(message.text, message.parts)
        media = self.blocks("", message.parts) if message.parts else []
        return self.in_order(message, message.text, media=media, tool_use=uses)

    def media_block(self, media: Inline) -> Json:
        part = msgspec.to_builtins(media.part)
        named = {name: part.pop(name) for name in ("name", "deliver") if name in part}
        return {"type": "mime", "part": part, "data": media.data, **named}

    def closing(self, call: Call, given: Json) -> Json:
        request = call.request
        fields = {"max_tokens": request.max_tokens, "temperature": given.pop("temperature", None)}
        return fields | {"request_timeout_secs": request.timeout_secs and int(request.timeout_secs), "extra": given}


class _Tokens(Struct):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    cached_tokens: int | None = None
    cache_write_tokens: int | None = None
    cost_usd: float | None = None
    cost: float | None = None

    def over(self, earlier: _Tokens) -> _Tokens:
        pairs = zip(structs.astuple(self), structs.astuple(earlier), strict=True)
        return _Tokens(*(old if new is None else new or old or 0 for new, old in pairs))

    def usage(self) -> Usage:
        prompt, output, read, written = (max(0, tokens or 0) for tokens in structs.astuple(self)[:4])
        cost = self.cost if self.cost_usd is None else self.cost_usd
        return usage_of(prompt, output, read, written, None if cost is None or cost < 0 else float(cost))


class _Call(Struct):
    index: int = 0
    id: str | None = None
    name: str | None = None
    arguments: Any = None
    arguments_delta: str | None = None
    thought_signature: str | None = None


class _Part(Struct):
    data: str | None = None
    octets: list[int] | None = msgspec.field(default=None, name="bytes")
    mime_type: str | None = None
    name: str | None = None

    def files(self) -> list[File]:
        if self.octets and all(0 <= octet < 256 for octet in self.octets):
            return [File(bytes(self.octets), self.name, self.mime_type)]
        return made(self.data, self.mime_type, self.name)


class _Answer(Struct):
    """What `inference` returns, or one chunk of `stream`."""

    content: str | None = None
    delta: str | None = None
    tool_calls: list[_Call] | None = None
    tokens_used: _Tokens | None = None
    tokens: _Tokens | None = None
    finish_reason: str | None = None
    parts: list[_Part] | None = None


async def exchange(script: ProviderScript, opener: Opener, call: Call, on_text: Callable[[str], None] | None) -> Reply:
    """One try at a call. Raises `Fault`."""
    if script.defines("count_tokens"):
        await _require_fit(script, opener, call)
    request = msgspec.json.decode(b"".join(ScriptWriter.body(call)))
    streams, answers = call.stream and script.defines("stream"), list[_Answer]()
    loop = asyncio.get_running_loop()

    def take(data: Any) -> None:
        try:
            answers.append(answer := msgspec.convert(data, _Answer, strict=False))
        except msgspec.ValidationError as error:
            raise Fault(faults.SCRIPT_FAILED, f"invalid_response: {error}") from None
        if on_text and (text := answer.delta or answer.content):
            loop.call_soon_threadsafe(on_text, text)

    try:
        await script.infer(request, opener, take, streams)
    except LeviathError as error:
        raise _fault(error) from None
    return _reply(call.route.name, answers, streams)


async def _require_fit(script: ProviderScript, opener: Opener, call: Call) -> None:
    """A request that may fill half the window is counted by the script. Should that fail, the estimate stands."""
    prompt, reply, window = call.request.prompt, call.request.max_tokens, call.model.window
    texts = [base.encode(base.functions(call)).decode(), *prompt.system]
    for message in prompt.messages:
        texts += [it.text for it in (message.results if isinstance(message, ResultsMessage) else [message])]
        texts += [base.encode(it.arguments).decode() for it in getattr(message, "calls", ())]
    text, tokens = "\n".join(texts), None
    if 2 * (count(text) + reply) >= window:
        with suppress(LeviathError):
            tokens = await script.count_tokens(text, call.model.id, opener)
    if type(tokens) is int and tokens + reply > window:
        sizes = f"a prompt of {tokens} tokens and a reply of up to {reply} do not fit its window of {window}"
        raise PromptTooLong(f"{call.model.label} was not asked: {sizes}", tokens, window)


def _reply(provider: str, answers: list[_Answer], streamed: bool) -> Reply:
    finish = next((answer.finish_reason for answer in reversed(answers) if answer.finish_reason), None)
    if streamed and not finish:
        raise ended_early()
    draft, tokens, calls = Draft(provider), _Tokens(), dict[int, list[_Call]]()
    draft.say("".join(answer.delta or answer.content or "" for answer in answers))
    for answer in answers:
        tokens = (answer.tokens or answer.tokens_used or _Tokens()).over(tokens)
        draft.files += [file for part in answer.parts or () for file in part.files()]
        for piece in answer.tool_calls or ():
            calls.setdefault(piece.index if streamed else len(calls), []).append(piece)
    for number, pieces in enumerate(calls.values(), 1):
        call_id, name, signature, arguments = (
            next(filter(None, (getattr(piece, field) for piece in pieces)), None)
            for field in ("id", "name", "thought_signature", "arguments")
        )
        if not name:
            raise Fault(faults.SCRIPT_FAILED, "invalid_response: a tool call has no name")
        if not isinstance(arguments, str | dict | None):
            arguments = base.encode(arguments).decode()
        arguments = arguments or "".join(piece.arguments_delta or "" for piece in pieces)
        lost = finish in _CUT_OFF and number == len(calls) and isinstance(arguments, str)
        draft.call(parsed_call(call_id, name, arguments, lost), {"thought_signature": signature} if signature else None)
    return draft.reply(tokens.usage(), finish in _CUT_OFF)


def _fault(error: LeviathError) -> Fault:
    thrown = getattr(error, "thrown", None)
    if not isinstance(thrown, dict):
        return Fault(faults.SCRIPT_FAILED, str(error))
    kind, message, wait = str(thrown.get("kind")), str(thrown.get("message") or error), thrown.get("retry_after")
    if kind in ("api", "rate_limited") and (http := re.match(r"HTTP (\d{3}):? ?", message)):
        fault = faults.from_response(int(http[1]), {}, message[http.end() :].encode())
    elif kind == "api":
        fault = faults.from_error(message, 400)
    else:
        retried = faults.BROKEN if thrown.get("transient") is True else faults.SCRIPT_FAILED
        fault = Fault(_RETRIED.get(kind, retried), message)
    label = f"{thrown['failure_kind']}: " if thrown.get("failure_kind") in _LABELS else ""
    return Fault(fault.kind, label + fault.detail, wait if isinstance(wait, int | float) and wait >= 0 else None)
