"""Seeds that are read from files, or made by a script or a command."""

import asyncio
import os
from pathlib import Path
from typing import NamedTuple

from leviath.blueprint.seeds import IN_BLUEPRINT, CommandSeed, FilesSeed, GlobSeed, LiteralSeed, RhaiSeed
from leviath.errors import LeviathError
from leviath.guard.patterns import text_glob
from leviath.guard.shell import read_line
from leviath.guard.workspace import OutOfReach, real_path
from leviath.paths import within
from leviath.safe_text import encodable, first_bytes
from leviath.tools.outcome import FAILURES, failure
from leviath.tools.process import run_process
from leviath.tools.reading import head
from leviath.tools.scene import Scene

MAX_SEED_BYTES = 900_000  # for one file, one script's result or one stream of a command
MAX_FILES_BYTES = 16 * 1024 * 1024  # for all the files of one seed: far more than any window holds


class Yield(NamedTuple):
    """What a seed came to. A fault refuses the run if the region is required, and is a warning if it is not."""

    text: str = ""
    faults: tuple[str, ...] = ()


def _fault(reason: str) -> Yield:
    return Yield("", (reason,))


class Sources:
    """The places that seeds come from."""

    def __init__(self, scene: Scene, task: str, *, run_commands: bool) -> None:
        self.scene, self.task, self.run_commands = scene, task, run_commands
        self.guard, self.config, self.workspace = scene.guard, scene.guard.config, scene.workspace
        self.cuts: list[str] = []

    async def fetch(self, seed: LiteralSeed | FilesSeed | GlobSeed | RhaiSeed | CommandSeed) -> Yield:
        match seed:
            case LiteralSeed():
                return Yield(seed.literal)
            case FilesSeed():
                return await asyncio.to_thread(self._files, list(seed.files))
            case GlobSeed():
                return await asyncio.to_thread(self._glob, seed.glob)
            case RhaiSeed():
                return await self._script(seed.rhai)
            case CommandSeed():
                return await self._command(seed.command)

    def _split(self, written: str) -> tuple[str, str]:
        """The directory that a path starts from, and the path without its prefix."""
        if written.startswith(IN_BLUEPRINT):
            return os.path.realpath(self.scene.directory), written.removeprefix(IN_BLUEPRINT)
        return self.workspace.root, written

    def _resolve(self, written: str) -> str:
        if not written.startswith(IN_BLUEPRINT) or "\0" in written:
            return self.workspace.resolve(written, write=False)
        base, path = self._split(written)
        real = real_path(os.path.join(base, path))
        if not within(real, base):
            raise OutOfReach(f"{written} is outside the blueprint's directory")
        if self.workspace.hides(real, base):
            raise OutOfReach(f"{written} is part of leviath's own data, which a seed cannot read")
        return real

    def _glob(self, written: str) -> Yield:
        base, pattern = self._split(written)
        whole = Path(pattern)
        try:
            text_glob(pattern)
            matches = sorted(Path(base, whole.anchor).glob(pattern.removeprefix(whole.anchor)))
        except (ValueError, IndexError, OSError) as error:
            raise LeviathError(f"'{written}' is not a valid glob: {error}") from None
        files = [written.removesuffix(pattern) + str(match) for match in matches if not match.is_dir()]
        return self._files(files) if files else _fault(f"no file matches {written}")

    def _files(self, paths: list[str]) -> Yield:
        sections, faults, size = [], [], 0
        for written, real in [(written, self._resolve(written)) for written in paths]:
            if size > MAX_FILES_BYTES:
                self.cuts.append(f"seed files from {written} on were left out, past {MAX_FILES_BYTES} bytes in all")
                break
            try:
                text, more = head(real, MAX_SEED_BYTES)
            except FAILURES as error:
                faults.append(failure(error, written).removeprefix("[error] "))
                continue
            shown = encodable(os.path.normpath(os.path.join(*self._split(written))))
            sections.append(f"--- {shown} ---\n{self._marked(text, more, written)}")
            size += len(text)
        return Yield("\n\n".join(sections), tuple(faults))

    def _marked(self, text: str, cut: bool, source: str) -> str:
        if not cut:
            return text
        self.cuts.append(f"the seed {source} was cut at {MAX_SEED_BYTES} bytes")
        return f"{text}\n[truncated] Cut at {MAX_SEED_BYTES} bytes."

    async def _script(self, written: str) -> Yield:
        from leviath.scripts.script import Script
        from leviath.scripts.seeds import run_seed

        try:
            source, more = head(self._resolve(written), MAX_SEED_BYTES)
        except (OSError, ValueError) as error:
            raise LeviathError(failure(error, written).removeprefix("[error] ")) from None
        if more:
            raise LeviathError(f"{written} is over {MAX_SEED_BYTES} bytes")
        whole = await run_seed(Script(written, source), self.task, self.workspace.root)
        text = first_bytes(whole, MAX_SEED_BYTES)
        return Yield(self._marked(text, len(text) < len(whole), written))

    async def _command(self, command: str) -> Yield:
        if refusal := await asyncio.to_thread(self._command_refusal, command):
            return _fault(f"the seed command `{command}` was skipped: {refusal}")
        timeout = self.config.limits.script_shell_timeout_secs
        try:
            code, stdout, stderr = await run_process(self.scene, command, timeout=timeout or None, most=MAX_SEED_BYTES)
        except FAILURES as error:
            return _fault(f"the seed command `{command}` could not start: {error}")
        if code == 0:
            return Yield(stdout + ("\n" if stderr and stdout[-1:] not in "\n" else "") + stderr)
        how = f"timed out after {timeout} s" if code is None else f"exited with {code}"
        return _fault(f"the seed command `{command}` {how}: {stderr.strip()[:200]}".removesuffix(": "))

    def _command_refusal(self, command: str) -> str | None:
        """Nobody can be asked before the run exists, so a command must be safe, even under --yolo."""
        if not self.run_commands:
            return "--no-seed-commands is set"
        if not self.config.security.allow_seed_commands:
            return "[security] allow_seed_commands is false"
        line = read_line(command, self.workspace.root, self.workspace.user_home)
        if denial := self.guard.out_of_bounds(command, line):
            return denial.text.removeprefix("[denied] ")
        if objections := self.guard.objections(self.scene.stage, line, frozenset()):
            return f"{objections[0].reason} (see [safe_commands] in config.toml)"
        return None
