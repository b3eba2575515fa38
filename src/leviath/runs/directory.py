"""The run directory: files for people and scripts, which follow the journal and are never read back."""

from __future__ import annotations

import logging
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import chain

from msgspec import Raw, Struct, json, structs

from leviath.mime.parts import Part
from leviath.runs import events as e
from leviath.runs import taint, views
from leviath.runs.narration import Narrator, logged
from leviath.runs.state import State
from leviath.safe_text import harmless
from leviath.store.database import Database

log = logging.getLogger("leviath")


class Mark(Struct, frozen=True):
    """How far one run's directory has got."""

    exists: bool
    length: int = 0  # the events that its files reflect; with 0, all is written afresh
    position: int = 0  # the last row of the journal in its logs
    stage: str = ""  # the stage at that row
    context: object = None  # where the run was at rest when context.json was written
    output: object = None  # the answer in final_output
    parts: int = 0  # how many of the run's stored parts
    gated: int = 0  # decisions of the taint gate
    rows: dict[object, Raw] = {}  # of stages.json, but for the current stage's


class Export(Struct, frozen=True):
    folder: str
    before: Mark
    after: Mark
    files: dict[str, bytes]  # in the order of writing
    logs: dict[str, bytes] = {}
    blobs: Iterable[tuple[str, bytes]] = ()  # read one at a time, as they are written


def files_of(state: State, record: bytes, before: Mark, runs: str, stored: Database) -> Export:
    """All that has changed but the logs. `runs` is the folder of all run directories."""
    files = {}
    if not before.length:
        files["blueprint.leviath"] = state.plan.sources.text.encode()
    if state.output and state.output is not before.output:
        files["final_output"] = state.output.content.encode()
    context = before.context
    if not state.can_step:
        context = (state.iterations, state.visits, state.batch is None, state.finish is None)
    if context != before.context:
        files["context.json"] = json.encode(state.window.snapshot(entries=True))
    gated = sum(map(len, state.gate_decisions.values()))
    if gated != before.gated:
        files |= taint.audit_files(state)
    rows = _stage_rows(state, before.rows)
    files["stages.json"] = json.encode([*rows.values()])
    del rows[None]
    files["meta.json"] = json.format(record, indent=1)
    after = Mark(
        True,
        state.length,
        context=context,
        output=state.output,
        gated=gated,
        parts=len(state.stored),
        rows=rows,
    )
    folder, new = f"{runs}/{state.id}", state.stored[before.parts :]
    return Export(folder, before, after, files, blobs=_blobs(stored, folder, new) if new else ())


def _stage_rows(state: State, known: dict[object, Raw]) -> dict[object, Raw]:
    """Each under all that it depends on, so that it is encoded once. The current stage's is under None."""
    rows, current, is_live = dict[object, Raw](), state.stage.name, state.finish is None
    for index, name in enumerate(state.plan.stages):
        ledger = state.stages.get(name)
        key = None if name == current else (name, ledger.visit_count if ledger else 0, is_live)
        rows[key] = known.get(key) or Raw(json.encode(views.stage(state, name, index)))
    return rows


def with_logs(state: State, export: Export, stored: Database) -> Export:
    position, narrator = export.before.position, Narrator(state.id, export.before.stage)
    said: defaultdict[tuple[str, str], list[str]] = defaultdict(list)
    for position, lines in stored.rows(state.id, export.before.position):  # noqa: B007
        for line in chain.from_iterable(map(narrator.lines, e.decode([lines]))):
            name, entry = logged(line)
            said[line.stage, name].append(entry)
    stages = state.plan.stages
    logs = {f"stages/{stages[s].index}/{log}.log": harmless("".join(text)).encode() for (s, log), text in said.items()}
    after = structs.replace(export.after, position=position, stage=narrator.stage)
    return structs.replace(export, after=after, logs=logs)


def only_record(folder: str, record: bytes, exists: bool) -> Export:
    return Export(folder, Mark(exists), Mark(True), {"meta.json": json.format(record, indent=1)})


def _blobs(database: Database, folder: str, parts: list[Part]) -> Iterator[tuple[str, bytes]]:
    with closing(database.again()) as stored:
        for part in parts:
            if not os.path.exists(f"{folder}/blobs/{part.sha256}"):
                yield f"blobs/{part.sha256}", stored.blob(part.sha256)


def write_all(exports: list[Export]) -> list[bool]:
    """Whether each was written."""
    done = []
    for export in exports:
        try:
            _write(export)
            done.append(True)
        except OSError as error:
            log.warning("cannot write %s: %s", export.folder, error)
            done.append(False)
    return done


def _write(export: Export) -> None:
    if not export.before.exists:
        os.makedirs(os.path.dirname(export.folder), 0o700, exist_ok=True)
        os.makedirs(export.folder, 0o700, exist_ok=True)
    elif not os.path.isdir(export.folder):
        return  # somebody deleted it, and it stays deleted
    for name, data in export.logs.items():
        _put(f"{export.folder}/{name}", data, os.O_APPEND if export.before.length else os.O_TRUNC)
    for name, data in chain(export.blobs, export.files.items()):
        path = f"{export.folder}/{name}"
        _put(f"{path}.new", data, os.O_TRUNC)
        os.replace(f"{path}.new", path)


def _put(path: str, data: bytes, flags: int) -> None:
    flags |= os.O_WRONLY | os.O_CREAT
    try:
        descriptor = os.open(path, flags, 0o600)
    except FileNotFoundError:
        os.makedirs(os.path.dirname(os.path.dirname(path)), 0o700, exist_ok=True)  # only the last gets the mode
        os.mkdir(os.path.dirname(path), 0o700)
        descriptor = os.open(path, flags, 0o600)
    try:
        rest = memoryview(data)
        while rest:
            rest = rest[os.write(descriptor, rest) :]
    finally:
        os.close(descriptor)
