"""One run, read from the journal. None of this needs the daemon."""

from __future__ import annotations

from itertools import islice
from typing import Literal

from msgspec import Struct, json

from leviath.context.snapshot import Snapshot
from leviath.errors import LeviathError
from leviath.http.call import Call, Positive, Refusal, Whole, refused_as
from leviath.http.paging import Order, Page, Pager
from leviath.http.runs import Run, served
from leviath.runs import points, turn_by_turn
from leviath.runs.narration import logged
from leviath.runs.records import Output, Question, StageRecord, Status

RESULT_BYTES = 64 * 1024
MOST_LOG_BYTES = 1024 * 1024
MOST_POINTS = 100
MOST_LINES = 5000

Stream = Literal["output", "logs"]


class Outcome(Struct):
    run_id: str
    status: Status
    output: str
    final_output: Output | None
    error: str | None
    prompt_tokens: int
    completion_tokens: int


class Ledger(Struct):
    run_id: str
    stages: list[StageRecord]


class NumberedLine(Struct):
    number: int  # from 1
    at: float
    stage: str
    kind: str
    text: str


class Transcript(Struct):
    lines: list[NumberedLine]
    more: bool


def run(call: Call, run_id: str) -> Run:
    """The run at a glance."""
    return served(call.record(run_id))


def result(call: Call, run_id: str) -> Outcome:
    """The answer, and the end of what the model wrote."""
    call.row(run_id)
    ended = call.history.result(run_id)
    it, text = ended.record, _log(call, run_id, "output", None)[-RESULT_BYTES:].decode(errors="ignore")
    return Outcome(run_id, it.status, text, ended.output, it.error, it.prompt_tokens, it.completion_tokens)


def stages(call: Call, run_id: str) -> Ledger:
    """What each stage used."""
    call.row(run_id)
    return Ledger(run_id, call.history.stages(run_id))


def question(call: Call, run_id: str) -> Question:
    """The run's open question."""
    row = call.row(run_id)
    if row.question is None or row.finished_at:
        raise Refusal(404, f"run {run_id} has no open question")
    return json.decode(row.question, type=Question)


def questions(call: Call) -> list[Question]:
    """The open questions of all runs."""
    return [json.decode(data, type=Question) for data in call.history.stored.questions()]


def context(call: Call, run_id: str, turn: Positive | None = None) -> Snapshot:
    """The memory as it is now, or as the request of a turn was made from it."""
    call.row(run_id)
    with refused_as(404):
        return points.point_at(call.history, run_id, turn, sent=False).context


def context_history(
    call: Call, run_id: str, order: Order = "asc", limit: Positive = 50, cursor: str = ""
) -> Page[points.Point]:
    """The memory at the start and end of each visit, at each new base, and now."""
    call.row(run_id)
    pager = Pager((run_id, order), cursor, limit, most=MOST_POINTS)
    return pager.cut([((it.turn, n), it) for n, it in enumerate(points.history_of(call.history, run_id))], order)


def logs(call: Call, run_id: str, stage: str = "", stream: Stream = "output", tail: Whole = 32768) -> str:
    """The end of a stage's log. `stage` is an index or `all`; the current stage if unset."""
    choices: dict[str, str | None] = {"": call.record(run_id).current_stage, "all": None}
    names = call.history.plans.get(call.history.spawned(run_id).plan).stages
    choices |= {str(index): name for index, name in enumerate(names)}
    if stage not in choices:
        raise LeviathError(f"`stage` must be `all`, or an index from 0 to {len(names) - 1}")
    data = _log(call, run_id, stream, choices[stage])
    if (start := len(data) - min(tail, MOST_LOG_BYTES)) > 0:
        data = data[start - 1 :].partition(b"\n")[2]
    return data.decode()


def lines(call: Call, run_id: str, after: Whole = 0, limit: Positive = 1000) -> Transcript:
    """The transcript, past the line numbered `after`."""
    call.row(run_id)
    limit = min(limit, MOST_LINES)
    following = islice(enumerate(call.history.lines(run_id), 1), after, after + limit + 1)
    found = [NumberedLine(number, line.at, line.stage, line.kind, line.text) for number, line in following]
    return Transcript(found[:limit], len(found) > limit)


def each_turn(call: Call, run_id: str, after: Whole = 0) -> list[turn_by_turn.Turn]:
    """Each turn past the one numbered `after`: its cost, its tokens and the fill of each region."""
    call.row(run_id)
    return turn_by_turn.turns(call.history, run_id, after)


def graph(call: Call, run_id: str) -> turn_by_turn.Graph:
    """The stages and edges of the run's own blueprint, and the path that it has taken."""
    call.row(run_id)
    return turn_by_turn.graph(call.history, run_id)


def _log(call: Call, run_id: str, stream: Stream, stage: str | None) -> bytes:
    entries = (logged(line) for line in call.history.lines(run_id) if stage in (None, line.stage))
    return "".join(text for name, text in entries if name == stream).encode()
