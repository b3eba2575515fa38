"""The `runtime_info` tool: what a run can learn of itself."""

from __future__ import annotations

from msgspec import json

from leviath import __version__
from leviath.runs.live import Run
from leviath.runs.state import State


async def runtime_info(run: Run, index: int, arguments: object) -> str:
    return described(run.state)


def described(state: State) -> str:
    visit = state.visit
    limit, used, window = visit.plan.max_iterations, state.window.prompt_tokens, visit.model.window
    attended = state.launch.attended and not state.launch.yolo
    info = {
        "leviath_version": __version__,
        "run_id": state.id,
        "agent": state.plan.blueprint.agent.name,
        "working_directory": state.launch.workdir,
        "stage": {
            "name": state.stage.name,
            "index": visit.plan.index,
            "of": len(state.plan.stages),
            "iterations": visit.iterations,
            "max_iterations": limit or None,
            "iterations_remaining": max(0, limit + visit.uncapped_iterations - visit.iterations) if limit else None,
        },
        "total_iterations": state.iterations,
        "provider": visit.model.provider,
        "model": visit.model.id,
        "context": {"used_tokens": used, "window_tokens": window, "remaining_tokens": max(0, window - used)},
        "available_tools": list(visit.plan.tools),
        "unattended": not attended,
        "interaction": "A person can be asked." if attended else "Nobody is watching: decide for yourself.",
    }
    return json.format(json.encode(info)).decode()
