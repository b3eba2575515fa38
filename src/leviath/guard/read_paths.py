"""Places outside the workdir that may be read: those that the blueprint declares and the config grants."""

import os
import re

from leviath.blueprint.model import Blueprint
from leviath.blueprint.needs import read_path_fault
from leviath.config.model import Config
from leviath.errors import LeviathError
from leviath.guard.patterns import compile_regex, path_glob
from leviath.paths import expand_home


def compile_entry(entry: str, workdir: str, home: str) -> re.Pattern[str]:
    """What an entry matches in full among real paths. Raises ValueError for bad syntax."""
    if fault := read_path_fault(entry):
        raise ValueError(f"it {fault}")
    if entry.startswith("glob:"):
        return path_glob(entry.removeprefix("glob:"), workdir, home)
    if entry.startswith("regex:"):
        source = entry.removeprefix("regex:").removeprefix("^")
        return compile_regex(expand_home(source, re.escape(os.path.realpath(home))))
    base = os.path.realpath(os.path.join(workdir, expand_home(entry, home)))
    return compile_regex(re.escape(base.rstrip("/")) + "(?:/.*)?")


class ReadPaths:
    def __init__(self, blueprint: Blueprint, config: Config, workdir: str, home: str) -> None:
        self._agent, self._workdir, self._home = blueprint.agent.name, workdir, home
        self._trusted = config.security.allow_blueprint_read_paths
        self.declared = blueprint.read_paths.allow
        own = config.agent_read_paths.get(self._agent)
        grants = config.security.read_paths + (own.allow if own else ()) if self.declared else ()
        self._declared, self.invalid_declared = self._compile(self.declared)
        self._grants, self.invalid_grants = self._compile(grants)

    def _compile(self, entries: tuple[str, ...]) -> tuple[dict[str, re.Pattern[str]], dict[str, str]]:
        """The pattern of each good entry, and the fault of each bad one."""
        patterns, faults = {}, {}
        for entry in entries:
            try:
                patterns[entry] = compile_entry(entry, self._workdir, self._home)
            except ValueError as error:
                faults[entry] = str(error)
        return patterns, faults

    def require_valid(self) -> None:
        for source, faults in (("the blueprint", self.invalid_declared), ("config.toml", self.invalid_grants)):
            for entry, fault in faults.items():
                raise LeviathError(f"read path '{entry}' in {source} is not valid: {fault}")

    def _grants_path(self, path: str) -> bool:
        return self._trusted or any(grant.fullmatch(path) for grant in self._grants.values())

    def is_granted(self, entry: str) -> bool:
        """Whether the config grants a declared entry, judged by a path that is typical of it."""
        if entry in self._grants:
            return True
        body = re.sub("^(glob|regex):\\^?", "", entry)
        typical = os.path.realpath(os.path.join(self._workdir, expand_home(body, self._home)))
        return self._grants_path(typical) or (body == entry and self._grants_path(os.path.join(typical, "*")))

    def refusal(self, path: str) -> str | None:
        """Which half of the permission to read a real path is missing, if one is."""
        if not any(entry.fullmatch(path) for entry in self._declared.values()):
            return "the blueprint does not declare it in [read_paths]"
        if not self._grants_path(path):
            return (
                "the blueprint declares it but config.toml does not grant it: "
                f"add it to [agent_read_paths.{self._agent}] allow or [security] read_paths"
            )
        return None
