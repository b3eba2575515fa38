import asyncio
import json
import os
import subprocess
import sys
from pathlib import Path

import msgspec
import pytest
from support.lev import until

from leviath.config.model import Config, Limits, Security
from leviath.errors import LeviathError
from leviath.paths import Home
from leviath.settings import McpServer
from leviath.tools.mcp import session
from leviath.tools.mcp.servers import McpServers
from leviath.tools.mcp.tool import McpTool

UNRULY = str(Path(__file__).with_name("unruly.py"))
ENVIRON = {"PATH": os.environ["PATH"], "TZ": "UTC", "COLOUR": "teal", "MY_TOKEN": "hunter2-hunter2"}
ALLOWING = Config(security=Security(allow_env_vars=("MY_TOKEN",)))


class Rig:
    def __init__(self, folder):
        self.servers, self.record = McpServers(Home(folder), ENVIRON), folder / "record"

    def server(self, *quirks, **env):
        return McpServer("my.srv", command=sys.executable, args=("-S", UNRULY, str(self.record), *quirks), env=env)

    async def names(self, *quirks):
        return [tool.spec.name for tool in await self.servers.tools(self.server(*quirks), Config())]

    async def call(self, tool, config=ALLOWING, **env):
        return (await self.servers.call(self.server(**env), config, tool, {}))[0]

    def sent(self, method):
        messages = map(json.loads, self.record.read_text().splitlines())
        return [message.get("params") for message in messages if message["method"] == method]


@pytest.fixture
async def rig(tmp_path):
    made = Rig(tmp_path)
    yield made
    await made.servers.close()


def is_gone(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout
    return state.strip()[:1] in ("", "Z")


async def gone(pid):
    await asyncio.to_thread(until, lambda: is_gone(pid), f"process {pid} to end")


async def test_every_page_is_listed_once_until_the_server_says_it_changed(rig):
    tools, _ = await asyncio.gather(*(rig.servers.tools(rig.server(), Config()) for _ in range(2)))
    assert [(t.spec.name, t.remote_name, t.read_only) for t in tools] == [
        ("my_srv__say_it", "say.it", True),
        ("my_srv__other", "other", False),
    ]
    assert msgspec.json.decode(msgspec.json.encode(tools), type=tuple[McpTool, ...]) == tools
    assert [offer["protocolVersion"] for offer in rig.sent("initialize")] == ["2025-11-25"]
    assert len(rig.sent("notifications/initialized")) == 1 and len(rig.sent("tools/list")) == 2
    await rig.call("grow")
    assert "my_srv__new" in await rig.names()


@pytest.mark.parametrize(("quirk", "count", "warning"), [("endless", 100, "100 pages"), ("future", 2, "2099-01-01")])
async def test_an_odd_server_is_used_with_a_warning(rig, caplog, quirk, count, warning):
    assert len(await rig.names(quirk)) == count and warning in caplog.text


@pytest.mark.parametrize(
    ("act", "cause"),
    [
        ("hang", "did not answer"),
        ("die", "exit code 3"),
        ("die_leaving_a_helper", "exit code 3"),
        ("long_line", "over 1 MiB"),
        ("noise", "nobody asked for"),
        ("notifications", "nobody asked for"),
        ("bad_json", "not valid JSON-RPC"),
    ],
)
async def test_a_broken_call_costs_one_error_and_is_never_sent_again(rig, monkeypatch, act, cause):
    monkeypatch.setattr("leviath.tools.mcp.stdio._GRACE_SECS", 0.3 if "die" not in act else 5)
    monkeypatch.setattr(session, "_MOST_UNASKED", 500)
    before = await rig.call("pid")
    with monkeypatch.context() as patch:
        patch.setattr(session, "REQUEST_SECS", 0.3 if act == "hang" else 60)
        result = await rig.call(act)
    assert result.startswith("[error] MCP server 'my.srv'") and cause in result
    assert int(await rig.call("pid")) != int(before)
    assert [call["name"] for call in rig.sent("tools/call")] == ["pid", act, "pid"]
    await gone(before)


async def test_a_refusal_or_a_loud_stderr_keeps_the_connection(rig):
    before = await rig.call("pid")
    assert "no such tool" in await rig.call("missing")
    assert await rig.call("loud") == "5000000"
    assert await rig.call("pid") == before


async def test_a_failure_to_start_shows_the_end_of_stderr_without_secrets(rig):
    with pytest.raises(LeviathError) as caught:
        await rig.servers.tools(rig.server("die", API_KEY="${MY_TOKEN}"), ALLOWING)
    assert str(caught.value).splitlines()[1:] == [*(f"line {n}" for n in range(12, 31)), "[redacted]"]


async def test_a_server_that_never_starts_is_given_up(rig, monkeypatch):
    monkeypatch.setattr(session, "CONNECT_SECS", 0.2)
    with pytest.raises(LeviathError, match="did not start"):
        await rig.names("hang")


async def test_a_missing_program_is_named(rig):
    result, _ = await rig.servers.call(McpServer("x", command="no-such-program"), Config(), "t", {})
    assert result.startswith("[error]") and "cannot run 'no-such-program'" in result


async def test_the_child_gets_only_the_basics_and_its_own_env(rig):
    seen = json.loads(await rig.call("env", PAINT="a ${COLOUR} door", KEY="${MY_TOKEN}"))
    assert (seen["TZ"], seen["PAINT"], seen["KEY"]) == ("UTC", "a teal door", ENVIRON["MY_TOKEN"])
    assert not seen.keys() & {"COLOUR", "MY_TOKEN"}


@pytest.mark.parametrize(("variable", "remedy"), [("MY_TOKEN", "allow_env_vars"), ("ABSENT", "not set")])
async def test_a_variable_that_cannot_be_read_is_named(rig, variable, remedy):
    result = await rig.call("pid", Config(), KEY=f"${{{variable}}}")
    assert result.startswith("[error]") and variable in result and remedy in result
    assert not rig.record.exists()


async def test_a_ping_is_answered(rig):
    assert await rig.call("ping") == str({"jsonrpc": "2.0", "id": "p", "result": {}})


async def test_calls_take_turns(rig):
    assert await asyncio.gather(*(rig.call("slow") for _ in range(3))) == ["alone"] * 3


async def test_only_identical_settings_share_a_process(rig):
    one, same, other = await asyncio.gather(rig.call("pid"), rig.call("pid"), rig.call("pid", MODE="b"))
    assert int(one) == int(same) != int(other)


async def test_a_cancelled_call_leaves_the_server_usable(rig):
    before = await rig.call("pid")
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(rig.call("slow"), 0.01)
    assert await rig.call("pid") == before


async def test_an_idle_server_is_closed_and_comes_back(rig):
    before = await rig.call("pid", Config(limits=Limits(mcp_idle_disconnect_secs=0.05)))
    await gone(before)
    assert int(await rig.call("pid")) != int(before)


async def test_closing_ends_a_call_and_all_that_the_server_started(rig):
    pids = await rig.call("pid"), await rig.call("helper")
    calls = asyncio.gather(rig.call("hang"), rig.call("pid"))
    await asyncio.to_thread(until, lambda: "hang" in rig.record.read_text())
    await rig.servers.close()
    assert all(result.startswith("[error]") for result in await calls)
    for pid in pids:
        await gone(pid)


HOST = """
import asyncio, os, sys, uvloop
from leviath.config.model import Config
from leviath.paths import Home
from leviath.settings import McpServer
from leviath.tools.mcp.servers import McpServers

async def main():
    servers, server = McpServers(Home("."), os.environ), McpServer("s", command=sys.executable, args=sys.argv[1:])
    assert "mcp" not in sys.modules
    for tool in ("pid", "helper", "hang"):
        print((await servers.call(server, Config(), tool, {}))[0], flush=True)

uvloop.run(main())
"""


def test_no_server_outlives_a_host_that_is_killed(tmp_path):
    record = tmp_path / "record"
    with subprocess.Popen([sys.executable, "-c", HOST, UNRULY, record], stdout=subprocess.PIPE, cwd=tmp_path) as host:
        try:
            pids = [int(host.stdout.readline()) for _ in range(2)]
            until(lambda: "hang" in record.read_text())
        finally:
            host.kill()
    assert until(lambda: all(map(is_gone, pids)))
