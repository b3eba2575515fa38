"""How tool and provider scripts describe themselves: `// @word` comments, or a TOML file beside a tool.

Nothing here runs a script.
"""

import re
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from leviath.errors import LeviathError, did_you_mean
from leviath.mime.patterns import is_pattern
from leviath.mime.rows import MimeRow
from leviath.rhai.parser import parse
from leviath.tomlfile import TomlFile, read_script

_ANNOTATION = re.compile(r"^[^\S\n]*//[^\S\n]*@(\w+)(.*)$", re.MULTILINE)
_TOOL_WORDS = ("tool", "description", "param", "requires", "accepts", "produces")
_PROVIDER_TEXTS = ("provider", "description", "default_model")
_PROVIDER_COUNTS = ("max_context_tokens", "max_output_tokens")
_PROVIDER_LISTS = ("input_types", "output_types")
_PROVIDER_WORDS = (*_PROVIDER_TEXTS, *_PROVIDER_COUNTS, *_PROVIDER_LISTS, "supports_streaming", "mime_type")
_MIME_SETTINGS = ("family", "text", "extensions", "magic")
_JSON_TYPES = ("string", "integer", "number", "boolean", "array", "object", "null")
_CAPABILITIES = {
    **dict.fromkeys(("network", "net", "http"), "network"),
    **dict.fromkeys(("shell", "process", "process_spawn"), "shell"),
    **dict.fromkeys(("filesystem", "file", "fs"), "filesystem"),
}


class ScriptTool(Struct, frozen=True):
    name: str
    description: str
    schema: dict[str, Any]
    source: str
    path: Path
    requires: frozenset[str]  # of network, shell and filesystem
    accepts: tuple[str, ...]
    produces: tuple[str, ...]
    warnings: tuple[str, ...]  # likely typos, which do not stop the tool from loading


class Skipped(Struct, frozen=True):
    path: Path
    reason: str


class ProviderAnnotations(Struct, frozen=True):
    provider: str | None = None
    description: str = ""
    default_model: str | None = None
    max_context_tokens: int = 8192
    max_output_tokens: int = 4096
    supports_streaming: bool = False
    input_types: tuple[str, ...] = ("text/*",)
    output_types: tuple[str, ...] = ("text/*",)
    mime_types: dict[str, MimeRow] = {}
    warnings: tuple[str, ...] = ()


class _Parameter(Struct, frozen=True):
    name: str
    type: str | None = None
    required: bool = False
    description: str = ""
    schema: dict[str, Any] | None = None


class _Declaration(Struct, frozen=True):
    name: str
    description: str = ""
    params: tuple[_Parameter, ...] = ()
    requires: tuple[str, ...] = ()
    accepts: tuple[str, ...] = ()
    produces: tuple[str, ...] = ()


def read_tool(path: Path) -> ScriptTool:
    """The tool in one file. Raises `LeviathError` if it is broken."""
    sidecar = path.with_suffix(".toml")
    return described(_read(path), path, sidecar if sidecar.exists() else None)


def described(source: str, path: Path, sidecar: Path | None) -> ScriptTool:
    """The tool that `source` would be, if it were kept at `path`."""
    declared, warnings = _from_sidecar(sidecar) if sidecar else _from_comments(source)
    if not declared.name.strip():
        raise LeviathError("the tool has no name: add a line `// @tool <name>`, or `name` in its TOML file")
    for word in declared.requires:
        if word not in _CAPABILITIES:
            raise LeviathError(f"it requires the unknown capability '{word}': use network, shell or filesystem")
    parse(source, path.name)
    warnings += [
        f"parameter '{p.name}' has the unknown type '{p.type}'{did_you_mean(p.type, _JSON_TYPES)}"
        for p in declared.params
        if p.schema is None and p.type and p.type not in _JSON_TYPES
    ]
    return ScriptTool(
        name=declared.name.strip(),
        description=declared.description,
        schema={
            "type": "object",
            "properties": {parameter.name: _schema(parameter) for parameter in declared.params},
            "required": list(dict.fromkeys(parameter.name for parameter in declared.params if parameter.required)),
        },
        source=source,
        path=path,
        requires=frozenset(_CAPABILITIES[word] for word in declared.requires),
        accepts=declared.accepts,
        produces=declared.produces,
        warnings=tuple(warnings),
    )


def provider_annotations(source: str) -> ProviderAnnotations:
    """What a provider script says of itself. A line that cannot be read leaves the default, and a warning."""
    found, warnings = _annotations(source, _PROVIDER_WORDS)
    fields: dict[str, Any] = {word: found[word][-1] for word in _PROVIDER_TEXTS if found[word]}
    fields |= {word: items for word in _PROVIDER_LISTS if (items := _items(found[word]))}
    for word in _PROVIDER_COUNTS:
        for text in found[word]:
            if re.fullmatch(r"[0-9]{1,18}", text):
                fields[word] = int(text)
            else:
                warnings.append(f"@{word} needs a whole number, not '{text}'")
    rows = {}
    for pattern, *settings in map(str.split, filter(None, found["mime_type"])):
        try:
            rows[pattern] = _mime_row(pattern, settings, warnings)
        except ValueError as error:
            warnings.append(f"@mime_type {pattern} is ignored: {error}")
    return ProviderAnnotations(
        **fields,
        supports_streaming=found["supports_streaming"][-1:] in ([""], ["true"]),
        mime_types=rows,
        warnings=tuple(warnings),
    )


def _read(path: Path) -> str:
    if not path.is_file():
        raise LeviathError(f"{path.name} is not a regular file")
    try:
        return read_script(path)
    except LeviathError as error:
        raise LeviathError(f"cannot read {path.name}: {error}") from None


def _annotations(source: str, words: tuple[str, ...]) -> tuple[dict[str, list[str]], list[str]]:
    """The texts given for each of `words`, and a warning for each other word."""
    found: dict[str, list[str]] = {word: [] for word in words}
    warnings = []
    for word, rest in _ANNOTATION.findall(source):
        if word in found:
            found[word].append(rest.strip())
        else:
            warnings.append(f"unknown annotation '@{word}'{did_you_mean(word, words)}")
    return found, warnings


def _items(lines: list[str]) -> tuple[str, ...]:
    return tuple(" ".join(lines).replace(",", " ").split())


def _from_comments(source: str) -> tuple[_Declaration, list[str]]:
    found, warnings = _annotations(source, _TOOL_WORDS)
    declared = _Declaration(
        name="".join(found["tool"][-1:]),
        description="".join(found["description"][-1:]),
        params=tuple(map(_parameter, found["param"])),
        requires=_items(found["requires"]),
        accepts=_items(found["accepts"]),
        produces=_items(found["produces"]),
    )
    return declared, warnings


def _parameter(text: str) -> _Parameter:
    match text.split(maxsplit=3):
        case [name, kind, "required" | "optional" as need, *rest]:
            return _Parameter(name, kind, need == "required", "".join(rest).removeprefix('"').removesuffix('"'))
    raise LeviathError(f'`@param {text}` is malformed: write `@param <name> <type> required|optional "description"`')


def _from_sidecar(path: Path) -> tuple[_Declaration, list[str]]:
    try:
        table = TomlFile(_read(path)).data.get("tool", {})
        declared = msgspec.convert(table, _Declaration)
    except (LeviathError, msgspec.ValidationError) as error:
        raise LeviathError(f"{path.name} does not describe a [tool]: {error}") from None
    tables = [(table, _Declaration.__struct_fields__)]
    tables += [(parameter, _Parameter.__struct_fields__) for parameter in table.get("params", ())]
    return declared, [
        f"unknown key '{key}' in {path.name}{did_you_mean(key, known)}"
        for keys, known in tables
        for key in keys
        if key not in known
    ]


def _schema(parameter: _Parameter) -> dict[str, Any]:
    if parameter.schema is not None:
        return parameter.schema
    return {"type": parameter.type or "string", "description": parameter.description}


def _mime_row(pattern: str, settings: list[str], warnings: list[str]) -> MimeRow:
    if not is_pattern(pattern):
        raise ValueError("write it as type/subtype or type/*")
    given = {key: value for key, _, value in (setting.partition("=") for setting in settings)}
    unknown = (key for key in given if key not in _MIME_SETTINGS)
    warnings += [f"unknown setting '{key}' of @mime_type{did_you_mean(key, _MIME_SETTINGS)}" for key in unknown]
    text = given["text"] == "true" if "text" in given else None
    return MimeRow(given.get("family"), text, None, _items([given.get("extensions", "")]) or None, given.get("magic"))
