"""A `Runtime` whose runs are on a cluster. It drives nothing: it reads the store, and posts orders."""

from __future__ import annotations

import asyncio
import os
from collections.abc import Callable, Mapping
from contextlib import aclosing
from pathlib import Path
from typing import Any

from msgspec import json, structs
from temporalio.client import Client

from leviath.blueprint.locate import locate
from leviath.cluster import kits, letters, temporal
from leviath.cluster.engine import ClusterEngine
from leviath.cluster.mirror import Mirror
from leviath.cluster.post import new_cause
from leviath.cluster.relay import Audience
from leviath.cluster.starting import waiting_record
from leviath.config.load import ConfigFile
from leviath.config.model import Cluster
from leviath.errors import LeviathError
from leviath.paths import Home
from leviath.runs import attachments, fold, orders, spawning
from leviath.runs import events as e
from leviath.runs.forking import Wanted
from leviath.runs.history import read_record
from leviath.runs.records import Question, Result, RunRecord, SpawnRequest, Started
from leviath.runs.runtime import Runtime
from leviath.store.journal import Headline, Pen
from leviath.store.postgres import ALIVE, Unreachable
from leviath.store.postgres_journal import Birth

TAKEN_SECS = 5  # how long a spawn waits for a worker to have room


class _FrontEngine(ClusterEngine):
    exporter: Mirror

    def __init__(
        self, home: Home, environ: Mapping[str, str], config_file: ConfigFile, cluster: Cluster, client: Client
    ) -> None:
        super().__init__(home, environ, config_file, cluster, client)
        self.watchers = Audience(self.journal, self.exporter.news.set)

    def _open_exporter(self) -> Mirror:
        return Mirror(self.home, self.journal)


class Front(Runtime):
    def __init__(
        self, home: Home, cluster: Cluster, *, environ: Mapping[str, str] | None = None, attended: bool = True
    ) -> None:
        super().__init__(home, environ=environ, attended=attended)
        self._cluster = cluster

    async def _open_engine(self) -> _FrontEngine:
        client = await temporal.connect(self._cluster, self._environ, lazy=True)  # reading needs no Temporal
        self._front = _FrontEngine(self._home, self._environ, self.config, self._cluster, client)
        return self._front

    async def recover(self) -> None:
        """Temporal sees to that."""

    async def runs(self) -> list[RunRecord]:
        records = await super().runs()
        await self._engine.exporter.flush()
        return records

    async def result(self, run_id: str) -> Result:
        result = await super().result(run_id)
        await self._engine.exporter.flush()
        return result

    async def questions(self) -> list[Question]:
        questions = await super().questions()
        await self._engine.exporter.flush()
        return questions

    async def health(self) -> dict[str, Any]:
        """Its pools and breakers are empty, as each worker has its own."""
        stored = self._front.journal.stored
        waiting = stored.query("select distinct queue from runs where finished_at is null order by 1")
        served = self._served_queues()
        return await super().health() | {"unserved_queues": [it for (it,) in waiting if it not in served]}

    def _served_queues(self) -> set[str]:
        return {queue for worker in self._front.journal.stored.workers() for queue in worker.queue.split(",")}

    async def spawn(self, request: SpawnRequest, check: Callable[[str], str | None] | None = None) -> Started:
        engine = self._engine
        engine.read_config()
        queue = temporal.checked_queue(self._cluster.queue if request.queue is None else request.queue)
        workdir = os.path.abspath(os.path.join(request.cwd, request.workdir))
        spawning.check_request(request, workdir)
        loaded = spawning.blueprint_of(engine, request)
        kit = None if request.blueprint_text else await asyncio.to_thread(kits.pack, loaded.path, engine.agent_folders)
        offers = await attachments.read(engine, request.attachments)
        path, yolo = str(loaded.path), request.yolo or request.yolo_profile is not None
        unattended = request.unattended or not self._attended
        request = structs.replace(
            request, agent=path, workdir=workdir, attachments=(), queue=None, unattended=unattended
        )
        run_id = spawning.new_id(loaded.path)
        record = waiting_record(run_id, loaded.blueprint.agent.name, path, request.task, workdir, yolo)
        record = structs.replace(record, metadata=request.metadata, num_stages=len(loaded.blueprint.stages))
        if request.watched:
            engine.watchers.expect(run_id)
        return await self._submit(record, queue, letters.Start(request, kit, offers))

    async def _fork(self, wanted: Wanted) -> Started:
        engine, kit = self._front, None
        fold.opening(e.decode(engine.journal.stored.lines(wanted.source)))  # refuses a run that has not started
        source = read_record(engine.journal.stored.row(wanted.source).record)
        path = Path(source.agent_path)
        if wanted.blueprint:
            path = locate(wanted.blueprint, cwd=Path(source.workdir), search=engine.agent_folders)
            kit = await asyncio.to_thread(kits.pack, path, engine.agent_folders)
            wanted = structs.replace(wanted, blueprint=str(path))
        new_id = spawning.new_id(path)
        record = waiting_record(new_id, source.agent_name, str(path), source.task, source.workdir, source.yolo)
        record = structs.replace(record, metadata=source.metadata, num_stages=source.num_stages)
        return await self._submit(record, engine.queue_of(wanted.source), letters.Fork(wanted, kit))

    async def _submit(self, record: RunRecord, queue: str, order: letters.Start | letters.Fork) -> Started:
        """A run that its worker refuses while the caller waits leaves nothing behind."""
        engine, run_id, cause = self._front, record.run_id, new_cause()
        journal, headline = engine.journal, Headline(None, 0, None, json.encode(record))
        journal.stored.value("select true")  # fail now, and not after a commit that is retried for ever
        engine.exporter.awaited.add(run_id)
        journal.add(Birth(run_id, run_id, queue=queue, origin=engine.exporter.origin))
        journal.renew_headline(Pen(run_id, run_id, 0, lambda: headline))
        engine.post.send(run_id, order, None, cause)
        try:
            await engine.ring_or_withdraw(run_id, cause)
            started = await self._taken(record, queue, cause)
        except Unreachable:
            raise
        except LeviathError:
            journal.stored.remove([run_id])
            raise
        finally:
            engine.exporter.awaited.discard(run_id)
        await engine.exporter.flush()
        return self._with_warnings(started)

    async def _taken(self, record: RunRecord, queue: str, cause: str) -> Started:
        post, is_served = self._front.post, queue in self._served_queues()
        async with aclosing(post.unread(cause)) as looks:
            async for secs, [run] in looks:
                if not run.is_held and (secs > TAKEN_SECS or not is_served) and self._stop_awaiting(cause):
                    why = "all are busy" if is_served else f"start one with `lev worker --queue {queue}`"
                    waits = f"the run waits for a worker on the queue '{queue}': {why}"
                    return Started(record.run_id, record.agent_path, record.workdir, record.yolo, (waits,))
        if (started := post.collect(cause).started) is None:
            raise LeviathError(f"run {record.run_id} was deleted as it started")
        return started

    def _stop_awaiting(self, cause: str) -> bool:
        """Let the worker know that nobody will hear its reply, unless one has just taken the run."""
        query = f"""update mail set cause = null from runs
            where cause = ? and runs.id = recipient and not (held and owner in {ALIVE}) returning true"""
        return bool(self._front.journal.stored.value(query, (cause,)))

    async def cancel_by_force(self, run_id: str) -> None:
        """Take a run and its descendants from their workers, whether or not those or Temporal answer."""
        engine, run_id = self._front, self._resolve(run_id)
        engine.post.send(run_id, orders.Cancel(), None, cause := new_cause())
        await engine.journal.sync()
        await engine.see_obeyed(cause, force=True)
