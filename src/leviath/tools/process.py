"""Starting a process for a run, so that nothing it starts outlives the call, or this process."""

import asyncio
import os
import signal
import sys
import tempfile
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from subprocess import DEVNULL
from typing import NamedTuple

import leviath
from leviath.errors import LeviathError
from leviath.settings import Sandbox
from leviath.tools import namespace
from leviath.tools.container import Container
from leviath.tools.sandboxes import Sandboxes
from leviath.tools.scene import Scene

_FALLBACK_SHELLS = ("/bin/bash", "/usr/bin/bash", "/bin/zsh", "/usr/bin/zsh", "/bin/sh")
_DRAIN_SECS = 0.5  # a process that left the group can hold the output pipes open for ever

# The command announces its process group down a pipe and lets go of it, which leaves the only write end with us.
# However that end closes, even because we were killed, the watchdog sees it and kills the group.
_LAUNCHER = 'echo $$ >&0; exec "$@" <"$0"'
_WATCHDOG = 'read group && { read rest; kill -s KILL -- "-$group"; }'


def find_shell(environ: Mapping[str, str]) -> str | None:
    """The user's shell if its grammar is one that the guard can judge, else the first usual one."""
    own = environ.get("SHELL", "")
    choices = (own, *_FALLBACK_SHELLS) if os.path.basename(own) in ("sh", "bash", "zsh") else _FALLBACK_SHELLS
    return next(filter(os.path.isfile, choices), None)


SHELL = find_shell(os.environ)


class Finished(NamedTuple):
    code: int | None  # None after a timeout, -1 after a signal
    stdout: str
    stderr: str


class _Output(asyncio.SubprocessProtocol):
    """Keeps the start of each stream and counts the rest."""

    def __init__(self, most: int) -> None:
        self.most = most
        self.kept = {1: bytearray(), 2: bytearray()}
        self.sizes = {1: 0, 2: 0}
        self.exited, self.drained = asyncio.Event(), asyncio.Event()

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        self.kept[fd] += data[: self.most - len(self.kept[fd])]
        self.sizes[fd] += len(data)

    def process_exited(self) -> None:
        self.exited.set()

    def connection_lost(self, exc: Exception | None) -> None:
        self.drained.set()

    def text(self, fd: int) -> str:
        text, lost = self.kept[fd].decode(errors="replace"), self.sizes[fd] - self.most
        return f"{text}\n[truncated] {lost} more bytes were dropped." if lost > 0 else text


async def run_process(
    scene: Scene, command: str | Sequence[str], *, timeout: float | None, most: int, stdin: bytes = b""
) -> Finished:
    """The one way to start a process for a run: the shell tool, seed commands, scripts' `shell()` and Python tools.

    `command` is a shell line or an argument list. It runs in the workdir and in the stage's sandbox, with the
    environment that `shell_env` leaves. `most` bytes of each output stream are kept. The caller has already asked
    the guard. Raises LeviathError or OSError if it cannot start.

    An argument list is for our own interpreter, `sys.executable`. In a sandbox it can also read the interpreter with
    its packages, the blueprint's directory and the global tools.
    """
    workspace, sandboxes = scene.workspace, scene.sandboxes or Sandboxes()
    workspace.require_root()
    is_line = isinstance(command, str)  # only a line needs the container, whose image may not be approved yet
    sandbox, container = await sandboxes.enter(scene.guard.confinement(scene.stage), workspace, is_trial=not is_line)
    finished = None
    try:
        argv, environ = _confined(scene, command, sandbox, container)
        if not stdin:
            return (finished := await _run(argv, workspace.root, environ, timeout, most))
        with tempfile.TemporaryFile() as file:
            file.write(stdin)
            file.seek(0)
            return (finished := await _run(argv, workspace.root, environ, timeout, most, file.fileno()))
    finally:
        # Killing the engine's client would leave the command running in its container.
        if is_line and (finished is None or finished.code is None or not scene.sandboxes):
            sandboxes.discard(sandbox)


def _confined(
    scene: Scene, command: str | Sequence[str], sandbox: Sandbox, container: Container | None
) -> tuple[Sequence[str], Mapping[str, str]]:
    """The arguments and the environment that run `command` in its sandbox."""
    workspace, readable = scene.workspace, []
    if isinstance(command, str):
        if container:
            return (*container.wrapper, "sh", "-c", command), workspace.shell_environ
        shell = SHELL if sandbox.kind == "none" or (SHELL or "").startswith(namespace.SYSTEM) else find_shell({})
        if shell is None:
            raise LeviathError("this system has no sh, bash or zsh; on Windows, run under WSL")
        command = (shell, "-c", command)
    elif sandbox.kind != "none":  # an image lacks our interpreter, so a namespace stands in for a container
        places = sys.prefix, sys.base_prefix, os.path.dirname(leviath.__file__), scene.directory, scene.guard.home.tools
        readable = [spelt(place) for place in places for spelt in (os.path.abspath, os.path.realpath)]
    if sandbox.kind == "none":
        return command, workspace.shell_environ
    return (*namespace.wrapper(sandbox, workspace, readable), *command), workspace.shell_environ | namespace.ENVIRONMENT


@asynccontextmanager
async def lifeline() -> AsyncIterator[int]:
    """A pipe to write a process group's id to. The group is killed when the block ends, or this process does."""
    watched, pipe = os.pipe()
    try:
        watchdog = await asyncio.create_subprocess_exec(
            "/bin/sh", "-c", _WATCHDOG, stdin=watched, stdout=DEVNULL, stderr=DEVNULL, env={}, start_new_session=True
        )
        yield pipe
    finally:
        os.close(watched)
        os.close(pipe)
    await watchdog.wait()


async def _run(
    argv: Sequence[str], directory: str, environ: Mapping[str, str], timeout: float | None, most: int, *source: int
) -> Finished:
    async with lifeline() as pipe:
        launch = asyncio.get_running_loop().subprocess_exec(
            lambda: _Output(most),
            *("/bin/sh", "-c", _LAUNCHER, f"/dev/fd/{source[0]}" if source else os.devnull, *argv),
            pass_fds=source,
            stdin=pipe,
            cwd=directory,
            env=environ,
            start_new_session=True,
        )
        # Cancelled halfway, a launch would wait for the command's background jobs instead of killing them.
        launching = asyncio.create_task(launch)
        try:
            _, output = await asyncio.shield(launching)
            in_time = await _wait(output.exited, timeout)
        finally:
            process, output = await launching
            signal_group(process, signal.SIGKILL)
            try:
                await _wait(output.drained, _DRAIN_SECS)
            finally:
                process.close()
    return Finished(max(process.get_returncode() or 0, -1) if in_time else None, output.text(1), output.text(2))


def signal_group(process: asyncio.SubprocessTransport, number: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.get_pid(), number)


async def _wait(event: asyncio.Event, seconds: float | None) -> bool:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
    return event.is_set()
