"""Rules about the memory, and the types of file in it."""

from __future__ import annotations

from collections.abc import Iterator

from leviath.blueprint.load import load
from leviath.blueprint.locate import locate
from leviath.blueprint.regions import ALWAYS_VISIBLE, ROLLING
from leviath.blueprint.seeds import CallerSeed, ToolSeed
from leviath.errors import LeviathError
from leviath.lint.subject import Hits, Subject
from leviath.mime.registry import Registry
from leviath.tomlfile import KeyPath


def unknown_region(it: Subject) -> Hits:
    known = it.blueprint.region_names
    for at, name in _loosely_named(it):
        if name and name not in known:
            yield at, f"names the unknown region '{name}'", it.suggest(name, known) or "declare it in [context.regions]"


def _loosely_named(it: Subject) -> Iterator[tuple[KeyPath, str | None]]:
    """The region names that a run does without, and that therefore do not stop the load."""
    for at, region in it.regions():
        yield (*at, "source_region"), region.source_region
    for at, stage in it.stages():
        yield (*at, "results_region"), stage.results_region
        for index, point in enumerate(stage.interaction_points):
            yield (*at, "interaction_points", index, "document_region"), point.document_region
        for edge in stage.edges:
            where = (*at, "transitions", edge.target)
            for name in edge.gate.require_regions if edge.gate else ():
                yield (*where, "gate", "require_regions"), name
            for key in ("carry", "compact", "clear"):
                yield from (((*where, "transform_config", key), name) for name in getattr(edge.transform_config, key))


def unknown_child_region(it: Subject) -> Hits:
    search = it.home.agent_directories(it.config.agent_paths)
    for index, transform in enumerate(it.blueprint.transforms):
        try:
            child = load(locate(transform.to_blueprint, cwd=it.loaded.directory.parent, search=search)).blueprint
        except LeviathError:
            continue  # it may be installed later, or on the machine that does the running
        known = {*child.context.regions, *ALWAYS_VISIBLE}
        for position, mapping in enumerate(transform.mappings):
            if child.agent.name == transform.to_blueprint and (name := mapping.to_region) not in known:
                complaint = f"names '{name}', which is not a region of the agent '{child.agent.name}'"
                yield ("transforms", index, "mappings", position, "to_region"), complaint, it.suggest(name, known)


def compact_summarizes_deliverable(it: Subject) -> Hits:
    for at, stage in it.stages():
        if (edge := next((edge for edge in stage.edges if edge.transform == "compact"), None)) is None:
            continue
        for name, region in it.blueprint.layout(stage).items():
            if region.required and region.summarizable and not region.fixed:
                complaint = f"replaces the required region '{name}' with a summary"
                yield (*at, "transitions", edge.target), complaint, f"set summarizable = false on '{name}', or pin it"


def required_region_unenforceable(it: Subject) -> Hits:
    writers = [s for _, s in it.stages() if it.grants(s, "context_write") or it.grants(s, "context_append")]
    settled = {given.region for given in it.blueprint.inputs}.union(ALWAYS_VISIBLE if writers else ())
    settled |= {name for stage in writers for name in it.blueprint.layout(stage).keys() - stage.context.hide}
    for at, region in it.regions():
        if region.required and region.name not in settled and not isinstance(region.seed, CallerSeed):
            settled.add(region.name)
            complaint = "is never enforced: no stage that sees the region can write to it"
            yield (*at, "required"), complaint, "grant context_write to the stage that should fill it"


def unbounded_percentage_budget(it: Subject) -> Hits:
    models = [model for _, stage in it.stages() for model in it.pinned_models(stage)]
    known = [model for model in models if not model.window_is_guess and "text/*" in model.output_types]
    if widest := max(known, key=lambda model: model.window, default=None):
        for at, region in it.regions():
            if region.kind in ROLLING and region.budget is not None and region.max_tokens is None:
                complaint = f"lets the region grow to {region.size(widest.window):,} tokens on {widest.label}"
                yield (*at, "budget"), complaint, "add max_tokens: every turn pays for what a region holds"


def tool_seed(it: Subject) -> Hits:
    for name, region in it.blueprint.context.regions.items():
        if isinstance(seed := region.seed, ToolSeed):
            when = "at the start of a run" if seed.refresh == "once" else "each time a stage is entered"
            complaint = f"calls {', '.join(call.name for call in seed.calls)} {when}"
            yield ("context", "regions", name, "seed"), complaint, "at the start, each tool's policy must be allow"


def mime_type_overrides_builtin(it: Subject) -> Hits:
    builtin = Registry()
    for mime_type, row in it.blueprint.mime_types.items():
        for field in ("family", "text") if mime_type in builtin.rows else ():
            if getattr(row, field) not in (None, usual := getattr(builtin.row(mime_type), field)):
                complaint = f"changes how a built-in type is treated (it is usually {str(usual).lower()})"
                yield ("mime_types", mime_type, field), complaint, "remove it, or declare a type of your own"
