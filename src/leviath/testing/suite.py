"""All the tests of one blueprint: finding them, running them, and reporting them as JUnit XML."""

from __future__ import annotations

import os
import re
import time
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from msgspec import Struct

from leviath.blueprint.load import Loaded
from leviath.errors import LeviathError
from leviath.paths import Home
from leviath.scripts.script import Kind, Script, evaluate, on_thread
from leviath.testing import cases, expectations, whole_run
from leviath.testing.first_call import first_reply
from leviath.tomlfile import read_script

_TEST_SCRIPT = Kind(operations=1_000_000)
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


class Verdict(Struct, frozen=True):
    file: str
    name: str
    problems: tuple[str, ...]  # none: it passed
    secs: float


class Suite(Struct, frozen=True):
    loaded: Loaded
    home: Home
    environ: Mapping[str, str]
    agents: Sequence[Path]  # where sub-agents are looked for
    dry_run: bool = False
    allows_commands: bool = False

    async def run(self, only: str, warn: Callable[[str], object]) -> AsyncIterator[Verdict]:
        """The tests whose names hold `only`. A file that cannot be read stops them all before any has run."""
        files = [path for path in sorted((self.loaded.directory / "tests").glob("*")) if os.path.isfile(path)]
        tests: list[tuple[Path, str, cases.Case | None]] = []
        for path in (path for path in files if path.suffix.lower() == ".toml"):
            tests += [(path, case.name, case) for case in cases.read(path, warn)]
        tests += [(path, path.name, None) for path in files if path.suffix.lower() == ".rhai"]
        for path, name, case in tests:
            if only in name:
                began = time.monotonic()
                try:
                    problems = await (self.problems(case) if case else _script_problems(path))
                except LeviathError as error:
                    problems = [str(error)]
                yield Verdict(path.name, name, tuple(problems), time.monotonic() - began)

    async def problems(self, case: cases.Case) -> list[str]:
        path = self.loaded.path
        if flaw := case.flaw or (case.gap if self.dry_run else None):
            return [flaw]
        if self.dry_run:
            return []
        if case.reply:
            return await whole_run.problems(case, path, self.agents, self.allows_commands)
        reply = await first_reply(case, path, self.home, self.environ, self.allows_commands)
        return list(expectations.of_reply(case, reply))


async def _script_problems(path: Path) -> list[str]:
    script = Script(path.name, read_script(path))
    result = await on_thread(lambda stop: evaluate(script, _TEST_SCRIPT, cancelled=stop))
    return ["it came to false"] if result is False else []


def junit(name: str, verdicts: Sequence[Verdict]) -> str:
    failures = sum(bool(verdict.problems) for verdict in verdicts)
    totals = {"tests": str(len(verdicts)), "failures": str(failures), "time": f"{sum(v.secs for v in verdicts):.3f}"}
    root = Element("testsuites", totals)
    suite = SubElement(root, "testsuite", totals, name=name)
    for verdict in verdicts:
        case = SubElement(suite, "testcase", classname=verdict.file, name=verdict.name, time=f"{verdict.secs:.3f}")
        if verdict.problems:
            SubElement(case, "failure", message=verdict.problems[0]).text = "\n".join(verdict.problems)
    indent(root)
    return '<?xml version="1.0" encoding="utf-8"?>\n' + _NOT_XML.sub("?", tostring(root, "unicode")) + "\n"
