"""Keys that a blueprint sets to no effect. The loader finds those of another mode or kind."""

from __future__ import annotations

from collections.abc import Iterator

from leviath.blueprint.regions import Region
from leviath.blueprint.seeds import ToolSeed
from leviath.blueprint.stage import Stage
from leviath.lint.subject import Hits, Subject
from leviath.settings import Sandbox
from leviath.tomlfile import KeyPath

# A key, whether it would be idle if it were written, and why.
Cases = Iterator[tuple[KeyPath, object, str]]

_SEED_FORMS = ("glob", "files", "literal", "rhai", "command", "tool", "tools", "caller")
_WINDOWS = "the hint is about Windows shells, which are not supported"


def key_has_no_effect(it: Subject) -> Hits:
    for key, is_idle, why in _cases(it):
        if is_idle and it.loaded.has(key):
            yield key, f"has no effect: {why}", "remove it"


def _cases(it: Subject) -> Cases:
    blueprint = it.blueprint
    yield ("agent", "shell_hint"), blueprint.agent.shell_hint, _WINDOWS
    yield from _of_sandbox(("sandbox",), blueprint.sandbox)
    if tracking := blueprint.context.file_tracking:
        region = blueprint.context.regions.get(tracking.region)
        yield ("context", "file_tracking"), region and region.kind != "hashmap", "its region is not a hashmap"
    for at, region in it.regions():
        yield from _of_region(at, region)
        forms = [form for form in _SEED_FORMS if it.loaded.has((*at, "seed", form))]
        yield from (((*at, "seed", form), True, f"the seed's '{forms[0]}' comes first") for form in forms[1:])
    for at, stage in it.stages():
        yield from _of_stage(at, stage, "scratch" in blueprint.region_names)
    for index, transform in enumerate(blueprint.transforms):
        for place, mapping in enumerate(transform.mappings):
            key = "transforms", index, "mappings", place, "fields"
            yield key, mapping.transform != "extract", 'only transform = "extract" reads it'


def _of_sandbox(at: KeyPath, sandbox: Sandbox | None) -> Cases:
    if sandbox:
        yield (*at, "keep_warm"), sandbox.keep_warm, "a container always lasts as long as its run, and no longer"
        yield (*at, "engine"), True, "only config.toml chooses the container program"
        for key in ("image", "network", "mounts", "mount", "on_unavailable"):
            yield (*at, key), sandbox.kind == "none", 'the table has no kind, or kind = "none"'


def _of_region(at: KeyPath, region: Region) -> Cases:
    is_sliding = region.kind == "sliding_window"
    yield (*at, "min_tokens"), region.budget is None, "it is a floor under `budget`, which is not set"
    yield (*at, "overflow"), is_sliding and region.strategy != "bulk", 'only strategy = "bulk" reads it'
    yield (*at, "compact_count"), is_sliding and region.strategy != "compact", 'only strategy = "compact" reads it'
    yield (*at, "required_message"), not region.required, "the region is not required"
    yield (*at, "describe_in_prompt"), region.describe_in_prompt and not region.description, "there is no description"
    yield (*at, "seed", "refresh"), region.seed and not isinstance(region.seed, ToolSeed), "only tool seeds refresh"


def _of_stage(at: KeyPath, stage: Stage, has_scratch: bool) -> Cases:
    yield (*at, "shell_hint"), stage.shell_hint, _WINDOWS
    yield from _of_sandbox((*at, "sandbox"), stage.sandbox)
    if routing := stage.tool_routing:
        is_idle = not (routing.keep_results or has_scratch)
        yield (*at, "tool_routing", "keep_results"), is_idle, "there is no region named scratch"
    for index, point in enumerate(stage.interaction_points):
        is_idle = point.style != "multiple_choice"
        yield (*at, "interaction_points", index, "options"), is_idle, 'only style = "multiple_choice" shows them'
    for edge in stage.edges:
        gate = *at, "transitions", edge.target, "gate"
        yield gate, not edge.normal, f"an edge whose condition is '{edge.condition}' is never held"
        if edge.normal and edge.gate:
            yield (*gate, "region"), not edge.gate.require_modifications, "it only stands in for require_modifications"
