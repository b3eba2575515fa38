"""Deleting runs: their events, the blobs that only they used, and their directories."""

from __future__ import annotations

import asyncio
import shutil
import time
from collections import defaultdict
from contextlib import closing, suppress
from typing import TYPE_CHECKING

from leviath.errors import LeviathError
from leviath.runs import orders
from leviath.runs.history import read_record
from leviath.runs.host import Deletion, Skipped
from leviath.store.database import Row

if TYPE_CHECKING:
    from leviath.runs.engine import Engine


class StillLive(LeviathError):
    """A run cannot be deleted, because it or another run of its tree may yet go on."""


async def delete(engine: Engine, run_id: str, *, force: bool) -> list[str]:
    run_ids, hashes = await _remove(engine, run_id, force=force)
    await asyncio.to_thread(_give_back, engine, run_ids, hashes)
    return run_ids


async def prune(engine: Engine, older_than_secs: float, *, dry_run: bool) -> list[str]:
    await engine.journal.sync()
    before, trees = time.time() - older_than_secs, defaultdict[str, list[Row]](list)
    for row in engine.journal.stored.all():
        trees[row.root].append(row)
    old = [root for root, rows in trees.items() if all((row.finished_at or before + 1) <= before for row in rows)]
    if dry_run:
        return [row.id for root in old for row in trees[root]]
    return (await delete_each(engine, old, skipping=StillLive)).deleted  # one may have been resumed meanwhile


async def delete_each(
    engine: Engine, wanted: list[str], *, force: bool = False, skipping: type[LeviathError] = LeviathError
) -> Deletion:
    deleted, skipped, hashes = dict[str, None](), [], set[bytes]()
    for run_id in filter(lambda it: it not in deleted, wanted):
        try:
            run_ids, named = await _remove(engine, run_id, force=force)
        except skipping as refusal:
            skipped.append(Skipped(run_id, str(refusal)))
        else:
            deleted |= dict.fromkeys(run_ids)
            hashes |= named
    await asyncio.to_thread(_give_back, engine, [*deleted], hashes)
    return Deletion([*deleted], skipped)


def _subtree(engine: Engine, run_id: str) -> list[Row]:
    stored = engine.journal.stored
    found = {run_id: stored.row(run_id)}
    for row in stored.tree(found[run_id].root):
        if read_record(row.record).parent_run_id in found:
            found[row.id] = row
    return [*found.values()]


def _parent(engine: Engine, row: Row) -> str | None:
    """The run's parent, if it has one. Raises if that may yet need it."""
    if (parent_id := read_record(row.record).parent_run_id) is None:
        return None
    state = engine.peek(parent_id)
    if state.batch or not state.finish or (state.status == "cancelled" and row.id in state.running_children):
        raise StillLive(f"run {row.id} is part of {parent_id}, which may yet go on: delete that instead")
    return parent_id


async def _cancel(engine: Engine, run_id: str) -> None:
    await engine.journal.sync()
    rows = _subtree(engine, run_id)
    engine.journal.claim(rows[0].root)
    _parent(engine, rows[0])
    for row in rows:
        with suppress(LeviathError):  # one that cannot be read is deleted as it is
            if engine.journal.stored.row(row.id).finished_at is None:
                await engine.order(row.id, orders.Cancel())


async def _remove(engine: Engine, run_id: str, *, force: bool) -> tuple[list[str], set[bytes]]:
    """Take a run and its descendants out of memory and out of the journal. Returns their ids, and their hashes."""
    if force:
        await _cancel(engine, run_id)
    await engine.exporter.flush()
    await engine.journal.sync()
    rows = _subtree(engine, run_id)
    for row in rows:
        if not (engine.live[row.id].state.finish if row.id in engine.live else row.finished_at or force):
            raise StillLive(f"run {row.id} has not finished: cancel it first")
    engine.journal.claim(rows[0].root)
    parent, run_ids = _parent(engine, rows[0]), [row.id for row in rows]
    hashes = engine.journal.stored.remove(run_ids)
    for run in filter(None, map(engine.live.get, run_ids)):
        run.stop()
        engine.forget(run)
    if parent:
        await engine.order(parent, orders.Deleted(run_id))
    await engine.exporter.flush()  # nothing is writing to their directories after this
    return run_ids, hashes


def _give_back(engine: Engine, run_ids: list[str], hashes: set[bytes]) -> None:
    for run_id in run_ids:
        shutil.rmtree(engine.home.runs / run_id, ignore_errors=True)
    with closing(engine.journal.stored.again()) as stored:
        stored.reclaim(hashes)
