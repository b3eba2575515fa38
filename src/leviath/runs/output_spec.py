"""The shape that an answer must have: where each key comes from, how it is told, and how it is checked."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from msgspec import json, structs

from leviath.blueprint.model import Blueprint, Stage
from leviath.blueprint.settings import Output
from leviath.errors import LeviathError
from leviath.runs.records import OutputRequest
from leviath.tomlfile import TomlFile
from leviath.tools.arguments import schema_errors
from leviath.tools.schema_size import check_size

if TYPE_CHECKING:
    from jsonschema_rs import Validator

MAX_PARSED_CHARS = 1024 * 1024
_VIOLATIONS_SHOWN = 3


def _merged(narrow: Output | OutputRequest, wide: Output) -> Output:
    said = {key: value for key in Output.__struct_fields__ if (value := getattr(narrow, key, None)) is not None}
    return structs.replace(wide, **said)


def is_overruled(request: OutputRequest | None, stage: Output, agent: Output) -> bool:
    """Whether the caller wants another format than the one that the blueprint's checks were written for."""
    declared = _merged(stage, agent)
    label = declared.format or ("json" if declared.schema else None)
    return bool(request and request.format and label and request.format.lower() != label.lower())


def cascade(request: OutputRequest | None, stage: Output, agent: Output) -> Output:
    declared = _merged(stage, agent)
    if is_overruled(request, stage, agent):
        declared = structs.replace(declared, schema=None, validator=None, artifacts=None)
    return _merged(request, declared) if request else declared


def owing(blueprint: Blueprint, request: OutputRequest | None) -> Blueprint:
    """If the caller requires an answer and no stage does, each stage in which the run can end is made to."""
    if not (request and request.required) or any(stage.require_output for stage in blueprint.stages.values()):
        return blueprint
    last = {
        name: structs.replace(stage, require_output=True, available_tools=(*stage.available_tools, "submit_output"))
        for name, stage in blueprint.stages.items()
        if _can_end(blueprint, stage)
    }
    return structs.replace(blueprint, stages=blueprint.stages | last)


def _can_end(blueprint: Blueprint, stage: Stage) -> bool:
    if any(edge.normal for edge in stage.edges):
        return stage.allow_complete
    return not (stage.merge_stage or (stage.transitions is None and blueprint.stage_after(stage.name)))


def describe(spec: Output) -> list[str]:
    lines = [
        spec.format and f"Format: {spec.format}",
        spec.instructions,
        spec.schema and f"It must be JSON that is valid under this schema: {json.encode(spec.schema).decode()}",
        spec.example and f"Example:\n{spec.example}",
        *(
            f"{'Required' if file.required else 'Optional'} artifact '{file.name}' ({file.type}). {file.description}"
            for file in spec.artifacts or ()
        ),
    ]
    return [line.strip() for line in lines if line]


def demand(spec: Output) -> str:
    """What the instructions of a stage that owes an answer end with."""
    lines = describe(spec)
    overrides = ["Its shape is set here, and this overrides any other advice on presentation."] if lines else []
    return "\n".join(["Before you finish, give your answer by calling submit_output.", *overrides, *lines])


def _parse_xml(text: str) -> None:
    from xml.parsers import expat

    expat.ParserCreate().Parse(text.lstrip(), True)


def _parse_yaml(text: str) -> None:
    import yaml

    # Composing checks the syntax and the aliases without building, or expanding, any value.
    list(yaml.compose_all(text, yaml.SafeLoader))


def _parse_csv(text: str) -> None:
    import csv
    import io

    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    header, *rows = (row for row in csv.reader(io.StringIO(text, newline=""), strict=True) if row)
    for number, row in enumerate(rows, 2):
        if len(row) != len(header):
            raise ValueError(f"row {number} has {len(row)} fields, and the first has {len(header)}")


_PARSERS: dict[str, Callable[[str], object]] = {
    "json": json.decode,
    "xml": _parse_xml,
    "yaml": _parse_yaml,
    "yml": _parse_yaml,
    "csv": _parse_csv,
    "toml": TomlFile,
}


def format_problem(label: str | None, content: str) -> str | None:
    if parser := _PARSERS.get((label or "").strip().lower()):
        if len(content) > MAX_PARSED_CHARS:
            return f"the answer is over {MAX_PARSED_CHARS:,} characters, too long to check: put it in a file"
        try:
            parser(content)
        except Exception as error:  # each parser has errors of its own, and all can run out of stack
            return f"the answer is not valid {label}: {error}. Send it bare, with no code fence or comment around it"
    return None


def schema_problem(schema: dict[str, Any], content: str) -> str | None:
    if problem := format_problem("json", content):
        return problem
    try:
        errors = schema_errors(schema, compiled(schema), json.decode(content))[:_VIOLATIONS_SHOWN]
    except ValueError as error:
        return f"the answer cannot be checked against the schema: {error}"
    found = [f"/{'/'.join(map(str, error.instance_path))}: {error.message[:256]}" for error in errors]
    return f"the answer does not meet the schema: {'; '.join(found)}" if found else None


def compiled(schema: dict[str, Any]) -> Validator:
    return _compile(json.encode(schema))


@lru_cache(64)
def _compile(schema: bytes) -> Validator:
    import jsonschema_rs

    def refuse(address: str) -> Any:
        raise ValueError(f"it refers to {address}, and schemas are never fetched")

    try:
        check_size(decoded := json.decode(schema))
        return jsonschema_rs.validator_for(decoded, retriever=refuse)
    except (ValueError, jsonschema_rs.ReferencingError) as error:
        cause = str(error).partition("\n")[0]
        raise LeviathError(f"the output schema is not a valid JSON Schema: {cause}; correct it") from error
