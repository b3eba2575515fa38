"""The cases of `lev test`, as they are written in a blueprint's tests/ directory."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta, Struct

from leviath.config.model import Nudge
from leviath.errors import LeviathError
from leviath.runs.records import OutputRequest, Status
from leviath.tomlfile import TomlFile, read_text
from leviath.tomlkeys import Count
from leviath.tomlread import Report, convert, located


class Call(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    name: str
    arguments: dict[str, Any] | str = {}  # or as JSON text, which can hold a null or be broken
    result: str | None = None  # given to the model in place of running the tool


class Reply(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    text: str = ""
    cut_off: bool = False
    error: str | None = None  # the call fails with this
    when: str = ""  # it is for the sub-agent whose task holds this
    messages: tuple[str, ...] = ()  # what a person sends while this reply is being written
    call: tuple[Call, ...] = ()


class Worker(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """How the next worker of a fan-out ends, in place of running it."""

    answer: str = ""
    error: str | None = None


class Case(Struct, frozen=True, omit_defaults=True):
    """With replies, a whole run that needs no provider. Without, one call to a real model."""

    name: str
    input: str
    model: str | None = None
    max_tokens: Annotated[int, Meta(gt=0)] | None = None
    yolo: bool = False
    max_cost_usd: Annotated[float, Meta(gt=0)] | None = None
    output: OutputRequest | None = None
    nudge: Nudge | None = None  # this and the next are config.toml's
    default_max_iterations: Count | None = None
    fixtures: str | None = None
    answers: tuple[str, ...] = ()
    summaries: tuple[str, ...] = ()
    expect_contains: str | None = None
    expect_tool_call: str | None = None
    expect_status: Status | None = None
    expect_stages: tuple[str, ...] | None = None
    expect_calls: tuple[str, ...] | None = None
    expect_max_cost: Annotated[float, Meta(ge=0)] | None = None
    expect_regions: dict[str, str] = {}
    expect_files: dict[str, str] = {}
    inputs: dict[str, str] = {}
    seeds: dict[str, str] = {}
    files: dict[str, str] = {}
    worker: tuple[Worker, ...] = ()
    reply: tuple[Reply, ...] = ()

    @property
    def expected(self) -> list[str]:
        keys = (key for key in self.__struct_fields__ if key.startswith("expect_"))
        return [key for key in keys if getattr(self, key) not in (None, "", {})]

    @property
    def flaw(self) -> str | None:
        """Why it cannot be run."""
        if not self.reply and (keys := set(self.expected) - {"expect_contains", "expect_tool_call"}):
            return f"{min(keys)} is about a whole run: give the case its replies, as [[test.reply]] tables"
        return None

    @property
    def gap(self) -> str | None:
        """What it lacks to be worth running."""
        if not self.name.strip():
            return "its name is empty"
        if not (self.input.strip() or self.reply):
            return "its input is empty"
        return None if self.expected else "it expects nothing: add expect_contains or expect_tool_call"


class _File(Struct, frozen=True):
    test: tuple[Case, ...] = ()


def read(path: Path, warn: Callable[[str], object]) -> tuple[Case, ...]:
    """An unknown key only warns, unless it is a mistyped expectation, which would let the case pass unchecked."""
    try:
        file, report = TomlFile(read_text(path)), Report()
    except LeviathError as error:
        raise LeviathError(f"{path}: {error}") from None
    found = convert(file.data, _File, report)
    errors = [it for it in report.problems if it.severity == "error" or str(it.key[-1]).startswith("expect")]
    if errors or found is None:
        raise LeviathError("\n".join(f"{path}: {problem}" for problem in located(errors, file)))
    for problem in located(report.problems, file):
        warn(f"{path}: {problem}")
    return found.test
