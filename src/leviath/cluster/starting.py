"""A run that has been asked for: its record while it waits, and what a worker does to start it."""

from __future__ import annotations

import asyncio
import logging
import socket
import time
from typing import TYPE_CHECKING

from msgspec import structs

from leviath.cluster.letters import Fork, Start
from leviath.errors import LeviathError
from leviath.runs import forking, spawning, webhook
from leviath.runs.history import read_result
from leviath.runs.ledger import Tally
from leviath.runs.records import Clock, RunRecord, Started
from leviath.runs.state import no_flags

if TYPE_CHECKING:
    from leviath.cluster.engine import ClusterEngine

log = logging.getLogger("leviath")


def waiting_record(run_id: str, agent: str, path: str, task: str, workdir: str, yolo: bool) -> RunRecord:
    now = int(time.time())
    return RunRecord(
        **Tally().totals(), run_id=run_id, agent_name=agent, agent_path=path, task=task, workdir=workdir, yolo=yolo,
        status="starting", started_at=now, updated_at=now, last_progress_at=now, active=Clock(), flags=no_flags(),
        model="", pid=0, current_stage="", stage_index=0, num_stages=0, iteration=0, tool_calls=0, error=None,
        title=None, title_error=None, metadata={}, callback_url=None, callback_secret=None, parent_run_id=None,
        children=[], depth=0, max_child_depth=0, blueprint_digest="",
    )  # fmt: skip


async def start(engine: ClusterEngine, run_id: str, order: Start | Fork) -> Started:
    """What it says names files as the caller knows them, and not as they are in this worker's copy."""
    kit = ""
    try:
        kit = str(engine.kits.receive(order.kit)) if order.kit else ""
        started = await (
            _spawn(engine, run_id, order, kit) if isinstance(order, Start) else _fork(engine, run_id, order, kit)
        )
    except LeviathError as refusal:
        raise LeviathError(f"{str(refusal).replace(kit, '')} (said the worker on {socket.gethostname()})") from None
    except Exception as bug:
        log.exception("run %s could not be started", run_id)
        raise LeviathError(f"the worker on {socket.gethostname()} failed with {bug!a:.200}: see its log") from None
    if order.kit:
        engine.journal.put_blob(order.kit)  # committed with the run, so that no deletion comes between them
    return structs.replace(started, warnings=tuple(warning.replace(kit, "") for warning in started.warnings))


async def tell_refusal(engine: ClusterEngine, run_id: str, order: Start | Fork) -> None:
    """The webhook of a run that has no journal to make one from."""
    if isinstance(order, Start) and (url := order.request.callback_url):
        await engine.journal.sync()
        result = read_result(engine.journal.stored, engine.plans, run_id)
        request = webhook.request_for(result, url, (order.request.callback_secret or "").encode())
        await webhook.deliver(run_id, asyncio.sleep(0, request), engine.config, engine.environ)


async def _spawn(engine: ClusterEngine, run_id: str, order: Start, kit: str) -> Started:
    request = structs.replace(order.request, agent=kit + order.request.agent)
    return await spawning.spawn_root(engine, request, run_id, order.offers)


async def _fork(engine: ClusterEngine, run_id: str, order: Fork, kit: str) -> Started:
    engine.read_config()
    blueprint = order.wanted.blueprint and kit + order.wanted.blueprint
    return await forking.fork(engine, structs.replace(order.wanted, blueprint=blueprint), run_id)
