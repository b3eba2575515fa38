"""Follows what this process commits to the journal, on a thread of its own. No run ever waits for it."""

from __future__ import annotations

import logging
import threading
import time
from contextlib import closing

from leviath.runs import events as e
from leviath.runs.engine import Engine
from leviath.runs.history import read_record
from leviath.runs.plan import Plans
from leviath.runs.telemetry.signals import Signals, ours
from leviath.runs.telemetry.trace import Trace

POLL_SECS = 0.25
ROWS_A_READ = 256

log = logging.getLogger("leviath")


class Reader(threading.Thread):
    def __init__(self, engine: Engine) -> None:
        super().__init__(name="telemetry", daemon=True)
        settings = engine.config.observability
        self._engine, self._captures = engine, settings.capture_model_input
        self._signals = Signals(settings, engine.environ)
        slots = engine.tool_slots
        self._signals.observe("tool_lane.busy", lambda: slots.pool.in_use)
        self._signals.observe("tool_lane.queued", lambda: slots.pool.queued)
        self._signals.observe_total("tool_lane.relief", lambda: slots.relief_granted)
        self._signals.observe_total("scheduler.dead_cycles", lambda: slots.all_dead_cycles)
        self._stored = engine.journal.stored.again()
        self._plans, self._position = Plans(self._stored), self._stored.newest_position()
        self._traces: dict[str, Trace] = {}
        self._providers_down: set[str] = set()
        self._stopping = threading.Event()
        self.start()

    def stop(self) -> None:
        """The thread sends what has been committed so far, and ends."""
        self._stopping.set()

    def run(self) -> None:
        with closing(self._signals), closing(self._stored):
            is_last = False
            while not is_last:
                is_last = self._stopping.wait(POLL_SECS)
                try:
                    while self._read():
                        pass
                    self._count_circuits()
                except Exception:  # the next round goes on from the same place; an ended thread would send no more
                    log.exception("a round of telemetry failed")
            for run_id, trace in self._traces.items():
                trace.close(read_record(self._stored.row(run_id).record), time.time())

    def _read(self) -> bool:
        """Whether there may be more."""
        owner = self._engine.journal.owner
        with self._stored.moment():
            rows = self._stored.written_after(owner, self._position, ROWS_A_READ)
            for self._position, run_id, lines in rows:
                try:
                    if lines:
                        self._tell(run_id, list(e.decode([lines])))
                except Exception:
                    log.exception("the telemetry of run %s is incomplete", run_id)
            if len(rows) < ROWS_A_READ and self._traces:
                for run_id in self._traces.keys() - self._stored.unfinished_of(owner):  # deleted, or taken over
                    self._traces.pop(run_id).close(None, time.time())
        return len(rows) == ROWS_A_READ

    def _tell(self, run_id: str, events: list[e.Event]) -> None:
        """The events of one commit. A fork's copy of its source is one commit, and has been told already."""
        told = max((place for place, event in enumerate(events) if isinstance(event, e.Forked)), default=0)
        trace = self._traces.get(run_id) or self._caught_up(run_id, events[0])
        for place, event in enumerate(events):
            if place >= told:
                trace.tell(event)
            trace.note(event)
            if place >= told and isinstance(event, e.Finished):
                trace.close(read_record(self._stored.row(run_id).record), event.at, event)
        if trace.is_open:
            self._traces[run_id] = trace
        else:
            self._traces.pop(run_id, None)

    def _caught_up(self, run_id: str, first_new: e.Event) -> Trace:
        earlier = list(e.decode(lines for at, lines in self._stored.rows(run_id, 0) if at < self._position))
        spawned = earlier[0] if earlier else first_new
        assert isinstance(spawned, e.Spawned)
        trace = Trace(self._signals, self._plans, spawned, self._captures or spawned.launch.capture_model_input)
        for event in earlier:
            trace.note(event)
        return trace

    def _count_circuits(self) -> None:
        down = {it["provider"]: it["reason"] for it in self._engine.providers.health()["providers_down"]}
        for provider in down.keys() ^ self._providers_down:
            self._signals.circuits_open.add(1 if provider in down else -1, ours({"provider": provider}))
            if provider in down:
                self._signals.circuits_opened.add(1, ours({"provider": provider, "reason": down[provider]}))
        self._providers_down = set(down)
