"""Slots for calls in flight, shared fairly between lanes."""

from __future__ import annotations

import asyncio
from collections import OrderedDict, deque


class Pool:
    """Waiters are served a lane at a time, so that one large fan-out does not starve another run."""

    def __init__(self) -> None:
        self.cap: int | None = None
        self.in_use = 0
        self._lanes: OrderedDict[str, deque[asyncio.Future[None]]] = OrderedDict()

    def resize(self, cap: int | None) -> None:
        """None is no cap, and 0 reads as 1."""
        self.cap = None if cap is None else max(cap, 1)
        self._serve()

    @property
    def queued(self) -> int:
        return sum(not turn.cancelled() for waiting in self._lanes.values() for turn in waiting)

    @property
    def has_room(self) -> bool:
        return self.cap is None or self.in_use < self.cap

    async def take(self, lane: str) -> None:
        if self.has_room:
            self.in_use += 1
            return
        turn = asyncio.get_running_loop().create_future()
        self._lanes.setdefault(lane, deque()).append(turn)
        try:
            await turn
        except asyncio.CancelledError:
            if not turn.cancelled():  # it was given the slot first
                self.give_back()
            raise

    def give_back(self) -> None:
        self.in_use -= 1
        self._serve()

    def _serve(self) -> None:
        while self._lanes and self.has_room:
            lane, waiting = self._lanes.popitem(last=False)
            turn = waiting.popleft()
            if waiting:
                self._lanes[lane] = waiting
            if not turn.cancelled():
                self.in_use += 1
                turn.set_result(None)
