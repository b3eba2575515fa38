"""`lev context`: what a run's regions held and what its model was sent, read from the disk."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from typing import Any, TypeVar

import click
from msgspec import to_builtins

from leviath.cli import reach
from leviath.cli.output import json_option, print_json, print_table, say
from leviath.context.snapshot import RegionView
from leviath.runs.points import Base, Point, history_of, point_at
from leviath.wording import dollars

T = TypeVar("T")
LATEST_SHOWN = 15


@click.command("context")
@click.argument("run_id", metavar="ID")
@click.option("--turn", type=click.IntRange(1), metavar="N", help="As of this turn's request. Default: now.")
@click.option("--full", is_flag=True, help="Show every entry's text, every base and every loss.")
@click.option("--sent", is_flag=True, help="Show the prompt: its tools, system text and messages.")
@json_option
def command(run_id: str, turn: int | None, full: bool, sent: bool, as_json: bool) -> None:
    """Show a run's regions, prompt and use of the cache."""
    history = reach.history(run_id)
    if as_json and turn is None and not sent:
        print_json(to_builtins(history_of(history, run_id)))
    elif as_json:
        print_json(to_builtins([point_at(history, run_id, turn, sent)]))
    else:
        _print(point_at(history, run_id, turn, sent), full)


def _print(point: Point, full: bool) -> None:
    context, usage = point.context, point.usage
    when = f"at turn {point.turn}" if usage else f"after {point.turn} turns"
    say(f"{point.meta.run_id} {when}, in stage {context.stage_name}")
    say(f"regions hold {context.total_tokens:,} of {context.max_tokens:,} tokens")
    spend = usage or point.meta
    say(
        f"{'this request' if usage else 'all requests'}: {spend.cached_tokens:,} tokens read from cache, "
        f"{spend.cache_write_tokens:,} written to it, {spend.prompt_tokens:,} plain, {spend.completion_tokens:,} out; "
        f"{dollars(spend.cost_usd, spend.cost_is_exact)}\n"
    )
    print_table(("REGION", "KIND", "ENTRIES", "TOKENS", "SIZE", "NOTE"), map(_region, context.regions), ["NOTE"])
    if total := sum(point.spent_usd.values()):
        say("")
        causes = sorted(point.spent_usd.items(), key=lambda item: -item[1])
        rows = ((cause, dollars(cost), f"{cost / total:.0%}") for cause, cost in causes if cost)
        print_table(("SPENT SO FAR ON", "COST", "SHARE"), rows)
    if bases := _latest("New bases", point.bases, full):
        header = ("TURN", "STAGE", "CACHED", "UNCACHED", "STALE DROPPED", "INPUT COST", "WHY")
        print_table(header, map(_base, bases))
    for loss in _latest("Cut, evicted or summarized", point.losses, full):
        say(f"before turn {loss.turn}: {loss.text}")
    for region in context.regions if full else ():
        for entry in region.entries or ():
            say(f"\n--- {region.name}{f' [{entry.key}]' if entry.key else ''}: {entry.tokens:,} tokens")
            say(_with_calls(entry.text, entry.kind.get("tool_calls", ())))
    for label, text in _prompt(point.sent) if point.sent else ():
        say(f"\n=== {label}\n{text}")


def _latest(title: str, items: Sequence[T], full: bool) -> Sequence[T]:
    """Prints a heading for the items, and returns those to show under it."""
    shown = items if full else items[-LATEST_SHOWN:]
    if len(shown) < len(items):
        title += f" (the last {len(shown)} of {len(items)}; --full shows all)"
    if shown:
        say(f"\n{title}")
    return shown


def _region(region: RegionView) -> tuple[object, ...]:
    sizes = f"{region.current_tokens:,}", f"{region.max_tokens:,}"
    return region.name, region.kind, len(region.entries or ()), *sizes, "hidden" if region.hidden else ""


def _base(base: Base) -> tuple[object, ...]:
    if usage := base.usage:
        tokens = f"{usage.cached_tokens:,}", f"{usage.input_tokens - usage.cached_tokens:,}"
    else:
        tokens = "-", f"~{base.tokens:,}"
    cost = dollars(base.input_cost_usd) if usage else "-"
    return base.turn, base.stage, *tokens, f"{base.stale_tokens:,}", cost, base.reason


def _with_calls(text: str, calls: Sequence[dict[str, Any]]) -> str:
    made = (f"-> {call['name']} {json.dumps(call['arguments'], ensure_ascii=False)}" for call in calls)
    return "\n".join(filter(None, [text, *made]))


def _prompt(sent: dict[str, Any]) -> Iterator[tuple[str, str]]:
    yield "tools", ", ".join(tool["name"] for tool in sent["tools"]) or "none"
    for block in sent["system"]:
        yield "system", block
    for message in sent["messages"]:
        if message["role"] == "tool":
            yield from ((f"result of {result['name']}", result["text"]) for result in message["results"])
        else:
            yield message["role"], _with_calls(message.get("text", ""), message.get("calls", ()))
