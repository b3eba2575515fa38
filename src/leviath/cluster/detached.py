"""A program that outlives the command that started it.

It holds a POSIX lock on its pid file. Such a lock survives `exec`, does not pass to children and ends with the
process, so an id that has since been given to another process is never signalled.
"""

from __future__ import annotations

import contextlib
import fcntl
import os
import signal
import subprocess
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from leviath.errors import LeviathError

POLL_SECS = 0.02
STOP_SECS = 90  # longer than a worker lets a tool go on


class Detached:
    def __init__(self, folder: Path, name: str) -> None:
        self.name, self.log, self.pid_file = name, folder / f"{name}.log", folder / f"{name}.pid"
        self._child: subprocess.Popen[bytes] | None = None
        self._log_start = 0

    @property
    def pid(self) -> int | None:
        """None unless it is running."""
        with contextlib.suppress(FileNotFoundError), open(self.pid_file) as file:
            try:
                fcntl.lockf(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except (BlockingIOError, PermissionError):
                return int(file.readline() or 0) or None
        return None

    def start(self, command: Sequence[str], environ: Mapping[str, str], cwd: Path | None = None) -> None:
        with open(self.pid_file, "wb") as pid_file, open(self.log, "ab") as log:
            descriptor, self._log_start = pid_file.fileno(), log.tell()

            def claim() -> None:
                fcntl.lockf(descriptor, fcntl.LOCK_EX)
                os.write(descriptor, b"%d\n" % os.getpid())

            self._child = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd=cwd,
                env=environ,
                pass_fds=[descriptor],
                preexec_fn=claim,
                start_new_session=True,
            )

    def output(self) -> str:
        """What it has written since `start`."""
        with open(self.log, "rb") as log:
            log.seek(self._log_start)
            return log.read().decode(errors="replace")

    def failure(self) -> LeviathError:
        last_words = "\n".join(self.output().strip().splitlines()[-5:])
        return LeviathError(f"{self.name} did not start: see {self.log}, which ends:\n{last_words}")

    def send(self, request: signal.Signals) -> None:
        if pid := self.pid:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(pid, request)
                os.killpg(pid, signal.SIGCONT)  # or one that is suspended would not hear it

    def wait(self) -> None:
        """Return when it has ended, by force if it takes too long."""
        deadline = time.monotonic() + STOP_SECS
        while self.pid:
            if time.monotonic() > deadline:
                self.send(signal.SIGKILL)
            time.sleep(POLL_SECS)
        if self._child:
            self._child.wait()

    def stop(self, request: signal.Signals = signal.SIGTERM) -> None:
        self.send(request)
        self.wait()
