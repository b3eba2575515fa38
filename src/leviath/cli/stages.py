"""`lev stages`: what each stage of a run used, read from the disk."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import click
from msgspec import to_builtins

from leviath.cli import reach
from leviath.cli.output import TOKEN_COLUMNS, json_option, print_json, print_table
from leviath.runs.records import StageRecord, Totals, total_cost
from leviath.wording import dollars

HEADER = ("STAGE", "STATUS", *TOKEN_COLUMNS, "COST")


@click.command("stages")
@click.argument("run_id", metavar="ID")
@click.option("--regions", is_flag=True, help="Add the most tokens that each region held.")
@click.option("--visits", is_flag=True, help="Add a row for each visit.")
@json_option
def command(run_id: str, regions: bool, visits: bool, as_json: bool) -> None:
    """Show the tokens and cost of each stage."""
    history = reach.history(run_id)
    stages = history.stages(history.resolve(run_id))
    if as_json:
        print_json(to_builtins(stages))
    else:
        rows = [row for stage in stages for row in _rows(stage, regions, visits)]
        print_table(HEADER, [*rows, ("TOTAL", "", *_spend(stages))])


def _rows(stage: StageRecord, regions: bool, visits: bool) -> Iterator[tuple[str, ...]]:
    yield stage.name, stage.status, *_spend([stage])
    for number, visit in enumerate(stage.visits if visits else (), 1):
        yield f"  visit {number}", "", *_spend([visit])
    for name, tokens in stage.region_tokens.items() if regions else ():
        yield f"  region {name}", "peak", f"{tokens:,}", "", "", "", ""


def _spend(parts: Sequence[Totals]) -> list[str]:
    exact = all(part.cost_is_exact or not part.cost_usd for part in parts)
    return [
        *(f"{sum(getattr(part, kind) for part in parts):,}" for kind in TOKEN_COLUMNS.values()),
        dollars(total_cost(parts), exact),
    ]
