"""Where a run's tools may read and write, and the environment that they see."""

import errno
import os
import re
import stat
from collections.abc import Mapping
from functools import cached_property
from io import BufferedReader

from leviath.config.model import Security
from leviath.errors import LeviathError
from leviath.guard.environment import shell_environment
from leviath.guard.read_paths import ReadPaths
from leviath.paths import Home, user_home, within

MAX_PATH_LENGTH = 4096


class OutOfReach(LeviathError):
    """A path that tools may not use. Protected files are `[denied]`; any other such path is an `[error]`."""

    def __init__(self, message: str, *, protected: bool = False) -> None:
        super().__init__(message)
        self.result = f"{'[denied]' if protected else '[error]'} {message}"


def _among(path: str, places: tuple[str, ...]) -> bool:
    """Case is ignored, as the file system may ignore it."""
    return (path.lower() + os.sep).startswith(places)


def _places(*paths: str | os.PathLike[str]) -> tuple[str, ...]:
    return tuple(os.path.realpath(path).lower() + os.sep for path in paths)


def open_regular(path: str) -> tuple[int, int]:
    """A descriptor for reading a file, and its size. A pipe or a device is refused, since reading one can block."""
    descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    status = os.fstat(descriptor)
    if stat.S_ISREG(status.st_mode) or path == os.devnull:
        return descriptor, status.st_size
    os.close(descriptor)
    if stat.S_ISDIR(status.st_mode):
        raise IsADirectoryError(errno.EISDIR, "is a directory")
    raise OSError(errno.EINVAL, "not a regular file")


def regular_file(path: str) -> BufferedReader:
    """As `open_regular`, for a file object."""
    return open(open_regular(path)[0], "rb")


class Workspace:
    def __init__(self, root: str, home: Home, environ: Mapping[str, str], security: Security, reads: ReadPaths) -> None:
        self.root = root  # the real path of the workdir
        self.environ = environ
        self.user_home = user_home(environ)
        self.allowed_variables = {name.upper() for name in security.allow_env_vars}
        self._prefix = os.path.join(root, "")
        self._home, self._security, self._reads = home, security, reads

    @cached_property
    def shell_environ(self) -> dict[str, str]:
        return shell_environment(self.environ, self._security) | {"PWD": self.root}

    @cached_property
    def data_paths(self) -> tuple[str, ...]:
        """What holds keys, blueprints and runs."""
        return tuple(map(os.path.realpath, (self._home.directory, self._home.config_file, self._home.runs)))

    @property
    def locked_paths(self) -> tuple[str, ...]:
        return tuple(map(os.path.realpath, self._permission_files)) if self._security.lock_permission_files else ()

    @cached_property
    def _private(self) -> tuple[str, ...]:
        """A workdir chosen inside the data root stays usable."""
        return tuple(place for place in _places(*self.data_paths) if not self.root.lower().startswith(place))

    @cached_property
    def _permission_files(self) -> tuple[str, ...]:
        home = self._home
        files = home.config_file, home.yolo_file, home.mime_types_file, home.policy_file
        return tuple(map(str, (*files, home.rules, home.providers, home.tools)))

    @cached_property
    def _permission_places(self) -> tuple[str, ...]:
        return _places(*self._permission_files)

    def is_locked(self, real: str) -> bool:
        return self._security.lock_permission_files and _among(real, self._permission_places)

    def spelt_lock(self, text: str) -> str | None:
        """A locked path that `text` spells out, in full or from the home directory."""
        found = self._spellings.search(text) if self._security.lock_permission_files else None
        return found[0] if found else None

    @cached_property
    def _spellings(self) -> re.Pattern[str]:
        paths = {*self._permission_files, *map(os.path.realpath, self._permission_files)}
        tails = [path[len(self.user_home) :] for path in paths if path.startswith(self.user_home + os.sep)]
        paths |= {start + tail for tail in tails for start in ("~", "$HOME", "${HOME}", '$HOME"', '${HOME}"')}
        return re.compile(f"(?:{'|'.join(map(re.escape, paths))})(?![\\w-])")

    def contains(self, real: str) -> bool:
        """Whether a real path is one of the workdir's own."""
        return real == os.devnull or (within(real, self.root) and not _among(real, self._private))

    def hides(self, real: str, start: str) -> bool:
        """Whether a real path is in the data root, or another private place, that `start` is not in."""
        return any(_among(real, (place,)) and not _among(start, (place,)) for place in _places(*self.data_paths))

    def holds_private(self, real: str) -> bool:
        """Whether a search down from a directory would come upon the data root."""
        return any(within(place, real.lower()) for place in self._private)

    def relative(self, real: str) -> str:
        return real.removeprefix(self._prefix)

    def require_root(self) -> None:
        if not os.path.isdir(self.root):
            raise OutOfReach(f"the workdir {self.root} no longer exists")

    def resolve(self, path: str, write: bool) -> str:
        """The real path that a file tool may use for `path`. Raises OutOfReach if there is none."""
        if "\0" in path or len(path) > MAX_PATH_LENGTH:
            raise OutOfReach(f"a path must be at most {MAX_PATH_LENGTH} characters, with no NUL")
        real = self._real(path)
        if write:
            self.require_writable(real, path)
        elif not self.contains(real):
            self._require_read_path(real, path)
        return real

    def _real(self, path: str) -> str:
        """Most paths hold no link below the workdir, and finding that out costs far less than resolving them."""
        folded = step = os.path.normpath(path if os.path.isabs(path) else self._prefix + path)
        while step.startswith(self._prefix) and step != self.root and not os.path.islink(step):
            step = step.rpartition(os.sep)[0]
        return folded if step == self.root else real_path(folded)

    def require_writable(self, real: str, named: str) -> None:
        self.require_root()
        if self.is_locked(real):
            raise OutOfReach(locked_message(named), protected=True)
        if real != os.devnull and not within(real, self.root):
            raise OutOfReach(f"{named} is outside the workdir {self.root}, and only the workdir can be written")
        if _among(real, self._private) and not _among(real, self._permission_places):
            raise OutOfReach(_private_message(named), protected=True)

    def _require_read_path(self, real: str, named: str) -> None:
        refusal = self._reads.refusal(real)
        if _among(real, self._private) and (refusal or not _among(real, _places(self._home.runs))):
            raise OutOfReach(_private_message(named), protected=within(real, self.root))
        if refusal:
            raise OutOfReach(f"{named} is outside the workdir {self.root}, and {refusal}")


def real_path(path: str) -> str:
    """At a loop of links `realpath` stops resolving and folds the rest as text, which can leave a link in place."""
    real = os.path.realpath(path)
    if os.path.realpath(real) != real:
        raise OutOfReach(f"{path} leads through a loop of links")
    return real


def locked_message(named: str) -> str:
    return f"{named} decides what agents may do, and is locked by [security] lock_permission_files"


def _private_message(named: str) -> str:
    return f"{named} is part of leviath's own data, which tools cannot reach; only a read path can open runs/ to them"
