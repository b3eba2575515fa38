"""How large a JSON Schema is with its references written out. Checking a value may visit all of that."""

from collections.abc import Iterator
from itertools import product, repeat
from typing import Any
from urllib.parse import unquote

MAX_PARTS = 100_000
MAX_STEPS = 1_000_000
_REFERENCES = ("$ref", "$dynamicRef", "$recursiveRef")
_ANCHORS = ("$anchor", "$dynamicAnchor")
# The keywords that hold schemas: for the same value, for the same value by name, and for any of its members.
_SAME = ("allOf", "anyOf", "oneOf", "not", "if", "then", "else")
_SAME_BY_NAME = ("dependentSchemas", "dependencies")
_MEMBERS: dict[type, tuple[str, ...]] = {
    dict: ("additionalProperties", "unevaluatedProperties"),
    list: ("additionalItems", "unevaluatedItems", "contains"),
}


def check_size(schema: dict[str, Any]) -> None:
    """Raises `ValueError` past the limit. Each part is measured once, however many references lead to it."""
    try:
        _Measure(schema).size(schema)
    except RecursionError:
        raise ValueError("with its references written out it is nested too deeply") from None


def check_work(schema: dict[str, Any], value: object) -> None:
    """The same for a schema that refers to itself, which is written out as deep as the value goes."""
    try:
        (measure := _Measure(schema)).size(schema)
        if measure.is_recursive:
            measure.steps(schema, value)
    except RecursionError:
        raise ValueError("the value is nested too deeply, or the schema's references go round in a circle") from None


def _held(part: dict[str, Any], keywords: tuple[str, ...]) -> list[Any]:
    found = [part[key] for key in keywords if key in part]
    return [it for held in found for it in (held if isinstance(held, list) else [held])]


def _named(part: dict[str, Any], keyword: str) -> dict[str, Any]:
    return found if isinstance(found := part.get(keyword), dict) else {}


def _inside(part: Any) -> Iterator[Any]:
    return (it for it in (part.values() if isinstance(part, dict) else part) if isinstance(it, dict | list))


def _split(address: str) -> tuple[str, str]:
    """A document's name, which is the last step of its address, and the fragment."""
    document, _, fragment = unquote(address).partition("#")
    return document.rpartition("/")[2], fragment


class _Measure:
    def __init__(self, schema: dict[str, Any]) -> None:
        self.sizes: dict[int, int] = {}  # 0 while a part is being measured
        self.is_recursive = False
        self.counted: dict[tuple[int, int], int] = {}  # steps, by part and value
        self.documents: dict[int, str] = {}  # the name of the one that each part is in
        self.named: dict[tuple[str, str], Any] = {("", ""): schema}  # by document and anchor
        self.index(schema, "")

    def index(self, part: Any, document: str) -> None:
        if isinstance(part, dict):
            if isinstance(address := part.get("$id", part.get("id")), str):
                name, anchor = _split(address)
                document = name or document
                self.named.setdefault((document, anchor), part)
            self.named.update({(document, it): part for key in _ANCHORS if isinstance(it := part.get(key), str)})
            self.documents[id(part)] = document
        for inner in _inside(part):
            self.index(inner, document)

    def target(self, part: dict[str, Any], reference: str) -> Any:
        name, fragment = _split(reference)
        anchor, *steps = fragment.split("/")
        found: Any = self.named.get((name or self.documents[id(part)], anchor))
        try:
            for step in steps:
                found = found[int(step) if isinstance(found, list) else step.replace("~1", "/").replace("~0", "~")]
        except (LookupError, TypeError, ValueError):
            return None  # the compiler names it
        return found

    def targets(self, part: Any) -> list[Any]:
        references = map(part.get, _REFERENCES) if isinstance(part, dict) else ()
        return [self.target(part, it) for it in references if isinstance(it, str)]

    def size(self, part: Any) -> int:
        if id(part) not in self.sizes:
            self.sizes[id(part)], total = 0, 1
            for inner in (*_inside(part), *_inside(self.targets(part))):
                total += self.size(inner)
            if total > MAX_PARTS:
                raise ValueError(f"with its references written out it has over {MAX_PARTS:,} objects and lists")
            self.sizes[id(part)] = total
        self.is_recursive |= not self.sizes[id(part)]
        return self.sizes[id(part)]

    def steps(self, part: Any, value: object) -> int:
        """At most how many times a part is applied to a value, if no failure cuts the check short."""
        if not isinstance(part, dict):
            return 1
        if (key := (id(part), id(value))) not in self.counted:
            total = 1
            for inner, member in self.applied(part, value):
                if (total := total + self.steps(inner, member)) > MAX_STEPS:
                    raise ValueError(f"checking the value could take over {MAX_STEPS:,} steps: nest it less deeply")
            self.counted[key] = total
        return self.counted[key]

    def applied(self, part: dict[str, Any], value: object) -> Iterator[tuple[Any, object]]:
        by_name = (it for key in _SAME_BY_NAME for it in _named(part, key).values())
        yield from ((it, value) for it in (*self.targets(part), *_held(part, _SAME), *by_name))
        others = _held(part, _MEMBERS.get(type(value), ()))
        if isinstance(value, list):
            for held in (part[key] for key in ("items", "prefixItems") if key in part):
                yield from zip(held if isinstance(held, list) else repeat(held), value, strict=False)
            yield from product(others, value)
        elif isinstance(value, dict):
            properties, patterns = _named(part, "properties"), _named(part, "patternProperties").values()
            for name, member in value.items():
                own = [properties[name]] if name in properties else others
                yield from ((it, member) for it in (*own, *patterns))
