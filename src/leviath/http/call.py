"""What a handler is given, and how it refuses."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Any

from aiohttp import web
from msgspec import Meta, Struct

from leviath.config.load import ConfigFile
from leviath.config.model import Cluster, Config
from leviath.daemon.remote import Incompatible
from leviath.errors import LeviathError, Unavailable
from leviath.paths import Home, within
from leviath.runs.history import History, read_record
from leviath.runs.host import Host
from leviath.runs.records import Attachment, RunRecord
from leviath.store.database import Row

if TYPE_CHECKING:
    from leviath.http.feed import Feed

Json = dict[str, Any]
Whole = Annotated[int, Meta(ge=0, le=2**53)]
Positive = Annotated[int, Meta(ge=1, le=2**53)]


class Refusal(LeviathError):
    """Any other `LeviathError` is answered with 400."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


@contextmanager
def refused_as(status: int) -> Iterator[None]:
    """Give this status to a `LeviathError` that has none of its own."""
    try:
        yield
    except (Refusal, Unavailable, Incompatible):
        raise
    except LeviathError as error:
        raise Refusal(status, str(error)) from None


class Options(Struct, frozen=True, kw_only=True):
    """The flags of `lev serve`."""

    token: str
    host: str = "127.0.0.1"
    port: int = 3000
    cors: str | None = None
    tls_cert: str | None = None
    tls_key: str | None = None
    allow_admin: bool = False
    workdir_root: str | None = None
    no_remote_yolo: bool = False
    no_remote_seed_commands: bool = False
    max_concurrent_requests: int | None = None  # these two: None is as `[serve]` says, and 0 is no limit
    request_timeout_secs: int | None = None

    def __post_init__(self) -> None:
        if not self.token.strip():
            raise LeviathError("the server needs a token: give --token, or set LEVIATH_API_TOKEN")


class Site(Struct, frozen=True):
    """What all requests share."""

    home: Home
    environ: Mapping[str, str]
    options: Options
    config_file: ConfigFile
    host: Host
    feed: Feed
    spare: dict[Cluster, History] = {}  # kept between requests, since PostgreSQL starts a process for a connection

    def limit(self, name: str) -> int:
        """A key of `[serve]`, unless a flag overrides it."""
        flag: int | None = getattr(self.options, name)
        return getattr(self.config_file.current().serve, name) if flag is None else flag


class Call(ExitStack):
    """One request. What it opens is closed when its handler returns."""

    def __init__(self, site: Site, request: web.Request) -> None:
        super().__init__()
        self.site, self.request = site, request
        self.home, self.environ, self.options, self.host = site.home, site.environ, site.options, site.host
        self.config: Config = site.config_file.current()
        self.uploads: list[Attachment] = []

    @cached_property
    def history(self) -> History:
        if not (cluster := self.config.cluster):
            return self.enter_context(closing(History(self.home)))
        history = self.site.spare.pop(cluster, None) or History(self.home)
        self.callback(self._put_back, cluster, history)
        return history

    def _put_back(self, cluster: Cluster, history: History) -> None:
        if self.site.spare.setdefault(cluster, history) is not history:
            history.close()

    def row(self, run_id: str) -> Row:
        """Only a whole id names a run here."""
        try:
            return self.history.stored.row(run_id)
        except Unavailable:
            raise
        except LeviathError:
            raise Refusal(404, f"there is no run '{run_id}': GET /api/runs lists them") from None

    def record(self, run_id: str) -> RunRecord:
        return read_record(self.row(run_id).record)

    def within_root(self, path: str) -> str:
        """A directory as an absolute path, unless `--workdir-root` bars it."""
        if root := self.options.workdir_root:
            return inside(root, os.path.join(os.getcwd(), path), "the server's --workdir-root")
        return os.path.abspath(_nameable(path))


def inside(root: str, path: str, called: str = "the workdir") -> str:
    """The real path of `path`, which is relative to `root` and must not lead out of it."""
    real = os.path.realpath(os.path.join(root, _nameable(path)))
    if not is_inside(root, real):
        raise Refusal(403, f"{path} is outside {called}: name a path under {root}")
    return real


def is_inside(root: str, real: str) -> bool:
    return within(real, os.path.realpath(root))


def _nameable(path: str) -> str:
    if "\0" in path:
        raise LeviathError("a path cannot hold a NUL character")
    return path
