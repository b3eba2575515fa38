"""A blocking connection to the daemon. It deals in plain JSON values, so that a command needs no heavy import."""

from __future__ import annotations

import json
import os
import socket
from collections.abc import Iterator
from typing import Any

from leviath.daemon.wire import MAX_REQUEST_BYTES, Greeting, at_path, peer_is_me
from leviath.errors import LeviathError, Unavailable

TIMEOUT_VARIABLE = "LEVIATH_CONTROL_TIMEOUT_SECS"
DEFAULT_TIMEOUT_SECS = 30
SPAWN_TIMEOUT_SECS = 300  # seeds run before a spawn is answered
NEEDS_UNIX = "the daemon needs Linux or macOS: on Windows, use WSL"
NOT_A_DAEMON = "another program is listening on the daemon's socket: stop it first"


class DaemonAway(Unavailable):
    """No daemon is there, or it has just gone."""


def control_timeout(at_least: float = 0) -> float | None:
    """How long to wait for one answer."""
    text = os.environ.get(TIMEOUT_VARIABLE) or str(DEFAULT_TIMEOUT_SECS)
    if not (text.isdecimal() and len(text) < 10):
        raise LeviathError(f"{TIMEOUT_VARIABLE} is {text!r}: give a whole number of seconds, or 0 for no limit")
    return max(int(text), at_least) if int(text) else None


def connected(path: str) -> socket.socket:
    """A socket to this user's daemon, which has yet to greet."""
    if os.name != "posix":
        raise LeviathError(NEEDS_UNIX)
    connection = socket.socket(socket.AF_UNIX)
    try:
        at_path(connection.connect, path)
        if peer_is_me(connection):
            return connection
        refusal = LeviathError(f"{path} belongs to another user: set LEVIATH_HOME to a directory of your own")
    except (FileNotFoundError, ConnectionError):
        refusal = DaemonAway("the daemon is not running: start it with `lev daemon start`")
    except OSError as error:
        refusal = LeviathError(f"cannot reach the daemon at {path}: {error}")
    connection.close()
    raise refusal


def within_limit(line: bytes) -> bytes:
    if len(line) > MAX_REQUEST_BYTES:
        raise LeviathError(f"the request is over {MAX_REQUEST_BYTES >> 20} MiB: let the agent read it from a file")
    return line


class Connection:
    def __init__(self, path: str) -> None:
        self._socket = connected(path)
        self._buffer = bytearray()
        try:
            self.greeting: Greeting = self._read(control_timeout())
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> Connection:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._socket.close()

    def fileno(self) -> int:
        return self._socket.fileno()

    @property
    def has_reply(self) -> bool:
        """Whether a reply is here already, which `select` would not tell."""
        return b"\n" in self._buffer

    def call(self, method: str, /, **arguments: object) -> Any:
        """Call a method of `Host`."""
        self.send(method, **arguments)
        return self.receive(control_timeout())["result"]

    def spawn(self, request: dict[str, Any], count: int) -> Iterator[dict[str, Any]]:
        """Start `count` runs, yielding each as it starts."""
        self.send("spawn_many", request=request, count=count)
        while "item" in (reply := self.receive(control_timeout(SPAWN_TIMEOUT_SECS))):
            yield reply["item"]

    def send(self, method: str, /, **arguments: object) -> None:
        try:
            text = json.dumps({"method": method, "arguments": arguments}, ensure_ascii=False)
            line = within_limit(text.encode() + b"\n")
        except UnicodeError:
            raise LeviathError("an argument or a path is not valid UTF-8: convert it first") from None
        except RecursionError:
            raise LeviathError("the request nests too deep to be sent: flatten it") from None
        try:
            self._socket.sendall(line)
        except OSError as error:
            raise lost(error) from None

    def receive(self, timeout: float | None) -> dict[str, Any]:
        reply: dict[str, Any] = self._read(timeout)
        if "error" in reply:
            raise LeviathError(reply["error"])
        return reply

    def _read(self, timeout: float | None) -> Any:
        self._socket.settimeout(timeout)
        searched = 0
        while (end := self._buffer.find(b"\n", searched)) < 0:
            searched = len(self._buffer)
            try:
                self._buffer += self._socket.recv(1 << 16)
            except OSError as error:
                raise lost(error) from None
            if len(self._buffer) == searched:
                raise lost(ConnectionResetError())
        line = self._buffer[:end]
        del self._buffer[: end + 1]
        try:
            return json.loads(line)
        except ValueError:
            raise LeviathError(NOT_A_DAEMON) from None


def lost(error: OSError) -> LeviathError:
    if isinstance(error, TimeoutError):
        return LeviathError(f"the daemon did not answer in time: raise {TIMEOUT_VARIABLE}, or try `lev daemon restart`")
    return DaemonAway("the daemon stopped before it answered: see daemon.log, and start it with `lev daemon start`")


def try_connect(path: str) -> Connection | None:
    try:
        return Connection(path)
    except DaemonAway:
        return None
