"""The state of a run, in the shapes that people and scripts read."""

from __future__ import annotations

from typing import Any

from msgspec import structs

from leviath.runs.ledger import StageLedger, VisitLedger
from leviath.runs.records import Output, OutputSummary, Result, RunRecord, StageRecord, VisitRecord
from leviath.runs.state import State


def record(state: State) -> RunRecord:
    launch, plan, flags = state.launch, state.plan, state.flags
    entered = sorted(state.stages, key=lambda name: plan.stages[name].index)
    nothing_made = not (flags.modified_file_count or flags.produced_output or flags.no_output_tools)
    return RunRecord(
        **state.tally.totals(),
        run_id=state.id,
        agent_name=plan.blueprint.agent.name,
        agent_path=plan.sources.path,
        task=launch.task,
        model=plan.stages[next(iter(state.stages))].models[0].label,
        pid=0,
        status=state.status,
        current_stage=state.stage.name,
        stage_index=state.visit.plan.index,
        num_stages=len(plan.stages),
        iteration=state.iterations,
        tool_calls=state.tool_calls,
        workdir=launch.workdir,
        started_at=int(state.started_at),
        updated_at=int(state.updated_at),
        last_progress_at=int(state.progressed_at),
        active=state.clock.in_whole_seconds(),
        error=state.finish.error if state.finish else None,
        title=state.title.title if state.title else None,
        title_error=state.title.error if state.title else None,
        metadata=launch.metadata,
        callback_url=launch.callback_url,
        callback_secret=None,
        parent_run_id=launch.parent,
        children=list(state.children),
        depth=launch.depth,
        max_child_depth=launch.max_child_depth,
        flags=structs.replace(flags, empty_output=state.finish is not None and nothing_made),
        yolo=launch.yolo,
        blueprint_digest=plan.sources.digest,
        stage_models=tuple(dict.fromkeys(model for name in entered for model in state.stages[name].models)),
        yolo_profile=launch.yolo_profile,
        waiting_on=state.waiting_on,
        output_request=plan.sources.output_request,
        model_override=launch.model_override,
        read_paths=launch.read_paths,
        final_output=_summary(state.output) if state.output else None,
        max_cost_usd=state.max_cost_usd,
        written_bytes=state.written,
        paused=bool(state.pause and not state.finish),
    )


def _summary(o: Output) -> OutputSummary:
    return OutputSummary(len(o.content.encode()), o.stage, o.submitted_at, o.truncated, o.format, o.artifacts)


def result(state: State) -> Result:
    return Result(record(state), state.output, state.last_reply)


def stages(state: State) -> list[StageRecord]:
    return [stage(state, name, index) for index, name in enumerate(state.plan.stages)]


def stage(state: State, name: str, index: int) -> StageRecord:
    ledger = state.stages.get(name) or StageLedger(0)
    return StageRecord(
        **ledger.tally.totals(),
        name=name,
        index=index,
        status=_stage_status(state, name),
        entered=ledger.visit_count > 0,
        visit_count=ledger.visit_count,
        visits=[_visit(state, visit) for visit in ledger.visits],
        region_tokens=dict(ledger.region_tokens),
        first_call_prompt_tokens=ledger.first_call_prompt_tokens,
        runaway_warned=ledger.runaway_warned,
        output_cap_raised=ledger.output_cap_raised,
        started_at=_seconds(ledger.started_at),
        ended_at=_seconds(ledger.ended_at),
        active=ledger.clock.in_whole_seconds(),
        models=tuple(ledger.models),
    )


def _stage_status(state: State, name: str) -> Any:
    if name not in state.stages:
        return "skipped" if state.finish else "pending"
    if name != state.stage.name:
        return "error" if state.stages[name].failed else "complete"
    if state.finish:
        return "complete" if state.status.startswith("complete") else "error"
    return "waiting_input" if state.status == "waiting_input" else "active"


def _visit(state: State, visit: VisitLedger) -> VisitRecord:
    return VisitRecord(
        **visit.tally.totals(),
        id=f"{state.id}-visit-{visit.number}",
        entered_at=int(visit.entered_at),
        left_at=_seconds(visit.left_at),
        active=visit.clock.in_whole_seconds(),
    )


def _seconds(moment: float | None) -> int | None:
    return int(moment) if moment else None
