"""Telling a run's `callback_url` that it has ended. The store knows who is still owed that, so a restart loses none."""

from __future__ import annotations

import asyncio
import hmac
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager, closing
from functools import partial
from typing import TYPE_CHECKING

from msgspec import json

from leviath.config.load import ConfigFile
from leviath.config.model import Config
from leviath.errors import LeviathError
from leviath.paths import Home
from leviath.runs import callbacks
from leviath.runs.history import History
from leviath.runs.records import FINISHED, Result
from leviath.store.database import Database
from leviath.store.sqlite import Sqlite

if TYPE_CHECKING:
    from leviath.guard.outbound import Outbound

POLL_SECS = 0.25
AT_ONCE = 256
_TRY_AGAIN = (408, 429)
_Request = tuple[str, dict[str, str], bytes]  # URL, headers and body

log = logging.getLogger("leviath")


def outbound(config: Config, environ: Mapping[str, str]) -> Outbound:
    from leviath.guard.outbound import Outbound, is_public
    from leviath.providers.network import proxy_for

    return Outbound(
        permits=None if config.security.allow_local_network else is_public,
        timeout_secs=config.webhook.timeout_secs,
        proxy_for=partial(proxy_for, environ=environ),
    )


@asynccontextmanager
async def delivering(
    home: Home, environ: Mapping[str, str], config_file: ConfigFile
) -> AsyncIterator[Callable[[], Awaitable[None]]]:
    """A delivery that the end of this cuts short is made again by the next daemon.

    It gives what to await before deleting runs, so that the webhooks that they owe are read first.
    """
    with closing(Sqlite(home.database)) as stored:
        courier = _Courier(home, environ, config_file, stored)
        rounds = asyncio.create_task(courier.make_rounds())
        try:
            yield courier.collect
        finally:
            for task in (tasks := [rounds, *courier.under_way.values()]):
                task.cancel()
            await asyncio.wait(tasks)


class _Courier:
    def __init__(self, home: Home, environ: Mapping[str, str], config_file: ConfigFile, stored: Database) -> None:
        self._home, self._environ, self._config_file, self._stored = home, environ, config_file, stored
        self._collecting = asyncio.Lock()
        self.under_way: dict[str, asyncio.Task[None]] = {}

    async def make_rounds(self) -> None:
        while True:
            await self.collect()
            await asyncio.sleep(POLL_SECS)

    async def collect(self) -> None:
        """Read each webhook that is owed, and start to deliver it."""
        async with self._collecting:
            for run_id, ended in [it for it in self._stored.owed_webhooks(AT_ONCE) if it[0] not in self.under_way]:
                reading = asyncio.create_task(asyncio.to_thread(_request, self._home, run_id))
                self.under_way[run_id] = asyncio.create_task(self._deliver(run_id, ended, reading))
                await asyncio.wait([reading])

    async def _deliver(self, run_id: str, finished_at: float, request: Awaitable[_Request]) -> None:
        try:
            failure = await _send(*await request, self._config_file.current(), self._environ)
        except Exception as error:  # the run is deleted, or its journal is damaged
            failure = str(error)
        if failure:
            log.warning("the webhook of run %s was given up: %s", run_id, failure)
        try:
            await asyncio.to_thread(_settle, self._home, run_id, finished_at)
            del self.under_way[run_id]
        except Exception as error:  # it stays under way, or a full disk would have it sent without end
            log.warning("the webhook of run %s will be sent again after a restart: %s", run_id, error)


def _settle(home: Home, run_id: str, finished_at: float) -> None:
    with closing(Sqlite(home.database)) as stored:
        stored.mark_notified(run_id, finished_at)


def _request(home: Home, run_id: str) -> _Request:
    with closing(History(home)) as history:
        result, launch = history.result(run_id), history.spawned(run_id).launch
        secret = launch.callback_key and callbacks.secret(history.blob(launch.callback_key))
    if result.record.status not in FINISHED:
        raise LeviathError("it was set going again, and its next end will be told")
    delivery_id = f"agent_completed:{run_id}"
    body = json.encode({"event": "agent_completed", "delivery_id": delivery_id, **_payload(result)})
    headers = {"Content-Type": "application/json", "X-Leviath-Delivery": delivery_id}
    if secret:
        headers["X-Leviath-Signature"] = f"sha256={hmac.digest(secret, body, 'sha256').hex()}"
    return launch.callback_url or "", headers, body


def _payload(result: Result) -> dict[str, object]:
    run = result.record
    return {
        "run_id": run.run_id,
        "agent_id": run.agent_name,
        "status": run.status,
        "result": run.error,
        "final_output": result.output,
        "metadata": run.metadata,
        "tokens": {"prompt": run.prompt_tokens, "completion": run.completion_tokens},
        "empty_output": run.flags.empty_output,
        "splits_degraded": run.flags.splits_degraded,
        "broken_scripts": run.flags.broken_scripts,
    }


async def _send(
    url: str, headers: dict[str, str], body: bytes, config: Config, environ: Mapping[str, str]
) -> str | None:
    """Why it was not delivered, if it was not."""
    rules, delay_ms = config.webhook, config.webhook.base_delay_ms
    for attempt in range(rules.max_retries + 1):
        if attempt:
            await asyncio.sleep((delay_ms := min(delay_ms, rules.max_delay_ms)) / 1000)
            delay_ms *= 2
        try:
            status = (await outbound(config, environ).request(url, headers, body)).status
        except LeviathError as error:
            failure = str(error)
            continue
        failure = f"its receiver answered {status}"
        if status < 500 and status not in _TRY_AGAIN:
            return None if status < 300 else failure
    return failure
