"""Choosing and paging stored runs in SQL. One small index answers, and only the records that are wanted are read."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Literal

from msgspec import Struct

from leviath.store.database import Database

Sort = Literal["started_at", "updated_at", "last_progress_at"]
Place = tuple[int, int]  # the sort key's value, then the order of creation

_DESCENDANTS = """id in (
    with recursive tree as (select id, parent from runs where root = (select root from runs where id = :of)),
    below(id) as (select id from tree where parent = :of union select tree.id from tree join below on parent = below.id)
    select id from below)"""
_PARENTS = {"none": "parent is null", "sub": "parent is not null"}


class Selection(Struct, frozen=True, kw_only=True):
    statuses: tuple[str, ...] = ()
    parent: str | None = None  # an id, "none" or "sub"
    descendant_of: str | None = None
    agent: str | None = None
    since: int | None = None  # these two are on the sort key
    before: int | None = None
    sort: Sort = "started_at"
    descending: bool = True

    def count(self, stored: Database) -> int:
        return int(stored.value(*self._query("count(*)", None, "")))

    def records(
        self, stored: Database, after: Place | None = None, limit: int = 2**62
    ) -> Iterator[tuple[Place, bytes]]:
        direction = "desc" if self.descending else "asc"
        query = self._query(f"{self.sort}, key", after, f"order by 1 {direction}, 2 {direction} limit {limit:d}")
        for place in [*stored.query(*query)]:
            if found := stored.value("select record from runs where key = ?", place[1:]):
                yield place, found

    def scan(self, stored: Database) -> Iterator[tuple[int, int, bytes]]:
        """Each place with its record, in no order. It is the quickest way to read them all."""
        return stored.query(*self._query(f"{self.sort}, key, record", None, ""))

    def _query(self, columns: str, after: Place | None, ending: str) -> tuple[str, dict[str, object]]:
        value, key = after or (None, None)
        statuses = {f"status{place}": status for place, status in enumerate(self.statuses)}
        conditions = {
            "statuses": (f"status in ({', '.join(f':{name}' for name in statuses)})", statuses or None),
            "parent": (_PARENTS.get(self.parent or "", "parent = :parent"), self.parent),
            "of": (_DESCENDANTS, self.descendant_of),
            "agent": ("agent = :agent", self.agent),
            "since": (f"{self.sort} >= :since", self.since),
            "before": (f"{self.sort} < :before", self.before),
            "value": (f"({self.sort}, key) {'<' if self.descending else '>'} (:value, :key)", value),
        }
        where = " and ".join(condition for condition, given in conditions.values() if given is not None) or "true"
        values = {name: given for name, (_, given) in conditions.items()}
        return f"select {columns} from runs where {where} {ending}", {**values, **statuses, "key": key}
