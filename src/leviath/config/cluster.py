"""The `[cluster]` table alone. It says where runs are stored, so it is read even when the rest of the file is wrong."""

from __future__ import annotations

from importlib.util import find_spec

from leviath.config.model import Cluster
from leviath.errors import LeviathError, install_extra
from leviath.paths import Home
from leviath.tomlfile import MAX_BYTES, TomlFile, read_text
from leviath.tomlread import Report, convert


def cluster_of(home: Home) -> Cluster | None:
    path = home.config_file
    try:
        with path.open("rb") as file:
            text = file.read(MAX_BYTES)
    except OSError:
        return None
    if not any(line.lstrip(b"\xef\xbb\xbf[ \t\"'").startswith(b"cluster") for line in text.splitlines()):
        return None
    try:
        table = TomlFile(read_text(path)).data.get("cluster")
    except LeviathError as error:
        raise LeviathError(f"cannot load {path}: {error}") from None
    if table is None:
        return None
    report = Report()
    if (cluster := convert(table, Cluster, report, at=("cluster",))) is None or report.errors:
        raise LeviathError(f"cannot load {path}: {'; '.join(map(str, report.errors))}")
    require_extra()
    return cluster


def require_extra() -> None:
    if not (find_spec("temporalio") and find_spec("psycopg")):
        raise LeviathError(f"a cluster needs the `cluster` extra: {install_extra('cluster')}")
