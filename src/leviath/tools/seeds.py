"""Seeds: the text with which a run's regions start."""

import asyncio
import os
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import NamedTuple

from leviath.blueprint.model import Blueprint, Region, Stage
from leviath.blueprint.seeds import (
    IN_BLUEPRINT,
    CallerSeed,
    CommandSeed,
    FilesSeed,
    GlobSeed,
    LiteralSeed,
    RhaiSeed,
    Seed,
    SeedCall,
    ToolSeed,
)
from leviath.config.model import Config
from leviath.context.messages import NO_EFFECT
from leviath.errors import LeviathError, did_you_mean
from leviath.guard.decide import Allow, Deny, Guard
from leviath.guard.patterns import text_glob
from leviath.guard.shell import read_line
from leviath.guard.workspace import OutOfReach, real_path, within
from leviath.tools.catalog import TOOLS, Tool, parse
from leviath.tools.outcome import FAILURES, failure
from leviath.tools.process import run_process
from leviath.tools.reading import head
from leviath.tools.sandboxes import Sandboxes
from leviath.tools.scene import Scene

MAX_SEED_BYTES = 900_000  # for one file, one script's result or one stream of a command
MAX_FILES_BYTES = 16 * 1024 * 1024  # for all the files of one seed: far more than any window holds


class Seeds(NamedTuple):
    texts: dict[str, str]  # by region; a region that stays empty is left out
    warnings: tuple[str, ...]


class _Yield(NamedTuple):
    """What a seed came to. A fault refuses the run if the region is required, and is a warning if it is not."""

    text: str = ""
    faults: tuple[str, ...] = ()


def _fault(reason: str) -> _Yield:
    return _Yield("", (reason,))


async def resolve_seeds(
    blueprint: Blueprint,
    directory: Path,
    guard: Guard,
    config: Config,
    *,
    task: str,
    inputs: Mapping[str, str],
    run_commands: bool,
    inherited: Mapping[str, str] | None = None,
    attached: Collection[str] = (),
    sandboxes: Sandboxes | None = None,
    tools: Mapping[str, Tool] = TOOLS,
) -> Seeds:
    """Fill the global regions, in order. Raises LeviathError if the run must not start.

    `inherited` is given for a fan-out worker. It excuses required caller values and stands in for command seeds.
    `attached` names the regions that are given a file, which counts as a value.
    """
    values = {"task": task, **inputs}
    regions = [(region, region.seed) for region in blueprint.context.regions.values() if region.seed]
    _check_caller(blueprint, values, excused=attached if inherited is None else blueprint.context.regions)
    sources = _Sources(directory, guard, config, task, run_commands)
    scene = Scene(guard, blueprint.stages[blueprint.entry], directory, sandboxes=sandboxes)
    texts, warnings = {}, []
    for region, seed in regions:
        if isinstance(seed, CallerSeed):
            found = _Yield(values.get(seed.key, ""))
        elif isinstance(seed, CommandSeed) and inherited is not None:
            found = _Yield(inherited.get(region.name, ""))
        else:
            try:
                found = await sources.fetch(seed, scene, tools)
            except LeviathError as error:
                raise LeviathError(f"the seed of region '{region.name}' failed: {error}") from None
            if region.required and region.name not in attached and (found.faults or not found.text.strip()):
                raise _missing(region, "; ".join(found.faults) or "its seed is blank")
        if found.text.strip():
            texts[region.name] = found.text
        if found.faults:
            state = "lacks part of its seed" if region.name in texts else "starts empty"
            warnings.append(f"region '{region.name}' {state}: {'; '.join(found.faults[:5])}")
    return Seeds(texts, (*warnings, *sources.cuts))


async def refresh_seeds(scene: Scene, tools: Mapping[str, Tool] = TOOLS) -> dict[str, str]:
    """New text for each region with `refresh = "each_stage"`. One whose calls all fail is left out."""
    texts = {}
    for region in scene.guard.blueprint.context.regions.values():
        if isinstance(region.seed, ToolSeed) and region.seed.refresh == "each_stage":
            texts[region.name] = (await _call_tools(region.seed.calls, scene, tools)).text
    return {name: text for name, text in texts.items() if text}


def _check_caller(blueprint: Blueprint, values: Mapping[str, str], *, excused: Collection[str]) -> None:
    """Done before any seed runs, so that a refused run has had no effect."""
    inputs = blueprint.inputs
    keys = [given.key for given in inputs]
    for key in values.keys() - {"task", *keys}:
        takes = ", ".join(f"--{key}" for key in dict.fromkeys(keys)) or "none"
        raise LeviathError(f"this agent has no input '{key}'{did_you_mean(key, keys)}; it takes: {takes}")
    if values["task"].strip() and "task" not in keys:
        raise LeviathError('this agent takes no task: leave it out, or give a region seed = "task_input"')
    for given in inputs:
        if given.required and given.region not in excused and not values.get(given.key, "").strip():
            raise _missing(blueprint.context.regions[given.region], f"give it with --{given.key}")


def _missing(region: Region, reason: str) -> LeviathError:
    message = (region.required_message or "").replace("{region}", region.name)
    refusal = f"region '{region.name}' is required: {reason}"
    return LeviathError(f"{message} ({refusal})" if message else refusal)


class _Sources:
    """The places that seeds come from."""

    def __init__(self, directory: Path, guard: Guard, config: Config, task: str, run_commands: bool) -> None:
        self.directory, self.guard, self.config = directory, guard, config
        self.task, self.run_commands = task, run_commands
        self.workspace = guard.workspace
        self.cuts: list[str] = []

    async def fetch(self, seed: Seed, scene: Scene, tools: Mapping[str, Tool]) -> _Yield:
        match seed:
            case LiteralSeed():
                return _Yield(seed.literal)
            case FilesSeed():
                return await asyncio.to_thread(self._files, list(seed.files))
            case GlobSeed():
                return await asyncio.to_thread(self._glob, seed.glob)
            case RhaiSeed():
                return await self._script(seed.rhai)
            case CommandSeed():
                return await self._command(seed.command, scene)
            case ToolSeed():
                return await _call_tools(seed.calls, scene, tools)
        raise AssertionError(seed)

    def _split(self, written: str) -> tuple[str, str]:
        """The directory that a path starts from, and the path without its prefix."""
        if written.startswith(IN_BLUEPRINT):
            return os.path.realpath(self.directory), written.removeprefix(IN_BLUEPRINT)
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

    def _glob(self, written: str) -> _Yield:
        base, pattern = self._split(written)
        whole = Path(pattern)
        try:
            text_glob(pattern)
            matches = sorted(Path(base, whole.anchor).glob(pattern.removeprefix(whole.anchor)))
        except (ValueError, IndexError, OSError) as error:
            raise LeviathError(f"'{written}' is not a valid glob: {error}") from None
        files = [written.removesuffix(pattern) + str(match) for match in matches if not match.is_dir()]
        return self._files(files) if files else _fault(f"no file matches {written}")

    def _files(self, paths: list[str]) -> _Yield:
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
            shown = os.path.normpath(os.path.join(*self._split(written))).encode(errors="replace").decode()
            sections.append(f"--- {shown} ---\n{self._marked(text, more, written)}")
            size += len(text)
        return _Yield("\n\n".join(sections), tuple(faults))

    def _marked(self, text: str, cut: bool, source: str) -> str:
        if not cut:
            return text
        self.cuts.append(f"the seed {source} was cut at {MAX_SEED_BYTES} bytes")
        return f"{text}\n[truncated] Cut at {MAX_SEED_BYTES} bytes."

    async def _script(self, written: str) -> _Yield:
        from leviath.scripts.script import Script
        from leviath.scripts.seeds import run_seed

        try:
            source, more = head(self._resolve(written), MAX_SEED_BYTES)
        except (OSError, ValueError) as error:
            raise LeviathError(failure(error, written).removeprefix("[error] ")) from None
        if more:
            raise LeviathError(f"{written} is over {MAX_SEED_BYTES} bytes")
        data = (await run_seed(Script(written, source), self.task, self.workspace.root)).encode(errors="replace")
        text = data[:MAX_SEED_BYTES].decode(errors="ignore")
        return _Yield(self._marked(text, len(data) > MAX_SEED_BYTES, written))

    async def _command(self, command: str, scene: Scene) -> _Yield:
        if refusal := await asyncio.to_thread(self._command_refusal, command, scene.stage):
            return _fault(f"the seed command `{command}` was skipped: {refusal}")
        timeout = self.config.limits.script_shell_timeout_secs
        try:
            code, stdout, stderr = await run_process(scene, command, timeout=timeout or None, most=MAX_SEED_BYTES)
        except FAILURES as error:
            return _fault(f"the seed command `{command}` could not start: {error}")
        if code == 0:
            return _Yield(stdout + ("\n" if stderr and stdout[-1:] not in "\n" else "") + stderr)
        how = f"timed out after {timeout} s" if code is None else f"exited with {code}"
        return _fault(f"the seed command `{command}` {how}: {stderr.strip()[:200]}".removesuffix(": "))

    def _command_refusal(self, command: str, stage: Stage) -> str | None:
        """Nobody can be asked before the run exists, so a command must be safe, even under --yolo."""
        if not self.run_commands:
            return "--no-seed-commands is set"
        if not self.config.security.allow_seed_commands:
            return "[security] allow_seed_commands is false"
        line = read_line(command, self.workspace.root, self.workspace.user_home)
        if denial := self.guard.out_of_bounds(command, line):
            return denial.text.removeprefix("[denied] ")
        if objections := self.guard.objections(stage, line, frozenset()):
            return f"{objections[0].reason} (see [safe_commands] in config.toml)"
        return None


async def _call_tools(calls: tuple[SeedCall, ...], scene: Scene, tools: Mapping[str, Tool]) -> _Yield:
    sections, faults = [], []
    for call in calls:
        result = await _call_tool(call, tools.get(call.name), scene)
        if result.startswith(NO_EFFECT):
            faults.append(f"{call.name} gave {result[:200]}")
        elif result.strip():
            sections.append(f"--- {call.name} ---\n{result}")
    return _Yield("\n\n".join(sections), tuple(faults))


async def _call_tool(call: SeedCall, tool: Tool | None, scene: Scene) -> str:
    guard, stage = scene.guard, scene.stage
    if tool is None or tool.run is None:
        return "[unavailable] A seed cannot call this tool."
    arguments = parse(tool, call.args)
    if isinstance(arguments, str):
        return arguments
    verdict = guard.decide(stage, tool.name, arguments, frozenset(), 0)
    if isinstance(verdict, Deny):
        return verdict.text
    if not isinstance(verdict, Allow) or guard.policy(stage, tool.name) != "allow":
        return '[denied] A seed cannot ask for approval; it needs the policy "allow".'
    return (await tool.run(arguments, scene)).text
