"""`lev deps`: what an agent needs on this machine, whether it is there, and installing it."""

from __future__ import annotations

import os
import sys
from pathlib import Path

import click

from leviath.blueprint.load import Loaded, load
from leviath.blueprint.locate import locate
from leviath.blueprint.needs import Dependency
from leviath.cli import reach
from leviath.cli.output import print_table, say
from leviath.config.dotenv import is_refused
from leviath.config.load import load_config
from leviath.config.model import Config
from leviath.errors import LeviathError
from leviath.lint.dependencies import unmet
from leviath.safe_text import harmless
from leviath.setup.dependencies import plan


@click.group("deps")
def command() -> None:
    """List, check or install what an agent needs on this machine."""


@command.command("list")
@click.argument("agent")
def list_(agent: str) -> None:
    """Show what an agent declares. Nothing is checked or run."""
    loaded = _load(agent, reach.config())
    rows = [
        (it.name, it.kind, _object(it), _yes(it.required), _yes(it.install), it.description, it.remedy or "")
        for it in loaded.blueprint.dependencies
    ]
    if rows:
        header = ("NAME", "KIND", "NEEDS", "REQUIRED", "INSTALLER", "DESCRIPTION", "REMEDY")
        print_table(header, rows, optional=header[-2:])


@command.command()
@click.argument("agent")
def check(agent: str) -> None:
    """Say what is missing. Exits 1 if a run would be refused."""
    config = reach.config()
    _check(_load(agent, config), config)


@command.command()
@click.argument("agent")
@click.option("-y", "--yes", is_flag=True, help="Do not ask first.")
@click.option("--all", "everything", is_flag=True, help="Install those that are met too.")
def install(agent: str, yes: bool, everything: bool) -> None:
    """Show how each missing dependency would be installed, ask, and install it."""
    config = reach.config()
    loaded = _load(agent, config)
    missing = [gap.dependency for gap in unmet(loaded.blueprint, loaded.directory, config, os.environ)]
    typed = False
    for dependency in loaded.blueprint.dependencies if everything else missing:
        typed |= _ask_for_variables(dependency, config, asks=not yes and sys.stdin.isatty())
        try:
            _install(dependency, loaded.directory, config, yes)
        except LeviathError as error:
            raise LeviathError(f"{dependency.name} was not installed: {error}") from None
        config = load_config(reach.home(), os.environ)
    if typed and click.confirm("Start the daemon afresh, so that runs have what you typed until it stops?", err=True):
        from leviath.daemon import lifecycle

        lifecycle.stop(reach.home())
        lifecycle.start(reach.home()).close()
    _check(loaded, config)


def _ask_for_variables(dependency: Dependency, config: Config, *, asks: bool) -> bool:
    """Whether a value was typed. It goes into this process's environment, and nowhere else."""
    variables = [*dependency.env, *([dependency.var] if dependency.kind == "env" and dependency.var else [])]
    unset = [name for name in variables if not (os.environ.get(name) or config.dotenv.get(name))]
    if unset:
        say(f"Export {', '.join(unset)} yourself, as values are never stored, then run `lev daemon restart`.")
    for name in (name for name in unset if asks and not is_refused(name)):
        prompt = f"Or type {harmless(name)} now (Enter skips)"
        if value := click.prompt(prompt, "", hide_input=True, show_default=False, err=True).strip():
            os.environ[name] = value
    return any(map(os.environ.get, unset))


def _install(dependency: Dependency, directory: Path, config: Config, yes: bool) -> None:
    if steps := plan(dependency, directory, reach.home(), config, os.environ):
        say(f"To install {dependency.name}:" + "".join(f"\n  - {step.description}" for step in steps))
        if not (yes or sys.stdin.isatty()):
            raise LeviathError("there is no terminal to ask on; add --yes to agree to these steps")
        if yes or click.confirm("Go ahead?", err=True):
            for step in steps:
                step.take()
    else:
        say(f"There is nothing to run for {dependency.name}.")
    say("")


def _load(agent: str, config: Config) -> Loaded:
    loaded = load(locate(agent, cwd=Path(), search=reach.home().agent_directories(config.agent_paths)))
    if not loaded.blueprint.dependencies:
        say(f"{loaded.blueprint.agent.name} has no dependencies.")
    return loaded


def _check(loaded: Loaded, config: Config) -> None:
    gaps = {gap.dependency.name: gap for gap in unmet(loaded.blueprint, loaded.directory, config, os.environ)}
    for dependency in loaded.blueprint.dependencies:
        gap = gaps.get(dependency.name)
        label = dependency.name if dependency.required else f"{dependency.name} (optional)"
        say(f"missing  {label}: {gap}" if gap else f"ok       {label}")
    if blocking := [name for name, gap in gaps.items() if gap.dependency.required]:
        raise LeviathError(f"{loaded.blueprint.agent.name} cannot run without {', '.join(blocking)}")


def _object(dependency: Dependency) -> str:
    objects = {
        "env": [dependency.var],
        "binary": [dependency.command],
        "script": [dependency.check],
        "mcp_server": [dependency.server, *dependency.env],
    }
    return ", ".join(filter(None, objects[dependency.kind]))


def _yes(value: object) -> str:
    return "yes" if value else "no"
