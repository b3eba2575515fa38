"""The shell tool."""

import asyncio
import os
import sys
import time
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Annotated

from msgspec import Meta, Struct

from leviath.guard.safe import changes_no_file
from leviath.guard.shell import read_line
from leviath.guard.workspace import Workspace
from leviath.safe_text import encodable
from leviath.tomlkeys import doc
from leviath.tools.outcome import Outcome
from leviath.tools.process import SHELL, Finished, run_process
from leviath.tools.scene import Scene

DEFAULT_TIMEOUT_SECS = 60
MAX_TIMEOUT_SECS = 3600
MAX_STREAM_BYTES = 1024 * 1024
MAX_MODIFIED = 200
MAX_SCANNED = 20_000
_CLOCK_REALTIME_COARSE = 5


class Shell(Struct, frozen=True):
    __doc__ = f"Run a {SHELL or 'shell'} command in the workdir, with no stdin. Background jobs end with the call."

    command: str
    timeout_secs: Annotated[Annotated[int, Meta(ge=1)] | None, doc(f"Default {DEFAULT_TIMEOUT_SECS}")] = None


async def shell(call: Shell, scene: Scene) -> Outcome:
    workspace = scene.workspace
    timeout = min(call.timeout_secs or DEFAULT_TIMEOUT_SECS, MAX_TIMEOUT_SECS)
    started = file_clock()
    finished = await run_process(scene, call.command, timeout=timeout, most=MAX_STREAM_BYTES)
    modified, written = await asyncio.to_thread(effects, call.command, workspace, started)
    return Outcome(_report(finished, timeout), modified, written)


def _report(finished: Finished, timeout: int) -> str:
    code, stdout, stderr = finished
    if code == 0 and not stderr.strip():
        return stdout if stdout.strip() else "(no output)"
    if code == 0:
        blocks = [stdout]
    else:
        status = f"[timed out] Killed after {timeout} s." if code is None else f"[exit code {code}]"
        blocks = [status, stdout.strip() and f"stdout:\n{stdout}"]
    blocks.append(stderr.strip() and f"stderr:\n{stderr}")
    return "\n".join(block.removesuffix("\n") for block in blocks if block.strip())


def file_clock() -> int:
    """Now, by the clock that stamps files. On Linux it runs a few milliseconds behind the precise one."""
    return time.clock_gettime_ns(_CLOCK_REALTIME_COARSE) if sys.platform == "linux" else time.time_ns()


def effects(command: str, workspace: Workspace, since: int) -> tuple[tuple[str, ...], int]:
    """The files that have changed, and the size of those that the command redirected into."""
    line = read_line(command, workspace.root, workspace.user_home) if command else None
    if line and changes_no_file(line):
        return (), 0
    changed = []
    for entry in islice(_visible(workspace.root), MAX_SCANNED):
        with suppress(OSError):
            if entry.is_file(follow_symlinks=False) and entry.stat().st_ctime_ns >= since:
                changed.append(encodable(workspace.relative(entry.path)))
    targets = {path for redirect in (line.writes if line else ()) for path in redirect.paths}
    return tuple(sorted(changed[:MAX_MODIFIED])), sum(map(os.path.getsize, filter(os.path.isfile, targets)))


def _visible(root: str) -> Iterator[os.DirEntry[str]]:
    """All that is not hidden, shallowest first, so that a bounded scan misses only the depths."""
    directories = deque([root])
    while directories:
        with suppress(OSError), os.scandir(directories.popleft()) as entries:
            for entry in entries:
                if not entry.name.startswith("."):
                    yield entry
                    if entry.is_dir(follow_symlinks=False):
                        directories.append(entry.path)
