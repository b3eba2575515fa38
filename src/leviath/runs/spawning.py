"""Starting a run. All that can refuse it comes first; then it is journaled in one stroke."""

from __future__ import annotations

import asyncio
import math
import os
import re
import time
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct, structs

from leviath.blueprint.load import Loaded
from leviath.blueprint.locate import BUNDLED, locate
from leviath.blueprint.model import Blueprint
from leviath.blueprint.seeds import CommandSeed
from leviath.config.idle import idle_guards
from leviath.context.changes import Change
from leviath.context.handoff import mapped
from leviath.errors import LeviathError, did_you_mean
from leviath.guard.decide import Guard
from leviath.lint.dependencies import require_met
from leviath.runs import attachments, webhook_secret
from leviath.runs import events as e
from leviath.runs.live import Run
from leviath.runs.plan import Plan
from leviath.runs.planning import advice, make_plan
from leviath.runs.records import OutputRequest, SpawnRequest, Started
from leviath.runs.seeding import Draft, Seeds
from leviath.settings import canonical_tool
from leviath.tomlfile import depth_of
from leviath.tools.sandboxes import Sandboxes
from leviath.tools.scene import Scene

if TYPE_CHECKING:
    from leviath.runs.engine import Engine

DEFAULT_DEPTH = 3
MAX_INPUT_BYTES = 16 * 1024 * 1024
MAX_SETTINGS_CHARS = 1024 * 1024
MAX_SCHEMA_DEPTH = 200
MAX_ALLOWED = 1_000


class _Ready(Struct, frozen=True):
    plan: Plan
    launch: e.Launch
    guard: Guard
    stage: str
    seeds: Seeds
    warnings: tuple[str, ...]
    sandboxes: Sandboxes
    attached: list[attachments.Accepted]


async def spawn_root(
    engine: Engine, request: SpawnRequest, run_id: str | None = None, offers: Sequence[attachments.Offer] = ()
) -> Started:
    """On a cluster, the machine that took the request has chosen the id, and read the attachments as `offers`."""
    config = engine.read_config()
    workdir = os.path.abspath(os.path.join(request.cwd, request.workdir))
    _check(request, workdir)
    loaded = blueprint_of(engine, request)
    if loaded.blueprint.accepts_task and not (request.task.strip() or request.inputs or request.attachments or offers):
        raise LeviathError("this agent needs a task, and none was given")
    agent, run_id = loaded.blueprint.agent, run_id or new_id(loaded.path)
    standing_caps = [cap for cap in (agent.max_cost_usd, config.limits.max_cost_usd) if cap]
    launch = e.Launch(
        task=request.task,
        workdir=workdir,
        root=run_id,
        max_child_depth=_depth_limit(request.max_depth, agent.max_child_depth),
        attended=engine.attended and not request.unattended,
        yolo=request.yolo or request.yolo_profile is not None,
        yolo_profile=request.yolo_profile,
        allow=request.allow,
        no_seed_commands=request.no_seed_commands,
        capture_model_input=request.capture_model_input,
        model_override=request.model,
        max_cost_usd=request.max_cost_usd or min(standing_caps, default=None),
        metadata=request.metadata,
        callback_url=request.callback_url,
    )
    guard = engine.guard(loaded.blueprint, launch)
    plan = await make_plan(engine, loaded, launch, guard, request.output, is_capped=launch.max_cost_usd is not None)
    offers = offers or await attachments.read(engine, request.attachments)
    ready = await _get_ready(engine, run_id, plan, launch, guard, plan.blueprint.entry, request.inputs, offers)
    if request.callback_secret:
        key = engine.journal.put_blob(webhook_secret.salted(request.callback_secret))
        ready = structs.replace(ready, launch=structs.replace(ready.launch, callback_key=key))
    cuts = _start(engine, run_id, ready).state.window.losses
    broken_config = [f"{engine.config_file.error}\nThe last good config is in use."] if engine.config_file.error else []
    warnings = (*broken_config, *config.warnings, *idle_guards(config.idle_keys), *ready.warnings, *cuts)
    return Started(run_id, plan.sources.path, workdir, launch.yolo, warnings)


def blueprint_of(engine: Engine, request: SpawnRequest) -> Loaded:
    if request.blueprint_text is not None:
        return engine.blueprints.load(engine.home.inline_blueprint, request.blueprint_text)
    return engine.blueprints.load(locate(request.agent, cwd=Path(request.cwd), search=engine.agent_folders))


def check_workdir(workdir: str) -> None:
    if not os.path.isdir(workdir):
        raise LeviathError(f"the workdir {workdir} is not a directory: create it, or name another")


def _check(request: SpawnRequest, workdir: str) -> None:
    check_workdir(workdir)
    if request.queue is not None:
        raise LeviathError("a queue picks workers of a cluster, and this run is on none: see `lev cluster up`")
    check_request(request, workdir)


def check_request(request: SpawnRequest, workdir: str) -> None:
    """What is wrong on any machine."""
    if request.max_cost_usd is not None:
        check_cap(request.max_cost_usd)
    if request.callback_secret is not None and not request.callback_url:
        raise LeviathError("a callback_secret signs a webhook: give a callback_url too")
    if (request.max_depth or 0) < 0:
        raise LeviathError(f"the depth limit must not be negative (got {request.max_depth})")
    for name, text in {**request.inputs, "task": request.task, "workdir": workdir}.items():
        check_text(f"the {name}", text)
    if len(request.allow) > MAX_ALLOWED:
        raise LeviathError(f"at most {MAX_ALLOWED:,} tools can be approved beforehand: use a yolo profile")
    if request.output and depth_of(request.output.schema or {}) > MAX_SCHEMA_DEPTH:
        raise LeviathError(f"the output schema nests deeper than the limit of {MAX_SCHEMA_DEPTH}: flatten it with $ref")
    if len(repr(structs.replace(request, task="", inputs={}, blueprint_text=None))) > MAX_SETTINGS_CHARS:
        raise LeviathError(
            f"a run's output schema, output instructions, metadata and other settings may come to at most "
            f"{MAX_SETTINGS_CHARS >> 20} MiB: shorten them, or put the text in the task"
        )


def check_cap(usd: float) -> None:
    if not (math.isfinite(usd) and usd > 0):
        raise LeviathError(f"a spend cap must be a positive number of dollars (got {usd})")


def check_text(what: str, text: str) -> None:
    try:
        size = len(text.encode())
    except UnicodeError:
        raise LeviathError(f"{what} is not valid UTF-8: convert it first") from None
    if size > MAX_INPUT_BYTES:
        raise LeviathError(
            f"{what} has {size} bytes, over the limit of {MAX_INPUT_BYTES}: put it in a file for the agent to read"
        )


async def spawn_child(
    parent: Run,
    index: int,
    what: Path | str,
    task: str,
    *,
    is_worker: bool = False,
    max_depth: int | None = None,
    output: OutputRequest | None = None,
    offers: Sequence[attachments.Offer] = (),
) -> str:
    """Start a child for the parent's call `index`: the blueprint at a path, or the parent's own at a named stage."""
    engine, above = parent.engine, parent.state
    _check_room(parent)
    loaded = engine.blueprints.load(what) if isinstance(what, Path) else None
    blueprint = loaded.blueprint if loaded else above.plan.blueprint
    launch = _child_launch(parent, task, max_depth, loaded.blueprint if loaded else None)
    guard = engine.guard(blueprint, launch)
    if loaded:
        is_capped = any([launch.max_cost_usd, *(member.max_cost_usd for member in parent.tree.lineage(above.id))])
        plan = await make_plan(engine, loaded, launch, guard, output, is_capped=is_capped)
    else:
        plan = engine.plan_of(structs.replace(above.plan.sources, output_request=None))
    inherited = _command_seeds(parent, plan) if is_worker else None
    run_id = new_id(Path(plan.sources.path))
    stage = blueprint.entry if loaded else str(what)
    ready = await _get_ready(engine, run_id, plan, launch, guard, stage, {}, offers, inherited, parent.tree.written)
    _check_room(parent, run_id)  # again, as others may have been spawned meanwhile
    child = _start(engine, run_id, ready, mapped(above.window, above.plan.blueprint, blueprint))
    parent.emit(e.ChildSpawned(run_id, index))
    if above.pause:
        child.emit(e.Paused(above.pause.wait))
    return run_id


def _child_launch(parent: Run, task: str, max_depth: int | None, own: Blueprint | None) -> e.Launch:
    """A child may do no more than its parent. `own` is its blueprint, unless it runs a stage of the parent's."""
    above = parent.state
    ceiling = above.launch.ceiling
    if own:
        ceiling = ceiling | {tool: parent.guard.policy(above.stage, tool) for tool in above.plan.tools}
    depth_limit = _depth_limit(max_depth, own.agent.max_child_depth if own else above.launch.max_child_depth)
    sandbox = parent.guard.confinement(above.stage).sandbox
    return structs.replace(
        above.launch,
        task=task,
        parent=above.id,
        depth=above.launch.depth + 1,
        max_child_depth=min(above.launch.max_child_depth, depth_limit),
        is_stage_worker=own is None,
        allow=(),
        tracks_taint=above.launch.tracks_taint or bool(own and parent.guard.taint),
        taint=above.window.taint,
        sandbox=None if sandbox.kind == "none" else sandbox,
        ceiling={tool: policy for tool, policy in ceiling.items() if policy != "allow"},
        max_cost_usd=own.agent.max_cost_usd if own else None,
        metadata={},
        callback_url=None,
        callback_key=None,
    )


def _check_room(parent: Run, child: str | None = None) -> None:
    launch, most = parent.state.launch, parent.config.limits.max_agents_per_run
    if launch.depth >= launch.max_child_depth:
        raise LeviathError(f"a child would be at depth {launch.depth + 1}, past the limit of {launch.max_child_depth}")
    if most and not (parent.tree.has_seat(parent.state.id, child, most) if child else len(parent.tree.members) < most):
        raise LeviathError(f"this tree already has {most} runs, its [limits] max_agents_per_run")


def _depth_limit(asked: int | None, declared: int | None) -> int:
    return next(limit for limit in (asked, declared, DEFAULT_DEPTH) if limit is not None)


def _command_seeds(parent: Run, plan: Plan) -> dict[str, str]:
    """A worker runs no seed command. It gets what its parent holds in the region of the same name."""
    regions = plan.blueprint.context.regions.values()
    return {r.name: parent.state.window.text(r.name) for r in regions if isinstance(r.seed, CommandSeed)}


def named_by_author(run: Run, agent: str) -> Path:
    plan = run.state.plan
    return locate(
        str(plan.here(agent)) if os.path.isabs(agent) else agent, cwd=plan.directory, search=run.agent_folders
    )


def named_by_model(run: Run, agent: str) -> Path:
    """A model may have written what is in the workdir, so it cannot run a blueprint from there."""
    folders, workspace = run.agent_folders, run.guard.workspace
    if "\0" in agent or len(agent) > 4096:
        raise LeviathError("that is not an agent's name or path")
    is_name = os.path.basename(agent) == agent and not agent.startswith(".")
    path = locate(agent, cwd=folders[0] if is_name else Path(workspace.root), search=folders)
    if workspace.contains(os.path.realpath(path)) and not path.is_relative_to(BUNDLED):
        raise LeviathError(f"{path} is inside the workdir, where an agent could have written it: install it first")
    return path


async def _get_ready(
    engine: Engine,
    run_id: str,
    plan: Plan,
    launch: e.Launch,
    guard: Guard,
    stage: str,
    inputs: dict[str, str],
    offers: Sequence[attachments.Offer],
    inherited: dict[str, str] | None = None,
    written: int = 0,
) -> _Ready:
    blueprint = plan.blueprint
    guard = guard.replacing(plan.sources.found.replaced)
    if problem := plan.layouts.instructions_problem(stage):
        raise LeviathError(problem)
    attached = await attachments.at_spawn(engine, plan, offers) if offers else []
    sandboxes = Sandboxes(run_id)  # should the run be refused after all, its containers go when this does
    lacks = await engine.effects.prepare(engine, plan, launch, guard, sandboxes)
    scene = Scene(guard, blueprint.stages[blueprint.entry], plan.directory, written=written, sandboxes=sandboxes)
    seeds = await engine.effects.resolve_seeds(
        blueprint,
        Draft(e.Spawned(run_id, plan.sha256, launch), plan, stage, scene),
        inputs=inputs,
        inherited=inherited,
        attached={each.change.region for each in attached},
        tools=plan.tools,
    )
    warnings = (*advice(plan), *_idle_approvals(plan, launch), *lacks, *guard.warnings, *seeds.warnings)
    launch = structs.replace(launch, read_paths=guard.read_paths)
    return _Ready(plan, launch, guard, stage, seeds, warnings, sandboxes, attached)


def _idle_approvals(plan: Plan, launch: e.Launch) -> list[str]:
    unknown = [] if plan.sources.found.unapproved else [t for t in launch.allow if canonical_tool(t) not in plan.tools]
    return [f"--allow names no tool of this agent: '{tool}'{did_you_mean(tool, plan.tools)}" for tool in unknown]


async def prepare(engine: Engine, plan: Plan, launch: e.Launch, guard: Guard, sandboxes: Sandboxes) -> list[str]:
    """See that this machine has the run's dependencies and sandboxes. Returns warnings."""
    blueprint, directory, config = plan.blueprint, plan.directory, engine.config
    if blueprint.dependencies:
        try:
            await asyncio.to_thread(require_met, blueprint, directory, config, engine.environ)
        except LeviathError:
            if launch.parent and any(script.key[0] == "dependencies" for script in blueprint.scripts()):
                # A check can read secrets, so what it says must reach neither a model nor a journal.
                raise LeviathError(f"its dependencies are not met: see `lev deps check {directory}`") from None
            raise
    return await sandboxes.prepare(guard)


def new_id(blueprint: Path) -> str:
    stem = re.sub(r"[^A-Za-z0-9-]", "-", blueprint.parent.name)[:100]
    return f"{stem}-{int(time.time())}-{os.urandom(6).hex()}"


def _start(engine: Engine, run_id: str, ready: _Ready, handed: tuple[Change, ...] = ()) -> Run:
    run = engine.create(
        e.Spawned(run_id, ready.plan.sha256, ready.launch, ready.plan.sources.kit),
        ready.plan,
        ready.guard,
        e.Changed("seeds", ready.seeds.changes + attachments.changes(ready.attached), ready.seeds.written),
        *([e.Changed("handoff", handed)] if handed else ()),
        e.StageEntered(ready.stage),
    )
    run.sandboxes = ready.sandboxes
    attachments.keep(run, ready.attached)
    for warning in (*ready.warnings, *run.state.window.losses):
        run.emit(e.Warned(warning))
    engine.wake(run)
    return run
