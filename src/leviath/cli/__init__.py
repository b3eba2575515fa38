"""The `lev` command. A subcommand's module is imported only when it is used, so that each starts quickly."""

from __future__ import annotations

import atexit
import gc
import os
import sys
from importlib import import_module
from typing import Any

import click

from leviath import __version__
from leviath.errors import LeviathError

# Each is a module of this package that holds a click command named `command`.
COMMANDS = (
    *("run", "watch", "ps", "respond", "msg", "pause", "resume", "cancel"),
    *("dash", "agent-client"),
    *("approvals", "yolo", "policy"),
    *("result", "stages", "timeline", "context", "blobs"),
    *("fork", "replay", "diff", "test", "rm", "prune"),
    *("create", "validate", "tools", "schema", "daemon", "worker", "serve", "ui"),
    "cluster",
    *("pack", "add", "remove", "list", "deps", "mcp", "mime"),
    *("setup", "doctor", "models", "providers", "auth", "rage", "completion", "update"),
)
ALIASES = {"kill": "cancel"}

atexit.register(gc.freeze)  # spares a quick command the collections that Python makes as it exits


def _log_to_stderr(context: click.Context, option: click.Parameter, verbose: bool) -> None:
    if verbose and not context.meta.get("verbose"):  # it may be given both before and after the subcommand
        from leviath.daemon import logs

        context.meta["verbose"] = True
        logs.to_stderr()


VERBOSE = click.Option(
    ["-v", "--verbose"], is_flag=True, expose_value=False, callback=_log_to_stderr, help="Log to stderr."
)


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return [*COMMANDS]  # here `list` may be the module of that name

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        name = ALIASES.get(cmd_name, cmd_name)
        if name not in COMMANDS:
            return None
        command: click.Command = import_module(f"{__name__}.{name.replace('-', '_')}").command
        if VERBOSE not in command.params:
            command.params.append(VERBOSE)
        return command

    def invoke(self, ctx: click.Context) -> Any:
        """Whatever stops a command becomes one message and exit code 1."""
        try:
            super().invoke(ctx)
            sys.stdout.flush()
            return
        except BrokenPipeError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python flushes again as it exits
            message = "the output was closed before all of it was written"
        except (KeyboardInterrupt, click.Abort):
            message = "interrupted"
        except (LeviathError, OSError) as error:
            message = str(error)
        from leviath.safe_text import harmless

        click.echo(f"error: {harmless(message)}", err=True)
        ctx.exit(1)


@click.group("lev", cls=Commands, params=[VERBOSE], context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, "-V", "--version", message="lev %(version)s")
def main() -> None:
    """Run LLM agents, follow them and read what they did."""
