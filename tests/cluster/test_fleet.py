"""What a cluster adds to a run's behaviour: where it runs, what travels with it, and what holds across workers."""

import asyncio
import shutil

import pytest
from support.model import Answer, Gate, calls, says
from support.runs import region, stage

from leviath.cluster import temporal
from leviath.config.cluster import cluster_of
from leviath.daemon.hosts import cancel_without_daemon
from leviath.errors import LeviathError
from leviath.runs import events as e
from leviath.runs.records import Attachment

pytestmark = pytest.mark.parametrize("runs", ["cluster"], indirect=True)

ASK = calls("ask_user_text", prompt="Well?")
SHOUT = '// @tool shout\n// @description Shouts.\n// @param text string required "What"\nparams.text.to_upper()'


def fanning(runs, count, context=""):
    """Returns the reply that starts the workers."""
    split = stage("split", mode="fan_out", worker_stage="part", max_workers=0, transitions={})
    runs.agent(split, stage("part", tools=["runtime_info", "write_file"], allow_as_worker=True))
    return calls("fan_out", items=[{"id": f"item-{number}", "context": {"text": context}} for number in range(count)])


def held(runs):
    with runs.history() as history:
        return [worker.runs for worker in history.stored.workers()]


async def at_rest(runs):
    async def look():
        return not any(held(runs))

    await runs.until(look, "the workers to hold nothing")


async def test_workers_of_a_fan_out_spread_and_their_waiting_parent_holds_no_worker(runs):
    await runs.stop_workers()
    for name in "ab":
        await runs.start_worker(name, max_runs=3)
    runs.script(*[says("Done.", hold=(gate := Gate()))] * 6, when="Work item")
    await runs.spawn(fanning(runs, 6))
    await runs.model.has_seen(7)
    assert held(runs) == [3, 3]
    gate.release()
    await runs.wait()


async def test_a_parked_run_is_steered_with_no_worker_and_goes_on_when_one_comes(runs):
    runs.agent(stage(tools=["ask_user_text"]))
    run = await runs.spawn(ASK, "Done.")
    await runs.question()
    await at_rest(runs)
    await runs.stop_workers()
    await runs.runtime.message(run, "By the way.")
    await runs.answer("Go.")
    assert await runs.runtime.questions() == [] and runs.exported("meta.json")["status"] == "running"
    await runs.start_worker("late")
    await runs.wait()
    assert "By the way." in runs.requests[1].text and not runs.events(e.Recovered)


async def test_a_question_expires_on_temporals_clock(runs):
    runs.configure(limits="interaction_timeout_secs = 1")
    runs.agent(stage(tools=["ask_user_text"]))
    await runs.run(ASK, "Done.")
    assert "no answer" in runs.results()[0]


async def test_temporal_holds_no_word_of_a_run_and_nothing_for_each_turn(runs):
    runs.agent(stage(tools=["runtime_info", "ask_user_text"]))
    run = await runs.spawn(*[calls("runtime_info")] * 20, ASK, "SECRET reply", task="SECRET task")
    await runs.answer("SECRET answer")
    await runs.wait()
    workflow = (await temporal.connect(cluster_of(runs.home), {})).get_workflow_handle(run)
    await workflow.result()
    events = (await workflow.fetch_history()).events
    assert len(events) < 40 and not any(b"SECRET" in event.SerializeToString() for event in events)


async def test_the_blueprint_its_scripts_its_helpers_and_attachments_travel(runs, tmp_path):
    notes = region("notes", seed={"files": ["blueprint:notes.md"]})
    runs.agent(stage(tools=["ask_user_text", "spawn_agent"]), files={})
    runs.agent(notes, stage(tools=["shout"]), name="helper", files={"tools/shout.rhai": SHOUT, "notes.md": "Brought."})
    (tmp_path / "given.txt").write_text("Attached.")
    runs.script(calls("shout", text="hello"), "Done.", when="CHILD")
    delegate = calls("spawn_agent", blueprint="helper", task="CHILD", wait=True)
    attachments = (Attachment(str(tmp_path / "given.txt")),)
    await runs.spawn(ASK, delegate, "Done.", attachments=attachments, allow=("spawn_agent",))
    await runs.question()
    await runs.stop_workers()
    shutil.rmtree(runs.home.agents)
    runs.configure(tables='[tool_permissions]\nshout = "allow"')
    await runs.start_worker("stranger")
    await runs.answer("Go.")
    record = (await runs.wait()).record
    assert record.agent_path == runs.started.blueprint_path == str(runs.home.agents / "probe/agent.leviath")
    assert runs.results(record.children[0]) == ["HELLO"]
    assert "Attached." in runs.requests[0].text and "Brought." in runs.requests[2].text


async def test_keys_and_permissions_are_the_workers(runs, tmp_path):
    await runs.stop_workers()
    runs.configure(tables='[tool_permissions]\nwrite_file = "deny"')
    shutil.copy(runs.home.config_file, own := tmp_path / "worker.toml")
    text = own.read_text()
    runs.home.config_file.write_text('[tool_permissions]\nwrite_file = "allow"\n' + text[text.index("[cluster]") :])
    await runs.start_worker("keyed", config=own)
    runs.agent(stage(tools=["write_file"]))
    await runs.run(calls("write_file", path="a", content="a"), "Done.", yolo=True)
    assert runs.results()[0].startswith("[denied]") and not list(runs.work.iterdir())


async def test_a_run_waits_for_a_worker_of_its_queue_and_its_children_keep_to_it(runs):
    queue = f"{runs.table['queue']}-own"
    runs.script("Done.", when="Work item")
    run = await runs.spawn(fanning(runs, 1), queue=queue)
    assert f"lev worker --queue {queue}" in runs.started.warnings[0]
    assert (await runs.record()).status == runs.exported("meta.json")["status"] == "starting"
    with pytest.raises(LeviathError, match="waits for a worker"):
        await runs.runtime.pause(run)
    await runs.stop_workers()
    await runs.start_worker("own", queue=queue)
    assert len((await runs.wait()).record.children) == 1


async def test_a_run_that_no_worker_has_started_can_be_cancelled_and_never_starts(runs):
    await runs.stop_workers()
    await runs.runtime.cancel(run := await runs.spawn())
    assert runs.exported("meta.json")["status"] == "cancelled"
    await runs.start_worker("late")
    await runs.run("Done.")
    with pytest.raises(LeviathError, match="before it started"):
        await runs.runtime.resume(run)
    assert await runs.runtime.delete(run) == [run] and not runs.file("meta.json", run).exists()


async def test_a_missing_workdir_refuses_a_spawn_and_leaves_nothing(runs):
    with pytest.raises(LeviathError, match=r"the workdir .*/nowhere is not a directory.*the worker on"):
        await runs.spawn(workdir="nowhere")
    assert await runs.runtime.runs() == [] and not runs.home.runs.exists()


async def test_a_refusal_that_comes_after_the_caller_has_gone_is_on_record(runs):
    await runs.stop_workers()
    run = await runs.spawn(workdir="nowhere")
    await runs.start_worker("late")
    assert "nowhere is not a directory" in (await runs.wait("error")).record.error
    await runs.runtime.delete(run)


async def test_a_run_pauses_on_a_worker_that_lacks_its_workdir(runs):
    runs.agent(stage(tools=["ask_user_text", "write_file"]))
    run = await runs.spawn(ASK, calls("write_file", path="a", content="a"), "Done.", allow=("write_file",))
    await runs.question()
    await at_rest(runs)
    runs.work.rmdir()
    await runs.answer("Go.")
    assert str(runs.work) in (await runs.wait("paused", blocker="workdir_missing")).record.waiting_on.remedy
    assert not runs.work.exists() and len(runs.requests) == 1
    runs.work.mkdir()
    await runs.runtime.resume(run)
    await runs.wait()


async def test_calls_in_flight_on_other_workers_count_against_a_cap(runs):
    await runs.stop_workers()
    for name in "abc":
        await runs.start_worker(name, max_runs=1)
    split, gate = fanning(runs, 3, "word " * 2000), Gate()
    runs.model.script = lambda seen: says("Done.", hold=gate) if "Work item" in seen.system else split
    await runs.spawn()
    await runs.model.has_seen(4)
    split_usd = (await runs.record()).cost_usd
    gate.release()
    part_usd = (await runs.record((await runs.wait()).record.children[0])).cost_usd

    gate = Gate()
    run = await runs.spawn(max_cost_usd=split_usd + 1.5 * part_usd)
    await runs.wait("paused", blocker="spend_cap")
    assert len(runs.requests) - 5 < 3
    gate.release()
    await runs.runtime.resume(run, 10)
    await runs.wait()
    assert len(runs.requests) == 8


async def test_parents_on_different_workers_share_one_limit_on_their_tree(runs):
    runs.configure(limits="max_agents_per_run = 8")
    runs.agent(stage(tools=["spawn_agent"]))
    gate = Gate()

    def reply(seen):
        if seen.results or "LEAF" in seen.system:
            return "Done."
        if "MIDDLE" in seen.system:
            return says("", calls=calls("spawn_agent", blueprint="probe", task="LEAF", wait=True).calls * 3, hold=gate)
        return Answer(calls=calls("spawn_agent", blueprint="probe", task="MIDDLE", wait=True).calls * 4)

    runs.model.script = reply
    await runs.spawn(yolo=True)
    await runs.model.has_seen(5)
    gate.release()
    await runs.wait()
    assert len(await runs.runtime.runs()) == 8


async def test_a_forced_cancel_takes_a_run_from_its_worker_before_its_tool_starts(runs):
    runs.agent(stage(tools=["write_file"]))
    write = calls("write_file", path="a", content="a")
    run = await runs.spawn(says("", calls=write.calls, hold=(gate := Gate())), yolo=True)
    await runs.model.has_seen(1)
    assert await cancel_without_daemon(runs.home, runs.env, run, force=True) == "cancelled"
    gate.release()
    await at_rest(runs)
    assert not list(runs.work.iterdir())


async def test_of_two_answers_at_once_one_is_refused(runs):
    runs.agent(stage(tools=["ask_user_text"]))
    await runs.spawn(ASK, "Done.")
    await runs.question()
    outcomes = await asyncio.gather(runs.answer("One."), runs.answer("Two."), return_exceptions=True)
    assert ["no open question" in str(outcome) for outcome in outcomes] == [False, True]
    await runs.wait()


async def test_a_fork_runs_on_the_cluster_and_outlives_its_source(runs):
    runs.agent(stage(tools=["runtime_info", "ask_user_text"]))
    source = (await runs.run(calls("runtime_info"), "Done.")).record.run_id
    runs.script(ASK, "Otherwise.")
    fork = (await runs.runtime.fork(source, 2)).run_id
    await runs.question()
    await runs.runtime.delete(source)
    await runs.stop_workers()
    await runs.start_worker("stranger")
    await runs.answer("Go.")
    assert (await runs.wait(run=fork)).text == "Otherwise."
