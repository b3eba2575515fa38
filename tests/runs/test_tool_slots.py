import os

from support.model import calls
from support.runs import stage

from leviath.runs import tool_slots


async def jam(runs, monkeypatch, cycles):
    """The one slot goes to a command that waits for a command that needs a slot."""
    monkeypatch.setattr(tool_slots, "CYCLE_SECS", 0.02)
    runs.configure(limits=f"max_concurrent_tools = 1\ndead_cycles_before_relief = {cycles}")
    runs.agent(stage(tools=["shell"]))
    os.mkfifo(runs.work / "pipe")
    for task, command in (("Read.", "cat pipe"), ("Write.", "echo hello | tee pipe")):
        runs.script(calls("shell", command=command), *["Done."] * bool(cycles), when=task)
    return [await runs.spawn(task=task, yolo=True) for task in ("Read.", "Write.")]


async def health(runs, key, is_reached):
    async def look():
        now = await runs.runtime.health()
        return is_reached(now[key]) and now

    return await runs.until(look, key)


async def test_a_pool_that_stands_still_widens_until_its_queue_is_gone(runs, monkeypatch):
    for run in await jam(runs, monkeypatch, 3):
        await runs.wait(run=run)
        assert runs.results(run) == ["hello\n"]
    assert (await health(runs, "tools_workers", lambda workers: workers == 1))["relief_granted"] == 1


async def test_with_zero_it_never_does(runs, monkeypatch):
    started = await jam(runs, monkeypatch, 0)
    now = await health(runs, "dead_cycles", lambda cycles: cycles > 5)
    assert (now["tools_busy"], now["tools_queued"], now["relief_granted"]) == (1, 1, 0)
    for run in started:
        await runs.runtime.cancel(run)
