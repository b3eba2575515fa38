"""A followed run's questions: asked on the terminal, or pointed out when there is none."""

from __future__ import annotations

import os
import sys
import termios
from collections.abc import Callable, Generator

import click

from leviath.cli import reach
from leviath.cli.output import note, warn
from leviath.cli.respond import in_words
from leviath.cli.typed import edit
from leviath.cli.view import Json, PlainView
from leviath.daemon.client import DaemonAway
from leviath.errors import LeviathError
from leviath.safe_text import harmless
from leviath.wording import one_line, subject

# Yields each prompt, is sent the line that was typed, and returns an `Answer`.
Dialogue = Generator[str, str, Json]

DIFF_COLOURS = {"+": "green", "-": "red", "@": "cyan"}
YES_OR_NO: dict[str, Json] = {"yes": {"approved": True}, "no": {"approved": False}}
APPROVALS: dict[str, Json] = {
    **YES_OR_NO,
    "stage": {"approved": True, "scope": "stage"},
    "run": {"approved": True, "scope": "session"},
    "feedback": {"approved": False, "feedback": ""},
}


def _pick(prompt: str, answers: dict[str, Json]) -> Dialogue:
    """Ask until one of the words, or its first letter, is typed."""
    while True:
        typed = (yield prompt).strip().lower()
        for word, answer in answers.items():
            if typed in (word, word[0]):
                return answer


def _approval(question: Json) -> Dialogue:
    answer = yield from _pick("Allow? [y]es, for this [s]tage, for this [r]un, [n]o, no with [f]eedback: ", APPROVALS)
    return {**answer, "feedback": (yield "Tell the model why: ")} if "feedback" in answer else answer


def _choice(question: Json) -> Dialogue:
    indexes = {str(index + 1): index for index in range(len(question["options"]))}
    for number, option in zip(indexes, question["options"], strict=True):
        note(f"  {number}. {one_line(option)}")
    indexes = {option: index for index, option in enumerate(question["options"])} | indexes
    while (typed := (yield f"Choose 1 to {len(question['options'])}: ").strip()) not in indexes:
        pass
    return {"choice_index": indexes[typed]}


def _text(question: Json) -> Dialogue:
    while not (typed := (yield "> ").strip()) and question["required"]:
        pass
    return {"value": typed}


def _document(question: Json) -> Dialogue:
    choice = yield from _pick("[e]dit it, or [k]eep it: ", {"edit": {"edit": True}, "keep": {}})
    body = question["body"] or ""
    return {"value": edit(body) if choice else body}


DIALOGUES: dict[str, Callable[[Json], Dialogue]] = {
    "tool_approval": _approval,
    "confirm": lambda question: _pick("[y]es or [n]o: ", YES_OR_NO),
    "multiple_choice": _choice,
    "free_text": _text,
    "edit_text": _document,
}


class Questions:
    """Asks one question at a time. It never waits for the keyboard, so a question can still be answered elsewhere."""

    def __init__(self, view: PlainView) -> None:
        self._view = view
        self._has_keyboard = sys.stdin.isatty() and sys.stderr.isatty()
        self._open: list[Json] = []
        self._dealt_with: set[str] = set()
        self._asking: tuple[str, Dialogue] | None = None

    @property
    def is_asking(self) -> bool:
        return self._asking is not None

    def update(self, questions: list[Json]) -> None:
        self._open = [question for question in questions if question["id"] not in self._dealt_with]
        if self._asking and all(question["id"] != self._asking[0] for question in self._open):
            self.withdraw("answered elsewhere, or withdrawn")
        if not self._has_keyboard:
            for question in self._open:
                self._dealt_with.add(question["id"])
                self._view.remark(f"waiting for an answer to {in_words(question)}")
        elif self._open and not self._asking:
            self._ask(self._open[0])

    def withdraw(self, why: str) -> None:
        if self._asking:
            termios.tcflush(sys.stdin, termios.TCIFLUSH)
            click.echo(f"\r\x1b[K({why})", err=True)
            self._end()

    def read_line(self) -> None:
        """Take the line that is ready on stdin."""
        if line := os.read(sys.stdin.fileno(), 1 << 16):
            try:
                self._advance(line.decode(errors="replace").rstrip("\r\n"))
            except DaemonAway:
                raise
            except LeviathError as refusal:
                warn(str(refusal))
                self._end()
                self._open = [question for question in reach.call("questions") if question in self._open]
        else:
            self._has_keyboard = False
            self.withdraw("no more input here")
        self.update(self._open)

    def _ask(self, question: Json) -> None:
        self._view.hold(True)
        termios.tcflush(sys.stdin, termios.TCIFLUSH)  # what was typed before the question does not answer it
        _show(question, self._view.label(question["agent_id"]))
        dialogue = DIALOGUES[question["kind"]](question)
        self._asking = question["id"], dialogue
        click.echo(next(dialogue), err=True, nl=False)

    def _advance(self, line: str) -> None:
        assert self._asking
        question_id, dialogue = self._asking
        try:
            click.echo(dialogue.send(line), err=True, nl=False)
        except StopIteration as finished:
            reach.call("answer", question_id=question_id, answer=finished.value)
            self._dealt_with.add(question_id)
            self._end()

    def _end(self) -> None:
        self._asking = None
        self._view.hold(False)


def _show(question: Json, label: str) -> None:
    is_diff = question["kind"] == "tool_approval" and bool(question["body"])
    lines = [(f"? {label}{question['prompt']}", "yellow")]
    lines += [(line, DIFF_COLOURS.get(line[:1], "") if is_diff else "") for line in subject(question)]
    for text, colour in lines:
        styled = click.style(harmless(text), fg=colour or None)
        click.echo(styled, err=True, color=not os.environ.get("NO_COLOR"))
