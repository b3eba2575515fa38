"""`lev diff`: two runs side by side."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import closing
from difflib import unified_diff
from typing import TYPE_CHECKING, Any

import click

from leviath.cli import reach
from leviath.cli.output import TOKEN_COLUMNS, json_option, print_json, print_table, say
from leviath.wording import dollars, duration

if TYPE_CHECKING:
    from leviath.runs.history import History

_COUNTS = ("tool_calls", *TOKEN_COLUMNS.values())
_ROWS: dict[str, Callable[[Any], str]] = {
    "status": str,
    "models": ", ".join,
    "route": " > ".join,
    **dict.fromkeys(("sub_agents", "turns", *_COUNTS), "{:,}".format),
    "cost_usd": dollars,
    "active_secs": duration,
}
_LABELS = {"cost_usd": "cost", "active_secs": "time"}


@click.command("diff")
@click.argument("first", metavar="A")
@click.argument("second", metavar="B")
@json_option
def command(first: str, second: str, as_json: bool) -> None:
    """Compare two runs: route, tokens, cost, time and answers. The figures include their sub-agents'."""
    with closing(reach.history(first)) as one, closing(reach.history(second)) as other:
        a, b = _side(one, first), _side(other, second)
    if as_json:
        print_json({"a": a, "b": b})
        return
    rows = [(_LABELS.get(key, key.replace("_", " ")), shown(a[key]), shown(b[key])) for key, shown in _ROWS.items()]
    print_table(("", "", a["run_id"], b["run_id"]), [("" if row[1] == row[2] else "*", *row) for row in rows])
    if a["answer"] == b["answer"]:
        say(f"\nThe answers are the same:\n{a['answer']}")
        return
    lines = unified_diff(a["answer"].splitlines(), b["answer"].splitlines(), a["run_id"], b["run_id"], lineterm="")
    say("\n".join(["\nThe answers differ:", *lines]))


def _side(history: History, run_id: str) -> dict[str, Any]:
    from leviath.runs.events import StageEntered
    from leviath.runs.records import total_cost

    result = history.result(run_id)
    record, tree = result.record, [result.record]
    for member in tree:
        tree += map(history.record, member.children)
    return {
        "run_id": record.run_id,
        "status": record.status,
        "models": [f"{name.provider}/{name.model}" for name in record.stage_models],
        "route": [event.stage for event in history.events(run_id) if isinstance(event, StageEntered)],
        "sub_agents": len(tree) - 1,
        "turns": sum(member.iteration for member in tree),
        **{key: sum(getattr(member, key) for member in tree) for key in _COUNTS},
        "cost_usd": total_cost(tree),
        "active_secs": record.active.secs(record.updated_at),
        "answer": result.text,
    }
