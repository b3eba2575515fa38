"""Many runs: listing, searching and deleting them, and the trees that they form."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Iterable
from itertools import starmap
from typing import get_args

from msgspec import Struct, structs, to_builtins

from leviath.errors import LeviathError, did_you_mean
from leviath.http import search
from leviath.http.call import Call, Json, Positive, Refusal, Whole, refused_as
from leviath.http.paging import Order, Page, Pager
from leviath.runs.history import read_record
from leviath.runs.host import Deletion, Skipped
from leviath.runs.records import RunRecord, Status
from leviath.store.listing import Selection, Sort

MOST_IDS = 200
DELETED_AT_ONCE = 500
_STATUSES = {status.replace("_", ""): status for status in get_args(Status)}


class Run(RunRecord, kw_only=True):
    age_secs: int
    working_secs: int


class Listed(Struct, omit_defaults=True):
    """`meta` is a Run, or those of its fields that were asked for."""

    meta: Json
    highlights: list[search.Highlight] = []


class Node(Struct):
    run_id: str
    agent_name: str
    status: Status
    stage: str
    iteration: int
    prompt_tokens: int
    completion_tokens: int
    cost_usd: float | None
    subtree_prompt_tokens: int
    subtree_completion_tokens: int
    subtree_unpriced_calls: int
    subtree_cost_usd: float | None
    children: list[Node]


def served(record: RunRecord) -> Run:
    now = time.time()
    age = max(0, int(now) - record.started_at)
    return Run(**structs.asdict(record), age_secs=age, working_secs=int(record.active.secs(now)))


def page(
    call: Call,
    status: str = "",
    sort: Sort = "started_at",
    order: Order = "desc",
    since: Whole | None = None,
    parent: str = "",
    descendant_of: str = "",
    blueprint: str = "",
    fields: str = "",
    ids: str = "",
    q: str = "",
    q_in: str = "meta,files",
    limit: Positive = 50,
    cursor: str = "",
) -> Page[Listed]:
    """A page of the stored runs."""
    if parent and descendant_of:
        raise LeviathError("give `parent` or `descendant_of`, not both")
    if ids and (cursor or status or since is not None or parent or descendant_of or blueprint or q):
        raise LeviathError("`ids` cannot be given with a cursor or a filter")
    kept = _known("field", _items(fields), Run.__struct_fields__)

    def listed(record: RunRecord, highlights: Iterable[search.Highlight] = ()) -> Listed:
        meta = to_builtins(served(record))
        return Listed({k: meta[k] for k in ("run_id", *kept) if k in meta} if kept else meta, [*highlights])

    if ids:
        records, missing = _by_id(call, ids)
        return Page([listed(record) for record in records], None, len(records), int(time.time()), missing=missing)
    chosen = Selection(
        statuses=_statuses(status),
        parent=parent or None,
        descendant_of=descendant_of or None,
        agent=blueprint or None,
        since=since,
        sort=sort,
        descending=order == "desc",
    )
    places = _known("place to search", _items(q_in), search.PLACES)
    pager, stored = Pager((chosen, q, places), cursor, limit), call.history.stored
    if not q:
        following = [
            (at, listed(read_record(data))) for at, data in chosen.records(stored, pager.after, pager.limit + 1)
        ]
        return pager.page(following, chosen.count(stored))
    with stored.moment():
        hits, is_partial = search.matching(call.history, chosen, q, places)
        found = pager.cut(hits, order)
        records = [call.record(run_id) for run_id in found.items]
        items = [listed(record, search.highlights(call.history, record, q, places)) for record in records]
    return Page(items, found.next_cursor, None if is_partial else found.total, found.server_time, is_partial)


def every(call: Call, status: str = "") -> list[Run]:
    """Every stored run, newest first. Prefer `/api/runs`, which has pages."""
    return [served(record) for record in _records(call, Selection(statuses=_statuses(status)))]


def children(call: Call, run_id: str) -> list[Run]:
    """The runs that this one started, oldest first."""
    below = _records(call, Selection(descendant_of=run_id, descending=False))
    return [served(record) for record in below if record.parent_run_id == run_id]


def forest(call: Call) -> list[Node]:
    """Every run that has no parent, with its descendants."""
    return _nodes(_by_parent(_records(call, Selection(descending=False))), None)


def tree(call: Call, run_id: str) -> Node:
    """A run with its descendants, and what they used together."""
    record = call.record(run_id)
    return _node(record, _by_parent(_records(call, Selection(descendant_of=run_id, descending=False))))


async def delete(call: Call, run_id: str, force: bool = False) -> None:
    """Erase a finished run and its descendants. One whose journal cannot be read takes `force`."""
    call.row(run_id)
    with refused_as(409):
        if damage := None if force else _damage(call, run_id):
            raise LeviathError(damage)
        await call.host.delete(run_id)  # its `force` is another, which would cancel a live run


async def delete_many(call: Call, before: Whole | None = None, ids: str = "", force: bool = False) -> Deletion:
    """Erase the finished runs that were last updated before a time, or those with these ids."""
    if (before is None) == (not ids):
        raise LeviathError("say which runs to delete with either `before` or `ids`")
    if ids:
        records, missing = _by_id(call, ids)
    else:
        records, missing = _records(call, Selection(sort="updated_at", before=before)), []
    deleted, skipped = dict[str, None](), [Skipped(run_id, "there is no such run") for run_id in missing]
    wanted = [record.run_id for record in sorted(records, key=lambda record: record.depth)]
    for start in range(0, len(wanted), DELETED_AT_ONCE):
        some = [run_id for run_id in wanted[start : start + DELETED_AT_ONCE] if run_id not in deleted]
        damaged = {} if force else {run_id: damage for run_id in some if (damage := _damage(call, run_id))}
        done = await call.host.delete_each([run_id for run_id in some if run_id not in damaged])
        deleted |= dict.fromkeys(done.deleted)
        skipped += [*starmap(Skipped, damaged.items()), *done.skipped]
    return Deletion([*deleted], [it for it in skipped if it.id not in deleted])


def _damage(call: Call, run_id: str) -> str | None:
    """Why the run's journal cannot be read."""
    try:
        for _ in call.history.events(run_id):
            pass
    except LeviathError as error:
        return f"{error}; `force=true` deletes it all the same"
    return None


def _items(text: str) -> list[str]:
    return [*dict.fromkeys(filter(None, map(str.strip, text.split(","))))]


def _known(what: str, given: list[str], valid: Iterable[str]) -> list[str]:
    for name in given:
        if name not in valid:
            raise LeviathError(f"'{name}' is not a {what}{did_you_mean(name, valid)}: use {', '.join(valid)}")
    return given


def _statuses(text: str) -> tuple[str, ...]:
    given = [_STATUSES.get(word.lower().replace("_", "").replace("-", ""), word) for word in _items(text)]
    return tuple(sorted(_known("status", given, _STATUSES.values())))


def _records(call: Call, chosen: Selection) -> list[RunRecord]:
    return [read_record(data) for _, data in chosen.records(call.history.stored)]


def _by_id(call: Call, ids: str) -> tuple[list[RunRecord], list[str]]:
    """The runs that exist, and the ids of those that do not."""
    if len(wanted := _items(ids)) > MOST_IDS:
        raise LeviathError(f"`ids` takes at most {MOST_IDS} ids: ask for the rest separately")
    records, missing = [], []
    for run_id in wanted:
        try:
            records.append(call.record(run_id))
        except Refusal:
            missing.append(run_id)
    return records, missing


def _by_parent(records: list[RunRecord]) -> dict[str | None, list[RunRecord]]:
    by_parent = defaultdict(list)
    for record in records:
        by_parent[record.parent_run_id].append(record)
    return by_parent


def _nodes(by_parent: dict[str | None, list[RunRecord]], parent: str | None) -> list[Node]:
    return [_node(record, by_parent) for record in by_parent.get(parent, ())]


def _node(run: RunRecord, by_parent: dict[str | None, list[RunRecord]]) -> Node:
    below = _nodes(by_parent, run.run_id)
    unpriced = run.unpriced_calls + sum(node.subtree_unpriced_calls for node in below)
    return Node(
        run_id=run.run_id,
        agent_name=run.agent_name,
        status=run.status,
        stage=run.current_stage,
        iteration=run.iteration,
        prompt_tokens=run.prompt_tokens,
        completion_tokens=run.completion_tokens,
        cost_usd=run.cost_usd,
        subtree_prompt_tokens=run.prompt_tokens + sum(node.subtree_prompt_tokens for node in below),
        subtree_completion_tokens=run.completion_tokens + sum(node.subtree_completion_tokens for node in below),
        subtree_unpriced_calls=unpriced,
        subtree_cost_usd=None if unpriced else run.cost_priced_usd + sum(n.subtree_cost_usd or 0 for n in below),
        children=below,
    )
