"""Keeping the directories of the runs in memory up to date, at a pace that suits their number."""

from __future__ import annotations

import asyncio
import logging
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from msgspec import json, structs

from leviath.errors import LeviathError
from leviath.runs import events as e
from leviath.runs.directory import Mark, files_of, only_record, with_logs, write_all
from leviath.runs.history import read_record
from leviath.runs.records import RunRecord
from leviath.store.database import Row
from leviath.store.journal import Headline, JournalError, Pen

if TYPE_CHECKING:
    from leviath.runs.engine import Engine
    from leviath.runs.live import Run

log = logging.getLogger("leviath")

NEWS_SECS = 0.02  # a change of status waits this long for company
HEARTBEAT_SECS = 30
PARKED_BEAT_SECS = 20  # less, since a run that has just come to rest is still in memory and misses a beat
PROGRESS_SECS_A_RUN = 0.05  # mere progress is exported less often as runs grow in number, down to the heartbeat
RETRY_SECS = 2
RUNS_A_ROUND = 32  # bounds the memory that files waiting to be written take


def progress_secs(runs: int) -> float:
    """How often mere progress is exported, with that many runs to follow."""
    return min(HEARTBEAT_SECS, 0.25 + PROGRESS_SECS_A_RUN * runs)


class Exports:
    """What the engine asks of whatever keeps run directories. This one keeps none, as on a cluster's worker."""

    failures = 0

    def settle(self, run: Run) -> None:
        """Bring the run's directory up to date soon, and then let the run go if it is at rest."""

    def take_on(self, run: Run, exported: int) -> None:
        """Follow a run whose directory reflects the first `exported` of its events."""

    def replace_record(self, row: Row, record: RunRecord) -> object:
        """For a run that is not in memory. Its events stay as they are."""

    def is_behind(self, run: Run) -> bool:
        return False

    def drop(self, run: Run) -> None:
        pass

    async def flush(self) -> None:
        """Return once all news so far is in the journal and in the run directories."""

    async def close(self) -> None:
        pass


class Exporter(Exports):
    def __init__(self, engine: Engine) -> None:
        self._engine, self._folder = engine, str(engine.home.runs)
        self._marks: dict[Run, Mark] = {}
        self._due: dict[Run, None] = {}  # a set that keeps its order
        self.failures = 0
        self._turn = asyncio.Lock()
        self._news = asyncio.Event()
        self._thread = ThreadPoolExecutor(1, "exports")
        self._tasks = asyncio.create_task(self._keep_up()), asyncio.create_task(self._keep_beating())

    def settle(self, run: Run) -> None:
        self._due[run] = None
        self._news.set()

    def take_on(self, run: Run, exported: int) -> None:
        state = run.state
        if 0 < state.length <= exported:
            self._marks[run] = Mark(
                True, exported, self._engine.journal.stored.last_position(state.id), state.stage.name
            )
        else:
            self._marks[run] = Mark(exported > 0)
            self.settle(run)

    def replace_record(self, row: Row, record: RunRecord) -> asyncio.Future[list[bool]]:
        headline = Headline(row.finished_at, row.length, row.question, json.encode(record))
        self._engine.journal.renew_headline(Pen(row.id, row.root, row.epoch, lambda: headline))
        export = only_record(f"{self._folder}/{row.id}", headline.record, exists=True)
        return asyncio.get_running_loop().run_in_executor(self._thread, write_all, [export])

    def is_behind(self, run: Run) -> bool:
        return run in self._marks and self._marks[run].length < run.state.length

    def drop(self, run: Run) -> None:
        self._marks.pop(run, None)
        self._due.pop(run, None)

    async def flush(self) -> None:
        await asyncio.shield(self._flush())

    async def _flush(self) -> None:
        async with self._turn:
            # A child's directory is finished before its parent's says so.
            runs = sorted(self._due, key=lambda run: -run.state.launch.depth)
            for start in range(0, len(runs), RUNS_A_ROUND):
                await self._round([run for run in runs[start : start + RUNS_A_ROUND] if run in self._due])

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()  # first, or one could begin a flush that finds the thread gone
        self._due |= dict.fromkeys(filter(self.is_behind, self._marks))
        with suppress(JournalError):
            await self.flush()
        self._thread.shutdown()

    async def _keep_up(self) -> None:
        swept_at = time.monotonic()
        while True:
            pace = progress_secs(len(self._marks))
            with suppress(TimeoutError):
                async with asyncio.timeout(pace if self._marks else None):
                    await self._news.wait()
            await asyncio.sleep(NEWS_SECS)
            self._news.clear()
            if time.monotonic() - swept_at >= pace:
                swept_at = time.monotonic()
                self._sweep()
            try:
                await self.flush()
            except Exception as error:
                log.warning("run directories are behind: %s", error, exc_info=not isinstance(error, JournalError))
            if self._due and not self._news.is_set():
                await asyncio.sleep(RETRY_SECS)
                self._news.set()

    async def _keep_beating(self) -> None:
        """Show that the runs that wait outside memory still have an owner."""
        engine, journal = self._engine, self._engine.journal
        while True:
            await asyncio.sleep(PARKED_BEAT_SECS)
            for run_id in journal.stored.unfinished_of(journal.owner):
                with suppress(LeviathError):  # it was deleted meanwhile
                    row = journal.stored.row(run_id)
                    if run_id not in engine.live and row.owner == journal.owner and row.finished_at is None:
                        record = structs.replace(read_record(row.record), updated_at=int(time.time()))
                        await self.replace_record(row, record)

    def _sweep(self) -> None:
        stale = time.time() - HEARTBEAT_SECS
        for run in self._marks:
            if not run.state.finish and run.state.updated_at < stale:
                run.emit(e.Heartbeat())
            if self.is_behind(run):
                self._due[run] = None

    async def _round(self, runs: list[Run]) -> None:
        journal, exports = self._engine.journal, {}
        for run in runs:
            del self._due[run]
            if self.is_behind(run):
                journal.renew_headline(run.pen)
                with self._alone(run):
                    exports[run] = files_of(
                        run.state, run.headline().record, self._marks[run], self._folder, journal.stored
                    )
        try:
            await journal.sync()  # a directory never says more than the journal holds
        except JournalError:
            self._due |= {run: None for run in runs if run in self._marks}
            raise
        begun, exports = exports, {}
        for run in filter(self._marks.__contains__, begun):
            with self._alone(run):
                exports[run] = with_logs(run.state, begun[run], journal.stored)
        done = await asyncio.get_running_loop().run_in_executor(self._thread, write_all, list(exports.values()))
        for (run, export), is_done in zip(exports.items(), done, strict=True):
            if run in self._marks and is_done:
                self._marks[run] = export.after
                journal.mark_exported(run.state.id, export.after.length)
            elif run in self._marks:
                self._marks[run] = Mark(export.before.exists)  # start afresh, as its logs may be half added to
                self._due[run] = None
                self.failures += 1
        for run in runs:
            self._engine.release(run)

    @contextmanager
    def _alone(self, run: Run) -> Iterator[None]:
        """A bug in one run's files holds up no other's."""
        try:
            yield
        except Exception:
            log.exception("the directory of run %s is behind", run.state.id)
            self.failures += 1
