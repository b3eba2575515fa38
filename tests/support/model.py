"""A model on loopback that speaks every vendor's API and does what a test scripts.

    with ModelServer([calls("read_file", path="a.txt"), "Done."]) as model:
        config_file.write_text(model.config())
        ...
        assert "a's text" in model.requests[1].results[0]

The script is a list of answers, or a function from a `Seen` request to an answer; a string is a text answer.
The server has its own thread, so sync and async tests use it alike. It refuses what a real provider would.
"""

import asyncio
import hashlib
import itertools
import json
import threading
import time
from dataclasses import dataclass, field

from aiohttp import web
from support import other_replies, other_requests
from support.model_replies import WIRES
from support.model_requests import Seen, tokens

__all__ = ["KEY", "MODEL", "Answer", "Gate", "ModelServer", "Seen", "calls", "cut_off", "dropped", "fails", "says"]

KEY = "sk-test-0123456789"
MODEL = "claude-sonnet-5"
WINDOWS = {MODEL: 1_000_000, "claude-opus-5": 1_000_000, "claude-sonnet-4-6": 1_000_000, "claude-haiku-4-5": 200_000}


class Gate:
    """Holds back every answer that has it as `hold`, until `release`."""

    def __init__(self):
        self._released = threading.Event()
        self.release, self.is_released = self._released.set, self._released.is_set


@dataclass
class Answer:
    text: str = ""
    calls: list = field(default_factory=list)  # of (name, arguments)
    thinking: str = ""
    images: list = field(default_factory=list, kw_only=True)  # of PNG bytes; Responses and Gemini only
    ending: str = "natural"  # or "cut_off" (halfway through the last call), "refusal", "pause"
    status: int = 200
    error: dict | None = None  # the error object; with status 200 it comes in the middle of the reply
    headers: dict = field(default_factory=dict)
    delay: float = 0
    hold: Gate | None = None
    drop: bool = False  # close the connection halfway
    raw: bytes | None = None  # the whole body, in place of one made from the fields above
    piece_bytes: int | None = None  # send the body in pieces of this size


def says(text, **options):
    return Answer(text=text, **options)


def calls(tool, /, **arguments):
    return Answer(calls=[(tool, arguments)])


def cut_off(tool, /, **arguments):
    return Answer(calls=[(tool, arguments)], ending="cut_off")


def fails(status, message="scripted failure", *, headers=None, **fields):
    """`fields` are the error's `type` or `code`. With status 200 the error comes inside the reply."""
    return Answer(text="Half", status=status, error={"message": message, **fields}, headers=headers or {})


def dropped():
    return Answer(text="This reply never arrives whole.", drop=True)


class ModelServer:
    """`requests` holds what it accepted, `refusals` why it refused the rest, `overran` those past the script's end.

    `models` maps each model to its window; set `listing` to serve another /models, or to None for a 404.
    `pages` maps any other path to its JSON; `visits` then holds each request to one, as (method, path, body).
    With `strict=False` it checks, caches and keeps nothing, for load.
    """

    def __init__(self, script=(), *, models=None, strict=True):
        self.script = script if callable(script) else list(script)
        self.models = dict(models or WINDOWS)
        self.listing = ...
        self.loaded, self.modelfiles = {}, {}  # as Ollama: the window of each loaded model, and what /api/show says
        self.requests, self.refusals = [], []
        self.pages, self.visits = {}, []
        self.answered = self.overran = self.listed = 0
        self._strict, self._cache, self._ids, self._paused = strict, set(), itertools.count(1), False
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self.url = f"http://127.0.0.1:{self._call(self._start())}/v1"

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        if self._thread.is_alive():
            self._call(self._runner.cleanup())
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._thread.join()
            self._loop.close()

    def config(self, wire="messages", *, top="", providers="", limits="", tables="", title=False):
        """config.toml for this server: as `anthropic`, or with wire="chat" as the endpoint `loopback`.

        Any other wire makes it that wire's vendor.
        """
        name, endpoint = "anthropic", ""
        if wire == "messages":
            providers = f'anthropic_api_key = "{KEY}"\nanthropic_base_url = "{self.url}"\n{providers}'
        elif wire == "ollama":
            name, top = "ollama", f'ollama_base_url = "{self.url}"\n{top}'
        elif wire != "chat":
            name = {"responses": "openai", "gemini": "google", "converse": "bedrock"}[wire]
            providers = f'{name}_api_key = "{KEY}"\n{name}_base_url = "{self.url.removesuffix("/v1")}"\n{providers}'
        else:
            name, endpoint = "loopback", self.endpoint("loopback")
        if "inference_retry_base_ms" not in limits:
            limits += "\ninference_retry_base_ms = 1"
        return (
            f'default_provider = "{name}"\nupdate_check = false\n{top}\n[providers]\n{providers}\n[limits]\n{limits}\n'
            f"[title]\nenabled = {json.dumps(title)}\n{endpoint}{tables}\n"
        )

    def endpoint(self, name):
        """A config table that makes this server one more provider."""
        return f'[model_providers.{name}]\nkind = "openai-compatible"\nbase_url = "{self.url}"\napi_key = "{KEY}"\n'

    def wait_for(self, count, seconds=20):
        """Blocks until it has `count` requests, held ones included. Async tests await `has_seen`."""
        deadline = time.monotonic() + seconds
        while len(self.requests) < count:
            assert time.monotonic() < deadline, f"{len(self.requests)} of {count} requests came; {self.refusals}"
            time.sleep(0.002)

    async def has_seen(self, count):
        await asyncio.to_thread(self.wait_for, count)

    def _call(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()

    async def _start(self):
        self._runner = web.ServerRunner(web.Server(self._serve, handler_cancellation=True), shutdown_timeout=0.01)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0, backlog=4096).start()
        return self._runner.addresses[0][1]

    async def _serve(self, http):
        path = http.path
        if path in self.pages:
            self.visits.append((http.method, path, await http.content.read()))
            return web.json_response(self.pages[path])
        if (page := await other_replies.listing(self, http)) is not None:
            return web.json_response(page)
        if path == "/v1/models" and self.listing is not None:
            self.listed += 1
            rows = [{"id": name, "max_input_tokens": size, "max_tokens": 64_000} for name, size in self.models.items()]
            return web.json_response({"data": rows if self.listing is ... else self.listing})
        wire = {"/v1/messages": "messages", "/v1/chat/completions": "chat"}.get(path)
        other = None if wire else other_requests.reader(http.raw_path)
        if not (wire or other):
            return await self._send(http, None, fails(404, f"no such path: {path}"))
        raw, headers = await http.content.read(), {name.lower(): value for name, value in http.headers.items()}
        seen = other(raw, headers) if other else Seen(wire, raw, headers)
        if self._strict:
            if refusal := self._refusal(seen):
                self.refusals.append(refusal.error["message"])
                return await self._send(http, seen, refusal)
            self.requests.append(seen)
        answer = self._next(seen)
        self._paused = answer.ending == "pause"
        await asyncio.sleep(answer.delay)
        pause = 0.002
        while answer.hold and not answer.hold.is_released():
            await asyncio.sleep(pause := min(1.05 * pause, 0.1))  # hundreds may be held for seconds
        return await self._send(http, seen, answer)

    def _refusal(self, seen):
        if seen.model not in self.models:
            return fails(404, f"model: {seen.model}", type="not_found_error")
        if why := seen.fault(may_end_on_assistant=self._paused):
            return fails(400, why, type="invalid_request_error")
        if seen.tokens <= (window := self.models[seen.model]):
            return None
        if seen.wire == "messages":
            return fails(400, f"prompt is too long: {seen.tokens} tokens > {window} maximum")
        if seen.wire in other_replies.TOO_LONG:
            return fails(400, other_replies.TOO_LONG[seen.wire].format(tokens=seen.tokens, window=window))
        return fails(400, f"The limit is {window} tokens, and you sent {seen.tokens}", code="context_length_exceeded")

    def _next(self, seen):
        if callable(self.script):
            answer = self.script(seen)
        elif self.script:
            answer = self.script.pop(0)
        else:
            self.overran += 1
            answer = fails(400, "the test's script has no answer left")
        return says(answer) if isinstance(answer, str) else answer

    def _bill(self, seen):
        """Tokens (fresh, read from the cache, written to it). Only Messages needs markers and bills writes."""
        if not self._strict:
            return len(seen.raw) // 4, 0, 0
        digest, size, read, written = hashlib.sha256(seen.model.encode()), 0, 0, 0
        for block in seen.blocks:
            digest.update(json.dumps(block.content).encode())
            size += tokens(block.content)
            read = size if digest.digest() in self._cache else read
            if block.marked or seen.wire != "messages":
                self._cache.add(digest.digest())
                written = size if seen.wire == "messages" else 0
        written = max(0, written - read)
        return size - read - written, read, written

    async def _send(self, http, seen, answer):
        streams = answer.status == 200 and seen.streams
        if answer.raw is not None:
            body = answer.raw
        elif answer.status != 200:
            body = json.dumps(other_replies.error(seen and seen.wire, answer)).encode()
        else:
            seen.usage = self._bill(seen)
            body = (WIRES.get(seen.wire) or other_replies.WIRES[seen.wire])(answer, seen.usage, self._ids, streams)
            body = body.encode() if isinstance(body, str) else body
        self.answered += answer.status == 200 and not answer.drop and not answer.error
        headers = {
            "content-type": other_replies.content_type(seen) if streams else "application/json",
            **answer.headers,
        }
        if not (answer.drop or answer.piece_bytes):
            return web.Response(body=body, status=answer.status, headers=headers)
        response = web.StreamResponse(status=answer.status, headers=headers)
        await response.prepare(http)
        body = body[: len(body) // 2] if answer.drop else body
        for start in range(0, len(body), step := answer.piece_bytes or len(body)):
            await response.write(body[start : start + step])
            await asyncio.sleep(0)
        if answer.drop:
            http.transport.close()
        return response
