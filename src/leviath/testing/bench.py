"""Where a case runs: the real engine, with a scratch journal and with all that could do harm held back.

A case may be a stranger's. Unless the user allows commands, nothing here starts a process, reaches a server of the
blueprint's or writes outside the scratch workdir.
"""

from __future__ import annotations

import asyncio
import os
import shutil
from collections.abc import Callable, Mapping
from contextlib import aclosing
from pathlib import Path
from typing import Any

from msgspec import structs

from leviath.blueprint.model import Blueprint
from leviath.blueprint.seeds import LiteralSeed
from leviath.config.load import ConfigFile
from leviath.errors import LeviathError
from leviath.guard import names
from leviath.paths import Home, real_path_within
from leviath.runs import events as e
from leviath.runs import seeding, spawning
from leviath.runs.effects import Effects, Models
from leviath.runs.engine import Engine
from leviath.runs.host import Snapshot
from leviath.runs.live import Run
from leviath.runs.records import Answer, Question, SpawnRequest
from leviath.testing.cases import Case
from leviath.tools.catalog import Tool


class Bench(Engine):
    def __init__(
        self, home: Home, environ: Mapping[str, str], case: Case, allows_commands: bool, models: Models | None = None
    ) -> None:
        super().__init__(home, environ, ConfigFile(home, environ), attended=True, models=models)
        self.case, self.allows_commands = case, allows_commands
        self.effects = Effects(refresh_seeds=self._refresh, resolve_seeds=self._resolve, prepare=self._prepare)

    async def run_case(self, blueprint: Path, workdir: Path, answer: Callable[[Question], Answer | None]) -> str:
        """Returns the run's id, once it has finished. Raises LeviathError if it cannot start, or cannot go on.

        A question to which `answer` gives None cancels the run.
        """
        case = self.case
        request = SpawnRequest(
            str(blueprint),
            str(workdir),
            case.input,
            case.inputs,
            model=case.model,
            yolo=case.yolo and bool(case.reply),
            output=case.output,
            max_cost_usd=case.max_cost_usd,
            allow=names.MODIFYING,
            no_seed_commands=not self.allows_commands,
        )
        run_id = (await spawning.spawn_root(self, request)).run_id
        await self.journal.sync()
        async with aclosing(self.watchers.watch(self.journal.stored, run_id)) as updates:
            async for update in updates:
                if isinstance(update, Snapshot) and update.blocked:
                    raise LeviathError(f"the run paused: {update.blocked.remedy}")
                for question in update.questions if isinstance(update, Snapshot) else ():
                    run = self.open(question.agent_id)
                    if run.state.question and run.state.question.question.id == question.id:
                        if given := answer(question):
                            self.steering.answer(run, given)
                        else:
                            self.steering.cancel(self.open(run_id))
        return run_id

    def _for_seeds(self, tools: Mapping[str, Tool]) -> Mapping[str, Tool]:
        harmless = (*names.READING, *names.INFO, *names.CONTEXT)
        return tools if self.allows_commands else {name: tools[name] for name in harmless}

    async def _refresh(self, run: Run, tools: Mapping[str, Tool]) -> None:
        if self.case.seeds:
            run.emit(e.Changed(seeding.REFRESH))
        else:
            await seeding.refresh(run, self._for_seeds(tools))

    async def _resolve(
        self, blueprint: Blueprint, *given: Any, tools: Mapping[str, Tool], **rest: Any
    ) -> seeding.Seeds:
        regions = {
            name: structs.replace(region, seed=LiteralSeed(self.case.seeds[name]))
            if name in self.case.seeds
            else region
            for name, region in blueprint.context.regions.items()
        }
        blueprint = structs.replace(blueprint, context=structs.replace(blueprint.context, regions=regions))
        return await seeding.resolve(blueprint, *given, tools=self._for_seeds(tools), **rest)

    async def _prepare(self, *given: Any) -> list[str]:
        """Checking dependencies and starting sandboxes both run commands that the blueprint chose."""
        return await spawning.prepare(*given) if self.allows_commands else []


async def furnish(workdir: Path, case: Case, tests: Path) -> None:
    """Put the case's fixtures and files in its workdir."""
    try:
        if case.fixtures is not None:
            source = inside(tests.parent, os.path.join(tests.name, case.fixtures), "the blueprint's directory")
            await asyncio.to_thread(shutil.copytree, source, workdir, ignore=_irregular, dirs_exist_ok=True)
        for name, text in case.files.items():
            path = inside(workdir, name, "the workdir")
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text, encoding="utf-8", newline="")
    except OSError as error:
        raise LeviathError(f"its files cannot be put in place: {error}") from None


def inside(root: Path, name: str, what: str) -> Path:
    path = real_path_within(root, name)
    if path is None:
        raise LeviathError(f"the path {name!r} leads out of {what}")
    return path


def _irregular(directory: str, entries: list[str]) -> list[str]:
    """Links could lead anywhere, and a pipe never ends."""
    paths = (Path(directory, name) for name in entries)
    return [path.name for path in paths if path.is_symlink() or not (path.is_file() or path.is_dir())]
