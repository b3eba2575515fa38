"""An agent's files, in a directory or in a bundle: a gzipped tar with agent.leviath at its root."""

from __future__ import annotations

import gzip
import io
import os
import shutil
import tarfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath
from typing import IO, Any, NamedTuple

from leviath.blueprint.locate import WEB_TOOLS, tools_of
from leviath.errors import LeviathError

SUFFIX = ".leviath-bundle"
MAX_BYTES = 256 * 1024 * 1024
MAX_ENTRIES = 10_000
MAX_DEPTH = 64
_HEADER_BYTES = 4096  # allowed for each entry, besides its content

# Secrets, and whatever can be built again.
LEFT_OUT = f"""
    .git .DS_Store target __pycache__ .leviath *{SUFFIX} config.toml .env* .aws .ssh .netrc .npmrc .pypirc .htpasswd
    *.key *.pem *.p12 *.pfx *.jks *.keystore id_rsa* id_dsa* id_ecdsa* id_ed25519*
    credentials credentials.json service-account.json secrets.json secrets.yaml secrets.yml
""".split()


class Contents(NamedTuple):
    """Paths within an agent's directory."""

    files: list[Path]
    left_out: list[Path]


class _Allowance:
    """Counts entries and bytes, and refuses the first that is over a limit."""

    def __init__(self) -> None:
        self._entries = self._bytes = 0

    def take(self, parts: tuple[str, ...], size: int) -> None:
        self._entries, self._bytes = self._entries + 1, self._bytes + size
        if self._entries > MAX_ENTRIES:
            raise LeviathError(f"an agent may hold at most {MAX_ENTRIES:,} files and directories")
        if self._bytes > MAX_BYTES:
            raise LeviathError(f"an agent's files may come to at most {MAX_BYTES >> 20} MiB")
        if len(parts) > MAX_DEPTH:
            raise LeviathError(f"an agent's directories may nest at most {MAX_DEPTH} deep")


def is_left_out(parts: tuple[str, ...]) -> bool:
    return any(fnmatchcase(part, pattern) for part in parts for pattern in LEFT_OUT)


def contents(directory: Path, *, follow_links: bool) -> Contents:
    """What travels with an agent. A link is refused, unless `follow_links` and it stays within the directory."""
    root, found, allowance = directory.resolve(), Contents([], []), _Allowance()

    def walk(folder: Path) -> None:
        for path in sorted(folder.iterdir()):
            name = path.relative_to(root)
            if is_left_out((path.name,)) or (path.is_symlink() and is_left_out(link_target(path, root, follow_links))):
                found.left_out.append(name)
            elif path.is_dir():
                allowance.take(name.parts, 0)
                walk(path)
            elif path.is_file():
                allowance.take(name.parts, path.stat().st_size)
                found.files.append(name)

    walk(root)
    if tools_of(root) == WEB_TOOLS:
        found.files.extend(Path("tools", tool.name) for tool in sorted(WEB_TOOLS.iterdir()))
    return found


def source_of(directory: Path, name: Path) -> Path:
    return tools_of(directory.resolve()) / name.name if name.parent == Path("tools") else directory / name


def link_target(link: Path, root: Path, follow: bool) -> tuple[str, ...]:
    target, name = Path(os.path.realpath(link)), link.relative_to(root)
    if not follow:
        raise LeviathError(f"{name} is a symbolic link: put a copy of the file in its place")
    if not target.is_relative_to(root):
        raise LeviathError(f"{name} is a symbolic link that leads outside {root}: put a copy in its place")
    if not link.exists() or link.parent.resolve().is_relative_to(target):
        raise LeviathError(f"{name} is a symbolic link that leads nowhere, or round in a circle: remove it")
    return target.relative_to(root).parts


def pack(directory: Path, files: list[Path]) -> bytes:
    sources = ((name, source_of(directory, name)) for name in files)
    return archived((name, source.read_bytes(), source.stat().st_mode) for name, source in sources)


def archived(files: Iterable[tuple[Path, bytes, int]]) -> bytes:
    """From each file's name, content and mode. The same files give the same bytes: no owner or time is recorded."""
    packed = io.BytesIO()
    with gzip.GzipFile(fileobj=packed, mode="wb", mtime=0) as stream, tarfile.open(fileobj=stream, mode="w") as archive:
        for name, content, mode in files:
            entry = tarfile.TarInfo(name.as_posix())
            entry.size, entry.mode = len(content), _plain_mode(mode)
            archive.addfile(entry, io.BytesIO(content))
    return packed.getvalue()


def copy(directory: Path, into: Path) -> list[Path]:
    """Copy an agent's files. Returns those left out."""
    files, left_out = contents(directory, follow_links=False)
    for name in files:
        with source_of(directory, name).open("rb") as file:
            _write(file, into / name, os.fstat(file.fileno()).st_mode)
    return left_out


def unpack(bundle: Path, into: Path) -> list[Path]:
    """Write a bundle's files, and only below `into`. Returns those left out."""
    with bundle.open("rb") as file:
        return extract(file, into, is_left_out)


def extract(packed: IO[bytes], into: Path, leaves_out: Callable[[tuple[str, ...]], bool]) -> list[Path]:
    left_out = []
    try:
        with _BoundedGzip(fileobj=packed, mode="rb") as stream, tarfile.open(fileobj=stream, mode="r|") as archive:
            for name, entry in _entries(archive):
                if leaves_out(name.parts):
                    left_out.append(name)
                elif file := archive.extractfile(entry):
                    _write(file, into / name, entry.mode)
            while stream.read(1 << 20):  # the checksum is at the very end
                pass
    except (tarfile.TarError, gzip.BadGzipFile, zlib.error, EOFError, ValueError, RecursionError) as error:
        raise LeviathError(f"it is damaged, or is no bundle ({error}); `lev pack` makes one") from None
    except (FileExistsError, NotADirectoryError):
        raise LeviathError(f"it holds {name} twice") from None
    return left_out


def _entries(archive: tarfile.TarFile) -> Iterator[tuple[Path, tarfile.TarInfo]]:
    allowance, folders = _Allowance(), set[PurePosixPath]()
    for entry in archive:
        name = PurePosixPath(entry.name)
        if name.is_absolute() or ".." in name.parts or "\\" in entry.name:
            raise LeviathError(f"its entry {entry.name!r} would land outside the agent's directory")
        if entry.issparse() or entry.size < 0 or not (entry.isdir() or (entry.isreg() and name.parts)):
            raise LeviathError(f"its entry {entry.name!r} is a symbolic link or some other special file")
        allowance.take(name.parts, entry.size)
        if entry.isreg():
            for folder in set(name.parents[:-1]) - folders:
                allowance.take(folder.parts, 0)
                folders.add(folder)
            yield Path(name), entry
        else:
            folders.add(name)


class _BoundedGzip(gzip.GzipFile):
    """A header can be of any length too, so the stream is bounded as well as the files in it."""

    def read(self, size: Any = -1) -> bytes:
        if self.tell() > MAX_BYTES + MAX_ENTRIES * _HEADER_BYTES:
            raise LeviathError(f"it unpacks to more than {MAX_BYTES >> 20} MiB")
        return super().read(size)


def _plain_mode(mode: int) -> int:
    return 0o755 if mode & 0o100 else 0o644


def _write(source: IO[bytes], path: Path, mode: int) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("xb") as file:
        shutil.copyfileobj(source, file)
    path.chmod(_plain_mode(mode))
