"""Files on their way into a region: from a person, a parent run, the workdir or a model's reply."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

from msgspec import Struct, structs

from leviath.blueprint.regions import Region
from leviath.context.changes import Attach
from leviath.context.layout import CONVERSATION
from leviath.context.messages import AssistantMessage
from leviath.errors import LeviathError
from leviath.guard import names
from leviath.guard.workspace import OutOfReach
from leviath.mime.parts import File
from leviath.mime.patterns import covering, essence, matches_any
from leviath.providers.vendors import max_part_bytes
from leviath.runs import custom_regions, shelf
from leviath.runs import events as e
from leviath.runs.records import Attachment
from leviath.tools.outcome import FAILURES, failure
from leviath.tools.reading import whole_file
from leviath.tools.run_level import ContextAttach

if TYPE_CHECKING:
    from leviath.runs.engine import Engine
    from leviath.runs.live import Run
    from leviath.runs.plan import Plan

MAX_ATTACHMENTS = 100
MAX_TOTAL_BYTES = 256 * 1024 * 1024  # all are in memory until the last has passed its checks


class Offer(Struct, frozen=True):
    file: File
    region: str | None = None
    caption: str = ""


class Accepted(Struct, frozen=True):
    """An offer that passed every check. Nothing of it is stored until `keep`."""

    change: Attach
    data: bytes


async def read(engine: Engine, attachments: Sequence[Attachment]) -> list[Offer]:
    if len(attachments) > MAX_ATTACHMENTS:
        raise LeviathError(f"at most {MAX_ATTACHMENTS} files can be attached at once: put the rest in the workdir")
    offers, size = list[Offer](), 0
    for it in dict.fromkeys(attachments):
        file = await _file(engine, it)
        if (size := size + len(file.data)) > MAX_TOTAL_BYTES and offers:
            raise LeviathError(f"at most {MAX_TOTAL_BYTES >> 20} MiB can be attached at once: use the workdir")
        offers.append(Offer(file, it.region, it.caption))
    return offers


async def _file(engine: Engine, it: Attachment) -> File:
    if not os.path.isabs(it.path):
        raise LeviathError(f"cannot attach {it.path}: give its absolute path")
    try:
        data = await whole_file(it.path, max_part_bytes(engine.config))
    except (OSError, ValueError) as error:
        raise LeviathError(f"cannot attach {it.path}: {getattr(error, 'strerror', None) or error}") from None
    if not data:
        raise LeviathError(f"cannot attach {it.path}: it is empty")
    return File(data, it.name or os.path.basename(it.path), it.mime_type, it.deliver)


async def at_spawn(engine: Engine, plan: Plan, offers: Iterable[Offer]) -> list[Accepted]:
    """A region may also be named by its input. The default is a pinned `task`, else the first pinned region."""
    declared = plan.blueprint.context.regions
    pinned = [name for name, region in declared.items() if region.kind == "pinned"]
    default = "task" if "task" in pinned else next(iter(pinned), "task" if "task" in declared else CONVERSATION)
    regions = {given.key: declared[given.region] for given in plan.blueprint.inputs}
    regions |= {name: slot.region for name, slot in plan.layouts.shared.items()}
    return await _accept(engine, plan, offers, regions, default)


async def in_flight(
    engine: Engine, run_id: str, attachments: Sequence[Attachment], region: str | None = None
) -> tuple[Accepted, ...]:
    """Those of a message or an answer."""
    if not attachments:
        return ()
    state = engine.peek(run_id)
    regions = {name: store.slot.region for name, store in state.window.memory.stores.items()}
    offers = await read(engine, attachments)
    return tuple(await _accept(engine, state.plan, offers, regions, region or CONVERSATION))


async def _accept(
    engine: Engine, plan: Plan, offers: Iterable[Offer], regions: Mapping[str, Region], default: str
) -> list[Accepted]:
    accepted = []
    for offer in offers:
        refusal, name = f"cannot attach {offer.file.name}", offer.region or default
        if (region := regions.get(name)) is None:
            raise LeviathError(f"{refusal}: there is no region '{name}'. The regions are: {', '.join(regions)}")
        part = await shelf.examine(engine, plan, offer.file)
        if region.accepts and not matches_any(region.accepts, part.mime_type):
            takes = f"region '{region.name}' takes only {', '.join(region.accepts)}"
            raise LeviathError(f"{refusal}: it is {part.mime_type}, and {takes}; name another with PATH:REGION")
        accepted.append(Accepted(Attach(region.name, (part,), offer.caption), offer.file.data))
    return accepted


def changes(accepted: Iterable[Accepted]) -> tuple[Attach, ...]:
    return tuple(each.change for each in accepted)


def keep(run: Run, accepted: Iterable[Accepted]) -> None:
    """Call it with no `await` between it and the event that holds their `changes`."""
    for each in accepted:
        shelf.store(run, each.change.parts[0], each.data)


async def context_attach(run: Run, index: int, call: ContextAttach) -> str | None:
    window, workspace = run.state.window, run.guard.workspace
    if not window.has(call.region):
        return f"[error] {window.memory.unknown(call.region)}."
    try:
        if not workspace.contains(real := workspace.resolve(call.path, write=False)):
            raise OutOfReach(f"{call.path} is outside the workdir")
        if not (data := await whole_file(real, max_part_bytes(run.config))):
            raise LeviathError("it is empty")
        file = File(data, os.path.basename(os.path.normpath(call.path)), call.type, call.deliver)
        part = await shelf.examine(run.engine, run.state.plan, file)
        caption, key = await custom_regions.admit(run, call.region, call.caption or "", call.key, (part,))
    except FAILURES as error:
        return failure(error, call.path)
    change = Attach(call.region, (part,), caption, key, own=True)
    if refusal := window.refusal(change):
        return f"[error] {refusal}."
    shelf.store(run, part, data)
    text = f"Attached {part.stand_in} to '{call.region}', with the hash {part.sha256[:12]}."
    run.emit(e.ToolFinished(index, names.CONTEXT_ATTACH, text, (change,)))
    return None


async def with_media(
    run: Run, message: AssistantMessage, files: Iterable[File]
) -> tuple[AssistantMessage, tuple[Attach, ...]]:
    """Stores what a model made. A part stays on its turn unless `output_routing` names a region that takes it."""
    routes = {essence(pattern): region for pattern, region in run.state.stage.output_routing.items()}
    kept, routed = [], []
    for file in files:
        try:
            part = await shelf.Shelf(run).keep(file)
        except LeviathError as refusal:
            run.emit(e.Warned(f"a file that the model made was dropped: {refusal}"))
            continue
        region = next((routes[pattern] for pattern in covering(part.mime_type) if pattern in routes), CONVERSATION)
        store = run.state.window.memory.stores.get(region)
        if region != CONVERSATION and store and store.accepts(part):
            routed.append(Attach(region, (part,)))
            continue
        kept.append(part)
        if region != CONVERSATION:
            run.emit(e.Warned(f"region '{region}' does not take {part.stand_in}, so it stays in the conversation"))
    return structs.replace(message, parts=tuple(kept)), tuple(routed)
