"""One reader of the journal for all WebSockets. It only reads the disk, so no client can hold up a run."""

from __future__ import annotations

import asyncio
import logging
import time
from collections import deque
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import takewhile

from msgspec import json

from leviath.errors import LeviathError
from leviath.http.call import Json
from leviath.http.frames import Teller
from leviath.paths import Home
from leviath.runs import events as e
from leviath.runs.history import History
from leviath.runs.state import State

POLL_SECS = 0.03
RETRY_SECS = 0.5
ROWS_A_READ = 64
IDLE_SECS = 120  # how long the state of a quiet run is kept
BACKLOG_BYTES = 16 * 1024 * 1024

log = logging.getLogger("leviath")


class Listener:
    """What one client has yet to be sent. If that grows past `BACKLOG_BYTES`, the client is given up."""

    def __init__(self, run_id: str | None, position: int) -> None:
        self.run_id, self.position = run_id, position
        self.lagged = asyncio.Event()
        self._frames: deque[bytes] = deque()
        self._bytes, self._ready = 0, asyncio.Event()

    def put(self, frame: bytes) -> None:
        if self._bytes > BACKLOG_BYTES or self.lagged.is_set():
            self._frames.clear()
            return self.lagged.set()
        self._frames.append(frame)
        self._bytes += len(frame)
        return self._ready.set()

    async def get(self) -> bytes:
        while not self._frames:
            self._ready.clear()
            await self._ready.wait()
        self._bytes -= len(self._frames[0])
        return self._frames.popleft()


class Feed:
    def __init__(self, home: Home) -> None:
        self._home = home
        self._listeners: set[Listener] = set()
        self._troubles: dict[str, tuple[bytes, bool]] = {}
        self._is_wanted, self._has_moved = asyncio.Event(), False

    @contextmanager
    def listening(self, run_id: str | None, position: int) -> Iterator[Listener]:
        """Hear what is committed past a position, of one run or of all."""
        self._listeners.add(listener := Listener(run_id, position))
        self._is_wanted.set()
        for frame, to_all in self._troubles.values():
            if to_all or run_id is None:
                listener.put(frame)
        try:
            yield listener
        finally:
            self._listeners.discard(listener)

    def announce(self, frame: Json, *, is_trouble: bool, to_all: bool) -> None:
        """News of the server. Whoever connects while a trouble lasts is told of it too."""
        data = json.encode(frame)
        self._troubles.pop(frame["type"], None)
        if is_trouble:
            self._troubles[frame["type"]] = data, to_all
        for listener in self._listeners:
            if to_all or listener.run_id is None:
                listener.put(data)

    async def run(self) -> None:
        while True:
            await self._is_wanted.wait()
            self._has_moved = False
            try:
                with closing(History(self._home)) as history:
                    await self._follow(history)
            except LeviathError as error:
                log.info("runs cannot be followed for now: %s", error)
                await asyncio.sleep(RETRY_SECS)
            if not self._listeners:
                self._is_wanted.clear()

    def start_afresh(self) -> None:
        """The runs are now in another store, where no listener's position means anything."""
        self._has_moved = True
        while self._listeners:
            self._listeners.pop().lagged.set()

    async def _follow(self, history: History) -> None:
        """For as long as anybody listens."""
        reader, position = _Reader(history), min((it.position for it in self._listeners), default=0)
        while self._listeners and not self._has_moved:
            if rows := history.stored.everything_after(position, ROWS_A_READ):
                position = rows[-1][0]
                told = asyncio.ensure_future(
                    asyncio.to_thread(reader.frames, rows, {it.run_id for it in self._listeners})
                )
                try:
                    self._hand_out(await asyncio.shield(told))
                finally:
                    await asyncio.wait([told])  # the thread must be done with the database before that is closed
            await asyncio.sleep(0 if len(rows) == ROWS_A_READ else POLL_SECS)

    def _hand_out(self, told: list[tuple[int, str, list[bytes]]]) -> None:
        for position, run_id, frames in () if self._has_moved else told:
            for listener in self._listeners:
                if listener.run_id in (None, run_id) and position > listener.position:
                    listener.position = position
                    for frame in frames:
                        listener.put(frame)


class _Reader:
    def __init__(self, history: History) -> None:
        self._history = history
        self._tellers: dict[str, tuple[float, Teller]] = {}  # the longest quiet first

    def frames(self, rows: list[tuple[int, str, bytes]], wanted: set[str | None]) -> list[tuple[int, str, list[bytes]]]:
        told, now = [], time.monotonic()
        for position, run_id, lines in rows:
            teller = self._tellers.pop(run_id, (now, None))[1]
            if wanted & {None, run_id}:
                try:
                    teller = teller or self._caught_up(run_id, position)
                    told.append((position, run_id, _told(teller, lines)))
                except Exception as error:  # one run that is deleted or damaged must not silence the others
                    log.warning(
                        "run %s cannot be followed: %s", run_id, error, exc_info=type(error) is not LeviathError
                    )
                else:
                    if not teller.state.finish:
                        self._tellers[run_id] = now, teller
        for run_id in [*takewhile(lambda quiet: self._tellers[quiet][0] < now - IDLE_SECS, self._tellers)]:
            del self._tellers[run_id]
        return told

    def _caught_up(self, run_id: str, position: int) -> Teller:
        spawned = self._history.spawned(run_id)
        teller = Teller(State.of(spawned, self._history.plans.get(spawned.plan)))
        for event in e.decode(lines for at, lines in self._history.stored.rows(run_id, 0) if at < position):
            teller.frames(event)
        return teller


def _told(teller: Teller, lines: bytes) -> list[bytes]:
    frames: list[Json] = []
    for event in e.decode([lines]):
        if isinstance(event, e.Forked):  # what a fork copied is not happening now
            statuses = [frame for frame in frames if frame["type"] == "agent_status"]
            frames = [frames[0], *statuses[-1:]]
        frames += teller.frames(event)
    return [json.encode(frame) for frame in frames]
