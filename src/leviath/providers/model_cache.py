"""model_capabilities.json: what providers last listed, and what genai-prices said of other models."""

from __future__ import annotations

import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct

from leviath.errors import LeviathError
from leviath.providers.known import Facts, look_up
from leviath.providers.vendors import Route

MAX_AGE_SECS = 24 * 3600


class Listing(Struct, frozen=True, omit_defaults=True):
    """`models` is what was last listed, even if the latest try, made `at`, ended in `error`."""

    at: float
    models: dict[str, Facts] | None = None
    error: str | None = None


class Lookup(Struct, frozen=True):
    at: float
    facts: Facts


class ModelCache(Struct, frozen=True):
    listings: dict[str, Listing] = {}  # by provider and base URL
    lookups: dict[str, Lookup] = {}  # by price list and model

    def listing(self, route: Route) -> Listing | None:
        return self.listings.get(_key(route))

    def lookup(self, price_list: str, name: str) -> Lookup | None:
        return self.lookups.get(f"{price_list} {name}")


def _key(route: Route) -> str:
    return f"{route.name} {route.address}"


def recall(path: Path) -> ModelCache:
    """A cache that cannot be read is an empty one."""
    try:
        return msgspec.json.decode(path.read_bytes(), type=ModelCache)
    except (OSError, ValueError):
        return ModelCache()


def relist(cache: ModelCache, routes: list[Route], environ: Mapping[str, str]) -> ModelCache:
    """Reads the listings again, all at once."""
    if not routes:
        return cache
    from concurrent.futures import ThreadPoolExecutor

    from leviath.providers.listing import fetch

    def read(route: Route) -> Listing:
        try:
            return Listing(time.time(), fetch(route, environ))
        except LeviathError as error:
            last = cache.listing(route)
            return Listing(time.time(), last.models if last else None, str(error))

    with ThreadPoolExecutor(len(routes)) as threads:
        fresh = dict(zip(map(_key, routes), threads.map(read, routes), strict=True))
    return ModelCache(cache.listings | fresh, cache.lookups)


def research(cache: ModelCache, wanted: Iterable[tuple[str, str]]) -> ModelCache:
    """Looks up models, each given with its price list."""
    found = {f"{price_list} {name}": Lookup(time.time(), look_up(price_list, name)) for price_list, name in wanted}
    return ModelCache(cache.listings, cache.lookups | found)


def store(cache: ModelCache, path: Path) -> None:
    """Replaces the file whole. Failing to write it only costs the next command time."""
    from leviath.files import write_private

    with suppress(OSError):
        write_private(path, msgspec.json.encode(cache))
