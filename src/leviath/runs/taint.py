"""The taint gate, which holds a call that could send sensitive data out, and the taint of what calls bring in."""

from __future__ import annotations

from collections.abc import Callable

from msgspec import Struct, json

from leviath.context.messages import ToolCall
from leviath.context.taint import Taint
from leviath.context.tokens import opening
from leviath.guard import names
from leviath.guard.taint import TaintPolicy, targets_of
from leviath.runs import events as e
from leviath.runs.live import Run
from leviath.runs.records import Answer
from leviath.runs.state import Batch, State
from leviath.settings import canonical_tool

CHOICES = {
    "Allow once": Answer(approved=True),
    "Allow for this session": Answer(approved=True, scope="session"),
    "Deny": Answer(approved=False),
}
_SHOWN_CHARS = 300
_REPORTING = (names.SPAWN_AGENT, names.CHECK_AGENT, names.WAIT_FOR_AGENT)


async def pass_gate(run: Run, batch: Batch, check: Callable[[Run, Batch, int, str, ToolCall], object]) -> bool:
    """Decide each outbound call. False if one waits for a person. `check` gives text for a call that cannot run."""
    state, guard, policy = run.state, run.guard, run.guard.taint
    if policy is None or not guard.gates(state.stage):
        return True
    for index, call in enumerate(batch.message.calls):
        tool = canonical_tool(call.name)
        clearance, taint = policy.classify(tool).clearance, state.window.taint
        if clearance is None or index in batch.gated or index in batch.finished or index in batch.started:
            continue
        if guard.policy(state.stage, tool) == "deny" or isinstance(check(run, batch, index, tool, call), str):
            continue
        targets = targets_of(call.arguments, state.visit.plan.tools[tool].spec.schema)
        if answer := batch.gate_answers.get(index):
            decider = "nobody answered" if answer.approved is None else f"user ({answer.scope})"
        elif not (decider := await _excuse(run, policy, tool, targets, clearance)):
            if state.can_step:
                _ask(run, index, tool, call, clearance)
            return False
        run.emit(e.Gated(index, tool, taint, clearance, answer is None or bool(answer.approved), decider))
        if answer and not answer.approved:
            why = "nobody answered the request" if answer.approved is None else "the user refused"
            feedback = f" Their feedback: {answer.feedback}" if answer.feedback else ""
            held = f"[blocked] {tool} could send out the {taint.label} data that this run holds, and {why}."
            run.finish_call(index, tool, held + feedback)
    return state.can_step


async def _excuse(run: Run, policy: TaintPolicy, tool: str, targets: list[str], clearance: Taint) -> str:
    """What lets the call out without a question. Empty if nothing does."""
    from leviath.scripts.rules import allows
    from leviath.scripts.script import on_thread

    taint = run.state.window.taint
    if taint <= clearance:
        return "clearance"
    if _grant(tool) in run.state.grants:
        return "session approval"
    excuse = await on_thread(lambda _: policy.excuse(tool, targets, taint, allows))
    return excuse or ("" if run.guard.asks_gate else "yolo")


def _grant(tool: str) -> str:
    return f"clearance={tool}"


def _ask(run: Run, index: int, tool: str, call: ToolCall, clearance: Taint) -> None:
    shown = opening(json.encode(call.arguments).decode(), _SHOWN_CHARS)
    prompt = (
        f"Allow {tool}: {shown}\nAsked because it can send data "
        f"out, and this run holds {run.state.window.taint.label} data, above its clearance ({clearance.label})."
    )
    fields = {"prompt": prompt, "options": tuple(CHOICES), "tool_name": tool, "tool_arguments": call.arguments}
    run.emit(e.Asked(run.question("gate", kind="multiple_choice", **fields), index, (_grant(tool),)))


def of_results(run: Run, batch: Batch) -> tuple[Taint, ...]:
    """The taint of each call's result; none if the run does not track it."""
    if run.guard.taint is None:
        return ()
    taints = []
    for index, call in enumerate(batch.message.calls):
        tool = batch.finished[index].tool
        agent = batch.children.get(index) or str(call.arguments.get("agent_id"))
        reports = tool in _REPORTING and run.tree.is_within(agent, run.state.id)
        answered = run.engine.peek(agent).window.peak_taint if reports else Taint.PUBLIC
        taints.append(max(run.guard.sensitivity(tool), answered))
    return tuple(taints)


class _Decision(Struct):
    timestamp: int
    agent_id: str
    tool_name: str
    taint_level: str
    clearance: str
    allowed: bool
    decision_source: str


def audit_files(state: State) -> dict[str, bytes]:
    """By path in the run's directory, the gate's decisions in each stage."""
    return {
        f"stages/{state.plan.stages[stage].index}/taint_audit.json": json.encode(
            [
                _Decision(int(it.at), state.id, it.tool, it.taint.label, it.clearance.label, it.allowed, it.by)
                for it in made
            ]
        )
        for stage, made in state.gate_decisions.items()
    }
