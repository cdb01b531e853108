"""A file's tree and text, and the ways to edit it."""

import ast
import re
from collections.abc import Iterator, Sequence
from functools import cache, cached_property
from typing import NamedTuple

from flake8_torchsync.cures.applying import apply
from flake8_torchsync.findings import Edit

Located = ast.expr | ast.stmt
LOOPS = (ast.For, ast.AsyncFor, ast.While)
COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
_ATOMS = (ast.Name, ast.Attribute, ast.Call, ast.Subscript)


class CannotRewrite(Exception):
    """The code does not have the form that a rewrite needs."""


def require(condition: object) -> None:
    if not condition:
        raise CannotRewrite


class Rewrite(NamedTuple):
    edits: Sequence[Edit]
    safe: bool = False
    moves_read: bool = False


class Source:
    def __init__(self, tree: ast.Module, lines: Sequence[str], path: str = "") -> None:
        self.path = path
        self.tree = tree
        self.lines = lines
        self.mentions = cache(self._mentions)

    @cached_property
    def parents(self) -> dict[ast.AST, ast.AST]:
        parents, found = {}, list[ast.AST]([self.tree])
        for node in found:
            for child in ast.iter_child_nodes(node):
                if child not in parents:  # operators and contexts are shared
                    parents[child] = node
                    found.append(child)
        return parents

    def _mentions(self, pattern: str) -> bool:
        return any(re.search(pattern, line) for line in self.lines)

    @cached_property
    def _code_ends(self) -> set[int]:
        """A line that ends a string may look like a comment."""
        return {getattr(node, "end_lineno", 0) for node in self.parents}

    @cached_property
    def _first_indent(self) -> str:
        inner = (node for node in self.parents if isinstance(node, ast.stmt) and node.col_offset)
        return next(filter(None, map(self.indent_of, inner)), "")

    def above(self, node: ast.AST) -> Iterator[ast.AST]:
        while node in self.parents:
            node = self.parents[node]
            yield node

    def statement(self, node: ast.AST) -> ast.stmt:
        return next(each for each in (node, *self.above(node)) if isinstance(each, ast.stmt))

    def block_of(self, statement: ast.stmt) -> list[ast.stmt]:
        blocks = (value for _, value in ast.iter_fields(self.parents[statement]))
        return next(block for block in blocks if isinstance(block, list) and statement in block)

    def quoted(self, name: str) -> str:
        """In the quotes that the file has more of."""
        double, single = (sum(line.count(mark) for line in self.lines) for mark in "\"'")
        return f"'{name}'" if single > double else f'"{name}"'

    def item_call(self, node: ast.expr) -> ast.Call | None:
        call = self.parents.get(self.parents[node])
        return call if isinstance(call, ast.Call) and method_call(call, "item") is node else None

    def start(self, node: Located | ast.keyword) -> tuple[int, int]:
        return self._place(node, node.lineno, node.col_offset)

    def end(self, node: Located | ast.keyword) -> tuple[int, int]:
        return self._place(node, node.end_lineno or 0, node.end_col_offset or 0)

    def _place(self, node: ast.AST, line: int, offset: int) -> tuple[int, int]:
        for field in self.above(node):
            if hasattr(field, "format_spec"):
                self._require_plain(field.value)  # type: ignore[attr-defined]
        return line, self.column(line, offset)

    def column(self, line: int, offset: int) -> int:
        """Python's tree counts bytes."""
        return len(self.lines[line - 1].encode(errors="replace")[:offset].decode())

    def _require_plain(self, field: ast.expr) -> None:
        """An f-string's field may show its own text, and older Pythons may misplace it."""
        line = self.lines[field.lineno - 1].encode(errors="replace")
        text, rest = line[field.col_offset : field.end_col_offset], line[field.end_col_offset :]
        require(rest.lstrip(b" )")[:1] in (b"}", b":", b"!"))
        require(_means(text.decode(errors="replace"), field))

    def between(self, start: tuple[int, int], end: tuple[int, int]) -> str:
        lines = [*self.lines[start[0] - 1 : end[0] - 1], self.lines[end[0] - 1][: end[1]]]
        return "\n".join(lines)[start[1] :]

    def text(self, node: Located | ast.keyword) -> str:
        return self.between(self.start(node), self.end(node))

    def on_one_line(self, node: Located, edits: Sequence[Edit]) -> str:
        """Its text with these edits, which are within it and add no line."""
        self._require_movable(node)
        (row, column), (last, end) = self.start(node), self.end(node)
        lines = apply("\n".join(self.lines), edits).split("\n")[row - 1 : last]
        text = "\n".join(lines)[column : end - len(self.lines[last - 1]) or None]
        require("\n" not in text or not ("#" in text or "\\\n" in text))
        return re.sub(r"\s*\n\s*", " ", re.sub(r"(?<=[(\[])\n\s*|,?\n\s*(?=\)$)", "", text))

    def _require_movable(self, node: Located) -> None:
        """A string that goes on in the next line would change with the indentation."""
        for text in (n for n in ast.walk(node) if isinstance(n, (ast.Constant, ast.JoinedStr))):
            lines = self.lines[text.lineno - 1 : (text.end_lineno or 0) - 1]
            require(not any(re.search(r"\"{3}|'{3}|\\$", line) for line in lines))

    def operand(self, node: ast.expr) -> str:
        """Text that `.method()` can follow, also outside brackets."""
        text = self.text(node)
        return text if isinstance(node, _ATOMS) and "\n" not in text else f"({text})"

    def argument(self, node: ast.expr) -> str:
        is_bare = isinstance(node, (ast.NamedExpr, ast.Yield, ast.YieldFrom))
        return f"({self.text(node)})" if is_bare else self.text(node)

    def replace(self, node: Located, text: str) -> Edit:
        return self.edit(self.start(node), self.end(node), text)

    def edit(self, start: tuple[int, int], end: tuple[int, int], text: str) -> Edit:
        require(self.between(start, end).count("#") <= text.count("#"))  # it would drop a comment
        if text[-1:].isalnum() and self.lines[end[0] - 1][end[1] :][:1].isalnum():
            text += " "  # as in `max(t)if`
        if text[:1].isidentifier() and self.lines[start[0] - 1][: start[1]][-1:].isalnum():
            text = f" {text}"  # as in `return[...]`
        return Edit(*start, *end, text)

    def add_keyword(self, call: ast.Call, name: str, value: str, position: int | None) -> Edit:
        """`position` is where the call could have it already."""
        for keyword in call.keywords:
            if keyword.arg == name:
                require(isinstance(keyword.value, ast.Constant))
                return self.replace(keyword.value, value)
        require(all(keyword.arg for keyword in call.keywords))
        if position is not None:
            require(len(call.args) <= position)
            require(not any(isinstance(arg, ast.Starred) for arg in call.args))
        given: list[ast.expr | ast.keyword] = [*call.args, *call.keywords]
        line, column = self.end(call)
        if not given:
            return Edit(line, column - 1, line, column - 1, f"{name}={value}")
        last = max(given, key=self.end)
        require(self.end(last) != self.end(call))  # a bare generator
        rest = self.between(self.end(last), (line, column - 1))
        if self.indent_of(last) is not None and rest.startswith(",") and "\n" in rest:
            return Edit(line, 0, line, 0, f"{self.indent_of(last)}{name}={value},\n")
        if ")" not in rest:
            indents = [self.indent_of(each) for each in sorted(given, key=self.end)[1:]]
            gap = f"\n{indents[-1]}" if indents and all(indents) and "#" not in rest else " "
            return Edit(*self.end(last), *self.end(last), f",{gap}{name}={value}")
        require("#" not in rest and "," not in rest)
        return Edit(line, column - 1, line, column - 1, f", {name}={value}")

    def remove_keyword(self, call: ast.Call, keyword: ast.keyword) -> Edit:
        """With its comma, or with its line if it has one to itself."""
        (line, _), (last, column) = self.start(keyword), self.end(keyword)
        if self.indent_of(keyword) is not None and self.lines[last - 1][column:].strip() == ",":
            return Edit(line, 0, last + 1, 0, "")
        given: list[ast.expr | ast.keyword] = [*call.args, *call.keywords]
        start = max(end for end in map(self.end, given) if end < (last, column))
        require(")" not in self.between(start, self.start(keyword)))
        return self.edit(start, (last, column), "")

    def indent_of(self, node: Located | ast.keyword) -> str | None:
        """None unless the node begins its line."""
        line, column = self.start(node)
        indent = self.lines[line - 1][:column]
        is_continued = self.lines[line - 2].endswith("\\")
        return None if indent.strip() or is_continued else indent

    def insert_before(self, statement: ast.stmt, *lines: str) -> Edit:
        """Above its comments too, since one may be meant for the line below it."""
        require(not self.text(statement).startswith("elif"))
        line = statement.lineno
        while line - 1 not in self._code_ends and self.lines[line - 2].lstrip().startswith("#"):
            line -= 1
        return Edit(line, 0, line, 0, self._block(statement, lines) + "\n")

    def put_under(self, header: str, first: ast.stmt, last: ast.stmt) -> list[Edit]:
        """Makes the statements from `first` to `last` the body of a new block."""
        block, (end, column) = self.block_of(first), self.end(last)
        for statement in block[block.index(first) : block.index(last) + 1]:
            self._require_movable(statement)
        require(not self.lines[end - 1][column:].lstrip().startswith(";"))
        opening, level = (
            self.insert_before(first, header),
            self.indent_level(self.indent_of(first) or ""),
        )
        rows = (row for row in range(opening.line, end + 1) if self.lines[row - 1].strip())
        return [opening, *(Edit(row, 0, row, 0, level) for row in rows)]

    def insert_after(self, statement: ast.stmt, *lines: str) -> Edit:
        line = statement.end_lineno or 0
        require(not self.lines[line - 1].endswith("\\"))
        end = line, len(self.lines[line - 1])
        return Edit(*end, *end, "\n" + self._block(statement, lines))

    def indent_level(self, beside: str) -> str:
        return "\t" if "\t" in (beside or self._first_indent) else self._first_indent or "    "

    def _block(self, beside: ast.stmt, lines: Sequence[str]) -> str:
        """A tab at the start of one of `lines` stands for a level of the file's indentation."""
        indent = self.indent_of(beside)
        require(indent is not None)
        level = self.indent_level(indent or "")
        return "\n".join(f"{indent}{line.replace(chr(9), level, 1)}" for line in lines)


def _means(text: str, node: ast.expr) -> bool:
    try:
        return ast.dump(ast.parse(f"({text})", mode="eval").body) == ast.dump(node)
    except (SyntaxError, ValueError):
        return False


def is_within(node: Located, outer: Located) -> bool:
    return any(each is node for each in ast.walk(outer))


def index_parts(node: ast.Subscript) -> list[ast.expr]:
    return node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]


def number_in(node: ast.AST | None) -> int | float | None:
    """The value of a literal number, with its sign."""
    if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub):
        number = number_in(node.operand)
        return None if number is None else -number
    if isinstance(node, ast.Constant) and isinstance(node.value, (int, float)):
        return node.value
    return None


def method_call(node: ast.AST | None, *names: str) -> ast.expr | None:
    """The receiver, if the node calls a method of one of these names."""
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
        return node.func.value if node.func.attr in names else None
    return None


def plain_arguments(call: ast.AST, count: int) -> list[ast.expr]:
    assert isinstance(call, ast.Call)
    require(len(call.args) == count and not call.keywords)
    require(not any(isinstance(arg, (ast.Starred, ast.GeneratorExp)) for arg in call.args))
    return call.args
