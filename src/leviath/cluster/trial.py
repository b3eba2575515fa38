"""A whole cluster on this machine, to try one out: two servers and some workers, kept in `cluster/` under the home."""

from __future__ import annotations

import signal
import sys
from collections.abc import Callable, Mapping
from contextlib import ExitStack, closing
from itertools import count, takewhile

from leviath.cluster.detached import Detached
from leviath.cluster.servers import Servers, comes_up, find_programs
from leviath.config.cluster import require_extra
from leviath.config.edit import edit_config
from leviath.config.file import read_settings
from leviath.errors import LeviathError
from leviath.files import locked
from leviath.paths import Home
from leviath.tomlfile import TomlFile, read_text

WORKERS = 2
_POSTGRES_SETTINGS = ("max_connections=500",)
# -P keeps the current directory, which may be a stranger's repository, off the import path.
_WORKER_COMMAND = (sys.executable, "-P", "-m", "leviath", "worker")


class Trial:
    """`before_switch` is called just before the home's runs begin or cease to be the cluster's."""

    def __init__(self, home: Home, environ: Mapping[str, str], before_switch: Callable[[], object]) -> None:
        self._home, self._environ, self._before_switch = home, environ, before_switch

    def up(self, workers: int | None) -> int:
        """Start what is not running, and return the number of workers. If it fails, it stops what it started."""
        require_extra()
        find_programs(self._environ)
        read_settings(self._home, [])  # no worker would start on a broken config
        if self._table() is not None and not self._is_configured():
            raise LeviathError(
                f"{self._home.config_file} already names a cluster: remove its [cluster] table, "
                "or set LEVIATH_HOME to another directory for the trial"
            )
        with locked(self._home.trial), ExitStack() as undo:
            servers = Servers(self._home.trial, self._environ, _POSTGRES_SETTINGS)
            if not servers.postgres.pid:
                undo.callback(servers.postgres.stop, signal.SIGINT)
            if not servers.temporal.pid:
                undo.callback(servers.temporal.stop)
            servers.start()
            if not self._is_configured():
                self._before_switch()
                with edit_config(self._home) as document:
                    document["cluster"] = {"temporal": servers.address, "postgres": servers.url}
                undo.callback(self._remove_table)
            workers = (len(self._workers()) or WORKERS) if workers is None else workers
            self._dismiss(keep=workers)
            self._hire(workers, servers.url, undo)
            undo.pop_all()
        return workers

    def down(self) -> bool:
        """Stop it all and keep the data. Returns whether there was anything to undo."""
        if not self._home.trial.exists():
            return False
        with locked(self._home.trial):
            servers = Servers(self._home.trial, self._environ)
            was_running = any(process.pid for process in (servers.temporal, servers.postgres, *self._workers()))
            try:
                self._dismiss(keep=0)
                if was_configured := self._is_configured():
                    self._before_switch()
                    self._remove_table()
            finally:  # even if the config is broken
                servers.stop()
        return was_running or was_configured

    def _table(self) -> object:
        path = self._home.config_file
        try:
            return TomlFile(read_text(path)).data.get("cluster") if path.exists() else None
        except LeviathError as error:
            raise LeviathError(f"cannot load {path}: {error}") from None

    def _is_configured(self) -> bool:
        """Whether `[cluster]` names these servers. The user may have added other keys to it."""
        if not (isinstance(table := self._table(), dict) and self._home.trial.exists()):
            return False
        servers = Servers(self._home.trial, self._environ)
        return (table.get("temporal"), table.get("postgres")) == (servers.address, servers.url)

    def _remove_table(self) -> None:
        with edit_config(self._home) as document:
            del document["cluster"]

    def _worker(self, number: int) -> Detached:
        return Detached(self._home.trial, f"worker-{number}")

    def _workers(self) -> list[Detached]:
        """Those that were started and not dismissed, running or not."""
        return [*takewhile(lambda worker: worker.pid_file.exists(), map(self._worker, count(1)))]

    def _hire(self, wanted: int, url: str, undo: ExitStack) -> None:
        from leviath.store.postgres import Postgres

        workers = [self._worker(number + 1) for number in range(wanted)]
        with closing(Postgres(url)) as store:
            for worker in workers:
                if not worker.pid:
                    undo.callback(worker.stop)
                    worker.start(_WORKER_COMMAND, self._environ)
            for worker in workers:
                if not comes_up(worker, lambda pid: any(connected.pid == pid for connected in store.workers())):
                    raise worker.failure()

    def _dismiss(self, keep: int) -> None:
        surplus = self._workers()[keep:]
        for worker in surplus:
            worker.send(signal.SIGTERM)
        for worker in reversed(surplus):
            worker.wait()
            worker.pid_file.unlink()
