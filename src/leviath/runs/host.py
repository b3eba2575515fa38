"""The one interface that every front uses, wherever the runs live.

A run id may be given by a unique prefix. Whatever is refused raises `LeviathError`.
"""

from __future__ import annotations

from collections.abc import AsyncIterator
from typing import Any, Literal, Protocol

from msgspec import Struct

from leviath.runs.records import Answer, Attachment, Question, Result, RunRecord, SpawnRequest, Started, Wait


class Description(Struct, frozen=True):
    """What a blueprint takes from its caller."""

    path: str
    accepts_task: bool
    task_required: bool
    inputs: tuple[str, ...]  # besides the task


class Line(Struct, frozen=True, tag=True):
    """One thing that happened, in words. It comes from the journal, so none is ever missed."""

    run_id: str
    at: float
    stage: str
    kind: Literal["stage", "reply", "call", "result", "usage", "note", "warning", "status"]
    text: str


class Delta(Struct, frozen=True, tag=True):
    """Part of a reply that is still arriving. A slow watcher may miss some; the whole follows as a `Line`."""

    run_id: str
    text: str
    turn: int = 0  # how many replies came before this one
    start: int = 0  # how many characters of this one came before, which shows a piece that was missed


class Preparing(Struct, frozen=True, tag=True):
    """A local model is being fetched, converted or loaded, or a cluster's store is awaited."""

    run_id: str
    text: str
    done: int | None
    total: int | None


class Snapshot(Struct, frozen=True, tag=True):
    """Where the watched run stands, with the open questions and the spend of it and its descendants."""

    record: RunRecord
    questions: tuple[Question, ...]
    tree_cost_usd: float
    blocked: Wait | None  # what it or a descendant has paused for, if that needs mending


class Skipped(Struct, frozen=True):
    id: str
    reason: str


class Deletion(Struct, frozen=True):
    deleted: list[str]
    skipped: list[Skipped]


Update = Line | Delta | Preparing | Snapshot


class Host(Protocol):
    async def describe(self, agent: str, cwd: str) -> Description: ...

    async def spawn(self, request: SpawnRequest) -> Started: ...

    async def fork(
        self,
        run_id: str,
        at: int | str | None = None,
        model: str | None = None,
        blueprint: str | None = None,
        message: str | None = None,
        max_cost_usd: float | None = None,
    ) -> Started:
        """A new run that keeps what this one did before a turn (from 1), or before its first turn in a stage.

        Without `at`, that is its last turn, or the point at which it failed. `blueprint` is a name or an absolute path.
        """

    async def runs(self) -> list[RunRecord]:
        """Unfinished runs and those that finished lately, oldest first."""

    async def result(self, run_id: str) -> Result:
        """The run as it stands now."""

    def watch(self, run_id: str) -> AsyncIterator[Update]:
        """All that the run and its descendants have done, then what they do. Ends with a finished `Snapshot`."""

    async def questions(self) -> list[Question]: ...

    async def answer(self, question_id: str, answer: Answer) -> str:
        """Returns the question's whole id."""

    async def message(
        self, run_id: str, text: str, region: str | None = None, attachments: tuple[Attachment, ...] = ()
    ) -> None: ...

    async def pause(self, run_id: str) -> None: ...

    async def resume(self, run_id: str, max_cost_usd: float | None = None) -> None: ...

    async def cancel(self, run_id: str) -> None: ...

    async def delete(self, run_id: str, force: bool = False) -> list[str]:
        """Erase a run and its descendants, and return their ids. With `force`, live ones are cancelled first."""

    async def delete_each(self, run_ids: list[str], force: bool = False) -> Deletion:
        """Erase those of these runs that can be. It looks for unused files once, where each `delete` would."""

    async def prune(self, older_than_secs: float, dry_run: bool = False) -> list[str]:
        """Delete each tree whose runs all finished at least that long ago."""

    async def health(self) -> dict[str, Any]:
        """The `health` object of `lev ps --json`."""
