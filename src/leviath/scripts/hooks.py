"""Stage hooks: a function named after the hook, which lets the run go on, changes something, or stops it."""

from typing import Any

from msgspec import Struct, ValidationError, convert

from leviath.errors import LeviathError
from leviath.scripts.script import Kind, Script, describe, evaluate, on_thread

_HOOK = Kind(operations=100_000)


class Allow(Struct, frozen=True):
    pass


class Modify(Struct, frozen=True):
    value: Any  # of the shape that the hook calls for


class Stop(Struct, frozen=True):
    reason: str  # names the hook


class Call(Struct, frozen=True):
    name: str
    arguments: dict[str, Any] = {}


Outcome = Allow | Modify | Stop


_REGION_TEXTS = dict[str, str], "a map from region name to text"
_TEXT = str, "a string"
_VALUES: dict[str, tuple[Any, str]] = {
    "on_stage_enter": _REGION_TEXTS,
    "before_inference": _REGION_TEXTS,
    "on_stage_exit": _REGION_TEXTS,
    "after_inference": _TEXT,
    "on_tool_call": (list[Call], "an array of #{name, arguments}"),
    "on_completion": _TEXT,
    "on_error": _TEXT,
}


async def run_hook(script: Script, hook: str, ctx: dict[str, Any]) -> Outcome:
    """Never raises: a script that fails, or answers in the wrong shape, stops the run."""
    try:
        result = await on_thread(lambda stop: evaluate(script, _HOOK, entry=hook, arguments=[ctx], cancelled=stop))
    except LeviathError as error:
        return Stop(f"{hook} hook failed: {error}")
    match result:
        case None | True | {"action": "allow"}:
            return Allow()
        case {"action": "modify", "value": value}:
            return _modify(hook, value)
        case {"action": "modify"}:
            return Stop(f"{hook} hook failed: the action 'modify' needs a `value`")
        case {"action": "cancel", "reason": str(reason)} if reason:
            return Stop(f"{hook} hook cancelled the run: {reason}")
        case False | {"action": "cancel"}:
            return Stop(f"{hook} hook cancelled the run: no reason given")
        case {"action": str(action)}:
            return Stop(f"{hook} hook failed: the action '{action}' is not supported: use allow, modify or cancel")
    return Stop(f"{hook} hook failed: it returned {describe(result)}: return (), a bool or a map with an `action`")


def _modify(hook: str, value: Any) -> Outcome:
    shape, wanted = _VALUES[hook]
    try:
        return Modify(convert(value, shape))
    except ValidationError:
        return Stop(f"{hook} hook failed: the `value` of 'modify' must be {wanted}")
