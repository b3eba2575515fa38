"""The tools that search the workdir. A match cannot be interrupted, so each search has a process of its own."""

import asyncio
import copy
import os
import pickle
import signal
import sys
from contextlib import suppress
from subprocess import DEVNULL, PIPE
from typing import Annotated

from msgspec import Struct

from leviath.errors import LeviathError
from leviath.tomlkeys import doc
from leviath.tools import search_child
from leviath.tools.outcome import Outcome
from leviath.tools.scene import Scene

Start = Annotated[str, doc("Where to look. Default: the workdir")]
Ignored = Annotated[bool, doc("Include what .gitignore excludes")]


class Grep(Struct, frozen=True):
    """Search text files for a regular expression. Gives path:line:text for each matching line."""

    pattern: Annotated[str, doc("Python syntax")]
    path: Start = "."
    glob: Annotated[str, doc("Only such files, as *.{ts,tsx}")] = ""
    ignore_case: bool = False
    count: Annotated[bool, doc("Give only each file's number of matching lines")] = False
    ignored: Ignored = False


class Glob(Struct, frozen=True):
    """Find files by name."""

    pattern: Annotated[str, doc("As src/**/test_*.py. One without a / matches at any depth")]
    path: Start = "."
    ignored: Ignored = False


async def grep(call: Grep, scene: Scene) -> Outcome:
    text = search_child.Text(call.pattern, call.ignore_case, call.count)
    return await _search(scene, call.path, call.glob, call.ignored, text)


async def glob(call: Glob, scene: Scene) -> Outcome:
    return await _search(scene, call.path, call.pattern, call.ignored, None)


async def _search(scene: Scene, path: str, names: str, ignored: bool, text: search_child.Text | None) -> Outcome:
    workspace, seconds = copy.copy(scene.workspace), scene.guard.config.limits.script_shell_timeout_secs
    workspace.environ = {}  # a search needs none, and the process's own cannot be pickled
    os.stat(start := workspace.resolve(path, write=False))
    request = pickle.dumps(search_child.Search(workspace, start, names, ignored, text, seconds))
    # -P, or a file in the current directory could pose as a module.
    child = await asyncio.create_subprocess_exec(
        sys.executable, "-Pc", f"import {search_child.__name__} as s; s.main()", stdin=PIPE, stdout=PIPE, stderr=DEVNULL
    )
    try:
        found = (await child.communicate(request))[0].decode(errors="replace")
    finally:
        with suppress(ProcessLookupError):
            child.kill()
    if child.returncode == -signal.SIGALRM:
        return Outcome(f"{found}[timed out] Stopped after {seconds} s. Simplify the pattern or narrow the path.")
    if child.returncode:
        raise LeviathError(f"the search failed with exit code {child.returncode}")
    return Outcome(found.removesuffix("\n"))
