"""The dashboard, driven by its keys and judged by what is on the screen."""

import asyncio
from contextlib import asynccontextmanager

import pytest
from support.model import Gate as Hold
from support.model import calls, says
from support.runs import region, stage
from textual.events import Key

from leviath.daemon.remote import Remote
from leviath.dash.app import Dashboard

HOSTILE = "[bold]loud[/bold] [@click=app.quit]x[/] \x1b]0;title\x07"
SPELT_OUT = r"[bold]loud[/bold] [@click=app.quit]x[/] \x1b]0;title\x07"


class User:
    def __init__(self, runs, pilot):
        self.runs, self.app, self._pilot = runs, pilot.app, pilot

    async def press(self, *keys):
        """The pilot's own `press` sleeps until the process seems idle. This waits for the key to be handled."""
        for key in keys:
            self.app.post_message(Key(key, key if len(key) == 1 else None))
            for _ in range(3):  # the key goes down to a widget and up to its binding, whose action posts more
                await self._pilot._wait_for_screen()

    async def confirms(self, key):
        await self.press(key)
        await self.sees("Are you sure?")
        await self.press("y")

    async def paste(self, text):
        focused = self.app.focused
        (getattr(focused, "insert_text_at_cursor", None) or focused.insert)(text)

    @property
    def screen(self):
        return "\n".join(strip.text for strip in self.app.screen._compositor.render_strips()).replace("\xa0", " ")

    async def sees(self, *texts, but_not=()):
        async def look():
            self.app.hurry.set()
            await asyncio.sleep(0.01)
            screen = self.screen
            return all(it in screen for it in texts) and not any(it in screen for it in but_not)

        try:
            await self.runs.until(look, texts)
        except AssertionError:
            pytest.fail(f"expected {texts} and not {but_not} in:\n{self.screen}")


@asynccontextmanager
async def dashboard(runs, host=None):
    app = Dashboard(host or runs.runtime, runs.home, runs.env, str(runs.work))
    app.animation_level = "none"
    async with app.run_test(size=(110, 32), notifications=True) as pilot:
        yield User(runs, pilot)


async def test_the_table_nests_folds_filters_and_sorts(runs):
    runs.agent(stage(tools=["spawn_agent", "ask_user_text"]), name="boss")
    await runs.run(calls("ask_user_text", prompt="Well?"), agent="boss", task="Oldest", status="waiting_input")
    runs.script("Helped.", when="Helper")
    await runs.run(calls("spawn_agent", blueprint="probe", task="Helper", wait=True), "Led.", agent="boss", task="Lead")
    async with dashboard(runs) as user:
        await user.sees("▾ Lead", "└─ Helper", "1 waiting", "2 done", "Led.")
        assert user.screen.index("Lead") < user.screen.index("Oldest")
        await user.press("j", "left", "left")
        await user.sees("▸ Lead", but_not=["└─ Helper"])
        await user.press("right", "s")
        await user.sees("by status", "└─ Helper")
        assert user.screen.index("Oldest") < user.screen.index("Lead")
        await user.press("slash", *"old", "enter")
        await user.sees("/old", "Well?", but_not=["Lead"])
        await user.press("escape", "question_mark")
        await user.sees("Lead", "fold, unfold")
        await user.press("escape", "q")
        assert user.app.return_code == 0


async def test_marked_runs_are_steered_together_and_the_worst_is_confirmed(runs):
    hold = Hold()
    runs.model.script = lambda _: says("Late.", hold=hold)
    for task in ("Spared", "One", "Two"):
        await runs.spawn(task=task)
    async with dashboard(runs) as user:
        await user.sees("3 running")
        await user.press("space", "space", "p")
        await user.sees("2 paused", "2 marked")
        await user.press("r")
        await user.sees("3 running")
        await user.press("x")
        await user.sees("Cancel 2 runs?")
        await user.press("n", "r")
        await user.sees("3 running", "more)")
        await user.confirms("x")
        await user.sees("1 running", "cancelled")
        await user.confirms("d")
        await user.sees("Spared", but_not=["One", "Two"])
    assert [run.task for run in await runs.runtime.runs()] == ["Spared"]
    await runs.stop()
    hold.release()


async def test_a_new_run_takes_its_inputs_and_shows_a_refusal(runs):
    runs.agent(region("notes", seed="input", required=True), stage(tools=["write_file"]))
    runs.script(calls("write_file", path="a", content="x"), "Done.")
    async with dashboard(runs) as user:
        await user.press("n")
        await user.sees("─ notes ─", "Attended")
        await user.paste("TASK")
        await user.press("ctrl+y", "ctrl+s")
        await user.sees("Unattended", "--notes")
        await user.press("tab", "z", "enter")
        await user.sees("TASK", "1 done")
    assert (runs.work / "a").exists()


async def test_a_run_in_the_home_directory_is_confirmed_first(runs):
    runs.script("Done.")
    async with dashboard(runs) as user:
        await user.press("n")
        await user.sees("Attended")
        await user.paste("TASK")
        await user.press("tab", "ctrl+u", "~", "enter")
        await user.sees("can reach everything")
        await user.press("n")
        await user.sees("Nothing was started")
        await user.confirms("enter")
        await user.sees("1 done")
    assert [run.workdir for run in await runs.runtime.runs()] == [runs.env["HOME"]]


async def test_the_detail_view_shows_each_pane_and_text_stays_text(runs):
    runs.agent(stage("first"), stage("second", ["submit_output"]))
    long = "\n".join(["NEEDLE", *map(str, range(60)), HOSTILE])
    await runs.run("EARLY", calls("submit_output", content="ANSWER"), long, task=HOSTILE)
    async with dashboard(runs) as user:
        await user.sees(r"[bold]loud[/bold]")
        await user.press("enter")
        await user.sees("claude-sonnet-5", "iteration 3", "of 1.0M", "1 ✓ first", "2 ✓ second", f"│ {SPELT_OUT}")
        assert "NEEDLE" not in user.screen and "\x1b" not in user.screen
        await user.press("slash", *"nee", "enter")
        await user.sees("NEEDLE")
        await user.press("1")
        await user.sees("EARLY", but_not=["NEEDLE"])
        await user.press("right", "l")
        await user.sees("→ submit_output", but_not=["EARLY"])
        await user.press("c")
        await user.sees("▌ conversation", "· now ·")
        await user.press(*["comma"] * 5)
        await user.sees("turn 1 in first", but_not=["EARLY"])
        await user.press("full_stop")
        await user.sees("EARLY")
        await user.press("g")
        await user.sees("first  (entry)")
        await user.press("f", "y")
        assert user.app.clipboard == "ANSWER"
        await user.confirms("d")
        await user.sees("No runs yet")


@pytest.mark.parametrize(
    ("call", "shown", "keys", "result"),
    [
        (calls("write_file", path="a", content=HOSTILE), f"+{SPELT_OUT}", ["enter"], "wrote"),
        (calls("write_file", path="a", content="x"), "Allow once", ["end", "enter", *"no", "enter"], "feedback: no"),
        (calls("ask_user_choice", prompt="?", options=["a", HOSTILE]), SPELT_OUT, ["down", "enter"], "chose: [bold]"),
        (calls("ask_user_confirm", prompt=HOSTILE), SPELT_OUT, ["down", "enter"], "answered: no"),
        (calls("ask_user_text", prompt="Name?"), "Name?", ["enter", *"jo", "enter"], "jo"),
        (calls("edit_document", content="draft"), "draft", ["a", "ctrl+s"], "adraft"),
    ],
)
async def test_each_kind_of_question_is_answered(runs, call, shown, keys, result):
    runs.agent(stage(tools=[call.calls[0][0]]))
    await runs.run(call, "Done.", status="waiting_input")
    async with dashboard(runs) as user:
        await user.sees("1 waiting")
        await user.press("enter")
        await user.sees("i answers")
        await user.press("i")
        await user.sees(shown, "sends")
        await user.press(*keys)
        await runs.wait()
    assert result in runs.results()[0].lower()


async def test_with_no_question_the_reply_is_a_message(runs):
    runs.agent(stage(mode="interactive"))
    await runs.run("First.", status="complete_interactive")
    runs.script("Second.")
    async with dashboard(runs) as user:
        await user.sees("First.")
        await user.press("i", *"hi", "enter")
        await user.sees("Second.")
    assert "hi" in runs.requests[1].last


async def test_the_editor_saves_only_a_blueprint_that_loads(runs):
    file = runs.home.agents / "probe" / "agent.leviath"
    before = file.read_text()
    async with dashboard(runs) as user:
        await user.press("a")
        await user.sees("work  (entry)", "bundled")
        await user.press("e")
        await user.sees("Ctrl-S")
        await user.press("x", "ctrl+s")
        await user.sees("cannot load")
        assert file.read_text() == before
        await user.press("backspace", "#", "enter", "ctrl+s")
        await user.sees("Remove", but_not=["Ctrl-S"])
        assert file.read_text() == f"#\n{before}"
        await user.confirms("d")
        await user.sees(but_not=["probe"])
        await user.press("e")
        await user.sees("Ctrl-S")
        await user.press("ctrl+s")
        await user.sees("installed")
    assert not file.exists() and len(list(runs.home.agents.glob("*/agent.leviath"))) == 1


async def test_a_refresh_spares_a_page_that_is_still_opening(runs):
    async with dashboard(runs) as user:
        await user.sees("No runs yet")
        user.app.screen.action_agents()
        user.app._show()
        await user.sees("bundled")


async def test_a_server_is_added_tested_and_removed(runs):
    async with dashboard(runs) as user:
        await user.press("m", "a", "s", "tab")
        await user.paste("absent-program --flag")
        await user.press("enter")
        await user.sees("stdio")
        await user.press("t")
        await user.sees("cannot run 'absent-program'")
        await user.confirms("d")
        await user.sees("There are none")


async def test_it_warns_of_a_broken_config_and_of_a_daemon_that_is_away(runs):
    await runs.run("Done.", task="Stored")
    async with dashboard(runs) as user:
        runs.home.config_file.write_text("[broken")
        await user.sees("The config is broken")
        runs.configure()
        await user.sees(but_not=["The config is broken"])
    async with dashboard(runs, Remote(runs.home, outage_secs=0)) as user:
        await user.sees("The daemon is not answering", "Stored")


def test_the_command_needs_a_terminal_and_starts_the_daemon(lev):
    assert "needs a terminal" in lev.refusal("dash")
    terminal = lev.terminal("dash", env={"LEVIATH_DASHBOARD_LOG_PATH": "dash.log"})
    terminal.expect("No runs yet")
    terminal.type("q")
    terminal.finish()
    assert lev.json("ps")["runs"] == [] and (lev.work / "dash.log").exists()
