import pytest

from leviath.safe_text import first_bytes, harmless, scrub


def test_control_characters_are_spelt_out_and_ordinary_text_stays():
    assert harmless("\x1b[2J\x9b\rover\u202e") == r"\x1b[2J\x9b\rover\u202e"
    assert harmless("é\t日本\r\nnext") == "é\t日本\nnext"


@pytest.mark.parametrize(
    ("secrets", "shown"),
    [
        (["sk-one", "sk-one-more"], "[redacted] [redacted] key"),
        (["key", ""], "sk-one-more sk-one key"),
        (["sk.one"], "sk-one-more sk-one key"),
    ],
)
def test_secrets_are_hidden_whole_and_placeholders_are_not(secrets, shown):
    assert scrub("sk-one-more sk-one key", secrets) == shown


@pytest.mark.parametrize(("most", "kept"), [(0, ""), (2, "a"), (3, "aé"), (9, "aé?")])
def test_a_cut_splits_no_character(most, kept):
    assert first_bytes("aé\udc80", most) == kept
