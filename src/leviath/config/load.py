"""The config as the rest of the package sees it: the file, with the environment filling the gaps."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from typing import Any

from msgspec.structs import replace

from leviath.config import dotenv, keychain
from leviath.config.file import read_settings
from leviath.config.model import PROVIDER_VARIABLES, Config
from leviath.errors import LeviathError
from leviath.paths import Home, expand_home, file_version, user_home


def load_config(home: Home, environ: Mapping[str, str]) -> Config:
    """Raises a LeviathError that lists every mistake in the file. Without a file, everything has its default."""
    warnings: list[str] = []
    config = read_settings(home, warnings)
    config = _with_dotenv(config, environ, warnings)
    variables = config.variables(environ)
    config = _with_environment(config, variables | _keychain_keys(config, variables, warnings))
    config = _with_tilde_expanded(config, user_home(environ))
    config = _with_model_names_checked(config, warnings)
    return replace(config, warnings=tuple(warnings))


class ConfigFile:
    """The config of a long-lived process: read again when it changes, and kept as it was while the file is broken."""

    def __init__(self, home: Home, environ: Mapping[str, str]) -> None:
        self.error: str | None = None
        self._home, self._environ = home, environ
        self._files = str(home.config_file), str(home.mime_types_file)
        self._versions: object = None
        self._config: Config | None = None

    def current(self) -> Config:
        """The last config that loaded. Raises only if none ever has."""
        if (versions := [file_version(file) for file in self._files]) != self._versions:
            self._versions = versions
            try:
                self._config, self.error = load_config(self._home, self._environ), None
            except LeviathError as error:
                self.error = str(error)
        if self._config is None:
            raise LeviathError(self.error)
        return self._config


def _with_dotenv(config: Config, environ: Mapping[str, str], warnings: list[str]) -> Config:
    offered = dotenv.unset_variables(environ, warnings)
    if config.load_dotenv or environ.get("LEVIATH_LOAD_DOTENV", "").lower() in ("1", "true"):
        if refused := [name for name in offered if dotenv.is_refused(name)]:
            warnings.append(f"./.env may not set {', '.join(refused)}: skipped; export what you need instead")
        return replace(config, dotenv={name: value for name, value in offered.items() if not dotenv.is_refused(name)})
    keys = {variable: config.api_key(name) for name, (variable, _) in PROVIDER_VARIABLES.items()}
    unread = tuple(variable for variable, written in keys.items() if written is None and offered.get(variable))
    if unread and not any(written or environ.get(variable) for variable, written in keys.items()):
        warnings.append(_not_read(unread))
    return replace(config, keys_in_dotenv=unread)


def _not_read(variables: Iterable[str]) -> str:
    remedy = "set load_dotenv = true in config.toml, or LEVIATH_LOAD_DOTENV=1"
    return f"./.env has {', '.join(variables)} but is not read: {remedy}"


def hints(home: Home, environ: Mapping[str, str], refusal: str) -> list[str]:
    """What the config, as it reads from this directory, may have to do with the daemon's refusal of a run."""
    try:
        config = load_config(home, environ)
    except LeviathError as error:
        return [f"{error}\nThe last good config is in use."]
    found = list(config.warnings)
    if any(variable in refusal for variable in config.keys_in_dotenv):
        found.append(_not_read(config.keys_in_dotenv))
    if any(variable in refusal and variable in config.dotenv for variable, _ in PROVIDER_VARIABLES.values()):
        found.append("the daemon has not read this directory's .env: run `lev daemon restart` here")
    return list(dict.fromkeys(found))


def _keychain_keys(config: Config, environ: Mapping[str, str], warnings: list[str]) -> dict[str, str]:
    """The keys that neither the file nor the environment gives, by the variables that would have held them."""
    if config.security.credential_store != "keychain":
        return {}
    variables = {name: PROVIDER_VARIABLES[name][0] for name in keychain.PROVIDER_ACCOUNTS}
    try:
        return {
            variable: keychain.read(keychain.PROVIDER_ACCOUNTS[name]) or ""
            for name, variable in variables.items()
            if config.api_key(name) is None and not _first(environ.get(variable))
        }
    except LeviathError as error:
        warnings.append(f'credential_store is "keychain", but {error}')
        return {}


def _first(*values: str | None) -> str | None:
    return next((value.strip() for value in values if value and value.strip()), None)


def _with_environment(config: Config, environ: Mapping[str, str]) -> Config:
    found: dict[str, Any] = {}
    for name, (key_variable, url_variable) in PROVIDER_VARIABLES.items():
        written = config.api_key(name)  # a blank one turns the provider off, whatever the environment holds
        found[f"{name}_api_key"] = _first(environ.get(key_variable) if written is None else written)
        found[f"{name}_base_url"] = _first(config.base_url(name), environ.get(url_variable))
    # A region becomes part of a host name, so anything else in its place could redirect the key.
    regions = config.providers.bedrock_region, environ.get("AWS_REGION"), environ.get("AWS_DEFAULT_REGION")
    found["bedrock_region"] = _first(*(r for r in regions if r and re.fullmatch(r"[a-z0-9-]+", r)), "us-east-1")
    ollama = _first(config.ollama_base_url, environ.get("OLLAMA_HOST"))
    ollama = ollama or ("http://localhost:11434" if config.providers.ollama_enabled else None)
    watched = config.observability
    return replace(
        config,
        openrouter_api_key=found.pop("openrouter_api_key"),
        ollama_base_url=f"http://{ollama}" if ollama and "://" not in ollama else ollama,
        providers=replace(config.providers, **found, ollama_enabled=ollama is not None),
        observability=replace(
            watched,
            endpoint=_first(watched.endpoint, environ.get("OTEL_EXPORTER_OTLP_ENDPOINT"), "http://localhost:4318"),
            service_name=_first(watched.service_name, environ.get("OTEL_SERVICE_NAME"), "leviath"),
        ),
    )


def _with_tilde_expanded(config: Config, directory: str) -> Config:
    def one(path: str) -> str:
        return expand_home(path, directory)

    def each(paths: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(map(one, paths))

    security = config.security
    return replace(
        config,
        agent_paths=each(config.agent_paths),
        security=replace(
            security, allowed_workdirs=each(security.allowed_workdirs), read_paths=each(security.read_paths)
        ),
        agent_read_paths={name: replace(t, allow=each(t.allow)) for name, t in config.agent_read_paths.items()},
        sandbox=replace(config.sandbox, mounts=each(config.sandbox.mounts)),
        mcp_servers=tuple(replace(s, command=s.command and one(s.command)) for s in config.mcp_servers),
        model_providers={
            name: replace(p, script=p.script and one(p.script)) for name, p in config.model_providers.items()
        },
    )


def _with_model_names_checked(config: Config, warnings: list[str]) -> Config:
    bare: dict[str, Any] = {}
    for key, written in (("override_model", config.override_model), ("fallback_model", config.fallback_model)):
        provider, _, model = (written or "").partition("/")
        # OpenRouter's own models, such as `openrouter/auto`, start with its name.
        if provider == config.main_provider and model and (provider != "openrouter" or "/" in model):
            warnings.append(f"{key} is a model of {provider} already, so '{written}' is read as '{model}'")
            bare[key] = model
    failovers = tuple(entry for entry in config.providers.fallback_order if all(entry.partition("/")))
    warnings += [
        f"providers.fallback_order entry '{entry}' is skipped: write it as provider/model"
        for entry in config.providers.fallback_order
        if entry not in failovers
    ]
    return replace(config, **bare, providers=replace(config.providers, fallback_order=failovers))
