"""What stops a blueprint from loading, and what only earns a remark."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from leviath.blueprint.load import BlueprintError, parse
from leviath.blueprint.schema import json_schema

A = "[stages.a]\n"
REGION = "[context.regions.notes]\n"
EDGE = "[stages.b]\ntransitions = {}\n[stages.a.transitions.b]\n"
FAN = A + 'mode = "fan_out"\n'
NEEDS = '[[dependencies]]\nname = "d"\n'
ENV = NEEDS + 'kind = "env"\nvar = "V"\n'
CAP = A + "model.parameters.max_output_tokens = "

ERRORS = [
    ("name = ", "not valid TOML"),
    ("max_cost_usd = 0", "max_cost_usd must be above 0"),
    ('max_cost_usd = "5"', "max_cost_usd must be a number"),
    ("max_cost_usd = nan", "finite"),
    ('entry_stage = "mian"', "unknown stage 'mian' (did you mean 'main'?)"),
    ('output.artifacts = [{ type = "a/b" }]', "needs the key 'name'"),
    ('output.artifacts = [{ name = "n", type = "png" }]', "mime pattern"),
    ('output.overwrite_artifacts = "yes"', "true or false"),
    ('[stages.""]', "empty stage name"),
    (A + "sytem_prompt = 1", "did you mean 'system_prompt'?"),
    (A + "name = 1", "stages.a.name is not a known key; the keys are mode, "),
    (A + "context.hid = []", "did you mean 'hide'?"),
    (A + "input.accept = []", "did you mean 'accepts'?"),
    (A + "hooks.on_enter = 1", "on_enter"),
    (A + "hooks.on_error = 1", "must be a string"),
    (A + 'mode = "outptu"', "(got 'outptu') (did you mean 'output'?)"),
    (A + "max_revisits = -2", "max_revisits must not be negative (got -2)"),
    (A + "max_revisits = 99999999999999999999", "64 bits"),
    (A + 'available_tools = ["@script"]', "did you mean '@scripts'?"),
    (A + 'required_tools = ["edit_document"]', "'edit_document', which is not in available_tools"),
    (A + 'require_output = true\navailable_tools = ["@all"]', "needs submit_output"),
    (A + 'tool_permissions.shell = "maybe"', "maybe"),
    (A + "tool_permissions.shell = true", "must be a string"),
    (A + "tool_accepts.shell = []", "must not be empty"),
    (A + 'tool_accepts.shell = "a/b"', "must be a list"),
    (A + "tool_routing.overrides.shell = {}", "must not be empty"),
    (A + "tool_routing.overrides.shell = 3", "a string or a table"),
    (A + 'tool_routing.overrides.shell.regoin = "x"', "did you mean 'region'?"),
    (A + 'tool_routing.max_result_tokens_per_tool.shell = "9"', "whole number"),
    (A + 'tool_routing.default_region = "system"\ncontext.hide = ["system"]', "not a region that this stage sees"),
    (A + 'context.hide = "system"', "must be a list"),
    (A + 'context.hide = ["stage_instructions"]', "always visible"),
    (A + 'context.reset = ["sytem"]', "unknown region 'sytem' (did you mean 'system'?)"),
    (A + 'output_routing."image/*" = "art"', "unknown region 'art'"),
    (A + 'output_routing.image = "system"', "mime pattern"),
    (A + 'output_routing."image/*" = 1', "must be a string"),
    (A + "transitions.a = {}\ntransitions.b = {}\n[stages.b]", "needs max_revisits"),
    (A + "transitions.b = {}\n[stages.b]\ntransitions.a = {}\n[stages.c]", "no path to a terminal stage"),
    *(
        (CAP + cap, "max_output_tokens")
        for cap in ("0", "1.5", '"400"', '"0%"', '"5% notes"', "{}", "{ percent = 101 }")
    ),
    (FAN, "exactly one of"),
    (FAN + 'worker_agent = "x"\nworker_query = "y"', "exactly one of"),
    (FAN + 'worker_stage = "b"\n[stages.b]', "allow_as_worker"),
    (FAN + 'worker_agent = "x"\nmerge_stage = "gone"', "unknown stage 'gone'"),
    (FAN + 'worker_agent = "x"\nmax_workers = "3"', "whole number"),
    (FAN + 'worker_agent = "x"\nmerge_stage = "a"\ntransitions = {}', "no path to a terminal stage"),
    (EDGE + "hnit = 1", "did you mean 'hint'?"),
    (EDGE + 'condition = "stuck"\nstuck_after_minutes = 0', "must be above 0"),
    (EDGE + "stuck_after_minutes = 1", 'needs condition = "stuck"'),
    (EDGE + "gate.require_modifications = true", "can never be met"),
    (EDGE + 'gate.require_no_open_items = "system"', "not a checklist"),
    (EDGE + 'gate.require_region_updated = "gone"', "unknown region 'gone'"),
    (EDGE + "gate.require_region_entries.at_least = 1", "needs the key 'region'"),
    (EDGE + 'gate.require_region_entries = { region = "system", at_least = 0 }', "at least 1"),
    (REGION + 'kind = "custom"', "needs the key 'script'"),
    (REGION + "max_items = -1", "max_items must not be negative (got -1)"),
    *((REGION + f'budget = "{budget}"', f"(got '{budget}')") for budget in ("0%", "100.1%", "35", "nan%", "%")),
    (REGION + 'kind = "pinned"\nmax_tokens = 20000', "leaves 0 of its 20000 tokens"),
    ('[sandbox]\nmount = ["/a"]\nmounts = ["/b"]', "differs from 'mounts'"),
    ("[sandbox]\nnetwrok = false", "did you mean 'network'?"),
    ("[safe_commands]\nshell = [1]", "shell[0] must be a string"),
    *(
        (f"[read_paths]\nallow = [{entry}]", "read_paths.allow[0]")
        for entry in ("1", '""', '"glob:"', '"glob:a/../b"', '"glob:a**"', '"glob:[a"', '"regex:/("', '"regex:a"')
    ),
    ('[mime_types."a/b"]\nfamly = "x"', "did you mean 'family'?"),
    ('[mime_types."a/b"]\nmagic = "zz"', "hex"),
    ('[mime_types."a/b"]\ntext = "yes"', "true or false"),
    ('[[transforms]]\nto_blueprint = "unnamed"\nmappings = [{ to_region = "gone" }]', "unknown region 'gone'"),
    (NEEDS, "needs the key 'kind'"),
    (NEEDS + 'kind = "binary"', "needs the key 'command'"),
    (ENV + ENV, "duplicate"),
    (ENV + 'install.server.url = "u"', "only for kind mcp_server"),
    (ENV + 'install.commands.plan9 = "x"', "plan9"),
    (ENV + 'install = "x"', "must be a table"),
]

REMARKS = [
    ('nmae = "x"', "unknown-key", "did you mean 'name'?"),
    ('max_child_depth = "5"', "wrong-type", "(got '5')"),
    ('[model]\nmodel = "m"', "agent-model-block-ignored", "stages.<name>.model"),
    (A + 'model.system_prompt = "x"', "unknown-key", "it belongs in [stages.a]"),
    (A + "max_workers = 2", "key-does-not-apply", 'mode = "fan_out"'),
    (A + "tool_routing.persist = true", "renamed-key", "keep_results"),
    (A + "tool_routing = { persist = true, keep_results = true }", "renamed-key-superseded", "keep_results"),
    (A + 'context.regions.notes.seed.literal = "x"', "region-seed-ignored", "only global regions"),
    (EDGE + "transform_config.clear = []", "key-does-not-apply", 'transform = "custom"'),
    *((REGION + f"seed = {seed}", "region-seed-not-understood", "notes.seed") for seed in ("7", "{}", "{ url = 1 }")),
    ('[[mcp_servers]]\nname = "s"', "invalid-value", "so it is ignored"),
    ('[tool_script_permissions]\nshell = "denny"', "invalid-value", "so it is read as deny"),
]


@pytest.mark.parametrize(("text", "complaint"), ERRORS)
def test_a_mistake_is_one_error_that_says_what_is_wrong(text, complaint):
    with pytest.raises(BlueprintError) as refused:
        parse(f"[agent]\n{text}")
    assert len(refused.value.problems) == 1 and complaint in str(refused.value)


@pytest.mark.parametrize(("text", "code", "wording"), REMARKS)
def test_a_key_that_does_nothing_earns_one_remark(text, code, wording):
    [remark] = (r for r in parse(f"[agent]\n{text}").remarks if not r.code.startswith("stage-missing"))
    assert remark.code == code and wording in str(remark) and remark.line
    assert remark.stage == ("a" if "stages.a" in text else None)


@pytest.mark.parametrize(
    "text",
    [
        A + 'available_tools = ["@builtin"]\nrequired_tools = ["edit_document"]',
        A + 'context.reset = ["conversation", "notes"]\n[stages.b.context.regions.notes]',
        "[context.file_tracking]\n" + A + 'context.hide = ["files"]',
        '[[transforms]]\nto_blueprint = "child"\nmappings = [{ to_region = "theirs" }]',
        '[read_paths]\nallow = ["~", "glob:../a/**/*.md", "regex:~/a/.*"]',
        REGION + 'kind = "pinned"\nmax_tokens = 19999',
    ],
)
def test_what_only_looks_like_a_mistake_loads(text):
    assert {remark.code for remark in parse(f"[agent]\n{text}").remarks} == {
        "stage-missing-mode",
        "stage-missing-model",
    }


def test_a_stage_that_names_its_mode_and_model_earns_no_remark():
    assert parse('[agent]\n[stages.a]\nmode = "autonomous"\nmodel = "m"').remarks == ()


def test_every_mistake_is_reported_at_once_in_file_order():
    with pytest.raises(BlueprintError) as refused:
        parse('[stages.a]\ntransitions.gone = {}\nmode = "x"\n[context.regions.r]\nbudget = "y"')
    assert [problem.line for problem in refused.value.problems] == [None, 2, 3, 5]
    assert "[agent]" in str(refused.value)


SCHEMA = json_schema()
JUNK = ["0", "-1", "2.5", "true", '""', '"a"', '"5%"', '"a/b"', "[]", '["a"]', "[[]]", "[{}]", "{}", "1979-05-27"]


@st.composite
def values(draw, schema):
    """TOML that follows the schema some way down, then holds anything."""
    if "anyOf" in schema:
        schema = draw(st.sampled_from(schema["anyOf"]))
    schema = SCHEMA["$defs"].get(schema.get("$ref", "").rpartition("/")[2], schema)
    if draw(st.integers(0, 9)) < 9:
        if keys := schema.get("properties"):
            chosen = draw(st.lists(st.sampled_from(list(keys)), unique=True, max_size=4))
            return "{" + ", ".join(f"{key} = {draw(values(keys[key]))}" for key in chosen) + "}"
        if isinstance(item := schema.get("additionalProperties"), dict):
            return f"{{ a = {draw(values(item))} }}"
        if "items" in schema:
            return f"[{draw(values(schema['items']))}]"
        if "enum" in schema:
            return repr(draw(st.sampled_from(schema["enum"])))
    return draw(st.sampled_from(JUNK))


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(st.fixed_dictionaries({key: values(schema) for key, schema in SCHEMA["properties"].items()}))
def test_any_value_anywhere_loads_or_is_refused_with_its_line(tables):
    for key, value in tables.items():
        try:
            problems = parse(f"{key} = {value}\n" + "[agent]" * (key != "agent")).remarks
        except BlueprintError as error:
            problems = error.problems
        assert all(problem.line == 1 for problem in problems if problem.key[:1] == (key,) != ("stages",))


def test_stages_times_regions_is_limited():
    def text(size):
        return "[agent]\n" + "".join(f"[stages.s{n}]\n[context.regions.r{n}]\n" for n in range(size))

    assert len(parse(text(999)).blueprint.stages) == 999
    with pytest.raises(BlueprintError, match="over the limit of 1,000,000"):
        parse(text(1001))


@pytest.mark.parametrize(
    ("line", "limit"),
    [("[stages.s{}]", 10_000), ("[context.regions.r{}]", 20_000), ("[stages.s.context.regions.r{}]", 20_000)],
)
def test_too_many_stages_or_regions_are_refused(line, limit):
    with pytest.raises(BlueprintError, match=f"over the limit of {limit:,}"):
        parse("\n".join(["[agent]", *map(line.format, range(limit + 1))]))
