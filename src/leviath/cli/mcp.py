"""`lev mcp`: the MCP servers in config.toml, and their logins."""

from __future__ import annotations

import os
from collections.abc import Iterable

import click

from leviath.cli.output import json_option, note, print_json, print_table, say, warn
from leviath.cli.reach import home
from leviath.config.load import load_config
from leviath.config.model import Config
from leviath.errors import LeviathError
from leviath.settings import McpServer
from leviath.tools.mcp import catalog, logins
from leviath.tools.mcp.launch import is_in_the_clear
from leviath.wording import counted, one_line


@click.group("mcp")
def command() -> None:
    """Add, test and log in to MCP servers."""


@command.command()
@click.argument("name")
@click.option("--url", help="The address of an HTTP server.")
@click.option("--command", "program", metavar="PROGRAM", help="The program of a stdio server.")
@click.option("--arg", "args", multiple=True, help="An argument of the program; repeatable.")
@click.option("--env", multiple=True, metavar="K=V", help="A variable of the program; repeatable.")
@click.option("--header", "headers", multiple=True, metavar="K=V", help="An HTTP header; repeatable.")
@click.option("--no-login", is_flag=True, help="Do not check whether the server wants a login.")
def add(
    name: str,
    url: str | None,
    program: str | None,
    args: tuple[str, ...],
    env: tuple[str, ...],
    headers: tuple[str, ...],
    no_login: bool,
) -> None:
    """Add a server to config.toml, and log in if it asks."""
    if bool(url) == bool(program):
        raise LeviathError("give either --url or --command")
    server = McpServer(name, None, program, args, _pairs("--env", env), url, _pairs("--header", headers))
    catalog.add(home(), os.environ, server)
    say(f"Added MCP server '{name}'.")
    if url and is_in_the_clear(url):
        warn("its address is plain http, which others can read; use https")
    if url and not no_login:
        try:
            _log_in(name)
        except LeviathError as error:
            warn(f"{error}. The server is saved; to try again, run `lev mcp login {name}`")


@command.command("list")
@json_option
def list_servers(as_json: bool) -> None:
    """Show the configured servers."""
    rows = [catalog.summary(home(), server) for server in _config().mcp_servers]
    if as_json:
        print_json(rows)
    elif rows:
        columns = ("name", "transport", "auth", "endpoint")
        print_table([column.upper() for column in columns], ([row[column] for column in columns] for row in rows))
    else:
        note("No MCP servers are configured. Add one with `lev mcp add`.")


@command.command()
@click.argument("name")
def remove(name: str) -> None:
    """Take a server out of config.toml, and forget its login."""
    catalog.remove(home(), os.environ, name)
    say(f"Removed MCP server '{name}'.")


@command.command()
@click.argument("name")
def login(name: str) -> None:
    """Log in to an HTTP server through the browser."""
    _log_in(name)


@command.command()
@click.argument("name")
def logout(name: str) -> None:
    """Forget a server's login."""
    say(f"Logged out of '{name}'." if logins.forget(home(), name) else f"No login is stored for '{name}'.")


@command.command()
@click.argument("name")
def test(name: str) -> None:
    """Connect to a server and list its tools."""
    import asyncio

    from leviath.tools.mcp.servers import tools_on_offer

    config = _config()
    tools = asyncio.run(tools_on_offer(home(), os.environ, catalog.named(config, name), config))
    say(f"'{name}' is connected, and offers {counted(len(tools), 'tool')}.")
    if tools:
        print_table(("TOOL", "DESCRIPTION"), ((tool.spec.name, one_line(tool.spec.description, 80)) for tool in tools))


def _config() -> Config:
    return load_config(home(), os.environ)


def _pairs(flag: str, written: Iterable[str]) -> dict[str, str]:
    pairs = [one.partition("=") for one in written]
    if not all(name and equals for name, equals, _ in pairs):
        raise LeviathError(f"write each {flag} as KEY=VALUE")
    return {name: value for name, _, value in pairs}


def _log_in(name: str) -> None:
    import asyncio

    config = _config()
    needed = asyncio.run(catalog.log_in(home(), os.environ, config, catalog.named(config, name), _open_in_browser))
    say(f"Logged in to '{name}'." if needed else f"'{name}' needs no login.")


def _open_in_browser(url: str) -> None:
    from leviath.setup.browser import open_page

    note(f"To log in, open this page:\n  {url}")
    open_page(url)
