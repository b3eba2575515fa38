"""Writing to SQLite. A whole tree of runs has one owner: a process on this machine."""

from __future__ import annotations

import sqlite3
from collections.abc import Sequence
from pathlib import Path

from leviath.errors import LeviathError
from leviath.store.journal import Group, Journal, JournalError, OnCommit, OnFenced, Pen, explain
from leviath.store.owners import Owner, process_of
from leviath.store.sqlite import Sqlite, connect

_ROWS_A_STATEMENT = 128  # each statement hands the interpreter lock back and forth, so a few large ones are cheapest


class SqliteJournal(Journal):
    stored: Sqlite

    def __init__(self, path: Path, on_commit: OnCommit, on_fenced: OnFenced) -> None:
        stored, self._lock = Sqlite(path), Owner(path.with_name("owners"))
        super().__init__(stored, self._lock.name, on_commit, on_fenced)
        self._connection = connect(path, cached_statements=0)  # a cached one keeps a copy of the rows that it wrote
        self._connection.executescript("pragma synchronous = full; pragma wal_autocheckpoint = 4096;")

    def is_alive(self, owner: str) -> bool:
        return self._lock.is_alive(owner)

    def claim(self, root: str, *, force: bool = False) -> None:
        connection, me = self.stored.connection, self.owner
        try:
            with connection:
                connection.execute("begin immediate")
                query = """select distinct owner from runs indexed by runs_by_root
                    where root = ? and owner != ? and finished_at is null"""
                for (owner,) in connection.execute(query, (root, me)).fetchall():
                    if not force and self.is_alive(owner):
                        remedy = "control it from there, or take it over with `lev cancel --force`"
                        raise LeviathError(f"run {root} is being driven by process {process_of(owner)}: {remedy}")
                update = "update runs set owner = ?1, epoch = epoch + 1 where root = ?2 and owner != ?1"
                connection.execute(update, (me, root))
        except sqlite3.Error as error:
            raise JournalError(explain(error)) from error

    def _disconnect(self) -> None:
        self._connection.close()
        self._lock.close()

    def _commit(self, group: Group) -> list[Pen]:
        with self._connection:
            self._connection.execute("begin immediate")
            self._each("insert or ignore into blobs select * from ({})", list(group.blobs.items()))
            self._each(
                """insert into runs (id, root, owner, epoch, finished_at, length, question, record, exported)
                select *, 0 from ({}) where true on conflict (id) do update set finished_at = excluded.finished_at,
                length = excluded.length, question = excluded.question, record = excluded.record
                where epoch = excluded.epoch""",
                [
                    (pen.run_id, pen.root, self.owner, pen.epoch, h.finished_at, h.length, h.question, h.record)
                    for pen, h in group.headlines.items()
                    if h
                ],
            )
            appended = self._each(
                """insert into events (run, tree, lines)
                select key, (select key from runs as top where top.id = runs.root), column3 from ({})
                cross join runs on id = column1 and epoch = column2""",
                [(pen.run_id, pen.epoch, b"\n".join(lines)) for pen, lines in group.lines.items()],
            )
            self._each("update runs set exported = column2 from ({}) where id = column1", list(group.exported.items()))
            if appended == len(group.lines):
                return []
            holds = "select 1 from runs where id = ? and epoch = ?"
            return [p for p in group.lines if not self._connection.execute(holds, (p.run_id, p.epoch)).fetchall()]

    def _each(self, statement: str, rows: Sequence[tuple[object, ...]]) -> int:
        """Run a statement whose `{}` stands for a table of these rows. Returns how many rows it changed."""
        changed = 0
        for start in range(0, len(rows), _ROWS_A_STATEMENT):
            some = rows[start : start + _ROWS_A_STATEMENT]
            table = "values " + ",".join([f"({','.join('?' * len(some[0]))})"] * len(some))
            changed += self._connection.execute(statement.format(table), [v for row in some for v in row]).rowcount
        return changed
