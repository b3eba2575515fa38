"""What a Rhai tool can do to the world. Each function runs on the script's thread, and asks the guard first."""

import asyncio
import re
from collections.abc import Coroutine, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from leviath.errors import LeviathError
from leviath.guard.decide import Deny
from leviath.guard.environment import is_secret
from leviath.guard.outbound import Outbound, Response, is_public
from leviath.guard.workspace import OutOfReach, open_regular
from leviath.mime.parts import File, Part
from leviath.providers.network import proxy_for
from leviath.providers.vendors import max_part_bytes
from leviath.rhai.display import display
from leviath.safe_text import first_bytes
from leviath.scripts.script import Script
from leviath.scripts.tools import run_tool
from leviath.tools.found import FileTool
from leviath.tools.outcome import Outcome, failure
from leviath.tools.process import run_process
from leviath.tools.reading import head
from leviath.tools.scene import Scene, Shelf
from leviath.tools.shell import effects, file_clock
from leviath.tools.writing import WriteFile, write_file

T = TypeVar("T")
Map = dict[str, Any]

MAX_TEXT_BYTES = 900_000
_CUT = f"\n[truncated] Cut at {MAX_TEXT_BYTES} bytes."
_ERROR_BODY_CHARS = 2000
_NOT_TEXT = re.compile(
    r"image/|audio/|video/|font/|application/(octet-stream|pdf|zip|gzip|x-tar|x-bzip|wasm|msword|vnd\.)"
)
_FUNCTIONS = (
    *("http_get", "http_get_bytes", "http_post", "shell", "read_file", "read_file_bytes", "write_file", "env_var"),
    *("write_part", "read_part", "find_part", "list_parts"),
)


async def call_script(tool: FileTool, arguments: Map, scene: Scene) -> Outcome:
    host, name = _Host(scene), tool.spec.name
    functions = {function: getattr(host, function) for function in _FUNCTIONS}
    try:
        text, hashes = await run_tool(Script(Path(tool.path).name, tool.source), name, arguments, functions)
    finally:
        host.stop()
    known = {part.sha256: part for part in host.parts()} if hashes else {}
    if unknown := [sha256 for sha256 in hashes if sha256 not in known]:
        text, hashes = f"[error] {name}: it returned the part {unknown[0][:64]}, which this run does not hold", ()
    return Outcome(text, tuple(host.modified), host.written, tuple(known[sha256] for sha256 in hashes))


class _Host:
    """One call's way out. Its public methods, but for `stop` and `parts`, are the script's functions."""

    def __init__(self, scene: Scene) -> None:
        self._scene, self._config, self._workspace = scene, scene.guard.config, scene.workspace
        self._loop = asyncio.get_running_loop()
        self._awaited: Future[Any] = Future()
        self._stopped = False
        self._kept: list[Part] = []
        self.modified: dict[str, None] = {}
        self.written = 0

    def stop(self) -> None:
        self._stopped = True
        self._awaited.cancel()

    def _on_loop(self, work: Coroutine[Any, Any, T]) -> T:
        self._awaited = future = asyncio.run_coroutine_threadsafe(work, self._loop)
        if self._stopped:
            future.cancel()
        return future.result()

    @contextmanager
    def _permitted(self, permission: str, subject: str, *, command: str = "", size: int = 0) -> Iterator[None]:
        """Whatever goes wrong inside is thrown to the script as a string."""
        scene = self._scene
        verdict = scene.guard.decide_script(scene.stage, permission, command, size, scene.written + self.written)
        if isinstance(verdict, Deny):
            raise LeviathError(verdict.text)
        try:
            yield
        except OutOfReach as refusal:
            raise LeviathError(f"[denied] {refusal}") from None
        except (OSError, ValueError) as error:
            raise LeviathError(failure(error, subject).removeprefix("[error] ")) from None

    def _count(self, modified: tuple[str, ...], written: int) -> None:
        self.modified |= dict.fromkeys(modified)
        self.written += written

    # The network

    def http_get(self, url: str, headers: Map | None = None) -> str:
        return _text_of(self._request("http_get", url, headers))

    def http_post(self, url: str, body: str, headers: Map | None = None) -> str:
        return _text_of(self._request("http_post", url, headers, body.encode()))

    def http_get_bytes(self, url: str, headers: Map | None = None) -> Map:
        response = self._request("http_get", url, headers)
        if response.status // 100 != 2:
            raise LeviathError(f"http {response.status}")
        return {"mime_type": response.mime_type or "application/octet-stream", "bytes": response.body}

    def _request(self, permission: str, url: str, headers: Map | None, body: bytes | None = None) -> Response:
        outbound = Outbound(
            permits=None if self._config.security.allow_local_network else is_public,
            timeout_secs=self._config.limits.script_http_timeout_secs,
            most_per_host=self._config.limits.script_http_max_per_host,
            proxy_for=partial(proxy_for, environ=self._workspace.environ),
        )
        with self._permitted(permission, "the request"):
            return self._on_loop(outbound.request(url, {k: display(v) for k, v in (headers or {}).items()}, body))

    # This machine

    def shell(self, command: str) -> str:
        timeout = self._config.limits.script_shell_timeout_secs
        with self._permitted("shell", "the command", command=command):
            started = file_clock()
            running = run_process(self._scene, command, timeout=timeout or None, most=MAX_TEXT_BYTES)
            code, stdout, stderr = self._on_loop(running)
            self._count(*effects(command, self._workspace, started))
        if code is None:
            raise LeviathError(f"the command timed out after {timeout} s")
        return _cut(stdout + stderr) if stderr.strip() else stdout

    def read_file(self, path: str) -> str:
        with self._permitted("read_file", path):
            text, more = head(self._inside(path), MAX_TEXT_BYTES)
        return text + _CUT if more else text

    def read_file_bytes(self, path: str) -> bytes:
        most = max_part_bytes(self._config)
        with self._permitted("read_file", path):
            descriptor, size = open_regular(self._inside(path))
            with open(descriptor, "rb") as file:
                if size > most:
                    raise ValueError(f"it has {size} bytes, over [mime] max_part_bytes = {most}")
                return file.read(most)

    def _inside(self, path: str) -> str:
        real = self._workspace.resolve(path, write=False)
        if not self._workspace.contains(real):
            raise OutOfReach(f"{path} is outside the workdir, and read paths do not apply to scripts")
        return real

    def write_file(self, path: str, text: str) -> str:
        with self._permitted("write_file", path, size=len(text.encode())):
            outcome = self._on_loop(write_file(WriteFile(path, text), self._scene))
        self._count(outcome.modified, outcome.written)
        return outcome.text

    def env_var(self, name: str) -> str:
        with self._permitted("env_var", name):
            if is_secret(name) and name.upper() not in self._workspace.allowed_variables:
                raise OutOfReach(f"{name} looks like a secret: list it in [security] allow_env_vars of config.toml")
        if name not in self._workspace.environ:
            raise LeviathError(f"the environment variable {name} is not set")
        return self._workspace.environ[name]

    # Stored parts

    @property
    def _shelf(self) -> Shelf:
        if self._scene.shelf is None:
            raise LeviathError("a seed has no stored parts")
        return self._scene.shelf

    def parts(self) -> list[Part]:
        """Call it on the loop, which owns the run's state."""
        return list(dict.fromkeys([*(self._scene.shelf.parts() if self._scene.shelf else ()), *self._kept]))

    def _matching(self, ref: str | None = None) -> list[Part]:
        async def every() -> list[Part]:
            return self.parts()

        return [part for part in self._on_loop(every()) if ref is None or part.answers_to(ref)]

    def write_part(self, data: bytes, mime_type: str | None = None, name: str | None = None) -> Map:
        with self._permitted("write_file", "the part", size=len(data)):
            part = self._on_loop(self._shelf.keep(File(bytes(data), name or None, mime_type or None)))
        self._kept.append(part)
        self.written += len(data)
        return part.as_map()

    def read_part(self, ref: str) -> bytes:
        if not (found := self._matching(ref)):
            raise LeviathError(f"no stored part has the name or hash '{ref}': list_parts() gives those that there are")
        return self._on_loop(self._shelf.read(found[-1]))

    def find_part(self, ref: str) -> Map | None:
        return next(map(Part.as_map, self._matching(ref)), None)

    def list_parts(self) -> list[Map]:
        return list(map(Part.as_map, self._matching()))


def _cut(text: str) -> str:
    start = first_bytes(text, MAX_TEXT_BYTES)
    return text if len(start) == len(text) else start + _CUT


def _text_of(response: Response) -> str:
    try:
        text = response.body.decode(response.charset or "utf-8", errors="replace")
    except (LookupError, UnicodeError):
        text = response.body.decode(errors="replace")
    if response.status // 100 != 2:
        raise LeviathError(f"http {response.status}: {text[:_ERROR_BODY_CHARS]}")
    if _NOT_TEXT.match(response.mime_type) or text.count("\ufffd") * 10 >= len(text) > 0:
        raise LeviathError(f"non-text content ({response.mime_type or 'untyped'}): fetch it with http_get_bytes")
    return _cut(text)
