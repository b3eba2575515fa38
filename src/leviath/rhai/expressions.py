"""The half of the parser that reads expressions. `parser` adds statements and whatever holds them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from typing import TypeVar

from leviath.rhai import syntax
from leviath.rhai.errors import Malformed
from leviath.rhai.lexer import Token
from leviath.rhai.scopes import Scope
from leviath.rhai.syntax import Literal, Node

MAX_NESTING = 128
MAX_FUNCTIONS = 2_000  # Python's compiler takes quadratic time and memory over them
MAX_SHARED = 100_000  # each call that looks into its scope lists every variable there
JUMPS = ("return", "throw", "break", "continue")
CLOSERS = (";", "}", ")", "]", ",", "end")
_LOOSEST_FIRST = ("|| | ^", "&& &", "== !=", "in !in", "< <= > >=", "??", ".. ..=", "+ -", "* / %", "**", "<< >>")
_PRECEDENCE = {operator: level for level, operators in enumerate(_LOOSEST_FIRST) for operator in operators.split()}
_DESCRIPTIONS = {"end": "the end of the script", "name": "a name", "number": "a number", "string": "a string"}

T = TypeVar("T")


def refuse_repeats(tokens: Iterable[Token], what: str) -> None:
    seen = set()
    for token in tokens:
        if token.value in seen:
            raise Malformed(f"the {what} '{token.value}' is given twice", token.at)
        seen.add(token.value)


def by_reference(node: Node) -> None:
    if isinstance(node, syntax.Name) and node.variable:
        node.variable.by_reference = True


class ExpressionParser(ABC):
    def __init__(self, tokens: list[Token], scope: Scope) -> None:
        self.unread = tokens[::-1]
        self.scope = scope
        self.nesting = self.function_count = self.shared_count = 0
        self.scope_sharers: set[str] = set()

    @abstractmethod
    def statement(self) -> Node: ...

    @abstractmethod
    def block(self, opener: str = "{") -> Node: ...

    @abstractmethod
    def compound(self) -> Node | None:
        """The block, `if`, `switch` or loop that starts here, if one does."""

    @property
    def next(self) -> Token:
        return self.unread[-1]

    def accept(self, *kinds: str) -> Token | None:
        return self.unread.pop() if self.next.kind in kinds else None

    def expect(self, *kinds: str) -> Token:
        if self.next.kind not in kinds:
            raise self.unexpected(" or ".join(_DESCRIPTIONS.get(kind, f"'{kind}'") for kind in kinds))
        return self.unread.pop()

    def unexpected(self, wanted: str) -> Malformed:
        found = _DESCRIPTIONS.get(self.next.kind, f"'{self.next.kind}'")
        return Malformed(f"expected {wanted}, found {found}", self.next.at)

    def deepen(self) -> int:
        """Go one level down. Returns the level to restore afterwards."""
        self.nesting += 1
        if self.nesting > MAX_NESTING:
            raise Malformed(f"nested more than {MAX_NESTING} levels deep", self.next.at)
        return self.nesting - 1

    def listed(self, item: Callable[[], T], closer: str) -> list[T]:
        items = []
        while not self.accept(closer):
            items.append(item())
            if self.expect(",", closer).kind == closer:
                break
        return items

    def parameters(self, closer: str) -> list[str]:
        names = self.listed(lambda: self.expect("name"), closer)
        refuse_repeats(names, "parameter")
        return [name.value for name in names]

    def function(
        self, at: int, name: str, scope: Scope, body: Callable[[], Node], this_type: str | None = None
    ) -> syntax.Function:
        if self.function_count > MAX_FUNCTIONS:  # the top level is counted too
            raise Malformed(f"a script may define at most {MAX_FUNCTIONS:,} functions and closures", at)
        self.function_count += 1
        around, self.scope = self.scope, scope
        node = body()
        self.scope = around
        return syntax.Function(at, name, scope.this, scope.parameters, list(scope.captures.values()), node, this_type)

    def expression(self, loosest: int = 0) -> Node:
        level = self.deepen()
        left = Literal(self.next.at, 0) if self.next.kind in ("..", "..=") else self.unary()
        while _PRECEDENCE.get(self.next.kind, -1) >= loosest:
            operator, _, at = self.unread.pop()
            if operator == "??" and self.next.kind in JUMPS:
                right = self.statement()
            elif operator in ("..", "..=") and self.next.kind in (*CLOSERS, "=>"):
                right = Literal(at, 2**63 - 1)
            else:
                right = self.expression(_PRECEDENCE[operator] + (operator != "**"))
            left = syntax.Binary(at, operator, left, right)
            self.deepen()
        self.nesting = level
        return left

    def unary(self) -> Node:
        sign = self.accept("-", "+", "!")
        if not sign:
            return self.chain(self.primary())
        if sign.kind == "-" and self.next.kind == "number" and self.next.at == sign.at + 1:
            return self.chain(_number(sign.at, -self.unread.pop().value))
        level = self.deepen()
        operand = self.unary()
        self.nesting = level
        return syntax.Unary(sign.at, sign.kind, operand)

    def chain(self, root: Node) -> Node:
        level = self.nesting
        links: list[syntax.Link] = []
        while opener := self.accept(".", "?.", "[", "?["):
            self.deepen()
            optional = opener.kind.startswith("?")
            if opener.kind.endswith("["):
                links.append(syntax.Index(self.next.at, optional, self.expression()))
                self.expect("]")
                continue
            _, name, at = self.expect("name")
            if self.accept("("):
                links.append(syntax.Method(at, optional, name, self.listed(self.expression, ")")))
                by_reference(root)
            else:
                links.append(syntax.Property(at, optional, name))
        self.nesting = level
        if links and isinstance(root, syntax.Chain) and not any(link.optional for link in root.links):
            by_reference(root.root)  # parentheses do not stop `(a.b).push(1)` from changing `a`
            return syntax.Chain(root.at, root.root, root.links + links)
        return syntax.Chain(root.at, root, links) if links else root

    def primary(self) -> Node:
        if compound := self.compound():
            return compound
        kind, value, at = token = self.unread.pop()
        match kind:
            case "name":
                return self.named(value, at)
            case "this":
                return syntax.Name(at, kind, self.scope.this)
            case "number":
                return _number(at, value)
            case "string":
                return Literal(at, value)
            case "char":
                return syntax.CharLiteral(at, value)
            case "true" | "false":
                return Literal(at, kind == "true")
            case "`":
                return self.template(at)
            case "[":
                return syntax.ArrayLiteral(at, self.listed(self.expression, "]"))
            case "#{":
                entries = self.listed(self.entry, "}")
                refuse_repeats((key for key, _ in entries), "key")
                return syntax.MapLiteral(at, {key.value: item for key, item in entries})
            case "|" | "||":
                names = self.parameters("|") if kind == "|" else []
                return self.function(at, "", Scope(names, outer=self.scope), self.statement)
            case "(":
                inner = Literal(at, None) if self.next.kind == ")" else self.expression()
                self.expect(")")
                return inner
        self.unread.append(token)
        raise self.unexpected("an expression")

    def entry(self) -> tuple[Token, Node]:
        if self.accept("`"):
            key = self.expect("text")
            self.expect("`")
        else:
            key = self.expect("name", "string")
        self.expect(":")
        return key, self.expression()

    def template(self, at: int) -> Node:
        parts: list[Node] = [Literal(at, self.expect("text").value)]
        while not self.accept("`"):
            parts += self.block("${"), Literal(at, self.expect("text").value)
        return syntax.Template(at, parts) if len(parts) > 1 else parts[0]

    def named(self, name: str, at: int) -> Node:
        if self.next.kind == "::":
            return self.qualified(name, at)
        shares_scope = self.accept("!")
        if not shares_scope and self.next.kind != "(":
            return syntax.Name(at, name, self.scope.find(name))
        self.expect("(")
        arguments = self.listed(self.expression, ")")
        if arguments and isinstance(arguments[0], syntax.Name) and arguments[0].variable:
            arguments[0].variable.first_argument_of.add(name)
        if shares_scope:
            self.scope_sharers.add(name)
        visible = self.scope.share() if shares_scope or name == "is_def_var" else None
        self.shared_count += len(visible or ())
        if self.shared_count > MAX_SHARED:
            raise Malformed(f"the calls of `f!()` and `is_def_var` see over {MAX_SHARED:,} variables in all", at)
        return syntax.Call(at, name, arguments, visible)

    def qualified(self, module: str, at: int) -> Node:
        path = [module]
        while self.accept("::"):
            path.append(self.expect("name").value)
        if self.accept("("):
            return syntax.Call(at, "::".join(path), self.listed(self.expression, ")"))
        return syntax.Qualified(at, "::".join(path[:-1]), path[-1])


def _number(at: int, value: float) -> Literal:
    return Literal(at, value if -(2**63) <= value < 2**63 else float(value))
