"""The `container` sandbox: one container of docker or podman, in which a run's commands take turns."""

import asyncio
import os
import shutil
import weakref
from collections.abc import Iterator
from subprocess import DEVNULL, PIPE

from leviath.errors import LeviathError
from leviath.guard.sandbox import layout
from leviath.guard.workspace import Workspace
from leviath.settings import Sandbox

START_SECS = 600  # an image may have to be pulled
_LIMITS = ("--cap-drop", "ALL", "--security-opt", "no-new-privileges", "--pids-limit", "512", "--memory", "2g")
_DONE = "leviath: done"

# A keeper runs the engine's command, says how that went and waits on a pipe whose only write end is ours.
# However that end closes, even because we were killed, it removes the container.
_KEEPER = f"""exec 3<&0
(
  trap '' PIPE
  "$@" 2>&1 3<&- && echo '{_DONE}'
  exec >/dev/null
  read rest <&3
  "$1" rm -f "$0"
) &"""


class Container:
    """Making one raises LeviathError if the settings or the machine rule it out. Nothing runs before `start`."""

    def __init__(self, run_id: str, sandbox: Sandbox, workspace: Workspace) -> None:
        engines = [sandbox.engine] if sandbox.engine else ["docker", "podman"]
        found = (shutil.which(engine, path=workspace.environ.get("PATH")) for engine in engines)
        if (engine := next(filter(None, found), None)) is None:
            raise LeviathError(f"{' or '.join(engines)} is not installed")
        if not sandbox.image or sandbox.image.startswith("-") or not sandbox.image.isprintable():
            raise LeviathError("it needs the name of an image")
        if ":" in workspace.root:
            raise LeviathError("a workdir with ':' in its path cannot be mounted")
        self._engine, self._image, self._sandbox, self._workspace = engine, sandbox.image, sandbox, workspace
        self._name = f"leviath-{run_id}-{os.urandom(4).hex()}"
        self._lifeline: weakref.finalize[[int], Container] | None = None
        self.wrapper = [engine, "exec", "-w", workspace.root, self._name]  # the words to put before a command

    async def require_engine(self) -> None:
        await self._keep("info")
        self.remove()

    async def start(self) -> None:
        await self._keep("run", "-d", "--rm", "--name", self._name, *self._options(), self._image, "sleep", "infinity")

    def remove(self) -> None:
        """Returns at once, and leaves the work to the keeper."""
        if self._lifeline:
            self._lifeline()

    def _options(self) -> Iterator[str]:
        is_podman = "podman" in os.path.basename(self._engine)
        yield from _LIMITS
        yield from () if self._sandbox.network else ("--network", "none")
        yield from ("--stop-timeout", "0")
        # Podman would pass our proxy settings in. Docker would run as a root that cannot write the user's files.
        yield from ("--http-proxy=false",) if is_podman else ("--user", f"{os.getuid()}:{os.getgid()}")
        for path, access in layout(self._sandbox, self._workspace):
            if access != "hidden":
                yield from ("-v", f"{path}:{path}:ro" if access == "ro" else f"{path}:{path}")
            elif os.path.isdir(path):
                yield from ("--tmpfs", path + ":notmpcopyup" * is_podman)
            else:
                yield from ("-v", f"{os.devnull}:{path}:ro")
        yield from ("-w", self._workspace.root)

    async def _keep(self, *words: str) -> None:
        watched, lifeline = os.pipe()
        self._lifeline = weakref.finalize(self, os.close, lifeline)
        said = ""
        try:
            keeper = await asyncio.create_subprocess_exec(
                *("/bin/sh", "-c", _KEEPER, self._name, self._engine, *words),
                stdin=watched,
                stdout=PIPE,
                stderr=DEVNULL,
                cwd="/",
                env=self._workspace.shell_environ,
                start_new_session=True,
            )
            said = (await asyncio.wait_for(keeper.communicate(), START_SECS))[0].decode(errors="replace").strip()
        except TimeoutError:
            said = f"no answer in {START_SECS} s"
        finally:
            os.close(watched)
            if not said.endswith(_DONE):
                self.remove()
        if not said.endswith(_DONE):
            raise LeviathError(f"{os.path.basename(self._engine)} {words[0]} failed: {said[-300:]}")
