"""Asks models through `Providers`, with a config written as a user would write it."""

from support.model import MODEL

from leviath.blueprint.load import parse
from leviath.config.load import load_config
from leviath.context.messages import Prompt, ResultsMessage, ToolResult, ToolSpec, UserMessage
from leviath.guard.environment import is_secret
from leviath.paths import Home
from leviath.providers.catalog import Catalog
from leviath.providers.client import Providers
from leviath.providers.contract import Model, Request
from leviath.providers.model_cache import ModelCache
from leviath.scripts.provider import ProviderScripts

READ = ToolSpec("read", "Reads a file.", {"type": "object", "properties": {"path": {"type": "string"}}})


def new_prompt(*messages, **options):
    return Prompt((READ,), ("Be brief.", "Be right."), list(messages) or [UserMessage("Hello.")], **options)


def extend(prompt, reply, parts=()):
    """Adds a reply to the prompt, and then a result for each of its calls."""
    results = tuple(ToolResult(call.id, call.name, f"result {n}", parts) for n, call in enumerate(reply.message.calls))
    prompt.messages += [reply.message, ResultsMessage(results) if results else UserMessage("Go on.")]


def blueprint(body):
    return parse(f'[agent]\nname = "probe"\n[stages.work]\n{body}').blueprint


class Asker:
    def __init__(self, directory):
        self.home, self.environ = Home(directory), {}
        self.scripts = ProviderScripts(self.home, self.environ, is_secret)
        self.providers = Providers(self.home, self.environ, self.scripts.find)
        self.configure("")

    def configure(self, text):
        self.home.config_file.write_text(text)
        self.config = load_config(self.home, self.environ)

    async def choose(self, body, override=None):
        return await self.providers.choose(blueprint(body), self.config, override)

    def model(self, label=None):
        if isinstance(label, Model):
            return label
        provider, _, name = (label or f"{self.config.main_provider}/{MODEL}").partition("/")
        return Catalog(self.config, ModelCache(), self.scripts.find(self.config)).model(provider, name)

    async def ask(self, prompt=None, *, model=None, lane="run", **options):
        """`options` are those of `Request` and of `Providers.ask`."""
        fields = {name: options.pop(name) for name in Request.__struct_fields__ if name in options}
        request = Request(prompt or new_prompt(), **{"max_tokens": 1000} | fields)
        return await self.providers.ask(self.config, self.model(model), request, lane=lane, **options)
