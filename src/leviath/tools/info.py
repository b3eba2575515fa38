"""The tools that describe the time and the machine, as indented JSON with null for what is unknown."""

import json
import os
import platform
import re
import shutil
import sys
import tempfile
from contextlib import suppress
from datetime import UTC, datetime

from msgspec import Struct

from leviath.guard.environment import is_secret
from leviath.paths import system_config_directory
from leviath.tools.outcome import Outcome
from leviath.tools.scene import Scene

_WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
_ARCHITECTURES = {"arm64": "aarch64", "amd64": "x86_64"}


class WhichCommand(Struct, frozen=True):
    """Find a program on PATH."""

    command: str


class CurrentTime(Struct, frozen=True):
    """The date, time and time zone."""


class SystemInfo(Struct, frozen=True):
    """The operating system, processor and free disk space."""


class LocaleInfo(Struct, frozen=True):
    """The user's language and region."""


class EnvironmentInfo(Struct, frozen=True):
    """The standard directories, PATH and environment variables, without secrets."""


def _report(**facts: object) -> Outcome:
    return Outcome(json.dumps(facts, indent=2, ensure_ascii=False))


async def which_command(call: WhichCommand, scene: Scene) -> Outcome:
    program = os.path.join(scene.workspace.root, call.command) if os.sep in call.command else call.command
    path = shutil.which(program, path=scene.workspace.environ.get("PATH", os.defpath))
    return _report(command=call.command, found=path is not None, path=path)


async def current_time(call: CurrentTime, scene: Scene) -> Outcome:
    utc = datetime.now(UTC).replace(microsecond=0)
    local = utc.astimezone()
    named_zone = os.environ.get("TZ", "").lstrip(":") or os.path.realpath("/etc/localtime").partition("zoneinfo/")[2]
    return _report(
        utc=utc.strftime("%Y-%m-%dT%H:%M:%SZ"),
        local=local.isoformat(),
        timezone=named_zone or local.tzname(),
        utc_offset=local.isoformat()[-6:],
        unix=int(utc.timestamp()),
        date=local.date().isoformat(),
        time=local.time().isoformat(),
        weekday=_WEEKDAYS[local.weekday()],
        iso_week=local.isocalendar().week,
        day_of_year=local.timetuple().tm_yday,
        hour_24=local.hour,
    )


async def system_info(call: SystemInfo, scene: Scene) -> Outcome:
    machine = platform.machine().lower()
    name, version = platform.system(), platform.mac_ver()[0] or platform.release()
    with suppress(OSError):
        release = platform.freedesktop_os_release()
        name, version = release["NAME"], release.get("VERSION_ID", version)
    available = total = None
    with suppress(OSError):
        total, _, available = shutil.disk_usage(scene.workspace.root)
    return _report(
        os="macos" if sys.platform == "darwin" else sys.platform,
        os_name=name,
        os_version=version,
        os_family="unix",
        arch=_ARCHITECTURES.get(machine, machine),
        cpu_count=os.cpu_count(),
        hostname=platform.node() or None,
        path_separator=os.pathsep,
        line_ending="lf",
        executable_suffix="",
        disk={"available_bytes": available, "total_bytes": total},
    )


async def locale_info(call: LocaleInfo, scene: Scene) -> Outcome:
    raw = next(filter(None, map(scene.workspace.environ.get, ("LC_ALL", "LC_MESSAGES", "LANG"))), None)
    match = re.match(r"([a-z]{2,3})(?:[_-]([A-Z]{2}|\d{3}))?\b", raw or "")
    language, region = match.groups() if match else (None, None)
    return _report(locale=f"{language}-{region}" if region else language, language=language, region=region, raw=raw)


async def environment_info(call: EnvironmentInfo, scene: Scene) -> Outcome:
    workspace = scene.workspace
    environ, home = workspace.environ, workspace.user_home
    shown = {
        name: value
        for name, value in sorted(workspace.shell_environ.items())
        if not is_secret(name) or name.upper() in workspace.allowed_variables
    }
    config = system_config_directory(environ)
    data = environ.get("XDG_DATA_HOME") or os.path.join(home, ".local", "share")
    return _report(
        working_directory=workspace.root,
        home_directory=home,
        temp_directory=environ.get("TMPDIR") or tempfile.gettempdir(),
        config_directory=config,
        data_directory=config if sys.platform == "darwin" else data,
        path_separator=os.pathsep,
        path_entries=[entry for entry in environ.get("PATH", "").split(os.pathsep) if entry],
        environment_variables=shown,
        withheld_variables=sorted(environ.keys() - shown.keys()),
    )
