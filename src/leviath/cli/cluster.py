"""`lev cluster`: try a cluster on this machine, and see who works in any."""

from __future__ import annotations

import os
from contextlib import closing

import click
import msgspec

from leviath.cli import reach
from leviath.cli.output import json_option, print_json, print_table, say, warn
from leviath.config.cluster import cluster_of
from leviath.daemon import lifecycle
from leviath.errors import LeviathError
from leviath.paths import Home
from leviath.wording import counted


@click.group("cluster")
def command() -> None:
    """Run agents on many machines, with Temporal and PostgreSQL."""


@command.command()
@click.option("--workers", type=click.IntRange(0, 64), help="How many.  [default: as many as now, else 2]")
def up(workers: int | None) -> None:
    """Start Temporal, PostgreSQL and workers here, and point this home at them.

    It starts only what is not running. The workers keep this environment, and so its provider keys.
    """
    from leviath.cluster.trial import Trial

    home = reach.home()
    workers = Trial(home, os.environ, lambda: lifecycle.stop(home)).up(workers)
    try:
        lifecycle.start(home).close()
    except LeviathError as error:  # the cluster is up all the same
        warn(str(error))
    say(f"cluster up with {counted(workers, 'worker')}; its data and logs are in {home.trial}")
    if waiting := _unfinished_here(home):
        warn(f"{counted(waiting, 'unfinished run')} from before will be hidden and idle until `lev cluster down`")


@command.command()
def down() -> None:
    """Stop what `up` started, and run agents on this machine again. The cluster's runs are kept for the next `up`."""
    from leviath.cluster.trial import Trial

    home = reach.home()
    if not Trial(home, os.environ, lambda: lifecycle.stop(home)).down():
        say("`lev cluster up` has started nothing here")
        return
    say(f"cluster down; its runs are kept in {home.trial}")
    if waiting := _unfinished_here(home):
        say(f"`lev daemon start` takes up {counted(waiting, 'unfinished run')} from before")


def _unfinished_here(home: Home) -> int:
    from leviath.store.sqlite import Sqlite

    if not home.database.exists():
        return 0
    with closing(Sqlite(home.database)) as stored:
        return int(stored.value("select count(*) from runs where finished_at is null"))


@command.command()
@json_option
def status(as_json: bool) -> None:
    """List the workers that are connected to this home's cluster."""
    workers = []
    if cluster := cluster_of(reach.home()):
        from leviath.store.postgres import Postgres

        with closing(Postgres(cluster.postgres)) as store:
            workers = store.workers()
    if as_json:
        where = {name: cluster and getattr(cluster, name) for name in ("temporal", "namespace", "queue")}
        print_json({**where, "workers": msgspec.to_builtins(workers)})
    elif not cluster:
        say("no cluster is configured: `lev cluster up` starts one to try")
    elif not workers:
        say("no worker is connected: start one with `lev worker`, or with `lev cluster up` in a trial")
    else:
        print_table(("HOST", "PID", "QUEUE", "RUNS"), [(it.host, it.pid, it.queue, it.runs) for it in workers])
