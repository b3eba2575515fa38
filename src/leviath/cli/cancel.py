"""`lev cancel`, also known as `lev kill`."""

from __future__ import annotations

import os

import click

from leviath.cli import reach
from leviath.cli.output import say
from leviath.daemon.client import try_connect


@click.command("cancel")
@click.argument("run_id", metavar="ID")
@click.option("--force", is_flag=True, help="Write the cancellation to disk without asking the daemon.")
def command(run_id: str, force: bool) -> None:
    """Cancel a run and its sub-agents. Alias: kill."""
    if not force and (daemon := try_connect(reach.home().socket)):
        with daemon:
            daemon.call("cancel", run_id=run_id)
            status = daemon.call("result", run_id=run_id)["record"]["status"]
    else:
        import asyncio

        from leviath.daemon.hosts import cancel_without_daemon

        status = asyncio.run(cancel_without_daemon(reach.home(), os.environ, run_id, force=force))
    say(f"already finished: {status}" if status in ("complete", "complete_interactive", "error") else "cancelled")
