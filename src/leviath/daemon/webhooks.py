"""The daemon's round of webhooks. The store knows who is still owed one, so a restart loses none."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager, closing

from leviath.config.load import ConfigFile
from leviath.paths import Home
from leviath.runs import webhook
from leviath.store.database import Database
from leviath.store.sqlite import Sqlite

POLL_SECS = 0.25
AT_ONCE = 256

log = logging.getLogger("leviath")


@asynccontextmanager
async def delivering(
    home: Home, environ: Mapping[str, str], config_file: ConfigFile
) -> AsyncIterator[Callable[[], Awaitable[None]]]:
    """A delivery that the end of this cuts short is made again by the next daemon.

    It gives what to await before deleting runs, so that the webhooks that they owe are read first.
    """
    with closing(Sqlite(home.database)) as stored:
        courier = _Courier(home, environ, config_file, stored)
        rounds = asyncio.create_task(courier.make_rounds())
        try:
            yield courier.collect
        finally:
            for task in (tasks := [rounds, *courier.under_way.values()]):
                task.cancel()
            await asyncio.wait(tasks)


class _Courier:
    def __init__(self, home: Home, environ: Mapping[str, str], config_file: ConfigFile, stored: Database) -> None:
        self._home, self._environ, self._config_file, self._stored = home, environ, config_file, stored
        self._collecting = asyncio.Lock()
        self.under_way: dict[str, asyncio.Task[None]] = {}

    async def make_rounds(self) -> None:
        while True:
            await self.collect()
            await asyncio.sleep(POLL_SECS)

    async def collect(self) -> None:
        """Read each webhook that is owed, and start to deliver it."""
        async with self._collecting:
            for run_id, ended in [it for it in self._stored.owed_webhooks(AT_ONCE) if it[0] not in self.under_way]:
                reading = asyncio.create_task(asyncio.to_thread(webhook.request_of, self._stored, run_id))
                self.under_way[run_id] = asyncio.create_task(self._deliver(run_id, ended, reading))
                await asyncio.wait([reading])

    async def _deliver(self, run_id: str, finished_at: float, request: Awaitable[webhook.Request]) -> None:
        await webhook.deliver(run_id, request, self._config_file.current(), self._environ)
        try:
            await asyncio.to_thread(_settle, self._home, run_id, finished_at)
            del self.under_way[run_id]
        except Exception as error:  # it stays under way, or a full disk would have it sent without end
            log.warning("the webhook of run %s will be sent again after a restart: %s", run_id, error)


def _settle(home: Home, run_id: str, finished_at: float) -> None:
    with closing(Sqlite(home.database)) as stored:
        stored.mark_notified(run_id, finished_at)
