"""From a blueprint file and the config to a plan, or to the reason why this machine cannot run it."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import structs

from leviath.blueprint.load import Loaded, load
from leviath.errors import LeviathError
from leviath.guard.decide import Guard
from leviath.lint.rules import lint
from leviath.lint.scripts import require_compiling
from leviath.lint.subject import Subject
from leviath.providers.contract import Choice
from leviath.runs import events as e
from leviath.runs import output_spec
from leviath.runs.plan import Plan, Sources
from leviath.runs.records import OutputRequest
from leviath.tomlfile import read_script, read_text

if TYPE_CHECKING:
    from leviath.runs.engine import Engine

log = logging.getLogger("leviath")

BLUEPRINTS_KEPT = 64


class Blueprints:
    """A file is parsed and linted again only when its text changes."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._loaded: dict[Path, Loaded] = {}

    def load(self, path: Path, text: str | None = None) -> Loaded:
        known = self._loaded.get(path)
        if known and not known.blueprint.scripts() and known.text == (read_text(path) if text is None else text):
            return known
        loaded = load(path, text)
        require_compiling(loaded)
        if known is None or known.text != loaded.text:
            self._log_findings(loaded)
        if len(self._loaded) >= BLUEPRINTS_KEPT:
            self._loaded.clear()
        self._loaded[path] = loaded
        return loaded

    def _log_findings(self, loaded: Loaded) -> None:
        engine = self._engine
        for found in lint(Subject(loaded, engine.home, engine.providers.catalog(engine.config), engine.environ)):
            if found.severity != "note":
                log.info("%s: %s [%s]", loaded.path, found.message, found.code)


async def make_plan(
    engine: Engine, loaded: Loaded, launch: e.Launch, guard: Guard, output: OutputRequest | None, *, is_capped: bool
) -> Plan:
    blueprint, config = loaded.blueprint, engine.config
    models = await engine.models.choose(blueprint, config, launch.model_override)
    path, kit = engine.plans.kits.origin(loaded.path)
    plan = engine.plan_of(
        Sources(
            path=path,
            kit=kit,
            text=loaded.text,
            digest=loaded.digest,
            scripts=script_texts(loaded),
            models=priced(models) if is_capped else models,
            output_request=output,
            asks_questions=guard.asks_questions and launch.attended,
            asks_checkpoints=guard.asks_checkpoints,
            default_max_iterations=config.limits.default_max_iterations,
            nudge=config.nudge,
            batch_tool_hint=config.batch_tool_hint,
            exact_layout=config.exact_layout,
            max_media_bytes=config.mime.max_media_bytes_per_request,
            found=await engine.toolbox.find(blueprint, loaded.directory, launch, config, guard),
        )
    )
    for stage in plan.stages.values():
        if stage.output.schema:
            output_spec.compiled(stage.output.schema)
    return plan


def script_texts(loaded: Loaded) -> dict[str, str]:
    paths = (script.path for script in loaded.blueprint.scripts() if script.key[0] != "dependencies")
    return {path: read_script(loaded.directory / path) for path in paths}


def priced(models: Choice) -> Choice:
    """A spend cap can count only what has a price. Failovers without one are left out."""
    for stage, (first, *_) in models.stages.items():
        if first.price is None:
            raise LeviathError(
                f"a spend cap needs prices, and {first.label} (stage '{stage}') has none: set input_per_mtok and "
                f'output_per_mtok under [model_capabilities."{first.id}"] in config.toml, or run without the cap'
            )
    return structs.replace(
        models,
        stages={stage: tuple(model for model in listed if model.price) for stage, listed in models.stages.items()},
        summarizer=models.summarizer if models.summarizer and models.summarizer.price else None,
        titlers=tuple(model for model in models.titlers if model.price),
    )


def advice(plan: Plan) -> Iterator[str]:
    """What the caller should hear as the run starts."""
    blueprint, sources = plan.blueprint, plan.sources
    yield from sources.models.warnings
    stages = blueprint.stages.values()
    yield from sources.found.warnings
    if plan.unmatched and not sources.found.unapproved:
        yield f"no tool was found for these names, so they grant nothing: {', '.join(plan.unmatched)}"
    if any(output_spec.is_overruled(sources.output_request, stage.output, blueprint.agent.output) for stage in stages):
        yield "the requested format is not the blueprint's, so its schema, validator and artifacts do not apply"
    for stage in () if sources.asks_checkpoints else stages:
        for point in stage.interaction_points:
            if point.unattended == "ask":
                yield f"the checkpoint '{point.name}' of stage '{stage.name}' waits for a person, even unattended"
