"""The tools with which an agent keeps a Rhai tool that it has written."""

import asyncio
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

from msgspec import Struct

from leviath.blueprint.locate import BUNDLED
from leviath.errors import LeviathError
from leviath.files import write_private
from leviath.guard import names
from leviath.settings import canonical_tool
from leviath.tomlkeys import doc
from leviath.tools.outcome import Outcome
from leviath.tools.scene import Scene

MAX_SOURCE_BYTES = 256 * 1024
_SOURCE = (
    "Rhai, with its arguments in `params`. It needs the lines `// @tool <name>` and `// @description <text>`, "
    'and for each argument `// @param <name> <type> required|optional "<text>"`'
)


class InstallSelfTool(Struct, frozen=True):
    """Save a script as a tool of this agent, for its later runs too."""

    name: str
    source: Annotated[str, doc(_SOURCE)]
    overwrite: bool = False


class InstallGlobalTool(InstallSelfTool, frozen=True):
    """Save a script as a tool that every agent on this machine can be granted."""


async def install_self_tool(call: InstallSelfTool, scene: Scene) -> Outcome:
    if scene.directory.is_relative_to(BUNDLED):
        raise LeviathError("this agent is part of the leviath package, which cannot be changed")
    return await asyncio.to_thread(_install, call, scene.directory / "tools", scene)


async def install_global_tool(call: InstallGlobalTool, scene: Scene) -> Outcome:
    return await asyncio.to_thread(_install, call, scene.guard.home.tools, scene)


def _install(call: InstallSelfTool, directory: Path, scene: Scene) -> Outcome:
    agent, size = scene.guard.blueprint.agent, len(call.source.encode())
    path = directory / f"{call.name}.rhai"
    if size > MAX_SOURCE_BYTES:
        raise LeviathError(f"the source has {size} bytes, over the limit of {MAX_SOURCE_BYTES}")
    _check_tool(call, path)
    if path.is_symlink() or (directory.is_symlink() and directory != scene.guard.home.tools):
        raise LeviathError(f"{path} leads through a symbolic link")
    if path.exists() and not call.overwrite:
        raise LeviathError(f"{path} exists: pass overwrite = true to replace it")
    header = f"// Installed by agent {agent.name!a} in run {scene.run_id} at {datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}\n"
    write_private(path, header + call.source)
    when = "the next run" if agent.tool_rescan == "at_spawn" else "the next turn"
    return Outcome(f"Installed {path}. From {when}, a stage that grants it or @scripts can call it.", written=size)


def _check_tool(call: InstallSelfTool, path: Path) -> None:
    from leviath.scripts.annotations import described
    from leviath.tools.discovery import NAME, NAME_RULE

    if not NAME.fullmatch(call.name) or call.name.startswith("."):
        raise LeviathError(f"the name must be {NAME_RULE}, and not start with a dot")
    if canonical_tool(call.name) in names.ALL or "__" in call.name:
        raise LeviathError(f"the name '{call.name}' is reserved, for a built-in tool or (with '__') an MCP server's")
    tool = described(call.source, path, sidecar=None)
    if tool.name != call.name:
        raise LeviathError(f"the source says `// @tool {tool.name}`, which is not the name '{call.name}'")
    if not tool.description:
        raise LeviathError("the source needs a line `// @description <what the tool does>`")
    sidecar = path.with_suffix(".toml")
    if sidecar.exists() and described(call.source, path, sidecar).name != call.name:
        raise LeviathError(f"{sidecar} names another tool, and would override this one's annotations")
