"""A stage's Rhai hooks: what each is shown, and what it may change. One that objects or breaks fails the run."""

from __future__ import annotations

from typing import Any

from msgspec import structs

from leviath.context.changes import Replace
from leviath.context.messages import AssistantMessage, ToolCall
from leviath.providers.contract import Reply
from leviath.runs import events as e
from leviath.runs.live import Run, RunFailed
from leviath.runs.submission import bounded


async def _ask(run: Run, hook: str, path: str, shown: dict[str, Any]) -> Any:
    """The hook's new value, if it gives one."""
    from leviath.scripts.hooks import Modify, Stop, run_hook
    from leviath.scripts.script import Script

    state = run.state
    context = {"stage": state.stage.name, "stage_index": state.visit.plan.index, **shown}
    verdict = await run_hook(Script(path, state.plan.sources.scripts[path]), hook, context)
    if isinstance(verdict, Stop):
        raise RunFailed(f"in stage '{state.stage.name}', the {verdict.reason}")
    return verdict.value if isinstance(verdict, Modify) else None


def _failure(run: Run, hook: str, reason: str) -> RunFailed:
    return RunFailed(f"the {hook} hook of stage '{run.state.stage.name}' stopped the run: {reason}")


async def on_regions(run: Run, hook: str) -> None:
    """Run `on_stage_enter`, `before_inference` or `on_stage_exit`."""
    if not (path := getattr(run.state.stage.hooks, hook)):
        return
    window = run.state.window
    regions = {name: "\n".join(entry.text for entry in window.entries(name)) for name in window.region_tokens()}
    parts = {name: [part.as_map() for part in held] for name in regions if (held := window.parts(name))}
    texts = await _ask(run, hook, path, {"regions": regions, "parts": parts}) or {}
    changes = tuple(
        Replace(name, text) for name, text in texts.items() if regions.get(name) != text or (name in parts and not text)
    )
    if refusal := next(filter(None, map(window.refusal, changes)), None):
        raise _failure(run, hook, refusal)
    run.emit(e.Changed(hook, changes))


async def on_reply(run: Run, reply: Reply) -> AssistantMessage:
    """The reply as `after_inference` and `on_tool_call` leave it."""
    state, message = run.state, reply.message
    if state.stage.hooks.after_inference or state.stage.hooks.on_tool_call:
        run.emit(e.Heard(message, reply.cut_off))
    if path := state.stage.hooks.after_inference:
        tokens = reply.usage.input_tokens + reply.usage.completion_tokens
        shown = {"response": message.text, "tokens_used": tokens, "tool_calls": [call.name for call in message.calls]}
        if (text := await _ask(run, "after_inference", path, shown)) is not None:
            message = structs.replace(message, text=text)
    if message.calls and (path := state.stage.hooks.on_tool_call):
        shown = {"tool_calls": [{"name": call.name, "arguments": call.arguments} for call in message.calls]}
        if (calls := await _ask(run, "on_tool_call", path, shown)) is not None:
            renamed = (ToolCall(f"hook_{state.length}_{n}", c.name, c.arguments) for n, c in enumerate(calls))
            message = AssistantMessage(message.text, tuple(renamed))
    return message


def _closing(run: Run, hook: str) -> str | None:
    """The last stage's script, else that of the first stage to have one. A worker runs only its part of those."""
    state = run.state
    stages = (state.stage, *(() if state.launch.is_stage_worker else state.plan.blueprint.stages.values()))
    return next(filter(None, (getattr(stage.hooks, hook) for stage in stages)), None)


async def on_completion(run: Run) -> None:
    output = run.state.output
    if path := _closing(run, "on_completion"):
        shown = {"status": "complete", "output": output.content if output else "", "error": ""}
        if (text := await _ask(run, "on_completion", path, shown)) is not None:
            if output is None:
                raise _failure(run, "on_completion", "it changed the answer, and there is none")
            run.emit(e.Submitted(bounded(structs.replace(output, content=text)), run.state.artifacts))


async def on_error(run: Run, error: str) -> str:
    if not (path := _closing(run, "on_error")):
        return error
    try:
        shown = {"status": f"error: {error}", "output": "", "error": error}
        return await _ask(run, "on_error", path, shown) or error
    except RunFailed as failure:
        return f"{error}; then {failure}"
