"""Colours and figures. Whatever is shown is a `Text` made here, so that it is never markup or a control code."""

from __future__ import annotations

from rich.text import Text

from leviath.safe_text import harmless

THEME = "tokyo-night"
BLUE, CYAN, GREEN, YELLOW, RED, PURPLE = "#7aa2f7", "#7dcfff", "#9ece6a", "#e0af68", "#f7768e", "#bb9af7"
BRIGHT, FAINT, TRACK, SELECTED = "#c0caf5", "#737aa2", "#3b4261", "#2e3c64"
HEADING = f"bold {PURPLE}"

# In the order in which they need a person.
STATUSES = {
    "waiting_input": ("◆", YELLOW),
    "paused": ("‖", PURPLE),
    "running": ("●", BLUE),
    "starting": ("○", BLUE),
    "error": ("✗", RED),
    "complete_interactive": ("✓", GREEN),
    "complete": ("✓", GREEN),
    "cancelled": ("⊘", FAINT),
}

Block = tuple[str, str]  # a paragraph and its style


def text(*pieces: str | Block) -> Text:
    styled = ((piece, "") if isinstance(piece, str) else piece for piece in pieces)
    return Text.assemble(*((harmless(words), style) for words, style in styled))


def amount(count: int) -> str:
    return str(count) if count < 1000 else f"{count / 1e3:.1f}k" if count < 999_950 else f"{count / 1e6:.1f}M"


def bar(used: int, size: int, width: int) -> tuple[Block, Block]:
    share = min(1.0, used / size) if size else 0.0
    filled = max(bool(used), round(share * width))
    return ("━" * filled, RED if share > 0.9 else YELLOW if share > 0.7 else GREEN), ("━" * (width - filled), TRACK)
