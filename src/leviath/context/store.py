"""One region's entries, and the rules of its kind for taking and dropping them."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Literal

from msgspec import Struct, json

from leviath.blueprint.regions import ROLLING
from leviath.context.changes import Render
from leviath.context.layout import CONVERSATION, Slot
from leviath.context.media import cost, fitted
from leviath.context.messages import AssistantMessage, ToolResult
from leviath.context.taint import Taint
from leviath.context.tokens import NOTICE_TOKENS, count, cut
from leviath.mime.parts import Part
from leviath.mime.patterns import matches_any

# Who wrote an entry decides its role. Only `given` text, from the blueprint or the caller, is ever system text.
Origin = Literal["given", "written", "output", "summary", "user", "turn", "result"]


class Item(Struct):
    """What makes an entry a checklist item."""

    id: int
    done: bool = False
    note: str = ""


class Entry(Struct, eq=False):
    stored: str  # the text, then `label` characters that name the region; a tool result sends this very string
    tokens: int
    origin: Origin
    serial: int  # the order of writing, across all regions
    at: float
    key: str | None = None
    detail: AssistantMessage | ToolResult | Item | None = None
    label: int = 0
    held: bool = False  # whether a region still shows it
    routed: tuple[str, Entry | None] | None = None  # a result's region and, while it may be shown, its entry there
    parts: tuple[Part, ...] = ()  # counted in `tokens`
    taint: Taint = Taint.PUBLIC

    @property
    def text(self) -> str:
        return self.stored[: -self.label] if self.label else self.stored

    @property
    def readable(self) -> str:
        """The text together with what lies beside it: a turn's calls, an item's state."""
        match self.detail:
            case AssistantMessage(text, calls):
                made = [f"[called {call.name} {json.encode(call.arguments).decode()}]" for call in calls]
                return "\n".join(filter(None, [text, *made]))
            case Item(number, done, note):
                return f"[{'x' if done else ' '}] {number} {self.text}" + (f"\n    {note}" if note else "")
        return self.text

    @property
    def described(self) -> str:
        """`readable`, and the stand-in of each part."""
        text = self.readable
        return "\n".join(filter(None, [text, *(part.stand_in for part in self.parts if part.stand_in not in text)]))


class Store:
    __slots__ = (
        "by_key",
        "edits",
        "entries",
        "excerpt",
        "items",
        "late_writes",
        "quiet_for",
        "quiet_until",
        "rendered_tokens",
        "rendering",
        "shelved",
        "slot",
        "tokens",
        "unvetted",
        "written",
    )

    def __init__(self, slot: Slot) -> None:
        self.slot = slot
        self.entries: list[Entry] = []
        self.tokens = 0
        self.by_key: dict[str | int, Entry] = {}  # a hashmap's entries, least recently written first
        self.shelved: tuple[Entry, ...] = ()  # older entries that this stage's layout has no room for
        self.excerpt: Entry | None = None  # stands in for a shelved entry that is larger than the whole region
        self.written = 0  # tokens ever added
        self.edits = 0  # changes, other than the conversation growing
        self.items = 0  # checklist ids handed out
        self.late_writes = 0  # writes to a `stable` region after the first request
        self.quiet_until = 0  # no summary is asked for before `written` reaches this
        self.quiet_for = 0  # the length of that pause, in tokens
        self.rendering: Render | None = None  # what a custom region shows in place of its entries
        self.rendered_tokens = 0
        self.unvetted: dict[int, Entry] = {}  # by serial: those that a custom region's script has yet to see

    @property
    def name(self) -> str:
        return self.slot.region.name

    @property
    def kind(self) -> str:
        return self.slot.region.kind

    @property
    def description(self) -> str:
        """As far as the model is to see it."""
        return (self.slot.region.describe_in_prompt and self.slot.region.description) or ""

    @property
    def free(self) -> int:
        return max(0, self.slot.size - self.tokens)

    @property
    def evicts(self) -> bool:
        region = self.slot.region
        return region.kind in ROLLING and region.admission == "evict"

    def room(self, key: str | None = None) -> int:
        """The largest entry that it would take now."""
        region, size = self.slot.region, self.slot.size
        rejects = region.admission == "reject"
        if region.kind == "hashmap" and key is not None:
            if old := self.by_key.get(key):
                return self.free + old.tokens if rejects else size
            return size if not rejects else 0 if self._past_limit(1) else self.free
        if rejects and self._past_limit(1):
            return 0
        # A custom region's script makes room afterwards, before the model is next asked.
        return size if self.evicts or (region.kind == "custom" and not rejects) else self.free

    def _past_limit(self, more: int = 0) -> bool:
        limit = self._limit
        return limit is not None and len(self.entries) + more > limit

    @property
    def _limit(self) -> int | None:
        region = self.slot.region
        return {"sliding_window": region.max_items, "hashmap": region.max_entries}.get(region.kind)

    def accepts(self, part: Part) -> bool:
        return matches_any(self.slot.region.accepts or ("*/*",), part.mime_type)

    def find(self, key: str) -> Entry | None:
        if self.kind == "hashmap":
            return self.by_key.get(key)
        return next((entry for entry in self.entries if entry.key == key), None)

    def item(self, number: int) -> Entry | None:
        return next((e for e in reversed(self.entries) if isinstance(e.detail, Item) and e.detail.id == number), None)

    def add(self, entry: Entry, index: int | None = None) -> None:
        """Takes the entry whether or not it fits. In a hashmap it takes the place of the one with its key."""
        if self.kind == "hashmap" and entry.key is not None and (old := self.by_key.get(entry.key)):
            index = self.entries.index(old)
            self.remove(index, index + 1)
        self.entries.insert(len(self.entries) if index is None else index, entry)
        self._hold(entry)
        self.written += entry.tokens
        self.edits += index is not None or self.name != CONVERSATION

    def _hold(self, entry: Entry) -> None:
        entry.held = True
        self.tokens += entry.tokens
        if self.kind == "hashmap":
            self.by_key[entry.serial if entry.key is None else entry.key] = entry

    def remove(self, start: int, end: int) -> None:
        for entry in self.entries[start:end]:
            entry.held = False
            self.tokens -= entry.tokens
            self.by_key.pop(entry.serial if entry.key is None else entry.key, None)
            self.edits += 1
        del self.entries[start:end]

    def keep(self, wanted: Callable[[Entry], bool]) -> None:
        """Removes every other entry, shelved ones too."""
        self.shelved = tuple(filter(wanted, self.shelved))
        self._fill(list(filter(wanted, self.entries)))

    def clear(self) -> None:
        self.shelved = ()
        self.remove(0, len(self.entries))

    def _fill(self, entries: list[Entry]) -> None:
        self.remove(0, len(self.entries))
        self.entries = entries
        for entry in sorted(entries, key=lambda entry: entry.serial):
            self._hold(entry)

    def group_start(self, index: int) -> int:
        while self.entries[index].origin == "result":
            index -= 1
        return index

    def group_end(self, index: int) -> int:
        index += 1
        while index < len(self.entries) and self.entries[index].origin == "result":
            index += 1
        return index

    def drop_oldest(self, spare_from: int) -> bool:
        """Drops the oldest group, unless it was written at or after that serial."""
        oldest = next(iter(self.by_key.values() or self.entries), None)
        if oldest is None or oldest.serial >= spare_from:
            return False
        index = self.entries.index(oldest)
        self.remove(index, self.group_end(index))
        return True

    def trim(self, spare_from: int) -> None:
        """Drops old groups until the size and the entry limit hold, but none that a summary is about to take."""
        region = self.slot.region
        summarizes = self.written >= self.quiet_until
        if region.admission == "reject" or (region.kind == "compacting" and summarizes):
            return
        if self.evicts or region.kind == "hashmap":
            while self.tokens > self.slot.size and self.drop_oldest(spare_from):
                pass
        slack = 0
        if region.strategy == "bulk":
            slack = region.overflow
        elif region.strategy == "compact":
            slack = len(self.entries) if summarizes and region.compact_count else 2 * region.compact_count
        if self._past_limit(-slack):
            while self._past_limit() and self.drop_oldest(spare_from):
                pass

    def everything(self) -> list[Entry]:
        """The shelved entries, then those on show."""
        shelved = [entry for entry in self.shelved if entry.key is None or self._excerpted(entry.key)]
        return shelved + [entry for entry in self.entries if entry is not self.excerpt]

    def _excerpted(self, key: str) -> bool:
        return self.by_key.get(key, self.excerpt) is self.excerpt

    def lay_out(self, slot: Slot) -> None:
        """Takes another kind and size. It shows the newest entries that fit, and shelves the rest."""
        entries = self.everything()
        self.remove(0, len(self.entries))
        self.slot, self.excerpt, self.rendering = slot, None, None
        if self.kind == "hashmap":
            entries = list({entry.serial if entry.key is None else entry.key: entry for entry in entries}.values())
        self._fill(list(entries))
        start, tokens, limit = 0, self.tokens, self._limit or len(entries)
        while start < len(entries) and (tokens > slot.size or len(entries) - start > limit):
            end = self.group_end(start)
            if end == len(entries) and self.name == CONVERSATION:
                break
            tokens -= sum(entry.tokens for entry in entries[start:end])
            start = end
        self.remove(0, start)
        self.shelved = tuple(entries[:start])
        if self.shelved and not self.entries and slot.size > NOTICE_TOKENS:
            newest = self.shelved[-1]
            parts = fitted(newest.parts, slot.size - max(min(count(newest.readable), slot.size // 2), NOTICE_TOKENS))
            text = cut(newest.readable, slot.size - cost(parts))
            tokens = count(text) + cost(parts)
            self.excerpt = Entry(text, tokens, newest.origin, newest.serial, newest.at, newest.key, parts=parts)
            self.excerpt.taint = newest.taint
            self._fill([self.excerpt])


def parts_of(entries: Iterable[Entry]) -> list[Part]:
    """Oldest first."""
    holders = sorted((entry for entry in entries if entry.parts), key=lambda entry: entry.serial)
    return [part for entry in holders for part in entry.parts]
