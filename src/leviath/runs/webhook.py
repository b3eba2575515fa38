"""Telling a run's `callback_url` that it has ended."""

from __future__ import annotations

import asyncio
import hmac
import logging
from collections.abc import Awaitable, Mapping
from contextlib import closing
from functools import partial
from typing import TYPE_CHECKING

from msgspec import json

from leviath.config.model import Config
from leviath.errors import LeviathError
from leviath.runs import events as e
from leviath.runs import fold, views, webhook_secret
from leviath.runs.plan import Plans
from leviath.runs.records import FINISHED, Result
from leviath.store.database import Database

if TYPE_CHECKING:
    from leviath.guard.outbound import Outbound

_TRY_AGAIN = (408, 429)
Request = tuple[str, dict[str, str], bytes]  # URL, headers and body

log = logging.getLogger("leviath")


def outbound(config: Config, environ: Mapping[str, str]) -> Outbound:
    from leviath.guard.outbound import Outbound, is_public
    from leviath.providers.network import proxy_for

    return Outbound(
        permits=None if config.security.allow_local_network else is_public,
        timeout_secs=config.webhook.timeout_secs,
        proxy_for=partial(proxy_for, environ=environ),
    )


async def deliver(run_id: str, request: Awaitable[Request], config: Config, environ: Mapping[str, str]) -> None:
    """Try as often as the config allows, then give up."""
    try:
        failure = await _send(*await request, config, environ)
    except Exception as error:  # the run is deleted, or its journal is damaged
        failure = str(error)
    if failure:
        log.warning("the webhook of run %s was given up: %s", run_id, failure)


def request_of(database: Database, run_id: str) -> Request:
    """It may be called on any thread."""
    with closing(database.again()) as stored:
        state = fold.fold(e.decode(stored.lines(run_id)), Plans(stored))
        result, launch = views.result(state), state.launch
        secret = launch.callback_key and webhook_secret.secret(stored.blob(launch.callback_key))
    if result.record.status not in FINISHED:
        raise LeviathError("it was set going again, and its next end will be told")
    return request_for(result, launch.callback_url or "", secret or b"")


def request_for(result: Result, url: str, secret: bytes) -> Request:
    run_id = result.record.run_id
    delivery_id = f"agent_completed:{run_id}"
    body = json.encode({"event": "agent_completed", "delivery_id": delivery_id, **_payload(result)})
    headers = {"Content-Type": "application/json", "X-Leviath-Delivery": delivery_id}
    if secret:
        headers["X-Leviath-Signature"] = f"sha256={hmac.digest(secret, body, 'sha256').hex()}"
    return url, headers, body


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
