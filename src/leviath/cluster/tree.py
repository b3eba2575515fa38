"""One machine's copy of what is known of a tree whose runs are on many."""

from __future__ import annotations

import time
from collections.abc import Mapping

from leviath.runs.events import CallKind
from leviath.runs.history import read_record
from leviath.runs.live import Run
from leviath.runs.tree import Member, Tree
from leviath.store.postgres import Postgres

FRESH_SECS = 0.05  # what must be exact comes by mail, or asks for a fresh look


class SharedTree(Tree):
    def __init__(self, stored: Postgres, root: str, here: Mapping[str, Run]) -> None:
        """The runs that are `here` are ahead of their rows, unless they have since been taken."""
        super().__init__()
        self._stored, self._root, self._here = stored, root, here
        self._version, self._read_at = 0, 0.0
        self._promised: set[str] = set()

    def current(self) -> Tree:
        if time.monotonic() - self._read_at > FRESH_SECS and not self._is_one_run_here:
            self.refresh()
        return self

    @property
    def _is_one_run_here(self) -> bool:
        return len(self.members) == 1 and self._root in self._here

    def refresh(self) -> None:
        query = "select version, id, epoch, finished_at, record from runs where root = ? and version > ? order by key"
        for version, run_id, epoch, finished_at, record in self._stored.query(query, (self._root, self._version)):
            self._version = max(self._version, version)
            if run_id not in self._here or self._here[run_id].pen.epoch != epoch:
                self.take_in(read_record(record), finished_at is not None)
        self._read_at = time.monotonic()

    def distrust(self) -> None:
        """What one of its runs did here may never have been committed."""
        self._version, self._read_at = 0, 0.0

    def has_seat(self, parent: str, child: str, most: int) -> bool:
        return bool(self._stored.value("select take_seat(?, ?, ?, ?::integer)", (self._root, parent, child, most)))

    def reserve(self, run_id: str, kind: CallKind, usd: float) -> Member | None:
        """Each run publishes its call before it looks at the others', so of two that race, one sees both."""
        if self._is_one_run_here or all(member.max_cost_usd is None for member in self.lineage(run_id)):
            return super().reserve(run_id, kind, usd)
        self._unreserve(run_id, kind)
        self._promise(run_id, usd)
        promises = [*self._stored.query("select run, usd from promises where root = ?", (self._root,))]
        self.refresh()  # second, as a promise is withdrawn only once its run's record covers it
        unrecorded = {
            other: max(0.0, promised - self.members[other].own_usd)
            for other, promised in promises
            if other in self.members and other not in self._here
        }
        for other, more in unrecorded.items():
            self._move(other, more)
        capped = super().reserve(run_id, kind, usd)
        for other, more in unrecorded.items():
            self._move(other, -more)
        return capped

    def release(self, run_id: str, kind: CallKind) -> None:
        super().release(run_id, kind)
        if run_id in self._promised and run_id in self._here:
            self._promise(run_id, 0.0)

    def _promise(self, run_id: str, more_usd: float) -> None:
        in_flight = sum(usd for (run, _), usd in self._reserved.items() if run == run_id)
        self._promised.add(run_id)
        usd, epoch = self.members[run_id].own_usd + in_flight + more_usd, self._here[run_id].pen.epoch
        query = """insert into promises select id, root, ? from runs where id = ? and epoch = ?
            on conflict (run) do update set usd = excluded.usd"""
        self._stored.query(query, (usd, run_id, epoch))
