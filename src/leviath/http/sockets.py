"""The WebSockets, and the news of the server that they carry beside that of runs."""

from __future__ import annotations

import asyncio
import os
from contextlib import suppress

from aiohttp import WSCloseCode, WSMsgType, web
from msgspec import json

from leviath.config.load import ConfigFile
from leviath.daemon.remote import Remote
from leviath.daemon.wire import build
from leviath.errors import LeviathError
from leviath.http.call import Call, Json
from leviath.http.feed import Feed, Listener
from leviath.http.frames import frame
from leviath.paths import Home
from leviath.runs.host import Delta, Preparing

CHECK_SECS = 0.25
HEARTBEAT_SECS = 30
CLOSING_SECS = 5


async def all_runs(call: Call) -> web.WebSocketResponse:
    return await _serve(call, None)


async def one_run(call: Call, run_id: str) -> web.WebSocketResponse:
    return await _serve(call, run_id)


async def _serve(call: Call, run_id: str | None) -> web.WebSocketResponse:
    too_long = 4096 + 1  # aiohttp refuses a message of just this size too
    socket = web.WebSocketResponse(
        heartbeat=HEARTBEAT_SECS, max_msg_size=too_long, compress=False, protocols=["leviath"]
    )
    with Call(call.site, call.request) as brief:  # an open socket holds no connection to the store
        position = brief.history.stored.newest_position()
    # Listening starts before the handshake ends, so whatever the client does next is told to it.
    with call.site.feed.listening(run_id, position) as listener:
        await socket.prepare(call.request)
        work = [_send(socket, listener), _until_closed(socket), listener.lagged.wait()]
        tasks = [asyncio.create_task(job) for job in (*work, *([_stream(call, run_id, listener)] if run_id else []))]
        try:
            await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
    if listener.lagged.is_set():
        await _give_up(call.request, socket)
    return socket


async def _give_up(request: web.Request, socket: web.WebSocketResponse) -> None:
    transport = request.transport
    with suppress(TimeoutError):
        async with asyncio.timeout(CLOSING_SECS):
            await socket.close(code=WSCloseCode.TRY_AGAIN_LATER, message=b"too far behind: connect again")
    if transport:
        transport.abort()


async def _send(socket: web.WebSocketResponse, listener: Listener) -> None:
    while True:
        await socket.send_frame(await listener.get(), WSMsgType.TEXT)


async def _until_closed(socket: web.WebSocketResponse) -> None:
    async for _ in socket:
        pass


async def _stream(call: Call, run_id: str, listener: Listener) -> None:
    """What is not in the journal: the reply that is arriving. A run that has ended may be set going again."""
    while True:
        with suppress(LeviathError):
            with Call(call.site, call.request) as brief:
                is_live = brief.row(run_id).finished_at is None
            if is_live:
                async for update in call.host.watch(run_id):
                    if isinstance(update, Delta | Preparing) and update.run_id == run_id:
                        kind = "text_delta" if isinstance(update, Delta) else "preparing"
                        listener.put(json.encode(frame(kind, run_id, {"text": update.text})))
        await asyncio.sleep(CHECK_SECS)


async def report_daemon(home: Home, feed: Feed) -> None:
    remote, pid, is_away = Remote(home, outage_secs=0), None, False
    while True:
        with suppress(LeviathError, OSError):
            async with remote.presence() as (greeting, stream):
                if is_away:
                    daemon = {"version": greeting["build"].partition("+")[0], "build": greeting["build"]}
                    link: Json = {"connected": True, "restarted": greeting["pid"] != pid}
                    link |= {"daemon": {**daemon, "pid": greeting["pid"]}}
                    if greeting["build"] != build():
                        link["restart_advised"] = "the daemon is of another build: restart `lev serve`"
                    feed.announce({"type": "daemon_link", **link}, is_trouble="restart_advised" in link, to_all=True)
                pid, is_away = greeting["pid"], False
                await stream.read()
        if not is_away:
            feed.announce({"type": "daemon_link", "connected": False, "restarted": False}, is_trouble=True, to_all=True)
        is_away = True
        await asyncio.sleep(CHECK_SECS)


async def report_config(home: Home, file: ConfigFile, feed: Feed) -> None:
    error, cluster = None, file.current().cluster
    while True:
        if cluster != (cluster := file.current().cluster):
            feed.start_afresh()
        if file.error != error:
            error, health = file.error, {"type": "config_health", "path": str(home.config_file), "config_mtime": None}
            news: Json = {**health, "healthy": error is None, **({"error": error} if error else {})}
            with suppress(OSError):
                news["config_mtime"] = int(os.path.getmtime(home.config_file))
            feed.announce(news, is_trouble=error is not None, to_all=False)
        await asyncio.sleep(CHECK_SECS)
