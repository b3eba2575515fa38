"""The agents that can be run by name: reading, checking and saving their blueprints."""

from __future__ import annotations

from pathlib import Path
from typing import Literal

from msgspec import Struct, structs

from leviath.blueprint.load import BlueprintError, Loaded, load
from leviath.blueprint.locate import BUNDLED, MANIFEST, installed
from leviath.errors import LeviathError, did_you_mean
from leviath.files import write_private
from leviath.http.call import Call, Json, Positive, Refusal, refused_as
from leviath.http.paging import Order, Page, Pager, Words
from leviath.lint.rules import lint
from leviath.lint.scripts import require_compiling
from leviath.lint.subject import Subject
from leviath.providers.catalog import Catalog
from leviath.runs.turn_by_turn import Arc, arcs
from leviath.setup import agents, models

_FAN_OUT = ("worker_stage", "worker_agent", "worker_query", "merge_stage", "max_workers", "max_items", "results_region")


class Item(Struct):
    name: str
    version: str
    description: str
    path: str
    stages: list[str]


class Detail(Item):
    manifest: str
    inputs: list[Json]  # key, region, required
    regions: list[Json]
    fan_outs: list[Json]
    stage_routing: list[Json]
    edges: list[Arc]
    dependencies: list[Json]


class Manifest(Struct):
    manifest: str


class NamedManifest(Manifest):
    name: str


class Draft(Manifest):
    name: str | None = None  # the agent whose directory holds its scripts


class Verdict(Struct, omit_defaults=True):
    valid: bool
    errors: list[str] = []
    warnings: list[str] = []


def manifest_of(call: Call, name: str) -> Path:
    """The blueprint of the agent with this name. A path is never one, so a client cannot run just any file."""
    found = _by_directory(call)
    if name not in found:
        found |= {it.name: Path(it.path, MANIFEST) for it in _listed(call) if it.source == "configured"}
    if name not in found:
        raise Refusal(404, f"there is no agent '{name}'{did_you_mean(name, found)}: GET /api/blueprints lists them")
    return found[name]


def page(
    call: Call,
    q: str = "",
    sort: Literal["name", "version"] = "name",
    order: Order = "asc",
    bundled: bool = False,
    limit: Positive = 50,
    cursor: str = "",
) -> Page[Item]:
    """The user's agents and, with `bundled`, those of the package too."""
    pager = Pager((q, sort, order, bundled), cursor, limit, key=Words)
    shown = {it.name: it for it in reversed(_listed(call)) if not it.error and (bundled or it.source != "bundled")}
    items = [_item(name, load(Path(it.path))) for name, it in shown.items()]
    items = [it for it in items if any(q.casefold() in text.casefold() for text in (it.name, it.description))]
    return pager.cut([((getattr(it, sort), it.name), it) for it in items], order)


def read(call: Call, name: str) -> Detail:
    """An agent's blueprint, and what it declares."""
    loaded = load(manifest_of(call, name))
    blueprint = loaded.blueprint
    return Detail(
        **structs.asdict(_item(name, loaded)),
        manifest=loaded.text,
        inputs=[given._asdict() for given in blueprint.inputs],
        regions=[_fields(it, "name", "kind", "description", "max_tokens") for it in blueprint.context.regions.values()],
        fan_outs=[{"stage": s.name, **_fields(s, *_FAN_OUT)} for s in blueprint.stages.values() if s.mode == "fan_out"],
        stage_routing=[
            {"stage": stage.name, **_fields(stage, "tool_routing", "output_routing")}
            for stage in blueprint.stages.values()
            if stage.tool_routing or stage.output_routing
        ],
        edges=arcs(blueprint),
        dependencies=[_fields(it, "name", "kind", "required", "description") for it in blueprint.dependencies],
    )


def create(call: Call, body: NamedManifest) -> Item:
    """Install an agent that is only its blueprint."""
    path = call.home.agents / agents.checked_name(body.name) / MANIFEST
    if not (taken := _by_directory(call).get(body.name, BUNDLED)).is_relative_to(BUNDLED):
        raise Refusal(409, f"the agent '{body.name}' exists, at {taken}: change it with PUT, or choose another name")
    return _save(call, body.name, path, body.manifest)


def replace(call: Call, name: str, body: Manifest) -> Item:
    """Replace an agent's blueprint."""
    return _save(call, name, own_manifest(call, name), body.manifest)


def remove(call: Call, name: str) -> None:
    """Delete an installed agent. Its runs are kept."""
    with refused_as(404):
        agents.remove(call.home, name)


def validate(call: Call, body: Draft) -> Verdict:
    """Check a blueprint as `lev validate` would, and save nothing."""
    path = _by_directory(call).get(body.name or "", call.home.agents / ".draft" / MANIFEST)
    return _checked(call, body.manifest, path, models.remembered(call.home, call.config, call.environ))[1]


def own_manifest(call: Call, name: str) -> Path:
    if (path := manifest_of(call, name)).is_relative_to(BUNDLED):
        raise Refusal(404, f"'{name}' is bundled, and you have no copy of it: POST /api/blueprints makes one")
    return path


def _by_directory(call: Call) -> dict[str, Path]:
    found = installed([*call.home.agent_directories(call.config.agent_paths), BUNDLED])
    return {path.parent.name: path.absolute() for path in reversed(found)}


def _listed(call: Call) -> list[agents.Listed]:
    return [it for it in agents.listing(call.home, call.config, call.environ, Path.cwd()) if it.source != "local"]


def _item(name: str, loaded: Loaded) -> Item:
    agent = loaded.blueprint.agent
    return Item(name, agent.version, agent.description, str(loaded.directory), [*loaded.blueprint.stages])


def _fields(value: object, *names: str) -> Json:
    return {name: getattr(value, name) for name in names}


def _checked(call: Call, text: str, path: Path, catalog: Catalog | None) -> tuple[Loaded | None, Verdict]:
    try:
        require_compiling(loaded := load(path, text))
    except BlueprintError as error:
        return None, Verdict(False, [str(problem) for problem in error.problems])
    findings = lint(Subject(loaded, call.home, catalog, call.environ))
    errors, warnings = ([str(it) for it in findings if it.severity == level] for level in ("error", "warning"))
    return None if errors else loaded, Verdict(not errors, errors, warnings)


def _save(call: Call, name: str, path: Path, text: str) -> Item:
    """What this machine lacks, such as a provider's key, does not stop a blueprint from being saved."""
    loaded, verdict = _checked(call, text, path, None)
    if loaded is None:
        raise LeviathError(f"the blueprint was not saved: {'; '.join(verdict.errors)}")
    write_private(path, text)
    return _item(name, loaded)
