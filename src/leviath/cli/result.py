"""`lev result`: a run's answer and its artifacts, read from the disk."""

from __future__ import annotations

from pathlib import Path

import click
from msgspec import to_builtins

from leviath.cli import reach
from leviath.cli.output import json_option, mention_extras, print_answer, print_bytes, print_json, say
from leviath.cli.saving import open_in_viewer, save
from leviath.errors import LeviathError
from leviath.runs.records import FINISHED, Artifact, Output, Result


@click.command("result")
@click.argument("run_id", metavar="ID")
@click.option("--raw", is_flag=True, help="Print the answer and nothing about it.")
@click.option("--artifact", metavar="NAME", help="Print this artifact's bytes.")
@click.option("--out", metavar="DIR", help="Write the artifacts (or --artifact alone) into this directory.")
@click.option("--open", "to_open", metavar="NAME", help="Open this artifact in the desktop's viewer.")
@json_option
def command(run_id: str, raw: bool, artifact: str | None, out: str | None, to_open: str | None, as_json: bool) -> None:
    """Print a run's answer."""
    history = reach.history(run_id)
    output = _submitted(history.result(history.resolve(run_id)))
    if to_open is not None:
        chosen = _named(output, to_open)
        open_in_viewer(history.blob(chosen.sha256), chosen.name, chosen.mime_type)
    elif out is not None:
        Path(out).mkdir(parents=True, exist_ok=True)
        for chosen in output.artifacts if artifact is None else [_named(output, artifact)]:
            say(str(save(history.blob(chosen.sha256), chosen.name, Path(out))))
    elif artifact is not None:
        print_bytes(history.blob(_named(output, artifact).sha256))
    elif as_json:
        print_json(to_builtins(output))
    else:
        print_answer(output.content)
        if not raw:
            mention_extras(to_builtins(output))


def _submitted(result: Result) -> Output:
    if result.output:
        return result.output
    record = result.record
    if record.status not in FINISHED:
        raise LeviathError(f"{record.run_id} has no answer yet: wait for it with `lev watch {record.run_id}`")
    ending = f"{record.status}: {record.error}" if record.error else record.status
    raise LeviathError(
        f"{record.run_id} submitted no answer ({ending}); `lev watch {record.run_id}` shows what it said"
    )


def _named(output: Output, name: str) -> Artifact:
    by_name = {artifact.name: artifact for artifact in output.artifacts}
    if name not in by_name:
        raise LeviathError(f"the answer has no artifact '{name}'; it has: {', '.join(by_name) or 'none'}")
    return by_name[name]
