"""The one way in which a runtime chooses and calls models."""

from __future__ import annotations

import asyncio
import logging
from collections import defaultdict
from collections.abc import Awaitable, Callable, Mapping
from contextlib import AsyncExitStack
from functools import partial
from math import ceil, inf
from time import monotonic
from typing import TYPE_CHECKING, Any

from msgspec import structs

from leviath.blueprint.model import Blueprint
from leviath.config.model import Config, Limits
from leviath.errors import LeviathError
from leviath.paths import Home
from leviath.providers import faults
from leviath.providers.allowance import Allowance
from leviath.providers.breaker import Breaker
from leviath.providers.catalog import FREE, RETRY_LISTING_SECS, Catalog
from leviath.providers.choose import choose, mentioned
from leviath.providers.contract import Choice, FindScripts, Model, ModelError, Reply, Request
from leviath.providers.faults import Fault
from leviath.providers.known import identity
from leviath.providers.local.coax import coax
from leviath.providers.local.engine import LocalModels
from leviath.providers.local.progress import Report
from leviath.providers.model_cache import recall
from leviath.providers.network import opener
from leviath.providers.pool import Pool
from leviath.providers.rates import Rates
from leviath.providers.vendors import LOCAL, Route, key_remedy, keyed
from leviath.providers.wires import script as scripted
from leviath.providers.wires.base import Call, with_own_names

if TYPE_CHECKING:
    from leviath.providers.transport import Transport

# A field that a model may refuse, and the word by which its refusal is known.
_REFUSABLE = {"temperature": "temperature", "max_tokens": "max_completion_tokens", "include": "encrypted content"}

log = logging.getLogger("leviath")


class Providers:
    """Pools, rate limits, breakers and connections, shared by all of a runtime's runs."""

    def __init__(self, home: Home, environ: Mapping[str, str], find_scripts: FindScripts = lambda _: {}) -> None:
        self._home, self._environ, self._find_scripts = home, environ, find_scripts
        self._catalog = Catalog(Config(), recall(home.model_cache))
        self._refreshing = asyncio.Lock()
        self._model_pools: dict[str, Pool] = {}
        self._provider_pools: dict[str, Pool] = {}
        self._rates: defaultdict[str, Rates] = defaultdict(Rates)
        self._breakers: defaultdict[str, Breaker] = defaultdict(Breaker)
        self._refused: defaultdict[tuple[str, str], frozenset[str]] = defaultdict(frozenset)
        self._local: dict[int, LocalModels] = {}  # by window
        self._transport: Transport | None = None
        self._relisting: asyncio.Task[None] | None = None

    def relist(self, config: Config) -> None:
        """Starts to read every provider's list of models again. No model is chosen until that is done."""

        async def read() -> None:
            catalog = self.catalog(config)
            fresh = await asyncio.to_thread(catalog.relisted, catalog.routes, self._home.model_cache, self._environ)
            self._catalog = self._catalog.remembering(fresh.cache)
            for name in filter(fresh.listing_error, fresh.configured):
                log.warning("could not read the list of %s's models: %s", name, fresh.listing_error(name))

        self._relisting = asyncio.create_task(read())

    async def choose(self, blueprint: Blueprint, config: Config, override: str | None) -> Choice:
        """`override` is `--model`. Raises LeviathError, naming the stage, if one has no model to start on."""
        refs, began = mentioned(blueprint, config, override), monotonic()
        if self._relisting and not self._relisting.done():
            await asyncio.wait([self._relisting])
        self.catalog(config, rescan=True)

        async def attempt(patience: Callable[[], float]) -> Choice:
            if not self.catalog(config).is_current(refs, patience()):
                async with self._refreshing:
                    refresh = self.catalog(config).refreshed
                    fresh = await asyncio.to_thread(refresh, refs, self._home.model_cache, self._environ, patience())
                    self._catalog = self._catalog.remembering(fresh.cache)
            return choose(blueprint, self.catalog(config), override)

        try:
            choice = await attempt(lambda: RETRY_LISTING_SECS)
        except LeviathError:
            choice = await attempt(lambda: monotonic() - began)  # refuse only on a listing read since we were asked
        catalog = self.catalog(config)
        if not (cold := catalog.cold(model for models in choice.stages.values() for model in models)):
            return choice
        catalog, warnings = await asyncio.to_thread(catalog.warmed, cold, self._home.model_cache, self._environ)
        self._catalog = self._catalog.remembering(catalog.cache)
        choice = choose(blueprint, catalog, override)
        return structs.replace(choice, warnings=(*choice.warnings, *warnings))

    async def ask(
        self,
        config: Config,
        model: Model,
        request: Request,
        *,
        lane: str,
        has_alternative: bool = False,
        admit: Callable[[], None] | None = None,
        on_text: Callable[[str], None] | None = None,
        on_progress: Report | None = None,
    ) -> Reply:
        """Calls a model, with retries. Raises ModelError, or whatever `admit` raises.

        `admit` is called before each send. `on_text` gets text as it arrives, and again from the start on a retry.
        """
        route = self.catalog(config).routes.get(model.provider)
        if route is None or route.script:
            route = self.catalog(config, rescan=True).routes.get(model.provider)
        if route is None or (route.script and route.script.problem):
            message = f"{model.label} cannot be called: {self._catalog.why_unusable(model.provider)}"
            raise ModelError(message, try_next=True, blocker="provider_missing")
        stream = config.limits.stream_inference and model.streams
        refused = self._refused[model.provider, model.id]
        call = Call(route, model, request, lane, stream, config.providers.anthropic_cache_ttl, refused)
        if config.providers.file_uploads and request.deliver and not config.providers.zero_retention:
            call.file_secs = config.mime.provider_file_ttl_secs
        patience = 0 if has_alternative else config.limits.stall_timeout_secs or inf
        send = partial(self._try_local, on_progress or (lambda _: None)) if model.provider == LOCAL else self._try
        return await self._retrying(send, config, call, patience, admit, on_text)

    def reset_breakers(self) -> None:
        for breaker in self._breakers.values():
            breaker.reset()

    def health(self) -> dict[str, Any]:
        def rows(pools: dict[str, Pool], key: str) -> list[dict[str, Any]]:
            return [{key: name, "in_use": it.in_use, "cap": it.cap} for name, it in sorted(pools.items()) if it.cap]

        down = [
            {"provider": name, "reason": it.reason, "consecutive_failures": it.failures,
             "retry_in_secs": ceil(it.retry_in_secs)}
            for name, it in sorted(self._breakers.items())
            if it.is_open
        ]  # fmt: skip
        by_model, by_provider = rows(self._model_pools, "model"), rows(self._provider_pools, "provider")
        return {"inference": by_model, "inference_providers": by_provider, "providers_down": down}

    async def close(self) -> None:
        if self._relisting:
            self._relisting.cancel()
        if self._transport:
            await self._transport.close()
            self._transport = None
        await asyncio.gather(*(engine.close() for engine in self._local.values()))

    def catalog(self, config: Config, *, rescan: bool = False) -> Catalog:
        """The catalog for this config. A new config resizes the pools, and a new key or URL closes its breaker.

        Scripts are looked for again with a new config, or to `rescan`.
        """
        old = self._catalog
        scripts = self._find_scripts(config) if rescan or config is not old.config else None
        if scripts is not None and (config is not old.config or scripts != old.scripts):
            self._catalog = Catalog(config, old.cache, scripts)
            for name, breaker in self._breakers.items():
                if self._catalog.routes.get(name) != old.routes.get(name):
                    breaker.reset()
            self._resize(config.limits)
        return self._catalog

    def _resize(self, limits: Limits) -> None:
        caps = limits.max_concurrent_inferences_by_model
        for name, pool in self._model_pools.items():
            pool.resize(caps.get(name, caps.get(identity(name), limits.max_concurrent_inferences)))
        for name, pool in self._provider_pools.items():
            pool.resize(limits.max_concurrent_inferences_by_provider.get(name))

    def _pools(self, model: Model) -> tuple[Pool, Pool]:
        if model.id not in self._model_pools or model.provider not in self._provider_pools:
            self._model_pools.setdefault(model.id, Pool())
            self._provider_pools.setdefault(model.provider, Pool())
            self._resize(self._catalog.config.limits)
        return self._model_pools[model.id], self._provider_pools[model.provider]

    def _engine(self, config: Config, model: Model) -> LocalModels:
        if model.window not in self._local:
            idle_secs = config.providers.local_idle_secs
            self._local[model.window] = LocalModels(
                self._home.models, idle_secs=idle_secs, context_tokens=model.window, environ=self._environ
            )
        return self._local[model.window]

    def _connections(self) -> Transport:
        from leviath.providers.transport import Transport

        self._transport = Transport(self._environ)
        return self._transport

    async def _retrying(
        self,
        send: Callable[..., Awaitable[Reply | None]],
        config: Config,
        call: Call,
        patience: float,
        admit: Callable[[], None] | None,
        on_text: Callable[[str], None] | None,
    ) -> Reply:
        """`patience` is how long to wait at an open breaker."""
        model, breaker = call.model, self._breakers[call.model.provider]
        allowance = Allowance(call.request.timeout_secs or config.request_timeout_secs, config.limits)
        probing = False
        try:
            while True:
                probing = probing or (breaker.is_open and await breaker.wait(patience))
                try:
                    reply = await send(config, call, allowance, probing, admit, on_text)
                except Fault as fault:
                    if self._learn(call, fault):
                        continue
                    if (wait := allowance.wait_after(fault)) is None:
                        remedy, detail = key_remedy(config, model.provider), call.route.scrub(fault.detail)
                        error = faults.final_error(fault.kind, model.label, detail, remedy)
                        breaker.fail(fault.kind, str(error), config.limits)
                        raise error from None
                    await asyncio.sleep(wait)
                else:
                    if reply:
                        breaker.reset()
                        prompt = call.request.prompt
                        return with_own_names(_priced(reply, model), prompt.tools + prompt.added_tools)
        finally:
            if probing:
                breaker.end_probe()

    async def _try(
        self,
        config: Config,
        call: Call,
        allowance: Allowance,
        probing: bool,
        admit: Callable[[], None] | None,
        on_text: Callable[[str], None] | None,
    ) -> Reply | None:
        """One send, holding the slots. None if the breaker opened while it queued."""
        provider = call.model.provider
        endpoint = config.model_providers.get(provider)
        limit = (endpoint.rate_limit if endpoint else None) or config.rate_limits.get(provider)
        held = []
        try:
            for pool in self._pools(call.model):
                await pool.take(call.lane)
                held.append(pool)
            while limit and (wait := self._rates[provider].wait(monotonic(), limit)):
                await asyncio.sleep(wait)
            if self._breakers[provider].is_open and not probing:
                return None
            if admit:
                admit()
            if limit:
                self._rates[provider].requests.add(monotonic(), 1)
            if script := call.route.script:
                reply = await allowance.spend(scripted.exchange(script, opener(self._environ), call, on_text))
            else:
                reply = await allowance.spend((self._transport or self._connections()).exchange(call, on_text))
            if limit:
                self._rates[provider].tokens.add(monotonic(), reply.usage.input_tokens + reply.usage.completion_tokens)
            return reply
        finally:
            for pool in held:
                pool.give_back()

    async def _try_local(self, report: Report, config: Config, call: Call, *rest: Any) -> Reply | None:
        """Each try asks for the server anew, so one that died is replaced."""
        async with AsyncExitStack() as stack:
            try:
                serving = self._engine(config, call.model).serving(call.model.id, report)
                endpoint = await stack.enter_async_context(serving)
            except LeviathError as error:
                raise ModelError(str(error), try_next=True) from error
            # The server drops idle connections without warning, and a new one costs nothing beside a reply.
            served = Route(LOCAL, call.route.vendor, endpoint.base_url, {"connection": "close"}, ())
            route = keyed(served, endpoint.api_key)
            request = coax(call.request) if endpoint.needs_coaxing else call.request
            return await self._try(config, structs.replace(call, route=route, request=request), *rest)

    def _learn(self, call: Call, fault: Fault) -> bool:
        """Remembers a field that the model refused, and says whether that makes the call worth sending again."""
        if fault.kind.name != faults.REJECTED.name:
            return False
        named = {field for field, word in _REFUSABLE.items() if word in fault.detail.lower()}
        news = (named & {"max_tokens", "include", *call.request.parameters}) - call.refused
        self._refused[call.model.provider, call.model.id] |= news
        call.refused |= news
        return bool(news)


def _priced(reply: Reply, model: Model) -> Reply:
    """A provider that reports no usage leaves the cost unknown, unless the model is free."""
    usage, price = reply.usage, model.price
    if usage.cost_is_exact or price is None or not (usage.input_tokens or price == FREE):
        return reply
    return Reply(reply.message, structs.replace(usage, cost_usd=price.of(usage)), reply.cut_off, reply.files)
