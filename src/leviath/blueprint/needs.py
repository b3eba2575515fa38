"""What a blueprint asks of the machine that runs it."""

import re
from itertools import dropwhile
from typing import Annotated, Literal

from msgspec import Struct

from leviath.blueprint.values import NOT_EMPTY, StrictText, Tool
from leviath.mime.rows import MimeRow
from leviath.settings import McpServer, ScriptAccess, ScriptPermissions
from leviath.tomlkeys import ANY_CASE, LAX, STRICT, Marks, Otherwise, Written, doc


def read_path_fault(entry: str) -> str | None:
    syntax, colon, pattern = entry.partition(":")
    if not entry.strip() or (colon and syntax in ("glob", "regex") and not pattern.strip()):
        return "is empty"
    if "\0" in entry:
        return "holds a null character"
    if colon and syntax == "regex":
        if not re.match(r"\^?(/|~/|[A-Za-z]:)", pattern):
            return "must start with /, ~/ or a drive"
        try:
            re.compile(pattern)
        except (re.error, RecursionError, OverflowError) as error:
            return f"is not a regular expression: {error}"
    if colon and syntax == "glob":
        parts = list(dropwhile(lambda part: part in (".", ".."), pattern.split("/")))
        if "." in parts or ".." in parts:
            return "may have . and .. only at its start"
        if any("**" in part and part != "**" for part in parts):
            return "may have ** only as a whole path component"
        if any(part.rfind("[") > part.rfind("]") for part in parts):
            return "has a [ that is never closed"
    return None


def _read_path(entry: str) -> str:
    if fault := read_path_fault(entry):
        raise ValueError(f"{fault} (got {entry!r})")
    return entry


class ReadPaths(Struct, frozen=True, kw_only=True):
    """Places outside the workdir that the agent would like to read. The config must grant them too."""

    allow: Annotated[
        tuple[Annotated[str, Written(StrictText, _read_path)], ...],
        doc("Paths, `glob:` patterns and `regex:` patterns."),
    ] = ()


class SafeCommands(Struct, frozen=True, kw_only=True):
    """Calls that the agent would like to make unasked. The config must opt in."""

    tools: Annotated[tuple[Annotated[Tool, STRICT], ...], doc("Tool names.")] = ()
    shell: Annotated[tuple[StrictText, ...], doc("Programs, each with at most a subcommand: `cargo test`.")] = ()


class ScriptLimits(ScriptPermissions, frozen=True):
    """The most that a script tool may ask of its host. It only tightens the config's table."""

    http_get: ScriptAccess = "allow"
    http_post: ScriptAccess = "allow"
    shell: ScriptAccess = "allow"
    read_file: ScriptAccess = "allow"
    write_file: ScriptAccess = "allow"
    env_var: ScriptAccess = "allow"


_ACCESS = ANY_CASE, Otherwise("deny")  # a misspelt limit must not become no limit

ScriptPermissionsTable = Annotated[
    ScriptLimits,
    Marks(
        http_get=[*_ACCESS, doc("Fetch a URL.")],
        http_post=[*_ACCESS, doc("Post to a URL.")],
        shell=[*_ACCESS, doc("Run a command.")],
        read_file=[*_ACCESS, doc("Read a file.")],
        write_file=[*_ACCESS, doc("Write a file.")],
        env_var=[*_ACCESS, doc("Read an environment variable.")],
    ),
]

MimeRowTable = Annotated[
    MimeRow,
    Marks(
        family=[doc("Its broad kind, such as `image`.")],
        text=[doc("Whether a model can read it as text.")],
        tokens=[
            doc("How to estimate its tokens."),
            Marks(
                per_byte=[doc("Tokens for each byte.")],
                per_pixel=[doc("Pixels for each token.")],
                per_second=[doc("Tokens for each second.")],
                per_page=[doc("Tokens for each page.")],
                fixed=[doc("Tokens for any file.")],
                max=[doc("Caps `per_pixel`.")],
            ),
        ],
        extensions=[doc("Its file name endings.")],
        magic=[doc("Its first bytes in hex; `??` is any byte.")],
        stand_in=[doc("The text for a model that cannot take it.")],
        check=[doc("A Rhai script whose `check(bytes, mime_type)` judges a file.")],
    ),
]

_SERVER_MARKS = Marks(
    name=[doc("Its tools are called `<name>__<tool>`.")],
    transport=[doc("Follows from `command` or `url` if unset.")],
    command=[doc("The program to start.")],
    args=[doc("Its arguments.")],
    env=[doc("Its environment; `${VAR}` is filled in.")],
    url=[doc("The address to call.")],
    headers=[doc("Headers to send; `${VAR}` is filled in.")],
)


def _read_server(server: McpServer) -> McpServer:
    if fault := server.fault():
        raise ValueError(f"('{server.name}') cannot be used: {fault}")
    return server


McpServerTable = Annotated[McpServer, Written(McpServer, _read_server), _SERVER_MARKS, STRICT, LAX]


class InstallServer(McpServer, frozen=True):
    """An MCP server to add to the config, under the name in the dependency's `server`."""

    name: str = ""


class Install(Struct, frozen=True, kw_only=True):
    """What `lev deps install` does for a dependency."""

    command: Annotated[str | None, doc("A shell command.")] = None
    commands: Annotated[dict[Literal["macos", "linux", "windows"], str], doc("A command for each system.")] = {}
    script: Annotated[str | None, doc("A Rhai script that defines `install()`.")] = None
    server: Annotated[InstallServer | None, _SERVER_MARKS, doc("The MCP server to add to the config.")] = None


class Dependency(Struct, frozen=True, kw_only=True):
    """Something that must be on the machine before a run starts."""

    name: Annotated[str, NOT_EMPTY, doc("What to call it.")]
    kind: Annotated[Literal["mcp_server", "env", "binary", "script"], doc("What sort of thing it is.")]
    required: Annotated[bool, doc("A run is refused without it.")] = True
    description: Annotated[str, doc("Why it is needed.")] = ""
    remedy: Annotated[str | None, doc("What to tell a person when it is missing.")] = None
    server: Annotated[str | None, doc("For `mcp_server`: its name in the config.")] = None
    env: Annotated[tuple[StrictText, ...], doc("For `mcp_server`: variables that must be set.")] = ()
    var: Annotated[str | None, doc("For `env`: the variable that must be set.")] = None
    command: Annotated[str | None, doc("For `binary`: the program that must be on PATH.")] = None
    check: Annotated[str | None, doc("For `script`: a Rhai script that defines `check()`.")] = None
    install: Annotated[Install | None, STRICT, doc("How to set it up.")] = None
