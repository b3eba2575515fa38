"""Source text to a syntax tree: statements, and the forms that hold them."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from leviath.rhai import syntax
from leviath.rhai.errors import Malformed
from leviath.rhai.expressions import CLOSERS, JUMPS, ExpressionParser, by_reference, refuse_repeats
from leviath.rhai.lexer import normalise, tokenise
from leviath.rhai.scopes import Scope
from leviath.rhai.syntax import Literal, Node
from leviath.tomlfile import MAX_SCRIPT_BYTES, too_big

MAX_FRAMES = 18  # how deep Python nests the blocks of one function: a loop takes one, and a `try` up to two
_ASSIGNMENTS = ("=", "+=", "-=", "*=", "/=", "%=", "**=", "<<=", ">>=", "&=", "|=", "^=")
_TYPE_ALIASES = {"int": "i64", "float": "f64"}


def parse(source: str, file: str, variables: Sequence[str] = ()) -> syntax.Module:
    """The tree of a script whose top level can see `variables`. Raises `ScriptError`."""
    source = normalise(source)
    try:
        if len(source) > MAX_SCRIPT_BYTES:
            raise Malformed(too_big(MAX_SCRIPT_BYTES), 0)
        return _Parser(tokenise(source), Scope(list(variables))).module()
    except Malformed as error:
        raise error.located(source, file) from None


def _ends_in_block(node: Node) -> bool:
    if isinstance(node, syntax.While):
        return not node.body_first
    return isinstance(node, syntax.Block | syntax.If | syntax.Switch | syntax.For | syntax.Try)


def _is_literal_of(node: Node, *types: type) -> bool:
    return isinstance(node, Literal) and type(node.value) in types


class _Parser(ExpressionParser):
    def module(self) -> syntax.Module:
        self.top = self.scope
        self.functions: dict[tuple[str, int, str | None], syntax.Function] = {}
        try:
            main = self.function(0, "", self.top, lambda: syntax.Block(0, self.statements("end")))
        except RecursionError:
            raise Malformed("nested too deeply", self.next.at) from None
        return syntax.Module(main, list(self.functions.values()), self.scope_sharers)

    @property
    def at_top_level(self) -> bool:
        return self.scope is self.top and len(self.scope.blocks) == 1

    def statements(self, closer: str) -> list[Node]:
        nodes = []
        while self.next.kind not in (closer, "end"):
            if self.accept(";"):
                continue
            if self.next.kind in ("fn", "private"):
                self.definition()
                continue
            nodes.append(self.statement())
            if not _ends_in_block(nodes[-1]) and self.next.kind not in (";", closer):
                raise self.unexpected("';'" if closer == "end" else "';' or '}'")
        return nodes

    def block(self, opener: str = "{") -> Node:
        at = self.expect(opener).at
        with self.scope.block():
            nodes = self.statements("}")
        self.expect("}")
        return syntax.Block(at, nodes)

    def definition(self) -> None:
        at = self.next.at
        if not self.at_top_level:
            raise Malformed("functions can be defined only at the top level: use a closure here", at)
        self.accept("private")
        self.expect("fn")
        first = self.expect("name", "string")
        name, this_type = first.value, None
        if first.kind == "string" or self.next.kind == ".":
            self.expect(".")
            name, this_type = self.expect("name").value, _TYPE_ALIASES.get(name, name)
        self.expect("(")
        parameters = self.parameters(")")
        key = name, len(parameters), this_type
        if key in self.functions:
            raise Malformed(f"'{name}' is already defined with {len(parameters)} parameter(s)", at)
        self.functions[key] = self.function(at, name, Scope(parameters), self.block, this_type)

    def statement(self) -> Node:
        level = self.deepen()
        kind = self.next.kind
        if kind in JUMPS:
            node = self.jump()
        elif kind in ("let", "const"):
            node = self.let()
        elif kind in ("try", "import", "export"):
            node = getattr(self, f"{kind}_")(self.unread.pop().at)
        elif not (compound := self.compound()):
            self.nesting = level  # an expression counts its own level
            node = self.assignment(self.expression())
        else:
            node = compound
        self.nesting = level
        return node

    def assignment(self, target: Node) -> Node:
        sign = self.accept(*_ASSIGNMENTS)
        if not sign:
            return target
        root, links = (target.root, target.links) if isinstance(target, syntax.Chain) else (target, [])
        if not isinstance(root, syntax.Name) or any(isinstance(link, syntax.Method) for link in links):
            raise Malformed("only a variable, or a property or index of one, can be assigned to", target.at)
        if root.variable and root.variable.constant:
            raise Malformed(f"'{root.name}' is a constant: declare it with let to change it", root.at)
        if links or sign.kind == "+=":
            by_reference(root)
        return syntax.Assign(sign.at, sign.kind[:-1], root, links, self.expression())

    def let(self) -> Node:
        keyword, _, at = self.unread.pop()
        name = self.expect("name").value
        value = self.expression() if self.accept("=") else Literal(at, None)
        constant = keyword == "const"
        return syntax.Let(at, self.scope.declare(name, constant), value, constant and self.at_top_level)

    def jump(self) -> Node:
        keyword, _, at = self.unread.pop()
        if keyword in ("break", "continue") and not self.scope.loops:
            raise Malformed(f"'{keyword}' is outside any loop", at)
        bare = keyword == "continue" or self.next.kind in CLOSERS
        return syntax.Jump(at, keyword, None if bare else self.expression())

    @contextmanager
    def frames(self, count: int) -> Iterator[None]:
        self.scope.frames += count
        if self.scope.frames > MAX_FRAMES:
            raise Malformed("loops and try blocks are nested too deeply: use a function", self.next.at)
        yield
        self.scope.frames -= count

    def try_(self, at: int) -> Node:
        with self.frames(1):
            body = self.block()
        self.expect("catch")
        with self.scope.block(), self.frames(2):
            variable = None
            if self.accept("("):
                variable = self.scope.declare(self.expect("name").value)
                self.expect(")")
            return syntax.Try(at, body, variable, self.block())

    def import_(self, at: int) -> Node:
        path = self.expression()
        if self.accept("as"):
            self.expect("name")
        return syntax.Call(at, "import", [path])

    def export_(self, at: int) -> Node:
        """Nothing can import a script, so an export only declares."""
        if not self.at_top_level:
            raise Malformed("'export' is allowed only at the top level", at)
        if self.next.kind in ("let", "const"):
            return self.let()
        self.expect("name")
        if self.accept("as"):
            self.expect("name")
        return Literal(at, None)

    def compound(self) -> Node | None:
        if self.next.kind == "{":
            return self.block()
        if not (keyword := self.accept("if", "switch", "while", "loop", "do", "for")):
            return None
        with self.frames(keyword.kind not in ("if", "switch")):
            node: Node = getattr(self, f"{keyword.kind}_")(keyword.at)
        return node

    def if_(self, at: int) -> Node:
        condition, then = self.expression(), self.block()
        if not self.accept("else"):
            return syntax.If(at, condition, then, None)
        return syntax.If(at, condition, then, self.statement() if self.next.kind == "if" else self.block())

    def loop_body(self) -> Node:
        self.scope.loops += 1
        body = self.block()
        self.scope.loops -= 1
        return body

    def while_(self, at: int) -> Node:
        return syntax.While(at, self.expression(), self.loop_body())

    def loop_(self, at: int) -> Node:
        return syntax.While(at, Literal(at, True), self.loop_body())

    def do_(self, at: int) -> Node:
        body = self.loop_body()
        keyword, condition = self.expect("while", "until"), self.expression()
        if keyword.kind == "until":
            condition = syntax.If(condition.at, condition, Literal(at, False), Literal(at, True))
        return syntax.While(at, condition, body, body_first=True)

    def for_(self, at: int) -> Node:
        if self.accept("("):
            item, _, index, _ = (self.expect(kind) for kind in ("name", ",", "name", ")"))
            names = [item, index]
            refuse_repeats(names, "variable")
        else:
            names = [self.expect("name")]
        self.expect("in")
        iterable = self.expression()
        with self.scope.block():
            return syntax.For(at, [self.scope.declare(name.value) for name in names], iterable, self.loop_body())

    def switch_(self, at: int) -> Node:
        subject = self.expression()
        self.expect("{")
        arms: list[syntax.Arm] = []
        after_range = False
        while not self.accept("}"):
            start = self.next.at
            if arms and not arms[-1].cases:
                raise Malformed("'_' must be the last case", arms[-1].at)
            cases = [] if self.accept("_") else self.cases()
            for case in cases:
                if after_range and _is_literal_of(case, int, float):
                    raise Malformed("number cases must come before range cases", case.at)
                after_range |= isinstance(case, syntax.Binary)
            guard = self.expression() if cases and self.accept("if") else None
            self.expect("=>")
            with self.scope.block():
                body = self.statement()
            if not self.accept(",") and not _ends_in_block(body) and self.next.kind != "}":
                raise self.unexpected("',' or '}'")
            arms.append(syntax.Arm(start, cases, guard, body))
        return syntax.Switch(at, subject, arms)

    def cases(self) -> list[Node]:
        cases = [self.expression(loosest=1)]  # binds tighter than the `|` between cases
        while self.accept("|"):
            cases.append(self.expression(loosest=1))
        for case in cases:
            if isinstance(case, syntax.Binary) and case.operator in ("..", "..="):
                valid = _is_literal_of(case.left, int) and _is_literal_of(case.right, int)
            else:
                valid = syntax.is_literal(case)
            if not valid:
                raise Malformed("a case must be a literal or a range of integers", case.at)
        return cases
