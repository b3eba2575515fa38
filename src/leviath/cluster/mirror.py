"""Run directories on the machine that asked for the runs, written from the store as workers add to it."""

from __future__ import annotations

import asyncio
import logging
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from msgspec import Struct

from leviath.errors import LeviathError
from leviath.paths import Home
from leviath.runs.directory import Export, Mark, files_of, only_record, with_logs, write_all
from leviath.runs.exports import HEARTBEAT_SECS, NEWS_SECS, RETRY_SECS, Exports, progress_secs
from leviath.runs.history import caught_up
from leviath.runs.plan import Plans
from leviath.runs.state import State
from leviath.store.postgres import Unreachable
from leviath.store.postgres_journal import PostgresJournal

log = logging.getLogger("leviath")

KEPT_SECS = 2 * HEARTBEAT_SECS  # how long a run that has gone quiet stays folded


class _Followed(Struct, frozen=True):
    state: State
    mark: Mark
    at: float


class Mirror(Exports):
    def __init__(self, home: Home, journal: PostgresJournal) -> None:
        self.origin = f"{socket.gethostname()}:{home.runs}"
        self.news = asyncio.Event()
        self.awaited: set[str] = set()  # runs whose start may yet be refused, which would leave nothing
        self._folder, self._journal, self._stored = str(home.runs), journal, journal.stored.again()
        self._plans, self._followed = Plans(self._stored), dict[str, _Followed]()
        self._turn, self._rounds = asyncio.Lock(), 0
        self._thread = ThreadPoolExecutor(1, "exports")
        self._task = asyncio.create_task(self._keep_up())

    async def flush(self, with_progress: bool = False) -> None:
        await asyncio.shield(self._flush(with_progress))

    async def _flush(self, with_progress: bool) -> None:
        rounds = self._rounds
        async with self._turn:
            if rounds != self._rounds and not with_progress:
                return  # a whole round has been made since the call
            self._rounds += 1
            loop, skipped = asyncio.get_running_loop(), frozenset(self.awaited)
            for run_id, version in await loop.run_in_executor(self._thread, self._round, with_progress, skipped):
                self._journal.mark_exported(run_id, version)
            await self._journal.sync()

    async def close(self) -> None:
        self._task.cancel()
        self._stored.patience_secs = 0
        with suppress(LeviathError):
            await self.flush(with_progress=True)
        self._thread.shutdown()
        self._stored.close()

    async def _keep_up(self) -> None:
        swept_at = 0.0
        while True:
            pace = progress_secs(len(self._followed))
            if is_due := time.monotonic() - swept_at >= pace:
                swept_at = time.monotonic()
            self.news.clear()
            try:
                await self.flush(with_progress=is_due)
            except LeviathError as error:
                log.warning("run directories are behind: %s", error)
            with suppress(TimeoutError):
                async with asyncio.timeout(RETRY_SECS if is_due else pace):
                    await self.news.wait()
            await asyncio.sleep(NEWS_SECS)

    def _round(self, with_progress: bool, skipped: frozenset[str]) -> list[tuple[str, int]]:
        """Returns the runs whose directories were written, with their versions. A child's precedes its parent's."""
        due = "exported < version" if with_progress else "exported < version and exported < news"
        query = f"select id, version, exported > 0, length, record from runs where origin = ? and {due}"
        done, now = [], time.monotonic()
        with self._stored.moment():
            for run_id, version, exists, length, record in self._stored.query(
                f"{query} order by key desc", (self.origin,)
            ):
                if (length or run_id not in skipped) and self._export(run_id, exists, length, record):
                    done.append((run_id, version))
        if with_progress:
            self._followed = {run_id: it for run_id, it in self._followed.items() if it.at > now - KEPT_SECS}
        return done

    def _export(self, run_id: str, exists: bool, length: int, record: bytes) -> bool:
        """Whether there is no more to do."""
        try:
            state, export = self._files(run_id, exists, record) if length else (None, None)
        except Unreachable:
            raise
        except Exception:
            log.exception("the journal of run %s cannot be read", run_id)
            state = export = None
        [is_written] = write_all([export or only_record(f"{self._folder}/{run_id}", record, exists)])
        if is_written and state and export and not state.finish:
            self._followed[run_id] = _Followed(state, export.after, time.monotonic())
        self.failures += not is_written
        return is_written

    def _files(self, run_id: str, exists: bool, record: bytes) -> tuple[State, Export]:
        followed = self._followed.pop(run_id, None)
        earlier, mark = (followed.state, followed.mark) if followed else (None, Mark(exists))
        state, _ = caught_up(self._stored, self._plans, run_id, earlier, mark.position)
        return state, with_logs(state, files_of(state, record, mark, self._folder, self._stored), self._stored)
