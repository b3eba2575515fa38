import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from leviath.blueprint import bundle
from leviath.blueprint.load import load
from leviath.blueprint.locate import BUNDLED, installed, locate
from leviath.cluster import kits
from leviath.errors import LeviathError

PLAIN = '[agent]\nname = "a"\n'
TOOLS = PLAIN + '[stages.main]\navailable_tools = ["@scripts"]\n'
SPAWNS = PLAIN + '[stages.main]\navailable_tools = ["spawn_agent"]\n'
PYTHON_TOOL = 'from leviath import tool\n@tool\ndef hi() -> str:\n    """Greets."""\n    return "hi"\n'
REPOSITORY = {
    **dict.fromkeys([".env", ".git/HEAD", "src/private.py", "notes/a.md", "notes/.b.md", "notes/c.pem", "s.rhai"], ""),
    **dict.fromkeys(["server.py", "helper.py", "mcp/main.js", "mcp/lib/x.js", "tools/t.rhai", "tools/build.sh"], ""),
}


def seeded(seed):
    return PLAIN + f'[context.regions.r]\nkind = "pinned"\nmax_tokens = 100\nseed = {seed}\n'


def serving(word):
    return PLAIN + f'[[mcp_servers]]\nname = "s"\ncommand = "run"\nargs = ["{word}"]\n'


def fanning(agent):
    return PLAIN + f'[stages.main]\nmode = "fan_out"\nworker_agent = "{agent}"\n'


def write(directory, blueprint, files=None):
    for name, text in {"agent.leviath": blueprint, **(files or {})}.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(text)
    return directory / "agent.leviath"


@pytest.fixture
def send(tmp_path):
    """Packs and unpacks, and gives the place at which the blueprint's directory arrived."""

    def send(path, search=()):
        kits.unpack(kits.pack(path, search), tmp_path / "kit")
        return tmp_path / "kit" / path.parent.relative_to("/")

    return send


def files_in(directory):
    return {str(path.relative_to(directory)) for path in directory.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("blueprint", "more", "expected"),
    [
        (PLAIN, {}, ""),
        (PLAIN + '[agent.output]\nvalidator = "s.rhai"\n', {}, "s.rhai"),
        (PLAIN + '[[dependencies]]\nname = "d"\nkind = "script"\ncheck = "s.rhai"\n', {}, "s.rhai"),
        (
            seeded('{ files = ["blueprint:notes/a.md", "s.rhai", "blueprint:gone", "blueprint:../x"] }'),
            {},
            "notes/a.md",
        ),
        (seeded('{ glob = "blueprint:notes/*" }'), {}, "notes/a.md"),
        (seeded('{ rhai = "blueprint:s.rhai" }'), {}, "s.rhai"),
        (serving("./server.py"), {}, "server.py helper.py"),
        (serving("./mcp/main.js"), {}, "mcp/main.js mcp/lib/x.js"),
        (TOOLS, {"tools/release.py": ""}, "tools/t.rhai"),
        (TOOLS, {"tools/hi.py": PYTHON_TOOL, "tools/.env": ""}, "tools/t.rhai tools/hi.py tools/build.sh"),
    ],
)
def test_only_what_the_run_reads_travels(tmp_path, send, blueprint, more, expected):
    assert files_in(send(write(tmp_path / "a", blueprint, REPOSITORY | more))) == {"agent.leviath", *expected.split()}


def test_workers_are_found_as_at_home(tmp_path, send):
    search = [tmp_path / "absent", tmp_path / ".leviath" / "agents"]
    write(tmp_path / "worker", fanning("../a"))
    write(search[1] / "helper", seeded('{ files = ["blueprint:n.md"] }'), {"n.md": ""})
    write(search[1] / "broken", "[")
    there = send(write(tmp_path / "a", fanning("../worker")), search)
    search = kits.search_of(tmp_path / "kit")
    assert load(locate("../worker", cwd=there, search=search))
    assert [files_in(path.parent) for path in installed(search)] == [{"agent.leviath", "n.md"}]


def test_installed_agents_stay_when_none_can_be_started(tmp_path, send):
    write(tmp_path / "agents" / "helper", PLAIN)
    send(write(tmp_path / "a", PLAIN), [tmp_path / "agents"])
    assert installed(kits.search_of(tmp_path / "kit")) == []


def test_a_bundled_agent_travels_only_as_the_main_one(tmp_path, send):
    there = send(BUNDLED / "wide-researcher" / "agent.leviath")
    assert "tools/web_search.rhai" in files_in(there)
    assert os.listdir(there.parent) == ["wide-researcher"]


@pytest.mark.parametrize(
    ("blueprint", "complaint"),
    [
        ("[", "cannot load"),
        (fanning("../broken"), "cannot load .*broken"),
        (seeded('{ files = ["blueprint:.env"] }'), "hidden"),
        (seeded('{ files = ["blueprint:to-secret"] }'), "hidden"),
        (seeded('{ files = ["blueprint:out/agent.leviath"] }'), "leads outside"),
        (seeded('{ files = ["blueprint:big"] }'), "at most 2,000 files and 32 MiB.*big"),
    ],
)
def test_refusals(tmp_path, blueprint, complaint):
    path = write(tmp_path / "a", blueprint, {".env": "", "big": ""})
    (path.parent / "out").symlink_to(write(tmp_path / "broken", "[").parent)
    (path.parent / "to-secret").symlink_to(".env")
    os.truncate(path.parent / "big", kits.MAX_BYTES)
    with pytest.raises(LeviathError, match=complaint):
        kits.pack(path, [])


@pytest.mark.parametrize("changed", ["a/n/a.md", "a/n/new.md", "agents/new/agent.leviath"])
def test_a_kit_changes_with_its_files_and_only_then(tmp_path, changed):
    blueprint = seeded('{ glob = "blueprint:n/*" }') + SPAWNS.removeprefix(PLAIN)
    path, search = write(tmp_path / "a", blueprint, {"n/a.md": ""}), [tmp_path / "agents"]
    kit = kits.pack(path, search)
    assert kits.pack(path, search) is kit
    os.utime(path, (1, 1))
    assert kits.pack(path, search) == kit
    write(tmp_path, "", {changed: PLAIN})
    assert kits.pack(path, search) != kit


def test_many_may_unpack_at_once_and_modes_are_private(tmp_path):
    path = write(tmp_path / "a", serving("./run"), {"run": ""})
    (path.parent / "run").chmod(0o755)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(kits.unpack, [kits.pack(path, [])] * 4, [tmp_path / "kits" / "k"] * 4))
    there = tmp_path / "kits" / "k" / path.parent.relative_to("/")
    assert [(there / name).stat().st_mode & 0o777 for name in (".", "run", "agent.leviath")] == [0o700, 0o700, 0o600]
    assert os.listdir(tmp_path / "kits") == ["k"]


def test_an_entry_that_escapes_leaves_nothing(tmp_path):
    with pytest.raises(LeviathError, match="outside"):
        kits.unpack(bundle.archived([(Path("ok"), b"", 0), (Path("../../x"), b"", 0)]), tmp_path / "kits" / "k")
    assert os.listdir(tmp_path / "kits") == []
