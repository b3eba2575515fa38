"""The vendors as data, and the providers that a config registers."""

from __future__ import annotations

import re
from typing import Any, Literal

from msgspec import Struct, structs

from leviath.config.model import PROVIDER_VARIABLES, Config, ModelProvider
from leviath.errors import did_you_mean
from leviath.providers import known
from leviath.providers.contract import ProviderScript
from leviath.safe_text import public_url, scrub

LOCAL = "local"
MIB = 1024 * 1024
USUAL_PART_BYTES = 32 * MIB
ANTHROPIC_VERSION = "2023-06-01"


class Vendor(Struct, frozen=True, kw_only=True):
    """What sets one vendor's API apart. With no `wire` it cannot be called, and `absence` says so."""

    wire: Literal["messages", "chat", "responses", "gemini", "ollama", "converse", "script"] | None = "chat"
    absence: str = ""
    base_url: str = ""
    version: str = "/v1"  # added to a base URL that has none
    key_header: str | None = None  # without it, the key is a bearer token
    own_names: str | None = None  # matches the model names that are its own; without it, it serves what it lists
    usual_names: str | None = None  # matches those that it is taken to serve while there is no list
    system_turns: str | None = None  # matches those that take system text among the messages
    resells: bool = False  # while there is no list, it is taken to serve the vendors' well-known models
    retention: str = "unknown"
    zero_retention_fields: dict[str, Any] = {}  # make it promise to keep nothing
    free: bool = False
    price_list: str | None = None  # its name in genai-prices
    usual_limits: tuple[int, int] = (8192, 4096)  # the window and output cap of a model that nothing is known of
    largest_part: int = USUAL_PART_BYTES
    largest_image: int = 20 * MIB

    # Dialects of Chat Completions.
    affinity_field: str | None = None  # requests that share its value share a cache
    marks_cache: bool = False
    states_cost: bool = False
    asks_for_images: bool = False

    def assumed_name(self, name: str) -> str | None:
        """What it is taken to call a model, while its list is not known."""
        if self.resells and (owner := owner_of(name)) and known.price(name):
            return known.resold_name(owner, name)
        return name if self.usual_names and re.match(self.usual_names, name) else None

    def takes(self, mime_type: str, size: int) -> bool:
        """Whether a part is small enough. The limits apply to its base64."""
        return size * 4 / 3 <= (self.largest_image if mime_type.startswith("image/") else self.largest_part)


_NEVER = "is not supported"
_LARGE = (128_000, 8192)

VENDORS = {
    "anthropic": Vendor(
        wire="messages",
        base_url="https://api.anthropic.com/v1",
        key_header="x-api-key",
        own_names="claude",
        system_turns=r"claude-(opus-(4-8|5|5-5)|fable-5(-1)?|(sonnet|haiku)-5-5)$",
        retention="30d",
        price_list="anthropic",
        largest_image=5 * MIB,
    ),
    "openai": Vendor(
        wire="responses",
        base_url="https://api.openai.com/v1",
        own_names=r"gpt|o\d|dall-e|sora|tts-|whisper",
        system_turns=r"gpt-[4-9]|o[3-9]",
        retention="30d",
        price_list="openai",
        largest_part=50 * MIB,
    ),
    "google": Vendor(
        wire="gemini",
        base_url="https://generativelanguage.googleapis.com/v1beta",
        version="/v1beta",
        key_header="x-goog-api-key",
        own_names="gemini|imagen|veo|lyria",
        retention="55d",
        price_list="google",
        largest_part=100 * MIB,
    ),
    "openrouter": Vendor(
        base_url="https://openrouter.ai/api/v1",
        resells=True,
        zero_retention_fields={"provider": {"zdr": True}},
        usual_limits=_LARGE,
        affinity_field="session_id",
        marks_cache=True,
        states_cost=True,
        asks_for_images=True,
    ),
    "ollama": Vendor(wire="ollama", version="", retention="zero", free=True),
    "xai": Vendor(
        wire="responses", base_url="https://api.x.ai/v1", usual_names="grok", retention="30d", price_list="x-ai"
    ),
    "meta": Vendor(wire="responses", base_url="https://api.meta.ai/v1", usual_names="muse", price_list="meta"),
    "bedrock": Vendor(
        wire="converse",
        base_url="https://bedrock-runtime.{region}.amazonaws.com",
        version="",
        usual_names=r"([a-z-]+\.)?[a-z][a-z0-9]+\.[a-z]",  # a region or none, the maker, the model
        price_list="aws",
        largest_part=6 * MIB,
        largest_image=5 * MIB,
    ),
    "meshy": Vendor(wire=None, absence=f"{_NEVER}, though Meshy's MCP server is"),
    "codex": Vendor(wire=None, absence=f"needs a subscription sign-in, which {_NEVER}"),
    "grok": Vendor(wire=None, absence=f"needs a subscription sign-in, which {_NEVER}"),
    "claude-code": Vendor(wire=None, absence=f"needs a subscription sign-in, which {_NEVER}"),
    LOCAL: Vendor(retention="zero", free=True),
}
ENDPOINT_KINDS = {
    "openai-compatible": Vendor(usual_limits=_LARGE),
    "openai": Vendor(wire="responses", usual_limits=_LARGE),
    "script": Vendor(wire="script"),
}


class Route(Struct, frozen=True):
    """A provider that can be called. It holds the key, so it is never stored or shown."""

    name: str
    vendor: Vendor
    base_url: str
    headers: dict[str, str]
    secrets: tuple[str, ...]
    fields: dict[str, Any] = {}  # sent in every request
    script: ProviderScript | None = None

    def __repr__(self) -> str:
        return f"Route({self.name!r})"

    def url(self, path: str) -> str:
        base, mark, query = self.base_url.partition("?")
        return f"{base}{path}{'&' if mark and '?' in path else mark}{query}"

    @property
    def address(self) -> str:
        """The base URL without the parts that may be secret."""
        return public_url(self.base_url)

    def scrub(self, text: str) -> str:
        secrets = (*self.secrets, *(self.script.secrets if self.script else ()))
        return scrub(text.replace(self.base_url, self.address), secrets)


def vendor_of(config: Config, provider: str) -> Vendor | None:
    endpoint = config.model_providers.get(provider)
    return ENDPOINT_KINDS[endpoint.kind] if endpoint else VENDORS.get(provider)


def owner_of(name: str) -> str | None:
    """The vendor whose own model this is, by its name."""
    return next((who for who, it in VENDORS.items() if it.own_names and re.match(it.own_names, name)), None)


def maker_of(name: str) -> str | None:
    """The vendor that one would expect to serve a model, by its name."""
    usual = (who for who, it in VENDORS.items() if it.usual_names and re.match(it.usual_names, name))
    return owner_of(name) or next(usual, None)


def route_to(config: Config, provider: str) -> Route | None:
    """The way to a provider, if the config registers it and it is reached over HTTP."""
    vendor = vendor_of(config, provider)
    if vendor is None or vendor.wire in (None, "script"):
        return None
    if endpoint := config.model_providers.get(provider):
        return _endpoint_route(config, provider, vendor, endpoint)
    if provider == LOCAL:
        return Route(LOCAL, vendor, "", {}, ())
    key = config.api_key(provider) if provider in PROVIDER_VARIABLES else None
    if not (key or (provider == "ollama" and config.providers.ollama_enabled)):
        return None
    headers = config.headers(provider)
    if vendor.wire == "messages":
        headers = {"anthropic-version": ANTHROPIC_VERSION, **headers}
    url = _versioned(
        vendor, config.base_url(provider) or vendor.base_url.format(region=config.providers.bedrock_region)
    )
    fields = vendor.zero_retention_fields if config.providers.zero_retention else {}
    return keyed(Route(provider, vendor, url, headers, (), fields), key, vendor.key_header)


def script_route(name: str, script: ProviderScript) -> Route:
    """Its address changes with the script, and so what was listed by another version is not believed."""
    return Route(name, ENDPOINT_KINDS["script"], f"{script.path.name}#{script.version}", {}, (), script=script)


def _endpoint_route(config: Config, name: str, vendor: Vendor, endpoint: ModelProvider) -> Route:
    like = VENDORS.get(endpoint.zero_retention_request or "")
    fields = like.zero_retention_fields if like and config.providers.zero_retention else {}
    route = Route(name, vendor, _versioned(vendor, endpoint.base_url or ""), endpoint.headers, (), fields)
    return keyed(route, endpoint.api_key, endpoint.auth_header)


def keyed(route: Route, key: str | None, header: str | None = None) -> Route:
    """The route with its key in `header`, or as a bearer token."""
    key = (key or "").strip()
    headers = {(header or "authorization").lower(): key if header else f"Bearer {key}"} if key else {}
    headers |= {name.lower(): value for name, value in route.headers.items()}
    given = (value for name, value in headers.items() if re.search("auth|key|token|secret", name))
    return structs.replace(route, headers=headers, secrets=(key, *(value.rpartition(" ")[2] for value in given)))


def _versioned(vendor: Vendor, written: str) -> str:
    """A base URL that ends where the API's own paths begin, whether or not it was written with its `/v1`."""
    url, mark, query = written.strip().partition("?")
    url = url.rstrip("/")
    if "://" not in url:
        url = f"https://{url}"
    url = url.removesuffix("/openai") if vendor.wire == "gemini" else url
    path = "/" + url.partition("://")[2].partition("/")[2]
    if not vendor.version:
        url = re.sub(r"/(v1|api)$", "", url) if path != "/" else url
    # A gateway may have a version of its own ahead of the vendor's.
    elif not re.search(r"/v\d+$" if vendor.wire == "messages" else r"/v\d\w*(/|$)|/deployments/", path):
        url += vendor.version
    return f"{url}{mark}{query}"


def max_part_bytes(config: Config) -> int:
    """The largest part that a run may store: as the config says, else the most that one of its providers takes."""
    routes = filter(None, (route_to(config, name) for name in (*PROVIDER_VARIABLES, *config.model_providers)))
    return config.mime.max_part_bytes or max((it.vendor.largest_part for it in routes), default=USUAL_PART_BYTES)


def key_remedy(config: Config, provider: str) -> str:
    """How to give a provider its key."""
    if provider in config.model_providers or provider not in PROVIDER_VARIABLES:
        return f"set api_key under [model_providers.{provider}] in config.toml"
    return f"export {PROVIDER_VARIABLES[provider][0]} or set {provider}_api_key in config.toml"


def why_missing(config: Config, provider: str) -> str:
    """Why a provider has no route, and what to do about it."""
    vendor = vendor_of(config, provider)
    if vendor is None:
        return f"there is no provider '{provider}'{did_you_mean(provider, [*VENDORS, *config.model_providers])}"
    if vendor.wire is None:
        return f"provider '{provider}' {vendor.absence}"
    if vendor.wire == "script":
        return f"the script of provider '{provider}' must be in the providers directory, or have an absolute path"
    if provider == "ollama":
        return "ollama is off: set ollama_enabled = true under [providers] in config.toml"
    return f"{provider} has no key: {key_remedy(config, provider)}"
