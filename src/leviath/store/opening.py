"""Which store a home's runs are in."""

from __future__ import annotations

from contextlib import suppress

from leviath.config.cluster import cluster_of
from leviath.errors import LeviathError
from leviath.paths import Home
from leviath.store.database import Database
from leviath.store.sqlite import Sqlite

PATIENCE_SECS = 0.3  # enough to connect again; a reader that waited longer would hold up its server or screen


def open_store(home: Home, holding: str | None = None) -> Database:
    """With a cluster, the home's own store still holds the runs from before, and those of Python programs.

    That one is opened if `holding` names a run that only it can give.
    """
    if not (cluster := cluster_of(home)):
        return Sqlite(home.database)
    from leviath.store.postgres import Postgres

    try:
        return _checked(Postgres(cluster.postgres, patience_secs=PATIENCE_SECS), holding)
    except LeviathError:
        if holding and home.database.exists():
            with suppress(LeviathError):
                return _checked(Sqlite(home.database), holding)
        raise


def _checked(store: Database, run_id: str | None) -> Database:
    try:
        if run_id:
            store.resolve(run_id)
    except LeviathError:
        store.close()
        raise
    return store
