"""The servers in config.toml: finding, showing, adding and removing them."""

import time
from collections.abc import Callable, Mapping

from leviath.config.edit import add_mcp_server, edit_config
from leviath.config.load import load_config
from leviath.config.model import Config
from leviath.errors import LeviathError, did_you_mean
from leviath.paths import Home
from leviath.safe_text import public_url
from leviath.settings import McpServer
from leviath.tools.mcp import logins
from leviath.tools.mcp.launch import check_url, expanded, origin, transport


def named(config: Config, name: str) -> McpServer:
    servers = {server.name: server for server in config.mcp_servers}
    if name not in servers:
        raise LeviathError(f"there is no MCP server named '{name}'{did_you_mean(name, servers)}; see `lev mcp list`")
    return servers[name]


def summary(home: Home, server: McpServer) -> dict[str, str]:
    """Holds no secret: arguments, values and the address's query are left out."""
    kind = transport(server)
    endpoint, auth = (server.command, "n/a") if kind == "stdio" else (public_url(server.url or ""), _auth(home, server))
    return {"kind": "mcp_server", "name": server.name, "transport": kind, "endpoint": endpoint or "", "auth": auth}


def add(home: Home, environ: Mapping[str, str], server: McpServer) -> None:
    if fault := server.fault():
        raise LeviathError(f"cannot add MCP server '{server.name}': {fault}")
    check_url(server)
    if any(server.name == other.name for other in load_config(home, environ).mcp_servers):
        raise LeviathError(f"an MCP server named '{server.name}' already exists; remove it or choose another name")
    with edit_config(home) as document:
        add_mcp_server(document, server)


def remove(home: Home, environ: Mapping[str, str], name: str) -> None:
    named(load_config(home, environ), name)
    with edit_config(home) as document:
        entries = document["mcp_servers"]
        del entries[[entry["name"] for entry in entries].index(name)]
        if not entries:
            del document["mcp_servers"]  # or `mcp_servers = []` would clash with a table that is added by hand
    logins.forget(home, name)


async def log_in(
    home: Home, environ: Mapping[str, str], config: Config, server: McpServer, show: Callable[[str], None]
) -> bool:
    """False if the server asks for no login. `show` is given the page to visit."""
    server = expanded(server, config, environ)
    if transport(server) == "stdio":
        raise LeviathError(f"'{server.name}' is a stdio server, and only HTTP servers have logins")
    from leviath.tools.mcp import oauth

    return await oauth.log_in(home, server, config, show)


def _auth(home: Home, server: McpServer) -> str:
    login = logins.load(home, server.name)
    if login is None or origin(login.resource) != origin(server.url or ""):
        return "header" if any(name.lower() == "authorization" for name in server.headers) else "none"
    lapsed = login.expires_at and login.expires_at <= time.time() and not login.refresh_token
    return "expired" if lapsed else "authenticated"
