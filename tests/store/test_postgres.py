"""What only a cluster's store does: mail between runs, notifications, and bearing with a lost connection."""

import asyncio
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from urllib.parse import urlsplit

import pytest
from support.journals import PostgresJournals, lines, write

from leviath.errors import LeviathError
from leviath.store.journal import Headline, Pen
from leviath.store.postgres import Postgres
from leviath.store.postgres_journal import COMMITS, Birth, Letter, Sweep


@pytest.fixture
async def journals(servers):
    yield (journals := PostgresJournals(servers.fresh()["postgres"]))
    await journals.close()


async def listening(journal, channel):
    heard = asyncio.Queue()
    task = asyncio.create_task(journal.listen(channel, heard.put_nowait))
    assert await heard.get() is None
    return heard, task


async def test_a_fenced_run_has_no_child_sends_no_letter_and_reads_none(journals):
    first, second = journals.open(), journals.open()
    pen, _ = write(first, "parent", b"one"), write(first, "other", b"one")
    first.add(Letter("parent", None, None, b"unread"))
    await first.sync()
    await journals.seize(second, "parent")
    first.add(Birth("child", "parent", "parent", pen.epoch))
    first.renew_headline(Pen("child", "parent", 0, lambda: Headline(None, 1, None, b"{}")))
    first.add(Letter("other", pen, None, b"void"))
    first.mark_read(pen, *first.mail("parent"))
    await first.sync()
    assert [row.id for row in first.stored.all()] == ["parent", "other"] and sorted(first.fenced) == ["child", "parent"]
    assert ([mail.body for mail in first.mail("parent")], first.mail("other")) == ([b"unread"], [])


async def test_an_attempt_that_wakes_late_cannot_take_its_run_back(journals):
    late, present = journals.open(), journals.open()
    write(late, "a", b"one")
    await late.sync()
    assert await present.take("a", 20) and not await late.take("a", 10) and not await late.take("a", 20)


async def test_a_holder_is_told_of_mail_and_rings_for_what_it_leaves_unread(journals):
    holder, sender = journals.open(), journals.open()
    write(holder, "a", b"one")
    epoch = await journals.seize(holder, "a")
    heard, task = await listening(holder, holder.owner)
    sender.add(Letter("a", None, None, b"first"))
    await sender.sync()
    assert (await heard.get(), sender.rings) == ("a", [])
    holder.rest(Pen("a", "a", epoch, None))
    await holder.sync()
    assert [ring.run for ring in holder.rings] == ["a"] and [mail.body for mail in holder.mail("a")] == [b"first"]
    task.cancel()


async def rings_after(journal, *extras):
    for extra in extras:
        journal.add(extra)
    await journal.sync()
    return journal.rings


async def test_a_run_is_rung_once_for_all_its_mail_by_whoever_is_left_to_do_it(journals):
    sender, other, letter = journals.open(), journals.open(), Letter("a", None, None, b"order")
    write(sender, "a", b"one")
    [first] = await rings_after(sender, letter, letter)
    assert await rings_after(other, letter, Sweep(1000)) == []
    assert await other.take("a", 1, holds=False)  # a stand-in is no worker
    assert await rings_after(other, Sweep(0)) == [first] == await rings_after(other, Sweep(1000))
    assert await rings_after(other, first, letter, Sweep(0)) == []

    other.rest(Pen("a", "a", await journals.seize(other, "a"), None))
    [second] = await rings_after(other)
    await journals.close(other)
    while not await rings_after(sender, first, Sweep(1000)):  # until the server has seen its connections end
        pass
    assert sender.rings == [second]


async def test_a_group_that_arrives_after_a_later_one_is_not_committed(journals):
    journal = journals.open()
    journals.execute('update writers set serial = 5, outcome = \'{"void": [], "rings": []}\'')
    write(journal, "a", b"late")
    await journal.sync()
    assert journal.stored.all() == []


async def test_watchers_hear_which_tree_changed(journals):
    writer, watcher = journals.open(), journals.open()
    heard, task = await listening(watcher, COMMITS)
    write(writer, "child", b"one", root="the-root")
    while await heard.get() != "the-root":  # other tests share the database
        pass
    assert lines(watcher, "child") == [b"one"]
    task.cancel()


async def test_a_commit_whose_answer_is_lost_is_not_made_twice(journals):
    server, losing, lost = urlsplit(journals.url), False, 0

    async def relay(client_reader, client_writer):
        async def pipe(reader, writer, is_answer):
            nonlocal losing, lost
            with suppress(OSError):
                while data := await reader.read(1 << 16):
                    if is_answer and losing and b"void" in data:
                        losing, lost = False, lost + 1
                        break
                    writer.write(data)
            writer.close()

        reader, writer = await asyncio.open_connection(server.hostname, server.port)
        await asyncio.gather(pipe(client_reader, writer, False), pipe(reader, client_writer, True))

    def write_through(port):
        async def scenario():
            nonlocal losing
            relayed = PostgresJournals(journals.url.replace(f":{server.port}/", f":{port}/"))
            journal, losing = relayed.open(), True
            write(journal, "a", b"once")
            await journal.sync()
            await relayed.close()

        asyncio.run(scenario())

    async with await asyncio.start_server(relay, "127.0.0.1") as proxy:
        await asyncio.to_thread(write_through, proxy.sockets[0].getsockname()[1])
    assert (lost, lines(journals.open(), "a")) == (1, [b"once"])


async def test_a_server_that_has_turned_read_only_is_connected_to_afresh(journals):
    stored = journals.open().stored
    stored.query("set default_transaction_read_only = on")
    assert stored.value("delete from writers returning true")


def test_processes_that_start_together_create_the_tables_once(journals):
    with ThreadPoolExecutor(6) as pool:
        for stored in pool.map(Postgres, [journals.url] * 6):
            assert stored.all() == []
            stored.close()


def test_another_format_or_a_database_in_other_use_is_refused(journals):
    journals.execute("create table events (mine text)")
    with pytest.raises(LeviathError, match=r"already exists.*of leviath's own"):
        Postgres(journals.url)
    journals.execute("create table leviath as select 2 as format")
    with pytest.raises(LeviathError, match=r"has format 2.*upgrade"):
        Postgres(journals.url)


def test_a_server_that_is_not_there_is_named_without_the_password():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(LeviathError, match="cannot use PostgreSQL") as refusal:
            Postgres(f"postgresql://me:hunter2@127.0.0.1:{closed.getsockname()[1]}/db")
    assert "hunter2" not in str(refusal.value)
