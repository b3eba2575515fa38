"""The daemon's end of the control socket. Whatever goes wrong with a connection stays with that connection."""

from __future__ import annotations

import asyncio
import contextlib
import inspect
import logging
import os
import socket
import stat
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterator
from typing import Any

import msgspec

from leviath.daemon.client import try_connect
from leviath.daemon.methods import Methods
from leviath.daemon.wire import MAX_REQUEST_BYTES, Greeting, at_path, peer_is_me
from leviath.errors import LeviathError, Unavailable
from leviath.runs.host import Host

log = logging.getLogger("leviath")


@contextlib.contextmanager
def listening(path: str, usual_path: str) -> Iterator[socket.socket]:
    """A socket at `path` for this user alone. If that is not where commands look, a link there leads to it."""
    names = {path, usual_path}
    for name in names:
        _remove_leftover(name)
    with socket.socket(socket.AF_UNIX) as listener:
        mask = os.umask(0o177)
        try:
            at_path(listener.bind, path)
        except OSError as error:
            raise LeviathError(f"cannot listen at {path}: {error}; choose another place with --socket") from None
        finally:
            os.umask(mask)
        listener.listen(socket.SOMAXCONN)
        if path != usual_path:
            os.symlink(path, usual_path)
        ours = {name: os.lstat(name) for name in names}
        try:
            yield listener
        finally:
            for name, made in ours.items():
                with contextlib.suppress(OSError):
                    if os.path.samestat(os.lstat(name), made):  # the data root may have been made anew since
                        os.unlink(name)


def _remove_leftover(path: str) -> None:
    if os.path.exists(path) and not stat.S_ISSOCK(os.stat(path).st_mode):
        raise LeviathError(f"{path} is not a socket: move it away, or choose another place with --socket")
    if connection := try_connect(path):
        connection.close()
        raise LeviathError(f"another daemon listens at {path}: stop it, or choose another place with --socket")
    with contextlib.suppress(FileNotFoundError):
        os.unlink(path)


@contextlib.asynccontextmanager
async def serving(
    host: Host, listener: socket.socket, greeting: Greeting, is_outdated: Callable[[], bool] = bool
) -> AsyncIterator[None]:
    """A daemon that is outdated hangs up on new callers, who then start another."""
    methods = Methods(host)
    clients: set[asyncio.Task[None]] = set()

    def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        if is_outdated():
            return writer.close()
        task = asyncio.create_task(_Client(reader, writer, methods).serve(greeting))
        clients.add(task)
        return task.add_done_callback(clients.discard)

    server = await asyncio.start_server(accept, sock=listener, limit=MAX_REQUEST_BYTES, backlog=socket.SOMAXCONN)
    try:
        yield
    finally:
        server.close()
        for task in clients:
            task.cancel()
        await asyncio.gather(*clients, return_exceptions=True)


class _Client:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, methods: Methods) -> None:
        self._reader, self._writer, self._methods = reader, writer, methods

    async def serve(self, greeting: Greeting) -> None:
        with contextlib.closing(self._writer), contextlib.suppress(OSError):
            if not peer_is_me(self._writer.get_extra_info("socket")):
                log.warning("refused a connection from another user")
                return
            await self._send(greeting)
            while line := await self._next_request():
                await self._send(await self._answer(line))

    async def _next_request(self) -> bytes:
        try:
            return await self._reader.readline()
        except ValueError:
            await self._send({"error": f"the request is over {MAX_REQUEST_BYTES >> 20} MiB"})
            return b""

    async def _answer(self, line: bytes) -> dict[str, Any]:
        try:
            outcome = self._methods.call(line)
            return {"result": await (outcome if inspect.isawaitable(outcome) else self._stream(outcome))}
        except Unavailable as error:
            return {"error": str(error), "is_unavailable": True}
        except LeviathError as error:
            return {"error": str(error)}
        except Exception as error:
            if not self._writer.is_closing():
                log.exception("a request failed")
            return {"error": f"the daemon failed with {type(error).__name__}: see daemon.log"}

    async def _stream(self, items: AsyncGenerator[object]) -> None:
        """Ends when the client leaves, too: a parked run might never send what would show that it has."""

        async def send_all() -> None:
            async with contextlib.aclosing(items):
                async for item in items:
                    await self._send({"item": item})

        sending, leaving = asyncio.create_task(send_all()), asyncio.create_task(self._client_left())
        leaving.add_done_callback(lambda _: sending.cancel())
        try:
            await sending
        finally:
            leaving.cancel()
            await asyncio.wait([leaving])

    async def _client_left(self) -> None:
        with contextlib.suppress(OSError):
            await self._reader.read(1)

    async def _send(self, message: object) -> None:
        if self._writer.is_closing():
            raise ConnectionResetError
        self._writer.write(msgspec.json.encode(message) + b"\n")
        await self._writer.drain()
