"""The tools that change files. A reader, or a crash, sees a file's old content or its new, never a part."""

import asyncio
import errno
import fcntl
import os
import shutil
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from difflib import get_close_matches
from typing import Annotated
from weakref import WeakValueDictionary

from msgspec import Struct

from leviath.guard.workspace import open_regular
from leviath.tomlkeys import doc
from leviath.tools.outcome import Outcome
from leviath.tools.reading import head
from leviath.tools.scene import Scene

MAX_EDIT_BYTES = 64 * 1024 * 1024
LOCK_PATIENCE_SECS = 2
_LINES_SEARCHED = 5000
_LINES_SHOWN = 20
_LINE_WIDTH = 200

# Runs that share a workdir take turns at a file, so that no edit is lost.
_turns: WeakValueDictionary[str, threading.Lock] = WeakValueDictionary()
_turns_lock = threading.Lock()


class WriteFile(Struct, frozen=True):
    """Create or replace a file, and any missing parent directories."""

    path: str
    content: str
    append: Annotated[bool, doc("Add to the end instead")] = False


class EditFile(Struct, frozen=True):
    """Replace one piece of a file."""

    path: str
    old_str: Annotated[str, doc("Exact text that occurs once in the file")]
    new_str: str


async def write_file(call: WriteFile, scene: Scene) -> Outcome:
    path, data = scene.workspace.resolve(call.path, write=True), call.content.encode()
    text = f"{'Appended' if call.append else 'Wrote'} {len(data)} bytes to {call.path}"
    if path == os.devnull:
        return Outcome(text)
    await asyncio.to_thread(save_bytes, path, data, append=call.append)
    return Outcome(text, (scene.workspace.relative(path),), len(data))


async def edit_file(call: EditFile, scene: Scene) -> Outcome:
    path = scene.workspace.resolve(call.path, write=True)

    def edit() -> None:
        with _turn(path), _locked(path, shared=False):
            text, more = head(path, MAX_EDIT_BYTES)
            if more:
                raise ValueError(f"too large to edit (over {MAX_EDIT_BYTES >> 20} MiB)")
            _save(path, _edited(text, call.old_str, call.new_str).encode(), append=False)

    await asyncio.to_thread(edit)
    return Outcome(f"Edited {call.path}", (scene.workspace.relative(path),), len(call.new_str.encode()))


def save_bytes(path: str, data: bytes, *, append: bool = False) -> None:
    with _turn(path):
        if not (append and _appended(path, data)):
            _save(path, data, append=append)


def _appended(path: str, data: bytes) -> bool:
    """Add to the file in place, so that what other processes add is kept. Not if it has other names too."""
    os.makedirs(os.path.dirname(path), exist_ok=True)
    with suppress(FileExistsError):
        os.close(os.open(path, os.O_CREAT | os.O_EXCL, 0o666))
    with _locked(path, shared=True) as descriptor:
        if os.fstat(descriptor).st_nlink > 1:
            return False
        if (written := os.write(descriptor, data)) < len(data):
            os.ftruncate(descriptor, os.lseek(descriptor, 0, os.SEEK_CUR) - written)
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        os.fsync(descriptor)
    return True


@contextmanager
def _locked(path: str, *, shared: bool) -> Iterator[int]:
    """Take turns with other processes at the file that has the name now. The descriptor appends."""
    while True:
        _check_writable(path)
        with open(os.open(path, os.O_RDWR | os.O_APPEND | os.O_NOFOLLOW), "ab", buffering=0) as file:
            _wait_for_lock(file.fileno(), fcntl.LOCK_SH if shared else fcntl.LOCK_EX)
            if os.path.samestat(os.fstat(file.fileno()), os.stat(path)):
                yield file.fileno()
                return


def _wait_for_lock(descriptor: int, kind: int) -> None:
    """Not for long: another program may hold it for as long as it runs, and a file system may have no locks."""
    deadline = time.monotonic() + LOCK_PATIENCE_SECS
    with suppress(OSError):
        while time.monotonic() < deadline:
            with suppress(BlockingIOError):
                fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
                return
            time.sleep(0.002)


def _check_writable(path: str) -> None:
    os.close(open_regular(path)[0])
    if not os.access(path, os.W_OK):  # renaming over the file would get round its mode
        raise PermissionError(errno.EACCES, "the file is read-only")


def _turn(path: str) -> threading.Lock:
    with _turns_lock:
        return _turns.setdefault(path, threading.Lock())


def _save(path: str, data: bytes, *, append: bool) -> None:
    directory, exists = os.path.dirname(path), os.path.exists(path)
    if exists:
        _check_writable(path)
    os.makedirs(directory, exist_ok=True)
    draft = os.path.join(directory, f".leviath-{os.urandom(6).hex()}.tmp")
    try:
        with open(draft, "xb") as file:
            if exists:
                shutil.copymode(path, draft)
            if exists and append:
                with open(path, "rb") as old:
                    shutil.copyfileobj(old, file)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, path)
    finally:
        with suppress(FileNotFoundError):
            os.unlink(draft)


def _edited(text: str, old: str, new: str) -> str:
    if not old:
        raise ValueError("old_str is empty; write_file creates a file or appends to one")
    if "\r\n" in text and "\r" not in old and (old not in text or text.count("\n") == text.count("\r\n")):
        old, new = old.replace("\n", "\r\n"), new.replace("\r\n", "\n").replace("\n", "\r\n")
    count = text.count(old)
    if count > 1:
        raise ValueError(f"old_str has {count} matches; add the lines around it so that it has exactly 1")
    if not count:
        raise ValueError(f"old_str was not found (0 matches).{_nearest(text, old)}")
    return text.replace(old, new)


def _nearest(text: str, old: str) -> str:
    """The passage that `old` was most likely meant to be, found by its longest line."""
    lines, wanted = text.split("\n"), [line.strip()[:_LINE_WIDTH] for line in old.strip("\r\n").split("\n")]
    anchor = max(wanted, key=len)
    stripped = [line.strip()[:_LINE_WIDTH] for line in lines]
    matches = [anchor] if anchor in stripped else get_close_matches(anchor, stripped[:_LINES_SEARCHED], n=1)
    if not matches or not anchor:
        return ""
    start = max(stripped.index(matches[0]) - wanted.index(anchor), 0)
    passage = lines[start : start + min(len(wanted), _LINES_SHOWN)]
    return f" The nearest text, at line {start + 1}:\n" + "\n".join(line[:_LINE_WIDTH].rstrip("\r") for line in passage)
