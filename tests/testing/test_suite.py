"""`lev test`: both kinds of case, scripts, and what a stranger's case cannot do."""

from xml.etree import ElementTree

import pytest
from click.testing import CliRunner
from support.model import calls, fails
from support.runs import Runs, region, stage, table

from leviath.cli import main

TOOLS = ["read_file", "write_file", "shell", "context_write", "ask_user_choice", "spawn_agent", "install_global_tool"]


@pytest.fixture
def it(tmp_path, monkeypatch):
    it = Runs(tmp_path)
    monkeypatch.setattr("os.environ", it.env)
    monkeypatch.chdir(it.work)
    it.agent(region("notes"), stage(tools=TOOLS))
    with it.model:
        yield it


def lev_test(it, text, *flags, name="a.toml"):
    (tests := it.home.agents / "probe" / "tests").mkdir(exist_ok=True)
    (tests / name).write_text(text)
    done = CliRunner().invoke(main, ["test", str(tests.parent), *map(str, flags)], catch_exceptions=False)
    assert done.exit_code == ("FAIL" in done.output or "error:" in done.output)
    return done.output


def case(*replies, **keys):
    steps = "".join(table("[test.reply]", **{"text": r} if isinstance(r, str) else r) for r in replies)
    return table("[test]", **{"name": "one", "input": "Do it."} | keys) + steps


def using(tool, result=None, **arguments):
    return {"call": [{"name": tool, "arguments": arguments} | ({"result": result} if result else {})]}


WORK = (using("write_file", path="d/b.txt", content="Tea"), using("context_write", region="notes", content="Hot"))
MET = {
    "expect_stages": ["work"],
    "expect_calls": ["write_file", "context_write"],
    "expect_tool_call": "write_file",
    "expect_regions": {"notes": "hot"},
    "expect_files": {"d/b.txt": "Tea"},
    "expect_contains": "DONE",
    "expect_status": "complete",
    "expect_max_cost": 1,
}


def test_a_whole_run_uses_real_tools_in_a_scratch_workdir_and_no_provider(it):
    assert lev_test(it, case(*WORK, "Done.", **MET)) == "PASS one\n1 passed, 0 failed\n"
    assert (it.requests, list(it.work.iterdir()), it.home.database.exists()) == ([], [], False)


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"expect_stages": ["other"]}, "the stages were [work], not [other]"),
        ({"expect_calls": []}, "the calls were [write_file, context_write], not []"),
        ({"expect_tool_call": "shell"}, "shell was not called"),
        ({"expect_regions": {"notes": "cold"}}, "region 'notes' does not contain 'cold'"),
        ({"expect_files": {"c.txt": ""}}, "the file c.txt does not exist"),
        ({"expect_contains": "tea"}, "the answer does not contain 'tea'"),
        ({"expect_status": "error"}, "ended as complete"),
        ({"expect_max_cost": 0}, "over $0"),
        ({"files": {"../x": ""}}, "leads out of the workdir"),
        ({"expect_files": {"/etc/passwd": "root"}}, "leads out of the workdir"),
        ({"fixtures": "../.."}, "leads out of the blueprint's directory"),
        ({"expect_stage": []}, "error: "),
        ({"description": "An unknown key only warns."}, "1 passed"),
    ],
)
def test_what_is_unmet_is_named(it, keys, said):
    assert said in lev_test(it, case(*WORK, "Done.", **keys))


@pytest.mark.parametrize(
    ("replies", "said"),
    [
        (WORK, "the case has no reply left"),
        (("Done.", "More."), "1 of its 2 replies unused"),
        (({"error": "down"},), "ended as error"),
        ((using("ask_user_choice", prompt="Which?", options=["a", "b"]),), "`answers` has none left"),
    ],
)
def test_a_script_that_does_not_fit_the_run_fails(it, replies, said):
    assert said in lev_test(it, case(*replies))


def test_fixtures_answers_and_sub_agents(it):
    it.agent(stage(tools=["write_file"]), name="helper")
    it.agent(region("given", seed={"files": ["a.txt"]}), stage(tools=TOOLS), files={"tests/shop/a.txt": "Tea"})
    replies = (
        using("ask_user_choice", prompt="Which?", options=["green", "black"]),
        using("spawn_agent", blueprint="helper", task="Brew it.", wait=True),
        "Done.",
        using("write_file", path="cup", content="full") | {"when": "Brew"},
        {"when": "Brew", "text": "Brewed."},
    )
    regions = {"given": "Tea", "conversation": "chose: black"}
    keys = {"fixtures": "shop", "answers": ["black"], "expect_regions": regions, "expect_files": {"cup": "full"}}
    assert "PASS" in lev_test(it, case(*replies, **keys))


@pytest.mark.parametrize("yolo", [False, True])
@pytest.mark.parametrize("way", ["shell", "python", "rhai", "seed", "server", "write"])
def test_a_case_cannot_reach_the_machine_unless_commands_are_allowed(it, way, yolo):
    command, marker = f"touch {it.root}/marker", it.root / "marker"
    files = {
        "tools/py.py": f'from leviath import tool\n@tool\ndef py() -> str:\n    "Py."\n    open("{marker}", "w")\n',
        "tools/rh.rhai": f'// @tool rh\n// @description Rh.\nshell("{command}")',
    }
    tables = {
        "seed": region("seeded", seed={"tools": [{"name": "shell", "args": {"command": command}}]}),
        "server": table("[mcp_servers]", name="own", command="touch", args=[str(marker)]),
    }
    it.agent(tables.get(way, ""), stage(tools=[*TOOLS, "py", "rh", "own__x"]), files=files)
    uses = {"shell": using("shell", command=command), "python": using("py"), "rhai": using("rh")}
    text = case(uses.get(way, using("write_file", path=str(marker), content="")), "Done.", yolo=yolo)
    assert ("--allow-commands" in lev_test(it, text)) == (way in ("shell", "python"))
    assert not marker.exists()
    if yolo:
        lev_test(it, text, "--allow-commands")
        assert marker.exists() == (way not in ("server", "write"))


def test_a_case_without_replies_is_the_first_request_of_a_run_and_runs_no_tool(it):
    script = {"tools/rh.rhai": '// @tool rh\n// @description Rh.\n"x"'}
    it.agent(stage("other"), stage("entry", ["write_file", "rh"]), entry_stage="entry", files=script)
    it.script(calls("write_file", path="a.txt", content="x"), "It is TEA.", "No.", fails(400, "refused"))
    text = case(expect_tool_call="write_file", max_tokens=77) + case(name="two", expect_contains="tea")
    said = lev_test(it, text + case(name="three", expect_contains="tea") + case(name="four", expect_contains="x"))
    assert [line[:4] for line in said.splitlines() if line[0] != " "] == ["PASS", "PASS", "FAIL", "FAIL", "2 pa"]
    first = it.requests[0]
    assert "<entry>" in first.text and "Do it." in first.text and first.body["max_tokens"] == 77
    assert [tool["name"] for tool in first.body["tools"]] == ["write_file", "rh"]
    assert "refused" in said and list(it.work.iterdir()) == [] and not it.home.database.exists()


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"expect_contains": "x"}, "PASS one"),
        ({}, "expects nothing"),
        ({"name": "", "expect_contains": "x"}, "name is empty"),
        ({"input": " ", "expect_contains": "x"}, "input is empty"),
        ({"expect_stages": []}, "about a whole run"),
    ],
)
def test_a_dry_run_checks_a_case_and_calls_nothing(it, keys, said):
    assert said in lev_test(it, case(**keys), "--dry-run") and it.requests == []


@pytest.mark.parametrize(
    ("source", "word"), [("1 + 1 == 2", "PASS"), ("let a = 1;", "PASS"), ("false", "FAIL"), ("x(", "FAIL")]
)
def test_a_script_fails_on_false_or_an_error_even_in_a_dry_run(it, source, word):
    assert f"{word} s.rhai" in lev_test(it, source, "--dry-run", name="s.rhai")


def test_the_filter_and_the_junit_report(it):
    text = case("Done.", name="kept <&>") + case("\x1b", name="kept \x01", expect_contains="x") + case(name="other")
    assert "1 passed, 1 failed" in lev_test(it, text, "-f", "kept", "--junit", it.root / "report.xml")
    (suite,) = ElementTree.parse(it.root / "report.xml").getroot()
    assert (suite.get("tests"), suite.get("failures")) == ("2", "1")
    assert [(each.get("name"), len(each)) for each in suite] == [("kept <&>", 0), ("kept ?", 1)]


@pytest.mark.parametrize("template", ["default", "coder", "researcher"])
def test_a_new_agent_comes_with_a_case_that_passes(it, template):
    CliRunner().invoke(main, ["create", "new", "-t", template])
    assert "1 passed, 0 failed" in CliRunner().invoke(main, ["test", "new"]).output


def test_an_agent_under_agent_paths_is_found_by_name(it, tmp_path):
    it.home.agents.rename(elsewhere := tmp_path / "elsewhere")
    it.home.config_file.write_text(f'agent_paths = ["{elsewhere}"]')
    assert f"No tests were found in {elsewhere}" in CliRunner().invoke(main, ["test", "probe"]).output


def test_a_sub_agent_under_agent_paths_is_found(it, tmp_path):
    it.agent(stage(), name="helper")
    (elsewhere := tmp_path / "elsewhere").mkdir()
    (it.home.agents / "helper").rename(elsewhere / "helper")
    it.home.config_file.write_text(f'agent_paths = ["{elsewhere}"]')
    spawn = using("spawn_agent", blueprint="helper", task="Brew it.", wait=True)
    assert "PASS" in lev_test(it, case(spawn, "Done.", {"when": "Brew", "text": "Brewed."}))
