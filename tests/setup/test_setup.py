"""`lev setup`, `lev auth` and the keychain."""

import json
import tomllib

import pytest
from support.model import KEY

from leviath.config.load import load_config
from leviath.tools.mcp import logins

QUIET = ("setup", "--non-interactive", "--no-verify")


def saved(lev):
    return tomllib.loads(lev.home.config_file.read_text())


@pytest.fixture
def fresh(lev):
    """No config, and providers that are all the loopback model."""
    lev.home.config_file.unlink()
    lev.env |= dict.fromkeys(("ANTHROPIC_BASE_URL", "OPENAI_BASE_URL"), lev.model.url)
    lev.env["PYTHON_KEYRING_BACKEND"] = "keyring.backends.fail.Keyring"


def test_flags_are_saved_and_the_rest_stays(lev, here):
    lev.home.config_file.write_text('# mine\noverride_model = "old"\n[limits]\nmax_run_write_bytes = 5\n')
    flags = "--openrouter-key one --xai-key two --zero-retention true --file-uploads false --fallback-model m"
    more = "--zero-retention-agreements openai,xai --bedrock-region eu-west-1 --override-model="
    done = here(*QUIET, *flags.split(), *more.split(), env={"GOOGLE_API_KEY": "from-the-environment"})
    assert saved(lev) == {
        "openrouter_api_key": "one",
        "fallback_model": "m",
        "limits": {"max_run_write_bytes": 5, "max_tool_call_write_bytes": 2 << 30},
        "providers": {
            "xai_api_key": "two",
            "zero_retention": True,
            "file_uploads": False,
            "zero_retention_agreements": ["openai", "xai"],
            "bedrock_region": "eu-west-1",
        },
    }
    assert "# mine" in lev.home.config_file.read_text() and done.stderr == ""


def test_braves_key_is_allowed_only_when_asked(lev, here):
    lev.configure(tables='[security]\nallow_env_vars = ["MINE"]')
    lev.env["BRAVE_API_KEY"] = "brave-key"
    assert "--brave true" in here(*QUIET).stderr and "--brave true" in here("doctor", "--offline").stdout
    assert here(*QUIET, "--brave", "true").stderr == "" and "uses Brave" in here("doctor", "--offline").stdout
    here(*QUIET, "--brave", "false")
    assert saved(lev)["security"]["allow_env_vars"] == ["MINE"]


def test_bedrocks_retention_is_set_in_aws_and_only_then_believed(lev, here):
    lev.configure(wire="converse")
    assert "HTTP 404" in here.refusal("providers", "retention", "bedrock", "none")
    assert here.json("providers", "retention")["agreements"] == []
    lev.model.pages["/data-retention"] = {}
    for mode, agreements in (("none", ["bedrock"]), ("default", [])):
        here("providers", "retention", "bedrock", mode)
        assert lev.model.visits[-1] == ("PUT", "/data-retention", b'{"mode":"%b"}' % mode.encode())
        assert here.json("providers", "retention")["agreements"] == agreements


@pytest.mark.parametrize("words", [("doctor", "--offline"), ("validate", "../probe")])
def test_a_key_that_is_set_in_vain_is_named_with_the_reason(lev, here, words):
    lev.configure(providers="codex_verbosity = 'low'\ngrok_enabled = false", limits="exact_token_counting = true")
    said = here(*words).stdout
    assert all(it in said for it in ("no effect", "providers.codex_verbosity", "sign-ins", "exact_token_counting"))
    assert "grok_enabled" not in said and here("list").stderr == ""


def test_a_run_warns_only_of_an_idle_key_that_reads_as_a_protection(lev):
    lev.configure(top="shell_hint = true", tables="[sandbox]\nnetwork = false")
    lev.model.script.append("Done.")
    said = lev("run", lev.blueprint, "--task", "Do it.").stderr
    assert "sandbox.network in the config has no effect" in said and "shell_hint" not in said


@pytest.mark.parametrize("is_idle", [True, False])
def test_so_is_one_that_needs_another(lev, here, is_idle):
    security, sandbox = ("", "") if is_idle else ("shell_env = 'custom'", "kind = 'namespace'")
    tables = f"[security]\nshell_env_withhold = ['A']\n{security}\n[sandbox]\nnetwork = false\n{sandbox}"
    lev.configure(limits=f"wedge_timeout_secs = {int(is_idle)}", tables=tables)
    said = here("validate", "../probe").stdout
    assert [key in said for key in ("shell_env_withhold", "sandbox.network", "wedge_timeout_secs")] == [is_idle] * 3


def test_a_bedrock_key_is_not_called_good_until_doctor_has_tried_it(lev, here, fresh):
    lev.env["BEDROCK_BASE_URL"] = lev.model.url
    lev.model.models, lev.model.script = {"global.anthropic.claude-sonnet-5": 200_000}, ["OK"]
    assert "answers" not in here("setup", "--non-interactive", "--bedrock-key", KEY).stdout
    assert "claude-sonnet-5 answered 'OK'" in here("doctor", "--no-daemon").stdout


def test_ollama_alone_becomes_the_default(lev, here, fresh):
    here(*QUIET, "--ollama-url", "127.0.0.1:1")
    assert (saved(lev)["default_provider"], saved(lev)["ollama_base_url"]) == ("ollama", "http://127.0.0.1:1")


def test_a_key_is_tried_and_saved_even_if_that_fails(lev, here, fresh):
    assert "lists 4 models" in here("setup", "--non-interactive", "--anthropic-key", KEY).stdout
    lev.model.listing = None
    done = here("setup", "--non-interactive", "--anthropic-key", "sk-another")
    assert "could not be verified" in done.stderr and "sk-another" not in done.output
    assert saved(lev)["providers"]["anthropic_api_key"] == "sk-another"


@pytest.mark.parametrize(
    "words",
    [("setup",), (*QUIET, "--openai-key", "a\nb"), (*QUIET, "--bedrock-region", "a.b/"),
     (*QUIET, "--zero-retention-agreements", "nobody")],
)  # fmt: skip
def test_a_refused_setup_saves_nothing(lev, here, fresh, words):
    assert here.refusal(*words) and not lev.home.config_file.exists()


def test_bundled_agents_are_copied_once(lev, here):
    here(*QUIET, "--install-agents")
    listed = here.json("list")
    assert [it["name"] for it in listed["agents"]] == [it["name"] for it in listed["bundled"]]
    (mine := lev.home.agents / "starter/mine").touch()
    here(*QUIET, "--install-agents")
    assert mine.exists()


@pytest.mark.parametrize("agrees", [True, False])
def test_the_wizard_asks_and_saves_only_at_the_end(lev, fresh, agrees):
    terminal = lev.terminal("setup", env={"OPENAI_API_KEY": "sk-exported"})
    terminal.expect("key in $OPENAI_API_KEY")
    dialogue = [("Number to set up", "9"), ("Number to set up", "anth"), ("goes back): ", KEY), ("lists 4 models", "")]
    for prompt, answer in [*dialogue, ("Enter for", "openai"), ("USD", "2.5"), ("Save?", "y" if agrees else "n")]:
        terminal.expect(prompt)
        assert not lev.home.config_file.exists()
        terminal.type(answer)
    assert KEY not in terminal.finish(code=0 if agrees else 1) and lev.home.config_file.exists() == agrees
    if agrees:
        assert saved(lev)["providers"] == {"anthropic_api_key": KEY, "provider_order": ["openai", "anthropic"]}
        assert saved(lev)["limits"]["max_cost_usd"] == 2.5


def test_keys_and_logins_move_to_the_keychain_and_back(lev, here, keychain):
    lev.configure(providers='meshy_api_key = "stays"\nopenai_api_key = ""')
    login = logins.Login("r", "i", "a", "t", "c", "access-token")
    logins.save(lev.home, "docs", login)
    before = saved(lev)
    assert "Would move" in here("auth", "migrate", "--dry-run").stdout and saved(lev) == before and not keychain.held()
    here("auth", "migrate")
    assert sorted(keychain.held()) == ["dev.leviath.lev mcp/docs", "dev.leviath.lev provider/anthropic"]
    assert KEY not in lev.home.config_file.read_text() and load_config(lev.home, {}).api_key("anthropic") == KEY
    assert json.loads((lev.home.root / "mcp-auth.json").read_text())["servers"] == {}
    assert ["anthropic", "keychain"] in [line.split() for line in here("auth", "status").stdout.splitlines()]
    here("auth", "migrate", "--to-file")
    assert saved(lev) == before | {"security": {"credential_store": "file"}}
    assert keychain.held() == {} and logins.load(lev.home, "docs") == login


@pytest.mark.parametrize(
    ("line", "environ", "expected"),
    [
        ("", {}, "kept"),
        ("", {"OPENAI_API_KEY": "exported"}, "exported"),
        ('openai_api_key = "written"', {"OPENAI_API_KEY": "exported"}, "written"),
        ('openai_api_key = ""', {}, None),
    ],
)
def test_the_keychain_comes_last(lev, keychain, line, environ, expected):
    lev.configure(providers=line, tables='[security]\ncredential_store = "keychain"')
    for provider in ("openai", "meshy"):
        keychain.set_password("dev.leviath.lev", f"provider/{provider}", "kept")
    config = load_config(lev.home, environ)
    assert (config.api_key("openai"), config.api_key("meshy")) == (expected, None)


def test_setup_uses_the_configured_store(lev, here, keychain):
    lev.configure(tables='[security]\ncredential_store = "keychain"')
    here(*QUIET, "--anthropic-key", "sk-new")
    assert list(keychain.held().values()) == ["sk-new"] and "anthropic_api_key" not in saved(lev)["providers"]


def test_without_a_keychain_nothing_moves_and_the_config_still_loads(lev, here):
    before = saved(lev)
    assert "no keychain" in here.refusal("auth", "migrate") and saved(lev) == before
    lev.configure(tables='[security]\ncredential_store = "keychain"')
    done = here("auth", "status")
    assert "no keychain" in done.stderr and KEY not in done.output


@pytest.mark.parametrize("words", ["update --check", "auth login codex", "auth logout grok"])
def test_what_is_not_built_says_so(here, words):
    assert "not supported" in here.refusal(*words.split())


@pytest.mark.parametrize(
    ("line", "offered"), [("lev mo", "models"), ("lev deps i", "install"), ("lev run --wa", "--wait")]
)
def test_a_shell_completes_commands_and_flags(lev, here, line, offered):
    assert "_LEV_COMPLETE=zsh_complete" in here("completion", "zsh").stdout
    asking = {"_LEV_COMPLETE": "bash_complete", "COMP_WORDS": line, "COMP_CWORD": str(line.count(" "))}
    assert lev(env=asking).stdout == f"plain,{offered}\n"
