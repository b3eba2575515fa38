"""One turn: get ready, ask the stage's model, and see what its reply calls for."""

from __future__ import annotations

import os

from leviath.context.changes import Attach
from leviath.runs import attachments, hooks
from leviath.runs import events as e
from leviath.runs.asking import ask_stage
from leviath.runs.live import Run
from leviath.runs.seeding import REFRESH
from leviath.runs.state import State
from leviath.runs.stuck import stuck
from leviath.runs.summaries import summarize_what_is_due

CUT_OFFS_SENT_BACK = 3
MEDIA_RETRIES = 3
WORKDIR_CHECK_EVERY = 5
_MEDIA = ("image/", "video/", "audio/")


async def take_turn(run: Run) -> None:
    """Every `return` goes back to the driver, which reads the next step from the state."""
    state = run.state
    # 1. Bring the memory up to date.
    if not state.visit.iterations:
        await _arrive(run)
        if not state.can_step:
            return
    await summarize_what_is_due(run)
    if not state.can_step:
        return
    # 2. End the stage at a limit of its own, or pause at the run's.
    if ending := _limit_reached(run):
        run.emit(ending)
        return
    limit = run.config.limits.max_run_iterations
    if 0 < limit <= state.iterations - state.iterations_at_resume:
        run.pause_for("iteration_limit", f"it has made {limit} more turns, its [limits] max_run_iterations")
        return
    # 3. Deliver messages. The turn then starts over, as they may have made a summary due.
    if state.inbox and state.stage.accepts_messages:
        run.emit(e.Delivered())
        return
    # 4. Ask the model.
    await hooks.on_regions(run, "before_inference")
    reply = await ask_stage(run, "stage")
    if reply is None:
        return
    # 5. Record the reply. If it has calls, they are the driver's next step.
    message = await hooks.on_reply(run, reply)
    routed: tuple[Attach, ...] = ()
    if reply.files:
        message, routed = await attachments.with_media(run, message, reply.files)
    run.emit(e.Replied(message, reply.cut_off, routed))
    # 6. If it has none, end the stage or send the model back to work.
    if not message.calls:
        run.emit(_after_text(state, message.text, has_media=bool(message.parts or routed)))


async def _arrive(run: Run) -> None:
    state, done = run.state, run.state.visit.done
    if "on_stage_enter" not in done:
        await hooks.on_regions(run, "on_stage_enter")
    if state.plan.refreshes_seeds and state.visits > 1 and REFRESH not in done:
        await run.engine.effects.refresh_seeds(run, state.plan.tools)


def _limit_reached(run: Run) -> e.StageEnded | None:
    state, visit = run.state, run.state.visit
    if visit.is_capped:
        if visit.just_answered:
            return e.StageEnded("normal")
        return e.StageEnded("capped", f"it reached its limit of {visit.plan.max_iterations} iterations")
    if ending := stuck(state):
        return ending
    if visit.iterations % WORKDIR_CHECK_EVERY == 0 and not os.path.isdir(state.launch.workdir):
        run.emit(e.WorkdirLost())
        return e.StageEnded("error", f"the workdir {state.launch.workdir} no longer exists: restore it and run again")
    return None


def _after_text(state: State, text: str, has_media: bool) -> e.SentBack | e.StageEnded:
    """What follows a reply with no calls."""
    visit = state.visit
    if visit.cut_offs > CUT_OFFS_SENT_BACK:
        return e.StageEnded("normal")
    if visit.cut_offs:
        why = "Your reply was cut off by the output limit, so it is not an answer."
        return e.SentBack("cut_off", (f"{why} Send it again, shorter or split into parts.",))
    formats = (visit.plan.output.format or "", *state.stage.output_routing)
    media = next((label for label in formats if label.startswith(_MEDIA)), None)
    if media and not media.startswith(tuple(visit.made)) and visit.sent_back["media"] < MEDIA_RETRIES:
        said = f'Your reply held none, and said: "{text[:300]}".'
        return e.SentBack("media", (f"This stage must produce {media}. {said} Produce it now.",))
    if visit.tool_calls or has_media or visit.sent_back["nudge"] >= visit.plan.nudges:
        return e.StageEnded("normal")
    return e.SentBack("nudge", (visit.plan.nudge,))
