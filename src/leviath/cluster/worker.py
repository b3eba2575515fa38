"""A worker: the ordinary engine, which Temporal gives runs to drive."""

from __future__ import annotations

import asyncio
import logging
import os
import threading
import time
from collections.abc import AsyncIterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import asynccontextmanager, suppress
from datetime import timedelta
from typing import Any

from temporalio import activity, worker
from temporalio.client import Client
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory

from leviath.cluster import temporal
from leviath.cluster.engine import ClusterEngine
from leviath.cluster.relay import Relay
from leviath.cluster.visit import Attempt
from leviath.config.load import ConfigFile
from leviath.config.model import Cluster
from leviath.errors import LeviathError
from leviath.paths import Home
from leviath.runs import webhook
from leviath.runs.engine import GRACE_SECS
from leviath.runs.telemetry.switch import Switch
from leviath.store.journal import JournalError

log = logging.getLogger("leviath")

TOOL_GRACE_SECS = 60  # how long a tool that is changing the world may go on once the worker is told to stop
HANDOVER_SECS = 15  # how long it then waits for Temporal and PostgreSQL
WEDGED_SECS = 60  # an engine that has been held up for this long stops vouching for its runs
BEATS_A_FAILOVER = 3
TICK_SECS = 1.0


@asynccontextmanager
async def working(
    home: Home, environ: Mapping[str, str], cluster: Cluster, queues: Sequence[str], max_runs: int
) -> AsyncIterator[Worker]:
    """Take runs for as long as this lasts, then hand them over."""
    queues = [*dict.fromkeys(map(temporal.checked_queue, queues))]
    client = await temporal.connect(cluster, environ)
    serving = Worker(ClusterEngine(home, environ, ConfigFile(home, environ), cluster, client, queues))
    try:
        serving.start(client, max_runs)
        yield serving
    finally:
        await serving.stop()


class Worker:
    """Temporal's side has a thread of its own, so that a busy engine, or one that waits for PostgreSQL, is not dead."""

    def __init__(self, engine: ClusterEngine) -> None:
        self.engine, self._loop = engine, asyncio.get_running_loop()
        engine.watchers = Relay(engine.journal)
        self.call_grace_secs: float = GRACE_SECS
        self._telemetry = Switch()
        self._ticked_at = time.monotonic()
        self._stopping: Future[None] = Future()
        self._ended: Future[None] = Future()
        self.ended = asyncio.wrap_future(self._ended)  # early, if Temporal turns the worker away
        listening = engine.journal.listen(engine.journal.owner, self._hear)
        self._tasks = [asyncio.create_task(job) for job in (listening, self._tick())]

    def start(self, client: Client, max_runs: int) -> None:
        def poll() -> None:
            try:
                self._ended.set_result(asyncio.run(self._poll(client, max_runs)))
            except Exception as error:
                self._ended.set_exception(temporal.unreachable(self.engine.cluster, error.__cause__ or error))

        threading.Thread(target=poll, name="temporal", daemon=True).start()
        if patience := self.engine.config.limits.interaction_timeout_secs:
            self.engine.post.ring_expired(self.engine.queues, patience)

    async def stop(self) -> None:
        """Each run is given back at its next step. Model calls are cut short soon, and tools much later."""
        engine, began = self.engine, time.monotonic()
        engine.closing = True
        self._stopping.set_result(None)
        while not self.ended.done():
            await asyncio.wait([self.ended], timeout=0.02)
            for run in engine.live.values():
                if time.monotonic() - began > (
                    TOOL_GRACE_SECS if run.state.is_changing_world else self.call_grace_secs
                ):
                    run.stop()
        for task in self._tasks:
            task.cancel()
        await engine.close()
        await self._telemetry.close()
        await self.ended

    def exit_if_stuck(self) -> None:
        """For a thread of its own, beside `stop`: without both servers that never ends. Exiting is as safe as dying."""
        runs, began = self.engine.live, time.monotonic()
        while time.monotonic() - began < TOOL_GRACE_SECS and any(
            run.state.is_changing_world for run in [*runs.values()]
        ):
            time.sleep(TICK_SECS)
        time.sleep(HANDOVER_SECS)
        log.error("Temporal or PostgreSQL does not answer, so the runs will move as those of a dead worker do")
        os._exit(1)

    # On the engine's loop

    def _hear(self, run_id: str | None) -> None:
        visits = self.engine.visits
        for visit in [*visits.values()] if run_id is None else filter(None, [visits.get(run_id)]):
            visit.hear()

    async def _tick(self) -> None:
        """It stands still if the loop is blocked, or PostgreSQL is out of reach."""
        while True:
            self.engine.post.sweep()
            with suppress(JournalError):
                await self.engine.journal.sync()
            self._ticked_at = time.monotonic()
            await self._telemetry.follow_config(self.engine)
            await asyncio.sleep(TICK_SECS)

    async def _attend(self, run_id: str, epoch: int, attempt: Attempt) -> temporal.Rest:
        engine = self.engine
        await self._telemetry.follow_config(engine)  # which reads the config
        rest = await engine.visit(run_id, epoch, attempt)
        stored = engine.journal.stored
        owed = "select finished_at from runs where id = ? and has_webhook and finished_at > notified"
        if rest.is_over and (ended_at := stored.value(owed, (run_id,))):
            request = asyncio.to_thread(webhook.request_of, stored, run_id)
            await webhook.deliver(run_id, request, engine.config, engine.environ)
            stored.mark_notified(run_id, ended_at)
        return rest

    # On Temporal's

    async def _poll(self, client: Client, max_runs: int) -> None:
        beat = timedelta(seconds=self.engine.cluster.failover_secs / BEATS_A_FAILOVER)
        workers = [
            worker.Worker(
                client,
                task_queue=temporal.task_queue(queue),
                workflows=[temporal.RunWorkflow],
                activities=[self._drive],
                max_concurrent_activities=max_runs,
                max_cached_workflows=0,  # or a dead worker's next steps would wait for it
                max_heartbeat_throttle_interval=beat / 2,
                graceful_shutdown_timeout=timedelta(seconds=TOOL_GRACE_SECS + temporal.CALL_SECS),
                disable_eager_activity_execution=True,
                debug_mode=True,  # a busy process is not a deadlocked workflow
            )
            for queue in self.engine.queues
        ]
        running = asyncio.gather(*(each.run() for each in workers))
        ends: list[asyncio.Future[Any]] = [running, asyncio.wrap_future(self._stopping)]
        await asyncio.wait(ends, return_when=asyncio.FIRST_COMPLETED)
        # A worker that Temporal turned away never finishes shutting down, so its error must not wait for that.
        await asyncio.gather(running, *(each.shutdown() for each in workers))

    @activity.defn(name=temporal.ACTIVITY)
    async def _drive(self, is_handed_over: bool) -> temporal.Rest:
        """The epoch is when Temporal scheduled this attempt, so one that was frozen cannot take its run back."""
        info = activity.info()
        epoch = round(info.current_attempt_scheduled_time.timestamp() * 1e6)
        run_id = info.workflow_id or ""
        attending = self._attend(run_id, epoch, Attempt(info.attempt, is_handed_over or info.attempt > 1))
        done = asyncio.wrap_future(asyncio.run_coroutine_threadsafe(attending, self._loop))
        beat = (info.heartbeat_timeout or timedelta(seconds=1)).total_seconds() / BEATS_A_FAILOVER
        try:
            while not (await asyncio.wait([done], timeout=beat))[0]:
                if time.monotonic() - self._ticked_at < WEDGED_SECS:
                    activity.heartbeat()
        except asyncio.CancelledError:  # Temporal has given the run to another
            done.cancel()
        if done.cancelled():
            raise ApplicationError("the run was taken from this worker", category=ApplicationErrorCategory.BENIGN)
        if isinstance(error := done.exception(), LeviathError):
            log.warning("run %s is given back, for Temporal to try again: %s", run_id, error)
            raise ApplicationError("see the worker's log", category=ApplicationErrorCategory.BENIGN)
        return done.result()
