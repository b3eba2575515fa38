"""A fork: a new run whose journal starts as a copy of the first part of another's. It needs its source no further."""

from __future__ import annotations

import time
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct, structs

from leviath.blueprint.locate import locate
from leviath.context.window import Rebase
from leviath.errors import LeviathError, did_you_mean
from leviath.runs import events as e
from leviath.runs import fold, spawning
from leviath.runs.history import read_record
from leviath.runs.plan import Plan
from leviath.runs.planning import advice, make_plan, priced
from leviath.runs.records import Started
from leviath.runs.state import State

if TYPE_CHECKING:
    from leviath.runs.engine import Engine

FILES_STAY = "the workdir's files are not rewound: the fork finds them as they are now"
# These come between a turn's start and its reply, and the fork's own turn makes them again if it must.
_PRELIMINARY = (e.Rebased, e.Overflowed, e.FailedOver, e.Paused, e.Resumed, e.Recovered, e.Heartbeat, e.Titled)
_OF_THE_OLD_PLAN = (e.Replanned, e.FailedOver)


class Wanted(Struct, frozen=True):
    source: str
    at: int | str | None
    model: str | None
    blueprint: str | None
    message: str | None
    max_cost_usd: float | None


async def fork(engine: Engine, wanted: Wanted, new_id: str | None = None) -> Started:
    """All that can refuse the fork comes first; then it is journaled in one stroke."""
    run_id, at, model, blueprint, message, max_cost_usd = structs.astuple(wanted)
    stored = engine.journal.stored
    events = list(e.decode(stored.lines(run_id)))
    length, whole = _cut(engine, events, at)
    spawned, *kept = events[:length]
    assert isinstance(spawned, e.Spawned)
    cap = max_cost_usd or whole.max_cost_usd or read_record(stored.row(whole.launch.root).record).max_cost_usd
    path = locate(blueprint, cwd=Path(whole.launch.workdir), search=engine.agent_folders) if blueprint else None
    new_id = new_id or spawning.new_id(path or Path(whole.plan.sources.path))
    launch = structs.replace(
        whole.launch,
        root=new_id,
        callback_url=None,
        callback_key=None,
        parent=None,
        depth=0,
        max_child_depth=whole.launch.max_child_depth - whole.launch.depth,
        attended=engine.attended,
        model_override=model or whole.launch.model_override,
        max_cost_usd=cap,
        metadata={**whole.launch.metadata, "forked_from": run_id},
    )
    spawning.check_workdir(launch.workdir)
    plan, is_replanned = engine.plans.get(spawned.plan), bool(model or blueprint)
    if is_replanned:
        plan = await _replanned(engine, whole.plan, launch, path)
        kept = [event for event in kept if not isinstance(event, _OF_THE_OLD_PLAN)]
    elif cap:
        priced(plan.sources.models)
    spawned, kept = e.Spawned(new_id, plan.sha256, launch, plan.sources.kit), list(_inherited(kept, run_id, new_id))
    guard = engine.guard(plan.blueprint, launch).replacing(plan.sources.found.replaced)
    named = [spawned.kit, *(event.part.sha256 for event in kept if isinstance(event, e.Stored))]
    blobs = [*map(engine.journal.blob, {*filter(None, named)})]
    try:
        run = engine.create(spawned, plan, guard, *kept)
    except (LookupError, LeviathError) as error:
        remedy = "fork at an earlier turn, or keep the stages, edges and regions that it used"
        raise LeviathError(f"what the run had done does not fit this blueprint ({error}): {remedy}") from None
    for blob in blobs:  # its source may be being deleted
        engine.journal.put_blob(blob)

    left_behind = ", ".join(sorted(run.state.running_children))
    run.emit(e.Forked(run_id, run.state.iterations + 1))
    if whole.title and not run.state.title:
        run.emit(whole.title)
    if left_behind:
        run.emit(e.Said(e.note(f"These agents are out of your reach now, and will not report: {left_behind}")))
    if is_replanned:
        run.emit(e.Rebased(Rebase("the fork has another model or blueprint", run.state.window.prompt_tokens)))
    if message:
        run.emit(e.Messaged(message))
    engine.wake(run)
    warnings = (FILES_STAY, *(advice(plan) if is_replanned else ()))
    return Started(new_id, plan.sources.path, launch.workdir, launch.yolo, warnings)


def _cut(engine: Engine, events: list[e.Event], at: int | str | None) -> tuple[int, State]:
    """How many events the fork keeps, and the source as it stands."""
    turns: dict[int | str, int] = {}  # by a turn's number, and by stage for the first turn there
    settled, failed_at = 0, None
    for position, (event, state) in enumerate(fold.replay(events, engine.plans)):
        fails = isinstance(event, e.StageEnded) and event.kind == "error"
        if isinstance(event, e.Billed) and event.kind == "stage":
            turns[state.iterations + 1] = settled
            turns.setdefault(state.stage.name, settled)
        elif isinstance(event, e.StageEntered):
            failed_at = None
        elif fails or (isinstance(event, e.Finished) and event.status == "error" and not state.batch):
            failed_at = failed_at or settled
        if not _is_preliminary(event):
            settled = position + 1
    # A turn that has been begun and has had no reply, because the call failed or is still being made.
    if not state.batch and (not state.visit.ending or state.status == "error"):
        unfinished = failed_at or settled - isinstance(events[settled - 1], e.Finished)
        turns.setdefault(state.iterations + 1, unfinished)
        turns.setdefault(state.stage.name, unfinished)
    last = max((turn for turn in turns if isinstance(turn, int)), default=0)
    at = int(at) if isinstance(at, str) and at not in turns and at.isdecimal() and len(at) < 10 else at
    if length := turns.get(last if at is None else at):
        return length, state
    stages = [stage for stage in turns if isinstance(stage, str)]
    choices = f"give a turn from 1 to {last}, or one of these stages: {', '.join(stages)}"
    raise LeviathError(f"run {state.id} has no turn or stage '{at}'{did_you_mean(str(at), stages)}: {choices}")


def _is_preliminary(event: e.Event) -> bool:
    if isinstance(event, e.Billed):
        return event.kind == "title"
    return event.source == "before_inference" if isinstance(event, e.Changed) else isinstance(event, _PRELIMINARY)


async def _replanned(engine: Engine, old: Plan, launch: e.Launch, blueprint: Path | None) -> Plan:
    is_capped, config = launch.max_cost_usd is not None, engine.read_config()
    if blueprint:
        loaded = engine.blueprints.load(blueprint)
        guard = engine.guard(loaded.blueprint, launch)
        return await make_plan(engine, loaded, launch, guard, old.sources.output_request, is_capped=is_capped)
    models = await engine.models.choose(old.blueprint, config, launch.model_override)
    return engine.plan_of(structs.replace(old.sources, models=priced(models) if is_capped else models))


def _inherited(events: list[e.Event], source: str, fork_id: str) -> Iterator[e.Event]:
    """The events as the fork's own. What they cost was the source's to pay."""
    for event in events:
        match event:
            case e.Billed(usage=usage):
                yield structs.replace(event, usage=structs.replace(usage, cost_usd=0.0), started_at=time.time())
            case e.Asked(question):
                own = structs.replace(question, id=question.id.replace(source, fork_id), agent_id=fork_id)
                yield structs.replace(event, question=own)
            case e.Resumed():
                yield e.Resumed()
            case e.Heartbeat() | e.SpendPassed():
                pass
            case _:
                yield event
