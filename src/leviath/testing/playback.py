"""A run whose driver is the real one, and whose world is a tape."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from itertools import chain
from typing import Any, NoReturn

from msgspec import structs

from leviath.config.model import Config
from leviath.guard import names
from leviath.guard.decide import Allow, Deny, Verdict
from leviath.guard.policy import configured
from leviath.mime.parts import File
from leviath.providers.contract import Model, ModelError, PromptTooLong, Reply, Request, StaleReasoning
from leviath.runs import batch, fold
from leviath.runs import events as e
from leviath.runs.asking import Interrupted, request_of
from leviath.runs.driver import drive
from leviath.runs.engine import Engine
from leviath.runs.live import Run
from leviath.runs.plan import Plan
from leviath.runs.seeding import REFRESH
from leviath.runs.state import State
from leviath.runs.tree import Member, Tree
from leviath.testing import differences
from leviath.testing.differences import Difference
from leviath.testing.tape import REMADE, Tape, is_given, is_milestone, is_outcome, is_refusal, same_sort
from leviath.tools.catalog import Tool

# These hold an id, a time or a taint that was the world's to give.
_AS_RECORDED = (e.Billed, e.Asked, e.BatchEnded)
_NO_CONFIG = Config()


class Ended(BaseException):
    """Unwinds the driver, once the tape has run out or the replay has parted from it."""

    def __init__(self, difference: Difference | None = None) -> None:
        self.difference = difference


class Playback(Run):
    """`state` follows the driver, `recorded` follows the tape, and `events` gathers what the replay came to."""

    def __init__(
        self,
        engine: Engine,
        state: State,
        recorded: State,
        tape: Tape,
        replan: Callable[[str], Plan],
        blob: Callable[[str], bytes],
    ) -> None:
        super().__init__(engine, state, Tree(), epoch=0)
        self.tree.add(Member(state.id, None, None))
        self.recorded, self.tape = Run(engine, recorded, self.tree, epoch=0), tape
        self.events: list[e.Event] = []
        self._replan, self._blob, self._requests = replan, blob, differences.Requests()

    async def play(self) -> None:
        """Raises `Ended`, unless it reaches the tape's end at rest."""
        while True:
            self._hand_due()
            if self.state.can_step and not self.state.plan.sources.found.unapproved:
                await drive(self)
            elif (coming := self.tape.next) is None and not self.state.question:
                return
            elif coming and is_given(coming):
                self.hand()
            elif coming is None and self.recorded.state.question:
                return
            else:
                self._strays("waits for a person" if self.state.question else differences.of_step(self.state.finish))

    # Keeping in step

    def emit(self, event: e.Event) -> None:
        tape = self.tape
        if (position := tape.find(same_sort(event))) is not None:
            self._catch_up(position)
            event = self._as_at_first(event, self.skip())
        elif tape.position > tape.last_decided and not self.recorded.state.finish:
            self._run_out()
        elif is_milestone(event):
            self._strays(differences.of_step(event))
        else:
            event.at = self.state.updated_at
        self.take(event)
        self._hand_due()

    def _as_at_first(self, event: e.Event, recorded: e.Event) -> e.Event:
        event.at = recorded.at
        match event, recorded:
            case e.Replied(message), e.Replied(first) if message.calls != first.calls:
                if lines := differences.changed(*map(differences.of_calls, (first, message))):
                    self._differs("calls", lines, self.state.iterations + 1)
            case e.Submitted(output), e.Submitted(answer):
                event.output = structs.replace(output, submitted_at=answer.submitted_at)
            case e.Rebased(), _ if is_outcome(recorded):  # only the provider knew what it objected to
                return recorded
        return recorded if isinstance(event, _AS_RECORDED) else event

    def take(self, event: e.Event) -> None:
        if isinstance(event, e.Replanned):
            event = structs.replace(event, plan=self._replan(event.plan).sha256)
        fold.apply(self.state, event)
        self.events.append(event)

    def skip(self) -> e.Event:
        """Move past the tape's next event."""
        event = self.tape.events[self.tape.position]
        self.tape.position += 1
        fold.apply(self.recorded.state, event)
        return event

    def hand(self) -> None:
        """Let the tape's next event happen to the replay."""
        self.take(self.skip())

    def _catch_up(self, position: int) -> None:
        while self.tape.position < position:
            if is_given(event := self.skip()):
                self.take(event)

    def _hand_due(self) -> None:
        self._catch_up(self.tape.due.get(self.tape.position, 0))

    def _hand_through(self, wanted: Callable[[e.Event], bool], step: str) -> None:
        if (position := self.tape.find(wanted)) is None:
            self._strays(step)
        while self.tape.position <= position:
            self.hand()

    def _run_out(self) -> NoReturn:
        while self.tape.next:
            self.hand()
        raise Ended

    def _strays(self, step: str) -> NoReturn:
        position = self.tape.find(is_milestone)
        if position is None and not self.recorded.state.finish:  # it was cancelled here, or is still going
            self._run_out()
        expected = differences.of_step(None if position is None else self.tape.events[position])
        self._differs("route", [f"-{expected}", f"+{step}"])

    def _differs(self, what: str, lines: Iterable[str], turn: int = 0) -> NoReturn:
        state = self.state
        raise Ended(Difference(state.id, turn or state.iterations, state.stage.name, what, tuple(lines)))

    # The effects

    def answer(self, kind: e.CallKind, model: Model, request: Request) -> Reply:
        tape, state, start = self.tape, self.state, self.tape.position
        while tape.next and is_given(tape.next) and not is_outcome(tape.next):
            self.hand()
        goes_on = tape.next is not None and is_outcome(tape.next) and model == state.visit.model
        has_mail = isinstance(tape.next, e.Delivered) and state.inbox and state.stage.accepts_messages
        if kind != "compaction" and (tape.position > start or has_mail) and not goes_on:
            raise Interrupted  # it was paused or restarted at this point, and began the turn again
        if (position := tape.find(is_outcome)) is None:
            self._strays(differences.of_call(kind))
        self._catch_up(position)
        match outcome := tape.events[position]:
            case e.Billed(billed_kind) if billed_kind == kind:
                self._compare(kind, model, request, outcome)
                return self._reply(position, outcome)
            case e.Overflowed(tokens, limit):
                raise PromptTooLong("the prompt is too long", tokens, limit)
            case e.Rebased():
                raise StaleReasoning("its thinking was refused")
            case e.FailedOver(_, cause):
                raise ModelError(cause, try_next=True)
            case e.StageEnded(by_model=False):  # its workdir was lost
                self.hand()
                raise Interrupted
            case e.StageEnded(_, cause) if kind != "compaction":
                raise ModelError(cause)
            case e.Warned(text) if kind == "compaction":
                raise ModelError(text.partition("': ")[2])
        return self._strays(differences.of_call(kind))

    def _compare(self, kind: e.CallKind, model: Model, request: Request, billed: e.Billed) -> None:
        turn = self.state.iterations if kind == "routing" else self.state.iterations + 1
        if (model.provider, model.id) != (billed.provider, billed.model):
            self._differs("model", [f"-{billed.provider}/{billed.model}", f"+{model.label}"], turn)
        if kind == "stage" or kind == "routing":
            if found := self._requests.difference(request_of(self.recorded, kind), request):
                self._differs(*found, turn)
        elif lines := differences.changed(*map(_summary_asked, (self.recorded.state, self.state))):
            self._differs("messages", lines, turn)

    def _reply(self, position: int, billed: e.Billed) -> Reply:
        said = self.tape.reply(position)
        replied = (event for _, event in self.tape.ahead(position + 1) if isinstance(event, e.Replied))
        made = (part for it in replied for part in chain(it.message.parts, *(sent.parts for sent in it.routed)))
        files = tuple(File(self._blob(part.sha256), part.name, part.mime_type, part.deliver) for part in made)
        return Reply(structs.replace(said.message, parts=()), billed.usage, said.cut_off, files)

    async def judge(self, index: int, tool: str) -> Verdict:
        """Refusals and approvals are on the tape, and `perform` hands them over. A question never gets that far."""
        old, new = (_is_denied(run.state, tool) for run in (self.recorded, self))
        if old != new:
            self._differs("permission", [f"{'-' if old else '+'}the blueprint denies {tool}"])
        refusal = self._refusal(index) if tool in names.BLOCKING else None
        return Deny(refusal) if refusal else Allow()

    def _refusal(self, index: int) -> str | None:
        """The recorded result of that call, if it was refused with no question asked."""
        about = (it for _, it in self.tape.ahead() if isinstance(it, e.Asked | e.ToolFinished) and it.index == index)
        first = next(about, None)
        return first.text if isinstance(first, e.ToolFinished) and is_refusal(first) else None

    async def perform(self, index: int, tool: Tool, arguments: Any) -> None:
        def ends_it(event: e.Event) -> bool:
            return type(event) is e.ToolFinished and event.index == index

        assert self.state.batch
        if index in self.state.batch.finished:
            return
        if tool.name in REMADE and not self._refusal(index) and not getattr(arguments, "artifacts", None):
            await batch.perform(self, index, tool, arguments)
        else:
            self._hand_through(ends_it, f"calls {tool.name}")

    async def start_worker(self, call: e.FannedOut, task: str) -> None:
        self._hand_through(lambda event: isinstance(event, e.ChildSpawned | e.WorkerRefused), "starts another worker")

    async def refresh_seeds(self, tools: Mapping[str, Tool]) -> None:
        def is_part(event: e.Event) -> bool:
            return type(event) is e.Changed and event.source.partition(" ")[0] == REFRESH

        while REFRESH not in self.state.visit.done:
            position = self.tape.find(is_part)
            self.emit(e.Changed(REFRESH) if position is None else self.tape.events[position])


def _is_denied(state: State, tool: str) -> bool:
    return configured(state.plan.blueprint, _NO_CONFIG, state.stage, tool).policy == "deny"


def _summary_asked(state: State) -> list[str]:
    job = state.window.summary_due()
    return [state.plan.blueprint.compaction.system_prompt or "", *((job.prompt or "", job.text) if job else ())]
