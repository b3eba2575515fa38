"""Everything that can happen to a run. A journal is a list of these, and is all that there is to know of it.

They are stored as JSON under their class and field names, so renaming one changes the stored format.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any, Literal

from msgspec import DecodeError, Struct, json

from leviath.context.changes import Attach, Change
from leviath.context.messages import AssistantMessage
from leviath.context.taint import Taint
from leviath.context.window import Rebase, SummaryKey
from leviath.errors import LeviathError
from leviath.mime.parts import Part
from leviath.providers.contract import Usage
from leviath.runs.records import Answer, Output, Question, Status, Wait
from leviath.settings import Policy, Sandbox

CallKind = Literal["stage", "routing", "title", "compaction"]
Check = Literal["cut_off", "media", "nudge", "required_regions", "output", "fan_out", "directive", "gate", "message"]


class Launch(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """How a run was started."""

    task: str
    workdir: str
    root: str
    parent: str | None = None
    depth: int = 0
    max_child_depth: int
    is_stage_worker: bool = False  # runs part of its parent's blueprint
    attended: bool = True  # there is a way for a person to answer
    yolo: bool = False
    yolo_profile: str | None = None
    allow: tuple[str, ...] = ()
    ceiling: dict[str, Policy] = {}  # the most that its parent may do with each tool, where that is less than allow
    sandbox: Sandbox | None = None  # its parent's
    tracks_taint: bool = False  # because its parent does
    taint: Taint = Taint.PUBLIC  # of all that its parent gave it
    no_seed_commands: bool = False
    capture_model_input: bool = False
    model_override: str | None = None
    max_cost_usd: float | None = None
    read_paths: dict[str, int] | None = None
    metadata: dict[str, str] = {}
    callback_url: str | None = None
    callback_key: str | None = None  # the hash of the blob that holds its secret


class Event(Struct, kw_only=True, omit_defaults=True, tag=True, tag_field="event", gc=False):
    at: float = 0.0  # Unix seconds, set as it is journaled


# The run as a whole


class Spawned(Event):
    run_id: str
    plan: str  # the hash under which its `Sources` are stored
    launch: Launch
    kit: str | None = None  # that of its `Sources`, named here so that it is kept for as long as the run is


class Recovered(Event):
    """Taken up after its owner stopped."""


class Forked(Event):
    """All before this is a copy of the start of another run's journal."""

    source: str
    turn: int  # the first that is this run's own


class Heartbeat(Event):
    """Still working, with nothing else to say."""


class Paused(Event):
    wait: Wait | None = None  # what must be mended, unless a person asked for the pause


class Resumed(Event):
    max_cost_usd: float | None = None


class Titled(Event):
    title: str | None
    error: str | None = None


class Replanned(Event):
    """The tools that were found have changed."""

    plan: str


class Warned(Event):
    text: str


class SpendPassed(Event):
    threshold_usd: float
    total_usd: float


class Finished(Event):
    status: Status
    error: str | None = None
    with_parent: bool = False  # cancelled only because its parent was, so resumed when its parent is


# Stages


class StageEntered(Event):
    stage: str
    by_edge: bool = False


class StageEnded(Event):
    """The turn loop is over, and the checks on leaving begin."""

    kind: Literal["normal", "capped", "stuck", "error", "split"]
    cause: str = ""
    edge: str | None = None  # the target of the stuck edge that fired
    by_model: bool = False  # the error is that of a call to the model


class SentBack(Event):
    """A check failed, and the turn loop goes on."""

    check: Check
    notes: tuple[str, ...]


class Waived(Event):
    """A check failed too often, and the stage leaves all the same."""

    check: Check
    regions: tuple[str, ...] = ()


class WorkdirLost(Event):
    pass


class RouteAsked(Event):
    text: str


class RouteAnswered(Event):
    message: AssistantMessage
    readable: bool


# Memory


class Changed(Event):
    source: str  # "seeds", "refresh", "handoff", "checkpoint", "workers" or a hook's name
    changes: tuple[Change, ...] = ()
    written: int = 0  # the bytes that a seed's tools wrote to files


class Said(Event):
    """A note or report for the model, as a user entry."""

    text: str
    region: str | None = None
    parts: tuple[Part, ...] = ()


class Stored(Event):
    """The bytes of a part are in the journal, under its hash."""

    part: Part


class Summarized(Event):
    key: SummaryKey
    text: str | None  # None: no summary could be had


class Relieved(Event):
    """The scripts of custom regions have dropped what they would, and the window drops what more it must."""


class Rebased(Event):
    rebase: Rebase


class Overflowed(Event):
    """The provider found the prompt too long."""

    tokens: int | None
    limit: int | None


# Models


class Billed(Event):
    kind: CallKind
    provider: str
    model: str
    usage: Usage
    started_at: float


class Heard(Event):
    """A reply as the model gave it, kept for replay when a hook is about to see it."""

    message: AssistantMessage
    cut_off: bool = False


class Replied(Event):
    message: AssistantMessage
    cut_off: bool = False
    routed: tuple[Attach, ...] = ()  # what the model made that is not on its message


class FailedOver(Event):
    to: str
    cause: str


# Tools. `index` is a call's place in the latest reply.


class ToolStarted(Event):
    """On disk before a tool that can change the world is run, so that it is never run again."""

    index: int


class ToolFinished(Event):
    index: int
    tool: str
    text: str
    changes: tuple[Change, ...] = ()
    modified: tuple[str, ...] = ()
    written: int = 0
    file: str | None = None  # the written file as it now is, when files are tracked
    parts: tuple[Part, ...] = ()


class Gated(Event):
    """What the taint gate made of an outbound call."""

    index: int
    tool: str
    taint: Taint
    clearance: Taint
    allowed: bool
    by: str


class Exposed(Event):
    """What a call is about to write into the memory is this sensitive."""

    taint: Taint


class Placed(Event):
    """A result went to a custom region, and `text` takes its place."""

    index: int
    text: str
    changes: tuple[Change, ...]
    taint: Taint = Taint.PUBLIC


class BatchEnded(Event):
    taints: tuple[Taint, ...] = ()  # of each result, if taint is tracked


class Submitted(Event):
    output: Output
    artifacts: tuple[Part, ...] = ()


class ScriptBroke(Event):
    name: str


# People


class Asked(Event):
    question: Question
    index: int | None = None  # the call that waits for the answer; None at a checkpoint
    keys: tuple[str, ...] = ()  # what an approval with a wider scope grants
    server: str | None = None  # the blueprint's MCP server that waits for the answer, if no call does
    seed: tuple[str, int] | None = None  # or the call of a refreshed seed: its region, and its place there


class Answered(Event):
    answer: Answer
    attached: tuple[Attach, ...] = ()


class DocumentEdited(Event):
    text: str


class CheckpointPassed(Event):
    pass


class Messaged(Event):
    text: str
    region: str | None = None
    attached: tuple[Attach, ...] = ()
    taint: Taint = Taint.PUBLIC  # that of the run which sent it


class Delivered(Event):
    """The queued messages enter the memory."""


# Children


class FannedOut(Event):
    index: int
    items: tuple[tuple[str, dict[str, Any]], ...]
    dropped: tuple[str, ...]
    agent: str | None
    max_workers: int


class ChildSpawned(Event):
    child: str
    index: int


class WorkerRefused(Event):
    cause: str


class Awaiting(Event):
    children: tuple[str, ...]


class ChildRevived(Event):
    """A child that had been cancelled on its own is running again."""

    child: str


class ChildDeleted(Event):
    child: str


class ChildEnded(Event):
    child: str
    status: Status
    failure: str | None  # why it is of no use as a worker
    output: Output | None
    last_reply: str = ""  # only when there is no output
    sources: str = ""
    artifacts: tuple[Part, ...] = ()
    taint: Taint = Taint.PUBLIC  # the highest that it ever held


AnyEvent = (
    Spawned | Recovered | Forked | Heartbeat | Paused | Resumed | Titled | Replanned | Warned | SpendPassed | Finished
    | StageEntered | StageEnded | SentBack | Waived | WorkdirLost | RouteAsked | RouteAnswered
    | Changed | Said | Stored | Summarized | Relieved | Rebased | Overflowed
    | Billed | Heard | Replied | FailedOver
    | ToolStarted | ToolFinished | Gated | Exposed | Placed | BatchEnded | Submitted | ScriptBroke
    | Asked | Answered | DocumentEdited | CheckpointPassed | Messaged | Delivered
    | FannedOut | ChildSpawned | WorkerRefused | Awaiting | ChildRevived | ChildDeleted | ChildEnded
)  # fmt: skip

encode = json.Encoder().encode
_decoder: json.Decoder[Event] = json.Decoder(AnyEvent)


def decode(rows: Iterable[bytes]) -> Iterator[Event]:
    for lines in rows:
        try:
            yield from _decoder.decode_lines(lines)
        except DecodeError as error:
            remedy = "it is damaged, or was written by a newer leviath"
            raise LeviathError(f"the run's journal cannot be read ({error}): {remedy}") from None


def note(text: str) -> str:
    """The runtime's own words, as the model sees them."""
    return f"[System] {text}"
