"""How many calls that can change the world run at once, and what happens when they all stand still."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from leviath.config.model import Limits
from leviath.providers.pool import Pool

log = logging.getLogger("leviath")

CYCLE_SECS = 30


class ToolSlots:
    """A cycle is dead if calls were queued and none ended. Those that run may be waiting for one that is queued."""

    def __init__(self) -> None:
        self.pool = Pool()
        self.dead_cycles = self.all_dead_cycles = self.relief_granted = 0
        self._limits, self._extra = Limits(), 0
        self._is_watched = self._has_moved = False

    def configure(self, limits: Limits) -> None:
        self._limits = limits
        self.pool.resize(max(limits.max_concurrent_tools, 1) + self._extra)

    @asynccontextmanager
    async def take(self, lane: str) -> AsyncIterator[None]:
        if not (self.pool.has_room or self._is_watched):
            self._watch()
        await self.pool.take(lane)
        try:
            yield
        finally:
            self._has_moved = True
            self.pool.give_back()

    def health(self) -> dict[str, int | None]:
        return {
            "tools_busy": self.pool.in_use,
            "tools_queued": self.pool.queued,
            "tools_workers": self.pool.cap,
            "tools_parked": 0,  # a batch that waits for a person or a child holds no slot
            "dead_cycles": self.dead_cycles,
            "relief_granted": self.relief_granted,
            "redrive_secs": CYCLE_SECS,
        }

    def _watch(self) -> None:
        self._is_watched, self._has_moved = True, False
        asyncio.get_running_loop().call_later(CYCLE_SECS, self._end_cycle)

    def _end_cycle(self) -> None:
        is_dead = bool(self.pool.queued) and not self._has_moved
        self.dead_cycles = self.dead_cycles + 1 if is_dead else 0
        self.all_dead_cycles += is_dead
        if self.pool.queued:
            self._watch()
        else:
            self._is_watched, self._extra = False, 0
        if 0 < self._limits.dead_cycles_before_relief <= self.dead_cycles:
            log.warning("no tool call has ended for %g s: one more may run", self.dead_cycles * CYCLE_SECS)
            self._extra += 1
            self.relief_granted += 1
            self.dead_cycles = 0
        self.configure(self._limits)
