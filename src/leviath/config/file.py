"""config.toml and mime_types.toml, read and checked."""

from __future__ import annotations

import os
import stat
from collections import Counter
from pathlib import Path
from typing import Any

from msgspec.structs import asdict, replace

from leviath.config.idle import idle_keys
from leviath.config.model import Config, ModelProvider, Settings
from leviath.errors import LeviathError
from leviath.mime.patterns import is_pattern
from leviath.mime.registry import layered
from leviath.mime.rows import MimeRow
from leviath.paths import Home, real_path_within
from leviath.tomlfile import TomlFile, dotted, read_text
from leviath.tomlread import Report, convert, located


def read_settings(home: Home, warnings: list[str]) -> Config:
    """What the user wrote. Whatever does not stop the load is added to `warnings`."""
    path = home.config_file
    try:
        file = _parse(path)
    except LeviathError as error:
        raise LeviathError(f"cannot load {path}: {error}") from None
    warnings += _make_private(path)
    config = checked_settings(file, path, warnings)
    try:
        own_rows = _mime_rows(file.data.get("mime_types", {}), path)
        return replace(config, mime_types=layered(own_rows, _mime_file(home.mime_types_file)))
    except LeviathError as error:
        warnings.append(f"{error}; only the built-in mime types are in use")
        return config


def checked_settings(file: TomlFile, path: Path, warnings: list[str]) -> Config:
    """Everything but the mime rows, or a LeviathError that lists every mistake."""
    report = Report()
    table = {key: value for key, value in file.data.items() if key != "mime_types"}
    if isinstance(providers := table.get("model_providers"), dict):
        table["model_providers"] = {name: _gather_options(entry) for name, entry in providers.items()}
    settings = convert(table, Settings, report)
    if settings:
        _check_mcp_servers(settings, report)
    if settings is None or report.errors:
        raise LeviathError("\n  ".join([f"cannot load {path}:", *map(str, located(report.errors, file))]))
    warnings += _remarks(report, file, path)
    unread = tuple(dotted(problem.key) for problem in report.problems if problem.code == "unknown-key")
    return Config(**asdict(settings), unread_keys=unread, idle_keys=idle_keys(file.data))


def _parse(path: Path) -> TomlFile:
    try:
        return TomlFile(read_text(path) if path.exists() else "")
    except OSError as error:
        raise LeviathError(f"it cannot be read: {error.strerror}") from None


def _make_private(path: Path) -> list[str]:
    """The file holds keys, so nobody else may read it."""
    if os.name != "posix" or not path.is_file() or not (mode := stat.S_IMODE(path.stat().st_mode)) & 0o077:
        return []
    try:
        path.chmod(0o600)
    except OSError as error:
        return [f"{path} is open to other users (mode {mode:04o}) and could not be set to 0600: {error.strerror}"]
    return [f"{path} was open to other users (mode {mode:04o}); its permissions are now 0600"]


def _gather_options(entry: Any) -> Any:
    """The keys of a script provider that we do not know are its script's."""
    if not isinstance(entry, dict) or entry.get("kind", "script") != "script":
        return entry
    known = set(ModelProvider.__struct_fields__) - {"options"}
    options = {key: value for key, value in entry.items() if key not in known}
    return {key: value for key, value in entry.items() if key in known} | {"options": options}


def _check_mcp_servers(settings: Settings, report: Report) -> None:
    for server in settings.mcp_servers:
        if fault := server.fault():
            report.error(("mcp_servers",), f"has an invalid entry '{server.name}': {fault}")
    for name, count in Counter(server.name for server in settings.mcp_servers).items():
        if count > 1:
            report.error(("mcp_servers",), f"has a duplicate name '{name}'", "give each server its own")


def _remarks(report: Report, file: TomlFile, path: Path) -> list[str]:
    """One warning for all the unknown keys, and one for each other remark."""
    unknown = [dotted(p.key) + (f" ({p.fix})" if p.fix else "") for p in report.problems if p.code == "unknown-key"]
    others = [problem for problem in report.problems if problem.code != "unknown-key"]
    remarks = [f"unknown keys are ignored: {', '.join(unknown)}"] if unknown else []
    return [f"{path}: {remark}" for remark in [*remarks, *located(others, file)]]


def _mime_file(path: Path) -> dict[str, MimeRow]:
    try:
        file = _parse(path)
    except LeviathError as error:
        raise LeviathError(f"{path}: {error}") from None
    return checked_mime_rows(file, path)


def checked_mime_rows(file: TomlFile, path: Path) -> dict[str, MimeRow]:
    """The rows of mime_types.toml, which may stand at the top level or under `[mime_types]`."""
    table = dict(file.data)
    nested = table.pop("mime_types", {})
    return layered(_mime_rows(table, path), _mime_rows(nested, path))


def read_mime_check(home: Home, path: str) -> str:
    """The source of a check that one of the user's rows names."""
    directory = home.config_file.parent.resolve()
    real = real_path_within(directory, path)
    if real is None:
        raise LeviathError(f"the mime check {path} is outside {directory}: move it there")
    try:
        return read_text(real)
    except LeviathError as error:
        raise LeviathError(f"the mime check {real} is broken: {error}") from None


def _mime_rows(table: Any, path: Path) -> dict[str, MimeRow]:
    report = Report()
    rows = convert(table, dict[str, MimeRow], report, at=("mime_types",)) or {}
    for pattern in rows:
        if not is_pattern(pattern):
            report.error(("mime_types", pattern), "must be named type/subtype, type/* or */*")
    if report.errors:
        raise LeviathError(f"{path}: {'; '.join(map(str, report.errors))}")
    return rows
