"""All that is true of a run. Only `fold.apply` changes it."""

from __future__ import annotations

from collections import Counter
from typing import cast

from msgspec import Struct, field

from leviath.blueprint.stage import Stage
from leviath.context.messages import AssistantMessage
from leviath.context.window import Target, Window
from leviath.errors import LeviathError
from leviath.mime.parts import Part
from leviath.providers.contract import Model
from leviath.runs import events as e
from leviath.runs.ledger import StageLedger, Tally, VisitLedger
from leviath.runs.plan import Plan, StagePlan
from leviath.runs.records import Answer, Clock, Flags, Output, Status, Wait
from leviath.runs.repetition import Repetition


class FanOut(Struct):
    call: e.FannedOut
    workers: list[str | e.WorkerRefused] = []  # for each item started so far: its run's id, or why it has none
    running: set[str] = set()

    @property
    def queued(self) -> int:
        return len(self.call.items) - len(self.workers)

    @property
    def has_room(self) -> bool:
        return self.queued > 0 and not 0 < self.call.max_workers <= len(self.running)


class Batch(Struct):
    """The calls of the latest reply, by index."""

    message: AssistantMessage
    notes: list[str]  # what the calls earn once they have run
    finished: dict[int, e.ToolFinished] = {}
    started: set[int] = set()
    answers: dict[int, Answer] = {}
    gate_answers: dict[int, Answer] = {}
    gated: set[int] = set()
    attached: dict[int, tuple[Part, ...]] = {}  # what came with `answers`
    stored: list[Part] = []
    placed: set[int] = set()
    children: dict[int, str] = {}
    awaited: set[str] = set()
    fan_out: FanOut | None = None


class Checkpoints(Struct):
    """How far a visit has got through its interaction points."""

    passed: int = 0
    revisions: int = 0
    edit: str | None = None  # the person's version of the document, until the model writes another
    answered: tuple[e.Asked, Answer] | None = None  # not yet acted on


class Visit(Struct):
    """One stay in a stage."""

    plan: StagePlan
    ledger: VisitLedger
    fingerprints: dict[str, object]  # of the regions that its gates want updated, as they were on entry
    ending: e.StageEnded | None = None
    iterations: int = 0
    uncapped_iterations: int = 0  # those made before a person asked for more
    tool_calls: int = 0
    model_index: int = 0
    cut_offs: int = 0
    cap_raised: bool = False
    last_reply: str = ""
    answered: bool = False
    just_answered: bool = False  # the latest reply submitted the answer
    made: set[str] = set()  # the kinds of media that its replies held, such as `image/`
    modified: bool = False  # a modifying call succeeded, or was denied
    edits: Counter[str] = field(default_factory=Counter)
    most_edited: tuple[str, int] = ("", 0)
    sent_back: Counter[e.Check] = field(default_factory=Counter)
    done: set[str] = set()  # endings reached, checks waived and sources of changes that have had their say
    seed_answers: dict[tuple[str, int], Answer] = {}
    route_asked: bool = False
    unreadable_routes: int = 0
    checkpoints: Checkpoints = field(default_factory=Checkpoints)

    @property
    def model(self) -> Model:
        return self.plan.models[self.model_index]

    @property
    def target(self) -> Target:
        return self.plan.targets[self.model_index]

    @property
    def is_capped(self) -> bool:
        return 0 < self.plan.max_iterations <= self.iterations - self.uncapped_iterations


def no_flags(no_output_tools: bool = False) -> Flags:
    return Flags(
        modified_files=[], modified_file_count=0, produced_output=False, no_output_tools=no_output_tools,
        empty_output=False, output_forced=0, gates_forced=0, max_iterations_hit=0, splits_degraded=0,
        required_regions_abandoned=[], searches_run=0, searches_empty=0, workspace_lost=False,
    )  # fmt: skip


class State(Struct, eq=False, kw_only=True):
    id: str
    launch: e.Launch
    plan: Plan
    window: Window
    flags: Flags
    visit: Visit = cast(Visit, None)  # set by the first `StageEntered`, which is committed with `Spawned`
    length: int = 0  # events folded
    started_at: float = 0.0
    updated_at: float = 0.0
    progressed_at: float = 0.0

    batch: Batch | None = None
    question: e.Asked | None = None
    pause: e.Paused | None = None
    finish: e.Finished | None = None

    output: Output | None = None
    artifacts: tuple[Part, ...] = ()  # those of `output`, under the same names
    stored: list[Part] = []  # every part that it has had
    last_reply: str = ""
    title: e.Titled | None = None
    inbox: list[e.Messaged] = []
    children: list[str] = []
    running_children: set[str] = set()
    ended: dict[str, e.ChildEnded] = {}
    grants: frozenset[str] = frozenset()
    stage_grants: frozenset[str] = frozenset()
    server_answers: dict[str, Answer] = {}
    gate_decisions: dict[str, list[e.Gated]] = {}  # by stage
    max_cost_usd: float | None = None
    spend_passed: tuple[float, ...] = ()  # the thresholds that have been announced

    visits: int = 0
    iterations: int = 0
    tool_calls: int = 0
    questions: int = 0
    written: int = 0
    iterations_at_resume: int = 0
    is_just_resumed: bool = False  # no model has been paid since
    silent_visits: int = 0  # visits in a row in which no model replied
    cached_prefix: int = 0  # tokens that the provider should have in its cache
    repetition: Repetition = field(default_factory=Repetition)
    tally: Tally = field(default_factory=Tally)
    clock: Clock = field(default_factory=Clock)
    stages: dict[str, StageLedger] = {}

    @classmethod
    def of(cls, spawned: e.Spawned, plan: Plan) -> State:
        """The state that a journal's first event is applied to."""
        launch, window = spawned.launch, Window(plan.layouts)
        window.expose(launch.taint)
        flags = no_flags(no_output_tools=not plan.can_modify)
        return cls(
            id=spawned.run_id, launch=launch, plan=plan, window=window, flags=flags, max_cost_usd=launch.max_cost_usd
        )

    @property
    def stage(self) -> Stage:
        return self.visit.plan.stage

    @property
    def ledger(self) -> StageLedger:
        return self.stages[self.stage.name]

    @property
    def is_changing_world(self) -> bool:
        """Whether a call has started and has no result yet."""
        return bool(self.batch and self.batch.started - self.batch.finished.keys())

    @property
    def can_step(self) -> bool:
        """Whether the driver has something to do. If not, only an event from outside can change that."""
        if self.finish or self.pause or self.question:
            return False
        batch = self.batch
        if batch is None:
            return not (self.running_children and self._holds_for_children)
        waits_for_workers = batch.fan_out and batch.fan_out.running and not batch.fan_out.has_room
        return not (batch.awaited or waits_for_workers)

    @property
    def _holds_for_children(self) -> bool:
        return self.batch is None and self.visit.ending is not None and self.stage.requires_children

    @property
    def waiting_on(self) -> Wait | None:
        if self.finish:
            return None
        if self.pause and self.pause.wait:
            return self.pause.wait
        if asked := self.question:
            if asked.index is None and not (asked.server or asked.seed):
                return Wait("interaction_point")
            if asked.question.is_gate:
                return Wait("taint_gate")
            return Wait("tool_approval" if asked.question.kind == "tool_approval" else "user_prompt")
        if self.batch and (fan_out := self.batch.fan_out) and fan_out.running:
            return Wait("fan_out_workers", len(fan_out.running) + fan_out.queued)
        if self.running_children and self._holds_for_children:
            return Wait("children", len(self.running_children))
        return None

    @property
    def status(self) -> Status:
        if self.finish:
            return self.finish.status
        if wait := self.waiting_on:
            return "paused" if wait.reason == "needs_setup" else "waiting_input"
        return "paused" if self.pause else "running"

    def check_message(self, text: str, region: str | None, has_files: bool = False) -> None:
        if self.finish and self.status != "complete_interactive":
            raise LeviathError(f"run {self.id} is {self.status}, so nobody would read the message")
        if region and not self.window.has(region):
            raise LeviathError(
                f"run {self.id} has no region '{region}': it has {', '.join(self.window.region_tokens())}"
            )
        if not text.strip() and not has_files:
            raise LeviathError("the message is empty")
