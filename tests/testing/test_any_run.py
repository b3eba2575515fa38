"""Whatever a run did, it replays to the same events, can be saved as a passing case, and forks at any turn."""

import asyncio
from contextlib import closing
from tempfile import TemporaryDirectory

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.runs import Runs, region, stage

from leviath.providers.contract import ModelError
from leviath.runs.history import History
from leviath.runs.records import Answer, SpawnRequest
from leviath.runs.runtime import Runtime
from leviath.testing import cases, recording, whole_run
from leviath.testing.model import ScriptedModel, call
from leviath.testing.replay import replay

TOOLS = ["read_file", "write_file", "context_append", "submit_output", "spawn_agent", "fan_out", "ask_user_text"]
HOOKS = """
fn before_inference(ctx) { #{action: "modify", value: #{log: ctx.regions.log + "."}} }
fn after_inference(ctx) { #{action: "modify", value: ctx.response + "!"} }
"""
WORDS = st.text('ab \n"\\é', min_size=1, max_size=12)
CALLS = st.one_of(
    st.builds(lambda text: call("write_file", path="out.txt", content=text), WORDS),
    st.builds(lambda text: call("context_append", region="notes", content=text * 40), WORDS),
    st.builds(lambda text: call("submit_output", content=text), WORDS),
    st.sampled_from(
        [
            call("read_file", path="in.txt"),
            call("read_file", path=None),
            call("write_file", path="/outside", content=""),
            call("no_such_tool"),
            call("ask_user_text", prompt="Well?"),
            call("spawn_agent", blueprint="helper", task="Help.", wait=True),
        ]
    ),
)
REPLIES = st.one_of(
    st.lists(CALLS, min_size=1, max_size=3),
    st.lists(CALLS, min_size=1, max_size=3),
    st.sampled_from(["Done.", "draft", "check", "DONE", ModelError("it broke")]),
    st.builds(lambda n: call("fan_out", agent="helper", items=[{"id": f"w{i}"} for i in range(n)]), st.integers(0, 3)),
)


def install(runs, hooked):
    hooks = dict.fromkeys(("before_inference", "after_inference") if hooked else (), "hooks.rhai")
    edges = {"check": {"transform": "compact"}, "draft": {}, "mend": {"condition": "error"}}
    runs.agent(
        region("log"),
        region("notes", "compacting", max_tokens=150),
        stage("draft", TOOLS, hooks=hooks, max_revisits=1, max_iterations=4, transitions=edges),
        stage("check", TOOLS, allow_complete=True, transitions={"draft": {}}),
        stage("mend", TOOLS, transitions={}),
        files={"hooks.rhai": HOOKS},
    )
    runs.agent(stage(tools=["read_file"]), name="helper")
    (runs.work / "in.txt").write_text("Tea.")


async def check(runs, replies, hooked):
    install(runs, hooked)
    left, turn_starts = list(replies), []

    def reply(request):
        if request.task != "Do it.":
            return "Helped." if "Tea." in request.last else call("read_file", path="in.txt")
        if request.kind == "stage" and not (left and isinstance(left[0], ModelError)):
            turn_starts.append(list(left))
        return left.pop(0) if left else "DONE"

    async def ending(started):
        while (result := await runtime.result(started.run_id)).record.status in ("running", "waiting_input"):
            for question in await runtime.questions():
                await runtime.answer(
                    question.id, Answer("Yes.") if question.kind == "free_text" else Answer(approved=True)
                )
            await asyncio.sleep(0.001)
        record = result.record
        return record.status, record.error, record.iteration, record.current_stage, record.tool_calls, result.text

    async with Runtime(runs.home, environ=runs.env, models=ScriptedModel(then=reply)) as runtime:
        source = await runtime.spawn(SpawnRequest("probe", str(runs.work), "Do it."))
        end, run_ids = await ending(source), [source.run_id]
        for turn, rest in enumerate(list(turn_starts), 1):
            left[:] = rest
            fork = await runtime.fork(source.run_id, turn)
            assert await ending(fork) == end
            run_ids[1:] = [fork.run_id]
    with closing(History(runs.home)) as history:
        for run_id in run_ids:
            replayed = await replay(runs.home, run_id)
            assert replayed.difference is None
            assert replayed.events == {each: list(history.events(each)) for each in replayed.events}
            assert len(replayed.events) == 1 + len(history.result(run_id).record.children)
        (file := runs.root / "case.toml").write_text(recording.as_toml(recording.case_of(history, source.run_id)))
    assert (
        await whole_run.problems(*cases.read(file, pytest.fail), runs.home.agents / "probe/agent.leviath", [], False)
        == []
    )


async def test_a_run_that_was_capped_aborted_and_resumed_is_saved_as_one_that_never_stopped(runs):
    point = {"name": "review", "prompt": "Good?", "style": "confirm"}
    blueprint = runs.agent(stage(mode="interactive_points", interaction_points=[point]), max_cost_usd=1e-6)
    run = await runs.spawn("The plan.")
    await runs.wait("paused")
    for answer, status in (("no", "cancelled"), ("yes", "complete")):
        await runs.runtime.resume(run, max_cost_usd=5)
        await runs.answer(answer)
        await runs.wait(status)
    with closing(History(runs.home)) as history:
        case = recording.case_of(history, run)
    assert case.answers == ("yes",) and await whole_run.problems(case, blueprint / "agent.leviath", [], False) == []


@settings(max_examples=12, deadline=None, derandomize=True, database=None)
@given(st.lists(REPLIES, min_size=2, max_size=7), st.booleans())
def test_any_run_replays_and_forks_to_the_same_end(replies, hooked):
    with TemporaryDirectory() as directory, (runs := Runs(directory)).model:
        asyncio.run(check(runs, replies, hooked))
