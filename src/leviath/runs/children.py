"""The sub-agent tools. A run can reach itself and its descendants, and no other run."""

from __future__ import annotations

from msgspec import Struct

from leviath.errors import LeviathError
from leviath.guard import names
from leviath.mime.parts import File
from leviath.runs import orders, spawning
from leviath.runs.attachments import Offer
from leviath.runs.live import Run
from leviath.runs.records import Output, OutputRequest
from leviath.runs.shelf import Shelf, handed_up
from leviath.runs.state import State
from leviath.tools import run_level as tools
from leviath.tools.parts import named

_STATUS_WORDS = {"running": "active", "waiting_input": "waiting"}


async def spawn_agent(run: Run, index: int, call: tools.SpawnAgent) -> str | None:
    assert run.state.batch
    child = run.state.batch.children.get(index)
    if child is None:
        task = f"{call.task}\n\nContext from the parent agent:\n{call.seed_context}" if call.seed_context else call.task
        wants_shape = call.output_format or call.output_instructions
        output = OutputRequest(call.output_format, call.output_instructions) if wants_shape else None
        try:
            path = spawning.named_by_model(run, call.blueprint)
            offers = [await _offer(run, reference) for reference in dict.fromkeys(call.parts)]
            child = await spawning.spawn_child(
                run, index, path, task, max_depth=call.max_child_depth, output=output, offers=offers
            )
        except LeviathError as refusal:
            return f"[error] {refusal}"
    return _outcome(run, index, names.SPAWN_AGENT, child) if call.wait else f"Started the agent {child}"


async def _offer(run: Run, reference: str) -> Offer:
    shelf = Shelf(run, names.SPAWN_AGENT)
    part = named(shelf, reference)
    return Offer(File(await shelf.read(part), part.name, part.mime_type))


async def check_agent(run: Run, index: int, call: tools.CheckAgent) -> str | None:
    return _stranger(run, call.agent_id) or _outcome(run, index, names.CHECK_AGENT, call.agent_id)


async def wait_for_agent(run: Run, index: int, call: tools.WaitForAgent) -> str | None:
    if call.agent_id == run.state.id:
        return "[error] An agent cannot wait for itself."
    return _stranger(run, call.agent_id) or _outcome(run, index, names.WAIT_FOR_AGENT, call.agent_id)


async def send_to_agent(run: Run, index: int, call: tools.SendToAgent) -> str | None:
    if problem := _stranger(run, call.agent_id):
        return problem
    try:
        run.engine.peek(call.agent_id).check_message(call.message, call.target_region)
    except LeviathError as refusal:
        return f"[error] {refusal}"
    message = orders.Message(call.message, call.target_region, taint=run.state.window.taint)
    await _order(run, index, names.SEND_TO_AGENT, call.agent_id, message, f"The message is queued for {call.agent_id}.")
    return None


async def kill_agent(run: Run, index: int, call: tools.KillAgent) -> str | None:
    if problem := _stranger(run, call.agent_id):
        return problem
    if run.tree.members[call.agent_id].is_finished:
        return f"The agent {call.agent_id} had already finished."
    result = f"Cancelled the agent {call.agent_id} and its descendants."
    await _order(run, index, names.KILL_AGENT, call.agent_id, orders.Cancel(), result)
    return None


async def _order(run: Run, index: int, tool: str, agent_id: str, order: orders.Order, result: str) -> None:
    """The order is committed with the call's result, and the run goes on once it has been obeyed."""
    obeyed = run.engine.order(agent_id, order, sender=run)
    run.finish_call(index, tool, result)
    await obeyed


def awaited_by(run: Run, index: int, arguments: Struct) -> str | None:
    """The run that an unfinished call is waiting for."""
    assert run.state.batch
    return arguments.agent_id if isinstance(arguments, tools.WaitForAgent) else run.state.batch.children.get(index)


def _stranger(run: Run, agent_id: str) -> str | None:
    if run.tree.is_within(agent_id, run.state.id):
        return None
    yours = ", ".join(run.state.children[-20:]) or "none"
    return f"[error] '{agent_id}' is not this agent or one of its descendants. Its children: {yours}."


def _outcome(run: Run, index: int, tool: str, agent_id: str) -> str | None:
    """A finished run's report goes with its artifacts, so this ends the call itself. Only a check does not wait."""
    if not run.tree.members[agent_id].is_finished:
        return _report(run.engine.peek(agent_id)) if tool == names.CHECK_AGENT else None
    state = run.engine.peek(agent_id)
    run.finish_call(index, tool, _report(state), handed_up(run, agent_id, state.artifacts))
    return None


def _report(state: State) -> str:
    status = f"Agent {state.id}: {_STATUS_WORDS.get(state.status, state.status)}"
    if not state.finish:
        return status
    if state.finish.error:
        status += f" ({state.finish.error})"
    if state.output:
        label = f"Its answer ({state.output.format}):" if state.output.format else "Its answer:"
        return f"{status}\n{label}\n{state.output.content}{artifact_lines(state.id, state.output)}"
    last_words = f" Its last reply:\n{state.last_reply}" if state.last_reply else ""
    return f"{status}\nIt submitted no answer.{last_words}"


def artifact_lines(owner: str, output: Output | None) -> str:
    files = output.artifacts if output else ()
    return "".join(f"\nArtifact {owner}/{file.name} ({file.mime_type}): {file.path}" for file in files)
