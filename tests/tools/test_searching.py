import os
import subprocess

import pytest
from support.guarded import Guarded, put
from support.model import calls
from support.runs import runs, stage

from leviath.tools.search_child import MAX_LINE_CHARS, MAX_RESULTS

__all__ = ["runs"]

NONE = "No matches outside what .gitignore excludes."


@pytest.fixture
def it(tmp_path):
    it = Guarded(tmp_path)
    put(it.work / "a.py", "\ufeffcat\r\nCat\r\ndog\r\n")
    put(it.work / "src/b.ts", b"caf\xe9 cat")
    put(it.work / "src/deep/c.py", "dog\n")
    put(it.work / "src/cat.bin", b"cat\0")
    return it


@pytest.mark.parametrize(
    ("arguments", "found"),
    [
        ({"pattern": "cat"}, "a.py:1:cat\nsrc/b.ts:1:caf\ufffd cat"),
        ({"pattern": "^cat$", "ignore_case": True}, "a.py:1:cat\na.py:2:Cat"),
        ({"pattern": "dog", "path": "src"}, "src/deep/c.py:1:dog"),
        ({"pattern": "", "glob": "*.py", "count": True}, "a.py:3\nsrc/deep/c.py:1"),
        ({"pattern": "bird", "path": "a.py"}, NONE),
        ({"pattern": "("}, "[error] The pattern is not valid: missing ), unterminated subpattern at position 0"),
        ({"pattern": "a", "path": "gone"}, "[error] gone: No such file or directory"),
    ],
)
async def test_grep(it, arguments, found):
    assert await it.text("grep", **arguments) == found


@pytest.mark.parametrize(
    ("arguments", "found"),
    [
        ({"pattern": "*.{py,ts}"}, "a.py\nsrc/b.ts\nsrc/deep/c.py"),
        ({"pattern": "./src/*"}, "src/b.ts\nsrc/cat.bin"),
        ({"pattern": "deep/**", "path": "src"}, "src/deep/c.py"),
        ({"pattern": "{a,b}" * 30}, "[error] The pattern is not valid: its braces give more than 64 alternatives"),
    ],
)
async def test_glob(it, arguments, found):
    assert await it.text("glob", **arguments) == found


def test_searching_needs_no_approval(it):
    assert it.verdict("grep", pattern="a") == it.verdict("glob", pattern="a") == "allow"


async def test_what_git_ignores_is_left_out_unless_asked_for(it):
    put(it.work / ".gitignore", "*.log\r\n!keep.log\n/top\nbuild/\n!\nbad\\\n")
    put(it.work / "src/.gitignore", "!own.log\n*.ts\n[]a-z]x[0-9]\n\\#y?  \n**/in/**\n")
    for name in ("bx1", "bxx", "#y1", "y1", "deep/in/z"):
        put(it.work / "src" / name)
    for name in ("x.log", "keep.log", "top", "src/top", "src/own.log", "src/y.log", "build/keep.log", "build/in/z"):
        put(it.work / name)

    def git(*words):
        return subprocess.check_output(["git", *words], cwd=it.work, env=it.environ, text=True).split()

    git("init", "-q")
    assert sorted((await it.text("glob", pattern="*")).split()) == git("ls-files", "-o", "--exclude-standard")
    assert sorted((await it.text("glob", pattern="*", ignored=True)).split()) == git("ls-files", "-o")
    assert await it.text("glob", pattern="*.log", path="src") == "src/own.log"
    assert await it.text("glob", pattern="*", path="build") == "build/keep.log\nbuild/in/z"


async def test_a_search_stays_in_the_workdir(it):
    put(it.root / "out/secret", "dog")
    for name, target in {"file": "../out/secret", "folder": "../out", "loop": "loop", "near": "a.py"}.items():
        (it.work / name).symlink_to(target)
    os.mkfifo(it.work / "pipe")
    assert await it.text("grep", pattern="dog") == "a.py:3:dog\nnear:3:dog\nsrc/deep/c.py:1:dog"
    assert "outside the workdir" in await it.text("grep", pattern="dog", path="folder")
    assert await it.text("glob", pattern="../out/*") == NONE


async def test_the_data_root_is_passed_over(tmp_path):
    it = Guarded(tmp_path, "# dog", workdir="home")
    put(it.work / "a", "dog")
    assert await it.text("grep", pattern="dog") == "a:1:dog"


async def test_a_read_path_opens_only_what_it_matches(tmp_path):
    allowed = '["regex:.*/out(/[a-z]+[.]md)?"]'.replace(".*", str(tmp_path))
    it = Guarded(tmp_path, f"[security]\nread_paths = {allowed}", f"[read_paths]\nallow = {allowed}")
    for name in ("a.md", "b.txt"):
        put(tmp_path / "out" / name, "dog")
    assert await it.text("grep", pattern="dog", path="../out") == f"{tmp_path}/out/a.md:1:dog"


async def test_output_is_capped_and_lines_are_numbered_through_a_large_file(it):
    put(it.work / "big", "filler\n" * 200_000 + "x" * 5000 + "bird" + "x" * 5000 + "\nbird" * MAX_RESULTS)
    first, *rest, notice = (await it.text("grep", pattern="bird")).split("\n")
    assert first.startswith("big:200001:...x") and "bird" in first and len(first) < MAX_LINE_CHARS + 20
    assert rest[-1] == f"big:{200_000 + MAX_RESULTS}:bird" and notice.startswith("[truncated]")


async def test_a_pattern_that_never_ends_is_stopped_with_what_it_found(tmp_path):
    it = Guarded(tmp_path, "[limits]\nscript_shell_timeout_secs = 1")
    put(it.work / "a", f"aa\n{'a' * 80}!")
    assert (await it.text("grep", pattern="^(a+)+$")).startswith("a:1:aa\n[timed out]")


async def test_a_users_own_grep_wins_and_is_not_trusted_as_the_built_in_is(runs):
    runs.agent(stage(tools=["grep", "glob"]), files={"tools/grep.rhai": '// @tool grep\n"mine"'})
    await runs.spawn(calls("glob", pattern="*"), calls("grep"), "Done.")
    assert (await runs.answer(approved=True)).tool_name == "grep"
    await runs.wait()
    assert runs.results() == [NONE, "mine"]
