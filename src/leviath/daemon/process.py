"""The daemon's process and a worker's, from their start to the signal that ends them."""

from __future__ import annotations

import asyncio
import contextlib
import ctypes
import logging
import os
import resource
import signal
import socket
import threading
from collections.abc import Sequence

import uvloop

from leviath.collector import calm_the_collector
from leviath.config.cluster import cluster_of
from leviath.config.model import PROVIDER_VARIABLES, Cluster
from leviath.daemon import lock, logs, webhooks
from leviath.daemon.hosts import runtime_of
from leviath.daemon.server import listening, serving
from leviath.daemon.wire import Greeting, build
from leviath.errors import LeviathError
from leviath.paths import Home

OPEN_FILES = (65536, 10240)  # each live run holds a connection; macOS may refuse more than the second
STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT)
CHECK_SECS = 1
M_ARENA_MAX = -8

log = logging.getLogger("leviath")


def run(home: Home, socket_path: str | None) -> None:
    locked_file = lock.claim(home)
    _raise_open_file_limit()
    _share_one_heap()
    # Listening comes first, so that a command given during recovery waits for it instead of failing.
    with listening(socket_path or home.socket, home.socket) as listener:
        uvloop.run(_serve(home, listener, locked_file))


def run_worker(home: Home, queues: Sequence[str], max_runs: int) -> None:
    if (cluster := cluster_of(home)) is None:
        raise LeviathError(f"{home.config_file} has no [cluster] table: add one, or try `lev cluster up`")
    _raise_open_file_limit()
    _share_one_heap()
    uvloop.run(_work(home, cluster, queues or [cluster.queue], max_runs))


async def _work(home: Home, cluster: Cluster, queues: Sequence[str], max_runs: int) -> None:
    from leviath.cluster.worker import working

    stopping, loop = asyncio.Event(), asyncio.get_running_loop()

    def stop(*_: object) -> None:
        """Not a callback of the loop, which may be blocked waiting for PostgreSQL. A second signal kills."""
        for request in STOP_SIGNALS:
            signal.signal(request, signal.SIG_DFL)
        threading.Thread(target=worker.exit_if_stuck, daemon=True).start()
        loop.call_soon_threadsafe(stopping.set)

    logs.to_stderr(logging.INFO)
    async with working(home, os.environ, cluster, queues, max_runs) as worker:
        for request in STOP_SIGNALS:
            signal.signal(request, stop)
        worker.engine.providers.relist(worker.engine.config)
        calm_the_collector()
        worker.ended.add_done_callback(lambda _: stopping.set())
        log.info("worker started as process %d, on the queue %s", os.getpid(), ", ".join(queues))
        await stopping.wait()
        log.info("worker stopping: handing over %d runs", len(worker.engine.visits))


async def _serve(home: Home, listener: socket.socket, locked_file: int) -> None:
    stopping = _stop_request()
    log_file = logs.to_file(home.log)
    async with runtime_of(home, os.environ) as runtime:
        config = runtime.config.current()
        keys = () if config.cluster else PROVIDER_VARIABLES.values()  # only a cluster's workers need them
        unset_keys = [key for key, _ in keys if not os.environ.get(key)]
        greeting = Greeting(pid=os.getpid(), build=build(), root=os.fspath(home.directory), unset_keys=unset_keys)
        log_file.maxBytes = config.observability.log_file_max_bytes
        runtime.relist_models()
        calm_the_collector()
        await runtime.recover()

        def is_outdated() -> bool:
            if is_moved := runtime.config.current().cluster != config.cluster:
                log.info("[cluster] has changed, so the runs are elsewhere")
                stopping.set()
            return is_moved

        deliveries = (
            contextlib.nullcontext(runtime.before_deleting)  # workers deliver them
            if config.cluster
            else webhooks.delivering(home, os.environ, runtime.config)
        )
        async with deliveries as runtime.before_deleting, serving(runtime, listener, greeting, is_outdated):
            log.info("daemon %s started as process %d", greeting["build"], greeting["pid"])
            while not (stopping.is_set() or is_outdated()) and os.fstat(locked_file).st_nlink:
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(stopping.wait(), CHECK_SECS)
                await runtime.recover()  # another process may have died with runs of its own
            log.info("daemon stopping" if stopping.is_set() else "daemon stopping: its data root was deleted")


def _stop_request() -> asyncio.Event:
    stopping = asyncio.Event()
    for request in STOP_SIGNALS:
        asyncio.get_running_loop().add_signal_handler(request, stopping.set)
    return stopping


def _raise_open_file_limit() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    for wanted in OPEN_FILES:
        with contextlib.suppress(ValueError, OSError):
            allowed = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, allowed), hard))
            return


def _share_one_heap() -> None:
    """glibc gives each thread a heap of its own, which under the interpreter lock only strands memory."""
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(M_ARENA_MAX, 1)
