"""Turning a run into a case that needs nothing but its blueprint: what the world gave the run is written into it."""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import Any

from msgspec import structs, to_builtins

from leviath.blueprint.seeds import CallerSeed, LiteralSeed
from leviath.config.model import Limits, Nudge
from leviath.context.changes import Attach, Seed
from leviath.context.messages import ToolCall
from leviath.errors import LeviathError
from leviath.runs import events as e
from leviath.runs import views
from leviath.runs.history import History
from leviath.runs.records import Answer, Question
from leviath.runs.state import State
from leviath.settings import canonical_tool
from leviath.testing import cases
from leviath.testing.expectations import calls_made, stages_taken
from leviath.testing.spelling import pairs
from leviath.testing.tape import REMADE, Tape, is_refusal
from leviath.tomlfile import MAX_BYTES, MAX_DEPTH

NAME_CHARS, ANSWER_CHARS = 60, 80


def case_of(history: History, run_id: str) -> cases.Case:
    events, state = list(history.events(run_id)), history.state(run_id)
    if state.launch.is_stage_worker:
        raise LeviathError(f"run {state.id} is a worker, with only part of a blueprint: save {state.launch.parent}")
    if not (replies := _replies(events)):
        raise LeviathError(f"run {state.id} has had no reply yet, so there is nothing to save")
    launch, answer = state.launch, views.result(state).text.strip()
    inputs, seeds = _seeds(events, state)
    status, sources = state.status if state.finish else "cancelled", state.plan.sources
    output, cap = sources.output_request, sources.default_max_iterations
    files = (file for event in events if isinstance(event, e.Submitted) for file in event.output.artifacts)
    return cases.Case(
        name=(state.title and state.title.title) or " ".join(launch.task.split())[:NAME_CHARS] or state.id,
        input=launch.task,
        model=launch.model_override,
        yolo=not sources.asks_checkpoints,
        max_cost_usd=state.max_cost_usd if state.plan.blueprint.agent.max_cost_usd else None,
        output=output if output and _fits_toml(to_builtins(output)) else None,
        nudge=None if sources.nudge == Nudge() else sources.nudge,
        default_max_iterations=None if cap == Limits().default_max_iterations else cap,
        answers=tuple(_answers(events)),
        summaries=tuple(event.text or "" for event in events if isinstance(event, e.Summarized)),
        expect_contains=answer.partition("\n")[0][:ANSWER_CHARS] or None,
        expect_status=None if status.startswith("complete") else status,
        expect_stages=stages_taken(events),
        expect_calls=None if status == "cancelled" else calls_made(events),
        inputs=inputs,
        seeds=seeds,
        files={file.path: history.blob(file.sha256).decode(errors="replace") for file in files},
        worker=tuple(_workers(events)),
        reply=tuple(replies),
    )


def _seeds(events: list[e.Event], state: State) -> tuple[dict[str, str], dict[str, str]]:
    """The caller's inputs, and the texts of the seeds that came from files, commands and tools.

    A region that held only attachments is seeded with their descriptions.
    """
    first = next(event for event in events if isinstance(event, e.Changed))
    texts = {change.region: change.text for change in first.changes if isinstance(change, Seed)}
    attached = [change for change in first.changes if isinstance(change, Attach)]
    inputs, seeds = {}, {}
    for name, region in state.plan.blueprint.context.regions.items():
        if not isinstance(region.seed, CallerSeed | LiteralSeed | None):
            seeds[name] = texts.get(name, "")
        elif isinstance(region.seed, CallerSeed) and region.seed.key != "task" and name in texts:
            inputs[region.seed.key] = texts[name]
        if not texts.get(name) and (parts := [part for it in attached if it.region == name for part in it.parts]):
            seeds[name] = "\n".join(part.stand_in for part in parts)
    return inputs, seeds


def _replies(events: list[e.Event]) -> list[cases.Reply]:
    tape, replies, unread = Tape(events), list[cases.Reply](), list[str]()
    for position, event in enumerate(events):
        match event:
            case e.Billed("stage" | "routing"):
                said = tape.reply(position)
                calls = tuple(map(_call, said.message.calls))
                replies.append(cases.Reply(said.message.text, said.cut_off, call=calls))
            case e.ToolFinished(index, tool, text) if tool not in REMADE or is_refusal(event):
                calls = tuple(
                    structs.replace(call, result=text) if (at, canonical_tool(call.name)) == (index, tool) else call
                    for at, call in enumerate(replies[-1].call)
                )
                replies[-1] = structs.replace(replies[-1], call=calls)
            case e.StageEnded("error", cause, by_model=True):
                replies.append(cases.Reply(error=cause))
            case e.Messaged(text):
                unread.append(text)
            case e.Delivered() if replies:
                replies[-1], unread = structs.replace(replies[-1], messages=(*replies[-1].messages, *unread)), []
    return replies


def _call(call: ToolCall) -> cases.Call:
    text = json.dumps(call.arguments, ensure_ascii=False)
    result = None if canonical_tool(call.name) in REMADE else "[error] The recording holds no result for this call."
    return cases.Call(call.name, call.broken or (call.arguments if _fits_toml(call.arguments) else text), result)


def _fits_toml(value: object, room: int = MAX_DEPTH // 2) -> bool:
    if isinstance(value, dict | list):
        return room > 0 and all(
            _fits_toml(it, room - 1) for it in (value.values() if isinstance(value, dict) else value)
        )
    return value is not None


def _answers(events: list[e.Event]) -> Iterator[str]:
    asked = None
    kept = [event for event in events if not isinstance(event, e.Said)]
    for at, event in enumerate(kept):
        if isinstance(event, e.Asked):
            asked = None if event.server else event.question
        elif isinstance(event, e.Answered) and asked and asked.kind != "tool_approval" and not asked.is_gate:
            # Resuming takes back the answer that aborted a run, and its checkpoint asks again.
            is_undone = "-point-" in asked.id and [*map(type, kept[at + 1 : at + 3])] == [e.Finished, e.Resumed]
            yield from () if is_undone else [_words(asked, event.answer)]


def _words(question: Question, answer: Answer) -> str:
    if answer.approved is not None:
        return "yes" if answer.approved else "no"
    return (answer.value or "") if answer.choice_index is None else question.options[answer.choice_index]


def _workers(events: list[e.Event]) -> Iterator[cases.Worker]:
    ended = {event.child: event for event in events if isinstance(event, e.ChildEnded)}
    is_fanning = False
    for event in events:
        is_fanning = isinstance(event, e.FannedOut) or (is_fanning and not isinstance(event, e.BatchEnded))
        if isinstance(event, e.WorkerRefused):
            yield cases.Worker(error=event.cause)
        elif isinstance(event, e.ChildSpawned) and is_fanning:
            end = ended.get(event.child) or e.ChildEnded(event.child, "cancelled", "it had not ended", None)
            yield cases.Worker(end.output.content if end.output else end.last_reply, end.failure)


def as_toml(case: cases.Case) -> str:
    text = "\n".join(_table("test", to_builtins(case))).lstrip() + "\n"
    if len(text.encode()) > MAX_BYTES:
        raise LeviathError(f"the case would be over the {MAX_BYTES >> 20} MiB that a test file may hold")
    return text


def _table(header: str, fields: dict[str, Any]) -> Iterator[str]:
    """One table of an array: its plain keys, then its maps and its own arrays of tables."""
    nested = {key: fields.pop(key) for key in ("inputs", "seeds", "files", "worker", "reply", "call") if key in fields}
    yield f"\n[[{header}]]" if header.count(".") < 2 else f"[[{header}]]"
    yield from pairs(fields)
    for key, value in nested.items():
        if isinstance(value, dict):
            yield from (f"\n[{header}.{key}]", *pairs(value))
        else:
            yield from (line for item in value for line in _table(f"{header}.{key}", item))
