"""`Remote`: the daemon as a `Host`, for asyncio programs. Its methods are made from the type hints of `Host`."""

from __future__ import annotations

import asyncio
import inspect
import time
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, asynccontextmanager, closing, suppress
from functools import cache, partial
from typing import Any, Generic, TypeVar, get_args, get_type_hints

import msgspec

from leviath.daemon.client import (
    NOT_A_DAEMON,
    SPAWN_TIMEOUT_SECS,
    DaemonAway,
    connected,
    control_timeout,
    lost,
    within_limit,
)
from leviath.daemon.wire import Greeting
from leviath.errors import LeviathError, Unavailable
from leviath.paths import Home
from leviath.runs.host import Host, Line

OUTAGE_SECS = 10
RETRY_SECS = 0.1
_READS = frozenset({"describe", "runs", "result", "questions", "health"})  # all that is safe to send twice

T = TypeVar("T")


class Incompatible(LeviathError):
    """What is on the socket does not speak as this build does."""


class _Reply(msgspec.Struct, Generic[T]):
    item: T | None = None
    result: T | None = None
    error: str | None = None
    is_unavailable: bool = False


@cache
def _decoder(method: str) -> msgspec.json.Decoder[_Reply[Any]]:
    function = getattr(Host, method)
    returned = get_type_hints(function)["return"]
    value = returned if inspect.iscoroutinefunction(function) else get_args(returned)[0]
    return msgspec.json.Decoder(_Reply[value])  # type: ignore[valid-type]


class Remote:
    """Use it as `host: Host = Remote(home)`. Each call has a connection of its own, so there is nothing to close.

    A call waits up to `outage_secs` for a daemon that is away, then raises `DaemonAway`. If the daemon goes during a
    call, a read is made again and a watch goes on from its last line; whatever changes a run is never sent twice.
    """

    def __init__(self, home: Home, outage_secs: float = OUTAGE_SECS) -> None:
        self._path, self._outage_secs = home.socket, outage_secs

    def __getattr__(self, method: str) -> Any:
        if method.startswith("_") or method not in vars(Host):
            raise AttributeError(method)
        return partial(self._call if inspect.iscoroutinefunction(getattr(Host, method)) else self._stream, method)

    @asynccontextmanager
    async def presence(self) -> AsyncIterator[tuple[Greeting, asyncio.StreamReader]]:
        """Who the daemon is, and a stream that ends when it goes."""
        async with self._connection() as (greeting, reader, _):
            yield greeting, reader

    async def _call(self, method: str, /, *values: object, **named: object) -> Any:
        request = _request(method, values, named)
        timeout = control_timeout(0 if method in _READS else SPAWN_TIMEOUT_SECS)
        if method in _READS:
            with suppress(_Cut):
                return await self._exchange(method, request, timeout)
        return await self._exchange(method, request, timeout)

    async def _exchange(self, method: str, request: bytes, timeout: float | None) -> Any:
        async with self._connection() as (_, reader, writer):
            writer.write(request)
            return _reply(method, await _line(reader, timeout)).result

    async def _stream(self, method: str, /, *values: object, **named: object) -> AsyncGenerator[Any]:
        request, given = _request(method, values, named), 0
        while True:
            lines = 0
            with suppress(_Cut):
                async with aclosing(self._items(method, request)) as items:
                    async for item in items:
                        lines += isinstance(item, Line)
                        if lines > given or not isinstance(item, Line):
                            given = max(given, lines)
                            yield item
                return

    async def _items(self, method: str, request: bytes) -> AsyncGenerator[Any]:
        async with self._connection() as (_, reader, writer):
            writer.write(request)
            while (item := _reply(method, await _line(reader, None)).item) is not None:
                yield item

    @asynccontextmanager
    async def _connection(self) -> AsyncIterator[tuple[Greeting, asyncio.StreamReader, asyncio.StreamWriter]]:
        deadline = time.monotonic() + self._outage_secs
        while True:
            try:
                greeting, reader, writer = await self._greeted()
                break
            except DaemonAway as away:
                if time.monotonic() >= deadline:
                    raise DaemonAway(str(away)) from None
                await asyncio.sleep(RETRY_SECS)
        with closing(writer):
            yield greeting, reader, writer

    async def _greeted(self) -> tuple[Greeting, asyncio.StreamReader, asyncio.StreamWriter]:
        reader, writer = await asyncio.open_unix_connection(sock=connected(self._path))
        try:
            return msgspec.json.decode(await _line(reader, control_timeout()), type=Greeting), reader, writer
        except BaseException as error:
            writer.close()
            if isinstance(error, msgspec.DecodeError):
                raise Incompatible(NOT_A_DAEMON) from None
            raise


class _Cut(DaemonAway):
    """The daemon went after it had been reached."""


def _request(method: str, values: tuple[object, ...], named: dict[str, object]) -> bytes:
    _, *arguments = inspect.signature(getattr(Host, method)).bind(None, *values, **named).arguments.items()
    try:
        return within_limit(msgspec.json.encode({"method": method, "arguments": dict(arguments)}) + b"\n")
    except UnicodeError:
        raise LeviathError("the request holds text that is not valid Unicode: mend its encoding") from None


async def _line(reader: asyncio.StreamReader, timeout: float | None) -> bytes:
    """A line of any length. The reader's limit stays small, so that a slow watcher holds the daemon's stream back."""
    line = bytearray()
    try:
        async with asyncio.timeout(timeout):
            while True:
                try:
                    return bytes(line + await reader.readuntil())
                except asyncio.LimitOverrunError as long:
                    line += await reader.readexactly(long.consumed)
    except TimeoutError as error:
        raise lost(error) from None
    except (OSError, asyncio.IncompleteReadError):
        raise _Cut(str(lost(ConnectionResetError()))) from None


def _reply(method: str, line: bytes) -> _Reply[Any]:
    try:
        reply = _decoder(method).decode(line)
    except msgspec.DecodeError as error:
        raise Incompatible(f"the daemon's answer cannot be read ({error}): try `lev daemon restart`") from None
    if reply.error is not None:
        raise (Unavailable if reply.is_unavailable else LeviathError)(reply.error)
    return reply
