"""Finds where a node is by pairing it with the `ast`, which costs far less than LibCST's metadata.

The n-th statement of one tree is the n-th of the other, and within a statement so is the n-th
call, attribute or name. If the counts ever differ, the statement itself is the answer.
"""

import ast
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import NamedTuple

from flake8_torchsync.syntax import nodes
from flake8_torchsync.syntax.nodes import ORDINAL_BITS, Node
from flake8_torchsync.syntax.reading import first_ids, read, statements_in

_MAX_QUOTE = 40
_MAX_LINE = 100
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_DEF = re.compile(r"\s*(async\s+)?def\s+")
# A finding points at these. At any other it points at the statement, which baselines then hold.
_PLACED: dict[type, type] = {
    nodes.Attribute: ast.Attribute,
    nodes.Binary: ast.BinOp,
    nodes.Call: ast.Call,
    nodes.Comparison: ast.Compare,
    nodes.Comprehension: ast.comprehension,
    nodes.Dict: ast.Dict,
    nodes.IfExp: ast.IfExp,
    nodes.List: ast.List,
    nodes.Name: ast.Name,
    nodes.Subscript: ast.Subscript,
    nodes.Unary: ast.UnaryOp,
    nodes.Walrus: ast.NamedExpr,
}
_TWINS: dict[type, type] = {
    **_PLACED,
    nodes.Await: ast.Await,
    nodes.Boolean: ast.BoolOp,
    nodes.Lambda: ast.Lambda,
    nodes.Starred: ast.Starred,
    nodes.Tuple: ast.Tuple,
}


# The outline, the rules and the chains of other files' findings all ask for the same few trees.
read_once = lru_cache(maxsize=8)(read)

Span = tuple[int, int, int, int]  # as in a finding


class Position(NamedTuple):
    line: int
    column: int
    end_line: int
    end_column: int
    scope: str
    snippet: str


class Locator:
    def __init__(self, path: str, source: str, top_level: Callable[[int], Node]) -> None:
        """`top_level` gives the lowered form of the file's n-th statement."""
        self.tree, self.lines = read_once(source)
        self._top_level = top_level
        starts = first_ids(path, self.tree, self.lines)
        self._indices = {start >> ORDINAL_BITS: index for index, start in enumerate(starts)}
        self._nodes: dict[int, Node] = {}
        self._owners: dict[Node, Node] = {}
        self._statements: dict[Node, tuple[ast.stmt, str]] = {}
        self._twins: dict[Node, dict[Node, ast.expr]] = {}

    def node(self, number: int) -> Node:
        if number not in self._nodes:
            index = self._indices[number >> ORDINAL_BITS]
            self._pair_statements(self._top_level(index), self.tree.body[index])
        return self._nodes[number]

    def top_level(self) -> list[Node]:
        return [self.node(self._top_level(index).id) for index in range(len(self.tree.body))]

    def around(self, line: int) -> list[Node]:
        """The statements that a line is part of, outermost first."""
        for index, top in enumerate(self.tree.body):
            if _has_line(top, line):
                self.node(self._top_level(index).id)
        return [node for node, (twin, _) in self._statements.items() if _has_line(twin, line)]

    def name_at(self, line: int, column: int) -> tuple[Node, Span] | None:
        """The variable, attribute, parameter or function whose name stands there."""
        for statement in self.around(line):
            for node, name, row, offset in self._names_in(statement):
                start = self._characters(line, offset)
                if row == line and start <= column < start + len(name):
                    return node, (line, start, line, start + len(name))
        return None

    def _names_in(self, statement: Node) -> Iterator[tuple[Node, str, int, int]]:
        """Each with its line, and its offset in bytes."""
        twin = self.twin(statement)
        for node, other in self._twins[statement].items():
            if isinstance(other, ast.Name):
                yield node, other.id, other.lineno, other.col_offset
            elif isinstance(other, ast.Attribute):
                offset = (other.end_col_offset or 0) - len(other.attr.encode())
                yield node, other.attr, other.end_lineno or other.lineno, offset
        if isinstance(statement, nodes.FunctionDef) and isinstance(twin, _FUNCTIONS):
            params = {param.name: param for param in statement.params}
            for arg in ast.iter_child_nodes(twin.args):
                if isinstance(arg, ast.arg) and arg.arg in params:
                    yield params[arg.arg], arg.arg, arg.lineno, arg.col_offset
            if head := _DEF.match(self.lines[twin.lineno - 1]):
                yield statement, twin.name, twin.lineno, head.end()

    def statement(self, node: Node) -> Node:
        return self._owners[node]

    def line(self, node: Node) -> int:
        return self._span(self._placed(node))[0]

    def place(self, node: Node) -> Position:
        twin = self._placed(node)
        line, column, end_line, end_column = self._span(twin)
        return Position(
            line,
            self._characters(line, column),
            end_line,
            self._characters(end_line, end_column),
            self._statements[self.statement(node)][1],
            _unparsed(twin).partition("\n")[0],
        )

    def quote(self, node: Node) -> str:
        """The user's code on one line, shortened."""
        twin = self.twin(node)
        if isinstance(twin, ast.stmt) and not isinstance(node, nodes.Statement):
            return shortened(_literal(node))
        return shortened(_unparsed(twin))

    def first_line(self, node: Node) -> str:
        return self.lines[self.line(node) - 1].strip()[:_MAX_LINE]

    def _placed(self, node: Node) -> ast.expr | ast.stmt:
        return self.twin(node if type(node) in _PLACED else self.statement(node))

    def _span(self, twin: ast.expr | ast.stmt) -> tuple[int, int, int, int]:
        start = twin.lineno, twin.col_offset
        end = twin.end_lineno or twin.lineno, twin.end_col_offset or 0
        method = twin.func if isinstance(twin, ast.Call) else None
        if (
            isinstance(method, ast.Attribute)
            and method.end_lineno
            and method.end_lineno > twin.lineno
        ):
            # In a chain over several lines, the user silences it on the line of the method.
            start = method.end_lineno, (method.end_col_offset or 0) - len(method.attr.encode())
        if isinstance(twin, ast.stmt) and end[0] > start[0]:
            end = start[0], len(self.lines[start[0] - 1].encode(errors="replace"))
        return *start, *end

    def _characters(self, line: int, offset: int) -> int:
        text = self.lines[line - 1]
        if text.isascii():
            return max(offset, 0)
        return len(text.encode(errors="replace")[: max(offset, 0)].decode(errors="ignore"))

    def twin(self, node: Node) -> ast.expr | ast.stmt:
        statement = self.statement(node)
        twin = self._statements[statement][0]
        if statement not in self._twins:
            self._twins[statement] = _pair_expressions(statement, twin)
        return self._twins[statement].get(node, twin)

    def _pair_statements(self, top: Node, twin: ast.stmt) -> None:
        statements = []
        stack = [(top, top)]
        while stack:
            node, owner = stack.pop()
            if isinstance(node, nodes.Statement):
                statements.append(node)
                owner = node
            self._nodes[node.id], self._owners[node] = node, owner
            stack += [(child, owner) for child in reversed(nodes.children(node))]
        self._statements.update(zip(statements, statements_in(twin), strict=True))


def shortened(text: str) -> str:
    text = one_line(text)
    return text if len(text) <= _MAX_QUOTE else f"{text[: _MAX_QUOTE - 3]}..."


def one_line(text: str) -> str:
    # Editors read `file:1:2: ` anywhere in a message as a location.
    return "".join(c if c.isprintable() else " " for c in text).replace(": ", ":")


def _has_line(statement: ast.stmt, line: int) -> bool:
    first = min(node.lineno for node in (statement, *getattr(statement, "decorator_list", ())))
    return first <= line <= (statement.end_lineno or statement.lineno)


def _unparsed(twin: ast.AST) -> str:
    try:
        return ast.unparse(twin)
    except ValueError:  # Python refuses to print a huge integer
        return "..."


def _literal(node: Node) -> str:
    if isinstance(node, nodes.Name):
        return node.value
    if isinstance(node, (nodes.Number, nodes.String)) and node.value is not None:
        return repr(node.value)
    return "..."


def _pair_expressions(statement: Node, twin: ast.stmt) -> dict[Node, ast.expr]:
    ours = defaultdict[object, list[Node]](list)
    stack = nodes.children(statement)[::-1]
    while stack:
        node = stack.pop()
        if not isinstance(node, (nodes.Statement, nodes.Quoted)):
            ours[node.value if isinstance(node, nodes.Name) else _TWINS.get(type(node))].append(
                node
            )
            stack += reversed(nodes.children(node))

    theirs = defaultdict[object, list[ast.expr]](list)
    pending = list(ast.iter_child_nodes(twin))[::-1]
    indices: set[ast.AST] = set()
    while pending:
        other = pending.pop()
        if isinstance(other, ast.Subscript):
            indices.add(other.slice)
        if isinstance(other, ast.Name):
            theirs[other.id].append(other)
        elif isinstance(other, ast.BoolOp):
            theirs[ast.BoolOp] += [other] * (len(other.values) - 1)  # ours have two operands
        elif isinstance(other, ast.expr) and not (type(other) is ast.Tuple and other in indices):
            theirs[ast.comprehension if hasattr(other, "generators") else type(other)].append(other)
        if not isinstance(other, (ast.stmt, ast.pattern)):
            pending += list(ast.iter_child_nodes(other))[::-1]

    pairs: dict[Node, ast.expr] = {}
    for key, alike in ours.items():
        if len(alike) == len(theirs[key]):
            # The sort is stable, so of two that start together the outer stays first.
            in_order = sorted(theirs[key], key=lambda n: (n.lineno, n.col_offset))
            pairs.update(zip(alike, in_order, strict=True))
    return pairs
