"""A tool's arguments are one frozen struct. Its docstring and fields give the description, the schema and the check."""

from typing import Any, NoReturn

from msgspec import Struct, json

from leviath.context.messages import ToolSpec
from leviath.safe_text import first_bytes
from leviath.tools.schema_size import check_size, check_work

_VIOLATIONS_SHOWN = 3
_VIOLATION_BYTES = 256
_FULLY_CHECKED_BYTES = 64 * 1024
_KEYWORDS_KEPT = ("type", "description", "enum", "required", "minimum", "minItems")


def describe(name: str, arguments: type[Struct]) -> ToolSpec:
    (root,), definitions = json.schema_components([arguments], ref_template="{name}")
    schema = _compact(root, definitions)
    return ToolSpec(name, " ".join((arguments.__doc__ or "").split()), schema)


def _compact(schema: dict[str, Any], definitions: dict[str, Any]) -> dict[str, Any]:
    """The schema without references, titles, defaults or nulls, since every request pays for it."""
    if "$ref" in schema:
        schema = definitions[schema["$ref"]] | {"description": schema.get("description")}
    choices = [_compact(choice, definitions) for choice in schema.get("anyOf", ()) if choice.get("type") != "null"]
    compact: dict[str, Any] = choices[0] if len(choices) == 1 else {"anyOf": choices} if choices else {}
    compact |= {key: schema[key] for key in _KEYWORDS_KEPT if schema.get(key) not in (None, [])}
    if "items" in schema:
        compact["items"] = _compact(schema["items"], definitions)
    if "properties" in schema:
        compact["properties"] = {name: _compact(field, definitions) for name, field in schema["properties"].items()}
    return compact


def _fetch_nothing(uri: str) -> NoReturn:
    raise LookupError(uri)


def validator(schema: dict[str, Any]) -> Any:
    """None if the schema does not compile, is too large, or refers to another document."""
    import jsonschema_rs

    try:
        check_size(schema)
        return jsonschema_rs.validator_for(schema, mask="the value", retriever=_fetch_nothing)
    except (ValueError, jsonschema_rs.ReferencingError):
        return None


def schema_errors(schema: dict[str, Any], compiled: Any, value: object) -> list[Any]:
    """Only the first for a large value, which may have more than memory holds."""
    import jsonschema_rs

    check_work(schema, value)
    try:
        compiled.validate(value)
    except jsonschema_rs.ValidationError as first:
        return [first] if len(json.encode(value)) > _FULLY_CHECKED_BYTES else list(compiled.iter_errors(value))
    return []


def violations(schema: dict[str, Any], arguments: dict[str, Any]) -> str:
    """The first few ways in which the arguments break the schema, each with its JSON pointer."""
    errors = schema_errors(schema, compiled, arguments) if (compiled := validator(schema)) else []
    shown = []
    for error in errors[:_VIOLATIONS_SHOWN]:
        message = first_bytes(error.message, _VIOLATION_BYTES)
        shown.append(f"/{'/'.join(map(str, error.instance_path))}: {message}")
    if len(errors) > len(shown):
        shown.append(f"and {len(errors) - len(shown)} more")
    return "; ".join(shown)
