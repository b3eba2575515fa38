"""From a file's bytes to its part: what it measures, what it costs and what stands in for it."""

from __future__ import annotations

import hashlib
import re
import struct
from io import BytesIO
from math import ceil

from msgspec import Struct

from leviath.mime.parts import File, Part
from leviath.mime.rows import MimeRow, Tokens
from leviath.wording import counted

BYTES_A_SECOND_TOKEN = 32  # for a recording whose length cannot be read
BYTES_A_PAGE = 64 * 1024  # for a document whose pages cannot be counted
WEBM_HEADER_BYTES = 64 * 1024
_WEBM, _WEBM_DURATION, _WEBM_TICK_NANOS, *_WEBM_CONTAINERS = map(
    bytes.fromhex, ("1A45DFA3", "4489", "2AD7B1", "18538067", "1549A966")
)


class _Extent(Struct, frozen=True):
    width: int | None = None
    height: int | None = None
    duration_ms: int | None = None
    pages: int | None = None


def _picture(data: bytes) -> _Extent:
    import imagesize  # type: ignore[import-untyped]

    width, height = imagesize.get(BytesIO(data))
    return _Extent(int(width), int(height)) if width > 0 and height > 0 else _Extent()


def _webm_seconds(data: bytes) -> float:
    """Walks the elements, each an id and a size of varying length, into the segment and its header."""
    at, fields = 0, dict[bytes, bytes]()
    while at < min(len(data), WEBM_HEADER_BYTES):
        size_at = at + 9 - data[at].bit_length()
        start = size_at + 9 - data[size_at].bit_length()
        size = int.from_bytes(data[size_at:start]) % 128 ** (start - size_at)
        name = data[at:size_at]
        fields[name] = data[start : start + min(size, 8)]
        at = start if name in _WEBM_CONTAINERS else start + size
    (ticks,) = struct.unpack(">f" if len(fields[_WEBM_DURATION]) == 4 else ">d", fields[_WEBM_DURATION])
    return max(0, float(ticks)) * (int.from_bytes(fields.get(_WEBM_TICK_NANOS, b"")) or 1e6) / 1e9


def _recording(data: bytes) -> _Extent:
    from tinytag import TinyTag

    seconds = _webm_seconds(data) if data.startswith(_WEBM) else TinyTag.get(None, BytesIO(data), tags=False).duration
    return _Extent(duration_ms=round(seconds * 1000) if seconds else None)


def _document(data: bytes) -> _Extent:
    from pypdf import PdfReader

    return _Extent(pages=len(PdfReader(BytesIO(data), strict=True).pages) or None)


_MEASURES = {"image": _picture, "audio": _recording, "video": _recording, "document": _document}


def _extent(data: bytes, family: str | None) -> _Extent:
    try:
        return _MEASURES[family](data) if family in _MEASURES else _Extent()
    except Exception:  # a damaged file can make a parser fail in any way, and is then just unmeasured
        return _Extent()


def _tokens(rule: Tokens, size: int, extent: _Extent) -> int:
    if rule.per_pixel is not None:
        pixels = (extent.width or 0) * (extent.height or 0)
        return min(ceil(pixels / rule.per_pixel), rule.max) if pixels else rule.max
    if rule.per_second is not None:
        return ceil(extent.duration_ms * rule.per_second / 1000 if extent.duration_ms else size / BYTES_A_SECOND_TOKEN)
    if rule.per_page is not None:
        return (extent.pages or ceil(size / BYTES_A_PAGE)) * rule.per_page
    return ceil(round(size * rule.per_byte, 6)) if rule.per_byte is not None else rule.fixed or 0


def _size_in_words(size: int) -> str:
    if size < 1024:
        return f"{size} B"
    return f"{size / 1024:.0f} KB" if size < 1024**2 else f"{size / 1024**2:.1f} MB"


def _stand_in(template: str | None, mime_type: str, name: str, size: int, extent: _Extent) -> str:
    fields = {
        "type": mime_type,
        "name": name,
        "size": _size_in_words(size),
        "dims": f"{extent.width}x{extent.height}" if extent.width else "",
        "duration": f"{extent.duration_ms / 1000:.1f}s" if extent.duration_ms else "",
        "pages": str(extent.pages or ""),
    }
    if template:
        return re.sub(r"\{(\w+)\}", lambda found: fields.get(found[1], found[0]), template)
    pages = counted(extent.pages, "page") if extent.pages else ""
    what = f"{mime_type} {fields['dims'] or fields['duration'] or pages}".rstrip()
    return f"[{what}, {fields['size']}] {name}".rstrip()


def measure(file: File, mime_type: str, row: MimeRow) -> Part:
    """`row` is the type's, with what it inherits."""
    assert row.tokens
    size, extent = len(file.data), _extent(file.data, row.family)
    return Part(
        sha256=hashlib.sha256(file.data).hexdigest(),
        mime_type=mime_type,
        size=size,
        tokens=_tokens(row.tokens, size, extent),
        stand_in=_stand_in(row.stand_in, mime_type, file.name or "", size, extent),
        name=file.name,
        width=extent.width,
        height=extent.height,
        duration_ms=extent.duration_ms,
        deliver=file.deliver,
        is_text=bool(row.text),
    )
