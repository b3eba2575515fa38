"""Statements, control flow and functions: the whole script as one Python function."""

import ast
from collections.abc import Callable
from types import CodeType
from typing import Any

from leviath.rhai import syntax
from leviath.rhai.compiler.expressions import ExpressionCompiler, Keys, literal_value
from leviath.rhai.errors import Malformed
from leviath.rhai.natives import Library
from leviath.rhai.operators import BINARY
from leviath.rhai.runtime import FILENAME
from leviath.rhai.syntax import Node
from leviath.rhai.values import Char, Value

# Where a statement's value goes: into the variable of this name, or one of these.
Sink = str
DISCARD, RETURN = "discard", "return"

_SCRIPT = """
def script(machine):
    call, method = machine.call, machine.method
    check, made, refuel = machine.meter.check, machine.meter.made, machine.meter.refuel
    fuel = depth = 0
    FUNCTIONS
    return main
"""
_MAIN = """
def NAME(PARAMETERS):
    nonlocal fuel
    BODY
"""
_FUNCTION = """
def NAME(PARAMETERS):
    nonlocal fuel, depth
    depth += 1
    try:
        if fuel < 0 or depth > MAX_CALL_DEPTH:
            fuel = refuel(fuel, depth)
        BODY
    finally:
        depth -= 1
"""
# For a function that calls no other.
_LEAF = """
def NAME(PARAMETERS):
    nonlocal fuel
    if fuel < 0 or depth >= MAX_CALL_DEPTH:
        fuel = refuel(fuel, depth + 1)
    BODY
"""
# Python's compiler copies a function's names for each function inside it, so closures are made outside their own.
_MAKER = """
def NAME(outer, PARAMETERS):
    DEFINITION
    return closure
"""


def compile_module(module: syntax.Module, library: Library) -> tuple[CodeType, dict[str, Any]]:
    """Code that defines `script(machine)`, which returns the top level as a function; and the globals it needs."""
    compiler = _Compiler(module, library)
    try:
        return compile(compiler.script(), FILENAME, "exec"), compiler.objects
    except RecursionError:
        raise Malformed("nested too deeply", compiler.at) from None


class _Compiler(ExpressionCompiler):
    loop_sink = DISCARD  # where the value of a `break` goes
    handling: str | None = None  # the error that a bare `throw` throws again

    def script(self) -> ast.Module:
        self.makers: list[ast.stmt] = []
        with self.suite() as functions:
            for function in self.module.functions:
                key = function.name, len(function.parameters), function.this_type
                shared = ["outer"] if {function.name, "call"} & self.module.scope_sharers else []
                self.define(self.functions[key], function, shared)
                self.emit("machine.define(KEY, F)", KEY=[*map(self.constant, key)], F=self.functions[key])
            self.define("main", self.module.main, [])
        self.emit(_SCRIPT, FUNCTIONS=self.makers + functions)
        return ast.Module(self.statements, [])

    def define(self, name: str, node: syntax.Function, captured: list[str]) -> None:
        """Emit a function. What it captures is bound now, as default arguments: a `let` in a loop is new each pass."""
        handling, self.handling, self.at, calls = self.handling, None, node.at, self.calls
        with self.suite() as body:
            self.cost += 1
            for parameter in node.parameters:
                if self.is_boxed(parameter):
                    self.declare(parameter, self.expression("X", X=self.local(parameter)))
            self.run(node.body, RETURN)
        self.handling = handling
        template = _MAIN if node is self.module.main else _FUNCTION if self.calls > calls else _LEAF
        names = [*map(self.local, [node.this, *node.parameters]), *captured]
        self.emit(template, NAME=name, PARAMETERS=[self.located(ast.arg(each)) for each in names], BODY=body)
        definition = self.statements[-1]
        assert isinstance(definition, ast.FunctionDef)
        definition.args.defaults = [self.expression("X", X=each) for each in captured]

    def value_Function(self, node: syntax.Function) -> ast.expr:
        maker, captured = self.fresh("maker"), [*map(self.local, node.captures)]
        with self.suite() as definition:
            self.define("closure", node, captured)
        self.emit(_MAKER, NAME=maker, PARAMETERS=[self.located(ast.arg(it)) for it in captured], DEFINITION=definition)
        self.makers.append(self.statements.pop())
        made = self.expression("F(outer, ARGS)", F=maker, ARGS=[self.expression("X", X=it) for it in captured])
        label, arity = self.constant(f"anon${node.at}"), self.constant(len(node.parameters))
        return self.expression("FnPtr(LABEL, {ARITY: F})", LABEL=label, ARITY=arity, F=made)

    def compound(self, node: Node) -> ast.expr:
        if isinstance(node, syntax.Block) and len(node.statements) == 1:
            return self.value(node.statements[0])
        result = self.fresh()
        self.run(node, result)
        return self.expression("T", T=result)

    def run(self, node: Node | None, sink: Sink) -> None:
        """Emit `node`, and send its value to `sink`."""
        if node is None:
            self.deliver(self.constant(None), sink)
            return
        self.at = node.at
        if compile_node := getattr(self, f"run_{type(node).__name__}", None):
            compile_node(node, sink)
        else:
            self.deliver(self.value(node), sink)

    def deliver(self, value: ast.expr, sink: Sink) -> None:
        if sink == RETURN:
            self.branch("return V", V=value)
        elif sink != DISCARD:
            self.emit("T = V", T=sink, V=value)
        elif not isinstance(value, ast.Constant):
            self.emit("V", V=value)

    def body(self, node: Node | None, sink: Sink) -> list[ast.stmt]:
        with self.suite() as statements:
            self.run(node, sink)
        return statements

    def declare(self, variable: syntax.Variable, value: ast.expr) -> None:
        holder = "V" if not self.is_boxed(variable) else "(V,)" if variable.constant else "[V]"
        self.emit(f"X = {holder}", X=self.local(variable), V=value)

    def run_Block(self, node: syntax.Block, sink: Sink) -> None:
        for statement in node.statements[:-1]:
            self.run(statement, DISCARD)
        self.run(node.statements[-1] if node.statements else None, sink)

    def run_Let(self, node: syntax.Let, sink: Sink) -> None:
        self.cost += 1
        self.declare(node.variable, self.value(node.value))
        if node.is_global:
            self.emit("machine.constants[N] = V", N=self.constant(node.variable.name), V=self.variable(node.variable))
        self.run(None, sink)

    def run_Assign(self, node: syntax.Assign, sink: Sink) -> None:
        self.cost += 1
        value, variable = self.value(node.value), node.root.variable
        operator = self.constant(BINARY.get(node.operator))

        def store(box: ast.expr, keys: Keys) -> ast.expr:
            return self.expression("assign(BOX, (KEYS,), V, F)", BOX=box, KEYS=keys, V=value, F=operator)

        if node.links or node.operator:
            value = self.saved(value)
        if node.links or not variable:
            self.emit("V", V=self.follow(self.box(node.root), [], node.links, store))
        elif node.operator == "+":  # anything but a number grows in place
            target = self.variable(variable)
            added = self.operate("+", target, value)
            template = "if type(X) in NUMBERS: X = SUM\nelse: grow(BOX, V)"
            self.emit(template, X=target, SUM=added, BOX=self.box(node.root), V=value)
        else:
            target = self.variable(variable)
            self.emit("X = V", X=target, V=self.operate(node.operator, target, value) if node.operator else value)
        self.run(None, sink)

    def run_If(self, node: syntax.If, sink: Sink) -> None:
        self.cost += 1
        test = self.condition(node.condition)
        then, otherwise = self.body(node.then, sink), self.body(node.otherwise, sink)
        self.branch("if TEST: THEN\nelse: OTHERWISE", TEST=test, THEN=then, OTHERWISE=otherwise)

    def run_Switch(self, node: syntax.Switch, sink: Sink) -> None:
        """The arms follow one another, not nested, so there can be any number of them."""
        self.cost += 1
        subject, unmatched = self.saved(self.value(node.subject)), self.fresh()
        self.emit("OPEN = True", OPEN=unmatched)
        for arm in node.arms:
            cases = [self.matches(subject, literal_value(case)) for case in arm.cases]
            test = self.located(ast.BoolOp(ast.Or(), [*cases, self.constant(not cases), self.constant(False)]))
            with self.suite() as guarded:
                guard = self.condition(arm.guard) if arm.guard else self.constant(True)
                self.branch("if GUARD: OPEN = False; BODY", GUARD=guard, OPEN=unmatched, BODY=self.body(arm.body, sink))
            self.branch("if OPEN and TEST: GUARDED", OPEN=unmatched, TEST=test, GUARDED=guarded)
        self.branch("if OPEN: NOTHING", OPEN=unmatched, NOTHING=self.body(None, sink))

    def matches(self, subject: ast.expr, case: Value) -> ast.expr:
        template = "V == C and type(V) is KIND" if type(case) in (int, str, Char) else "matches(V, C)"
        return self.expression(template, V=subject, C=self.constant(case), KIND=self.constant(type(case)))

    def loop_body(self, node: Node, sink: Sink, begin: Callable[[], None] | None = None) -> list[ast.stmt]:
        around, self.loop_sink = self.loop_sink, sink
        with self.suite() as statements:
            self.cost += 1
            self.emit("if fuel < 0: fuel = refuel(fuel)")
            if begin:
                begin()
            self.run(node, DISCARD)
        self.loop_sink = around
        return statements

    def run_While(self, node: syntax.While, sink: Sink) -> None:
        started = self.fresh()

        def test() -> None:
            with self.suite() as leave:
                if not (isinstance(node.condition, syntax.Literal) and node.condition.value is True):
                    holds = self.condition(node.condition)
                    self.branch("if not HOLDS: NOTHING; break", HOLDS=holds, NOTHING=self.body(None, sink))
            self.emit("if STARTED: LEAVE\nSTARTED = True" if node.body_first else "LEAVE", STARTED=started, LEAVE=leave)

        self.branch("STARTED = False\nwhile True: BODY", STARTED=started, BODY=self.loop_body(node.body, sink, test))

    def run_For(self, node: syntax.For, sink: Sink) -> None:
        items = self.expression("iterate(V)", V=self.value(node.iterable))
        for variable in node.variables:
            self.declare(variable, self.constant(None))
        item, *index = map(self.variable, node.variables)
        header = "for (INDEX, ITEM) in enumerate(ITEMS)" if index else "for ITEM in ITEMS"
        body, nothing = self.loop_body(node.body, sink), self.body(None, sink)
        self.branch(
            header + ": BODY\nelse: NOTHING",
            ITEM=item,
            INDEX=(*index, item)[0],
            ITEMS=items,
            BODY=body,
            NOTHING=nothing,
        )

    def run_Jump(self, node: syntax.Jump, _sink: Sink) -> None:
        self.cost += 1
        if node.keyword == "return":
            self.run(node.value, RETURN)
        elif node.keyword == "break":
            self.run(node.value, self.loop_sink)
            self.branch("break")
        elif node.keyword == "continue":
            self.branch("continue")
        elif node.value is None and self.handling:
            self.branch("raise ERROR", ERROR=self.handling)
        else:
            self.branch("raise Thrown(V)", V=self.value(node.value) if node.value else self.constant(None))

    def run_Try(self, node: syntax.Try, sink: Sink) -> None:
        self.cost += 1
        body, error = self.body(node.body, sink), self.fresh()
        around, self.handling = self.handling, error
        with self.suite() as handler:
            if node.variable:
                self.declare(node.variable, self.expression("caught(ERROR, SOURCE)", ERROR=error))
            self.run(node.handler, sink)
        self.handling = around
        self.branch("try: BODY\nexcept Catchable as ERROR: HANDLER", BODY=body, ERROR=error, HANDLER=handler)
