"""The OAuth tokens of MCP servers, by server name: in mcp-auth.json, or in the keychain with their names there."""

from contextlib import AbstractContextManager
from pathlib import Path
from typing import TypeVar

from msgspec import DecodeError, Struct, field, json

from leviath import files
from leviath.config import keychain
from leviath.errors import LeviathError
from leviath.paths import Home

T = TypeVar("T")


class Login(Struct, frozen=True):
    resource: str
    issuer: str
    authorization_endpoint: str
    token_endpoint: str
    client_id: str
    access_token: str
    refresh_token: str | None = None
    expires_at: int | None = None  # Unix time; 0 also means unknown
    scope: str | None = ""

    def __repr__(self) -> str:
        return f"Login({self.resource!r})"


class _Index(Struct):
    servers: dict[str, Login] = field(default_factory=dict)
    keychain_servers: list[str] = field(default_factory=list)


def load(home: Home, name: str) -> Login | None:
    index = _read(home)
    if name in index.keychain_servers and (kept := keychain.read(f"mcp/{name}")):
        return _decode(kept.encode(), Login, f"the keychain's entry mcp/{name}")
    return index.servers.get(name)


def save(home: Home, name: str, login: Login, *, to_keychain: bool = False) -> None:
    """A login that is in the keychain stays there. Hold `locked`."""
    index = _read(home)
    if to_keychain or name in index.keychain_servers:
        keychain.write(f"mcp/{name}", json.encode(login).decode())
        index.servers.pop(name, None)
        index.keychain_servers = sorted({*index.keychain_servers, name})
    else:
        index.servers[name] = login
    _write(home, index)


def forget(home: Home, name: str) -> bool:
    """Whether there was anything to forget."""
    with locked(home):
        index = _read(home)
        if name in index.keychain_servers:
            keychain.delete(f"mcp/{name}")
            index.keychain_servers.remove(name)
        elif not index.servers.pop(name, None):
            return False
        _write(home, index)
        return True


def places(home: Home) -> dict[str, str]:
    """Where each server's login is kept: "file" or "keychain"."""
    index = _read(home)
    return dict.fromkeys(index.servers, "file") | dict.fromkeys(index.keychain_servers, "keychain")


def move(home: Home, name: str, *, to_keychain: bool) -> None:
    """It is safe in its new store before it leaves the old one."""
    with locked(home):
        if (login := load(home, name)) and to_keychain:
            save(home, name, login, to_keychain=True)
        elif login:
            index = _read(home)
            _write(home, _Index(index.servers | {name: login}, [it for it in index.keychain_servers if it != name]))
            keychain.delete(f"mcp/{name}")


def locked(home: Home) -> AbstractContextManager[None]:
    """A refresh token may work only once, so processes take turns."""
    return files.locked(home.root, "mcp-auth.lock")


def _file(home: Home) -> Path:
    return home.root / "mcp-auth.json"


def _read(home: Home) -> _Index:
    file = _file(home)
    return _decode(file.read_bytes(), _Index, str(file)) if file.exists() else _Index()


def _decode(data: bytes, kind: type[T], where: str) -> T:
    try:
        return json.decode(data, type=kind)
    except DecodeError as error:
        raise LeviathError(f"{where} is damaged ({error}); delete it and run `lev mcp login` again") from None


def _write(home: Home, index: _Index) -> None:
    files.write_private(_file(home), json.format(json.encode(index)).decode())
