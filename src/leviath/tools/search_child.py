"""One search of a tree of files, as the program of a child process. It reads a pickled `Search` and prints lines."""

import os
import pickle
import re
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import compress, count
from typing import NamedTuple

from leviath.guard.patterns import compile_regex, path_glob
from leviath.guard.workspace import OutOfReach, Workspace, regular_file
from leviath.paths import within

MAX_RESULTS = 200
MAX_LINE_CHARS = 300
_MAX_ALTERNATIVES = 64
_CHUNK_BYTES = 1024 * 1024
_SNIFFED_BYTES = 8192
_NOT_LITERAL = re.compile(r"\[.*\]|[\[*?/!\\\s]")  # in a line of .gitignore
_BRACES = re.compile(r"\{([^{}]*,[^{}]*)\}")

# One .gitignore. Given a real path, with a last "/" for a directory: ignored, taken back, or not mentioned.
Rules = Callable[[str], bool | None]


class Text(NamedTuple):
    pattern: str
    ignore_case: bool
    counts: bool


class Search(NamedTuple):
    workspace: Workspace
    start: str  # a real path that may be read
    names: str  # a glob; empty for every file
    ignored: bool  # take no notice of .gitignore
    text: Text | None  # None to list the files
    seconds: int


def main() -> None:
    search: Search = pickle.load(sys.stdin.buffer)
    signal.signal(signal.SIGALRM, signal.SIG_DFL)  # the default ends the process, even in the middle of a match
    signal.alarm(search.seconds)
    for line in _report(search):
        os.write(1, f"{line}\n".encode(errors="replace"))


def _report(search: Search) -> Iterator[str]:
    shown = 0
    try:
        for shown, result in enumerate(_results(search), 1):
            if shown > MAX_RESULTS:
                yield f"[truncated] Only the first {MAX_RESULTS} results are shown. Narrow the pattern or the path."
                return
            yield result
    except (ValueError, re.error, OverflowError, RecursionError) as error:
        yield f"[error] The pattern is not valid: {error}"
        return
    if not shown:
        yield "No matches." if search.ignored else "No matches outside what .gitignore excludes."


def _results(search: Search) -> Iterator[str]:
    text, relative = search.text, search.workspace.relative
    files = _walk(search) if os.path.isdir(search.start) else [search.start]
    if text is None:
        yield from map(relative, files)
        return
    regex = re.compile(text.pattern, re.IGNORECASE if text.ignore_case else 0)
    for path in files:
        with suppress(OSError):
            if not text.counts:
                yield from (f"{relative(path)}:{n}:{_excerpt(line, regex)}" for n, line in _matching(path, regex))
            elif total := sum(1 for _ in _matching(path, regex)):
                yield f"{relative(path)}:{total}"


def _matching(path: str, regex: re.Pattern[str]) -> Iterator[tuple[int, str]]:
    """The matching lines of a text file, with their numbers."""
    with regular_file(path) as file:
        first = 1
        if b"\0" in file.peek(_SNIFFED_BYTES)[:_SNIFFED_BYTES]:
            return
        while chunk := file.read(_CHUNK_BYTES) + file.readline(_CHUNK_BYTES):
            text = chunk.decode("utf-8-sig", errors="replace").replace("\r\n", "\n")
            lines = text.removesuffix("\n").split("\n")
            yield from ((first + at, lines[at]) for at in compress(count(), map(regex.search, lines)))
            first += len(lines) if text.endswith("\n") else len(lines) - 1


def _excerpt(line: str, regex: re.Pattern[str]) -> str:
    if len(line) <= MAX_LINE_CHARS or not (match := regex.search(line)):
        return line
    start = max(0, match.start() - MAX_LINE_CHARS // 3)
    end = start + MAX_LINE_CHARS
    return ("..." if start else "") + line[start:end] + ("..." if end < len(line) else "")


def _walk(search: Search) -> Iterator[str]:
    """The files below the start, by name, a directory's own before those further down. No link to one is followed."""
    workspace, is_named = search.workspace, _name_test(search)
    waiting = [(search.start, () if search.ignored else _inherited(workspace, search.start))]
    while waiting:
        directory, rules = waiting.pop()
        try:
            entries = sorted(os.scandir(directory), key=lambda entry: entry.name)
        except OSError:
            continue
        if not search.ignored and any(entry.name == ".gitignore" for entry in entries):
            rules = (_read_rules(workspace, directory), *rules)
        is_open = workspace.contains(directory) and not workspace.holds_private(directory)
        below = []
        for entry in entries:
            is_directory = entry.is_dir(follow_symlinks=False)
            if entry.name == ".git" or not (is_directory or (is_named(entry.path) and _is_file(entry))):
                continue
            if _is_ignored(rules, entry.path + "/" * is_directory):
                continue
            if (is_open and not entry.is_symlink()) or _may_read(workspace, entry.path):
                if is_directory:
                    below.append((entry.path, rules))
                else:
                    yield entry.path
        waiting += reversed(below)


def _is_file(entry: os.DirEntry[str]) -> bool:
    """Only a link costs a system call."""
    return os.path.isfile(entry) if entry.is_symlink() else entry.is_file()


def _may_read(workspace: Workspace, path: str) -> bool:
    try:
        return bool(workspace.resolve(path, write=False))
    except OutOfReach:
        return False


def _name_test(search: Search) -> Callable[[str], object]:
    globs = [search.names or "*"]
    while split := next(filter(None, map(_BRACES.search, globs)), None):
        globs.remove(glob := split.string)
        globs += [glob[: split.start()] + choice + glob[split.end() :] for choice in split[1].split(",")]
        if len(globs) > _MAX_ALTERNATIVES:
            raise ValueError(f"its braces give more than {_MAX_ALTERNATIVES} alternatives")
    home = search.workspace.user_home
    patterns = [path_glob(glob if "/" in glob else f"**/{glob}", search.start, home) for glob in globs]
    return compile_regex("|".join(pattern.pattern for pattern in patterns)).fullmatch


def _inherited(workspace: Workspace, start: str) -> tuple[Rules, ...]:
    """The rules of the directories above, nearest first. They are waived for a start that they exclude."""
    rules, directory = [], start
    while directory != workspace.root and within(directory, workspace.root):
        directory = os.path.dirname(directory)
        rules.append(_read_rules(workspace, directory))
    return () if _is_ignored(tuple(rules), f"{start}/") else tuple(rules)


def _read_rules(workspace: Workspace, directory: str) -> Rules:
    from pathspec import GitIgnoreSpec
    from pathspec.patterns.gitignore.spec import GitIgnoreSpecPattern

    patterns, prefix = list[tuple[str, GitIgnoreSpecPattern]](), os.path.join(directory, "")
    with (
        suppress(OSError, OutOfReach),
        regular_file(workspace.resolve(f"{prefix}.gitignore", write=False)) as file,
    ):
        for line in file.read(_CHUNK_BYTES).decode("utf-8-sig", errors="replace").splitlines():
            with suppress(ValueError, re.error):  # git passes over a line that it cannot read
                literal = max(_NOT_LITERAL.split(line), key=len)
                patterns += [(literal, pattern) for pattern in GitIgnoreSpec.from_lines([line]).patterns]
    spec_of = lru_cache(lambda chosen: GitIgnoreSpec([patterns[index][1] for index in chosen]))
    literals = [*enumerate(literal for literal, _ in patterns)]

    def judge(path: str) -> bool | None:
        """Trying a pattern is slow, so it is tried only on a path that holds its literal text."""
        path = path.removeprefix(prefix)
        chosen = tuple([index for index, literal in literals if literal in path])
        return spec_of(chosen).check_file(path).include if chosen else None

    return judge


def _is_ignored(rules: tuple[Rules, ...], path: str) -> bool:
    return next((verdict for judge in rules if (verdict := judge(path)) is not None), False)
