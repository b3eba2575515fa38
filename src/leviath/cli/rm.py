"""`lev rm`: delete runs."""

from __future__ import annotations

from contextlib import closing

import click

from leviath.cli import reach
from leviath.cli.output import json_option, print_json, say
from leviath.errors import LeviathError


@click.command("rm")
@click.argument("run_ids", metavar="ID...", nargs=-1, required=True)
@click.option("-f", "--force", is_flag=True, help="Cancel a run that has not finished, then delete it.")
@json_option
def command(run_ids: tuple[str, ...], force: bool, as_json: bool) -> None:
    """Delete runs with their sub-agents, for good. Their forks stay whole."""
    with closing(reach.history()) as history:
        found = [history.resolve(run_id) for run_id in run_ids]  # a mistyped id deletes nothing
    done = reach.call_anyway("delete_each", run_ids=found, force=force)
    if done["deleted"] and as_json:
        print_json({"deleted": done["deleted"]})
    elif done["deleted"]:
        say("\n".join(f"deleted {each}" for each in done["deleted"]))
    if done["skipped"]:
        raise LeviathError("\n".join(each["reason"] for each in done["skipped"]))
