"""How commands print. Results go to stdout and all else to stderr, and no text can steer the terminal."""

from __future__ import annotations

import json
import sys
from collections.abc import Iterable, Sequence
from typing import Any

import click

from leviath.safe_text import harmless
from leviath.wording import one_line

TOKEN_COLUMNS = {
    "PROMPT": "prompt_tokens",
    "OUTPUT": "completion_tokens",
    "CACHE RD": "cached_tokens",
    "CACHE WR": "cache_write_tokens",
}

json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON document.")


def say(text: str) -> None:
    click.echo(harmless(text))


def note(text: str) -> None:
    click.echo(harmless(text), err=True)


def warn(text: str) -> None:
    note(f"warning: {text}")


def print_json(value: object) -> None:
    click.echo(json.dumps(value, indent=2))


def print_bytes(data: bytes) -> None:
    """Exactly these bytes, unless a terminal would obey them."""
    if sys.stdout.isatty():
        click.echo(harmless(data.decode(errors="replace")), nl=False)
    else:
        click.echo(data, nl=False)


def print_answer(text: str) -> None:
    print_bytes((text if text.endswith("\n") else text + "\n").encode())


def mention_extras(output: dict[str, Any]) -> None:
    """What an answer's text does not show."""
    if output["truncated"]:
        warn("the answer was too long, and was cut")
    for artifact in output.get("artifacts", ()):
        note(f"artifact: {artifact['name']} ({artifact['mime_type']}, {artifact['size']:,} bytes)")


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]], optional: Sequence[str] = ()) -> None:
    """One line a row, never wrapped, so that ids can be copied. An `optional` column is dropped if it is empty."""
    from rich.cells import cell_len

    cells = [header, *([one_line(str(cell)) for cell in row] for row in rows)]
    columns = [column for column in zip(*cells, strict=True) if column[0] not in optional or any(column[1:])]
    widths = [max(map(cell_len, column)) for column in columns]
    for row in zip(*columns, strict=True):
        padded = (cell + " " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True))
        click.echo("  ".join(padded).rstrip())
