"""A run that is in memory: its state, and the right to add to it."""

from __future__ import annotations

import asyncio
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any

from msgspec import json

from leviath.errors import LeviathError
from leviath.runs import events as e
from leviath.runs import fold, views
from leviath.runs.records import Question, Wait
from leviath.runs.shelf import Shelf
from leviath.store.journal import Headline, Pen
from leviath.tools.sandboxes import Sandboxes
from leviath.tools.scene import Scene

if TYPE_CHECKING:
    from leviath.config.model import Config
    from leviath.guard.decide import Guard
    from leviath.mime.parts import Part
    from leviath.runs.engine import Engine
    from leviath.runs.state import State
    from leviath.runs.tree import Tree

# These change what `lev ps` and `meta.json` say in a way that cannot wait.
_NEWS = frozenset({
    e.Spawned, e.Recovered, e.Paused, e.Resumed, e.Titled, e.Finished, e.StageEntered, e.StageEnded,
    e.Asked, e.Answered, e.Messaged, e.ChildSpawned, e.ChildEnded, e.ChildRevived, e.Awaiting, e.ChildDeleted,
})  # fmt: skip
MANY_STAGES = 100  # each export writes a row for every stage, so with more, a change of stage is mere progress


class RunFailed(LeviathError):
    """Ends the run in `error`, past any error edge."""


def folded(state: State, event: e.Event) -> bytes:
    """Apply an event that is happening now. Returns its line for the journal."""
    event.at = time.time()
    line = e.encode(event)
    fold.apply(state, event)
    return line


class Run:
    guard: Guard  # read at spawn, and again after a pause or an answer

    def __init__(self, engine: Engine, state: State, tree: Tree, epoch: int) -> None:
        self.engine, self.state, self._tree = engine, state, tree
        self.pen = Pen(state.id, state.launch.root, epoch, self.headline)
        self.driver: asyncio.Task[None] | None = None
        self.titler: asyncio.Task[None] | None = None
        self.timer: asyncio.TimerHandle | None = None
        self.guard_is_fresh = False
        self.sandboxes = Sandboxes(state.id)
        self._headline: Headline | None = None

    @property
    def config(self) -> Config:
        return self.engine.config

    @property
    def tree(self) -> Tree:
        return self._tree.current()

    @property
    def agent_folders(self) -> list[Path]:
        """Where the agents that it may start by name are."""
        return [*self.state.plan.brought_agents, *self.engine.agent_folders]

    def emit(self, event: e.Event) -> None:
        """Make it so. Events emitted with no `await` between them reach the disk together or not at all."""
        try:
            line = folded(self.state, event)
        except Exception as bug:
            self.engine.steering.crash(self, bug)  # its state may be half changed, so nothing more can be built on it
            raise
        self.engine.journal.append(self.pen, line)
        if (type(event) is e.ToolFinished or type(event) is e.Changed) and event.written:
            self.tree.set_written(self.state.id, self.state.written)
        self._headline = None
        if type(event) in _NEWS:
            self.engine.journal.renew_headline(self.pen)
            if len(self.state.plan.stages) <= MANY_STAGES or type(event) not in (e.StageEntered, e.StageEnded):
                self.engine.exporter.settle(self)

    def headline(self) -> Headline:
        state = self.state
        if self._headline is None:
            question = json.encode(state.question.question) if state.question else None
            finished_at = state.finish.at if state.finish else None
            self._headline = Headline(finished_at, state.length, question, json.encode(views.record(state)))
        return self._headline

    def stop(self) -> None:
        """Abort whatever is in flight. A driver that stops its own run just runs out of steps."""
        for task in (self.driver, self.titler):
            if task and task is not asyncio.current_task():
                task.cancel()

    def retire(self) -> None:
        """Break the cycles through this object, so that its memory is freed at once."""
        self.pen.headline, self.timer = None, None
        self.sandboxes.close()

    def scene(self, tool: str) -> Scene:
        state = self.state
        shelf = Shelf(self, tool)
        return Scene(self.guard, state.stage, state.plan.directory, state.id, self.tree.written, shelf, self.sandboxes)

    def finish_call(self, index: int, tool: str, text: str, parts: tuple[Part, ...] = ()) -> None:
        self.emit(e.ToolFinished(index, tool, text, parts=parts))

    def pause_for(self, blocker: str, remedy: str) -> None:
        if not self.state.finish:
            self.emit(e.Paused(Wait("needs_setup", blocker=blocker, remedy=remedy)))

    def question(self, label: str, **fields: Any) -> Question:
        state = self.state
        return Question(f"{state.id}-{label}-{state.questions + 1}", state.id, stage_name=state.stage.name, **fields)
