"""A server at a URL: streamable HTTP, or HTTP+SSE if it turns that down. The SDK keeps redirects on one origin."""

import re
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from typing import Any
from urllib.parse import urljoin

import httpx2
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client

from leviath.errors import LeviathError
from leviath.paths import Home
from leviath.safe_text import public_url
from leviath.settings import McpServer
from leviath.tools.mcp.launch import origin
from leviath.tools.mcp.oauth import access_token

_LONGEST_REPLY = 64 << 20
_LONGEST_EVENT = 8 << 20
_NOT_STREAMABLE = (404, 405)
_ENDPOINT = re.compile(rb"^event: ?endpoint\r?\ndata: ?(\S+)\r?\n", re.MULTILINE)


class HttpLink:
    def __init__(self, server: McpServer, home: Home, secrets: set[str], end: Callable[[str], None]) -> None:
        self.server, self.home, self.secrets, self.end = server, home, secrets, end
        self.url = server.url or ""
        self.streamable: bool | None = None  # unknown until the first answer
        self.received = 0  # bytes since the last request
        self._fell_back = False

    def attempts(self) -> Iterator[AbstractAsyncContextManager[Any]]:
        yield self._streamable()
        if self.has_fallback():
            self._fell_back = True
            yield sse_client(self.url, httpx_client_factory=self._client, max_sse_event_size=_LONGEST_EVENT)

    def has_fallback(self) -> bool:
        return self.streamable is False and not self._fell_back

    def last_words(self) -> str:
        return ""

    def check_endpoint(self, endpoint: str) -> None:
        """The SDK will not post to another origin, but waits in silence instead of saying so."""
        if origin(urljoin(self.url, endpoint)) != origin(self.url):
            self.end(f"asked for its messages to go to another origin, {public_url(endpoint)}")

    def _client(self, *_: object, **__: object) -> httpx2.AsyncClient:
        return _Client(self)

    @asynccontextmanager
    async def _streamable(self) -> AsyncIterator[Any]:
        async with (
            _Client(self) as client,
            streamable_http_client(self.url, http_client=client, max_sse_event_size=_LONGEST_EVENT) as streams,
        ):
            yield streams


class _Client(httpx2.AsyncClient):
    """Adds the token, bounds what comes back, and ends the session on a failure that the SDK would blur or only log."""

    def __init__(self, link: HttpLink) -> None:
        headers = httpx2.Headers(link.server.headers)
        headers["accept-encoding"] = "identity"  # or the bound would be on compressed bytes
        super().__init__(headers=headers, timeout=None)  # the session keeps the time
        self._link = link

    async def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        link = self._link
        vital = request.method == "POST" or link.streamable is False  # a streamable server may refuse GET and DELETE
        link.received = 0
        try:
            response = await self._authorized(request, options)
        except (httpx2.RequestError, LeviathError) as error:
            if vital:
                link.end(f"at {public_url(link.url)} failed: {str(error) or type(error).__name__}")
            raise
        assert isinstance(response.stream, httpx2.AsyncByteStream)
        response.stream = _Bounded(response.stream, link)
        if link.streamable is None and not response.is_redirect:
            link.streamable = response.status_code not in _NOT_STREAMABLE
            vital = link.streamable
        if vital and response.status_code in (401, 403):
            link.end(f"answered {response.status_code}; check its headers, or run `lev mcp login {link.server.name}`")
        elif vital and response.is_error:
            await response.aread()
            link.end(f"answered {response.status_code}: {response.text.strip() or response.reason_phrase}")
        return response

    async def _authorized(self, request: httpx2.Request, options: dict[str, Any]) -> httpx2.Response:
        """A 401 means that the request was not acted on, so it alone is sent again, once, with a new token."""
        token = await self._sign(request, None)
        response = await super().send(request, **options)
        if token and response.status_code == 401 and await self._sign(request, token) not in (token, None):
            await response.aclose()
            return await super().send(request, **options)
        return response

    async def _sign(self, request: httpx2.Request, refused: str | None) -> str | None:
        if token := await access_token(self._link.home, self._link.server.name, str(request.url), refused):
            self._link.secrets.add(token)
            request.headers["authorization"] = f"Bearer {token}"
        return token


class _Bounded(httpx2.AsyncByteStream):
    def __init__(self, stream: httpx2.AsyncByteStream, link: HttpLink) -> None:
        self._stream, self._link = stream, link

    async def __aiter__(self) -> AsyncIterator[bytes]:
        async for chunk in self._stream:
            self._link.received += len(chunk)
            if self._link.received > _LONGEST_REPLY:
                self._link.end("sent a reply of over 64 MiB")
                return
            if self._link.streamable is False and (told := _ENDPOINT.search(chunk)):
                self._link.check_endpoint(told[1].decode(errors="replace"))
            yield chunk

    async def aclose(self) -> None:
        await self._stream.aclose()
