import pytest
from support.linting import Machine, step

from leviath.blueprint.load import BlueprintError, load
from leviath.lint.scripts import require_compiling

ONLY = step("only")
CAP = "max_revisits = 2"
DRAW = ("openai/dall-e-3", "anthropic/claude-haiku-4-5")
ARTIFACT = "output.artifacts = [{ name = 'art', type = 'image/png' }]"
ZERO = "providers.zero_retention = true\n"
TOOL = "// @tool count\n// @description Counts.\n1"


def memory(*keys):
    return "\n".join(["[context.regions.task]", "[context.regions.draft]", *keys, ""])


def reads(entry):
    return f"[read_paths]\nallow = ['{entry}']\n{ONLY}"


def split(*lines):
    fan_out = step("split", "worker_stage = 'work'", "merge_stage = 'join'", *lines, mode="fan_out")
    return fan_out + step("work", "allow_as_worker = true") + step("join")


def ring(*caps):
    """a > b > c > a, where c may also leave."""
    onward = {"a": ["b"], "b": ["c"], "c": ["a", "end"]}
    return "".join(step(name, *[CAP] * (name in caps), to=to) for name, to in onward.items()) + step("end")


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path)


# The code, a blueprint that earns it, the nearest one that does not, and any config for each.
CASES = [
    ("unknown-tool", step("s", tools=["ripgrep"]), step("s", tools=["git__grep", "spawn_agent", "@mcp"])),
    (
        "orphan-stage-permission",
        step("s", "tool_permissions.kill_agent = 'deny'", tools=["@builtin"]),
        step("s", "tool_permissions.bash = 'deny'", tools=["shell"]),
    ),
    (
        "required-tool-not-granted",
        step("s", "required_tools = ['fan_out']", tools=["@all"]),
        step("s", "required_tools = ['bash', 'git__log']", tools=["@all"]),
    ),
    (
        "unparseable-safe-command",
        f"[safe_commands]\nshell = ['npm test -s']\n{ONLY}",
        f"[safe_commands]\nshell = ['npm test']\n{ONLY}",
    ),
    ("output-unreachable", ONLY + step("out", mode="output"), step("s", to=None) + step("out", mode="output")),
    (
        "output-stage-cannot-answer",
        memory() + step("s", ARTIFACT, mode="output", models=DRAW[:1]),
        memory() + step("s", ARTIFACT, "output_routing = { 'image/*' = 'draft' }", mode="output", models=DRAW[:1]),
    ),
    (
        "output-stage-cannot-answer",
        step("s", mode="output"),
        step("s", mode="output", models=["openrouter/google/gemini-2.5-flash-image"]),
        "model_capabilities.claude-haiku-4-5.supports_tools = false",
    ),
    ("fanout-worker-task-unheld", "[context.regions.patch]\nseed = 'input'\n" + split(), split()),
    ("retention-not-zero", ONLY, ONLY, ZERO, ZERO + "providers.zero_retention_agreements = ['anthropic']"),
    (
        "retention-fallback-dropped",
        step("s", models=["local/default", "anthropic/claude-opus-5"]),
        step("s", models=["local/default"]),
        ZERO,
        ZERO,
    ),
    ("stage-missing-max-iterations", ONLY.replace("max_iterations = 3", ""), ONLY.replace("= 3", "= 0")),
    ("unreachable-stage", ONLY + step("lost"), step("first", to=None) + split()),
    ("cycle-without-max-revisits", ring(), ring("b")),
    (
        "cycle-without-max-revisits",
        step("a", to=None) + step("b", CAP, to=["a", "end"]) + step("end"),
        step("a", CAP, to=None) + step("b", CAP, to=["a", "end"]) + step("end"),
    ),
    (
        "dead-end-possible",
        step("a", "transitions.c.condition = 'error'", to=["b"]) + step("b", CAP) + step("c", CAP),
        step("a", "transitions.c.condition = 'error'", to=["b"]) + step("b", CAP) + step("c"),
    ),
    (
        "fanout-no-escape",
        split("on_worker_failure = 'fail_all'"),
        split("on_worker_failure = 'fail_all'", "transitions.join.condition = 'error'"),
    ),
    (
        "blocking-tool-in-autonomous-stage",
        step("s", tools=["@builtin"]),
        step("s", "allow_blocking_tools = true", tools=["@builtin"]),
    ),
    (
        "implicit-shell-policy",
        step("s", tools=["@all"]),
        "[tool_permissions]\nbash = 'ask'\n" + step("s", tools=["@all"]),
    ),
    (
        "blueprint-permission-clamped",
        step("s", "tool_permissions.shell = 'allow'", tools=["bash"]),
        step("s", "tool_permissions.shell = 'allow'", tools=["bash"]),
        "",
        "security.allow_blueprint_permissions = true",
    ),
    (
        "routing-without-region-read",
        step("s", "tool_routing = {}", tools=["read_files"]),
        step("s", "tool_routing = {}", tools=["read_files", "context_read"]),
    ),
    (
        "tool-accepts-ungranted",
        step("s", "tool_accepts.spawn_agent = ['*/*']"),
        step("s", "tool_accepts.spawn_agent = ['*/*']", tools=["@scripts"]),
    ),
    ("output-shape-not-required", step("s", "output.example = 'Hi'"), step("s", "output.format = 'image/png'")),
    ("output-stage-can-modify", step("s", mode="output", tools=["@all"]), step("s", mode="output", tools=["list_dir"])),
    (
        "allow-complete-skips-output",
        step("s", "allow_complete = true", to=["out"]) + step("out", mode="output"),
        step("s", "allow_complete = true", to=["out"]) + step("out"),
    ),
    ("unknown-region", memory() + split("results_region = 'daft'"), memory() + split("results_region = 'draft'")),
    (
        "unknown-region",
        step("a", "transitions.b.gate.require_regions = ['plan']") + step("b"),
        step("a", "transitions.b.gate.require_regions = ['conversation']") + step("b"),
    ),
    (
        "compact-summarizes-deliverable",
        memory("required = true") + step("a", "transitions.b.transform = 'summarize'") + step("b"),
        memory("required = true", "kind = 'hashmap'") + step("a", "transitions.b.transform = 'summarize'") + step("b"),
    ),
    (
        "required-region-unenforceable",
        memory("required = true") + step("s", "context.hide = ['draft']", tools=["context_append"]),
        memory("required = true") + step("s", tools=["context_append"]),
    ),
    ("unbounded-percentage-budget", memory("budget = '9%'") + ONLY, memory("budget = '9%'", "max_tokens = 9") + ONLY),
    (
        "mime-type-overrides-builtin",
        f"[mime_types.'text/csv']\ntext = false\n{ONLY}",
        f"[mime_types.'text/csv']\ntext = true\n[mime_types.'text/odd']\ntext = false\n{ONLY}",
    ),
    (
        "mime-unseen",
        step("s", "input.accepts = ['video/mp4']"),
        step("s", "input.accepts = ['image/png', 'application/json']"),
    ),
    ("no-reachable-provider", step("s", models=["gpt-5.4"]), step("s", models=["gpt-5.4", "claude-opus-5"])),
    ("unknown-model", step("s", models=["anthropic/claude-sonet-5"]), step("s", models=["openrouter/any/thing"])),
    ("broad-read-path", reads("glob:/**"), reads("glob:~/notes/**")),
    ("broad-read-path", reads("regex:/.*secret"), reads("/srv")),
    ("read-paths-not-granted", reads("~/notes"), reads("~/notes"), "", "agent_read_paths.sample.allow = ['~/notes']"),
    ("read-paths-grant-invalid", reads("/srv"), reads("/srv"), "security.read_paths = ['regex:srv']"),
    ("read-paths-declared", reads("/srv"), ONLY),
    (
        "safe-commands-declared",
        f"[safe_commands]\ntools = ['count']\n{ONLY}",
        f"[safe_commands]\ntools = ['count']\n{ONLY}",
        "",
        "agent_safe_commands.sample.allow_blueprint = true",
    ),
    ("mcp-server-declared", f"[[mcp_servers]]\nname = 'git'\ncommand = 'serve'\n{ONLY}", ONLY),
    ("tool-seed", memory("seed.tools = ['system_info']") + ONLY, memory("seed.literal = 'x'") + ONLY),
    (
        "holds-under-yolo",
        step("s", "interaction_points = [{ name = 'ok', unattended = 'ask' }]", mode="interactive_points"),
        step("s", "interaction_points = [{ name = 'ok' }]", mode="interactive_points"),
    ),
    (
        "long-context-price",
        memory("max_tokens = 300_000") + step("s", models=["openai/gpt-5.4"]),
        memory("max_tokens = 200_000") + step("s", models=["openai/gpt-5.4"]),
    ),
]


@pytest.mark.parametrize("case", CASES, ids=[case[0] for case in CASES])
def test_a_rule_finds_its_fault_and_spares_the_nearest_sound_blueprint(machine, case):
    code, faulty, sound, faulty_config, sound_config = (*case, "", "")[:5]
    assert code in machine.codes(faulty, faulty_config)
    assert code not in machine.codes(sound, sound_config)


@pytest.mark.parametrize("body", [ONLY, split(), step("a", to=None) + step("b", mode="output")])
def test_a_sound_blueprint_has_no_findings(machine, body):
    assert machine.findings(body) == []


def test_findings_come_worst_first_with_their_place_and_the_nearest_name(machine):
    note, body = memory("seed.tool = 'current_time'"), step("work", tools=["edit_flie", "bash"])
    error, warning, last = machine.findings(note + body)
    assert [finding.severity for finding in (error, warning, last)] == ["error", "warning", "note"]
    assert (error.stage, error.key[-1], error.line, error.fix) == (
        "work",
        "available_tools",
        10,
        "did you mean 'edit_file'?",
    )


@pytest.mark.parametrize(
    ("idle", "body"),
    [
        ("shell_hint", step("s", "shell_hint = true")),
        ("keep_warm", step("s", "sandbox = { kind = 'namespace', keep_warm = true }")),
        ("engine", step("s", "sandbox = { kind = 'container', image = 'i', engine = 'podman' }")),
        ("network", step("s", "sandbox.network = false")),
        ("file_tracking", "[context.file_tracking]\nregion = 'draft'\n" + memory() + ONLY),
        ("min_tokens", memory("min_tokens = 9") + ONLY),
        ("overflow", memory("kind = 'sliding_window'", "overflow = 2") + ONLY),
        ("compact_count", memory("kind = 'sliding_window'", "strategy = 'bulk'", "compact_count = 2") + ONLY),
        ("required_message", memory("required_message = 'Fill it.'") + ONLY),
        ("describe_in_prompt", memory("describe_in_prompt = true") + ONLY),
        ("refresh", memory("seed = { literal = 'L', refresh = 'stage' }") + ONLY),
        ("caller", memory("seed = { caller = 'c', literal = 'L' }") + ONLY),
        ("keep_results", step("s", "tool_routing.keep_results = false")),
        ("options", step("s", "interaction_points = [{ options = ['a'] }]", mode="interactive_points")),
        ("gate", step("s", "transitions.only = { condition = 'error', gate = {} }", to=None) + ONLY),
        ("region", step("s", "transitions.only.gate.region = 'task'", to=None) + ONLY),
        ("fields", "[[transforms]]\nmappings = [{ fields = ['a'] }]\n" + ONLY),
    ],
)
def test_a_key_that_does_nothing_earns_a_note(machine, idle, body):
    (finding,) = (finding for finding in machine.findings(body) if finding.code == "key-has-no-effect")
    assert (finding.key[-1], finding.severity) == (idle, "note")


def test_a_group_of_blocking_tools_is_reported_once(machine):
    codes = machine.codes(step("s", tools=["@builtin", "@all", "ask_user_text"]))
    assert codes.count("blocking-tool-in-autonomous-stage") == 2


def test_types_that_are_partly_read_earn_only_a_note(machine):
    (finding,) = machine.findings(step("s", "input.accepts = ['image/*', 'audio/*']"))
    assert (finding.code, finding.severity) == ("mime-unseen", "note") and "image" not in finding.message


def test_only_the_stages_on_a_cycle_are_blamed_for_it(machine):
    body = step("in", to=["a"]) + ring().replace("end", "between", 1) + step("between", to=["x"])
    body += step("x", to=["y"]) + step("y", to=["x", "end"])
    assert {finding.stage for finding in machine.findings(body)} == {"a", "b", "c", "x", "y"}


def test_a_long_chain_of_stages_is_checked_without_recursion(machine):
    assert machine.findings("".join(step(f"s{n}", to=None) for n in range(1500))) == []


@pytest.mark.parametrize(
    ("command", "config", "said"),
    [
        ("git status", "", "(pre-approved)"),
        ("git status; make", "", "not pre-approved"),
        ("make", "safe_commands.shell = ['make']", "(pre-approved)"),
        ("ls", "security.allow_seed_commands = false", "are off"),
    ],
)
def test_a_command_seed_says_whether_it_will_run(machine, command, config, said):
    (finding,) = machine.findings(memory(f"seed.command = '{command}'") + ONLY, config)
    assert command in finding.message and said in finding.message


def test_a_mapping_is_checked_against_the_installed_child(machine):
    mappings = "[{ from_region = 'task', to_region = 'brief' }, { from_region = 'task', to_region = 'breif' }]"
    body = f"[[transforms]]\nfrom_blueprint = 'sample'\nto_blueprint = 'child'\nmappings = {mappings}\n{ONLY}"
    assert machine.findings(body) == []
    machine.put(".leviath/agents/child/agent.leviath", "[agent]\nname = 'child'\n[context.regions.brief]")
    (finding,) = machine.findings(body)
    assert (finding.code, finding.fix) == ("unknown-child-region", "did you mean 'brief'?")


@pytest.mark.parametrize(
    ("file", "source", "codes"),
    [
        ("sample/tools/count.rhai", TOOL, []),
        (".leviath/tools/count.rhai", TOOL, []),
        ("sample/tools/count.rhai", TOOL + " +", ["unknown-tool", "broken-script-tool"]),
        ("sample/tools/count.rhai", TOOL.replace("description", "descripton"), ["script-typo"]),
        (".leviath/rules/mine.rhai", "context.tool ==", ["unknown-tool", "broken-policy-rule"]),
    ],
)
def test_scripts_are_read_without_being_run(machine, file, source, codes):
    machine.put(file, source)
    assert machine.codes(step("s", tools=["count"])) == codes


@pytest.mark.parametrize(("text", "codes"), [("true", []), ("false", ["mime-unseen"])])
def test_a_type_that_a_provider_script_declares_is_known(machine, text, codes):
    machine.put(".leviath/providers/mine.rhai", f"// @mime_type x/acme text={text}")
    assert machine.codes(step("s", "input.accepts = ['x/acme']")) == codes


@pytest.mark.parametrize(
    ("more", "serves", "unchecked"),
    [("", [], True), ("fn list_models(state) { [] }", [], False), ("", ["tiny"], False)],
)
def test_a_script_provider_should_say_what_it_serves(machine, more, serves, unchecked):
    machine.put(".leviath/providers/mine.rhai", f"fn initialize(config) {{}} fn inference(state, request) {{}} {more}")
    codes = machine.codes(step("s", models=["mine/tiny"]), f"model_providers.mine.serves = {serves}")
    assert ("catalog-unchecked" in codes) == unchecked


def test_every_script_that_cannot_be_called_is_a_load_error(machine):
    sources = {
        "hook": "fn on_error( {",
        "judge": "fn other(x) {}",
        "sniff": "fn check(bytes) {}",
        "fine": "fn render(c) {}",
    }
    for name, source in sources.items():
        machine.put(f"sample/{name}.rhai", source)
    stage = step("s", "hooks.on_error = 'hook.rhai'", "output.validator = 'judge.rhai'")
    machine.write(
        memory("kind = 'custom'", "script = 'fine.rhai'") + stage + "[mime_types.'a/b']\ncheck = 'sniff.rhai'"
    )
    with pytest.raises(BlueprintError) as raised:
        require_compiling(load(machine.agent))
    assert [name for name in sources if f"{name}.rhai" in str(raised.value)] == ["hook", "judge", "sniff"]
