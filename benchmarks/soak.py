"""A steady, light mix of runs, faults and steering, to show that nothing leaks. Linux only.

    ./dev python benchmarks/soak.py --minutes 30

Two daemons get the same mix, each with a `lev serve` whose WebSocket listeners come and go. One daemon is stopped or
killed every minute. The other is never restarted, so that its leaks add up. The first quarter of the time is a warm-up;
the medians of the second and the last are compared. Exits 1 if one grew, a run did not end or an effect was repeated.
"""

import argparse
import asyncio
import itertools
import json
import os
import random
import re
import shutil
import signal
import sys
import tempfile
import threading
import time
from collections import Counter, defaultdict, deque
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from statistics import median

import aiohttp
from load import cpu_secs, status  # which also makes `support` importable
from support.lev import Lev, stage
from support.model import Answer, ModelServer, calls, dropped, fails

from leviath.daemon.client import Connection
from leviath.errors import LeviathError
from leviath.runs.history import History
from leviath.runs.records import FINISHED

TICK_SECS, RESTART_SECS, DRAIN_SECS = 0.5, 60, 90  # each tick starts one run
STEPS, FAULT_RATE, KEPT_RUNS, TOKEN = 3, 0.08, 200, "soak-token-0123456789abcdef"
# What a median may grow by and still be flat. Runs in flight and bounded pools move each by about half as much.
SLACK = {"MB": 3, "descriptors": 4, "threads": 4, "children": 1}

LIMITS = """
max_concurrent_inferences = 64
inference_retry_attempts = 10
provider_circuit_cooldown_secs = 1
finished_retention_secs = 10
mcp_idle_disconnect_secs = 1
"""
MCP_SERVER = """
import json, sys
for request in map(json.loads, sys.stdin):
    result = {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "serverInfo": {"name": "", "version": ""}}
    if request["method"] == "tools/list":
        result = {"tools": [{"name": "note", "inputSchema": {"type": "object"}}]}
    if request["method"] == "tools/call":
        with open("effects", "a") as effects:
            effects.write(request["params"]["arguments"]["line"] + "\\n")
        result = {"content": [{"type": "text", "text": "Noted."}]}
    if "id" in request:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)
"""
TABLES = f"""
[tool_script_permissions]
shell = "allow"
write_file = "allow"
[[mcp_servers]]
name = "notes"
command = "{sys.executable}"
args = {json.dumps(["-c", MCP_SERVER])}
"""
RHAI_TOOL = """// @tool note
// @description Add a line to the effects
// @param line string required "The line"
shell(`echo ${params.line} >> effects`)
"""
TOOLS = ["read_file", "write_file", "shell", "note", "ask_user_text", "@subagent", "fan_out"]
AGENT = stage(tools=TOOLS, extra='max_iterations = 20\navailable_connectors = ["notes"]')

ITEMS = [{"id": kind, "context": {"job": f"kind={kind}"}} for kind in ("plain", "write")]

# A kind of run, and the call that each of its steps makes. `line` is new in every reply, so one that stands twice
# among the effects was run twice by the runtime.
KINDS = {
    "plain": lambda line, agent: calls("read_file", path="a.txt"),
    "write": lambda line, agent: calls("write_file", path="effects", content=f"{line}\n", append=True),
    "shell": lambda line, agent: calls("shell", command=f"echo {line} >> effects; sleep 0.2"),
    "mcp": lambda line, agent: calls("notes__note", line=line),
    "rhai": lambda line, agent: calls("note", line=line),
    "question": lambda line, agent: calls("ask_user_text", prompt=line),
    "child": lambda line, agent: calls("spawn_agent", blueprint=agent, task="kind=plain", wait=True),
    "fan_out": lambda line, agent: calls("fan_out", agent=agent, items=ITEMS),
}
WITH_EFFECTS = {"write", "shell", "mcp", "rhai"}
FAULTS = {
    "429": fails(429, headers={"retry-after": "1"}),
    "500": fails(500),
    "dropped": dropped(),
    "stalled": Answer(raw=b"event: ping\n", headers={"content-length": "9999"}),  # the rest never comes
}


class Site:
    """A daemon, its `lev serve` and its model, with someone who steers them."""

    def __init__(self, lev):
        self.lev, self.name = lev, lev.root.name
        self.chance, self.numbers, self.tally = random.Random(self.name), itertools.count(), Counter()
        self.started, self.cancelled, self.samples = deque(), set(), defaultdict(list)
        lev.model.close()
        lev.model = ModelServer(self.reply, strict=False)
        lev.configure(top="request_timeout_secs = 5", limits=LIMITS, tables=TABLES, title=True)
        lev.agent(AGENT)
        (lev.blueprint / "tools").mkdir()
        (lev.blueprint / "tools/note.rhai").write_text(RHAI_TOOL)
        (lev.work / "a.txt").write_text("An ordinary line.\n" * 100)
        lev("daemon", "start")
        self.serve = lev.start("serve", "--port", 0, "--token", TOKEN, stderr=None)
        self.url = re.search(r"http://\S+", next(line for line in self.serve.stdout if "listening on" in line))[0]

    def reply(self, seen):
        if self.chance.random() < FAULT_RATE:
            self.tally[fault := self.chance.choice(list(FAULTS))] += 1
            return FAULTS[fault]
        if not seen.tools or len(seen.results) >= STEPS:
            return "Done."
        kind = re.search(r"kind=(\w+)", seen.text)[1]
        answer = KINDS[kind](f"{kind}-{next(self.numbers)}", str(self.lev.blueprint))
        answer.delay = self.chance.uniform(0, 0.3)
        return answer

    @property
    def daemon_pid(self):
        return int(self.lev.home.pid_file.read_text().split()[0])

    def restart(self):
        killed = self.tally["kills"] <= self.tally["clean restarts"]
        if killed:
            os.kill(self.daemon_pid, signal.SIGKILL)
        self.lev("daemon", "restart")
        self.tally["kills" if killed else "clean restarts"] += 1

    def attempt(self, daemon, method, **arguments):
        """A run may end between the listing and the call, which is then refused."""
        with suppress(LeviathError):
            result = daemon.call(method, **arguments)
            self.tally[method] += 1
            return result

    def keep_going(self, daemon):
        """Answer what is asked and resume what is paused. Returns the unfinished runs."""
        for question in daemon.call("questions"):
            answer = {"approved": True} if question["kind"] == "tool_approval" else {"value": "Go on."}
            self.attempt(daemon, "answer", question_id=question["id"], answer=answer)
        going = [run for run in daemon.call("runs") if run["status"] not in FINISHED]
        for run in going:
            if run["status"] == "paused" or run.get("paused"):
                self.attempt(daemon, "resume", run_id=run["run_id"])
        return [run["run_id"] for run in going]

    def steer(self, daemon, going):
        """Start one run, and now and then do something to another."""
        request = {"agent": str(self.lev.blueprint), "cwd": str(self.lev.work), "allow": ["note", "notes__note"]}
        request["task"] = f"kind={self.chance.choice(list(KINDS))}"
        self.started.append(daemon.call("spawn", request=request)["run_id"])
        action = self.chance.choice(["cancel", "pause", "message", "fork", "delete", *[None] * 5])
        if action == "fork":
            if fork := self.attempt(daemon, action, run_id=self.chance.choice(self.started), at=2):
                self.started.append(fork["run_id"])
        elif action == "delete":
            if len(self.started) > KEPT_RUNS and self.attempt(daemon, action, run_id=self.started[0]):
                self.started.popleft()
        elif action and going:
            run = self.chance.choice(going)
            self.attempt(daemon, action, run_id=run, **({"text": "Hurry."} if action == "message" else {}))
            if action == "cancel":
                self.cancelled.add(run)

    def sample(self):
        for name, pid in {"daemon": self.daemon_pid, "serve": self.serve.pid}.items():
            with suppress(FileNotFoundError, ProcessLookupError):  # a thread ended as it was read
                children = sum(len(file.read_text().split()) for file in Path(f"/proc/{pid}/task").glob("*/children"))
                figures = status(pid, "VmRSS") / 1024, len(os.listdir(f"/proc/{pid}/fd")), status(pid, "Threads")
                self.samples[f"{self.name} {name}"].append(dict(zip(SLACK, (*figures, children), strict=True)))

    async def listen(self, stop):
        """One listener after another, to all runs or to the newest. Some say goodbye, and some just vanish."""
        while not stop.is_set():
            path = self.chance.choice(["/ws", *(f"/ws/agents/{run}" for run in list(self.started)[-1:])])
            async with aiohttp.ClientSession(self.url, headers={"Authorization": f"Bearer {TOKEN}"}) as session:
                socket = await session.ws_connect(path)
                with suppress(TimeoutError):
                    async with asyncio.timeout(self.chance.uniform(0.5, 3)):
                        async for _ in socket:
                            self.tally["frames"] += 1
                page = await (await session.get("/api/runs?limit=5", raise_for_status=True)).json()
                for item, view in zip(page["items"], ["lines", "turns", "context", "stages", "result"], strict=False):
                    await (await session.get(f"/api/agents/{item['meta']['run_id']}/{view}")).read()
                if self.chance.random() < 0.5:
                    await socket.close()
            self.tally["listeners"] += 1

    def operate(self, stop):
        restart_at = time.monotonic() + RESTART_SECS
        while not stop.is_set():
            if self.name == "restarted" and time.monotonic() > restart_at:
                self.restart()
                restart_at += RESTART_SECS
            with Connection(self.lev.home.socket) as daemon:
                self.steer(daemon, self.keep_going(daemon))
            time.sleep(TICK_SECS)
            self.sample()
        deadline = time.monotonic() + DRAIN_SECS
        with Connection(self.lev.home.socket) as daemon:
            while self.keep_going(daemon) and time.monotonic() < deadline:
                time.sleep(TICK_SECS)

    def faults(self):
        """What went wrong with the runs and their effects."""
        with closing(History(self.lev.home)) as history:
            records = {record.run_id: record for record in history.records()}
        yield from (f"{run} was lost" for run in self.started if run not in records)
        for run, record in records.items():
            was_cancelled = record.status == "cancelled" and {run, record.parent_run_id} & self.cancelled
            if record.status != "complete" and not was_cancelled:
                yield f"{run} is {record.status}: {record.error or record.waiting_on}"
        effects = Counter((self.lev.work / "effects").read_text().split())
        yield from (f"the effect {line} was had {count} times" for line, count in effects.items() if count > 1)
        yield from (f"no {kind} call had an effect" for kind in WITH_EFFECTS - {line.split("-")[0] for line in effects})
        logs = self.lev.home.root.glob("*.log*")
        yield from (f"{log.name} holds a traceback" for log in logs if "Traceback" in log.read_text())
        self.tally.update({"stored runs": len(records), "effects": len(effects)})


def growth(process, samples):
    """Print a process's early and late medians, and yield those that are not flat."""
    quarter, cells = len(samples) // 4, []
    for figure, slack in SLACK.items():
        early, late = (median(it[figure] for it in part) for part in (samples[quarter:][:quarter], samples[-quarter:]))
        cells.append(f"{early:.4g} -> {late:.4g}")
        if late > early + slack:
            yield f"{process}: {figure} grew from {early:.4g} to {late:.4g}"
    print(f"{process:18}", *(f"{cell:>14}" for cell in cells))


def strays(root):
    """The processes that still work in `root`."""
    for link in Path("/proc").glob("[0-9]*/cwd"):
        with suppress(OSError):
            if link.readlink().is_relative_to(root):
                yield f"process {link.parent.name} outlived its daemon"


def soak(root, secs):
    with ExitStack() as stack, ThreadPoolExecutor() as pool:
        sites = [Site(stack.enter_context(closing(Lev(root / name)))) for name in ("steady", "restarted")]
        stop = threading.Event()
        work = [pool.submit(site.operate, stop) for site in sites]
        work += [pool.submit(asyncio.run, site.listen(stop)) for site in sites]
        try:
            wait(work, secs, FIRST_EXCEPTION)
        finally:
            stop.set()
        for piece in work:
            piece.result()
        print(f"{'early -> late':18}", *(f"{figure:>14}" for figure in SLACK))
        faults = [fault for site in sites for it in site.samples.items() for fault in growth(*it)]
        for site in sites:
            faults += [f"{site.name}: {fault}" for fault in site.faults()]
            print(f"\n{site.name}:", ", ".join(f"{what} {count:,}" for what, count in sorted(site.tally.items())))
        print(f"\nThe steady daemon used {cpu_secs(sites[0].daemon_pid) / secs:.1%} of a core.")
    time.sleep(1)
    return [*faults, *strays(root)]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--minutes", type=float, default=30)
    minutes = parser.parse_args().minutes
    scratch = Path(tempfile.mkdtemp(prefix="soak-")).resolve()
    if found := soak(scratch, minutes * 60):
        sys.exit("\n".join([*found, f"The journals and logs are in {scratch}."]))
    shutil.rmtree(scratch)
    print("Flat. Every run ended, and no effect was repeated.")
