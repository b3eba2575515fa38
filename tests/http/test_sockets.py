"""The WebSockets."""

import asyncio

from aiohttp import WSCloseCode
from support.api import frames
from support.model import Gate, calls, fails, says
from support.runs import stage

from leviath.http import feed

ASK = calls("ask_user_text", prompt="Which?")


def of(seen, kind, field):
    return [frame[field] for frame in seen if frame["type"] == kind]


async def test_the_shortest_run_is_told_whole_and_an_earlier_one_not_at_all(api, runs):
    runs.agent(stage("one", tools=["read_file"]), stage("two"))
    await api.run("Before.", "Before.")
    async with api.socket() as socket:
        run = await api.run(calls("read_file", path="absent"), "One.", "Two.")
        seen = await frames(socket, "agent_completed")
    assert seen[0]["type"] == "agent_spawned" and {frame["run_id"] for frame in seen} == {run}
    assert of(seen, "tool_call_started", "execution_id") == of(seen, "tool_call_finished", "execution_id") != []
    assert of(seen, "tool_call_finished", "ok") == [False] and of(seen, "stage_transition", "to") == ["two"]
    assert of(seen, "agent_status", "status")[-1] == "complete"
    lines = (await api.get(f"/api/agents/{run}/lines"))["lines"]
    assert [(it["number"], it["line"]) for it in seen if it["type"] == "log"] == [
        (it["number"], it["text"]) for it in lines
    ]


async def test_a_call_that_changes_nothing_is_told_of_before_it_ends(api, runs):
    runs.agent(stage(tools=["ask_user_text"]))
    async with api.socket() as socket:
        await api.spawn(ASK)
        seen = await frames(socket, "interaction_needed")
    assert of(seen, "tool_call_started", "tool") == ["ask_user_text"] and not of(seen, "tool_call_finished", "tool")


async def test_a_failure_carries_its_error(api):
    async with api.socket() as socket:
        await api.spawn(fails(400, "NO-GOOD"))
        assert "NO-GOOD" in (await frames(socket, "agent_completed"))[-1]["result"]


async def test_one_run_is_followed_from_its_middle_with_its_text_as_it_comes(api, runs):
    runs.agent(stage(tools=["ask_user_text"]))
    run, gate = await api.run(ASK, status="waiting_input"), Gate()
    async with api.socket(f"/ws/agents/{run}") as socket:
        await api.run("Another run.")
        runs.script(says("Streamed words.", hold=gate))
        await runs.answer("That.")
        seen = await frames(socket, "tool_call_finished")
        gate.release()
        seen += await frames(socket, "agent_completed")
    assert {frame["run_id"] for frame in seen} == {run}
    assert "".join(of(seen, "text_delta", "text")) == "Streamed words."


async def test_the_socket_of_an_unknown_run_opens(api):
    async with api.socket("/ws/agents/absent") as socket:
        assert not socket.closed


async def test_a_fork_does_not_tell_again_what_it_copied(api, runs):
    runs.agent(stage(tools=["ask_user_text"]))
    source = await api.spawn(ASK, "Done.", "Done again.")
    await runs.answer("That.")
    await runs.wait()
    async with api.socket() as socket:
        await api.json("POST", f"/api/agents/{source}/fork", {"at": 2})
        kinds = [frame["type"] for frame in await frames(socket, "agent_completed")]
    assert kinds[0] == "agent_spawned" and "interaction_needed" not in kinds


async def test_a_client_that_falls_behind_is_closed_and_the_run_goes_on(api, monkeypatch):
    monkeypatch.setattr(feed, "BACKLOG_BYTES", 10)
    async with api.socket() as socket, asyncio.timeout(20):
        await api.run("Done.")
        async for _ in socket:
            pass
        assert socket.close_code == WSCloseCode.TRY_AGAIN_LATER


async def test_a_broken_config_is_announced_and_so_is_its_repair(api, runs):
    async with api.socket() as socket:
        runs.home.config_file.write_text("not = [toml")
        assert (await frames(socket, "config_health"))[-1]["healthy"] is False
        assert (await api.get("/api/config"))["config_error"]
        runs.configure()
        assert (await frames(socket, "config_health"))[-1]["healthy"] is True


async def test_a_client_may_send_four_kibibytes_and_no_more(api):
    async with api.socket(autoping=False) as socket:
        await socket.send_bytes(b"x" * 4096)
        await socket.ping()
        assert (await socket.receive(20)).type.name == "PONG"
        await socket.send_bytes(b"x" * 4097)
        assert (await socket.receive(20)).data == 1009
