"""A schema whose references multiply is never compiled."""

import pytest

from leviath.errors import LeviathError
from leviath.runs.output_spec import compiled, schema_problem
from leviath.tools.arguments import validator

SPELLINGS = [
    ("#/$defs/d{}", lambda n: {}),
    ("#/%24defs/d{}", lambda n: {}),
    ("#a{}", lambda n: {"$anchor": f"a{n}"}),
    ("urn:part:{}", lambda n: {"$id": f"urn:part:{n}"}),
]


def branching(levels, reference, naming):
    parts = {f"d{n}": {"allOf": [{"$ref": reference.format(n + 1)}] * 2} | naming(n) for n in range(levels)}
    return {"$ref": reference.format(0), "$defs": parts | {f"d{levels}": {"type": "object"} | naming(levels)}}


@pytest.mark.parametrize(("reference", "naming"), SPELLINGS)
def test_references_that_branch_at_every_level_are_refused(reference, naming):
    assert not compiled(branching(8, reference, naming)).is_valid(1)
    assert validator(branching(40, reference, naming)) is None
    with pytest.raises(LeviathError, match="over 100,000"):
        compiled(branching(40, reference, naming))


def test_a_schema_may_refer_to_itself():
    tree = {"type": "object", "properties": {"left": {"$ref": "#"}, "right": {"$ref": "#"}}}
    assert schema_problem(tree, '{"right": {}, "left":' * 60 + "{}" + "}" * 60) is None
    assert "/left/right" in schema_problem(tree, '{"left": {"right": 1}}')


@pytest.mark.parametrize(
    ("branch", "said"), [({"items": {"$ref": "#"}}, "over 1,000,000 steps"), ({"$ref": "#"}, "in a circle")]
)
def test_a_schema_that_branches_into_itself_is_not_followed_for_ever(branch, said):
    assert said in schema_problem({"allOf": [branch, branch]}, "[" * 40 + "]" * 40)
