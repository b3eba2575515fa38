"""What `lev setup` has been told, by flags or by a person, and saving it."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass, field

from msgspec.structs import replace

from leviath.config.credentials import save_key
from leviath.config.edit import edit_config, put
from leviath.errors import LeviathError
from leviath.paths import Home
from leviath.providers.catalog import Catalog

WRITE_LIMITS = {"max_tool_call_write_bytes": 2 * 1024**3, "max_run_write_bytes": 10 * 1024**3}


@dataclass
class Answers:
    keys: dict[str, str] = field(default_factory=dict, repr=False)  # by provider
    settings: dict[str, object] = field(default_factory=dict)  # by dotted key; None removes one


def checked_key(key: str) -> str:
    """A key goes in a header, and one that cannot was pasted badly."""
    key = key.strip()
    if not key.isascii() or not key.isprintable():
        raise LeviathError("the key has a line break or some other character that no key has: copy it again")
    return key


def with_scheme(url: str) -> str:
    return url if "://" in url else f"http://{url}"


def trial(saved: Catalog, answers: Answers) -> Catalog:
    """The providers as they would be with these keys and addresses, which are not saved yet."""
    config = saved.config
    keys = {f"{name}_api_key": key for name, key in answers.keys.items()}
    ollama = answers.settings.get("ollama_base_url", config.ollama_base_url)
    region = answers.settings.get("providers.bedrock_region", config.providers.bedrock_region)
    config = replace(config, openrouter_api_key=keys.pop("openrouter_api_key", config.openrouter_api_key))
    providers = replace(config.providers, **keys, ollama_enabled=bool(ollama), bedrock_region=region)
    return Catalog(replace(config, providers=providers, ollama_base_url=ollama), saved.cache, saved.scripts)


def verify(catalog: Catalog, provider: str, home: Home, environ: Mapping[str, str]) -> list[str]:
    """The models that a provider lists. Asking costs nothing. Raises LeviathError if it will not say."""
    catalog = catalog.relisted([provider], home.model_cache, environ)
    if fault := catalog.why_unusable(provider) or catalog.listing_error(provider):
        raise LeviathError(f"the key was refused ({fault})" if fault in ("HTTP 401", "HTTP 403") else fault)
    return sorted(catalog.listing(provider) or ())


def verdict(provider: str, listed: list[str]) -> str:
    """What `verify` showed, for a person. Bedrock may keep its list from a good key; OpenRouter shows it to any."""
    answers = f"{provider} answers, and lists {len(listed)} models"
    unproven = "only a call can try its key: `lev doctor` makes one"
    if provider == "bedrock" and not listed:
        return f"bedrock lists no models, so {unproven}."
    return f"{answers}, but {unproven}." if provider == "openrouter" else f"{answers}."


def save(home: Home, saved: Catalog, answers: Answers) -> None:
    """Whatever was not answered stays as it is, but for a few settings that a first config gains."""
    config, catalog = saved.config, trial(saved, answers)
    store = answers.settings.get("security.credential_store", config.security.credential_store)
    implied: dict[str, object] = {
        f"limits.{key}": limit for key, limit in WRITE_LIMITS.items() if getattr(config.limits, key) is None
    }
    if not catalog.preferred and "ollama" in catalog.routes:  # unlike a provider with a key, it must be named
        implied["default_provider"] = "ollama"
    with edit_config(home) as document:
        for key, value in (implied | answers.settings).items():
            put(document, key, value)
        for provider, secret in answers.keys.items():
            save_key(document, provider, secret, in_keychain=store == "keychain")
    os.utime(home.config_file)  # so that a running daemon reads the keychain again
