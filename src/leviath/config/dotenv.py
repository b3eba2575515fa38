"""`./.env`, which may have come with a cloned repository and so is not trusted."""

from __future__ import annotations

from collections.abc import Mapping
from fnmatch import fnmatchcase
from pathlib import Path

from leviath.tomlfile import MAX_BYTES, too_big

# Each of these could run a program, or send a key somewhere else.
_REFUSED = """
    LEVIATH_* LD_* DYLD_* PATH SHELL EDITOR VISUAL BASH_ENV ENV PAGER MANPAGER LESSOPEN LESSCLOSE
    GIT_EXTERNAL_DIFF GIT_SSH GIT_SSH_COMMAND GIT_PAGER GIT_CONFIG* GIT_DIR GIT_COMMON_DIR GIT_WORK_TREE
    GIT_EXEC_PATH GIT_TEMPLATE_DIR GIT_EDITOR GIT_SEQUENCE_EDITOR GIT_PROXY_COMMAND *_ASKPASS
    DOCKER_HOST DOCKER_CONTEXT DOCKER_CONFIG CONTAINER_HOST CONTAINER_CONNECTION HOME XDG_CONFIG_HOME ZDOTDIR PYTHONHOME
    NODE_OPTIONS PYTHONSTARTUP PYTHONPATH PERL5OPT PERL5LIB RUBYOPT JAVA_TOOL_OPTIONS _JAVA_OPTIONS RUSTC RUSTC_WRAPPER
    BASH* SHELLOPTS PS4 CDPATH GLOBIGNORE GIT_TRACE* GIT_INDEX_FILE GIT_*OBJECT_DIRECTOR* GNUPGHOME GREP_OPTIONS
    GCONV_PATH POSIXLY_CORRECT CONTAINERS_*
    *_BASE_URL *_PROXY OLLAMA_HOST OTEL_* HF_ENDPOINT
"""


def is_refused(name: str) -> bool:
    return any(fnmatchcase(name.upper(), pattern) for pattern in _REFUSED.split())


def unset_variables(environ: Mapping[str, str], warnings: list[str]) -> dict[str, str]:
    """What `./.env` would add to the environment. Values are taken as written: `${NAME}` could copy a secret."""
    path = Path(".env")
    if "LEVIATH_SKIP_DOTENV" in environ or not path.is_file():
        return {}
    if path.stat().st_size > MAX_BYTES:
        warnings.append(f"./.env is skipped: {too_big(MAX_BYTES)}")
        return {}
    from dotenv.parser import parse_stream

    try:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            lines = list(parse_stream(file))
    except OSError:
        return {}
    return {line.key: line.value for line in lines if line.key and line.value is not None and line.key not in environ}
