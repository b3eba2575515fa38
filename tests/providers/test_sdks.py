"""The vendors' own SDKs accept what we send, and read the loopback model's streams as we do."""

import asyncio
import json
from collections.abc import Iterator

import pytest
from pydantic import TypeAdapter
from support.asking import READ, extend, new_prompt
from support.model import KEY, Answer

from leviath.context.messages import Instructions, UserMessage
from leviath.mime.parts import Part

MODELS = {
    "messages": "claude-sonnet-4-6",
    "chat": "any",
    "responses": "gpt-5.6-luna",
    "gemini": "gemini-3.5-flash",
    "ollama": "qwen",
    "converse": "us.anthropic.claude-sonnet-4-6-v1:0",
}
THOUGHT = "VEhPVUdIVA=="  # a signature must be base64
ANSWER = Answer("Grüße, 世界. " * 5, [("read", {"path": "é" * 50}), ("read", {})], thinking=THOUGHT)
PARTS = tuple(Part("ab" * 32, kind, 3, 9, "[file]") for kind in ("image/png", "application/pdf", "audio/wav"))
HELLO = [{"role": "user", "content": "Hello."}]


def forced(value):
    """Pydantic checks an iterable only as it is read."""
    if isinstance(value, dict):
        return {name: forced(item) for name, item in value.items()}
    return [forced(item) for item in value] if isinstance(value, list | Iterator) else value


def conforms(body, params):
    """Validation drops the keys that it does not know, so equality shows that there are none."""
    adapter = TypeAdapter(params)
    assert forced(adapter.validate_python(body)) == body


def bedrock(url):
    import botocore.config
    import botocore.session

    unsigned = botocore.config.Config(signature_version=botocore.UNSIGNED, proxies={})
    return botocore.session.Session().create_client("bedrock-runtime", "us-east-1", endpoint_url=url, config=unsigned)


def check_messages(body):
    from anthropic.types.message_create_params import MessageCreateParamsStreaming

    conforms(body, MessageCreateParamsStreaming)


def check_chat(body):
    from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming

    for message in body["messages"]:
        message.pop("reasoning_content", None)  # goes back only to a server that sent it
    conforms(body, CompletionCreateParamsStreaming)


def check_responses(body):
    from openai.types.responses.response_create_params import ResponseCreateParamsStreaming

    conforms(body, ResponseCreateParamsStreaming)


def check_gemini(body):
    from google.genai.interactions import CreateModelInteraction

    read = CreateModelInteraction.model_validate(body)
    assert read.model_dump(mode="json", by_alias=True, exclude_none=True) == body and "Unknown" not in repr(read)


def check_ollama(body):
    from ollama import Message, Options, Tool

    assert set(body["options"]) <= set(Options.model_fields)
    assert all(Tool.model_validate(tool).function.name for tool in body.get("tools", ()))
    for message in body["messages"]:
        images = [{"value": image} for image in message.get("images", ())]
        Message.model_validate(message | {"images": images})
        assert set(message) <= {*Message.model_fields, "tool_call_id"}  # which the server has, and its SDK lacks


def check_converse(body):
    import botocore.session
    from botocore.validate import validate_parameters

    operation = botocore.session.Session().get_service_model("bedrock-runtime").operation_model("ConverseStream")
    validate_parameters(body | {"modelId": "m"}, operation.input_shape)


def read_messages(url, model):
    import anthropic

    with (
        anthropic.Anthropic(api_key=KEY, base_url=url) as client,
        client.messages.stream(model=model, max_tokens=9, messages=HELLO) as stream,
    ):
        message = stream.get_final_message()
    text = "".join(block.text for block in message.content if block.type == "text")
    return text, [(it.name, it.input) for it in message.content if it.type == "tool_use"], message.usage.output_tokens


def read_chat(url, model):
    import openai

    with (
        openai.OpenAI(api_key=KEY, base_url=f"{url}/v1") as client,
        client.chat.completions.stream(model=model, max_tokens=9, messages=HELLO) as stream,
    ):
        done = stream.get_final_completion()
    said = done.choices[0].message
    calls = [(it.function.name, json.loads(it.function.arguments)) for it in said.tool_calls]
    return said.content, calls, done.usage.completion_tokens


def read_responses(url, model):
    import openai

    with (
        openai.OpenAI(api_key=KEY, base_url=f"{url}/v1") as client,
        client.responses.stream(model=model, max_output_tokens=99, input=HELLO) as stream,
    ):
        done = stream.get_final_response()
    calls = [(it.name, json.loads(it.arguments)) for it in done.output if it.type == "function_call"]
    return done.output_text, calls, done.usage.output_tokens


def read_gemini(url, model):
    from google import genai

    with genai.Client(api_key=KEY, vertexai=False, http_options={"base_url": url, "api_version": "v1beta"}) as client:
        hello = [{"type": "user_input", "content": [{"type": "text", "text": "Hello."}]}]
        config = {"max_output_tokens": 9}
        events = list(client.interactions.create(model=model, input=hello, generation_config=config, stream=True))
    text, calls, counts = "", [], events[-1].interaction.usage
    for event in events:
        if event.event_type == "step.start" and event.step.type == "function_call":
            calls.append([event.step.name, ""])
        elif event.event_type == "step.delta" and event.delta.type == "arguments_delta":
            calls[-1][1] += event.delta.arguments
        elif event.event_type == "step.delta" and event.delta.type == "text":
            text += event.delta.text
    output = counts.total_output_tokens + counts.total_thought_tokens
    return text, [(name, json.loads(it)) for name, it in calls], output


def read_ollama(url, model):
    import ollama

    with ollama.Client(url) as client:
        lines = list(client.chat(model, HELLO, stream=True, options={"num_predict": 9}))
    calls = [(it.function.name, it.function.arguments) for line in lines for it in line.message.tool_calls or ()]
    return "".join(line.message.content for line in lines), calls, lines[-1].eval_count


def read_converse(url, model):
    client, hello = bedrock(url), [{"role": "user", "content": [{"text": "Hello."}]}]
    events = list(client.converse_stream(modelId=model, messages=hello, inferenceConfig={"maxTokens": 9})["stream"])
    client.close()
    text, calls = "", []
    for event in events:
        if start := event.get("contentBlockStart"):
            calls.append([start["start"]["toolUse"]["name"], ""])
        delta = event.get("contentBlockDelta", {}).get("delta", {})
        text += delta.get("text", "")
        if "toolUse" in delta:
            calls[-1][1] += delta["toolUse"]["input"]
    return text, [(name, json.loads(it)) for name, it in calls], events[-1]["metadata"]["usage"]["outputTokens"]


@pytest.fixture(params=MODELS)
def wire(request):
    return request.param


@pytest.fixture
def model(wire, asker, server):
    server.models[MODELS[wire]] = 1_000_000
    server.script = lambda _: ANSWER
    asker.configure(server.config(wire))
    return f"{asker.config.main_provider}/{MODELS[wire]}"


async def test_requests_have_the_sdks_types(asker, server, wire, model):
    prompt = new_prompt(UserMessage("See.", PARTS), shared_system=(1,), shared_messages=(1,))
    options = {"model": model, "deliver": lambda _: b"abc"}
    extend(prompt, await asker.ask(prompt, **options), PARTS)
    extend(prompt, await asker.ask(prompt, **options))
    await asker.ask(prompt, forbid_tools=True, **options)
    await asker.ask(one_off=True, **options)
    for seen in server.requests:
        globals()[f"check_{wire}"](seen.body)


async def test_instructions_among_the_messages_have_the_sdks_types(asker, server, wire, model):
    prompt = new_prompt(UserMessage("Go on."), Instructions("Review it."))
    extend(prompt, await asker.ask(prompt, model=model))
    await asker.ask(prompt, model=model)
    for seen in server.requests:
        globals()[f"check_{wire}"](seen.body)
        assert ("Review it." in seen.system) == (wire in ("messages", "responses"))


async def test_tool_changes_have_the_sdks_types(asker, server):
    from anthropic.types.beta import BetaSystemMessageParam

    server.script.append("Seen.")
    await asker.ask(new_prompt(UserMessage("Go on."), Instructions("Review it.", (), (READ,), ("write",))))
    conforms(server.requests[0].body["messages"][-1], BetaSystemMessageParam)


async def test_a_stream_is_read_as_the_sdk_reads_it(asker, server, wire, model, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    theirs = await asyncio.to_thread(globals()[f"read_{wire}"], server.url.removesuffix("/v1"), MODELS[wire])
    reply = await asker.ask(model=model)
    calls = [(call.name, call.arguments) for call in reply.message.calls]
    assert (reply.message.text, calls, reply.usage.completion_tokens) == theirs and calls == ANSWER.calls


@pytest.mark.parametrize("parts", [(), PARTS])
async def test_a_request_to_draw_has_the_sdks_types(asker, server, parts):
    from openai.types.image_edit_params import ImageEditParamsBase
    from openai.types.image_generate_params import ImageGenerateParamsBase

    asker.configure(server.config("responses"))
    server.models["gpt-image-2"] = 32_000
    server.script.append(Answer(images=[b"abc"]))
    await asker.ask(new_prompt(UserMessage("A cat.", parts)), model="openai/gpt-image-2", deliver=lambda _: b"abc")
    body, params = server.requests[0].body, ImageEditParamsBase if parts else ImageGenerateParamsBase
    assert set(body) <= set(params.__annotations__) and len(body.get("images", ())) == bool(parts)
