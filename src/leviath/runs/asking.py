"""Asking a model: the prompt, the output cap, the spend cap, the bill, and what to do when the call fails."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable
from functools import partial
from typing import Literal

from leviath.context.messages import Instructions, Prompt
from leviath.context.window import Rebase
from leviath.providers.contract import Model, ModelError, PromptTooLong, Reply, Request, StaleReasoning, Usage
from leviath.runs import custom_regions
from leviath.runs import events as e
from leviath.runs.live import Run
from leviath.runs.shelf import Shelf
from leviath.runs.state import State

ROUTING_TOKENS = 2048  # a bare name, after whatever thinking comes first
PROVIDER_REFUSED = "the provider refused "
RECHECK_SECS = 0.25  # how often a run that has lost its provider looks at the config
REPAIRS = 4  # how often a refused prompt is laid out again


class Interrupted(Exception):
    """The run was paused, or reached its spend cap, while its call was waiting to be sent."""


async def ask_stage(run: Run, kind: Literal["stage", "routing"]) -> Reply | None:
    """The reply of the stage's model. With None, the journal says what happened instead."""
    visit, window = run.state.visit, run.state.window
    for caution in window.cautions:
        run.emit(e.Warned(caution))
    repairs = 0
    while True:
        if window.memory.custom:
            await custom_regions.prepare(run)
        if rebase := window.rebase_due(visit.target, last=kind == "routing"):
            run.emit(e.Rebased(rebase))
        has_next = kind == "stage" and visit.model_index + 1 < len(visit.plan.models)
        try:
            if overflow := window.overflow(visit.target):
                raise ModelError(overflow, try_next=True)
            return await call(run, kind, visit.model, request_of(run, kind), window.prompt_tokens, has_next)
        except Interrupted:
            return None
        except ModelError as error:
            repairs += 1
            if isinstance(error, PromptTooLong) and repairs <= REPAIRS:
                run.emit(e.Overflowed(error.tokens, error.limit))
            elif repairs == 1 and (what := _refused(error, window.prompt)):
                run.emit(e.Rebased(Rebase(PROVIDER_REFUSED + what, window.prompt_tokens)))
            elif error.try_next and has_next:
                run.emit(e.FailedOver(visit.plan.models[visit.model_index + 1].label, str(error)))
                repairs = 0
            elif error.blocker == "provider_missing" and await _outwaited(run, visit.model.provider):
                return None
            elif error.blocker:
                run.pause_for(error.blocker, str(error))
                return None
            else:
                run.emit(e.StageEnded("error", str(error), by_model=True))
                return None


async def _outwaited(run: Run, provider: str) -> bool:
    """Waits for a provider to be set up again, or the run to be stopped. False if `stall_timeout_secs` pass first."""
    began = time.monotonic()
    while not 0 < run.config.limits.stall_timeout_secs <= time.monotonic() - began:
        await asyncio.sleep(RECHECK_SECS)
        is_back = not run.engine.providers.catalog(run.engine.read_config(), rescan=True).why_unusable(provider)
        if is_back or run.engine.closing or not run.state.can_step:
            return True
    return False


def _refused(error: ModelError, prompt: Prompt) -> str | None:
    """What the provider objected to, if a new base would be rid of it."""
    if isinstance(error, StaleReasoning):
        return "its earlier thinking"
    # A proxy in front of the vendor may not take all that the vendor does.
    if not (error.blocker or error.try_next) and any(isinstance(message, Instructions) for message in prompt.messages):
        return "instructions among the messages"
    return None


def request_of(run: Run, kind: Literal["stage", "routing"]) -> Request:
    state = run.state
    visit, window, settings = state.visit, state.window, state.stage.model
    routing = kind == "routing"
    cap = min(visit.model.max_output, ROUTING_TOKENS if routing else _output_cap(state))
    return Request(
        window.prompt,
        window.reply_budget(visit.target, cap),
        settings.parameters | {"temperature": 0} if routing else settings.parameters,
        settings.request_timeout_secs or None,
        # Forbidding tools voids the provider's cache of the messages, so it is kept for the second asking.
        forbid_tools=routing and visit.unreadable_routes > 0,
        must_call=not routing and state.stage.require_output and not visit.answered,
        deliver=Shelf(run).content if state.stored else None,
    )


def _output_cap(state: State) -> int:
    model, cap = state.visit.model, state.stage.model.max_output_tokens
    if cap is None or state.visit.cap_raised or (cap.of and not state.window.has(cap.of)):
        return model.max_output
    whole = state.window.size(cap.of) if cap.of else model.window
    return cap.tokens or max(1, round(whole * (cap.percent or 100) / 100))


async def call(
    run: Run, kind: e.CallKind, model: Model, request: Request, input_tokens: int, has_alternative: bool = False
) -> Reply:
    """Make one call, within the spend cap, and journal its bill."""
    engine, state, started_at = run.engine, run.state, time.time()
    expected_usd = _input_cost(model, input_tokens, state.cached_prefix if kind in ("stage", "routing") else 0)

    def admit() -> None:
        if kind != "title" and (engine.closing or not state.can_step):
            raise Interrupted
        if capped := run.tree.reserve(state.id, kind, expected_usd):
            if kind != "title":
                engine.steering.pause_at_cap(run, capped)
            raise Interrupted

    try:
        reply = await engine.models.ask(run, kind, model, request, admit, has_alternative)
        run.emit(e.Billed(kind, model.provider, model.id, reply.usage, started_at))
        engine.steering.charge(run)
    finally:
        run.tree.release(state.id, kind)
    return reply


async def send(
    run: Run, kind: e.CallKind, model: Model, request: Request, admit: Callable[[], None], has_next: bool
) -> Reply:
    """Put a call to the model's provider."""
    engine, state = run.engine, run.state
    shown = kind == "stage" and engine.watchers.are_on(state.launch.root)
    reply = await engine.providers.ask(
        run.config,
        model,
        request,
        lane=state.launch.root,
        has_alternative=has_next,
        admit=admit,
        on_text=engine.watchers.streaming(state) if shown else None,
        on_progress=partial(engine.watchers.preparing, state),
    )
    if shown:
        engine.watchers.flush()
    return reply


def _input_cost(model: Model, tokens: int, cached: int) -> float:
    cached = min(cached, tokens)
    return model.price.of(Usage(cached_tokens=cached, cache_write_tokens=tokens - cached)) if model.price else 0.0
