"""Questions that a tool call puts to a person, and what counts as an answer."""

from __future__ import annotations

from typing import Any

from leviath.errors import LeviathError
from leviath.guard.decide import Ask
from leviath.runs import events as e
from leviath.runs import taint
from leviath.runs.live import Run
from leviath.runs.records import Answer, Question
from leviath.tools import run_level as tools

APPROVALS = {
    "Allow once": Answer(approved=True),
    "Allow for this stage": Answer(approved=True, scope="stage"),
    "Allow for this run": Answer(approved=True, scope="session"),
    "Deny": Answer(approved=False),
    "Deny with feedback": Answer(approved=False),
}
_YES_OR_NO = {"yes": True, "y": True, "no": False, "n": False}
_REMEDIES = {
    "tool_approval": "approve or deny it",
    "confirm": "approve it for yes, or deny it for no",
    "multiple_choice": "answer it with the number of a choice, counting from 0",
    "free_text": "answer it with text",
    "edit_text": "answer it with text",
}
_SILENCE = "The user gave no answer."


def approval(run: Run, tool: str, arguments: dict[str, Any], ask: Ask) -> Question:
    return run.question(
        "approve",
        kind="tool_approval",
        prompt=f"{ask.prompt}\n{run.state.plan.tools[tool].caution}".strip(),
        options=tuple(APPROVALS),
        tool_name=tool,
        tool_arguments=arguments,
        body=ask.diff,
    )


def denial(tool: str, answer: Answer) -> str:
    if answer.approved is None:
        return f"[denied] {tool} needs a person's approval, and nobody answered."
    return f"[denied] The user refused this {tool} call." + (
        f" Their feedback: {answer.feedback}" if answer.feedback else ""
    )


def ask(run: Run, index: int, tool: str, arguments: object) -> None:
    """Put the question of one of the five blocking tools."""
    fields: dict[str, Any]
    match arguments:
        case tools.AskUserChoice():
            fields = {"kind": "multiple_choice", "prompt": arguments.prompt, "options": tuple(arguments.options)}
        case tools.AskUserConfirm():
            fields = {"kind": "confirm", "prompt": arguments.prompt}
        case tools.PresentForReview():
            fields = {"kind": "free_text", "prompt": arguments.title, "body": arguments.markdown, "required": False}
            fields["body_format"] = "markdown"
        case tools.EditDocument():
            fields = {
                "kind": "edit_text",
                "prompt": arguments.prompt or "Edit the document.",
                "body": arguments.content,
            }
        case _:
            assert isinstance(arguments, tools.AskUserText)
            fields = {"kind": "free_text", "prompt": arguments.prompt}
    label = {"present_for_review": "review", "edit_document": "edit"}.get(tool, "ask")
    run.emit(e.Asked(run.question(label, **fields), index))


def told(arguments: object, answer: Answer) -> str:
    """The result of a blocking tool."""
    text = answer.value if answer.value and answer.value.strip() else None
    match arguments:
        case tools.AskUserChoice() if answer.choice_index is not None:
            return f"User chose: {arguments.options[answer.choice_index]}"
        case tools.AskUserChoice() if text:
            return f"User chose: {text}"
        case tools.AskUserConfirm():
            return "User answered: " + {True: "Yes", False: "No", None: "No (nobody answered)"}[answer.approved]
        case tools.PresentForReview() if text:
            return f"User feedback: {text}"
        case tools.PresentForReview() if answer.value is not None:
            return "The user has seen it, and had no feedback."
        case tools.EditDocument():
            return text or arguments.content
    return text or _SILENCE


def fitted(question: Question, answer: Answer) -> Answer:
    """The answer in the one form that its kind of question takes."""
    kind, options = question.kind, question.options
    if answer.feedback and answer.approved:
        raise LeviathError("feedback goes with a denial, not with an approval")
    if answer.approved is not None:
        if kind in ("tool_approval", "confirm") or question.is_gate:
            return Answer(approved=answer.approved, scope=answer.scope, feedback=answer.feedback)
    elif answer.choice_index is not None:
        if options and not 0 <= answer.choice_index < len(options):
            raise LeviathError(f"there is no choice {answer.choice_index}: pick one from 0 to {len(options) - 1}")
        if kind == "tool_approval" or question.is_gate:
            chosen = (APPROVALS | taint.CHOICES)[options[answer.choice_index]]
            feedback = None if chosen.approved else answer.feedback or answer.value
            return Answer(approved=chosen.approved, scope=chosen.scope, feedback=feedback)
        if options:
            return Answer(choice_index=answer.choice_index)
    elif answer.value is not None:
        if kind == "confirm" and (word := answer.value.strip().lower()) in _YES_OR_NO:
            return Answer(approved=_YES_OR_NO[word])
        if kind not in ("tool_approval", "confirm") and not question.is_gate:
            return Answer(value=answer.value)
    remedy = _REMEDIES["tool_approval" if question.is_gate else kind]
    raise LeviathError(f"{question.id} is a {kind} question: {remedy}")
