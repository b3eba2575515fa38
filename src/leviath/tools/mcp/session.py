"""One connection to a server, from its handshake to its end. A connection that goes wrong is ended, not repaired.

This speaks through the SDK's dispatcher rather than its `ClientSession`, which refuses an unknown protocol version and
drops a whole listing over one loose schema.
"""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Callable, Mapping
from contextlib import AbstractAsyncContextManager
from typing import Any

import anyio
from mcp.shared.dispatcher import CallOptions
from mcp.shared.exceptions import ConnectionClosedError, MCPError
from mcp.shared.jsonrpc_dispatcher import JSONRPCDispatcher
from mcp.types import METHOD_NOT_FOUND
from msgspec import ValidationError

from leviath import __version__
from leviath.errors import LeviathError
from leviath.mime.parts import File
from leviath.paths import Home
from leviath.safe_text import scrub
from leviath.settings import McpServer
from leviath.tools.mcp.http import HttpLink
from leviath.tools.mcp.launch import is_in_the_clear, transport
from leviath.tools.mcp.stdio import StdioLink
from leviath.tools.mcp.tool import Listing, read_result, read_tools

CONNECT_SECS = 30
REQUEST_SECS = 120
VERSIONS = ("2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05")  # the first is the one offered
_HUNG_UP = "closed the connection"
_MOST_PAGES = 100
_MOST_UNASKED = 20_000  # messages since our last request
_LONGEST_ERROR = 10_000

for _name in ("mcp.client", "mcp.shared"):
    logging.getLogger(_name).setLevel(logging.CRITICAL)  # they quote addresses and payloads, which can hold secrets


class Session:
    """Starts connecting at once. The SDK's scopes must open and close in one task, so it has a task of its own."""

    def __init__(self, server: McpServer, home: Home, secrets: set[str], on_gone: Callable[[Session], None]) -> None:
        self.ending: str | None = None  # why, as words that follow the server's name
        self._name, self._secrets = server.name, secrets
        self._link = (
            StdioLink(server, self.end) if transport(server) == "stdio" else HttpLink(server, home, secrets, self.end)
        )
        self._dispatcher: JSONRPCDispatcher[Any]
        self._options: CallOptions = {}
        self._doubts: list[str] = []
        if is_in_the_clear(server.url or ""):
            self._doubts.append("is on plain http, which others can read; use https")
        self._tools: Listing | None = None
        self._listing, self._changed = asyncio.Lock(), False
        self._unasked = 0
        self._scope, self._settled = anyio.CancelScope(), asyncio.Event()
        self._task = asyncio.create_task(self._live())
        self._task.add_done_callback(lambda _: on_gone(self))

    async def opened(self) -> Session:
        await self._settled.wait()
        if self.ending:
            raise await self._failure()
        return self

    async def listing(self) -> Listing:
        async with self._listing:
            if self._tools is None or self._changed:
                self._tools, self._changed = None, False
                self._tools = await asyncio.to_thread(read_tools, self._name, await self._list(), self._doubts)
            return self._tools

    async def call(self, tool: str, arguments: dict[str, Any]) -> tuple[str, tuple[File, ...]]:
        try:
            text, files = read_result(await self._request("tools/call", {"name": tool, "arguments": arguments}))
        except MCPError as error:
            raise self._error(f"failed the call: {error}") from None
        except ValidationError as error:
            raise self._error(f"sent a malformed result: {error}") from None
        return scrub(text, self._secrets) if text.startswith("[error]") else text, files

    def end(self, reason: str) -> None:
        """Begin to shut down. The first reason that says more than that it hung up is the one reported."""
        if self.ending in (None, _HUNG_UP):
            self.ending = reason
        self._scope.cancel()

    async def close(self) -> None:
        self.end("was closed")
        await asyncio.wait([self._task])

    async def _list(self) -> list[object]:
        listing: list[object] = []
        cursor = None
        for _ in range(_MOST_PAGES):
            try:
                page = await self._request("tools/list", {"cursor": cursor} if cursor else None)
            except MCPError as error:
                if error.code == METHOD_NOT_FOUND:
                    return listing
                raise self._error(f"would not list its tools: {error}") from None
            if not isinstance(tools := page.get("tools"), list):
                raise self._error("sent a listing without 'tools'")
            listing += tools
            if not (cursor := page.get("nextCursor")):
                return listing
        self._doubts.append(f"has more than {_MOST_PAGES} pages of tools; the rest are left out")
        return listing

    async def _request(self, method: str, params: dict[str, Any] | None) -> dict[str, Any]:
        """Raises an MCPError if the server answers with one, and a LeviathError if it does not answer."""
        self._unasked = 0
        watch = asyncio.get_running_loop().call_later(REQUEST_SECS, self.end, f"did not answer in {REQUEST_SECS} s")
        try:
            return await self._dispatcher.send_raw_request(method, params, self._options)
        except ConnectionClosedError:
            self.end(_HUNG_UP)
        finally:
            watch.cancel()
        caution = "; the call may or may not have taken effect" if method == "tools/call" else ""
        raise await self._failure(caution)

    async def _failure(self, caution: str = "") -> LeviathError:
        await asyncio.wait([self._task])
        return self._error(f"{self.ending}{caution}{self._link.last_words()}")

    def _error(self, what: str) -> LeviathError:
        return LeviathError(f"MCP server '{self._name}' {scrub(what, self._secrets)[:_LONGEST_ERROR]}")

    async def _live(self) -> None:
        watch = asyncio.get_running_loop().call_later(CONNECT_SECS, self.end, f"did not start in {CONNECT_SECS} s")
        try:
            with self._scope:
                for streams in self._link.attempts():
                    await self._converse(streams, watch)
        except Exception as error:
            self.end(f"failed: {_innermost(error)}")
        finally:
            watch.cancel()
            self.end(_HUNG_UP)
            self._settled.set()

    async def _converse(self, streams: AbstractAsyncContextManager[Any], watch: asyncio.TimerHandle) -> None:
        async with streams as (incoming, outgoing), anyio.create_task_group() as group:
            self._dispatcher = JSONRPCDispatcher(incoming, outgoing, on_stream_exception=self._on_noise)
            group.start_soon(self._shake_hands, watch, group.cancel_scope)
            await self._dispatcher.run(self._on_request, self._on_notify)
            self.end(_HUNG_UP)

    async def _shake_hands(self, watch: asyncio.TimerHandle, attempt: anyio.CancelScope) -> None:
        client = {"name": "leviath", "version": __version__}
        offer = {"protocolVersion": VERSIONS[0], "capabilities": {}, "clientInfo": client}
        try:
            version = str((await self._dispatcher.send_raw_request("initialize", offer)).get("protocolVersion"))
        except ConnectionClosedError:
            self.end(_HUNG_UP)
            return
        except MCPError as error:
            if self._link.has_fallback():
                attempt.cancel()
            else:
                self.end(f"refused the handshake: {error}")
            return
        if version not in VERSIONS:
            self._doubts.append(f"speaks protocol {version!r:.40}, which is unknown; trying anyway")
        self._options = {"headers": {"mcp-protocol-version": version}}
        await self._dispatcher.notify("notifications/initialized", None, self._options)
        watch.cancel()
        self._settled.set()

    async def _on_request(self, context: object, method: str, params: Mapping[str, Any] | None) -> dict[str, Any]:
        await self._on_noise(method)
        if method != "ping":
            raise MCPError(code=METHOD_NOT_FOUND, message="Method not found")
        return {}

    async def _on_notify(self, context: object, method: str, params: Mapping[str, Any] | None) -> None:
        self._changed |= method == "notifications/tools/list_changed"
        await self._on_noise(method)

    async def _on_noise(self, what: object) -> None:
        self._unasked += 1
        if self._unasked > _MOST_UNASKED:
            self.end(f"sent over {_MOST_UNASKED:,} messages that nobody asked for")


def _innermost(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return str(error) or type(error).__name__
