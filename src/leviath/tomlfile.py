"""A TOML text: its values, and the line on which each key stands."""

import json
import re
import tomllib
import unicodedata
from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

from leviath.errors import LeviathError

MAX_BYTES = 4 * 1024 * 1024
MAX_SCRIPT_BYTES = 1024 * 1024  # a syntax tree takes hundreds of times as much
MAX_DEPTH = 64

KeyPath = tuple[str | int, ...]

# The closing quotes are optional so that a broken file is still scanned once.
_STRING = (
    r'''"""(?:[^"\\]|\\.|"(?!""))*+"{0,5}|"(?:[^"\\\n]|\\.)*+"?''' + r"""|'''(?:[^']|'(?!''))*+'{0,5}|'[^'\n]*+'?"""
)
_TOKEN = rf"""(?s)\#[^\n]*|{_STRING}|[\[\]{{}}=,.\n]|[^\s\[\]{{}}=,.#"']+"""
_TOO_DEEP = f"its tables and lists nest deeper than the limit of {MAX_DEPTH}"


def dotted(key: KeyPath) -> str:
    """A key path as a person would write it: `stages."my stage".hooks`, `dependencies[0].name`."""
    parts = (
        f"[{part}]"
        if isinstance(part, int)
        else "." + (part if re.fullmatch(r"[\w-]+", part) else json.dumps(part, ensure_ascii=False))
        for part in key
    )
    return "".join(parts).removeprefix(".")


def too_big(most: int) -> str:
    return f"it is larger than the limit of {most >> 20} MiB"


def read_text(path: Path, most: int = MAX_BYTES) -> str:
    """The exact text of a file, with any byte order mark and line endings as they are."""
    try:
        with path.open("rb") as file:
            content = file.read(most + 1)
        if len(content) > most:
            raise LeviathError(too_big(most))
        return content.decode()
    except OSError as error:
        raise LeviathError(f"it cannot be read: {error.strerror}") from None
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise LeviathError(f"line {line} is not UTF-8; save the file as UTF-8") from None


def read_script(path: Path) -> str:
    """The source in a Rhai or Python file, however its lines end."""
    return re.sub(r"\r\n?", "\n", read_text(path, MAX_SCRIPT_BYTES).removeprefix("\ufeff"))


class TomlFile:
    """Parses `text`, or raises a LeviathError that says what is wrong with "it"."""

    def __init__(self, text: str) -> None:
        self._text = text.removeprefix("\ufeff")
        if len(text) > MAX_BYTES:
            raise LeviathError(too_big(MAX_BYTES))
        if _has_long_key(self._text):
            raise LeviathError(_TOO_DEEP)
        try:
            self.data: dict[str, Any] = tomllib.loads(self._text)
        except RecursionError:
            raise LeviathError(_TOO_DEEP) from None
        except ValueError as error:
            raise LeviathError(f"it is not valid TOML: {error}{_pasted(self._text, error)}") from None
        if depth_of(self.data) > MAX_DEPTH:
            raise LeviathError(_TOO_DEEP)

    def has(self, key: KeyPath) -> bool:
        """Whether a key is written."""
        value: Any = self.data
        for part in key:
            table = dict(enumerate(value)) if isinstance(value, list) else value
            value = table.get(part) if isinstance(table, dict) else None
        return value is not None

    def line_of(self, key: KeyPath) -> int | None:
        """The line of a key or, if it is not written, of the nearest table around it."""
        return next((self._lines[key[:end]] for end in range(len(key), 0, -1) if key[:end] in self._lines), None)

    @cached_property
    def _lines(self) -> dict[KeyPath, int]:
        return _Scanner(self._text).scan()


def _pasted(text: str, error: ValueError) -> str:
    """Names the character at an error if it is not ASCII, since a no-break space or a curly quote looks right."""
    place = re.search(r"line (\d+), column (\d+)\)$", str(error))
    found = text.split("\n")[int(place[1]) - 1][int(place[2]) - 1 :][:1] if place else ""
    return "" if found.isascii() else f"; retype the {unicodedata.name(found, 'character').lower()} there"


def _has_long_key(text: str) -> bool:
    """tomllib takes quadratic time over a dotted key, so a long one is caught before it starts."""
    if all(line.count(".") < MAX_DEPTH for line in text.split("\n")):
        return False
    bare = re.sub(rf"(?s)\#[^\n]*|{_STRING}", "_", text)
    return any(piece.count(".") >= MAX_DEPTH for piece in re.split(r"[=,\n]", bare))


def depth_of(table: dict[str, Any]) -> int:
    level: list[Any] = [table]
    depth = 0
    while level := [
        child
        for parent in level
        for child in (parent.values() if isinstance(parent, dict) else parent)
        if isinstance(child, dict | list)
    ]:
        depth += 1
    return depth


class _Scanner:
    """Finds the first line of every key path in a text that is known to be valid TOML."""

    def __init__(self, text: str) -> None:
        self.lines: dict[KeyPath, int] = {}
        self.line = 1
        self.tokens = self._tokenize(text)
        self.token = next(self.tokens, "")

    def _tokenize(self, text: str) -> Iterator[str]:
        for token in re.findall(_TOKEN, text):
            if token[0] != "#":
                yield token
                self.line += token.count("\n")

    def take(self) -> str:
        taken, self.token = self.token, next(self.tokens, "")
        return taken

    def scan(self) -> dict[KeyPath, int]:
        table: KeyPath = ()
        lengths: Counter[KeyPath] = Counter()  # of each array of tables so far
        while self.token:
            if self.token == "[":
                table = self.header(lengths)
            elif self.token in ("\n", "]"):
                self.take()
            else:
                self.pair(table)
        return self.lines

    def names(self) -> Iterator[str]:
        while self.token not in ("=", "]"):
            if (name := self.take()) != ".":
                yield tomllib.loads(f"name = {name}")["name"] if name[0] in "\"'" else name

    def enter(self, table: KeyPath, part: str | int) -> KeyPath:
        self.lines.setdefault((*table, part), self.line)
        return (*table, part)

    def header(self, lengths: Counter[KeyPath]) -> KeyPath:
        self.take()
        appends = self.token == "[" and self.take()
        table: KeyPath = ()
        for name in self.names():
            table = self.enter(table, name)
            if appends and self.token == "]":
                lengths[table] += 1
            if lengths[table]:
                table = self.enter(table, lengths[table] - 1)
        return table

    def pair(self, key: KeyPath) -> None:
        for name in self.names():
            key = self.enter(key, name)
        self.take()
        self.value(key)

    def value(self, key: KeyPath) -> None:
        closer = {"[": "]", "{": "}"}.get(self.take())
        if closer is None:
            while self.token not in ("", "\n", ",", "]", "}"):
                self.take()
            return
        index = 0
        while self.token != closer:
            if self.token in ("\n", ","):
                if self.take() == ",":
                    index += 1
            elif closer == "]":
                self.value(self.enter(key, index))
            else:
                self.pair(key)
        self.take()
