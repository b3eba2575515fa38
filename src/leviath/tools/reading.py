"""The tools that read files and list directories."""

import asyncio
import codecs
import os
import stat
from typing import Annotated

from msgspec import Meta, Struct

from leviath.guard.workspace import Workspace, open_regular, regular_file
from leviath.mime.parts import File
from leviath.tomlkeys import Count, doc
from leviath.tools.outcome import FAILURES, Outcome, failure
from leviath.tools.scene import Scene

MAX_READ_BYTES = 256 * 1024
MAX_LISTED = 5000
MAX_PATHS = 1000
_LISTED_IN_ERROR = 50


class ReadFile(Struct, frozen=True):
    """Read a file. Paths are relative to the workdir."""

    path: str
    offset: Annotated[Count | None, doc("First line, from 1")] = None
    limit: Annotated[Annotated[int, Meta(ge=1)] | None, doc("Number of lines")] = None


class ReadFiles(Struct, frozen=True):
    """Read several text files at once."""

    paths: Annotated[tuple[str, ...], Meta(min_length=1, max_length=MAX_PATHS)]


class ListDir(Struct, frozen=True):
    """List one directory, with file sizes."""

    path: Annotated[str, doc("Default: the workdir")] = "."


async def read_file(call: ReadFile, scene: Scene) -> Outcome:
    path = scene.workspace.resolve(call.path, write=False)
    try:
        if call.offset or call.limit:
            return Outcome(await asyncio.to_thread(_lines, path, call.offset or 1, call.limit))
        return Outcome(_start(path, MAX_READ_BYTES))
    except IsADirectoryError:
        listing = await asyncio.to_thread(_listing, path, _LISTED_IN_ERROR)
        return Outcome(f"[error] {call.path} is a directory. It holds:\n{listing}")
    except UnicodeDecodeError:
        if scene.shelf is None:
            raise
        name = os.path.basename(os.path.normpath(call.path))
        part = await scene.shelf.keep(File(await whole_file(path, scene.shelf.max_bytes), name))
        return Outcome(part.stand_in, parts=(part,))


async def read_files(call: ReadFiles, scene: Scene) -> Outcome:
    sections, room = [], MAX_READ_BYTES
    for path in call.paths:
        try:
            text = _start(scene.workspace.resolve(path, write=False), room)
            room = max(room - len(text.encode()), 0)
        except FAILURES as error:
            text = failure(error, path)
        sections.append(f"### [{path}]\n{text}")
    return Outcome("\n\n".join(sections))


async def list_dir(call: ListDir, scene: Scene) -> Outcome:
    return Outcome(await asyncio.to_thread(_listing, scene.workspace.resolve(call.path, write=False), MAX_LISTED))


async def current_text(workspace: Workspace, path: str) -> str | None:
    """What `read_file` would give for a file now, or None if it cannot be read."""
    try:
        return _start(workspace.resolve(path, write=False), MAX_READ_BYTES)
    except FAILURES:
        return None


async def whole_file(path: str, limit: int) -> bytes:
    """A file's bytes. Of one that is over the limit, only enough to show that it is."""

    def read() -> bytes:
        descriptor, size = open_regular(path)
        with open(descriptor, "rb") as file:
            return file.read(min(size or limit, limit) + 1)

    return await asyncio.to_thread(read)


def head(path: str, most: int) -> tuple[str, bool]:
    """The text in the first `most` bytes of a file, and whether there is more."""
    descriptor, size = open_regular(path)
    try:
        data = os.read(descriptor, min(size or most, most) + 1)  # files under /proc claim a size of 0
    finally:
        os.close(descriptor)
    return _decode(data, most), len(data) > most


def _decode(data: bytes, most: int) -> str:
    """Cutting may split a character, which is then left out."""
    return codecs.utf_8_decode(data[:most], "strict", len(data) <= most)[0]


def _start(path: str, most: int) -> str:
    text, more = head(path, most)
    return _truncated(text, 1) if more else text


def _lines(path: str, first: int, limit: int | None) -> str:
    with regular_file(path) as file:
        skipped = 0
        while skipped < first - 1 and (piece := file.readline(MAX_READ_BYTES)):
            skipped += piece.endswith(b"\n")
        data = file.read(MAX_READ_BYTES + 1)
    if first > 1 and not data:
        raise ValueError(f"offset {first} is past the end of the file")
    pieces = data.split(b"\n", min(limit or MAX_READ_BYTES, MAX_READ_BYTES))
    wanted = len(data) - len(pieces[-1]) if limit and len(pieces) > limit else len(data)
    most = min(wanted, MAX_READ_BYTES)
    text = _decode(data, most)
    return _truncated(text, first) if len(data) > most else text


def _truncated(text: str, first: int) -> str:
    """`text`, which starts at line `first`, and a line that says how to read on."""
    lines = text.count("\n")
    if text and not lines:
        return (
            f"{text}\n[truncated] Line {first} goes on. For the lines after it use read_file with offset={first + 1}."
        )
    return text.removesuffix("\n") + f"\n[truncated] For the rest use read_file with offset={first + lines}."


def _listing(directory: str, most: int) -> str:
    names = sorted(os.listdir(directory))
    lines = [_entry(directory, name) for name in names[:most]]
    if len(names) > most:
        lines.append(f"[truncated] {len(names) - most} more entries.")
    return "\n".join(lines) or "(empty directory)"


def _entry(directory: str, name: str) -> str:
    try:
        status = os.stat(os.path.join(directory, name))
    except OSError:  # a link to nothing
        return f"{name} (0B)"
    return f"{name}/" if stat.S_ISDIR(status.st_mode) else f"{name} ({status.st_size}B)"
