"""A server as a child process, one JSON-RPC message a line. Nothing that it starts outlives it, or this process.

The SDK's own launcher has no limit on a line, and leaves the child running if we are killed.
"""

import asyncio
import os
import signal
from asyncio.subprocess import SubprocessStreamProtocol
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager, suppress
from typing import Any

import anyio
from anyio.abc import ObjectReceiveStream, ObjectSendStream
from mcp.shared.message import SessionMessage
from mcp.types import jsonrpc_message_adapter

from leviath.errors import LeviathError
from leviath.settings import McpServer
from leviath.tools.process import lifeline, signal_group

_LONGEST_LINE = 1 << 20
_STDERR_LINES = 20
_STDERR_BYTES = 8192
_GRACE_SECS = 1  # after its input is closed, and again after each signal


class _Child(SubprocessStreamProtocol):
    def __init__(self) -> None:
        super().__init__(_LONGEST_LINE, asyncio.get_running_loop())
        self.tail = b""
        self.exited, self.drained = asyncio.Event(), asyncio.Event()

    def pipe_data_received(self, fd: int, data: bytes | str) -> None:
        if fd == 2 and isinstance(data, bytes):
            self.tail = (self.tail + data)[-_STDERR_BYTES:]
        else:
            super().pipe_data_received(fd, data)

    def pipe_connection_lost(self, fd: int, exc: Exception | None) -> None:
        super().pipe_connection_lost(fd, exc)
        if fd == 2:
            self.drained.set()

    def process_exited(self) -> None:
        super().process_exited()
        self.exited.set()


class StdioLink:
    def __init__(self, server: McpServer, end: Callable[[str], None]) -> None:
        self._server, self._end = server, end
        self._last_words = ""

    def attempts(self) -> Iterator[AbstractAsyncContextManager[Any]]:
        yield self._streams()

    def has_fallback(self) -> bool:
        return False

    def last_words(self) -> str:
        return self._last_words

    @asynccontextmanager
    async def _streams(self) -> AsyncIterator[Any]:
        server = self._server
        async with AsyncExitStack() as stack:
            with anyio.CancelScope(shield=True):
                pipe = await stack.enter_async_context(lifeline())
                try:
                    process, child = await asyncio.get_running_loop().subprocess_exec(
                        _Child, server.command or "", *server.args, env=server.env, start_new_session=True
                    )
                except OSError as error:
                    await stack.aclose()
                    raise LeviathError(f"cannot run '{server.command}': {error.strerror}") from None
            os.write(pipe, b"%d\n" % process.get_pid())
            assert child.stdin and child.stdout
            heard, incoming = anyio.create_memory_object_stream[SessionMessage | Exception]()
            outgoing, told = anyio.create_memory_object_stream[SessionMessage]()
            try:
                with heard, incoming, outgoing, told:
                    async with anyio.create_task_group() as group:
                        group.start_soon(self._read, child.stdout, heard)
                        group.start_soon(_write, told, child.stdin)
                        group.start_soon(self._notice_exit, process, child)
                        yield incoming, outgoing
            finally:
                with anyio.CancelScope(shield=True):
                    await self._stop(process, child)
                    await stack.aclose()

    async def _read(self, lines: asyncio.StreamReader, heard: ObjectSendStream[SessionMessage | Exception]) -> None:
        async with heard:
            try:
                async for line in lines:
                    await heard.send(self._parse(line.decode("utf-8-sig", errors="replace")))
            except ValueError:
                self._end("sent a line of over 1 MiB")

    def _parse(self, line: str) -> SessionMessage | Exception:
        try:
            return SessionMessage(jsonrpc_message_adapter.validate_json(line, by_name=False))
        except ValueError as error:
            if line.startswith("{") and '"jsonrpc"' in line:  # anything else is a banner or a stray print
                self._end("sent a message that is not valid JSON-RPC")
            return error

    async def _notice_exit(self, process: asyncio.SubprocessTransport, child: _Child) -> None:
        await child.exited.wait()
        signal_group(process, signal.SIGKILL)  # what it left behind would keep its output open
        await anyio.sleep(_GRACE_SECS)
        self._end("exited")

    async def _stop(self, process: asyncio.SubprocessTransport, child: _Child) -> None:
        assert child.stdin
        child.stdin.close()
        await _briefly(child.exited)
        code = process.get_returncode()
        for number, sign in ((signal.SIGTERM, child.exited), (signal.SIGKILL, child.drained)):
            signal_group(process, number)
            await _briefly(sign)
        await _briefly(child.exited)
        process.close()
        lines = child.tail.decode(errors="replace").strip().splitlines()[-_STDERR_LINES:]
        self._last_words = f" (exit code {code})" if code else ""
        self._last_words += "\n".join([". The end of its stderr:", *lines]) if lines else ""


async def _write(told: ObjectReceiveStream[SessionMessage], stdin: asyncio.StreamWriter) -> None:
    with suppress(ConnectionError, RuntimeError):  # how asyncio and uvloop say that it has gone, which _read reports
        async for one in told:
            stdin.write(one.message.model_dump_json(by_alias=True, exclude_unset=True).encode() + b"\n")
            await stdin.drain()


async def _briefly(event: asyncio.Event) -> None:
    with anyio.move_on_after(_GRACE_SECS):
        await event.wait()
