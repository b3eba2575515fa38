"""What each event does to the state. Nothing here runs a script or reads a clock, a file or the config."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import Any, TypeVar, get_type_hints

from msgspec import structs

from leviath.context.changes import AddItem, CloseItem, NoteItem, Replace
from leviath.context.layout import CONVERSATION
from leviath.context.messages import NO_EFFECT, ToolCall, ToolResult
from leviath.errors import LeviathError
from leviath.guard.names import CONTEXT, WEB_SEARCH
from leviath.runs import events as e
from leviath.runs.ledger import StageLedger, VisitLedger
from leviath.runs.plan import EDITING_TOOLS, Plans
from leviath.runs.records import ModelName
from leviath.runs.state import Batch, Checkpoints, FanOut, State, Visit

MODIFIED_FILES_KEPT = 200
PREVIEW_CHARS = 1500
_NO_HITS = re.compile(r"\s*((\[\s*\]\s*)?\Z|no (search )?(results|hits)\b)", re.IGNORECASE)

Handler = TypeVar("Handler", bound=Callable[[State, Any], None])
_HANDLERS: dict[type[e.Event], Callable[[State, Any], None]] = {}


def apply(state: State, event: e.Event) -> None:
    if handler := _HANDLERS.get(type(event)):
        handler(state, event)
    state.length += 1
    state.updated_at = event.at


def opening(events: Iterator[e.Event]) -> e.Spawned:
    if not isinstance(spawned := next(events, None), e.Spawned):
        raise LeviathError("no worker has started the run: `lev ps --all` shows whether it waits or was refused")
    return spawned


def replay(events: Iterable[e.Event], plans: Plans) -> Iterator[tuple[e.Event, State]]:
    """Each event of a journal, with the state after it. The state is one object, changed in place."""
    rest = iter(events)
    spawned = opening(rest)
    state = State.of(spawned, plans.get(spawned.plan))
    for event in chain([spawned], rest):
        apply(state, event)
        yield event, state


def fold(events: Iterable[e.Event], plans: Plans) -> State:
    for _, state in replay(events, plans):  # noqa: B007 - the last is the one wanted
        pass
    return state


def _on(handler: Handler) -> Handler:
    """Have `apply` call the handler for the type of event that its `event` parameter names."""
    _HANDLERS[get_type_hints(handler)["event"]] = handler
    return handler


def _set_clocks(state: State, at: float, *, stop: bool = False) -> None:
    running = not (stop or state.finish or state.pause or state.question)
    for clock in (state.clock, state.ledger.clock, state.visit.ledger.clock):
        clock.set(running, at)
    state.progressed_at = at


def _close_visit(state: State, at: float) -> None:
    _set_clocks(state, at, stop=True)
    state.visit.ledger.left_at = state.ledger.ended_at = at
    state.ledger.see_regions(state.window.region_tokens())


def _reopen(state: State, at: float) -> None:
    state.finish = state.visit.ledger.left_at = state.ledger.ended_at = None
    _set_clocks(state, at)


def _batch(state: State) -> Batch:
    assert state.batch
    return state.batch


# The run as a whole


@_on
def _spawned(state: State, event: e.Spawned) -> None:
    state.started_at = event.at


@_on
def _recovered(state: State, event: e.Recovered) -> None:
    _set_clocks(state, state.updated_at, stop=True)  # the time in between was not work
    _set_clocks(state, event.at)


@_on
def _forked(state: State, event: e.Forked) -> None:
    state.children, state.running_children = [], set()  # they are the source's
    state.pause = state.visit.checkpoints.answered = None
    state.visit.model_index = 0
    state.iterations_at_resume = state.iterations
    _reopen(state, event.at)


@_on
def _paused(state: State, event: e.Paused) -> None:
    state.pause = event
    _set_clocks(state, event.at)


@_on
def _resumed(state: State, event: e.Resumed) -> None:
    if state.pause and state.pause.wait:
        state.visit.model_index = 0
    state.pause, state.is_just_resumed = None, True
    state.iterations_at_resume = state.iterations
    state.max_cost_usd = event.max_cost_usd or state.max_cost_usd
    if not state.finish or state.status == "cancelled":  # else only its cap changes, for children that outlive it
        _reopen(state, event.at)


@_on
def _titled(state: State, event: e.Titled) -> None:
    state.title = event


@_on
def _spend_passed(state: State, event: e.SpendPassed) -> None:
    state.spend_passed += (event.threshold_usd,)


@_on
def _replanned(state: State, event: e.Replanned) -> None:
    state.plan = state.plan.plans.get(event.plan)
    state.visit.plan = state.plan.stages[state.stage.name]


@_on
def _finished(state: State, event: e.Finished) -> None:
    state.finish = event
    state.question = state.pause = None
    state.visit.checkpoints.answered = None  # so that a run that was aborted at a checkpoint asks again if resumed
    _close_visit(state, event.at)


# Stages


@_on
def _stage_entered(state: State, event: e.StageEntered) -> None:
    edge = None
    if state.visits:
        _close_visit(state, event.at)
        edge = (state.stage.transitions or {})[event.stage] if event.by_edge else None
        if state.stage.name != event.stage:
            state.stage_grants = frozenset()
    state.window.enter(event.stage, edge, event.at)
    state.visits += 1
    state.silent_visits += 1
    state.visit = Visit(state.plan.stages[event.stage], VisitLedger(state.visits, event.at), {})
    state.window.retool(state.visit.target)
    state.stages.setdefault(event.stage, StageLedger(event.at)).open(state.visit.ledger)
    _take_fingerprints(state)
    _set_clocks(state, event.at)


def _take_fingerprints(state: State) -> None:
    watched = (edge.gate.require_region_updated for edge in state.stage.edges if edge.gate)
    state.visit.fingerprints = {r: state.window.fingerprint(r) for r in watched if r and state.window.has(r)}


@_on
def _stage_ended(state: State, event: e.StageEnded) -> None:
    visit, flags = state.visit, state.flags
    if event.kind == "capped" and "capped" not in visit.done:
        flags.max_iterations_hit += 1
    flags.required_regions_abandoned = [r for r in flags.required_regions_abandoned if not state.window.entries(r)]
    visit.ending = event
    visit.route_asked = False
    visit.unreadable_routes = 0
    visit.done.add(event.kind)
    state.ledger.failed = event.kind == "error"


@_on
def _sent_back(state: State, event: e.SentBack) -> None:
    visit = state.visit
    visit.sent_back[event.check] += 1
    if event.check == "directive":
        visit.checkpoints = Checkpoints(visit.checkpoints.passed, visit.checkpoints.revisions + 1)
    _back_to_work(visit, asked_by_a_person=event.check in ("directive", "message"))
    for text in event.notes:
        state.window.say(e.note(text), event.at)


def _back_to_work(visit: Visit, *, asked_by_a_person: bool) -> None:
    visit.ending, visit.just_answered = None, False
    visit.done.discard("on_stage_exit")
    if asked_by_a_person:
        visit.uncapped_iterations = visit.iterations


@_on
def _waived(state: State, event: e.Waived) -> None:
    flags = state.flags
    state.visit.done.add(event.check)
    if event.check == "output":
        flags.output_forced += 1
    elif event.check == "gate":
        flags.gates_forced += 1
    elif event.check == "fan_out":
        flags.splits_degraded += 1
    flags.required_regions_abandoned = list(dict.fromkeys([*flags.required_regions_abandoned, *event.regions]))


@_on
def _workdir_lost(state: State, event: e.WorkdirLost) -> None:
    state.flags.workspace_lost = True


@_on
def _route_asked(state: State, event: e.RouteAsked) -> None:
    state.visit.route_asked = True
    state.window.say(event.text, event.at)


@_on
def _route_answered(state: State, event: e.RouteAnswered) -> None:
    state.visit.route_asked = False
    if not event.readable:
        state.visit.unreadable_routes += 1
    if event.message.text.strip():
        state.window.add_reply(event.message, event.at)


# Memory


@_on
def _changed(state: State, event: e.Changed) -> None:
    state.written += event.written
    for change in event.changes:
        state.window.apply(change, event.at)
    if state.visits:
        if any(isinstance(change, AddItem | CloseItem | NoteItem) for change in event.changes):
            state.window.force_base("a seed changed a checklist")  # no call of the model's shows the change
        state.visit.done.add(event.source)
        _after_arrival(state)


def _after_arrival(state: State) -> None:
    """What happens before a visit's first reply is not the stage's own work, and passes no gate."""
    if not state.visit.iterations:
        _take_fingerprints(state)


@_on
def _said(state: State, event: e.Said) -> None:
    state.window.say(event.text, event.at, event.region, event.parts)
    _after_arrival(state)


@_on
def _stored(state: State, event: e.Stored) -> None:
    state.stored.append(event.part)
    if state.batch:
        state.batch.stored.append(event.part)


@_on
def _summarized(state: State, event: e.Summarized) -> None:
    state.window.store_summary(event.key, event.text, event.at)
    _after_arrival(state)


@_on
def _warned(state: State, event: e.Warned) -> None:
    state.window.warned(event.text)


@_on
def _relieved(state: State, event: e.Relieved) -> None:
    state.window.relieve()


@_on
def _rebased(state: State, event: e.Rebased) -> None:
    state.window.rebase(event.rebase, state.visit.target)
    state.cached_prefix = 0


@_on
def _overflowed(state: State, event: e.Overflowed) -> None:
    state.window.too_long(event.tokens, event.limit)


# Models


@_on
def _billed(state: State, event: e.Billed) -> None:
    usage, ledger = event.usage, state.ledger
    state.tally.add(usage)
    state.is_just_resumed = False
    if event.kind == "title":
        return
    ledger.tally.add(usage)
    state.visit.ledger.tally.add(usage)
    if event.kind != "compaction":
        ledger.models[ModelName(event.provider, event.model)] = None
        ledger.see_prompt(usage.input_tokens)
        ledger.see_regions(state.window.region_tokens())
        state.window.observe(usage.input_tokens)
        state.cached_prefix = usage.cached_tokens + usage.cache_write_tokens


@_on
def _replied(state: State, event: e.Replied) -> None:
    visit, message = state.visit, event.message
    state.iterations += 1
    state.silent_visits = 0
    state.progressed_at = event.at
    visit.iterations += 1
    visit.just_answered = False
    visit.cut_offs = visit.cut_offs + 1 if event.cut_off else 0
    if event.cut_off:
        visit.cap_raised = state.ledger.output_cap_raised = True
    if message.text.strip():
        state.last_reply = visit.last_reply = message.text
        visit.checkpoints.edit = None
    if message.calls:
        state.tool_calls += len(message.calls)
        visit.tool_calls += len(message.calls)
        limits = state.plan.blueprint.repetition_detection
        notes = [state.repetition.observe(call, limits) for call in message.calls] if limits.enabled else []
        state.batch = Batch(message, [text for text in notes if text])
    else:
        state.window.add_reply(message, event.at)
    if message.parts or event.routed:
        made = chain(message.parts, *(change.parts for change in event.routed))
        visit.made |= {part.mime_type.partition("/")[0] + "/" for part in made}
        for change in event.routed:
            state.window.apply(change, event.at)


@_on
def _failed_over(state: State, event: e.FailedOver) -> None:
    state.visit.model_index += 1


# Tools


@_on
def _tool_started(state: State, event: e.ToolStarted) -> None:
    _batch(state).started.add(event.index)


@_on
def _tool_finished(state: State, event: e.ToolFinished) -> None:
    batch = _batch(state)
    batch.finished[event.index] = event
    state.written += event.written
    for change in event.changes:
        state.window.apply(change, event.at)
    _count_work(state, event, batch.message.calls[event.index])


def _count_work(state: State, event: e.ToolFinished, call: ToolCall) -> None:
    """What gates, stuck edges and the run's flags go by."""
    visit, flags = state.visit, state.flags
    succeeded = not event.text.startswith(NO_EFFECT)
    if event.tool == WEB_SEARCH:
        flags.searches_run += 1
        if not succeeded or _NO_HITS.match(event.text):
            flags.searches_empty += 1
    if event.tool in visit.plan.modifying:
        visit.modified |= succeeded or event.text.startswith("[denied]")
        if succeeded and event.tool not in CONTEXT:
            flags.modified_file_count += 1
    if event.tool in EDITING_TOOLS and isinstance(path := call.arguments.get("path"), str):
        visit.edits[path] += 1
        if visit.edits[path] > visit.most_edited[1]:
            visit.most_edited = path, visit.edits[path]
    if event.modified:
        flags.modified_files = list(dict.fromkeys([*flags.modified_files, *event.modified]))[:MODIFIED_FILES_KEPT]


@_on
def _gated(state: State, event: e.Gated) -> None:
    _batch(state).gated.add(event.index)
    state.gate_decisions.setdefault(state.stage.name, []).append(event)


@_on
def _exposed(state: State, event: e.Exposed) -> None:
    state.window.expose(event.taint)


@_on
def _placed(state: State, event: e.Placed) -> None:
    batch = _batch(state)
    batch.placed.add(event.index)
    state.window.expose(event.taint)
    batch.finished[event.index] = structs.replace(batch.finished[event.index], text=event.text)
    for change in event.changes:
        state.window.apply(change, event.at)


@_on
def _batch_ended(state: State, event: e.BatchEnded) -> None:
    batch = _batch(state)
    state.batch = None
    done = batch.finished
    results = [
        ToolResult(call.id, done[i].tool, done[i].text, done[i].parts) for i, call in enumerate(batch.message.calls)
    ]
    files = {index: finished.file for index, finished in done.items() if finished.file is not None}
    state.window.add_exchange(batch.message, results, files, event.at, event.taints)


@_on
def _submitted(state: State, event: e.Submitted) -> None:
    output = state.output = event.output
    state.artifacts = event.artifacts
    state.visit.answered = state.visit.just_answered = state.flags.produced_output = True
    more = " [...]" if len(output.content) > PREVIEW_CHARS else ""
    files = "".join(f"\nArtifact {file.name}: {file.path}" for file in output.artifacts)
    preview = output.content[:PREVIEW_CHARS] + more + files
    state.window.apply(Replace("final_output", preview, own=True, parts=event.artifacts), event.at)


@_on
def _script_broke(state: State, event: e.ScriptBroke) -> None:
    state.flags.broken_scripts = list(dict.fromkeys([*state.flags.broken_scripts, event.name]))


# People


@_on
def _asked(state: State, event: e.Asked) -> None:
    state.question = event
    state.visit.checkpoints.answered = None
    state.questions += 1
    _set_clocks(state, event.at)


@_on
def _answered(state: State, event: e.Answered) -> None:
    asked, answer = state.question, event.answer
    state.question = None
    assert asked
    if asked.server:
        state.server_answers[asked.server] = answer
    elif asked.seed:
        state.visit.seed_answers[asked.seed] = answer
    elif asked.index is None:
        state.visit.checkpoints.answered = asked, answer
    elif asked.question.is_gate:
        _batch(state).gate_answers[asked.index] = answer
    else:
        _batch(state).answers[asked.index] = answer
    for change in event.attached:
        if asked.index is not None and change.region == CONVERSATION:  # it goes with the call's result
            _batch(state).attached[asked.index] = (*_batch(state).attached.get(asked.index, ()), *change.parts)
        else:
            state.window.apply(change, event.at)
    if answer.approved and answer.scope == "session":
        state.grants |= frozenset(asked.keys)
    elif answer.approved and answer.scope == "stage":
        state.stage_grants |= frozenset(asked.keys)
    _set_clocks(state, event.at)


@_on
def _document_edited(state: State, event: e.DocumentEdited) -> None:
    old = state.visit.checkpoints
    state.visit.checkpoints = structs.replace(old, revisions=old.revisions + 1, edit=event.text, answered=None)


@_on
def _checkpoint_passed(state: State, event: e.CheckpointPassed) -> None:
    old = state.visit.checkpoints
    state.visit.checkpoints = Checkpoints(old.passed + 1, edit=old.edit)


@_on
def _messaged(state: State, event: e.Messaged) -> None:
    state.inbox.append(event)
    if state.status == "complete_interactive":
        _reopen(state, event.at)
        _back_to_work(state.visit, asked_by_a_person=True)


@_on
def _delivered(state: State, event: e.Delivered) -> None:
    for message in state.inbox:
        state.window.expose(message.taint)
        state.window.say(message.text, event.at, message.region)
        for change in message.attached:
            state.window.apply(change, event.at)
    state.inbox = []


# Children


@_on
def _fanned_out(state: State, event: e.FannedOut) -> None:
    _batch(state).fan_out = FanOut(event)
    state.visit.done.add("fanned_out")
    state.ledger.fanned_out += [name for name, _ in event.items]


@_on
def _child_spawned(state: State, event: e.ChildSpawned) -> None:
    batch = _batch(state)
    state.children.append(event.child)
    state.running_children.add(event.child)
    if batch.fan_out:
        batch.fan_out.workers.append(event.child)
        batch.fan_out.running.add(event.child)
    else:
        batch.children[event.index] = event.child


@_on
def _worker_refused(state: State, event: e.WorkerRefused) -> None:
    fan_out = _batch(state).fan_out
    assert fan_out
    fan_out.workers.append(event)


@_on
def _awaiting(state: State, event: e.Awaiting) -> None:
    _batch(state).awaited = set(event.children)


@_on
def _child_revived(state: State, event: e.ChildRevived) -> None:
    state.running_children.add(event.child)
    batch = state.batch
    if batch and (fan_out := batch.fan_out) and event.child in fan_out.workers:
        fan_out.running.add(event.child)


@_on
def _child_deleted(state: State, event: e.ChildDeleted) -> None:
    state.children = [child for child in state.children if child != event.child]


@_on
def _child_ended(state: State, event: e.ChildEnded) -> None:
    state.ended[event.child] = event
    state.running_children.discard(event.child)
    if batch := state.batch:
        batch.awaited.discard(event.child)
        if batch.fan_out:
            batch.fan_out.running.discard(event.child)
            state.window.expose(event.taint)
