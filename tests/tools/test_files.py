import asyncio
import fcntl
import os

import pytest
from support.guarded import Guarded, put

from leviath.tools.reading import MAX_READ_BYTES, current_text


@pytest.fixture
def it(tmp_path):
    return Guarded(tmp_path)


@pytest.mark.parametrize(
    ("window", "text"),
    [
        ({}, "1\r\n2\n3"),
        ({"offset": 2}, "2\n3"),
        ({"offset": 0, "limit": 9}, "1\r\n2\n3"),
        ({"offset": 2, "limit": 1}, "2\n[truncated] For the rest use read_file with offset=3."),
        ({"offset": 4}, "[error] a: offset 4 is past the end of the file"),
    ],
)
async def test_read_file_gives_the_lines_asked_for(it, window, text):
    put(it.work / "a", "1\r\n2\n3")
    assert await it.text("read_file", path="a", **window) == text


async def test_a_long_file_is_cut_between_characters_and_can_be_read_on(it):
    put(it.work / "a", "".join(f"{n:06}{'☃' * 10}\n" for n in range(1, 10_001)))
    text, notice = (await it.text("read_file", path="a")).rsplit("\n", 1)
    assert MAX_READ_BYTES - 4 < len(text.encode()) <= MAX_READ_BYTES and notice.startswith("[truncated]")
    offset = int(notice.rstrip(".").rpartition("=")[2])
    rest = await it.text("read_file", path="a", offset=offset)
    assert rest.startswith(text.rpartition("\n")[2]) and rest.endswith(f"010000{'☃' * 10}\n")


@pytest.mark.parametrize(
    ("path", "says"),
    [
        ("none", "No such file"),
        ("binary", "not UTF-8"),
        ("pipe", "not a regular"),
        ("sub", "x (1B)"),
        ("..", "outside"),
    ],
)
async def test_what_cannot_be_read_is_an_error(it, path, says):
    put(it.work / "binary", b"\xff\xfe")
    put(it.work / "sub/x", "x")
    os.mkfifo(it.work / "pipe")
    text = await it.text("read_file", path=path)
    assert text.startswith("[error]") and says in text
    assert await current_text(it.guard.workspace, path) is None


async def test_read_files_shares_one_cap(it):
    put(it.work / "a", "a")
    put(it.work / "big", "b\n" * MAX_READ_BYTES)
    text = await it.text("read_files", paths=["a", "none", "big", "big"])
    assert text.startswith("### [a]\na\n\n### [none]\n[error]") and text.count("[truncated]") == 2
    assert len(text) < MAX_READ_BYTES + 500


async def test_list_dir(it):
    assert "empty" in await it.text("list_dir")
    for name in ("b", ".a", "c/d"):
        put(it.work / name, "é")
    assert await it.text("list_dir") == ".a (2B)\nb (2B)\nc/"


@pytest.mark.skipif(os.uname().sysname != "Linux", reason="other systems refuse such a name")
async def test_a_name_that_is_not_utf8_is_still_text(it):
    put(it.work / "a\udcff")
    assert await it.text("list_dir") == "a? (0B)"


async def test_write_file_creates_appends_and_keeps_the_mode(it):
    outcome = await it.run("write_file", path="./x/a", content="é", append=True)
    assert (outcome.modified, outcome.written) == (("x/a",), 2)
    (it.work / "x/a").chmod(0o751)
    (it.work / "link").symlink_to("x/a")
    await it.run("write_file", path="link", content="\r\n", append=True)
    assert (it.work / "x/a").read_bytes() == "é\r\n".encode() and (it.work / "x/a").stat().st_mode & 0o777 == 0o751
    assert os.listdir(it.work / "x") == ["a"] and (it.work / "link").is_symlink()


async def test_a_reader_never_sees_half_a_write(it):
    with put(it.work / "a", "old").open() as reader:
        await it.run("write_file", path="a", content="new")
        assert reader.read() == "old"


@pytest.mark.parametrize("path", [".", "a/b", "pipe", "../b"])
async def test_what_cannot_be_written_is_an_error(it, path):
    put(it.work / "a")
    os.mkfifo(it.work / "pipe")
    outcome = await it.run("write_file", path=path, content="x")
    assert outcome.text.startswith("[error]") and not outcome.modified
    assert sorted(os.listdir(it.work)) == ["a", "pipe"]


@pytest.mark.parametrize(
    ("before", "old", "new", "after"),
    [
        ("a.*b", ".*", r"\1", r"a\1b"),
        ("\ufeffa\n", "a", "", "\ufeff\n"),
        ("a\r\nb\r\nc\r\n", "a\nb", "x\ny", "x\r\ny\r\nc\r\n"),
        ("a\r\nb\r\n", "a", "x\ny", "x\r\ny\r\nb\r\n"),
        ("a\r\nb\r\n", "a\r\nb", "x\r\ny", "x\r\ny\r\n"),
        ("a\nb\r\n", "a\nb", "x\ny", "x\ny\r\n"),
    ],
)
async def test_edit_file(it, before, old, new, after):
    put(it.work / "a", before)
    assert (await it.run("edit_file", path="a", old_str=old, new_str=new)).modified == ("a",)
    assert (it.work / "a").read_bytes() == after.encode()


@pytest.mark.parametrize(
    ("old", "says"),
    [
        ("x", "2 matches"),
        ("", "empty"),
        ("def f(x):\n  return x+1", "line 2:\ndef f(x):\n\treturn x + 1"),
        ("zzz", "0 ma"),
    ],
)
async def test_a_failed_edit_says_why(it, old, says):
    put(it.work / "a", "import os\ndef f(x):\n\treturn x + 1\n")
    text = await it.text("edit_file", path="a", old_str=old, new_str="y")
    assert text.startswith("[error]") and says in text


async def test_edits_of_one_file_at_once_are_all_kept(it):
    put(it.work / "a", "abcdefgh")
    await asyncio.gather(*(it.run("edit_file", path="a", old_str=c, new_str=c.upper()) for c in "abcdefgh"))
    assert (it.work / "a").read_text() == "ABCDEFGH"


async def test_an_append_keeps_what_another_process_adds_and_spares_other_links(it):
    with open(it.work / "log", "ab", buffering=0) as other:
        await it.text("write_file", path="log", content="a", append=True)
        other.write(b"b")
    os.link(it.work / "log", it.work / "twin")
    await it.text("write_file", path="log", content="c", append=True)
    assert ((it.work / "log").read_text(), (it.work / "twin").read_text()) == ("abc", "ab")


async def test_a_file_that_another_program_keeps_locked_is_still_written(it):
    with put(it.work / "a", "old").open() as first, put(it.work / "b", "old").open() as second:
        fcntl.flock(first, fcntl.LOCK_EX)
        fcntl.flock(second, fcntl.LOCK_EX)
        edit = it.run("edit_file", path="a", old_str="old", new_str="new")
        await asyncio.gather(edit, it.run("write_file", path="b", content="er", append=True))
    assert ((it.work / "a").read_text(), (it.work / "b").read_text()) == ("new", "older")
