import runpy
import subprocess
import sys
from pathlib import Path

import leviath

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "examples" / "python-api"
TYPED = """
from dataclasses import dataclass
from typing import assert_type
import leviath

@dataclass
class City:
    name: str

async def main() -> None:
    agent = leviath.Agent("a", output_type=City)
    assert_type(agent.run("task").output, City)
    assert_type(leviath.Agent(instructions="Be brief.").run("task").output, str)
    assert_type((await leviath.run_async("a", "task", output_type=list[City])).output, list[City])
    with agent.stream("task") as stream:
        assert_type(stream.result(), leviath.RunResult[City])
    agent.run("task", modle="x")  # type: ignore[call-arg]
"""


def test_the_example_passes_its_own_test(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLE)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    runpy.run_path(str(EXAMPLE / "test_triage.py"))["test_a_late_order_goes_to_shipping"]()
    assert sys.modules.pop("triage")


def test_type_checkers_see_the_output_type(tmp_path):
    (program := tmp_path / "typed.py").write_text(TYPED)
    # With the project's own settings, so that their cache serves.
    done = subprocess.run([sys.executable, "-m", "mypy", program], capture_output=True, text=True, cwd=ROOT)
    assert done.returncode == 0, done.stdout


def test_every_name_is_there_and_none_is_imported_until_used():
    assert all(getattr(leviath, name) for name in leviath.__all__)
    code = "import sys; before = set(sys.modules); import leviath; print(set(sys.modules) - before)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "{'leviath'}\n"
