"""`lev test`: run the cases and scripts in a blueprint's tests/ directory."""

from __future__ import annotations

import asyncio
import os
from pathlib import Path
from typing import TYPE_CHECKING

import click

from leviath.cli import reach
from leviath.cli.output import say, warn

if TYPE_CHECKING:
    from leviath.testing.suite import Suite, Verdict


@click.command("test")
@click.argument("path", default=".")
@click.option("-f", "--filter", "only", default="", metavar="TEXT", help="Only the tests whose names hold this.")
@click.option("--dry-run", is_flag=True, help="Check the cases and run the scripts, but start no run.")
@click.option("--junit", "report", type=click.Path(dir_okay=False, path_type=Path), help="Write JUnit XML here too.")
@click.option("--allow-commands", is_flag=True, help="Let cases run commands and Python tools on this machine.")
def command(path: str, only: str, dry_run: bool, report: Path | None, allow_commands: bool) -> None:
    """Run a blueprint's tests.

    A case with replies is a whole run, offline. A case without is one call to a real model.
    """
    from leviath.blueprint.load import load
    from leviath.lint.scripts import require_compiling
    from leviath.testing.suite import Suite, junit

    loaded = load(reach.blueprint(path))
    require_compiling(loaded)
    suite = Suite(loaded, reach.home(), os.environ, reach.agent_directories(), dry_run, allow_commands)
    verdicts = asyncio.run(_shown(suite, only))
    failed = sum(bool(verdict.problems) for verdict in verdicts)
    if not verdicts:
        say(f"No test's name holds '{only}'." if only else f"No tests were found in {loaded.directory / 'tests'}.")
    say(f"{len(verdicts) - failed} passed, {failed} failed{' (dry run)' * dry_run}")
    if report:
        report.parent.mkdir(parents=True, exist_ok=True)
        report.write_text(junit(loaded.blueprint.agent.name, verdicts), encoding="utf-8")
    if failed:
        raise SystemExit(1)


async def _shown(suite: Suite, only: str) -> list[Verdict]:
    verdicts = []
    async for verdict in suite.run(only, warn):
        verdicts.append(verdict)
        say("\n     ".join([f"{'FAIL' if verdict.problems else 'PASS'} {verdict.name}", *verdict.problems]))
    return verdicts
