"""`Runtime`: runs agents inside any asyncio program. The daemon is one of these behind a socket."""

from __future__ import annotations

import asyncio
import logging
import os
import time
from collections import Counter, defaultdict
from collections.abc import AsyncGenerator, Awaitable, Callable, Mapping, Sequence
from contextlib import aclosing, suppress
from pathlib import Path
from types import TracebackType
from typing import Any, Self

from msgspec import json, structs

from leviath.blueprint.locate import locate
from leviath.config.load import ConfigFile
from leviath.errors import LeviathError
from leviath.paths import Home
from leviath.runs import attachments as files
from leviath.runs import forking, housekeeping, orders, people, spawning, views
from leviath.runs.effects import Models
from leviath.runs.engine import Engine
from leviath.runs.history import read_record, read_result
from leviath.runs.host import Deletion, Description, Snapshot, Update
from leviath.runs.planning import priced
from leviath.runs.records import Answer, Attachment, Question, Result, RunRecord, SpawnRequest, Started, Status
from leviath.runs.steering import not_open
from leviath.runs.telemetry.switch import Switch
from leviath.store.journal import JournalError

log = logging.getLogger("leviath")

_HEALTH_GROUPS = {"running": "active", "waiting_input": "waiting", "paused": "paused", "starting": "idle"}


class Runtime:
    """Use it as `async with Runtime() as runtime`. Its methods are those of `Host`.

    With `attended=False` nobody is there to answer: an approval is denied, and the model cannot ask questions.
    `tools` are typed functions that run in this process, unasked, for the stages that grant them.
    `models`, such as a `ScriptedModel`, answers in place of the providers.
    Runs that are unfinished when it closes stay in the journal, for `recover` or the daemon to take up.
    """

    def __init__(
        self,
        home: Home | None = None,
        *,
        environ: Mapping[str, str] | None = None,
        attended: bool = True,
        tools: Sequence[Callable[..., object]] = (),
        models: Models | None = None,
    ) -> None:
        self._environ = dict(os.environ if environ is None else environ)
        self._home, self._attended = home or Home.from_env(self._environ), attended
        self.tools, self._models = tuple(tools), models
        self.config = ConfigFile(self._home, self._environ)
        self._started: Engine | None = None
        self._telemetry = Switch()
        self.before_deleting: Callable[[], Awaitable[None]] = lambda: asyncio.sleep(0)

    async def __aenter__(self) -> Self:
        self._started = await self._open_engine()
        return self

    async def _open_engine(self) -> Engine:
        engine = Engine(
            self._home, self._environ, self.config, attended=self._attended, tools=self.tools, models=self._models
        )
        await self._telemetry.follow_config(engine)
        return engine

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        engine, self._started = self._engine, None
        await engine.close()
        await self._telemetry.close()

    @property
    def _engine(self) -> Engine:
        if self._started is None:
            raise LeviathError("the runtime is not open: use `async with Runtime() as runtime`")
        return self._started

    def _resolve(self, prefix: str) -> str:
        self._engine.notice_takeovers()
        return prefix if prefix in self._engine.live else self._engine.journal.stored.resolve(prefix)

    # Starting

    async def describe(self, agent: str, cwd: str) -> Description:
        engine = self._engine
        engine.read_config()
        loaded = engine.blueprints.load(locate(agent, cwd=Path(cwd), search=engine.agent_folders))
        inputs = loaded.blueprint.inputs
        required = any(given.key == "task" and given.required for given in inputs)
        others = tuple(dict.fromkeys(given.key for given in inputs if given.key != "task"))
        return Description(str(loaded.path), loaded.blueprint.accepts_task, required, others)

    async def spawn(self, request: SpawnRequest, check: Callable[[str], str | None] | None = None) -> Started:
        """`check` says what is wrong with an answer, which then goes back to the model."""
        engine = self._engine
        if engine.journal.failure:
            await engine.journal.sync()
        await self._telemetry.follow_config(engine)
        started = await spawning.spawn_root(engine, request)
        if check:
            engine.answer_checks[started.run_id] = check
        if request.watched:
            engine.watchers.expect(started.run_id)
        await engine.exporter.flush()
        return self._with_warnings(started)

    def _with_warnings(self, started: Started) -> Started:
        warnings = started.warnings + self._telemetry.warnings
        if not os.path.isdir(folder := self._home.runs / started.run_id):
            warnings += (f"{folder} cannot be written, so the run has only its journal until that is mended",)
        return structs.replace(started, warnings=warnings)

    async def fork(
        self,
        run_id: str,
        at: int | str | None = None,
        model: str | None = None,
        blueprint: str | None = None,
        message: str | None = None,
        max_cost_usd: float | None = None,
    ) -> Started:
        engine = self._engine
        spawning.check_text("the message", message or "")
        if max_cost_usd is not None:
            spawning.check_cap(max_cost_usd)
        engine.read_config()
        await engine.journal.sync()
        started = await self._fork(forking.Wanted(self._resolve(run_id), at, model, blueprint, message, max_cost_usd))
        await engine.exporter.flush()
        return started

    async def _fork(self, wanted: forking.Wanted) -> Started:
        return await forking.fork(self._engine, wanted)

    async def recover(self) -> None:
        """Take up every unfinished run whose owner is dead, and bring run directories up to date."""
        self._engine.notice_takeovers()
        journal = self._engine.journal
        owners: defaultdict[str, set[str]] = defaultdict(set)
        for row in journal.stored.unsettled(but_of=journal.owner):
            owners[row.root].add(row.owner)
        for root, names in owners.items():
            if not any(map(journal.is_alive, names)):
                with suppress(LeviathError):  # another process was quicker, or the disk is full
                    self._engine.adopt(root)
                await asyncio.sleep(0)

    # Reading

    def _listed_since(self) -> float:
        return time.time() - self._engine.read_config().limits.finished_retention_secs

    async def runs(self) -> list[RunRecord]:
        engine = self._engine
        engine.notice_takeovers()
        rows = engine.journal.stored.current(self._listed_since())
        records = [
            views.record(run.state) if (run := engine.live.get(row.id)) else read_record(row.record) for row in rows
        ]
        with suppress(JournalError):
            await engine.journal.sync()  # whoever sees that a run has finished can read its answer from the disk
        return records

    async def result(self, run_id: str) -> Result:
        engine, run_id = self._engine, self._resolve(run_id)
        if run := engine.live.get(run_id):
            result = views.result(run.state)
            await engine.exporter.flush()
            return result
        return read_result(engine.journal.stored, engine.plans, run_id)

    async def watch(self, run_id: str) -> AsyncGenerator[Update, None]:
        engine = self._engine
        async with aclosing(engine.watchers.watch(engine.journal.stored, self._resolve(run_id))) as updates:
            async for update in updates:
                yield update

    async def wait(self, run_id: str) -> Result:
        """The result, once the run has finished or has paused for something that must be mended."""
        async with aclosing(self.watch(run_id)) as updates:
            async for update in updates:
                if isinstance(update, Snapshot) and update.blocked:
                    return structs.replace(await self.result(run_id), blocked=update.blocked)
        return await self.result(run_id)

    async def questions(self) -> list[Question]:
        return [json.decode(question, type=Question) for question in self._engine.journal.stored.questions()]

    async def health(self) -> dict[str, Any]:
        engine, journal = self._engine, self._engine.journal
        groups = Counter(
            _HEALTH_GROUPS.get(run.state.status if (run := engine.live.get(run_id)) else status, "terminal")
            for run_id, status in journal.stored.current_statuses(self._listed_since())
        )
        return {
            "agents": {group: groups[group] for group in (*_HEALTH_GROUPS.values(), "terminal")},
            **engine.providers.health(),
            **engine.tool_slots.health(),
            "journal": {
                "appends_attempted": journal.commits,
                "appends_failed": journal.failed_commits,
                "snapshots_failed": engine.exporter.failures,
                "queue_depth": journal.queue_depth,
                "last_error": journal.failure,
            },
        }

    # Steering. Each returns once what it did is on disk.

    async def answer(self, question_id: str, answer: Answer) -> str:
        stored = self._engine.journal.stored.questions(question_id) if question_id else []
        found = [json.decode(question, type=Question) for question in stored]
        found = [question for question in found if question.id == question_id] or found
        if len(found) > 1:
            raise LeviathError(f"'{question_id}' starts {len(found)} open questions: `lev respond` lists their ids")
        is_in_words = answer.value is not None and answer.approved is None and answer.choice_index is None
        if answer.attachments and not is_in_words:
            raise LeviathError("files can be attached only to an answer in words")
        if not found:
            raise not_open(question_id)
        [question] = found
        attached = await files.in_flight(self._engine, question.agent_id, answer.attachments)
        spawning.check_text("the answer", f"{answer.value}{answer.feedback}")
        fitted = people.fitted(question, answer)
        await self._engine.order(question.agent_id, orders.Respond(question.id, fitted, attached))
        return question.id

    async def message(
        self, run_id: str, text: str, region: str | None = None, attachments: tuple[Attachment, ...] = ()
    ) -> None:
        spawning.check_text("the message", text)
        attached = await files.in_flight(self._engine, run_id := self._resolve(run_id), attachments, region)
        await self._engine.order(run_id, orders.Message(text, region, attached))

    async def pause(self, run_id: str) -> None:
        await self._engine.order(self._resolve(run_id), orders.Pause())

    async def resume(self, run_id: str, max_cost_usd: float | None = None) -> None:
        run_id = self._resolve(run_id)
        if max_cost_usd is not None:
            spawning.check_cap(max_cost_usd)
            priced(self._engine.peek(run_id).plan.sources.models)
        self._engine.read_config()
        await self._engine.order(run_id, orders.Resume(max_cost_usd))

    async def cancel(self, run_id: str) -> None:
        await self._engine.order(self._resolve(run_id), orders.Cancel())

    # Housekeeping

    def relist_models(self) -> None:
        """Have every provider's list of models read again, in the background."""
        self._engine.providers.relist(self._engine.config)

    async def delete(self, run_id: str, force: bool = False) -> list[str]:
        await self.before_deleting()
        return await asyncio.shield(housekeeping.delete(self._engine, self._resolve(run_id), force=force))

    async def delete_each(self, run_ids: list[str], force: bool = False) -> Deletion:
        await self.before_deleting()
        self._engine.notice_takeovers()
        return await asyncio.shield(housekeeping.delete_each(self._engine, run_ids, force=force))

    async def prune(self, older_than_secs: float, dry_run: bool = False) -> list[str]:
        await self.before_deleting()
        return await asyncio.shield(housekeeping.prune(self._engine, older_than_secs, dry_run=dry_run))


async def cancel_on_disk(home: Home, environ: Mapping[str, str], run_id: str, *, force: bool) -> Status:
    """Cancel a run without driving anything. With `force`, it is first taken from a process that is driving it."""
    defaults = ConfigFile(home._replace(config_override=os.devnull), environ)  # a broken config must not prevent it
    engine = Engine(home, environ, defaults, attended=True)
    engine.closing = True
    try:
        row = engine.journal.stored.row(engine.journal.stored.resolve(run_id))
        if row.finished_at is not None:
            return read_record(row.record).status
        engine.adopt(row.root, force=force)
        run = engine.open(row.id)
        engine.steering.cancel(run)
        await engine.exporter.flush()
        return run.state.status
    finally:
        await engine.close()
