"""Installing what a blueprint's `[[dependencies]]` ask for. A plan is made first, so that a person can refuse it."""

from __future__ import annotations

import shlex
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple

from msgspec.structs import replace

from leviath.blueprint.needs import Dependency, Install
from leviath.config.edit import add_mcp_server, edit_config, put
from leviath.config.model import Config
from leviath.errors import LeviathError
from leviath.guard.environment import is_secret
from leviath.lint.access import server_action
from leviath.paths import Home
from leviath.scripts.check import problem
from leviath.scripts.script import Kind, Script, describe, evaluate
from leviath.scripts.verdicts import probes
from leviath.settings import McpServer
from leviath.tomlfile import read_script

_SYSTEMS: dict[str, Literal["macos", "windows"]] = {"darwin": "macos", "win32": "windows"}
_INSTALLER = Kind(operations=1_000_000, seconds=4 * 3600)  # its commands may download and build


class Step(NamedTuple):
    description: str
    take: Callable[[], None]


def plan(dependency: Dependency, directory: Path, home: Home, config: Config, environ: Mapping[str, str]) -> list[Step]:
    """The steps in order. It is empty if the blueprint does not say how to install this here."""
    install, environ = dependency.install or Install(), config.variables(environ)
    steps = [*_config_steps(dependency, install, home, config)]
    if command := install.commands.get(_SYSTEMS.get(sys.platform, "linux")) or install.command:
        steps.append(Step(f"run: {command}", partial(_sh, command, environ)))
    if install.script:
        script = _installer(directory, install.script)
        text = "".join(f"\n    {line}" for line in script.source.strip().splitlines())
        steps.append(Step(f"call install() in {script.name}:{text}", partial(_call_install, script, environ)))
    return steps


def _config_steps(dependency: Dependency, install: Install, home: Home, config: Config) -> Iterator[Step]:
    if install.server and all(known.name != dependency.server for known in config.mcp_servers):
        server = replace(install.server, name=dependency.server)
        given = shlex.join(f"{name}={value}" for name, value in (server.env | server.headers).items())
        action = server_action(server) + (f" with {given}" if given else "")
        yield Step(f"add the MCP server '{server.name}', which {action}", partial(_add_server, home, server))
    if variables := [name for name in dependency.env if name not in config.security.allow_env_vars]:
        description = f"add {', '.join(variables)} to allow_env_vars, for MCP servers, scripts and commands to read"
        yield Step(description, partial(_allow, home, variables))


def _add_server(home: Home, server: McpServer) -> None:
    with edit_config(home) as document:
        add_mcp_server(document, server)


def _allow(home: Home, variables: list[str]) -> None:
    with edit_config(home) as document:
        if allowed := document.get("security", {}).get("allow_env_vars"):
            allowed.extend(variables)
        else:
            put(document, "security.allow_env_vars", variables)


def _installer(directory: Path, name: str) -> Script:
    try:
        source = read_script(directory / name)
    except LeviathError as error:
        raise LeviathError(f"the install script {name} is broken: {error}") from None
    if fault := problem(source, name, "install", 0):
        raise LeviathError(f"the install script is broken: {fault}")
    return Script(name, source)


def _sh(command: str, environ: Mapping[str, str]) -> None:
    """It keeps the terminal, as a package manager may ask for a password."""
    if "\0" in command:
        raise LeviathError("a command cannot hold a null character")
    if code := subprocess.run(command, shell=True, env=environ).returncode:
        raise LeviathError(f"`{command}` failed with exit code {code}")


def _call_install(script: Script, environ: Mapping[str, str]) -> None:
    def sh(command: str) -> None:
        _sh(command, environ)

    host, masked = probes(environ, is_secret)
    try:
        result = evaluate(script, _INSTALLER, entry="install", host={**host, "sh": sh})
    except LeviathError as error:
        raise LeviathError(masked(str(error))) from None
    if result is not None:
        said = masked(f'"{result}"') if isinstance(result, str) else describe(result)
        raise LeviathError(f"install() in {script.name} returned {said}, where () means success")
