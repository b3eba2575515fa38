"""`lev timeline`: where a run's time went, read from the disk."""

from __future__ import annotations

import click
from msgspec import to_builtins

from leviath.cli import reach
from leviath.cli.output import TOKEN_COLUMNS, json_option, print_json, print_table, say
from leviath.runs.timeline import Call, StageTime, Timeline, timelines
from leviath.wording import dollars, duration


@click.command("timeline")
@click.argument("run_id", metavar="ID")
@click.option("--calls", is_flag=True, help="List every model call.")
@click.option("--tree", is_flag=True, help="Add the run's descendants.")
@json_option
def command(run_id: str, calls: bool, tree: bool, as_json: bool) -> None:
    """Show where a run's time went."""
    found = timelines(reach.history(run_id), run_id, tree)
    if as_json:
        print_json(to_builtins(found))
        return
    for timeline in found:
        if timeline is not found[0]:
            say("")
        _print(timeline, calls)


def _print(timeline: Timeline, calls: bool) -> None:
    say(f"{timeline.run_id} ({timeline.agent_name}, {timeline.status}, depth {timeline.depth})")
    say(", ".join(f"{name} {duration(secs)}" for name, secs in timeline.totals.items()) + "\n")
    print_table(("STAGE", "MODEL TIME", "CALLS", "OUTPUT", "LARGEST", "COST"), map(_stage, timeline.stages))
    if calls:
        say("")
        began = min((call.started_at for call in timeline.calls), default=0)
        header = ("AT", "TOOK", "STAGE", "ITER", "KIND", "MODEL", *TOKEN_COLUMNS, "COST")
        print_table(header, (_cells(call, began) for call in timeline.calls))
    for warning in timeline.warnings:
        say(f"warning: {warning}")


def _stage(stage: StageTime) -> tuple[object, ...]:
    tokens = f"{stage.output_tokens:,}", f"{stage.largest_reply:,}"
    return stage.name, duration(stage.secs), stage.calls, *tokens, dollars(stage.cost_usd)


def _cells(call: Call, began: int) -> tuple[object, ...]:
    times = map(duration, (call.started_at - began, call.ended_at - call.started_at))
    tokens = (f"{getattr(call, field):,}" for field in TOKEN_COLUMNS.values())
    return *times, call.stage, call.iteration, call.kind, call.model, *tokens, dollars(call.cost_usd)
