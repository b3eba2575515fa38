"""OpenAI's Transcriptions API, for models that only listen. It takes one recording, and no conversation."""

from __future__ import annotations

import re

import msgspec
from msgspec import Struct

from leviath.mime.parts import Part
from leviath.providers.contract import Reply, Usage
from leviath.providers.faults import REJECTED, Fault
from leviath.providers.known import TRANSCRIBERS
from leviath.providers.wires.base import Call, parameters, told
from leviath.providers.wires.reading import Draft, Reader

MODELS = re.compile(TRANSCRIBERS)


def request(call: Call) -> tuple[dict[str, str], Part, bytes]:
    """The form's fields, and the prompt's newest recording with its bytes."""
    heard = [part for _, parts in told(call) for part in parts if part.mime_type.startswith("audio/")]
    data = call.request.deliver(heard[-1]) if heard and call.request.deliver else None
    if not isinstance(data, bytes):
        raise Fault(REJECTED, "it only transcribes, and the stage sees no recording: attach one")
    fields = parameters(call) | {"model": call.model.id, "response_format": "json"}
    return {name: str(value) for name, value in fields.items()}, heard[-1], data


class _Transcript(Struct):
    text: str


class TranscriptReader(Reader):
    _text = ""

    def events(self, payloads: list[bytes]) -> None:
        for payload in payloads:
            self._text = msgspec.json.decode(payload, type=_Transcript).text

    def reply(self) -> Reply:
        """Sound is not billed at the rates that a `Price` holds, so the cost is left unknown."""
        draft = Draft(self.call.route.name)
        draft.say(self._text)
        return draft.reply(Usage(), False)
