"""Each kind of script: what it is given, and what its result means."""

import asyncio
import threading

import pytest

from leviath.errors import LeviathError
from leviath.scripts.hooks import Allow, Call, Modify, Stop, run_hook
from leviath.scripts.script import Script
from leviath.scripts.seeds import run_seed
from leviath.scripts.tools import run_tool
from leviath.scripts.verdicts import Broken, Complaint, Pass, check_dependency, run_validator


def hook(name, body):
    return run_hook(Script("h.rhai", f"fn {name}(ctx) {{ {body} }}"), name, {"stage": "plan"})


async def tool(source, host=None):
    return (await run_tool(Script("t.rhai", source), "probe", {"n": 2, "huge": 2**64}, host or {})).text


@pytest.mark.parametrize(
    ("name", "body", "outcome"),
    [
        ("on_stage_enter", "", Allow()),
        ("on_stage_enter", "true", Allow()),
        ("on_stage_enter", '#{action: "allow"}', Allow()),
        ("on_stage_exit", '#{action: "modify", value: #{notes: ctx.stage}}', Modify({"notes": "plan"})),
        ("after_inference", '#{action: "modify", value: ""}', Modify("")),
        ("on_tool_call", '#{action: "modify", value: [#{name: "ls"}]}', Modify([Call("ls")])),
    ],
)
async def test_a_hook_allows_or_modifies(name, body, outcome):
    assert await hook(name, body) == outcome


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("false", "cancelled"),
        ('#{action: "cancel", reason: "over budget"}', "over budget"),
        ('#{action: "retry"}', "'retry' is not supported"),
        ('#{action: "modify"}', "needs a `value`"),
        ('#{action: "modify", value: #{notes: 1}}', "region name to text"),
        ("1", "returned an integer"),
        ("#{}", "returned a map"),
        ("blob()", "blob cannot be turned into JSON"),
        ('throw "boom"', "boom (h.rhai, line 1"),
        ("for i in 0..200000 {}", "Too many operations"),
        ('encode_uri("only tools have this")', "Function not found"),
    ],
)
async def test_any_other_answer_of_a_hook_stops_the_run(body, reason):
    outcome = await hook("before_inference", body)
    assert isinstance(outcome, Stop)
    assert "before_inference" in outcome.reason
    assert reason in outcome.reason


@pytest.mark.parametrize(
    ("body", "verdict"), [("()", Pass), ('" "', Pass), ("content", Complaint), ("true", Broken), ("throw 1", Broken)]
)
async def test_a_validator_passes_complains_or_is_broken(body, verdict):
    assert type(await run_validator(Script("v.rhai", f"fn validate(content) {{ {body} }}"), "text")) is verdict


def test_a_dependency_check_can_probe(tmp_path):
    probes = f'[has_env("EMPTY"), has_env("UNSET"), env("UNSET"), path_exists("{tmp_path}"), path_exists("/no/such")]'
    script = Script("d.rhai", f"fn check() {{ {probes}.to_string() }}")
    verdict = check_dependency(script, {"EMPTY": ""}, lambda name: True)
    assert verdict == Complaint('[true, false, "", true, false]')


@pytest.mark.parametrize("keyword", ["return", "throw"])
def test_a_dependency_check_cannot_show_a_secret(keyword):
    script = Script("d.rhai", f'fn check() {{ {keyword} env("KEY") + " for " + env("USER") }}')
    verdict = check_dependency(script, {"KEY": "s3cret", "USER": "ada"}, lambda name: name == "KEY")
    assert "[redacted] for ada" in repr(verdict)


@pytest.mark.parametrize(
    ("body", "is_shown"),
    [
        ('env("KEY").to_upper()', False),
        ('throw env("KEY").sub_string(1)', False),
        ('let said = ""; for c in env("KEY") { said += `${c} `; } said', False),
        ('if env("KEY").starts_with("s3") { "revoked: " + env("KEY") }', True),
        ('if env("KEY").len() < 8 { "revoked" }', True),
    ],
)
def test_a_dependency_check_cannot_disguise_a_secret(body, is_shown):
    said = repr(check_dependency(Script("d.rhai", f"fn check() {{ {body} }}"), {"KEY": "s3cret"}, lambda name: True))
    assert "cret" not in said.lower().replace(" ", "").replace("secret", "")
    assert ("revoked" if is_shown else "made from a secret") in said


async def test_a_seed_must_yield_a_string():
    assert await run_seed(Script("s.rhai", "`${input.task} in ${input.workdir}`"), "dig", "/w") == "dig in /w"
    with pytest.raises(LeviathError, match=r"s\.rhai yielded an array"):
        await run_seed(Script("s.rhai", "[]"), "dig", "/w")


@pytest.mark.parametrize(
    ("source", "text"),
    [
        ('"as is"', "as is"),
        ("()", ""),
        ("#{z: 0.0 / 0, a: ['é', params.n], t: type_of(params.huge)}", '{"a":["é",2],"t":"f64","z":null}'),
        ('\n throw "no"', "[error] probe: Runtime error: no (t.rhai, line 2, column 2)"),
        ('let s = " a "; `${s.trim()}|${s}|${" ".is_empty()}|${[1, "b"].join("+")}`', "a| a |true|1+b"),
        ('[count_tokens("héllo"), is_json("{"), is_mermaid("graph"), content_format("x")]', '[2,false,true,"text"]'),
        ("[usage_ratio(0, 1), needs_eviction(10, 9, 0.9), tokens_remaining(5, 2)]", "[1.0,true,3]"),
        ("region_sliding_window(3)", '{"kind":"sliding_window","max_items":3}'),
        ('encode_uri("a b/é~")', "a%20b%2F%C3%A9~"),
        ('[encode_base64("é"), encode_base64(blob(1, 255)), decode_base64("w6k=")]', '["w6k=","/w==","é"]'),
        ('["!", "/w=="].map(|s| { try { decode_base64(s) } catch (e) { type_of(e) } })', '["string","string"]'),
        ('html_to_text("<STYLE>p{}</style><p>a&nbsp;&amp;lt;<br>&#x41;&copy;</p>\\n<script>x")', "a &lt; A&copy;"),
    ],
)
async def test_the_text_of_a_tool(source, text):
    assert await tool(source) == text


async def test_a_cancelled_tool_does_nothing_more():
    waiting, release, effects = threading.Event(), threading.Event(), []

    def block():
        effects.append(threading.current_thread().name)
        waiting.set()
        release.wait()

    task = asyncio.create_task(tool("block(); effect()", {"block": block, "effect": lambda: effects.append("late")}))
    await asyncio.to_thread(waiting.wait)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    release.set()
    await tool("sleep(0.05)")
    assert [name.partition("_")[0] for name in effects] == ["leviath-script"]
