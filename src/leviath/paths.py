"""Where things are kept on disk. Every command loads this, so `pathlib` is imported on first use."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from pathlib import Path

StrPath = str | os.PathLike[str]


def _path(*parts: StrPath) -> Path:
    from pathlib import Path

    return Path(*parts)


def user_home(environ: Mapping[str, str]) -> str:
    """The directory that `~` stands for."""
    return environ.get("HOME") or os.path.expanduser("~")


def expand_home(path: str, home: str) -> str:
    return home + path[1:] if path == "~" or path.startswith("~/") else path


def within(path: str, directory: str) -> bool:
    """Whether a real path is that directory's, or below it."""
    return path == directory or path.startswith(directory.rstrip(os.sep) + os.sep)


def real_path_within(directory: StrPath, name: str) -> Path | None:
    """Where `name` leads from the directory once links are followed, unless that is outside it."""
    if "\0" in name:
        return None
    path = _path(os.path.realpath(os.path.join(directory, name)))
    return path if path.is_relative_to(os.path.realpath(directory)) else None


def file_version(path: StrPath) -> tuple[int, ...]:
    """Differs once the file is changed, replaced or removed."""
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return ()
    return status.st_ino, status.st_size, status.st_mtime_ns


def system_config_directory(environ: Mapping[str, str]) -> str:
    by_platform = {
        "darwin": os.path.join(user_home(environ), "Library", "Application Support"),
        "win32": environ.get("APPDATA"),
    }
    return by_platform.get(sys.platform, environ.get("XDG_CONFIG_HOME")) or os.path.join(user_home(environ), ".config")


class Home(NamedTuple):
    """The data root and its files. `Home(directory)` keeps everything in that directory."""

    directory: StrPath
    config_override: StrPath | None = None
    runs_override: StrPath | None = None
    policy_override: StrPath | None = None

    @classmethod
    def from_env(cls, environ: Mapping[str, str]) -> Home:
        """`LEVIATH_HOME` stands in for the user's home directory, so the root is `.leviath` inside it."""
        config, runs = environ.get("LEVIATH_CONFIG_PATH"), environ.get("LEVIATH_RUNS_DIR")
        return cls(
            os.path.abspath(os.path.join(environ.get("LEVIATH_HOME") or user_home(environ), ".leviath")),
            os.path.abspath(config) if config else None,
            os.path.abspath(runs) if runs else None,
            os.path.join(system_config_directory(environ), "leviath"),
        )

    @property
    def socket(self) -> str:
        """A string, as sockets take, so that talking to the daemon needs no `pathlib`."""
        return os.path.join(self.directory, "control.sock")

    @property
    def root(self) -> Path:
        return _path(self.directory)

    @property
    def config_file(self) -> Path:
        return _path(self.config_override or self.root / "config.toml")

    @property
    def yolo_file(self) -> Path:
        return self.config_file.with_name("yolo.toml")

    @property
    def mime_types_file(self) -> Path:
        return self.config_file.with_name("mime_types.toml")

    @property
    def policy_file(self) -> Path:
        return _path(self.policy_override or self.directory, "policy.toml")

    @property
    def rules(self) -> Path:
        return self.policy_file.with_name("rules")

    @property
    def runs(self) -> Path:
        return _path(self.runs_override or self.root / "runs")

    @property
    def agents(self) -> Path:
        return self.root / "agents"

    def agent_directories(self, configured: Iterable[str]) -> list[Path]:
        """Where agents are looked for by name: the installed ones, then the config's `agent_paths`."""
        return [self.agents, *map(_path, configured)]

    @property
    def inline_blueprint(self) -> Path:
        """Where a blueprint that came as text is said to be. Nothing is there, so it brings no scripts or tools."""
        return self.root / "inline" / "agent.leviath"

    @property
    def tools(self) -> Path:
        return self.root / "tools"

    @property
    def providers(self) -> Path:
        return self.root / "providers"

    @property
    def models(self) -> Path:
        """Weights of local models."""
        return self.root / "models"

    @property
    def model_cache(self) -> Path:
        """What providers last said they serve."""
        return self.root / "model_capabilities.json"

    @property
    def database(self) -> Path:
        return self.root / "journal.db"

    @property
    def trial(self) -> Path:
        """The data and logs of `lev cluster up`."""
        return self.root / "cluster"

    @property
    def pid_file(self) -> Path:
        return self.root / "daemon.pid"

    @property
    def log(self) -> Path:
        return self.root / "daemon.log"
