"""What goes by mail: the orders of one machine, and those that only a cluster needs."""

from __future__ import annotations

from msgspec import DecodeError, Struct, msgpack

from leviath.errors import LeviathError
from leviath.runs import orders as o
from leviath.runs.attachments import Offer
from leviath.runs.forking import Wanted
from leviath.runs.records import SpawnRequest, Started


class Start(o.Order, frozen=True):
    """Spawning needs keys and the workdir, so a worker does it. Paths are those of the machine that asked."""

    request: SpawnRequest
    kit: bytes | None
    offers: list[Offer]


class Fork(o.Order, frozen=True):
    wanted: Wanted
    kit: bytes | None


class Wake(o.Order, frozen=True):
    """To a new child, which has only to begin."""


class Reply(Struct, frozen=True):
    """To whoever gave an order. One that is obeyed and starts no run gets none."""

    refusal: str | None = None
    started: Started | None = None


encode = msgpack.encode
read_reply = msgpack.Decoder(Reply).decode
_orders: msgpack.Decoder[o.Order] = msgpack.Decoder(
    Start | Fork | Wake | o.Respond | o.Message | o.Pause | o.Resume | o.Cancel | o.Deleted
    | o.PauseToo | o.ResumeToo | o.CancelToo | o.Ended | o.Revived | o.CapReached | o.Spent
)  # fmt: skip


def read_order(body: bytes) -> o.Order:
    try:
        return _orders.decode(body)
    except DecodeError as error:
        raise LeviathError(f"it has mail that this version of leviath cannot read ({error}): upgrade it") from None
