"""Changing config.toml and mime_types.toml in place, so that comments and unknown keys survive."""

from __future__ import annotations

from collections.abc import Callable, Iterator, MutableMapping
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

import tomlkit

from leviath.config.file import checked_mime_rows, checked_settings
from leviath.errors import LeviathError
from leviath.files import locked, write_private
from leviath.paths import Home
from leviath.settings import McpServer
from leviath.tomlfile import TomlFile, read_text

Table = MutableMapping[str, Any]


def edit_config(home: Home) -> AbstractContextManager[tomlkit.TOMLDocument]:
    """config.toml as a document, saved when the block ends. If it raises or the result would not load, nothing is."""
    return edit_toml(home.config_file, lambda file, path: checked_settings(file, path, []))


def edit_mime_types(home: Home) -> AbstractContextManager[tomlkit.TOMLDocument]:
    """As `edit_config`, for mime_types.toml."""
    return edit_toml(home.mime_types_file, checked_mime_rows)


def put(table: Table, key: str, value: object) -> None:
    """Set a dotted key such as `providers.zero_retention`, making the tables on the way. None removes it."""
    name, dot, rest = key.partition(".")
    if not dot:
        if value is None:
            table.pop(name, None)
        else:
            table[name] = value
    elif name in table or value is not None:
        if not isinstance(table.setdefault(name, {}), MutableMapping):
            raise LeviathError(f"cannot set {key}: '{name}' is written as a value where a table belongs")
        put(table[name], rest, value)


def add_mcp_server(document: Table, server: McpServer) -> None:
    """Append an `[[mcp_servers]]` entry that holds the fields which are set."""
    entry = {name: value for name in server.__struct_fields__ if (value := getattr(server, name))}
    document.setdefault("mcp_servers", tomlkit.aot()).append(entry)


@contextmanager
def edit_toml(path: Path, check: Callable[[TomlFile, Path], object]) -> Iterator[tomlkit.TOMLDocument]:
    """As `edit_config`, for any file. `check` raises LeviathError if the result would not load."""
    path = path.resolve()  # a link into the user's dotfiles stays a link
    with locked(path.parent):  # or one of two commands would lose its change
        try:
            before = read_text(path).removeprefix("\ufeff") if path.exists() else ""
            TomlFile(before)
        except LeviathError as error:
            raise LeviathError(f"cannot edit {path}: {error}") from None
        document = tomlkit.parse(before)
        yield document
        after = document.as_string()
        try:
            check(TomlFile(after), path)
        except LeviathError as error:
            raise LeviathError(f"nothing was saved, because the result would not load: {error}") from None
        if after != before:
            write_private(path, after)
