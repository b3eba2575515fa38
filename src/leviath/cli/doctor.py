"""`lev doctor`: find out why a run would not work."""

from __future__ import annotations

import os

import click
import msgspec

from leviath.cli import reach
from leviath.cli.output import json_option, print_json
from leviath.safe_text import harmless
from leviath.setup.doctor import examine

_COLOURS = {"ok": "green", "warn": "yellow", "fail": "red"}


@click.command("doctor")
@click.option("-m", "--model", metavar="[PROVIDER/]MODEL", help="Try this model.")
@click.option("--offline", is_flag=True, help="Stop before anything is sent to a provider.")
@click.option("--no-daemon", is_flag=True, help="Do not try a run on the daemon.")
@json_option
def command(model: str | None, offline: bool, no_daemon: bool, as_json: bool) -> None:
    """Check the config, a model and the daemon. It makes two calls of at most 64 tokens."""
    checks = []
    for check in examine(reach.home(), os.environ, model=model, offline=offline, daemon=not no_daemon):
        checks.append(check)
        if not as_json:
            status = click.style(f"{check.status:<4}", fg=_COLOURS[check.status])
            took = "" if check.elapsed_ms is None else f" ({check.elapsed_ms:,} ms)"
            click.echo(f"{status}  {check.name:<9}  {harmless(check.detail)}{took}")
    passed = all(check.status != "fail" for check in checks)
    if as_json:
        print_json({"checks": msgspec.to_builtins(checks), "passed": passed})
    if not passed:
        raise click.exceptions.Exit(1)
