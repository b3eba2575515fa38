"""What the dashboard asks of its user."""

from __future__ import annotations

import os
from collections.abc import Iterator
from typing import TYPE_CHECKING, cast

from msgspec import to_builtins
from textual.binding import Binding
from textual.containers import Vertical, VerticalScroll
from textual.screen import ModalScreen
from textual.widget import Widget
from textual.widgets import Input, OptionList, Select, Static, TextArea

from leviath.dash.looks import BRIGHT, CYAN, FAINT, GREEN, RED, YELLOW, Block, text
from leviath.dash.pager import Pager
from leviath.errors import LeviathError
from leviath.paths import expand_home, user_home
from leviath.runs.records import Answer, Question, RunRecord, SpawnRequest
from leviath.safe_text import harmless
from leviath.setup.agents import Listed
from leviath.setup.workdirs import too_wide
from leviath.wording import subject

if TYPE_CHECKING:
    from leviath.dash.app import Dashboard

DIFF_COLOURS = {"+": GREEN, "-": RED, "@": CYAN}
ATTENDANCE = {
    False: ("○ Attended: it asks you when it needs to", FAINT),
    True: ("● Unattended: it asks for no approval", f"bold {YELLOW}"),
}
KEYS = {
    "Runs": {
        "↑ ↓ j k": "select",
        "← →": "fold, unfold",
        "Enter": "open",
        "/  s": "filter, sort",
        "Space": "mark several; Esc clears marks and filter",
        "p r x d": "pause, resume, cancel, delete",
        "i": "answer the open question, or send a message",
        "n": "start a run; there Ctrl-Y makes it unattended",
        "a m": "agents, MCP servers",
    },
    "One run": {
        "o l c f g": "output, logs, context, answer, graph",
        "← → 1-9": "pick a stage; 0 shows all",
        ", .": "step through the context's history",
        "/  n N": "search, next match, the one before",
        "y": "copy what is shown",
    },
    "Anywhere": {"Esc": "go back", "q": "quit; runs go on"},
}


class Dialog(ModalScreen[bool]):
    """It closes with True once `submit` has gone through, and stays open to show why it has not."""

    BINDINGS = [Binding("escape", "dismiss(False)"), Binding("ctrl+s", "submit", priority=True)]
    heading, keys = "", "Ctrl-S sends · Esc closes"

    @property
    def dash(self) -> Dashboard:
        return cast("Dashboard", self.app)

    def compose(self) -> Iterator[Widget]:
        self._problem = Static(id="problem")
        box = Vertical(*self.body(), self._problem, id="box")
        box.border_title, box.border_subtitle = text(self.heading), text(self.keys)
        yield box

    def body(self) -> Iterator[Widget]:
        raise NotImplementedError

    async def submit(self) -> None:
        """Raises LeviathError to refuse."""

    def action_submit(self) -> None:
        if not any(worker.node is self for worker in self.workers):  # a second press must not do it twice
            self.run_worker(self._submit())

    async def _submit(self) -> None:
        try:
            await self.submit()
        except (LeviathError, OSError) as refusal:
            self.refuse(refusal)
        else:
            self.dash.hurry.set()
            self.dismiss(True)

    def refuse(self, refusal: Exception) -> None:
        self._problem.display = True
        self._problem.update(text(str(refusal)))

    def on_input_submitted(self) -> None:
        self.action_submit()


def titled(widget: Widget, title: str) -> Widget:
    widget.border_title = text(title)
    return widget


class Confirm(Dialog):
    BINDINGS = [Binding("y", "dismiss(True)"), Binding("n", "dismiss(False)")]
    heading, keys = "Are you sure?", "y yes · n no"

    def __init__(self, question: str) -> None:
        super().__init__()
        self._question = question

    def body(self) -> Iterator[Widget]:
        yield Static(text(self._question))


class Help(Dialog):
    BINDINGS = [Binding("question_mark,q", "dismiss(False)")]
    heading, keys = "Keys", "Esc closes"

    def body(self) -> Iterator[Widget]:
        pieces: list[str | Block] = []
        for place, keys in KEYS.items():
            pieces.append((f"{place}\n", f"bold {BRIGHT}"))
            pieces += [it for key, does in keys.items() for it in ((f"  {key:11}", CYAN), f"{does}\n")]
        yield VerticalScroll(Static(text(*pieces)[:-1]))


class Reply(Dialog):
    """Answers the question or, if there is none, sends the run a message."""

    AUTO_FOCUS = "OptionList, Input, TextArea"

    def __init__(self, run: RunRecord, question: Question | None) -> None:
        super().__init__()
        self._run, self._question = run, question
        self.heading = f"{question.agent_id} asks" if question else f"Message to {run.run_id}"
        self._options = ("Yes", "No") if question and question.kind == "confirm" else question and question.options
        self._is_document = bool(question and question.kind == "edit_text")
        self.keys = f"{'Ctrl-S' if self._is_document else 'Enter'} sends · Tab moves · Esc closes"

    def body(self) -> Iterator[Widget]:
        if question := self._question:
            yield Static(text((question.prompt, f"bold {BRIGHT}")))
            if self._is_document:
                yield TextArea(harmless(question.body or ""))
                return
            if lines := subject(to_builtins(question)):
                colours = DIFF_COLOURS if question.tool_name and question.body else {}
                pager = Pager([(line, colours.get(line[:1], "")) for line in lines])
                pager.styles.height = 2 + sum(len(line) // 60 + 1 for line in lines)
                yield pager
        if self._options:
            yield OptionList(*map(text, self._options))
        if not self._options or (question and question.kind == "tool_approval"):
            yield Input(placeholder="Or deny it, and tell the model why" if self._options else "")

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        if event.option_index == len(self._options or ()) - 1 and self.query(Input):  # the denial with feedback
            self.query_one(Input).focus()
        else:
            self.action_submit()

    async def submit(self) -> None:
        if self._question:
            await self.dash.host.answer(self._question.id, self._answer(self._question))
        else:
            await self.dash.host.message(self._run.run_id, self.query_one(Input).value)

    def _answer(self, question: Question) -> Answer:
        if self._is_document:
            edited, body = self.query_one(TextArea).text, question.body or ""
            return Answer(body if edited == harmless(body) else edited)
        if not self._options:
            if not (typed := self.query_one(Input).value).strip() and question.required:
                raise LeviathError("This question needs an answer.")
            return Answer(typed)
        if isinstance(self.focused, Input):
            return Answer(approved=False, feedback=self.focused.value or None)
        index = self.query_one(OptionList).highlighted
        return Answer(approved=index == 0) if question.kind == "confirm" else Answer(choice_index=index)


class NewRun(Dialog):
    AUTO_FOCUS = "#task"
    BINDINGS = [Binding("ctrl+y", "unattended", priority=True)]
    heading, keys = "New run", "Ctrl-S starts · Ctrl-Y unattended · Tab moves · Esc closes"

    def __init__(self, agents: list[Listed], first: int = 0) -> None:
        super().__init__()
        self._agents, self._first = agents, first
        self._is_unattended = False

    def body(self) -> Iterator[Widget]:
        options = [(text(f"{it.name}  ({it.source})"), it.path) for it in self._agents]
        yield titled(Select(options, allow_blank=False, value=options[self._first][1], compact=True), "Agent")
        yield titled(TextArea(id="task"), "Task")
        yield Vertical(id="inputs")
        yield titled(Input(self.dash.cwd, id="workdir", select_on_focus=False), "Working directory")
        yield Static(text(ATTENDANCE[self._is_unattended]), id="attendance")

    async def on_select_changed(self, event: Select.Changed) -> None:
        inputs = self.query_one("#inputs")
        await inputs.remove_children()
        try:
            takes = await self.dash.host.describe(str(event.value), self.dash.cwd)
        except LeviathError as refusal:
            return self.refuse(refusal)
        self.query_one("#task").display = takes.accepts_task
        return await inputs.mount_all(titled(Input(name=name), name) for name in takes.inputs)

    def action_unattended(self) -> None:
        self._is_unattended = not self._is_unattended
        self.query_one("#attendance", Static).update(text(ATTENDANCE[self._is_unattended]))

    async def submit(self) -> None:
        dash, task = self.dash, self.query_one("#task", TextArea)
        typed = expand_home(self.query_one("#workdir", Input).value, user_home(dash.environ))
        workdir = os.path.realpath(os.path.join(dash.cwd, typed))
        caution = too_wide(workdir, dash.home, dash.environ)
        if caution and not await dash.push_screen_wait(Confirm(f"Warning: {caution}. Run there anyway?")):
            raise LeviathError("Nothing was started.")
        request = SpawnRequest(
            str(self.query_one(Select).value),
            dash.cwd,
            task.text.strip() if task.display else "",
            {it.name: it.value for it in self.query(Input) if it.name and it.value},
            workdir,
            yolo=self._is_unattended,
        )
        started = await dash.host.spawn(request)
        dash.newcomer = started.run_id
        dash.tell("\n".join([f"Started {started.run_id}.", *started.warnings]))
