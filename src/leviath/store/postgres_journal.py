"""Writing to PostgreSQL. Each run has an owner of its own, and reaches its relatives by mail.

A letter, or the birth of a child, is committed with the events of the run that sends it, and is void if they are.
"""

from __future__ import annotations

import asyncio
import math
import os
import socket
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import Any

import psycopg
from msgspec import Struct, convert, field, json, structs

from leviath.errors import LeviathError
from leviath.store.database import HASH
from leviath.store.journal import Group, Journal, OnCommit, OnFenced, Pen
from leviath.store.postgres import ALIVE, PATIENCE_SECS, RETRY_SECS, Postgres, settings_of

COMMITS = "leviath"  # the channel on which each commit names the trees that it changed


class Birth(Struct, frozen=True):
    """A new run. A child has the queue and origin of its parent."""

    id: str
    root: str
    parent: str | None = None
    parent_epoch: int = 0
    queue: str = ""
    origin: str = ""


class Taking(Struct, frozen=True):
    id: str
    epoch: int
    holds: bool


class Letter(Struct, frozen=True):
    recipient: str
    sender: Pen | None
    cause: str | None
    body: bytes


class Ring(Struct, frozen=True):
    """Temporal must be told that a run needs a worker. Added to the journal, it says that this has been done."""

    run: str
    id: int
    queue: str


class Sweep(Struct, frozen=True):
    """Of the rings that have not got through, ask for its own, those of the dead, and any tried this long ago."""

    overdue_secs: float


class _Read(Struct, frozen=True):
    pen: Pen
    letter_id: int


class _Rest(Struct, frozen=True):
    pen: Pen


class Mail(Struct, frozen=True):
    id: int
    cause: str | None
    body: bytes


class _Listed(Struct):
    """What lists are filtered and sorted by."""

    status: str | None = None
    agent: str = field(default="", name="agent_name")
    parent: str | None = field(default=None, name="parent_run_id")
    has_webhook: str | bool | None = field(default=None, name="callback_url")
    started_at: int | None = None
    updated_at: int | None = None
    last_progress_at: int | None = None


class PostgresJournal(Journal):
    stored: Postgres

    def __init__(self, url: str, on_commit: OnCommit, on_fenced: OnFenced, queues: Sequence[str] = ()) -> None:
        """With `queues`, it is a worker's."""
        name = f"leviath-{os.getpid()}-{os.urandom(6).hex()}"
        # A worker has no way to undo half a step, so it waits for the database however long that takes.
        stored = Postgres(url, name, math.inf if queues else PATIENCE_SECS)
        self._writer = Postgres(url, name, math.inf)
        super().__init__(stored, name, on_commit, on_fenced)
        self.rings: list[Ring] = []  # those that the last commit left this process to make
        self._serial = 0
        stored.query(f"delete from writers where seen_at < now() - interval '7 days' and name not in {ALIVE}")
        stored.query(
            "insert into writers (name, host, pid, queues) values (?, ?, ?, ?) on conflict do nothing",
            (name, socket.gethostname(), os.getpid(), [*queues]),
        )

    def is_alive(self, owner: str) -> bool:
        return bool(self.stored.value(f"select ? in {ALIVE}", (owner,)))

    def claim(self, root: str, *, force: bool = False) -> None:
        """Nobody owns a whole tree."""

    def add(self, extra: Birth | Taking | Letter | Ring | Sweep | _Read | _Rest) -> None:
        """Commit it with the present group."""
        self._open.extras.append(extra)
        self._schedule()
        if not isinstance(extra, Ring):
            self.hurry()

    async def take(self, run_id: str, epoch: int, holds: bool = True) -> bool:
        """Become a run's owner, unless it has been taken in that epoch or a later one. With `holds`, until `rest`."""
        self.add(Taking(run_id, epoch, holds))
        await self.sync()
        return self.owns(run_id, epoch)

    def owns(self, run_id: str, epoch: int) -> bool:
        query = "select true from runs where id = ? and epoch = ? and owner = ?"
        return bool(self.stored.value(query, (run_id, epoch, self.owner)))

    def rest(self, pen: Pen) -> None:
        """Mail that it has not read by then, or that comes later, calls for a ring."""
        self.add(_Rest(pen))

    def mail(self, recipient: str, after: int = 0) -> list[Mail]:
        query = "select id, cause, body from mail where recipient = ? and id > ? order by id"
        return [Mail(*row) for row in self.stored.query(query, (recipient, after))]

    def mark_read(self, pen: Pen, mail: Mail) -> None:
        self.add(_Read(pen, mail.id))

    async def listen(self, channel: str, hear: Callable[[str | None], None]) -> None:
        """Pass on a channel's notifications for ever, and None whenever some may have been missed.

        The channel that has this owner's name gives those of its runs that have mail, or have been taken from it.
        """
        while True:
            with suppress(psycopg.OperationalError):
                async with await psycopg.AsyncConnection.connect(**settings_of(self.stored.url, self.owner)) as line:
                    await line.execute(f'listen "{channel}"')
                    hear(None)
                    async for notification in line.notifies():
                        hear(notification.payload)
            await asyncio.sleep(RETRY_SECS)

    async def close(self) -> None:
        self.stored.patience_secs = self._writer.patience_secs = 0
        await super().close()

    def _disconnect(self) -> None:
        with suppress(LeviathError):
            self._writer.query("delete from writers where name = ?", (self.owner,))
        self._writer.close()

    def _to_sum_up(self, group: Group) -> Iterable[Pen]:
        """Other machines know a run only by its record, so every append renews that."""
        return {**group.news, **group.lines}

    def _commit(self, group: Group) -> list[Pen]:
        extras = defaultdict[type, list[Any]](list)
        for extra in group.extras:
            extras[type(extra)].append(extra)
        pens = [*dict.fromkeys([*group.headlines, *(it.pen for it in (*extras[_Read], *extras[_Rest]))])]
        changes = {pen: _change(pen, group) for pen in pens}
        for it in extras[_Read]:
            changes[it.pen].setdefault("read", []).append(it.letter_id)
        for it in extras[_Rest]:
            changes[it.pen]["rests"] = True
        batch = {
            "blobs": [*group.blobs],
            "births": extras[Birth],
            "changes": [*changes.values()],
            "letters": [_envelope(letter) for letter in extras[Letter]],
            "takings": extras[Taking],
            "exported": group.exported,
            "rung": extras[Ring],
            "overdue_secs": min((sweep.overdue_secs for sweep in extras[Sweep]), default=None),
        }
        headlines = [group.headlines.get(pen) for pen in pens]
        self._serial += 1
        outcome = self._writer.value(
            "select commit_group(?, ?, ?::jsonb, %b::bytea[], %b::bytea[], %b::bytea[], %b::bytea[], %b::bytea[])",
            (
                self.owner,
                self._serial,
                json.encode(batch).decode(),
                [it and it.record for it in headlines] or None,
                [it and it.question for it in headlines] or None,
                [b"\n".join(group.lines[pen]) if pen in group.lines else None for pen in pens] or None,
                [letter.body for letter in extras[Letter]] or None,
                [*group.blobs.values()] or None,
            ),
        )
        self.rings = convert(outcome["rings"], list[Ring])
        return [pens[place - 1] for place in outcome["void"]]


def _change(pen: Pen, group: Group) -> dict[str, Any]:
    change: dict[str, Any] = {"id": pen.run_id, "epoch": pen.epoch, "is_news": pen in group.news}
    if uses := {sha256.decode() for line in group.lines.get(pen, ()) for sha256 in HASH.findall(line)}:
        change["uses"] = uses
    if headline := group.headlines.get(pen):
        change |= {"finished_at": headline.finished_at, "length": headline.length}
        listed = json.decode(headline.record, type=_Listed)
        listed.agent, listed.has_webhook = listed.agent.replace("\0", ""), bool(listed.has_webhook)
        change |= structs.asdict(listed)
    return change


def _envelope(letter: Letter) -> dict[str, object]:
    sender = {"sender": letter.sender.run_id, "epoch": letter.sender.epoch} if letter.sender else {}
    return {"recipient": letter.recipient, "cause": letter.cause, **sender}
