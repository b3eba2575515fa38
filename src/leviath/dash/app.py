"""The dashboard: what it knows of the runs, and how it keeps that fresh."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Awaitable, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from textual.app import App

from leviath.config.load import ConfigFile
from leviath.daemon.client import DaemonAway
from leviath.dash.dialogs import Help
from leviath.dash.looks import THEME
from leviath.dash.overview import Overview
from leviath.dash.screens import Page
from leviath.errors import LeviathError, Unavailable
from leviath.paths import Home
from leviath.runs.history import History
from leviath.runs.host import Host
from leviath.runs.records import Question, RunRecord
from leviath.safe_text import harmless
from leviath.setup.agents import Listed, listing

POLL_SECS = 1
SILENCE_SECS = 3
AWAY = "The daemon is not answering, so this may be out of date. `lev daemon start` starts it."

log = logging.getLogger("leviath")


class Dashboard(App[None]):
    CSS_PATH = "dash.tcss"
    TITLE = "leviath"
    ENABLE_COMMAND_PALETTE = False

    def __init__(self, host: Host, home: Home, environ: Mapping[str, str], cwd: str) -> None:
        super().__init__()
        self.host, self.home, self.environ, self.cwd = host, home, environ, cwd
        self.config, self.history = ConfigFile(home, environ), History(home)
        self.records: dict[str, RunRecord] = {}  # oldest first
        self.warning = ""
        self.newcomer: str | None = None  # a run to select once it is listed
        self.hurry = asyncio.Event()  # set it to have the runs read again at once
        self._questions: list[Question] = []
        self._listed: set[str] = set()
        self._overview = Overview()
        self.theme = THEME

    def get_default_screen(self) -> Overview:
        return self._overview

    def on_ready(self) -> None:
        self.run_worker(self._keep_fresh())

    def on_unmount(self) -> None:
        self.history.close()

    async def _keep_fresh(self) -> None:
        def stored() -> list[RunRecord]:
            with closing(History(self.home)) as history:
                return history.records()

        self.records |= {run.run_id: run for run in await asyncio.to_thread(stored)}
        self._show()
        while True:
            self.hurry.clear()
            try:
                async with asyncio.timeout(SILENCE_SECS):
                    await self._read()
                self.warning = self._config_problem()
            except (DaemonAway, TimeoutError):
                self.warning = AWAY
            except LeviathError as error:
                self.warning = f"This may be out of date: {error}"
            self._show()
            with suppress(TimeoutError):
                await asyncio.wait_for(self.hurry.wait(), POLL_SECS)

    async def _read(self) -> None:
        listed = {run.run_id: run for run in await self.host.runs()}
        self._questions = await self.host.questions()
        self.records |= listed
        for run_id in self._listed - listed.keys():  # it finished long ago, or was deleted
            try:
                self.records[run_id] = self.history.record(run_id)
            except Unavailable:
                raise
            except LeviathError:
                self.forget([run_id])
        self._listed = set(listed)

    def _config_problem(self) -> str:
        with suppress(LeviathError):
            self.config.current()
        return f"The config is broken, so the last good one is in force: {self.config.error}" * bool(self.config.error)

    def _show(self) -> None:
        page = next((it for it in reversed(self.screen_stack) if isinstance(it, Page)), None)
        if page and page.is_mounted:  # one that is still opening renews itself once it is open
            page.renew()
        if self.newcomer in self.records:
            self._overview.table.take_in(self.newcomer)
            self.newcomer = None

    def forget(self, run_ids: Iterable[str]) -> None:
        for run_id in run_ids:
            self.records.pop(run_id, None)

    def question_of(self, run: RunRecord) -> Question | None:
        """The first that it or a descendant asks."""
        for question in self._questions:
            asker = self.records.get(question.agent_id)
            while asker and asker.run_id != run.run_id:
                asker = self.records.get(asker.parent_run_id or "")
            if asker:
                return question
        return None

    def agents(self) -> list[Listed]:
        return listing(self.home, self.config.current(), self.environ, Path(self.cwd))

    def tell(self, news: str) -> None:
        log.info("%s", news)
        self.notify(harmless(news), markup=False)

    @contextmanager
    def reporting(self) -> Iterator[None]:
        """What is refused inside it is shown, and the dashboard goes on."""
        try:
            yield
        except (LeviathError, OSError) as refusal:
            log.info("refused: %s", refusal)
            self.notify(harmless(str(refusal)), severity="error", timeout=10, markup=False)

    def attempt(self, work: Awaitable[None]) -> None:
        """Do it in the background, so that keys go on working."""

        async def reported() -> None:
            with self.reporting():
                await work
            self.hurry.set()

        self.run_worker(reported())

    def action_help(self) -> None:
        self.push_screen(Help())
