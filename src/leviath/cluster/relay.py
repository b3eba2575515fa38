"""What watchers see that is not in the journal, such as a reply as it arrives, on its way from worker to front.

Fronts keep saying which trees they watch, and workers send pieces only of those, so other runs cost nothing.
"""

from __future__ import annotations

import asyncio
import time
from collections.abc import AsyncGenerator, Callable, Iterable, Iterator
from contextlib import aclosing, suppress

from msgspec import json, structs

from leviath.errors import Unavailable
from leviath.runs.host import Delta, Preparing, Update
from leviath.runs.watching import Watchers
from leviath.store.database import Database
from leviath.store.postgres_journal import COMMITS, PostgresJournal

WATCHED = "leviath_watched"  # the channel on which fronts name the trees that they watch
RENEW_SECS = 5
LAPSE_SECS = 3 * RENEW_SECS
GATHER_SECS = 0.1
PIECE_CHARS = 1000  # a notification holds 8,000 bytes, and JSON may spend six on a character


def _notify(journal: PostgresJournal, channel: str, payloads: Iterable[str]) -> None:
    if listed := [*payloads]:
        with suppress(Unavailable):
            journal.stored.query("select pg_notify(?, unnest(?::text[]))", (channel, listed))


class Audience(Watchers):
    """A front's watchers. `on_commit` is called whenever any run may have changed."""

    def __init__(self, journal: PostgresJournal, on_commit: Callable[[], None]) -> None:
        super().__init__()
        self._journal, self._on_commit = journal, on_commit
        self._tasks = [asyncio.create_task(job) for job in (journal.listen(COMMITS, self._hear), self._renew())]

    def expect(self, root: str) -> None:
        super().expect(root)
        _notify(self._journal, WATCHED, [root])

    async def watch(self, stored: Database, run_id: str) -> AsyncGenerator[Update, None]:
        _notify(self._journal, WATCHED, [stored.row(run_id).root])
        async with aclosing(super().watch(stored, run_id)) as updates:
            async for update in updates:
                yield update

    def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        super().close()

    async def _renew(self) -> None:
        while True:
            await asyncio.sleep(RENEW_SECS)
            _notify(self._journal, WATCHED, self._by_root)

    def _hear(self, news: str | None) -> None:
        """Pieces share the channel of commits, to keep their place among them."""
        if news and news.startswith("["):
            self.show(*json.decode(news, type=tuple[str, Delta | Preparing]))
        else:
            self.changed(news or "")
            self._on_commit()


class Relay(Watchers):
    """A worker's watchers, who are all elsewhere."""

    def __init__(self, journal: PostgresJournal) -> None:
        super().__init__()
        self._journal = journal
        self._named_at: dict[str, float] = {}  # by root, the longest ago first
        self._unsent: dict[tuple[str, str], Delta | Preparing] = {}  # by root and run
        self._listening = asyncio.create_task(journal.listen(WATCHED, self._hear))

    def are_on(self, root: str) -> bool:
        return root in self._named_at and self._named_at[root] > time.monotonic() - LAPSE_SECS

    def close(self) -> None:
        self._listening.cancel()
        self._unsent.clear()

    def _hear(self, root: str | None) -> None:
        if root:
            self._named_at.pop(root, None)
            self._named_at[root] = time.monotonic()
            while not self.are_on(oldest := next(iter(self._named_at))):
                del self._named_at[oldest]

    def show(self, root: str, update: Delta | Preparing) -> None:
        if not self.are_on(root):
            return
        if not self._unsent:
            asyncio.get_running_loop().call_later(GATHER_SECS, self.flush)
        earlier = self._unsent.get(key := (root, update.run_id))
        if isinstance(update, Delta) and update.start and isinstance(earlier, Delta):
            update = structs.replace(earlier, text=earlier.text + update.text)
        self._unsent[key] = update

    def flush(self) -> None:
        unsent, self._unsent = self._unsent, {}
        pieces = ((root, piece) for (root, _), update in unsent.items() for piece in _pieces(update))
        _notify(self._journal, COMMITS, (json.encode(piece).decode() for piece in pieces))


def _pieces(update: Delta | Preparing) -> Iterator[Delta | Preparing]:
    if isinstance(update, Preparing):
        yield structs.replace(update, text=update.text[:PIECE_CHARS])
        return
    for at in range(0, len(update.text), PIECE_CHARS):
        yield structs.replace(update, text=update.text[at : at + PIECE_CHARS], start=update.start + at)
