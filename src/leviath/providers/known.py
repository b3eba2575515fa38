"""What is known of the vendors' models without asking anyone. Prices are those of January 2027."""

from __future__ import annotations

import re
from typing import Any

from msgspec import Struct, structs

from leviath.providers.contract import Price


class About(Struct, frozen=True, omit_defaults=True):
    """What a listing tells people about a model, which no run depends on."""

    display_name: str | None = None
    released: int | None = None  # Unix seconds
    retires: str | None = None  # a date


class Facts(Struct, frozen=True, omit_defaults=True):
    """What one source says of a model. But for `about`, the fields are `Model`'s. None is left to the next source."""

    window: int | None = None
    max_output: int | None = None
    price: Price | None = None
    takes_tools: bool | None = None
    takes_temperature: bool | None = None
    takes_system: bool | None = None
    streams: bool | None = None
    input_types: tuple[str, ...] | None = None
    output_types: tuple[str, ...] | None = None
    retention: str | None = None
    about: About | None = None

    def over(self, other: Facts) -> Facts:
        pairs = zip(structs.astuple(self), structs.astuple(other), strict=True)
        return Facts(*(theirs if mine is None else mine for mine, theirs in pairs))


_BEDROCK_AFFIXES = r"^([a-z-]+\.)?(anthropic|openai|xai)\.|-v\d+(:\d+)?$"
_DOCUMENTS = ("text/*", "image/*", "application/pdf")


def _text(window: int, max_output: int, *, temperature: bool = True, reads: tuple[str, ...] = _DOCUMENTS) -> Facts:
    return Facts(window, max_output, takes_temperature=temperature, input_types=reads)


def _media(makes: str, reads: str = "image/*", *also: str) -> Facts:
    types = ("text/*", reads, *also)
    return Facts(takes_tools=False, takes_temperature=False, input_types=types, output_types=(makes,))


_EVERYTHING = (*_DOCUMENTS, "audio/*", "video/*")
TRANSCRIBERS = r"whisper|(gpt|gemini)-(.*-)?transcribe"

# The first pattern that matches the start of a name wins.
FAMILIES = {
    r"gpt-image": Facts(32_000, 4096).over(_media("image/*")),
    r"dall-e|imagen|gemini-(.*-image|nano-banana)|grok-.*-image": _media("image/*"),
    r"sora|veo": _media("video/*"),
    r"gemini-omni": Facts(131_072, 57_920, takes_system=False).over(_media("video/*", "image/*", "video/*")),
    r"tts-|lyria|(gpt|gemini)-.*-tts": _media("audio/*", "text/plain"),
    TRANSCRIBERS: Facts(1_000_000).over(_media("text/*", "audio/*")),  # a recording's size is what limits them
    r"(multi-)?image-to-3d|text-to-3d": _media("model/*"),
    r"(animate|rig|remesh|retexture)$": _media("model/*", "model/*"),
    r"claude-(opus-4[-.][78]|(haiku|sonnet|opus|fable|mythos)-[5-9])": _text(1_000_000, 128_000, temperature=False),
    r"claude-(sonnet|opus)-4[-.]6": _text(1_000_000, 128_000),
    r"claude-opus-4($|[-.][01]$)": _text(200_000, 32_000),
    r"claude-(haiku|sonnet|opus)-4": _text(200_000, 64_000),
    r"gpt-5\.4-(mini|nano)": _text(272_000, 128_000),
    r"gpt-5\.4": _text(922_000, 128_000),
    r"gpt-(5\.[56]|6)": _text(922_000, 128_000, temperature=False),
    r"gpt-5": _text(272_000, 128_000),
    r"gpt-4\.1": _text(1_047_576, 32_768),
    r"gpt-4o": _text(128_000, 16_384),
    r"o[34]($|-)": _text(200_000, 100_000, temperature=False),
    r"gemini-(3\.[6-9]|[4-9])": _text(1_048_576, 65_535, temperature=False, reads=_EVERYTHING),
    r"gemini-\d": _text(1_048_576, 65_535, reads=_EVERYTHING),
    r"grok-[4-9]": Facts(max_output=32_768, input_types=("text/*", "image/png", "image/jpeg")),
    r"muse-spark": _text(1_048_576, 131_072),
}


def _claude(input: float, output: float, read: float) -> Price:
    return Price(input, output, read, input * 1.25)


def _usual(input: float, output: float, long_from: int | None = None, *, write: float = 1) -> Price:
    """Reads cost a tenth. Past `long_from`, input costs double and output half as much again."""
    long = _usual(input * 2, output * 1.5, write=write) if long_from else None
    return Price(input, output, input / 10, input * write, long_from, long)


PRICES = {
    "claude-fable-5": _claude(10, 50, 1),
    "claude-fable-5-1": _claude(10, 50, 0.25),
    "claude-haiku-4-5": _claude(1, 5, 0.1),
    "claude-opus-4-5": _claude(5, 25, 0.5),
    "claude-opus-4-6": _claude(5, 25, 0.5),
    "claude-opus-4-7": _claude(5, 25, 0.5),
    "claude-opus-4-8": _claude(5, 25, 0.5),
    "claude-opus-5": _claude(5, 25, 0.5),
    "claude-opus-5-5": _claude(4, 20, 0.2),
    "claude-opus-5-6": _claude(4, 20, 0.2),
    "claude-sonnet-4-5": _usual(3, 15, 200_000, write=1.25),
    "claude-sonnet-4-6": _claude(3, 15, 0.3),
    "claude-sonnet-5": _claude(2, 10, 0.2),
    "claude-sonnet-5-5": _claude(2, 10, 0.1),
    "claude-sonnet-5-6": _claude(2, 10, 0.1),
    "gemini-3.1-pro": _usual(2, 12, 200_000),
    "gemini-3.5-flash": _usual(1.5, 9),
    "gpt-4.1": Price(2, 8, 0.5, 2),
    "gpt-5": _usual(1.25, 10),
    "gpt-5-mini": _usual(0.25, 2),
    "gpt-5.4": _usual(2.5, 15, 272_000),
    "gpt-5.4-mini": _usual(0.75, 4.5),
    "gpt-5.4-nano": _usual(0.2, 1.25),
    "gpt-5.5": _usual(5, 30, 272_000),
    "gpt-5.6-luna": _usual(0.2, 1.2, 272_000, write=1.25),
    "gpt-5.6-sol": _usual(5, 30, 272_000, write=1.25),
    "gpt-5.6-terra": _usual(2, 12, 272_000, write=1.25),
}


def identity(name: str) -> str:
    """What makes a model the same one on two providers."""
    return name.rpartition("/")[2]


def undated(name: str) -> str:
    return re.sub(r"(-\d{8}|-\d{4}-\d\d-\d\d|-\d{4}|[-:]latest)$", "", name)


def family(name: str) -> Facts | None:
    """The built-in facts of a model, price aside; None if it belongs to no known family."""
    plain = undated(re.sub(_BEDROCK_AFFIXES, "", identity(name)))
    return next((facts for names, facts in FAMILIES.items() if re.match(names, plain)), None)


def price(name: str) -> Price | None:
    return PRICES.get(undated(name).removesuffix("-preview"))


def nearest_price(name: str) -> Price | None:
    """That of the longest name in the table which this one extends, for a variant that no price list has yet."""
    return PRICES.get(max((stem for stem in PRICES if name.startswith(f"{stem}-")), key=len, default=""))


def resold_name(owner: str, name: str) -> str:
    """What OpenRouter calls a vendor's model."""
    return f"{owner}/" + re.sub(r"^(claude-[a-z]+-\d)-(\d)$", r"\1.\2", name)


def look_up(price_list: str, name: str) -> Facts:
    """What genai-prices says. Importing it is slow, so the answer is meant to be cached."""
    from datetime import UTC, datetime

    from genai_prices.data_snapshot import get_snapshot

    try:
        _, info = get_snapshot().find_provider_model(name, None, price_list, None)
    except LookupError:
        return Facts()
    listed = info.get_prices(datetime.now(UTC))
    rates = [getattr(listed, f"{kind}_mtok", None) for kind in ("input", "output", "cache_read", "cache_write")]
    if None in rates[:2]:
        return Facts(info.context_window)
    usual, long = zip(*(_tiers(rates[0] if rate is None else rate) for rate in rates), strict=True)
    drawing = getattr(listed, "output_image_mtok", None) or getattr(listed, "output_video_mtok", None)
    found = structs.replace(Price(*usual), image_output=_tiers(drawing)[0] if drawing else None)
    if tiers := getattr(rates[0], "tiers", None):
        found = structs.replace(found, long_from=tiers[0].start, long=Price(*long))
    return Facts(info.context_window, price=found)


def _tiers(rate: Any) -> tuple[float, float]:
    """One of genai-prices' rates, for a short prompt and for a long one."""
    return (float(rate.base), float(rate.tiers[0].price)) if hasattr(rate, "tiers") else (float(rate), float(rate))
