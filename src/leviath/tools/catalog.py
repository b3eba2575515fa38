"""Every tool: what the model is told of it, how its arguments are checked and what runs it."""

import re
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from msgspec import Struct, ValidationError, convert, structs

from leviath.context import tools as context_tools
from leviath.context.messages import ToolSpec
from leviath.guard import names
from leviath.safe_text import encodable
from leviath.tools import info, installing, parts, reading, run_level, searching, shell, writing
from leviath.tools.arguments import describe, violations
from leviath.tools.found import FileTool, FoundTool, ServerTool
from leviath.tools.outcome import FAILURES, Outcome, failure
from leviath.tools.scene import Scene

Run = Callable[[Any, Scene], Awaitable[Outcome]]
CallFound = Callable[[FoundTool, dict[str, Any], Scene], Awaitable[Outcome]]
Arguments = Struct | dict[str, Any]

_WRITING_FUNCTIONS = re.compile(r"\b(?:write_file|write_part|shell|http_post)\b")
_CHANGING = (
    *names.MODIFYING,
    *names.INSTALLING,
    names.SHELL,
    names.CONTEXT_EXPORT,
    names.SPAWN_AGENT,
    names.SEND_TO_AGENT,
    names.KILL_AGENT,
    names.FAN_OUT,
)


class Tool(Struct, frozen=True):
    name: str
    spec: ToolSpec
    arguments: type[Struct] | None  # None when only the schema describes them
    run: Run | None  # None when the run performs the tool itself
    changes_world: bool  # such a call must never be made twice
    writes_through: frozenset[str] | None = None  # if known: the script permissions without which it only reads
    caution: str = ""  # for a person who is asked to approve a call


def parse(tool: Tool, arguments: dict[str, Any]) -> Arguments | str:
    """The arguments as the tool takes them, or the `[error]` result that says what is wrong with them."""
    fault = ""
    if tool.arguments:
        try:
            return convert(arguments, tool.arguments)
        except (ValidationError, UnicodeError) as error:
            fault = str(error)
    try:
        fault = violations(tool.spec.schema, arguments) or fault
    except ValueError as error:
        fault = fault or str(error)
    return f"[error] Invalid arguments for {tool.name}: {fault}" if fault else arguments


def _total(name: str, run: Run) -> Run:
    """`run`, with any failure as its result and with text that can always be encoded."""

    async def total(arguments: Arguments, scene: Scene) -> Outcome:
        try:
            outcome = await run(arguments, scene)
        except FAILURES as error:
            outcome = Outcome(failure(error, getattr(arguments, "path", name)))
        if outcome.text.isascii():
            return outcome
        return structs.replace(outcome, text=encodable(outcome.text))

    return total


def _tool(name: str, arguments: type[Struct], run: Run | None = None) -> Tool:
    return Tool(name, describe(name, arguments), arguments, run and _total(name, run), name in _CHANGING)


def adopted(found: FoundTool, call: CallFound | None) -> Tool:
    """A tool that is not built in. Nothing vouches for it, so it is taken to change the world."""
    name, through, caution = found.spec.name, None, ""
    if isinstance(found, ServerTool) and found.read_only:
        through = frozenset[str]()
    elif isinstance(found, FileTool) and found.is_python:
        caution = f"It runs the Python code of {found.path}, which can do whatever a shell command can."
    elif isinstance(found, FileTool):
        through = frozenset(word.replace("_part", "_file") for word in _WRITING_FUNCTIONS.findall(found.source))
    return Tool(name, found.spec, None, call and _total(name, partial(call, found)), True, through, caution)


TOOLS: dict[str, Tool] = {
    tool.name: tool
    for tool in (
        _tool(names.READ_FILE, reading.ReadFile, reading.read_file),
        _tool(names.READ_FILES, reading.ReadFiles, reading.read_files),
        _tool(names.LIST_DIR, reading.ListDir, reading.list_dir),
        _tool(names.GREP, searching.Grep, searching.grep),
        _tool(names.GLOB, searching.Glob, searching.glob),
        _tool(names.WRITE_FILE, writing.WriteFile, writing.write_file),
        _tool(names.EDIT_FILE, writing.EditFile, writing.edit_file),
        _tool(names.SHELL, shell.Shell, shell.shell),
        _tool(names.INSTALL_SELF_TOOL, installing.InstallSelfTool, installing.install_self_tool),
        _tool(names.INSTALL_GLOBAL_TOOL, installing.InstallGlobalTool, installing.install_global_tool),
        _tool(names.CONTEXT_EXPORT, parts.ContextExport, parts.context_export),
        _tool(names.WHICH_COMMAND, info.WhichCommand, info.which_command),
        _tool(names.CURRENT_TIME, info.CurrentTime, info.current_time),
        _tool(names.SYSTEM_INFO, info.SystemInfo, info.system_info),
        _tool(names.LOCALE_INFO, info.LocaleInfo, info.locale_info),
        _tool(names.ENVIRONMENT_INFO, info.EnvironmentInfo, info.environment_info),
        *(_tool(name, arguments) for name, arguments in context_tools.ARGUMENTS.items()),
        *(_tool(name, arguments) for name, arguments in run_level.ARGUMENTS.items()),
    )
}
