"""Providers written in Rhai."""

import json
from contextlib import nullcontext
from pathlib import Path

import pytest
from support.asking import extend, new_prompt
from support.model import KEY, MODEL, Answer, cut_off, dropped, fails, says

from leviath.context.messages import UserMessage
from leviath.errors import LeviathError
from leviath.mime.parts import File, Part
from leviath.providers.contract import ModelError, PromptTooLong, Usage
from leviath.scripts.provider import declared_types

EXAMPLE = (Path(__file__).parents[2] / "examples/script-provider/acme.rhai").read_text()
START = "fn initialize(config) { config }\n"
IDLE = START + "fn inference(state, request) { #{} }\n"


@pytest.fixture
def install(asker, server):
    def install(source, table="", limits="", tables=""):
        asker.home.providers.mkdir(exist_ok=True)
        (asker.home.providers / "acme.rhai").write_text(source)
        asker.configure(
            f'default_provider = "acme"\n[limits]\ninference_retry_base_ms = 1\n{limits}\n'
            f'[model_providers.acme]\nbase_url = "{server.url}"\napi_key = "{KEY}"\n{table}\n{tables}'
        )

    return install


@pytest.fixture(params=["true", "false"], ids=["streamed", "plain"])
def example(request, install, server):
    install(EXAMPLE, limits=f"stream_inference = {request.param}")
    yield
    assert all(bool(seen.streams) == (request.param == "true") for seen in server.requests)


@pytest.fixture
def answers(asker, install):
    async def answers(body, table="", tables="", **options):
        install(f"{START}fn inference(state, request) {{ {body} }}", table, tables=tables)
        return await asker.ask(**options)

    return answers


async def test_the_example_holds_a_conversation(asker, server, example):
    made, told = [("read", {"path": "世界" * 20}), ("list", {})], []
    server.script += [Answer("naïve 🙂 " * 9, made, piece_bytes=1), cut_off("read", path="a" * 80)]
    reply = await asker.ask(prompt := new_prompt(), on_text=told.append)
    assert [(call.name, call.arguments) for call in reply.message.calls] == made
    assert "".join(told) == reply.message.text == "naïve 🙂 " * 9
    extend(prompt, reply)
    second = await asker.ask(prompt)
    assert server.requests[1].results == ["result 0", "result 1"] and second.cut_off and second.message.calls[0].broken
    assert second.usage.cached_tokens == reply.usage.input_tokens > 0 and second.usage.cost_usd is None


@pytest.mark.parametrize("mishap", [fails(200), fails(429, headers={"retry-after": "0"}), fails(503), dropped()])
async def test_the_example_is_retried(asker, server, example, mishap):
    server.script += [mishap, "Whole."]
    assert (await asker.ask()).message.text == "Whole." and len(server.requests) == 2


async def test_the_examples_lasting_failures_are_classed(asker, server, example):
    server.script += [fails(429, KEY, code="insufficient_quota"), fails(429, headers={"retry-after": "30"})]
    with pytest.raises(ModelError, match="redacted") as caught:
        await asker.ask()
    assert caught.value.blocker == "credits_exhausted"
    with pytest.raises(ModelError, match="rate limited"):
        await asker.ask(timeout_secs=20)
    server.models[MODEL] = 10
    with pytest.raises(PromptTooLong):
        await asker.ask()


async def test_a_stream_may_outlast_one_budget(asker, server, install):
    install(EXAMPLE.replace("let event =", "for i in 0..30000 { i * 2; } let event ="))
    server.script.append(says("word " * 100))
    assert (await asker.ask()).message.text == "word " * 100


async def test_the_request_has_the_documented_shape(asker, answers):
    part = Part("ab" * 32, "image/png", 3, 9, "[dot]", "dot.png")
    prompt = new_prompt(UserMessage("See.", (part,)), shared_system=(1,), shared_messages=(1,))
    call = '#{ name: "read", arguments: #{ n: 1 }, thought_signature: "SIGNED" }'
    body = f"#{{ content: to_json([state, request]), tool_calls: [{call}] }}"
    options = {"prompt": prompt, "parameters": {"temperature": 0.5, "top_k": 2}, "deliver": lambda _: b"PNG"}
    extend(prompt, await answers(body, 'team = 7\nheaders = { a = "b" }', **options))
    state, request = json.loads((await asker.ask(**options)).message.text)
    assert (state["api_key"], state["team"], request["tools"][0]["name"]) == (KEY, 7, "read")
    assert state["headers"] == {"a": "b"}
    settings = [request[name] for name in ("model", "max_tokens", "temperature", "extra", "request_timeout_secs")]
    assert settings == [MODEL, 1000, 0.5, {"top_k": 2}, 900]
    assert [block["cache_hint"] for block in request["system"]] == ["Always", "UntilChanged"]
    once = json.loads((await asker.ask(one_off=True)).message.text)[1]
    assert {block["cache_hint"] for block in once["system"]} == {"Never"}
    asked, said, answered = request["messages"]
    media, use = asked["content"][1], said["content"][1]
    assert (media["data"], media["name"], media["part"]["mime_type"]) == ("UE5H", "dot.png", "image/png")
    assert asked["cache_breakpoint"] and (use["input"], use["thought_signature"]) == ({"n": 1}, "SIGNED")
    result = {"type": "tool_result", "tool_use_id": use["id"], "content": "result 0", "is_error": False}
    assert answered["content"] == [result]


async def test_an_answer_may_hold_files_and_a_cost(answers):
    parts = (
        '#{ data: "YQ==", name: "a" }, #{ bytes: [98] }, #{ bytes: blob(99999, 99), mime_type: "x/c" }, #{ data: "?" }'
    )
    usage = "prompt_tokens: 10, cached_tokens: 3, cache_write_tokens: 2, cost: 0"
    reply = await answers(f'#{{ parts: [{parts}], tokens_used: #{{ {usage} }}, finish_reason: "TokenLimit" }}')
    assert reply.files == (File(b"a", "a"), File(b"b"), File(b"c" * 99999, None, "x/c")) and reply.cut_off
    assert reply.usage == Usage(5, 0, 3, 2, 0.0, True)


@pytest.mark.parametrize(
    ("thrown", "tries", "try_next", "told"),
    [
        ('#{ kind: "rate_limited", message: "slow", retry_after: 0 }', 4, True, "slow"),
        ('#{ kind: "transport", message: "gone", failure_kind: "tls-failure" }', 4, True, "tls-failure: gone"),
        ('#{ kind: "server", message: "oops" }', 4, True, "oops"),
        ('#{ message: "again", transient: true }', 4, True, "again"),
        ('#{ kind: "api", message: "HTTP 401: who?" }', 1, True, "refused the key"),
        ('#{ kind: "invalid_response", message: "odd", failure_kind: "made-up" }', 1, False, r"\(odd"),
        ('"plain"', 1, False, "plain .acme.rhai, line 2"),
    ],
)
async def test_a_thrown_map_says_whether_to_retry(asker, server, install, thrown, tries, try_next, told):
    body = "http_get(`${state.base_url}/models`); fail()"
    install(f"{START}fn fail() {{ throw {thrown}; }} fn inference(state, request) {{ {body} }}")
    with pytest.raises(ModelError, match=told) as caught:
        await asker.ask()
    assert (server.listed, caught.value.try_next) == (tries, try_next)


@pytest.mark.parametrize(
    ("body", "told"),
    [
        ("7", "invalid_response"),
        ("#{ tool_calls: [#{ arguments: #{} }] }", "has no name"),
        ("#{ content: 0..1 }", "cannot be used"),
        ("loop {}", "Too many operations"),
        ("sleep(1000)", "timed out"),
        ('http_get("file:///dev/null")', "malformed"),
    ],
)
async def test_a_faulty_script_fails_the_call(answers, body, told):
    with pytest.raises(ModelError, match=told):
        await answers(body)


async def test_a_stream_with_no_finish_reason_was_dropped(asker, install):
    install(IDLE + 'fn stream(state, request, on_chunk) { on_chunk.call(#{ delta: "Ha" }); }')
    with pytest.raises(ModelError, match="ended early"):
        await asker.ask()


async def test_the_host_functions(asker, answers):
    asker.environ |= {"PLAIN": "p", "A_TOKEN": "a", "B_TOKEN": "b"}
    values = """env_var("PLAIN"), env_var("A_TOKEN"), env_var("B_TOKEN"), env_var("UNSET"), parse_sse("data: [1]"),
        parse_sse("data: [DONE]"), count_tokens_heuristic("12345678", "anthropic"), " a ".trim(), is_empty(" "),
        html_to_text("<b>a</b>"), count_tokens("12345")"""
    reply = await answers(f"#{{ content: to_json([{values}]) }}", tables='[security]\nallow_env_vars = ["a_token"]')
    assert json.loads(reply.message.text) == ["p", "a", None, None, [1], None, 3, None, False, "a", 2]


async def test_a_script_needs_no_table_and_is_read_again_when_it_changes(asker):
    asker.home.providers.mkdir()
    for word in ("one", "other"):
        (asker.home.providers / "own.rhai").write_text(IDLE.replace("#{}", f'#{{ content: "{word}" }}'))
        assert (await asker.ask(model="own/m")).message.text == word


async def test_annotations_and_the_list_describe_its_models(asker, install):
    about = "// @max_context_tokens 5000\n// @default_model small\n// @input_types image/*\n"
    listed = 'fn list_models(state) { [#{ id: "big", display_name: "Big", max_context_tokens: 9000 }] }'
    install(f"{about}// @mime_type x/acme family=model extensions=ac\n{IDLE}{listed}")
    (big,), (small,) = [(await asker.choose("", name)).stages["work"] for name in ("acme/big", "acme/")]
    assert (big.window, small.id, small.window, small.input_types) == (9000, "small", 5000, ("image/*",))
    assert asker.providers.catalog(asker.config).listed("acme", "big").about.display_name == "Big"
    assert declared_types(asker.scripts.find(asker.config))["x/acme"].extensions == ("ac",)
    with pytest.raises(LeviathError, match="does not serve 'bug'"):
        await asker.choose("", "acme/bug")


@pytest.mark.parametrize(
    ("counter", "reply_tokens", "fits"),
    [("text.len * 100", 5000, False), ("text.len * 100", 1000, True), ("1", 5000, True), ("throw 1", 5000, True)],
)
async def test_a_large_request_is_counted_by_the_script(asker, install, counter, reply_tokens, fits):
    install(f"{IDLE}fn count_tokens(state, text, model) {{ {counter} }}")
    with nullcontext() if fits else pytest.raises(PromptTooLong, match="up to 5000 do not fit its window of 8192"):
        assert not (await asker.ask(max_tokens=reply_tokens)).cut_off


async def test_a_system_block_names_its_region(answers):
    prompt = new_prompt(system_sources=(("", "stable"), ("notes", "grows")))
    reply = await answers(
        '#{ content: request.system.map(|it| `${it.region}/${it.volatility}`).join(" ") }', prompt=prompt
    )
    assert reply.message.text == "/stable notes/grows"


async def test_the_models_of_a_run_are_warmed(asker, install):
    install(IDLE + "fn warm_models(state, models) { throw to_json(models); }")
    (warning,) = (await asker.choose('model.models = ["acme/a", "acme/b"]')).warnings
    assert '["a","b"]' in warning


@pytest.mark.parametrize(
    ("source", "table", "told"),
    [
        ("fn initialize(", "", "Syntax error"),
        (START, "", "does not define the function 'inference'"),
        (IDLE.replace("{ config }", '{ http_get("u") }'), "", "Function not found: http_get"),
        (IDLE, 'script = "../providers/acme"', "must be in the providers directory"),
    ],
)
async def test_a_broken_script_is_unavailable(asker, install, source, table, told):
    install(source, table)
    with pytest.raises(LeviathError, match=told):
        await asker.choose("", "acme/m")
