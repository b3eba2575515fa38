"""Reads a blueprint: every mistake at once, or a `Blueprint` and remarks on how it was written."""

import os
from functools import cached_property, lru_cache
from hashlib import sha256
from pathlib import Path

from msgspec import Struct

from leviath.blueprint import structure
from leviath.blueprint.defaults import with_defaults, with_task_region
from leviath.blueprint.locate import MANIFEST
from leviath.blueprint.model import Agent, Blueprint
from leviath.blueprint.omissions import report_unread, report_unsaid
from leviath.errors import LeviathError
from leviath.paths import real_path_within
from leviath.tomlfile import KeyPath, TomlFile, read_text
from leviath.tomlread import Problem, Report, convert, located


class Remark(Problem, frozen=True):
    """A warning or note about one key of a blueprint that loads."""

    @property
    def stage(self) -> str | None:
        return str(self.key[1]) if len(self.key) > 1 and self.key[0] == "stages" else None


class BlueprintError(LeviathError):
    """Everything that stops a blueprint from loading."""

    def __init__(self, path: Path, problems: list[Problem]) -> None:
        self.problems = problems
        listing = f" {problems[0]}" if len(problems) == 1 else "".join(f"\n  {problem}" for problem in problems)
        super().__init__(f"cannot load {path}:{listing}")


class Loaded(Struct, frozen=True, dict=True):
    """A blueprint and where it came from. `text` encodes to the exact bytes of the file."""

    blueprint: Blueprint
    text: str
    path: Path
    _file: TomlFile
    _problems: list[Problem]

    @property
    def directory(self) -> Path:
        return self.path.parent

    @cached_property
    def digest(self) -> str:
        return sha256(self.text.encode()).hexdigest()

    @cached_property
    def remarks(self) -> tuple[Remark, ...]:
        problems = located(self._problems, self._file)
        return tuple(Remark(p.severity, p.code, p.key, p.message, p.fix, p.line) for p in problems)

    def has(self, key: KeyPath) -> bool:
        """Whether a key is written, and not merely left at its default."""
        return self._file.has(key)

    def line_of(self, key: KeyPath) -> int | None:
        """The line of a key such as `("stages", "plan", "mode")` or, if it is not written, of the table around it."""
        return self._file.line_of(key)


def parse(text: str, path: Path = Path(MANIFEST)) -> Loaded:
    """Loads a blueprint from its text and touches no file. `path` only says where the text came from."""
    return _checked(_read(text, path))


def load(path: Path, text: str | None = None) -> Loaded:
    """Loads a blueprint from a file or its directory, or as if `text` were there, and checks that its scripts are."""
    path = Path(os.path.abspath(path / MANIFEST if os.path.isdir(path) else path))
    try:
        text = read_text(path) if text is None else text
    except LeviathError as error:
        raise _unreadable(path, error) from None
    loaded = _read(text, path)
    return _checked(loaded, *_script_problems(loaded))


def _unreadable(path: Path, error: LeviathError) -> BlueprintError:
    return BlueprintError(path, [Problem("error", "unreadable", (), str(error))])


def _read(text: str, path: Path) -> Loaded:
    try:
        blueprint, file, problems = _converted(text)
    except LeviathError as error:
        raise _unreadable(path, error) from None
    return Loaded(blueprint, text, path, file, [*problems])


@lru_cache(maxsize=4)  # a spawn, its plan and each reader of the run all come with the same text
def _converted(text: str) -> tuple[Blueprint, TomlFile, list[Problem]]:
    file = TomlFile(text)
    report, data = Report(), file.data
    structure.refuse_too_many(data)
    if not isinstance(data.get("agent"), dict):
        report.error((), "has no [agent] table", 'start it with [agent] and name = "..."')
        data = data | {"agent": {}}
    blueprint = convert(data, Blueprint, report, lenient=True) or Blueprint(agent=Agent())
    report_unread(blueprint, file, report)
    blueprint = with_defaults(blueprint, file)
    structure.layouts_leave_room_to_work(blueprint, report)
    blueprint = with_task_region(blueprint)
    report_unsaid(blueprint, file, report)
    for rule in structure.RULES:
        rule(blueprint, report)
    return blueprint, file, report.problems


def _script_problems(loaded: Loaded) -> list[Problem]:
    report, root = Report(), os.path.realpath(loaded.directory)
    for key, script, _ in loaded.blueprint.scripts():
        if real_path_within(root, script) is None:
            report.error(key, f"names {script!r}, which is outside the blueprint's directory", "move it inside")
        elif not os.path.isfile(os.path.join(root, script)):
            # A dependency whose script is missing is merely unmet, and `lev deps` must be able to say so.
            complaint = f"names {script!r}, which is not a file in {root}"
            report.add("warning" if key[0] == "dependencies" else "error", "script-missing", key, complaint)
    return report.problems


def _checked(loaded: Loaded, *more: Problem) -> Loaded:
    loaded._problems.extend(more)
    if errors := [problem for problem in loaded._problems if problem.severity == "error"]:
        raise BlueprintError(loaded.path, located(errors, loaded._file))
    return loaded
