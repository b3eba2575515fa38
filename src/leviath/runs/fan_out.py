"""Fan-out: one worker for each item, so many at a time, and one report of them all."""

from __future__ import annotations

import asyncio
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from msgspec import json

from leviath.blueprint.load import load
from leviath.blueprint.locate import BUNDLED, installed
from leviath.context.changes import Append
from leviath.context.layout import CONVERSATION
from leviath.context.tokens import BYTES_PER_TOKEN
from leviath.errors import LeviathError
from leviath.guard import names
from leviath.mime.parts import Part
from leviath.runs import events as e
from leviath.runs import spawning
from leviath.runs.children import artifact_lines
from leviath.runs.live import Run
from leviath.runs.shelf import handed_up
from leviath.runs.state import Batch, FanOut, State
from leviath.safe_text import first_bytes
from leviath.tools import run_level

MAX_ITEMS = 10_000
SOURCES = "sources_index"
_URL = re.compile(r"https?://[^\s<>\"')\]]+")


def crowding(batch: Batch, index: int) -> str | None:
    """A fan-out has its reply to itself, but for tools that only touch the memory."""
    for other, call in enumerate(batch.message.calls):
        if call.name == names.FAN_OUT and other < index:
            return "[error] Only one fan_out can be made in a reply. Put all the items in one call."
        if call.name not in (names.FAN_OUT, names.RUNTIME_INFO, *names.CONTEXT):
            return f"[error] fan_out cannot share a reply with {call.name}. Call it again, alone."
    return None


async def begin(run: Run, index: int, call: run_level.FanOut) -> str | None:
    stage = run.state.stage
    if not call.agent and stage.mode != "fan_out":
        return "[error] This stage has no workers of its own: name an agent for them in `agent`."
    if len(call.items) > MAX_ITEMS:
        return f"[error] A fan-out takes at most {MAX_ITEMS} items."
    stages = (stage, *run.state.plan.blueprint.stages.values())
    limit = next((each.max_items for each in stages if each.max_items), None)
    items = tuple((item.id, item.context) for item in call.items[:limit])
    dropped = tuple(item.id for item in call.items[len(items) :])
    max_workers = stage.max_workers if call.max_workers is None else call.max_workers
    run.emit(e.FannedOut(index, items, dropped, call.agent, max_workers))
    return None


async def advance(run: Run, fan_out: FanOut) -> None:
    """Start the next worker or, when all have ended, finish the call."""
    state, call = run.state, fan_out.call
    if fan_out.queued:
        name, context = call.items[len(fan_out.workers)]
        task = f"Work item id: {name}\nContext: {json.encode(context).decode()}"
        await run.engine.effects.start_worker(run, call, task)
        await asyncio.sleep(0)  # a thousand spawns in a row would hold up every other run
        return
    _gather_sources(run, fan_out)
    if state.stage.mode == "fan_out":
        result = f"{len(call.items)} workers have ended. Their report follows, or is in '{state.stage.results_region}'."
        run.finish_call(call.index, names.FAN_OUT, result)
    else:
        report = _report(state, fan_out, _routed_to(state))
        run.finish_call(call.index, names.FAN_OUT, report, _artifacts(run, fan_out))


def _routed_to(state: State) -> str:
    """The region that the result of a `fan_out` call goes to."""
    routing = state.stage.tool_routing
    if not routing:
        return CONVERSATION
    route = routing.overrides.get(names.FAN_OUT)
    return route.region if route and route.region else routing.default_region


async def start_worker(run: Run, call: e.FannedOut, task: str) -> None:
    try:
        await spawning.spawn_child(run, call.index, _worker(run, call), task, is_worker=True)
    except LeviathError as refusal:
        run.emit(e.WorkerRefused(f"it could not be started: {refusal}"))


def conclude(run: Run, fan_out: FanOut) -> None:
    """In a fan-out stage the report is the stage's product, and ends it."""
    state, stage = run.state, run.state.stage
    if stage.mode != "fan_out":
        return
    region = stage.results_region if state.window.has(stage.results_region) else CONVERSATION
    run.emit(e.Said(_report(state, fan_out, region), region, _artifacts(run, fan_out)))
    failures = [f"{name}: {failure}" for name, _, failure in _results(state, fan_out) if failure]
    if failures and stage.on_worker_failure == "fail_all":
        run.emit(e.StageEnded("error", f"{len(failures)} of its workers failed, the first being {failures[0]}"))
    else:
        run.emit(e.StageEnded("split" if stage.merge_stage else "normal"))


def _worker(run: Run, call: e.FannedOut) -> Path | str:
    """The workers' blueprint, or the stage of this one that they start in."""
    stage = run.state.stage
    if call.agent:
        return spawning.named_by_model(run, call.agent)
    if stage.worker_stage:
        return stage.worker_stage
    if stage.worker_agent:
        return spawning.named_by_author(run, stage.worker_agent)
    query = (stage.worker_query or "").lower()
    for path in installed([*run.agent_folders, BUNDLED]):
        with suppress(LeviathError):
            if query in path.parent.name.lower() or query in load(path).blueprint.agent.description.lower():
                return path
    raise LeviathError(f"no installed agent's name or description contains '{stage.worker_query}'")


def _results(state: State, fan_out: FanOut) -> Iterator[tuple[str, e.ChildEnded | None, str | None]]:
    """For each item in order: its id, how its worker ended, and why it failed if it did."""
    for (name, _), worker in zip(fan_out.call.items, fan_out.workers, strict=True):
        if isinstance(worker, str):
            yield name, state.ended[worker], state.ended[worker].failure
        else:
            yield name, None, worker.cause


def _succeeded(state: State, fan_out: FanOut) -> list[tuple[str, e.ChildEnded]]:
    return [(name, ended) for name, ended, failure in _results(state, fan_out) if ended and not failure]


def _artifacts(run: Run, fan_out: FanOut) -> tuple[Part, ...]:
    good = _succeeded(run.state, fan_out)
    return tuple(part for name, ended in good for part in handed_up(run, name, ended.artifacts))


def _report(state: State, fan_out: FanOut, region: str) -> str:
    results = list(_results(state, fan_out))
    good = _succeeded(state, fan_out)
    size = state.window.size(region)
    share = max(200, int(size * BYTES_PER_TOKEN * 0.9 / max(1, len(good)))) if size else 4000
    sections = [f"[fan_out results: {len(good)} succeeded, {len(results) - len(good)} failed]"]
    if dropped := fan_out.call.dropped:
        sections.append(f"Not run, as max_items is {len(results)}: {', '.join(dropped)}")
    for name, ended in good:
        answer = ended.output.content if ended.output else ended.last_reply
        more = len(answer.encode()) - share
        cut = f"\n[cut: {more} more bytes are in the answer of {ended.child}]" if more > 0 else ""
        sections.append(f"## worker {name}\n{first_bytes(answer, share)}{cut}{artifact_lines(name, ended.output)}")
    sections += [f"## worker {name} FAILED\n{failure}" for name, _, failure in results if failure]
    return "\n\n".join(sections)


def _gather_sources(run: Run, fan_out: FanOut) -> None:
    """The workers' bibliographies join the parent's, one line for each new address."""
    window = run.state.window
    if not window.has(SOURCES):
        return
    known = set(_URL.findall(window.text(SOURCES)))
    room = window.free(SOURCES) * BYTES_PER_TOKEN
    lines, left_out = [], 0
    for name, ended in _succeeded(run.state, fan_out):
        for line in ended.sources.splitlines():
            if (url := _URL.search(line)) and url[0] not in known:
                known.add(url[0])
                credited = f"[from {name}]".join(re.split(r"\[\d+\]", line.strip(), maxsplit=1))
                if (needed := len(credited.encode()) + 1) <= room:
                    room -= needed
                    lines.append(credited)
                else:
                    left_out += 1
    if lines:
        run.emit(e.Changed("workers", (Append(SOURCES, "\n".join(lines)),)))
    if left_out:
        run.emit(e.Warned(f"{left_out} of the workers' sources did not fit in '{SOURCES}'"))
