import asyncio
import os
import subprocess
import sys
import time

import pytest
from support.guarded import Guarded, put

from leviath.tools.shell import MAX_MODIFIED, MAX_STREAM_BYTES


@pytest.fixture
def it(tmp_path):
    return Guarded(tmp_path, environ={"PLAIN": "kept", "MY_TOKEN": "withheld"})


@pytest.mark.parametrize(
    ("command", "text"),
    [
        ("echo $PLAIN $MY_TOKEN", "kept\n"),
        ("cat", "(no output)"),
        ("echo out; echo err >&2", "out\nstderr:\nerr"),
        ("echo out; echo err >&2; exit 3", "[exit code 3]\nstdout:\nout\nstderr:\nerr"),
        ("kill -9 $$", "[exit code -1]"),
        (r"printf 'a\377'", "a\ufffd"),
    ],
)
async def test_the_result(it, command, text):
    assert await it.text("shell", command=command) == text


async def test_a_command_that_cannot_start_is_an_error(it):
    assert (await it.text("shell", command="echo \0")).startswith("[error]")
    it.work.rmdir()
    assert (await it.text("shell", command="ls")).startswith("[error]")


async def test_a_timeout_keeps_the_output(it):
    text = await it.text("shell", command="echo so far; sleep 60", timeout_secs=1)
    assert text.startswith("[timed out]") and text.endswith("stdout:\nso far")


async def test_long_output_is_cut(it):
    text = await it.text("shell", command=f"yes | head -c {MAX_STREAM_BYTES + 500}")
    assert text == "y\n" * (MAX_STREAM_BYTES // 2) + "\n[truncated] 500 more bytes were dropped."


async def test_changed_files_and_redirected_bytes_are_reported(it):
    put(it.work / "old")
    await asyncio.sleep(0.03)
    outcome = await it.run("shell", command="mkdir d .git; cd d && printf abc > a; touch ../b ../.git/c")
    assert (outcome.modified, outcome.written) == (("b", "d/a"), 3)
    assert len((await it.run("shell", command="touch $(seq 300)")).modified) == MAX_MODIFIED


@pytest.mark.parametrize("command", ["ls $(touch a)", "cat /dev/null > a", "ls | tee a", "eval 'touch a'"])
async def test_a_change_made_beside_programs_that_only_look_is_reported(it, command):
    assert (await it.run("shell", command=command)).modified == ("a",)


# The background job holds the pipe open for as long as it lives, so the end of the pipe proves its death.
LINGER = "{ echo alive; sleep 60; } > pipe & "


async def watch(it):
    def opened():
        pipe = (it.work / "pipe").open()
        assert pipe.readline() == "alive\n"
        return pipe

    return await asyncio.to_thread(opened)


async def has_ended(pipe):
    with pipe:
        return await asyncio.wait_for(asyncio.to_thread(pipe.read), 30) == ""


@pytest.mark.parametrize("ending", ["exit", "cancel"])
async def test_background_jobs_end_with_the_call(it, ending):
    os.mkfifo(it.work / "pipe")
    call = asyncio.create_task(it.run("shell", command=LINGER + "until test -e stop; do sleep 0.01; done"))
    pipe = await watch(it)
    if ending == "exit":
        put(it.work / "stop")
    else:
        call.cancel()
    await asyncio.wait([call])
    assert await has_ended(pipe)


@pytest.mark.parametrize("loop", ["asyncio", "uvloop"])
async def test_no_process_outlives_a_killed_host(it, loop):
    os.mkfifo(it.work / "pipe")
    program = f"""
import pathlib, sys, {loop}
sys.path[:0] = {sys.path!r}
from support.guarded import Guarded
{loop}.run(Guarded(pathlib.Path({str(it.root)!r})).run("shell", command={LINGER + "wait"!r}))
"""
    with subprocess.Popen([sys.executable, "-c", program], cwd=it.work, env=it.environ) as host:
        pipe = await watch(it)
        host.kill()
    assert await has_ended(pipe)


async def test_a_call_that_is_cancelled_while_it_starts_ends_with_its_background_jobs(it):
    call = asyncio.create_task(it.run("shell", command="sleep 40 & touch started; wait"))
    while not (it.work / "started").exists():  # the loop is held up, so the command gets ahead of it
        await asyncio.sleep(0)
        time.sleep(0.05)
    call.cancel()
    done, _ = await asyncio.wait([call], timeout=20)
    assert done
