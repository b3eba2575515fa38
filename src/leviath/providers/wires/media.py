"""Media on its way to a model and back."""

from __future__ import annotations

import base64
from collections.abc import Callable, Iterable

from msgspec import Struct

from leviath.mime.parts import File, Part
from leviath.mime.patterns import matches_any
from leviath.providers.vendors import Vendor

PDF = "application/pdf"
IMAGES = ("image/png", "image/jpeg", "image/gif", "image/webp")  # those that every vendor reads
AUDIO_FORMATS = {"audio/wav": "wav", "audio/mpeg": "mp3"}


class Inline(Struct, frozen=True):
    """A part that goes as bytes."""

    part: Part
    data: str  # base64
    file_id: str | None = None  # in place of the data, if the vendor holds the file

    @property
    def url(self) -> str:
        return f"data:{self.part.mime_type};base64,{self.data}"

    @property
    def is_image(self) -> bool:
        return self.part.mime_type.startswith("image/")


def file_name(part: Part) -> str:
    return part.name or f"{part.sha256[:8]}.{part.mime_type.partition('/')[2]}"


def delivered(
    part: Part, deliver: Callable[[Part], bytes | str] | None, vendor: Vendor, carried: tuple[str, ...]
) -> Inline | str:
    """A part as bytes if the run, the wire and the vendor all allow it, else as text."""
    given = deliver(part) if deliver else ""
    if isinstance(given, str):
        return given if given.strip() else part.stand_in
    if matches_any(carried, part.mime_type) and vendor.takes(part.mime_type, len(given)):
        return Inline(part, base64.b64encode(given).decode())
    return part.stand_in


def made(data: str | None, mime_type: str | None = None, name: str | None = None) -> list[File]:
    """The file in some base64 from a model. No file if that is empty or malformed."""
    try:
        decoded = base64.b64decode("".join((data or "").split()), validate=True)
    except ValueError:
        return []
    return [File(decoded, name, mime_type or None)] if decoded else []


def made_at(url: str) -> list[File]:
    """The file in a `data:` URL. No other URL is followed."""
    head, _, data = url.partition(";base64,")
    return made(data, head.removeprefix("data:")) if head.startswith("data:") else []


def with_stand_ins(text: str, parts: Iterable[Part]) -> str:
    """A message's text, for a place in the prompt that takes no media."""
    return "\n".join(filter(None, (text, *(part.stand_in for part in parts))))
