"""Regions: the named parts of a run's memory."""

from typing import Annotated, Literal

from msgspec import Struct

from leviath.blueprint.seeds import SeedChoice
from leviath.blueprint.values import Patterns, Percent
from leviath.tomlkeys import STRICT, TABLE_NAME, Alias, Count, Only, Written, doc

ALWAYS_VISIBLE = ("tool_results", "conversation", "final_output", "stage_instructions")
ROLLING = ("temporary", "clearable", "sliding_window", "compacting")  # the kinds that fill up, then evict
DEFAULT_MAX_TOKENS = 5000

RegionKind = Literal[
    "temporary",
    "pinned",
    "sliding_window",
    "compacting",
    "compact_history",
    "clearable",
    "hashmap",
    "checklist",
    "custom",
]
_KIND = Written(Literal[RegionKind, "hash_map"], lambda kind: "hashmap" if kind == "hash_map" else kind)
_SLIDING = Only("kind", ("sliding_window",))
_COMPACTING = Only("kind", ("compacting",))
_CUSTOM = Only("kind", ("custom",))


class Region(Struct, frozen=True, kw_only=True):
    """One part of the context window.

    Percentages are held as written: 35.0 is "35%".
    """

    name: Annotated[str, TABLE_NAME]
    kind: Annotated[RegionKind, _KIND, doc("How the region keeps and drops entries.")] = "temporary"
    budget: Annotated[Percent | None, doc("Its size as a share of the model's window.")] = None
    max_tokens: Annotated[Count | None, doc("Caps `budget`. Without one it is the size, 5000 if unset.")] = None
    min_tokens: Annotated[Count | None, doc("A floor under `budget`, which beats `max_tokens`.")] = None
    seed: Annotated[SeedChoice | None, doc("What fills a global region at the start of a run.")] = None
    required: Annotated[bool, doc("The region must not be left empty.")] = False
    required_message: Annotated[str | None, doc("Shown when it is empty; `{region}` stands for its name.")] = None
    description: Annotated[str, doc("What the region is for.")] = ""
    describe_in_prompt: Annotated[bool, doc("Show the description to the model.")] = False
    volatility: Annotated[
        Literal["stable", "grows", "rewritten"], doc("How much it changes; the steadiest come first in the prompt.")
    ] = "rewritten"
    admission: Annotated[Literal["evict", "reject"], doc("When it is full: make room, or refuse the write.")] = "evict"
    summarizable: Annotated[bool, doc("Whether an edge may replace its content with a summary.")] = True
    accepts: Annotated[Patterns, doc("The types of file it takes; any, if empty.")] = ()
    max_items: Annotated[Count, _SLIDING, doc("How many entries it keeps.")] = 10
    strategy: Annotated[
        Literal["per_item", "bulk", "compact"], _SLIDING, doc("Drop old entries singly or in bulk, or summarize them.")
    ] = "per_item"
    overflow: Annotated[Count, _SLIDING, doc("Entries past `max_items` that `bulk` lets gather.")] = 10
    compact_count: Annotated[Count, _SLIDING, doc("Entries that `compact` folds into one summary.")] = 10
    compact_at: Annotated[Percent | None, _COMPACTING, doc("The fill at which it is summarized; 80% if unset.")] = None
    threshold_tokens: Annotated[Count | None, _COMPACTING, doc("The same in tokens; the lower of the two holds.")] = (
        None
    )
    source_region: Annotated[
        str | None, Only("kind", ("compact_history",)), doc("The region whose summaries it receives.")
    ] = None
    max_entries: Annotated[Count | None, Only("kind", ("hashmap",)), doc("How many keys it keeps.")] = None
    script: Annotated[str | None, _CUSTOM, doc("The Rhai script that runs the region.")] = None
    pinned: Annotated[bool, _CUSTOM, Alias("persistent", old=True), doc("Never evict from it.")] = False

    @property
    def fixed(self) -> bool:
        """Whether its content outlasts window pressure and `clear` or `compact` edges."""
        return self.pinned or self.kind in ("pinned", "hashmap", "compact_history")

    def size(self, window: int) -> int:
        """Its budget in tokens on a model with this window."""
        if self.budget is None:
            return DEFAULT_MAX_TOKENS if self.max_tokens is None else self.max_tokens
        share = int(window * self.budget / 100 + 0.5)
        return max(share if self.max_tokens is None else min(share, self.max_tokens), self.min_tokens or 0)


class FileTracking(Struct, frozen=True, kw_only=True):
    """Keeps the latest text of each file that the agent reads or writes."""

    region: Annotated[str, doc("The hashmap region that holds the files.")] = "files"
    track_reads: Annotated[bool, doc("Track the files it reads.")] = True
    track_writes: Annotated[bool, doc("Track the files it writes.")] = True
    max_file_tokens: Annotated[Count | None, doc("How much of one file is kept.")] = None


class Context(Struct, frozen=True, kw_only=True):
    """The memory that every stage shares."""

    regions: Annotated[dict[str, Region], doc("The global layout, in order.")] = {}
    file_tracking: Annotated[FileTracking | None, doc("Keep touched files in a region.")] = None


class StageContext(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """What one stage sees of the memory."""

    regions: Annotated[dict[str, Region] | None, doc("A layout of its own; regions left out are hidden.")] = None
    hide: Annotated[tuple[str, ...], STRICT, doc("Regions left out of this stage's prompt.")] = ()
    reset: Annotated[tuple[str, ...], STRICT, doc("Regions emptied each time the stage is entered.")] = ()
