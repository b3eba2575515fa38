"""Finding the scripts that are providers, and calling their functions."""

from __future__ import annotations

import base64
import hashlib
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from pathlib import Path
from threading import Event, Lock
from typing import TYPE_CHECKING, Any

import msgspec

from leviath.config.model import Config, ModelProvider
from leviath.errors import LeviathError
from leviath.mime.rows import MimeRow
from leviath.paths import Home, file_version
from leviath.tomlfile import read_script

if TYPE_CHECKING:
    from leviath.scripts.annotations import ProviderAnnotations
    from leviath.scripts.provider_host import Opener

OPERATIONS = 500_000
LISTING_SECS = 10
WARMING_SECS = 90
REQUIRED = {"initialize": 1, "inference": 2}
# A host cannot hand a script a function, so the script is given one more of its own that makes the pointer.
_STREAMING = '\nfn leviath_stream(state, request) { stream(state, request, Fn("leviath_chunk")); }'


class ProviderScript:
    """One provider's script, as it and the config were when it was read."""

    def __init__(
        self, path: Path, table: ModelProvider, config: Config, variable: Callable[[str, set[str]], str | None]
    ) -> None:
        self.path, self._config, self._variable = path, config, variable
        given = {"api_key": table.api_key, "base_url": table.base_url, "headers": table.headers or None}
        # A script gets TOML's dates as text.
        self._settings = msgspec.to_builtins(table.options) | {name: it for name, it in given.items() if it is not None}
        self._source, self._unreadable = "", None
        try:
            self._source = read_script(path)
        except LeviathError as error:
            self._unreadable = f"cannot read {path}: {error}"
        self.version = hashlib.sha256(repr((self._source, self._settings)).encode()).hexdigest()[:12]
        self.secrets = {table.api_key or ""}  # and each secret variable that it reads
        self._starting = Lock()
        self._state: list[Any] = []

    @cached_property
    def about(self) -> ProviderAnnotations:
        from leviath.scripts.annotations import provider_annotations

        return provider_annotations(self._source)

    @cached_property
    def problem(self) -> str | None:
        """Why it cannot be used, as far as that shows without running it."""
        from leviath.scripts.check import problem

        found = (problem(self._source, self.path.name, *entry) for entry in REQUIRED.items())
        return self._unreadable or next(filter(None, found), None)

    @cached_property
    def _functions(self) -> set[str]:
        from leviath.scripts.check import functions

        return set() if self.problem else functions(self._source, self.path.name)

    def defines(self, function: str) -> bool:
        return function in self._functions

    def list_models(self, opener: Opener) -> Any:
        """Blocks. None if the script has no list."""
        self._start()
        return self._call("list_models", (), opener, LISTING_SECS) if self.defines("list_models") else None

    def warm_models(self, models: list[str], opener: Opener) -> None:
        """Blocks."""
        self._call("warm_models", (models,), opener, WARMING_SECS)

    async def count_tokens(self, text: str, model: str, opener: Opener) -> Any:
        from leviath.scripts.script import on_thread

        return await on_thread(partial(self._call, "count_tokens", (text, model), opener, LISTING_SECS))

    async def infer(self, request: Any, opener: Opener, take: Callable[[Any], None], streamed: bool) -> None:
        """Gives `take`, on the script's thread, its answer or each of its chunks."""
        from leviath.scripts.script import on_thread

        seconds = request["request_timeout_secs"] = (
            request["request_timeout_secs"] or self._config.request_timeout_secs or 24 * 3600
        )

        def leviath_chunk(chunk: Any) -> None:
            take(_plain(chunk))

        def work(cancelled: Event) -> None:
            if streamed:
                self._call("leviath_stream", (request,), opener, seconds, cancelled, leviath_chunk=leviath_chunk)
            else:
                take(self._call("inference", (request,), opener, seconds, cancelled))

        await on_thread(work)

    def _start(self) -> None:
        with self._starting:
            if self.problem:
                raise LeviathError(self.problem)
            try:
                self._state = self._state or [self._run("initialize", [self._settings], {}, LISTING_SECS, None)]
            except LeviathError as error:
                self.problem = str(error)
                raise

    def _call(
        self,
        entry: str,
        arguments: Sequence[Any],
        opener: Opener,
        seconds: float,
        cancelled: Event | None = None,
        **host: Callable[..., Any],
    ) -> Any:
        from leviath.scripts.provider_host import Web

        self._start()
        web = Web(opener, seconds)
        host |= {"http_get": web.get, "http_post": web.post, "stream_request": web.stream}
        return self._run(entry, (*self._state, *arguments), host, seconds, cancelled)

    def _run(
        self, entry: str, arguments: Sequence[Any], host: Mapping[str, Any], seconds: float, cancelled: Event | None
    ) -> Any:
        from leviath.rhai.engine import run
        from leviath.rhai.errors import Thrown
        from leviath.rhai.limits import Limits
        from leviath.scripts.provider_host import PROVIDER

        def env_var(name: str) -> str | None:
            return self._variable(name, self.secrets)

        limits = Limits(OPERATIONS, seconds, 2_000_000, max(self._config.mime.max_part_bytes or 0, 32 << 20), 50_000)
        result = run(
            self._source + _STREAMING * self.defines("stream"),
            self.path.name,
            limits,
            entry=entry,
            arguments=arguments,
            library=PROVIDER,
            host={"env_var": env_var, **host},
            cancelled=cancelled,
        )
        try:
            return None if entry == "warm_models" else _plain(result)
        except Thrown as error:
            raise LeviathError(f"what {entry} returned in {self.path.name} cannot be used: {error.value}") from None


def _plain(value: Any) -> Any:
    """A script's value as JSON data, in which a part's blob becomes base64."""
    from leviath.rhai.plain import to_plain

    def encoded(part: Any) -> Any:
        if type(part) is dict and type(part.get("bytes")) is bytearray:
            return part | {"bytes": None, "data": base64.b64encode(part["bytes"]).decode()}
        return part

    if type(value) is dict and type(value.get("parts")) is list:
        value = value | {"parts": [encoded(part) for part in value["parts"]]}
    return to_plain(value)


class ProviderScripts:
    """The script providers of one data root. `is_secret` says which variables they may read only if allowed to."""

    def __init__(self, home: Home, environ: Mapping[str, str], is_secret: Callable[[str], bool]) -> None:
        self._directory, self._environ, self._is_secret = home.providers, environ, is_secret
        self._loaded: dict[str, tuple[object, ProviderScript]] = {}

    def find(self, config: Config) -> dict[str, ProviderScript]:
        """Each script by its provider's name. One is read again only if it, or what configures it, has changed."""
        tables = {path.stem: ModelProvider() for path in self._directory.glob("*.rhai")} | config.model_providers
        loaded = {}
        for name, table in tables.items():
            if table.kind == "script" and (path := _script_path(self._directory, name, table)):
                limits = config.security.allow_env_vars, config.mime.max_part_bytes, config.request_timeout_secs
                stamp = (file_version(path), table, limits)
                last = self._loaded.get(name)
                if last is None or last[0] != stamp:
                    last = stamp, ProviderScript(path, table, config, partial(self._variable, config))
                loaded[name] = last
        self._loaded = loaded
        return {name: script for name, (_, script) in loaded.items()}

    def _variable(self, config: Config, name: str, secrets: set[str]) -> str | None:
        value = self._environ.get(name, config.dotenv.get(name))
        if value and self._is_secret(name):
            secrets.add(value)
            return value if name.upper() in map(str.upper, config.security.allow_env_vars) else None
        return value


def declared_types(scripts: Mapping[str, Any]) -> dict[str, MimeRow]:
    """The rows of the providers' `@mime_type` lines, which lie between the built-in rows and the config's."""
    return {pattern: row for name in sorted(scripts) for pattern, row in scripts[name].about.mime_types.items()}


def _script_path(directory: Path, name: str, table: ModelProvider) -> Path | None:
    """Where a provider's script is. None if a relative path leaves the directory."""
    written = Path(table.script or name)
    if written.is_absolute():
        return written
    return None if ".." in written.parts else directory / f"{str(written).removesuffix('.rhai')}.rhai"
