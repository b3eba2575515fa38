"""A short title for a run, asked for on the side. It never delays or fails the run."""

from __future__ import annotations

import logging
import re

from leviath.context.messages import Prompt, UserMessage
from leviath.providers.contract import ModelError, Request
from leviath.runs import events as e
from leviath.runs.asking import Interrupted, call
from leviath.runs.live import Run
from leviath.runs.state import State
from leviath.safe_text import first_bytes

log = logging.getLogger("leviath")

TASK_BYTES = 2000
TITLE_BYTES = 80
REPLY_TOKENS = 512
TIMEOUT_SECS = 60
_PROMPT = "Write a title of at most 8 words for the task that follows. Do not do the task. Reply with the title alone."
_THINKING = re.compile(r"<(think|thinking|reasoning)>.*?(</\1>|$)", re.DOTALL | re.IGNORECASE)


def is_wanted(state: State) -> bool:
    launch = state.launch
    if launch.parent or state.title:
        return False
    return bool(launch.attended and launch.task and state.plan.sources.models.titlers)


async def give_title(run: Run) -> None:
    task = first_bytes(run.state.launch.task, TASK_BYTES)
    problem = None
    for model in run.state.plan.sources.models.titlers:
        request = Request(
            Prompt((), (_PROMPT,), [UserMessage(task)]), REPLY_TOKENS, timeout_secs=TIMEOUT_SECS, one_off=True
        )
        try:
            reply = await call(run, "title", model, request, len(task) // 4, has_alternative=True)
        except ModelError as error:
            problem = str(error)
        except Interrupted:
            problem = "the spend cap left no room for it"
        except Exception as bug:
            log.exception("the title of run %s hit a bug", run.state.id)
            problem = f"internal error, {bug!a:.200}"
        else:
            title = _title_in(reply.message.text)
            run.emit(e.Titled(title, None if title else f"{model.label} gave no line short enough to be a title"))
            return
    run.emit(e.Titled(None, problem))


def _title_in(reply: str) -> str | None:
    lines = (line.strip().strip("\"'`*\u201c\u201d").strip() for line in _THINKING.sub("", reply).splitlines())
    return next((line for line in lines if line and len(line.encode()) <= TITLE_BYTES), None)
