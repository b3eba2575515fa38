"""One try at a call, over HTTP."""

from __future__ import annotations

import re
import time
from collections.abc import Callable, Mapping
from pathlib import Path

import aiohttp
from aiohttp.abc import AbstractStreamWriter
from yarl import URL

from leviath.errors import LeviathError
from leviath.providers.contract import Reply
from leviath.providers.faults import DROPPED, REJECTED, UNREACHABLE, Fault, from_response
from leviath.providers.network import proxy_for, same_origin
from leviath.providers.uploads import Uploads, form
from leviath.providers.vendors import LOCAL, Route
from leviath.providers.wires import chat, converse, gemini, images, messages, ollama, responses, transcripts
from leviath.providers.wires.base import Call, Writer
from leviath.providers.wires.reading import Reader

CONNECT_SECS = 30
KEEP_ALIVE_SECS = 60
MAX_REDIRECTS = 5
MAX_PAUSES = 10
MAX_REPLY_BYTES = 128 * 1024 * 1024
MAX_CALLS = 10_000
MAX_ERROR_BYTES = 64 * 1024
_MALFORMED = (ValueError, LookupError, TypeError, AttributeError, RecursionError)

# Each wire's writer, its reader, and its path or what makes it.
_WIRES: dict[str | None, tuple[type[Writer], Callable[..., Reader], str | Callable[[Call], str]]] = {
    "messages": (messages.MessagesWriter, messages.MessagesReader, "/messages"),
    "chat": (chat.ChatWriter, chat.ChatReader, "/chat/completions"),
    "responses": (responses.ResponsesWriter, responses.ResponsesReader, "/responses"),
    "gemini": (gemini.GeminiWriter, gemini.GeminiReader, "/interactions"),
    "ollama": (ollama.OllamaWriter, ollama.OllamaReader, "/api/chat"),
    "converse": (converse.ConverseWriter, converse.ConverseReader, converse.path),
}


class _Body(aiohttp.Payload):
    """Joins its pieces only as it is sent, so that a call that waits for its reply holds no copy of the prompt."""

    _autoclose = True

    def __init__(self, pieces: list[bytes]) -> None:
        super().__init__(pieces, content_type="application/json")
        self._size = sum(map(len, pieces))

    async def write(self, writer: AbstractStreamWriter) -> None:
        await writer.write(b"".join(self._value))

    def decode(self, encoding: str = "utf-8", errors: str = "strict") -> str:
        return b"".join(self._value).decode(encoding, errors)


class Transport:
    """The connections to every provider. It is made and closed on the running loop."""

    def __init__(self, environ: Mapping[str, str]) -> None:
        self._environ = environ
        self._dump_directory = environ.get("LEVIATH_DUMP_REQUEST_DIR")
        self._targets: dict[tuple[str, str], tuple[URL, URL | None]] = {}
        self._uploads = Uploads(self._post)
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=KEEP_ALIVE_SECS),
            timeout=aiohttp.ClientTimeout(total=None, sock_connect=CONNECT_SECS),
            cookie_jar=aiohttp.DummyCookieJar(),
        )

    async def close(self) -> None:
        await self._session.close()

    async def exchange(self, call: Call, on_text: Callable[[str], None] | None) -> Reply:
        """Raises `Fault`."""
        if call.model.output_types == ("image/*",) and call.route.vendor.wire == "responses":
            drawing = images.ImagesReader(call, on_text)
            await self._send(call, *images.request(call), drawing)
            return drawing.reply()
        if call.route.vendor.wire == "responses" and transcripts.MODELS.match(call.model.id):
            hearing = transcripts.TranscriptReader(call, on_text)
            await self._send(call, "/audio/transcriptions", form(*transcripts.request(call)), hearing)
            return hearing.reply()
        if call.file_secs is not None:
            call.files = await self._uploads.ids(call, call.file_secs)
        writer, new_reader, path = _WIRES[call.route.vendor.wire]
        reader, continued = new_reader(call, on_text), b""
        for _ in range(MAX_PAUSES):
            await self._send(call, path if isinstance(path, str) else path(call), writer.body(call, continued), reader)
            try:
                if not (continued := reader.continuation()):
                    return _bounded(reader.reply())
            except _MALFORMED as error:
                raise _malformed(error) from None
        raise Fault(REJECTED, f"the model paused {MAX_PAUSES} times in one turn")

    async def _send(self, call: Call, path: str, content: list[bytes] | aiohttp.Payload, reader: Reader) -> None:
        body = _Body(content) if isinstance(content, list) else content
        if self._dump_directory and isinstance(body, _Body):
            _dump(Path(self._dump_directory), call, body)
        response = await self._post(call.route, path, body)
        try:
            await _read(response, reader, call.stream)
        except (aiohttp.ClientError, OSError) as error:
            raise Fault(DROPPED, _told(error)) from None
        except _MALFORMED as error:
            raise _malformed(error) from None
        finally:
            response.release()

    async def _post(self, route: Route, path: str, body: aiohttp.Payload) -> aiohttp.ClientResponse:
        """A response that is not an error. A redirect is followed only where the key was meant to go."""
        try:
            url, proxy = self._targets.get((route.base_url, path)) or self._target(route, path)
            for _ in range(MAX_REDIRECTS):
                response = await self._session.post(
                    url, data=body, headers=route.headers, proxy=proxy, allow_redirects=False
                )
                if response.status < 300:
                    return response
                async with response:
                    text = await _first_bytes(response)
                if response.status not in (307, 308):
                    raise from_response(response.status, response.headers, text)
                moved = url.join(URL(response.headers.get("location", "")))
                if not same_origin(str(url), str(moved)):
                    raise Fault(REJECTED, f"it redirects to {moved.host}: if you trust that, make it the base URL")
                url = moved
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError, aiohttp.ClientHttpProxyError) as error:
            raise Fault(UNREACHABLE, _told(error)) from None
        except (ValueError, aiohttp.NonHttpUrlClientError):
            raise Fault(REJECTED, f"its base URL ({route.address}), key, headers or proxy are malformed") from None
        except (aiohttp.ClientError, OSError) as error:
            raise Fault(DROPPED, _told(error)) from None
        raise Fault(REJECTED, "it redirects in a loop")

    def _target(self, route: Route, path: str) -> tuple[URL, URL | None]:
        url = route.url(path)
        proxy = None if route.name == LOCAL else proxy_for(url, self._environ)
        target = self._targets[route.base_url, path] = URL(url), URL(proxy) if proxy else None
        return target


def _bounded(reply: Reply) -> Reply:
    if len(reply.message.calls) > MAX_CALLS:
        raise Fault(REJECTED, f"its reply has more than {MAX_CALLS:,} tool calls")
    return reply


async def _read(response: aiohttp.ClientResponse, reader: Reader, stream: bool) -> None:
    streamed = stream and "application/json" not in response.headers.get("content-type", "")
    content, chunks = response.content, list[bytes]()
    take = reader.feed if streamed else chunks.append
    while not content.at_eof():
        take(await content.readany())
        if content.total_bytes > MAX_REPLY_BYTES:
            raise Fault(REJECTED, f"its reply is larger than {MAX_REPLY_BYTES >> 20} MiB")
    if streamed:
        reader.feed(b"\n")
    else:
        reader.whole(b"".join(chunks))


async def _first_bytes(response: aiohttp.ClientResponse) -> bytes:
    text = b""
    while len(text) < MAX_ERROR_BYTES and (chunk := await response.content.read(MAX_ERROR_BYTES)):
        text += chunk
    return text


def _malformed(error: Exception) -> Fault:
    return Fault(DROPPED, f"it is not what the API describes: {_told(error)}")


def _told(error: Exception) -> str:
    """Its text, less the URL that an aiohttp response error would add, which may hold a proxy's password."""
    return (error.message if isinstance(error, aiohttp.ClientResponseError) else str(error)) or type(error).__name__


def _dump(directory: Path, call: Call, body: _Body) -> None:
    label = re.sub(r"[^\w.-]", "_", call.model.label)[:100]
    file = directory / f"{time.time_ns()}-{label}.json"
    try:
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        file.touch(mode=0o600)
        file.write_text(body.decode(), encoding="utf-8")
    except OSError as error:
        raise LeviathError(f"Cannot write to LEVIATH_DUMP_REQUEST_DIR ({error}): change or unset it") from None
