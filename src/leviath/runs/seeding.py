"""Filling regions from their seeds: all of them at spawn, and some tool seeds again on entering each stage."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable, Collection, Mapping
from functools import cached_property
from typing import Any, NamedTuple

from msgspec import structs

from leviath.blueprint.model import Blueprint, Region
from leviath.blueprint.seeds import CallerSeed, CommandSeed, SeedCall, ToolSeed
from leviath.context import tools as context_tools
from leviath.context.changes import Append, Change, Replace, Seed
from leviath.context.messages import NO_EFFECT
from leviath.errors import LeviathError, did_you_mean
from leviath.guard import names
from leviath.guard.decide import Allow, Ask, Deny, Verdict
from leviath.runs import about, fold, people
from leviath.runs import events as e
from leviath.runs.live import Run
from leviath.runs.plan import Plan
from leviath.runs.state import State
from leviath.store.journal import JournalError
from leviath.tools.catalog import Tool, parse
from leviath.tools.scene import Scene
from leviath.tools.seeds import Sources, Yield

REFRESH = "refresh"  # the source of the event that ends a refresh. Those before it add a region's name
_NO_APPROVAL = Deny('[denied] A seed cannot ask for approval as the run starts; it needs the policy "allow".')

Judge = Callable[[int, str, Any, int], Verdict]  # from a call's place, its tool, its arguments and the bytes written


class Draft:
    """A run that has yet to be journaled, as its seeds have left it so far."""

    def __init__(self, spawned: e.Spawned, plan: Plan, stage: str, scene: Scene) -> None:
        self.launch, self.scene = spawned.launch, scene
        self.changes: list[Change] = []
        self.written = 0
        self._opening = spawned, plan, stage

    @cached_property
    def state(self) -> State:
        """Only a tool seed needs it."""
        spawned, plan, stage = self._opening
        state = State.of(spawned, plan)
        for event in (e.Changed("seeds", tuple(self.changes)), e.StageEntered(stage, at=time.time())):
            fold.apply(state, event)
        return state

    def emit(self, event: e.Changed) -> None:
        self.changes += event.changes
        self.written += event.written
        if "state" in vars(self):
            fold.apply(self.state, event)


class Seeds(NamedTuple):
    changes: tuple[Change, ...]
    written: int
    warnings: tuple[str, ...]


async def resolve(
    blueprint: Blueprint,
    draft: Draft,
    *,
    inputs: Mapping[str, str],
    inherited: Mapping[str, str] | None,
    attached: Collection[str],
    tools: Mapping[str, Tool],
) -> Seeds:
    """Fill the global regions, in order. Raises LeviathError if the run must not start.

    `inherited` is given for a fan-out worker. It excuses required caller values and stands in for command seeds.
    `attached` names the regions that are given a file, which counts as a value.
    """
    launch, scene, guard = draft.launch, draft.scene, draft.scene.guard
    values = {"task": launch.task, **inputs}
    _check_caller(blueprint, values, excused=attached if inherited is None else blueprint.context.regions)
    sources, warnings = Sources(scene, launch.task, run_commands=not launch.no_seed_commands), []

    def judge(_: int, tool: str, arguments: Any, written: int) -> Verdict:
        verdict = guard.decide(scene.stage, tool, arguments, frozenset(), written)
        return verdict if guard.policy(scene.stage, tool) == "allow" or isinstance(verdict, Deny) else _NO_APPROVAL

    for region in blueprint.context.regions.values():
        name, seed = region.name, region.seed
        if seed is None:
            continue
        is_excused = name in attached or not region.required
        if isinstance(seed, CallerSeed):
            found, is_excused = Yield(values.get(seed.key, "")), True
        elif isinstance(seed, CommandSeed) and inherited is not None:
            found, is_excused = Yield(inherited.get(name, "")), True
        elif isinstance(seed, ToolSeed):
            so_far = structs.replace(scene, written=scene.written + draft.written)
            found = await _call_tools(draft, "seeds", seed, so_far, tools, judge)
        else:
            try:
                found = await sources.fetch(seed)
            except LeviathError as error:
                raise LeviathError(f"the seed of region '{name}' failed: {error}") from None
        draft.emit(e.Changed("seeds", _filled(draft, draft.scene, region, found)))
        is_filled = bool(found.text.strip() or (isinstance(seed, ToolSeed) and draft.state.window.entries(name)))
        if not is_excused and (found.faults or not is_filled):
            raise _missing(region, "; ".join(found.faults) or "its seed is blank")
        if found.faults:
            warnings.append(_shortfall(name, found, "starts empty"))
    return Seeds(tuple(draft.changes), draft.written, (*warnings, *sources.cuts))


def _check_caller(blueprint: Blueprint, values: Mapping[str, str], *, excused: Collection[str]) -> None:
    """Done before any seed runs, so that a refused run has had no effect."""
    inputs = blueprint.inputs
    keys = [given.key for given in inputs]
    for key in values.keys() - {"task", *keys}:
        takes = ", ".join(f"--{key}" for key in dict.fromkeys(keys)) or "none"
        raise LeviathError(f"this agent has no input '{key}'{did_you_mean(key, keys)}; it takes: {takes}")
    if values["task"].strip() and "task" not in keys:
        raise LeviathError('this agent takes no task: leave it out, or give a region seed = "task_input"')
    for given in inputs:
        if given.required and given.region not in excused and not values.get(given.key, "").strip():
            raise _missing(blueprint.context.regions[given.region], f"give it with --{given.key}")


def _missing(region: Region, reason: str) -> LeviathError:
    message = (region.required_message or "").replace("{region}", region.name)
    refusal = f"region '{region.name}' is required: {reason}"
    return LeviathError(f"{message} ({refusal})" if message else refusal)


def _shortfall(region: str, found: Yield, if_blank: str) -> str:
    state = "lacks part of its seed" if found.text.strip() else if_blank
    return f"region '{region}' {state}: {'; '.join(found.faults[:5])}"


async def refresh(run: Run, tools: Mapping[str, Tool]) -> None:
    """Goes as far as it can. It is called again after a person's answer, and does no region twice."""
    state = run.state
    for region in state.plan.blueprint.context.regions.values():
        seed, source = region.seed, f"{REFRESH} {region.name}"
        if isinstance(seed, ToolSeed) and seed.refresh == "each_stage" and source not in state.visit.done:
            await _refresh_region(run, region, seed, source, tools)
            if not state.can_step:
                return
    run.emit(e.Changed(REFRESH))


async def _refresh_region(run: Run, region: Region, seed: ToolSeed, source: str, tools: Mapping[str, Tool]) -> None:
    state = run.state
    scene = structs.replace(run.scene(""), shelf=None)

    def judge(place: int, tool: str, arguments: Any, written: int) -> Verdict:
        verdict = run.guard.decide(state.stage, tool, arguments, state.grants | state.stage_grants, written)
        answer = state.visit.seed_answers.get((region.name, place))
        if answer is None or isinstance(verdict, Deny):
            return verdict
        return Allow() if answer.approved else Deny(people.denial(tool, answer))

    changes_world = False
    for place, call in enumerate(seed.calls):
        verdict, _ = await _judged(place, call, tools, judge, scene.written)
        if not state.can_step:
            return
        if isinstance(verdict, Ask):
            verdict = structs.replace(verdict, prompt=f"{verdict.prompt} It refreshes the region '{region.name}'.")
            question = people.approval(run, call.name, call.args, verdict)
            run.emit(e.Asked(question, keys=verdict.keys, seed=(region.name, place)))
            return
        changes_world |= isinstance(verdict, Allow) and tools[call.name].changes_world
    if changes_world:
        run.emit(e.Changed(source))  # on disk first, so that no crash makes the calls twice
        try:
            await run.engine.journal.sync()
        except JournalError as error:
            run.pause_for("journal_unwritable", str(error))
            return
    found = await _call_tools(run, source, seed, scene, tools, judge)
    run.emit(e.Changed(source, _filled(run, scene, region, found)))
    if found.faults:
        run.emit(e.Warned(_shortfall(region.name, found, "was not refreshed")))


def _filled(run: Run | Draft, scene: Scene, region: Region, found: Yield) -> tuple[Seed, ...]:
    if not found.text.strip():
        return ()
    taint, seed = scene.guard.seed_taint(region.name), region.seed
    if isinstance(seed, ToolSeed) and any(call.name in names.CONTEXT for call in seed.calls):
        taint = max(taint, run.state.window.taint)
    return (Seed(region.name, found.text, max(taint, run.launch.taint) if isinstance(run, Draft) else taint),)


async def _judged(
    place: int, call: SeedCall, tools: Mapping[str, Tool], judge: Judge, written: int
) -> tuple[Verdict, Any]:
    """The verdict on a call, and its arguments as the tool takes them."""
    tool = tools.get(call.name)
    if tool is None or not (tool.run or tool.name in (names.RUNTIME_INFO, *names.CONTEXT)):
        return Deny("[unavailable] A seed cannot call this tool."), None
    arguments = parse(tool, call.args)
    if isinstance(arguments, str):
        return Deny(arguments), None
    return await asyncio.to_thread(judge, place, tool.name, arguments, written), arguments


async def _call_tools(
    run: Run | Draft, source: str, seed: ToolSeed, scene: Scene, tools: Mapping[str, Tool], judge: Judge
) -> Yield:
    """A call that writes to a region adds no text: it may have been meant for the seed's own."""
    sections, faults, state = [], [], run.state
    for place, call in enumerate(seed.calls):
        verdict, arguments = await _judged(place, call, tools, judge, scene.written)
        if not isinstance(verdict, Allow):
            result = verdict.text if isinstance(verdict, Deny) else f"[denied] {call.name} needs a person's approval."
        elif perform := tools[call.name].run:
            outcome = await perform(arguments, scene)
            result, scene = outcome.text, structs.replace(scene, written=scene.written + outcome.written)
            if outcome.written:
                run.emit(e.Changed(source, written=outcome.written))
        elif call.name == names.RUNTIME_INFO:
            result = about.described(state)
        else:
            result, changes = context_tools.perform(state.window, arguments)
            if changes:
                run.emit(e.Changed(source, tuple(map(_not_the_models, changes))))
                continue
        if result.startswith(NO_EFFECT):
            faults.append(f"{call.name} gave {result[:200]}")
        elif result.strip():
            sections.append(f"--- {call.name} ---\n{result}")
    return Yield("\n\n".join(sections), tuple(faults))


def _not_the_models(change: Change) -> Change:
    return structs.replace(change, own=False) if isinstance(change, Append | Replace) else change
