"""Turns a second on 1, 2 and 4 workers, and what a turn and a run cost each part of a cluster. Linux only.

    python benchmarks/cluster.py [WORKERS]...

It needs Temporal's and PostgreSQL's programs on PATH. PostgreSQL syncs its commits. Each worker drives 100 runs, which
read a 2 KB file once a turn, told to by a loopback model that takes a second.
"""

import asyncio
import itertools
import os
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

from load import LINES
from rig import cpu_secs, peak_mb, scratch
from support.cluster import ClusterServers
from support.lev import stage, until
from support.model import Answer
from support.runs import table

from leviath.store.journal import Headline, Pen
from leviath.store.postgres import Postgres
from leviath.store.postgres_journal import Birth, PostgresJournal

RUNS_A_WORKER = 100
MODEL_SECS = 1
WINDOW_SECS = 20
SHORT_RUNS = 300
GROUP = 50
AGENT = "[repetition_detection]\nenabled = false\n" + stage(tools=["read_file"], extra="max_iterations = 0")
WRITTEN = """select pg_wal_lsn_diff(pg_current_wal_lsn(), '0/0')::float,
    pg_snapshot_xmax(pg_current_snapshot())::text::bigint, pg_database_size(current_database())"""


def with_children(pid):
    return [pid, *map(int, Path(f"/proc/{pid}/task/{pid}/children").read_text().split())]


class Cluster:
    def __init__(self, lev, servers, stored, workers):
        self.lev, self.stored, self.turns = lev, stored, itertools.count()
        streams = dict.fromkeys(("stdout", "stderr"), open(os.devnull, "w"))  # noqa: SIM115
        self.workers = [lev.start("worker", "--max-runs", RUNS_A_WORKER, **streams).pid for _ in range(workers)]
        lev("daemon", "start")
        until(lambda: len(stored.workers()) == workers, "the workers")
        self.parts = {
            "workers": lambda: self.workers,
            "daemon": lambda: [int(lev.home.pid_file.read_text().split()[0])],
            "PostgreSQL": lambda: with_children(servers.processes.postgres.pid),
            "Temporal": lambda: [servers.processes.temporal.pid],
        }

    def used(self):
        log_bytes, commits, size = next(self.stored.query(WRITTEN))
        cpu = {f"{name} ms": 1000 * sum(map(cpu_secs, pids())) for name, pids in self.parts.items()}
        return cpu | {"commits": commits, "log KB": log_bytes / 1024, "stored KB": size / 1024}

    def start(self, count):
        self.lev("run", self.lev.blueprint, "--task", "Read.", "--count", count)

    def finish(self):
        self.lev.model.script = lambda _: "Done."
        until(lambda: not self.stored.value("select count(*) from runs where finished_at is null or held"), "the end")
        assert not self.stored.value("select count(*) from runs where status != 'complete'")

    def steady(self):
        """The turns a second, and what each costs."""
        read = Answer(calls=[("read_file", {"path": "a.txt"})], delay=MODEL_SECS)
        self.lev.model.script = lambda _: next(self.turns) >= 0 and read
        self.start(RUNS_A_WORKER * len(self.workers))
        time.sleep(3 * MODEL_SECS)
        before, first, began = self.used(), next(self.turns), time.monotonic()
        time.sleep(WINDOW_SECS)
        turns, secs, after = next(self.turns) - first - 1, time.monotonic() - began, self.used()
        megabytes = max(map(peak_mb, self.workers))
        self.finish()
        return {"turns/s": turns / secs, **each(before, after, turns), "MB a worker": megabytes}

    def short_runs(self):
        """What it costs to start and to end a run."""
        before, began = self.used(), time.monotonic()
        self.start(SHORT_RUNS)
        self.finish()
        return {"runs/s": SHORT_RUNS / (time.monotonic() - began), **each(before, self.used(), SHORT_RUNS)}

    async def ceiling(self):
        """The most turns a second that PostgreSQL takes: copies of a real turn, in groups as busy workers send."""
        record = self.stored.value("select record from runs limit 1")
        turn = self.stored.value("select lines from events where position('ToolFinished' in lines) > 0 limit 1")
        headline, turns, began = Headline(None, 1, None, record), itertools.count(), time.monotonic()

        async def write(name):
            journal = PostgresJournal(self.stored.url, lambda pens: None, lambda pen: None)
            pens = [Pen(f"{name}-{number}", f"{name}-{number}", 0, lambda: headline) for number in range(2000)]
            for pen in pens:
                journal.add(Birth(pen.run_id, pen.root))
                journal.renew_headline(pen)
            for pen in itertools.takewhile(lambda _: time.monotonic() < began + WINDOW_SECS, itertools.cycle(pens)):
                journal.append(pen, turn)
                if next(turns) % GROUP == 0:
                    await journal.sync()
            await journal.close()

        await asyncio.gather(*map(write, "abcd"))
        return next(turns) / (time.monotonic() - began)


def each(before, after, count):
    return {name: (after[name] - before[name]) / count for name in before}


def show(title, rows):
    names = [*next(iter(rows.values()))]
    print(f"\n| {title} | {' | '.join(names)} |\n{'|---' * (len(names) + 1)}|")
    for label, row in rows.items():
        print(f"| {label} | {' | '.join(f'{value:.3g}' for value in row.values())} |")


def measure(workers):
    with tempfile.TemporaryDirectory() as folder, ClusterServers(Path(folder), ()) as servers, scratch() as lev:
        settings = servers.fresh()
        lev.configure(limits=f"max_concurrent_inferences = {RUNS_A_WORKER}", tables=table("cluster", **settings))
        lev.agent(AGENT)
        (lev.work / "a.txt").write_text("\n".join(LINES))
        with closing(Postgres(settings["postgres"])) as stored:
            cluster = Cluster(lev, servers, stored, workers)
            return cluster.steady(), cluster.short_runs(), asyncio.run(cluster.ceiling())


if __name__ == "__main__":
    figures = {int(workers): measure(int(workers)) for workers in sys.argv[1:] or (1, 2, 4)}
    show("Workers; for each turn", {workers: turn for workers, (turn, _, _) in figures.items()})
    show("Workers; for each run of one turn", {workers: run for workers, (_, run, _) in figures.items()})
    ceilings = ", ".join(f"{ceiling:,.0f}" for _, _, ceiling in figures.values())
    print(f"\nPostgreSQL alone, in groups of {GROUP} turns: {ceilings} turns a second")
