"""What a person is shown of a call that waits for their approval."""

from difflib import unified_diff
from itertools import islice
from typing import Any

from msgspec import json

from leviath.context.tokens import opening
from leviath.guard import names
from leviath.guard.workspace import regular_file

_MAX_COMPARED_BYTES = 256 * 1024
_MAX_COMPARED_LINES = 2000
_MAX_DIFF_LINES = 200
_MAX_SUMMARY = 300


def summary(tool: str, arguments: Any) -> str:
    """A shell line is never shortened, since its end may be what matters."""
    if tool == names.SHELL:
        return str(arguments.command)
    text: str = arguments.path if tool in names.MODIFYING else json.encode(arguments).decode()
    return opening(text, _MAX_SUMMARY)


def body(tool: str, arguments: Any, path: str) -> str | None:
    """What the call would write, if its arguments tell."""
    if tool in names.INSTALLING:
        return str(arguments.source)
    return _diff(tool, arguments, path) if tool in names.MODIFYING else None


def _diff(tool: str, arguments: Any, path: str) -> str:
    """What a write or an edit would do to the file at the real `path`, as a unified diff."""
    old = _start_of(path)
    if tool == names.WRITE_FILE:
        new = old + arguments.content if arguments.append else arguments.content
    elif arguments.old_str and old.count(arguments.old_str) == 1:
        new = old.replace(arguments.old_str, arguments.new_str)
    else:
        old, new = arguments.old_str, arguments.new_str
    before, after = old.splitlines(), new.splitlines()
    if max(len(before), len(after)) > _MAX_COMPARED_LINES:  # comparing takes quadratic time, so show only the call
        edit = tool == names.EDIT_FILE
        before = arguments.old_str.splitlines() if edit else [] if arguments.append else before
        after = (arguments.new_str if edit else arguments.content).splitlines()
    before, after = before[:_MAX_COMPARED_LINES], after[:_MAX_COMPARED_LINES]
    changes = unified_diff(before, after, f"a/{arguments.path}", f"b/{arguments.path}", lineterm="")
    lines = list(islice(changes, _MAX_DIFF_LINES + 1))
    if len(lines) > _MAX_DIFF_LINES or _MAX_COMPARED_LINES in (len(before), len(after)):
        lines[_MAX_DIFF_LINES:] = ["[truncated] There may be more changes than are shown."]
    return "\n".join(lines)


def _start_of(path: str) -> str:
    try:
        with regular_file(path) as file:
            return file.read(_MAX_COMPARED_BYTES).decode(errors="replace")
    except OSError:
        return ""
