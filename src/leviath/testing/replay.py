"""Driving a run again from its journal. No model is called, no tool is run, and the journal is only read.

Each run of a tree is replayed on its own: what it heard from its parent and its children is in its own journal.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

from msgspec import Struct, structs

from leviath.blueprint.load import Loaded
from leviath.blueprint.model import Blueprint, Stage
from leviath.blueprint.seeds import LiteralSeed
from leviath.config.load import ConfigFile
from leviath.config.model import Config
from leviath.context.changes import Change, Seed
from leviath.errors import LeviathError
from leviath.guard.decide import Guard
from leviath.paths import Home
from leviath.providers.contract import Model, Reply, Request
from leviath.runs import events as e
from leviath.runs.effects import Effects
from leviath.runs.engine import Engine
from leviath.runs.fold import opening
from leviath.runs.history import History
from leviath.runs.live import Run
from leviath.runs.plan import Plan, Plans
from leviath.runs.planning import script_texts
from leviath.runs.state import State
from leviath.runs.steering import Steering
from leviath.runs.toolbox import Toolbox
from leviath.testing.differences import Difference
from leviath.testing.model import ScriptedModel, offline
from leviath.testing.playback import Ended, Playback
from leviath.testing.scratch import Scratch, scratch
from leviath.testing.tape import Tape
from leviath.tools.found import Found

_LIMITS = {"max_run_iterations": 0}  # a pause at the limit is on the tape


class Replayed(Struct, frozen=True):
    events: dict[str, list[e.Event]]  # by run, parents first
    difference: Difference | None  # the first; nothing is replayed past it

    @property
    def turns(self) -> int:
        return sum(isinstance(event, e.Replied) for events in self.events.values() for event in events)

    def __repr__(self) -> str:
        """Brief, since `asyncio.run` makes one of whatever it returns."""
        return f"Replayed(runs={len(self.events)}, difference={self.difference!r})"


async def replay(home: Home, run_id: str, blueprint: Path | None = None) -> Replayed:
    """With `blueprint`, that takes the place of the run's own, there and in the sub-agents that shared it."""
    with closing(History(home, run_id)) as history, scratch(limits=_LIMITS) as place:
        engine = _Engine(home, history, place)
        try:
            edited = engine.blueprints.load(blueprint) if blueprint else None
            return await engine.replay(history.resolve(run_id), edited)
        finally:
            await engine.close()


def _played(run: Run) -> Playback:
    assert isinstance(run, Playback)
    return run


class _Models(ScriptedModel):
    async def ask(
        self, run: Run, kind: e.CallKind, model: Model, request: Request, admit: Callable[[], None], has_next: bool
    ) -> Reply:
        return _played(run).answer(kind, model, request)


class _Guard(Guard):
    """What the taint gate held is on the tape, and depended on settings that may have changed."""

    def gates(self, stage: Stage) -> bool:
        return False


class _Toolbox(Toolbox):
    run: Playback

    async def scan(self, found: Found, blueprint: Blueprint, directory: Path, launch: e.Launch) -> Found:
        while isinstance(self.run.tape.next, e.Replanned):
            self.run.hand()
        return self.run.state.plan.sources.found


class _Steering(Steering):
    """Each run of a tree is replayed alone, so nothing here reaches its relatives."""

    def end(self, run: Run, finished: e.Finished) -> None:
        if not run.state.finish:
            run.emit(finished)

    def cancel(self, run: Run) -> None:
        self.end(run, e.Finished("cancelled"))

    def charge(self, run: Run) -> None:
        pass


class _Engine(Engine):
    """It holds one run at a time, with no tree around it."""

    toolbox: _Toolbox

    def __init__(self, home: Home, history: History, place: Scratch) -> None:
        config = ConfigFile(place.home, place.environ)
        super().__init__(place.home, place.environ, config, attended=True, models=_Models())
        self._history, self._workdir, self._finder = history, str(place.workdir), Toolbox(home, {}, ())
        self.toolbox = _Toolbox(place.home, {}, ())
        self.effects = Effects(
            judge=lambda run, index, tool, *_: _played(run).judge(index, tool),
            perform=lambda run, *call: _played(run).perform(*call),
            start_worker=lambda run, *item: _played(run).start_worker(*item),
            refresh_seeds=lambda run, tools: _played(run).refresh_seeds(tools),
        )
        self.steering = _Steering(self)

    async def replay(self, root: str, edited: Loaded | None) -> Replayed:
        pending, replayed, own_path = [root], {}, None
        for run_id in pending:
            events = list(self._history.events(run_id))
            spawned = opening(iter(events))
            plan = self._history.plans.get(spawned.plan)
            own_path = own_path or plan.sources.path
            run = await self._playback(events, spawned, plan, edited if plan.sources.path == own_path else None)
            replayed[run_id] = run.events
            try:
                _begin(run, plan)
                await run.play()
            except Ended as ended:
                if ended.difference:
                    return Replayed(replayed, ended.difference)
            except LookupError as error:
                raise LeviathError(f"what run {run_id} did does not fit this blueprint, which lacks {error}") from None
            pending += self._history.record(run_id).children
        return Replayed(replayed, None)

    async def _playback(
        self, events: list[e.Event], spawned: e.Spawned, first: Plan, edited: Loaded | None
    ) -> Playback:
        launch = structs.replace(spawned.launch, workdir=self._workdir)  # the real one may be gone
        changes = await self._changes(first, edited, launch) if edited else {}
        plans = Plans(self.journal.stored, self.toolbox.call)

        def replan(sha256: str) -> Plan:
            sources = self._history.plans.get(sha256).sources
            found = {} if sha256 == spawned.plan else {"found": sources.found}
            return plans.of(structs.replace(sources, **changes | found), self.journal.put_blob)

        state = State.of(structs.replace(spawned, launch=launch), replan(spawned.plan))
        run = self.toolbox.run = Playback(
            self, state, State.of(spawned, first), Tape(events), replan, self._history.blob
        )
        run.guard = _Guard(state.plan.blueprint, self.config, self.home, self.environ, workdir=self._workdir)
        run.guard_is_fresh = True
        return run

    async def _changes(self, first: Plan, edited: Loaded, launch: e.Launch) -> dict[str, Any]:
        """The fields of `Sources` that the edited blueprint sets."""
        sources = first.sources
        stages = {name: _models(first, stage, self.config, launch) for name, stage in edited.blueprint.stages.items()}
        return {
            "path": str(edited.path),
            "text": edited.text,
            "digest": edited.digest,
            "scripts": script_texts(edited),
            "models": structs.replace(sources.models, stages=stages),
            "found": await self._finder.scan(sources.found, edited.blueprint, edited.directory, launch),
        }


def _models(first: Plan, stage: Stage, config: Config, launch: e.Launch) -> tuple[Model, ...]:
    """Those that the run had for the stage, or for another that names the same ones."""
    for other in (first.blueprint.stages.get(stage.name), *first.blueprint.stages.values()):
        if other and (launch.model_override or other.model.models == stage.model.models):
            return first.sources.models.stages[other.name]
    return (offline(stage.model.models, config),)


def _begin(run: Playback, first: Plan) -> None:
    """Hand the run its start: its seeds and first stage or, if it is a fork, all that it was forked with."""
    tape, blueprint = run.tape, run.state.plan.blueprint
    if forks := [position for position, event in enumerate(tape.events) if isinstance(event, e.Forked)]:
        while tape.position <= forks[-1] or isinstance(tape.next, e.Titled | e.Said | e.Rebased):
            run.hand()
        return
    while not isinstance(event := tape.next, e.StageEntered):
        assert event
        run.skip()
        if isinstance(event, e.Changed) and event.source == "seeds":
            changes = _seeds(event, first.blueprint, blueprint)
            event = structs.replace(event, changes=tuple(it for it in changes if run.state.window.has(it.region)))
        run.take(event)
    if not run.state.launch.is_stage_worker and blueprint.entry != event.stage:
        lines = f"-enters stage '{event.stage}'", f"+enters stage '{blueprint.entry}'"
        raise Ended(Difference(run.state.id, 0, blueprint.entry, "route", lines))
    run.hand()


def _seeds(recorded: e.Changed, old: Blueprint, new: Blueprint) -> Iterator[Change]:
    """The recorded seeds, but for literal ones, which are read from the blueprint."""
    before, after = ({r.name: r.seed for r in it.context.regions.values()} for it in (old, new))
    edited = {name: seed for name, seed in after.items() if seed != before.get(name)}
    literal = {name: seed.literal for name, seed in edited.items() if isinstance(seed, LiteralSeed)}
    for change in recorded.changes:
        if isinstance(change, Seed) and change.region in literal:
            yield Seed(change.region, literal.pop(change.region))
        elif not isinstance(change, Seed) or edited.get(change.region, True):
            yield change
    yield from (Seed(name, text) for name, text in literal.items())
