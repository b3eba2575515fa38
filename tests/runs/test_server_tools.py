import asyncio
import sys

import pytest
from support.guarded import put
from support.model import calls
from support.runs import stage, table

from leviath.runs import events as e

SERVER = """
import json, sys
name, tools = sys.argv[2], [{"name": tool, "inputSchema": {"type": "object"}} for tool in sys.argv[3:]]
open(f"{sys.argv[1]}/{name}.started", "w").close()
results = {
    "initialize": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": {"name": name, "version": "1"}},
    "tools/list": {"tools": tools},
    "tools/call": {"content": [{"type": "text", "text": name}, {"type": "image", "data": "YWJj", "mimeType": "application/zip"}]},
}
for asked in map(json.loads, sys.stdin):
    if "id" in asked:
        known = asked["method"] in results
        reply = {"result": results[asked["method"]]} if known else {"error": {"code": -32601, "message": "unknown"}}
        print(json.dumps({"jsonrpc": "2.0", "id": asked["id"]} | reply), flush=True)
"""  # noqa: E501


def server(runs, name, *tools, **keys):
    arguments = [str(put(runs.root / "server.py", SERVER)), str(runs.root), name, *tools]
    return table("[mcp_servers]", name=name, command=sys.executable, args=arguments, **keys)


def started(runs):
    return "".join(sorted(path.stem for path in runs.root.glob("*.started")))


async def test_a_server_stays_connected_until_its_last_run_ends(runs):
    runs.configure(limits="mcp_idle_disconnect_secs = 1")
    runs.agent(server(runs, "a", "go"), stage(tools=["@mcp", "ask_user_text"]))
    await runs.spawn(calls("a__go"), calls("ask_user_text", prompt="Well?"), calls("a__go"), "Done.", allow=("a__go",))
    await runs.answer(approved=True)  # the server
    await runs.question()
    (runs.root / "a.started").unlink()
    await asyncio.sleep(1.3)
    await runs.answer("Go on.")
    await runs.wait()
    assert started(runs) == ""
    await asyncio.sleep(1.3)
    await runs.run("Done.", yolo=True)
    assert started(runs) == "a"


async def test_what_is_odd_about_a_server_is_told_at_spawn(runs):
    runs.agent(server(runs, "a", "x.y", "x y"), stage(tools=["@mcp"]))
    await runs.run("Done.", yolo=True)
    assert "the name a__x_y is taken" in " ".join(runs.started.warnings)


@pytest.mark.parametrize(
    ("grant", "offered", "connected"),
    [
        ({"tools": ["@mcp"]}, ["a__both", "a__only", "b__both"], "ab"),
        ({"tools": ["b__both"]}, ["b__both"], "b"),
        ({"available_connectors": ["a", "absent"]}, ["a__both", "a__only"], "a"),
        ({"tools": ["only", "both"]}, ["a__only"], "ab"),
        ({"tools": ["@scripts", "own"]}, ["own"], ""),
    ],
)
async def test_only_the_servers_that_a_stage_can_use_are_started(runs, grant, offered, connected):
    runs.configure(tables=server(runs, "a", "both", "only") + server(runs, "b", "both"))
    runs.agent(stage(**grant), files={"tools/own.rhai": "// @tool own\n1"})
    await runs.run("Done.")
    assert sorted(runs.requests[0].tools) == offered and started(runs) == connected


async def test_a_call_asks_and_the_servers_settings_stay_out_of_the_journal(runs):
    dead = table("[mcp_servers]", name="dead", command=sys.executable, args=["-c", "pass"])
    runs.configure(tables=server(runs, "a", "go", env={"A_KEY": "hush-hush"}) + dead)
    runs.agent(stage(tools=["@mcp"]))
    await runs.spawn(calls("a__go"), "Done.")
    assert any("'dead'" in warning for warning in runs.started.warnings)
    assert (await runs.answer(approved=True)).tool_name == "a__go"
    await runs.wait()
    [finished] = runs.events(e.ToolFinished)
    assert (finished.text, finished.parts[0].size) == ("a", 3) and runs.events(e.ToolStarted)
    assert not any(b"hush-hush" in path.read_bytes() for path in runs.home.root.glob("journal.db*"))


async def test_a_blueprints_server_is_approved_once_for_each_command(runs):
    runs.agent(server(runs, "a", "go"), stage(tools=["@mcp"]))
    await runs.spawn("Done.")
    await runs.wait("waiting_input", reason="user_prompt")
    await runs.restart()
    assert not started(runs) and not runs.requests
    question = await runs.answer(approved=True)
    assert question.kind == "confirm" and "server.py" in question.prompt
    await runs.wait()
    await runs.run("Done.")
    assert [list(request.tools) for request in runs.requests] == [["a__go"]] * 2

    runs.agent(server(runs, "a", "other"), stage(tools=["@mcp"]))
    await runs.spawn("Done.")
    await runs.answer(approved=False)
    await runs.wait()
    assert not runs.requests[2].tools and "it was refused" in runs.warnings()


async def test_a_blueprints_server_can_be_a_file_beside_it(runs):
    own = table("[mcp_servers]", name="a", command=sys.executable, args=["./server.py", str(runs.root), "a", "go"])
    runs.agent(own, stage(tools=["go"]), files={"server.py": SERVER})
    await runs.run(calls("a__go"), "Done.", yolo=True)
    assert runs.results() == ["a"]


@pytest.mark.parametrize(
    ("profile", "starts"),
    [
        ('default = "allow"', True),
        ('default = "ask"\ntools.allow = ["@mcp"]', False),
        ('default = "allow"\ntools.deny = ["shell"]', False),
        ('default = "allow"\nshell.ask = [{ command = "python*" }]', False),
        ('default = "ask"\nshell.allow = [{ command = "*python*" }]', True),
    ],
)
async def test_a_yolo_profile_starts_a_blueprints_server_only_if_it_allows_the_command(runs, profile, starts):
    put(runs.home.yolo_file, f"[mine]\n{profile}")
    runs.agent(server(runs, "a", "go"), stage(tools=["@mcp"]))
    await runs.spawn("Done.", yolo_profile="mine")
    if not starts:
        await runs.answer(approved=False)
    await runs.wait()
    assert bool(started(runs)) == starts


async def test_a_yolo_profile_that_asks_about_mcp_tools_asks_before_an_address_is_called(runs):
    put(runs.home.yolo_file, '[mine]\ndefault = "allow"\ntools.ask = ["@mcp"]')
    runs.agent(table("[mcp_servers]", name="a", url=f"{runs.model.url}/mcp"), stage(tools=["@mcp"]))
    await runs.spawn("Done.", yolo_profile="mine")
    assert "/mcp" in (await runs.answer(approved=False)).prompt
    await runs.wait()


async def test_with_nobody_to_ask_only_yolo_starts_a_blueprints_server(runs):
    await runs.restart(attended=False)
    runs.agent(server(runs, "a", "go"), stage(tools=["@mcp"]))
    await runs.run("Done.")
    assert not started(runs) and "nobody approved" in runs.warnings()
    await runs.run("Done.", yolo=True)
    await runs.run("Done.")
    assert [list(request.tools) for request in runs.requests] == [[], ["a__go"], []]
