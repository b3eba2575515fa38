import asyncio
import json

import pytest
from support.guarded import put
from support.model import calls
from support.runs import region, stage

from leviath.errors import LeviathError
from leviath.runs import events as e
from leviath.tools.seeds import MAX_SEED_BYTES

TWO_STAGES = stage("one") + stage("two")


@pytest.fixture(autouse=True)
def files(runs):
    for name, text in {"a.md": "A", "d/b.md": "B", "../outside": "OUT", "bad.rhai": 'throw "FAULT"'}.items():
        put(runs.work / name, text)


def agent(runs, seed, *more, **keys):
    own = {"own.md": "OWN", "s.rhai": "`in ${input.workdir}`"}
    return runs.agent(region("r", seed=seed, **keys), *more or [stage()], files=own)


def call(name, **args):
    return {"name": name, "args": args}


def refreshed(*tools):
    return {"tools": tools, "refresh": "each_stage"}


@pytest.mark.parametrize(
    ("seed", "text"),
    [
        ({"literal": "L"}, "L"),
        ({"glob": "**/*.md"}, "--- WORK/a.md ---\nA\n\n--- WORK/d/b.md ---\nB"),
        ({"glob": "blueprint:*.md"}, "--- AGENT/own.md ---\nOWN"),
        ({"files": ["none", "./a.md"]}, "--- WORK/a.md ---\nA"),
        ({"rhai": "blueprint:s.rhai"}, "in WORK"),
        ({"command": "cat a.md; echo err >&2"}, "A\nerr\n"),
        ({"tools": ["nothing", call("read_file", path="a.md")]}, "--- read_file ---\nA"),
        ({"tools": [call("context_read", region="task")]}, "--- context_read ---\nDo it."),
    ],
)
async def test_each_form(runs, seed, text):
    directory = agent(runs, seed)
    await runs.run("Done.")
    assert runs.text("r") == text.replace("WORK", str(runs.work)).replace("AGENT", str(directory))


@pytest.mark.parametrize(
    ("seed", "why"),
    [
        ({"glob": "*.none"}, "no file matches"),
        ({"files": ["none"]}, "No such file"),
        ({"command": "false"}, "exited with 1"),
        ({"command": "touch made"}, "not a safe command"),
        ({"command": "cat ../outside"}, "outside the workdir"),
        ({"tool": "read_file"}, "required property"),
        ({"tools": [call("shell", command="ls")]}, "cannot ask"),
        ({"tools": [call("todo_add", region="task", item="x")]}, "not a checklist"),
        ({"tools": [call("submit_output", content="x")]}, "cannot call this tool"),
    ],
)
async def test_a_failed_seed_warns_and_refuses_the_run_if_required(runs, seed, why):
    agent(runs, seed)
    await runs.run("Done.")
    (warning,) = runs.started.warnings
    assert not runs.text("r") and why in warning and not (runs.work / "made").exists()
    agent(runs, seed, required=True, required_message="Fill {region}")
    with pytest.raises(LeviathError, match=f"Fill r.*{why}"):
        await runs.spawn()


@pytest.mark.parametrize(
    ("seed", "why"),
    [
        ({"files": ["../outside"]}, "outside the workdir"),
        ({"glob": "../out*"}, "outside the workdir"),
        ({"files": ["blueprint:../outside"]}, "outside the blueprint"),
        ({"glob": "[a"}, "not a valid glob"),
        ({"rhai": "bad.rhai"}, "FAULT"),
        ({"rhai": "none.rhai"}, "No such file"),
    ],
)
async def test_some_faults_always_refuse_the_run(runs, seed, why):
    agent(runs, seed)
    with pytest.raises(LeviathError, match=why):
        await runs.spawn()


async def test_caller_values(runs):
    runs.agent(region("r", seed="rules", required=True), region("other", seed="input"), stage(), takes_task=False)
    await runs.run("Done.", task="", inputs={"rules": "R"})
    assert runs.text("r") == "R"
    for inputs, task, why in [({}, "", "--rules"), ({"rule": "R"}, "", "did you mean"), ({}, "T", "takes no task")]:
        with pytest.raises(LeviathError, match=why):
            await runs.spawn(task=task, inputs=inputs)


async def test_commands_can_be_turned_off(runs):
    agent(runs, {"command": "echo ran"})
    await runs.run("Done.", no_seed_commands=True)
    assert not runs.text("r")
    runs.configure(tables="[security]\nallow_seed_commands = false")
    await runs.run("Done.")
    assert not runs.text("r")


async def test_a_huge_file_is_cut_with_a_warning(runs):
    agent(runs, {"files": ["big"]})
    put(runs.work / "big", "x" * (MAX_SEED_BYTES + 1))
    await runs.run("Done.")
    assert f"big was cut at {MAX_SEED_BYTES} bytes" in runs.warnings()


async def test_a_seed_learns_of_its_run_and_of_each_stage(runs):
    agent(runs, refreshed("runtime_info"), TWO_STAGES)
    await runs.run("Next.", "Done.")
    assert runs.latest in runs.requests[0].text and '"name": "one"' in runs.requests[0].text
    assert json.loads(runs.text("r").partition("\n")[2])["stage"]["name"] == "two"


async def test_a_seed_fills_a_checklist_and_the_model_sees_what_a_refresh_adds(runs):
    agent(runs, refreshed(call("todo_add", region="r", item="Test it")), TWO_STAGES, kind="checklist", required=True)
    await runs.run("Next.", "Done.")
    first, second = (request.text for request in runs.requests)
    assert "[ ] 1 Test it" in first and "[ ] 2" not in first and "[ ] 2 Test it" in second


async def test_a_refresh_whose_calls_fail_leaves_the_old_text_and_warns(runs):
    agent(runs, refreshed(call("read_file", path="a.md")), TWO_STAGES)
    await runs.run(lambda _: (runs.work / "a.md").unlink() or "Next.", "Done.")
    assert runs.text("r") == "--- read_file ---\nA" and "was not refreshed" in runs.warnings()


@pytest.mark.parametrize(
    ("answer", "questions", "made"),
    [({"approved": True}, 2, "xx"), ({"approved": True, "scope": "session"}, 1, "xx"), ({"approved": False}, 2, "")],
)
async def test_a_refresh_asks_for_what_a_spawn_cannot(runs, answer, questions, made):
    log = put(runs.work / "log", "")
    agent(runs, refreshed(call("write_file", path="log", content="x", append=True)), TWO_STAGES, stage("three"))
    await runs.spawn("Next.", "Next.", "Done.")
    await runs.wait("waiting_input", reason="tool_approval")
    await runs.restart()
    for _ in range(questions):
        assert (await runs.answer(**answer)).tool_name == "write_file"
    await runs.wait()
    assert log.read_text() == made and len(runs.events(e.Asked)) == questions


async def test_an_interrupted_refresh_is_not_made_again(runs):
    line = "echo x >> log; test $(wc -l < log) != 2 || sleep 60"
    agent(runs, refreshed(call("shell", command=line)), TWO_STAGES)
    await runs.spawn("Next.", "Done.", yolo=True)
    await runs.until(lambda: asyncio.to_thread(lambda: (runs.work / "log").read_text() == "x\nx\n"), "the refresh")
    await runs.restart()
    await runs.wait()
    assert (runs.work / "log").read_text() == "x\nx\n"


async def test_what_seeds_write_counts_towards_the_runs_limit(runs):
    runs.configure(limits="max_run_write_bytes = 10")
    four = call("write_file", path="log", content="1234", append=True)
    agent(runs, refreshed(four), TWO_STAGES, stage("three", tools=["write_file"]))
    result = await runs.run("Next.", "Next.", calls("write_file", path="b", content="123"), "Done.", yolo=True)
    assert (runs.work / "log").read_text() == "12341234" and result.record.written_bytes == 8
    assert "max_run_write_bytes" in runs.warnings() and "max_run_write_bytes" in runs.results()[0]

    agent(runs, {"tools": [four] * 3})
    await runs.run("Done.", yolo=True)
    assert "12 bytes, over [limits] max_run_write_bytes" in runs.warnings()
