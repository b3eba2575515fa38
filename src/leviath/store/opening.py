"""Which store a home's runs are in."""

from __future__ import annotations

from leviath.config.cluster import cluster_of
from leviath.paths import Home
from leviath.store.database import Database
from leviath.store.sqlite import Sqlite


def open_store(home: Home) -> Database:
    if cluster := cluster_of(home):
        from leviath.store.postgres import Postgres

        return Postgres(cluster.postgres)
    return Sqlite(home.database)
