"""A stdio MCP server that misbehaves on request. It appends what it is sent to the file in its first argument."""

import json
import os
import signal
import subprocess
import sys
import time

record, *quirks = sys.argv[1:]
tools = [{"name": "say.it", "description": "Echo", "annotations": {"readOnlyHint": True}}, {"name": "other"}]


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def text(value):
    return {"content": [{"type": "text", "text": str(value)}]}


def die():
    print(*(f"line {n}" for n in range(1, 31)), os.environ.get("API_KEY", ""), sep="\n", file=sys.stderr, flush=True)
    os._exit(3)


def flood(chunk):
    while True:
        sys.stdout.write(chunk)


def helper():
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    return subprocess.Popen(["sleep", "100"]).pid


def ping():
    send(id="p", method="ping")
    return text(json.loads(sys.stdin.readline()))


def grow():
    tools.append({"name": "new"})
    send(method="notifications/tools/list_changed")
    return text("grown")


def slow():
    time.sleep(0.1)
    os.set_blocking(0, False)
    waiting = sys.stdin.buffer.peek()
    os.set_blocking(0, True)
    return text("overlapped" if b"tools/call" in waiting else "alone")


ACTS = {
    "pid": lambda: text(os.getpid()),
    "env": lambda: text(json.dumps(dict(os.environ))),
    "helper": lambda: text(helper()),
    "hang": lambda: time.sleep(100),
    "die": die,
    "die_leaving_a_helper": lambda: helper() and die(),
    "long_line": lambda: flood("x" * 4096),
    "noise": lambda: flood("hello\n" * 100),
    "notifications": lambda: flood('{"jsonrpc":"2.0","method":"notifications/message"}\n' * 100),
    "bad_json": lambda: print('{"jsonrpc": "2.0", "id": ', flush=True) or time.sleep(100),
    "loud": lambda: text(sys.stderr.write("x" * 5_000_000)),
    "ping": ping,
    "grow": grow,
    "slow": slow,
}


def answer(method, params):
    if method == "initialize":
        return {"protocolVersion": "2099-01-01" if "future" in quirks else params["protocolVersion"]}
    if method == "tools/list":
        page = int(params.get("cursor", 0))
        if "endless" in quirks:
            return {"tools": [{"name": f"t{page}"}], "nextCursor": str(page + 1)}
        return {"tools": tools[page : page + 1], "nextCursor": str(page + 1) if tools[page + 1 :] else None}
    return params["arguments"] if params["name"] == "say.it" else ACTS[params["name"]]()


print("Starting up, with a banner on the wrong stream", flush=True)
for quirk in ACTS.keys() & quirks:
    ACTS[quirk]()
while line := sys.stdin.readline():
    with open(record, "a") as file:
        file.write(line)
    message = json.loads(line)
    if "id" in message:
        try:
            send(id=message["id"], result=answer(message["method"], message.get("params", {})))
        except KeyError:
            send(id=message["id"], error={"code": -32602, "message": "no such tool"})
