"""Turns parsed TOML into typed values, and collects every problem on the way.

    file, report = TomlFile(text), Report()
    config = convert(file.data, Config, report)
    for problem in located(report.errors, file): print(problem)

The types steer it: structs, `tuple[X, ...]`, `dict[K, V]`, `Literal`, unions, `Meta` bounds, a struct's
`__post_init__` and the marks of `tomlkeys`. A value with a problem is left out, so its field keeps its default.
"""

from collections.abc import Iterable
from typing import Any, Literal, TypeVar

from msgspec import Struct, structs

from leviath.errors import nearest
from leviath.tomlfile import KeyPath, TomlFile, dotted
from leviath.tomlkeys import ANY_CASE, CLOSED, LAX, REST, STRICT, TABLE_NAME, Key, Shape, keys_of, shape_of

T = TypeVar("T")
Severity = Literal["error", "warning", "note"]

_LEFT_OUT: Any = object()
_MAX_SUGGESTIONS = 100  # each one scans every valid name
_NOUNS = {
    str: "a string",
    int: "a whole number",
    float: "a number",
    bool: "true or false",
    list: "a list",
    dict: "a table",
}


class Problem(Struct, frozen=True):
    """Something wrong or worth knowing at one key. The message names the key's path."""

    severity: Severity
    code: str
    key: KeyPath
    message: str
    fix: str | None = None
    line: int | None = None

    def __str__(self) -> str:
        return (f"line {self.line}: " if self.line else "") + self.message + (f" ({self.fix})" if self.fix else "")


class Suggestions:
    """Gives the fix for a misspelt name, for as many names as one file is allowed."""

    _left = _MAX_SUGGESTIONS

    def __call__(self, name: str, valid: Iterable[str]) -> str | None:
        self._left -= 1
        match = nearest(name, valid) if self._left >= 0 else None
        return f"did you mean '{match}'?" if match else None


class Report:
    """The problems found so far."""

    def __init__(self) -> None:
        self.problems: list[Problem] = []
        self.suggest = Suggestions()

    @property
    def errors(self) -> list[Problem]:
        return [problem for problem in self.problems if problem.severity == "error"]

    def add(self, severity: Severity, code: str, key: KeyPath, predicate: str, fix: str | None = None) -> None:
        """Records the sentence whose subject is the key."""
        self.problems.append(Problem(severity, code, key, f"{dotted(key) or 'the file'} {predicate}", fix))

    def error(self, key: KeyPath, predicate: str, fix: str | None = None) -> None:
        self.add("error", "invalid-value", key, predicate, fix)


def located(problems: Iterable[Problem], file: TomlFile) -> list[Problem]:
    """The problems with their lines, in file order."""
    return sorted((structs.replace(p, line=file.line_of(p.key)) for p in problems), key=lambda p: p.line or 0)


def convert(data: Any, hint: type[T], report: Report, *, lenient: bool = False, at: KeyPath = ()) -> T | None:
    """`data` as a `hint`, or None if nothing could be made of it. When `lenient`, a wrong type is only a warning."""
    value = _Walker(report).read(data, shape_of(hint), at, not lenient)
    return None if value is _LEFT_OUT else value


def _excused(problem: Problem) -> Problem:
    if problem.severity != "error":
        return problem
    return structs.replace(problem, severity="warning", message=f"{problem.message}, so it is ignored")


def _fits(value: Any, shape: Shape) -> bool:
    if shape.options:
        return any(_fits(value, option) for option in shape.options)
    return shape.written in (object, type(value)) or (shape.written is float and type(value) is int)


def _out_of_bounds(number: float, shape: Shape) -> str | None:
    least, above, most = shape.meta("ge"), shape.meta("gt"), shape.meta("le")
    if least is not None and number < least:
        return f"must be at least {least}" if least else "must not be negative"
    if above is not None and number <= above:
        return f"must be above {above}"
    if most is not None and number > most:
        return f"must be at most {most}"
    return None if abs(number) < 2**63 else "must be a finite number that fits in 64 bits"


class _Walker:
    def __init__(self, report: Report) -> None:
        self.report = report
        self.around: list[tuple[KeyPath, dict[str, Key]]] = []  # the structs being read, outermost first

    def read(self, value: Any, shape: Shape, at: KeyPath, strict: bool) -> Any:
        problems, start = self.report.problems, len(self.report.problems)
        try:
            result = self.as_written(value, shape, at, strict or STRICT in shape.flags)
            failed = any(problem.severity == "error" for problem in problems[start:])
            if shape.read and result is not _LEFT_OUT:
                # What is left of a value with an error in it would only earn a second, misleading one.
                result = _LEFT_OUT if failed and shape.item is None else shape.read(result)
        except ValueError as error:
            self.report.error(at, str(error))
            result, failed = _LEFT_OUT, True
        if failed and LAX in shape.flags:
            problems[start:] = map(_excused, problems[start:])
            return _LEFT_OUT
        return result

    def as_written(self, value: Any, shape: Shape, at: KeyPath, strict: bool) -> Any:
        if not _fits(value, shape):
            self.wrong_type(value, shape, at, strict)
            if not (
                shape.struct
                and any(TABLE_NAME in key.shape.flags for key in keys_of(shape.struct, shape.marks).values())
            ):
                return _LEFT_OUT
            value = {}  # its name alone declares it
        if not value and shape.meta("min_length"):
            raise ValueError("must not be empty")
        if shape.options:
            return self.read(value, next(option for option in shape.options if _fits(value, option)), at, strict)
        if shape.struct:
            return self.struct(value, shape, at, strict)
        if shape.key and shape.item:
            pairs = [
                (self.read(key, shape.key, (*at, key), strict), self.read(item, shape.item, (*at, key), strict))
                for key, item in value.items()
            ]
            return {key: item for key, item in pairs if key is not _LEFT_OUT and item is not _LEFT_OUT}
        if shape.item:
            items = [self.read(item, shape.item, (*at, index), strict) for index, item in enumerate(value)]
            return tuple(item for item in items if item is not _LEFT_OUT)
        if shape.choices:
            return self.choice(value.lower() if ANY_CASE in shape.flags else value, value, shape, at)
        if shape.written in (int, float):
            if complaint := _out_of_bounds(value, shape):
                raise ValueError(f"{complaint} (got {value})")
            return shape.written(value)
        return value

    def wrong_type(self, value: Any, shape: Shape, at: KeyPath, strict: bool) -> None:
        wanted = [option.written for option in shape.options or (shape,)]
        complaint = "must be " + " or ".join(_NOUNS[kind] for kind in wanted)
        # A string meant for a table or list may be a credential, so it is shown only in place of a number or flag.
        shown = isinstance(value, int | float) or (isinstance(value, str) and not {list, dict} & {*wanted})
        complaint += f" (got {value!r:.60})" if shown else f", not {_NOUNS.get(type(value), 'a date or time')}"
        if strict:
            self.report.add("error", "wrong-type", at, complaint)
        else:
            self.report.add("warning", "wrong-type", at, f"{complaint}, so it is ignored")

    def choice(self, name: str, written: str, shape: Shape, at: KeyPath) -> Any:
        if name in shape.choices:
            return name
        complaint = f"must be one of {', '.join(shape.choices)} (got {written!r})"
        fix = self.report.suggest(name, shape.choices)
        if shape.otherwise:
            complaint += f", so it is read as {shape.otherwise.choice}"
            self.report.add("warning", "invalid-value", at, complaint, fix)
            return shape.otherwise.choice
        self.report.error(at, complaint, fix)
        return _LEFT_OUT

    def struct(self, table: dict[str, Any], shape: Shape, at: KeyPath, strict: bool) -> Any:
        assert shape.struct
        keys = keys_of(shape.struct, shape.marks)
        values: dict[str, Any] = {}
        unread = dict.fromkeys(table)
        complete = True
        self.around.append((at, keys))
        for name, (field, key_shape) in keys.items():
            if REST in key_shape.flags:
                values[field.name], unread = {key: table[key] for key in unread}, {}
                continue
            if TABLE_NAME in key_shape.flags:
                values[field.name] = at[-1]
                continue
            if spelling := self.spelling(name, key_shape, table, at, unread):
                where, only = (*at, spelling), key_shape.only
                vital = field.required and not key_shape.struct  # the table is no use without it
                if only and values.get(only.key, keys[only.key].field.default) not in only.values:
                    self.misplaced(table[spelling], key_shape, where)
                elif (value := self.read(table[spelling], key_shape, where, strict or vital)) is not _LEFT_OUT:
                    values[field.name] = value
            elif field.required:
                self.report.add("error", "missing-key", at, f"needs the key '{name}'")
            complete &= field.name in values or not field.required
        self.around.pop()
        for name in unread:
            self.unknown((*at, name), keys, CLOSED in shape.flags)
        try:
            return shape.struct(**values) if complete else _LEFT_OUT
        except ValueError as error:
            raise ValueError(f"is not valid: {error}") from None

    def spelling(
        self, name: str, shape: Shape, table: dict[str, Any], at: KeyPath, unread: dict[str, None]
    ) -> str | None:
        """Which of a key's names to read, if any is written."""
        unread.pop(name, None)
        alias = shape.alias
        if alias is None or alias.name not in table:
            return name if name in table else None
        del unread[alias.name]
        where = (*at, alias.name)
        if name not in table:
            if alias.old:
                self.report.add("note", "renamed-key", where, f"is the old name of '{name}'", f"rename it to '{name}'")
            return alias.name
        differ = table[name] != table[alias.name]
        if differ and alias.must_agree:
            self.report.error(where, f"differs from '{name}', which is the same key", f"keep only '{name}'")
        elif differ or alias.old:
            self.report.add(
                "warning", "renamed-key-superseded", where, f"is ignored, as '{name}' is set too", "remove it"
            )
        return name

    def misplaced(self, value: Any, shape: Shape, at: KeyPath) -> None:
        assert shape.only
        if shape.written is int and type(value) is int and (complaint := _out_of_bounds(value, shape)):
            self.report.error(at, f"{complaint} (got {value})")
        needs = f"{shape.only.key} = " + " or ".join(f'"{value}"' for value in shape.only.values)
        self.report.add(
            "warning", "key-does-not-apply", at, f"is ignored without {needs}", f"remove it, or set {needs}"
        )

    def unknown(self, at: KeyPath, keys: dict[str, Key], closed: bool) -> None:
        name = str(at[-1])
        valid = [known for known, key in keys.items() if key.writable]
        homes = (home for home, outer in self.around[-1:] if name in outer and outer[name].writable)
        fix = next((f"it belongs {f'in [{dotted(home)}]' if home else 'at the top level'}" for home in homes), None)
        fix = fix or self.report.suggest(name, valid)
        if closed:
            self.report.add("error", "unknown-key", at, f"is not a known key; the keys are {', '.join(valid)}", fix)
        else:
            self.report.add("warning", "unknown-key", at, "is not a known key, so it is ignored", fix)
