"""The journal: groups are committed whole, and only by a run's present owner."""

import asyncio
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from leviath.errors import LeviathError
from leviath.store.database import FORMAT_VERSION
from leviath.store.journal import Headline, JournalError, Pen
from leviath.store.owners import Owner
from leviath.store.sqlite import Sqlite
from leviath.store.sqlite_journal import SqliteJournal

FULL_DISK = """create trigger full before insert on events when instr(new.lines, 'large')
begin select raise(fail, 'disk is full'); end"""


@pytest.fixture
def path(tmp_path):
    return tmp_path / "journal.db"


@pytest.fixture
async def journals(path):
    """Opens one more journal on the same file. Its `fenced` lists the runs that it was told it had lost."""
    opened = []

    def open_one():
        fenced = []
        opened.append(SqliteJournal(path, lambda pens: None, lambda pen: fenced.append(pen.run_id)))
        opened[-1].fenced = fenced
        return opened[-1]

    open_one.opened = opened
    yield open_one
    for journal in opened:
        await journal.close()


async def close(journals, journal):
    journals.opened.remove(journal)
    await journal.close()


def write(journal, run_id, *lines, root=None, epoch=0, finished_at=None):
    pen = Pen(run_id, root or run_id, epoch, lambda: Headline(finished_at, len(lines), None, b'"%s"' % lines[-1]))
    for line in lines:
        journal.append(pen, line)
    journal.renew_headline(pen)
    return pen


def lines(journal, run_id):
    return b"\n".join(journal.stored.lines(run_id)).split()


def execute(path, statement):
    with closing(sqlite3.connect(path, isolation_level=None)) as connection:
        connection.execute(statement)


async def test_appends_with_no_await_between_them_are_one_commit(journals):
    journal = journals()
    for number in range(300):
        write(journal, f"run-{number}", b"one", b"two")
    assert journal.stored.all() == []
    await journal.sync()
    assert (journal.commits, len(journal.stored.all()), lines(journal, "run-299")) == (1, 300, [b"one", b"two"])


async def test_a_failed_group_leaves_nothing_and_is_committed_whole_and_in_order_later(journals, path):
    journal = journals()
    execute(path, FULL_DISK)
    pen, sha256 = write(journal, "a", b"small"), journal.put_blob(b"data")
    write(journal, "b", b"large")
    with pytest.raises(JournalError, match="disk is full"):
        await journal.sync()
    assert journal.stored.all() == [] and journal.failure and journal.blob(sha256) == b"data"
    execute(path, "drop trigger full")
    journal.append(pen, b"later")
    await journal.sync()
    assert (lines(journal, "a"), lines(journal, "b"), journal.failure) == ([b"small", b"later"], [b"large"], None)
    assert journal.stored.blob(sha256) == b"data"


async def test_every_sync_returns_only_once_its_own_append_is_stored(journals):
    journal = journals()
    pen = write(journal, "a", b"first")

    async def append(number):
        await asyncio.sleep(number / 5000)
        journal.append(pen, line := str(number).encode())
        await journal.sync()
        return line in lines(journal, "a")

    assert all(await asyncio.gather(*map(append, range(50))))


async def test_an_append_that_nobody_waits_for_is_committed_all_the_same(path):
    committed = asyncio.Event()
    journal = SqliteJournal(path, lambda pens: committed.set(), lambda pen: None)
    write(journal, "a", b"one")
    await committed.wait()
    assert lines(journal, "a") == [b"one"]
    await journal.close()


async def test_a_tree_with_a_living_owner_cannot_be_claimed_until_that_owner_has_gone(journals):
    first, second = journals(), journals()
    write(first, "parent", b"done", finished_at=1.0)
    write(first, "child", b"working", root="parent")
    await first.sync()
    with pytest.raises(LeviathError, match="being driven by process"):
        second.claim("parent")
    await close(journals, first)
    second.claim("parent")
    second.claim("parent")
    assert [(row.owner, row.epoch) for row in second.stored.tree("parent")] == [(second.owner, 1)] * 2


async def test_a_finished_tree_can_be_claimed_from_a_living_owner(journals):
    first, second = journals(), journals()
    write(first, "a", b"done", finished_at=1.0)
    await first.sync()
    second.claim("a")
    assert second.stored.row("a").owner == second.owner


async def test_a_former_owner_is_fenced_out_of_that_run_and_of_no_other(journals):
    first, second = journals(), journals()
    write(first, "a", b"one")
    await first.sync()
    second.claim("a", force=True)
    write(first, "a", b"stale")
    write(first, "b", b"mine")
    await first.sync()
    assert (first.fenced, first.stored.row("a").record, lines(first, "b")) == (["a"], b'"one"', [b"mine"])
    write(second, "a", b"two", epoch=1)
    await second.sync()
    assert lines(second, "a") == [b"one", b"two"]


async def test_an_old_pen_stays_void_when_the_run_returns_to_its_owner(journals):
    first, second = journals(), journals()
    pen = write(first, "a", b"one")
    await first.sync()
    second.claim("a", force=True)
    first.claim("a", force=True)
    first.append(pen, b"stale")
    await first.sync()
    assert (first.fenced, first.stored.row("a").epoch, lines(first, "a")) == (["a"], 2, [b"one"])


def test_an_owner_is_alive_until_its_process_is_killed(tmp_path):
    program = "import sys, pathlib, leviath.store.owners as o; print(o.Owner(pathlib.Path(sys.argv[1])).name); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with closing(Owner(tmp_path)) as me, subprocess.Popen([sys.executable, "-uc", program, tmp_path], **pipes) as other:
        name = other.stdout.readline().strip()
        assert me.is_alive(name) and me.is_alive(me.name)
        other.kill()
        other.wait()
        assert not me.is_alive(name)


def test_another_format_version_is_refused_and_left_untouched(path):
    Sqlite(path).close()
    execute(path, f"pragma user_version = {FORMAT_VERSION + 1}")
    before = path.read_bytes()
    with pytest.raises(LeviathError, match=f"has format {FORMAT_VERSION + 1}.*upgrade"):
        Sqlite(path)
    assert path.read_bytes() == before


def test_a_damaged_file_is_refused_with_a_remedy(path):
    path.write_bytes(b"not a database" * 100)
    with pytest.raises(LeviathError, match="move a damaged file aside"):
        Sqlite(path)


@pytest.mark.parametrize(
    ("prefix", "found"),
    [
        ("coder-1", "coder-1"),
        ("w", "writer-1"),
        ("coder", "several"),
        ("", "no run"),
        ("%", "no run"),
        ("\udcff", "no run"),
    ],
)
async def test_a_run_is_found_by_its_id_or_a_unique_prefix(journals, prefix, found):
    journal = journals()
    for run_id in ("coder-1", "coder-12", "writer-1"):
        write(journal, run_id, b"one")
    await journal.sync()
    if "-" in found:
        assert journal.stored.resolve(prefix) == found
    else:
        with pytest.raises(LeviathError, match=found):
            journal.stored.resolve(prefix)
