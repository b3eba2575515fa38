"""Tries each thing that a run depends on, in order, and says which is at fault."""

from __future__ import annotations

import asyncio
import json
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Literal

from msgspec import Struct
from msgspec.structs import replace

from leviath.blueprint.load import parse
from leviath.blueprint.locate import MANIFEST
from leviath.blueprint.models import ModelRef
from leviath.config.cluster import require_extra
from leviath.config.load import load_config
from leviath.config.model import Config
from leviath.context.messages import Prompt, UserMessage
from leviath.daemon import lifecycle
from leviath.daemon.client import Connection, try_connect
from leviath.errors import LeviathError
from leviath.guard.yolo import load_profiles
from leviath.paths import Home
from leviath.providers.catalog import Catalog
from leviath.providers.choose import TRY_LOCAL, line_up
from leviath.providers.client import Providers
from leviath.providers.contract import Model, Reply, Request
from leviath.providers.vendors import why_missing
from leviath.runs.records import FINISHED
from leviath.setup import brave, models
from leviath.setup.cluster import try_temporal
from leviath.store.sqlite import Sqlite

if TYPE_CHECKING:
    from leviath.store.postgres import Worker

PROBE, PROBE_TOKENS, PROBE_SECS = "Reply with the one word OK.", 64, 60
_USUAL_MODELS = (
    "claude-sonnet-4-6", "claude-sonnet-5", "gpt-5.4-mini", "gemini-3.5-flash", "grok-4.3",
    "muse-spark-1.3", "global.anthropic.claude-sonnet-5",
)  # fmt: skip
_ESSENTIAL = ("config", "resolve", "inference")  # what follows one of these makes no sense without it

Status = Literal["ok", "warn", "fail"]
Finding = tuple[Status, str] | None  # None: there is nothing to check


class Check(Struct, frozen=True, omit_defaults=True):
    name: str
    status: Status
    detail: str
    elapsed_ms: int | None = None


def examine(
    home: Home, environ: Mapping[str, str], *, model: str | None = None, offline: bool = False, daemon: bool = True
) -> Iterator[Check]:
    """Each check as it ends. Offline, no provider is asked anything and no daemon is started."""
    it = _Examination(home, environ, model, offline)
    quick = {"config": it.load, "yolo": it.yolo, "search": it.search, "sign-in": it.sign_ins, "journal": it.journal}
    quick |= {"postgres": it.postgres, "temporal": it.temporal, "workers": it.workers}
    live = {} if offline else {"inference": it.inference, **({"daemon": it.daemon} if daemon else {})}
    steps: dict[str, Callable[[], Finding]] = {**quick, "resolve": it.resolve, **live}
    for name, step in steps.items():
        began = time.monotonic()
        try:
            finding = step()
        except (LeviathError, OSError) as error:
            finding = "fail", str(error)
        if finding:
            yield Check(name, *finding, round((time.monotonic() - began) * 1000) if name in live else None)
            if finding[0] == "fail" and name in _ESSENTIAL:
                return


class _Examination:
    config: Config  # these two are set by `load`
    catalog: Catalog
    model: Model | None = None  # set by `resolve`, unless the keys are elsewhere
    fleet: list[Worker] | None = None  # set by `postgres`

    def __init__(self, home: Home, environ: Mapping[str, str], override: str | None, offline: bool) -> None:
        self.home, self.environ, self.override, self.offline = home, environ, override, offline

    def load(self) -> Finding:
        self.config, path = load_config(self.home, self.environ), self.home.config_file
        self.catalog = models.remembered(self.home, self.config, self.environ)
        if self.config.cluster:
            require_extra()
        idle = (f"{key} has no effect ({reason})" for key, reason in self.config.idle_keys.items())
        if remarks := [*self.config.warnings, *idle]:
            return "warn", "; ".join(remarks)
        ready = ", ".join(self.catalog.configured) or "none"
        return "ok", f"{path if path.exists() else 'no config.toml, so the defaults hold'}; providers: {ready}"

    def yolo(self) -> Finding:
        if not self.home.yolo_file.exists():
            return None
        return "ok", f"profiles: {', '.join(load_profiles(self.home.yolo_file)) or 'none'}"

    def search(self) -> Finding:
        lack = brave.lack(self.config, self.environ)
        return ("warn", lack) if lack else ("ok", "web_search uses Brave")

    def sign_ins(self) -> Finding:
        given = self.config.providers
        wanted = {"codex": given.codex_enabled, "grok": given.grok_enabled, "claude-code": given.claude_code_enabled}
        faults = [why_missing(self.config, name) for name, enabled in wanted.items() if enabled]
        return ("warn", "; ".join(faults)) if faults else None

    def journal(self) -> Finding:
        if self.config.cluster or not self.home.database.exists():
            return None
        Sqlite(self.home.database).close()
        if daemon := try_connect(self.home.socket):
            with daemon:
                if error := daemon.call("health")["journal"]["last_error"]:
                    return "fail", f"the daemon could not write to it: {error}"
        return "ok", str(self.home.database)

    def postgres(self) -> Finding:
        if not self.config.cluster:
            return None
        from leviath.store.postgres import Postgres

        with closing(Postgres(self.config.cluster.postgres)) as store:
            self.fleet = store.workers()
        return "ok", "it holds the cluster's journal"

    def temporal(self) -> Finding:
        if not (cluster := self.config.cluster):
            return None
        try_temporal(cluster, self.environ)
        return "ok", f"{cluster.temporal}, namespace '{cluster.namespace}'"

    def workers(self) -> Finding:
        if self.fleet is None or not (cluster := self.config.cluster):
            return None
        queues = Counter(queue for worker in self.fleet for queue in worker.queue.split(","))
        if serving := queues[cluster.queue]:
            return "ok", f"{serving} on queue '{cluster.queue}'"
        if others := ", ".join(sorted(queues)):
            return "warn", f"none on queue '{cluster.queue}', so a run needs `--queue` with one of: {others}"
        return "fail", "none is connected, so runs would wait: start one with `lev worker`"

    def resolve(self) -> Finding:
        catalog, ready = self.catalog, self.catalog.configured
        if self.config.cluster and not ready:
            return "ok", "no provider is configured here, and only the cluster's workers need one"
        if not (ready or self.override):
            return "fail", f"no provider is configured: run `lev setup`, or export a key. {TRY_LOCAL}"
        if not self.offline:
            catalog = catalog.relisted(ready, self.home.model_cache, self.environ)
        candidates = list(_candidates(catalog))
        blueprint = parse(_blueprint(candidates or [ModelRef(None, _USUAL_MODELS[0])])).blueprint
        lineup = line_up(blueprint, blueprint.stages[blueprint.entry], catalog, self.override)
        unlisted = [name for name in catalog.preferred if name in ready and catalog.listing(name) is None]
        if unlisted and not lineup.candidates and "/" not in (self.override or ""):
            if self.offline:
                return "warn", f"offline, it is not known which models {unlisted[0]} serves"
            return "fail", f"{unlisted[0]} did not list its models: {catalog.listing_error(unlisted[0])}"
        if lineup.fault:
            return "fail", lineup.fault
        self.model = lineup.usable[0]
        return "ok", self.model.label

    def inference(self) -> Finding:
        if not self.model:
            return None
        reply = asyncio.run(self._ask(self.model))
        return "ok", f"{self.model.label} answered {reply.message.text.strip()[:40]!r}"

    async def _ask(self, model: Model) -> Reply:
        config = replace(self.config, limits=replace(self.config.limits, inference_retry_attempts=1))
        request = Request(Prompt((), (), [UserMessage(PROBE)]), PROBE_TOKENS, timeout_secs=PROBE_SECS, one_off=True)
        providers = Providers(self.home, self.environ, lambda _: self.catalog.scripts)
        try:
            return await providers.ask(config, model, request, lane="doctor")
        finally:
            await providers.close()

    def daemon(self) -> Finding:
        with TemporaryDirectory() as scratch, lifecycle.start(self.home) as daemon:
            if self.config.cluster or not self.model:  # the scratch workdir is on this machine alone
                daemon.call("health")
                return "ok", "it reaches the cluster"
            agent = Path(scratch, "doctor")
            agent.mkdir()
            (agent / MANIFEST).write_text(_blueprint([ModelRef(self.model.provider, self.model.id)]), encoding="utf-8")
            request = {"agent": ".", "cwd": str(agent), "inputs": {"ask": PROBE}, "model": self.model.label}
            try:
                (started,) = daemon.spawn(request, 1)
            except LeviathError as error:
                return "fail", f"{error} (it keeps the environment that it started with: try `lev daemon restart`)"
            try:
                return _outcome(daemon, started["run_id"])
            finally:
                daemon.call("delete", run_id=started["run_id"], force=True)


def _candidates(catalog: Catalog) -> Iterator[ModelRef]:
    """A modest model of each preferred provider. Failing that, and unless the config names one, any that it lists."""
    for provider in filter(catalog.routes.__contains__, catalog.preferred):
        usual = filter(None, (catalog.serves(provider, name) for name in _USUAL_MODELS))
        names = [name for name in usual if not catalog.lacks(provider, name)]
        if not catalog.config.fallback_model:
            best_known_first = sorted(models.served(catalog, provider), key=lambda model: model.window_is_guess)
            names += [model.id for model in best_known_first if model.takes_tools]
        yield from (ModelRef(provider, name) for name in names[:1])


def _blueprint(refs: list[ModelRef]) -> str:
    """It takes an input and no task, so that no call is spent on a title."""
    entries = [
        f"{{ provider = {json.dumps(who)}, model = {json.dumps(name)} }}" if who else json.dumps(name)
        for who, name in refs
    ]
    return f"""
        [agent]
        name = "doctor"
        [context.regions.ask]
        kind = "pinned"
        seed = "input"
        [stages.probe]
        max_iterations = 1
        nudge = {{ enabled = false }}
        model = {{ models = [{", ".join(entries)}], parameters = {{ max_output_tokens = {PROBE_TOKENS} }} }}
    """


def _outcome(daemon: Connection, run_id: str) -> Finding:
    deadline = time.monotonic() + PROBE_SECS
    while time.monotonic() < deadline:
        result = daemon.call("result", run_id=run_id)
        if blocked := result.get("blocked"):
            return "fail", f"a run paused: {blocked['remedy']}"
        if (record := result["record"])["status"] == "complete":
            return "ok", "a run completed, and was deleted"
        if record["status"] in FINISHED:
            return "fail", f"a run failed: {record['error'] or record['status']}"
        time.sleep(0.05)
    return "fail", f"a run had not ended after {PROBE_SECS} s: see daemon.log"
