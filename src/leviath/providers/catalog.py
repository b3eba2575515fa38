"""Who serves a model, what it can do and what it costs: the config first, then the listing, then built-in tables."""

from __future__ import annotations

import re
import time
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path

from msgspec import structs

from leviath.blueprint.models import ModelRef
from leviath.config.model import PROVIDER_VARIABLES, Config, ModelCapabilities
from leviath.errors import LeviathError
from leviath.providers import known
from leviath.providers.contract import Model, Price, ProviderScript
from leviath.providers.known import Facts, identity, undated
from leviath.providers.model_cache import MAX_AGE_SECS, ModelCache, relist, research, store
from leviath.providers.vendors import (
    LOCAL,
    VENDORS,
    Route,
    Vendor,
    owner_of,
    route_to,
    script_route,
    vendor_of,
    why_missing,
)

FREE = Price(0, 0, 0, 0)
RETRY_LISTING_SECS = 60
_ALIAS = r"(-latest|-0|:(nitro|floor|online|exacto))$"  # endings that a provider takes but does not list


class Catalog:
    """What one config and one `ModelCache` say of every model. Only the methods that take a `path` do any I/O."""

    def __init__(self, config: Config, cache: ModelCache, scripts: Mapping[str, ProviderScript] | None = None) -> None:
        self.config, self.cache, self.scripts = config, cache, scripts or {}
        routes = (route_to(config, name) for name in dict.fromkeys([*VENDORS, *config.model_providers]))
        self.routes: dict[str, Route] = {route.name: route for route in routes if route}
        for name, script in self.scripts.items():
            if name not in VENDORS or name in config.model_providers:
                self.routes[name] = script_route(name, script)
        self._models: dict[tuple[str, str], Model] = {}
        keyed = tuple(name for name in PROVIDER_VARIABLES if name in self.routes)
        self.preferred = (
            (config.providers.provider_order or (config.main_provider,)) if config.has_preference else keyed
        )

    @property
    def configured(self) -> list[str]:
        """The providers that the user has set up. The local model needs no setting up, so it is not among them."""
        return [name for name in self.routes if name != LOCAL]

    def remembering(self, cache: ModelCache) -> Catalog:
        return Catalog(self.config, cache, self.scripts)

    def vendor(self, provider: str) -> Vendor | None:
        return self.routes[provider].vendor if provider in self.routes else vendor_of(self.config, provider)

    def script(self, provider: str) -> ProviderScript | None:
        return self.routes[provider].script if provider in self.routes else None

    def why_unusable(self, provider: str) -> str | None:
        """Why nothing can be asked of a provider here, with the remedy; None if it is registered."""
        if provider not in self.routes:
            return why_missing(self.config, provider)
        if (script := self.script(provider)) and script.problem:
            return f"the script of provider '{provider}' is broken: {self.routes[provider].scrub(script.problem)}"
        if provider == "ollama" and (error := self.listing_error(provider)):
            return f"ollama does not answer at {self.routes[provider].address} ({error}): start it with `ollama serve`"
        return None

    def listing_error(self, provider: str) -> str | None:
        listing = self.cache.listing(self.routes[provider]) if provider in self.routes else None
        return listing.error if listing else None

    def listing(self, provider: str) -> dict[str, Facts] | None:
        """All that a provider serves, or None if that is not known."""
        listing = self.cache.listing(self.routes[provider]) if provider in self.routes else None
        if listing and listing.models is not None:
            return listing.models
        endpoint = self.config.model_providers.get(provider)
        return dict.fromkeys(endpoint.models, Facts()) if endpoint and endpoint.models else None

    def lacks(self, provider: str, name: str) -> bool:
        """Whether the provider is known not to serve a model."""
        unlisted = self.listing(provider) is not None and self.listed(provider, name) is None
        return unlisted and name not in self._declared(provider) and not name.startswith("arn:")  # an account's own

    def pin(self, ref: ModelRef) -> ModelRef:
        """Reads a bare `provider/model` as pinned, unless that provider is absent and a gateway has the whole name."""
        provider, _, name = ref.model.partition("/")
        if ref.provider or not name or self.vendor(provider) is None:
            return ref
        if provider not in self.routes and any(ref.model in (self.listing(other) or ()) for other in self.preferred):
            return ref
        return ModelRef(provider, ref.model if provider == "openrouter" and "/" not in name else name)

    def serves(self, provider: str, name: str) -> str | None:
        """The provider's own name for a model that was named without one."""
        if provider == LOCAL or self.why_unusable(provider):
            return None
        plain = identity(name)
        if self.routes[provider].vendor.own_names:
            owner = owner_of(plain)
            return plain if owner == provider or (owner is None and plain in self.config.model_capabilities) else None
        if self.listed(provider, name) is not None:
            return name
        if self.listing(provider) is None and (assumed := self.routes[provider].vendor.assumed_name(name)):
            return assumed
        offered = (*(self.listing(provider) or ()), *self._declared(provider))
        return next((theirs for theirs in offered if identity(theirs) == plain), None)

    def model(self, provider: str, name: str) -> Model:
        """The best that is known of a model. Its provider need not be registered."""
        if (provider, name) not in self._models:
            vendor = self.vendor(provider) or Vendor()
            facts = Facts()
            for source in self._sources(provider, vendor, name):
                facts = facts.over(source)
            window = facts.window or vendor.usual_limits[0]
            fields = {field: value for field, value in structs.asdict(facts).items() if value is not None}
            fields.pop("about", None)
            fields |= {"window": window, "max_output": min(facts.max_output or vendor.usual_limits[1], window)}
            fields["takes_system_turns"] = bool(
                vendor.system_turns and re.match(vendor.system_turns, known.undated(name))
            )
            betas = self.routes[provider].headers.get("anthropic-beta", "") if provider in self.routes else ""
            fields["takes_tool_turns"] = vendor.wire == "messages" and "inline-tools" in betas
            self._models[provider, name] = Model(provider, name, window_is_guess=not facts.window, **fields)
        return self._models[provider, name]

    def _sources(self, provider: str, vendor: Vendor, name: str) -> Iterator[Facts]:
        said = self.config.model_capabilities
        yield from (_configured(said[key]) for key in (f"{provider}/{name}", name, identity(name)) if key in said)
        yield Facts(price=FREE if vendor.free else None, retention=self._retention(provider, vendor))
        if provider == LOCAL:
            window = self.config.providers.local_context_tokens
            yield Facts(window, window // 4)
            return
        yield self.listed(provider, name) or Facts()
        if script := self.script(provider):
            about = script.about
            kinds = {"input_types": about.input_types, "output_types": about.output_types}
            yield Facts(about.max_context_tokens or None, about.max_output_tokens or None, **kinds)
        elif not vendor.free:
            yield known.family(name) or Facts()
        if vendor.price_list:
            lookup = self.cache.lookup(vendor.price_list, name)
            looked_up = lookup.facts.over(Facts(price=known.nearest_price(name))) if lookup else Facts()
            facts = Facts(price=known.price(name)).over(looked_up)
            long_lived = vendor.wire == "messages" and self.config.providers.anthropic_cache_ttl == "1h"
            yield structs.replace(facts, price=_for_an_hour(facts.price)) if long_lived else facts

    def _retention(self, provider: str, vendor: Vendor) -> str:
        endpoint, route = self.config.model_providers.get(provider), self.routes.get(provider)
        if provider in self.config.providers.zero_retention_agreements or (route and route.fields):
            return "zero"
        return (endpoint.retention if endpoint else None) or vendor.retention

    def _declared(self, provider: str) -> tuple[str, ...]:
        endpoint, script = self.config.model_providers.get(provider), self.script(provider)
        default = script.about.default_model if script else None
        return (*(endpoint.serves if endpoint else ()), *filter(None, [default]))

    def listed(self, provider: str, name: str) -> Facts | None:
        listing = self.listing(provider) or {}
        if name in listing:
            return listing[name]
        stem = re.sub(_ALIAS, "", name)
        alike = (theirs for theirs in listing if theirs.startswith(stem) and stem in (theirs, undated(theirs)))
        return next((listing[theirs] for theirs in alike), None)

    def is_current(self, refs: Collection[ModelRef], patience: float = RETRY_LISTING_SECS) -> bool:
        """Whether `refreshed` would have nothing to do."""
        return not self._due(refs, patience) and not self._unpriced(refs)

    def refreshed(
        self, refs: Collection[ModelRef], path: Path, environ: Mapping[str, str], patience: float = RETRY_LISTING_SECS
    ) -> Catalog:
        """Learns what it must to judge these models, and keeps that at `path`. It may block for a few seconds.

        A listing that failed, or that lacks one of them, is read again once it is `patience` seconds old.
        """
        if self.is_current(refs, patience):
            return self
        listed = self.remembering(relist(self.cache, self._due(refs, patience), environ))
        cache = research(listed.cache, listed._unpriced(refs))
        store(cache, path)
        return self.remembering(cache)

    def relisted(self, providers: Collection[str], path: Path, environ: Mapping[str, str]) -> Catalog:
        """Asks those of these providers that are configured what they serve now, and keeps that at `path`."""
        routes = [self.routes[name] for name in self.configured if name in providers]
        cache = relist(self.cache, routes, environ)
        if routes:
            store(cache, path)
        return self.remembering(cache)

    def cold(self, models: Iterable[Model]) -> dict[str, list[str]]:
        """By provider, the models to warm before a run. Loading one of Ollama's is how its window is found."""
        cold: dict[str, list[str]] = {}
        for model in dict.fromkeys(models):
            script, is_ollama = self.script(model.provider), self.routes[model.provider].vendor.wire == "ollama"
            if script.defines("warm_models") if script else is_ollama and model.window_is_guess:
                cold.setdefault(model.provider, []).append(model.id)
        return cold

    def warmed(self, cold: dict[str, list[str]], path: Path, environ: Mapping[str, str]) -> tuple[Catalog, list[str]]:
        """The catalog once those models are ready, and a warning for each failure. It may block for minutes."""
        from leviath.providers.listing import warm

        routes, warnings = [self.routes[provider] for provider in cold], []
        for route in routes:
            try:
                warm(route, cold[route.name], environ)
            except LeviathError as error:
                warnings.append(f"Could not warm {route.name}'s models: {route.scrub(str(error))}")
        listing = [it.name for it in routes if not it.script or it.script.defines("list_models")]
        return self.relisted(listing, path, environ), warnings

    def _inquiries(self, refs: Collection[ModelRef]) -> Iterator[tuple[Route, str | None]]:
        """Each provider that has a say in these models, with its name for the model if it has one."""
        for written in refs:
            ref = self.pin(written)
            if ref.provider in self.routes:
                if ref.provider != LOCAL:
                    yield self.routes[ref.provider], ref.model
            elif written.provider is None:
                for route in (self.routes[name] for name in self.preferred if name in self.routes and name != LOCAL):
                    name = self.serves(route.name, written.model)
                    if name or not route.vendor.own_names:
                        yield route, name

    def _due(self, refs: Collection[ModelRef], patience: float) -> list[Route]:
        due: dict[str, Route] = {}
        for route, name in self._inquiries(refs):
            listing = self.cache.listing(route)
            doubtful = listing is None or listing.error or name is None or self.lacks(route.name, name)
            trusted = RETRY_LISTING_SECS if route.name == "ollama" else MAX_AGE_SECS  # it counts only while it is up
            if listing is None or not 0 <= time.time() - listing.at < (patience if doubtful else trusted):
                due[route.name] = route
        return list(due.values())

    def _unpriced(self, refs: Collection[ModelRef]) -> set[tuple[str, str]]:
        wanted = set()
        for route, name in self._inquiries(refs):
            if (price_list := route.vendor.price_list) and name and not known.price(name):
                lookup = self.cache.lookup(price_list, name)
                expired = time.time() - lookup.at > MAX_AGE_SECS if lookup else not self.model(route.name, name).price
                if expired and not self.lacks(route.name, name):
                    wanted.add((price_list, name))
        return wanted


def _configured(said: ModelCapabilities) -> Facts:
    price = None
    if (base := said.input_per_mtok) is not None and said.output_per_mtok is not None:
        read, write = (
            base if rate is None else rate for rate in (said.cached_input_per_mtok, said.cache_write_per_mtok)
        )
        price = Price(base, said.output_per_mtok, read, write)
    return Facts(
        window=said.max_context_tokens or None,
        max_output=said.max_output_tokens or None,
        price=price,
        takes_tools=said.supports_tools,
        takes_temperature=said.supports_temperature,
        takes_system=said.supports_system_prompt,
        streams=said.supports_streaming,
        input_types=said.input_types,
        output_types=said.output_types,
        retention=said.retention,
    )


def _for_an_hour(price: Price | None) -> Price | None:
    """Anthropic charges twice the input rate to cache for an hour."""
    return structs.replace(price, cache_write=price.input * 2, long=_for_an_hour(price.long)) if price else None
