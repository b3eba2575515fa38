"""A bug report: a zip of what it takes to find a fault, with the secrets taken out. Nothing is sent anywhere."""

from __future__ import annotations

import io
import os
import platform
from collections.abc import Iterator, Mapping
from contextlib import closing
from pathlib import Path
from typing import NamedTuple
from zipfile import ZIP_DEFLATED, ZipFile

import msgspec
import tomlkit

from leviath import __version__
from leviath.blueprint import bundle
from leviath.blueprint.locate import MANIFEST
from leviath.errors import LeviathError
from leviath.guard.environment import is_secret
from leviath.paths import Home
from leviath.runs.history import read_record
from leviath.safe_text import encodable
from leviath.setup.doctor import examine
from leviath.setup.secrets import Scrubber, masked
from leviath.store.opening import open_store
from leviath.tomlfile import TomlFile, read_text

LOG_BYTES = 1024 * 1024

Files = Iterator[tuple[str, bytes]]


class Topic(NamedTuple):
    about: str
    note: str = ""
    run: str | None = None  # an id, or a unique prefix
    agent: Path | None = None  # a directory
    blobs: bool = True


def zipped(topic: Topic, home: Home, environ: Mapping[str, str]) -> tuple[bytes, list[str]]:
    """The zip, and the names in it. It is made even if the config is broken."""
    scrub, packed = Scrubber(home, environ, [topic.agent / MANIFEST] if topic.agent else []), io.BytesIO()
    with ZipFile(packed, "w", ZIP_DEFLATED) as archive:
        for files in (_overview(topic, home, environ), _settings(home), _logs(home), _run(topic, home), _agent(topic)):
            for name, data in files:
                archive.writestr(name, scrub(data))
    return packed.getvalue(), archive.namelist()


def _json(value: object) -> bytes:
    return msgspec.json.format(msgspec.json.encode(value)) + b"\n"


def _overview(topic: Topic, home: Home, environ: Mapping[str, str]) -> Files:
    overview = {
        "about": topic.about,
        "note": encodable(topic.note),
        "version": __version__,
        "python": platform.python_version(),
        "system": platform.platform(),
        "variables_set": sorted(
            name for name in environ if is_secret(name) or name.upper().endswith(("_URL", "_PROXY"))
        ),
    }
    yield "report.json", _json(overview)
    yield "doctor.json", _json(list(examine(home, environ, offline=True)))


def _settings(home: Home) -> Files:
    """Each file is written afresh from its values, as a comment may hold an old key."""
    for path in filter(os.path.exists, (home.config_file, home.yolo_file, home.mime_types_file, home.policy_file)):
        try:
            text = tomlkit.dumps(masked(TomlFile(read_text(path)).data))
        except LeviathError as error:
            text = f"# Left out, because {error}\n"
        yield f"config/{path.name}", text.encode()


def _logs(home: Home) -> Files:
    for path in sorted([*home.root.glob("*.log"), *home.trial.glob("*.log")]):
        with path.open("rb") as file:
            if file.seek(max(0, path.stat().st_size - LOG_BYTES)):
                file.readline()  # half a secret would not be recognised
            yield f"logs/{path.relative_to(home.root)}", file.read()


def _run(topic: Topic, home: Home) -> Files:
    """The run and its descendants: their events, and their directories."""
    if topic.run is None:
        return
    with closing(open_store(home, topic.run)) as database:
        family = [database.resolve(topic.run)]
        for run_id in family:
            family += read_record(database.row(run_id).record).children
            yield f"runs/{run_id}/journal.jsonl", b"".join(database.lines(run_id))
            for path in sorted((home.runs / run_id).rglob("*")):
                name = path.relative_to(home.runs)
                if path.is_file() and not path.is_symlink() and (topic.blobs or name.parts[1] != "blobs"):
                    yield f"runs/{name}", path.read_bytes()


def _agent(topic: Topic) -> Files:
    if topic.agent:
        for name in bundle.contents(topic.agent, follow_links=True).files:
            yield f"agent/{name}", (topic.agent / name).read_bytes()
