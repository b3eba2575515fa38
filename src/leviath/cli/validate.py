"""`lev validate`: says whether a blueprint loads, what it would run on here, and what looks wrong with it."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

import click

from leviath.blueprint.load import Remark, load
from leviath.blueprint.locate import locate
from leviath.blueprint.model import Blueprint
from leviath.blueprint.routes import successors
from leviath.cli.output import json_option, print_json, say, warn
from leviath.config.load import load_config
from leviath.config.model import Config
from leviath.errors import LeviathError
from leviath.guard.environment import is_secret
from leviath.lint.dependencies import unmet
from leviath.lint.rules import SEVERITIES, lint
from leviath.lint.scripts import require_compiling
from leviath.lint.subject import Subject
from leviath.paths import Home
from leviath.providers.choose import input_types, survey
from leviath.safe_text import harmless
from leviath.scripts.provider import ProviderScripts

_LABELS = {"error": ("ERR ", "red"), "warning": ("WARN", "yellow"), "note": ("NOTE", "blue")}


@click.command("validate")
@click.argument("path", default=".")
@click.option("--deny-warnings", is_flag=True, help="Fail on a warning too.")
@json_option
@click.option("--graph", is_flag=True, help="Draw the stages and their routes.")
@click.option("--width", type=click.IntRange(min=20), help="The drawing's width in columns.  [default: 120]")
def command(path: str, deny_warnings: bool, as_json: bool, graph: bool, width: int | None) -> None:
    """Check a blueprint: a file, a directory, or the name of an agent."""
    if width is not None and not graph:
        raise click.UsageError("--width needs --graph")
    try:
        it = _subject(path)
    except LeviathError as error:
        if as_json:
            _print_report(None, str(error), [], valid=False)
        raise
    findings = lint(it)
    counts = _counts(findings)
    valid = not (counts["errors"] or (deny_warnings and counts["warnings"]))
    if as_json:
        _print_report(it.blueprint, None, findings, valid=valid)
    else:
        say("\n".join(_summary(it)))
        if graph:
            from leviath.blueprint.drawing import draw

            click.echo("\n".join(["", *draw(it.blueprint, width or 120)]))
        click.echo("\n".join(["", *_finding_lines(findings), harmless(_verdict(it.blueprint, counts, valid))]))
    if not valid:
        raise click.exceptions.Exit(1)


def _subject(path: str) -> Subject:
    home = Home.from_env(os.environ)
    config = _config(home)
    loaded = load(locate(path, cwd=Path(), search=home.agent_directories(config.agent_paths if config else ())))
    require_compiling(loaded)
    scripts = ProviderScripts(home, os.environ, is_secret)
    catalog = survey(loaded.blueprint, config, home, os.environ, scripts.find) if config else None
    return Subject(loaded, home, catalog, os.environ)


def _config(home: Home) -> Config | None:
    try:
        config = load_config(home, os.environ)
        warnings = config.warnings
    except LeviathError as error:
        config, warnings = None, (f"{error}\n  The checks that need the config are skipped.",)
    for warning in warnings:
        warn(warning)
    return config


def _counts(findings: Sequence[Remark]) -> dict[str, int]:
    return {f"{severity}s": sum(finding.severity == severity for finding in findings) for severity in SEVERITIES}


def _message(finding: Remark) -> str:
    return f"{finding.message} (line {finding.line})" if finding.line else finding.message


def _print_report(blueprint: Blueprint | None, error: str | None, findings: Sequence[Remark], *, valid: bool) -> None:
    described = blueprint and {
        "name": blueprint.agent.name,
        "version": blueprint.agent.version,
        "description": blueprint.agent.description,
        "entry_stage": blueprint.agent.entry_stage,
        "stages": list(blueprint.stages),
        "accepts_task": blueprint.accepts_task,
        "inputs": [given._asdict() for given in blueprint.inputs],
    }
    listed = [
        {"severity": f.severity, "code": f.code, "stage": f.stage, "message": _message(f), "fix": f.fix}
        for f in findings
    ]
    counts = _counts(findings) | ({"errors": 1} if error else {})
    print_json({"valid": valid, "blueprint": described, "error": error, "findings": listed, **counts})


def _summary(it: Subject) -> Iterator[str]:
    blueprint, agent = it.blueprint, it.blueprint.agent
    yield f"{agent.name} {agent.version}  {it.loaded.path}"
    yield from _table("Config keys that are not read", [(key, "") for key in it.config.unread_keys])
    yield from _table("Config keys that have no effect", list(it.config.idle_keys.items()))
    inputs = [
        (f"--{key}", f"{'required' if needed else 'optional'}, fills {to}") for key, to, needed in blueprint.inputs
    ]
    yield from _table("Inputs", inputs)
    yield from _table("Mime types", list(_mime_types(blueprint)))
    yield from _table("Edges", [(name, _edges(blueprint, name)) for name in blueprint.stages])
    own = [tool for tool in it.script_tools[0].values() if tool.path.parent != it.home.tools]
    yield from _table("Script tools", [(tool.name, tool.path.name) for tool in own])
    if it.has_config:
        lineups = it.lineups.items()
        models = [(name, "none" if up.fault else ", then ".join(m.label for m in up.usable)) for name, up in lineups]
        yield from _table("Models", models)
        yield from _table("Dependencies", list(_dependencies(it)))


def _table(title: str, rows: Sequence[tuple[str, str]]) -> Iterator[str]:
    if rows:
        yield f"\n{title}"
        width = min(32, max(len(name) for name, _ in rows))
        yield from (f"  {name:<{width}}  {text}".rstrip() for name, text in rows)


def _mime_types(blueprint: Blueprint) -> Iterator[tuple[str, str]]:
    yield from ((mime_type, "declared by this agent") for mime_type in blueprint.mime_types)
    for name, stage in blueprint.stages.items():
        made = [*stage.output_routing, *(artifact.type for artifact in stage.output.artifacts or ())]
        uses = {"takes": input_types(blueprint, stage), "reads as text": stage.input.as_text, "makes": made}
        if said := [f"{verb} {', '.join(dict.fromkeys(kinds))}" for verb, kinds in uses.items() if kinds]:
            yield name, "; ".join(said)


def _edges(blueprint: Blueprint, name: str) -> str:
    stage = blueprint.stages[name]
    conditions = {edge.target: f" (on {edge.condition})" for edge in stage.edges if not edge.normal}
    targets = [f"{target}{conditions.get(target, '')}" for target in successors(blueprint, name)]
    return f"-> {', '.join(targets)}" if targets else "(terminal)"


def _dependencies(it: Subject) -> Iterator[tuple[str, str]]:
    missing = {gap.dependency.name: gap for gap in unmet(it.blueprint, it.loaded.directory, it.config, os.environ)}
    for dependency in it.blueprint.dependencies:
        gap = missing.get(dependency.name)
        yield dependency.name, f"{'missing' if dependency.required else 'missing, optional'}: {gap}" if gap else "met"


def _finding_lines(findings: Sequence[Remark]) -> Iterator[str]:
    for finding, following in zip(findings, [*findings[1:], None], strict=False):
        label, colour = _LABELS[finding.severity]
        yield f"{click.style(label, fg=colour)} {harmless(_message(finding))} [{finding.code}]"
        if finding.fix and not (following and following.fix == finding.fix):  # a run of findings shares its fix
            yield f"     {harmless(finding.fix)}"


def _verdict(blueprint: Blueprint, counts: dict[str, int], valid: bool) -> str:
    tally = ", ".join(f"{count} {noun if count != 1 else noun[:-1]}" for noun, count in counts.items())
    why = "" if valid or counts["errors"] else " under --deny-warnings"
    return f"{blueprint.agent.name} is {'valid' if valid else 'not valid'}{why}: {tally}"
