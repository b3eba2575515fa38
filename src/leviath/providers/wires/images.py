"""OpenAI's Images API, for models that only draw. It has no conversation, so the whole prompt is one text."""

from __future__ import annotations

from typing import Any

import msgspec
from msgspec import Struct, structs

from leviath.providers.contract import Reply
from leviath.providers.faults import REJECTED, Fault, from_error
from leviath.providers.wires.base import Call, encode, nonblank, parameters, system_text, told
from leviath.providers.wires.media import Inline, delivered, made
from leviath.providers.wires.reading import Draft, Reader
from leviath.providers.wires.responses import Counts

MAX_REFERENCES = 16
_EDITOR = "gpt-image"  # the models that work from images, and that always answer in base64
_REFERENCES = ("image/png", "image/jpeg", "image/webp")


def request(call: Call) -> tuple[str, list[bytes]]:
    """The path and the body: an edit if the prompt has images to work from."""
    edits = call.model.id.startswith(_EDITOR)
    texts, images = [system_text(call)], list[Inline]()
    for text, parts in told(call):
        sent = [delivered(part, call.request.deliver, call.route.vendor, _REFERENCES * edits) for part in parts]
        texts += [text, *(it if isinstance(it, str) else it.part.stand_in for it in sent)]
        images += [it for it in sent if isinstance(it, Inline)]
    fields = parameters(call) | {"model": call.model.id, "prompt": nonblank("\n\n".join(filter(None, texts)))}
    if "n" in call.request.parameters:
        fields["n"] = call.request.parameters["n"]
    if not edits:
        fields["response_format"] = "b64_json"
    if images:
        fields["images"] = [{"image_url": image.url} for image in images[-MAX_REFERENCES:]]
    return "/images/edits" if images else "/images/generations", [encode(fields)]


class _Image(Struct):
    b64_json: str | None = None


class _Images(Struct):
    data: list[_Image] | None = None
    usage: Counts | None = None
    error: Any = None


class ImagesReader(Reader):
    _answer = _Images()

    def events(self, payloads: list[bytes]) -> None:
        for payload in payloads:
            self._answer = msgspec.json.decode(payload, type=_Images)

    def reply(self) -> Reply:
        answer, draft = self._answer, Draft(self.call.route.name)
        if answer.error:
            raise from_error(answer.error)
        draft.files += [file for image in answer.data or () for file in made(image.b64_json)]
        if not draft.files:
            raise Fault(REJECTED, "its reply holds no image")
        usage = (answer.usage or Counts()).usage()
        return draft.reply(structs.replace(usage, image_tokens=usage.completion_tokens), False)
