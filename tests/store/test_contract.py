"""What every store does: groups are committed whole, only by a run's present owner, and read back in order."""

import asyncio

import pytest
from msgspec import json
from support.journals import PostgresJournals, SqliteJournals, lines, write

from leviath.errors import LeviathError
from leviath.store.journal import JournalError
from leviath.store.listing import Selection


@pytest.fixture(params=["sqlite", "postgres"])
async def journals(request, tmp_path):
    if request.param == "sqlite":
        journals = SqliteJournals(tmp_path / "journal.db")
    else:
        journals = PostgresJournals(request.getfixturevalue("servers").fresh()["postgres"])
    yield journals
    await journals.close()


def task_of(record):
    return json.decode(record)["task"]


async def test_appends_with_no_await_between_them_are_one_commit(journals):
    journal = journals.open()
    for number in range(300):
        write(journal, f"run-{number}", b"one", b"two")
    assert journal.stored.all() == []
    await journal.sync()
    assert (journal.commits, len(journal.stored.all()), lines(journal, "run-299")) == (1, 300, [b"one", b"two"])


async def test_a_failed_group_leaves_nothing_and_is_committed_whole_and_in_order_later(journals):
    journal = journals.open()
    journals.refuse_large()
    pen, sha256 = write(journal, "a", b"small"), journal.put_blob(b"data")
    write(journal, "b", b"large")
    with pytest.raises(JournalError, match="refuse"):
        await journal.sync()
    assert journal.stored.all() == [] and journal.failure and journal.blob(sha256) == b"data"
    journals.accept_all()
    journal.append(pen, b"later")
    await journal.sync()
    assert (lines(journal, "a"), lines(journal, "b"), journal.failure) == ([b"small", b"later"], [b"large"], None)
    assert journal.stored.blob(sha256) == b"data"


async def test_every_sync_returns_only_once_its_own_append_is_stored(journals):
    journal = journals.open()
    pen = write(journal, "a", b"first")

    async def append(number):
        await asyncio.sleep(number / 5000)
        journal.append(pen, line := str(number).encode())
        await journal.sync()
        return line in lines(journal, "a")

    assert all(await asyncio.gather(*map(append, range(50))))


async def test_an_append_that_nobody_waits_for_is_committed_all_the_same(journals):
    committed = asyncio.Event()
    journal = journals.open(lambda pens: committed.set())
    write(journal, "a", b"one")
    await committed.wait()
    assert lines(journal, "a") == [b"one"]


async def test_a_former_owner_is_fenced_out_of_that_run_and_of_no_other(journals):
    first, second = journals.open(), journals.open()
    write(first, "a", b"one")
    await first.sync()
    epoch = await journals.seize(second, "a")
    write(first, "a", b"stale")
    write(first, "b", b"mine")
    await first.sync()
    assert (first.fenced, task_of(first.stored.row("a").record), lines(first, "b")) == (["a"], "one", [b"mine"])
    write(second, "a", b"two", epoch=epoch)
    await second.sync()
    assert lines(second, "a") == [b"one", b"two"]


async def test_an_old_pen_stays_void_when_the_run_returns_to_its_owner(journals):
    first, second = journals.open(), journals.open()
    pen = write(first, "a", b"one")
    await first.sync()
    await journals.seize(second, "a")
    await journals.seize(first, "a")
    first.append(pen, b"stale")
    await first.sync()
    assert (first.fenced, first.stored.row("a").owner, lines(first, "a")) == (["a"], first.owner, [b"one"])


async def test_an_owner_is_alive_until_it_closes(journals):
    first, second = journals.open(), journals.open()
    assert second.is_alive(first.owner)
    await journals.close(first)
    while second.is_alive(first.owner):
        await asyncio.sleep(0.01)


async def test_a_reader_that_follows_several_writers_misses_no_row(journals):
    async def keep_writing(journal, run_id):
        pen = write(journal, run_id, b"0")
        for number in range(1, 40):
            await journal.sync()
            journal.append(pen, b"%d" % number)
        await journal.sync()

    stored, position, seen = journals.open().stored, 0, {name: [] for name in "abc"}
    writing = asyncio.gather(*(keep_writing(journals.open(), name) for name in seen))
    while (rows := stored.everything_after(position, 7)) or not writing.done():
        for position, run_id, line in rows:  # noqa: B007
            seen[run_id].append(int(line))
        await asyncio.sleep(0)
    assert seen == {name: [*range(40)] for name in "abc"} and position == stored.newest_position()


async def test_reads_in_one_moment_see_one_commit(journals):
    journal, reader = journals.open(), journals.open()
    pen = write(journal, "a", b"one")
    await journal.sync()
    with reader.stored.moment():
        assert lines(reader, "a") == [b"one"]
        journal.append(pen, b"two")
        await journal.sync()
        assert lines(reader, "a") == [b"one"]
    assert lines(reader, "a") == [b"one", b"two"]


async def test_a_blob_goes_with_the_last_run_that_names_it(journals):
    journal = journals.open()
    stored, sha256 = journal.stored, journal.put_blob(b"\0\xff")
    for run_id in "ab":
        write(journal, run_id, b'"%s"' % sha256.encode())
    await journal.sync()
    stored.reclaim(stored.remove(["a"]))
    assert ([row.id for row in stored.all()], stored.blob(sha256)) == (["b"], b"\0\xff")
    stored.reclaim(stored.remove(["b"]))
    with pytest.raises(LeviathError, match="holds no file"):
        stored.blob(sha256)


@pytest.mark.parametrize(
    ("chosen", "found"),
    [
        (Selection(), "cba"),
        (Selection(descending=False), "abc"),
        (Selection(statuses=("error", "paused")), "cb"),
        (Selection(parent="none"), "a"),
        (Selection(parent="a"), "b"),
        (Selection(descendant_of="a"), "cb"),
        (Selection(agent="x'%s?", since=2, before=3), "b"),
    ],
)
async def test_runs_are_chosen_and_paged(journals, chosen, found):
    journal = journals.open()
    for at, (name, parent, status) in enumerate([("a", None, "running"), ("b", "a", "error"), ("c", "b", "paused")], 1):
        fields = {"parent_run_id": parent, "status": status, "started_at": at, "agent_name": "x'%s?"}
        write(journal, name, name.encode(), root="a", **fields)
    await journal.sync()
    [(place, first)] = chosen.records(journal.stored, limit=1)
    rest = [record for _, record in chosen.records(journal.stored, after=place)]
    assert ("".join(map(task_of, [first, *rest])), chosen.count(journal.stored)) == (found, len(found))


@pytest.mark.parametrize(
    ("prefix", "found"),
    [
        ("coder-1", "coder-1"),
        ("w", "writer-1"),
        ("coder", "several"),
        *((prefix, "no run") for prefix in ("", "%", "\udcff", "a\0")),
    ],
    ids=ascii,
)
async def test_a_run_is_found_by_its_id_or_a_unique_prefix(journals, prefix, found):
    journal = journals.open()
    for run_id in ("coder-1", "coder-12", "writer-1"):
        write(journal, run_id, b"one")
    await journal.sync()
    if "-" in found:
        assert journal.stored.resolve(prefix) == found
    else:
        with pytest.raises(LeviathError, match=found):
            journal.stored.resolve(prefix)
