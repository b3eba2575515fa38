"""`lev setup`: keys and first settings, from a wizard or from flags."""

from __future__ import annotations

import os
import re
import sys
from typing import Any

import click

from leviath.cli import reach
from leviath.cli.output import say, warn
from leviath.cli.wizard import PROVIDERS, Wizard
from leviath.config.load import load_config
from leviath.errors import LeviathError
from leviath.providers.catalog import Catalog
from leviath.providers.choose import TRY_LOCAL
from leviath.providers.vendors import why_missing
from leviath.setup import agents, brave, models
from leviath.setup.answers import Answers, checked_key, save, verdict, verify, with_scheme

_KEYED = [name for name in PROVIDERS if name != "ollama"]

# Each flag, the key of config.toml that it sets, the form of its value and its help.
_SETTINGS = {
    "bedrock_region": ("providers.bedrock_region", "REGION", "The AWS region for Bedrock."),
    "ollama_url": ("ollama_base_url", "URL", "Turn on Ollama, at this address."),
    "override_model": ("override_model", "MODEL", "Try this model before a stage's own."),
    "fallback_model": ("fallback_model", "MODEL", "Use this model when none of a stage's is served."),
    "zero_retention_agreements": (
        "providers.zero_retention_agreements",
        "A,B",
        "Providers that keep nothing of yours.",
    ),
    "zero_retention": ("providers.zero_retention", "true|false", "Refuse models whose provider keeps prompts."),
    "file_uploads": ("providers.file_uploads", "true|false", "Store large files with the vendor, to send them once."),
    "codex": ("providers.codex_enabled", "true|false", "Saved, but the sign-in is not supported."),
    "grok": ("providers.grok_enabled", "true|false", "Saved, but the sign-in is not supported."),
}
_OPTIONS: list[click.Parameter] = [
    *(click.Option([f"--{name}-key"], metavar="KEY", help=f"The key for {PROVIDERS[name][0]}.") for name in _KEYED),
    *(
        click.Option([f"--{flag.replace('_', '-')}"], type=bool if "|" in form else str, metavar=form, help=purpose)
        for flag, (_, form, purpose) in _SETTINGS.items()
    ),
]


@click.command("setup", params=_OPTIONS)
@click.option("--non-interactive", is_flag=True, help="Ask nothing: save what the flags say.")
@click.option("--brave", type=bool, metavar="true|false", help=f"Let web_search read {brave.KEY}.")
@click.option("--no-verify", is_flag=True, help="Do not try the keys.")
@click.option("--install-agents", is_flag=True, help="Copy the bundled agents to where you can change them.")
def command(non_interactive: bool, no_verify: bool, install_agents: bool, **flags: Any) -> None:
    """Set up providers and keys. Other settings and comments in config.toml stay as they are."""
    if not (non_interactive or sys.stdin.isatty()):
        raise LeviathError("the wizard needs a terminal: add --non-interactive and flags such as --anthropic-key")
    home, catalog = reach.home(), reach.catalog()
    answers = _answers(flags, catalog)
    untried = [provider for provider, key in answers.keys.items() if key]
    if flags["ollama_url"]:
        untried.append("ollama")
    if not (non_interactive or Wizard(home, catalog, answers, verifies=not no_verify).ask()):
        raise LeviathError("nothing was saved")
    save(home, catalog, answers)
    say(f"Saved {home.config_file}")
    if install_agents:
        copied = agents.copy_bundled(home)
        say(f"Copied to {home.agents}: {', '.join(copied)}" if copied else "Each bundled agent has a copy already.")
    for name in filter(flags.get, ("codex", "grok")):
        warn(why_missing(catalog.config, name))
    _conclude([] if no_verify else untried)


def _answers(flags: dict[str, Any], catalog: Catalog) -> Answers:
    """An empty value removes a setting."""
    keys = {name: checked_key(key) for name in _KEYED if (key := flags[f"{name}_key"]) is not None}
    given = {flag: it.strip() if isinstance(it, str) else it for flag in _SETTINGS if (it := flags[flag]) is not None}
    if url := given.get("ollama_url"):
        given["ollama_url"] = with_scheme(url)
    if not re.fullmatch(r"[a-z0-9-]*", given.get("bedrock_region", "")):
        raise LeviathError("--bedrock-region must name an AWS region, such as us-east-1")
    if agreed := given.get("zero_retention_agreements"):
        given["zero_retention_agreements"] = names = agreed.replace(",", " ").split()
        for name in names:
            models.require_provider(catalog, name)
    settings = {_SETTINGS[flag][0]: None if value == "" else value for flag, value in given.items()}
    if flags["brave"] is not None:
        settings[brave.SETTING] = brave.allowing(catalog.config, flags["brave"])
    return Answers(keys, settings)


def _conclude(untried: list[str]) -> None:
    home = reach.home()
    catalog = models.remembered(home, load_config(home, os.environ), os.environ)
    for provider in untried:
        try:
            say(verdict(provider, verify(catalog, provider, home, os.environ)))
        except LeviathError as error:
            warn(f"{provider} was saved, but could not be verified: {error}")
    if brave.is_withheld(catalog.config, os.environ):
        warn(f"{brave.lack(catalog.config, os.environ)}")
    if not (ready := catalog.configured):
        say(f"No provider is configured. {TRY_LOCAL}")
        return
    if unused := [name for name in ready if name not in catalog.preferred]:
        order = " ".join([*(name for name in catalog.preferred if name in ready), *unused])
        say(f"The bundled agents will not use {', '.join(unused)} unless you run `lev providers order {order}`.")
    say("Next, `lev doctor` tries everything once, and `lev list` shows the agents that you can run.")
