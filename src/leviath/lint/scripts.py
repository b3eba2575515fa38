"""Rules about Rhai scripts. The parser is imported only if there is a script to read."""

from __future__ import annotations

from pathlib import Path

from leviath.blueprint.load import BlueprintError, Loaded
from leviath.errors import LeviathError
from leviath.lint.subject import Hits, Subject
from leviath.providers.contract import ProviderScript
from leviath.tomlfile import read_script
from leviath.tomlread import Problem


def require_compiling(loaded: Loaded) -> None:
    """Raises a BlueprintError that lists each region script, hook, validator and mime check that cannot be called."""
    problems = [
        Problem("error", "broken-script", key, fault, line=loaded.line_of(key))
        for key, script, entry in loaded.blueprint.scripts()
        if key[0] != "dependencies"
        and (fault := _fault(loaded.directory / script, entry, 2 if entry == "check" else 1))
    ]
    if problems:
        raise BlueprintError(loaded.path, problems)


def _fault(path: Path, entry: str | None = None, arity: int | None = None) -> str | None:
    from leviath.scripts.check import problem

    try:
        return problem(read_script(path), path.name, entry, arity)
    except LeviathError as error:
        return f"{path.name} cannot be used: {error}"


def broken_script_tool(it: Subject) -> Hits:
    for skipped in it.script_tools[1]:
        if skipped.path.parent != it.home.tools:
            yield (), f"tools/{skipped.path.name} is skipped: {skipped.reason}", "repair it, or remove it"


def script_typo(it: Subject) -> Hits:
    for tool in it.script_tools[0].values():
        if tool.warnings and any(it.grants(stage, tool.name) for _, stage in it.stages()):
            yield from (((), f"{tool.path} has a likely typo: {warning}", None) for warning in tool.warnings)
    for script in _provider_scripts(it).values():
        yield from (((), f"{script.path} has a likely typo: {warning}", None) for warning in script.about.warnings)


def broken_policy_rule(it: Subject) -> Hits:
    for path in sorted(it.home.rules.glob("*.rhai")):
        if fault := _fault(path):
            yield (), f"the policy rule {path} allows nothing: {fault}", "repair it, or remove it"


def catalog_unchecked(it: Subject) -> Hits:
    declared = {name for name, provider in it.config.model_providers.items() if provider.serves}
    silent = {name for name, script in _provider_scripts(it).items() if not script.defines("list_models")} - declared
    for at, stage in it.stages():
        for model in it.pinned_models(stage):
            if model.provider in silent:
                complaint = f"names {model.label}, but that script provider does not say which models it has"
                fix = f"give the script a list_models function, or set serves under [model_providers.{model.provider}]"
                yield (*at, "model"), complaint, fix


def _provider_scripts(it: Subject) -> dict[str, ProviderScript]:
    """The working scripts of the providers that the blueprint pins."""
    pinned = (model.provider for _, stage in it.stages() for model in it.pinned_models(stage))
    return {name: script for name in pinned if (script := it.catalog.script(name)) and not script.problem}
