"""What the daemon itself costs for each turn, with streaming, the journal and exports on. Linux only.

    python benchmarks/load.py [--telemetry] [short|long|many]...

Every run reads a 2 KB file again and again, told to by a loopback model, and then stops.
"""

import re
import sys
import tempfile
import threading
import time
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import NamedTuple

from rig import cpu_secs  # it also puts the tests' support on the path
from support.lev import Lev, stage
from support.model import Answer, ModelServer


class Job(NamedTuple):
    runs: int  # at once
    reads: int  # in each
    latency: float  # of the model, in seconds

    @property
    def turns(self):
        return self.runs * (self.reads + 1)


class Cost(NamedTuple):
    cpu_ms: float  # a turn
    secs: float
    peak_mb: float


JOBS = {"short": Job(50, 20, 0), "long": Job(1, 400, 0), "many": Job(1000, 10, 1)}
WARM_UP = Job(1, 1, 0)  # so that imports are not counted
LINES = [f"line {n:04} of an ordinary text." for n in range(66)]
AGENT = """
[repetition_detection]
enabled = false
[context.regions.conversation]
kind = "sliding_window"
budget = "80%"
max_items = 100000
""" + stage(tools=["read_file", "write_file", "list_dir"], extra="max_iterations = 0")


class Reader:
    """The model of a job. It counts the requests, and the results that the last request of each run holds."""

    def __init__(self, job):
        self.job, self.requests, self.results = job, 0, 0

    def __call__(self, seen):
        self.requests += 1
        if seen.raw.count(b'"tool_result"' if seen.wire == "messages" else b'"tool_call_id"') < self.job.reads:
            return Answer(calls=[("read_file", {"path": "a.txt"})], delay=self.job.latency)
        self.results += seen.raw.count(LINES[-1].encode())
        return Answer(text="Done.", delay=self.job.latency)


def status(pid, field):
    return int(re.search(rf"{field}:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1])


def measure(model, workdir, pid, run, job):
    """What the process `pid` spends on `job`. `run(count)` has it make so many runs, and returns when they end."""
    (workdir / "a.txt").write_text("\n".join(LINES) + "\n")
    model.script = Reader(WARM_UP)
    run(WARM_UP.runs)
    reader = model.script = Reader(job)
    cpu_before, start = cpu_secs(pid), time.monotonic()
    run(job.runs)
    secs, cpu = time.monotonic() - start, cpu_secs(pid) - cpu_before
    made, due = (reader.requests, reader.results), (job.turns, job.runs * job.reads)
    if made != due:
        sys.exit(f"The job was not done as set: requests and tool results were {made}, not {due}.")
    return Cost(1000 * cpu / job.turns, secs, status(pid, "VmHWM") / 1024)


class Discard(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response_only(200)
        self.end_headers()


def collector():
    """The config that sends telemetry to a collector on loopback."""
    server = ThreadingHTTPServer(("127.0.0.1", 0), Discard)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return f'[observability]\nenabled = true\nendpoint = "http://127.0.0.1:{server.server_port}"'


def measure_daemon(root, job, tables=""):
    with closing(Lev(root)) as lev:
        lev.model.close()
        lev.model = ModelServer(strict=False)
        lev.configure(limits="max_concurrent_inferences = 1024", tables=tables)
        lev.agent(AGENT)
        lev("daemon", "start")

        def run(count):
            for line in lev("run", lev.blueprint, "--task", "Read.", "--count", count).stdout.splitlines():
                lev.wait(line.split()[1])

        return measure(lev.model, lev.work, int(lev.home.pid_file.read_text().split()[0]), run, job)


if __name__ == "__main__":
    tables = collector() if "--telemetry" in sys.argv else ""
    for name in [word for word in sys.argv[1:] if word != "--telemetry"] or JOBS:
        with tempfile.TemporaryDirectory() as root:
            cost = measure_daemon(root, JOBS[name], tables)
            disk = sum(file.stat().st_size for file in Path(root, "home").rglob("*") if file.is_file())
        each = f"{cost.cpu_ms:.2f} CPU ms and {disk / 1024 / JOBS[name].turns:.1f} KB a turn"
        print(f"{name}: {each}, {cost.secs:.1f} s, {cost.peak_mb:.0f} MB at most", flush=True)
