"""`lev rage`: a zip to attach to a bug report."""

from __future__ import annotations

import os
import sys
import time
from contextlib import closing
from pathlib import Path

import click

from leviath.cli import reach
from leviath.cli.output import note, say
from leviath.errors import LeviathError
from leviath.files import write_private
from leviath.setup.report import Topic, zipped

_ABOUT = click.Choice(["setup", "run", "agent", "other"])


@click.command("rage")
@click.option("--about", type=_ABOUT, help="What went wrong.")
@click.option("--run", metavar="ID", help="Include this run and its sub-agents: their prompts, replies and files.")
@click.option("--agent", metavar="PATH", help="Include this agent's files.")
@click.option("--note", "remark", metavar="TEXT", help="What happened, in your words.")
@click.option("-o", "--output", type=click.Path(path_type=Path), default=".", help="The zip, or a directory for it.")
@click.option("--no-blobs", is_flag=True, help="Leave out the run's images and other stored files.")
@click.option("--non-interactive", is_flag=True, help="Ask nothing.")
def command(
    about: str | None,
    run: str | None,
    agent: str | None,
    remark: str | None,
    output: Path,
    no_blobs: bool,
    non_interactive: bool,
) -> None:
    """Write a zip for a bug report, with keys and tokens taken out. Nothing is sent."""
    home, asks = reach.home(), sys.stdin.isatty() and not non_interactive
    about = about or ("run" if run else "agent" if agent else None)
    about = about or (click.prompt("What went wrong", type=_ABOUT, default="other", err=True) if asks else "other")
    if about == "run" and run is None:
        run = click.prompt("Which run", default=_latest_run(), err=True) if asks else _latest_run()
    if about == "agent" and agent is None:
        agent = click.prompt("Which agent", default=".", err=True) if asks else "."
    if remark is None and asks:
        remark = click.prompt("What happened", default="", show_default=False, err=True)
    directory = None if agent is None else reach.blueprint(agent).parent
    data, names = zipped(Topic(about, remark or "", run, directory, not no_blobs), home, os.environ)
    if output.is_dir():
        output /= time.strftime("leviath-rage-%Y%m%d-%H%M%S.zip")
    if not output.parent.is_dir():
        raise LeviathError(f"{output.parent} is not a directory: create it, or choose another --output")
    write_private(output, data)
    say(f"Wrote {output} ({len(names)} files, {len(data):,} bytes)")
    kept = "paths, and all that the run read and wrote" if run else "paths and logs"
    note(f"Keys and tokens were taken out. It still holds {kept}: look through it before you share it.")


def _latest_run() -> str:
    with closing(reach.history()) as history:
        roots = [record.run_id for record in history.records() if record.parent_run_id is None]
    if not roots:
        raise LeviathError("there is no run to report on: choose another --about")
    return roots[-1]
