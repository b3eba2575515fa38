"""The one kind of error that a user is meant to read."""

from __future__ import annotations

from collections.abc import Iterable


class LeviathError(Exception):
    """A refusal whose message names the cause and the remedy. Fronts print it without a traceback."""


class Unavailable(LeviathError):
    """A server that is needed does not answer, so the same request may work later."""


def install_extra(name: str) -> str:
    """The remedy for a missing extra. It names a path, because a package index may hold another project's `leviath`."""
    return f"in leviath's checkout, run `pip install '.[{name}]'` or `uv tool install '.[{name}]'`"


def nearest(name: str, valid: Iterable[str]) -> str | None:
    """The valid name that `name` is most likely a misspelling of."""
    if len(name) > 1000:  # no slip of the hand, and comparing it would cost far more than its size
        return None
    from difflib import get_close_matches

    by_lowercase = {option.lower(): option for option in valid}
    return next((by_lowercase[match] for match in get_close_matches(name.lower(), by_lowercase, n=1)), None)


def did_you_mean(name: str, valid: Iterable[str]) -> str:
    """A suggestion to append to a message, or nothing."""
    match = nearest(name, valid)
    return f" (did you mean '{match}'?)" if match else ""
