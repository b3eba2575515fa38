"""A `Runtime` in this process, with a scratch home and a loopback model.

async def test_something(runs):  # the fixture: `from support.runs import runs`
    runs.agent(stage(tools=["read_file"]))
    result = await runs.run(calls("read_file", path="a.txt"), "Done.")
    assert "a's text" in runs.requests[1].results[0]

At the end the fixture holds that the script was used exactly, that the model refused no request, and that folding
each journal again gives the record that was exported and the prompts that were sent, and that each run replays.
"""

import asyncio
import json
import os
import re
import time
from contextlib import closing
from pathlib import Path

import pytest
from msgspec import to_builtins
from support.model import MODEL, ModelServer, fails

from leviath.config.cluster import cluster_of
from leviath.context.messages import ResultsMessage
from leviath.paths import Home
from leviath.runs import events as e
from leviath.runs import views
from leviath.runs.history import History
from leviath.runs.records import FINISHED, Answer, SpawnRequest
from leviath.runs.runtime import Runtime
from leviath.testing.replay import replay

PATIENCE_SECS = 20


def toml(value):
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{json.dumps(key)} = {toml(item)}" for key, item in value.items()) + " }"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(toml, value))}]"
    return json.dumps(value, ensure_ascii=False)


def table(header, /, **keys):
    return f"[{header}]\n" + "".join(f"{key} = {toml(value)}\n" for key, value in keys.items())


def models(*names, **keys):
    """A stage's `model`."""
    return {"models": [{"provider": "anthropic", "model": name} for name in names or [MODEL]], **keys}


def stage(name="work", tools=(), **keys):
    """A stage that is never nudged unless `nudge` is given. Its instructions name it: see `Runs.stages_asked`."""
    defaults = {"system_prompt": f"You are in <{name}>.", "model": models(), "nudge": {"enabled": False}}
    return table(f"stages.{json.dumps(name)}", available_tools=tools, **defaults | keys)


def region(name, kind="pinned", **keys):
    return table(f"context.regions.{name}", kind=kind, **{"max_tokens": 4000} | keys)


class Runs:
    LOOK_SECS = 0.003

    def __init__(self, root):
        self.root = Path(root).resolve()
        self.work = self.root / "work"
        self.env = {"PATH": os.environ["PATH"], "HOME": str(self.root / "home")}
        self.home = Home.from_env(self.env)
        for directory in (self.home.root, self.work):
            directory.mkdir(parents=True)
        self.model = ModelServer(self._next_answer)
        self.requests = self.model.requests
        self.runtime = self.latest = None
        self._scripts, self._unscripted = {"": []}, []
        self.configure()
        self.agent(stage())

    # Setting up

    def configure(self, **sections):
        """Takes what `ModelServer.config` takes."""
        self.home.config_file.touch(mode=0o600)
        self.home.config_file.write_text(self.model.config(**sections))

    def agent(self, *tables, name="probe", files=None, takes_task=True, **keys):
        """Install a blueprint. `keys` go in its `[agent]` table, and `files` beside it."""
        head = table("agent", name=name, version="1.0.0", **keys) + (region("task") if takes_task else "")
        for path, text in {"agent.leviath": head + "".join(tables), **(files or {})}.items():
            (file := self.home.agents / name / path).parent.mkdir(parents=True, exist_ok=True)
            file.write_text(text)
        return self.home.agents / name

    def script(self, *answers, when=""):
        """Queue answers for the requests whose system prompt, which holds the task, contains `when`.

        An answer may be a function of the request.
        """
        self._scripts.setdefault(when, []).extend(answers)

    def _next_answer(self, seen):
        script = self._scripts[max((when for when in self._scripts if when in seen.system), key=len)]
        if not script:
            self._unscripted.append(seen.last)
            return fails(400, "the test's script has no answer left")
        answer = script.pop(0)
        return answer(seen) if callable(answer) else answer

    # Running. Where a run's id is left out, it is that of the latest spawn.

    async def start(self, **options):
        self.runtime = await Runtime(self.home, environ=self.env, **options).__aenter__()

    async def stop(self):
        runtime, self.runtime = self.runtime, None
        await runtime.__aexit__(None, None, None)

    async def restart(self, **options):
        await self.stop()
        await self.start(**options)
        await self.runtime.recover()

    async def spawn(self, *answers, agent="probe", task="Do it.", **request):
        self.script(*answers)
        self.started = await self.runtime.spawn(SpawnRequest(str(agent), str(self.work), task, **request))
        self.latest = self.started.run_id
        return self.latest

    async def run(self, *answers, status="complete", **request):
        return await self.wait(status, await self.spawn(*answers, **request))

    async def until(self, look, what):
        """The first true value of `await look()`."""
        deadline = time.monotonic() + PATIENCE_SECS
        while not (value := await look()):
            assert time.monotonic() < deadline, f"gave up waiting for {what}"
            await asyncio.sleep(self.LOOK_SECS)
        return value

    async def wait(self, status="complete", run=None, **waiting_on):
        """The run's result once it has that status, and `waiting_on` has those fields."""

        async def look():
            result = await self.runtime.result(run or self.latest)
            now = result.record
            there = now.status == status and all(getattr(now.waiting_on, k, None) == v for k, v in waiting_on.items())
            assert there or now.status not in FINISHED, f"it is {now.status}, not {status}: {now.error}"
            return there and result

        return await self.until(look, f"the run to be {status} {waiting_on}")

    async def question(self):
        async def look():
            if not (questions := await self.runtime.questions()):
                assert (now := await self.record()).status != "error", f"it failed without asking: {now.error}"
            return questions

        return (await self.until(look, "a question"))[0]

    async def answer(self, value=None, **fields):
        """Answer the next question, and return it."""
        question = await self.question()
        await self.runtime.answer(question.id, Answer(value, **fields))
        return question

    # Reading

    async def record(self, run=None):
        return (await self.runtime.result(run or self.latest)).record

    def history(self):
        return closing(History(self.home))

    def events(self, kind, run=None):
        with self.history() as history:
            return [event for event in history.events(run or self.latest) if isinstance(event, kind)]

    def warnings(self, run=None):
        return "\n".join(event.text for event in self.events(e.Warned, run))

    def results(self, run=None):
        """The text of each tool result, in the order of finishing."""
        return [event.text for event in self.events(e.ToolFinished, run)]

    def path(self, run=None):
        """The stages that the run has entered."""
        return [event.stage for event in self.events(e.StageEntered, run)]

    def text(self, region, run=None):
        with self.history() as history:
            return history.state(run or self.latest).window.text(region)

    def file(self, name, run=None):
        return self.home.runs / (run or self.latest) / name

    def exported(self, name, run=None):
        return json.loads(self.file(name, run).read_text())

    def stages_asked(self):
        """For each request, the stage whose instructions it gave last."""
        return [re.findall(r"You are in <(.*?)>", seen.text)[-1] for seen in self.requests]

    # What must hold after every test

    def check(self):
        assert self.model.refusals == []
        assert self._unscripted == [], "the model was asked more often than the script says"
        assert not any(self._scripts.values()), f"answers were left over: {self._scripts}"
        sent = {_squeezed(b.text for b in seen.blocks if b.kind in ("text", "result")) for seen in self.requests}
        with self.history() as history:
            for record in history.records():
                assert "internal error" not in (record.error or "")
                for event, state in history.replay(record.run_id):
                    if isinstance(event, e.Billed) and event.kind in ("stage", "routing"):
                        assert _words(state.window.prompt) in {*sent, None}, "folding gives a prompt that was not sent"
                assert views.record(state) == record and history.result(record.run_id) == views.result(state)
                if self.file("meta.json", record.run_id).exists():
                    assert self.exported("meta.json", record.run_id) == json.loads(json.dumps(to_builtins(record)))
                    ledger = json.loads(json.dumps(to_builtins(views.stages(state))))
                    assert self.exported("stages.json", record.run_id) == ledger

    async def check_replays(self):
        with self.history() as history:
            for root in (record.run_id for record in history.records() if not record.parent_run_id):
                replayed = await replay(self.home, root)
                assert replayed.difference is None, "the run does not replay: see leviath/testing/tape.py"
                assert replayed.events == {run: list(history.events(run)) for run in replayed.events}


class ClusterRuns(Runs):
    """The same on a cluster of two workers. They share the config, and have no agent but what comes with a run."""

    LOOK_SECS = 0.015

    def __init__(self, root, servers):
        self.table = servers.fresh()
        super().__init__(root)

    def configure(self, **sections):
        super().configure(**sections | {"tables": sections.get("tables", "") + "\n" + table("cluster", **self.table)})

    async def start(self, workers=2, **options):
        from leviath.cluster.front import Front

        self.runtime = await Front(self.home, cluster_of(self.home), environ=self.env, **options).__aenter__()
        self.workers = {}
        for number in range(workers):
            await self.start_worker(f"worker-{number}")

    async def start_worker(self, name, queue=None, config=None, max_runs=100):
        from leviath.cluster.worker import working

        home = self.home._replace(directory=self.root / name, config_override=config or self.home.config_file)
        serving = working(home, self.env, cluster_of(self.home), [queue or self.table["queue"]], max_runs)
        worker = await serving.__aenter__()
        worker.call_grace_secs = 0
        self.workers[name] = serving
        return worker

    async def stop_workers(self, *names):
        await asyncio.gather(*(self.workers.pop(name).__aexit__(None, None, None) for name in names or [*self.workers]))

    async def stop(self):
        await self.stop_workers()
        await super().stop()


def _squeezed(texts):
    return "".join("".join(texts).split())


def _words(prompt):
    """A prompt's text, or None if it holds files, which each wire words in its own way."""
    said = [it for m in prompt.messages for it in (m.results if isinstance(m, ResultsMessage) else [m])]
    return None if any(it.parts for it in said) else _squeezed([*prompt.system, *(it.text for it in said)])


@pytest.fixture
async def runs(request, tmp_path):
    is_on_cluster = getattr(request, "param", None) == "cluster"
    harness = ClusterRuns(tmp_path, request.getfixturevalue("servers")) if is_on_cluster else Runs(tmp_path)
    with harness.model:
        await harness.start()
        yield harness
        if harness.runtime:
            await harness.stop()
    harness.check()
    await harness.check_replays()
