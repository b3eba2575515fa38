"""The pure functions that scripts have beyond the language's own: `COMMON` for every kind, `TOOL` for tools."""

import base64
import binascii
import re
from urllib.parse import quote

from leviath.context.tokens import count
from leviath.rhai.display import display, require_printable
from leviath.rhai.errors import Thrown
from leviath.rhai.library.strings import WHITESPACE, WORD
from leviath.rhai.limits import joined, meter
from leviath.rhai.natives import STANDARD, Library
from leviath.rhai.plain import parse_json
from leviath.rhai.values import INT_MAX, INT_MIN, Array, Map

COMMON = Library(STANDARD)
TOOL = Library(COMMON)

_FORMATS = ("text", "json", "mermaid", "markdown", "code")
_DIAGRAMS = ("graph", "flowchart", "sequenceDiagram", "classDiagram", "stateDiagram", "erDiagram")
_UNSEEN_ELEMENT = re.compile(r"<(script|style)\b.*?(?:</\1\s*>|\Z)", re.IGNORECASE | re.DOTALL)
_TAG = re.compile(r"<[^>]*(?:>|\Z)")
_ENTITY = re.compile(r"&(?:#([0-9]{1,8})|#[xX]([0-9a-fA-F]{1,8})|([a-z]+));")
_NAMED_ENTITIES = {
    "amp": "&",
    "lt": "<",
    "gt": ">",
    "quot": '"',
    "apos": "'",
    "nbsp": " ",
    "mdash": "\u2014",
    "ndash": "\u2013",
    "hellip": "\u2026",
}


@COMMON.define()
def trim(text: str) -> str:
    return text.strip(WHITESPACE)


@COMMON.define()
def is_empty(text: str) -> bool:
    return not text.strip(WHITESPACE)


@COMMON.define()
def join(items: Array, separator: str) -> str:
    require_printable(items)
    return joined([display(item) for item in items], separator)


@COMMON.define()
def count_tokens(text: str) -> int:
    return count(text)


@COMMON.define()
def is_json(text: str) -> bool:
    try:
        parse_json(text)
    except Thrown:
        return False
    return True


@COMMON.define()
def is_markdown(text: str) -> bool:
    return bool(text)


@COMMON.define()
def is_mermaid(text: str) -> bool:
    return any(keyword in text for keyword in _DIAGRAMS)


@COMMON.define()
def content_format(name: str) -> str:
    return name if name in _FORMATS else "text"


COMMON.define("region_pinned")(lambda: "pinned")
COMMON.define("region_temporary")(lambda: "temporary")
COMMON.define("region_clearable")(lambda: "clearable")


@COMMON.define()
def region_sliding_window(max_items: int) -> Map:
    return {"kind": "sliding_window", "max_items": max_items}


@COMMON.define()
def region_compacting(threshold_tokens: int) -> Map:
    return {"kind": "compacting", "threshold_tokens": threshold_tokens}


@COMMON.define()
def region_custom(script: str, pinned: bool) -> Map:
    return {"kind": "custom", "script": script, "pinned": pinned}


@COMMON.define()
def region_entry(content: str, tokens: int) -> Map:
    return {"content": content, "tokens": tokens}


@COMMON.define()
def tokens_remaining(most: int, used: int) -> int:
    return min(max(most - used, INT_MIN), INT_MAX)


@COMMON.define()
def usage_ratio(most: int, used: int) -> float:
    return used / most if most else 1.0


@COMMON.define()
def needs_eviction(most: int, used: int, threshold: float) -> bool:
    return most == 0 or used / most >= threshold


@TOOL.define()
def encode_uri(text: str) -> str:
    return quote(text, safe="")


@TOOL.define()
def encode_base64(data: str | bytearray) -> str:
    meter().require(text=len(data))
    return base64.b64encode(data.encode() if isinstance(data, str) else data).decode()


@TOOL.define()
def decode_base64(text: str) -> str:
    try:
        return binascii.a2b_base64(text, strict_mode=True).decode()
    except UnicodeDecodeError:
        raise Thrown("decode_base64: the decoded bytes are not valid UTF-8") from None
    except ValueError as error:
        raise Thrown(f"decode_base64: not valid base64: {error}") from None


@TOOL.define()
def html_to_text(html: str) -> str:
    text = _TAG.sub(" ", _UNSEEN_ELEMENT.sub(" ", html))
    return " ".join(WORD.findall(_ENTITY.sub(_entity, text)))


def _entity(match: re.Match[str]) -> str:
    decimal, hexadecimal, name = match.groups()
    if name:
        return _NAMED_ENTITIES.get(name, match[0])
    point = int(decimal) if decimal else int(hexadecimal, 16)
    return chr(point) if point <= 0x10FFFF and not 0xD800 <= point <= 0xDFFF else match[0]
