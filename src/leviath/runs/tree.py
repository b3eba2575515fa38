"""The little that must be known of a whole tree of runs while only some are in memory: its shape and its spend."""

from __future__ import annotations

from collections.abc import Iterator

from msgspec import Struct

from leviath.runs.events import CallKind
from leviath.runs.records import RunRecord


class Member(Struct):
    id: str
    parent: str | None
    max_cost_usd: float | None
    is_finished: bool = False
    children: list[str] = []
    written: int = 0  # bytes
    own_usd: float = 0.0
    spent_usd: float = 0.0  # this and the next include its descendants'
    reserved_usd: float = 0.0  # the input cost of calls in flight


class Tree:
    def __init__(self) -> None:
        self.members: dict[str, Member] = {}
        self.in_memory = 0
        self.written = 0  # the bytes that all have written: they share one limit
        self.checked_usd = 0.0  # its spend when that was last held against `notify_spend_usd`
        self._reserved: dict[tuple[str, CallKind], float] = {}

    def current(self) -> Tree:
        """Itself, up to date. Only on a cluster can it fall behind."""
        return self

    def has_seat(self, parent: str, child: str, most: int) -> bool:
        """Whether a run that is about to be added fits in a tree of at most that many."""
        return len(self.members) < most

    def take_in(self, record: RunRecord, is_finished: bool) -> None:
        """Add a stored run, or bring it up to date. Parents come before their children."""
        if record.run_id not in self.members:
            self.add(Member(record.run_id, record.parent_run_id, None))
        member = self.members[record.run_id]
        member.max_cost_usd, member.is_finished = record.max_cost_usd, is_finished
        self.set_spend(member.id, record.cost_priced_usd)
        self.set_written(member.id, record.written_bytes)

    def add(self, member: Member) -> None:
        self.members[member.id] = member
        if member.parent:
            self.members[member.parent].children.append(member.id)

    def remove(self, run_id: str) -> None:
        """Take out a child and its descendants."""
        if run_id not in self.members:
            return
        self.members[self.members[run_id].parent or ""].children.remove(run_id)
        for member in self.subtree(run_id):
            del self.members[member.id]

    def lineage(self, run_id: str | None) -> Iterator[Member]:
        """A run, its parent, and so on up to the root."""
        while run_id:
            yield (member := self.members[run_id])
            run_id = member.parent

    def subtree(self, run_id: str) -> list[Member]:
        """A run and its descendants, parents first."""
        found = [self.members[run_id]]
        for member in found:
            found += [self.members[child] for child in member.children]
        return found

    def is_over(self, run_id: str) -> bool:
        """Whether a run and all its descendants have finished."""
        return all(member.is_finished for member in self.subtree(run_id))

    def is_within(self, run_id: str, ancestor: str) -> bool:
        return run_id in self.members and any(member.id == ancestor for member in self.lineage(run_id))

    def set_written(self, run_id: str, written: int) -> None:
        self.written += written - self.members[run_id].written
        self.members[run_id].written = written

    def set_spend(self, run_id: str, own_usd: float) -> None:
        more, self.members[run_id].own_usd = own_usd - self.members[run_id].own_usd, own_usd
        for member in self.lineage(run_id):
            member.spent_usd += more

    def reserve(self, run_id: str, kind: CallKind, usd: float) -> Member | None:
        """Count a call as in flight, or return the run whose cap it would pass."""
        self._unreserve(run_id, kind)  # a retry takes the place of the try before it
        capped = [(member, member.max_cost_usd) for member in self.lineage(run_id) if member.max_cost_usd is not None]
        for member, cap in capped:
            if member.spent_usd + member.reserved_usd + usd > cap:
                return member
        self._move(run_id, usd)
        self._reserved[run_id, kind] = usd
        return None

    def release(self, run_id: str, kind: CallKind) -> None:
        """The call is over, and charged if it is to be."""
        self._unreserve(run_id, kind)

    def _unreserve(self, run_id: str, kind: CallKind) -> None:
        if usd := self._reserved.pop((run_id, kind), 0.0):
            self._move(run_id, -usd)

    def _move(self, run_id: str, usd: float) -> None:
        for member in self.lineage(run_id):
            member.reserved_usd += usd
