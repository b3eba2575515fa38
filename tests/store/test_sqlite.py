"""What only the embedded store does: one process owns a whole tree, for as long as it lives."""

import subprocess
import sys
from contextlib import closing

import pytest
from support.journals import SqliteJournals, write

from leviath.errors import LeviathError
from leviath.store.database import FORMAT_VERSION
from leviath.store.owners import Owner
from leviath.store.sqlite import Sqlite


@pytest.fixture
def path(tmp_path):
    return tmp_path / "journal.db"


@pytest.fixture
async def journals(path):
    yield (journals := SqliteJournals(path))
    await journals.close()


async def test_a_tree_with_a_living_owner_cannot_be_claimed_until_that_owner_has_gone(journals):
    first, second = journals.open(), journals.open()
    write(first, "parent", b"done", finished_at=1.0)
    write(first, "child", b"working", root="parent")
    await first.sync()
    with pytest.raises(LeviathError, match="being driven by process"):
        second.claim("parent")
    await journals.close(first)
    second.claim("parent")
    second.claim("parent")
    assert [(row.owner, row.epoch) for row in second.stored.tree("parent")] == [(second.owner, 1)] * 2


async def test_a_finished_tree_can_be_claimed_from_a_living_owner(journals):
    first, second = journals.open(), journals.open()
    write(first, "a", b"done", finished_at=1.0)
    await first.sync()
    second.claim("a")
    assert second.stored.row("a").owner == second.owner


def test_an_owner_is_alive_until_its_process_is_killed(tmp_path):
    program = "import sys, pathlib, leviath.store.owners as o; print(o.Owner(pathlib.Path(sys.argv[1])).name); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with closing(Owner(tmp_path)) as me, subprocess.Popen([sys.executable, "-uc", program, tmp_path], **pipes) as other:
        name = other.stdout.readline().strip()
        assert me.is_alive(name) and me.is_alive(me.name)
        other.kill()
        other.wait()
        assert not me.is_alive(name)


def test_another_format_version_is_refused_and_left_untouched(path):
    Sqlite(path).close()
    SqliteJournals(path).execute(f"pragma user_version = {FORMAT_VERSION + 1}")
    before = path.read_bytes()
    with pytest.raises(LeviathError, match=f"has format {FORMAT_VERSION + 1}.*upgrade"):
        Sqlite(path)
    assert path.read_bytes() == before


def test_a_damaged_file_is_refused_with_a_remedy(path):
    path.write_bytes(b"not a database" * 100)
    with pytest.raises(LeviathError, match="move a damaged file aside"):
        Sqlite(path)
