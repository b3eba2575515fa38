"""What only one of Responses, Gemini, Ollama and Converse has."""

import json

import pytest
from support.asking import extend, new_prompt
from support.model import KEY, Answer, calls, fails, says
from support.other_replies import frame

from leviath.context.messages import AssistantMessage, Prompt, ResultsMessage, ToolCall, ToolResult, UserMessage
from leviath.errors import LeviathError
from leviath.providers.contract import ModelError, StaleReasoning
from leviath.providers.vendors import route_to

CLAUDE, LLAMA = "us.anthropic.claude-sonnet-4-6-v1:0", "us.meta.llama4-scout-17b-instruct-v1:0"
CALLED = [
    UserMessage("Look."),
    AssistantMessage(calls=(ToolCall("a", "read", {}), ToolCall("b", "read", {}))),
    ResultsMessage((ToolResult("a", "read", "[error] gone"), ToolResult("b", "read", "here"))),
]
SCHEMA = {"type": "json_schema", "json_schema": {"name": "n", "schema": {"type": "object"}}}


@pytest.fixture
def use(asker, server):
    def use(wire, model):
        server.models[model] = 1_000_000
        asker.configure(server.config(wire))
        return f"{asker.config.main_provider}/{model}"

    return use


async def test_responses_gets_reasoning_back_with_the_item_that_followed_it(asker, server, use):
    model = use("responses", "gpt-5.5")
    server.script += [Answer("Looking.", [("read", {})], thinking="SEALED"), "Done."]
    extend(prompt := new_prompt(), await asker.ask(prompt, model=model))
    await asker.ask(prompt, model=model, lane="tree", parameters={"store": True, "previous_response_id": "r"})
    body = server.requests[1].body
    thought, said, call = body["input"][2:5]
    assert (thought["encrypted_content"], said["id"], said["phase"]) == ("SEALED", "msg_2", "commentary")
    assert (call["call_id"], body["store"], body["prompt_cache_key"]) == ("call_3", False, "tree")
    assert body["include"] == ["reasoning.encrypted_content"] and "previous_response_id" not in body
    assert b"breakpoint" not in server.requests[1].raw


async def test_reasoning_that_nothing_followed_is_not_sent_back(asker, server, use):
    model = use("responses", "gpt-5.5")
    server.script += [Answer(thinking="SEALED", ending="cut_off"), "Done."]
    extend(prompt := new_prompt(), await asker.ask(prompt, model=model))
    await asker.ask(prompt, model=model)
    assert b"SEALED" not in server.requests[1].raw


async def test_newer_gpts_get_a_breakpoint_wherever_a_request_may_end(asker, server, use):
    model = use("responses", "gpt-5.6-luna")
    server.script += ["Done.", "Done."]
    await asker.ask(new_prompt(UserMessage("Rules."), *CALLED, shared_system=(1,), shared_messages=(2,)), model=model)
    await asker.ask(model=model, one_off=True)
    seen, once = server.requests
    assert [block.text for block in seen.blocks if block.marked] == ["Be brief.", "Look."]
    assert "prompt_cache_breakpoint" in seen.body["input"][-1]["output"][0]
    assert b"breakpoint" not in once.raw and once.body["prompt_cache_options"] == {"mode": "explicit"}


async def test_encrypted_reasoning_may_be_refused(asker, server, use):
    model = use("responses", "odd")
    server.script += [fails(400, "Encrypted content is not supported with this model."), "Ok."]
    server.script += [fails(400, code="invalid_encrypted_content")]
    await asker.ask(model=model)
    with pytest.raises(StaleReasoning):
        await asker.ask(model=model)
    assert ["include" in seen.body for seen in server.requests] == [True, False, False]


async def test_a_reply_that_fills_its_cap_was_cut_off_whatever_its_status(asker, server, use):
    server.script += ["word " * 40] * 2
    whole = await asker.ask(model=(model := use("responses", "m")))
    assert (await asker.ask(model=model, max_tokens=whole.usage.completion_tokens)).cut_off and not whole.cut_off


async def test_xai_states_the_cost(asker, server):
    asker.environ |= {"XAI_API_KEY": KEY, "XAI_BASE_URL": server.url}
    asker.configure("")
    server.models["grok-4.7"] = 500_000
    done = {"status": "completed", "usage": {"input_tokens": 9, "cost_in_usd_ticks": 25 * 10**8}}
    server.script.append(Answer(raw=f"data: {json.dumps({'type': 'response.completed', 'response': done})}".encode()))
    usage = (await asker.ask(model="xai/grok-4.7")).usage
    assert (usage.cost_usd, usage.cost_is_exact) == (0.25, True)


@pytest.mark.parametrize(
    ("wire", "expected"),
    [
        ("responses", {
            "reasoning": {"effort": "low"}, "text": {"format": {"type": "json_schema", **SCHEMA["json_schema"]}},
        }),
        ("gemini", {
            "generation_config": {"top_p": 0.5, "thinking_level": "low", "max_output_tokens": 1000}, "store": False,
            "response_format": {"type": "text", "mime_type": "application/json", "schema": {"type": "object"}},
        }),
        ("ollama", {"think": "low", "truncate": False}),
        ("converse", {"inferenceConfig": {"topP": 0.5, "maxTokens": 1000}, "outputConfig": {"effort": "low"}}),
    ],
)  # fmt: skip
async def test_parameters_take_the_wires_own_names(asker, server, use, wire, expected):
    server.script.append("Done.")
    await asker.ask(
        model=use(wire, "m"), parameters={"top_p": 0.5, "reasoning_effort": "low", "response_format": SCHEMA}
    )
    assert {name: server.requests[0].body[name] for name in expected} == expected


async def test_gemini_gets_signatures_back_and_a_waiver_for_foreign_calls(asker, server, use):
    model = use("gemini", "gemini-3.5-flash")
    server.script += [
        Answer("Both.", [("read", {}), ("read", {})], thinking="SIGNED"),
        says("Ok.", thinking="LAST"),
        ".",
    ]
    prompt = new_prompt(*CALLED)
    for _ in range(3):
        extend(prompt, await asker.ask(prompt, model=model))
    steps = " ".join(step.get("signature", step["type"]) for step in server.requests[2].body["input"])
    both = "function_call function_call function_result function_result"
    waiver = "skip_thought_signature_validator"
    assert steps == f"user_input {waiver} {both} SIGNED model_output {both} LAST model_output user_input"


async def test_gemini_is_sent_nothing_that_stores_and_no_sampling_that_it_has_retired(asker, server, use):
    server.script.append("Done.")
    given = {"store": True, "previous_interaction_id": "i", "top_p": 0.5, "generation_config": {"temperature": 1}}
    await asker.ask(model=use("gemini", "gemini-3.6-flash"), parameters=given | {"stop": "END"})
    body = server.requests[0].body
    assert body["generation_config"] == {"stop_sequences": ["END"], "max_output_tokens": 1000}
    assert body["store"] is False and "previous_interaction_id" not in body


async def test_geminis_speech_is_one_file_however_it_is_streamed(asker, server, use):
    piece = {"event_type": "step.delta", "delta": {"type": "audio", "mime_type": "audio/l16", "data": "YQ=="}}
    done = {"event_type": "interaction.completed", "interaction": {"status": "completed"}}
    events = [{"event_type": "step.start", "step": {"type": "model_output"}}, piece, piece, done]
    server.script.append(Answer(raw="".join(f"data: {json.dumps(it)}\n\n" for it in events).encode()))
    reply = await asker.ask(model=use("gemini", "gemini-3.1-flash-tts"))
    assert [file.data for file in reply.files] == [b"aa"]
    assert server.requests[0].body["response_format"] == [{"type": "audio"}]


async def test_googles_retry_delay_is_obeyed(asker, server, use):
    server.script.append(fails(429, details=[{"retryDelay": "30s"}]))
    with pytest.raises(ModelError, match="rate limited"):
        await asker.ask(model=use("gemini", "m"), timeout_secs=20)
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    ("loaded", "written", "window"), [(5000, "num_ctx 6000", 5000), (0, "stop x\nnum_ctx   6000", 6000), (0, "", 7000)]
)
async def test_ollamas_window_is_found_and_then_set(asker, server, loaded, written, window):
    asker.configure(server.config("ollama"))
    server.models = {"qwen:latest": 7000}
    server.loaded = {"qwen:latest": loaded} if loaded else {}
    server.modelfiles["qwen:latest"] = {"parameters": written, "capabilities": ["tools", "vision"]}
    choice = await asker.choose("", "ollama/qwen:latest")
    (model,) = choice.stages["work"]
    server.script.append(calls("read"))
    assert (await asker.ask(model=model)).usage.cost_usd == 0 and not choice.warnings
    assert server.requests[0].body["options"]["num_ctx"] == window and "image/*" in model.input_types


async def test_bedrock_is_reached_in_its_region(asker):
    asker.environ |= {"AWS_BEARER_TOKEN_BEDROCK": KEY, "AWS_REGION": "eu-west-1"}
    asker.configure("")
    assert route_to(asker.config, "bedrock").url("/x") == "https://bedrock-runtime.eu-west-1.amazonaws.com/x"


async def test_bedrock_gets_cache_points_and_one_turn_for_each_role(asker, server, use):
    server.script += ["Done.", "Done."]
    prompt = new_prompt(*CALLED, UserMessage("Note."), shared_system=(1,), shared_messages=(1,))
    await asker.ask(prompt, model=use("converse", CLAUDE))
    await asker.ask(prompt, model=use("converse", LLAMA))
    claude, llama = server.requests
    kinds = [[next(iter(block)) for block in turn["content"]] for turn in claude.body["messages"]]
    assert kinds == [["text", "cachePoint"], ["toolUse"] * 2, ["toolResult", "toolResult", "text", "cachePoint"]]
    assert "cachePoint" in claude.body["system"][1] and b'"status":"error"' in claude.raw
    assert b"cachePoint" not in llama.raw and len(llama.body["messages"]) == 5


async def test_bedrock_is_told_earlier_calls_as_text_when_no_tool_is_offered(asker, server, use):
    server.script.append("Done.")
    await asker.ask(Prompt((), (), CALLED), model=use("converse", CLAUDE))
    assert "[error] gone" in server.requests[0].text


async def test_a_corrupt_frame_is_a_broken_reply(asker, server, use):
    whole = frame("event", "messageStop", {"stopReason": "end_turn", "usage": {}})
    server.script += [Answer(raw=whole.replace(b"end_turn", b"end_turm")), "Whole."]
    assert (await asker.ask(model=use("converse", CLAUDE))).message.text == "Whole."


async def test_bedrock_serves_the_models_and_profiles_that_it_lists_and_any_arn(asker, server):
    asker.configure(server.config("converse"))
    profile = {"inferenceProfileId": CLAUDE, "inferenceProfileName": "Claude"}
    server.pages["/foundation-models"] = {"modelSummaries": [{"modelId": "amazon.nova-pro-v1:0"}]}
    server.pages["/inference-profiles"] = {"inferenceProfileSummaries": [profile]}
    for name in (CLAUDE, "amazon.nova-pro-v1:0", "arn:aws:bedrock:us-east-1:1:provisioned-model/a"):
        assert (await asker.choose("", f"bedrock/{name}")).stages["work"][0].id == name
    with pytest.raises(LeviathError, match="bedrock does not serve"):
        await asker.choose("", f"bedrock/{LLAMA}")
