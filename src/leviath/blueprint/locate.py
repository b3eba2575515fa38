"""Finds an agent's blueprint from a name or a path."""

import os
from collections.abc import Sequence
from pathlib import Path

from leviath.errors import LeviathError, did_you_mean

MANIFEST = "agent.leviath"
BUNDLED = Path(__file__).parent.parent / "agents"
WEB_TOOLS = BUNDLED / "_tools"
_WEB_AGENTS = ("data-analyst", "researcher", "deep-researcher", "wide-researcher")
_MESHY_AGENTS = ("image-to-model", "text-to-image-to-model", "model-to-animated-model")


def tools_of(directory: Path) -> Path:
    """Where an agent's own tools are. The bundled agents that use the web share theirs."""
    is_shared = directory.name in _WEB_AGENTS and directory.parent.resolve() == BUNDLED.resolve()
    return WEB_TOOLS if is_shared else directory / "tools"


def installed(search: Sequence[Path]) -> list[Path]:
    """The blueprint file in each of these directories, and those one level below."""
    found = (path for root in search for path in (root / MANIFEST, *sorted(root.glob(f"[!.]*/{MANIFEST}"))))
    return [path for path in dict.fromkeys(found) if os.path.isfile(path)]


def locate(name_or_path: str, *, cwd: Path, search: Sequence[Path]) -> Path:
    """The blueprint file at a path, or else of the agent with that name in `search` or among the bundled ones."""
    path = Path(os.path.abspath(cwd / name_or_path))
    manifest = path if path.name == MANIFEST else path / MANIFEST
    if os.path.isfile(manifest):
        return manifest
    is_name = name_or_path not in ("", ".", "..") and os.path.basename(name_or_path) == name_or_path
    by_name = {found.parent.name: found for found in reversed(installed([*search, BUNDLED]))} if is_name else {}
    if name_or_path in by_name:
        return by_name[name_or_path]
    if os.path.isfile(path):
        return path
    if os.path.isdir(path):
        raise LeviathError(f"{MANIFEST} was not found in {path}; name an agent, or make one with `lev create`")
    if not is_name:
        raise LeviathError(f"agent not found: {path} does not exist")
    if name_or_path in _MESHY_AGENTS:
        raise LeviathError(f"'{name_or_path}' needs the meshy provider, which is not supported: try sprite-to-3d")
    nearby = [found.parent.name for found in installed([cwd])]
    suggestion = did_you_mean(name_or_path, [*by_name, *nearby])
    raise LeviathError(f"agent '{name_or_path}' not found{suggestion}; `lev list` shows the agents you can run")
