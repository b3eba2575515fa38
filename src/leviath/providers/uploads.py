"""Large parts, put once in a vendor's file store so that a request need only name them."""

from __future__ import annotations

import logging
import time
from collections.abc import Awaitable, Callable

import aiohttp
import msgspec
from msgspec import Struct

from leviath.mime.parts import Part
from leviath.mime.patterns import matches_any
from leviath.providers.faults import Fault
from leviath.providers.vendors import MIB, Route
from leviath.providers.wires.base import Call, told
from leviath.providers.wires.media import IMAGES, PDF, file_name

LEAST_BYTES = MIB
SHORTEST_SECS, LONGEST_SECS = 3600, 30 * 86400  # the lifetimes that both vendors take
SPARE_SECS = 1200  # a file must outlast the request that names it

Post = Callable[[Route, str, aiohttp.Payload], Awaitable[aiohttp.ClientResponse]]

# The fields that go with a file, given its lifetime.
_FIELDS: dict[str, Callable[[str], dict[str, str]]] = {
    "anthropic": lambda secs: {"expires_in_seconds": secs},
    "openai": lambda secs: {
        "purpose": "user_data",
        "expires_after[anchor]": "created_at",
        "expires_after[seconds]": secs,
    },
}

log = logging.getLogger("leviath")


class _Stored(Struct):
    id: str


def form(fields: dict[str, str], part: Part, data: bytes) -> aiohttp.Payload:
    body = aiohttp.FormData(fields)
    body.add_field("file", data, filename=file_name(part), content_type=part.mime_type)
    return body()


class Uploads:
    def __init__(self, post: Post) -> None:
        self._post = post
        self._held: dict[tuple[str, ...], tuple[float, str | None]] = {}  # by account and hash: until when, and the id

    async def ids(self, call: Call, lifetime: int) -> dict[str, str]:
        """By hash, the prompt's parts that the vendor now holds. One that it would not take goes inline."""
        route, now, ids = call.route, time.time(), {}
        self._held = {key: held for key, held in self._held.items() if held[0] > now}
        lifetime = min(max(lifetime, SHORTEST_SECS), LONGEST_SECS)
        for part in (part for _, parts in told(call) for part in parts if _is_worth_it(route, part)):
            if (key := (route.base_url, *route.secrets, part.sha256)) not in self._held:
                self._held[key] = now + lifetime - SPARE_SECS, await self._upload(call, part, lifetime)
            if file_id := self._held[key][1]:
                ids[part.sha256] = file_id
        return ids

    async def _upload(self, call: Call, part: Part, lifetime: int) -> str | None:
        route, data = call.route, call.request.deliver and call.request.deliver(part)
        assert isinstance(data, bytes)
        try:
            async with await self._post(route, "/files", form(_FIELDS[route.name](str(lifetime)), part, data)) as reply:
                return msgspec.json.decode(await reply.read(), type=_Stored).id
        except (Fault, aiohttp.ClientError, OSError, ValueError) as error:
            why = route.scrub(error.detail if isinstance(error, Fault) else type(error).__name__)
            log.warning("%s did not store %s, so it goes inline: %s", route.name, part.name, why)
            return None


def _is_worth_it(route: Route, part: Part) -> bool:
    is_large = part.deliver == "native" and part.size >= LEAST_BYTES and route.vendor.takes(part.mime_type, part.size)
    return is_large and route.name in _FIELDS and matches_any((*IMAGES, PDF), part.mime_type)
