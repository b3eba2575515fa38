"""This machine's set-up: the config, providers and their models, mime types and yolo profiles."""

from __future__ import annotations

from pathlib import Path

from msgspec import UNSET, Struct, UnsetType, structs, to_builtins

from leviath import __version__
from leviath.config.file import checked_settings
from leviath.config.model import PROVIDER_VARIABLES, ModelProvider
from leviath.errors import LeviathError
from leviath.files import write_private
from leviath.guard.yolo import load_profile, load_profiles
from leviath.http.call import Call, Json, Refusal, refused_as
from leviath.mime.rows import MimeRow
from leviath.providers.catalog import Catalog
from leviath.providers.model_cache import ModelCache, relist
from leviath.providers.vendors import max_part_bytes
from leviath.setup import answers, doctor, mime_types, models, yolo_trials
from leviath.tomlfile import TomlFile

API_VERSION = "0.6.0"  # of the Leviath API that this one is a superset of, less GraphQL and updates
CAPABILITIES = ("runs.pages", "runs.search", "runs.delete", "runs.fork", "runs.turns", "webhooks.durable", "openapi")
_KEYED = ("anthropic", "openai", "google", "openrouter", "xai", "meta", "bedrock")

Setting = str | None | UnsetType


class Change(Struct, forbid_unknown_fields=True):
    """A key that is left out stays as it is, and null removes one. A provider's key that is null or blank is off."""

    default_provider: Setting = UNSET
    override_model: Setting = UNSET
    fallback_model: Setting = UNSET
    ollama_base_url: Setting = UNSET
    provider_order: list[str] | UnsetType | None = UNSET
    anthropic_key: Setting = UNSET
    openai_key: Setting = UNSET
    google_key: Setting = UNSET
    openrouter_key: Setting = UNSET
    xai_key: Setting = UNSET
    meta_key: Setting = UNSET
    bedrock_key: Setting = UNSET


class Candidate(Struct):
    """The text of a config.toml, or a provider and a key for it."""

    text: str | None = None
    provider: str | None = None
    key: str = ""


class Validity(Struct):
    valid: bool
    message: str | None


class Check(Struct, omit_defaults=True):
    name: str
    ok: bool
    status: doctor.Status
    detail: str
    elapsed_ms: int | None = None


class Checks(Struct):
    checks: list[Check]


class Endpoint(Struct):
    base_url: str
    api_key: str | None = None
    headers: dict[str, str] = {}


class Served(Struct):
    models: list[str]


class NewType(MimeRow, frozen=True, kw_only=True):
    mime_type: str


class Text(Struct):
    text: str


def config(call: Call) -> Json:
    """The settings that a client may want to show. No secret is among them."""
    it, error = call.config, call.site.config_file.error
    limits = {name: call.site.limit(name) for name in ("max_concurrent_requests", "request_timeout_secs")}
    return {
        "version": __version__,
        "api_version": API_VERSION,
        "capabilities": [*CAPABILITIES, *["admin"] * call.options.allow_admin],
        "default_provider": it.main_provider,
        "provider_order": it.providers.provider_order,
        "override_model": it.override_model,
        "fallback_model": it.fallback_model,
        **{f"has_{name}_key": bool(it.api_key(name)) for name in PROVIDER_VARIABLES},
        "agent_paths": it.agent_paths,
        "mcp_server_count": len(it.mcp_servers),
        "no_remote_yolo": call.options.no_remote_yolo,
        "workdir_root": call.options.workdir_root,
        "limits": {**limits, "max_upload_bytes": it.serve.max_upload_bytes, "max_part_bytes": max_part_bytes(it)},
        **({"config_error": error} if error else {}),
    }


def change_config(call: Call, body: Change) -> Json:
    """Change config.toml, keeping its comments. Answers as GET does."""
    given = {name: value for name, value in structs.asdict(body).items() if value is not UNSET}
    keys = {name: answers.checked_key(given.pop(f"{name}_key") or "") for name in _KEYED if f"{name}_key" in given}
    catalog = catalog_of(call)
    for name in filter(None, (given.get("default_provider"), *(given.get("provider_order") or ()))):
        models.require_provider(catalog, name)
    settings = {f"providers.{name}" if name == "provider_order" else name: value for name, value in given.items()}
    answers.save(call.home, catalog, answers.Answers(keys, settings))
    call.config = call.site.config_file.current()
    return config(call)


def validate_config(call: Call, body: Candidate) -> Validity:
    """Whether a config would load, or a key could be one. Nothing is saved, and no provider is asked."""
    if (body.text is None) == (body.provider is None):
        raise LeviathError("give either `text`, or `provider` and `key`")
    warnings: list[str] = []
    try:
        if body.provider is None:
            checked_settings(TomlFile(body.text or ""), call.home.config_file, warnings)
        else:
            models.require_provider(catalog_of(call), body.provider)
            if not answers.checked_key(body.key):
                raise LeviathError("the key is empty")
    except LeviathError as error:
        return Validity(False, str(error))
    return Validity(True, "\n".join(warnings) or None)


def update(call: Call) -> Json:
    """The `version`, and a `message` on how to get another. The server does not update itself."""
    return {"version": __version__, "message": "upgrade with the tool that installed leviath, such as uv or pip"}


def offline_checks(call: Call) -> Checks:
    """The checks of `lev doctor --offline`."""
    return _checks(call, offline=True)


def live_checks(call: Call) -> Checks:
    """All the checks of `lev doctor`, which makes two small model calls."""
    return _checks(call, offline=False)


def _checks(call: Call, *, offline: bool) -> Checks:
    found = doctor.examine(call.home, call.environ, offline=offline)
    return Checks([Check(ok=check.status != "fail", **structs.asdict(check)) for check in found])


# Providers


def catalog_of(call: Call) -> Catalog:
    return models.remembered(call.home, call.config, call.environ)


def model_list(call: Call, provider: str = "", refresh: bool = False) -> list[Json]:
    """The models of the configured providers, as they last listed them. `refresh` asks them again."""
    catalog = catalog_of(call)
    names = [name for name in catalog.configured if provider in ("", name)]
    if refresh:
        catalog = catalog.relisted(names, call.home.model_cache, call.environ)
    return [models.described(catalog, model) for name in names for model in models.served(catalog, name)]


def providers(call: Call) -> Json:
    """Each provider, and whether it is configured."""
    return models.overview(catalog_of(call))


def check_provider(call: Call, name: str) -> Served:
    """Ask a provider for its models, which shows whether its key works."""
    with refused_as(404):
        models.require_provider(catalog := catalog_of(call), name)
    return Served(answers.verify(catalog, name, call.home, call.environ))


def sign_in(call: Call, name: str) -> None:
    """Subscription sign-ins are not supported, so this always refuses."""
    raise LeviathError(f"'{name}' has no sign-in here: providers take a key, which PUT /api/config sets")


def sign_out(call: Call, name: str) -> None:
    """Subscription sign-ins are not supported, so this always refuses."""
    sign_in(call, name)


def probe(call: Call, body: Endpoint) -> Served:
    """The models of an OpenAI-compatible endpoint that is not in the config yet."""
    if not body.base_url.startswith(("http://", "https://")):
        raise LeviathError("`base_url` must start with http:// or https://")
    endpoint = ModelProvider("openai-compatible", **structs.asdict(body))
    catalog = Catalog(structs.replace(call.config, model_providers={"probed": endpoint}), ModelCache())
    catalog = catalog.remembering(relist(catalog.cache, [catalog.routes["probed"]], call.environ))
    if error := catalog.listing_error("probed"):
        raise Refusal(502, f"the endpoint did not list its models: {error}")
    return Served(sorted(catalog.listing("probed") or ()))


# Mime types


def mime(call: Call) -> Json:
    """Every type of file that runs know, under `types`."""
    types = mime_types.MimeTypes(call.home, call.config, call.environ)
    return {"types": [types.described(pattern) for pattern in sorted(types.registry.rows)]}


def put_mime(call: Call, body: NewType) -> Json:
    """Add a row to mime_types.toml, or change some fields of one. Answers with the row."""
    fields = _without_nulls(to_builtins(body))
    mime_types.add(call.home, pattern := mime_types.checked_pattern(fields.pop("mime_type")), fields)
    return mime_types.MimeTypes(call.home, call.site.config_file.current(), call.environ).described(pattern)


def remove_mime(call: Call, mime_type: str) -> None:
    """Remove a row from mime_types.toml."""
    pattern = mime_types.checked_pattern(mime_type)
    with refused_as(404):
        mime_types.remove(call.home, pattern)


def _without_nulls(table: Json) -> Json:
    return {key: _without_nulls(it) if isinstance(it, dict) else it for key, it in table.items() if it is not None}


# Yolo profiles


def profiles(call: Call) -> Json:
    """The `profiles` in yolo.toml, and its `path`."""
    found = [{"name": name, **to_builtins(it)} for name, it in load_profiles(call.home.yolo_file).items()]
    return {"path": str(call.home.yolo_file), "exists": call.home.yolo_file.exists(), "profiles": found}


def profile(call: Call, name: str) -> Json:
    """One profile with all its rules."""
    load_profiles(call.home.yolo_file)  # a broken file is no reason to say that the profile is absent
    with refused_as(404):
        return {"name": name, **to_builtins(load_profile(call.home.yolo_file, name))}


def try_profile(call: Call, body: yolo_trials.Trial) -> yolo_trials.Judgement:
    """What a profile makes of one call. Nothing is run."""
    profile(call, body.profile)
    trial = structs.replace(body, workdir=call.within_root(body.workdir))
    return yolo_trials.judge(trial, call.home, call.config, call.environ)


def replace_profiles(call: Call, body: Text) -> Json:
    """Replace yolo.toml, if the text loads. Answers as GET does."""
    load_profiles(Path("the new yolo.toml"), body.text)
    write_private(call.home.yolo_file.resolve(), body.text)
    return profiles(call)
