"""Finding the tools that are kept in files. Nothing here runs one."""

import os
import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from leviath.errors import LeviathError
from leviath.guard.policy import BLUEPRINT_MAY_ALLOW
from leviath.scripts.annotations import ScriptTool, Skipped, read_tool
from leviath.settings import canonical_tool

NAME = re.compile(r"[A-Za-z0-9._-]{1,64}")
NAME_RULE = "1 to 64 letters, digits, dots, '_' or '-'"

_Stamps = tuple[tuple[str, int, int, int], ...]


def discover(
    directories: Sequence[Path], taken: Collection[str] = (), *, rhai_only: Path | None = None
) -> tuple[list[ScriptTool], list[Skipped]]:
    """The tools in these directories, where the first to declare a name wins, and the files that cannot be used.

    `taken` holds the names of other tools. The Python files of the directory `rhai_only` are passed over.
    """
    tools: dict[str, ScriptTool] = {}
    skipped = []
    for directory in dict.fromkeys(directories):
        suffixes = (".rhai",) if directory == rhai_only else (".rhai", ".py")
        for found in _read_all(directory, suffixes, _stamps(directory)):
            if isinstance(found, Skipped):
                skipped.append(found)
            elif canonical_tool(found.name) in taken:
                skipped.append(Skipped(found.path, f"another tool is already named '{found.name}': rename this one"))
            elif not NAME.fullmatch(found.name):
                skipped.append(Skipped(found.path, f"the tool's name must be {NAME_RULE}"))
            else:
                tools.setdefault(found.name, found)
    return list(tools.values()), skipped


def listed(tool: ScriptTool) -> dict[str, object]:
    """A tool as JSON."""
    required = set(tool.schema["required"])
    params = [
        {
            "name": name,
            "type": schema.get("type"),
            "required": name in required,
            "description": schema.get("description", ""),
        }
        for name, schema in tool.schema["properties"].items()
    ]
    return {
        "name": tool.name,
        "description": tool.description,
        "requires": sorted(tool.requires),
        "accepts": tool.accepts,
        "produces": tool.produces,
        "available": True,  # every capability exists here, and a tool that requires an unknown one is skipped
        "params": params,
    }


def _stamps(directory: Path) -> _Stamps:
    """Each file's name, and what changes when it does."""
    stamps = []
    with suppress(OSError), os.scandir(directory) as entries:
        for entry in entries:
            if entry.name.endswith((".rhai", ".toml", ".py")):
                status = entry.stat(follow_symlinks=entry.is_file())
                stamps.append((entry.name, status.st_ino, status.st_size, status.st_ctime_ns))
    return tuple(sorted(stamps))


@lru_cache(maxsize=32)
def _read_all(directory: Path, suffixes: tuple[str, ...], stamps: _Stamps) -> list[ScriptTool | Skipped]:
    found: list[ScriptTool | Skipped] = []
    for path in (directory / name for name, *_ in stamps if name.endswith(suffixes)):
        try:
            found += _read_python(path) if path.suffix == ".py" else [read_tool(path)]
        except LeviathError as error:
            found.append(Skipped(path, str(error)))
    return found


def _read_python(path: Path) -> list[ScriptTool]:
    from leviath.tools.python.source import read_tools

    tools = read_tools(path)
    for tool in tools:
        if tool.name in BLUEPRINT_MAY_ALLOW:
            raise LeviathError(f"a blueprint can let '{tool.name}' run unasked, so only Rhai may define it: rename it")
    return tools
