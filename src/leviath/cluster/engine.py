"""The engine of a cluster's workers and fronts. It holds a run only for the length of a visit."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Mapping, Sequence
from contextlib import suppress

from temporalio.client import Client

from leviath.cluster import letters
from leviath.cluster.post import Post, new_cause
from leviath.cluster.temporal import Rest
from leviath.cluster.travel import TravellingKits
from leviath.cluster.tree import SharedTree
from leviath.cluster.visit import Attempt, Visit
from leviath.config.load import ConfigFile
from leviath.config.model import Cluster
from leviath.errors import LeviathError
from leviath.paths import Home
from leviath.runs import events as e
from leviath.runs.engine import PARKED_SECS, Engine
from leviath.runs.exports import Exports
from leviath.runs.history import caught_up
from leviath.runs.live import Run
from leviath.runs.orders import Order
from leviath.runs.plan import Kits
from leviath.runs.state import State
from leviath.runs.tree import Tree
from leviath.store.journal import Pen
from leviath.store.postgres_journal import Birth, PostgresJournal

OBEYED_SECS = 20  # how long an order is waited for; less than a command waits for the daemon


class ClusterEngine(Engine):
    journal: PostgresJournal

    def __init__(
        self,
        home: Home,
        environ: Mapping[str, str],
        config_file: ConfigFile,
        cluster: Cluster,
        client: Client,
        queues: Sequence[str] = (),
    ) -> None:
        """With `queues`, it is a worker's."""
        self.cluster, self.queues = cluster, queues
        super().__init__(home, environ, config_file, attended=True)
        self.post = Post(self.journal, client, cluster)
        self.visits: dict[str, Visit] = {}
        self._folded: dict[str, tuple[State, int, asyncio.TimerHandle]] = {}  # at rest: how far, and until when

    def _open_journal(self) -> PostgresJournal:
        return PostgresJournal(self.cluster.postgres, self._committed, self._fenced, self.queues)

    def _open_exporter(self) -> Exports:
        return Exports()

    def _open_kits(self) -> Kits:
        self.kits = TravellingKits(self.journal, self.home.root / "kits", lambda: self.agent_folders)
        return self.kits if self.queues else Kits()

    def _new_tree(self, root: str) -> SharedTree:
        return SharedTree(self.journal.stored, root, self.live)

    def notice_takeovers(self) -> None:
        """They are announced."""

    # Orders

    def tell(self, sender: Run, run_id: str, order: Order) -> None:
        if run_id == sender.state.id:
            self.steering.obey(sender, order)
        else:
            self.post.send(run_id, order, sender.pen)

    def order(self, run_id: str, order: Order, sender: Run | None = None) -> Awaitable[None]:
        if sender and run_id == sender.state.id:
            return super().order(run_id, order, sender)
        self.post.send(run_id, order, sender.pen if sender else None, cause := new_cause())
        return self._obeyed_for(sender, cause) if sender else self._obeyed_for_person(run_id, cause)

    async def _obeyed_for(self, sender: Run, cause: str) -> None:
        try:
            await self.journal.sync()
            await self.see_obeyed(cause)
        except LeviathError as error:
            sender.emit(e.Warned(str(error)))

    async def _obeyed_for_person(self, run_id: str, cause: str) -> None:
        await self.ring_or_withdraw(run_id, cause)
        await self.see_obeyed(cause)
        await self.exporter.flush()

    async def ring_or_withdraw(self, run_id: str, cause: str) -> None:
        """A person is told at once if Temporal is down, and the order is then taken back."""
        await self.journal.sync()
        try:
            await self.post.ring_now(run_id, self.queue_of(run_id))
        except LeviathError:
            if self.post.withdraw(cause):
                raise

    def queue_of(self, run_id: str) -> str:
        return str(self.journal.stored.value("select queue from runs where id = ?", (run_id,)) or self.cluster.queue)

    async def see_obeyed(self, cause: str, *, force: bool = False) -> None:
        """Runs that no worker holds are visited from here, so a person's order needs no worker."""
        async for secs, recipients in self.post.unread(cause):
            if secs > OBEYED_SECS:
                raise LeviathError(f"run {recipients[0].id} is slow to read its mail: it will obey once it does")
            free = [it for it in recipients if (force or not it.is_held) and it.id not in self.visits]
            # A stand-in that fails, or loses the run, leaves the mail to a worker.
            await asyncio.gather(*(self.visit(it.id, it.epoch + 1) for it in free), return_exceptions=True)
        self.post.collect(cause)

    # Visits

    def visit(self, run_id: str, epoch: int, attempt: Attempt | None = None) -> asyncio.Task[Rest]:
        """With no attempt of Temporal's, it is a stand-in. The task is cancelled if a later epoch takes the run."""
        if (earlier := self.visits.get(run_id)) and earlier.epoch < epoch:
            earlier.lose()
        return Visit(self, run_id, epoch, attempt).task

    def open(self, run_id: str) -> Run:
        if run_id not in self.live:
            raise LeviathError(f"run {run_id} is not on this worker")
        return self.live[run_id]

    def peek(self, run_id: str) -> State:
        if run := self.live.get(run_id):
            return run.state
        state, position = self._catch_up(run_id)
        self.remember(state, position)
        return state

    def load(self, run_id: str, epoch: int) -> Run:
        state, _ = self._catch_up(run_id)
        root = state.launch.root
        tree = self._trees.get(root) or self._new_tree(root)
        assert isinstance(tree, SharedTree)
        tree.refresh()
        self._trees[root] = tree
        return self._admit(state, tree, epoch)

    def _catch_up(self, run_id: str) -> tuple[State, int]:
        return caught_up(self.journal.stored, self.plans, run_id, *self._take_folded(run_id))

    def remember(self, state: State, position: int) -> None:
        """Keep a state for a moment, as a parent with many children is soon wanted again."""
        self._take_folded(state.id)
        self._folded[state.id] = state, position, self._loop.call_later(PARKED_SECS, self._take_folded, state.id)

    def _take_folded(self, run_id: str) -> tuple[State | None, int]:
        if run_id not in self._folded:
            return None, 0
        state, position, timer = self._folded.pop(run_id)
        timer.cancel()
        return state, position

    def _admit(self, state: State, tree: Tree, epoch: int) -> Run:
        if visit := self.visits.get(state.id):
            visit.run = super()._admit(state, tree, visit.epoch)
            return visit.run
        parent = self.live[state.launch.parent or ""].pen  # a new child, which stays only until it is committed
        self.journal.add(Birth(state.id, parent.root, parent.run_id, parent.epoch))
        self.post.send(state.id, letters.Wake(), parent)
        return super()._admit(state, tree, epoch=0)

    def _committed(self, pens: list[Pen]) -> None:
        for pen in pens:
            if not pen.epoch and (newborn := self.live.get(pen.run_id)) and newborn.pen is pen:
                self.forget(newborn)
        self.post.ring_all(self.journal.rings)

    def _fenced(self, pen: Pen) -> None:
        if (visit := self.visits.get(pen.run_id)) and visit.epoch == pen.epoch:
            visit.lose()
        elif (unborn := self.live.get(pen.run_id)) and unborn.pen is pen:
            unborn.tree.remove(pen.run_id)

    def forget(self, run: Run) -> None:
        """Its last events may have yet to be committed. Its tree lingers, as a relative often follows it."""
        headline, root = run.pen.summed_up(), run.state.launch.root
        self._trees[root].in_memory += 1
        self._loop.call_later(PARKED_SECS, self._let_go_of_tree, root)
        self.toolbox.servers.release(run.state.id, self.config)
        super().forget(run)
        run.pen.headline = lambda: headline

    def wake(self, run: Run) -> None:
        if (visit := self.visits.get(run.state.id)) and visit.run is run:
            visit.news.set()

    def release(self, run: Run, after: float | None = None) -> None:
        self.wake(run)

    def drive(self, run: Run) -> None:
        super().wake(run)

    async def close(self) -> None:
        for visit in [*self.visits.values()]:
            visit.lose()
        for run_id in [*self._folded]:
            self._take_folded(run_id)
        with suppress(TimeoutError):
            await asyncio.wait_for(self.post.rung(), 1)
        await super().close()
        self.post.close()
