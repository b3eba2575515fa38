"""Pause, resume and cancel; failing providers; shared pools; and taking runs up again."""

import asyncio
import json
import random
from contextlib import suppress

import pytest
from support.model import Answer, Gate, calls, dropped, fails, says
from support.runs import models, region, stage, table

from leviath.errors import LeviathError
from leviath.runs import engine, exports, fold, titles, views
from leviath.runs import events as e
from leviath.runs.records import FINISHED, SpawnRequest
from leviath.runs.runtime import Runtime, cancel_on_disk

TOOLS = ["list_dir", "write_file", "shell", "ask_user_text", "spawn_agent"]
LOOK = calls("list_dir", path=".")
ASK = calls("ask_user_text", prompt="Well?")
WRITE = calls("write_file", path="a.txt", content="a", append=True)
SPAWN = calls("spawn_agent", blueprint="probe", task="CHILD", wait=True)
SLOW_SHELL = calls("shell", command="echo began >> log; sleep 30")


@pytest.fixture(autouse=True)
def worker(runs):
    runs.agent(stage(tools=TOOLS))


def held(answer, gate):
    return says(answer.text, calls=answer.calls, hold=gate)


def fanning(runs, **keys):
    worker = stage("worker", TOOLS, allow_as_worker=True)
    runs.agent(stage("split", mode="fan_out", worker_stage="worker", transitions={}, **keys), worker, name="fanner")


def split(count):
    return calls("fan_out", items=[{"id": str(n), "context": {}} for n in range(count)])


async def has(runs, kind, count=1, run=None):
    async def look():
        return len(runs.events(kind, run)) >= count

    await runs.until(look, kind.__name__)


async def shell_has_begun(runs):
    async def look():
        return (runs.work / "log").exists() and (runs.work / "log").read_text()

    await runs.until(look, "the shell")


async def test_a_pause_keeps_the_reply_in_flight_and_stops_before_the_next_step(runs):
    run = await runs.spawn(held(WRITE, gate := Gate()), "Done.", yolo=True)
    await runs.model.has_seen(1)
    await runs.runtime.pause(run)
    gate.release()
    await has(runs, e.Replied)
    await runs.restart()
    record = await runs.record()
    assert (record.status, record.waiting_on, record.active.since) == ("paused", None, None)
    assert not list(runs.work.iterdir())
    await runs.runtime.resume(run)
    await runs.wait()
    assert (runs.work / "a.txt").read_text() == "a"


async def test_pause_and_resume_cover_the_subtree_and_no_new_worker_starts(runs):
    fanning(runs, max_workers=1)
    run = await runs.spawn(split(2), says("One.", hold=(gate := Gate())), "Two.", agent="fanner")
    await runs.model.has_seen(2)
    await runs.runtime.pause(run)
    [first] = (await runs.wait("waiting_input", outstanding=2)).record.children
    await runs.wait("paused", first)
    gate.release()
    await runs.runtime.resume(first)
    assert (await runs.wait("paused")).record.children == [first]
    await runs.runtime.resume(run)
    assert len((await runs.wait()).record.children) == 2


async def test_a_paused_childs_answer_is_kept_until_the_tree_is_resumed(runs):
    run = await runs.spawn(SPAWN, ASK, "Child done.", "Done.")
    child = (await runs.question()).agent_id
    await runs.runtime.pause(run)
    await runs.wait("waiting_input", child)
    await runs.answer("Go.")
    await runs.wait("paused", child)
    await runs.runtime.resume(run)
    await runs.wait()


async def test_a_message_does_not_wake_a_paused_run(runs):
    run = await runs.spawn(fails(402), "Done.")
    await runs.wait("paused")
    await runs.runtime.message(run, "Hello?")
    assert (await runs.record()).status == "paused"
    await runs.runtime.resume(run)
    await runs.wait()
    assert runs.requests[1].last == "Hello?"


async def test_resume_reads_the_permissions_again(runs):
    run = await runs.spawn(fails(402), WRITE, "Done.", yolo=True)
    await runs.wait("paused")
    runs.configure(tables=table("tool_permissions", write_file="deny"))
    await runs.runtime.resume(run)
    await runs.wait()
    assert runs.results()[0].startswith("[denied]")


@pytest.mark.parametrize(("reply", "status"), [("Done.", "complete"), (fails(400), "error")])
async def test_a_complete_or_failed_run_stays_so(runs, reply, status):
    await runs.run(reply, status=status)
    for steer in (runs.runtime.resume, runs.runtime.pause):
        with pytest.raises(LeviathError, match=status):
            await steer(runs.latest)
    await runs.runtime.cancel(runs.latest)
    assert (await runs.record()).status == status


async def test_cancel_aborts_a_call_and_resume_sends_it_again(runs):
    run = await runs.spawn(says("Never.", hold=Gate()), "Done.")
    await runs.model.has_seen(1)
    await asyncio.gather(runs.runtime.cancel(run), runs.runtime.resume(run))
    assert (await runs.wait()).text == "Done." and runs.requests[0].body == runs.requests[1].body


async def test_cancel_aborts_a_tool_and_resume_does_not_run_it_again(runs):
    run = await runs.spawn(Answer(calls=WRITE.calls + SLOW_SHELL.calls + WRITE.calls), "Done.", yolo=True)
    await shell_has_begun(runs)
    await runs.runtime.cancel(run)
    await runs.runtime.resume(run)
    await runs.wait()
    assert ["effect is unknown" in told for told in runs.requests[1].results] == [False, True, False]
    assert [(runs.work / name).read_text() for name in ("log", "a.txt")] == ["began\n", "aa"]


async def test_cancel_covers_the_subtree_and_withdraws_prompts_and_resume_revives_it(runs):
    run = await runs.spawn(SPAWN, ASK, "Child done.", "Done.")
    asked = await runs.question()
    await runs.runtime.cancel(run)
    await runs.restart()
    assert [record.status for record in await runs.runtime.runs()] == ["cancelled"] * 2
    assert await runs.runtime.questions() == []
    await runs.runtime.resume(run)
    assert (await runs.answer("Go.")).id != asked.id
    await runs.wait()
    assert "Child done." in runs.results()[0]


async def test_resume_revives_a_run_beneath_a_child_that_had_finished(runs):
    runs.script(calls("spawn_agent", blueprint="probe", task="GRANDCHILD"), "Child done.", when="CHILD")
    runs.script(ASK, "Grandchild done.", when="GRANDCHILD")
    run = await runs.spawn(SPAWN, fails(402), "Done.")
    await runs.wait("paused")
    grandchild = (await runs.question()).agent_id
    await runs.runtime.cancel(run)
    await runs.runtime.resume(run)
    await runs.wait("waiting_input", grandchild)
    await runs.answer("Go.")
    await runs.wait(run=grandchild)
    await runs.wait()


async def test_resume_does_not_revive_a_child_that_was_cancelled_on_its_own(runs):
    run = await runs.spawn(SPAWN, ASK, fails(402), "Done.")
    child = (await runs.question()).agent_id
    await runs.runtime.cancel(child)
    await runs.wait("paused")
    await runs.runtime.cancel(run)
    await runs.runtime.resume(run)
    await runs.wait()
    assert (await runs.record(child)).status == "cancelled"


async def test_a_worker_that_is_cancelled_and_resumed_is_waited_for_again(runs):
    fanning(runs)
    runs.script(ASK, "First done.", when="id: 0")
    runs.script(says("Second done.", hold=(gate := Gate())), when="id: 1")
    run = await runs.spawn(calls("fan_out", items=[{"id": n, "context": {}} for n in "01"]), agent="fanner")
    first = (await runs.question()).agent_id
    await runs.wait("waiting_input", outstanding=2)
    await runs.runtime.cancel(first)
    await runs.runtime.resume(first)
    gate.release()
    await runs.wait(run=(await runs.record()).children[1])
    await runs.wait("waiting_input", outstanding=1)
    await runs.answer("Go.")
    await runs.wait()
    assert "2 succeeded" in runs.text("conversation", run)


@pytest.mark.one_machine
async def test_cancelling_a_finished_run_leaves_the_children_that_outlive_it(runs):
    runs.script(ASK, when="CHILD")
    await runs.run(calls("spawn_agent", blueprint="probe", task="CHILD"), "Done.")
    asked = await runs.question()
    await runs.runtime.cancel(runs.latest)
    runs.home.config_file.write_text("broken = [")
    assert await cancel_on_disk(runs.home, runs.env, runs.latest, force=True) == "complete"
    assert await runs.runtime.questions() == [asked]


async def test_a_resumed_run_does_not_wait_for_a_descendant_that_stays_cancelled(runs):
    runs.script(calls("spawn_agent", blueprint="probe", task="GRANDCHILD", wait=True), when="CHILD")
    runs.script(ASK, when="GRANDCHILD")
    runs.agent(stage(tools=[*TOOLS, "wait_for_agent"]))
    run = await runs.spawn(SPAWN, fails(402))
    grandchild = (await runs.question()).agent_id
    await runs.runtime.cancel((await runs.record()).children[0])
    await runs.wait("paused")
    runs.script(calls("wait_for_agent", agent_id=grandchild), "Done.")
    await runs.runtime.resume(grandchild)
    await runs.question()
    await runs.runtime.resume(run)

    async def is_waiting():
        return len(runs.events(e.Awaiting)) == 2

    await runs.until(is_waiting, "the wait")
    await runs.runtime.cancel(run)
    await runs.runtime.resume(run)
    await runs.wait()
    assert "cancelled" in runs.results()[-1]


@pytest.mark.one_machine
async def test_a_forced_cancel_of_a_parked_child_does_not_strand_its_working_parent(runs, monkeypatch):
    monkeypatch.setattr(engine, "PARKED_SECS", 0)
    runs.script(ASK, when="CHILD")
    await runs.spawn(calls("spawn_agent", blueprint="probe", task="CHILD"), says("Lost.", hold=Gate()), "Done.")
    child = (await runs.question()).agent_id
    await runs.model.has_seen(3)
    await asyncio.sleep(0.5)  # until the parent has nothing more to write, which would show that it is fenced
    await cancel_on_disk(runs.home, runs.env, child, force=True)
    await runs.runtime.recover()
    assert (await runs.wait()).text == "Done."


@pytest.mark.one_machine
async def test_a_run_that_waits_outside_memory_keeps_its_heartbeat(runs, monkeypatch):
    monkeypatch.setattr(engine, "PARKED_SECS", 0)
    monkeypatch.setattr(exports, "PARKED_BEAT_SECS", 0.1)
    await runs.restart()
    await runs.spawn(ASK, "Done.")
    parked = (await runs.wait("waiting_input")).record

    async def has_beaten():
        [listed] = await runs.runtime.runs()
        return min(listed.updated_at, runs.exported("meta.json")["updated_at"]) > parked.updated_at

    await runs.until(has_beaten, "a heartbeat")
    assert runs.exported("meta.json")["last_progress_at"] == parked.last_progress_at
    await runs.answer("Go.")
    await runs.wait()


# Bugs


def bug(*_, **__):
    raise ZeroDivisionError


@pytest.mark.parametrize("event", [e.Changed, e.StageEntered, e.Replied, e.Answered])
@pytest.mark.one_machine
async def test_a_bug_in_the_fold_costs_one_run(runs, monkeypatch, event):
    runs.model.script = lambda seen: ASK if "DOOMED" in seen.system else "Done."
    with monkeypatch.context() as patch, suppress(ZeroDivisionError):
        patch.setitem(fold._HANDLERS, event, bug)
        doomed = await runs.spawn(task="DOOMED")
        await (runs.answer("Go.") if event is e.Answered else runs.wait("error"))
    await runs.run()
    await runs.restart()
    failed = [record for record in await runs.runtime.runs() if record.task == "DOOMED"]
    assert [record.status for record in failed] == ["error"] * (event in (e.Replied, e.Answered))
    for record in failed:
        assert "ZeroDivisionError" in record.error
        await runs.runtime.delete(doomed)


@pytest.mark.one_machine
async def test_a_run_that_cannot_be_shown_stops_neither_the_journal_nor_other_directories(runs, monkeypatch):
    await runs.spawn(ASK, "Done.", task="DOOMED")
    await runs.question()
    with monkeypatch.context() as patch:
        patch.setattr(views, "record", lambda s, record=views.record: bug() if s.launch.task == "DOOMED" else record(s))
        await runs.answer("Go.")
        await runs.model.has_seen(2)
        await runs.run("Done.")
        assert runs.exported("meta.json")["status"] == "complete"


async def test_a_bug_in_titling_is_a_title_error(runs, monkeypatch):
    monkeypatch.setattr(titles, "call", bug)
    runs.configure(title=True)
    assert "ZeroDivisionError" in (await runs.run("Done.")).record.title_error


# Failing providers


async def test_a_call_is_tried_four_times_and_then_a_server_error_is_a_stage_error(runs):
    assert (await runs.run(*[fails(500)] * 3, "Done.")).text == "Done."
    assert "500" in (await runs.run(*[fails(500)] * 4, status="error")).record.error


async def test_an_unusable_model_moves_the_visit_to_the_next(runs):
    runs.agent(stage(tools=TOOLS, model=models("claude-opus-5", "claude-sonnet-5")))
    record = (await runs.run(fails(403), LOOK, "Done.")).record
    assert [used.model for used in record.stage_models] == ["claude-sonnet-5"]


@pytest.mark.parametrize(
    ("faults", "blocker"), [([fails(402)], "credits_exhausted"), ([dropped()] * 4, "provider_failed")]
)
async def test_no_credit_or_a_lost_connection_pauses_even_under_yolo(runs, faults, blocker):
    run = await runs.spawn(*faults, "Done.", yolo=True)
    assert (await runs.wait("paused", reason="needs_setup", blocker=blocker)).record.waiting_on.remedy
    await runs.runtime.resume(run)
    await runs.wait()


async def test_a_provider_that_has_gone_from_the_config_pauses_the_run(runs):
    await runs.spawn(ASK)
    await runs.question()
    runs.home.config_file.write_text("[limits]\nstall_timeout_secs = 1")
    await runs.answer("Go.")
    assert (await runs.wait("paused")).record.waiting_on.blocker == "provider_missing"


async def test_a_run_goes_on_by_itself_if_its_provider_comes_back_in_time(runs):
    await runs.spawn(ASK, "Done.")
    await runs.question()
    runs.home.config_file.write_text("[limits]\nstall_timeout_secs = 0")
    await runs.answer("Go.")
    await asyncio.sleep(0.3)
    assert (await runs.record()).status == "running" and len(runs.requests) == 1
    runs.configure()
    await runs.wait()


@pytest.mark.parametrize(
    "reply",
    [
        calls("list_dir", path="a\0b"),
        calls("list_dir", path=".", n=10**40),
        calls("list_dir", path=".", n=float("nan")),
        calls("list_dir", path=".", deep=json.loads("[" * 150 + "]" * 150)),
        calls("no such tool!", path="."),
        says(" ", calls=LOOK.calls, thinking="Hmm."),
        Answer(calls=[("list_dir", ["not", "an", "object"])]),
        Answer(calls=LOOK.calls * 300),
    ],
    ids=["NUL", "huge number", "NaN", "deep", "bad name", "blank text", "no object", "many calls"],
)
async def test_an_odd_reply_gets_results_and_the_run_goes_on(runs, reply):
    await runs.run(reply, "Done.")
    assert len(runs.requests[1].results) == len(reply.calls)


# Pools


async def test_pools_of_one_never_deadlock_on_children_or_people(runs):
    runs.configure(limits="max_concurrent_inferences = 1\nmax_concurrent_tools = 1")
    fanning(runs)
    await runs.spawn(Answer(calls=WRITE.calls + ASK.calls))
    await runs.question()
    runs.script(WRITE, "Child done.", when="CHILD")
    runs.script(
        *[lambda seen: "Done." if seen.results else Answer(calls=WRITE.calls + SPAWN.calls)] * 2, when="Work item"
    )
    await runs.run(split(1), agent="fanner", yolo=True)
    assert (runs.work / "a.txt").read_text() == "aa"


@pytest.mark.one_machine
async def test_a_large_fan_out_does_not_starve_another_run(runs):
    runs.configure(limits="max_concurrent_inferences = 1")
    fanning(runs, max_workers=0)
    runs.script(says("Done.", hold=(gate := Gate())), *["Done."] * 29, when="Work item")
    large = await runs.spawn(split(30), agent="fanner")
    await has(runs, e.ChildSpawned, 30)
    await runs.spawn("Done.", task="SMALL")
    gate.release()
    await runs.wait(run=large)
    assert ["SMALL" in seen.system for seen in runs.requests].index(True) <= 3


@pytest.mark.one_machine
async def test_a_run_paused_while_it_queues_for_the_model_sends_nothing(runs):
    runs.configure(limits="max_concurrent_inferences = 1")
    first = await runs.spawn(says("Done.", hold=(gate := Gate())))
    await runs.runtime.pause(await runs.spawn())
    gate.release()
    await runs.wait(run=first)
    await runs.run("Done.")
    assert len(runs.requests) == 2


# Taking runs up again


async def test_a_restart_keeps_counters_the_layout_allow_and_a_raised_cap(runs):
    keys = {"max_iterations": 3, "max_revisits": 1, "model": models(parameters={"max_output_tokens": 100})}
    work = stage(
        tools=TOOLS, transitions={"work": {}, "end": {"condition": "dead_end"}}, context={"hide": ["secret"]}, **keys
    )
    runs.agent(region("secret", seed={"literal": "hush"}), work, stage("end"))
    await runs.spawn("Again.", says("Half", ending="cut_off"), ASK, WRITE, "Done.", allow=("write_file",), max_depth=1)
    await runs.question()
    await runs.restart()
    await runs.answer("Go.")
    record = (await runs.wait()).record
    before, after = runs.requests[2:4]
    assert [b.content for b in after.blocks[: len(before.blocks)]] == [b.content for b in before.blocks]
    assert after.body["max_tokens"] == 64_000 and "hush" not in after.text
    assert runs.path() == ["work", "work", "end"] and (record.flags.max_iterations_hit, record.max_child_depth) == (
        1,
        1,
    )


async def test_a_restart_runs_no_seed_again(runs):
    (runs.work / "notes.md").write_text("As it was.")
    runs.agent(region("notes", seed={"files": ["notes.md"]}), stage(tools=TOOLS))
    await runs.spawn(ASK, "Done.")
    await runs.question()
    (runs.work / "notes.md").write_text("As it is.")
    await runs.restart()
    await runs.answer("Go.")
    await runs.wait()
    assert "As it was." in runs.requests[1].text and "As it is." not in runs.requests[1].text


async def test_a_request_in_flight_is_sent_again_after_a_restart(runs):
    await runs.spawn(says("Never.", hold=Gate()), "Done.")
    await runs.model.has_seen(1)
    await runs.restart()
    assert (await runs.wait()).record.iteration == 1 and runs.requests[0].raw == runs.requests[1].raw


@pytest.mark.one_machine
async def test_a_run_whose_owner_lives_is_neither_adopted_nor_steered_but_can_be_taken_by_force(runs):
    run = await runs.spawn(held(WRITE, gate := Gate()), yolo=True)
    await runs.model.has_seen(1)
    async with Runtime(runs.home, environ=runs.env) as other:
        await other.recover()
        with pytest.raises(LeviathError, match="being driven by process"):
            await other.pause(run)
    await cancel_on_disk(runs.home, runs.env, run, force=True)
    gate.release()
    await runs.wait("cancelled")
    assert not list(runs.work.iterdir()) and len(runs.requests) == 1


@pytest.mark.parametrize("seed", range(3))
async def test_steering_a_tree_at_random_moments_loses_and_repeats_nothing(runs, monkeypatch, seed):
    monkeypatch.setattr(engine, "PARKED_SECS", 0)  # so that whatever waits is reloaded from its journal
    fanning(runs, max_workers=3)

    def reply(seen):
        if "Work item" not in seen.system:
            return split(6)
        line = f"{seen.system.partition('Work item id: ')[2][0]}-{len(seen.results)}\n"
        write = calls("write_file", path="log", content=line, append=True)
        return says("", calls=write.calls, delay=0.01) if len(seen.results) < 3 else "Done."

    runs.model.script, dice, runtime = reply, random.Random(seed), runs.runtime
    run = (await runtime.spawn(SpawnRequest("fanner", str(runs.work), "Do it.", yolo=True))).run_id

    async def steer(act):
        await asyncio.sleep(dice.random() / 100)
        await act(run)

    for _ in range(10):
        acts = [dice.choice([runtime.pause, runtime.cancel, runtime.resume, runtime.resume]) for _ in range(3)]
        outcomes = await asyncio.gather(*map(steer, acts), return_exceptions=True)
        assert all(outcome is None or isinstance(outcome, LeviathError) for outcome in outcomes), outcomes
    await asyncio.gather(runtime.resume(run), return_exceptions=True)
    record = (await runs.wait(run=run)).record
    lines = (runs.work / "log").read_text().split()
    assert len(lines) == len(set(lines)) and "6 succeeded" in runs.text("conversation", run)
    assert len(record.children) == 6 and all(each.status in FINISHED for each in await runtime.runs())
