"""Finding an agent by name or path."""

import pytest

from leviath.blueprint.locate import installed, locate
from leviath.errors import LeviathError

AGENTS = ["work", "work/near", "home/near", "home/writer", "home/.staging", "more/writer", "more/other", "single"]


@pytest.fixture
def search(tmp_path):
    for directory in AGENTS:
        (tmp_path / directory).mkdir(parents=True)
        (tmp_path / directory / "agent.leviath").touch()
    for file in ("draft.toml", "writer"):
        (tmp_path / "work" / file).touch()
    return [tmp_path / name for name in ("home", "absent", "more", "single")]


@pytest.mark.parametrize(
    ("given", "found"),
    [
        (".", "work/agent.leviath"),
        ("near", "work/near/agent.leviath"),
        ("near/agent.leviath", "work/near/agent.leviath"),
        ("../more/writer/", "more/writer/agent.leviath"),
        ("writer", "home/writer/agent.leviath"),
        ("other", "more/other/agent.leviath"),
        ("single", "single/agent.leviath"),
        ("draft.toml", "work/draft.toml"),
    ],
)
def test_a_path_wins_over_a_name_and_the_first_directory_over_the_rest(tmp_path, search, given, found):
    assert locate(given, cwd=tmp_path / "work", search=search) == tmp_path / found


@pytest.mark.parametrize(
    ("given", "complaint"),
    [
        ("wirter", "did you mean 'writer'"),
        ("image-to-model", "not supported"),
        ("./other", "does not exist"),
        ("..", "lev create"),
        ("x" * 999, "not found"),
    ],
)
def test_an_unknown_agent_never_falls_back_to_the_one_here(tmp_path, search, given, complaint):
    with pytest.raises(LeviathError, match=complaint):
        locate(given, cwd=tmp_path / "work", search=search)


def test_installed_agents_are_listed_in_search_order(tmp_path, search):
    found = [path.parent.relative_to(tmp_path).as_posix() for path in installed(search)]
    assert found == ["home/near", "home/writer", "more/other", "more/writer", "single"]
