"""Reading tree-sitter's syntax tree with suspicion.

The grammar differs from bash in corners (line continuations, heredocs, backticks inside `${...}`), so each piece of
text is also checked against what bash would make of it. Whatever fails a check leaves the line in doubt.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from functools import cache
from itertools import pairwise
from typing import TYPE_CHECKING

from leviath.guard.shell_words import Word, make_word

if TYPE_CHECKING:
    from tree_sitter import Language, Node

_BARE = re.compile(r"(?:\\[^\n]|[^\s'\"`$;&|<>()\\])*\$?")
_QUOTED = re.compile(r"(?:\\[^\n]|\$(?![\w({\[@*#?!$\\-])|[^\"`$\\]|(?<!\$)\\\n)*")
_VARIABLE = re.compile(r"\$(?:\w+|[@*#?!$-])|\$\{#?(?:\w+|[@*#?!$])(?:(?::?[-+?]|[#%/^,])[^$`'\"\\{}<>()\n]*)?\}")
_ONLY_A_VARIABLE = re.compile(r'("?)\$(?:(\w+|[#?!$])|\{(\w+)\})\1')
_BETWEEN_WORDS = re.compile(rb"(?:[ \t]+(?:\\\n)*)*+")
_DELIMITER = re.compile(r"""(['"]?)([\w.-]+)\1|\\([\w.-]+)""")
_LITERALS = ("word", "number", "variable_name", "test_operator", "extglob_pattern", "brace_expression")
_CHUNK = 1024
_REREADS = 50
_NUMBER = (Word("0", "0"),)


@cache
def _bash() -> Language:
    import tree_sitter
    import tree_sitter_bash

    return tree_sitter.Language(tree_sitter_bash.language())


def descendants(node: Node, stop: tuple[str, ...] = ()) -> Iterator[Node]:
    """`node` and all beneath it in order, without entering nodes of the `stop` types."""
    stack = [node]
    while stack:
        yield (node := stack.pop())
        if node.type not in stop:
            stack += reversed(node.children)


class Syntax:
    """One line's tree, and what is doubtful about it."""

    def __init__(self, line: str, home: str) -> None:
        self.source, self.home = line.encode(errors="replace"), home
        self.doubt: str | None = None
        self.parsed = True
        self.loop_values: dict[str, tuple[Word, ...]] = dict.fromkeys("#?!$", _NUMBER)
        self.root = self._parse()
        if self.root.has_error and b"<>" in self.source:  # the grammar lacks it, and `>>` is judged alike
            self.source = self.source.replace(b"<>", b">>")
            self.root = self._parse()
        if self.root.has_error:
            self.reject("its syntax is broken or unusual")
        if re.search(r"[\x01-\x08\x0b-\x1f]", line):
            self.distrust("it holds a control character")

    def _parse(self) -> Node:
        """Recovering from errors can take the parser quadratic time, so it may reread the line only so often."""
        from tree_sitter import Parser

        source = self.source  # the tree keeps `read`, and the collector cannot see a cycle through a tree
        reads_left = _REREADS * (len(source) // _CHUNK + 10)

        def read(offset: int, point: object) -> bytes:
            nonlocal reads_left
            reads_left -= 1
            return source[offset : offset + _CHUNK] if reads_left > 0 else b""

        root = Parser(_bash()).parse(read).root_node
        if reads_left <= 0:
            self.reject("it is too tangled to parse")
        return root

    def distrust(self, reason: str) -> None:
        self.doubt = self.doubt or reason

    def reject(self, reason: str) -> None:
        if self.parsed:
            self.doubt, self.parsed = reason, False

    def text(self, node: Node) -> str:
        return self.source[node.start_byte : node.end_byte].decode(errors="replace")

    def check_spacing(self, nodes: list[Node], words: list[Node]) -> None:
        """The pieces of one command must be on one line, and its words apart."""
        starts = {word.start_byte for word in words}
        for left, right in pairwise(nodes):
            touching = left.end_byte == right.start_byte and left.is_named and right.start_byte in starts
            if touching or not _BETWEEN_WORDS.fullmatch(self.source, left.end_byte, right.start_byte):
                self.distrust("it is not clear where its words end")

    def check_comment(self, node: Node) -> None:
        before = self.source[: node.start_byte]
        if before[-1:] not in b" \t\n;" or before[-2:-1] == b"\\":
            self.distrust("it is not clear where its comment starts")

    def word(self, node: Node, substitution: Callable[[Node], object]) -> Word:
        """Read one word, calling `substitution` for each command inside it."""
        written, text, unquoted, dynamic = self.text(node), "", "", False
        for part in node.children if node.type == "concatenation" else [node]:
            piece = self.text(part)
            if part.type == "raw_string":
                text += piece[1:-1]
            elif part.type == "string":
                inner = [child for child in part.named_children if child.type != "string_content"]
                edges = [part.start_byte + 1, *(at for child in inner for at in child.byte_range), part.end_byte - 1]
                for start, end in zip(edges[::2], edges[1::2], strict=True):
                    self._check(_QUOTED, self.source[start:end].decode(errors="replace"))
                for child in inner:
                    self._expansion(child, substitution)
                text += re.sub(r'\\([$`"\\])|\\\n', r"\1", piece[1:-1])
                dynamic |= bool(inner)
            elif part.type in _LITERALS or not part.is_named:
                self._check(_BARE, piece)
                text += re.sub(r"\\(.)", r"\1", piece)
                unquoted += re.sub(r"\\.", "_", piece)
                if piece.endswith("$") and not piece.endswith("\\$") and part.end_byte != node.end_byte:
                    self.distrust(f"it is not clear what {written} stands for")
            else:
                self._expansion(part, substitution)
                text += piece
                dynamic = True
        if node.type == "process_substitution":
            return Word("/dev/null", written)  # a pipe, which names no file
        if (only := _ONLY_A_VARIABLE.fullmatch(written)) and (name := only[2] or only[3]) in self.loop_values:
            return Word(text, written, dynamic=True, stands_for=self.loop_values[name])
        return make_word(text, written, unquoted, dynamic, self.home)

    def _check(self, pattern: re.Pattern[str], text: str) -> None:
        if pattern.fullmatch(text):
            return
        if "`" in re.sub(r"\\.", "", text):
            self.reject("it uses backticks")
        self.distrust(f"it is not clear what {text.strip()[:80]} stands for")

    def _expansion(self, node: Node, substitution: Callable[[Node], object]) -> None:
        text = self.text(node).lstrip(" \t")  # inside quotes the grammar counts the space before it
        if node.type in ("command_substitution", "process_substitution"):
            if text.lstrip("$").startswith("`"):
                self.reject("it uses backticks")
            if text.startswith("$(("):
                self.distrust("it is not clear whether $(( starts arithmetic")
            substitution(node)
            return
        if node.type == "arithmetic_expansion":
            self._check_arithmetic(text)
        elif node.type != "ansi_c_string" or not re.fullmatch(r"\$'(?:\\[^'\\]|[^'\\])*'", text):
            self._check(_VARIABLE, text)
        for inner in descendants(node, stop=("command_substitution",)):
            if inner.type == "command_substitution":
                self._expansion(inner, substitution)

    def _check_arithmetic(self, text: str) -> None:
        """Bash evaluates the value of a variable as arithmetic too, and an array index in that can run commands."""
        for name in re.findall(r"(?<!\w)[A-Za-z_]\w*|(?<=\$)\d", text):
            values = self.loop_values.get(name)
            if values is None or not all(re.fullmatch(r"\d+|\{\d+\.\.\d+\}", value.written) for value in values):
                self.distrust(f"its arithmetic evaluates the variable {name}")
        self._check(re.compile(r"\$\(\((?:\$?\w|[ \t()+*/%<>=!&|^~?:,-])*\)\)"), text)

    def check_heredoc(self, node: Node) -> None:
        """Bash must end the body where the grammar did, and must find nothing in it to run."""
        parts = {child.type: child for child in node.children}
        start, end = parts.get("heredoc_start"), parts.get("heredoc_end")
        named = _DELIMITER.fullmatch(self.text(start)) if start else None
        if not named or not end:
            self.reject("its heredoc has an unusual delimiter")
            return
        header = [child for child in node.children if child.type not in ("heredoc_body", "heredoc_end")][-1]
        body_start = self.source.find(b"\n", header.end_byte) + 1
        indent = "\t*" if "<<-" in parts else ""
        last_line = re.compile(f"^{indent}{re.escape(named[2] or named[3])}$".encode(), re.MULTILINE)
        closing = last_line.search(self.source, body_start)
        if not closing:
            self.reject("its heredoc has no end")
            return
        if closing.end() != end.end_byte or self.source[header.end_byte : body_start].strip():
            self.distrust("it is not clear where its heredoc ends")
        if b"\n" in self.source[node.start_byte : header.end_byte]:
            self.distrust("it is not clear where its heredoc starts")
        if not named[1] and not named[3]:
            body = self.source[body_start : closing.start()].decode(errors="replace")
            live = _VARIABLE.sub("", re.sub(r"\\[^\n]", "_", body))
            if re.search(r"`|\$\((?!\()", live):
                self.reject("its heredoc runs a command")
            if re.search(r"\$[({\[]|\\\n", live):
                self.distrust("its heredoc holds an expansion or a continued line")
