"""The store of one machine: an SQLite database under the data root."""

from __future__ import annotations

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, Self

from leviath.errors import LeviathError
from leviath.files import locked
from leviath.store.database import FORMAT_VERSION, HASH, Database, Values

BUSY_SECS = 30

# Rows of events are a few KB. Those that fit in a page leave the rest of it unused, so small pages waste least.
_TABLES = f"""
pragma page_size = 2048;
pragma auto_vacuum = incremental;
pragma journal_mode = wal;
begin immediate;
create table if not exists runs (
    key integer primary key autoincrement,
    id text not null unique,
    root text not null,         -- the id at the top of its tree
    owner text not null,        -- the one process that may append
    epoch integer not null,     -- rises with each change of owner; every write names the one it expects
    finished_at real,
    length integer not null,    -- how many events `record` reflects
    exported integer not null,  -- how many the run directory reflects
    notified real not null default 0,  -- the `finished_at` of which its webhook has been told
    -- What lists are filtered and sorted by.
    has_webhook as (json_extract(cast(record as text), '$.callback_url') is not null) stored,
    status as (json_extract(cast(record as text), '$.status')) stored,
    agent as (json_extract(cast(record as text), '$.agent_name')) stored,
    parent as (json_extract(cast(record as text), '$.parent_run_id')) stored,
    started_at as (json_extract(cast(record as text), '$.started_at')) stored,
    updated_at as (json_extract(cast(record as text), '$.updated_at')) stored,
    last_progress_at as (json_extract(cast(record as text), '$.last_progress_at')) stored,
    question blob,
    record blob not null
);
create index if not exists runs_listed on runs (started_at, key, updated_at, last_progress_at, status, agent, parent);
create index if not exists runs_owing_webhooks on runs (finished_at) where has_webhook and finished_at > notified;
create index if not exists runs_by_root on runs (root);
create index if not exists runs_by_finish on runs (finished_at, owner);
create index if not exists runs_unsettled on runs (owner) where finished_at is null or exported < length;
create table if not exists events (
    position integer primary key autoincrement,
    run integer not null,
    tree integer,               -- the key of that run's root
    lines blob not null         -- the events that one commit added to one run, as JSON lines
);
create index if not exists events_by_run on events (run);
create index if not exists events_by_tree on events (tree);
create table if not exists blobs (sha256 text primary key, data blob not null);
pragma user_version = {FORMAT_VERSION};
commit;
"""


def connect(path: Path, cached_statements: int = 128) -> sqlite3.Connection:
    """Open the database, creating it, for its owner's eyes only, if need be."""
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not path.exists():
            os.close(os.open(path, os.O_CREAT, 0o600))
        connection = sqlite3.connect(
            path, timeout=BUSY_SECS, isolation_level=None, check_same_thread=False, cached_statements=cached_statements
        )
        connection.execute("pragma cache_size = -512")  # KB: the system caches the file too
        if _version(connection) == 0:
            with locked(path.parent):  # SQLite does not wait for a busy database when it switches to WAL
                connection.executescript(_TABLES)
        if (version := _version(connection)) != FORMAT_VERSION:
            raise LeviathError(f"{path} has format {version}, and this leviath reads {FORMAT_VERSION}: upgrade leviath")
    except (OSError, sqlite3.Error) as error:
        remedy = "check its permissions and the free disk space, or move a damaged file aside"
        raise LeviathError(f"cannot open the journal {path}: {error}; {remedy}") from error
    return connection


def _version(connection: sqlite3.Connection) -> int:
    return int(connection.execute("pragma user_version").fetchone()[0])


class Sqlite(Database):
    def __init__(self, path: Path) -> None:
        self._path, self.connection = path, connect(path)

    def query(self, statement: str, values: Values = ()) -> Iterator[Any]:
        return self.connection.execute(statement, values)

    @contextmanager
    def moment(self) -> Iterator[None]:
        with self.connection:
            self.connection.execute("begin")
            yield

    def again(self) -> Self:
        return type(self)(self._path)

    def close(self) -> None:
        self.connection.close()

    def remove(self, run_ids: list[str]) -> set[bytes]:
        named = set()
        with _explained(), self.connection:
            self.query("begin immediate")
            for run_id in run_ids:
                delete = "delete from events where run = (select key from runs where id = ?) returning lines"
                for (lines,) in self.query(delete, (run_id,)):
                    named.update(HASH.findall(lines))
                self.query("delete from runs where id = ?", (run_id,))
        return named

    def reclaim(self, hashes: set[bytes]) -> None:
        """It shrinks the files too. It may read every event, so it is slow."""
        connection = self.connection
        with _explained():
            unused = hashes & {sha256.encode() for (sha256,) in connection.execute("select sha256 from blobs")}
            position = self._strike_named(unused, 0)
            with connection:  # writers wait only while what they added meanwhile is read
                connection.execute("begin immediate")
                self._strike_named(unused, position)
                connection.executemany("delete from blobs where sha256 = ?", [(it.decode(),) for it in unused])
            # A reader may hold the log for long, and is not waited for: the next checkpoint does what this could not.
            connection.executescript("pragma incremental_vacuum; pragma busy_timeout = 500")
            connection.execute("pragma wal_checkpoint(truncate)")

    def _strike_named(self, unused: set[bytes], position: int) -> int:
        """Take out of `unused` what the events past a position name. Returns the last position that it read."""
        query = "select position, lines from events where position > ? order by position"
        with closing(self.connection.execute(query, (position,))) as rows:
            for position, lines in rows:  # noqa: B007 - the last is the one wanted
                unused.difference_update(HASH.findall(lines))
                if not unused:
                    break
        return position


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except sqlite3.Error as error:
        raise LeviathError(f"the journal cannot be changed ({error}): try again, or mend the data root") from error
