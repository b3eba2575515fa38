"""A `Runtime` whose runs are on a cluster. It drives nothing: it reads the store, and posts orders."""

from __future__ import annotations

import asyncio
import os
from collections.abc import Callable, Mapping
from contextlib import aclosing
from pathlib import Path

from msgspec import json, structs
from temporalio.client import Client

from leviath.blueprint.locate import locate
from leviath.cluster import kits, letters, temporal
from leviath.cluster.engine import ClusterEngine
from leviath.cluster.mirror import Mirror
from leviath.cluster.post import new_cause
from leviath.cluster.starting import waiting_record
from leviath.config.load import ConfigFile
from leviath.config.model import Cluster
from leviath.errors import LeviathError
from leviath.paths import Home
from leviath.runs import attachments, orders, spawning
from leviath.runs.forking import Wanted
from leviath.runs.history import read_record
from leviath.runs.records import Result, RunRecord, SpawnRequest, Started
from leviath.runs.runtime import Runtime
from leviath.store.journal import Headline, Pen
from leviath.store.postgres import Unreachable
from leviath.store.postgres_journal import COMMITS, Birth

TAKEN_SECS = 5  # how long a spawn waits for a worker to have room


class _FrontEngine(ClusterEngine):
    exporter: Mirror

    def __init__(
        self, home: Home, environ: Mapping[str, str], config_file: ConfigFile, cluster: Cluster, client: Client
    ) -> None:
        super().__init__(home, environ, config_file, cluster, client)
        self._listening = asyncio.create_task(self.journal.listen(COMMITS, self._hear))

    def _open_exporter(self) -> Mirror:
        return Mirror(self.home, self.journal)

    def _hear(self, root: str | None) -> None:
        self.watchers.changed(root or "")
        self.exporter.news.set()

    async def close(self) -> None:
        self._listening.cancel()
        await super().close()


class Front(Runtime):
    def __init__(
        self, home: Home, cluster: Cluster, *, environ: Mapping[str, str] | None = None, attended: bool = True
    ) -> None:
        super().__init__(home, environ=environ, attended=attended)
        self._cluster = cluster

    async def _open_engine(self) -> _FrontEngine:
        client = await temporal.connect(self._cluster, self._environ, lazy=True)  # reading needs no Temporal
        self._front = _FrontEngine(self._home, self._environ, self.config, self._cluster, client)
        self._front.post.ring_again("origin", self._front.exporter.origin)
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
        return await self._submit(record, queue, letters.Start(request, kit, offers))

    async def _fork(self, wanted: Wanted) -> Started:
        engine, kit = self._front, None
        source = read_record(engine.journal.stored.row(wanted.source).record)
        path = Path(source.agent_path)
        if wanted.blueprint:
            path = locate(wanted.blueprint, cwd=Path(source.workdir), search=engine.agent_folders)
            kit = await asyncio.to_thread(kits.pack, path, engine.agent_folders)
            wanted = structs.replace(wanted, blueprint=str(path))
        new_id = spawning.new_id(path)
        record = waiting_record(new_id, source.agent_name, str(path), source.task, source.workdir, source.yolo)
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
        return started

    async def _taken(self, record: RunRecord, queue: str, cause: str) -> Started:
        post, stored = self._front.post, self._front.journal.stored
        is_served = any(queue in worker.queue.split(",") for worker in stored.workers())
        async with aclosing(post.unread(cause)) as looks:
            async for secs, [run] in looks:
                if not run.is_held and (secs > TAKEN_SECS or not is_served):
                    why = "are all busy" if is_served else f"are none: start one with `lev worker --queue {queue}`"
                    waits = f"the run waits for a worker, as those on the queue '{queue}' {why}"
                    return Started(record.run_id, record.agent_path, record.workdir, record.yolo, (waits,))
        if (started := post.collect(cause).started) is None:
            raise LeviathError(f"run {record.run_id} was deleted as it started")
        return started

    async def cancel_by_force(self, run_id: str) -> None:
        """Take a run and its descendants from their workers, whether or not those or Temporal answer."""
        engine, run_id = self._front, self._resolve(run_id)
        engine.post.send(run_id, orders.Cancel(), None, cause := new_cause())
        await engine.journal.sync()
        await engine.see_obeyed(cause, force=True)
