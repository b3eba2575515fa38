"""The agents on this machine: adding, removing and listing them."""

from __future__ import annotations

import os
import re
import subprocess
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal, NamedTuple

from leviath.blueprint import bundle
from leviath.blueprint.load import Loaded, load
from leviath.blueprint.locate import BUNDLED, MANIFEST, installed
from leviath.config.model import Config
from leviath.errors import LeviathError, did_you_mean
from leviath.guard.read_paths import ReadPaths
from leviath.lint.scripts import require_compiling
from leviath.paths import Home, user_home
from leviath.tomlfile import TomlFile

CLONE_SECS, CLONE_CHECK_SECS = 300, 0.2
CLONE_BYTES = 2 * bundle.MAX_BYTES  # the files, and git's own copy of them
_GIT_URL = r"(https?|ssh|git|file)://|[\w.-]+@[\w.-]+:"

Source = Literal["installed", "configured", "local", "bundled"]


class Added(NamedTuple):
    loaded: Loaded
    replaced: bool
    left_out: list[Path]


class Listed(NamedTuple):
    name: str
    source: Source
    path: str
    version: str = ""
    description: str = ""
    read_paths: str | None = None
    error: str | None = None  # why it does not load


def checked_name(name: str) -> str:
    """An agent's name becomes that of a directory, so it must not lead anywhere else."""
    if not re.fullmatch(r"[A-Za-z0-9._-]{1,200}", name) or name in (".", ".."):
        raise LeviathError(f"{name!r} cannot name an agent: use letters, digits, '.', '_' and '-'")
    return name


def name_of(loaded: Loaded, otherwise: str) -> str:
    return checked_name(loaded.blueprint.agent.name if TomlFile(loaded.text).has(("agent", "name")) else otherwise)


def add(home: Home, source: str) -> Added:
    """Install a directory, a bundle or a git repository. An old copy stays unless the new one is whole and loads."""
    home.root.mkdir(mode=0o700, parents=True, exist_ok=True)
    home.agents.mkdir(exist_ok=True)
    with TemporaryDirectory(dir=home.agents, prefix=".adding-") as aside:
        new, old = Path(aside, "new"), Path(aside, "old")
        try:
            stem, left_out = _fetch(source, new)
            if not (new / MANIFEST).is_file():
                raise LeviathError(f"it has no {MANIFEST} at its top")
            require_compiling(loaded := load(new))
            target = home.agents / name_of(loaded, stem)
        except LeviathError as error:
            cause = str(error).replace(f"{new}/", "").replace(str(new), "what would be installed")
            message = f"cannot add {source}: {cause}"
            raise LeviathError(re.sub(r"//[^/\s]*@", "//", message)) from None  # a URL may hold a token
        replaced = os.path.lexists(target)
        try:
            if replaced:
                target.rename(old)
            new.rename(target)
        finally:
            if os.path.lexists(old) and not os.path.lexists(target):
                old.rename(target)
    return Added(load(target), replaced, left_out)


def _fetch(source: str, into: Path) -> tuple[str, list[Path]]:
    """Returns the name for an agent that gives none, and the files left out."""
    path = Path(os.path.abspath(source))
    if path.name == MANIFEST and os.path.isfile(path):
        path = path.parent
    if os.path.isdir(path):
        if not (path / MANIFEST).exists():
            raise LeviathError(f"it has no {MANIFEST}")
        return path.name, bundle.copy(path, into)
    if os.path.isfile(path):
        return path.stem, bundle.unpack(path, into)
    if not re.match(_GIT_URL, source):
        raise LeviathError(f"it was not found; give a directory, a {bundle.SUFFIX} file or a git URL")
    url, _, ref = source.partition("#")
    _clone(url, ref, clone := into.with_name("clone"))
    left_out = [name for name in bundle.copy(clone, into) if name.name != ".git"]
    return re.split("[/:]", url.rstrip("/"))[-1].removesuffix(".git"), left_out


def _clone(url: str, ref: str, into: Path) -> None:
    words = ["git", "clone", "--quiet", "--depth=1", *([f"--branch={ref}"] if ref else []), "--", url, str(into)]
    try:
        git = subprocess.Popen(words, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
    except FileNotFoundError:
        raise LeviathError("git is not on PATH; install it, or download the agent and add its directory") from None
    with git:
        try:
            complaint = _watch_clone(git, into)
        finally:
            git.terminate()
    if git.returncode:
        raise LeviathError(f"git could not clone it: {complaint.decode(errors='replace').strip()}")


def _watch_clone(git: subprocess.Popen[bytes], into: Path) -> bytes:
    """What git wrote to stderr. Raises as soon as it has taken too long or too much of the disk."""
    deadline = time.monotonic() + CLONE_SECS
    while time.monotonic() < deadline:
        with suppress(subprocess.TimeoutExpired):
            return git.communicate(timeout=CLONE_CHECK_SECS)[1]
        with suppress(FileNotFoundError):  # git renames its files as it goes
            if sum(path.lstat().st_size for path in into.rglob("*")) > CLONE_BYTES:
                raise LeviathError(f"its clone passed {CLONE_BYTES >> 20} MiB, which is more than an agent may hold")
    raise LeviathError(f"git had not finished after {CLONE_SECS} s")


def remove(home: Home, name: str) -> None:
    target = home.agents / checked_name(name)
    if not os.path.lexists(target):
        hint = did_you_mean(name, (path.parent.name for path in installed([home.agents])))
        raise LeviathError(f"agent '{name}' is not installed{hint}; `lev list` shows those that are")
    with TemporaryDirectory(dir=home.agents, prefix=".removing-") as aside:
        target.rename(Path(aside, name))


def copy_bundled(home: Home) -> list[str]:
    """Install each bundled agent of which there is no copy yet, for the user to change. Returns their names."""
    absent = [path.parent for path in installed([BUNDLED]) if not os.path.lexists(home.agents / path.parent.name)]
    return [add(home, str(directory)).loaded.directory.name for directory in absent]


def listing(home: Home, config: Config, environ: Mapping[str, str], cwd: Path) -> list[Listed]:
    """Every agent, in the order in which a name is looked up."""
    places: dict[Source, list[Path]] = {
        "installed": installed([home.agents]),
        "configured": installed([Path(os.path.abspath(path)) for path in config.agent_paths]),
        "local": [cwd / MANIFEST] if os.path.isfile(cwd / MANIFEST) else [],
        "bundled": installed([BUNDLED]),
    }
    found: dict[Path, Listed] = {}
    for source, manifests in places.items():
        for directory in (manifest.parent for manifest in manifests if manifest.parent not in found):
            try:
                blueprint = load(directory).blueprint
            except LeviathError as error:
                found[directory] = Listed(directory.name, source, str(directory), error=str(error))
                continue
            agent, reads = blueprint.agent, ReadPaths(blueprint, config, str(cwd), user_home(environ))
            granted = sum(map(reads.is_granted, reads.declared))
            summary = f"{len(reads.declared)} declared, {granted} granted" if reads.declared else None
            name = directory.name if source == "installed" else agent.name
            found[directory] = Listed(name, source, str(directory), agent.version, agent.description, summary)
    return list(found.values())
