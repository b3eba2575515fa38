"""What the detail view says of a run's state, as rows for a pager."""

from __future__ import annotations

from collections.abc import Iterator

from msgspec import json

from leviath.blueprint.drawing import draw
from leviath.context.snapshot import Snapshot
from leviath.dash.looks import BLUE, BRIGHT, CYAN, FAINT, GREEN, HEADING, RED, YELLOW, amount, bar, text
from leviath.dash.pager import Row
from leviath.runs.state import State
from leviath.wording import one_line


def context(memory: Snapshot) -> Iterator[Row]:
    width = max((len(region.name) for region in memory.regions), default=0)
    for region in memory.regions:
        name = (f"{one_line(region.name):{width}}  ", FAINT if region.hidden else BRIGHT)
        fill = f"  {amount(region.current_tokens):>6} / {amount(region.max_tokens):7}"
        kind = (f" {region.kind}{', hidden' * region.hidden}", FAINT)
        yield text(name, *bar(region.current_tokens, region.max_tokens, 24), fill, kind)
    for region in memory.regions:
        if region.entries:
            yield f"\n▌ {region.name}", HEADING
        for entry in region.entries or ():
            if entry.key:
                yield f"[{entry.key}]", CYAN
            if said := entry.text:
                yield said.rstrip(), FAINT if entry.kind["type"] == "ToolResult" else ""
            for call in entry.kind.get("tool_calls", ()):
                yield f"→ {call['name']} {json.encode(call['arguments']).decode()}", BLUE


def answer(state: State) -> Iterator[Row]:
    if state.finish and state.finish.error:
        yield state.finish.error, RED
    elif state.output:
        yield state.output.content, BRIGHT
        for it in state.output.artifacts:
            yield f"◇ {it.path or it.name} ({it.mime_type}, {it.size:,} bytes)", CYAN
    elif state.finish and state.last_reply:
        yield state.last_reply, BRIGHT


def graph(state: State, width: int) -> Iterator[Row]:
    """The boxes of the stages that were entered are lit."""
    style, box = FAINT, []
    for line in draw(state.plan.blueprint, width):
        box.append(line)
        if len(box) > 1 and "┌" in box[-2]:
            name = line[box[-2].index("┌") + 2 : -1].split("  (")[0].strip()
            is_current = name == state.stage.name and not state.finish
            style = f"bold {YELLOW}" if is_current else GREEN if name in state.stages else FAINT
        if "└" in line:
            yield from (text((row, style)) for row in box)
            box = []
