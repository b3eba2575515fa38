"""What fills a region when a run starts. A path that starts `blueprint:` lies in the blueprint's directory."""

from typing import Annotated, Any, Literal

from msgspec import Struct

from leviath.blueprint.values import NOT_EMPTY, Tool
from leviath.tomlkeys import LAX, Written, doc

IN_BLUEPRINT = "blueprint:"


class CallerSeed(Struct, frozen=True, tag="caller"):
    """A value from the caller, given as `--<key>`. The task's key is `task`."""

    key: str


class GlobSeed(Struct, frozen=True, tag="glob"):
    glob: str


class FilesSeed(Struct, frozen=True, tag="files"):
    files: tuple[str, ...]


class LiteralSeed(Struct, frozen=True, tag="literal"):
    literal: str


class RhaiSeed(Struct, frozen=True, tag="rhai"):
    rhai: str


class CommandSeed(Struct, frozen=True, tag="command"):
    command: str


class SeedCall(Struct, frozen=True):
    """One tool call of a seed."""

    name: Annotated[Tool, doc("The tool to call.")]
    args: Annotated[dict[str, Any], doc("Its arguments.")] = {}


class ToolSeed(Struct, frozen=True, tag="tools"):
    calls: tuple[SeedCall, ...]
    refresh: Literal["once", "each_stage"] = "once"


Seed = CallerSeed | GlobSeed | FilesSeed | LiteralSeed | RhaiSeed | CommandSeed | ToolSeed

# Stands for the region's own name until the loader fills that in.
OWN_NAME = CallerSeed("")


class SeedTable(Struct, frozen=True, kw_only=True):
    """What fills a region. Of the keys from `glob` to `caller`, the first one that is set holds."""

    glob: Annotated[str | None, doc("The files that match this pattern.")] = None
    files: Annotated[tuple[str, ...] | None, doc("These files.")] = None
    literal: Annotated[str | None, doc("This text.")] = None
    rhai: Annotated[str | None, doc("The result of this Rhai script.")] = None
    command: Annotated[str | None, doc("The output of this shell command.")] = None
    tool: Annotated[Tool | None, doc("The result of this tool, called with no arguments.")] = None
    tools: Annotated[tuple[Tool | Annotated[SeedCall, LAX], ...], doc("The results of these calls.")] = ()
    caller: Annotated[str | None, doc("The value that the caller gives as `--<this name>`.")] = None
    refresh: Annotated[
        Literal["once", "spawn", "each_stage", "stage"],
        LAX,
        doc("Call the tools at the start only (`once`, `spawn`), or on entering each stage."),
    ] = "once"


_NAMED = {"task_input": CallerSeed("task"), "input": OWN_NAME, "": None}
_PLAIN = {"glob": GlobSeed, "files": FilesSeed, "literal": LiteralSeed, "rhai": RhaiSeed, "command": CommandSeed}


def _read_seed(written: str | SeedTable) -> Seed | None:
    if isinstance(written, str):
        return _NAMED.get(written, CallerSeed(written))
    for key, kind in _PLAIN.items():
        if (value := getattr(written, key)) is not None:
            seed: Seed = kind(value)
            return seed
    if calls := (written.tool,) if written.tool else written.tools:
        return ToolSeed(
            tuple(SeedCall(call) if isinstance(call, str) else call for call in calls),
            "each_stage" if written.refresh in ("each_stage", "stage") else "once",
        )
    return CallerSeed(written.caller) if written.caller else None


SeedChoice = Annotated[Seed, Written(str | Annotated[SeedTable, NOT_EMPTY], _read_seed)]
