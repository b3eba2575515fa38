"""The questions of `lev setup`. They only fill in `Answers`: nothing is saved until the last is answered."""

from __future__ import annotations

import os
from collections.abc import Sequence
from contextlib import suppress

import click

from leviath.cli.output import say
from leviath.config import credentials, keychain
from leviath.errors import LeviathError
from leviath.paths import Home
from leviath.providers.catalog import Catalog
from leviath.setup import brave
from leviath.setup.answers import Answers, checked_key, trial, verdict, verify, with_scheme

# Each provider's usual name, and where its keys are made.
PROVIDERS = {
    "anthropic": ("Anthropic", "https://console.anthropic.com/settings/keys"),
    "openai": ("OpenAI", "https://platform.openai.com/api-keys"),
    "google": ("Google Gemini", "https://aistudio.google.com/apikey"),
    "openrouter": ("OpenRouter", "https://openrouter.ai/keys"),
    "xai": ("xAI", "https://console.x.ai"),
    "meta": ("Meta", ""),
    "bedrock": ("Amazon Bedrock", "https://console.aws.amazon.com/bedrock"),
    "ollama": ("Ollama", ""),
}


class Wizard:
    def __init__(self, home: Home, saved: Catalog, answers: Answers, *, verifies: bool) -> None:
        self._home, self._saved, self._answers, self._verifies = home, saved, answers, verifies
        self._config = saved.config
        self._sources = credentials.sources(home, saved.config, os.environ)

    def ask(self) -> bool:
        """Returns whether to save."""
        say(f"This sets up {self._home.config_file}. Nothing is saved until the end, and Ctrl-C leaves it as it is.")
        while provider := self._pick_provider():
            self._set_up(provider)
        self._order()
        self._keychain()
        self._search()
        self._spend_cap()
        _heading("Ready to save")
        for provider in self._answers.keys:
            say(f"  the key of {provider}")
        for key, value in self._answers.settings.items():
            say(f"  {key}: {', '.join(value) if isinstance(value, list) else 'not set' if value is None else value}")
        return click.confirm("Save?", default=True)

    @property
    def _catalog(self) -> Catalog:
        return trial(self._saved, self._answers)

    def _pick_provider(self) -> str | None:
        _heading("Providers")
        ready = self._catalog.configured
        for number, (name, (title, _)) in enumerate(PROVIDERS.items(), 1):
            source = None if name in self._answers.keys else self._sources.get(name)
            label = f"ready (key in {source})" if source else "ready"
            state = click.style(label, fg="green") if name in ready else ""
            click.echo(f"  {number}. {title:<15} {state}".rstrip())
        return _choose(
            f"Number to set up, or Enter {'to go on' if ready else 'for the local model only'}", [*PROVIDERS]
        )

    def _set_up(self, provider: str) -> None:
        before = Answers(dict(self._answers.keys), dict(self._answers.settings))
        while True:
            try:
                if not (self._address() if provider == "ollama" else self._key(provider)):
                    return
                listed = self._verified(provider)
            except LeviathError as error:
                say(f"  That did not work: {error}")
                if (choice := _choose("  [r]etry, [k]eep it anyway, or Enter to drop it", ["retry", "keep"])) == "keep":
                    return
                self._answers.keys, self._answers.settings = dict(before.keys), dict(before.settings)
                if choice is None:
                    return
            else:
                if provider == "ollama":
                    self._fallback(listed)
                return

    def _key(self, provider: str) -> bool:
        """Returns whether there is a key to try."""
        title, site = PROVIDERS[provider]
        has_one = provider in self._catalog.routes
        if site and not has_one:
            say(f"  Keys are made at {site}")
        prompt = f"  {title} key (not shown; Enter {'keeps the one you have' if has_one else 'goes back'})"
        if key := checked_key(click.prompt(prompt, default="", show_default=False, hide_input=True)):
            self._answers.keys[provider] = key
        if provider == "bedrock" and (key or has_one):
            region = click.prompt("  AWS region", default=self._catalog.config.providers.bedrock_region)
            self._answers.settings["providers.bedrock_region"] = region.strip()
        return bool(key) or has_one

    def _address(self) -> bool:
        url = click.prompt("  Its address", default=self._catalog.config.ollama_base_url or "http://localhost:11434")
        self._answers.settings["ollama_base_url"] = with_scheme(url.strip())
        return True

    def _verified(self, provider: str) -> list[str]:
        if not self._verifies:
            return []
        listed = verify(self._catalog, provider, self._home, os.environ)
        click.secho(f"  {verdict(provider, listed)}", fg="green")
        return listed

    def _fallback(self, listed: list[str]) -> None:
        """Blueprints name the vendors' models, so someone who has only Ollama needs one to stand in."""
        if listed and self._catalog.configured == ["ollama"]:
            for number, name in enumerate(listed, 1):
                say(f"  {number}. {name}")
            if chosen := _choose("  Model for agents that name none of these, or Enter for none", listed):
                self._answers.settings |= {"default_provider": "ollama", "fallback_model": chosen}

    def _order(self) -> None:
        catalog = self._catalog
        ready = sorted(catalog.configured, key=lambda name: name not in catalog.preferred[:1])
        if len(ready) > 1:
            _heading("Which provider comes first, when several serve a model?")
            say("\n".join(f"  {number}. {name}" for number, name in enumerate(ready, 1)))
            say("An agent tries its own models in order. To keep to one vendor, run `lev providers order NAME`.")
            ready.sort(key=(_choose(f"Number, or Enter for {ready[0]}", ready) or ready[0]).__ne__)
        if ready and (len(ready) > 1 or (self._config.has_preference and ready[0] not in catalog.preferred)):
            self._answers.settings["default_provider"] = ready[0]
            self._answers.settings["providers.provider_order"] = ready

    def _keychain(self) -> None:
        if not self._answers.keys or self._config.security.credential_store == "keychain":
            return
        with suppress(LeviathError):
            keychain.require()
            _heading("Keys")
            if click.confirm("Keep new keys in the system's keychain, and not in config.toml?", default=True):
                self._answers.settings["security.credential_store"] = "keychain"

    def _search(self) -> None:
        if brave.is_withheld(self._config, os.environ) and brave.SETTING not in self._answers.settings:
            _heading("Web search")
            if click.confirm(f"Let web_search, and any other script tool, read {brave.KEY}?", default=True):
                self._answers.settings[brave.SETTING] = brave.allowing(self._config, True)

    def _spend_cap(self) -> None:
        _heading("Spending")
        cap = self._config.limits.max_cost_usd or 0
        prompt = "Pause a run once it has spent this many USD (0 for never)"
        if (chosen := click.prompt(prompt, default=f"{cap:g}", type=click.FloatRange(0, 1e9))) != cap:
            self._answers.settings["limits.max_cost_usd"] = chosen or None


def _heading(text: str) -> None:
    click.secho(f"\n{text}", bold=True)


def _choose(prompt: str, options: Sequence[str]) -> str | None:
    """An option by its number, its name or the start of that. None if nothing is typed."""
    while typed := click.prompt(prompt, default="", show_default=False).strip().lower():
        exact = [option for number, option in enumerate(options, 1) if typed in (str(number), option.lower())]
        if len(found := exact or [option for option in options if option.lower().startswith(typed)]) == 1:
            return found[0]
        say(f"  '{typed}' is not one of the choices.")
    return None
