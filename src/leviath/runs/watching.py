"""Watching a run. Watchers read the journal at their own pace, so a slow one misses nothing and holds up nobody."""

from __future__ import annotations

import asyncio
from collections import deque
from collections.abc import AsyncGenerator, Callable
from contextlib import suppress

from leviath.errors import LeviathError, Unavailable
from leviath.providers.local.progress import Progress
from leviath.runs import events as e
from leviath.runs.history import read_record
from leviath.runs.host import Delta, Line, Preparing, Snapshot, Update
from leviath.runs.narration import Narrator
from leviath.runs.records import FINISHED, Question, Wait
from leviath.runs.state import State
from leviath.store.database import Database
from leviath.store.journal import Pen

ROWS_A_READ = 64
PASSING_KEPT = 256
GATHER_SECS = 0.02
POLL_SECS = 1  # SQLite does not announce the commits of another process
EXPECTED_SECS = 5
_Passing = deque[Delta | Preparing]


class Watchers:
    def __init__(self) -> None:
        self._by_root: dict[str, dict[asyncio.Event, _Passing]] = {}
        self._early: dict[str, _Passing] = {}
        self._is_closed = False

    def are_on(self, root: str) -> bool:
        return root in self._by_root or root in self._early

    def expect(self, root: str) -> None:
        """Keep what passes for a watcher that is about to come."""
        self._early[root] = _Passing(maxlen=PASSING_KEPT)
        asyncio.get_running_loop().call_later(EXPECTED_SECS, self._early.pop, root, None)

    def committed(self, pens: list[Pen]) -> None:
        for root in {pen.root for pen in pens} & self._by_root.keys():
            self.changed(root)

    def changed(self, root: str) -> None:
        for signal in self._by_root.get(root, ()):
            signal.set()

    def streaming(self, state: State) -> Callable[[str], None]:
        """What to call with each piece of one reply."""
        start = 0

        def pass_on(text: str) -> None:
            nonlocal start
            self.show(state.launch.root, Delta(state.id, text, state.iterations, start))
            start += len(text)

        return pass_on

    def preparing(self, state: State, progress: Progress) -> None:
        self.show(state.launch.root, Preparing(state.id, progress.text, progress.done, progress.total))

    def flush(self) -> None:
        """A reply is whole. Only on a cluster can its last pieces have been held back."""

    def show(self, root: str, update: Delta | Preparing) -> None:
        if root in self._early:
            self._early[root].append(update)
        for signal, passing in self._by_root.get(root, {}).items():
            passing.append(update)
            signal.set()

    def close(self) -> None:
        self._is_closed = True
        for watchers in self._by_root.values():
            for signal in watchers:
                signal.set()

    async def watch(self, stored: Database, run_id: str) -> AsyncGenerator[Update, None]:
        reader, signal, passing = _Reader(stored, run_id), asyncio.Event(), _Passing(maxlen=PASSING_KEPT)
        passing += self._early.pop(run_id, ())
        self._by_root.setdefault(reader.root, {})[signal] = passing
        try:
            shown, gather = None, GATHER_SECS / 32  # brief at first, for the caller of a short run
            while not self._is_closed:
                signal.clear()
                while passing:  # first, since whatever they were part of may be in the journal by now
                    update = passing.popleft()
                    if update.run_id in reader.narrators:
                        yield update
                try:
                    lines, snapshot = reader.read()
                except Unavailable as outage:  # the run outlasts that, and so does watching it
                    yield Preparing(run_id, f"waiting for the store: {outage}", None, None)
                    await asyncio.sleep(POLL_SECS)
                    continue
                for line in lines:
                    yield line
                if snapshot is None:
                    await asyncio.sleep(0)
                    continue
                if snapshot != shown:
                    yield (shown := snapshot)
                if snapshot.record.status in FINISHED:
                    return
                with suppress(TimeoutError):
                    async with asyncio.timeout(POLL_SECS):
                        await signal.wait()
                await asyncio.sleep(gather := min(2 * gather, GATHER_SECS))
            raise LeviathError(f"the runtime stopped before run {run_id} ended")
        finally:
            del self._by_root[reader.root][signal]
            if not self._by_root[reader.root]:
                del self._by_root[reader.root]


class _Reader:
    """One watcher's place in the journal of a run and its descendants."""

    def __init__(self, stored: Database, run_id: str) -> None:
        self._stored, self._run_id, self._position = stored, run_id, 0
        self.root = stored.row(run_id).root
        self.narrators = {run_id: Narrator(run_id)}
        self._cost = 0.0
        self._questions: dict[str, Question] = {}
        self._blocked: dict[str, Wait] = {}

    def read(self) -> tuple[list[Line], Snapshot | None]:
        """The next lines and, if they were the last for now, where the run stands after them."""
        with self._stored.moment():
            rows = self._stored.lines_after(self.root, self._position, ROWS_A_READ)
            record = read_record(self._stored.row(self._run_id).record)
        lines = []
        for self._position, run_id, data in rows:
            for event in e.decode([data]):
                if isinstance(event, e.Spawned) and event.launch.parent in self.narrators:
                    self.narrators[run_id] = Narrator(run_id)
                if run_id in self.narrators:
                    self._note(run_id, event)
                    lines += self.narrators[run_id].lines(event)
        if len(rows) == ROWS_A_READ:
            return lines, None
        return lines, Snapshot(
            record, tuple(self._questions.values()), self._cost, next(iter(self._blocked.values()), None)
        )

    def _note(self, run_id: str, event: e.Event) -> None:
        match event:
            case e.Billed():
                self._cost += event.usage.cost_usd or 0.0
            case e.Asked(question):
                self._questions[run_id] = question
            case e.Paused(wait) if wait:
                self._blocked[run_id] = wait
            case e.Answered():
                del self._questions[run_id]
            case e.Resumed():
                self._blocked.pop(run_id, None)
            case e.Finished():
                self._questions.pop(run_id, None)
                self._blocked.pop(run_id, None)
