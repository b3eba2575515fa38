"""leviath and four other frameworks on the jobs of load.py, one after another, against one kind of model. Linux only.

    ./dev python benchmarks/peers.py [--load short|long|many]... [--peer NAME]... [--small]

The others are installed in peers/.venv on first use, at the versions of peers/requirements.lock. Each figure is of a
fresh process, after one run to warm it up. A framework that makes a request or a tool call too many or too few stops
the benchmark. leviath streams and journals, and its figures are the daemon's; the others do neither.
"""

import argparse
import re
import resource
import subprocess
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path

from load import JOBS, Job, measure, measure_daemon  # which also makes `support` importable
from support.model import MODEL, ModelServer

HERE = Path(__file__).resolve().with_name("peers")
LOCK, PYTHON = HERE / "requirements.lock", HERE / ".venv/bin/python"
PEERS = {"agno": "agno", "langgraph": "langgraph", "pydantic-ai": "pydantic-ai-slim", "openai-agents": "openai-agents"}
SMALL = {"short": Job(5, 20, 0), "long": Job(1, 40, 0), "many": Job(50, 2, 1)}
# This is all of their environment, so they see no key, proxy or tracing endpoint of yours.
QUIET = {"AGNO_TELEMETRY": "false", "LANGSMITH_TRACING": "false", "OPENAI_AGENTS_DISABLE_TRACING": "1"}


def install():
    uv = [sys.executable, "-m", "uv", "--quiet"]
    subprocess.run([*uv, "venv", "--allow-existing", "--python", sys.executable, PYTHON.parents[1]], check=True)
    subprocess.run([*uv, "pip", "sync", "--compile-bytecode", "--python", PYTHON, LOCK], check=True)


def pinned(package):
    return re.search(rf"^{package}==(\S+)", LOCK.read_text(), re.MULTILINE)[1]


def measure_peer(root, job, name):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with ModelServer(strict=False) as model:
        words = [PYTHON, HERE / "frameworks.py", name, model.url, MODEL]
        with subprocess.Popen(words, cwd=root, env={"HOME": root, **QUIET}, **pipes) as peer:

            def run(count):
                print(count, file=peer.stdin, flush=True)
                if "done\n" not in peer.stdout:
                    sys.exit(f"{name} stopped before its runs ended.")

            return measure(model, Path(root), peer.pid, run, job)


def compare(load, job, peers):
    """The rows of one load."""
    costs = {}
    for name in ["leviath", *peers]:
        print(f"{load}: {name}", file=sys.stderr)
        with tempfile.TemporaryDirectory() as root:
            costs[name] = measure_daemon(root, job) if name == "leviath" else measure_peer(root, job, name)
    best = [min(figures) for figures in zip(*(costs[name] for name in peers), strict=True)]
    for name, cost in costs.items():
        figures = [f"{mine:.{n}f} ({mine / least:.2f})" for mine, least, n in zip(cost, best, (2, 1, 0), strict=True)]
        release = pinned(PEERS[name]) if name in PEERS else version(name)
        yield [f"{load}: {job.runs:,} x {job.reads}, {job.latency} s model", f"{name} {release}", *figures]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--load", action="append", choices=JOBS, help="all of them by default")
    parser.add_argument("--peer", action="append", choices=PEERS, help="all of them by default")
    parser.add_argument("--small", action="store_true", help="try it out; the figures mean little")
    options = parser.parse_args()
    install()
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))  # a connection for each of 1,000 runs

    rows = [["Load: runs x reads", "Framework", "CPU ms a turn", "Seconds", "Peak MB"]]
    for load in options.load or JOBS:
        rows += compare(load, (SMALL if options.small else JOBS)[load], options.peer or PEERS)
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in [rows[0], ["-" * width for width in widths], *rows[1:]]:
        print("|", " | ".join(map(str.ljust, row, widths)), "|")
    print("\nIn brackets: as a multiple of the best of the other frameworks.")
    sdks = f"anthropic {pinned('anthropic')} and openai {pinned('openai')} over aiohttp"
    print(f"Python {sys.version.split()[0]}; {sdks}.")


if __name__ == "__main__":
    main()
