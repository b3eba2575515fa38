"""Takes secrets out of whatever is to leave this machine: the ones we know of, and any text shaped like one."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from leviath.config.load import load_config
from leviath.config.model import PROVIDER_VARIABLES
from leviath.errors import LeviathError
from leviath.guard.environment import is_secret
from leviath.paths import Home
from leviath.safe_text import MASK, SHORTEST_SECRET, scrub
from leviath.tomlfile import TomlFile, read_text

_OPAQUE_TABLES = ("headers", "env")  # as endings of keys; any value in one may be a secret
_SECRET_KEY = r"(?:key|token|secret|password|passwd|auth|authorization|credential|cookie|dsn)"
_IS = r"""\\?["']?[ \t]{0,9}[=:][ \t]{0,9}\\?["']"""  # between a name and its quoted value, even inside a JSON string
_URL_PASSWORD = r"""://[^/\s:@]{0,200}:([^\s"'@]{1,500})@"""

# In each, what follows the group is the secret.
_SHAPES = (
    r"()-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----[A-Za-z0-9+/=\s\\]*",
    r"()\b(?:sk-|xai-|msy_|gh[pousr]_|github_pat_|glpat-|hf_|xox[abprs]-|AIza|AKIA|ASIA|ABSK|eyJ)[\w.+/=-]{16,}",
    r"((?i:bearer|basic) )[\w.+/=~-]{16,}",
    r"(://)[^/\s\"'@]{1,500}(?=@)",
    rf"((?i:{_SECRET_KEY})=)[^\s&\"'\\$]{{{SHORTEST_SECRET},}}",
    rf"""((?i:api_?key|token|secret|password|authorization){_IS})[^"'\\\n$]{{{SHORTEST_SECRET},}}""",
)


class Scrubber:
    """It learns secrets from the config, the environment, stored logins and any other `files` of settings."""

    def __init__(self, home: Home, environ: Mapping[str, str], files: Iterable[Path]) -> None:
        values = {
            value.strip() for value in _known(home, environ, files) if not ("${" in value or os.path.isdir(value))
        }
        values |= {value.rpartition(" ")[2] for value in values}  # as in "Bearer abc"
        self._known = {spelling for value in values for spelling in (value, json.dumps(value)[1:-1])}

    def __call__(self, data: bytes) -> bytes:
        data = os.fsencode(scrub(os.fsdecode(data), self._known))
        for shape in _SHAPES:
            data = re.sub(shape.encode(), rb"\1" + MASK.encode(), data)
        return data


def masked(table: Mapping[str, Any]) -> Any:
    """A parsed file with a mask in place of each value that may be a secret, however short."""
    return _masked(dict(table), False, [])


def _masked(value: Any, hidden: bool, found: list[str]) -> Any:
    if isinstance(value, dict):
        return {key: _masked(item, hidden or _hides(key, item), found) for key, item in value.items()}
    if isinstance(value, list):  # a command's arguments may hold `--token VALUE`
        follows = [isinstance(item, str) and item.startswith("-") and _hides(item, "") for item in (None, *value)]
        return [_masked(item, hidden or flagged, found) for item, flagged in zip(value, follows, strict=False)]
    if hidden and isinstance(value, str) and value:
        found.append(value)
        return MASK
    return value


def _hides(key: str, value: object) -> bool:
    is_opaque = isinstance(value, dict) and key.endswith(_OPAQUE_TABLES)
    return is_opaque or key == "postgres" or re.search(rf"{_SECRET_KEY}s?$", key, re.IGNORECASE) is not None


def _known(home: Home, environ: Mapping[str, str], files: Iterable[Path]) -> list[str]:
    found: list[str] = []
    with suppress(LeviathError):
        config = load_config(home, environ)
        environ = config.variables(environ)
        found += [config.api_key(name) or "" for name in PROVIDER_VARIABLES]
        found += [environ.get(name, "") for name in config.security.allow_env_vars]
    for path in (home.config_file, *home.root.glob("*-auth.json"), *files):
        with suppress(LeviathError):
            text = read_text(path)
            found += re.findall(rf"""(?i){_SECRET_KEY}{_IS}([^"'\n]+)""", text)  # even if it is broken
            found += [it for password in re.findall(_URL_PASSWORD, text) for it in (password, unquote(password))]
            _masked(TomlFile(text).data, False, found)
    return found + [value for name, value in environ.items() if is_secret(name)]
