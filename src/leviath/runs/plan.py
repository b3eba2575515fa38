"""What is fixed when a run starts. It is stored once by hash, and shared by every run that starts the same way."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from weakref import WeakValueDictionary

from msgspec import Struct, json, structs

from leviath.blueprint.load import parse
from leviath.blueprint.settings import Output
from leviath.blueprint.stage import Stage
from leviath.config.model import Nudge as NudgeDefaults
from leviath.context.layout import resolve
from leviath.context.media import MediaRules
from leviath.context.window import Target
from leviath.guard import names
from leviath.providers.contract import Choice, Model
from leviath.runs import output_spec
from leviath.runs.records import OutputRequest
from leviath.store.database import Database
from leviath.tools.catalog import TOOLS, CallFound, Tool, adopted
from leviath.tools.found import FileTool, Found, FoundTool

BATCH_HINT = "When several tool calls do not depend on each other's results, make them all in one reply."
NUDGE = "You have not used a tool yet. Do the work of this stage with your tools, rather than describing it."
EDITING_TOOLS = frozenset({"write_file", "edit_file"})


class Sources(Struct, frozen=True, kw_only=True):
    """The blueprint and the settings that a run keeps for life, whatever later becomes of the files."""

    path: str
    text: str
    digest: str
    scripts: dict[str, str]
    models: Choice
    output_request: OutputRequest | None
    asks_questions: bool
    asks_checkpoints: bool
    default_max_iterations: int
    nudge: NudgeDefaults
    batch_tool_hint: bool
    exact_layout: bool
    max_media_bytes: int
    kit: str | None = None  # on a cluster: the hash of the archive that holds the blueprint's files
    found: Found = Found()  # the one part that can change during a run, which then takes a new plan


class StagePlan(Struct, frozen=True, kw_only=True):
    """A stage with every cascade and default applied."""

    stage: Stage
    index: int
    models: tuple[Model, ...]
    targets: tuple[Target, ...]  # one for each model
    tools: dict[str, Tool]
    modifying: frozenset[str]
    output: Output
    max_iterations: int  # 0: no limit
    nudges: int
    nudge: str


class Plan:
    def __init__(self, sha256: str, sources: Sources, plans: Plans) -> None:
        self.sha256, self.sources, self.plans = sha256, sources, plans
        self._kit = plans.kits.unpacked(sources.kit)
        tools = (self._in_kit(found) for found in sources.found.tools)
        self.tools = TOOLS | {found.spec.name: adopted(found, plans.call) for found in tools}
        self.blueprint = output_spec.owing(parse(sources.text).blueprint, sources.output_request)
        self.directory = self.here(sources.path).parent
        self.stages = {s.name: self._stage(index, s) for index, s in enumerate(self.blueprint.stages.values())}
        self.layouts = resolve(
            self.blueprint,
            {name: plan.models[0].window for name, plan in self.stages.items()},
            {name: _instructions(plan) for name, plan in self.stages.items()},
        )

    def here(self, path: str) -> Path:
        """Where this machine has what was at an absolute path for whoever started the run."""
        return self._kit / path.lstrip("/") if self._kit else Path(path)

    def _in_kit(self, tool: FoundTool) -> FoundTool:
        """Another worker may have found it, in its own copy of the kit."""
        if self._kit and isinstance(tool, FileTool) and (path := tool.path.partition(f"/{self.sources.kit}/")[2]):
            return structs.replace(tool, path=str(self.here(path)))
        return tool

    @cached_property
    def brought_agents(self) -> list[Path]:
        return self.plans.kits.agent_folders(self._kit) if self._kit else []

    @cached_property
    def unmatched(self) -> list[str]:
        """The names in `available_tools` that stand for no tool."""
        granted = {name for stage in self.blueprint.stages.values() for name in self.sources.found.granted(stage)}
        return sorted(granted - self.tools.keys())

    @cached_property
    def requires_output(self) -> bool:
        return any(stage.require_output for stage in self.blueprint.stages.values())

    @cached_property
    def can_modify(self) -> bool:
        return any(plan.modifying & plan.tools.keys() for plan in self.stages.values())

    @cached_property
    def refreshes_seeds(self) -> bool:
        return any(getattr(r.seed, "refresh", None) == "each_stage" for r in self.blueprint.context.regions.values())

    def _stage(self, index: int, stage: Stage) -> StagePlan:
        sources, agent = self.sources, self.blueprint.agent
        output = output_spec.cascade(sources.output_request, stage.output, agent.output)
        tools = {
            name: _described(self.tools[name], output)
            for name in sources.found.granted(stage)
            if name in self.tools
            and (name not in names.BLOCKING or sources.asks_questions or name in stage.required_tools)
        }
        hints = (
            (BATCH_HINT,)
            if tools and _first(stage.batch_tool_hint, agent.batch_tool_hint, sources.batch_tool_hint)
            else ()
        )
        nudged = _first(
            stage.nudge.enabled,
            agent.nudge.enabled,
            sources.nudge.enabled,
            bool(tools) and not stage.interaction_points,
        )
        required = ", ".join(name for name, region in self.blueprint.layout(stage).items() if region.required)
        nudge = stage.nudge.text or agent.nudge.text or sources.nudge.text or NUDGE
        models = sources.models.stages[stage.name]
        return StagePlan(
            stage=stage,
            index=index,
            models=models,
            targets=tuple(_target(model, stage, tools, hints, sources) for model in models),
            tools=tools,
            modifying=EDITING_TOOLS.union(*(edge.gate.tools for edge in stage.edges if edge.gate)),
            output=output,
            max_iterations=(
                0 if stage.mode == "fan_out" else _first(stage.max_iterations, sources.default_max_iterations)
            ),
            nudges=_first(stage.nudge.max, agent.nudge.max, sources.nudge.max) if nudged else 0,
            nudge=nudge.replace("{stage}", stage.name).replace("{regions}", required),
        )


def _first(*values: int | None) -> int:
    return next(value for value in values if value is not None)


def _described(tool: Tool, output: Output) -> Tool:
    if tool.name != "submit_output":
        return tool
    description = "\n".join([tool.spec.description, *output_spec.describe(output)])
    return structs.replace(tool, spec=structs.replace(tool.spec, description=description))


def _target(model: Model, stage: Stage, tools: dict[str, Tool], hints: tuple[str, ...], sources: Sources) -> Target:
    price = model.price
    # A free or unpriced model still saves time on a prefix that it has seen, so it is treated like any other.
    write, read = (
        (price.cache_write / price.input, price.cache_read / price.input) if price and price.input else (1, 0.1)
    )
    specs = tuple(tool.spec for tool in tools.values()) if model.takes_tools else ()
    media = MediaRules(model.input_types, stage.input.as_text, sources.max_media_bytes)
    hints, turns = hints if specs else (), model.takes_system and model.takes_system_turns
    exact = sources.exact_layout
    return Target(model.label, model.window, specs, hints, write, read, exact, media, turns, model.takes_tool_turns)


def _instructions(plan: StagePlan) -> str:
    parts = [plan.stage.system_prompt, plan.stage.split_prompt]
    if plan.stage.require_output:
        parts.append(output_spec.demand(plan.output))
    return "\n\n".join(part.strip() for part in parts if part.strip())


class Kits:
    """Where blueprints' files are. On one machine they stay in place; a cluster sends them along with each run."""

    def origin(self, path: Path) -> tuple[str, str | None]:
        """For a blueprint on this machine: the path that its user knows, and the hash of its kit."""
        return str(path), None

    def unpacked(self, sha256: str | None) -> Path | None:
        return None

    def agent_folders(self, kit: Path) -> list[Path]:
        return []


class Plans:
    """The plans in use. One lives for as long as a run holds it; the latest is kept for the next spawn."""

    def __init__(self, stored: Database, call: CallFound | None = None, kits: Kits | None = None) -> None:
        """`call` runs the tools that are not built in. Plans that are only read need none."""
        self._stored, self.call, self.kits = stored, call, kits or Kits()
        self._by_hash: WeakValueDictionary[str, Plan] = WeakValueDictionary()
        self._latest: Plan | None = None

    def get(self, sha256: str) -> Plan:
        return self._by_hash.get(sha256) or self._make(sha256, self._stored.blob(sha256))

    def of(self, sources: Sources, store: Callable[[bytes], str]) -> Plan:
        data = json.encode(sources)
        sha256 = store(data)  # every time, since it goes when the last run that used it is deleted
        return self._by_hash.get(sha256) or self._make(sha256, data)

    def _make(self, sha256: str, data: bytes) -> Plan:
        plan = self._by_hash[sha256] = self._latest = Plan(sha256, json.decode(data, type=Sources), self)
        return plan
