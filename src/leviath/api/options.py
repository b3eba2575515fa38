"""What a call may be given, and the request that it comes to."""

from __future__ import annotations

import os
from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypedDict

from msgspec import convert

from leviath.blueprint.load import parse
from leviath.errors import LeviathError, did_you_mean
from leviath.mime.naming import attachment
from leviath.paths import Home, StrPath
from leviath.runs.records import Answer, Attachment, OutputRequest, Question, SpawnRequest

if TYPE_CHECKING:
    from leviath.runs.runtime import Runtime
    from leviath.testing.model import ScriptedModel

Source = StrPath | Mapping[str, Any]  # a name, a path, TOML text, or the tables that such text holds
Response = Answer | bool | str
OnQuestion = Callable[[Question], Response | Awaitable[Response]]


class Options(TypedDict, total=False):
    """Given to an `Agent`, they hold for each of its runs. Given to a call, they replace the agent's."""

    model: str | ScriptedModel | None
    tools: Sequence[Callable[..., object]]
    on_question: OnQuestion | None
    inputs: Mapping[str, str]
    attach: Sequence[StrPath]
    workdir: StrPath
    queue: str | None
    allow: Sequence[str]
    yolo: bool
    max_depth: int | None
    max_cost_usd: float | None
    output: OutputRequest | None
    metadata: Mapping[str, str]
    home: Home | None
    host: Runtime | Literal["daemon"] | None


def checked(options: Options) -> Options:
    for name, value in options.items():
        if name == "output_type":
            raise LeviathError("output_type is fixed for an Agent: give it to Agent(...) or to leviath.run(...)")
        if name not in (valid := Options.__annotations__):
            raise LeviathError(f"there is no option '{name}'{did_you_mean(name, valid)}: use {', '.join(valid)}")
        if name in ("tools", "attach", "allow") and (isinstance(value, str) or not isinstance(value, Sequence)):
            raise LeviathError(f"{name} takes a list: write {name}=[...]")
    if not (isinstance(model := options.get("model"), str | None) or hasattr(model, "ask")):
        raise LeviathError(f"model is a name or a ScriptedModel, not {type(model).__name__}")
    if not isinstance(options.get("home"), Home | None):
        raise LeviathError("home takes a Home: write home=leviath.Home(directory)")
    if not ((callback := options.get("on_question")) is None or callable(callback)):
        raise LeviathError("on_question takes a function: to approve everything, write yolo=True")
    if not all(isinstance(it, str | os.PathLike) for it in (options.get("workdir", "."), *options.get("attach", ()))):
        raise LeviathError("workdir and attach take paths: give each as a string or a Path")
    if not all(map(callable, options.get("tools", ()))):
        raise LeviathError("tools takes functions: grant any other tool in a stage's available_tools")
    return options


def one_stage(instructions: str, tools: Sequence[Callable[..., object]]) -> dict[str, Any]:
    """The blueprint of an agent that is only its instructions and functions."""
    stage = {
        "system_prompt": instructions,
        "available_tools": [getattr(function, "__name__", "") for function in tools],
        "nudge": {"enabled": False},
    }
    regions = {
        "task": {"kind": "pinned", "budget": "30%", "volatility": "stable"},
        "conversation": {"kind": "sliding_window", "budget": "50%", "max_items": 1000},
    }
    return {"agent": {"name": "agent"}, "stages": {"main": stage}, "context": {"regions": regions}}


def text_of(source: Source) -> str | None:
    """The valid text of a blueprint that is not in a file."""
    if isinstance(source, Mapping):
        import tomlkit

        try:
            return _valid(tomlkit.dumps(source))
        except (TypeError, ValueError) as error:
            remedy = "use only dicts, lists, strings, numbers and booleans, and leave out what is None"
            raise LeviathError(f"the blueprint cannot be written as TOML ({error}): {remedy}") from None
    if not isinstance(source, str | os.PathLike):
        raise LeviathError(f"a blueprint is a name, a path, TOML text or a dict, not {type(source).__name__}")
    return _valid(source) if isinstance(source, str) and "\n" in source else None


@lru_cache(64)
def _valid(text: str) -> str:
    return parse(text, Path("the blueprint")).text


def request_of(source: Source, task: str, options: Options) -> SpawnRequest:
    cwd, model, text = os.getcwd(), options.get("model"), text_of(source)
    fields = {
        **{name: value for name, value in options.items() if name in SpawnRequest.__struct_fields__},
        "agent": "" if text or isinstance(source, Mapping) else os.fspath(source),
        "blueprint_text": text,
        "cwd": cwd,
        "task": task,
        "workdir": os.fspath(options.get("workdir", ".")),
        "model": model if isinstance(model, str) else None,
        "attachments": [convert(attachment(os.fspath(it), cwd), Attachment) for it in options.get("attach", ())],
        "unattended": options.get("on_question") is None,
    }
    try:
        return convert(fields, SpawnRequest)
    except ValueError as error:
        raise LeviathError(f"an argument has the wrong type: {error}") from None
