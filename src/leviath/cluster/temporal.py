"""All that Temporal knows of a run: its id, and whether it has something to do."""

from __future__ import annotations

import asyncio
import logging
import re
import warnings
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from functools import cache
from pathlib import Path

from temporalio import workflow
from temporalio.client import Client, TLSConfig
from temporalio.common import RetryPolicy
from temporalio.runtime import LogForwardingConfig, LoggingConfig, Runtime, TelemetryConfig

from leviath.config.model import Cluster, read_queue
from leviath.errors import LeviathError, Unavailable

ACTIVITY = "drive"
CALL_SECS = 10
HISTORY_EVENTS = 60  # workers keep no workflow in memory and replay it at each step, so its history stays this short
_FOREVER = timedelta(days=3650)
_RETRIES = RetryPolicy(initial_interval=timedelta(seconds=0.1), maximum_interval=timedelta(seconds=1))


@dataclass(frozen=True)
class Rest:
    """How an activity left its run."""

    is_over: bool = False
    wake_in_secs: float | None = None  # if no mail comes first
    is_handed_over: bool = False


@workflow.defn(name="leviath-run", sandboxed=False)
class RunWorkflow:
    """Has a worker drive the run until it rests, and again each time that it is woken."""

    def __init__(self) -> None:
        self._is_woken = False

    @workflow.signal
    def wake(self) -> None:
        self._is_woken = True

    @workflow.run
    async def run(self, failover_secs: int) -> None:
        rest = Rest()
        while rest.is_handed_over or workflow.info().get_current_history_length() < HISTORY_EVENTS:
            self._is_woken = False
            rest = await workflow.execute_activity(
                ACTIVITY,
                rest.is_handed_over,
                result_type=Rest,
                start_to_close_timeout=_FOREVER,
                heartbeat_timeout=timedelta(seconds=failover_secs),
                retry_policy=_RETRIES,
            )
            if rest.is_over and not self._is_woken:
                return
            if rest.wake_in_secs != 0:
                with suppress(TimeoutError):
                    await workflow.wait_condition(lambda: self._is_woken, timeout=rest.wake_in_secs)
        workflow.continue_as_new(failover_secs)


def checked_queue(name: str) -> str:
    try:
        return read_queue(name)
    except ValueError as error:
        raise LeviathError(f"{name[:100]!r} is not a queue's name: it {error}") from None


def task_queue(queue: str) -> str:
    return f"leviath.{queue}"


async def connect(cluster: Cluster, environ: Mapping[str, str], lazy: bool = False) -> Client:
    """A lazy client connects when it is first used, and cannot serve a worker."""
    key = cluster.api_key or environ.get("TEMPORAL_API_KEY") or None
    try:
        ca, cert, private = (it and Path(it).read_bytes() for it in (cluster.tls_ca, cluster.tls_cert, cluster.tls_key))
    except OSError as error:
        raise LeviathError(f"cannot read {error.filename}, which [cluster] names: {error.strerror}") from None
    wants_tls = any([key, ca, cert, private, cluster.tls_server_name]) if cluster.tls is None else cluster.tls
    tls = wants_tls and TLSConfig(ca or None, cluster.tls_server_name, cert or None, private or None)
    try:
        async with asyncio.timeout(CALL_SECS):
            return await Client.connect(
                cluster.temporal, namespace=cluster.namespace, api_key=key, tls=tls, lazy=lazy, runtime=_quiet_sdk()
            )
    except (RuntimeError, ValueError, TimeoutError) as error:
        raise unreachable(cluster, error) from None


@cache
def _quiet_sdk() -> Runtime:
    """By default it prints a coloured line for each run that moves."""
    warnings.filterwarnings("ignore", "Cannot find activity to cancel")
    to_log = LogForwardingConfig(logging.getLogger("leviath.temporal"), append_log_fields_to_message=False)
    return Runtime(telemetry=TelemetryConfig(logging=LoggingConfig("ERROR", to_log)))


async def wake(client: Client, cluster: Cluster, run_id: str, queue: str) -> None:
    """See that a worker attends to the run at some time after this call."""
    try:
        async with asyncio.timeout(CALL_SECS):
            await client.start_workflow(
                RunWorkflow.run,
                cluster.failover_secs,
                id=run_id,
                task_queue=task_queue(queue),
                task_timeout=timedelta(seconds=min(cluster.failover_secs, 10)),
                start_signal="wake",
            )
    except Exception as error:  # the SDK's errors share no narrower base
        raise unreachable(cluster, error) from None


def unreachable(cluster: Cluster, error: BaseException) -> LeviathError:
    text = " ".join(str(error).split())
    innermost = re.findall(r'message: "([^"]+)"', text)[-1:]  # of the chain of errors that the SDK's core prints
    cause = "".join(innermost) or text[:300] or f"no answer in {CALL_SECS} s"
    return Unavailable(
        f"cannot use Temporal at {cluster.temporal} ({cause}): start it, or mend [cluster] in config.toml"
    )
