"""The prompt as it has been sent so far, what it costs to carry, and when a new base is worth its price."""

from __future__ import annotations

from math import ceil

from msgspec import Struct, structs

from leviath.context.media import Media, MediaRules
from leviath.context.messages import AssistantMessage, Instructions, Message, Prompt, ToolSpec, UserMessage
from leviath.context.tokens import count, count_json

FRAMING = 4  # tokens that a provider spends on wrapping one message
FULL = 0.92  # the share of the window that a prompt may take; the rest is for the reply
REPLY_ROOM = 1_024  # what a small window keeps for the reply instead, up to an eighth of it
STALE_FLOOR = 256  # less stale text than this is never worth a base
STALE_BOUND, STALE_RATIO = 16_000, 2  # stale text may pass this many tokens, or this many times the live text, not both
CACHEABLE = 1_024  # providers cache no less than about this
PILE = 12  # a provider looks only 20 blocks back for its cache, so notes past this many in one turn are joined
STEADYING = 2_000  # keeps a provider's fixed overhead on a small prompt from passing for a dense tokenizer


class Target(Struct, frozen=True):
    """The next request. Prices are relative to plain input; with `exact`, every change takes a new base."""

    model: str
    window: int
    tools: tuple[ToolSpec, ...]
    hints: tuple[str, ...]
    write_price: float
    read_price: float
    exact: bool
    media: MediaRules = MediaRules()
    system_turns: bool = False  # whether the model takes `Instructions`
    tool_turns: bool = False  # whether those may change its tools

    @property
    def tokens(self) -> int:
        return count_json(self.tools) + sum(map(count, self.hints))


class Rebase(Struct, frozen=True, omit_defaults=True, tag=True):
    """The decision to lay the prompt out afresh."""

    reason: str
    tokens: int = 0  # the estimated size of the new base
    stale_tokens: int = 0  # what it leaves behind


class Transcript:
    """Token counts here are plain estimates. `corrected` turns one into what the provider would count."""

    __slots__ = (
        "answered", "base_edits", "base_length", "carried", "described", "forced", "head", "instructed", "limit",
        "media", "offset", "overhead", "prompt", "scale", "settled", "squeeze", "target", "text", "thinking",
    )  # fmt: skip

    def __init__(self) -> None:
        self.target: Target | None = None
        self.scale, self.offset = 1.0, 0.0
        self.limit: int | None = None  # a window that the provider stated when it refused a prompt
        self.begin(Prompt((), (), []), Media(MediaRules()), 0, 0, 0, 0)

    def begin(self, prompt: Prompt, media: Media, head: int, body: int, live: int, edits: int) -> None:
        """Starts from a base: `head` tokens of tools and system text and `body` of messages show `live` of regions."""
        self.prompt, self.media, self.head = prompt, media, head
        self.text, self.thinking = head + body, 0
        self.overhead = self.text - live
        self.base_length, self.base_edits = len(prompt.messages), edits
        self.settled = self.base_length  # how many messages there were at the base or the latest reply
        self.instructed: int | None = None  # the position of the latest `Instructions`
        self.described: set[str] = set()  # the regions whose description the prompt holds
        self.carried = 0  # stale tokens sent since the base, summed over requests
        self.forced: str | None = None  # why the next request must have a new base
        self.squeeze: int | None = None  # the most that the next base may take, after a refusal
        self.answered: int | None = None  # how many messages the reply now being handled was an answer to

    def aim(self, target: Target) -> None:
        if self.target and self.target.model != target.model:
            self.scale, self.offset, self.limit = 1.0, 0.0, None
        self.target = target

    @property
    def tokens(self) -> int:
        return self.text + self.thinking + self.media.extra_tokens + FRAMING * len(self.prompt.messages)

    def corrected(self, tokens: int) -> int:
        return ceil(tokens * self.scale + self.offset - 1e-6)

    def window(self, target: Target) -> int:
        return min(target.window, self.limit or target.window)

    def capacity(self, target: Target) -> int:
        """The largest prompt that leaves room for a reply."""
        window = self.window(target)
        return int((min(window * FULL, window - min(REPLY_ROOM, window / 8)) - self.offset) / self.scale)

    def stale(self, live: int) -> int:
        """How much smaller a new base would be."""
        return max(0, self.text - self.overhead - live)

    def add(self, message: UserMessage, tokens: int) -> None:
        messages = self.prompt.messages
        self.text += tokens
        at = len(messages)
        if self.answered is None and self.instructed == at - 1:
            at -= 1  # before instructions that have had no answer
        if at - self.settled >= PILE and type(last := messages[at - 1]) is UserMessage:
            messages[at - 1] = UserMessage(f"{last.text}\n\n{message.text}", last.parts + message.parts)
            return
        if at < len(messages):  # unanswered instructions stay last
            self.instructed = at + 1
        messages.insert(at, message)

    def instruct(self, text: str, live: int) -> bool:
        """Gives new instructions at the tail, if the model takes them there and the prompt is worth keeping."""
        messages, stale = self.prompt.messages, self.stale(live - count(text))
        if not (self.target and self.target.system_turns) or self.instructed == len(messages) - 1:
            return False
        if self.text - stale < max(stale, CACHEABLE):
            return False
        text = f"You are in a new stage. Its instructions replace those of every earlier stage.\n{text}"
        self.instructed, self.answered = len(messages), None
        messages.append(Instructions(text))
        self.text += count(text)
        return True

    def retool(self, target: Target) -> None:
        """If new instructions have just been given at the tail, and only the tools differ, they tell that too."""
        old, messages = self.target, self.prompt.messages
        if not (old and old.tools and target.tools and target.tool_turns and self.instructed == len(messages) - 1):
            return
        last = messages[-1]
        assert isinstance(last, Instructions)
        if last.added or last.removed or _difference(structs.replace(old, tools=target.tools), target):
            return
        added, kept = tuple(tool for tool in target.tools if tool not in old.tools), {it.name for it in target.tools}
        messages[-1] = Instructions(last.text, (), added, tuple(it.name for it in old.tools if it.name not in kept))
        self.prompt.added_tools += added
        self.text += count_json(added)
        self.overhead += count_json(added)
        self.target = target

    def note(self, text: str) -> None:
        self.add(UserMessage(text), count(text))

    def add_turn(self, turn: AssistantMessage, results: tuple[Message, ...], tokens: int) -> None:
        """Puts a reply right after what it answered, ahead of anything told since: its thinking is bound to that."""
        messages = self.prompt.messages
        at = len(messages) if self.answered is None else self.answered
        messages[at:at] = (turn, *results)
        self.answered, self.settled = None, at + 1 + len(results)
        self.text += tokens
        if turn.reasoning:
            self.thinking += count_json(turn.reasoning.blocks)

    @property
    def ends_with_reply(self) -> bool:
        return bool(self.prompt.messages) and isinstance(self.prompt.messages[-1], AssistantMessage)

    def correct(self, reported: int) -> None:
        tokens = self.tokens
        self.scale = max(1.0, (reported + STEADYING) / (tokens + STEADYING))
        self.offset = max(0.0, reported - tokens * self.scale)

    def refused(self, tokens: int | None, limit: int | None) -> None:
        share = min(0.75, 0.9 * limit / tokens) if tokens and limit else 0.75
        self.squeeze = int(self.tokens * share)
        self.limit = limit or self.limit
        self.forced = "the provider said that the prompt was too long"
        if tokens:
            self.correct(min(tokens, 4 * self.tokens))  # no tokenizer makes more than one token of a byte

    def reason(self, target: Target, live: int, edits: int, last: bool) -> str | None:
        """Why the next request should start from a new base, if it should."""
        old = self.target
        if old is None:
            return "the first request"
        changed = None if target is old else _difference(old, target)
        if self.forced or changed:
            return "; ".join(filter(None, [self.forced, changed and f"the {changed} changed"]))
        if self.instructed is not None:
            after = self.prompt.messages[self.instructed + 1 : self.instructed + 2]
            if after and not isinstance(after[0], AssistantMessage):
                return "the model gave no reply to new instructions"
        if target.exact and edits != self.base_edits:
            return "a region changed, and the exact layout was asked for"
        if self.ends_with_reply:
            return "the model is to go on from its own reply"
        if len(self.prompt.messages) == self.base_length:
            return None
        if self.tokens > self.capacity(target):
            return "the window needs the room"
        if self.media.is_over_limit:
            return "the oldest media must give way to newer"
        stale = self.stale(live)
        if stale < STALE_FLOOR:
            return None
        fresh = self.text - stale
        if stale > max(STALE_BOUND, STALE_RATIO * fresh):
            return "stale text passed its bound"
        # Like renting until the rent has reached the price: never worse than twice the best choice in hindsight.
        price = (fresh - self.head) * (target.write_price - target.read_price)
        if self.carried * target.read_price >= price and not last:
            return "carrying stale text has cost as much as a new base"
        return None


def _difference(old: Target, new: Target) -> str | None:
    parts = {"model": "model", "tools": "tools", "hints": "instructions", "window": "window", "media": "input types"}
    return next((name for field, name in parts.items() if getattr(old, field) != getattr(new, field)), None)
