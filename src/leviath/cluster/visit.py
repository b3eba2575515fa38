"""One stay of a run on one machine: take it, read its mail, drive it until it rests, and give it back."""

from __future__ import annotations

import asyncio
import logging
import os
import socket
import time
from contextlib import suppress
from typing import TYPE_CHECKING

from msgspec import Struct, json, structs

from leviath.cluster import letters, starting
from leviath.cluster.temporal import Rest
from leviath.cluster.tree import SharedTree
from leviath.errors import LeviathError
from leviath.runs import events as e
from leviath.runs import orders
from leviath.runs.exports import HEARTBEAT_SECS
from leviath.runs.history import read_record
from leviath.runs.live import Run
from leviath.runs.records import Status
from leviath.runs.state import State
from leviath.store.database import Row
from leviath.store.journal import Headline, Pen
from leviath.store.postgres import Unreachable

if TYPE_CHECKING:
    from leviath.cluster.engine import ClusterEngine

log = logging.getLogger("leviath")

# A worker may be unable to load a run for a cause of its own, such as its version or its disk, so others get to try.
ATTEMPTS_TO_LOAD = 60


class Attempt(Struct, frozen=True):
    """One of Temporal's tries at having the run driven."""

    number: int  # from 1
    is_recovery: bool  # another worker had the run in mid-course


class Visit:
    """With an attempt it drives the run. Without, it is a stand-in, and only has the run obey its mail."""

    def __init__(self, engine: ClusterEngine, run_id: str, epoch: int, attempt: Attempt | None) -> None:
        self.engine, self.run_id, self.epoch = engine, run_id, epoch
        self._journal, self._attempt = engine.journal, attempt
        self.run: Run | None = None  # while it is in memory
        self._unsaved: SharedTree | None = None  # its tree, while that may hold what is not committed
        self.news = asyncio.Event()
        self._has_mail, self._last_read = True, 0
        engine.visits.setdefault(run_id, self)
        self.task = asyncio.create_task(self._stay(), name=run_id)
        self.task.add_done_callback(lambda _: self._leave())

    def hear(self) -> None:
        """It may have mail, or have been taken."""
        if self.run and not self._journal.owns(self.run_id, self.epoch):
            self.lose()
        self._has_mail = True
        self.news.set()

    def lose(self) -> None:
        """Stop at once, so that a tool whose intent was refused never starts."""
        if self.run:
            log.warning("run %s was taken from this process", self.run_id)
        self._leave()
        self.task.cancel()

    def _leave(self) -> None:
        if self.engine.visits.get(self.run_id) is self:
            del self.engine.visits[self.run_id]
        if run := self.run:
            run.stop()
            self._unload(run)
        if self._unsaved:
            self._unsaved.distrust()

    def _unload(self, run: Run) -> None:
        self.run, self._unsaved = None, _tree(run)
        self.engine.forget(run)

    async def _stay(self) -> Rest:
        engine, journal, drives = self.engine, self._journal, self._attempt is not None
        # 1. Take it.
        if engine.visits.get(self.run_id) is not self or not await journal.take(self.run_id, self.epoch, drives):
            if journal.stored.value("select true from runs where id = ?", (self.run_id,)):
                raise asyncio.CancelledError
            return Rest(is_over=True)
        # 2. Bring it into memory, starting it if nobody has.
        row = journal.stored.row(self.run_id)
        pen = Pen(row.id, row.root, self.epoch, None)
        run = self._load(row, pen) if row.length else await self._start(row, pen)
        # 3. Drive it until it rests.
        if run:
            await self._drive(run)
            self._unload(run)
            pen = run.pen
        # 4. Give it back. Should that be refused, this task is cancelled.
        if drives:
            journal.rest(pen)
        await journal.sync()
        self._unsaved = None
        if run is None:
            return Rest(is_over=True)
        self._remember(run.state)
        if run.state.can_step:
            return Rest(wake_in_secs=0, is_handed_over=True)
        left = engine.steering.secs_to_answer(run.state)
        return Rest(is_over=bool(run.state.finish), wake_in_secs=None if left is None else max(0, left))

    def _remember(self, state: State) -> None:
        query = "select max(position) from events where run = (select key from runs where id = ? and epoch = ?)"
        expects_mail = not state.finish or state.running_children
        if expects_mail and (position := self._journal.stored.value(query, (self.run_id, self.epoch))):
            self.engine.remember(state, position)

    def _load(self, row: Row, pen: Pen) -> Run | None:
        try:
            run = self.engine.load(row.id, self.epoch)
        except Unreachable:
            raise
        except Exception as error:
            if self._attempt is None or self._attempt.number < ATTEMPTS_TO_LOAD:
                if self._attempt:
                    self._journal.rest(pen)  # or its mail would wait for this worker
                raise LeviathError(f"it cannot be loaded here: {error}") from error
            log.error("run %s cannot be reloaded: %s", row.id, error)
            self._close(row, pen, "error", f"it could not be reloaded: {error}")
            return None
        if self._attempt and self._attempt.is_recovery and run.state.can_step:
            run.emit(e.Recovered())
        if run.state.is_just_resumed:  # perhaps on another machine
            self.engine.providers.reset_breakers()
        return run

    async def _start(self, row: Row, pen: Pen) -> Run | None:
        mail = self._journal.mail(self.run_id)
        given = [letters.read_order(each.body) for each in mail]
        if row.finished_at or any(isinstance(order, orders.Cancel) for order in given):
            self._close(row, pen, "cancelled", None)
        elif self._attempt and given and isinstance(given[0], letters.Start | letters.Fork):
            try:
                started = await starting.start(self.engine, self.run_id, given[0])
            except LeviathError as refusal:
                self._close(row, pen, "error", str(refusal))
                if not mail[0].cause:  # its caller has gone
                    await starting.tell_refusal(self.engine, self.run_id, given[0])
                return None
            assert self.run
            self._last_read = mail[0].id
            self._journal.mark_read(self.run.pen, mail[0])
            self.engine.post.reply(self.run.pen, mail[0], letters.Reply(started=started))
        else:
            for each, order in zip(mail, given, strict=True):
                if not isinstance(order, letters.Start | letters.Fork):
                    with self.engine.post.reading(pen, each):
                        raise LeviathError(
                            f"run {row.id} waits for a worker to start it: until then, only cancel works"
                        )
        return self.run

    def _close(self, row: Row, pen: Pen, status: Status, error: str | None) -> None:
        """End a run that has no state, with only its record to say so, and turn its mail away."""
        record = read_record(row.record)
        if not row.finished_at:
            record = structs.replace(record, status=status, error=error, waiting_on=None)
            headline = Headline(time.time(), row.length, None, json.encode(record))
            pen.headline = lambda: headline
            self._journal.renew_headline(pen)
            if record.parent_run_id:
                self.engine.post.send(
                    record.parent_run_id, orders.Ended(e.ChildEnded(row.id, status, error, None), False), pen
                )
        for mail in self._journal.mail(self.run_id):
            with self.engine.post.reading(pen, mail):
                if not isinstance(letters.read_order(mail.body), orders.Cancel):
                    raise LeviathError(record.error or f"run {row.id} was cancelled before it started: run it again")

    async def _drive(self, run: Run) -> None:
        while True:
            if self._has_mail:
                self._read_mail(run)
            if self._attempt:
                self.engine.steering.await_answer(run)
                self._check_workdir(run)
                self.engine.drive(run)
            if not (run.driver or run.titler):
                return
            self.news.clear()
            with suppress(TimeoutError):
                async with asyncio.timeout(HEARTBEAT_SECS):
                    await self.news.wait()
            if not run.state.finish and run.state.updated_at < time.time() - HEARTBEAT_SECS:
                run.emit(e.Heartbeat())

    def _read_mail(self, run: Run) -> None:
        self._has_mail = False
        if mail := self._journal.mail(self.run_id, self._last_read):
            _tree(run).refresh()  # whatever the senders committed along with it
        for each in mail:
            self._last_read, order = each.id, letters.read_order(each.body)
            with self.engine.post.reading(run.pen, each):
                self.engine.steering.obey(run, order)

    def _check_workdir(self, run: Run) -> None:
        if run.state.can_step and not run.driver and not os.path.isdir(workdir := run.state.launch.workdir):
            remedy = f"mount it there or take that worker off the run's queue, then `lev resume {self.run_id}`"
            run.pause_for("workdir_missing", f"the worker on {socket.gethostname()} has no workdir {workdir}: {remedy}")


def _tree(run: Run) -> SharedTree:
    tree = run.tree
    assert isinstance(tree, SharedTree)
    return tree
