"""Sending orders to runs, wherever they are. The mail holds the order, and Temporal finds a worker to read it."""

from __future__ import annotations

import asyncio
import logging
import os
import time
from collections.abc import AsyncGenerator, Iterator, Sequence
from contextlib import contextmanager
from weakref import WeakValueDictionary

from msgspec import Struct
from temporalio.client import Client

from leviath.cluster import letters, temporal
from leviath.config.model import Cluster
from leviath.errors import LeviathError
from leviath.runs.orders import Order
from leviath.store.journal import Pen
from leviath.store.postgres import ALIVE
from leviath.store.postgres_journal import Letter, Mail, PostgresJournal, Ring, Sweep

log = logging.getLogger("leviath")

RINGS_AT_ONCE = 16
OVERDUE_SECS = 15  # how long a ring is left to a process that is connected, but may be frozen
LOOK_SECS = (0.004, 0.1)  # the first and the longest wait between looks at the mail


class Recipient(Struct, frozen=True):
    id: str
    epoch: int
    is_held: bool  # by a worker that is still connected


def new_cause() -> str:
    return f"@{os.urandom(8).hex()}"


class Post:
    def __init__(self, journal: PostgresJournal, client: Client, cluster: Cluster) -> None:
        self._journal, self._stored, self._client, self._cluster = journal, journal.stored, client, cluster
        self._cause: str | None = None
        self._ringing: set[asyncio.Task[LeviathError | None]] = set()
        self._latest = WeakValueDictionary[str, asyncio.Task[LeviathError | None]]()  # by run
        self._lines = asyncio.Semaphore(RINGS_AT_ONCE)

    def send(self, run_id: str, order: Order, sender: Pen | None, cause: str | None = None) -> None:
        self._journal.add(Letter(run_id, sender, cause or self._cause, letters.encode(order)))

    @contextmanager
    def reading(self, pen: Pen, mail: Mail) -> Iterator[None]:
        """Strike a letter out along with the events that come of it. A refusal goes back to its sender."""
        self._cause = mail.cause
        try:
            yield
        except LeviathError as refusal:
            self.reply(pen, mail, letters.Reply(refusal=str(refusal)))
        finally:
            self._cause = None
            self._journal.mark_read(pen, mail)

    def reply(self, pen: Pen, mail: Mail, reply: letters.Reply) -> None:
        if mail.cause:
            self._journal.add(Letter(mail.cause, pen, mail.cause, letters.encode(reply)))

    # Ringing. The commit that leaves a run in need of a worker records that too, so no crash can lose a ring.

    def ring_all(self, rings: list[Ring]) -> None:
        for ring in rings:
            task = self._latest[ring.run] = asyncio.create_task(self._try(ring))
            self._ringing.add(task)
            task.add_done_callback(self._ringing.discard)

    async def _try(self, ring: Ring) -> LeviathError | None:
        try:
            async with self._lines:
                await temporal.wake(self._client, self._cluster, ring.run, ring.queue)
        except LeviathError as error:
            if len(self._ringing) == 1:  # a line for the lot
                log.warning("runs have yet to be woken: %s", error)
            return error
        self._journal.add(ring)
        return None

    async def ring_now(self, run_id: str, queue: str) -> None:
        """Raises if Temporal cannot be told. It also brings back a workflow that Temporal has lost."""
        if (task := self._latest.get(run_id)) not in self._ringing:
            await temporal.wake(self._client, self._cluster, run_id, queue)
        elif task and (error := await asyncio.shield(task)):
            raise error

    def sweep(self) -> None:
        """Have the next commit hand over the rings that others, or this process, failed to make."""
        if not self._ringing:
            self._journal.add(Sweep(OVERDUE_SECS))

    def ring_expired(self, queues: Sequence[str], patience_secs: int) -> None:
        """For questions that were asked under a longer `interaction_timeout_secs`, or none."""
        query = """insert into rings (run, queue) select id, queue from runs where finished_at is null
            and question is not null and queue = any(?) and last_progress_at <= ? on conflict do nothing"""
        self._stored.query(query, ([*queues], time.time() - patience_secs))

    async def rung(self) -> None:
        """Return once all the ringing begun so far is done."""
        if self._ringing:
            await asyncio.wait([*self._ringing])

    def close(self) -> None:
        for task in self._ringing:
            task.cancel()

    # Waiting for an order to be obeyed

    async def unread(self, cause: str) -> AsyncGenerator[tuple[float, list[Recipient]]]:
        """Again and again, the time so far and the runs that have yet to read an order or what followed from it."""
        query = f"""select distinct runs.id, epoch, held and owner in {ALIVE}
            from mail join runs on runs.id = recipient where cause = ?"""
        began, (pause, longest) = time.monotonic(), LOOK_SECS
        while recipients := [Recipient(*row) for row in self._stored.query(query, (cause,))]:
            yield time.monotonic() - began, recipients
            await asyncio.sleep(pause := min(1.5 * pause, longest))

    def collect(self, cause: str) -> letters.Reply:
        """The reply to an order that has been read. Raises it, if it is a refusal."""
        reply = next((letters.read_reply(mail.body) for mail in self._journal.mail(cause)), None)
        if reply:
            self._stored.query("delete from mail where recipient = ?", (cause,))
        if reply and reply.refusal:
            raise LeviathError(reply.refusal)
        return reply or letters.Reply()

    def withdraw(self, cause: str) -> bool:
        """Take back an order, and say whether it was still unread."""
        return bool(self._stored.value("delete from mail where cause = ? and sender is null returning true", (cause,)))
