"""Whether this machine has what a blueprint's `[[dependencies]]` ask for."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from leviath.blueprint.model import Blueprint
from leviath.blueprint.needs import Dependency
from leviath.config.model import Config
from leviath.errors import LeviathError
from leviath.guard.environment import is_secret
from leviath.tomlfile import read_script


class Unmet(NamedTuple):
    dependency: Dependency
    reason: str

    def __str__(self) -> str:
        return f"{self.reason}. {self.dependency.remedy}" if self.dependency.remedy else self.reason


def unmet(blueprint: Blueprint, directory: Path, config: Config, environ: Mapping[str, str]) -> list[Unmet]:
    """Optional ones too, in order. A check script runs on this thread, so call this away from an event loop."""
    environ = config.variables(environ)
    judged = ((dependency, _lack(dependency, directory, config, environ)) for dependency in blueprint.dependencies)
    return [Unmet(dependency, reason) for dependency, reason in judged if reason]


def require_met(blueprint: Blueprint, directory: Path, config: Config, environ: Mapping[str, str]) -> None:
    """Raises a LeviathError that names each required dependency that is not met, with its remedy."""
    if gaps := [gap for gap in unmet(blueprint, directory, config, environ) if gap.dependency.required]:
        listing = "".join(f"\n  {gap.dependency.name}: {gap}" for gap in gaps)
        raise LeviathError(f"agent '{blueprint.agent.name}' has dependencies that are not met:{listing}")


def _lack(dependency: Dependency, directory: Path, config: Config, environ: Mapping[str, str]) -> str | None:
    match dependency:
        case Dependency(kind="env", var=str(variable)) if not environ.get(variable):
            return f"the environment variable {variable} is not set"
        case Dependency(kind="binary", command=str(program)) if not _on_path(program, environ):
            return f"the program {program} is not on PATH"
        case Dependency(kind="mcp_server", server=name) if all(name != known.name for known in config.mcp_servers):
            return f"config.toml has no MCP server named '{name}'"
        case Dependency(kind="mcp_server", env=variables):
            unset = [variable for variable in variables if not environ.get(variable, "").strip()]
            return f"the environment lacks {', '.join(unset)}" if unset else None
        case Dependency(kind="script", check=str(script)):
            return _complaint(directory, script, environ)
    return None


def _on_path(program: str, environ: Mapping[str, str]) -> bool:
    folders = filter(None, environ.get("PATH", "").split(os.pathsep))
    return any(os.path.isfile(os.path.join(folder, program + ending)) for folder in folders for ending in ("", ".exe"))


def _complaint(directory: Path, script: str, environ: Mapping[str, str]) -> str | None:
    from leviath.scripts.script import Script
    from leviath.scripts.verdicts import Broken, Complaint, check_dependency

    try:
        source = read_script(directory / script)
    except LeviathError as error:
        return f"its check {script} is broken: {error}"
    match check_dependency(Script(script, source), environ, is_secret):
        case Complaint(text):
            return text
        case Broken(fault):
            return f"its check {script} is broken: {fault}"
    return None
