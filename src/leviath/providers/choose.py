"""Which models each stage runs on, best first."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from itertools import dropwhile
from typing import Literal

from msgspec import Struct

from leviath.blueprint.model import Blueprint, Compaction, Stage
from leviath.blueprint.models import ModelRef
from leviath.config.model import Config
from leviath.errors import LeviathError, did_you_mean
from leviath.mime.patterns import matches_any, overlaps
from leviath.paths import Home
from leviath.providers.catalog import Catalog
from leviath.providers.contract import Choice, FindScripts, Model
from leviath.providers.known import PRICES, identity
from leviath.providers.model_cache import recall
from leviath.providers.vendors import LOCAL, maker_of

TRY_LOCAL = "With no key, `--model local/default` runs a small model on this machine."


class Refusal(Struct, frozen=True):
    """A candidate that may not run. It stops the spawn if it is the stage's first."""

    model: Model
    kind: Literal["unserved", "retains"]
    reason: str


class Lineup(Struct, frozen=True):
    """A stage's candidates in order, those of them that are refused, and why entries gave no candidate."""

    candidates: tuple[Model, ...]
    refusals: tuple[Refusal, ...]
    skipped: dict[ModelRef, str]
    moved: bool  # a user's setting, and not the blueprint, gave the first candidate

    @property
    def usable(self) -> tuple[Model, ...]:
        refused = [refusal.model for refusal in self.refusals]
        return tuple(model for model in self.candidates if model not in refused)

    @property
    def fault(self) -> str | None:
        """Why the stage cannot start."""
        if not self.candidates:
            return "\n  ".join(["no model can run here:", *dict.fromkeys(self.skipped.values()), TRY_LOCAL])
        return next((refusal.reason for refusal in self.refusals if refusal.model is self.candidates[0]), None)


def survey(
    blueprint: Blueprint,
    config: Config,
    home: Home,
    environ: Mapping[str, str],
    find_scripts: FindScripts | None = None,
) -> Catalog:
    """A catalog that can judge a blueprint, for a short command: read from the cache and topped up if need be."""
    catalog = Catalog(config, recall(home.model_cache), find_scripts(config) if find_scripts else None)
    return catalog.refreshed(mentioned(blueprint, config, None), home.model_cache, environ, patience=0)


def mentioned(blueprint: Blueprint, config: Config, override: str | None) -> set[ModelRef]:
    """Every model that `choose` may ask the catalog about."""
    refs = {*_title_refs(config), ModelRef(blueprint.compaction.provider, blueprint.compaction.model)}
    if override and "/" in override:
        return refs | {_split(override)}
    for stage in blueprint.stages.values():
        refs.update(ModelRef(ref.provider, override or ref.model) for ref in stage.model.models)
    for name in filter(None, (override, config.override_model, config.fallback_model)):
        refs |= {ModelRef(None, name), ModelRef(config.main_provider, name)}
    return refs | set(_fallback_order(config))


def choose(blueprint: Blueprint, catalog: Catalog, override: str | None = None) -> Choice:
    """`override` is `--model`. Raises LeviathError, naming the stage, if one has no model to start on."""
    stages, warnings = {}, []
    for name, stage in blueprint.stages.items():
        lineup = line_up(blueprint, stage, catalog, override)
        if lineup.fault:
            raise LeviathError(f"Stage '{name}': {lineup.fault}")
        stages[name] = lineup.usable
        warnings += [f"Skipped a model: {why}" for why in _surprising_skips(stage, lineup, catalog)]
        warnings += [f"Dropped a failover: {refusal.reason}" for refusal in lineup.refusals]
        if lineup.moved:
            warnings.append(f"Stage '{name}' runs on {stages[name][0].label} because of a setting in config.toml")
        warnings += _doubts(catalog, stages[name])
    first = stages[blueprint.entry]
    return Choice(
        stages, _summarizer(blueprint, catalog, stages), _titlers(catalog, first), tuple(dict.fromkeys(warnings))
    )


def _summarizer(blueprint: Blueprint, catalog: Catalog, stages: dict[str, tuple[Model, ...]]) -> Model | None:
    """Summaries do not take work off this machine, nor by default to a vendor that nobody chose."""
    wanted, used = blueprint.compaction, {models[0].provider for models in stages.values()}
    unchosen = wanted == Compaction() and wanted.provider not in {*used, *catalog.preferred}
    if unchosen or (used == {LOCAL} and wanted.provider != LOCAL):
        return None
    return next(iter(_usable(catalog, [ModelRef(wanted.provider, wanted.model)])), None)


def _surprising_skips(stage: Stage, lineup: Lineup, catalog: Catalog) -> Iterator[str]:
    """A list of models is expected to name vendors that the user has no key for, and failovers that go unused."""
    failovers = list(dropwhile(lineup.skipped.__contains__, map(catalog.pin, stage.model.models)))
    for ref, why in lineup.skipped.items():
        if catalog.script(ref.provider) if ref.provider else not (ref in failovers or _why_keyless(catalog, ref.model)):
            yield why


def line_up(blueprint: Blueprint, stage: Stage, catalog: Catalog, override: str | None = None) -> Lineup:
    config, skipped = catalog.config, dict[ModelRef, str]()
    if override and "/" in override:
        written = found = _resolve(catalog, [_split(override)], skipped)
    else:
        written = _resolve(catalog, _entries(stage, catalog, override), skipped)
        if override and not written:
            written = _resolve(catalog, [ModelRef(None, override)], skipped)
        leading, trailing = [], []
        if stage.model.allow_user_default:
            leading = _user_default(catalog, config.override_model and (override or config.override_model), override)
            trailing = _user_default(catalog, config.fallback_model, None)
        found = [*written, *leading, *trailing, *_resolve(catalog, _fallback_order(config), {})]
        if stage.model.allow_user_default:
            found = _grouped(found, leading, catalog.preferred)
    moved = bool(found) and found[:1] != written[:1]
    types = input_types(blueprint, stage)
    candidates = sorted(dict.fromkeys(found), key=lambda model: not all(reads(model, kind) for kind in types))
    refusals = filter(None, (_refusal(catalog, model) for model in candidates))
    return Lineup(tuple(candidates), tuple(refusals), skipped, moved)


def input_types(blueprint: Blueprint, stage: Stage) -> tuple[str, ...]:
    """The types of file that a stage sends to its model other than as text."""
    seen = (region for region in blueprint.layout(stage).values() if blueprint.sees(stage, region.name))
    accepted = stage.input.accepts or [kind for region in seen for kind in region.accepts]
    as_text = ("text/*", *stage.input.as_text)
    return tuple(dict.fromkeys(kind for kind in accepted if kind != "*/*" and not matches_any(as_text, kind)))


def reads(model: Model, kind: str) -> bool:
    return any(overlaps(kind, taken) for taken in model.input_types)


def _split(label: str) -> ModelRef:
    provider, _, name = label.partition("/")
    return ModelRef(provider, name)


def _fallback_order(config: Config) -> list[ModelRef]:
    return [_split(label) for label in config.providers.fallback_order]


def _entries(stage: Stage, catalog: Catalog, override: str | None) -> list[ModelRef]:
    if not override:
        return list(stage.model.models)
    refs = [ModelRef(catalog.pin(ref).provider, override) for ref in stage.model.models]
    return [ref for ref in refs if not (ref.provider and _only_elsewhere(catalog, ref.provider, override))]


def _only_elsewhere(catalog: Catalog, provider: str, name: str) -> bool:
    return not catalog.serves(provider, name) and any(catalog.serves(other, name) for other in catalog.routes)


def _resolve(catalog: Catalog, refs: list[ModelRef], skipped: dict[ModelRef, str]) -> list[Model]:
    """The models that the entries stand for. Those that stand for none are added to `skipped`."""
    models = []
    for ref in map(catalog.pin, refs):
        if not ref.model and (script := catalog.script(ref.provider or "")):
            ref = ModelRef(ref.provider, script.about.default_model or "")
        if ref.provider is None:
            served = [(provider, catalog.serves(provider, ref.model)) for provider in catalog.preferred]
            models += [catalog.model(provider, name) for provider, name in served if name]
            if not any(name for _, name in served):
                skipped[ref] = _why_unserved(catalog, ref.model)
        elif why := catalog.why_unusable(ref.provider) or (None if ref.model else "no model is named after the '/'"):
            skipped[ref] = why
        else:
            renamed = catalog.lacks(ref.provider, ref.model) and catalog.serves(ref.provider, ref.model)
            models.append(catalog.model(ref.provider, renamed or ref.model))
    return models


def _why_unserved(catalog: Catalog, name: str) -> str:
    if other := next((provider for provider in catalog.routes if catalog.serves(provider, name)), None):
        return f"'{name}' is served by {other}, which is not preferred: add it to [providers] provider_order"
    if why := _why_keyless(catalog, name):
        return f"no provider serves '{name}' ({why})"
    listed = [identity(theirs) for provider in catalog.preferred for theirs in catalog.listing(provider) or ()]
    return f"no provider serves '{name}'{did_you_mean(identity(name), listed or PRICES)}"


def _why_keyless(catalog: Catalog, name: str) -> str | None:
    """Why the provider that one would expect to serve a model cannot be used, if it cannot."""
    maker = maker_of(identity(name))
    return next(filter(None, map(catalog.why_unusable, [maker] if maker else catalog.preferred)), None)


def _user_default(catalog: Catalog, name: str | None, override: str | None) -> list[Model]:
    """`override_model` or `fallback_model`, on the default provider. If the user set none, on whichever serves it."""
    provider = catalog.config.main_provider
    if not name or (override and _only_elsewhere(catalog, provider, name)):
        return []
    anywhere = [] if catalog.config.has_preference else _resolve(catalog, [ModelRef(None, name)], {})
    return anywhere or _resolve(catalog, [ModelRef(provider, name)], {})


def _grouped(models: list[Model], leading: list[Model], preferred: tuple[str, ...]) -> list[Model]:
    """The same model on every provider, the preferred first, before the next model."""
    names = list(dict.fromkeys(identity(model.id) for model in (*leading, *models)))
    ranks = {provider: rank for rank, provider in enumerate(preferred)}
    return sorted(models, key=lambda model: (names.index(identity(model.id)), ranks.get(model.provider, len(ranks))))


def _refusal(catalog: Catalog, model: Model) -> Refusal | None:
    if catalog.lacks(model.provider, model.id):
        hint = did_you_mean(model.id, catalog.listing(model.provider) or ())
        return Refusal(model, "unserved", f"{model.provider} does not serve '{model.id}'{hint}")
    if catalog.config.providers.zero_retention and model.retention != "zero":
        remedy = f"choose another model, or add {model.provider} to zero_retention_agreements if you have one"
        reason = f"zero_retention is on, but the retention of {model.label} is {model.retention}: {remedy}"
        return Refusal(model, "retains", reason)
    return None


def _usable(catalog: Catalog, refs: list[ModelRef]) -> list[Model]:
    return [model for model in _resolve(catalog, refs, {}) if not _refusal(catalog, model)]


def _doubts(catalog: Catalog, models: tuple[Model, ...]) -> Iterator[str]:
    for model in models:
        if error := catalog.listing_error(model.provider):
            yield f"Could not read the list of {model.provider}'s models: {error}"
        if model.window_is_guess:
            yield (
                f"The window of {model.label} is not known, so {model.window} tokens are assumed: "
                f'set max_context_tokens under [model_capabilities."{model.id}"] in config.toml'
            )


def _title_refs(config: Config) -> list[ModelRef]:
    title = config.title
    return [ModelRef(title.provider, title.model)] if title.enabled and title.model else []


def _titlers(catalog: Catalog, first: tuple[Model, ...]) -> tuple[Model, ...]:
    title = catalog.config.title
    if not title.enabled:
        return ()
    named = _usable(catalog, _title_refs(catalog.config))
    if not named and (title.provider or title.model):
        named = _usable(catalog, [ModelRef(title.provider or first[0].provider, title.model or first[0].id)])
    # A run on the local model sends its task to a vendor only if [title] says to.
    models = dict.fromkeys([*named, *(() if first[0].provider == LOCAL else first)])
    return tuple(model for model in models if model.provider != LOCAL and "text/*" in model.output_types)
