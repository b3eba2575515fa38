"""A run turn by turn: what each request cost and held, and the way that the run took through its stages."""

from __future__ import annotations

from msgspec import Struct

from leviath.blueprint.model import Blueprint
from leviath.blueprint.routes import successors
from leviath.runs import events as e
from leviath.runs.history import History
from leviath.runs.points import Base, Bases


class Fill(Struct, frozen=True):
    name: str
    current_tokens: int
    max_tokens: int
    hidden: bool


class Turn(Struct, frozen=True, kw_only=True):
    turn: int  # from 1
    stage: str
    model: str
    started_at: float
    ended_at: float
    prompt_tokens: int
    completion_tokens: int
    cached_tokens: int
    cache_write_tokens: int
    cost_usd: float | None
    cache_share: float  # of the input, from 0 to 1
    max_tokens: int  # the window
    regions: list[Fill]
    base: Base | None  # if this request was the first of a new one


class Vertex(Struct, frozen=True):
    name: str
    mode: str
    description: str


class Arc(Struct, frozen=True, rename={"source": "from", "target": "to"}):
    source: str
    target: str
    condition: str  # an edge's own, `next` for file order, or `merge` and `worker` for a fan-out
    hint: str | None = None


class Step(Struct, frozen=True):
    stage: str
    turn: int  # the first of the visit
    at: float


class Graph(Struct, frozen=True):
    entry: str
    stages: list[Vertex]
    edges: list[Arc]
    path: list[Step]


def turns(history: History, run_id: str, after: int = 0) -> list[Turn]:
    found, noticed, bases = [], Bases(), {}
    for event, state in history.replay(run_id):
        if base := noticed.see(event, state):
            bases[base.turn] = base
        if isinstance(event, e.Billed) and event.kind == "stage" and state.iterations >= after:
            usage, memory = event.usage, state.window.snapshot(entries=False)
            turn = Turn(
                turn=state.iterations + 1,
                stage=state.stage.name,
                model=f"{event.provider}/{event.model}",
                started_at=event.started_at,
                ended_at=event.at,
                prompt_tokens=usage.prompt_tokens,
                completion_tokens=usage.completion_tokens,
                cached_tokens=usage.cached_tokens,
                cache_write_tokens=usage.cache_write_tokens,
                cost_usd=usage.cost_usd,
                cache_share=usage.cached_tokens / (usage.input_tokens or 1),
                max_tokens=memory.max_tokens,
                regions=[Fill(it.name, it.current_tokens, it.max_tokens, it.hidden) for it in memory.regions],
                base=bases.get(state.iterations + 1),
            )
            found.append(turn)
    return found


def graph(history: History, run_id: str) -> Graph:
    """Of the blueprint that the run started with, whatever has become of its file."""
    path = []
    for event, state in history.replay(run_id):
        if isinstance(event, e.StageEntered):
            path.append(Step(event.stage, state.iterations + 1, event.at))
    blueprint = state.plan.blueprint
    stages = [Vertex(name, stage.mode, stage.description) for name, stage in blueprint.stages.items()]
    return Graph(blueprint.entry, stages, arcs(blueprint), path)


def arcs(blueprint: Blueprint) -> list[Arc]:
    found = []
    for name, stage in blueprint.stages.items():
        for target in successors(blueprint, name):
            edge = (stage.transitions or {}).get(target)
            implied = "merge" if target == stage.merge_stage else "next"
            found.append(Arc(name, target, edge.condition, edge.hint) if edge else Arc(name, target, implied))
        if stage.worker_stage:
            found.append(Arc(name, stage.worker_stage, "worker"))
    return found
