"""The token estimate, and cutting text down to one."""

from collections.abc import Sequence

from msgspec import json

from leviath.context.messages import AssistantMessage
from leviath.safe_text import first_bytes

BYTES_PER_TOKEN = 4
NOTICE_TOKENS = 10  # what the notice of a cut takes at most


def _bytes(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode(errors="replace"))


def count(text: str) -> int:
    return -(-_bytes(text) // BYTES_PER_TOKEN)


def count_json(value: object) -> int:
    return -(-len(json.encode(value)) // BYTES_PER_TOKEN)


def count_calls(message: AssistantMessage) -> int:
    return sum([count(call.name) + count_json(call.arguments) for call in message.calls])


def cap(text: str, tokens: int) -> str:
    """The first `tokens` of the text, followed by a notice if there was more."""
    size, limit = _bytes(text), tokens * BYTES_PER_TOKEN
    if size <= limit:
        return text
    head = first_bytes(text, limit)
    return f"{head}\n[cut: {size - _bytes(head)} bytes truncated]"


def cut(text: str, tokens: int) -> str:
    """The text in `tokens`, notice included. Below `NOTICE_TOKENS` the notice alone may be longer than that."""
    return text if count(text) <= max(tokens, NOTICE_TOKENS) else cap(text, max(0, tokens - NOTICE_TOKENS))


def opening(text: str, chars: int) -> str:
    """The first `chars` of the text, followed by dots if there was more."""
    return text if len(text) <= chars else f"{text[:chars]}..."


def equal_share(sizes: Sequence[int], total: int) -> int:
    """The most that each may keep for all to fit in `total`. What small ones leave unused goes to the others."""
    for index, size in enumerate(sorted(sizes)):
        share = total // (len(sizes) - index)
        if size > share:
            return share
        total -= size
    return max(sizes, default=0)
