"""What `lev doctor` asks of a cluster."""

from __future__ import annotations

import asyncio
from collections.abc import Mapping

from leviath.config.model import Cluster
from leviath.errors import LeviathError

ANSWER_SECS = 10


def try_temporal(cluster: Cluster, environ: Mapping[str, str]) -> None:
    """Raises unless it answers, takes the credentials and has the namespace."""
    from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest
    from temporalio.service import RPCError, RPCStatusCode

    from leviath.cluster.temporal import connect

    async def describe() -> None:
        async with asyncio.timeout(ANSWER_SECS):
            client = await connect(cluster, environ)
            await client.workflow_service.describe_namespace(DescribeNamespaceRequest(namespace=cluster.namespace))

    it = f"Temporal at {cluster.temporal}"
    try:
        asyncio.run(describe())
    except TimeoutError:
        raise LeviathError(f"{it} did not answer in {ANSWER_SECS} s: check the address, and `tls`") from None
    except RPCError as error:
        if error.status == RPCStatusCode.NOT_FOUND:
            remedy = "create it with `temporal operator namespace create`, or set `namespace`"
            raise LeviathError(f"{it} has no namespace '{cluster.namespace}': {remedy}") from None
        raise LeviathError(f"{it} refused ({error.status.name}): check `api_key` and `namespace`") from None
