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
from msgspec import structs
from support.cluster import ClusterServers, need_programs
from support.lev import COMMAND
from support.model import Gate, calls, says
from support.runs import ClusterRuns, stage

from leviath.cluster import temporal, visit
from leviath.cluster.worker import working
from leviath.config.cluster import cluster_of
from leviath.errors import LeviathError
from leviath.runs import events as e
from leviath.runs import orders
from leviath.runs.batch import UNKNOWN_EFFECT
from leviath.runs.records import SpawnRequest
from leviath.store.postgres import Postgres

RUNS = 200
STEPS_A_FAULT = 2
ASK = calls("ask_user_text", prompt="Well?")


@pytest.fixture
def own_servers(tmp_path):
    need_programs()
    with ClusterServers(tmp_path / "servers") as servers:
        yield servers


@pytest.fixture
def pair(request):
    """The servers that all tests share, unless the test has its own."""
    return request.getfixturevalue("own_servers" if "own_servers" in request.fixturenames else "servers")


@pytest.fixture
async def fleet(pair, tmp_path):
    """A front, and no worker."""
    runs = ClusterRuns(tmp_path, pair)
    runs.configure(limits="max_concurrent_inferences = 1000")
    runs.processes = []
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
        await asyncio.sleep(0.02)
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


class Writers:
    """A model whose runs each add one line to a file at every step, and all wait for each other between faults."""

    def __init__(self, log):
        self.log, self.gate, self.last_step, self.waiting, self.is_over = log, Gate(), 0, set(), False
        log.touch()

    def __call__(self, seen):
        job, step = re.search(r"JOB-[0-9]+", seen.system)[0], seen.text.count("<written>")
        if self.is_over:
            return "Done."
        gate = self.gate if step == self.last_step else None
        if gate:
            self.waiting.add((job, step))
        write = calls("write_file", path=self.log.name, content=f"{job} {step}\n", append=True)
        return says("<written>", calls=write.calls, hold=gate)

    async def all_wait(self):
        await until(lambda: sum(step == self.last_step for _, step in [*self.waiting]) == RUNS, "every run to step")

    async def go_on(self):
        """Returns once they are in the thick of it."""
        gate, size = self.gate, self.log.stat().st_size
        self.gate, self.last_step = Gate(), self.last_step + STEPS_A_FAULT
        gate.release()
        await until(lambda: self.log.stat().st_size > size, "a write")


@pytest.mark.timeout(400)
async def test_runs_outlive_workers_temporal_and_postgresql_and_repeat_no_effect(own_servers, fleet):
    fleet.model.script = writers = Writers(fleet.work / "log")
    fleet.agent(stage(tools=["write_file"], max_iterations=0))
    workers = await start_workers(fleet, 3)
    requests = [SpawnRequest("probe", str(fleet.work), f"JOB-{number}", yolo=True) for number in range(RUNS)]
    started = await asyncio.gather(*map(fleet.runtime.spawn, requests))
    await writers.all_wait()

    await writers.go_on()
    killed, frozen, _ = sorted(workers, key=lambda worker: -held_by(fleet, worker))
    held, began = [held_by(fleet, killed), held_by(fleet, frozen)], time.monotonic()
    killed.kill()
    frozen.send_signal(signal.SIGSTOP)
    await until(lambda: not (held_by(fleet, killed) or held_by(fleet, frozen)), "their runs to move")
    print(f"the {held} runs of a killed and a frozen worker moved in {time.monotonic() - began:.1f} s")
    frozen.send_signal(signal.SIGCONT)
    assert all(held)
    for restart in (own_servers.restart_postgres, own_servers.restart_temporal):
        await writers.all_wait()
        await writers.go_on()
        await asyncio.to_thread(restart)
    await writers.all_wait()
    writers.is_over = True
    writers.gate.release()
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


async def test_a_second_signal_ends_a_worker_at_once(fleet):
    fleet.agent(stage(tools=["shell"]))
    [worker] = await start_workers(fleet, 1)
    await fleet.spawn(calls("shell", command="touch began; until [ -e go ]; do sleep 0.05; done"), yolo=True)
    await until((fleet.work / "began").exists, "the tool")
    worker.send_signal(signal.SIGINT)
    await until(lambda: "handing over" in (fleet.root / "workers.log").read_text(), "the worker to stop")
    worker.send_signal(signal.SIGINT)
    assert await asyncio.to_thread(worker.wait) == -signal.SIGINT
    (fleet.work / "go").touch()

    # Its run can be steered, again and again, though no worker is left to take it.
    for steer in (fleet.runtime.pause, fleet.runtime.resume, fleet.runtime.cancel):
        await steer(fleet.latest)
    await fleet.wait("cancelled")


async def test_a_worker_that_temporal_turns_away_says_so_and_ends(fleet):
    cluster = structs.replace(cluster_of(fleet.home), namespace="absent")
    with pytest.raises(LeviathError, match=r"cannot use Temporal.*absent"):
        async with working(fleet.home, fleet.env, cluster, ["any"], 1) as worker:
            await asyncio.wait([worker.ended])


async def parked(fleet, *answers, **request):
    """A run that waits for an answer, with no worker left."""
    fleet.agent(stage(tools=["ask_user_text", "spawn_agent"]))
    await fleet.start_worker("first")
    run = await fleet.spawn(*answers, allow=("spawn_agent",), **request)
    await fleet.question()
    client = await temporal.connect(cluster_of(fleet.home), {})

    async def is_idle():  # else a step that the worker had just been given would have to time out
        handles = [client.get_workflow_handle(row.id) for row in fleet.stored.all()]
        states = [(await handle.describe()).raw_description for handle in handles]
        return not any(it.pending_activities or it.HasField("pending_workflow_task") for it in states)

    await fleet.until(is_idle, "the runs to rest")
    await fleet.stop_workers()
    return run


async def start_broken_worker(fleet):
    (fleet.root / "broken").mkdir()
    (fleet.root / "broken/kits").touch()  # so it can unpack no blueprint
    await fleet.start_worker("broken")


async def test_a_run_that_one_worker_cannot_load_goes_to_another(fleet, caplog):
    await parked(fleet, ASK, "Done.")
    await start_broken_worker(fleet)
    await fleet.answer("Go.")
    await until(lambda: "cannot be loaded here" in caplog.text, "the worker to try")
    await fleet.stop_workers()
    await fleet.start_worker("sound")
    await fleet.wait()


async def test_a_run_that_no_worker_can_load_fails_in_the_end(fleet, monkeypatch):
    monkeypatch.setattr(visit, "ATTEMPTS_TO_LOAD", 2)
    await parked(fleet, ASK)
    await fleet.answer("Go.")
    await start_broken_worker(fleet)
    assert "could not be reloaded" in (await fleet.wait("error")).record.error


async def test_mail_from_a_newer_version_is_kept_for_a_worker_that_can_read_it(fleet, caplog):
    run = await parked(fleet, ASK)
    fleet.stored.query("insert into mail (recipient, body) values (?, ?)", (run, b"\x81\xa4type\xa5Novel"))
    fleet.stored.query("insert into rings (run, queue) select id, queue from runs on conflict do nothing")
    await fleet.start_worker("older")
    await until(lambda: caplog.text.count("upgrade it") > 1, "the worker to try twice")
    assert fleet.stored.value("select count(*) from mail") == 1 and "Traceback" not in caplog.text


async def test_a_run_whose_last_events_are_refused_is_driven_again(fleet):
    """It is taken by a stand-in just as its worker gives it back."""
    await fleet.start_worker("only")
    await fleet.spawn(says("Lost.", hold=(gate := Gate())), "Done.")
    await fleet.model.has_seen(1)
    fleet.stored.query("update runs set epoch = epoch + 1, held = false")  # and its notification is slow
    gate.release()
    assert (await fleet.wait()).text == "Done."


async def test_a_child_does_not_outlive_a_cancel_that_overtakes_its_revival(fleet):
    fleet.script(ASK, ASK, when="CHILD")
    run = await parked(fleet, calls("spawn_agent", blueprint="probe", task="CHILD", wait=True))
    await fleet.runtime.cancel(run)
    engine = fleet.runtime._engine
    await asyncio.gather(engine.order(run, orders.Resume()), engine.order(run, orders.Cancel()))
    assert [record.status for record in await fleet.runtime.runs()] == ["cancelled", "cancelled"]


async def test_spend_that_passed_a_threshold_unseen_is_announced_at_the_next_call(fleet):
    run = await parked(fleet, ASK, "Done.")
    threshold = (await fleet.record()).cost_usd / 2  # as if two workers had each seen less than this
    fleet.configure(limits=f"notify_spend_usd = [{threshold}]")
    await fleet.start_worker("second")
    await fleet.answer("Go.")
    await fleet.wait()
    assert [event.threshold_usd for event in fleet.events(e.SpendPassed, run)] == [threshold]
