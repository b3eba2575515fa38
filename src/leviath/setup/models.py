"""The models that this machine's providers serve, and what is known of each."""

from __future__ import annotations

import time
from collections.abc import Collection, Mapping
from typing import Any

from leviath.blueprint.models import ModelRef
from leviath.config.model import Config
from leviath.errors import LeviathError, did_you_mean
from leviath.guard.environment import is_secret
from leviath.paths import Home
from leviath.providers import known
from leviath.providers.catalog import Catalog
from leviath.providers.contract import Model, Price
from leviath.providers.model_cache import recall
from leviath.providers.vendors import LOCAL, VENDORS, owner_of, why_missing
from leviath.scripts.provider import ProviderScripts


def provider_names(catalog: Catalog) -> list[str]:
    """Every provider that can be called, once it is configured."""
    names = dict.fromkeys([*VENDORS, *catalog.config.model_providers, *catalog.routes])
    return [name for name in names if (vendor := catalog.vendor(name)) and vendor.wire]


def overview(catalog: Catalog) -> dict[str, Any]:
    """Each provider as JSON, with its place in the order in which they serve a bare model name."""
    config, ranks = catalog.config, {name: rank for rank, name in enumerate(catalog.preferred, 1)}
    rows = [{"id": it, "configured": it in catalog.routes, "rank": ranks.get(it)} for it in provider_names(catalog)]
    order = config.providers.provider_order
    return {"default_provider": config.main_provider, "provider_order": order, "providers": rows}


def require_provider(catalog: Catalog, name: str) -> None:
    if catalog.vendor(name) is None:
        raise LeviathError(f"{why_missing(catalog.config, name)}; `lev providers` lists them")


def remembered(home: Home, config: Config, environ: Mapping[str, str]) -> Catalog:
    """What providers last said. Nobody is asked."""
    return Catalog(config, recall(home.model_cache), ProviderScripts(home, environ, is_secret).find(config))


def priced(catalog: Catalog, providers: Collection[str], home: Home, environ: Mapping[str, str]) -> Catalog:
    """Looks up the prices that neither a listing nor our own table has."""
    refs = [ModelRef(provider, name) for provider in providers for name in catalog.listing(provider) or ()]
    return catalog.refreshed(refs, home.model_cache, environ)


def served(catalog: Catalog, provider: str) -> list[Model]:
    """What a provider lists or, if that is not known, what it is known to have made."""
    if provider == LOCAL:
        return [catalog.model(LOCAL, "default")]
    endpoint, listing = catalog.config.model_providers.get(provider), catalog.listing(provider)
    own = [name for name in (*known.PRICES, *catalog.config.model_capabilities) if owner_of(name) == provider]
    names = [*(own if listing is None else listing), *(endpoint.serves if endpoint else ())]
    if (script := catalog.script(provider)) and script.about.default_model:
        names.append(script.about.default_model)
    return [catalog.model(provider, name) for name in sorted(set(names))]


def find(catalog: Catalog, name: str, providers: Collection[str]) -> list[Model]:
    """The model with this id or `provider/id`, on each configured provider that has it, or else on any."""
    everything = [model for provider in providers for model in served(catalog, provider)]
    found = [model for model in everything if name in (model.id, model.label, known.identity(model.id))]
    provider, bare = catalog.pin(ModelRef(None, name))
    owner = provider or owner_of(bare)
    if not found and owner and owner in providers and known.family(bare) and not catalog.lacks(owner, bare):
        found = [catalog.model(owner, bare)]
    if not found:
        hint = did_you_mean(name, (model.id for model in everything))
        raise LeviathError(f"no model '{name}' is known{hint}; `lev models list --all` shows those that are")
    return [model for model in found if model.provider in catalog.routes] or found


def described(catalog: Catalog, model: Model) -> dict[str, Any]:
    """A model as JSON."""
    config, error = catalog.config, catalog.listing_error(model.provider)
    conflict = config.providers.zero_retention and model.retention != "zero"
    about = (catalog.listed(model.provider, model.id) or known.Facts()).about or known.About()
    return {
        "id": model.id,
        "provider": model.provider,
        "display_name": about.display_name,
        "capabilities": {
            "supports_temperature": model.takes_temperature,
            "supports_streaming": model.streams,
            "supports_tools": model.takes_tools,
            "supports_system_prompt": model.takes_system,
            "max_context_tokens": model.window,
            "max_output_tokens": model.max_output,
        },
        "capabilities_overridden": bool(
            {model.label, model.id, known.identity(model.id)} & {*config.model_capabilities}
        ),
        "learned": not error and model.id in (catalog.listing(model.provider) or ()),
        "released": about.released,
        "released_on": about.released and time.strftime("%Y-%m-%d", time.gmtime(about.released)),
        "retires": about.retires,
        "pricing": model.price and _rates(model.price),
        "mime": {"input": model.input_types, "output": model.output_types},
        "retention": model.retention,
        "retention_conflict": "zero_retention is on, so this model is refused" if conflict else None,
        **({"listing_error": error} if error else {}),
    }


def _rates(price: Price) -> dict[str, float]:
    return {
        "input_per_mtok": price.input,
        "output_per_mtok": price.output,
        "cached_input_per_mtok": price.cache_read,
        "cache_write_per_mtok": price.cache_write,
    }
