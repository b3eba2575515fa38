"""Text from a blueprint, a model, a tool or a server, made safe to pass on."""

from __future__ import annotations

import re
from collections.abc import Iterable

MASK = "[redacted]"
SHORTEST_SECRET = 6  # a shorter one is a placeholder, and hiding it would garble the text around it

_CONTROLS = [*range(0x20), *range(0x7F, 0xA0)]
_DIRECTION_OVERRIDES = [*range(0x202A, 0x202F), *range(0x2066, 0x206A)]
_ESCAPES = {code: ascii(chr(code))[1:-1] for code in _CONTROLS + _DIRECTION_OVERRIDES if chr(code) not in "\n\t"}


def harmless(text: str) -> str:
    """`text` with whatever would steer a terminal spelt out, as in `\\x1b`. Newlines and tabs stay."""
    return text.replace("\r\n", "\n").translate(_ESCAPES)


def scrub(text: str, secrets: Iterable[str], shortest: int = SHORTEST_SECRET) -> str:
    hidden = sorted((it for it in secrets if len(it) >= shortest), key=len, reverse=True)  # one may hold another
    return re.sub("|".join(map(re.escape, hidden)), MASK, text) if hidden else text


def public_url(url: str) -> str:
    """The address without the parts that can hold credentials."""
    return re.sub(r"//[^/]*@", "//", url.partition("?")[0])


def encodable(text: str) -> str:
    """`text` with `?` for each lone surrogate, such as stands for a byte of a file name that is not UTF-8."""
    return text.encode(errors="replace").decode()


def first_bytes(text: str, most: int) -> str:
    """As much of the start of `text` as UTF-8 holds in `most` bytes."""
    return text[:most].encode(errors="replace")[:most].decode(errors="ignore")
