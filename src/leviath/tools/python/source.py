"""The tools in a Python file, read from its syntax tree so that none of it is executed."""

import ast
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal, NotRequired, Optional, Required, TypedDict, Union

from msgspec import NODEFAULT, UNSET, Meta

from leviath.errors import LeviathError
from leviath.scripts.annotations import ScriptTool
from leviath.tomlfile import read_script
from leviath.tools.python.signature import Parameter, describe, unusable

MAX_TYPE_PARTS = 10_000  # a few lines of aliases can spell a type of any size

_Function = ast.FunctionDef | ast.AsyncFunctionDef

# Only types whose values are plain JSON, as the process that calls the function converts nothing.
_TYPES: dict[str, Any] = {
    **{kind.__name__: kind for kind in (str, int, float, bool, list, dict)},
    **dict.fromkeys(("List", "Sequence"), list),
    **dict.fromkeys(("Dict", "Mapping"), dict),
    "Any": Any,
    "Optional": Optional,
    "Union": Union,
    "Required": Required,
    "NotRequired": NotRequired,
}
_SUPPORTED = "str, int, float, bool, None, list, dict, Literal, Annotated, a union, or a TypedDict of this file"


def read_tools(path: Path) -> list[ScriptTool]:
    """Raises `LeviathError` if the file, or any tool in it, is broken."""
    source = read_script(path)
    if "leviath" not in source:
        return []
    try:
        module = ast.parse(source, path.name)
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        raise LeviathError(f"it is not valid Python: {error}") from None
    marks, types, tools = set(_marks(module)), _Types(module), []
    for function in module.body:
        if isinstance(function, _Function) and any(_dotted(mark) in marks for mark in function.decorator_list):
            try:
                parameters = list(_parameters(function, types))
            except (TypeError, ValueError, IndexError, SyntaxError, RecursionError, MemoryError) as error:
                raise unusable(function.name, str(error)) from None
            spec, _ = describe(function.name, ast.get_docstring(function), parameters)
            tools.append(ScriptTool(spec.name, spec.description, spec.schema, source, path, frozenset(), (), (), ()))
    return tools


def _marks(module: ast.Module) -> Iterator[str]:
    """The ways in which this file can spell the decorator."""
    for node in module.body:
        match node:
            case ast.Import():
                yield from (f"{each.asname or each.name}.tool" for each in node.names if each.name == "leviath")
            case ast.ImportFrom("leviath"):
                yield from (each.asname or each.name for each in node.names if each.name == "tool")


def _dotted(node: ast.expr) -> str:
    match node:
        case ast.Name(name):
            return name
        case ast.Attribute(ast.Name(module), name):
            return f"{module}.{name}"
    return ""


def _last_name(node: ast.expr) -> str:
    return _dotted(node).rpartition(".")[2]


class _Types:
    """Builds the type that an annotation spells, from a fixed set of parts."""

    def __init__(self, module: ast.Module) -> None:
        self._known, self._parts_left = dict(_TYPES), MAX_TYPE_PARTS
        self._defined: dict[str, ast.expr | ast.ClassDef] = {}
        for node in module.body:
            match node:
                case ast.ClassDef(name, [base]) if _last_name(base) == "TypedDict":
                    self._defined[name] = node
                case ast.Assign([ast.Name(name)], value):
                    self._defined[name] = value

    def of(self, node: ast.expr | ast.ClassDef) -> Any:
        self._parts_left -= 1
        if self._parts_left < 0:
            raise ValueError(f"the types of this file's tools have more than {MAX_TYPE_PARTS} parts")
        match node:
            case ast.Constant(None):
                return type(None)
            case ast.Constant(str(text)):
                return self.of(ast.parse(text, mode="eval").body)
            case ast.BinOp(left, ast.BitOr(), right):
                return _TYPES["Union"][self.of(left), self.of(right)]
            case ast.Subscript(origin, inside):
                return self._subscripted(origin, inside.elts if isinstance(inside, ast.Tuple) else [inside])
            case ast.ClassDef(name, keywords=options, body=body):
                fields = {_dotted(f.target): self.of(f.annotation) for f in body if isinstance(f, ast.AnnAssign)}
                return TypedDict(name, fields, total=_literals(options).get("total", True))  # type: ignore[operator]
        name = _last_name(node)
        if isinstance(self._defined.get(name), ast.expr):
            return self.of(self._defined[name])
        if name in self._defined:
            self._known[name] = self.of(self._defined.pop(name))
        if name not in self._known:
            raise TypeError(f"the type {ast.unparse(node)} is not supported in a file: use {_SUPPORTED}")
        return self._known[name]

    def _subscripted(self, origin: ast.expr, items: list[ast.expr]) -> Any:
        if _last_name(origin) == "Literal":
            return Literal[tuple(map(ast.literal_eval, items))]
        if _last_name(origin) == "Annotated":
            return Annotated[self.of(items[0]), *map(_metadata, items[1:])]
        arguments = tuple(map(self.of, items))
        return self.of(origin)[arguments if len(arguments) > 1 else arguments[0]]


def _metadata(node: ast.expr) -> Meta:
    match node:
        case ast.Constant(str(text)):
            return Meta(description=text)
        case ast.Call(function, keywords=options) if _last_name(function) == "Meta":
            return Meta(**_literals(options))
    return Meta()


def _literals(options: list[ast.keyword]) -> dict[str, Any]:
    return {str(option.arg): ast.literal_eval(option.value) for option in options}


def _parameters(function: _Function, types: _Types) -> Iterator[Parameter]:
    declared = function.args
    if declared.posonlyargs or declared.vararg or declared.kwarg:
        raise TypeError("every parameter must be one that can be passed by name")
    defaults = [None] * (len(declared.args) - len(declared.defaults)) + [*declared.defaults, *declared.kw_defaults]
    for parameter, default in zip(declared.args + declared.kwonlyargs, defaults, strict=True):
        yield parameter.arg, types.of(parameter.annotation) if parameter.annotation else NODEFAULT, _default(default)


def _default(node: ast.expr | None) -> Any:
    """A default that has to be computed still makes its parameter optional."""
    if node is None:
        return NODEFAULT
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str | int | float) else UNSET
