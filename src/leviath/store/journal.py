"""The one writer. Appends gather in memory and reach the disk in synced groups, off the event loop.

A group is cut only between two callbacks of the loop. So whatever is appended with no `await` in between, to one run
or to several, is committed together or not at all.
"""

from __future__ import annotations

import asyncio
import hashlib
import logging
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor

from msgspec import Struct

from leviath.errors import LeviathError
from leviath.store.database import Database

log = logging.getLogger("leviath")

GROUP_SECS = 0.05  # the least time between groups that nobody waits for; after a lull, an append goes at once
RETRY_SECS = 1.0


class JournalError(LeviathError):
    """A commit failed. Its appends are kept, and tried again until the disk takes them."""


class Headline(Struct, frozen=True):
    """What can be read of a run without folding it."""

    finished_at: float | None
    length: int
    question: bytes | None
    record: bytes


class Pen(Struct, eq=False):
    """The right to append to one run, for as long as its epoch stands."""

    run_id: str
    root: str
    epoch: int
    headline: Callable[[], Headline | None] | None  # None once the run has left memory

    def summed_up(self) -> Headline | None:
        try:
            return self.headline() if self.headline else None
        except Exception:  # one run's bug must not stop the writer of them all
            log.exception("run %s cannot be summed up", self.run_id)
            return None


OnCommit = Callable[[list[Pen]], None]
OnFenced = Callable[[Pen], None]


class Group(Struct):
    lines: dict[Pen, list[bytes]] = {}
    news: dict[Pen, None] = {}  # the runs whose headlines must be renewed, in order
    headlines: dict[Pen, Headline | None] = {}  # made as the group is cut
    exported: dict[str, int] = {}
    blobs: dict[str, bytes] = {}
    extras: list[object] = []  # what a cluster commits along with events
    waiters: list[asyncio.Future[None]] = []
    is_urgent: bool = False

    def __bool__(self) -> bool:
        return bool(self.lines or self.news or self.exported or self.blobs or self.extras)


class Journal(ABC):
    def __init__(self, stored: Database, owner: str, on_commit: OnCommit, on_fenced: OnFenced) -> None:
        self.stored, self.owner = stored, owner
        self.failure: str | None = None  # why the last commit failed, until one succeeds
        self.commits = self.failed_commits = 0
        self._on_commit, self._on_fenced = on_commit, on_fenced
        self._thread = ThreadPoolExecutor(1, "journal")
        self._loop = asyncio.get_running_loop()
        self._open, self._cut_at = Group(), 0.0
        self._writing: Group | None = None
        self._timer: asyncio.Handle | None = None

    @property
    def queue_depth(self) -> int:
        return sum(map(len, self._open.lines.values()))

    def append(self, pen: Pen, line: bytes) -> None:
        self._open.lines.setdefault(pen, []).append(line)
        self._schedule()

    def renew_headline(self, pen: Pen) -> None:
        self._open.news[pen] = None
        self._schedule()

    def mark_exported(self, run_id: str, length: int) -> None:
        self._open.exported[run_id] = length
        self._schedule()

    def put_blob(self, data: bytes) -> str:
        sha256 = hashlib.sha256(data).hexdigest()
        self._open.blobs[sha256] = data
        self._schedule()
        return sha256

    def blob(self, sha256: str) -> bytes:
        """A blob, whether or not it has reached the disk."""
        for group in (self._writing, self._open):
            if group and sha256 in group.blobs:
                return group.blobs[sha256]
        return self.stored.blob(sha256)

    def hurry(self) -> None:
        """Commit as soon as can be, with nobody waiting for it."""
        if self._writing is None and not self._open.is_urgent:
            self._schedule(0)
        self._open.is_urgent = True

    async def sync(self) -> None:
        """Return once all that was appended before the call is on disk."""
        group = self._open or self._writing
        if group is None:
            return
        waiter: asyncio.Future[None] = self._loop.create_future()
        group.waiters.append(waiter)
        if group is self._open:
            self.hurry()
        await waiter

    @abstractmethod
    def is_alive(self, owner: str) -> bool: ...

    @abstractmethod
    def claim(self, root: str, *, force: bool = False) -> None:
        """Become the owner of a tree. Refused while another living process has unfinished runs in it."""

    async def close(self) -> None:
        try:
            await self.sync()
        finally:
            self._writing = Group()  # nothing more is cut
            self._thread.shutdown()
            self._disconnect()
            self.stored.close()

    def _schedule(self, delay: float | None = None) -> None:
        if delay is None and (self._timer or self._writing is not None):
            return
        if self._timer:
            self._timer.cancel()
        if delay is None:
            delay = max(0.0, self._cut_at + GROUP_SECS - self._loop.time())
        self._timer = self._loop.call_later(delay, self._cut)

    def _cut(self) -> None:
        self._timer = None
        if self._writing is not None:
            return
        group = self._writing = self._open
        self._cut_at = self._loop.time()
        self._open = Group()
        group.headlines = {pen: pen.summed_up() for pen in self._to_sum_up(group)}
        self._loop.run_in_executor(self._thread, self._commit, group).add_done_callback(
            lambda done: self._committed(group, done)
        )

    def _to_sum_up(self, group: Group) -> Iterable[Pen]:
        return group.news

    def _committed(self, group: Group, done: asyncio.Future[list[Pen]]) -> None:
        self._writing = None
        self.commits += 1
        if error := done.exception():
            self.failure = explain(error)
            self.failed_commits += 1
            self._put_back(group)
        else:
            self.failure = None
            for pen in done.result():
                self._on_fenced(pen)
            self._on_commit(list(group.lines))
        for waiter in group.waiters:
            if waiter.done():
                continue
            if self.failure:
                waiter.set_exception(JournalError(self.failure))
            else:
                waiter.set_result(None)
        if self._open:
            self._schedule(0 if self._open.is_urgent else RETRY_SECS if self.failure else GROUP_SECS)

    def _put_back(self, failed: Group) -> None:
        later = self._open
        for pen, lines in later.lines.items():
            failed.lines.setdefault(pen, []).extend(lines)
        later.lines, later.news = failed.lines, failed.news | later.news
        later.exported, later.blobs = failed.exported | later.exported, failed.blobs | later.blobs
        later.extras = failed.extras + later.extras

    @abstractmethod
    def _commit(self, group: Group) -> list[Pen]:
        """Write one group, on the journal's thread. Returns the pens whose runs have another owner by now."""

    @abstractmethod
    def _disconnect(self) -> None: ...


def explain(error: BaseException) -> str:
    return f"the journal cannot be written ({error}): free some disk space or mend the data root"
