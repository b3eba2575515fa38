"""The server: what every request passes through, and listening until a signal comes."""

from __future__ import annotations

import asyncio
import hmac
import logging
import signal
import ssl
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from functools import partial

import uvloop
from aiohttp import web
from aiohttp.typedefs import Handler

from leviath.collector import calm_the_collector
from leviath.config.load import ConfigFile
from leviath.daemon.remote import Incompatible, Remote
from leviath.errors import LeviathError, Unavailable
from leviath.http import routes, sockets
from leviath.http.binding import json_response
from leviath.http.call import Options, Refusal, Site
from leviath.http.feed import Feed
from leviath.paths import Home
from leviath.runs.host import Host
from leviath.safe_text import encodable

CLOSING_SECS = 0.5
URL_BYTES = 64 * 1024  # room for as many of the longest ids as `ids` takes
_ALWAYS = {
    "Content-Security-Policy": "sandbox; default-src 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}
_CORS = {
    "Access-Control-Allow-Methods": "GET, POST, PUT, DELETE",
    "Access-Control-Allow-Headers": "Authorization, Content-Type, Range",
    "Access-Control-Expose-Headers": "Content-Disposition, Content-Range",
}
_STATUSES: dict[type[Exception], int] = {  # the first that fits
    Unavailable: 503,
    Incompatible: 502,
    FileNotFoundError: 404,
    FileExistsError: 409,
    PermissionError: 403,
    LeviathError: 400,
    OSError: 400,
}

log = logging.getLogger("leviath")


def run(home: Home, environ: Mapping[str, str], options: Options, on_ready: Callable[[str], None]) -> None:
    """Serve the daemon's runs until a signal comes. `on_ready` is given the server's address."""

    async def serve() -> None:
        stopping = asyncio.Event()
        for request in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(request, stopping.set)
        async with serving(home, environ, options, Remote(home)) as address:
            on_ready(address)
            await stopping.wait()

    calm_the_collector()
    uvloop.run(serve())


@asynccontextmanager
async def serving(home: Home, environ: Mapping[str, str], options: Options, host: Host) -> AsyncIterator[str]:
    """Gives the address that it listens at."""
    site, tls = Site(home, environ, options, ConfigFile(home, environ), host, Feed(home)), _tls(options)
    site.config_file.current()
    logging.getLogger("aiohttp.server").disabled = True  # it quotes a malformed request, which may hold the token
    runner = web.AppRunner(_application(site), access_log=None, max_line_size=URL_BYTES, shutdown_timeout=CLOSING_SECS)
    await runner.setup()
    jobs = [site.feed.run(), sockets.report_config(home, site.config_file, site.feed)]
    jobs += [sockets.report_daemon(home, site.feed)] if isinstance(host, Remote) else []
    tasks = [asyncio.create_task(job) for job in jobs]
    try:
        try:
            await web.TCPSite(runner, options.host, options.port, ssl_context=tls).start()
        except OSError as error:
            where = f"{options.host} port {options.port}"
            raise LeviathError(f"cannot listen on {where}: {error.strerror}; choose another --port or --host") from None
        name = f"[{options.host}]" if ":" in options.host else options.host
        yield f"{'https' if tls else 'http'}://{name}:{runner.addresses[0][1]}"
    finally:
        await runner.cleanup()
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        for history in [*site.spare.values()]:
            history.close()


def _tls(options: Options) -> ssl.SSLContext | None:
    if not (options.tls_cert or options.tls_key):
        return None
    if not (options.tls_cert and options.tls_key):
        raise LeviathError("TLS needs both --tls-cert and --tls-key")
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        context.load_cert_chain(options.tls_cert, options.tls_key, password="")
    except OSError as error:
        files = f"{options.tls_cert} and {options.tls_key}"
        raise LeviathError(f"cannot use {files}: {error}; give a PEM certificate and its unencrypted key") from None
    return context


def _application(site: Site) -> web.Application:
    door = _Door(site)
    application = web.Application(middlewares=[door.admit])
    application.on_response_prepare.append(door.add_headers)
    for route in (*routes.OPEN, *routes.SOCKETS, *routes.api(site.options)):
        application.router.add_route(route.method, route.path, partial(route.answer, site))
    return application


class _Door:
    def __init__(self, site: Site) -> None:
        self._site, self._in_flight = site, 0
        self._slow = {route.path for route in routes.API if route.slow}
        self._open, self._sockets = (
            {route.path.replace(":.*", "") for route in it} for it in (routes.OPEN, routes.SOCKETS)
        )

    async def add_headers(self, request: web.Request, response: web.StreamResponse) -> None:
        origin = self._site.options.cors
        shared = (
            {"Access-Control-Allow-Origin": origin, **_CORS}
            if origin in ("*", request.headers.get("Origin", ""))
            else {}
        )
        for name, value in (_ALWAYS | shared).items():
            response.headers.setdefault(name, value)

    @web.middleware
    async def admit(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        resource = request.match_info.route.resource
        path = resource.canonical if resource else None
        if request.method == "OPTIONS" and self._site.options.cors and "Origin" in request.headers:
            return web.Response(status=200)  # a browser asks this without the token
        if path not in self._open and not self._has_token(request, in_query=path in self._sockets):
            text = "Unauthorized: send the server's token as `Authorization: Bearer TOKEN`\n"
            return web.Response(status=401, text=text, headers={"WWW-Authenticate": "Bearer"})
        try:
            if not (request.raw_path.isascii() and request.raw_path.isprintable()):
                raise LeviathError("the URL must be percent-encoded")
            is_limited = path not in self._sockets and path not in self._open
            return await (self._within_limits(request, handler, path) if is_limited else handler(request))
        except Exception as error:
            return _failure(request, error)

    def _has_token(self, request: web.Request, *, in_query: bool) -> bool:
        scheme, _, bearer = request.headers.get("Authorization", "").partition(" ")
        offers = [bearer.strip()] * (scheme.lower() == "bearer") + [request.query.get("token", "")] * in_query
        token = self._site.options.token.encode(errors="surrogateescape")
        # A browser can set no other header on a WebSocket, and this keeps the token out of its URL.
        protocol = request.headers.get("Sec-WebSocket-Protocol", "").partition("bearer.")[2]
        pairs = [(offer, token) for offer in offers] + [(protocol, token.hex().encode())] * in_query
        return any(hmac.compare_digest(offer.encode(errors="surrogateescape"), right) for offer, right in pairs)

    async def _within_limits(self, request: web.Request, handler: Handler, path: str | None) -> web.StreamResponse:
        most, seconds = self._site.limit("max_concurrent_requests"), self._site.limit("request_timeout_secs")
        if 0 < most <= self._in_flight:
            raise Refusal(503, f"the server has {most} requests in hand, its limit: try again shortly")
        self._in_flight += 1
        try:
            async with asyncio.timeout(seconds if seconds and path not in self._slow else None):
                return await handler(request)
        except TimeoutError:
            raise Refusal(408, f"the request was not done in {seconds} s; what it had begun may still happen") from None
        finally:
            self._in_flight -= 1


def _failure(request: web.Request, error: Exception) -> web.Response:
    headers, message = {}, str(error)
    if isinstance(error, web.HTTPException):
        cause = "GraphQL is not supported" if request.path.endswith("/graphql") else error.reason
        status, message = error.status, f"{cause}: GET /api/openapi.json lists the routes"
        headers = {name: value for name, value in error.headers.items() if name == "Allow"}
    elif isinstance(error, Refusal):
        status = error.status
    elif not (status := next((status for kind, status in _STATUSES.items() if isinstance(error, kind)), 0)):
        log.error("%s %s failed", request.method, request.path, exc_info=error)
        status, message = 500, f"the server failed with {type(error).__name__}: see its log"
    response = json_response({"error": encodable(message)}, status)
    response.headers.update(headers)
    return response
