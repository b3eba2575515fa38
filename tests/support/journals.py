"""Several writers of one store, which is SQLite or PostgreSQL."""

import sqlite3
import time
from contextlib import closing

from msgspec import json

from leviath.store.journal import Headline, Pen
from leviath.store.sqlite_journal import SqliteJournal


def write(journal, run_id, *lines, root=None, epoch=0, finished_at=None, **record):
    """Append to a run, which is created in epoch 0. Its record has the last line as its `task`."""
    record = json.encode({"task": lines[-1].decode(), "started_at": 1, **record})
    pen = Pen(run_id, root or run_id, epoch, lambda: Headline(finished_at, len(lines), None, record))
    journal.journals.create(journal, pen)
    for line in lines:
        journal.append(pen, line)
    journal.renew_headline(pen)
    return pen


def lines(journal, run_id):
    return b"\n".join(journal.stored.lines(run_id)).split()


class _Journals:
    def __init__(self):
        self._opened = []

    def open(self, on_commit=lambda pens: None):
        """Its `fenced` lists the runs that it was told it had lost."""
        fenced = []
        journal = self._open(on_commit, lambda pen: fenced.append(pen.run_id))
        journal.fenced, journal.journals = fenced, self
        self._opened.append(journal)
        return journal

    async def close(self, *journals):
        for journal in journals or [*self._opened]:
            self._opened.remove(journal)
            await journal.close()


class SqliteJournals(_Journals):
    def __init__(self, path):
        super().__init__()
        self.path = path

    def _open(self, on_commit, on_fenced):
        return SqliteJournal(self.path, on_commit, on_fenced)

    def create(self, journal, pen):
        pass

    async def seize(self, journal, run_id):
        """Returns the new epoch."""
        journal.claim(run_id, force=True)
        return journal.stored.row(run_id).epoch

    def execute(self, statement):
        with closing(sqlite3.connect(self.path, isolation_level=None)) as connection:
            connection.execute(statement)

    def refuse_large(self):
        self.execute(
            "create trigger refuse before insert on events when instr(new.lines, 'large') "
            "begin select raise(fail, 'refuse'); end"
        )

    def accept_all(self):
        self.execute("drop trigger refuse")


class PostgresJournals(_Journals):
    def __init__(self, url):
        super().__init__()
        self.url = url

    def _open(self, on_commit, on_fenced):
        from leviath.store.postgres_journal import PostgresJournal

        return PostgresJournal(self.url, on_commit, on_fenced)

    def create(self, journal, pen):
        from leviath.store.postgres_journal import Birth

        journal.add(Birth(pen.run_id, pen.root))

    async def seize(self, journal, run_id):
        epoch = time.time_ns() // 1000
        assert await journal.take(run_id, epoch)
        return epoch

    def execute(self, statement):
        import psycopg

        with psycopg.connect(self.url, autocommit=True) as connection:
            connection.execute(statement)

    def refuse_large(self):
        self.execute("alter table events add constraint refuse check (position('large' in lines) = 0)")

    def accept_all(self):
        self.execute("alter table events drop constraint refuse")
