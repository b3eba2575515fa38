"""Asks a provider which models it serves. It blocks, and uses urllib, so that short commands can afford it."""

from __future__ import annotations

import http.client
import re
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import datetime
from typing import Any, TypeVar
from urllib.error import HTTPError
from urllib.request import Request

import msgspec
from msgspec import Struct

from leviath.errors import LeviathError
from leviath.providers.contract import Price
from leviath.providers.known import About, Facts
from leviath.providers.network import opener
from leviath.providers.vendors import Route

T = TypeVar("T")

TIMEOUT_SECS = 4
LOADING_SECS = 90
MAX_BYTES = 32 * 1024 * 1024
_MODALITIES = {"file": "application/pdf"}


class _Architecture(Struct):
    input_modalities: list[str] = []
    output_modalities: list[str] = []


class _Host(Struct):
    max_completion_tokens: int | None = None


class _Row(Struct):
    id: str
    aliases: list[str] | None = None
    max_input_tokens: int | None = None  # Anthropic
    max_tokens: int | None = None
    context_length: int | None = None  # OpenRouter, as are the fields below `max_model_len`
    max_model_len: int | None = None  # vLLM
    top_provider: _Host | None = None
    pricing: Any = None
    architecture: _Architecture | str | None = None
    supported_parameters: list[str] | None = None
    display_name: Any = None  # these are only shown, so an odd one must not cost the whole list
    name: Any = None
    created: Any = None
    created_at: Any = None
    expiration_date: Any = None
    shutdown_date: Any = None


class _Page(Struct):
    data: list[_Row] | None  # some servers send null when they have no models


class _GoogleRow(Struct, rename="camel"):
    name: str
    input_token_limit: int | None = None
    output_token_limit: int | None = None
    display_name: str | None = None

    def facts(self) -> Facts:
        return Facts(self.input_token_limit, self.output_token_limit, about=About(self.display_name))


class _GooglePage(Struct):
    models: list[_GoogleRow]


class _OllamaRow(Struct):
    name: str
    context_length: int | None = None


class _OllamaPage(Struct):
    models: list[_OllamaRow] | None


class _OllamaModel(Struct):
    parameters: str = ""
    capabilities: list[str] | None = None


class _BedrockPage(Struct, rename="camel"):
    model_summaries: list[dict[str, Any]] = []
    inference_profile_summaries: list[dict[str, Any]] = []


class _ScriptRow(Struct):
    id: str
    max_context_tokens: int | None = None
    max_output_tokens: int | None = None
    display_name: Any = None

    def facts(self) -> Facts:
        about = About(_text(self.display_name))
        return Facts(self.max_context_tokens or None, self.max_output_tokens or None, about=about)


def fetch(route: Route, environ: Mapping[str, str]) -> dict[str, Facts] | None:
    """None if the provider has no list to give. Raises LeviathError."""
    match route.vendor.wire:
        case "converse":
            return _from_bedrock(route, environ)
        case "script":
            return _from_script(route, environ)
        case "ollama":
            return _from_ollama(route, environ)
        case "gemini":
            found = _ask(route, environ, "/models?pageSize=1000", _GooglePage).models
            return {it.name.removeprefix("models/"): it.facts() for it in found}
    path = "/models?limit=1000" if route.vendor.wire == "messages" else "/models"
    rows = _ask(route, environ, path, _Page).data or ()
    return {name.removeprefix("models/"): _facts(route, row) for row in rows for name in (row.id, *(row.aliases or ()))}


def warm(route: Route, models: list[str], environ: Mapping[str, str]) -> None:
    """Has a script, or Ollama, get these models ready. Raises LeviathError."""
    if route.script:
        route.script.warm_models(models, opener(environ))
        return
    for model in models:
        _ask(route, environ, "/api/generate", dict, {"model": model, "stream": False}, LOADING_SECS)


def set_bedrock_retention(route: Route, mode: str, environ: Mapping[str, str]) -> None:
    """For the whole AWS account. Raises LeviathError."""
    _ask(_bedrock_control(route), environ, "/data-retention", dict, {"mode": mode}, method="PUT")


def _bedrock_control(route: Route) -> Route:
    """All but calling models is another service's work."""
    return msgspec.structs.replace(route, base_url=route.base_url.replace("//bedrock-runtime.", "//bedrock.", 1))


def _ask(
    route: Route,
    environ: Mapping[str, str],
    path: str,
    shape: type[T],
    body: Any = None,
    seconds: float = TIMEOUT_SECS,
    method: str | None = None,
) -> T:
    data, typed = (msgspec.json.encode(body), {"content-type": "application/json"}) if body else (None, {})
    try:
        with opener(environ)(Request(route.url(path), data, route.headers | typed, method=method), seconds) as response:
            return msgspec.json.decode(response.read(MAX_BYTES), type=shape, strict=False)
    except HTTPError as error:
        error.close()
        raise LeviathError(f"HTTP {error.code}") from None
    except msgspec.DecodeError:
        raise LeviathError("the reply is no list of models") from None
    except (ValueError, http.client.InvalidURL):  # its text would quote the key
        raise LeviathError("the base URL, key or headers are malformed") from None
    except (OSError, http.client.HTTPException) as error:
        raise LeviathError(route.scrub(str(getattr(error, "reason", error)))) from None


def _from_script(route: Route, environ: Mapping[str, str]) -> dict[str, Facts] | None:
    try:
        rows = msgspec.convert(route.script and route.script.list_models(opener(environ)), list[_ScriptRow] | None)
    except (LeviathError, msgspec.ValidationError) as error:
        raise LeviathError(route.scrub(str(error))) from None
    return {row.id: row.facts() for row in rows or ()} or None


def _from_bedrock(route: Route, environ: Mapping[str, str]) -> dict[str, Facts] | None:
    """A key that may call models need not be allowed to list them, so no list is not a fault."""
    control = _bedrock_control(route)
    with suppress(LeviathError, KeyError):
        models = _ask(control, environ, "/foundation-models", _BedrockPage).model_summaries
        profiles = _ask(control, environ, "/inference-profiles?maxResults=1000", _BedrockPage)
        names = {row["modelId"]: row.get("modelName") for row in models} | {
            row["inferenceProfileId"]: row["inferenceProfileName"] for row in profiles.inference_profile_summaries
        }
        return {str(name): Facts(about=About(_text(shown))) for name, shown in names.items()} or None
    return None


def _from_ollama(route: Route, environ: Mapping[str, str]) -> dict[str, Facts]:
    """A model's window is the one that it is loaded with, else the one in its Modelfile."""
    names, loaded = [row.name for row in _ask(route, environ, "/api/tags", _OllamaPage).models or ()], {}
    with suppress(LeviathError):
        loaded = {row.name: row.context_length for row in _ask(route, environ, "/api/ps", _OllamaPage).models or ()}

    def facts(name: str) -> Facts:
        shown = _OllamaModel()
        with suppress(LeviathError):
            shown = _ask(route, environ, "/api/show", _OllamaModel, {"model": name})
        written, can = re.search(r"^num_ctx\s+(\d{1,9})\b", shown.parameters, re.MULTILINE), shown.capabilities
        return Facts(
            window=loaded.get(name) or (int(written[1]) if written else None) or None,
            takes_tools="tools" in can if can else None,
            input_types=("text/*", "image/*") if "vision" in (can or ()) else None,
        )

    with ThreadPoolExecutor(8) as threads:
        return dict(zip(names, threads.map(facts, names), strict=True))


def _facts(route: Route, row: _Row) -> Facts:
    takes = row.supported_parameters
    shape = row.architecture if isinstance(row.architecture, _Architecture) else _Architecture()
    return Facts(
        window=row.max_input_tokens or row.context_length or row.max_model_len or None,
        max_output=row.max_tokens or (row.top_provider or _Host()).max_completion_tokens or None,
        price=_price(row.pricing) if route.vendor.states_cost else None,
        takes_tools="tools" in takes if takes else None,
        takes_temperature="temperature" in takes if takes else None,
        input_types=_types(shape.input_modalities),
        output_types=_types(shape.output_modalities),
        about=About(
            _text(row.display_name or row.name),
            _seconds(row.created or row.created_at),
            _text(row.expiration_date or row.shutdown_date),
        ),
    )


def _text(value: object) -> str | None:
    return value if isinstance(value, str) else None


def _seconds(when: Any) -> int | None:
    """From Unix seconds or an ISO time. Vendors give the epoch for a date that they do not know."""
    with suppress(TypeError, ValueError, OverflowError, OSError):
        moment = datetime.fromisoformat(when) if isinstance(when, str) else datetime.fromtimestamp(when)
        return max(0, int(moment.timestamp())) or None
    return None


def _types(modalities: list[str]) -> tuple[str, ...] | None:
    return tuple(_MODALITIES.get(name, f"{name}/*") for name in modalities) or None


def _price(per_token: Any) -> Price | None:
    """OpenRouter's prices. A router's are negative, as they depend on the model that it picks."""
    try:
        rates = [per_token["prompt"], per_token["completion"]]
        rates += [per_token.get(f"input_cache_{use}") or rates[0] for use in ("read", "write")]
        base, output, read, write = (round(float(rate) * 1e6, 6) for rate in rates)
    except (KeyError, TypeError, ValueError):
        return None
    return Price(base, output, read, write) if base >= 0 else None
