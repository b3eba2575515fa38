"""A run's events as the frames of the WebSocket."""

from __future__ import annotations

from collections.abc import Iterator

from leviath.context.messages import ToolResult
from leviath.http.call import Json
from leviath.runs import events as e
from leviath.runs import fold
from leviath.runs.narration import Narrator
from leviath.runs.records import TOKEN_KINDS
from leviath.runs.state import State

SUMMARY_CHARS = 200


def frame(kind: str, run_id: str, fields: Json) -> Json:
    return {"type": kind, "agent_id": run_id, "run_id": run_id, **fields}


class Teller:
    """Give it one run's events in order."""

    def __init__(self, state: State) -> None:
        self.state, self._narrator, self._lines = state, Narrator(state.id), 0
        self._status: Json = {}
        self._begun: set[int] = set()  # the calls of the latest reply whose start has been told

    def frames(self, event: e.Event) -> list[Json]:
        left = self._narrator.stage
        fold.apply(self.state, event)
        if isinstance(event, e.Replied):
            self._begun.clear()
        told = [*self._log(event), *self._news(event, left), *self._next_call()]
        if self.state.visits and (status := _status(self.state)) != self._status:
            self._status = status
            told.insert(len(told) - isinstance(event, e.Finished | e.Asked), ("agent_status", status))
        return [frame(kind, self.state.id, fields) for kind, fields in told]

    def _log(self, event: e.Event) -> Iterator[tuple[str, Json]]:
        for line in self._narrator.lines(event):
            self._lines += 1
            yield (
                "log",
                {"line": line.text, "number": self._lines, "kind": line.kind, "stage": line.stage, "at": line.at},
            )

    def _begin(self, index: int) -> Iterator[tuple[str, Json]]:
        if index not in self._begun:
            self._begun.add(index)
            yield "tool_call_started", _call(self.state, index)

    def _next_call(self) -> Iterator[tuple[str, Json]]:
        """Only a call that can change the world is journaled beforehand. Any other starts when its turn comes."""
        if not (batch := self.state.batch):
            return
        for index, call in enumerate(batch.message.calls):
            if index not in batch.finished:
                tool = self.state.visit.plan.tools.get(call.name)
                yield from self._begin(index) if tool and not tool.changes_world else ()
                return

    def _news(self, event: e.Event, left: str) -> Iterator[tuple[str, Json]]:
        state = self.state
        match event:
            case e.Spawned():
                yield "agent_spawned", {"blueprint": state.plan.blueprint.agent.name, "parent_id": state.launch.parent}
            case e.Titled(title) if title:
                yield "run_renamed", {"title": title}
            case e.Billed():
                yield "tokens", {name: getattr(state.tally, name) for name in TOKEN_KINDS}
            case e.Replied() | e.BatchEnded():
                total = sum(state.window.region_tokens().values())
                yield "context_update", {"total_tokens": total, "max_tokens": state.plan.layouts.window}
            case e.StageEntered(stage) if left:
                yield "stage_transition", {"from": left, "to": stage, "iteration": state.iterations}
            case e.ToolStarted(index):
                yield from self._begin(index)
            case e.ToolFinished(index, tool, text) if state.batch:
                yield from self._begin(index)
                ending = {"ok": not ToolResult("", tool, text).failed, "summary": text[:SUMMARY_CHARS]}
                yield "tool_call_finished", _call(state, index) | ending
            case e.SpendPassed(threshold, total_usd):
                spend = {"threshold_usd": threshold, "total_usd": total_usd}
                yield "agent_spend", {**spend, "complete": not state.tally.unpriced_calls, "stage": state.stage.name}
            case e.Asked(question):
                yield "interaction_needed", {"request": question}
            case e.Finished(status, error):
                yield "agent_completed", {"status": status, "result": error, **_if_set(final_output=state.output)}


def _status(state: State) -> Json:
    return {
        "status": state.status,
        "stage": state.stage.name,
        "iteration": state.iterations,
        "tool_calls": state.tool_calls,
        "accepts_messages": state.stage.accepts_messages,
        **_if_set(wait_reason=state.waiting_on, title=state.title and state.title.title),
    }


def _call(state: State, index: int) -> Json:
    assert state.batch
    call = state.batch.message.calls[index]
    return {"call_id": call.id, "execution_id": f"{state.id}-{state.iterations}-{index}", "tool": call.name}


def _if_set(**values: object) -> Json:
    return {name: value for name, value in values.items() if value}
