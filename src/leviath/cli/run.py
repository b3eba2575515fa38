"""`lev run`: hand a blueprint and a task to the daemon."""

from __future__ import annotations

import json
import os
import sys
from itertools import combinations
from typing import Any

import click

from leviath.cli import reach
from leviath.cli.flags import Split, split
from leviath.cli.output import json_option, note, print_json, say, warn
from leviath.cli.typed import Attachments, attach_option, edit, input_from, read, spend_cap, task_from, typed
from leviath.daemon.client import Connection
from leviath.errors import LeviathError
from leviath.setup.workdirs import too_wide

# Leviath 0.6 lacks these flags, so a blueprint may have an input of the same name, which then wins.
YIELDING_FLAGS = ("--wait", "--max-cost", "--queue")
EDITOR_TEMPLATE = "\n# Write the task above. Lines that start with # are dropped, and an empty task starts nothing.\n"


class RunCommand(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        options = [option for option in self.get_params(ctx) if isinstance(option, click.Option)]
        words = _as_the_blueprint_reads(args, options) or split(args, options)
        rest = super().parse_args(ctx, [*words.ours, *(["--", *words.paths] if words.paths else [])])
        ctx.params.update(inputs=words.inputs, yolo_profile=words.yolo_profile)
        return rest


def _as_the_blueprint_reads(args: list[str], options: list[click.Option]) -> Split | None:
    """The reading that cedes flags to the blueprint, if the blueprint that it names has just those inputs."""
    used = [flag for flag in YIELDING_FLAGS if any(word.partition("=")[0] == flag for word in args)]
    for ceded in (ceded for size in range(len(used), 0, -1) for ceded in combinations(used, size)):
        try:
            words = split(args, options, ceded)
            if len(words.paths) > 1 or {"-h", "--help"} & {*words.ours}:
                continue
            with reach.daemon_on_demand() as daemon:
                inputs = _describe(daemon, words.paths[0] if words.paths else ".")["inputs"]
        except (LeviathError, click.UsageError):
            continue  # if the other readings share the fault, the spawn reports it
        if all(flag[2:] in inputs for flag in ceded):
            return words
    return None


def _describe(daemon: Connection, path: str) -> Any:
    return daemon.call("describe", agent=path, cwd=os.getcwd())


@click.command("run", cls=RunCommand)
@click.argument("path", default=".")
@click.option("-t", "--task", metavar="TEXT|FILE", help="What to do. Without it, an editor opens.")
@click.option("--wait", is_flag=True, help="Follow the run, ask its questions here and print its answer.")
@click.option("-m", "--model", metavar="[PROVIDER/]MODEL", help="Use this model in every stage.")
@click.option("--workdir", default=".", metavar="DIR", help="Where tools work. Default: the current directory.")
@click.option("--queue", metavar="NAME", help="On a cluster: run it on the workers of this queue.")
@click.option("--yolo", is_flag=True, help="Run unattended. --yolo=PROFILE takes a profile from yolo.toml.")
@click.option("--allow", multiple=True, metavar="TOOL", help="Approve this tool beforehand. Repeatable.")
@click.option("--max-cost", type=float, metavar="USD", help="Pause once the run and its sub-agents have spent this.")
@click.option("--max-depth", type=click.IntRange(0), metavar="N", help="How deep sub-agents may nest.")
@click.option("--no-seed-commands", is_flag=True, help="Refuse seeds that run a command.")
@click.option("--count", default=1, metavar="N", help="Start this many separate runs.")
@click.option("--output-format", metavar="LABEL", help="The answer's format, such as json.")
@click.option("--output-instructions", metavar="TEXT", help="How the answer should be written.")
@click.option("--output-schema", metavar="JSON|@FILE", help="A JSON Schema that the answer must meet.")
@attach_option
@json_option
def command(path: str, task: str | None, wait: bool, count: int, as_json: bool, **options: Any) -> None:
    """Start a run and print its id.

    PATH is a blueprint's directory, its agent.leviath or an agent's name. Any other --NAME VALUE is one of the
    blueprint's inputs; @FILE as the value reads that file.
    """
    if count < 1:
        raise LeviathError("--count must be at least 1")
    if wait and count > 1:
        raise LeviathError("--wait follows one run: drop --count, or follow each with `lev watch`")
    request = _request(path, task, **options)
    _confirm_workdir(request["workdir"], request["yolo"])
    with reach.daemon_on_demand() as daemon:
        if unseen := [name for name in daemon.greeting["unset_keys"] if os.environ.get(name)]:
            warn(f"the daemon started without {', '.join(unseen)}: run `lev daemon restart` to pass it on")
        if task is None:
            request["task"] = _task_from_editor(_describe(daemon, path), request["inputs"], request["attachments"])
        started, warnings = _spawn(daemon, request, count, announce=not (wait or as_json))
    if wait:
        from leviath.cli.follow import follow

        note(f"spawned {started[0]['run_id']}")
        follow(started[0]["run_id"], as_json, warned=warnings)
    elif as_json:
        print_json(started if count > 1 else started[0])


def _request(
    path: str,
    task: str | None,
    *,
    inputs: dict[str, str],
    attachments: Attachments,
    workdir: str,
    max_cost: float | None,
    output_format: str | None,
    output_instructions: str | None,
    output_schema: str | None,
    **as_given: Any,
) -> dict[str, Any]:
    """A `SpawnRequest`, as JSON."""
    if (
        not os.path.isdir(workdir := os.path.expanduser(workdir)) and as_given["queue"] is None
    ):  # its workers may have it
        raise LeviathError(f"--workdir: {workdir} is not a directory; create it, or choose another")
    schema = None if output_schema is None else _schema(output_schema)
    output = {"format": output_format, "instructions": output_instructions, "schema": schema}
    return {
        "agent": path,
        "cwd": os.getcwd(),
        "task": task_from(task, attachments) if task else "",
        "inputs": {name: input_from(value, name, attachments) for name, value in inputs.items()},
        "attachments": attachments,
        "workdir": os.path.realpath(workdir),
        "max_cost_usd": spend_cap(max_cost),
        "output": output if any(value is not None for value in output.values()) else None,
        **as_given,
    }


def _schema(value: str) -> object:
    try:
        schema = json.loads(read(value[1:], "--output-schema") if value.startswith("@") else value)
        json.dumps(schema, allow_nan=False)  # `loads` takes NaN and Infinity, which JSON lacks
    except (ValueError, RecursionError) as error:
        raise LeviathError(f"--output-schema is not JSON ({error}): give a JSON Schema, or @FILE") from None
    if not isinstance(schema, dict):
        raise LeviathError('--output-schema must be a JSON object, such as {"type": "string"}')
    return schema


def _confirm_workdir(workdir: str, yolo: bool) -> None:
    if caution := too_wide(workdir, reach.home(), os.environ):
        warn(caution)
        if not yolo and sys.stdin.isatty() and not click.confirm("Run there anyway?", err=True):
            raise LeviathError("nothing was started")


def _task_from_editor(blueprint: dict[str, Any], inputs: dict[str, str], attachments: Attachments) -> str:
    if not blueprint["accepts_task"] or ((inputs or attachments) and not blueprint["task_required"]):
        return ""
    if inputs.keys() - blueprint["inputs"]:
        return ""  # the spawn will be refused, and whatever was written would be lost
    if not sys.stdin.isatty():
        raise LeviathError("this agent needs a task: give one with --task TEXT or --task FILE")
    task = "\n".join(line for line in edit(EDITOR_TEMPLATE).splitlines() if not line.startswith("#")).strip()
    if not task:
        raise LeviathError("the task is empty, so nothing was started")
    return typed(task, attachments)


def _spawn(daemon: Connection, request: dict[str, Any], count: int, announce: bool) -> tuple[list[Any], list[str]]:
    """The runs, and the warnings that they share, which have been printed."""
    started: list[dict[str, Any]] = []
    try:
        for run in daemon.spawn(request, count):
            warnings = run.pop("warnings")
            for warning in () if started else warnings:
                warn(warning)
            started.append(run)
            if announce:
                say(f"spawned {run['run_id']}")
    except (LeviathError, KeyboardInterrupt) as stop:
        if isinstance(stop, LeviathError) and not started:
            from leviath.config.load import hints

            for hint in hints(reach.home(), os.environ, str(stop)):
                warn(hint)
        for run in () if announce else started:
            note(f"spawned {run['run_id']}")
        raise
    return started, warnings
