"""What those who watch, read and submit runs get from a cluster."""

import asyncio
import hmac
import json
from contextlib import AsyncExitStack, closing, contextmanager

import psycopg
import pytest
from aiohttp import WSCloseCode
from support.api import frames
from support.model import Gate, calls, says
from support.runs import stage
from support.site import serving

import leviath
from leviath.errors import LeviathError
from leviath.runs.history import History
from leviath.runs.host import Delta, Line, Preparing
from leviath.runs.records import SpawnRequest
from leviath.runs.runtime import Runtime
from leviath.store import postgres_journal
from leviath.testing.replay import replay

pytestmark = pytest.mark.parametrize("runs", ["cluster"], indirect=True)

ASK = calls("ask_user_text", prompt="Well?")


async def first(updates, kind):
    async for update in updates:
        if isinstance(update, kind):
            return update
    raise AssertionError(f"no {kind.__name__} came")


async def test_a_reply_reaches_a_watcher_as_it_arrives_however_long_it_is(runs):
    runs.agent(stage(tools=["ask_user_text"]))
    words = "\x01é" * 3000
    updates = runs.runtime.watch(await runs.spawn(ASK, says(words, hold=(gate := Gate()))))
    await first(updates, Line)
    await runs.answer("Go.")
    await runs.model.has_seen(2)
    gate.release()
    pieces = [update async for update in updates if isinstance(update, Delta)]
    assert "".join(piece.text for piece in pieces) == words
    assert all(words.startswith(piece.text, piece.start) for piece in pieces)


async def test_watchers_outlast_an_outage_of_postgres_and_requests_get_503(api, runs, servers, monkeypatch):
    role = runs.table["queue"]

    @contextmanager
    def locked_out():
        with psycopg.connect(servers.postgres, autocommit=True) as admin:
            admin.execute(f"alter role {role} nologin")
            admin.execute("select pg_terminate_backend(pid, 5000) from pg_stat_activity where usename = %s", (role,))
            try:
                yield
            finally:
                admin.execute(f"alter role {role} login")

    await runs.stop()
    with psycopg.connect(servers.postgres, autocommit=True) as admin:
        admin.execute(f"create role {role} login superuser password 'word'")
    runs.table["postgres"] += f"&user={role}&password=word"
    runs.configure()
    monkeypatch.setattr(postgres_journal, "PATIENCE_SECS", 0.3)
    await runs.start(workers=0)
    await api.start()
    updates = runs.runtime.watch(run := await runs.spawn("Done."))
    await anext(updates)
    async with api.socket() as socket:
        with locked_out():
            assert "cannot use PostgreSQL" in (await first(updates, Preparing)).text
            assert [await api.status("GET", path) for path in ("/api/runs", f"/api/agents/{run}")] == [503, 503]
        await runs.start_worker("late")
        assert [update async for update in updates][-1].record.status == "complete"
        assert (await frames(socket, "agent_completed"))[-1]["run_id"] == run


async def test_a_websocket_is_closed_when_the_home_leaves_its_cluster(api, runs):
    async with api.socket() as socket:
        runs.home.config_file.write_text(runs.model.config())
        assert (await socket.receive(timeout=20)).data == WSCloseCode.TRY_AGAIN_LATER
    runs.configure()


async def test_only_a_refusal_that_no_caller_hears_goes_to_the_webhook(runs):
    runs.configure(tables="[security]\nallow_local_network = true")
    async with serving(hook={"status": 204}) as site:
        request = {"workdir": "nowhere", "callback_url": f"{site.url}/hook", "callback_secret": "s"}
        with pytest.raises(LeviathError, match="not a directory"):
            await runs.spawn(**request)
        await runs.stop_workers()
        run = await runs.spawn(**request, metadata={"job": "7"})
        await runs.start_worker("late")
        [(post, body)] = await runs.until(lambda: asyncio.sleep(0, site.seen), "the webhook")
    told = json.loads(body)
    assert (told["run_id"], told["status"], told["metadata"]) == (run, "error", {"job": "7"})
    assert post.headers["X-Leviath-Signature"] == f"sha256={hmac.digest(b's', body, 'sha256').hex()}"
    await runs.runtime.delete(run)


async def test_python_picks_a_queue_and_health_names_it_while_no_worker_serves_it(runs):
    queue = f"{runs.table['queue']}-own"
    runs.script("Done.")
    agent = leviath.Agent("probe", host=runs.runtime, workdir=runs.work, queue=queue)
    running = asyncio.create_task(agent.run_async("Do it."))
    await runs.until(runs.runtime.runs, "the run")
    assert (await runs.runtime.health())["unserved_queues"] == [queue]
    await runs.start_worker("own", queue=queue)
    assert (await running).text == "Done."
    assert (await runs.runtime.health())["unserved_queues"] == []


async def test_a_run_of_the_homes_own_store_is_read_by_its_id(runs):
    runs.script("Here.")
    async with Runtime(runs.home, environ=runs.env) as here:
        await here.wait(run := (await here.spawn(SpawnRequest("probe", str(runs.work), "Do it."))).run_id)
    with closing(History(runs.home, run)) as history:
        assert history.result(run).text == "Here."
    with pytest.raises(LeviathError, match="there is no run"):
        History(runs.home, "absent")


async def test_a_run_that_has_not_started_is_neither_forked_nor_replayed(runs):
    await runs.stop_workers()
    run = await runs.spawn()
    for attempt in (runs.runtime.fork(run), replay(runs.home, run)):
        with pytest.raises(LeviathError, match="no worker has started"):
            await attempt
    await runs.runtime.cancel(run)
    await runs.runtime.delete(run)


async def test_a_worker_traces_the_first_run_after_telemetry_is_switched_on(runs, capfd):
    runs.configure(tables='[observability]\nenabled = true\nexporter = "stdout"')
    await runs.run("Done.")
    await runs.stop_workers()
    assert "agent.inference" in "".join(capfd.readouterr())


async def test_requests_and_websockets_share_connections_to_postgres(api, runs):
    run = await api.run("Done.")
    async with AsyncExitStack() as stack:
        for _ in range(8):
            await stack.enter_async_context(api.socket(f"/ws/agents/{run}"))
        with runs.history() as history:
            assert history.stored.value("select count(*) from pg_stat_activity where application_name = 'leviath'") < 8
