"""A kit: the files that a run reads from its blueprint's directory and from those of the agents that it can start.

The archive mirrors the submitter's absolute paths, so a reference such as `worker_agent = "../worker"` still leads
to the right place once it is unpacked.
"""

from __future__ import annotations

import glob
import io
import json
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

from leviath.blueprint import bundle
from leviath.blueprint.load import load
from leviath.blueprint.locate import BUNDLED, installed, locate, tools_of
from leviath.blueprint.model import Blueprint
from leviath.blueprint.seeds import IN_BLUEPRINT, FilesSeed, GlobSeed, RhaiSeed
from leviath.errors import LeviathError
from leviath.guard import names
from leviath.runs.toolbox import looks_for_tools
from leviath.tools.discovery import discover

MAX_BYTES = 32 * 1024 * 1024
MAX_FILES = 2_000
KITS_KEPT = 8
_SEARCH = ".leviath-search.json"

T = TypeVar("T")

_kept: dict[tuple[Path, ...], tuple[_Survey, bytes]] = {}


def pack(blueprint: Path, search: Sequence[Path]) -> bytes:
    """The kit of a blueprint file, given the folders in which agents are found by name. Same files, same bytes."""
    key = (blueprint, *search)
    if (known := _kept.get(key)) and known[0].still_holds():
        return known[1]
    survey = _Survey([Path(os.path.abspath(folder)) for folder in search])
    try:
        survey.add(blueprint)
        kit = bundle.archived(survey.entries())
    except OSError as error:
        raise LeviathError(f"cannot read {error.filename} to send it to the cluster: {error.strerror}") from None
    if len(_kept) >= KITS_KEPT:
        _kept.clear()
    _kept[key] = survey, kit
    return kit


def unpack(kit: bytes, folder: Path) -> None:
    """The folder appears whole or not at all. One that is there already is taken to hold this kit."""
    if folder.is_dir():
        return
    folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with TemporaryDirectory(dir=folder.parent, prefix=".unpacking-") as aside:
        (new := Path(aside, "new")).mkdir()
        try:
            bundle.extract(io.BytesIO(kit), new, lambda _: False)
        except LeviathError as error:
            raise LeviathError(f"cannot unpack the files of this run's agent: {error}") from None
        for path in (new, *new.rglob("*")):
            path.chmod(path.stat().st_mode & 0o700)
        try:
            new.rename(folder)
        except OSError:
            if not folder.is_dir():  # else another worker was first
                raise


def search_of(folder: Path) -> list[Path]:
    """The submitter's agent folders, in order, within an unpacked kit."""
    return [folder / name for name in json.loads((folder / _SEARCH).read_bytes())]


class _Survey:
    """Finds a kit's files. It remembers each look at the disk, since repeating those is cheaper than packing."""

    def __init__(self, search: list[Path]) -> None:
        self._search = search
        self._looks: list[tuple[Callable[..., object], tuple[Any, ...], object]] = []
        self._files: dict[Path, Path] = {}  # where each is read from, by the path that it stands at

    def still_holds(self) -> bool:
        return all(look(*arguments) == seen for look, arguments, seen in self._looks)

    def _look(self, look: Callable[..., T], *arguments: Any) -> T:
        self._looks.append((look, arguments, seen := look(*arguments)))
        return seen

    def add(self, main: Path) -> None:
        """A blueprint, and all that it can start. An agent that it does not name is passed over if it is faulty."""
        queue, needed, by_name = [main], {main}, False
        for path in queue:
            self._look(_stamp, path)
            try:
                blueprint = load(path).blueprint
                self._files |= {path: path, **dict(self._files_of(blueprint, path.parent))}
            except LeviathError:
                if path in needed:
                    raise
                self._look(_matches, path.parent, "**/*.rhai")  # it may lack only a script
                continue
            started = [self._look(_worker, agent, path.parent, self._search) for agent in _worker_agents(blueprint)]
            needed.update(filter(None, started) if path in needed else ())
            if not by_name and (by_name := _starts_by_name(blueprint)):
                started += self._look(installed, self._search)
            queue += [found for found in dict.fromkeys(started) if found and found not in queue]

    def _files_of(self, blueprint: Blueprint, directory: Path) -> Iterator[tuple[Path, Path]]:
        named = [script.path for script in blueprint.scripts()]
        patterns: list[str] = []
        for seed in (region.seed for _, layout in blueprint.layouts() for region in layout.values()):
            match seed:
                case FilesSeed():
                    named += _own(*seed.files)
                case RhaiSeed():
                    named += _own(seed.rhai)
                case GlobSeed():
                    patterns += _own(seed.glob)
        for word in (word for server in blueprint.mcp_servers for word in (server.command or "", *server.args)):
            if word.startswith("./"):
                named.append(word)
                patterns += _neighbours(Path(word)) if os.path.isfile(directory / word) else ()
        if looks_for_tools(blueprint):
            yield from self._tools(directory)
        for written in named:
            yield from self._file(directory, directory / written, is_named=True)
        yield from self._matching(directory, *patterns)

    def _tools(self, directory: Path) -> Iterator[tuple[Path, Path]]:
        """A Python tool may import or read anything in its folder."""
        if (folder := tools_of(directory)) != directory / "tools":
            yield from ((directory / "tools" / path.name, source) for path, source in self._matching(folder, "*"))
            return
        for source in self._look(_matches, folder, "*.py"):
            self._look(_stamp, source)
        has_python = any(tool.path.suffix == ".py" for tool in discover([folder])[0])
        yield from self._matching(directory, *(["tools/**/*"] if has_python else ["tools/*.rhai", "tools/*.toml"]))

    def _matching(self, directory: Path, *patterns: str) -> Iterator[tuple[Path, Path]]:
        for pattern in patterns:
            for path in self._look(_matches, directory, pattern):
                yield from self._file(directory, path, is_named=False)

    def _file(self, directory: Path, written: Path, *, is_named: bool) -> Iterator[tuple[Path, Path]]:
        """Nothing for a file that is missing or elsewhere: the run says so, as it would on one machine."""
        path = Path(os.path.abspath(written))
        if not (path.is_relative_to(directory) and self._look(_stamp, path) and path.is_file()):
            return
        name, root = path.relative_to(directory), directory.resolve()
        if not (_is_private(name.parts) or _is_private(bundle.link_target(root / name, root, follow=True))):
            yield path, path
        elif is_named:
            raise LeviathError(f"{path} is hidden, or is named like a secret, so no cluster is sent it: rename it")

    def entries(self) -> Iterator[tuple[Path, bytes, int]]:
        sizes = {path: source.stat().st_size for path, source in self._files.items()}
        if len(sizes) > MAX_FILES or sum(sizes.values()) > MAX_BYTES:
            raise LeviathError(
                f"a run takes at most {MAX_FILES:,} files and {MAX_BYTES >> 20} MiB to a cluster, and this one needs "
                f"{len(sizes):,} and {sum(sizes.values()) / 2**20:.1f} MiB, the largest being "
                f"{max(sizes, key=sizes.__getitem__)}: keep data in the workdir, and install programs on the workers"
            )
        yield Path(_SEARCH), json.dumps([str(_mirrored(folder)) for folder in self._search]).encode(), 0
        for path, source in sorted(self._files.items()):
            yield _mirrored(path), source.read_bytes(), source.stat().st_mode


def _mirrored(path: Path) -> Path:
    return path.relative_to(path.anchor)


def _stamp(path: Path) -> tuple[int, ...] | None:
    with suppress(OSError, ValueError):
        status = os.stat(path)
        return status.st_ino, status.st_size, status.st_ctime_ns
    return None


def _matches(directory: Path, pattern: str) -> list[Path]:
    with suppress(OSError, ValueError, IndexError, NotImplementedError):  # the run says what is wrong with it
        return sorted(directory.glob(pattern))
    return []


def _is_private(parts: tuple[str, ...]) -> bool:
    return any(part.startswith(".") for part in parts) or bundle.is_left_out(parts)


def _own(*paths: str) -> list[str]:
    return [path.removeprefix(IN_BLUEPRINT) for path in paths if path.startswith(IN_BLUEPRINT)]


def _neighbours(file: Path) -> list[str]:
    """What an MCP server's file may import: all of its folder or, beside the blueprint, the files of its kind."""
    if len(file.parts) == 1:
        return [f"*{glob.escape(file.suffix)}"] if file.suffix else []
    return [] if ".." in file.parts else [f"{glob.escape(file.parts[0])}/**/*"]


def _worker_agents(blueprint: Blueprint) -> list[str]:
    return [stage.worker_agent for stage in blueprint.stages.values() if stage.worker_agent]


def _worker(agent: str, directory: Path, search: list[Path]) -> Path | None:
    """None for a bundled agent that is found by its name, as it will be on any worker."""
    with suppress(LeviathError):
        path = locate(agent, cwd=directory, search=search)
        return None if path.parent == BUNDLED / agent else path
    return None


def _starts_by_name(blueprint: Blueprint) -> bool:
    """A fan-out stage counts too: its model may name an agent in place of the stage's own."""
    return any({names.SPAWN_AGENT, names.FAN_OUT} & {*names.granted(stage)} for stage in blueprint.stages.values())
