"""Stored runs, read straight from the store. It needs no daemon, and owns nothing."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from itertools import chain

from msgspec import json

from leviath.errors import Unavailable
from leviath.paths import Home
from leviath.runs import events as e
from leviath.runs import fold, views
from leviath.runs.host import Line
from leviath.runs.narration import Narrator
from leviath.runs.plan import Plans
from leviath.runs.records import Result, RunRecord, StageRecord
from leviath.runs.state import State
from leviath.store.database import Database
from leviath.store.opening import open_store

read_record = json.Decoder(RunRecord).decode


def read_result(stored: Database, plans: Plans, run_id: str) -> Result:
    """The record of a run that has finished, or that no worker has started, is up to date, which saves the fold."""
    row, events = stored.row(run_id), e.decode(stored.lines(run_id))
    if row.length and row.finished_at is None:
        return views.result(fold.fold(events, plans))
    output, last_reply = None, ""
    for event in events:
        if isinstance(event, e.Submitted):
            output = event.output
        elif isinstance(event, e.Replied) and event.message.text.strip():
            last_reply = event.message.text
    return Result(read_record(row.record), output, last_reply)


def caught_up(stored: Database, plans: Plans, run_id: str, state: State | None, position: int) -> tuple[State, int]:
    """The run as the store has it, and the position of its last row. `state` is as of `position`, and is changed."""

    def new_rows() -> Iterator[bytes]:
        nonlocal position
        for place, lines in stored.rows(run_id, position):
            position = place
            yield lines

    events = e.decode(new_rows())
    if state is None:
        return fold.fold(events, plans), position
    for event in events:
        fold.apply(state, event)
    return state, position


class History:
    """A run id may be given by a unique prefix."""

    def __init__(self, home: Home, holding: str | None = None) -> None:
        self.stored = open_store(home, holding)
        self.plans = Plans(self.stored)

    def close(self) -> None:
        self.stored.close()

    def resolve(self, prefix: str) -> str:
        return self.stored.resolve(prefix)

    def record(self, run_id: str) -> RunRecord:
        return read_record(self.stored.row(self.resolve(run_id)).record)

    def records(self) -> list[RunRecord]:
        return [read_record(row.record) for row in self.stored.all()]

    def events(self, run_id: str) -> Iterator[e.Event]:
        return e.decode(self.stored.lines(self.resolve(run_id)))

    def spawned(self, run_id: str) -> e.Spawned:
        return fold.opening(self.events(run_id))

    def lines(self, run_id: str) -> Iterator[Line]:
        return chain.from_iterable(map(Narrator(run_id).lines, self.events(run_id)))

    def replay(self, run_id: str) -> Iterator[tuple[e.Event, State]]:
        """Each event with the state after it. The state has no `visit` before the first `StageEntered`."""
        return fold.replay(self.events(run_id), self.plans)

    def state(self, run_id: str) -> State:
        return fold.fold(self.events(run_id), self.plans)

    def follow(self, run_id: str) -> Iterator[State]:
        """The state as it is each time that the next is asked for. Only what is new is folded."""
        with self.stored.moment():
            state, position = self.state(run_id), self.stored.last_position(run_id)
        while True:
            yield state
            with suppress(Unavailable):  # it catches up when the store is back
                for place, lines in list(self.stored.rows(run_id, position)):
                    position = place
                    for event in e.decode([lines]):
                        fold.apply(state, event)

    def result(self, run_id: str) -> Result:
        return read_result(self.stored, self.plans, self.resolve(run_id))

    def stages(self, run_id: str) -> list[StageRecord]:
        return views.stages(self.state(run_id))

    def blob(self, sha256: str) -> bytes:
        return self.stored.blob(sha256)
