"""Starting, replacing and stopping the daemon from outside."""

from __future__ import annotations

import contextlib
import os
import signal
import subprocess
import sys
import time

from leviath.daemon import lock
from leviath.daemon.client import Connection, control_timeout, try_connect
from leviath.daemon.wire import build
from leviath.errors import LeviathError
from leviath.files import locked
from leviath.paths import Home

STOP_SECS = 5


def foreground_command(socket_path: str | None) -> list[str]:
    # -P keeps the current directory, which may be a stranger's repository, off the import path.
    return [sys.executable, "-P", "-m", "leviath", "daemon", *(["--socket", socket_path] if socket_path else [])]


def start(home: Home, socket_path: str | None = None) -> Connection:
    """Connect to a daemon of this build, which is started if there is none."""
    with locked(home.root, "daemon.start.lock"):
        if connection := try_connect(socket_path or home.socket):
            if connection.greeting["build"] == build():
                return connection
            connection.close()
            stop(Home(connection.greeting["root"]))
        elif socket_path and (elsewhere := try_connect(home.socket)):
            elsewhere.close()
            raise LeviathError(f"the daemon is on another socket: use `lev daemon restart --socket {socket_path}`")
        return _launch(home, socket_path)


def _launch(home: Home, socket_path: str | None) -> Connection:
    output = home.root / "daemon.stdio.log"
    child, timeout, began = None, control_timeout(STOP_SECS), time.monotonic()
    while not (connection := try_connect(socket_path or home.socket)):
        if lock.holder(home):
            pass  # ours or another, on its way up or down
        elif child is None:
            with open(output, "wb") as file:
                child = subprocess.Popen(
                    foreground_command(socket_path),
                    stdin=subprocess.DEVNULL,
                    stdout=file,
                    stderr=file,
                    start_new_session=True,
                )
        elif child.poll() is not None:
            cause = output.read_text(errors="replace").strip().removeprefix("error: ")
            raise LeviathError(f"the daemon could not start: {cause or f'see {home.log}'}")
        if timeout and time.monotonic() - began > timeout:
            raise LeviathError(f"the daemon was not ready in {timeout} s: see {home.log}, and try `lev daemon restart`")
        time.sleep(lock.POLL_SECS)
    return connection


def stop(home: Home) -> bool:
    """End the daemon, by force if asking is not enough. Returns whether there was one."""
    pid = lock.holder(home)
    if pid is None:
        return False
    for request in (signal.SIGTERM, signal.SIGKILL):
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, request)
        deadline = time.monotonic() + STOP_SECS
        while time.monotonic() < deadline:
            if lock.holder(home) != pid:
                return True
            time.sleep(lock.POLL_SECS)
    raise LeviathError(f"the daemon (process {pid}) would not end: check the disk that holds {home.directory}")
