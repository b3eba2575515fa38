"""The user's mime types: reading the registry, changing mime_types.toml, and trying a file against it."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec
import tomlkit

from leviath.config.edit import Table, edit_mime_types
from leviath.config.file import read_mime_check
from leviath.config.model import Config
from leviath.errors import LeviathError, did_you_mean
from leviath.files import write_private
from leviath.guard.environment import is_secret
from leviath.mime.builtin import BUILTIN_ROWS
from leviath.mime.measure import measure
from leviath.mime.parts import File
from leviath.mime.patterns import essence, is_pattern, is_type
from leviath.mime.registry import Registry
from leviath.paths import Home
from leviath.providers.vendors import max_part_bytes
from leviath.scripts.check import problem
from leviath.scripts.provider import ProviderScripts, declared_types
from leviath.scripts.script import Script

TEMPLATE = """\
# Types of file, over the built-in ones that `lev mime list` shows.
# A row takes what it leaves out from "type/*", then from "*/*".
#
# ["application/x-scene"]
# family = "model"                     # image, audio and document files are measured
# text = false                         # whether any model can read it as text
# extensions = ["scene"]
# magic = "53??4E45"                   # its first bytes in hex; ?? is any byte
# tokens = { per_byte = 0.25 }         # or per_pixel (with max), per_second, per_page, fixed
# stand_in = "[scene, {size}] {name}"  # for a model that cannot take it
# check = "checks/scene.rhai"          # fn check(bytes, mime_type), in or below this directory
"""


class MimeTypes:
    """The registry as every run sees it, before its blueprint adds to it."""

    def __init__(self, home: Home, config: Config, environ: Mapping[str, str]) -> None:
        self._home, self._config = home, config
        declared = declared_types(ProviderScripts(home, environ, is_secret).find(config))
        self._layers = {"config": config.mime_types, "provider": declared, "built-in": BUILTIN_ROWS}
        self.registry = Registry(declared, config.mime_types)

    def described(self, pattern: str) -> dict[str, Any]:
        """A row with what it inherits, as JSON."""
        fields = msgspec.to_builtins(self.registry.row(pattern))
        rates = {name: rate for name, rate in fields["tokens"].items() if rate is not None}
        tokens = {name: rate for name, rate in rates.items() if name != "max" or "per_pixel" in rates}
        source = next((name for name, rows in self._layers.items() if pattern in rows), "inherited")
        tidied = {"tokens": tokens, "extensions": fields["extensions"] or (), "check": fields["check"] or None}
        return {"mime_type": pattern, **fields, **tidied, "source": source}

    def examined(self, path: Path, declared: str | None) -> dict[str, Any]:
        """What a file would be to a run, as JSON. Raises LeviathError if a run would refuse it."""
        if declared is not None and not is_type(essence(declared)):
            raise LeviathError(f"'{declared}' is not a type: write it as type/subtype")
        if not path.is_file():
            raise LeviathError(f"{path} is not a file")
        if path.stat().st_size > (limit := max_part_bytes(self._config)):
            raise LeviathError(f"{path} would be refused: it is over the {limit:,} bytes of [mime] max_part_bytes")
        file = File(path.read_bytes(), path.name)
        mime_type = self.registry.type_of(file.data, path.name, declared)
        row = self.registry.row(mime_type)
        if row.check and (objection := _objection(_check(self._home, row.check), file.data, mime_type)):
            raise LeviathError(f"{path} would be refused as {mime_type}: {objection}")
        part = measure(file, mime_type, row)
        shown = ("name", "mime_type", "size", "tokens", "width", "height", "duration_ms", "stand_in")
        kind = {"family": row.family, "text": row.text, "check": row.check or None}
        return {field: getattr(part, field) for field in shown} | kind


def _objection(check: Script, data: bytes, mime_type: str) -> str | None:
    import asyncio

    from leviath.scripts.verdicts import mime_objection

    return asyncio.run(mime_objection(check, data, mime_type))


def _check(home: Home, path: str) -> Script:
    source = read_mime_check(home, path)
    if fault := problem(source, path, "check", 2):
        raise LeviathError(f"the check is broken: {fault}")
    return Script(path, source)


def checked_pattern(text: str) -> str:
    if not is_pattern(pattern := essence(text)):
        raise LeviathError(f"'{text}' is not a mime type: write type/subtype, type/* or */*")
    return pattern


def token_rule(text: str) -> Table:
    """A `tokens` table from text such as `per_pixel=750,max=1600`."""
    rule = tomlkit.inline_table()
    for pair in text.split(","):
        name, _, number = (word.strip() for word in pair.partition("="))
        try:
            rule[name] = int(number) if number.isdecimal() else float(number)
        except ValueError:
            forms = "per_byte=0.25, per_pixel=750[,max=1600], per_second=32, per_page=2000 or fixed=100"
            raise LeviathError(f"'{text}' is not a token rule: write {forms}") from None
    return rule


def init(home: Home, *, force: bool) -> None:
    path = home.mime_types_file
    if path.exists() and not force:
        raise LeviathError(f"{path} already exists: add --force to replace it")
    write_private(path, TEMPLATE)


def add(home: Home, pattern: str, fields: Mapping[str, Any]) -> None:
    """Set these fields of a row, which is made if need be. Its other fields stay."""
    if fields.get("check"):
        _check(home, fields["check"])
    with edit_mime_types(home) as document:
        table, key = (_written(document, pattern) or [(document, pattern)])[-1]
        table.setdefault(key, {}).update(fields)


def remove(home: Home, pattern: str) -> None:
    with edit_mime_types(home) as document:
        if not (written := _written(document, pattern)):
            hint = (
                "; a built-in type can only be changed" if pattern in BUILTIN_ROWS else did_you_mean(pattern, document)
            )
            raise LeviathError(f"{home.mime_types_file} has no row for {pattern}{hint}")
        for table, key in written:
            del table[key]


def _written(document: Table, pattern: str) -> list[tuple[Table, str]]:
    """Each place where a row stands, the one that wins last."""
    tables = [table for table in (document, document.get("mime_types")) if isinstance(table, dict)]
    return [
        (table, key) for table in tables for key in table if essence(key) == pattern and isinstance(table[key], dict)
    ]
