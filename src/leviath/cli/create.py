"""`lev create`: a new agent from a template."""

import json
import os
import shlex
from pathlib import Path

import click

from leviath.cli.output import warn
from leviath.errors import LeviathError, did_you_mean

TEMPLATES = ("default", "coder", "researcher")
_TEMPLATE_DIRECTORY = Path(__file__).parent.parent / "blueprint" / "templates"
_OTHER_FILES = {
    ".gitignore": ".env\n*.leviath-bundle\n.leviath/\n",
    ".env.example": "# Copy this to .env and set the key of a provider that you use.\n"
    + "".join(f"# {vendor}_API_KEY=\n" for vendor in ("ANTHROPIC", "OPENAI", "GOOGLE", "OPENROUTER")),
}


@click.command("create")
@click.argument("name")
@click.option("-t", "--template", default="default", metavar="T", help=f"One of {', '.join(TEMPLATES)}.")
def command(name: str, template: str) -> None:
    """Make a directory NAME that holds a new agent."""
    if not name.strip() or not name.isprintable():
        raise LeviathError(f"{name!r} cannot name an agent; use letters, digits, '.', '_' and '-'")
    if os.path.lexists(name):
        raise LeviathError(f"'{name}' already exists; choose another name")
    if template not in TEMPLATES:
        warn(f"there is no template '{template}'{did_you_mean(template, TEMPLATES)}, so the default one is used")
        template = "default"
    directory = Path(name)
    blueprint = (_TEMPLATE_DIRECTORY / f"{template}.toml").read_text(encoding="utf-8")
    blueprint = blueprint.replace('"NAME"', json.dumps(directory.name, ensure_ascii=False), 1)
    case = (_TEMPLATE_DIRECTORY / "tests" / f"{template}.toml").read_text(encoding="utf-8")
    (directory / "tests").mkdir(parents=True)
    for file, text in {"agent.leviath": blueprint, "tests/first.toml": case, **_OTHER_FILES}.items():
        (directory / file).write_text(text, encoding="utf-8")
    quoted = shlex.quote(name)
    click.echo(f"Created {directory / 'agent.leviath'} from the {template} template. Next:")
    click.echo(f'  lev validate {quoted}\n  lev test {quoted}\n  lev run {quoted} --task "..." --wait')
