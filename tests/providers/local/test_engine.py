"""The life of the server process."""

import asyncio
import os
import signal
import subprocess
import sys
from contextlib import suppress
from functools import partial

import aiohttp
import pytest

from leviath.context.messages import Prompt, UserMessage
from leviath.errors import LeviathError

END_AT_ONCE = {"logit_bias": {"2": 100}}
OWNER = """
import asyncio, pathlib, sys
from leviath.providers.local.engine import LocalModels

async def main():
    models = LocalModels(pathlib.Path(sys.argv[1]), idle_secs=60, context_tokens=512, environ={})
    async with models.serving(sys.argv[2], lambda progress: None) as endpoint:
        print(endpoint.base_url, flush=True)
        await asyncio.sleep(120)

asyncio.run(main())
"""


def ignore(progress):
    pass


async def status(base_url, key=""):
    """Of a request for one token; None if nothing listens."""
    body = {"messages": [{"role": "user", "content": "hi"}], "max_tokens": 1}
    async with aiohttp.ClientSession(headers={"Authorization": f"Bearer {key}"} if key else {}) as session:
        with suppress(aiohttp.ClientConnectionError):
            async with session.post(f"{base_url}/chat/completions", json=body) as response:
                return response.status


async def until_gone(base_url):
    while await status(base_url):
        await asyncio.sleep(0.02)


def children():
    """The command line of each server that this process started, by process id."""
    table = subprocess.run(["ps", "-Aww", "-o", "pid=,ppid=,args="], capture_output=True, text=True).stdout
    rows = (row.split(None, 2) for row in table.splitlines())
    return {int(pid): args for pid, parent, args in rows if int(parent) == os.getpid() and "local.child" in args}


async def test_one_server_on_loopback_answers_only_to_its_key(engine, tiny_gguf):
    models = engine()

    async def use():
        async with models.serving(str(tiny_gguf), ignore) as endpoint:
            return endpoint

    (endpoint,) = set(await asyncio.gather(use(), use()))
    assert endpoint.base_url.startswith("http://127.0.0.1:")
    assert [await status(endpoint.base_url, key) for key in ("", "wrong", endpoint.api_key)] == [401, 401, 200]
    (command,) = children().values()
    assert endpoint.api_key not in command
    await models.close()
    assert not children()


async def test_stops_when_idle_but_not_while_in_use(engine, tiny_gguf):
    models = engine(idle_secs=0.01)
    async with models.serving(str(tiny_gguf), ignore) as endpoint:
        async with models.serving(str(tiny_gguf), ignore):
            pass
        await asyncio.sleep(0.1)
        assert await status(endpoint.base_url, endpoint.api_key) == 200
    await until_gone(endpoint.base_url)


async def test_a_call_replaces_a_server_that_died(asker, tiny_gguf):
    asker.configure("[limits]\ninference_retry_base_ms = 20")
    ask = partial(asker.ask, Prompt((), (), [UserMessage("hi")]), model=f"local/{tiny_gguf}", parameters=END_AT_ONCE)
    await ask()
    (pid,) = children()
    os.kill(pid, signal.SIGKILL)
    assert (await ask()).usage.input_tokens
    assert children().keys() - {pid}


async def test_the_server_dies_with_a_killed_parent(tmp_path, tiny_gguf):
    owner = await asyncio.create_subprocess_exec(
        sys.executable, "-c", OWNER, tmp_path, tiny_gguf, stdout=subprocess.PIPE
    )
    try:
        base_url = (await owner.stdout.readline()).decode().strip()
        assert await status(base_url) == 401
    finally:
        owner.kill()
        await owner.wait()
    await until_gone(base_url)


async def test_closing_releases_those_who_wait_for_the_start(engine, tiny_gguf):
    models = engine()
    waiting = asyncio.create_task(models.serving(str(tiny_gguf), ignore).__aenter__())
    await asyncio.sleep(0.01)
    await models.close()
    with pytest.raises(LeviathError, match="stopped before it was ready"):
        await waiting
    assert not children()


async def test_a_file_that_is_no_model_is_refused(engine, tmp_path):
    (tmp_path / "junk.gguf").write_text("junk")
    with pytest.raises(LeviathError, match=r"could not load .*junk\.gguf"):
        await engine().serving(str(tmp_path / "junk.gguf"), ignore).__aenter__()


def test_without_the_extra_the_error_gives_the_install_command(tmp_path):
    hidden = "import sys; sys.modules.update(dict.fromkeys(['xllamacpp', 'numpy', 'huggingface_hub', 'gguf']))"
    done = subprocess.run([sys.executable, "-c", hidden + OWNER, tmp_path, "default"], capture_output=True, text=True)
    assert "pip install '.[local]'" in done.stderr.splitlines()[-1]
