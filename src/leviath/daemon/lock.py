"""One daemon a data root: it holds a lock on `daemon.pid` until its process ends, however that happens."""

from __future__ import annotations

import fcntl
import os
import time

from leviath.errors import LeviathError
from leviath.paths import Home

POLL_SECS = 0.01
_CLAIM_TRIES = 30  # `holder` takes the lock for an instant, so one refusal proves nothing


def _try_lock(descriptor: int, mode: int) -> bool:
    try:
        fcntl.flock(descriptor, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def claim(home: Home) -> int:
    """Become the daemon of `home`. Returns the locked file's descriptor, which is never closed."""
    os.makedirs(home.directory, mode=0o700, exist_ok=True)
    descriptor = os.open(home.pid_file, os.O_RDWR | os.O_CREAT, 0o600)
    for _ in range(_CLAIM_TRIES):
        if _try_lock(descriptor, fcntl.LOCK_EX):
            os.ftruncate(descriptor, os.write(descriptor, f"{os.getpid()}\n".encode()))
            return descriptor
        time.sleep(POLL_SECS)
    raise LeviathError(f"a daemon is already running for {home.directory}: stop it with `lev daemon stop`")


def holder(home: Home) -> int | None:
    """The process id of the daemon of `home`, whether or not it answers."""
    try:
        with open(home.pid_file) as file:
            while not _try_lock(file.fileno(), fcntl.LOCK_SH):
                if pid := file.readline().strip():
                    return int(pid)
                time.sleep(POLL_SECS)  # locked, and about to be written
    except FileNotFoundError:
        pass
    return None
