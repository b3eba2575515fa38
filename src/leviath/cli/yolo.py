"""`lev yolo`: the profiles that limit an unattended run."""

from __future__ import annotations

import json
import os
from typing import Any

import click
from msgspec import to_builtins

from leviath.cli import reach
from leviath.cli.output import json_option, note, print_json, print_table, say
from leviath.errors import LeviathError
from leviath.files import write_private
from leviath.guard.yolo import load_profile, load_profiles
from leviath.settings import Policy
from leviath.setup.yolo_trials import GROUPS, Kind, Trial, judge

SETTINGS = ("default", "questions", "checkpoints", "gate")
STARTER = """\
# Each table is a profile for `lev run --yolo=NAME`. Try one with `lev yolo test NAME --tool TOOL`.
# The first match decides: a configured deny, then deny, ask and allow here, a configured allow, and `default`.

# Edits files and runs tests unasked. Anything else waits for you.
[careful]
default = "ask"
questions = "ask"      # keep the tools that ask you things; "auto" withholds them
checkpoints = "ask"    # "auto" approves them
gate = "ask"           # "auto" lets tainted calls out
tools = { allow = ["write_file", "edit_file"] }
shell.allow = [{ command = "pytest" }, { command = "cargo test" }, { command = "npm test" }]
shell.deny = [{ command = "git push" }, { command = "sudo" }]

# Does anything but push, use sudo or install tools.
[trusting]
default = "allow"
tools = { deny = ["install_*"] }
shell.deny = [{ command = "git push" }, { command = "sudo" }]
"""


@click.group("yolo")
def command() -> None:
    """Show and try the profiles of `lev run --yolo=NAME`."""


@command.command("list")
@json_option
def list_profiles(as_json: bool) -> None:
    """List the profiles."""
    path = reach.home().yolo_file
    profiles = [{"name": name, **to_builtins(profile)} for name, profile in load_profiles(path).items()]
    if as_json:
        print_json(profiles)
    elif profiles:
        columns = ("name", *SETTINGS)
        print_table([column.upper() for column in columns], ([row[key] for key in columns] for row in profiles))
    else:
        note(f"{path} has no profiles: `lev yolo init` writes two to start from")


@command.command()
@click.argument("name")
@json_option
def show(name: str, as_json: bool) -> None:
    """Show one profile with all its rules."""
    profile = to_builtins(load_profile(reach.home().yolo_file, name))
    if as_json:
        print_json({"name": name, **profile})
        return
    rows = [("name", name), *((key, profile[key]) for key in SETTINGS)]
    for policy in ("deny", "ask", "allow"):
        rows += [(f"tools.{policy}", entry) for entry in profile["tools"][policy]]
        for rule in profile["shell"][policy]:
            limit = "" if rule["args"] is None else f", with args {json.dumps(rule['args'])}"
            rows.append((f"shell.{policy}", rule["command"] + limit))
    print_table(("SETTING", "VALUE"), rows)


@command.command()
@click.argument("name")
@click.option("--tool", required=True, help="The tool that is called.")
@click.option("--command", "text", metavar="LINE", help="The line, for the shell tool.")
@click.option("--args", "arguments", metavar="JSON", default="{}", help="The call's arguments.")
@click.option("--workdir", type=click.Path(exists=True, file_okay=False), default=".", help="Where paths start.")
@click.option("--configured", "policy", type=click.Choice(["allow", "ask", "deny"]), help="In place of config.toml's.")
@click.option("--kind", type=click.Choice(list(GROUPS)), help="The tool's group, where its name does not tell.")
@click.option("--allowed", is_flag=True, help="As if --allow named the tool.")
@json_option
def test(
    name: str, tool: str, text: str | None, arguments: str, workdir: str, policy: Policy | None, kind: Kind | None,
    allowed: bool, as_json: bool,
) -> None:  # fmt: skip
    """Say what a profile makes of one call. Nothing is run."""
    trial = Trial(name, tool, text, _object(arguments), workdir, policy, kind, allowed)
    verdict = judge(trial, reach.home(), reach.config(), os.environ)
    if as_json:
        print_json(to_builtins(verdict))
    else:
        safe = "; it passes all the same, as it is listed as safe" * verdict.passes_as_safe
        say(f"{verdict.policy}: {verdict.reason}{safe}")


def _object(text: str) -> dict[str, Any]:
    try:
        if isinstance(value := json.loads(text), dict):
            return value
    except (ValueError, RecursionError) as error:
        raise LeviathError(f"--args is not valid JSON: {error}") from None
    raise LeviathError('--args must be a JSON object, such as {"command": "ls"}')


@command.command()
@click.option("--force", is_flag=True, help="Replace the file that is there.")
def init(force: bool) -> None:
    """Write a yolo.toml to start from."""
    path = reach.home().yolo_file
    if path.exists() and not force:
        raise LeviathError(f"{path} exists: edit it, or replace it with --force")
    write_private(path.resolve(), STARTER)
    say(f"wrote {path}")
