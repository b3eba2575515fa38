"""Measuring a file, choosing how it is sent, and naming one to attach."""

import pytest
from msgspec.structs import replace
from support.files import pdf, png, wav, webm

from leviath.errors import LeviathError
from leviath.mime.measure import measure
from leviath.mime.naming import attachment, mentions
from leviath.mime.parts import File
from leviath.mime.registry import Registry
from leviath.mime.rows import MimeRow, Tokens


def part(data, name="f", **rows):
    registry = Registry({"image/png": MimeRow(**rows)})
    mime_type = registry.type_of(data, name)
    return measure(File(data, name), mime_type, registry.row(mime_type))


@pytest.mark.parametrize(
    ("data", "name", "tokens", "stand_in"),
    [
        (png(100, 16), "f", 3, "[image/png 100x16, 78 B] f"),
        (png(2000, 1000), "f", 1600, "[image/png 2000x1000, "),
        (png()[:9], "f", 1600, "[image/png, 9 B] f"),
        (wav(1.5), "f", 48, "[audio/wav 1.5s, 12 KB] f"),
        (b"\xff" * 65, "f.mp3", 3, "[audio/mpeg, 65 B] f.mp3"),
        (webm(2.5), "f.webm", 2, "[video/webm 2.5s, "),
        (webm(2.5)[:30], "f.webm", 1, "[video/webm, "),
        (pdf(3), "f", 6000, "[application/pdf 3 pages, "),
        (b"%PDF" + bytes(70_000), "f", 4000, "[application/pdf, 68 KB] f"),
        (b"\xff" * 100, "f", 34, "[application/octet-stream, 100 B] f"),
        (b"a" * 2**21, "f", 2**19, "[text/plain, 2.0 MB] f"),
    ],
    ids=range(11),
)
def test_a_file_is_measured_or_else_estimated(data, name, tokens, stand_in):
    found = part(data, name)
    assert found.tokens == tokens and found.stand_in.startswith(stand_in.replace("78 B", f"{len(data)} B"))


def test_a_row_sets_the_cost_and_the_stand_in():
    found = part(png(3, 2), "{type}", tokens=Tokens(fixed=7), stand_in="{name} {dims}{pages} {other}")
    assert (found.tokens, found.stand_in) == (7, "{type} 3x2 {other}")


@pytest.mark.parametrize(
    ("name", "deliver", "takes", "as_text", "how"),
    [
        ("a.png", None, ["image/*"], [], "native"),
        ("a.png", None, ["text/*"], [], "stand_in"),
        ("a.png", None, ["image/*"], ["image/png"], "text"),
        ("a.png", "stand_in", ["image/*"], ["image/png"], "stand_in"),
        ("a.png", "native", [], [], "native"),
        ("a.obj", None, ["model/*"], [], "native"),
        ("a.obj", None, [], [], "text"),
        ("a.svg", None, ["image/*"], [], "text"),
    ],
)
def test_the_delivery_rules(name, deliver, takes, as_text, how):
    assert replace(part(b"words", name), deliver=deliver).delivery(takes, as_text) == how


@pytest.mark.parametrize(
    ("written", "name", "fields"),
    [
        ("a.png", "a.png", {}),
        ("a.png:text:notes:image/gif", "a.png", {"deliver": "text", "region": "notes", "mime_type": "image/gif"}),
        ("at 10:30:notes", "at 10:30", {"region": "notes"}),
    ],
)
def test_suffixes_come_in_any_order(tmp_path, written, name, fields):
    (tmp_path / name).touch()
    assert attachment(written, str(tmp_path)) == {"path": str(tmp_path / name), **fields}


@pytest.mark.parametrize("written", ["b.png", ".", "a.png:one:two", "a.png:"])
def test_a_bad_attachment_is_refused_by_name(tmp_path, written):
    (tmp_path / "a.png").touch()
    with pytest.raises(LeviathError, match=f"cannot attach {written}"):
        attachment(written, str(tmp_path))


def test_only_a_word_that_names_a_file_attaches_it(tmp_path):
    for name in "abc":
        (tmp_path / name).touch()
    warnings = []
    found = mentions(r"See @a, @b:image/png. Not x@c or \@c or @sam or @lost.png", str(tmp_path), warnings.append)
    assert found == [{"path": str(tmp_path / "a")}, {"path": str(tmp_path / "b"), "mime_type": "image/png"}]
    assert len(warnings) == 1 and "@lost.png" in warnings[0]
