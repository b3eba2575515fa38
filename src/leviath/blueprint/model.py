"""A blueprint as the loader returns it: aliases resolved, defaults applied, tables in file order.

The types mirror the TOML. They also give the JSON Schema and the reference, so a new key is added here alone.
"""

from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise
from typing import Annotated, Literal, NamedTuple

from msgspec import Meta, Struct, structs

from leviath.blueprint.edges import Edge, Gate
from leviath.blueprint.models import DEFAULT_MODEL, DEFAULT_PROVIDER
from leviath.blueprint.needs import (
    Dependency,
    McpServerTable,
    MimeRowTable,
    ReadPaths,
    SafeCommands,
    ScriptLimits,
    ScriptPermissionsTable,
)
from leviath.blueprint.regions import ALWAYS_VISIBLE, Context, Region
from leviath.blueprint.seeds import CallerSeed
from leviath.blueprint.settings import Nudge, Output, SandboxTable, Security
from leviath.blueprint.stage import Stage
from leviath.blueprint.values import Pattern
from leviath.settings import Permissions, canonical_tool
from leviath.tomlfile import KeyPath
from leviath.tomlkeys import LAX, STRICT, Count, doc

__all__ = ["Agent", "Blueprint", "Edge", "Gate", "Input", "Region", "Script", "Stage", "canonical_tool"]


class Agent(Struct, frozen=True, kw_only=True):
    """The agent's name, and settings for all of its stages."""

    name: Annotated[str, doc("The name it is installed and run by.")] = "unnamed"
    version: Annotated[str, doc("Its version.")] = "0.1.0"
    description: Annotated[str, doc("What it does.")] = ""
    entry_stage: Annotated[str | None, doc("Where a run starts; the first stage if unset.")] = None
    max_child_depth: Annotated[Count | None, doc("How deep child runs may nest; 3 if unset.")] = None
    max_cost_usd: Annotated[
        Annotated[float, Meta(gt=0)] | None, STRICT, doc("The most that a run and all its children may spend.")
    ] = None
    tool_rescan: Annotated[
        Literal["at_spawn", "after_writes", "before_dispatch"], doc("When a run looks for new script tools.")
    ] = "at_spawn"
    dynamic_tools: Annotated[bool, doc("If true, an unset `tool_rescan` is `after_writes`.")] = False
    batch_tool_hint: Annotated[bool | None, doc("Ask the model to make independent calls in one reply.")] = None
    shell_hint: Annotated[bool | None, doc("No effect: it is a hint for Windows shells.")] = None
    nudge: Annotated[Nudge, doc("What to say when the model uses no tool.")] = Nudge()
    output: Annotated[Output, doc("The shape of the final answer.")] = Output()


class Compaction(Struct, frozen=True, kw_only=True):
    """Who writes summaries."""

    provider: Annotated[str, doc("The provider.")] = DEFAULT_PROVIDER
    model: Annotated[str, doc("The model.")] = DEFAULT_MODEL
    system_prompt: Annotated[str | None, doc("Replaces the built-in instructions.")] = None
    max_summary_tokens: Annotated[Count, doc("The longest summary.")] = 2000
    temperature: Annotated[float, doc("The sampling temperature.")] = 0.2


class RepetitionDetection(Struct, frozen=True, kw_only=True):
    """When to tell a model that it is going in circles."""

    enabled: Annotated[bool, doc("Whether to watch for it.")] = True
    max_repeat_calls: Annotated[Count, doc("Identical calls in a row that earn a note.")] = 3
    max_readonly_streak: Annotated[Count, doc("Reads with no change between them that earn a note.")] = 10


class RegionMapping(Struct, frozen=True, kw_only=True):
    """One region handed to a child."""

    from_region: Annotated[str, doc("The parent's region.")] = ""
    to_region: Annotated[str, doc("The child's region.")] = ""
    transform: Annotated[
        Literal["direct", "summarize", "extract"], LAX, doc("Copy it, summarize it, or keep some `fields` of its JSON.")
    ] = "direct"
    fields: Annotated[tuple[str, ...], doc("The fields that `extract` keeps.")] = ()


class Transform(Struct, frozen=True, kw_only=True):
    """The memory that one agent hands to another that it starts."""

    from_blueprint: Annotated[str, doc("The parent agent's name.")] = ""
    to_blueprint: Annotated[str, doc("The child agent's name.")] = ""
    mappings: Annotated[tuple[RegionMapping, ...], doc("The regions to hand over.")] = ()


class Input(NamedTuple):
    """A value that the caller gives as `--<key>`."""

    key: str
    region: str
    required: bool


class Script(NamedTuple):
    """A Rhai file in the blueprint's directory, the key that names it and the function it must define."""

    key: KeyPath
    path: str
    entry: str


class Blueprint(Struct, frozen=True, kw_only=True, dict=True):
    """An agent: a graph of stages over a shared memory."""

    agent: Annotated[Agent, doc("Its name and general settings.")]
    stages: Annotated[dict[str, Stage], doc("Its stages by name; one called `main` if there are none.")] = {}
    context: Annotated[Context, doc("Its memory.")] = Context()
    compaction: Annotated[Compaction, doc("Who writes summaries.")] = Compaction()
    repetition_detection: Annotated[RepetitionDetection, doc("When to point out a loop.")] = RepetitionDetection()
    transforms: Annotated[tuple[Transform, ...], doc("Memory to hand to child agents.")] = ()
    tool_permissions: Annotated[Permissions, STRICT, doc("A policy for each tool; it only tightens the config's.")] = {}
    tool_script_permissions: Annotated[ScriptPermissionsTable, STRICT, doc("What script tools may do.")] = (
        ScriptLimits()
    )
    safe_commands: Annotated[SafeCommands, doc("Calls it would like to make unasked.")] = SafeCommands()
    read_paths: Annotated[ReadPaths, doc("What it would like to read outside the workdir.")] = ReadPaths()
    sandbox: Annotated[SandboxTable | None, doc("Where its shell commands run.")] = None
    security: Annotated[Security | None, doc("Its data-flow checks.")] = None
    mcp_servers: Annotated[tuple[McpServerTable, ...], doc("MCP servers of its own.")] = ()
    mime_types: Annotated[dict[Pattern, MimeRowTable], STRICT, doc("Types of file that it brings.")] = {}
    dependencies: Annotated[tuple[Dependency, ...], doc("What must be on the machine.")] = ()

    @property
    def entry(self) -> str:
        """The name of the stage in which a run starts."""
        return self.agent.entry_stage or next(iter(self.stages))

    @property
    def inputs(self) -> tuple[Input, ...]:
        regions = self.context.regions.values()
        return tuple(Input(r.seed.key, r.name, r.required) for r in regions if isinstance(r.seed, CallerSeed))

    @property
    def accepts_task(self) -> bool:
        return any(given.key == "task" for given in self.inputs)

    def stage_after(self, name: str) -> str | None:
        """The name of the next stage in the file."""
        return self._following.get(name)

    @cached_property
    def _following(self) -> dict[str, str]:
        return dict(pairwise(self.stages))

    @cached_property
    def region_names(self) -> frozenset[str]:
        """Every region that a run may have: those of any layout, and those added when it starts."""
        tracked = [self.context.file_tracking.region] if self.context.file_tracking else []
        return frozenset(ALWAYS_VISIBLE).union(tracked, *(layout for _, layout in self.layouts()))

    def layout(self, stage: Stage) -> dict[str, Region]:
        """The stage's own regions, else the global ones."""
        return self.context.regions if stage.context.regions is None else stage.context.regions

    def sees(self, stage: Stage, region: str) -> bool:
        """Whether a region is in the stage's prompt."""
        return region in ALWAYS_VISIBLE or (region in self.layout(stage) and region not in stage.context.hide)

    def layouts(self) -> Iterator[tuple[KeyPath, dict[str, Region]]]:
        """The global layout, then that of each stage with its own, each with its key path."""
        yield ("context", "regions"), self.context.regions
        for stage in self.stages.values():
            if stage.context.regions is not None:
                yield ("stages", stage.name, "context", "regions"), stage.context.regions

    def scripts(self) -> list[Script]:
        """Every script that the blueprint names, other than seeds."""
        named: list[tuple[KeyPath, str | None, str]] = [
            (("agent", "output", "validator"), self.agent.output.validator, "validate")
        ]
        for key, layout in self.layouts():
            named += [((*key, name, "script"), region.script, "render") for name, region in layout.items()]
        for name, stage in self.stages.items():
            named.append((("stages", name, "output", "validator"), stage.output.validator, "validate"))
            named += [
                (("stages", name, "hooks", hook), path, hook) for hook, path in structs.asdict(stage.hooks).items()
            ]
        named += [(("mime_types", name, "check"), row.check or None, "check") for name, row in self.mime_types.items()]
        for index, dependency in enumerate(self.dependencies):
            named.append((("dependencies", index, "check"), dependency.check, "check"))
            if dependency.install:
                named.append((("dependencies", index, "install", "script"), dependency.install.script, "install"))
        return [Script(key, path, entry) for key, path, entry in named if path is not None]
