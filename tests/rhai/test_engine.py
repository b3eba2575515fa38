"""What a script is handed, and what stops it."""

import contextlib
from threading import Event

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from leviath.errors import LeviathError
from leviath.rhai.compiler.statements import compile_module
from leviath.rhai.engine import run
from leviath.rhai.errors import ScriptError
from leviath.rhai.limits import Limits
from leviath.rhai.natives import STANDARD
from leviath.rhai.parser import parse
from leviath.scripts.check import problem

LIMITS = Limits(100_000, memory_bytes=16 << 20)
FUNCTIONS = "fn fork(n) { if n > 0 { fork(n - 1); fork(n - 1) } } fn dive() { [0].map(|x| dive()) }"
LONG_TEXT = 'let s = ""; s.pad(600000, "x");'


@pytest.mark.parametrize(
    ("script", "reason"),
    [
        ("loop {}", "Too many operations"),
        ("loop { try { throw 1 } catch {} }", "Too many operations"),
        ("fork(50)", "Too many operations"),
        ("dive()", "Stack overflow"),
        ("let to = |f, n| if n > 0 { f.call(f, n - 1) } else { (|| 1).call() }; to.call(to, 63)", "Stack overflow"),
        ("let a = []; loop { a = [a] }", "Stack overflow"),
        ('let s = "é"; loop { s += s }', "string too large"),
        (LONG_TEXT + 's + "-" + s', "string too large"),
        (LONG_TEXT + "let a = [1, 2]; a.some(|| this = s)", "string too large"),
        (LONG_TEXT + "[s, s]", "string too large"),
        (LONG_TEXT + 's.replace("x", s)', "string too large"),
        (LONG_TEXT + "let m = #{a: #{}}; m.a.x = s; m.y = s", "string too large"),
        ("let a = [0]; loop { a = [a, a] }", "array or blob too large"),
        ("blob(1 << 40)", "array or blob too large"),
        ("let m = #{}; for i in 0..=10000 { m[`${i}`] = 0 }", "map too large"),
        (LONG_TEXT + "let kept = []; loop { let copy = s + 1; kept.push(|| copy) }", "Out of memory"),
        ("let a = []; a.pad(9000000, 0)", "Out of memory"),
        ("sleep(3600)", "timed out"),
    ],
)
def test_a_limit_stops_the_script_and_cannot_be_caught(script, reason):
    with pytest.raises(ScriptError, match=reason):
        run(f"{FUNCTIONS} try {{ {script} }} catch {{}}", "t", LIMITS)


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("let s = 0; for i in 0..33000 { s += 1 } s", 33000),
        ("fn f(n) { if n == 1 { 1 } else { 1 + f(n - 1) } } f(64)", 64),
        ("let m = #{}; for i in 0..10000 { m[`${i}`] = 0 } m.len()", 10000),
        (LONG_TEXT + "let last; for i in 0..200 { last = s + i } last.len", 600003),
    ],
)
def test_a_script_within_the_limits_finishes(script, expected):
    assert run(script, "t", LIMITS) == expected


@pytest.mark.parametrize("opener", ["(", "[", "{", "!", "1 + ", "|| ", "`${", "if true { "])
def test_deep_nesting_is_a_syntax_error(opener):
    with pytest.raises(ScriptError, match="nested"):
        run(opener * 1000 + ("}`" * 1000 if "`" in opener else ""), "t", LIMITS)


@pytest.mark.parametrize(
    ("opener", "closer", "most"),
    [("loop {", "break}", 18), ("try {", "} catch {}", 17), ("try {} catch {", "}", 9), ("while {", "false} {}", 18)],
)
def test_the_parser_refuses_the_loops_that_would_not_compile(opener, closer, most):
    def nested(depth):
        return f"fn f() {{ {opener * depth} {closer * depth} }} f()"

    assert run(nested(most), "t", LIMITS) is None
    assert "nested too deeply" in problem(nested(most + 1), "t", None, None)


def test_a_growing_string_stops_exactly_at_the_limit():
    script = 'let s = ""; s.pad(999999, "x"); for i in 0..data.n { s += "x" } s.len'
    assert run(script, "t", LIMITS, variables={"data": {"n": 1}}) == 1_000_000
    with pytest.raises(ScriptError, match="string too large"):
        run(script, "t", LIMITS, variables={"data": {"n": 2}})


def test_data_from_the_host_is_never_too_large():
    data = {"text": "x" * 3_000_000, "rows": [{"n": n} for n in range(20_000)]}
    script = 'let both = #{rows: data.rows, text: data.text + "!"}; [both.rows.len(), both.text.len(), more().len()]'
    result = run(script, "t", LIMITS, variables={"data": data}, host={"more": lambda: "y" * 9_000_000})
    assert result == [20_000, 3_000_001, 9_000_000]


def test_hoarding_data_from_the_host_runs_out_of_memory():
    with pytest.raises(ScriptError, match="Out of memory"):
        run("let kept = []; loop { let s = more(); kept.push(|| s) }", "t", LIMITS, host={"more": lambda: bytes(10**5)})


def test_a_script_cannot_change_what_it_was_given():
    data = {"list": [1]}
    assert run("data.list.push(2); data", "t", LIMITS, variables={"data": data}) == {"list": [1, 2]}
    assert data == {"list": [1]}


def test_the_top_level_runs_before_the_entry_function():
    script = "const BASE = 40; fn add(n) { global::BASE + n }"
    assert run(script, "t", LIMITS, entry="add", arguments=[2]) == 42


def test_a_host_function_is_called_only_with_the_types_it_declares():
    def repeat(text: "str", times: int = 2) -> str:
        if times < 0:
            raise LeviathError("no such number of times")
        return text * times

    script = """
        fn attempt(f) { try { f.call() } catch (e) { if type_of(e) == "map" { e.message } else { e } } }
        [repeat("a"), "b".repeat(3), attempt(|| repeat("c", -1)), attempt(|| repeat(1))]
    """
    expected = ["aa", "bbb", "no such number of times", "Function not found: repeat (i64)"]
    assert run(script, "t", LIMITS, host={"repeat": repeat}) == expected
    with pytest.raises(ScriptError, match="Function not found"):
        run('repeat("a")', "t", LIMITS)


def test_an_uncaught_throw_keeps_its_value():
    with pytest.raises(ScriptError) as raised:
        run("fn inner() { throw #{kind: 1} } inner()", "t", LIMITS)
    assert raised.value.thrown == {"kind": 1}


def test_cancelling_wakes_a_sleeping_script():
    cancelled = Event()
    with pytest.raises(ScriptError, match="cancelled"):
        run("cancel(); sleep(50)", "t", LIMITS, host={"cancel": cancelled.set}, cancelled=cancelled)


PIECES = [*"x1()[]{};,.+-=|`\"'", "2.5", "#{", "?.", "??", "..", "+=", "${", "if", "loop", "try", "catch", "let x ="]


@settings(derandomize=True, max_examples=300, deadline=None, database=None)
@given(st.lists(st.sampled_from(PIECES), max_size=10).map(" ".join) | st.text(max_size=20))
def test_any_source_gives_a_value_or_a_script_error(source):
    with contextlib.suppress(ScriptError):
        run(source, "t", Limits(1000), variables={"x": [1]})


def test_a_closure_is_not_compiled_inside_the_function_that_has_the_variables():
    code, _ = compile_module(parse("let a = 1; || || a", "a.rhai"), STANDARD)

    def inner(code):
        return [it for it in code.co_consts if isinstance(it, type(code))]

    [main] = [it for it in inner(*inner(code)) if it.co_name == "main"]
    assert not inner(main)


def test_calls_that_see_too_many_variables_are_refused():
    with pytest.raises(ScriptError, match="over 100,000 variables"):
        run("".join(f'let v{n} = is_def_var("v");' for n in range(500)), "a.rhai", LIMITS)
