"""Pages. A cursor holds the sort key of the last item given, so none repeats or goes missing as others come and go."""

from __future__ import annotations

import base64
import hashlib
import time
from collections.abc import Sequence
from typing import Any, Generic, Literal, TypeVar

import msgspec
from msgspec import Struct

from leviath.errors import LeviathError
from leviath.http.call import Whole

T = TypeVar("T")
Order = Literal["asc", "desc"]
Numbers, Words = tuple[Whole, Whole], tuple[str, str]


class Page(Struct, Generic[T], omit_defaults=True):
    items: list[T]
    next_cursor: str | None
    total: int | None
    server_time: int
    scan_truncated: bool = False
    missing: list[str] = []


class Pager:
    """`query` is all that a cursor is good for: the sort, the order and the filters."""

    def __init__(self, query: object, cursor: str | None, limit: int, *, key: Any = Numbers, most: int = 200) -> None:
        self.limit, self._mark = min(limit, most), hashlib.sha256(msgspec.json.encode(query)).hexdigest()[:12]
        self.after: Any = self._read(cursor, key) if cursor else None

    def _read(self, cursor: str, key: Any) -> object:
        try:
            mark, after = msgspec.json.decode(base64.urlsafe_b64decode(f"{cursor}=="), type=tuple[str, key])
        except ValueError:
            raise LeviathError("that is not a cursor: send a page's `next_cursor` as it is") from None
        if mark != self._mark:
            raise LeviathError("the cursor belongs to another sort, order or filter: start again without it")
        return after

    def page(self, following: Sequence[tuple[Any, T]], total: int | None) -> Page[T]:
        """`following` holds the items past the cursor, with their keys: at least one more than fit, if there is one."""
        cursor = None
        if len(following) > self.limit:
            position = msgspec.json.encode([self._mark, following[self.limit - 1][0]])
            cursor = base64.urlsafe_b64encode(position).decode().rstrip("=")
        return Page([item for _, item in following[: self.limit]], cursor, total, int(time.time()))

    def cut(self, everything: Sequence[tuple[Any, T]], order: Order) -> Page[T]:
        """A page of items that are all at hand, with their keys."""
        ordered = sorted(everything, key=lambda pair: pair[0], reverse=order == "desc")
        if self.after is not None:
            ordered = [(k, item) for k, item in ordered if (k < self.after if order == "desc" else k > self.after)]
        return self.page(ordered, len(everything))
