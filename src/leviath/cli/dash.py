"""`lev dash`: the terminal dashboard."""

from __future__ import annotations

import os
import sys
from pathlib import Path

import click

from leviath.cli import reach
from leviath.errors import LeviathError


@click.command("dash")
def command() -> None:
    """See and steer every run in the terminal."""
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise LeviathError("the dashboard needs a terminal: in a script, use `lev ps --json`")
    reach.daemon_on_demand().close()

    from leviath.config.model import Observability
    from leviath.daemon import logs
    from leviath.daemon.remote import Remote
    from leviath.dash.app import Dashboard

    log_file = Path(os.environ.get("LEVIATH_DASHBOARD_LOG_PATH") or reach.home().root / "dashboard.log")
    logs.to_file(log_file).maxBytes = Observability().log_file_max_bytes
    dashboard = Dashboard(Remote(reach.home()), reach.home(), os.environ, os.getcwd())
    dashboard.run()
    if dashboard.return_code:
        sys.exit(1)
