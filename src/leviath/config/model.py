"""Every key of config.toml, as frozen values that mirror the file: `config.limits.default_max_iterations`."""

import os
import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, field

from leviath.mime.rows import MimeRow
from leviath.settings import Discreet, McpServer, Permissions, Sandbox, ScriptPermissions, Tools
from leviath.tomlkeys import Alias, Count, Written

_RETENTION_WORDS = {
    "zero": "zero",
    "none": "zero",
    "indefinite": "indefinite",
    "forever": "indefinite",
    "unknown": "unknown",
}


def _read_retention(written: str) -> str:
    text = written.strip().lower()
    if days := re.fullmatch(r"([0-9]{1,9}) *(d|days?)?", text):
        return f"{int(days[1])}d" if int(days[1]) else "zero"
    if text not in _RETENTION_WORDS:
        raise ValueError(f'must be zero, indefinite, unknown or a number of days such as "30d" (got {written!r})')
    return _RETENTION_WORDS[text]


Retention = Annotated[str, Written(str, _read_retention)]  # "zero", "<days>d", "indefinite" or "unknown"
Dollars = Annotated[float, Meta(ge=0)]

# The providers that take a key, in order of preference, with the variables that hold the key and the base URL.
PROVIDER_VARIABLES = {
    "anthropic": ("ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL"),
    "openai": ("OPENAI_API_KEY", "OPENAI_BASE_URL"),
    "google": ("GOOGLE_API_KEY", "GOOGLE_BASE_URL"),
    "openrouter": ("OPENROUTER_API_KEY", "OPENROUTER_BASE_URL"),
    "xai": ("XAI_API_KEY", "XAI_BASE_URL"),
    "meta": ("META_AI_API_KEY", "META_AI_BASE_URL"),
    "meshy": ("MESHY_API_KEY", "MESHY_BASE_URL"),
    "bedrock": ("AWS_BEARER_TOKEN_BEDROCK", "BEDROCK_BASE_URL"),
}


class Providers(Discreet, frozen=True):
    anthropic_api_key: str | None = None
    anthropic_base_url: str | None = None
    anthropic_headers: dict[str, str] = field(default_factory=dict)
    anthropic_cache_ttl: Literal["5m", "1h"] = "5m"
    openai_api_key: str | None = None
    openai_base_url: str | None = None
    openai_headers: dict[str, str] = field(default_factory=dict)
    google_api_key: str | None = None
    google_base_url: str | None = None
    google_headers: dict[str, str] = field(default_factory=dict)
    openrouter_base_url: str | None = None
    openrouter_headers: dict[str, str] = field(default_factory=dict)
    xai_api_key: str | None = None
    xai_base_url: str | None = None
    xai_headers: dict[str, str] = field(default_factory=dict)
    meta_api_key: str | None = None
    meta_base_url: str | None = None
    meta_headers: dict[str, str] = field(default_factory=dict)
    meshy_api_key: str | None = None
    meshy_base_url: str | None = None
    meshy_headers: dict[str, str] = field(default_factory=dict)
    bedrock_api_key: str | None = None
    bedrock_base_url: str | None = None
    bedrock_headers: dict[str, str] = field(default_factory=dict)
    bedrock_region: str | None = None
    ollama_enabled: bool = False  # loading also turns it on when a URL is set
    local_idle_secs: Count = 300
    local_context_tokens: Count = 8192

    provider_order: tuple[str, ...] = ()
    fallback_order: tuple[str, ...] = ()
    file_uploads: bool = False
    zero_retention: bool = False
    zero_retention_agreements: tuple[str, ...] = ()

    # Subscription sign-ins are not supported, but a file that mentions them loads.
    codex_enabled: bool = False
    codex_originator: str = "leviath"
    codex_reasoning_effort: Literal["none", "minimal", "low", "medium", "high", "xhigh"] = "medium"
    codex_verbosity: Literal["low", "medium", "high"] = "medium"
    codex_replay_reasoning: bool = True
    grok_enabled: bool = False
    claude_code_enabled: bool = False
    claude_code_binary: str | None = None
    claude_code_effort: str | None = None


class Limits(Struct, frozen=True):
    max_concurrent_inferences: Count = 8
    max_concurrent_inferences_by_model: dict[str, Count] = field(default_factory=dict)
    max_concurrent_inferences_by_provider: dict[str, Count] = field(default_factory=dict)
    max_concurrent_tools: Count = 8
    default_max_iterations: Count = 50
    stream_inference: bool = True
    inference_retry_attempts: Count = 4
    inference_retry_base_ms: Count = 1000
    provider_failures_before_open: Count = 3
    provider_circuit_cooldown_secs: Count = 300
    script_shell_timeout_secs: Count = 60
    script_http_timeout_secs: Count = 30
    script_http_max_per_host: Count = 4
    mcp_idle_disconnect_secs: Count = 60
    stall_timeout_secs: Count = 60
    wedge_timeout_secs: Count = 0
    dead_cycles_before_relief: Count = 10
    finished_retention_secs: Count = 300
    interaction_timeout_secs: Count | None = None
    max_agents_per_run: Count = 0
    max_run_iterations: Count = 0
    notify_spend_usd: tuple[float, ...] = ()
    max_cost_usd: Dollars | None = None
    max_tool_call_write_bytes: Count | None = None
    max_run_write_bytes: Count | None = None
    exact_token_counting: bool = False  # has no effect


class Security(Struct, frozen=True):
    allowed_workdirs: tuple[str, ...] = ()
    allow_seed_commands: bool = True
    allow_local_network: bool = False
    allow_env_vars: tuple[str, ...] = ()
    read_paths: tuple[str, ...] = ()
    allow_blueprint_read_paths: bool = False
    allow_blueprint_safe_commands: bool = False
    allow_blueprint_permissions: bool = False
    lock_permission_files: bool = True
    shell_env: Literal["filtered", "strict", "custom", "inherit"] = "filtered"
    shell_env_withhold: tuple[str, ...] = ()
    credential_store: Literal["file", "keychain"] = "file"


class SafeCommands(Struct, frozen=True):
    defaults: bool = True
    tools: Tools = ()
    shell: tuple[str, ...] = ()


class AgentSafeCommands(Struct, frozen=True):
    tools: Tools = ()
    shell: tuple[str, ...] = ()
    allow_blueprint: bool = False


class AgentReadPaths(Struct, frozen=True):
    allow: tuple[str, ...] = ()


class Mime(Struct, frozen=True):
    max_part_bytes: Count | None = None
    inline_text_bytes: Count = 1024 * 1024
    max_media_bytes_per_request: Count = 20 * 1024 * 1024
    provider_file_ttl_secs: Count = 86400
    overwrite_artifacts: bool = False


class RateLimit(Struct, frozen=True):
    requests_per_minute: Count
    tokens_per_minute: Count


class ModelCapabilities(Struct, frozen=True, forbid_unknown_fields=True):
    """What the user says of one model; an unset field is left to the provider's listing."""

    supports_temperature: bool | None = None
    supports_streaming: bool | None = None
    supports_tools: bool | None = None
    supports_system_prompt: bool | None = None
    max_context_tokens: Count | None = None
    max_output_tokens: Count | None = None
    input_per_mtok: Dollars | None = None
    output_per_mtok: Dollars | None = None
    cached_input_per_mtok: Dollars | None = None
    cache_write_per_mtok: Dollars | None = None
    input_types: tuple[str, ...] | None = None
    output_types: tuple[str, ...] | None = None
    retention: Retention | None = None


class ModelProvider(Discreet, frozen=True, forbid_unknown_fields=True):
    """An endpoint or a script provider. Loading gathers the keys meant for a script's `initialize` in `options`."""

    kind: Literal["script", "openai-compatible", "openai"] = "script"
    script: str | None = None
    api_key: str | None = None
    base_url: str | None = None
    headers: dict[str, str] = field(default_factory=dict)
    auth_header: str | None = None
    models: tuple[str, ...] = ()
    serves: tuple[str, ...] = ()
    rate_limit: RateLimit | None = None
    retention: Retention | None = None
    zero_retention_request: str | None = None
    options: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.kind != "script" and self.options:
            raise ValueError("only a script provider takes 'options'")
        if self.kind != "script" and not (self.base_url or "").strip():
            raise ValueError(f"kind '{self.kind}' needs 'base_url'")
        if self.kind == "openai" and not (self.api_key or "").strip():
            raise ValueError("kind 'openai' needs 'api_key'")
        if self.auth_header is not None and not re.fullmatch(r"[A-Za-z0-9_-]+", self.auth_header):
            raise ValueError("'auth_header' must be the name of a header, such as x-api-key")


class Nudge(Struct, frozen=True):
    enabled: bool | None = None  # None: only stages that have tools and no interaction points
    max: Count = 3
    text: str | None = None


class Title(Struct, frozen=True):
    enabled: bool = True
    provider: str | None = None
    model: str | None = None


class Webhook(Struct, frozen=True):
    max_retries: Count = 3
    base_delay_ms: Count = 500
    max_delay_ms: Count = 30000
    timeout_secs: Count = 10


class Serve(Struct, frozen=True):
    max_concurrent_requests: Count = 64
    request_timeout_secs: Count = 30
    max_upload_bytes: Count = 32 * 1024 * 1024


class Observability(Struct, frozen=True):
    enabled: bool = False
    exporter: Literal["otlp", "stdout", "none"] = "otlp"
    endpoint: str | None = None
    service_name: str | None = None
    log_file_max_bytes: Count = 5 * 1024 * 1024
    capture_model_input: bool = False


def _read_address(written: str) -> str:
    if not re.fullmatch(r"[^\s/@]+:[0-9]{1,5}", written):
        raise ValueError('must be a host and a port, as in "temporal.internal:7233"')
    return written


def _read_postgres_url(written: str) -> str:
    """The complaints leave the value out. libpq would take the end of a password with a bare @ for the host."""
    if not written.startswith(("postgresql://", "postgres://")):
        raise ValueError('must be a URL, as in "postgresql://user:password@host:5432/database"')
    if not re.fullmatch(r"\w+://([^@/]*@)?[^@?]*(\?.*)?", written) or re.search("%(?![0-9a-fA-F]{2})|%00", written):
        raise ValueError("must have any @, / or % of its password written as %40, %2F or %25")
    return written


def read_queue(written: str) -> str:
    if not re.fullmatch(r"[\w.-]{1,100}", written, re.ASCII):
        raise ValueError("must be up to 100 letters, digits, dots, - and _")
    return written


_File = Annotated[str, Written(str, os.path.expanduser)]


class Cluster(Discreet, frozen=True, forbid_unknown_fields=True):
    temporal: Annotated[str, Written(str, _read_address)]
    postgres: Annotated[str, Written(str, _read_postgres_url)]
    namespace: str = "default"
    queue: Annotated[str, Written(str, read_queue)] = "default"
    api_key: str | None = None  # else TEMPORAL_API_KEY
    tls: bool | None = None  # unset: on if there is an API key or any of the next four
    tls_ca: _File | None = None
    tls_cert: _File | None = None
    tls_key: _File | None = None
    tls_server_name: str | None = None
    failover_secs: Annotated[int, Meta(ge=1)] = 4  # how long a worker may be silent before its runs move


class Settings(Discreet, frozen=True):
    """The top level of config.toml."""

    default_provider: str | None = None  # None when the user wrote none: see Config.main_provider
    override_model: str | None = None
    fallback_model: Annotated[str | None, Alias("default_model", old=True)] = None
    agent_paths: tuple[str, ...] = ()
    openrouter_api_key: str | None = None
    ollama_base_url: str | None = None
    request_timeout_secs: Count = 900
    taint_tracking: bool = False
    batch_tool_hint: bool = True
    shell_hint: bool = True
    exact_layout: bool = False
    update_check: bool = True
    load_dotenv: bool = False

    providers: Providers = Providers()
    limits: Limits = Limits()
    security: Security = Security()
    tool_permissions: Permissions = field(default_factory=dict)
    agent_tool_permissions: dict[str, Permissions] = field(default_factory=dict)
    safe_commands: SafeCommands = SafeCommands()
    agent_safe_commands: dict[str, AgentSafeCommands] = field(default_factory=dict)
    agent_read_paths: dict[str, AgentReadPaths] = field(default_factory=dict)
    tool_script_permissions: ScriptPermissions = ScriptPermissions()
    sandbox: Sandbox = Sandbox()
    mcp_servers: tuple[McpServer, ...] = ()
    mime: Mime = Mime()
    mime_types: dict[str, MimeRow] = field(default_factory=dict)  # once loaded, with mime_types.toml merged over it
    rate_limits: dict[str, RateLimit] = field(default_factory=dict)
    model_capabilities: dict[str, ModelCapabilities] = field(default_factory=dict)
    model_providers: dict[str, ModelProvider] = field(default_factory=dict)
    nudge: Nudge = Nudge()
    title: Title = Title()
    webhook: Webhook = Webhook()
    serve: Serve = Serve()
    observability: Observability = Observability()
    cluster: Cluster | None = None


class Config(Settings, frozen=True):
    """The settings with the environment applied, and what loading them had to say."""

    warnings: tuple[str, ...] = ()
    unread_keys: tuple[str, ...] = ()  # as dotted paths
    idle_keys: dict[str, str] = field(default_factory=dict)  # set, but with no effect; each with the reason
    dotenv: dict[str, str] = field(default_factory=dict)  # what ./.env adds to the environment
    keys_in_dotenv: tuple[str, ...] = ()  # key variables that are unset, but in a ./.env that is not read

    @property
    def main_provider(self) -> str:
        """`default_provider`, or what stands in when the user wrote none."""
        return self.default_provider or "anthropic"

    @property
    def has_preference(self) -> bool:
        """Whether the user said which providers may serve a bare model name."""
        return bool(self.default_provider or self.providers.provider_order)

    def variables(self, environ: Mapping[str, str]) -> dict[str, str]:
        """The environment, with what ./.env adds to it."""
        return {**self.dotenv, **environ}

    def api_key(self, provider: str) -> str | None:
        """The key of one of PROVIDER_VARIABLES, or None if that provider is not configured."""
        return self.openrouter_api_key if provider == "openrouter" else getattr(self.providers, f"{provider}_api_key")

    def base_url(self, provider: str) -> str | None:
        return self.ollama_base_url if provider == "ollama" else getattr(self.providers, f"{provider}_base_url")

    def headers(self, provider: str) -> dict[str, str]:
        return getattr(self.providers, f"{provider}_headers", {})
