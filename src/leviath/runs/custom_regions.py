"""Custom regions. Their scripts run here, and what they decide is journaled, so the fold never runs one.

A model's write is put to the script before it is stored. The runtime's own is stored first, and put to the script
before the model is next asked. A script's fault only warns.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from msgspec import structs

from leviath.context import results
from leviath.context import tools as context_tools
from leviath.context.changes import Append, Change, Evict, Render, Vet
from leviath.context.media import Parts, cost
from leviath.context.messages import AssistantMessage, ToolResult
from leviath.context.snapshot import part_maps
from leviath.context.store import Entry, Store
from leviath.context.taint import Taint
from leviath.context.tokens import cap, count, cut, opening
from leviath.errors import LeviathError
from leviath.guard import names
from leviath.runs import events as e
from leviath.runs import taint
from leviath.scripts import regions as script_calls
from leviath.scripts.script import Script

if TYPE_CHECKING:
    from leviath.runs.live import Run
    from leviath.runs.state import Batch

_KINDS = {"user": "user_message", "turn": "assistant_turn", "result": "tool_result"}


async def prepare(run: Run) -> None:
    """Before a request: settle the runtime's writes, make room in the window, and render."""
    window = run.state.window
    for store in window.memory.custom:
        await _catch_up(run, store)
    if stores := window.overflow_due()[0]:
        for store in stores:
            await _make_room(run, store, store.entries, window.overflow_due()[1])
        run.emit(e.Relieved())
    for store in window.memory.custom:
        if store.name in window.memory.visible:
            await _render(run, store)


async def admit(
    run: Run, region: str, text: str, key: str | None, parts: Parts = (), *, kind: str = "text", replaces: bool = False
) -> tuple[str, str | None]:
    """A model's write as the region's script leaves it, with room made if the script will. Raises if it says no."""
    store = run.state.window.memory.stores.get(region)
    if store is None or store.kind != "custom":
        return text, key
    await _catch_up(run, store)
    ruling = await _on_write(run, store, text, key, kind)
    if ruling.action == "reject":
        raise LeviathError(f"region '{region}' rejected it: {ruling.reason or 'its script gave no reason'}")
    text = text if ruling.content is None else ruling.content
    if not replaces and (tokens := count(text) + cost(parts)) <= store.room():
        await _make_room(run, store, store.entries, tokens - store.free)
    return text, ruling.key or key


async def context_tool(run: Run, arguments: Any) -> tuple[str, tuple[Change, ...]]:
    """A context tool's result and changes, once a write has been put to its region's script."""
    if isinstance(arguments, context_tools.ContextWrite | context_tools.ContextAppend):
        replaces = isinstance(arguments, context_tools.ContextWrite)
        try:
            text, key = await admit(run, arguments.region, arguments.content, arguments.key, replaces=replaces)
        except LeviathError as rejection:
            return f"[error] Not stored: {rejection}", ()
        arguments = structs.replace(arguments, content=text, key=key)
    return context_tools.perform(run.state.window, arguments)


async def place_results(run: Run, batch: Batch) -> None:
    """Stores each result that is routed to a custom region. The model sees its start, and the rest as rendered."""
    memory, routing = run.state.window.memory, run.state.stage.tool_routing
    tracks_reads = memory.layouts.tracking and memory.layouts.tracking.track_reads
    if routing is None:
        return
    taints = dict(enumerate(taint.of_results(run, batch)))
    for index, finished in sorted(batch.finished.items()):
        region, limit = results.route(memory, routing, finished.tool)
        store, text = memory.stores.get(region), finished.text if limit is None else cap(finished.text, limit)
        if index in batch.placed or store not in memory.custom or store is memory.conversation or not text.strip():
            continue
        if not (tracks_reads and finished.tool == names.READ_FILE):
            notice, changes = await _place(run, memory.stores[region], text)
            start = opening(text, results.PREVIEW)
            run.emit(e.Placed(index, f"{start}\n[{notice}]", changes, taints.get(index, Taint.PUBLIC)))


async def _place(run: Run, store: Store, text: str) -> tuple[str, tuple[Change, ...]]:
    try:
        text, key = await admit(run, store.name, text, None, kind="tool_result")
    except LeviathError as rejection:
        return f"Not stored: {rejection}", ()
    change = Append(store.name, cut(text, store.free) if store.free > results.WORTH_KEEPING else text, key, own=True)
    if refusal := run.state.window.refusal(change):
        return f"Refused: {refusal}.", ()
    shortened = "" if change.text == text else f"cut from {count(text)} to "
    return f"Stored in region '{store.name}', {shortened}{count(change.text)} tokens.", (change,)


async def _catch_up(run: Run, store: Store) -> None:
    for entry in list(store.unvetted.values()):
        text, key = entry.text, entry.key
        if entry.held:
            ruling = await _on_write(run, store, text, key, _KINDS.get(entry.origin, "text"))
            if ruling.action == "accept":
                text, key = text if ruling.content is None else ruling.content, ruling.key or key
            earlier = store.entries[: store.group_start(store.entries.index(entry))]
            needed = sum(it.tokens for it in earlier) + entry.tokens + count(text) - count(entry.text)
            await _make_room(run, store, earlier, needed - store.slot.size)
        run.emit(e.Changed("on_write", (Vet(store.name, entry.serial, text, key),)))


def _script(run: Run, store: Store) -> Script:
    path = store.slot.region.script or ""
    return Script(path, run.state.plan.sources.scripts[path])


def _warn(run: Run, store: Store, function: str, fault: LeviathError) -> None:
    run.emit(e.Warned(f"{function} of region '{store.name}' failed: {fault}"))


async def _on_write(run: Run, store: Store, text: str, key: str | None, kind: str) -> script_calls.Ruling:
    if script_calls.defines(script := _script(run, store), "on_write"):
        entry = {"content": text, "kind": kind, "tokens": count(text), "key": key}
        try:
            return await script_calls.on_write(script, {"region": _about(store), "entry": entry})
        except LeviathError as fault:
            _warn(run, store, "on_write", fault)
    return script_calls.Ruling()


async def _make_room(run: Run, store: Store, entries: Sequence[Entry], needed: int) -> None:
    if needed <= 0 or not entries or not script_calls.defines(script := _script(run, store), "on_overflow"):
        return
    context = {"region": _about(store), "entries": [_shown(entry) for entry in entries], "needed_tokens": needed}
    try:
        if serials := tuple(entries[index].serial for index in await script_calls.on_overflow(script, context)):
            run.emit(e.Changed("on_overflow", (Evict(store.name, serials),)))
    except LeviathError as fault:
        _warn(run, store, "on_overflow", fault)


async def _render(run: Run, store: Store) -> None:
    state, memory = run.state, run.state.window.memory
    newest = {entry.key: entry for entry in store.entries}
    entries = [entry for entry in store.entries if entry.key is None or newest[entry.key] is entry]
    context = {
        "region": _about(store),
        "entries": [_shown(entry) for entry in entries],
        "stage_name": state.stage.name,
        "stage_iterations": state.visit.iterations,
        "model": state.visit.model.id,
        "window": {"total_tokens": memory.shown_tokens, "max_tokens": memory.layouts.window},
    }
    fault = None
    try:
        rendering = await script_calls.render(_script(run, store), store.name, context)
    except LeviathError as error:
        plain = f"[{store.name}]:\n" + "\n\n".join(entry.readable for entry in entries)
        fault, rendering = error, Render(store.name, (plain,) if entries else ())
    if rendering == store.rendering:
        return
    run.emit(e.Changed("render", (rendering,)))
    if fault:
        _warn(run, store, "render", fault)
    elif (tokens := store.rendered_tokens) > store.slot.size:
        run.emit(e.Warned(f"region '{store.name}' rendered {tokens} tokens, over its budget of {store.slot.size}"))


def _about(store: Store) -> dict[str, Any]:
    entries = len(store.entries)
    return {"name": store.name, "budget": store.slot.size, "current_tokens": store.tokens, "entry_count": entries}


def _shown(entry: Entry) -> dict[str, Any]:
    shown = {"content": entry.text, "tokens": entry.tokens, "timestamp": int(entry.at), "key": entry.key}
    shown |= {"kind": _KINDS.get(entry.origin, "text"), "parts": part_maps(entry)}
    match entry.detail:
        case AssistantMessage(_, calls):
            return shown | {"tool_calls": [{"id": it.id, "name": it.name, "arguments": it.arguments} for it in calls]}
        case ToolResult(call_id, name) as result:
            return shown | {"tool_call_id": call_id, "tool_name": name, "is_error": result.failed}
    return shown
