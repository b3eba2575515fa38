"""The store of a cluster: a PostgreSQL database, whose tables are in postgres.sql."""

from __future__ import annotations

import logging
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, Self

import psycopg
from msgspec import Struct
from psycopg.conninfo import conninfo_to_dict

from leviath.errors import LeviathError, Unavailable
from leviath.store.database import FORMAT_VERSION, Database, Values

log = logging.getLogger("leviath")

PATIENCE_SECS = 10.0
RETRY_SECS = 0.1
ROWS_A_READ = 256
# Without these, a server that vanishes is waited for until the system gives up, which takes hours.
_DEFAULTS = {"connect_timeout": 5, "keepalives_idle": 10, "keepalives_interval": 2, "tcp_user_timeout": 20_000}
_CREATORS_LOCK = 0x6C657669617468
ALIVE = "(select application_name from pg_stat_activity)"


class Unreachable(Unavailable):
    pass


class Worker(Struct, frozen=True):
    host: str
    pid: int
    queue: str  # with commas, if it serves several
    runs: int


def settings_of(url: str, name: str) -> dict[str, Any]:
    try:
        return _DEFAULTS | conninfo_to_dict(url) | {"application_name": name, "autocommit": True}
    except psycopg.Error:  # its message would quote the password
        raise LeviathError("[cluster] postgres is not a URL: write postgresql://USER:PASSWORD@HOST/DATABASE") from None


class Postgres(Database):
    """Once it has connected, a query waits out the first `patience_secs` of an outage, blocking its thread."""

    WRITER = "writer"

    def __init__(self, url: str, name: str = "leviath", patience_secs: float = PATIENCE_SECS) -> None:
        self.url, self.name, self.patience_secs = url, name, 0.0
        self._connection: psycopg.Connection[Any] | None = None
        self._down_since: float | None = None
        try:
            self._check_format()
        except BaseException:
            self.close()
            raise
        self.patience_secs = patience_secs

    def _check_format(self) -> None:
        if self.value("select to_regclass('leviath')") is None:
            tables = Path(__file__).with_suffix(".sql").read_text()
            self._execute(f"""do $create$ begin
                perform pg_advisory_xact_lock({_CREATORS_LOCK});
                if not exists (select from pg_tables where tablename = 'leviath' and schemaname = current_schema) then
                    execute $tables$ {tables} insert into leviath values ({FORMAT_VERSION}) $tables$;
                end if; end $create$""")
        if (version := self.value("select format from leviath")) != FORMAT_VERSION:
            raise LeviathError(f"the cluster has format {version}, and this leviath reads {FORMAT_VERSION}: upgrade it")

    def query(self, statement: str, values: Values = ()) -> Iterator[Any]:
        return iter(self._execute(_respelled(statement), values))

    def _execute(self, statement: str, values: Values | None = None) -> list[Any]:
        """It may be sent more than once."""
        while True:
            try:
                if self._connection is None or self._connection.closed:
                    self._connection = psycopg.connect(**settings_of(self.url, self.name))
                cursor = self._connection.execute(statement, values, binary=True)
                self._down_since = None
                return cursor.fetchall() if cursor.rownumber is not None else []
            except psycopg.OperationalError as error:
                self._bear_with(" ".join(str(error).split()))
            except psycopg.errors.ReadOnlySqlTransaction:  # in a failover, the name may soon lead to another server
                self.close()
                self._bear_with("it is read-only")
            except psycopg.Error as error:
                remedy = "[cluster] postgres must name a database of leviath's own, in which its user may create tables"
                raise LeviathError(f"PostgreSQL refused ({error.diag.message_primary or error}): {remedy}") from error

    def _bear_with(self, cause: str) -> None:
        if self._down_since is None:
            self._down_since = time.monotonic()
            log.info("waiting for PostgreSQL: %s", cause)
        if time.monotonic() - self._down_since >= self.patience_secs:
            raise Unreachable(f"cannot use PostgreSQL ({cause}): start it, or mend [cluster] postgres in config.toml")
        time.sleep(RETRY_SECS)

    @contextmanager
    def moment(self) -> Iterator[None]:
        self.query("begin isolation level repeatable read read only")
        try:
            yield
        finally:
            with suppress(Unreachable):
                self.query("rollback")

    def again(self) -> Self:
        return type(self)(self.url, self.name)

    def close(self) -> None:
        if self._connection:
            self._connection.close()

    def rows(self, run_id: str, after: int) -> Iterator[tuple[int, bytes]]:
        query = "select position, lines from events where run = (select key from runs where id = ?) and position > ?"
        while True:
            yield from (rows := [*self.query(f"{query} order by 1 limit {ROWS_A_READ}", (run_id, after))])
            if len(rows) < ROWS_A_READ:
                return
            after = rows[-1][0]

    def remove(self, run_ids: list[str]) -> set[bytes]:
        return {sha256.encode() for (sha256,) in self.query("select remove_runs(?)", (run_ids,))}

    def reclaim(self, hashes: set[bytes]) -> None:
        self.query("select reclaim_blobs(?)", ([sha256.decode() for sha256 in hashes],))

    def workers(self) -> list[Worker]:
        """Those that are connected now."""
        query = f"""select host, pid, array_to_string(queues, ','),
            (select count(*) from runs where held and owner = name)
            from writers where queues != '{{}}' and name in {ALIVE} order by host, pid"""
        return [Worker(*row) for row in self.query(query)]


@lru_cache(256)
def _respelled(statement: str) -> str:
    """With psycopg's placeholders, and without the hints that are for SQLite's planner."""
    statement = re.sub(r" indexed by \w+| cross(?= join)", "", statement)
    return re.sub(r"(?<!:):(\w+)", r"%(\1)s", statement.replace("?", "%s"))
