"""`lev agent-client`: serve an editor over the Agent Client Protocol."""

from __future__ import annotations

import os
import stat
from typing import Any

import click

from leviath.cli import reach
from leviath.cli.flags import split
from leviath.daemon.wire import MAX_REQUEST_BYTES
from leviath.errors import LeviathError


class AgentClientCommand(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Reads `--yolo=PROFILE` as `lev run` does."""
        profile = split([word for word in args if word.startswith("--yolo=")], []).yolo_profile
        rest = super().parse_args(ctx, ["--yolo" if word.startswith("--yolo=") else word for word in args])
        ctx.params["yolo_profile"] = profile
        return rest


@click.command("agent-client", cls=AgentClientCommand)
@click.option("--agent", metavar="NAME|PATH", help="The agent to run. Default: the one in the session's directory.")
@click.option("--yolo", is_flag=True, help="Run unattended. --yolo=PROFILE takes a profile from yolo.toml.")
@click.option("--allow", multiple=True, metavar="TOOL", help="Approve this tool beforehand. Repeatable.")
@click.option("--max-depth", type=click.IntRange(0), metavar="N", help="How deep sub-agents may nest.")
@click.option("--no-seed-commands", is_flag=True, help="Refuse seeds that run a command.")
@click.option("--output-format", metavar="LABEL", help="The answer's format, such as json.")
@click.option("--output-instructions", metavar="TEXT", help="How the answer should be written.")
def command(agent: str | None, output_format: str | None, output_instructions: str | None, **as_given: Any) -> None:
    """Serve an editor over the Agent Client Protocol, on stdin and stdout."""
    for descriptor in (0, 1):
        mode = os.fstat(descriptor).st_mode
        if not (stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode) or os.isatty(descriptor)):
            raise LeviathError("stdin and stdout must be pipes: have an editor start this command")
    reach.daemon_on_demand().close()

    import asyncio
    from pathlib import Path

    from acp.stdio import stdio_streams

    from leviath.acp.agent import Leviath
    from leviath.blueprint.locate import locate
    from leviath.config.load import ConfigFile
    from leviath.daemon.remote import Remote
    from leviath.runs.records import OutputRequest, SpawnRequest

    home = reach.home()
    config = ConfigFile(home, os.environ)
    output = OutputRequest(output_format, output_instructions) if output_format or output_instructions else None

    def request_in(cwd: str) -> SpawnRequest:
        path = locate(agent or cwd, cwd=Path.cwd(), search=home.agent_directories(config.current().agent_paths))
        return SpawnRequest(str(path), cwd, output=output, **as_given)

    async def serve() -> None:
        await Leviath(Remote(home), reach.history(), request_in).serve(*await stdio_streams(MAX_REQUEST_BYTES))

    asyncio.run(serve())
