"""`lev approvals`: what runs without a question."""

from __future__ import annotations

from pathlib import Path

import click

from leviath.blueprint.load import load
from leviath.blueprint.locate import locate
from leviath.blueprint.model import Blueprint
from leviath.cli import reach
from leviath.cli.output import json_option, print_json, print_table, warn
from leviath.config.model import Config
from leviath.errors import LeviathError
from leviath.guard.safe import SafeList
from leviath.setup.yolo_trials import blank_blueprint


@click.group("approvals")
def command() -> None:
    """Show what runs without approval."""


@command.command()
@click.option("--agent", metavar="NAME", help="Add what is safe for this agent only.")
@json_option
def safe(agent: str | None, as_json: bool) -> None:
    """List the safe commands and tools, and where each is listed."""
    config = reach.config()
    listed = SafeList(_blueprint(agent, config) if agent else blank_blueprint("?"), config)
    for entry in listed.skipped:
        warn(f"'{entry}' is skipped: write a program and at most a subcommand")
    if as_json:
        print_json([{"key": key, "source": source} for key, source in listed.sources.items()])
    else:
        print_table(("KEY", "SOURCE"), listed.sources.items())


def _blueprint(agent: str, config: Config) -> Blueprint:
    try:
        path = locate(agent, cwd=Path.cwd(), search=reach.home().agent_directories(config.agent_paths))
    except LeviathError:
        warn(f"no agent '{agent}' is installed, so only config.toml is read")
        return blank_blueprint(agent)
    return load(path).blueprint
