import asyncio
from contextlib import asynccontextmanager

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer
from support.mcp_site import site

from leviath.config.model import Config, Security
from leviath.errors import LeviathError
from leviath.paths import Home
from leviath.settings import McpServer
from leviath.tools.mcp import http, session
from leviath.tools.mcp.launch import is_in_the_clear
from leviath.tools.mcp.servers import McpServers

SECRET = "hunter2-hunter2"
CONFIG = Config(security=Security(allow_env_vars=("MY_TOKEN",)))


@pytest.fixture
async def servers(tmp_path):
    made = McpServers(Home(tmp_path), {"MY_TOKEN": SECRET})
    yield made
    await made.close()


def at(url):
    return McpServer("web", url=str(url), headers={"Authorization": "Bearer ${MY_TOKEN}"})


@pytest.mark.parametrize("options", [{}, {"json_response": True}, {"stateless_http": True}, {"legacy": True}], ids=str)
async def test_a_server_made_with_the_sdk_is_listed_and_called(servers, options):
    async with site(**options) as made:
        [tool] = await servers.tools(at(made.url), CONFIG)
        assert (tool.spec.name, tool.spec.schema["required"]) == ("web__add", ["a", "b"])
        assert await servers.call(at(made.url), CONFIG, "add", {"a": 2, "b": 3}) == ("5", ())
        await servers.close()
    assert {headers["authorization"] for _, headers in made.seen} == {f"Bearer {SECRET}"}


async def test_the_session_and_version_are_echoed_and_the_session_is_deleted(servers):
    async with site() as made:
        await servers.tools(at(made.url), CONFIG)
        await servers.close()
    later = {(headers["mcp-session-id"], headers["mcp-protocol-version"]) for _, headers in made.seen[1:]}
    assert [version for _, version in later] == ["2025-11-25"] and made.seen[-1][0] == "DELETE"


@asynccontextmanager
async def serving(handler):
    app = web.Application()
    app.router.add_route("*", "/{path:.*}", handler)
    async with TestServer(app, handler_cancellation=True) as server:
        yield server


async def endless(request, content_type, start):
    response = web.StreamResponse(headers={"content-type": content_type})
    await response.prepare(request)
    await response.write(start)
    while True:
        await response.write(b"x" * 65536)
        await asyncio.sleep(0)


async def misbehave(request, act):
    match act:
        case "hang":
            await asyncio.sleep(100)
        case "drop":
            request.transport.abort()
        case "json_flood":
            await endless(request, "application/json", b'"')
        case "event_flood":
            await endless(request, "text/event-stream", b"data: ")
        case "bad_json":
            return web.Response(text="{", content_type="application/json")
        case "expired":
            return web.Response(status=404)
    return web.Response(status=500, text=f"cannot use {request.headers['authorization']}")


@pytest.mark.parametrize(
    ("act", "cause"),
    [
        ("hang", "did not answer"),
        ("drop", "disconnected"),
        ("json_flood", "over 64 MiB"),
        ("event_flood", "SSE stream failed"),
        ("bad_json", "parse JSON"),
        ("expired", "answered 404"),
        ("crash", "500: cannot use Bearer [redacted]"),
    ],
)
async def test_a_broken_call_costs_one_error_and_is_never_sent_again(servers, monkeypatch, caplog, act, cause):
    monkeypatch.setattr(http, "_LONGEST_REPLY", 2 << 20)
    monkeypatch.setattr(http, "_LONGEST_EVENT", 1 << 20)
    called = []

    async def handler(request):
        message = await request.json()
        if message["method"] == "tools/call":
            called.append(message["params"]["name"])
            if called[-1] == act:
                return await misbehave(request, act)
        result = {"protocolVersion": "2025-03-26", "content": [{"type": "text", "text": "fine"}]}
        return web.json_response({"jsonrpc": "2.0", "id": message.get("id"), "result": result})

    async with serving(handler) as server:
        entry = at(server.make_url(f"/mcp?key={SECRET}"))
        with monkeypatch.context() as patch:
            patch.setattr(session, "REQUEST_SECS", 0.5 if act == "hang" else 60)
            result, _ = await servers.call(entry, CONFIG, act, {})
        assert result.startswith("[error]") and cause in result and SECRET not in result + caplog.text
        assert await servers.call(entry, CONFIG, "good", {}) == ("fine", ())
    assert called == [act, "good"]


@pytest.mark.parametrize(("how", "cause"), [("redirect", "not followed"), ("endpoint", "another origin")])
async def test_nothing_is_sent_to_another_origin(servers, how, cause):
    async def handler(request):
        if how == "redirect":
            raise web.HTTPTemporaryRedirect(other.url)
        if request.method == "POST":
            return web.Response(status=405)
        return web.Response(text=f"event: endpoint\ndata: {other.url}\n\n", content_type="text/event-stream")

    async with site() as other, serving(handler) as server:
        with pytest.raises(LeviathError, match=cause):
            await servers.tools(at(server.make_url("/mcp")), CONFIG)
    assert other.seen == []


async def test_an_address_that_serves_nothing_is_reported(servers):
    async def handler(request):
        return web.Response(status=404, text="nope")

    async with serving(handler) as server:
        entry = at(server.make_url(f"/mcp?key={SECRET}"))
        with pytest.raises(LeviathError, match="answered 404"):
            await servers.tools(entry, CONFIG)


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        (McpServer("web", url="example/mcp"), "needs a url"),
        (McpServer("web", url="http://127.0.0.1:port/"), "needs a url"),
        (McpServer("web", url="http://127.0.0.1:0/", headers={"X": "a\r\nY: b"}), "one line of ASCII"),
    ],
)
async def test_a_malformed_entry_is_refused(servers, entry, cause):
    with pytest.raises(LeviathError, match=cause):
        await servers.tools(entry, CONFIG)


@pytest.mark.parametrize(
    ("url", "clear"),
    [("http://a.test/", True), ("http://127.0.0.1.a.test", True), ("https://a.test", False), ("http://[::1]:1", False)],
)
def test_plain_http_is_a_worry_only_off_loopback(url, clear):
    assert is_in_the_clear(url) is clear
