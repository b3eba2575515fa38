"""Whether anything grows faster than its job: each case at a usual size and at ten times it. Linux only.

    python benchmarks/scale.py [CASE]...

A row gives the CPU time of all our processes together (the daemon, the command, the HTTP server; not the model), and
the peak memory of the largest that took part. Growth is 10 where cost follows size, and 1 where size does not matter.
"""

import argparse
import itertools
import os
import subprocess
import sys

from meter import Meter
from rig import scratch
from support.lev import stage, until
from support.model import Answer, Gate, calls

ENDLESS = "max_iterations = 0\n[repetition_detection]\nenabled = false\n"
LAST = "transitions = {}\n"
SUBMIT = calls("submit_output", content="Done.")
BRIEF = Answer(text="Done.", delay=0.03)  # long enough for each change to be exported by itself
PROVIDERS = {
    "messages": "anthropic", "chat": "loopback", "responses": "openai", "gemini": "google", "converse": "bedrock",
    "ollama": "ollama",
}  # fmt: skip
MCP_SERVER = """
import json, sys
schema = {"type": "object", "properties": {"text": {"type": "string"}}}
results = {
    "initialize": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}},
                   "serverInfo": {"name": "big", "version": "1"}},
    "tools/list": {"tools": [{"name": f"t{n}", "inputSchema": schema} for n in range(int(sys.argv[1]))]},
    "tools/call": {"content": [{"type": "text", "text": "ok"}]},
}
for request in map(json.loads, sys.stdin):
    if "id" in request:
        result = results.get(request["method"])
        reply = {"result": result} if result else {"error": {"code": -32601, "message": "unknown"}}
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
"""


def in_turn(*answers):
    """A script that gives these answers and "Done.", and then starts again."""
    turns = itertools.cycle([*answers, "Done."])
    return lambda _: next(turns)


def spawn_many(lev, count):
    printed = (lev("run", lev.blueprint, "--task", "Go.", "--count", min(count, 1000)) for _ in range(0, count, 1000))
    return [line.split()[1] for done in printed for line in done.stdout.splitlines()]


def stages(lev, size):
    edges = [f"transitions.s{n + 1} = {{}}" for n in range(size - 1)] + [LAST]
    lev.agent("".join(stage(f"s{n}", extra=edge) for n, edge in enumerate(edges)))
    lev.command("validate {blueprint}")
    lev.model.script = lambda _: Answer(delay=600)
    with lev.measure("spawn"):
        run_id = lev.spawn()
    lev("cancel", run_id)
    lev.model.script = lambda _: BRIEF
    lev.run("run")
    lev.command("stages {run}", "timeline {run}", "context {run} --json", "replay {run}")
    lev.request("GET /api/agents/{run}/stages", "GET /api/agents/{run}/graph")
    lev.model.script = lambda _: "Done."
    lev.python("run")


def turns(lev, size):
    window = '[context.regions.conversation]\nkind = "sliding_window"\nmax_tokens = 40000\nmax_items = 40\n'
    lev.agent(window + stage(tools=["read_file", "submit_output"], extra=ENDLESS))
    (lev.work / "a.txt").write_text("a line of an ordinary text file\n" * 64)
    lev.model.script = in_turn(*[calls("read_file", path="a.txt")] * size, SUBMIT)
    lev.run("run")
    lev.python("run")
    lev.run_over_http("run")
    lev.run_on_terminal("run")
    lev.command("result {run}", "timeline {run} --calls", "context {run}", "watch {run}", "replay {run}")
    reads = "result", "context", "context/history", "logs", "lines", "turns"
    lev.request(*(f"GET /api/agents/{{run}}/{what}" for what in reads))
    lev.model.script = lambda _: "Done."
    lev.command("fork {run} --wait", "rm {run}")


def fan_out(lev, size):
    split = 'mode = "fan_out"\nworker_stage = "work"\nmerge_stage = "merge"\nmax_workers = 8'
    lev.agent(stage("split", extra=split) + stage("merge", extra=LAST) + stage(extra=LAST + "allow_as_worker = true"))
    items = [{"id": f"item{n}", "context": {"n": n}} for n in range(size)]
    lev.model.script = in_turn(calls("fan_out", items=items), *[BRIEF] * size)
    lev.run("run")
    lev.python("run")
    lev.run_over_http("run")
    lev.command("ps", "timeline {run} --tree", "replay {run}")
    lev.request("GET /api/agents/{run}/tree-status")
    lev.command("rm {run}")


def stored(lev, size):
    with lev.measure("make them"):
        for run_id in spawn_many(lev, size):
            lev.wait(run_id)
    lev.run_id = run_id
    lev.command("ps", label="lev ps, all just finished")
    lev.configure(limits="finished_retention_secs = 0")
    lev.command("ps", "ps --all", "ps --all --json", "stages {run}")
    lists = "runs", "runs?status=error", "runs?q=absent", "runs?q=absent&q_in=logs", "agents", "agents/tree"
    lev.request(*(f"GET /api/{what}" for what in lists))
    odd = []  # each has a blueprint of its own, which must be found to be unused before it goes
    for n in range(21):
        lev.agent(stage(f"s{n}"))
        lev.wait(run_id := lev.spawn())
        odd.append(run_id)
    lev("daemon", "stop")
    lev.command("daemon start")
    lev.command(f"rm {odd.pop()}", label="lev rm ID")
    lev.request(f"DELETE /api/runs?ids={','.join(odd)}", label="DELETE /api/runs, 20 of them")
    lev.command("prune --older-than 0")


def questions(lev, size):
    lev.agent(stage(tools=["write_file"]))
    write = calls("write_file", path="a.txt", content="a line of an ordinary text file\n" * 64)
    lev.model.script = lambda seen: "Done." if b'"tool_result"' in seen.raw else write
    with lev.measure("ask them"):
        for run_id in spawn_many(lev, size):
            lev.wait(run_id, "waiting_input")
    lev.command("respond")
    lev.request("GET /api/questions")
    lev.command(f"respond {lev.question()['id']} --approve", label="lev respond ID --approve")


def recovery(lev, size):
    gate, read, waiting = Gate(), calls("list_dir", path="."), []
    lev.agent(stage(tools=["list_dir"], extra=ENDLESS))

    def model(seen):
        if seen.raw.count(b'"tool_result"') < 10:
            return read
        waiting.append(seen)
        return Answer(text="Done.", delay=0 if gate.is_released() else 600)

    lev.model.script = model
    runs = spawn_many(lev, size)
    until(lambda: len(waiting) == size)
    lev("daemon", "stop")
    gate.release()
    with lev.measure("start, and finish each run of 10 turns"):
        lev("daemon", "start")
        for run_id in runs:
            lev.wait(run_id)


def _with_tools(lev, tool):
    lev.model.script = in_turn(*[calls(tool, text="x")] * 50)
    lev.command("validate {blueprint}")
    lev.run("a first run of 50 turns")
    lev.run("the next")
    lev.python("the same")


def mcp_tools(lev, size):
    (server := lev.root / "server.py").write_text(MCP_SERVER)
    lev.configure(tables=f'[[mcp_servers]]\nname = "big"\ncommand = "{sys.executable}"\nargs = ["{server}", "{size}"]')
    lev.agent(stage(extra='available_connectors = ["big"]\n' + ENDLESS))
    _with_tools(lev, "big__t0")


def script_tools(lev, size):
    (lev.blueprint / "tools").mkdir()
    for n in range(size):
        script = f'// @tool t{n}\n// @description Echoes\n// @param text string required "Any"\nparams.text'
        (lev.blueprint / "tools" / f"t{n}.rhai").write_text(script)
    lev.agent(stage(tools=["@scripts"], extra=ENDLESS))
    _with_tools(lev, "t0")


def repository(lev, size):
    paths = [f"p{n // 1000}/d{n // 20}/f{n}.txt" if n % 10 else f"flat/f{n}.txt" for n in range(size)]
    for path in paths:
        os.makedirs((lev.work / path).parent, exist_ok=True)
        (lev.work / path).write_text(f"a line of {path}\n" * 20)
    (lev.work / ".gitignore").write_text("".join(f"*.out{n}\n/build{n}/\n" for n in range(50)))
    subprocess.run("git init -q && git add .", shell=True, cwd=lev.work, env=lev.env, check=True)
    uses = {
        "list_dir": calls("list_dir", path="flat"),
        "glob": calls("glob", pattern="f77.txt"),
        "grep": calls("grep", pattern=r"of \S+/f77\.txt"),
        "write_file": calls("write_file", path="a.txt", content="text"),
        "a shell line that reads": calls("shell", command="wc -l flat/*700.txt | tail -1"),
        "a shell line that writes": calls("shell", command="touch b.txt"),
    }
    lev.agent(stage(tools=["list_dir", "glob", "grep", "write_file", "shell"], extra=ENDLESS))
    for label, call in uses.items():
        lev.model.script = in_turn(*[call] * 5)
        lev.run(f"5 turns of {label}")
    lev.model.script = in_turn(*[calls("shell", command="git log --all -1")] * 5)
    with lev.measure("5 turns of git log, judged to be safe"):
        lev.wait(lev.spawn())
    lev.model.script = lambda _: "Done."
    seeds = {"files": paths[::50], "glob": "**/f*77.txt"}
    for key, value in seeds.items():
        code = f'[context.regions.code]\nkind = "pinned"\nbudget = "70%"\nseed.{key} = {value!r}\n'
        lev.agent(code + stage())
        lev.run(f"a {key} seed")


def streaming(lev, size):
    text = "a few words more\n" * (size // 17)
    replies = {"text": {"text": text}, "arguments": {"calls": [("write_file", {"path": "a.txt", "content": text})]}}
    for wire, provider in reversed(PROVIDERS.items()):
        lev.configure(wire=wire)
        lev.agent(stage(tools=["write_file"]).replace("anthropic", provider))
        lev.model.script = lambda _: "Done."
        lev.wait(lev.spawn())  # so that its imports and its list of models are not counted
        for what, reply in replies.items():
            answer = Answer(**reply, piece_bytes=256)
            lev.model.script = in_turn(answer) if answer.calls else lambda _, answer=answer: answer
            with lev.measure(f"{wire}: {what}"):
                lev.wait(lev.spawn(flags=["--yolo"]))
            lev.run(f"{wire}: {what}, watched")
    lev.model.script = lambda _: Answer(text=text, piece_bytes=256)
    lev.python("text, watched")
    lev.run_on_terminal("text, watched")
    lev.run_over_http("text, watched")


CASES = {
    stages: 50, turns: 500, fan_out: 100, stored: 1000, questions: 100, recovery: 100, mcp_tools: 30, script_tools: 30,
    repository: 5000, streaming: 100_000,
}  # fmt: skip


def measured(case, size):
    with scratch(Meter) as lev:
        lev.wait(lev.spawn())  # so that the daemon's imports are not counted
        case(lev, size)
        return lev.figures


def main():
    names = {case.__name__: case for case in CASES}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="*", metavar="CASE", type=names.get, help=f"of {', '.join(names)}; default: all")
    if None in (chosen := parser.parse_args().cases or CASES):
        parser.error(f"the cases are {', '.join(names)}")
    print(f"{'':46}{'CPU ms':>8}{'at 10x':>8}{'growth':>8}{'peak MB':>9}{'at 10x':>8}")
    for case in chosen:
        size = CASES[case]
        print(f"{case.__name__}: {size:,} and {10 * size:,}", flush=True)
        usual, large = measured(case, size), measured(case, 10 * size)
        for label, (secs, mb) in usual.items():
            more_secs, more_mb = large[label]
            print(
                f"  {label:44}{1000 * secs:8.0f}{1000 * more_secs:8.0f}{more_secs / secs:8.1f}{mb:9.0f}{more_mb:8.0f}"
            )


if __name__ == "__main__":
    main()
