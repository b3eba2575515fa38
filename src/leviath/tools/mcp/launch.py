"""From a server's entry to what it is started with: its variables filled in, and its secrets known."""

import os
import re
from collections.abc import Mapping
from urllib.parse import parse_qsl, urlsplit

from msgspec.structs import replace

from leviath.config.model import Config
from leviath.errors import LeviathError
from leviath.guard.environment import is_secret
from leviath.settings import McpServer

VARIABLE = re.compile(r"\$\{(\w+)\}")

_INHERITED = (
    *("PATH", "HOME", "SHELL", "USER", "LOGNAME", "TMPDIR", "TEMP", "TMP"),
    *("LANG", "LANGUAGE", "TERM", "TZ", "COLORTERM", "NO_COLOR"),
)
_PORTS = {"http": 80, "https": 443}


def transport(server: McpServer) -> str:
    return server.transport or ("stdio" if server.command else "http")


def anchored(server: McpServer, directory: str | os.PathLike[str]) -> McpServer:
    """A blueprint's server, with each `./word` of its command line that names a file of the blueprint made absolute."""

    def anchor(word: str) -> str:
        path = os.path.abspath(os.path.join(directory, word))
        return path if word.startswith("./") and os.path.isfile(path) else word

    return replace(server, command=server.command and anchor(server.command), args=tuple(map(anchor, server.args)))


def expanded(server: McpServer, config: Config, environ: Mapping[str, str]) -> McpServer:
    """The entry with every `${VAR}` replaced, and with `env` as the whole environment of its process."""
    variables = config.variables(environ)
    allowed = {name.upper() for name in config.security.allow_env_vars}

    def value_of(reference: re.Match[str]) -> str:
        name = reference[1]
        if is_secret(name) and name.upper() not in allowed:
            remedy = f'add "{name}" to allow_env_vars under [security] in config.toml'
            raise LeviathError(f"MCP server '{server.name}' may not read ${{{name}}}, which looks secret; {remedy}")
        if name not in variables:
            remedy = "export it, and restart the daemon if one is running"
            raise LeviathError(f"MCP server '{server.name}' needs ${{{name}}}, which is not set; {remedy}")
        return variables[name]

    def filled(table: dict[str, str]) -> dict[str, str]:
        return {name: VARIABLE.sub(value_of, value) for name, value in table.items()}

    if transport(server) == "stdio":
        return replace(server, env={name: environ[name] for name in _INHERITED if name in environ} | filled(server.env))
    check_url(server)
    headers = {name: value.strip() for name, value in filled(server.headers).items()}
    for name, value in headers.items():
        if not re.fullmatch(r"[\w!#$%&'*+.^`|~-]+", name, re.ASCII) or not (value.isascii() and value.isprintable()):
            raise LeviathError(f"MCP server '{server.name}' has a header {name!r} that is not one line of ASCII")
    return replace(server, headers=headers)


def secrets_of(server: McpServer, config: Config, environ: Mapping[str, str]) -> set[str]:
    """What must stay out of messages about a server, given its expanded entry."""
    named = config.variables(environ).items() | server.env.items()
    query = (server.url or "").partition("?")[2]
    return {
        *(value for name, value in named if is_secret(name)),
        *(value.rpartition(" ")[2] for value in server.headers.values()),
        *(value for _, value in parse_qsl(query)),
        *re.findall(r"//[^/@:]*:([^/]*)@", server.url or ""),
        query,
    }


def origin(url: str) -> tuple[str, str | None, int | None]:
    """Scheme, host and port. A malformed address has no host."""
    try:
        parts = urlsplit(url)
        return parts.scheme, parts.hostname, parts.port or _PORTS.get(parts.scheme)
    except ValueError:
        return "", None, None


def check_url(server: McpServer) -> None:
    scheme, host, _ = origin(server.url or "")
    if transport(server) == "http" and not (host and scheme in _PORTS):
        raise LeviathError(f"MCP server '{server.name}' needs a url like https://host/path")


def is_in_the_clear(url: str) -> bool:
    """Whether what is sent there leaves this machine unencrypted."""
    scheme, host, _ = origin(url)
    return scheme == "http" and not re.fullmatch(r"localhost|::1|127(\.\d+){3}", host or "")
