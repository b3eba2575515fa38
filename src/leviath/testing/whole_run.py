"""A case with replies: a whole run in a scratch workdir, with no key and no network."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Iterator, Sequence
from itertools import count
from pathlib import Path
from typing import Any

from msgspec import DecodeError, json, structs

from leviath.blueprint.model import Blueprint
from leviath.context.messages import AssistantMessage, ToolCall, ToolSpec
from leviath.errors import LeviathError
from leviath.guard import names
from leviath.guard.decide import Allow, Deny, Verdict
from leviath.providers.contract import ModelError, Reply, Usage
from leviath.runs import batch, fan_out, people, views
from leviath.runs import events as e
from leviath.runs.live import Run
from leviath.runs.records import Answer, Question
from leviath.runs.toolbox import Toolbox
from leviath.settings import canonical_tool
from leviath.testing import cases, expectations
from leviath.testing.bench import Bench, furnish
from leviath.testing.model import SUMMARY, ModelRequest, Said, ScriptedModel
from leviath.testing.scratch import Scratch, scratch
from leviath.tools.catalog import Tool
from leviath.tools.found import FileTool, Found, FoundTool, FunctionTool, ServerTool

# These change the world, but only inside the scratch workdir and the scratch journal.
_CONFINED = frozenset({*names.MODIFYING, *names.SUBAGENT, names.CONTEXT_EXPORT, names.FAN_OUT})


async def problems(case: cases.Case, blueprint: Path, agents: Sequence[Path], allows_commands: bool) -> list[str]:
    """Why the case fails. Its sub-agents are looked for in `agents`."""
    config = {
        "agent_paths": [str(folder) for folder in agents],
        "nudge": case.nudge,
        "limits": {"max_run_iterations": 0, "default_max_iterations": case.default_max_iterations},
        "tool_script_permissions": {
            "http_get": "deny",
            "http_post": "deny",
            "shell": "allow" if allows_commands else "deny",
        },
    }
    with scratch(**config) as place:
        await furnish(place.workdir, case, blueprint.with_name("tests"))
        bench = _Scripted(place, case, allows_commands)
        try:
            run = bench.open(await bench.run_case(blueprint, place.workdir, bench.answer_to))
            events = list(e.decode(bench.journal.stored.lines(run.state.id)))
            cost = run.tree.members[run.state.id].spent_usd
            unmet = expectations.of_run(case, views.result(run.state), run.state, events, cost)
            return bench.faults or [*unmet, *bench.left_over()]
        finally:
            await bench.close()


class _Toolbox(Toolbox):
    """The blueprint's own files, and a stand-in for each other tool whose results the case gives. No server starts."""

    stand_ins: set[str]

    async def find(self, blueprint: Blueprint, directory: Path, launch: e.Launch, *_: object) -> Found:
        found = await self.scan(Found(), blueprint, directory, launch)
        missing = self.stand_ins - names.ALL - {tool.spec.name for tool in found.tools}
        return structs.replace(found, tools=(*found.tools, *map(_stand_in, sorted(missing))))


def _stand_in(name: str) -> FoundTool:
    spec = ToolSpec(name, "", {"type": "object"})
    server, is_remote, remote_name = name.partition("__")
    return ServerTool(spec, server, False, remote_name, False) if is_remote else FunctionTool(spec)


class _Scripted(Bench):
    def __init__(self, place: Scratch, case: cases.Case, allows_commands: bool) -> None:
        summaries = deque(case.summaries)
        model = ScriptedModel(then=self._next_reply, summary=lambda _: summaries.popleft() if summaries else SUMMARY)
        super().__init__(
            place.home, {**place.environ, "PATH": os.environ.get("PATH", "")}, case, allows_commands, model
        )
        self.toolbox = toolbox = _Toolbox(place.home, {}, ())
        toolbox.stand_ins = {canonical_tool(c.name) for reply in case.reply for c in reply.call if c.result is not None}
        self.effects = self.effects._replace(judge=self._judge, perform=self._perform, start_worker=self._start_worker)
        self.faults: list[str] = []
        self._replies: dict[str, deque[cases.Reply]] = {}  # by `when`
        for reply in case.reply:
            self._replies.setdefault(reply.when, deque()).append(reply)
        self._answers, self._workers, self._numbers = deque(case.answers), deque(case.worker), count(1)
        self._latest: dict[str, cases.Reply] = {}  # by run

    def left_over(self) -> Iterator[str]:
        if unused := sum(map(len, self._replies.values())):
            yield f"the run ended with {unused} of its {len(self.case.reply)} replies unused"

    def _stop(self, run: Run, fault: str | None) -> None:
        self.faults += filter(None, [fault])
        self.steering.cancel(self.open(run.state.launch.root))

    async def _next_reply(self, request: ModelRequest) -> Said:
        run = self.live[request.run_id]
        suited = (when for when, left in self._replies.items() if left and when and when in request.task)
        left = self._replies.get(max(suited, key=len, default="") if run.state.launch.parent else "")
        if not left:
            what = "which stage comes next" if request.kind == "routing" else "for another turn"
            who = f" of the sub-agent for {request.task[:80]!r}" if run.state.launch.parent else ""
            fault = f"stage '{request.stage}'{who} asked {what}, and the case has no reply left"
            self._stop(run, None if self.case.expect_status == "cancelled" else fault)
            return ""
        reply = self._latest[request.run_id] = left.popleft()
        for text in reply.messages:
            run.emit(e.Messaged(text))
        if reply.error is not None:
            return ModelError(reply.error)
        calls = tuple(_made(f"call_{next(self._numbers)}", call) for call in reply.call)
        return Reply(AssistantMessage(reply.text, calls), Usage(), reply.cut_off)

    def answer_to(self, question: Question) -> Answer | None:
        if question.kind == "tool_approval" or question.is_gate:
            return Answer(approved=True)
        if not self._answers and self.case.expect_status == "cancelled":
            return None
        if not self._answers:
            raise LeviathError(f"the run asked {question.prompt[:200]!r}, and the case's `answers` has none left")
        if not (text := self._answers.popleft()):
            return Answer(value="") if not question.required else Answer()
        chosen = Answer(choice_index=question.options.index(text)) if text in question.options else Answer(text)
        return people.fitted(question, chosen)

    def _result(self, run: Run, index: int, tool: str) -> str | None:
        """The result that the case gives for a call, unless a hook has put another in its place."""
        call = next(iter(self._latest[run.state.id].call[index:]), None)
        return call.result if call and canonical_tool(call.name) == tool else None

    async def _judge(self, run: Run, index: int, tool: str, arguments: Any, written: int) -> Verdict:
        """A call with a result is not run, so its paths, which may be another machine's, are not held against it."""
        result = self._result(run, index, tool)
        if result is None or run.guard.policy(run.state.stage, tool) == "deny":
            return await batch.judge(run, index, tool, arguments, written)
        return Deny(result) if tool in names.BLOCKING else Allow()

    async def _perform(self, run: Run, index: int, tool: Tool, arguments: Any) -> None:
        found = run.state.plan.sources.found.tools
        is_rhai = any(it.spec.name == tool.name and isinstance(it, FileTool) and not it.is_python for it in found)
        if (result := self._result(run, index, tool.name)) is not None:
            run.finish_call(index, tool.name, result)
        elif not tool.changes_world or tool.name in _CONFINED or is_rhai or self.allows_commands:
            await batch.perform(run, index, tool, arguments)
        else:
            run.finish_call(index, tool.name, "[denied] It was not run.")
            remedy = "give the call a `result`, or pass --allow-commands if you trust the case"
            self._stop(run, f"{tool.name} could do anything on this machine, so it was not run: {remedy}")

    async def _start_worker(self, run: Run, call: e.FannedOut, task: str) -> None:
        if not self._workers:
            await fan_out.start_worker(run, call, task)
            return
        worker, child = self._workers.popleft(), f"worker-{next(self._numbers)}"
        run.emit(e.ChildSpawned(child, call.index))
        run.emit(e.ChildEnded(child, "error" if worker.error else "complete", worker.error, None, worker.answer))


def _made(call_id: str, call: cases.Call) -> ToolCall:
    if isinstance(call.arguments, dict):
        return ToolCall(call_id, call.name, json.decode(json.encode(call.arguments)))  # TOML has dates, and JSON not
    try:
        return ToolCall(call_id, call.name, json.decode(call.arguments, type=dict[str, Any]))
    except (DecodeError, RecursionError):
        return ToolCall(call_id, call.name, {"_raw": call.arguments}, call.arguments)
