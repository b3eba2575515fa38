"""The promise on a cluster: whatever dies, every run finishes and no effect happens twice.

`pytest tests/cluster/test_faults.py -s` prints how long the runs took to move.
"""

import asyncio
import re
import signal
import subprocess
import time
from collections import Counter
from contextlib import closing

import pytest
from support.cluster import ClusterServers, need_programs
from support.lev import COMMAND
from support.model import calls, says
from support.runs import ClusterRuns, stage

from leviath.runs import events as e
from leviath.runs.batch import UNKNOWN_EFFECT
from leviath.runs.records import SpawnRequest
from leviath.store.postgres import Postgres

RUNS = 200
MODEL_SECS = 2


@pytest.fixture
async def fleet(tmp_path):
    need_programs()
    with ClusterServers(tmp_path / "servers") as servers:
        runs = ClusterRuns(tmp_path, servers)
        runs.configure(limits="max_concurrent_inferences = 1000")
        runs.servers, runs.processes = servers, []
        with runs.model, closing(Postgres(runs.table["postgres"])) as runs.stored:
            await runs.start(workers=0)
            try:
                yield runs
            finally:
                for process in runs.processes:
                    process.kill()
                    process.wait()
                await runs.stop()


async def until(look, what):
    deadline = time.monotonic() + 90
    while not (value := look()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        await asyncio.sleep(0.1)
    return value


async def start_workers(fleet, count):
    with (fleet.root / "workers.log").open("a") as log:
        started = [subprocess.Popen([COMMAND, "worker"], env=fleet.env, stderr=log) for _ in range(count)]
    fleet.processes += started
    await until(lambda: {it.pid for it in started} <= {it.pid for it in fleet.stored.workers()}, "the workers")
    return started


def held_by(fleet, process):
    query = "select count(*) from runs join writers on name = owner where held and pid = ?"
    return fleet.stored.value(query, (process.pid,))


async def moved_after(fleet, process, fault):
    held, began = held_by(fleet, process), time.monotonic()
    process.send_signal(fault)
    await until(lambda: not held_by(fleet, process), f"the runs to move after {fault.name}")
    print(f"{fault.name}: {held} runs moved in {time.monotonic() - began:.1f} s")
    return held


async def all_step(fleet):
    before = dict(fleet.stored.query("select id, length from runs"))

    def have_stepped():
        return all(length > before[run] + 3 for run, length in fleet.stored.query("select id, length from runs"))

    await until(have_stepped, "every run to take a step")


@pytest.mark.timeout(400)
async def test_runs_outlive_workers_temporal_and_postgresql_and_repeat_no_effect(fleet):
    is_over = False

    def reply(seen):
        line = f"{re.search(r'JOB-[0-9]+', seen.system)[0]} {seen.text.count('<written>')}\n"
        write = calls("write_file", path="log", content=line, append=True)
        return "Done." if is_over else says("<written>", calls=write.calls, delay=MODEL_SECS)

    fleet.model.script = reply
    fleet.agent(stage(tools=["write_file"], max_iterations=0))
    workers = await start_workers(fleet, 3)
    requests = [SpawnRequest("probe", str(fleet.work), f"JOB-{number}", yolo=True) for number in range(RUNS)]
    started = await asyncio.gather(*map(fleet.runtime.spawn, requests))
    await all_step(fleet)

    killed, frozen, _ = sorted(workers, key=lambda worker: -held_by(fleet, worker))
    assert await moved_after(fleet, killed, signal.SIGKILL)
    await start_workers(fleet, 1)
    assert await moved_after(fleet, frozen, signal.SIGSTOP)
    frozen.send_signal(signal.SIGCONT)
    await all_step(fleet)
    for restart in (fleet.servers.restart_temporal, fleet.servers.restart_postgres):
        await asyncio.to_thread(restart)
        await all_step(fleet)
    is_over = True
    await until(lambda: not fleet.stored.value("select count(*) from runs where finished_at is null"), "the end")

    effects = Counter((fleet.work / "log").read_text().splitlines())
    assert max(effects.values()) == 1
    unknown = 0
    with fleet.history() as history:
        for number, run in enumerate(started):
            assert history.result(run.run_id).record.status == "complete"
            results = [event.text for event in history.events(run.run_id) if isinstance(event, e.ToolFinished)]
            assert all(f"JOB-{number} {step}" in effects for step, text in enumerate(results) if text != UNKNOWN_EFFECT)
            assert f"JOB-{number} {len(results)}" not in effects
            unknown += results.count(UNKNOWN_EFFECT)
    assert fleet.model.refusals == [] and "Traceback" not in (fleet.root / "workers.log").read_text()
    print(f"{RUNS} runs, {len(effects)} effects, none repeated; {unknown} calls reported as of unknown effect")


async def test_a_stopped_worker_lets_its_tool_finish_and_hands_the_run_over(fleet):
    fleet.agent(stage(tools=["shell"]))
    [first] = await start_workers(fleet, 1)
    command = "touch began; until [ -e go ]; do sleep 0.05; done; echo finished"
    await fleet.spawn(calls("shell", command=command), "Done.", yolo=True)
    await until((fleet.work / "began").exists, "the tool")
    first.terminate()
    await until(lambda: "handing over 1 runs" in (fleet.root / "workers.log").read_text(), "the worker to stop")
    (fleet.work / "go").touch()
    assert await asyncio.to_thread(first.wait) == 0 and len(fleet.requests) == 1
    await start_workers(fleet, 1)
    await fleet.wait()
    assert [result.strip() for result in fleet.results()] == ["finished"] and len(fleet.events(e.Recovered)) == 1
