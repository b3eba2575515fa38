"""The keys of config.toml that load but can have no effect, each with the reason."""

from fnmatch import filter as matching
from typing import Any

_SIGN_IN = "subscription sign-ins are not supported; use an API key"
_REASONS = {
    "update_check": "leviath never looks for a newer version; upgrade with the tool that installed it",
    "providers.meshy_*": "Meshy is not a provider here; its MCP server reads MESHY_API_KEY from the environment",
    "providers.codex_*": _SIGN_IN,
    "providers.grok_enabled": _SIGN_IN,
    "providers.claude_code_*": _SIGN_IN,
    "limits.exact_token_counting": "estimates are always corrected by the provider's count of the last request",
    "limits.wedge_timeout_secs": "no run can wedge: each is at work, or waits for a person, a child or `lev resume`",
    "shell_hint": "the hint is about Windows shells, which are not supported; the shell tool names its shell",
    "sandbox.keep_warm": "a container always lasts as long as its run, and no longer",
}
_NO_SANDBOX = "[sandbox] has no kind"
_GUARDS = ("security.shell_env_withhold", "sandbox.image", "sandbox.mounts", "sandbox.network")


def idle_guards(idle: dict[str, str]) -> list[str]:
    """A warning for each idle key that reads as a protection. Every run repeats these."""
    return [f"{key} in the config has no effect: {idle[key]}" for key in _GUARDS if key in idle]


def idle_keys(written: dict[str, Any]) -> dict[str, str]:
    """Those that a parsed file sets. One that it turns off asks for nothing."""
    tables = {f"{name}.": table for name, table in written.items() if isinstance(table, dict)} | {"": written}
    keys = [prefix + key for prefix, table in tables.items() for key, value in table.items() if value]
    idle = {key: reason for pattern, reason in _REASONS.items() for key in matching(keys, pattern)}
    security, sandbox = tables.get("security.", {}), tables.get("sandbox.", {})
    if security.get("shell_env_withhold") and security.get("shell_env") != "custom":
        idle["security.shell_env_withhold"] = 'only shell_env = "custom" reads it'
    if sandbox.get("kind", "none") == "none":
        idle |= {key: _NO_SANDBOX for key in keys if key in ("sandbox.image", "sandbox.mounts")}
        idle |= {"sandbox.network": _NO_SANDBOX} if sandbox.get("network") is False else {}
    return idle
