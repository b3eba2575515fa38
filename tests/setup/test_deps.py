"""`lev deps`."""

import pytest
from support.lev import stage

from leviath.config.load import load_config

SERVER = """
[[dependencies]]
name = "acme"
kind = "mcp_server"
server = "acme"
env = ["ACME_TOKEN"]
install.server = { url = "http://127.0.0.1:1/mcp", headers = { Authorization = "Bearer ${ACME_TOKEN}" } }
"""


def marker(name, install, extra=""):
    """A dependency that is met once the file `name` exists."""
    return f'[[dependencies]]\nname = "{name}"\nkind = "script"\ncheck = "{name}.rhai"\n{extra}\ninstall = {install}\n'


@pytest.fixture
def declare(lev):
    def write(text, installer=""):
        for name in ("one", "two"):
            (lev.blueprint / f"{name}.rhai").write_text(f'fn check() {{ if !path_exists("{name}") {{ "absent" }} }}')
        (lev.blueprint / "install.rhai").write_text(installer)
        lev.agent(stage() + text)

    return write


def test_list_and_check_change_nothing(lev, here, declare):
    declare(marker("one", '{ command = "touch one" }', 'remedy = "Ask Ann"') + marker("two", "{}", "required = false"))
    assert "one.rhai" in here("deps", "list", lev.blueprint).stdout
    assert "absent. Ask Ann" in here("deps", "check", lev.blueprint, code=1).stdout
    assert list(lev.work.iterdir()) == []
    (lev.work / "one").touch()
    assert "missing  two (optional)" in here("deps", "check", lev.blueprint).stdout


def test_without_a_terminal_the_plan_is_shown_and_nothing_done(lev, here, declare):
    declare(marker("one", '{ command = "touch one" }'))
    done = here("deps", "install", lev.blueprint, code=1, typed="y\n")
    assert "touch one" in done.stdout and "--yes" in done.stderr and list(lev.work.iterdir()) == []


def test_each_is_confirmed_on_a_terminal(lev, declare):
    declare(marker("one", '{ command = "touch one" }') + marker("two", '{ command = "touch two" }'))
    terminal = lev.terminal("deps", "install", lev.blueprint)
    for answer in "ny":
        terminal.expect("Go ahead?")
        terminal.type(answer)
    assert "cannot run without one" in terminal.finish(code=1)
    assert [path.name for path in lev.work.iterdir()] == ["two"]


def test_the_systems_command_runs_and_then_the_script(lev, here, declare):
    own = "echo system >> log"
    install = f'{{ command = "exit 9", commands = {{ linux = "{own}", macos = "{own}" }}, script = "install.rhai" }}'
    declare(marker("one", install), 'fn install() { if path_exists("log") { sh("echo script >> log; touch one"); } }')
    for flags, times in ([], 1), ([], 1), (["--all"], 2):
        here("deps", "install", lev.blueprint, "--yes", *flags)
        assert (lev.work / "log").read_text() == "system\nscript\n" * times


@pytest.mark.parametrize(
    ("installer", "complaint"),
    [
        ('fn install() { sh("exit 3"); sh("touch one"); }', "exit code 3"),
        ('fn install() { throw env("ACME_TOKEN") }', "[redacted]"),
        ("fn install() { 1 }", "an integer"),
        ("fn other() {}", "does not define"),
    ],
)
def test_a_failure_stops_everything(lev, here, declare, installer, complaint):
    declare(marker("one", '{ script = "install.rhai" }') + marker("two", '{ command = "touch two" }'), installer)
    assert complaint in here.refusal("deps", "install", lev.blueprint, "--yes", env={"ACME_TOKEN": "hunter22"})
    assert list(lev.work.iterdir()) == []


def test_a_server_is_added_once_and_its_secret_never_stored(lev, here, declare):
    lev.configure(tables='# keep me\n[security]\nallow_env_vars = ["OTHER"]')
    declare(SERVER)
    assert "Export ACME_TOKEN" in here("deps", "install", lev.blueprint, "--yes", code=1).stdout
    here("deps", "install", lev.blueprint, "--yes", "--all", env={"ACME_TOKEN": "hunter22"})
    config, text = load_config(lev.home, {}), lev.home.config_file.read_text()
    assert [(it.name, it.headers) for it in config.mcp_servers] == [("acme", {"Authorization": "Bearer ${ACME_TOKEN}"})]
    assert config.security.allow_env_vars == ("OTHER", "ACME_TOKEN") and "hunter22" not in text and "keep me" in text


def test_a_secret_typed_on_a_terminal_reaches_runs_and_no_file(lev, declare):
    declare('[[dependencies]]\nname = "token"\nkind = "env"\nvar = "ACME_TOKEN"\n')
    terminal = lev.terminal("deps", "install", lev.blueprint, start_new_session=True)
    for question, answer in (("type ACME_TOKEN", "hunter22"), ("Start the daemon", "y")):
        terminal.expect(question)
        terminal.type(answer)
    assert "hunter22" not in terminal.finish()
    lev.wait(lev.spawn("Done."))
    assert not any(b"hunter22" in path.read_bytes() for path in lev.root.rglob("*") if path.is_file())
