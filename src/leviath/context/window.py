"""A run's memory and its prompt, behind one object.

Mutators are for the fold: the same calls in the same order give the same prompt, byte for byte.
Queries are for the driver, and change nothing.

Before a request: store each `summary_due`, take the base of `rebase_due`, give up if `overflow`, then send `prompt`.
After it: `observe`, `apply` what the tools change, then `add_exchange` or `add_reply`.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from hashlib import blake2b

from msgspec import json

from leviath.blueprint.edges import Edge
from leviath.blueprint.regions import Region
from leviath.blueprint.seeds import CallerSeed
from leviath.context import base, custom, pressure, results, stages, summaries
from leviath.context.changes import Append, Attach, Change, Evict, Handoff, Render, Replace, Seed, Vet
from leviath.context.layout import Layouts
from leviath.context.memory import Memory
from leviath.context.messages import AssistantMessage, Prompt, ToolResult
from leviath.context.snapshot import Snapshot, snapshot
from leviath.context.store import Entry, Item, Store, parts_of
from leviath.context.summaries import Order, SummaryJob, SummaryKey
from leviath.context.taint import Taint
from leviath.context.transcript import Rebase, Target
from leviath.mime.parts import Part

__all__ = ["Rebase", "Snapshot", "SummaryJob", "SummaryKey", "Target", "Window"]


class Window:
    """A query about a region that does not exist answers as for an empty one of size 0."""

    __slots__ = ("_described", "_orders", "_progress", "_watched", "memory")

    def __init__(self, layouts: Layouts) -> None:
        self.memory = Memory(layouts)
        self._orders: summaries.Orders = {}
        self._watched: tuple[Store, ...] = ()
        self._described: tuple[Store, ...] = ()
        self._progress = stages.Progress()

    # Mutators

    def apply(self, change: Change, at: float) -> None:
        """What does not fit is cut with a notice. Set `own` on a write whose text is in the model's own call."""
        memory = self.memory
        if isinstance(change, Render | Evict | Vet):
            custom.apply(memory, change)
            return
        earlier = self.text(change.region) if isinstance(change, Handoff) else ""
        memory.apply(change, at)
        if isinstance(change, Handoff) and change.summarize and self.has(change.region):
            self._orders[change.region] = Order(memory.serial, handed=f"{earlier}\n\n{change.text}".strip())
        if isinstance(change, Seed) or (isinstance(change, Append | Replace | Attach) and not change.own):
            self._settle()

    def enter(self, stage: str, edge: Edge | None, at: float) -> None:
        memory = self.memory
        self._progress.leave(memory)
        stages.enter(memory, self._orders, memory.layouts.stages[stage], edge, at)
        self._progress.enter(memory, stage, at)
        self._watched = tuple(filter(summaries.summarizes_itself, memory.stores.values()))
        self._described = tuple(store for store in memory.visible.values() if store.description)
        self._settle()

    def retool(self, target: Target) -> None:
        """Call it after `enter`: it may spare the new stage's tools a base."""
        self.memory.transcript.retool(target)

    def say(self, text: str, at: float, region: str | None = None, parts: tuple[Part, ...] = ()) -> None:
        """Adds a user entry to `region`, or to the conversation if there is no such region or it is full."""
        self.memory.say(text, at, region, parts)
        self._settle()

    def add_reply(self, message: AssistantMessage, at: float) -> None:
        """Adds a reply without its calls, if any. A blank one is left out."""
        if message.text.strip() or message.parts:
            reply = AssistantMessage(message.text, parts=message.parts) if message.calls else message
            self.add_exchange(reply, (), {}, at)

    def add_exchange(
        self,
        message: AssistantMessage,
        tool_results: Sequence[ToolResult],
        files: Mapping[int, str],
        at: float,
        taints: Sequence[Taint] = (),
    ) -> None:
        """Takes one result for each call, in call order, and the taint of each if that is tracked."""
        results.add_turn(self.memory, message, tool_results, files, at, taints)
        self._settle()

    def store_summary(self, job_key: SummaryKey, text: str | None, at: float) -> None:
        summaries.store_summary(self.memory, self._orders, job_key, text, at)
        self._settle()

    def observe(self, input_tokens: int) -> None:
        """Call it for every reply to `prompt`, with 0 if there is no count: it also marks where that reply belongs."""
        memory, transcript = self.memory, self.memory.transcript
        if input_tokens:
            transcript.correct(input_tokens)
        transcript.carried += transcript.stale(memory.live_tokens)
        transcript.answered = transcript.settled = len(transcript.prompt.messages)
        memory.unseen = memory.serial

    def too_long(self, tokens: int | None, limit: int | None) -> None:
        """The next base is at least a quarter smaller, as far as anything can go. The caller bounds the retries."""
        self.memory.transcript.refused(tokens, limit)

    def rebase(self, rebase: Rebase, target: Target) -> None:
        self.memory.transcript.aim(target)
        pressure.fit_base(self.memory, target)
        self.memory.recount_taint()

    def force_base(self, reason: str) -> None:
        self.memory.transcript.forced = self.memory.transcript.forced or reason

    def expose(self, taint: Taint) -> None:
        """What is written from now on may hold data of this taint."""
        self.memory.expose(taint)

    def warned(self, text: str) -> None:
        if text in self.memory.cautions:
            self.memory.cautions.remove(text)

    def relieve(self) -> None:
        """Finishes the cascade, once the scripts of `overflow_due` have had their say."""
        pressure.cascade(self.memory, self._orders, scripts_asked=True)

    def _settle(self) -> None:
        for name, order in list(self._orders.items()):
            store = self.memory.stores[name]
            if not any(entry.serial < order.before for entry in store.shelved or store.entries):
                del self._orders[name]
        pressure.cascade(self.memory, self._orders)
        transcript = self.memory.transcript
        for store in self._described:
            if store.entries and store.name not in transcript.described and store is not self.memory.conversation:
                transcript.described.add(store.name)
                transcript.note(f"[About region '{store.name}']: {store.description}")

    # Queries about the next request

    def summary_due(self) -> SummaryJob | None:
        return summaries.due(self.memory, self._orders, self._watched)

    def overflow_due(self) -> tuple[list[Store], int]:
        """The custom regions whose scripts are to make room in the window, and the tokens still needed."""
        excess = self.memory.shown_tokens - pressure.allowance(self.memory)
        return pressure.dispensable(self.memory, "custom") if excess > 0 else [], excess

    def rebase_due(self, target: Target, *, last: bool = False) -> Rebase | None:
        """`last` says that the stage ends with this request, so that a base would have no time to pay for itself."""
        memory, transcript = self.memory, self.memory.transcript
        live = memory.live_tokens
        reason = transcript.reason(target, live, base.edits(memory) if target.exact else 0, last)
        if reason is None:
            return None
        tokens = transcript.corrected(min(target.tokens + live, transcript.capacity(target)))
        return Rebase(reason, tokens, transcript.stale(live) if transcript.target else 0)

    @property
    def prompt(self) -> Prompt:
        return self.memory.transcript.prompt

    @property
    def prompt_tokens(self) -> int:
        transcript = self.memory.transcript
        return transcript.corrected(transcript.tokens)

    def reply_budget(self, target: Target, cap: int) -> int:
        prompt = self.prompt_tokens
        left = self.memory.transcript.window(target) - prompt
        return max(1, min(cap, max(left - prompt // 16, left // 2)))

    def overflow(self, target: Target) -> str | None:
        """Why the prompt must not be sent, if even a new base could not be made to fit."""
        prompt, window = self.prompt_tokens, self.memory.transcript.window(target)
        if prompt < window:
            return None
        return (
            f"a prompt of {prompt} tokens and a reply budget of 1 do not fit the window of {window} tokens of "
            f"{target.model}: give the stage fewer tools or smaller pinned regions, or use a model with a larger window"
        )

    # Queries about regions

    @property
    def losses(self) -> list[str]:
        """One line for each cut, refusal, eviction or summary. It only grows."""
        return self.memory.losses

    @property
    def cautions(self) -> tuple[str, ...]:
        """Warnings about the blueprint, each until it is `warned` of."""
        return tuple(self.memory.cautions)

    @property
    def taint(self) -> Taint:
        """The highest among the entries held, and those that are gone but still in the prompt."""
        return self.memory.taint

    @property
    def peak_taint(self) -> Taint:
        return self.memory.peak_taint

    def refusal(self, change: Change) -> str | None:
        """Why the change would not go in whole."""
        return self.memory.refusal(change)

    def has(self, region: str) -> bool:
        return region in self.memory.stores

    def size(self, region: str) -> int:
        return self.memory.stores[region].slot.size if self.has(region) else 0

    def free(self, region: str) -> int:
        return self.memory.stores[region].free if self.has(region) else 0

    def entries(self, region: str) -> Sequence[Entry]:
        return self.memory.stores[region].entries if self.has(region) else ()

    def text(self, region: str) -> str:
        return "\n\n".join(filter(None, (entry.text for entry in self.entries(region))))

    def parts(self, *regions: str) -> list[Part]:
        """The stored parts of these regions, or else of all, oldest first."""
        stores = (store for name, store in self.memory.stores.items() if name in regions or not regions)
        return parts_of(entry for store in stores for entry in store.everything())

    def fingerprint(self, region: str) -> str:
        content = [(entry.key, entry.readable, entry.parts) for entry in self.entries(region)]
        return blake2b(json.encode(content), digest_size=16).hexdigest()

    def open_items(self, region: str) -> list[str]:
        """Each as `<id> <text>`."""
        items = ((entry.detail, entry.text) for entry in self.entries(region))
        return [f"{item.id} {text}" for item, text in items if isinstance(item, Item) and not item.done]

    def required_empty(self) -> list[Region]:
        shared = self.memory.layouts.shared
        empty = (store.slot.region for store in self.memory.visible.values() if not store.entries)
        given = {name for name, slot in shared.items() if isinstance(slot.region.seed, CallerSeed)}
        return [region for region in empty if region.required and region.name not in given]

    def region_tokens(self) -> dict[str, int]:
        return {name: store.tokens for name, store in self.memory.stores.items()}

    def snapshot(self, entries: bool) -> Snapshot:
        return snapshot(self.memory, entries)
