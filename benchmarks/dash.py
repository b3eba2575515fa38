"""How `lev dash` answers keys while a daemon drives many runs. Linux only: `python benchmarks/dash.py [RUNS]`."""

import itertools
import os
import statistics
import sys
import time

from rig import cpu_secs, crowd

COUNT = int(sys.argv[1]) if sys.argv[1:] else 1000
PRESSES = 100


def measure(lev, turns):
    began = time.monotonic()
    terminal = lev.terminal("dash")
    terminal.expect(f"{COUNT} running")
    print(f"{COUNT} live runs are on the screen after {time.monotonic() - began:.2f} s")

    waits = []
    for order in itertools.islice(itertools.cycle(["status", "activity", "cost", "newest"]), PRESSES):
        time.sleep(0.1)
        terminal.raw, terminal._seen, began = b"", 0, time.monotonic()
        os.write(terminal._master, b"s")
        terminal.expect(f"by {order}")
        waits.append(1000 * (time.monotonic() - began))
    print(f"sort key to paint: median {statistics.median(waits):.0f} ms, 95% {sorted(waits)[94]:.0f} ms")

    before, began = cpu_secs(terminal.process.pid), time.monotonic()
    while time.monotonic() - began < 10:
        terminal._read()
    print(f"left alone: {(cpu_secs(terminal.process.pid) - before) / (time.monotonic() - began):.0%} of a core")
    print(f"turns made meanwhile: {next(turns)}")


with crowd(COUNT) as (harness, counter):
    measure(harness, counter)
