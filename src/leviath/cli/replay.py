"""`lev replay`: drive a run again from its journal, and perhaps keep it as a test."""

from __future__ import annotations

import asyncio
import os
from contextlib import closing
from pathlib import Path

import click

from leviath.cli import reach
from leviath.cli.output import json_option, note, print_json, say, warn
from leviath.errors import LeviathError
from leviath.wording import counted


@click.command("replay")
@click.argument("run_id", metavar="ID")
@click.option("--blueprint", metavar="PATH", help="Use this edited blueprint, and show where it first differs.")
@click.option(
    "--save-test",
    is_flag=False,
    flag_value="",
    metavar="[FILE]",
    help="Write the run as an offline case. Default: in the blueprint's tests/.",
)
@json_option
def command(run_id: str, blueprint: str | None, save_test: str | None, as_json: bool) -> None:
    """Drive a run again from its journal, calling no model and running no tool. Exits 1 if it differs."""
    from msgspec import to_builtins

    from leviath.testing.replay import replay

    edited = reach.blueprint(blueprint) if blueprint else None
    replayed = asyncio.run(replay(reach.home(), run_id, edited))
    run_id, found = next(iter(replayed.events)), replayed.difference
    saved = None if save_test is None else _save(run_id, save_test, edited)
    if as_json:
        counts = {"runs": len(replayed.events), "turns": replayed.turns}
        print_json({"run_id": run_id, **counts, "difference": to_builtins(found), "saved_test": saved})
    elif found:
        where = f"turn {found.turn}, stage '{found.stage}'"
        if found.run_id != run_id:
            where += f", sub-agent {found.run_id}"
        say("\n".join([f"first difference: {found.what}, at {where} (- recorded, + replayed)", *found.lines]))
    else:
        runs = f" in {len(replayed.events)} runs" if len(replayed.events) > 1 else ""
        say(f"{run_id} replays the same: {counted(replayed.turns, 'turn')}{runs}")
    if found:
        raise SystemExit(1)


def _save(run_id: str, named: str, edited: Path | None) -> str:
    from leviath.blueprint.load import load
    from leviath.blueprint.locate import BUNDLED
    from leviath.testing.recording import as_toml, case_of
    from leviath.testing.suite import Suite

    with closing(reach.history(run_id)) as history:
        case, blueprint = case_of(history, run_id), edited or Path(history.record(run_id).agent_path)
    if not named and (blueprint.is_relative_to(BUNDLED) or not blueprint.is_file()):
        raise LeviathError(f"{blueprint} is bundled or gone, so it takes no test: name a file, as --save-test FILE")
    path, text = Path(named or blueprint.with_name("tests")), as_toml(case)
    if not named or path.is_dir():
        path /= f"{run_id}.toml"
    if os.path.lexists(path):
        raise LeviathError(f"{path} already exists: delete it, or name another file, as --save-test FILE")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8", newline="")
    note(f"saved {path}; it holds all that the tools returned, so read it before you share it")
    try:
        suite = Suite(load(blueprint), reach.home(), os.environ, reach.agent_directories())
        problems = asyncio.run(suite.problems(case))
    except LeviathError as error:
        problems = [str(error)]
    for problem in problems:
        warn(f"the case does not pass as it stands: {problem}")
    return str(path)
