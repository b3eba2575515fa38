"""Which sandbox a stage's commands get, and what of this machine shows inside it."""

import os
from collections.abc import Iterable
from typing import Literal, NamedTuple

from msgspec.structs import replace

from leviath.guard.workspace import Workspace
from leviath.paths import within
from leviath.settings import Sandbox

HOST = Sandbox()
_STRENGTH = ("none", "namespace", "container")
_NEVER_MOUNTED = ("/proc", "/sys", "/dev", "/etc", "/boot", "/run", "/var/run")

Access = Literal["rw", "ro", "hidden"]


class Mount(NamedTuple):
    path: str
    access: Access


class Confinement(NamedTuple):
    """The sandbox of one stage. Its mounts are real paths, each ending in `:ro` or `:rw`."""

    sandbox: Sandbox = HOST
    fallback: Sandbox = HOST  # what `on_unavailable = "warn"` settles for
    foreign_image: str | None = None  # an image that the blueprint chose: its `ls` could be any program
    warnings: tuple[str, ...] = ()


def confine(
    config: Sandbox, parent: Sandbox, agent: Sandbox, stage: Sandbox, root: str, *, runs_anything: bool
) -> Confinement:
    """No table weakens another. With `runs_anything`, the user lets every shell line run unasked."""
    tables = [table for table in (config, parent, stage, agent) if table.kind != "none"]
    if not tables:
        return Confinement()
    mounts, warnings = _common_mounts(tables, root)
    deciding = tables if config.kind == "none" else [config]
    sandbox = Sandbox(
        kind=max((table.kind for table in tables), key=_STRENGTH.index),
        image=next((table.image for table in tables if table.image), None),
        engine=config.engine,
        network=all(table.network for table in tables),
        mounts=mounts,
        on_unavailable="warn" if all(table.on_unavailable == "warn" for table in deciding) else "error",
    )
    has_fallback = sandbox.kind == "container" and any(table.kind == "namespace" for table in tables)
    is_foreign = sandbox.kind == "container" and sandbox.image != config.image and not runs_anything
    fallback = replace(sandbox, kind="namespace") if has_fallback else HOST
    return Confinement(sandbox, fallback, sandbox.image if is_foreign else None, warnings)


def _parsed(written: str) -> Mount:
    return Mount(written[:-3], "ro") if written.endswith(":ro") else Mount(written.removesuffix(":rw"), "rw")


def _common_mounts(tables: list[Sandbox], root: str) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The mounts that every table lists, read-only if any says so, and a warning for each other one."""
    listings: list[set[Mount]] = []
    warnings = []
    for table in tables:
        listings.append(set())
        for path, access in map(_parsed, table.mounts):
            if fault := _mount_fault(path, root):
                warnings.append(f"the sandbox mount '{path}' is left out: {fault}")
            else:
                listings[-1].add(Mount(os.path.realpath(path), access))
    mounts, listed = [], set[Mount]().union(*listings)
    for path in sorted({mount.path for mount in listed}):
        if all((path, "rw") in listing or (path, "ro") in listing for listing in listings):
            mounts.append(f"{path}:{'ro' if (path, 'ro') in listed else 'rw'}")
        elif any(mount.path == path for mount in listings[-1]):
            warnings.append(f"the sandbox mount '{path}' is left out: every sandbox table that applies must list it")
    return tuple(mounts), tuple(warnings)


def _mount_fault(path: str, root: str) -> str | None:
    if not os.path.isabs(path) or ".." in path.split("/") or "\0" in path:
        return "it must be an absolute path without '..'"
    real = os.path.realpath(path)
    if real == "/" or any(within(each, place) for each in (path, real) for place in _NEVER_MOUNTED):
        return "it belongs to the system"
    if within(os.path.normpath(path), root) and not within(real, root):
        return "it is a link that leads out of the workdir"
    if ":" in real:
        return "only :ro or :rw may follow the path"
    return None if os.path.exists(real) else "it does not exist"


def layout(
    sandbox: Sandbox, workspace: Workspace, readable: Iterable[str] = (), secret: Iterable[str] = ()
) -> list[Mount]:
    """What to mount, outermost first. The data root and `secret` are hidden wherever they would show."""
    root = workspace.root
    hidden = [path for path in (*workspace.data_paths, *secret) if not within(root, path) and os.path.exists(path)]
    access: dict[str, Access] = {p: "ro" for p in readable if not workspace.contains(p) and os.path.exists(p)}
    access |= dict(mount for mount in map(_parsed, sandbox.mounts) if not any(within(mount.path, h) for h in hidden))
    access.setdefault(root, "rw")
    guarded: dict[str, Access] = dict.fromkeys(filter(os.path.exists, workspace.locked_paths), "ro")
    guarded.update((path, "hidden") for path in hidden)
    for path in sorted(guarded, key=len):
        outer = max((place for place in access if within(path, place)), key=len, default=None)
        if outer is None or access[outer] in ("hidden", guarded[path]):
            continue
        access[path] = guarded[path]
        # A mount point cannot be renamed, so no command can move a guarded path out from under its cover.
        while access[outer] == "rw" and len(path := os.path.dirname(path)) > len(outer):
            access[path] = "rw"
    return [Mount(path, access[path]) for path in sorted(access, key=len)]
