"""Brave's key. `web_search` is a script, so it may read the key only once the user has allowed that."""

from __future__ import annotations

from collections.abc import Mapping

from leviath.config.model import Config

KEY = "BRAVE_API_KEY"
SETTING = "security.allow_env_vars"


def is_withheld(config: Config, environ: Mapping[str, str]) -> bool:
    return _is_set(config, environ) and KEY not in config.security.allow_env_vars


def lack(config: Config, environ: Mapping[str, str]) -> str | None:
    """Why only Wikipedia is searched, with the remedy."""
    allow = "run `lev setup --non-interactive --brave true`, which adds it to [security] allow_env_vars"
    if is_withheld(config, environ):
        return f"web_search finds only Wikipedia, as scripts may not read {KEY}: {allow}"
    if not _is_set(config, environ):
        also = "" if KEY in config.security.allow_env_vars else f", and {allow}"
        return f"web_search finds only Wikipedia: to search the web, export {KEY}{also}"
    return None


def allowing(config: Config, allowed: bool) -> list[str] | None:
    """The value of `SETTING` with the key in it, or without."""
    others = [name for name in config.security.allow_env_vars if name != KEY]
    return [*others, KEY] if allowed else others or None


def _is_set(config: Config, environ: Mapping[str, str]) -> bool:
    return bool(config.variables(environ).get(KEY))
