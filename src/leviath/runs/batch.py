"""The calls of one reply: all are checked and approved first, then they run in order."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from msgspec import Struct

from leviath.context.messages import NO_EFFECT, ToolCall
from leviath.guard import names
from leviath.guard.decide import Ask, Deny, Verdict
from leviath.runs import attachments, children, custom_regions, fan_out, people, submission, taint
from leviath.runs import events as e
from leviath.runs.about import runtime_info
from leviath.runs.live import Run
from leviath.runs.shelf import result_parts
from leviath.runs.state import Batch
from leviath.runs.toolbox import rescan
from leviath.runs.turn import CUT_OFFS_SENT_BACK
from leviath.settings import canonical_tool
from leviath.store.journal import JournalError
from leviath.tools.catalog import Arguments, Tool, parse
from leviath.tools.reading import current_text

UNKNOWN_EFFECT = (
    "[error] The run was interrupted during this call, so its effect is unknown: it may have happened in full, in part "
    "or not at all. It was not run again. Check before you repeat it."
)

# Tools that act on the run itself. Each gives its result, or None if that has yet to come.
# Their effects are events, committed along with the result, so they cannot be half done.
_OF_THE_RUN: dict[str, Callable[[Run, int, Any], Awaitable[str | None]]] = {
    names.RUNTIME_INFO: runtime_info,
    names.SUBMIT_OUTPUT: submission.submit_output,
    names.CONTEXT_ATTACH: attachments.context_attach,
    names.FAN_OUT: fan_out.begin,
    names.SPAWN_AGENT: children.spawn_agent,
    names.CHECK_AGENT: children.check_agent,
    names.WAIT_FOR_AGENT: children.wait_for_agent,
    names.SEND_TO_AGENT: children.send_to_agent,
    names.KILL_AGENT: children.kill_agent,
}
_WAITING_TOGETHER = (names.SPAWN_AGENT, names.WAIT_FOR_AGENT)

Cleared = tuple[int, Tool, Any]  # a call that may run: its index, its tool and its arguments


async def run_batch(run: Run, batch: Batch) -> None:
    """Goes as far as it can. It is called again, and picks up from the state, after any wait or crash."""
    state = run.state
    rescans = state.plan.blueprint.agent.tool_rescan != "at_spawn"
    if rescans and not batch.finished:
        await rescan(run, batch)
    if batch.fan_out and batch.fan_out.call.index not in batch.finished:
        await fan_out.advance(run, batch.fan_out)
    elif await taint.pass_gate(run, batch, _checked):
        cleared = await _screen(run, batch)
        await _run_cleared(run, batch, cleared)
    if len(batch.finished) == len(batch.message.calls):
        if rescans:
            await rescan(run, batch)
        if state.window.memory.custom:
            await custom_regions.place_results(run, batch)
        if not state.finish:
            _close(run, batch)


async def _run_cleared(run: Run, batch: Batch, calls: list[Cleared]) -> None:
    """Run the calls in order, until one must wait for a child or be judged again."""
    state = run.state
    awaited: list[str] = []
    for group in _side_by_side(run, calls):
        index, tool, arguments = group[0]
        if not state.can_step or (awaited and tool.name not in _WAITING_TOGETHER):
            break
        if tool.name == names.SHELL and await _is_outdated(run, batch, index, arguments):
            break
        if len(group) > 1:
            await asyncio.gather(*(run.engine.effects.perform(run, *call) for call in group))
            continue
        await run.engine.effects.perform(run, index, tool, arguments)
        if index not in batch.finished and (child := children.awaited_by(run, index, arguments)):
            awaited.append(child)
    if awaited := [child for child in awaited if not run.tree.members[child].is_finished]:
        run.emit(e.Awaiting(tuple(awaited)))


def _side_by_side(run: Run, calls: list[Cleared]) -> list[list[Cleared]]:
    """The calls in groups that run at once: neighbours that cannot write, and every other call alone."""
    groups: list[list[Cleared]] = []
    for call in calls:
        if groups and _only_reads(run, call[1]) and _only_reads(run, groups[-1][-1][1]):
            groups[-1].append(call)
        else:
            groups.append([call])
    return groups


def _only_reads(run: Run, tool: Tool) -> bool:
    ways = tool.writes_through
    return ways is not None and all(run.guard.script_ruling(run.state.stage, way).policy != "allow" for way in ways)


async def _screen(run: Run, batch: Batch) -> list[Cleared]:
    """The calls that may run. Others get their results here, and the first that needs a person stops the batch."""
    state, written = run.state, run.tree.written
    cleared: list[Cleared] = []
    for index, call in enumerate(batch.message.calls):
        if index in batch.finished:
            continue
        name, answer = canonical_tool(call.name), batch.answers.get(index)
        arguments = UNKNOWN_EFFECT if index in batch.started else _checked(run, batch, index, name, call)
        if isinstance(arguments, str):
            run.finish_call(index, name, arguments)
            continue
        verdict = await run.engine.effects.judge(run, index, name, arguments, written)
        if not state.can_step:
            return []
        if isinstance(verdict, Deny):
            run.finish_call(index, name, verdict.text)
        elif name in names.BLOCKING:
            if answer is None:
                people.ask(run, index, name, arguments)
                return []
            run.finish_call(index, name, people.told(arguments, answer), batch.attached.get(index, ()))
        elif isinstance(verdict, Ask) and answer is None:
            run.emit(e.Asked(people.approval(run, name, call.arguments, verdict), index, verdict.keys))
            return []
        elif answer is not None and not answer.approved:
            run.finish_call(index, name, people.denial(name, answer))
        else:
            written += verdict.size
            cleared.append((index, state.visit.plan.tools[name], arguments))
    return cleared


async def judge(run: Run, index: int, tool: str, arguments: Arguments, written: int) -> Verdict:
    """Judging a shell line can mean walking directories and asking git, which must not hold up other runs."""
    state = run.state
    decide = partial(run.guard.decide, state.stage, tool, arguments, state.grants | state.stage_grants, written)
    return await asyncio.to_thread(decide) if tool == names.SHELL else decide()


async def _is_outdated(run: Run, batch: Batch, index: int, arguments: Struct) -> bool:
    """Whether a line that passed unasked no longer would, now that earlier calls have changed the files it names."""
    if not batch.started or index in batch.answers:
        return False
    return isinstance(await run.engine.effects.judge(run, index, names.SHELL, arguments, run.tree.written), Ask | Deny)


def _checked(run: Run, batch: Batch, index: int, name: str, call: ToolCall) -> Arguments | str:
    """The call's arguments, or the result that refuses it."""
    visit = run.state.visit
    if call.broken is not None:
        return _broken(name, call.broken, visit.cut_offs)
    if (tool := visit.plan.tools.get(name)) is None:
        return f"[unavailable] This stage has no tool '{call.name}'. It has: {', '.join(visit.plan.tools) or 'none'}."
    if name == names.FAN_OUT and (problem := fan_out.crowding(batch, index)):
        return problem
    return parse(tool, call.arguments)


def _broken(name: str, arrived: str, cut_offs: int) -> str:
    if not cut_offs:
        return f"[error] The arguments of this {name} call were not a JSON object, so it was not run. Send it again."
    split = "Split it into several smaller calls."
    if name == names.WRITE_FILE:
        split = 'Write the first part of the file, then add each later part with "append": true.'
    text = f"[error] This {name} call was cut off by the output limit after {len(arrived)} characters, and not run. "
    text += split
    if cut_offs > 1:
        text += f" Do not resend it as it was. Tries left: {max(0, CUT_OFFS_SENT_BACK + 1 - cut_offs)}."
    return text


async def perform(run: Run, index: int, tool: Tool, arguments: Struct) -> None:
    if tool.name == names.CONTEXT_ATTACH and run.guard.taint:
        run.emit(e.Exposed(run.guard.sensitivity(names.READ_FILE)))
    if tool.name in names.CONTEXT:
        run.emit(e.ToolFinished(index, tool.name, *await custom_regions.context_tool(run, arguments)))
    elif tool.run is None:
        if (text := await _OF_THE_RUN[tool.name](run, index, arguments)) is not None:
            run.finish_call(index, tool.name, text)
    elif tool.changes_world:
        async with run.engine.tool_slots.take(run.state.launch.root):
            if run.state.can_step and not run.engine.closing:
                await _change_world(run, index, tool, arguments)
    else:
        outcome = await tool.run(arguments, run.scene(tool.name))
        run.finish_call(index, tool.name, outcome.text, await result_parts(run, outcome))


async def _change_world(run: Run, index: int, tool: Tool, arguments: Any) -> None:
    assert tool.run
    journal, workspace = run.engine.journal, run.guard.workspace
    run.emit(e.ToolStarted(index))
    try:
        await journal.sync()
    except JournalError as error:
        run.finish_call(index, tool.name, "[error] It was not run, because the run could not record it. Try it again.")
        run.pause_for("journal_unwritable", str(error))
        return
    outcome = await tool.run(arguments, run.scene(tool.name))
    tracked = tool.name in names.MODIFYING and run.state.plan.layouts.tracks_writes
    file = await current_text(workspace, arguments.path) if tracked and not outcome.text.startswith(NO_EFFECT) else None
    parts = await result_parts(run, outcome)
    run.emit(e.ToolFinished(index, tool.name, outcome.text, (), outcome.modified, outcome.written, file, parts))
    journal.hurry()  # until the result is on disk, a crash would leave the effect unknown


def _close(run: Run, batch: Batch) -> None:
    run.emit(e.BatchEnded(taint.of_results(run, batch)))
    for text in batch.notes:
        run.emit(e.Said(e.note(text)))
    if batch.fan_out:
        fan_out.conclude(run, batch.fan_out)
    elif run.state.visit.cut_offs > CUT_OFFS_SENT_BACK and any(c.broken is not None for c in batch.message.calls):
        cause = f"{CUT_OFFS_SENT_BACK + 1} replies in a row were cut off by the output limit, the last in a tool call"
        run.emit(e.StageEnded("error", f"{cause}: have the stage write in smaller parts, or use a larger model"))
