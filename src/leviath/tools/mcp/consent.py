"""Which of the servers that blueprints bring along a person has agreed to start."""

import hashlib
import shlex
from pathlib import Path

from msgspec import json

from leviath.guard.environment import is_secret
from leviath.paths import Home
from leviath.settings import McpServer
from leviath.tools.mcp.launch import VARIABLE, transport


def describe(server: McpServer) -> str:
    """What is being agreed to. A variable can change what a command runs, so its value shows unless it is a secret."""
    if transport(server) == "stdio":
        what, label = shlex.join([server.command or "", *server.args]), "env"
        entries = [_veiled(k, v) if is_secret(k) else f"{k}={shlex.quote(v)}" for k, v in server.env.items()]
    else:
        what, label = server.url or "", "headers"
        entries = [_veiled(name, value) for name, value in server.headers.items()]
    return f"{what} ({label}: {', '.join(entries)})" if entries else what


def as_line(server: McpServer) -> str | None:
    """The shell line that would start it, unless it is an address."""
    if transport(server) != "stdio":
        return None
    variables = (f"{shlex.quote(name)}={shlex.quote(value)}" for name, value in server.env.items())
    return " ".join([*variables, shlex.join([server.command or "", *server.args])])


def _veiled(name: str, value: str) -> str:
    return " from ".join([name, *(found[0] for found in VARIABLE.finditer(value))])


def fingerprint(server: McpServer) -> str:
    return hashlib.sha256(json.encode(server, order="deterministic")).hexdigest()


def is_approved(home: Home, server: McpServer) -> bool:
    return _mark(home, server).exists()


def approve(home: Home, server: McpServer) -> None:
    mark = _mark(home, server)
    mark.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    mark.touch(mode=0o600)
    mark.write_text(f"{server.name}\n", encoding="utf-8")


def _mark(home: Home, server: McpServer) -> Path:
    return home.root / "mcp-approved" / fingerprint(server)
