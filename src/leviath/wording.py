"""How the commands and the dashboard word things. Runs and questions come as JSON, as the daemon sends them."""

from __future__ import annotations

import json
from typing import Any

from leviath.safe_text import harmless

STATUS_LABELS = {
    "starting": "idle",
    "running": "active",
    "waiting_input": "waiting",
    "complete_interactive": "complete",
}
# Any other reason or blocker is shown as it is, with spaces.
WAIT_LABELS = {
    "interaction_point": "checkpoint",
    "fan_out_workers": "workers",
    "provider_missing": "needs provider",
    "credits_exhausted": "needs credits",
    "auth_failed": "needs key",
    "forbidden": "needs access",
    "providers_unavailable": "needs providers",
}
FLAG_LABELS = {"empty_output": "no output", "broken_scripts": "broken script", "splits_degraded": "fan-out empty"}


def one_line(text: str, limit: int = 200) -> str:
    indent = text[: len(text) - len(text.lstrip(" "))]
    line = harmless(indent + " ".join(text[: 4 * limit].split()))
    return line if len(line) <= limit else line[: limit - 1] + "…"


def counted(number: int, noun: str) -> str:
    return f"1 {noun}" if number == 1 else f"{number} {noun}s"


def duration(seconds: float) -> str:
    minutes, seconds = divmod(max(0, int(seconds)), 60)
    hours, minutes = divmod(minutes, 60)
    days, hours = divmod(hours, 24)
    if days or hours:
        return f"{days}d{hours:02}h" if days else f"{hours}h{minutes:02}m"
    return f"{minutes}m{seconds:02}s" if minutes else f"{seconds}s"


def dollars(cost: float | None, exact: bool = False) -> str:
    """`~` marks our own estimate, and `?` a call that had no price."""
    return "?" if cost is None else f"{'' if exact else '~'}${cost:.4f}"


def status_in_words(record: dict[str, Any]) -> str:
    text: str = STATUS_LABELS.get(record["status"], record["status"])
    if wait := record.get("waiting_on"):
        why = wait.get("blocker") or wait["reason"]
        text = f"{'paused' if text == 'paused' else 'waiting'}: {WAIT_LABELS.get(why, why.replace('_', ' '))}"
        text += f"({wait['outstanding']})" if "outstanding" in wait else ""
        text += " (paused)" if record.get("paused") and record["status"] != "paused" else ""
    elif text == "error":
        text += f": {one_line(record['error'] or '', 60)}"
    return text + next((f" ({label})" for flag, label in FLAG_LABELS.items() if record["flags"].get(flag)), "")


def subject(question: dict[str, Any]) -> list[str]:
    """The lines of what is being judged, never cut short: a document, a diff or a call's arguments."""
    arguments = question["tool_arguments"]
    text = question["body"] or "\n".join(
        f"{name}: {value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)}"
        for name, value in (arguments or {}).items()
    )
    return harmless(text).removesuffix("\n").split("\n") if text else []
