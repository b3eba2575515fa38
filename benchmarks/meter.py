"""A harness that notes the CPU time and the peak memory of what it is told to do. Linux only."""

import asyncio
import os
import re
import resource
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import contextmanager
from http.client import HTTPConnection
from pathlib import Path

import aiohttp
from rig import cpu_secs, peak_mb
from support.lev import COMMAND, Lev

TOKEN = os.urandom(24).hex()
HEADERS = {"Authorization": f"Bearer {TOKEN}"}
IN_PYTHON = """import leviath, sys
with leviath.Agent(sys.argv[1], yolo=True).stream("Go.") as stream:
    for _ in stream: pass
"""


class Meter(Lev):
    """In a command or a path, `{run}` stands for the latest run and `{blueprint}` for the blueprint."""

    def __init__(self, root):
        super().__init__(root)
        self.figures = {}  # by label: seconds of CPU, and megabytes
        self.run_id = self._server = None

    @contextmanager
    def measure(self, label):
        for pid in self._residents():
            Path(f"/proc/{pid}/clear_refs").write_text("5")  # starts its peak afresh
        peaks, before, commands_before = [], self._residents(), _commands_secs()
        yield peaks
        spent = {pid: secs - before.get(pid, 0) for pid, secs in self._residents().items()}
        total = sum(spent.values()) + _commands_secs() - commands_before
        peaks += [peak_mb(pid) for pid, secs in spent.items() if secs > total / 10]
        self.figures[label] = total, max(peaks, default=0)

    def command(self, *lines, label=None):
        for line in lines:
            self._program(label or f"lev {_plain(line)}", COMMAND, *map(self._filled, line.split()))

    def run(self, label):
        """Run the blueprint, and follow it to its end."""
        said = self._program(label, COMMAND, "run", self.blueprint, "--task", "Go.", "--yolo", "--wait")
        self.run_id = re.search(r"spawned (\S+)", said)[1]

    def run_on_terminal(self, label):
        with self.measure(f"{label}, on a terminal") as peaks:
            terminal = self.terminal("run", self.blueprint, "--task", "Go.", "--yolo", "--wait")
            while terminal._read():
                terminal.raw = b""
                peaks.append(peak_mb(terminal.process.pid))
            terminal.finish()

    def run_over_http(self, label):
        """Start the blueprint with a request, and follow it on a WebSocket."""

        connected, script = threading.Event(), self.model.script
        self.model.script = lambda seen: connected.wait() and script(seen)  # a socket tells only of what comes next

        async def follow():
            job = {"blueprint": self.blueprint.name, "task": "Go.", "yolo": True, "workdir": str(self.work)}
            url = f"http://127.0.0.1:{self._port}"
            async with aiohttp.ClientSession(url, headers=HEADERS, raise_for_status=True) as session:
                started = await (await session.post("/api/agents", json=job)).json()
                async with session.ws_connect(f"/ws/agents/{started['run_id']}", max_msg_size=0) as socket:
                    connected.set()
                    while (frame := await socket.receive_json())["type"] != "agent_completed":
                        pass
            assert frame["status"] == "complete", frame

        shutil.copytree(self.blueprint, self.home.agents / self.blueprint.name, dirs_exist_ok=True)
        self._serve()
        with self.measure(f"{label}, over HTTP"):
            asyncio.run(follow())

    def python(self, label):
        self._program(f"{label}, in Python with its imports", sys.executable, "-c", IN_PYTHON, self.blueprint)

    def request(self, *lines, label=None):
        self._serve()
        for line in lines:
            with self.measure(label or _plain(line)):
                self._send(self._filled(line))

    def _serve(self):
        if not self._server:
            self._server = self.start("serve", "--port", 0, "--token", TOKEN, stderr=subprocess.STDOUT)
            self._port = next(int(at[1]) for line in self._server.stdout if (at := re.search(r"0\.0\.1:(\d+)", line)))
            self._send("GET /api/runs?limit=1")  # so that its imports are not counted

    def _send(self, line):
        connection = HTTPConnection("127.0.0.1", self._port)
        connection.request(*line.split(), headers=HEADERS)
        with connection.getresponse() as response:
            body = response.read()
        assert response.status == 200, body

    def _program(self, label, *words):
        """Returns what it wrote to stderr."""
        with self.measure(label) as peaks, tempfile.TemporaryFile("w+") as errors:
            streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL, "stderr": errors}
            process = subprocess.Popen(words, env=self.env, cwd=self.work, **streams)
            while process.poll() is None:  # `ru_maxrss` would start from the size of this process
                peaks.append(peak_mb(process.pid))
                time.sleep(0.005)
            errors.seek(0)
            said = errors.read()
        assert process.returncode == 0, said[-2000:]
        return said

    def _residents(self):
        """The CPU time so far of the daemon and the server, by process id."""
        pids = [int(self.home.pid_file.read_text().split()[0])] if os.path.exists(self.home.socket) else []
        return {pid: cpu_secs(pid) for pid in pids + ([self._server.pid] if self._server else [])}

    def _filled(self, text):
        return text.format(run=self.run_id, blueprint=self.blueprint)


def _plain(line):
    return line.replace("{run}", "ID").replace(" {blueprint}", "")


def _commands_secs():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
