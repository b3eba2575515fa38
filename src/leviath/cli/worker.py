"""`lev worker`: drive the runs of a cluster."""

from __future__ import annotations

import click

from leviath.cli import reach


@click.command("worker")
@click.option("--queue", "queues", multiple=True, metavar="NAME", help="Serve this queue. Repeatable.")
@click.option(
    "--max-runs",
    default=1000,
    type=click.IntRange(1, 100_000),
    metavar="N",
    help="The most that it drives at once on each queue. Default: 1000.",
)
def command(queues: tuple[str, ...], max_runs: int) -> None:
    """Drive the runs of the cluster in config.toml, until stopped.

    Without --queue it serves the config's queue. SIGTERM hands its runs to other workers.
    """
    from leviath.daemon import process

    process.run_worker(reach.home(), queues, max_runs)
