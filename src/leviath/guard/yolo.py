"""Profiles in yolo.toml: what an unattended run may do, must still ask, and may not do."""

import os
import re
from pathlib import Path
from typing import Literal

from msgspec import Struct

from leviath.errors import LeviathError, did_you_mean
from leviath.guard import names
from leviath.guard.patterns import path_glob, text_glob
from leviath.guard.policy import Ruling, strictest
from leviath.guard.shell_words import Command, Line, all_values
from leviath.guard.workspace import Workspace
from leviath.settings import Policy, canonical_tool
from leviath.tomlfile import TomlFile, read_text
from leviath.tomlread import Report, convert, located

Attendance = Literal["auto", "ask"]
_ORDER: tuple[Policy, ...] = ("deny", "ask", "allow")


class ToolRules(Struct, frozen=True, forbid_unknown_fields=True):
    allow: tuple[str, ...] = ()
    ask: tuple[str, ...] = ()
    deny: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        for entry in self.allow + self.ask + self.deny:
            if entry.startswith("@") and entry not in names.GROUPS:
                raise ValueError(f"'{entry}' is no tool group{did_you_mean(entry, names.GROUPS)}")
            _check_glob(entry)


class ShellRule(Struct, frozen=True, forbid_unknown_fields=True):
    command: str
    args: tuple[str, ...] | None = None

    def __post_init__(self) -> None:
        if not self.command.strip():
            raise ValueError("'command' is blank")
        for glob in (*self.command.split(), *(self.args or ())):
            _check_glob(glob)

    def matches(self, command: Command, workspace: Workspace, *, loosely: bool) -> bool:
        """A rule that restricts matches `loosely`: by a program's bare name too, and in any directory it may be in."""
        globs, words = self.command.split(), [word.text for word in command.words]
        spellings = [words, [os.path.basename(words[0]), *words[1:]]] if loosely else [words]
        if len(words) < len(globs) or not any(all(map(_matches, globs, spelling)) for spelling in spellings):
            return False
        if self.args is None:
            return True

        def arguments_match(place: str | None) -> bool:
            values = all_values(command.words[len(globs) :], place) if place else None
            return values is not None and all(self._takes(value, place or "", workspace) for value in values)

        return (any if loosely else all)(map(arguments_match, command.directories))

    def _takes(self, word: str, directory: str, workspace: Workspace) -> bool:
        if word.startswith("-"):
            return any(_matches(glob, word) for glob in self.args or ())
        real = os.path.realpath(os.path.join(directory, word))
        return any(path_glob(glob, workspace.root, workspace.user_home).fullmatch(real) for glob in self.args or ())


class ShellRules(Struct, frozen=True, forbid_unknown_fields=True):
    allow: tuple[ShellRule, ...] = ()
    ask: tuple[ShellRule, ...] = ()
    deny: tuple[ShellRule, ...] = ()


class Profile(Struct, frozen=True, forbid_unknown_fields=True):
    default: Literal["allow", "ask"]
    questions: Attendance = "auto"
    checkpoints: Attendance = "auto"
    gate: Attendance = "auto"
    tools: ToolRules = ToolRules()
    shell: ShellRules = ShellRules()

    @property
    def has_shell_rules(self) -> bool:
        return self.shell != ShellRules()

    def judge_tool(self, tool: str, configured: Ruling, *, named: bool, group: str | None = None) -> Ruling:
        """`named` says that `--allow` names the tool, which lifts `ask` entries. `group` overrules the name's."""
        if configured.policy == "deny":
            return configured
        for policy in _ORDER:
            for entry in () if policy == "ask" and named else getattr(self.tools, policy):
                if _covers(entry, tool, group):
                    return Ruling(policy, f"the yolo profile has '{entry}' in tools.{policy}")
        if configured.policy == "allow":
            return configured
        return Ruling(self.default, f'the yolo profile has default = "{self.default}"')

    def judge_line(self, shell: Ruling, line: Line, workspace: Workspace, *, named: bool) -> Ruling:
        """The strictest of what the shell rules say of each part of a line. `shell` stands where they say nothing."""
        if not self.has_shell_rules:
            return shell
        matches = ((self._judge_command(command, workspace, named), command.key) for command in line.commands)
        rulings = [matched or shell for matched, key in matches if matched or key]
        if line.doubt or line.variables or any(word.dynamic for command in line.commands for word in command.words):
            rulings.append(
                Ruling("ask", "the yolo profile's shell rules cannot vouch for a line that is not spelt out")
            )
        if not any(command.key for command in line.commands):
            rulings.append(shell)
        return strictest(*rulings)

    def _judge_command(self, command: Command, workspace: Workspace, named: bool) -> Ruling | None:
        """The first shell rule that matches, if one does."""
        for policy in _ORDER:
            for rule in () if policy == "ask" and named else getattr(self.shell, policy):
                if rule.matches(command, workspace, loosely=policy != "allow"):
                    return Ruling(policy, f"the yolo profile has '{rule.command}' in shell.{policy}")
        return None


PLAIN = Profile(default="allow")


def _covers(entry: str, tool: str, group: str | None) -> bool:
    if entry not in names.GROUPS:
        return _matches(canonical_tool(entry), tool)
    return entry in (group, "@all") if group else names.in_group(tool, entry)


def _matches(glob: str, text: str) -> bool:
    return text_glob(glob).fullmatch(text) is not None


def _check_glob(glob: str) -> None:
    try:
        text_glob(glob)
    except ValueError as error:
        raise ValueError(f"'{glob}' is not a valid glob: {error}") from None


def load_profiles(path: Path, text: str | None = None) -> dict[str, Profile]:
    """Every profile in the file, or in `text` for it; none if there is no file. One bad profile is an error for all."""
    try:
        if text is None:
            text = read_text(path) if path.exists() else ""
        file, report = TomlFile(text), Report()
    except LeviathError as error:
        raise LeviathError(f"cannot load {path}: {error}") from None
    for name in file.data:
        if name == "default" or not re.fullmatch(r"[A-Za-z0-9_-]+", name):
            report.error((name,), "cannot be a profile's name", "use letters, digits, _ and -, and not 'default'")
    profiles = convert(file.data, dict[str, Profile], report)
    if profiles is None or report.problems:  # a rule that is ignored could be a denial
        raise LeviathError("\n  ".join([f"cannot load {path}:", *map(str, located(report.problems, file))]))
    return profiles


def load_profile(path: Path, name: str) -> Profile:
    profiles = load_profiles(path)
    if name not in profiles:
        known = ", ".join(profiles) or "none"
        raise LeviathError(f"no yolo profile '{name}'{did_you_mean(name, profiles)} in {path}; it has: {known}")
    return profiles[name]
