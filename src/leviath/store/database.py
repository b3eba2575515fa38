"""Everything that is read from a store. SQLite and PostgreSQL have the same tables, and answer the same queries."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, Self

from msgspec import Struct, json

from leviath.errors import LeviathError
from leviath.safe_text import encodable

FORMAT_VERSION = 1
HASH = re.compile(rb'"([0-9a-f]{64})"')  # how an event names a blob
_CURRENT = "select key from runs where finished_at is null union all select key from runs where finished_at > ?"
Values = Sequence[object] | Mapping[str, object]


class Row(Struct, frozen=True):
    """A run without its events. `record` and `question` are JSON."""

    id: str
    root: str
    owner: str
    epoch: int
    finished_at: float | None
    length: int
    exported: int
    question: bytes | None
    record: bytes


class Database(ABC):
    """Reads what has been committed."""

    WRITER = "owner"  # the column that says whose a row of events is

    @abstractmethod
    def query(self, statement: str, values: Values = ()) -> Iterator[Any]:
        """The rows of a statement in SQLite's spelling."""

    @abstractmethod
    def moment(self) -> AbstractContextManager[None]:
        """Reads inside this all see the same commit."""

    @abstractmethod
    def again(self) -> Self:
        """Another connection to the same store, for another thread."""

    @abstractmethod
    def remove(self, run_ids: list[str]) -> set[bytes]:
        """Erase runs. Returns the hashes that their events named."""

    @abstractmethod
    def reclaim(self, hashes: set[bytes]) -> None:
        """Drop those of the blobs that no event names."""

    @abstractmethod
    def close(self) -> None: ...

    def value(self, statement: str, values: Values = ()) -> Any:
        """The first column of the only row, or None."""
        return next((row[0] for row in [*self.query(statement, values)]), None)

    def _rows(self, where: str, *values: object) -> list[Row]:
        query = f"select {', '.join(Row.__struct_fields__)} from runs where {where} order by key"
        return [Row(*row) for row in self.query(query, values)]

    def row(self, run_id: str) -> Row:
        if not (found := self._rows("id = ?", run_id)):
            raise LeviathError(f"there is no run '{run_id}': it has been deleted")
        return found[0]

    def all(self) -> list[Row]:
        return self._rows("true")

    def tree(self, root: str) -> list[Row]:
        """Parents come before their children."""
        return self._rows("root = ?", root)

    def current(self, finished_since: float) -> list[Row]:
        return self._rows(f"key in ({_CURRENT})", finished_since)

    def current_statuses(self, finished_since: float) -> list[tuple[str, str]]:
        return [*self.query(f"select id, status from runs where key in ({_CURRENT})", (finished_since,))]

    def unsettled(self, but_of: str) -> list[Row]:
        """The runs of other owners that are unfinished, or whose directory is behind."""
        unsettled = "select key from runs where (finished_at is null or exported < length) and owner != ?"
        return self._rows(f"key in ({unsettled})", but_of)

    def finished_by_others(self, but_of: str, since: float) -> list[str]:
        query = "select id from runs where finished_at >= ? and owner != ?"
        return [run_id for (run_id,) in self.query(query, (since, but_of))]

    def questions(self, id_prefix: str = "") -> list[bytes]:
        """The open ones. A question's JSON starts with its id."""
        start = json.encode({"id": encodable(id_prefix)}).removesuffix(b'"}')
        query = """select question from runs where finished_at is null and question is not null
            and substr(question, 1, ?) = ? order by key"""
        return [question for (question,) in self.query(query, (len(start), start))]

    def owed_webhooks(self, limit: int) -> list[tuple[str, float]]:
        """The ids of runs whose `callback_url` has not been told of their end, and when that was."""
        query = """select id, finished_at from runs indexed by runs_owing_webhooks
            where has_webhook and finished_at > notified order by finished_at limit ?"""
        return [*self.query(query, (limit,))]

    def mark_notified(self, run_id: str, finished_at: float) -> None:
        self.query("update runs set notified = ? where id = ?", (finished_at, run_id))

    def resolve(self, prefix: str) -> str:
        """The one run whose id is `prefix` or starts with it."""
        text = encodable(prefix).replace("\0", "?")
        query = "select id from runs where id >= ? and id < ? order by id limit 6"
        found = [str(run_id) for (run_id,) in self.query(query, (text, text + "\x7f"))] if text else []
        if not found:
            raise LeviathError(f"there is no run '{text}': `lev ps --all` lists them")
        if len(found) > 1 and found[0] != text:
            raise LeviathError(f"'{text}' starts several run ids ({', '.join(found[:5])}): give more of it")
        return found[0]

    def lines(self, run_id: str) -> Iterator[bytes]:
        return (lines for _, lines in self.rows(run_id, 0))

    def rows(self, run_id: str, after: int) -> Iterator[tuple[int, bytes]]:
        """One run's rows of events past a position, each with its own."""
        query = "select position, lines from events join runs on run = key where id = ? and position > ? order by 1"
        return self.query(query, (run_id, after))

    def last_position(self, run_id: str) -> int:
        query = "select max(position) from events where run = (select key from runs where id = ?)"
        return int(self.value(query, (run_id,)))

    def lines_after(self, root: str, position: int, limit: int) -> list[tuple[int, str, bytes]]:
        """The next rows of a whole tree in the order of their commits: position, run id and events."""
        query = """select position, id, lines from events cross join runs on run = key
            where tree = (select key from runs where id = ?) and position > ? order by position limit ?"""
        return [*self.query(query, (root, position, limit))]

    def newest_position(self) -> int:
        return int(self.value("select coalesce(max(position), 0) from events"))

    def everything_after(self, position: int, limit: int) -> list[tuple[int, str, bytes]]:
        """The next rows of all runs: position, run id and events."""
        query = "select position, id, lines from events cross join runs on run = key where position > ?"
        return [*self.query(f"{query} order by position limit ?", (position, limit))]

    def written_after(self, owner: str, position: int, limit: int) -> list[tuple[int, str, bytes | None]]:
        """The same, with None for the events of other owners."""
        query = f"""select position, id, case when {self.WRITER} = ? then lines end
            from events cross join runs on run = key where position > ? order by position limit ?"""
        return [*self.query(query, (owner, position, limit))]

    def unfinished_of(self, owner: str) -> set[str]:
        query = "select id from runs where finished_at is null and owner = ?"
        return {run_id for (run_id,) in self.query(query, (owner,))}

    def blob(self, sha256: str) -> bytes:
        found = self.value("select data from blobs where sha256 = ?", (sha256,))
        if found is None:
            raise LeviathError(f"the journal holds no file with the hash {sha256}")
        return bytes(found)
