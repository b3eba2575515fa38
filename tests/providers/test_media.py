"""Parts on their way to a model, and files on their way back."""

import base64

import pytest
from msgspec.structs import replace
from support.asking import extend, new_prompt
from support.model import KEY, MODEL, Answer

from leviath.context.messages import AssistantMessage, ResultsMessage, ToolCall, ToolResult, UserMessage
from leviath.mime.parts import File, Part
from leviath.providers.contract import ModelError
from leviath.providers.vendors import max_part_bytes

MIB = 1 << 20
DATA = b"\x89PNG and so on"
DATA64 = base64.b64encode(DATA)
CARRIED = {
    "messages": "image/png application/pdf",
    "chat": "image/png application/pdf audio/wav",
    "responses": "image/png application/pdf",
    "gemini": "image/png application/pdf audio/wav video/mp4",
    "ollama": "image/png",
    "converse": "image/png application/pdf",
}


def part(mime_type="image/png"):
    return Part("ab" * 32, mime_type, len(DATA), 9, "[STAND-IN]", "dot.png")


def returned(*parts):
    results = (ToolResult("a", "read", "Here.", parts), ToolResult("b", "read", "Too."))
    called = AssistantMessage(calls=(ToolCall("a", "read", {}), ToolCall("b", "read", {})))
    return [UserMessage("Look."), called, ResultsMessage(results)]


@pytest.fixture(params=CARRIED)
def wire(request, asker, server):
    asker.configure(server.config(request.param))
    server.script = lambda _: "Seen."
    return request.param


@pytest.mark.parametrize("mime_type", ["image/png", "application/pdf", "audio/wav", "video/mp4", "application/zip"])
async def test_bytes_go_where_the_wire_carries_their_type(asker, server, wire, mime_type):
    for messages in ([UserMessage("", (part(mime_type),))], returned(part(mime_type))):
        await asker.ask(new_prompt(*messages), deliver=lambda _: DATA)
        raw = server.requests[-1].raw
        assert raw.count(DATA64) == (mime_type in CARRIED[wire]) and (DATA64 in raw or b"[STAND-IN]" in raw)


@pytest.mark.parametrize(
    ("deliver", "told"),
    [(None, "[STAND-IN]"), (lambda _: "AS TEXT", "AS TEXT"), (lambda _: bytes(16 * MIB), "[STAND-IN]")],
    ids=["undelivered", "as text", "too large"],
)
async def test_any_other_part_goes_as_text(asker, server, wire, deliver, told):
    await asker.ask(new_prompt(*returned(part()), UserMessage("And.", (part(),))), deliver=deliver)
    assert server.requests[0].text.count(told) == 2


async def test_a_part_is_delivered_once_and_a_models_own_goes_back_if_it_may(asker, server, wire):
    asked = []
    prompt = new_prompt(UserMessage("Draw."), AssistantMessage(parts=(part(),)), UserMessage("", (part(),)))
    for _ in range(2):
        extend(prompt, await asker.ask(prompt, deliver=lambda it: asked.append(it) or DATA))
    assert len(asked) == server.requests[1].raw.count(DATA64) == 1 + (wire == "gemini")
    assert wire == "gemini" or "[STAND-IN]" in server.requests[1].text


@pytest.mark.parametrize(
    ("wire", "asks"), [("responses", b'{"type":"image_generation"}'), ("gemini", b'{"type":"image"}]')]
)
async def test_a_model_that_draws_is_asked_to_and_its_image_comes_back(asker, server, wire, asks):
    asker.configure(server.config(wire, tables=f'[model_capabilities."{MODEL}"]\noutput_types = ["text/*", "image/*"]'))
    server.script.append(Answer("Here.", images=[DATA]))
    reply = await asker.ask()
    assert [file.data for file in reply.files] == [DATA] and asks in server.requests[0].raw


async def test_an_image_is_billed_at_its_own_rate(asker, server):
    asker.configure(server.config("gemini"))
    server.models["gemini-3.1-flash-image"] = 32_000
    (model,) = (await asker.choose('model = "gemini-3.1-flash-image"')).stages["work"]
    server.script.append(Answer(images=[DATA]))
    usage = (await asker.ask(model=model)).usage
    assert model.price.image_output > 5 * model.price.output
    assert usage.cost_usd == pytest.approx(model.price.image_output / 1000, rel=0.01)


async def test_openrouters_images_come_back_and_a_link_is_not_followed(asker, server):
    asker.environ |= {"OPENROUTER_API_KEY": KEY, "OPENROUTER_BASE_URL": server.url}
    asker.configure("")
    server.models["google/gemini-2.5-flash-image"] = 32_000
    links = (b"data:image/png;base64," + DATA64, server.url.encode() + b"/models")
    images = b",".join(b'{"image_url": {"url": "%b"}}' % link for link in links)
    server.script.append(
        Answer(raw=b'data: {"choices": [{"delta": {"images": [%b]}, "finish_reason": "stop"}]}' % images)
    )
    reply = await asker.ask(model="openrouter/google/gemini-2.5-flash-image")
    assert reply.files == (File(DATA, None, "image/png"),) and not server.listed
    assert "image" in server.requests[0].body["modalities"]


@pytest.mark.parametrize(("parts", "path"), [((), "generations"), ((part(),), "edits")])
async def test_a_model_that_only_draws_is_called_through_the_images_api(asker, server, parts, path):
    asker.configure(server.config("responses"))
    server.models["gpt-image-2"] = 32_000
    server.script.append(Answer(images=[DATA, DATA]))
    options = {"parameters": {"n": 2, "size": "1024x1024"}, "deliver": lambda _: DATA}
    reply = await asker.ask(new_prompt(UserMessage("A cat.", parts)), model="openai/gpt-image-2", **options)
    seen = server.requests[0]
    assert (seen.path, seen.body["n"], len(reply.files)) == (f"/v1/images/{path}", 2, 2)
    assert seen.text.startswith("Be brief.\n\nBe right.\n\nA cat.") and seen.raw.count(DATA64) == len(parts)


@pytest.mark.parametrize(
    ("config", "limit"),
    [
        ("", 32 * MIB),
        ('providers = { openai_api_key = "k", anthropic_api_key = "k" }', 50 * MIB),
        ("mime.max_part_bytes = 9", 9),
    ],
)
async def test_the_largest_part_is_the_configs_or_the_most_generous_providers(asker, config, limit):
    asker.configure(config)
    assert max_part_bytes(asker.config) == limit


LARGE = replace(part("application/pdf"), size=MIB, deliver="native")


@pytest.mark.parametrize(
    ("wire", "lifetime"), [("messages", b'"expires_in_seconds"'), ("responses", b'"expires_after[seconds]"')]
)
async def test_a_large_part_is_uploaded_once_for_each_account(asker, server, wire, lifetime):
    server.pages["/v1/files"], server.script = {"id": "file-1"}, lambda _: "Seen."
    config = server.config(wire, providers="file_uploads = true", tables="[mime]\nprovider_file_ttl_secs = 7200")
    prompt = new_prompt(*returned(LARGE, replace(part(), sha256="cd" * 32, deliver="native")))
    for key, uploads in ((KEY, 1), (KEY, 1), ("another-key", 2)):
        asker.configure(config.replace(KEY, key))
        extend(prompt, await asker.ask(prompt, deliver=lambda _: DATA))
        sent = server.requests[-1].raw
        assert len(server.visits) == uploads and sent.count(DATA64) == 1 and b'"file-%d"' % uploads in sent
        server.pages["/v1/files"] = {"id": "file-2"}
    assert all(piece in server.visits[0][2] for piece in (lifetime + b"\r\n\r\n7200", DATA))


@pytest.mark.parametrize(
    ("settings", "tries"), [("", 0), ("file_uploads = true\nzero_retention = true", 0), ("file_uploads = true", 1)]
)
async def test_a_part_goes_inline_unless_it_may_be_uploaded_and_is_taken(asker, server, settings, tries):
    server.pages["/v1/files"], server.script = {"error": "full"}, lambda _: "Seen."
    asker.configure(server.config(providers=settings))
    for _ in range(2):
        await asker.ask(new_prompt(*returned(LARGE)), deliver=lambda _: DATA)
    assert len(server.visits) == tries and DATA64 in server.requests[1].raw


async def test_a_model_that_only_listens_is_sent_the_recording(asker, server):
    asker.configure(server.config("responses"))
    server.pages["/v1/audio/transcriptions"] = {"text": "Good morning."}
    options = {"model": "openai/gpt-transcribe", "parameters": {"language": "en"}, "deliver": lambda _: DATA}
    reply = await asker.ask(new_prompt(UserMessage("", (part("audio/wav"),))), **options)
    assert (reply.message.text, reply.usage.cost_usd) == ("Good morning.", None)
    assert all(piece in server.visits[0][2] for piece in (DATA, b"gpt-transcribe", b'"language"\r\n\r\nen'))
    with pytest.raises(ModelError, match="no recording"):
        await asker.ask(**options)


async def test_a_video_comes_back_and_is_billed_at_its_own_rate(asker, server):
    asker.configure(server.config("gemini"))
    server.models["gemini-omni-1.1-flash"] = 131_072
    (model,) = (await asker.choose('model = "gemini-omni-1.1-flash"')).stages["work"]
    video = b'{"type": "model_output", "content": [{"type": "video", "mime_type": "video/mp4", "data": "%b"}]}' % DATA64
    usage = b'{"total_input_tokens": 1, "total_output_tokens": 1000, "output_tokens_by_modality": [%b]}'
    whole = b'{"status": "completed", "steps": [%b], "usage": %b}' % (
        video,
        usage % b'{"modality": "video", "tokens": 1000}',
    )
    server.script.append(Answer(raw=whole, headers={"content-type": "application/json"}))
    reply = await asker.ask(model=model)
    assert reply.files == (File(DATA, None, "video/mp4"),) and model.price.image_output > model.price.output
    assert reply.usage.cost_usd == pytest.approx(model.price.image_output / 1000, rel=0.01)
    assert server.requests[0].body["response_format"] == [{"type": "video", "delivery": "inline"}]
