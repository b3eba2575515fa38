"""What agents can call: tools, Rhai scripts and MCP servers."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Literal, get_args

from msgspec import Struct

from leviath.blueprint.load import parse
from leviath.blueprint.stage import Hooks
from leviath.errors import LeviathError
from leviath.files import write_private
from leviath.guard import names
from leviath.http import blueprints
from leviath.http.call import Call, Json, Refusal, inside, refused_as
from leviath.scripts import check
from leviath.scripts.annotations import described
from leviath.scripts.provider import REQUIRED
from leviath.settings import McpServer
from leviath.setup.browser import open_page
from leviath.tomlfile import read_script, read_text
from leviath.tools.catalog import TOOLS
from leviath.tools.discovery import NAME, NAME_RULE, discover, listed
from leviath.tools.mcp import catalog
from leviath.tools.mcp.servers import tools_on_offer

Kind = Literal["tool", "provider", "stage_hook", "region_hook", "output_validator", "mime_check"]
_HOOKS = Hooks.__struct_fields__
_ENTRIES: dict[Kind, dict[str, int]] = {  # the functions that a script must define, and how many parameters each takes
    "provider": REQUIRED,
    "region_hook": {"render": 1},
    "output_validator": {"validate": 1},
    "mime_check": {"check": 2},
}
_KINDS: dict[str, Kind] = {
    **dict.fromkeys(_HOOKS, "stage_hook"),
    **{entry: kind for kind, entries in _ENTRIES.items() for entry in entries},
}


class Script(Struct, omit_defaults=True):
    kind: Kind
    name: str  # its file's, without `.rhai`
    path: str
    compiles: bool
    agent: str | None = None
    error: str | None = None
    content: str | None = None


class Scripts(Struct):
    scripts: list[Script]


class Source(Struct):
    content: str


class Draft(Source):
    kind: Kind


class Compiled(Struct, omit_defaults=True):
    valid: bool
    error: str | None = None


def tools(call: Call, agent: str = "") -> Json:
    """The built-in and global `tools`, with an agent's own if one is named, and the files that are `skipped`."""
    own = [blueprints.manifest_of(call, agent).parent / "tools"] if agent else []
    found, skipped = discover([*own, call.home.tools], names.ALL)
    built_in = [{"name": name, "description": it.spec.description, "source": "builtin"} for name, it in TOOLS.items()]
    scripted = [{**listed(it), "source": "agent" if it.path.parent in own else "global"} for it in found]
    return {"tools": built_in + scripted, "skipped": [{"path": str(it.path), "reason": it.reason} for it in skipped]}


# Scripts


def scripts(call: Call, agent: str = "") -> Scripts:
    """The global tools and providers, and an agent's own scripts if one is named."""
    return Scripts([_script(kind, folder, path, owner) for kind, folder, path, owner in _files(call, agent)])


def script(call: Call, kind: Kind, name: str, agent: str = "") -> Script:
    """A script with its `content`."""
    folder, path = _place(call, kind, name, blueprints.manifest_of(call, agent) if agent else None)
    if not path.is_file():
        raise Refusal(404, f"there is no {kind} script '{name}': GET /api/scripts lists them")
    found = _script(kind, folder, path, agent)
    found.content = read_text(path)
    return found


def put_script(call: Call, kind: Kind, name: str, body: Source, agent: str = "") -> Script:
    """Save a script, if it compiles."""
    folder, path = _place(call, kind, name, blueprints.own_manifest(call, agent) if agent else None)
    if fault := _fault(kind, body.content, path):
        raise LeviathError(f"the script was not saved: {fault}")
    write_private(path, body.content)
    return _script(kind, folder, path, agent)


def remove_script(call: Call, kind: Kind, name: str, agent: str = "") -> None:
    """Delete a script."""
    _place(call, kind, name, blueprints.own_manifest(call, agent) if agent else None)[1].unlink()


def validate_script(call: Call, body: Draft) -> Compiled:
    """Whether a script compiles, and defines what its kind must. It is not run."""
    fault = _fault(body.kind, body.content, Path("script.rhai"))
    return Compiled(fault is None, fault)


def _folders(call: Call, manifest: Path | None) -> dict[Kind, Path]:
    if manifest is None:
        return {"tool": call.home.tools, "provider": call.home.providers, "mime_check": call.home.config_file.parent}
    own: dict[Kind, Path] = {kind: manifest.parent for kind in get_args(Kind) if kind != "provider"}
    return own | {"tool": manifest.parent / "tools"}


def _place(call: Call, kind: Kind, name: str, manifest: Path | None) -> tuple[Path, Path]:
    if (folder := _folders(call, manifest).get(kind)) is None:
        raise LeviathError(
            f"a {kind} script belongs to {'no agent: leave out' if manifest else 'an agent: give'} `agent`"
        )
    if not all(NAME.fullmatch(word) and not word.startswith(".") for word in name.split("/")):
        raise LeviathError(f"a script's name must be {NAME_RULE}, and not start with a dot")
    file = f"{name.removesuffix('.rhai')}.rhai"
    inside(str(folder), file, "its directory")
    return folder, folder / file


def _files(call: Call, agent: str) -> Iterator[tuple[Kind, Path, Path, str]]:
    manifest = blueprints.manifest_of(call, agent) if agent else None
    for owner, folders in {"": _folders(call, None), agent: _folders(call, manifest)}.items():
        for kind, folder in folders.items():
            if kind in ("tool", "provider"):
                yield from ((kind, folder, path, owner) for path in sorted(folder.glob("*.rhai")))
    if manifest:
        named = [it for it in parse(read_text(manifest)).blueprint.scripts() if it.key[0] != "dependencies"]
        for kind, file in dict.fromkeys((_KINDS[it.entry], it.path) for it in named):
            inside(str(manifest.parent), file, "the blueprint's directory")
            yield kind, manifest.parent, manifest.parent / file, agent


def _script(kind: Kind, folder: Path, path: Path, agent: str) -> Script:
    try:
        fault = _fault(kind, read_script(path), path)
    except LeviathError as error:
        fault = str(error)
    name = str(path).removeprefix(f"{folder}/").removesuffix(".rhai")
    return Script(kind, name, str(path), fault is None, agent or None, fault)


def _fault(kind: Kind, source: str, path: Path) -> str | None:
    source, entries = source.removeprefix("\ufeff"), _ENTRIES.get(kind, {})
    try:
        if kind == "tool":
            sidecar = path.with_suffix(".toml")
            described(source, path, sidecar if path.is_absolute() and sidecar.exists() else None)
        elif kind == "stage_hook" and not (entries := dict.fromkeys(check.functions(source, path.name) & {*_HOOKS}, 1)):
            return f"{path.name} defines no hook: add one of {', '.join(_HOOKS)}"
    except LeviathError as error:
        return str(error)
    return next(filter(None, (check.problem(source, path.name, *entry) for entry in entries.items())), None)


# MCP servers


def servers(call: Call) -> list[dict[str, str]]:
    """The configured MCP servers, without their secrets."""
    return [catalog.summary(call.home, server) for server in call.config.mcp_servers]


def server_status(call: Call, name: str) -> dict[str, str]:
    """One server, and how it is logged in to. No connection is made."""
    return catalog.summary(call.home, _named(call, name))


def add_server(call: Call, body: McpServer) -> dict[str, str]:
    """Add a server to config.toml."""
    with refused_as(409 if any(server.name == body.name for server in call.config.mcp_servers) else 400):
        catalog.add(call.home, call.environ, body)
    return catalog.summary(call.home, body)


def remove_server(call: Call, name: str) -> None:
    """Take a server out of config.toml, and forget its login."""
    catalog.remove(call.home, call.environ, _named(call, name).name)


async def test_server(call: Call, name: str) -> Json:
    """Connect to a server, and list the names of its `tools`."""
    server = _named(call, name)
    with refused_as(502):
        offered = await tools_on_offer(call.home, call.environ, server, call.config)
    return {"server": name, "tools": [tool.spec.name for tool in offered]}


async def log_in(call: Call, name: str) -> dict[str, str]:
    """Log in to an HTTP server, through a browser on the server's machine. Answers with its status."""
    await catalog.log_in(call.home, call.environ, call.config, _named(call, name), open_page)
    return server_status(call, name)


def _named(call: Call, name: str) -> McpServer:
    with refused_as(404):
        return catalog.named(call.config, name)
