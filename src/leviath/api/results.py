"""What a run gives back, and the caller's class as the shape of its answer."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeVar

from msgspec import Struct, json, structs

from leviath.errors import LeviathError
from leviath.providers.contract import Usage
from leviath.runs.records import TOKEN_KINDS, Artifact, OutputRequest, Result, RunRecord, total_cost

T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)


class RunResult(Struct, Generic[T_co], frozen=True):
    output: T_co  # an instance of `output_type`; without one, the same as `text`
    text: str  # the submitted answer, else the last thing that the model said
    artifacts: tuple[Artifact, ...]
    usage: Usage  # of the run and its descendants
    record: RunRecord

    @property
    def run_id(self) -> str:
        return self.record.run_id

    @property
    def cost_usd(self) -> float | None:
        """None if a model had no price."""
        return self.usage.cost_usd

    def __repr__(self) -> str:
        return f"RunResult(output={self.output!r}, run_id={self.run_id!r}, cost_usd={self.cost_usd})"


class RunError(LeviathError):
    """The run gave no usable answer. `result` says how far it got, and what that cost."""

    def __init__(self, message: str, result: RunResult[str]) -> None:
        super().__init__(message)
        self.result = result

    def __reduce__(self) -> tuple[type[RunError], tuple[str, RunResult[str]]]:
        return RunError, (str(self), self.result)  # so that it can come back from a process pool


class Shape(Generic[T]):
    """A type as a JSON Schema for the model, and as the reader of its answer."""

    def __init__(self, output_type: type[T]) -> None:
        self.read: Callable[[str], T]
        try:
            self.schema, self.read = _by_library(output_type)
        except (TypeError, NameError, RuntimeError) as error:
            remedy = "use a dataclass, msgspec or pydantic class whose fields hold JSON values"
            raise LeviathError(f"{output_type!r} cannot be an output_type ({error}): {remedy}") from None

    def request(self, given: OutputRequest | None) -> OutputRequest:
        return structs.replace(given or OutputRequest(), format="json", schema=self.schema, required=True)

    def problem(self, answer: str) -> str | None:
        try:
            self.read(answer)
        except Exception as error:  # the class's own checks may raise anything
            return f"the answer is not valid: {error}"
        return None


def _by_library(output_type: Any) -> tuple[dict[str, Any], Callable[[str], Any]]:
    if not _holds_pydantic(output_type):
        return json.schema(output_type), json.Decoder(output_type).decode
    adapter = sys.modules["pydantic"].TypeAdapter(output_type)
    return adapter.json_schema(), adapter.validate_json


def _holds_pydantic(hint: Any) -> bool:
    return hasattr(hint, "__pydantic_validator__") or any(map(_holds_pydantic, getattr(hint, "__args__", ())))


def conclude(result: Result, tree: Sequence[RunRecord], shape: Shape[T] | None) -> RunResult[Any]:
    """The answer of a run that has come to rest. Raises `RunError` if there is none."""
    record, artifacts = result.record, result.output.artifacts if result.output else ()
    plain = RunResult(result.text, result.text, artifacts, _usage(tree), record)
    if result.blocked:
        raise RunError(f"run {record.run_id} cannot go on: {result.blocked.remedy}", plain)
    if not record.status.startswith("complete"):
        raise RunError(f"run {record.run_id} did not complete: {record.error or record.status}", plain)
    if shape is None:
        return plain
    if problem := shape.problem(result.text) if result.output else "its model submitted no answer":
        remedy = "`result.text` has what it said; make the instructions or the type plainer"
        raise RunError(f"run {record.run_id} ended, but {problem}: {remedy}", plain)
    return structs.replace(plain, output=shape.read(result.text))


def _usage(records: Sequence[RunRecord]) -> Usage:
    tokens: dict[str, Any] = {name: sum(getattr(record, name) for record in records) for name in TOKEN_KINDS}
    return Usage(**tokens, cost_usd=total_cost(records), cost_is_exact=all(record.cost_is_exact for record in records))
