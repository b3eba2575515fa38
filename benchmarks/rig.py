"""What the benchmarks share: a scratch home with a loopback model, and what a process has used. Linux only."""

import itertools
import os
import re
import sys
import tempfile
import time
from contextlib import closing, contextmanager
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from support.lev import Lev, stage
from support.model import Answer, ModelServer

TURN_SECS = 5


def cpu_secs(pid):
    """Of a process, and of the children that it has waited for."""
    children = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[13:15]
    clock = ~pid << 3 | 2  # as clock_getcpuclockid makes it; /proc counts only whole ticks
    return time.clock_gettime(clock) + sum(map(int, children)) / os.sysconf("SC_CLK_TCK")


def peak_mb(pid):
    """0 once the process has ended."""
    found = re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(found[1]) / 1024 if found else 0


@contextmanager
def scratch(harness=Lev):
    """A harness whose model checks and keeps nothing, and says "Done." until it is given a script."""
    with tempfile.TemporaryDirectory() as root, closing(harness(root)) as lev:
        lev.model.close()
        lev.model = ModelServer(lambda _: "Done.", strict=False)
        lev.configure(limits="max_concurrent_inferences = 1024")
        yield lev


@contextmanager
def crowd(count):
    """A daemon that drives many slow runs. Gives the harness, and a counter of the turns that have been made."""
    turns = itertools.count()
    with scratch() as lev:
        lev.model.script = lambda _: Answer(calls=[("read_file", {"path": f"{next(turns)}.txt"})], delay=TURN_SECS)
        lev.configure(limits=f"max_concurrent_inferences = {count}")
        lev.agent(stage(tools=["read_file"], extra="max_iterations = 0"))
        lev("run", lev.blueprint, "--task", "Read on.", "--count", count)
        yield lev, turns
