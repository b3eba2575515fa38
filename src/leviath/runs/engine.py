"""The runs that this process owns: bringing them into memory, waking them and letting them go."""

from __future__ import annotations

import asyncio
import logging
import time
from collections import deque
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from weakref import WeakValueDictionary

from msgspec import structs

from leviath.blueprint.model import Blueprint
from leviath.config.load import ConfigFile
from leviath.config.model import Config
from leviath.errors import LeviathError
from leviath.guard.decide import Guard
from leviath.guard.environment import is_secret
from leviath.guard.sandbox import HOST
from leviath.paths import Home
from leviath.providers.client import Providers
from leviath.runs import events as e
from leviath.runs import fold, titles
from leviath.runs.driver import drive
from leviath.runs.effects import Effects, Models, RealModels
from leviath.runs.exports import Exporter, Exports
from leviath.runs.history import read_record
from leviath.runs.live import Run, folded
from leviath.runs.orders import Order
from leviath.runs.plan import Kits, Plan, Plans, Sources
from leviath.runs.planning import Blueprints
from leviath.runs.state import State
from leviath.runs.steering import Steering
from leviath.runs.tool_slots import ToolSlots
from leviath.runs.toolbox import Toolbox
from leviath.runs.tree import Member, Tree
from leviath.runs.watching import Watchers
from leviath.scripts.provider import ProviderScripts
from leviath.store.database import Row
from leviath.store.journal import Journal, JournalError, Pen
from leviath.store.sqlite import BUSY_SECS
from leviath.store.sqlite_journal import SqliteJournal

log = logging.getLogger("leviath")

PARKED_SECS = 10  # how long a waiting run stays in memory, in case it is wanted again at once
GRACE_SECS = 3  # how long a tool that is changing the world may go on once the runtime is told to stop


class Engine:
    def __init__(
        self,
        home: Home,
        environ: Mapping[str, str],
        config_file: ConfigFile,
        *,
        attended: bool,
        tools: Sequence[Callable[..., object]] = (),
        models: Models | None = None,
    ) -> None:
        self.home, self.environ, self.config_file, self.attended = home, environ, config_file, attended
        self.toolbox = Toolbox(home, environ, tools)
        self.tool_slots = ToolSlots()
        self.config = self.read_config()
        self.watchers = Watchers()
        self.journal = self._open_journal()
        self.provider_scripts = ProviderScripts(home, environ, is_secret)
        self.providers = Providers(home, environ, self.provider_scripts.find)
        self.models: Models = models or RealModels(self.providers)
        self.effects = Effects()
        self.plans = Plans(self.journal.stored, self.toolbox.call, self._open_kits())
        self.blueprints = Blueprints(self)
        self.exporter = self._open_exporter()
        self.steering = Steering(self)
        self.live: dict[str, Run] = {}
        self.answer_checks: dict[str, Callable[[str], str | None]] = {}  # by run: the host program's own
        self.closing = False
        self._looked_at = time.time()
        self._orders: deque[tuple[str, Order]] = deque()
        self._trees: dict[str, Tree] = {}
        self._guards: WeakValueDictionary[tuple[object, ...], Guard] = WeakValueDictionary()
        self._loop = asyncio.get_running_loop()

    # What a cluster replaces

    def _open_journal(self) -> Journal:
        return SqliteJournal(self.home.database, self.watchers.committed, self._fenced)

    def _open_exporter(self) -> Exports:
        return Exporter(self)

    def _open_kits(self) -> Kits:
        return Kits()

    def _new_tree(self, root: str) -> Tree:
        return Tree()

    def peek(self, run_id: str) -> State:
        """A run's state, only to be read."""
        return self.open(run_id).state

    def tell(self, sender: Run, run_id: str, order: Order) -> None:
        """Give an order to another run of a tree. Those that follow from it wait their turn, however deep the tree."""
        self._orders.append((run_id, order))
        if len(self._orders) > 1:
            return
        try:
            while self._orders:
                run_id, order = self._orders[0]
                self.steering.obey(self.open(run_id), order)
                self._orders.popleft()
        finally:
            self._orders.clear()

    def order(self, run_id: str, order: Order, sender: Run | None = None) -> Awaitable[None]:
        """Give an order now. The awaitable ends once it has been obeyed and, if a person gave it, is on disk."""
        self.steering.obey(self.open(run_id), order)
        return asyncio.sleep(0) if sender else self.exporter.flush()

    # Settings

    def read_config(self) -> Config:
        self.config = self.config_file.current()
        self.tool_slots.configure(self.config.limits)
        return self.config

    @property
    def agent_folders(self) -> list[Path]:
        return self.home.agent_directories(self.config.agent_paths)

    def plan_of(self, sources: Sources) -> Plan:
        return self.plans.of(sources, self.journal.put_blob)

    def guard(self, blueprint: Blueprint, launch: e.Launch) -> Guard:
        # A guard keeps its blueprint and config alive, so their ids stand for them for as long as it is cached.
        key = id(blueprint), id(self.config), launch.workdir, launch.yolo, launch.allow, *launch.ceiling.items()
        key += launch.sandbox, launch.tracks_taint
        if launch.yolo_profile or (guard := self._guards.get(key)) is None:
            ceiling = launch.ceiling
            guard = Guard(
                blueprint,
                self.config,
                self.home,
                self.config.variables(self.environ),
                workdir=launch.workdir,
                yolo=launch.yolo,
                profile=launch.yolo_profile,
                allow=launch.allow,
                ceiling=lambda tool: ceiling.get(tool, "allow"),
                outer=launch.sandbox or HOST,
                tracks_taint=launch.tracks_taint,
                trusted=self.toolbox.functions,
            )
            if not (launch.yolo_profile or guard.taint):  # their files are read afresh for each run
                self._guards[key] = guard
        return guard

    def renew_guard(self, run: Run) -> None:
        self.read_config()
        plan = run.state.plan
        try:
            run.guard = self.guard(plan.blueprint, run.state.launch).replacing(plan.sources.found.replaced)
        except LeviathError as error:
            if not hasattr(run, "guard"):
                run.pause_for("broken_settings", str(error))
                return
            run.emit(e.Warned(f"the earlier permissions stay in force, because {error}"))
        run.guard_is_fresh = True

    # In and out of memory

    def create(self, spawned: e.Spawned, plan: Plan, guard: Guard, *opening: e.Event) -> Run:
        """Should an event fail to apply, there is no run."""
        launch, state = spawned.launch, State.of(spawned, plan)
        lines = [folded(state, event) for event in (spawned, *opening)]
        self.plan_of(plan.sources)  # committed with the run, so that no deletion comes between them
        tree = self._trees[launch.root] = self._trees.get(launch.root) or self._new_tree(launch.root)
        tree.add(Member(spawned.run_id, launch.parent, launch.max_cost_usd))
        run = self._admit(state, tree, epoch=0)
        run.guard, run.guard_is_fresh = guard, True
        self.exporter.take_on(run, 0)
        self.journal.append(run.pen, b"\n".join(lines))
        self.journal.renew_headline(run.pen)
        return run

    def adopt(self, root: str, *, force: bool = False) -> None:
        """Take over a tree whose owner is dead or, with `force`, alive, and set its runs going again."""
        self.journal.claim(root, force=force)
        runs, rows = [], self.journal.stored.tree(root)
        for row in rows:
            if (held := self.live.get(row.id)) and held.pen.epoch != row.epoch:
                self._fenced(held.pen)  # another process had the tree for a moment, unnoticed
        for row in rows:
            if row.finished_at is None or row.exported < row.length:
                try:
                    runs.append(self.open(row.id))
                except Exception as error:
                    log.exception("run %s cannot be reloaded", row.id)
                    self._give_up(row, f"it could not be reloaded: {error}")
        for run in runs:
            if run.state.can_step:
                run.emit(e.Recovered())
            self.wake(run)

    def open(self, run_id: str) -> Run:
        """The run, in memory and ours."""
        if run := self.live.get(run_id):
            return run
        stored = self.journal.stored
        row = stored.row(run_id)
        if row.owner != self.journal.owner:
            self.adopt(row.root)
            return self.open(run_id)
        state = fold.fold(e.decode(stored.lines(run_id)), self.plans)
        run = self._admit(state, self._trees.get(row.root) or self._read_tree(row.root), row.epoch)
        run.tree.set_spend(run_id, state.tally.cost_priced_usd)
        self.exporter.take_on(run, row.exported)
        self.release(run, after=PARKED_SECS)
        return run

    def _give_up(self, row: Row, error: str) -> None:
        """Mark as failed a run that cannot be folded. Its events stay as they are."""
        record = structs.replace(read_record(row.record), status="error", error=error, waiting_on=None)
        self.exporter.replace_record(structs.replace(row, finished_at=time.time(), question=None), record)
        self.journal.mark_exported(row.id, row.length)
        if not record.parent_run_id:
            return
        with suppress(Exception):  # its parent may be past reading too
            parent = self.open(record.parent_run_id)
            if row.id in parent.state.running_children:
                parent.tree.members[row.id].is_finished = True
                parent.emit(e.ChildEnded(row.id, "error", error, None))

    def _read_tree(self, root: str) -> Tree:
        tree = self._trees[root] = Tree()
        for row in self.journal.stored.tree(root):
            tree.take_in(read_record(row.record), row.finished_at is not None)
        tree.checked_usd = tree.members[root].spent_usd
        return tree

    def _admit(self, state: State, tree: Tree, epoch: int) -> Run:
        run = self.live[state.id] = Run(self, state, tree, epoch)
        tree.in_memory += 1
        tree.set_written(state.id, state.written)
        return run

    def release(self, run: Run, after: float | None = None) -> None:
        """Let a run leave memory, if it is at rest and all of it is on disk."""
        if run.timer:
            run.timer.cancel()
        if self._is_busy(run):
            return
        if after is None:
            after = 0 if run.state.finish else PARKED_SECS
        run.timer = self._loop.call_later(after, self._unload, run)

    def _unload(self, run: Run) -> None:
        if run.sandboxes.has_container and not (run.state.finish or run.state.pause):
            return  # it waits for a person or a child, and will want its container as it left it
        if not self._is_busy(run):
            self.forget(run)

    def _is_busy(self, run: Run) -> bool:
        return bool(run.driver or run.titler) or self.exporter.is_behind(run)

    def forget(self, run: Run) -> None:
        if self.live.get(run.state.id) is run:
            del self.live[run.state.id]
            self._let_go_of_tree(run.state.launch.root)
        self.exporter.drop(run)
        run.retire()

    def _let_go_of_tree(self, root: str) -> None:
        self._trees[root].in_memory -= 1
        if not self._trees[root].in_memory:
            del self._trees[root]

    def notice_takeovers(self) -> None:
        """Drop what `lev cancel --force` took, without waiting for an append to be refused."""
        since = self._looked_at - BUSY_SECS
        self._looked_at = time.time()
        for run_id in self.journal.stored.finished_by_others(self.journal.owner, since) if self.live else ():
            if run := self.live.get(run_id):
                self._fenced(run.pen)

    def _fenced(self, pen: Pen) -> None:
        if not (held := self.live.get(pen.run_id)) or held.pen is not pen:
            return  # its tree has been dropped already, and perhaps taken back since
        log.warning("run %s was taken over by another process", pen.run_id)
        for run in [run for run in self.live.values() if run.pen.root == pen.root]:
            run.stop()
            self.toolbox.servers.release(run.state.id, self.config)
            self.forget(run)

    # Driving

    def wake(self, run: Run) -> None:
        """See that the run goes on, if it can."""
        if self.closing or run.driver:
            return
        if run.state.can_step:
            self.toolbox.hold_servers(run)
            run.driver = self._loop.create_task(drive(run), name=run.state.id)
            run.driver.add_done_callback(lambda _: self._rested(run))
            if not run.titler and titles.is_wanted(run.state):
                run.titler = self._loop.create_task(titles.give_title(run))
                run.titler.add_done_callback(lambda _: self._titled(run))
        else:
            self.steering.await_answer(run)
            self.exporter.settle(run)

    def _rested(self, run: Run) -> None:
        run.driver = None
        if self.live.get(run.state.id) is run:
            self.wake(run)  # it may have been resumed while its cancelled driver was unwinding

    def _titled(self, run: Run) -> None:
        run.titler = None
        self.release(run)

    async def close(self) -> None:
        """Unfinished runs stay so in the journal, for the next owner."""
        self.closing = True
        runs = list(self.live.values())
        working = [run.driver for run in runs if run.driver and run.state.is_changing_world]
        if working:
            await asyncio.wait(working, timeout=GRACE_SECS)
        self.steering.close()
        tasks = [task for run in runs for task in (run.driver, run.titler) if task]
        for run in runs:
            run.stop()
        await asyncio.gather(*tasks, return_exceptions=True)
        for run in runs:
            run.sandboxes.close()
        await self.providers.close()
        await self.toolbox.servers.close()
        await self.exporter.close()
        self.watchers.close()
        try:
            await self.journal.close()
        except JournalError as error:
            log.error("the last events were not saved: %s", error)
