"""Between files and stored parts."""

import asyncio
import os
from typing import Annotated

from msgspec import Struct

from leviath.errors import LeviathError
from leviath.mime.parts import Part
from leviath.tomlkeys import doc
from leviath.tools.outcome import Outcome
from leviath.tools.scene import Scene, Shelf
from leviath.tools.writing import save_bytes

_LISTED = 50


class ContextExport(Struct, frozen=True):
    """Write a file that is stored in the context into the workdir."""

    name: Annotated[str, doc("Its file name, or the start of its sha256")]
    path: Annotated[str | None, doc("Default: its file name")] = None


async def context_export(call: ContextExport, scene: Scene) -> Outcome:
    if scene.shelf is None:
        raise LeviathError("a seed has no stored parts")
    part = named(scene.shelf, call.name)
    return await write_out(part, call.path or file_name(part), scene)


def named(shelf: Shelf, reference: str) -> Part:
    """The newest part with that name or hash prefix."""
    parts = shelf.parts()
    if part := next((part for part in reversed(parts) if part.answers_to(reference)), None):
        return part
    held = ", ".join(f"{part.name} ({part.sha256[:8]})" for part in parts[-_LISTED:]) or "none"
    raise LeviathError(f"there is no stored part '{reference}'. The parts held: {held}")


def file_name(part: Part) -> str:
    return os.path.basename(part.name or "") or part.sha256


async def write_out(part: Part, path: str, scene: Scene) -> Outcome:
    """Within the locks and the write limits. The caller has seen to the permission."""
    assert scene.shelf
    real = scene.workspace.resolve(path, write=True)
    if denial := scene.guard.over_limit(part.size, scene.written):
        return Outcome(denial.text)
    text = f"Wrote {part.size} bytes to {path}"
    if real == os.devnull:
        return Outcome(text)
    await asyncio.to_thread(save_bytes, real, await scene.shelf.read(part))
    return Outcome(text, (scene.workspace.relative(real),), part.size)
