"""`lev blobs`: the files that a run has stored, read from the disk."""

from __future__ import annotations

import os
from pathlib import Path

import click
from msgspec import to_builtins

from leviath.cli import reach
from leviath.cli.output import json_option, print_bytes, print_json, print_table, say
from leviath.cli.saving import open_in_viewer, save
from leviath.runs.blobs import Blob, blobs, find


@click.command("blobs")
@click.argument("run_id", metavar="ID")
@click.argument("reference", metavar="[PART]", required=False)
@click.option("--out", metavar="PATH", help="Write PART to this file, or into this directory.")
@click.option("--open", "to_open", is_flag=True, help="Open PART in the desktop's viewer.")
@json_option
def command(run_id: str, reference: str | None, out: str | None, to_open: bool, as_json: bool) -> None:
    """List a run's stored files, or print one.

    PART is a file's name, or 6 or more characters of its hash.
    """
    if reference is None and (out is not None or to_open):
        raise click.UsageError("--out and --open need a PART")
    history = reach.history(run_id)
    state = history.state(run_id)
    if reference is None:
        _list(blobs(state), as_json)
        return
    part = find(state, reference)
    if as_json and out is None and not to_open:
        print_json(to_builtins(next(blob for blob in blobs(state) if blob.sha256 == part.sha256)))
        return
    data, name = history.blob(part.sha256), part.name or part.sha256
    if to_open:
        open_in_viewer(data, name, part.mime_type)
    elif out is None:
        print_bytes(data)
    elif os.path.isdir(out) or out.endswith(os.sep):
        say(str(save(data, name, Path(out))))
    else:
        Path(out).write_bytes(data)
        say(out)


def _list(found: list[Blob], as_json: bool) -> None:
    rows = ((b.sha256[:12], b.name, b.mime_type, f"{b.size:,}", f"{b.tokens:,}", ", ".join(b.regions)) for b in found)
    if as_json:
        print_json(to_builtins(found))
    elif found:
        print_table(("SHA256", "NAME", "TYPE", "BYTES", "TOKENS", "REGIONS"), rows)
    else:
        say("no stored files")
