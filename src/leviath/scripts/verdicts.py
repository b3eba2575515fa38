"""Scripts that judge: validators, mime and dependency checks. `()` or blank text passes; other text complains."""

import os
from collections.abc import Callable, Mapping
from typing import Any

from msgspec import Struct

from leviath.errors import LeviathError
from leviath.safe_text import MASK, scrub
from leviath.scripts.script import Kind, Script, describe, evaluate, on_thread

_VALIDATOR = Kind(operations=100_000)
_MIME_CHECK = Kind(operations=5_000_000)
_DEPENDENCY = Kind(operations=1_000_000)


class Pass(Struct, frozen=True):
    pass


class Complaint(Struct, frozen=True):
    text: str


class Broken(Struct, frozen=True):
    error: str


Verdict = Pass | Complaint | Broken


async def run_validator(script: Script, content: str) -> Verdict:
    return await on_thread(
        lambda stop: _judge(script, _VALIDATOR, entry="validate", arguments=[content], cancelled=stop)
    )


async def mime_objection(script: Script, data: bytes, mime_type: str) -> str | None:
    """Why the bytes must not be stored, if they must not. A broken check refuses them."""
    arguments = [data, mime_type]
    match await on_thread(lambda stop: _judge(script, _MIME_CHECK, entry="check", arguments=arguments, cancelled=stop)):
        case Complaint(text):
            return text
        case Broken(error):
            return f"its check is broken: {error}"
    return None


def check_dependency(script: Script, environment: Mapping[str, str], is_secret: Callable[[str], bool]) -> Verdict:
    """Call `check()` on this thread. What it says holds no value of a variable whose name `is_secret`.

    Masking would miss a value that is reversed or encoded. So its words are shown only if they are written in the
    script, or if it says the same when it is given the mask in place of each secret.
    """
    verdict = _masked_check(script, environment, is_secret)
    if isinstance(verdict, Pass) or (isinstance(verdict, Complaint) and _is_written_in(script, verdict.text)):
        return verdict
    blind = {name: MASK if is_secret(name) and value.strip() else value for name, value in environment.items()}
    if verdict == _masked_check(script, blind, is_secret):
        return verdict
    return type(verdict)(f"what {script.name} said is {MASK}, because it was made from a secret's value")


def _is_written_in(script: Script, text: str) -> bool:
    return all(piece in script.source for piece in text.split(MASK, 2))


def _masked_check(script: Script, environment: Mapping[str, str], is_secret: Callable[[str], bool]) -> Verdict:
    host, masked = probes(environment, is_secret)
    match verdict := _judge(script, _DEPENDENCY, entry="check", host=host):
        case Complaint(text):
            return Complaint(masked(text))
        case Broken(error):
            return Broken(masked(error))
    return verdict


def probes(
    environment: Mapping[str, str], is_secret: Callable[[str], bool]
) -> tuple[dict[str, Callable[..., Any]], Callable[[str], str]]:
    """What a dependency's scripts may ask of the machine, and a function that masks the secrets they have read."""
    secrets = set()

    def has_env(name: str) -> bool:
        return name in environment

    def env(name: str) -> str:
        value = environment.get(name, "")
        if value.strip() and is_secret(name):
            secrets.add(value.strip())
        return value

    def path_exists(path: str) -> bool:
        return os.path.exists(path)

    def masked(text: str) -> str:
        return scrub(text, secrets, shortest=1)  # the script read each one, so none is there by chance

    return {"has_env": has_env, "env": env, "path_exists": path_exists}, masked


def _judge(script: Script, kind: Kind, **call: Any) -> Verdict:
    try:
        result = evaluate(script, kind, **call)
    except LeviathError as error:
        return Broken(str(error))
    if not isinstance(result, str | None):
        return Broken(
            f"{script.name} returned {describe(result)}: return () to pass, or a string that says what is wrong"
        )
    return Complaint(result) if result and result.strip() else Pass()
