"""A blueprint's stages as boxes, top to bottom, with the routes between them drawn as arrows."""

from __future__ import annotations

import textwrap
from collections import defaultdict
from collections.abc import Iterator
from itertools import count

from rich.cells import cell_len

from leviath.blueprint.model import Blueprint, Edge, Stage
from leviath.safe_text import harmless

_WIDEST_BOX, _NARROWEST_BOX, _MOST_LANES = 76, 24, 12
_UP, _DOWN, _LEFT, _RIGHT = 1, 2, 4, 8
_STROKES = " │││─╯╮┤─╰╭├─┴┬┼"  # by the sum of the directions in which a stroke leaves its cell


def draw(blueprint: Blueprint, width: int) -> list[str]:
    """A route to the next box is an arrow between the two; any other normal route runs down the left margin."""
    order = _in_route_order(blueprint)
    contents = [list(_contents(blueprint, blueprint.stages[name])) for name in order]
    lanes = _lanes(order, contents, most=min(_MOST_LANES, (width - _NARROWEST_BOX - 1) // 2))
    margin = 2 * max(lanes.values()) + 3 if lanes else 0
    longest = max(cell_len(text) for rows in contents for text, _ in rows)
    inner = min(longest, min(width - margin, _WIDEST_BOX) - 4)

    lines: list[str] = []
    title_rows: dict[str, int] = {}
    exit_rows: dict[str | None, list[int]] = defaultdict(list)
    for name, following, rows in zip(order, [*order[1:], None], contents, strict=True):
        lines.append(f"┌{'─' * (inner + 2)}┐")
        title_rows[name] = len(lines)
        for text, target in rows:
            leaves = target in lanes and target != following
            if leaves:
                exit_rows[target].append(len(lines))
            for index, part in enumerate(_wrap(text, inner)):
                lines.append(f"{'┤' if leaves and not index else '│'} {part}{' ' * (inner - cell_len(part))} │")
        flows_on = following is not None and any(target == following for _, target in rows)
        lines += [f"└─┬{'─' * inner}┘", "  ▼"] if flows_on else [f"└{'─' * (inner + 2)}┘", ""]

    cells = [[0] * margin for _ in lines]
    for target, lane in sorted(lanes.items(), key=lambda item: item[1]):
        _stroke(cells, margin - 3 - 2 * lane, [title_rows[target], *exit_rows[target]])
    margins = ["".join(_STROKES[cell] for cell in row) for row in cells]
    for target in lanes:
        margins[title_rows[target]] = margins[title_rows[target]][:-1] + "▶"
    return [(left + line).rstrip() for left, line in zip(margins, lines, strict=True)][:-1]


def _stroke(cells: list[list[int]], column: int, rows: list[int]) -> None:
    """Joins these rows by a vertical line, and each of them to its box."""
    for row in range(min(rows), max(rows)):
        cells[row][column] |= _DOWN
        cells[row + 1][column] |= _UP
    for row in rows:
        cells[row][column] |= _RIGHT
        for crossed in range(column + 1, len(cells[row])):
            cells[row][crossed] = _LEFT | _RIGHT  # passes over the other lanes, so that it does not seem to join them


def _in_route_order(blueprint: Blueprint) -> list[str]:
    """File order from the entry on, with the stages that only trouble leads to last."""
    usual, waiting = set(), [blueprint.entry]
    while waiting:
        if (name := waiting.pop()) not in usual:
            usual.add(name)
            waiting += [target for _, target in _contents(blueprint, blueprint.stages[name]) if target]
    return sorted(blueprint.stages, key=lambda name: (name != blueprint.entry, name not in usual))


def _contents(blueprint: Blueprint, stage: Stage) -> Iterator[tuple[str, str | None]]:
    """The rows of a stage's box, each with the stage to which an arrow leads from it."""
    marks = ["entry"] if stage.name == blueprint.entry else []
    if stage.mode != "autonomous":
        marks.append(stage.mode)
    if stage.max_revisits is not None:
        marks.append(f"max_revisits {stage.max_revisits}")
    rows: list[tuple[str, str | None]] = [(f"{stage.name}  ({', '.join(marks)})" if marks else stage.name, None)]
    if workers := stage.worker_stage or stage.worker_agent or stage.worker_query:
        rows.append((f"⇉ {workers} (workers)", stage.worker_stage))
    if stage.merge_stage:
        rows.append((f"→ {stage.merge_stage} (merge)", stage.merge_stage))
    elif stage.transitions is None and (following := blueprint.stage_after(stage.name)):
        rows.append((f"→ {following}", following))
    elif stage.allow_complete or not any(edge.normal for edge in stage.edges):
        rows.append(("■ may end the run" if any(edge.normal for edge in stage.edges) else "■ ends the run", None))
    for edge in sorted(stage.edges, key=lambda edge: not edge.normal):
        rows.append((_label(edge), edge.target if edge.normal and edge.target != stage.name else None))
    return ((harmless(text).replace("\n", " ").replace("\t", " "), target) for text, target in rows)


def _label(edge: Edge) -> str:
    marks = [] if edge.gate is None else ["gate"]
    if edge.transform != "direct":
        marks.append(edge.transform)
    label = f"→ {edge.target}" if edge.normal else f"  on {edge.condition} → {edge.target}"
    return f"{label} ({', '.join(marks)})" if marks else label


def _lanes(order: list[str], contents: list[list[tuple[str, str | None]]], most: int) -> dict[str, int]:
    """One lane for all the arrows into a stage, short ones innermost. Those that find no room are left undrawn."""
    position = {name: index for index, name in enumerate(order)}
    spans: dict[str, tuple[int, int]] = {}
    for index, rows in enumerate(contents):
        for target in (target for _, target in rows if target and position[target] != index + 1):
            first, last = spans.get(target, (position[target], position[target]))
            spans[target] = min(first, index), max(last, index)
    taken: dict[int, int] = defaultdict(int)  # for each lane, a bit for each box that it passes
    lanes = {}
    for target, (first, last) in sorted(spans.items(), key=lambda item: item[1][1] - item[1][0]):
        boxes = (2 << last) - (1 << first)
        if (lane := next(lane for lane in count() if not taken[lane] & boxes)) < most:
            lanes[target] = lane
            taken[lane] |= boxes
    return lanes


def _wrap(text: str, width: int) -> list[str]:
    if cell_len(text) <= width:
        return [text]
    return textwrap.wrap(text, width if cell_len(text) <= len(text) else width // 2, subsequent_indent="    ")
