"""Input past a limit of docs/limits.md is refused with its cause. Limits of one package are tested with it."""

import json
import os
import subprocess

import pytest
from support.lev import stage
from support.model import Answer, calls

from leviath.errors import LeviathError
from leviath.rhai.parser import parse
from leviath.runs import attachments, output_spec
from leviath.runs.records import OutputRequest, SpawnRequest
from leviath.runs.spawning import check_request
from leviath.scripts.check import problem
from leviath.tomlfile import read_script
from leviath.tools.arguments import violations

MIB = 1 << 20


def sparse(path, size):
    path.parent.mkdir(exist_ok=True)
    path.touch()
    os.truncate(path, size)
    return path


def nested(depth):
    return '{"items":' * depth + "{}" + "}" * depth


@pytest.mark.parametrize(
    ("file", "words", "complaint"),
    [
        ("home/.leviath/tools/a.rhai", ["tools"], "limit of 1 MiB"),
        ("home/.leviath/tools/a.py", ["tools"], "limit of 1 MiB"),
        ("work/.env", ["models", "list"], ".env is skipped: it is larger than the limit of 4 MiB"),
    ],
)
def test_a_huge_file_is_skipped(lev, file, words, complaint):
    sparse(lev.root / file, 64 * MIB)
    assert complaint in lev(*words).stderr


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_a_script_s_lines_may_end_in_any_way(tmp_path, ending):
    (file := tmp_path / "a.rhai").write_bytes(f"\ufeff// a comment{ending}fn check() {{}}".encode())
    assert problem(read_script(file), file.name, "check", 0) is None


@pytest.mark.parametrize(("piece", "most", "complaint"), [("|| 1;", 2000, "2,000 functions"), (" ", MIB, "1 MiB")])
def test_a_script_has_a_size(piece, most, complaint):
    parse(piece * most, "a.rhai")
    with pytest.raises(LeviathError, match=complaint):
        parse(piece * (most + 1), "a.rhai")


@pytest.mark.parametrize(
    ("setting", "complaint"),
    [
        ({"allow": ("shell",) * 1001}, "1,000 tools"),
        ({"metadata": {"key": "x" * MIB}}, "1 MiB"),
        ({"output": OutputRequest(schema={"description": "x" * MIB})}, "1 MiB"),
        ({"output": OutputRequest(schema=json.loads(nested(201)))}, "limit of 200"),
    ],
)
def test_a_run_s_settings_have_a_size(setting, complaint):
    check_request(SpawnRequest("a", "/", "x" * MIB, output=OutputRequest(schema=json.loads(nested(200)))), "/")
    with pytest.raises(LeviathError, match=complaint):
        check_request(SpawnRequest("a", "/", **setting), "/")


def test_refusals_of_run(lev):
    run = ("run", lev.blueprint, "--task", "x")
    assert "is not JSON" in lev.refusal(*run, "--output-schema", '{"maximum": NaN}')
    assert "deep" in lev.refusal(*run, "--output-schema", nested(980))
    files = [f"--attach={sparse(lev.work / str(n), attachments.MAX_TOTAL_BYTES // 8)}" for n in range(9)]
    assert "256 MiB" in lev.refusal(*run, *files)


def test_a_huge_answer_is_not_parsed():
    assert "too long to check" in output_spec.format_problem("yaml", "- a\n" * MIB)


@pytest.mark.parametrize(("count", "ending"), [(10, "and 7 more"), (100_000, 'not of type "string"')])
def test_of_large_arguments_only_the_first_fault_is_sought(count, ending):
    assert violations({"properties": {"a": {"items": {"type": "string"}}}}, {"a": [1] * count}).endswith(ending)


def test_a_reply_holds_so_many_paths_and_calls(lev):
    lev.agent(stage(tools=["read_files"]))
    run = lev.spawn(calls("read_files", paths=["a"] * 1001), Answer(calls=[("read_files", {})] * 10_001))
    assert "more than 10,000 tool calls" in lev.wait(run, "error")["error"]
    assert "<= 1000" in lev.model.requests[1].results[0]


def test_an_editor_s_message_has_a_size(lev):
    process = lev.start("agent-client", stdin=subprocess.PIPE)
    _, stderr = process.communicate("x" * 65 * MIB)
    assert stderr == "error: the editor sent a message of over 64 MiB: send less\n"
