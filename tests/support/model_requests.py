"""A request to the loopback model, read the same way whichever wire it came by."""

import json
import re
from functools import cached_property
from typing import Any, NamedTuple


class Block(NamedTuple):
    role: str  # "tools", "system", "user" or "assistant"
    kind: str  # "tool", "text", "thinking", "call" or "result"
    text: str
    id: str | None
    content: Any  # as it was sent, less its cache marker
    marked: bool


def tokens(value):
    return len(json.dumps(value, ensure_ascii=False)) // 4


def _parts(content):
    if isinstance(content, str):
        return [{"type": "text", "text": content}]
    return content or []


def _plain(content):
    return "".join(part.get("text", "") for part in _parts(content))


def _block(role, kind, text, content, id=None):
    bare = {name: value for name, value in content.items() if name != "cache_control"}
    return Block(role, kind, text, id, bare, "cache_control" in content)


def _content_block(role, part):
    match part["type"]:
        case "text":
            return _block(role, "text", part["text"], part)
        case "tool_addition" | "tool_removal":
            return _block(role, "change", part["type"], part)
        case "tool_use":
            return _block(role, "call", f"{part['name']} {json.dumps(part['input'])}", part, part["id"])
        case "tool_result":
            return _block(role, "result", _plain(part["content"]), part, part["tool_use_id"])
    return _block(role, "thinking", part.get("thinking", ""), part)


def _message_blocks(message):
    role, tool_calls = message["role"], message.get("tool_calls", ())
    if role == "tool":
        yield _block("user", "result", _plain(message["content"]), message, message["tool_call_id"])
        return
    if thought := message.get("reasoning_content"):
        yield _block(role, "thinking", thought, {"thought": thought})
    if message["content"] or not tool_calls:
        yield from (_content_block(role, part) for part in _parts(message["content"] or ""))
    for call in tool_calls:
        yield _block(role, "call", "{name} {arguments}".format(**call["function"]), call, call["id"])


def _system_turns_are_placed(blocks):
    initials = "".join(block.role[0] for block in blocks).lstrip("ts")
    return not re.search("as|su", initials)


class Seen:
    """`usage` is set once it is answered: tokens (fresh, read from the cache, written to it)."""

    def __init__(self, wire, raw, headers):
        self.wire, self.raw, self.headers = wire, raw, headers
        self.body = json.loads(raw)
        self.model = self.body.get("model")
        self.usage = None

    @property
    def streams(self):
        return self.body.get("stream")

    @property
    def cap(self):
        return self.body.get("max_tokens", self.body.get("max_completion_tokens", 0))

    @cached_property
    def blocks(self):
        """The prompt in the order in which it is cached."""
        blocks = [_block("tools", "tool", it.get("function", it)["name"], it) for it in self.body.get("tools", ())]
        blocks += [_content_block("system", part) for part in _parts(self.body.get("system"))]
        blocks += [block for message in self.body["messages"] for block in _message_blocks(message)]
        if "cache_control" in self.body:
            blocks[-1] = blocks[-1]._replace(marked=True)
        return blocks

    @property
    def text(self):
        """All that the model reads, but for the tools' definitions."""
        return "\n".join(block.text for block in self.blocks if block.kind != "tool")

    @property
    def system(self):
        return "\n\n".join(block.text for block in self.blocks if block.role == "system")

    @property
    def results(self):
        """The text of each tool result, oldest first."""
        return [block.text for block in self.blocks if block.kind == "result"]

    @property
    def tools(self):
        return [block.text for block in self.blocks if block.kind == "tool"]

    @property
    def last(self):
        """The text of the newest block."""
        return self.blocks[-1].text

    @property
    def tokens(self):
        return sum(tokens(block.content) for block in self.blocks)

    def fault(self, may_end_on_assistant=False):
        """Why a real provider would answer 400, if it would."""
        blocks = self.blocks
        ids = [block.id for block in blocks if block.kind == "call"]
        roles = [block.role for block in blocks if block.role != "system"] or [None]
        valid_id = r"[\w-]+" if self.wire == "messages" else r".{1,40}"
        rules = {
            "the output cap must be positive": self.cap > 0,
            "the last message must be the user's": blocks and (roles[-1] == "user" or may_end_on_assistant),
            "a system turn must follow the user's and precede the model's": _system_turns_are_placed(blocks),
            "text must not be blank": all(block.text.strip() for block in blocks if block.kind == "text"),
            "at most 4 blocks may have cache_control": sum(block.marked for block in blocks) <= 4,
            "tool names must be unique": len(set(self.tools)) == len(self.tools),
            "a tool's name is malformed": all(re.fullmatch(r"[\w-]{1,128}", name, re.ASCII) for name in self.tools),
            "call ids must be unique": len(set(ids)) == len(ids),
            "a call's id is malformed": all(re.fullmatch(valid_id, id, re.ASCII) for id in ids),
            "each call must be followed at once by its result": self._is_paired(),
        }
        return next((rule for rule, holds in rules.items() if not holds), None)

    def _is_paired(self):
        waiting, answering = set(), False
        for block in self.blocks:
            if block.kind == "result":
                if block.id not in waiting:
                    return False
                waiting.remove(block.id)
            elif waiting and (answering or block.role != "assistant"):
                return False
            elif block.kind == "call":
                waiting.add(block.id)
            answering = block.kind == "result"
        return not waiting
