"""A real Temporal and a real PostgreSQL on loopback.

def test_something(servers):  # one pair for the whole session
    table = servers.fresh()  # a `[cluster]` table that no other test shares

with ClusterServers(folder) as own:  # a pair to break
    own.restart_postgres()
"""

import os
import signal
import uuid

import pytest

from leviath.cluster.servers import Servers, find_programs
from leviath.config.cluster import require_extra
from leviath.errors import LeviathError

QUICK = ("fsync=off", "max_connections=300")


def need_programs():
    """Skip the test if something is not installed, except in CI, where that is a failure."""
    try:
        require_extra()
        find_programs(os.environ)
    except LeviathError as error:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(str(error))


class ClusterServers:
    def __init__(self, folder, postgres_settings=QUICK):
        self.processes = Servers(folder, os.environ, postgres_settings)
        self.temporal, self.postgres = self.processes.address, self.processes.url

    def __enter__(self):
        try:
            self.processes.start()
            self._make_logins_cheap()
        except BaseException:
            self.processes.stop()
            raise
        return self

    def __exit__(self, *_):
        self.processes.temporal.stop(signal.SIGKILL)
        self.processes.stop()

    def _make_logins_cheap(self):
        """A test connects a dozen times, and hashing the password 4,096 times for each would be most of its work."""
        import psycopg

        with psycopg.connect(self.postgres, autocommit=True) as connection:
            connection.execute("select set_config(name, '1', false) from pg_settings where name = 'scram_iterations'")
            connection.execute(f"alter user current_user password '{connection.info.password}'")

    def fresh(self):
        import psycopg

        name = f"test_{uuid.uuid4().hex[:12]}"
        with psycopg.connect(self.postgres, autocommit=True) as connection:
            connection.execute(f"create schema {name}")
        url = f"{self.postgres}?options=-csearch_path%3D{name}"
        return {"temporal": self.temporal, "postgres": url, "queue": name}

    def restart_temporal(self):
        self.processes.temporal.stop(signal.SIGKILL)
        self.processes.start()

    def restart_postgres(self):
        self.processes.postgres.stop(signal.SIGKILL)
        self.processes.start()


@pytest.fixture(scope="session")
def servers(tmp_path_factory):
    need_programs()
    with ClusterServers(tmp_path_factory.mktemp("servers")) as pair:
        yield pair
