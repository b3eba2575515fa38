"""The memory as `lev context`, `context.json` and the HTTP API show it."""

from __future__ import annotations

from typing import Any

from msgspec import Struct

from leviath.context.memory import Memory
from leviath.context.messages import AssistantMessage, ToolResult
from leviath.context.store import Entry, Item, Store
from leviath.context.tokens import count


class EntryView(Struct, frozen=True, omit_defaults=True):
    content: str | list[dict[str, Any]]  # a list of parts, when it holds files
    tokens: int
    kind: dict[str, Any]
    taint: str
    timestamp: float
    key: str | None = None
    metadata: dict[str, Any] | None = None

    @property
    def text(self) -> str:
        """With a stand-in for each file."""
        if isinstance(self.content, str):
            return self.content
        return "\n".join(part.get("text") or part["stand_in"] for part in self.content)


class RegionView(Struct, frozen=True, omit_defaults=True):
    name: str
    kind: str
    current_tokens: int
    max_tokens: int
    description: str | None = None
    hidden: bool = False
    entries: list[EntryView] | None = None


class Snapshot(Struct, frozen=True):
    stage_name: str
    total_tokens: int
    max_tokens: int
    regions: list[RegionView]


def snapshot(memory: Memory, entries: bool) -> Snapshot:
    regions = [_region(store, name not in memory.visible, entries) for name, store in memory.stores.items()]
    stage = memory.stage.stage.name if memory.stage else ""
    return Snapshot(stage, sum(region.current_tokens for region in regions), memory.layouts.window, regions)


def _region(store: Store, hidden: bool, entries: bool) -> RegionView:
    views = [_entry(entry) for entry in store.entries] if entries else None
    description = store.slot.region.description or None
    return RegionView(store.name, store.kind, store.tokens, store.slot.size, description, hidden, views)


def part_maps(entry: Entry) -> list[dict[str, Any]]:
    """Its text and its stored parts, in one shape."""
    text = entry.text
    inline = {"mime_type": "text/plain", "name": None, "text": text, "size": len(text.encode()), "tokens": count(text)}
    stored = [part.as_map() for part in entry.parts]
    return [inline, *stored] if text else stored


def _entry(entry: Entry) -> EntryView:
    kind: dict[str, Any] = {"type": "UserMessage" if entry.origin == "user" else "Text"}
    metadata = None
    match entry.detail:
        case AssistantMessage(_, calls):
            made = [{"id": call.id, "name": call.name, "arguments": call.arguments} for call in calls]
            kind = {"type": "AssistantTurn", "tool_calls": made}
        case ToolResult(call_id, name) as result:
            kind = {"type": "ToolResult", "tool_call_id": call_id, "tool_name": name, "is_error": result.failed}
        case Item(number, done, note):
            metadata = {"id": number, "done": done, "note": note}
    content = part_maps(entry) if entry.parts else entry.text
    return EntryView(content, entry.tokens, kind, entry.taint.name.title(), entry.at, entry.key, metadata)
