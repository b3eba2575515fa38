"""The methods that an editor calls, and serving them on stdio."""

from __future__ import annotations

import asyncio
import os
from collections.abc import Callable
from contextlib import nullcontext, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, cast

from acp import PROTOCOL_VERSION, Agent, Client, RequestError, schema
from acp._transport import NdjsonTransport
from acp.agent.connection import AgentSideConnection
from acp.connection import Connection
from acp.task import MessageSender

from leviath import __version__
from leviath.acp import prompts
from leviath.acp.session import Session
from leviath.daemon.wire import MAX_REQUEST_BYTES
from leviath.errors import LeviathError
from leviath.runs.history import History
from leviath.runs.host import Host
from leviath.runs.records import SpawnRequest

INVALID_REQUEST, INVALID_PARAMS = -32600, -32602
NO_SESSION = "there is no such session: call session/new first"
PARTING_SECS = 0.3  # for the answers to requests that came just before the end of the input


class _Lines(NdjsonTransport):
    overflowed = False

    async def receive(self) -> dict[str, Any] | None:
        while True:
            try:
                return await super().receive()
            except RecursionError:  # JSON that nests too deep would end the connection
                await self.send({"jsonrpc": "2.0", "id": None, "error": RequestError.parse_error().to_error_obj()})

    async def _read_line(self) -> bytes:
        """The SDK's has no limit."""
        try:
            return await self._reader.readline()
        except ValueError:
            self.overflowed = True
            return b""


class Leviath:
    """`request_in` gives the request, less its prompt, for a run in that directory, or raises LeviathError."""

    def __init__(self, host: Host, history: History, request_in: Callable[[str], SpawnRequest]) -> None:
        self._host, self._history, self._request_in = host, history, request_in
        self._session: Session | None = None
        self._editor_answers = False
        self._turn = asyncio.Lock()

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        """Returns when the editor hangs up. Its run goes on."""

        async def handle(method: str, params: Any, is_notification: bool) -> Any:
            # The SDK would make up capabilities that were not sent, and insist on what can be done without.
            if method == "initialize" and isinstance(params, dict | None):
                params = {"protocolVersion": PROTOCOL_VERSION, **(params or {})}
                self._editor_answers = params.get("clientCapabilities") is not None
            elif method == "session/new" and isinstance(params, dict | None):
                params = {"cwd": os.curdir, **(params or {}), "mcpServers": []}
            elif method == "session/prompt" and not self._session:
                raise RequestError(INVALID_REQUEST, NO_SESSION)
            with suppress(RequestError) if is_notification else nullcontext():  # nobody is there to be told
                return await route(method, params, is_notification)

        lines = _Lines(reader, MessageSender(writer))
        async with Connection(handle, lines, listening=False) as connection:
            client, route = AgentSideConnection.attach(cast(Agent, self), connection)
            self._client = cast(Client, client)
            await connection.main_loop()
            await asyncio.sleep(PARTING_SECS)
        if lines.overflowed:
            raise LeviathError(f"the editor sent a message of over {MAX_REQUEST_BYTES >> 20} MiB: send less")

    async def initialize(self, **_: Any) -> schema.InitializeResponse:
        takes = schema.PromptCapabilities(image=True, audio=True, embedded_context=True)
        return schema.InitializeResponse(
            protocol_version=PROTOCOL_VERSION,
            agent_capabilities=schema.AgentCapabilities(load_session=False, prompt_capabilities=takes),
            agent_info=schema.Implementation(name="leviath", version=__version__),
            auth_methods=[],
        )

    async def new_session(self, cwd: str, **_: Any) -> schema.NewSessionResponse:
        try:
            request = self._request_in(os.path.abspath(cwd))
        except LeviathError as error:
            raise RequestError(INVALID_PARAMS, str(error)) from None
        self._session = Session(self._host, self._history, self._client, request, self._editor_answers)
        self._turn = asyncio.Lock()
        return schema.NewSessionResponse(session_id=self._session.id)

    async def prompt(self, session_id: str, prompt: list[Any], **_: Any) -> schema.PromptResponse:
        if not (session := self._session) or session.id != session_id:
            raise RequestError(INVALID_REQUEST, NO_SESSION)
        with TemporaryDirectory(prefix="lev-") as scratch:
            try:
                text, files = prompts.read(prompt, session.cwd, Path(scratch))
            except ValueError as error:
                raise RequestError(INVALID_PARAMS, f"a block of the prompt cannot be read: {error}") from None
            if not (text or files):
                raise RequestError(INVALID_PARAMS, "the prompt is empty")
            async with self._turn:
                return schema.PromptResponse(stop_reason=await session.prompt(text, files))

    async def cancel(self, session_id: str, **_: Any) -> None:
        if self._session and self._session.id == session_id:
            await self._session.cancel()
