"""Starts a local model when it is wanted and stops it when it is not."""

from __future__ import annotations

import asyncio
import secrets
import sys
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from importlib.util import find_spec
from pathlib import Path
from subprocess import PIPE

import msgspec

from leviath.errors import LeviathError, install_extra
from leviath.providers.local.progress import Report
from leviath.providers.local.protocol import Failed, News, Order, Ready, Working, line

NOT_INSTALLED = f"the local model needs the `local` extra: {install_extra('local')}. For a hosted one, run `lev setup`"
# -P keeps the working directory, which an agent may write to, off the import path.
CHILD = (sys.executable, "-P", "-m", "leviath.providers.local.child")
STOP_SECS = 3


class Endpoint(msgspec.Struct, frozen=True):
    """A Chat Completions server on loopback. `base_url` ends in `/v1`; `model` is the one that was chosen."""

    base_url: str
    api_key: str
    model: str
    needs_coaxing: bool


def installed() -> bool:
    """Whether the `local` extra is present. Imports none of it."""
    return all(find_spec(module) for module in ("xllamacpp", "huggingface_hub", "gguf", "numpy"))


class _Server:
    """One life of one child process, and those who use it."""

    def __init__(self, order: Order, environ: Mapping[str, str]) -> None:
        self.users: list[Report] = []
        self.idle_timer: asyncio.TimerHandle | None = None
        self.retired = False
        self._log = Path(order.directory, "server.log")
        self._failure = f"The local model '{order.model}' was stopped before it was ready"
        self._endpoint: Endpoint | None = None
        self._settled = asyncio.Event()
        self.life = asyncio.create_task(self._live(order, environ))
        self.life.add_done_callback(lambda _: self._settled.set())

    async def endpoint(self) -> Endpoint:
        await self._settled.wait()
        if self._endpoint is None:
            raise LeviathError(self._failure)
        return self._endpoint

    def stop(self) -> None:
        if not self.retired:
            self.retired = True
            self.life.cancel()

    async def _live(self, order: Order, environ: Mapping[str, str]) -> None:
        try:
            self._log.parent.mkdir(parents=True, exist_ok=True)
            with self._log.open("ab") as log:
                child = await asyncio.create_subprocess_exec(
                    *CHILD, stdin=PIPE, stdout=PIPE, stderr=log, env=dict(environ), start_new_session=True
                )
        except OSError as error:
            self.retired, self._failure = True, f"The local model could not be started: {error}"
            return
        assert child.stdin and child.stdout
        try:
            child.stdin.write(line(order))
            await self._listen(child.stdout, order)
        finally:
            self.retired = True
            child.stdin.close()
            with suppress(TimeoutError):
                await asyncio.wait_for(child.wait(), STOP_SECS)
            if child.returncode is None:
                child.kill()
                await child.wait()

    async def _listen(self, output: asyncio.StreamReader, order: Order) -> None:
        """Returns when the child fails or dies."""
        async for text in output:
            match msgspec.json.decode(text, type=News):
                case Working(progress):
                    for report in self.users:
                        report(progress)
                case Ready(address, model, needs_coaxing):
                    self._endpoint = Endpoint(f"{address}/v1", order.api_key, model, needs_coaxing)
                    self._settled.set()
                case Failed(reason):
                    self._failure = reason
                    return
        self._failure = f"The local model '{order.model}' died while starting, perhaps out of memory. See {self._log}"


class LocalModels:
    """One server for each model in use. `environ` is the whole environment of their processes."""

    def __init__(self, directory: Path, *, idle_secs: float, context_tokens: int, environ: Mapping[str, str]) -> None:
        self._directory = directory
        self._idle_secs = idle_secs
        self._context_tokens = context_tokens
        self._environ = environ
        self._current: dict[str, _Server] = {}
        self._alive: set[_Server] = set()  # Also holds the retired ones whose process has yet to end.

    @asynccontextmanager
    async def serving(self, model: str, report: Report) -> AsyncIterator[Endpoint]:
        """Fetches and starts `model` if need be. It is not idle until the last such block has been left."""
        server = self._current.get(model)
        if server is None or server.retired:
            server = self._current[model] = self._start(model)
        if server.idle_timer:
            server.idle_timer.cancel()
        server.users.append(report)
        try:
            yield await server.endpoint()
        finally:
            server.users.remove(report)
            if not server.users:
                server.idle_timer = asyncio.get_running_loop().call_later(self._idle_secs, server.stop)

    async def close(self) -> None:
        """Stops every server, and returns when their processes have ended."""
        for server in self._alive:
            server.stop()
        await asyncio.gather(*(server.life for server in self._alive), return_exceptions=True)

    def _start(self, model: str) -> _Server:
        if not installed():
            raise LeviathError(NOT_INSTALLED)
        order = Order(model, str(self._directory), self._context_tokens, secrets.token_urlsafe(32))
        server = _Server(order, self._environ)
        self._alive.add(server)
        server.life.add_done_callback(lambda _: self._alive.discard(server))
        return server
