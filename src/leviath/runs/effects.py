"""Where the driver meets the world. A replay answers these from a journal, and a test answers the models' part."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from leviath.blueprint.model import Blueprint
from leviath.config.model import Config
from leviath.guard.decide import Verdict
from leviath.providers.contract import Choice, Model, Reply, Request
from leviath.runs import asking, batch, fan_out, seeding, spawning
from leviath.runs import events as e
from leviath.runs.live import Run
from leviath.tools.catalog import Tool

if TYPE_CHECKING:
    from leviath.providers.client import Providers


class Models(Protocol):
    """What chooses a run's models and answers its calls."""

    async def choose(self, blueprint: Blueprint, config: Config, override: str | None) -> Choice: ...

    async def ask(
        self, run: Run, kind: e.CallKind, model: Model, request: Request, admit: Callable[[], None], has_next: bool
    ) -> Reply:
        """Raises ModelError, or whatever `admit`, which holds the call to the spend cap, raises."""


class RealModels:
    ask = staticmethod(asking.send)

    def __init__(self, providers: Providers) -> None:
        self._providers = providers

    async def choose(self, blueprint: Blueprint, config: Config, override: str | None) -> Choice:
        return await self._providers.choose(blueprint, config, override)


class Effects(NamedTuple):
    """What touches anything outside the run. Those that are given a run journal what came of it."""

    judge: Callable[[Run, int, str, Any, int], Awaitable[Verdict]] = batch.judge
    perform: Callable[[Run, int, Tool, Any], Awaitable[None]] = batch.perform
    start_worker: Callable[[Run, e.FannedOut, str], Awaitable[None]] = fan_out.start_worker
    refresh_seeds: Callable[[Run, Mapping[str, Tool]], Awaitable[None]] = seeding.refresh
    resolve_seeds: Callable[..., Awaitable[seeding.Seeds]] = seeding.resolve
    prepare: Callable[..., Awaitable[list[str]]] = spawning.prepare
