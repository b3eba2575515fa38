"""A Temporal development server and a PostgreSQL on loopback, with their data, ports and password in one folder."""

from __future__ import annotations

import contextlib
import os
import pwd
import secrets
import shutil
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import msgspec

from leviath.cluster.detached import POLL_SECS, Detached
from leviath.errors import LeviathError

START_SECS = 60
_PORTS = range(20000, 32000)  # below those given to outgoing connections, so that they are still free next time
_INSTALL = {
    "temporal": "the Temporal CLI (`brew install temporal`, or `conda install -c conda-forge temporalio-cli`)",
    "postgres": "PostgreSQL (`apt install postgresql`, `brew install postgresql`, "
    "or `conda install -c conda-forge postgresql`)",
    "setpriv": "util-linux, which runs PostgreSQL as another user than root",
}


class Programs(msgspec.Struct, frozen=True):
    temporal: str
    postgres: str
    initdb: str
    as_other_user: tuple[str, ...]  # put before PostgreSQL's commands, which refuse to run as root


def find_programs(environ: Mapping[str, str]) -> Programs:
    path = environ.get("PATH", os.defpath)
    # Debian keeps each version's programs off PATH. A link to any one of them leads to the others.
    linked = [Path(found).resolve().parent for name in ("initdb", "pg_ctl") if (found := shutil.which(name, path=path))]
    debian = sorted(Path("/usr/lib/postgresql").glob("[1-9][0-9]/bin"), reverse=True)
    postgres_path = os.pathsep.join(map(str, [*linked, path, *debian]))
    names = ["temporal", "postgres", *(["setpriv"] if os.geteuid() == 0 else [])]
    paths = {"temporal": path, "postgres": postgres_path, "setpriv": path + os.pathsep + os.defpath}
    found_at = {name: os.path.abspath(found) for name in names if (found := shutil.which(name, path=paths[name]))}
    if missing := [f"`{name}` is not on PATH: install {_INSTALL[name]}" for name in names if name not in found_at]:
        raise LeviathError("\n".join(missing))
    postgres = Path(found_at["postgres"]).resolve()
    as_other_user = _as_nobody(found_at["setpriv"]) if "setpriv" in found_at else ()
    return Programs(found_at["temporal"], str(postgres), str(postgres.with_name("initdb")), as_other_user)


def _as_nobody(setpriv: str) -> tuple[str, ...]:
    """Keeps one power of root, to pass file permissions: the data and the programs may be under /root."""
    nobody = pwd.getpwnam("nobody")
    identity = f"--reuid={nobody.pw_uid}", f"--regid={nobody.pw_gid}", "--clear-groups", "--no-new-privs"
    power = "--inh-caps=-all,+dac_override", "--ambient-caps=+dac_override", "--securebits=+no_setuid_fixup"
    return setpriv, *identity, *power


class _Access(msgspec.Struct, frozen=True):
    temporal_port: int
    postgres_port: int
    password: str


def _free_port(other_than: int = 0) -> int:
    while True:
        with socket.socket() as probe, contextlib.suppress(OSError):
            probe.bind(("127.0.0.1", port := secrets.choice(_PORTS)))
            if port != other_than:
                return port


class Servers:
    """Ports and password are chosen when the folder is first used, and kept."""

    def __init__(self, folder: Path, environ: Mapping[str, str], postgres_settings: Sequence[str] = ()) -> None:
        self._folder, self._environ, self._settings = folder, environ, postgres_settings
        self.temporal, self.postgres = Detached(folder, "temporal"), Detached(folder, "postgres")
        file = folder / "access.json"
        if not file.exists():
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            draft, port = file.with_suffix(".new"), _free_port()
            draft.touch(mode=0o600)
            draft.write_bytes(msgspec.json.encode(_Access(port, _free_port(port), secrets.token_hex(16))))
            draft.replace(file)
        self._access = access = msgspec.json.decode(file.read_bytes(), type=_Access)
        self.address = f"127.0.0.1:{access.temporal_port}"
        self.url = f"postgresql://leviath:{access.password}@127.0.0.1:{access.postgres_port}/postgres"

    def start(self) -> None:
        """Start whichever is not running, and return when both are ready."""
        programs = find_programs(self._environ)
        if not self.postgres.pid:
            self._start_postgres(programs)
        if not self.temporal.pid:
            self._start_temporal(programs)

    def stop(self) -> None:
        self.temporal.send(signal.SIGTERM)
        self.postgres.stop(signal.SIGINT)  # on SIGTERM it would wait for its clients to leave
        self.temporal.wait()

    @property
    def _bare_environ(self) -> dict[str, str]:
        """Neither server is given the user's keys, nor the user's settings for another server."""
        kept = {name: self._environ[name] for name in ("PATH", "HOME", "LD_LIBRARY_PATH") if name in self._environ}
        return {**kept, "LC_ALL": "C", "TEMPORAL_VERSION_CHECK_DISABLED": "1"}

    def _start_temporal(self, programs: Programs) -> None:
        command = [programs.temporal, "server", "start-dev", "--headless", "--ip=127.0.0.1"]
        command += [f"--port={self._access.temporal_port}", f"--db-filename={self._folder / 'temporal.db'}"]
        command += ["--dynamic-config-value=frontend.enableServerVersionCheck=false"]
        # Left to sync each heartbeat to disk, and to split each queue in four, it falls behind at 200 runs.
        command += ["--sqlite-pragma=journal_mode=WAL", "--sqlite-pragma=synchronous=NORMAL"]
        command += [f"--dynamic-config-value=matching.numTaskqueue{way}Partitions=1" for way in ("Read", "Write")]
        self.temporal.start(command, self._bare_environ, self._folder)
        if not comes_up(self.temporal, lambda _: "Metrics:" in self.temporal.output()):
            raise self.temporal.failure()

    def _start_postgres(self, programs: Programs) -> None:
        data = self._folder / "postgres"
        if not data.exists():
            self._create_database(programs, data)
        settings = ["listen_addresses=127.0.0.1", f"port={self._access.postgres_port}", "unix_socket_directories="]
        command = [*programs.as_other_user, programs.postgres, "-D", str(data)]
        command += [f"--{setting}" for setting in (*settings, *self._settings)]
        deadline = time.monotonic() + START_SECS
        while True:
            (data / "postmaster.pid").unlink(missing_ok=True)  # stale, and its id may be another process's by now
            self.postgres.start(command, self._bare_environ, self._folder)
            if comes_up(self.postgres, lambda _: "ready to accept connections" in self.postgres.output()):
                return
            # The children of a server that was killed take a moment to notice.
            if "is still in use" not in self.postgres.output() or time.monotonic() > deadline:
                raise self.postgres.failure()

    def _create_database(self, programs: Programs, data: Path) -> None:
        draft = data.with_suffix(".new")
        shutil.rmtree(draft, ignore_errors=True)
        options = ["--username=leviath", "--auth=scram-sha-256", "--pwfile=/dev/stdin", "--encoding=UTF8", "--locale=C"]
        done = subprocess.run(
            [*programs.as_other_user, programs.initdb, *options, "--no-sync", str(draft)],
            input=self._access.password,
            capture_output=True,
            text=True,
            cwd=self._folder,
            env=self._bare_environ,
        )
        if done.returncode:
            raise LeviathError(f"{programs.initdb} could not create a database: {done.stderr.strip()}")
        draft.rename(data)


def comes_up(process: Detached, ready: Callable[[int], bool]) -> bool:
    """Wait until `ready(pid)`. False if the process ends first, or takes too long and is killed."""
    deadline = time.monotonic() + START_SECS
    while (pid := process.pid) and time.monotonic() < deadline:
        if ready(pid):
            return True
        time.sleep(POLL_SECS)
    process.stop(signal.SIGKILL)
    return False
