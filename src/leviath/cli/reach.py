"""How a command gets at runs: through the daemon, or from the disk."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any

from leviath.daemon.client import Connection, DaemonAway, try_connect
from leviath.daemon.wire import build
from leviath.errors import LeviathError
from leviath.paths import Home

if TYPE_CHECKING:
    from collections.abc import Sequence
    from pathlib import Path

    from leviath.config.model import Config
    from leviath.providers.catalog import Catalog
    from leviath.runs.history import History


def home() -> Home:
    return Home.from_env(os.environ)


def config() -> Config:
    """The config, once whatever loading it had to say is printed."""
    from leviath.cli.output import warn
    from leviath.config.load import load_config

    loaded = load_config(home(), os.environ)
    for warning in loaded.warnings:
        warn(warning)
    return loaded


def catalog() -> Catalog:
    """The config, with what its providers last said."""
    from leviath.setup.models import remembered

    return remembered(home(), config(), os.environ)


def agent_directories() -> Sequence[Path]:
    """For a command that must work even if the config is broken."""
    from leviath.config.load import load_config

    try:
        configured = load_config(home(), os.environ).agent_paths
    except LeviathError:
        configured = ()
    return home().agent_directories(configured)


def blueprint(name_or_path: str) -> Path:
    from pathlib import Path

    from leviath.blueprint.locate import locate

    return locate(name_or_path, cwd=Path.cwd(), search=agent_directories())


def running_daemon() -> Connection:
    """Fails at once if there is none. But a cluster's runs go on without it, so there it is started."""
    try:
        return Connection(home().socket)
    except DaemonAway:
        from leviath.config.cluster import cluster_of

        if cluster_of(home()) is None:
            raise
    return daemon_on_demand()


def call(method: str, /, **arguments: object) -> Any:
    """Ask the daemon one thing."""
    with running_daemon() as daemon:
        return daemon.call(method, **arguments)


def call_anyway(method: str, /, **arguments: object) -> Any:
    """Ask the daemon or, if it is not running, a runtime that lasts for this one call."""
    if daemon := try_connect(home().socket):
        with daemon:
            daemon.send(method, **arguments)
            return daemon.receive(None)["result"]  # it takes as long as there is work
    import asyncio

    from msgspec import to_builtins

    from leviath.daemon.hosts import runtime_of

    async def here() -> Any:
        async with runtime_of(home(), os.environ) as runtime:
            return to_builtins(await getattr(runtime, method)(**arguments))

    return asyncio.run(here())


def daemon_on_demand() -> Connection:
    """The daemon, started if it is not running and replaced if it is of another build."""
    if daemon := try_connect(home().socket):
        if daemon.greeting["build"] == build():
            return daemon
        daemon.close()
    from leviath.daemon.lifecycle import start

    return start(home())


def history(holding: str | None = None) -> History:
    from leviath.runs.history import History

    return History(home(), holding)
