"""What a run can be told, by a person or by another run of its tree. `Steering` turns each into events."""

from __future__ import annotations

from msgspec import Struct

from leviath.context.taint import Taint
from leviath.runs.attachments import Accepted
from leviath.runs.events import ChildEnded
from leviath.runs.records import Answer, Wait


class Order(Struct, frozen=True, omit_defaults=True, tag=True):
    pass


# From people, and from the tools with which a run steers its descendants


class Respond(Order, frozen=True):
    question_id: str
    answer: Answer
    attached: tuple[Accepted, ...] = ()


class Message(Order, frozen=True):
    text: str
    region: str | None = None
    attached: tuple[Accepted, ...] = ()
    taint: Taint = Taint.PUBLIC


class Pause(Order, frozen=True):
    pass


class Resume(Order, frozen=True):
    max_cost_usd: float | None = None


class Cancel(Order, frozen=True):
    pass


class Deleted(Order, frozen=True):
    child: str


# From its parent. Each run passes these on to its own children, so none that is just being spawned is missed.


class PauseToo(Order, frozen=True):
    wait: Wait | None


class ResumeToo(Order, frozen=True):
    revives: bool  # it comes back if it was cancelled along with its parent


class CancelToo(Order, frozen=True):
    survivor: str | None  # the nearest ancestor that is not being cancelled


# From a descendant


class Ended(Order, frozen=True):
    report: ChildEnded
    with_parent: bool


class Revived(Order, frozen=True):
    child: str
    with_parent: bool


class CapReached(Order, frozen=True):
    cap_usd: float
    wait: Wait


class Spent(Order, frozen=True):
    threshold_usd: float
    total_usd: float
