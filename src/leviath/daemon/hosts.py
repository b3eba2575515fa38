"""Where a home's runs are hosted: in this process, or on the cluster that its config names."""

from __future__ import annotations

import os
from collections.abc import Mapping

from leviath.config.cluster import cluster_of
from leviath.paths import Home
from leviath.runs.records import Status
from leviath.runs.runtime import Runtime, cancel_on_disk


def runtime_of(home: Home, environ: Mapping[str, str]) -> Runtime:
    if cluster := cluster_of(home):
        from leviath.cluster.front import Front

        return Front(home, cluster, environ=environ)
    return Runtime(home, environ=environ)


async def cancel_without_daemon(home: Home, environ: Mapping[str, str], run_id: str, *, force: bool) -> Status:
    if not (cluster := cluster_of(home)):
        return await cancel_on_disk(home, environ, run_id, force=force)
    from leviath.cluster.front import Front

    defaults = home._replace(config_override=os.devnull)  # a mistake elsewhere in the config must not prevent it
    async with Front(defaults, cluster, environ=environ) as front:
        await (front.cancel_by_force(run_id) if force else front.cancel(run_id))
        return (await front.result(run_id)).record.status
