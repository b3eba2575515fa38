"""Logging in to a server through the browser, and keeping its token fresh. The SDK takes each step of the protocol."""

import asyncio
import socket
import time
from collections.abc import Callable
from urllib.parse import urlsplit

import httpx2
from mcp.client import oauth

from leviath.config.model import Config
from leviath.errors import LeviathError
from leviath.paths import Home
from leviath.safe_text import public_url, scrub
from leviath.settings import McpServer
from leviath.tools.mcp import logins
from leviath.tools.mcp.launch import is_in_the_clear, origin
from leviath.tools.mcp.logins import Login

_BROWSER_SECS = 300
_PROBE_SECS = 30
_EARLY_SECS = 60  # a token this close to its expiry is refreshed
_DEFAULT_SCOPES = ("openid", "profile", "email")

_steps = oauth.OAuthSteps()


async def log_in(home: Home, server: McpServer, config: Config, show: Callable[[str], None]) -> bool:
    """False if the server, whose entry is expanded, asks for no login. `show` is given the page to visit."""
    url = server.url or ""
    try:
        challenge = await _challenge(url, server.headers)
        if challenge is None:
            return False
        login = await _authorize(url, challenge, show)
    except (oauth.OAuthError, httpx2.HTTPError, httpx2.InvalidURL, ValueError, LeviathError) as error:
        cause = scrub(str(error), [url.partition("?")[2]]) or type(error).__name__
        raise LeviathError(f"cannot log in to MCP server '{server.name}' at {public_url(url)}: {cause}") from None

    def keep() -> None:
        with logins.locked(home):
            logins.save(home, server.name, login, to_keychain=config.security.credential_store == "keychain")

    await asyncio.to_thread(keep)
    return True


async def access_token(home: Home, name: str, url: str, refused: str | None) -> str | None:
    """The token to send to `url`, if one was issued for that origin. `refused` is one that the server turned down."""
    return await asyncio.to_thread(_current, home, name, url, refused)


def _current(home: Home, name: str, url: str, refused: str | None) -> str | None:
    """On a thread, where a cancelled call cannot come between spending a refresh token and saving its successor."""
    seen = logins.load(home, name)
    if seen is None or origin(seen.resource) != origin(url):
        return None
    left = seen.expires_at - time.time() if seen.expires_at else _EARLY_SECS
    if not seen.refresh_token or (left >= _EARLY_SECS and seen.access_token != refused):
        return seen.access_token
    with logins.locked(home):
        if logins.load(home, name) == seen:  # otherwise somebody else got there first
            try:
                logins.save(home, name, asyncio.run(_refresh(seen)))
            except oauth.OAuthError as error:
                if refused or left <= 0:
                    raise LeviathError(f"its login was not renewed ({error}); run `lev mcp login {name}`") from None
        login = logins.load(home, name)
    return login.access_token if login and login.resource == seen.resource else None


async def _challenge(url: str, headers: dict[str, str]) -> oauth.Challenge | None:
    ping = {"jsonrpc": "2.0", "id": 0, "method": "ping"}
    async with httpx2.AsyncClient(headers=headers, timeout=_PROBE_SECS) as client:
        client.headers["accept"] = "application/json, text/event-stream"
        response = await client.send(client.build_request("POST", url, json=ping), stream=True)
        if (moved := response.next_request) and origin(str(moved.url)) == origin(url):  # as for a trailing slash
            await response.aclose()
            response = await client.send(moved, stream=True)
        await response.aclose()
    if response.status_code not in (401, 403) and "www-authenticate" not in response.headers:
        return None
    return oauth.Challenge.from_response(httpx2.Response(401, headers=response.headers), url)


async def _authorize(url: str, challenge: oauth.Challenge, show: Callable[[str], None]) -> Login:
    if is_in_the_clear(url):
        raise LeviathError("a token would be sent unencrypted; use its https address")
    _hold_to(url, "its resource metadata", challenge.resource_metadata_url)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = f"http://127.0.0.1:{listener.getsockname()[1]}"
        settings = oauth.ServerSettings(
            redirect_uri=f"{address}/callback",
            allow_fixed_redirect_uri=True,
            assume_pkce_support=True,
            registration_params={"token_endpoint_auth_method": "none"},
        )
        context = oauth.StepContext(server_url=url, settings=settings, client_name="leviath", challenge=challenge)
        found = await _steps.discover(context)
        issuer = found.authorization_server
        for endpoint in (issuer.authorization_endpoint, issuer.token_endpoint, issuer.registration_endpoint):
            _hold_to(issuer.issuer, "an endpoint of its issuer", endpoint)
        scopes = await _steps.select_scopes(context, found) or issuer.scopes_supported or _DEFAULT_SCOPES
        try:
            client = await _steps.get_client(context, found, scopes)
        except oauth.PreRegistrationRequiredError:
            raise LeviathError("it does not register new clients; give it a token with --header instead") from None
        pending = await _steps.start_authorization(context, found, client, scopes)
        show(pending.url)
        callback = await _callback(listener, pending.state)
    return _login(await _steps.finish_authorization(context, pending, address + callback), url, client.client_id)


def _hold_to(url: str, what: str, other: str | None) -> None:
    if other and origin(other) != origin(url):
        raise LeviathError(f"{what} is on another origin, {urlsplit(other).netloc!r}")


async def _callback(listener: socket.socket, state: str) -> str:
    """The path and query that the browser comes back with. A visit without the right `state` is turned away."""
    from aiohttp import web

    arrived: asyncio.Queue[str] = asyncio.Queue()

    async def answer(request: web.BaseRequest) -> web.Response:
        if request.path != "/callback" or request.query.get("state") != state:
            return web.Response(status=400, text="This is not the login that lev is waiting for.")
        arrived.put_nowait(request.raw_path)
        return web.Response(text="You can close this tab and go back to the terminal.")

    runner = web.ServerRunner(web.Server(answer, access_log=None), shutdown_timeout=1)
    await runner.setup()
    try:
        await web.SockSite(runner, listener).start()
        return await asyncio.wait_for(arrived.get(), _BROWSER_SECS)
    except TimeoutError:
        raise LeviathError(f"the browser did not come back in {_BROWSER_SECS} s") from None
    finally:
        await runner.cleanup()


async def _refresh(login: Login) -> Login:
    tokens = oauth.Tokens(
        access_token=login.access_token,
        refresh_token=login.refresh_token,
        scopes=tuple((login.scope or "").split()),
        resource=login.resource,
        client=oauth.RegisteredClient(
            issuer=login.issuer, client_id=login.client_id, token_endpoint_auth_method="none"
        ),
        authorization_server=oauth.AuthorizationServerMetadata(
            issuer=login.issuer,
            authorization_endpoint=login.authorization_endpoint,
            token_endpoint=login.token_endpoint,
        ),
    )
    fresh = await _steps.refresh(oauth.StepContext(server_url=login.resource), tokens)
    return _login(fresh, login.resource, login.client_id)


def _login(tokens: oauth.Tokens, url: str, client_id: str) -> Login:
    issuer = tokens.authorization_server
    return Login(
        resource=tokens.resource or url,
        issuer=issuer.issuer,
        authorization_endpoint=issuer.authorization_endpoint or "",
        token_endpoint=issuer.token_endpoint,
        client_id=client_id,
        access_token=tokens.access_token,
        refresh_token=tokens.refresh_token,
        expires_at=int(tokens.expires_at or 0),
        scope=" ".join(tokens.scopes),
    )
