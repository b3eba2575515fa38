"""Workdirs that a person should think twice about."""

from __future__ import annotations

import os
from collections.abc import Mapping

from leviath.errors import LeviathError
from leviath.paths import Home, user_home, within


def too_wide(workdir: str, home: Home, environ: Mapping[str, str]) -> str | None:
    """A warning, if this real path is a home directory or a filesystem's root that the config does not allow."""
    homes = (user_home(environ), os.path.dirname(home.directory))
    if workdir != os.path.dirname(workdir) and workdir not in map(os.path.realpath, homes):
        return None
    from leviath.config.load import load_config

    try:
        allowed = load_config(home, environ).security.allowed_workdirs
    except LeviathError:
        allowed = ()  # the daemon reports a broken config
    if any(within(workdir, parent) for parent in map(os.path.realpath, allowed)):
        return None
    return f"the agent can reach everything under {workdir}: narrow the workdir, or list it in allowed_workdirs"
