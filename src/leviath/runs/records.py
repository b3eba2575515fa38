"""What fronts send to a runtime and read from it. Encoded as JSON, these are the shapes that scripts see."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal

from msgspec import Struct

from leviath.mime.parts import Delivery

Status = Literal[
    "starting", "running", "waiting_input", "paused", "complete", "complete_interactive", "error", "cancelled"
]
FINISHED = frozenset({"complete", "complete_interactive", "error", "cancelled"})
TOKEN_KINDS = ("prompt_tokens", "completion_tokens", "cached_tokens", "cache_write_tokens")
Scope = Literal["once", "stage", "session"]


class OutputRequest(Struct, frozen=True, omit_defaults=True):
    """The caller's say in the shape of the answer."""

    format: str | None = None
    instructions: str | None = None
    schema: dict[str, Any] | None = None
    required: bool = False  # even of a blueprint that has no output stage


class Attachment(Struct, frozen=True, omit_defaults=True):
    """A file for the runtime to read and store."""

    path: str  # absolute
    region: str | None = None
    mime_type: str | None = None
    deliver: Delivery | None = None
    name: str | None = None  # the file's own, if unset
    caption: str = ""


class SpawnRequest(Struct, frozen=True, omit_defaults=True):
    agent: str  # a blueprint's path or name
    cwd: str  # what a relative `agent` or `workdir` is relative to
    task: str = ""
    inputs: dict[str, str] = {}
    workdir: str = "."
    model: str | None = None
    yolo: bool = False
    yolo_profile: str | None = None
    allow: tuple[str, ...] = ()
    max_depth: int | None = None
    no_seed_commands: bool = False
    capture_model_input: bool = False  # telemetry, if it is on, sends what this run says and is told
    output: OutputRequest | None = None
    max_cost_usd: float | None = None
    metadata: dict[str, str] = {}
    callback_url: str | None = None  # the daemon posts the outcome here
    callback_secret: str | None = None  # signs that
    attachments: tuple[Attachment, ...] = ()
    blueprint_text: str | None = None  # in place of `agent`
    unattended: bool = False  # nobody will answer, though the runtime is attended
    watched: bool = False  # a watch follows at once, and wants the first reply from its start
    queue: str | None = None  # on a cluster: which workers may take it


class Started(Struct, frozen=True):
    run_id: str
    blueprint_path: str
    workdir: str
    yolo: bool
    warnings: tuple[str, ...]


class Question(Struct, frozen=True):
    id: str
    agent_id: str  # the run that asks
    kind: Literal["free_text", "multiple_choice", "confirm", "tool_approval", "edit_text"]
    prompt: str
    stage_name: str
    options: tuple[str, ...] = ()
    tool_name: str | None = None
    tool_arguments: dict[str, Any] | None = None
    required: bool = True
    body: str | None = None  # for an approval of a write: its diff
    body_format: Literal["plain", "markdown"] = "plain"

    @property
    def is_gate(self) -> bool:
        """The taint gate's is the only multiple choice that is about a call."""
        return self.kind == "multiple_choice" and self.tool_name is not None


class Answer(Struct, frozen=True, omit_defaults=True):
    """`approved` beats `choice_index`, which beats `value`. With none of them, nobody answered."""

    value: str | None = None
    choice_index: int | None = None
    approved: bool | None = None
    scope: Scope = "once"
    feedback: str | None = None
    attachments: tuple[Attachment, ...] = ()  # only with `value`


class Wait(Struct, frozen=True, omit_defaults=True):
    reason: Literal[
        "needs_setup", "interaction_point", "fan_out_workers", "children", "tool_approval", "user_prompt", "taint_gate"
    ]
    outstanding: int | None = None
    blocker: str | None = None  # a provider's, or spend_cap, iteration_limit, journal_unwritable or broken_settings
    remedy: str | None = None


class Clock(Struct):
    """Working time: stopped while paused or waiting on a person."""

    banked_secs: float = 0.0
    since: float | None = None

    def secs(self, now: float) -> float:
        return self.banked_secs + (0 if self.since is None else max(0.0, now - self.since))

    def set(self, running: bool, now: float) -> None:
        if running != (self.since is not None):
            self.banked_secs, self.since = self.secs(now), now if running else None

    def in_whole_seconds(self) -> Clock:
        return Clock(int(self.banked_secs), None if self.since is None else int(self.since))


class Totals(Struct, kw_only=True):
    prompt_tokens: int
    completion_tokens: int
    cached_tokens: int
    cache_write_tokens: int
    cost_usd: float | None  # None, never 0, once a call had no price
    unpriced_calls: int
    cost_is_exact: bool
    cost_priced_usd: float


def total_cost(parts: Sequence[Totals]) -> float | None:
    return None if any(part.unpriced_calls for part in parts) else sum(part.cost_priced_usd for part in parts)


class ModelName(Struct, frozen=True):
    provider: str
    model: str


class Artifact(Struct, frozen=True):
    name: str
    path: str
    mime_type: str
    size: int
    sha256: str


class Output(Struct, frozen=True, omit_defaults=True):
    content: str
    format: str | None
    stage: str
    submitted_at: int
    truncated: bool
    artifacts: tuple[Artifact, ...] = ()


class OutputSummary(Struct, frozen=True, omit_defaults=True):
    bytes: int
    stage: str
    submitted_at: int
    truncated: bool
    format: str | None = None
    artifacts: tuple[Artifact, ...] = ()


class Flags(Struct, kw_only=True, omit_defaults=True):
    modified_files: list[str]
    modified_file_count: int
    produced_output: bool
    no_output_tools: bool
    empty_output: bool
    output_forced: int
    gates_forced: int
    max_iterations_hit: int
    splits_degraded: int
    required_regions_abandoned: list[str]
    searches_run: int
    searches_empty: int
    workspace_lost: bool
    broken_scripts: list[str] = []


class RunRecord(Totals, kw_only=True, omit_defaults=True):
    """A run at a glance: the content of `meta.json`."""

    run_id: str
    agent_name: str
    agent_path: str
    task: str
    model: str
    pid: int
    status: Status
    current_stage: str
    stage_index: int
    num_stages: int
    iteration: int
    tool_calls: int
    workdir: str
    started_at: int
    updated_at: int
    last_progress_at: int
    active: Clock
    error: str | None
    title: str | None
    title_error: str | None
    metadata: dict[str, str]
    callback_url: str | None
    callback_secret: str | None
    parent_run_id: str | None
    children: list[str]
    depth: int
    max_child_depth: int
    flags: Flags
    yolo: bool
    blueprint_digest: str
    stage_models: tuple[ModelName, ...] = ()
    yolo_profile: str | None = None
    waiting_on: Wait | None = None
    output_request: OutputRequest | None = None
    model_override: str | None = None
    read_paths: dict[str, int] | None = None  # declared, granted
    final_output: OutputSummary | None = None
    written_bytes: int = 0
    max_cost_usd: float | None = None
    paused: bool = False  # also while the status is `waiting_input`, which a pause leaves as it is


class VisitRecord(Totals, kw_only=True):
    id: str
    entered_at: int
    left_at: int | None
    active: Clock


class StageRecord(Totals, kw_only=True, omit_defaults=True):
    """A row of the stage ledger, `stages.json`."""

    name: str
    index: int
    status: Literal["pending", "active", "waiting_input", "complete", "error", "skipped"]
    entered: bool
    visit_count: int
    visits: list[VisitRecord]
    region_tokens: dict[str, int]
    first_call_prompt_tokens: int | None
    runaway_warned: bool
    output_cap_raised: bool
    started_at: int | None
    ended_at: int | None
    active: Clock
    models: tuple[ModelName, ...] = ()


class Result(Struct, frozen=True):
    """How a run came to rest: finished, or paused for something that only its caller can mend."""

    record: RunRecord
    output: Output | None
    last_reply: str
    blocked: Wait | None = None  # what it or a descendant paused for

    @property
    def text(self) -> str:
        """The submitted answer, else the last thing that the model said."""
        return self.output.content if self.output else self.last_reply
