"""Webhooks, which the daemon delivers."""

import asyncio
import hmac
import json
from contextlib import closing

import pytest
from aiohttp import web
from support.model import calls
from support.runs import stage
from support.site import serving

from leviath.daemon import webhooks
from leviath.store.sqlite import Sqlite

LOCAL = "[security]\nallow_local_network = true\n[webhook]\nbase_delay_ms = 1\nmax_retries = 2\n"


def deliveries(runs):
    return webhooks.delivering(runs.home, runs.env, runs.runtime.config)


async def deliver(runs):
    """Until nothing is owed."""

    async def is_settled():
        with closing(Sqlite(runs.home.database)) as stored:
            return not stored.owed_webhooks(1)

    async with deliveries(runs):
        await runs.until(is_settled, "the webhooks")


@pytest.mark.parametrize(("status", "posts"), [(204, 1), (404, 1), (408, 3), (429, 3), (500, 3)])
async def test_only_a_passing_failure_is_tried_again(runs, status, posts):
    runs.configure(tables=LOCAL)
    async with serving(hook={"status": status}) as site:
        await runs.run("Done.", callback_url=f"{site.url}/hook")
        await deliver(runs)
    assert len(site.seen) == posts


async def test_it_is_signed_by_a_secret_that_shows_nowhere_and_is_not_inherited(api, runs):
    runs.configure(tables=LOCAL)
    runs.agent(stage(tools=["spawn_agent"]))
    async with serving(hook={}) as site:
        steps = calls("spawn_agent", blueprint="probe", task="Child.", wait=True), "Done.", "Done.", "Done."
        run = await api.run(*steps, yolo=True, callback_url=f"{site.url}/hook", callback_secret="THE-SECRET")
        await runs.wait(run=(await runs.runtime.fork(run)).run_id)
        await deliver(runs)
    [(request, body)] = site.seen
    assert request.headers["X-Leviath-Signature"] == f"sha256={hmac.digest(b'THE-SECRET', body, 'sha256').hex()}"
    assert request.headers["X-Leviath-Delivery"] == json.loads(body)["delivery_id"] == f"agent_completed:{run}"
    assert await api.ids("q=THE-SECRET&q_in=meta,journal") == []
    assert not any(b"THE-SECRET" in file.read_bytes() for file in runs.home.runs.rglob("*") if file.is_file())


async def test_one_that_is_cut_short_is_sent_by_the_next_daemon(runs):
    runs.configure(tables=LOCAL)
    arrived = asyncio.Event()

    async def hang_once(request):
        if not arrived.is_set():
            arrived.set()
            await asyncio.Event().wait()
        return web.Response()

    async with serving(hook=hang_once) as site:
        await runs.run("Done.", callback_url=f"{site.url}/hook")
        async with deliveries(runs):
            await arrived.wait()
        await deliver(runs)
        await deliver(runs)
    assert len(site.seen) == 2


async def test_a_run_that_is_deleted_as_it_ends_is_still_told(runs, monkeypatch):
    monkeypatch.setattr(webhooks, "POLL_SECS", 600)
    runs.configure(tables=LOCAL)
    async with serving(hook={}) as site, deliveries(runs) as runs.runtime.before_deleting:
        await runs.run("Done.", callback_url=f"{site.url}/hook")
        await runs.runtime.delete(runs.latest)
        [(_, body)] = await runs.until(lambda: asyncio.sleep(0, site.seen), "the webhook")
    assert json.loads(body)["status"] == "complete"


async def test_a_local_address_is_refused_at_delivery_too(runs, caplog):
    runs.configure(tables="[webhook]\nmax_retries = 0")
    async with serving(hook={}) as site:
        await runs.run("Done.", callback_url=f"{site.url}/hook")
        await deliver(runs)
    assert site.seen == [] and "not a public address" in caplog.text
