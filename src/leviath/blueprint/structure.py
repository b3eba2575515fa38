"""The mistakes that lie between keys, and so show only once the whole blueprint is read. One rule a function."""

from collections.abc import Iterator
from typing import Any

from leviath.blueprint.edges import Edge
from leviath.blueprint.model import Blueprint
from leviath.blueprint.regions import ALWAYS_VISIBLE
from leviath.blueprint.routes import can_finish
from leviath.blueprint.stage import Stage
from leviath.blueprint.values import TOOL_GROUPS
from leviath.errors import LeviathError
from leviath.tomlfile import KeyPath
from leviath.tomlread import Report

_LARGE_LAYOUT = 20000
_WORKING_ROOM = 8000
_MAX_WRITTEN = {"stages": 10_000, "regions": 20_000}
_MAX_STAGE_REGIONS = 1_000_000  # checks and runs look at each region of each stage
_MODIFYING = ("write_file", "edit_file", "@builtin", "@all")
_WORKER_KEYS = ("worker_agent", "worker_stage", "worker_query")
_STUCK_KEYS = tuple(key for key in Edge.__struct_fields__ if key.startswith("stuck_after_"))
_DEPENDENCY_KEY = {"mcp_server": "server", "env": "var", "binary": "command", "script": "check"}


def _stages(blueprint: Blueprint) -> Iterator[tuple[KeyPath, Stage]]:
    return ((("stages", name), stage) for name, stage in blueprint.stages.items())


def _edges(blueprint: Blueprint) -> Iterator[tuple[KeyPath, Stage, Edge]]:
    for at, stage in _stages(blueprint):
        yield from (((*at, "transitions", edge.target), stage, edge) for edge in stage.edges)


def refuse_too_many(data: dict[str, Any]) -> None:
    """Counted in the parsed file, before anything is built from it."""

    def table(owner: object, key: str) -> dict[str, Any]:
        return found if isinstance(owner, dict) and isinstance(found := owner.get(key), dict) else {}

    stages = table(data, "stages")
    regions = sum(len(table(table(owner, "context"), "regions")) for owner in (data, *stages.values()))
    for what, count in (("stages", len(stages)), ("regions", regions)):
        if count > _MAX_WRITTEN[what]:
            raise LeviathError(f"it has {count:,} {what}, over the limit of {_MAX_WRITTEN[what]:,}: split the agent")


def stages_have_names(blueprint: Blueprint, report: Report) -> None:
    for at, stage in _stages(blueprint):
        if not stage.name.strip():
            report.error(at, "has an empty stage name")


def size_is_within_the_limit(blueprint: Blueprint, report: Report) -> None:
    if (count := sum(len(blueprint.layout(stage)) for stage in blueprint.stages.values())) > _MAX_STAGE_REGIONS:
        complaint = f"have {count:,} regions, counting each once a stage, over the limit of {_MAX_STAGE_REGIONS:,}"
        report.error(("stages",), complaint, "split the agent, or give stages layouts of their own")


def routes_lead_to_an_end(blueprint: Blueprint, report: Report) -> None:
    named: list[tuple[KeyPath, str | None]] = [(("agent", "entry_stage"), blueprint.agent.entry_stage)]
    named += [(at, edge.target) for at, _, edge in _edges(blueprint)]
    for at, stage in _stages(blueprint):
        named += [((*at, "merge_stage"), stage.merge_stage), ((*at, "worker_stage"), stage.worker_stage)]
    unknown = [(at, name) for at, name in named if name is not None and name not in blueprint.stages]
    for at, name in unknown:
        report.error(at, f"names the unknown stage '{name}'", report.suggest(name, blueprint.stages))
    is_graph = any(stage.transitions is not None for stage in blueprint.stages.values())
    if is_graph and not unknown and not can_finish(blueprint):
        fix = "give the stage that ends the run `transitions = {}`"
        report.error(("stages", blueprint.entry), "has no path to a terminal stage, so a run could never end", fix)


def self_edges_are_bounded(blueprint: Blueprint, report: Report) -> None:
    for at, stage, edge in _edges(blueprint):
        if edge.target == stage.name and stage.max_revisits is None:
            report.error(at, f"leads back to its own stage, so '{stage.name}' needs max_revisits")


def only_stuck_edges_have_thresholds(blueprint: Blueprint, report: Report) -> None:
    for at, _, edge in _edges(blueprint):
        given = [key for key in _STUCK_KEYS if getattr(edge, key)]
        if edge.condition == "stuck" and not given:
            report.error(at, f"is a stuck edge, so one of {', '.join(_STUCK_KEYS)} must be above 0")
        elif edge.condition != "stuck" and given:
            report.error((*at, given[0]), 'needs condition = "stuck"')


def fan_outs_have_one_kind_of_worker(blueprint: Blueprint, report: Report) -> None:
    for at, stage in _stages(blueprint):
        given = [key for key in _WORKER_KEYS if getattr(stage, key) is not None]
        if stage.mode == "fan_out" and len(given) != 1:
            report.error(at, f"is a fan_out stage, so it needs exactly one of {', '.join(_WORKER_KEYS)}")
        worker = blueprint.stages.get(stage.worker_stage) if stage.worker_stage else None
        if worker and not worker.allow_as_worker:
            report.error((*at, "worker_stage"), f"names '{worker.name}', which needs allow_as_worker = true")


def needed_tools_are_granted(blueprint: Blueprint, report: Report) -> None:
    for at, stage in _stages(blueprint):
        granted = set(stage.available_tools)
        groups = [tool for tool in stage.available_tools if tool.startswith("@")]
        for group in groups:
            if group not in TOOL_GROUPS:
                complaint = f"names the unknown group '{group}'; the groups are {', '.join(TOOL_GROUPS)}"
                report.error((*at, "available_tools"), complaint, report.suggest(group, TOOL_GROUPS))
        for tool in stage.required_tools:
            # What a group, a connector or the global directory holds depends on the machine.
            may_be_granted = groups or stage.available_global_tools or ("__" in tool and stage.available_connectors)
            if tool not in granted and not may_be_granted:
                complaint = f"names '{tool}', which is not in available_tools"
                report.error((*at, "required_tools"), complaint, report.suggest(tool, granted))
        if stage.require_output and "submit_output" not in granted:
            report.error((*at, "require_output"), "needs submit_output in available_tools")


def gates_can_be_met(blueprint: Blueprint, report: Report) -> None:
    regions = [region for _, layout in blueprint.layouts() for region in layout.values()]
    checklists = {region.name for region in regions if region.kind == "checklist"}
    others = {region.name for region in regions}.union(ALWAYS_VISIBLE) - checklists
    for at, stage, edge in _edges(blueprint):
        if (gate := edge.gate) is None:
            continue
        if gate.require_modifications and {*_MODIFYING, *gate.tools}.isdisjoint(stage.available_tools):
            complaint = "can never be met: the stage has no tool that modifies files"
            fix = "grant write_file or edit_file, or name the tool in the gate's tools"
            report.error((*at, "gate", "require_modifications"), complaint, fix)
        if (name := gate.require_no_open_items) in others:
            report.error((*at, "gate", "require_no_open_items"), f"names '{name}', which is not a checklist region")


def _regions_named(blueprint: Blueprint) -> Iterator[tuple[KeyPath, str | None]]:
    for at, stage in _stages(blueprint):
        yield from (((*at, "context", "hide"), name) for name in stage.context.hide)
        yield from (((*at, "context", "reset"), name) for name in stage.context.reset)
        yield from (((*at, "output_routing", pattern), name) for pattern, name in stage.output_routing.items())
    for at, _, edge in _edges(blueprint):
        if gate := edge.gate:
            for key in ("region", "require_region_updated", "require_no_open_items"):
                yield (*at, "gate", key), getattr(gate, key)
            if gate.require_region_entries:
                yield (*at, "gate", "require_region_entries"), gate.require_region_entries.region


def named_regions_exist(blueprint: Blueprint, report: Report) -> None:
    known = blueprint.region_names
    for at, name in _regions_named(blueprint):
        if name is not None and name not in known:
            report.error(at, f"names the unknown region '{name}'", report.suggest(name, known))


def hidden_regions_may_be_hidden(blueprint: Blueprint, report: Report) -> None:
    for at, stage in _stages(blueprint):
        for name in stage.context.hide:
            if name in ALWAYS_VISIBLE:
                report.error((*at, "context", "hide"), f"names '{name}', which is always visible")


def tool_results_go_where_the_stage_sees_them(blueprint: Blueprint, report: Report) -> None:
    for at, stage in _stages(blueprint):
        if (routing := stage.tool_routing) is None:
            continue
        targets: dict[KeyPath, str | None] = {("default_region",): routing.default_region}
        targets |= {("overrides", tool): route.region for tool, route in routing.overrides.items()}
        for key, name in targets.items():
            if name is not None and not blueprint.sees(stage, name):
                visible = (region for region in blueprint.layout(stage) if blueprint.sees(stage, region))
                complaint = f"names '{name}', which is not a region that this stage sees"
                report.error((*at, "tool_routing", *key), complaint, report.suggest(name, visible))


def custom_regions_have_scripts(blueprint: Blueprint, report: Report) -> None:
    for at, layout in blueprint.layouts():
        for name, region in layout.items():
            if region.kind == "custom" and not (region.script or "").strip():
                report.error((*at, name), "is a custom region, so it needs the key 'script'")


def mappings_reach_a_region(blueprint: Blueprint, report: Report) -> None:
    """Only a mapping into this agent can be checked here; any other names a region of the child's."""
    known = dict.fromkeys((*blueprint.context.regions, *ALWAYS_VISIBLE))
    for index, transform in enumerate(blueprint.transforms):
        for position, mapping in enumerate(transform.mappings):
            if transform.to_blueprint == blueprint.agent.name and mapping.to_region not in known:
                at = ("transforms", index, "mappings", position, "to_region")
                report.error(
                    at, f"names the unknown region '{mapping.to_region}'", report.suggest(mapping.to_region, known)
                )


def dependencies_are_complete(blueprint: Blueprint, report: Report) -> None:
    seen = set()
    for index, dependency in enumerate(blueprint.dependencies):
        at, name, kind = ("dependencies", index), dependency.name, dependency.kind
        if name in seen:
            report.error((*at, "name"), f"is a duplicate: there is already a dependency called '{name}'")
        seen.add(name)
        if not getattr(dependency, _DEPENDENCY_KEY[kind]):
            report.error(at, f"('{name}') is of kind {kind}, so it needs the key '{_DEPENDENCY_KEY[kind]}'")
        if dependency.install and dependency.install.server and kind != "mcp_server":
            report.error((*at, "install", "server"), f"is only for kind mcp_server, and '{name}' is of kind {kind}")


def layouts_leave_room_to_work(blueprint: Blueprint, report: Report) -> None:
    """Judged before the task region is added, so that only what the author wrote counts."""
    for at, layout in blueprint.layouts():
        if any(region.budget is not None for region in layout.values()):
            continue
        total = sum(region.size(0) for region in layout.values())
        room = sum(region.size(0) for region in layout.values() if not region.fixed)
        if total >= _LARGE_LAYOUT and room < _WORKING_ROOM:
            complaint = f"leaves {room} of its {total} tokens outside fixed regions; work needs {_WORKING_ROOM}"
            report.error(at, complaint, "add or enlarge a conversation region, or use percentage budgets")


RULES = (
    stages_have_names,
    size_is_within_the_limit,
    routes_lead_to_an_end,
    self_edges_are_bounded,
    only_stuck_edges_have_thresholds,
    fan_outs_have_one_kind_of_worker,
    needed_tools_are_granted,
    gates_can_be_met,
    named_regions_exist,
    hidden_regions_may_be_hidden,
    tool_results_go_where_the_stage_sees_them,
    custom_regions_have_scripts,
    mappings_reach_a_region,
    dependencies_are_complete,
)
