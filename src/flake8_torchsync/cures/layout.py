"""Breaks the lines that rewrites have made longer than their file allows."""

import ast
import io
import tokenize
from collections.abc import Iterator
from difflib import SequenceMatcher, get_close_matches
from itertools import pairwise

from flake8_torchsync.cures.applying import apply
from flake8_torchsync.cures.source import Source
from flake8_torchsync.findings import Edit
from flake8_torchsync.syntax.limits import Unanalysable
from flake8_torchsync.syntax.reading import read, room_to_work
from flake8_torchsync.syntax.text import as_text

_USUAL_LIMITS = (79, 88, 100, 120)
_OUTLIERS = 0.02  # of the lines, such as a link, do not raise the limit
_ALIKE = 0.75  # a line and what a rewrite has made of it
_MOST_BREAKS = 3  # of one line
_BRACKETED = (ast.Call, ast.Dict, ast.List, ast.Subscript, ast.Tuple)


def wrapped(old: str, new: str) -> str:
    """`new`, without long lines in place of `old`'s short ones."""
    before = as_text(old).split("\n")
    widths = sorted(len(line) for line in before if line.strip())
    longest = widths[-1 - int(len(widths) * _OUTLIERS)]
    limit = next((limit for limit in _USUAL_LIMITS if limit >= longest), longest)
    with room_to_work():
        for _ in range(_MOST_BREAKS):
            for row in reversed(_grown(before, as_text(new).split("\n"), limit)):
                new = _broken(new, row, limit)
    return new


def _grown(before: list[str], after: list[str], limit: int) -> list[int]:
    blocks = SequenceMatcher(None, before, after, False).get_opcodes()
    return [
        row + 1
        for kind, start, end, *rows in blocks
        if kind != "equal"
        for row in range(*rows)
        if len(after[row]) > limit and not _was_long(after[row], before[start:end], limit)
    ]


def _was_long(line: str, replaced: list[str], limit: int) -> bool:
    return any(len(old) > limit for old in get_close_matches(line, replaced, 1, _ALIKE))


def _broken(text: str, row: int, limit: int) -> str:
    """By the first way that fits, or else that helps. A comment may be meant for its line."""
    source = Source(*read(text))
    tokens = tokenize.generate_tokens(io.StringIO(as_text(text)).readline)
    if any(token.type == tokenize.COMMENT and token.start[0] == row for token in tokens):
        return text
    line, meaning = source.lines[row - 1], ast.dump(source.tree)
    ways = [way for way in _ways(source, row) if max(map(len, way)) < len(line)]
    for way in sorted(ways, key=lambda way: max(limit, *map(len, way))):
        result = apply(text, [Edit(row, 0, row, len(line), "\n".join(way))])
        try:
            if ast.dump(read(result)[0]) == meaning:
                return result
        except Unanalysable:
            continue
    return text


def _ways(source: Source, row: int) -> Iterator[list[str]]:
    """The most natural first. Some do not fit the place, which parsing them shows."""
    line = source.lines[row - 1]
    indent = line[: len(line) - len(line.lstrip())]
    inner = indent + source.indent_level(indent)

    def span(node: ast.AST) -> tuple[int, int]:
        start, end = getattr(node, "col_offset", 0), getattr(node, "end_col_offset", 0)
        return source.column(row, start), source.column(row, end)

    def is_here(node: ast.AST) -> bool:
        is_text = any(isinstance(outer, ast.JoinedStr) for outer in source.above(node))
        return getattr(node, "lineno", 0) == row == getattr(node, "end_lineno", 0) and not is_text

    def pieces(parts: list[ast.AST], start: int, end: int) -> list[str]:
        cuts = [line.find(",", span(part)[1]) + 1 for part in sorted(parts, key=span)[:-1]]
        return [line[a:b].strip() for a, b in pairwise([start, *cuts, end])]

    def opened(head: str, parts: list[ast.AST], start: int, end: int, tail: str) -> list[list[str]]:
        each = [f"{inner}{piece.rstrip(',')}," for piece in pieces(parts, start, end)]
        bodies = [[inner + line[start:end].strip()], *[each] * (len(parts) > 1)]
        return [[head, *body, indent + tail] for body in bodies]

    nodes = [node for node in source.parents if getattr(node, "lineno", 0) == row and is_here(node)]
    outermost = [n for n in nodes if not is_here(source.parents[n]) or _is_value(source, n)]
    begins = any(isinstance(n, ast.stmt) and n.lineno == row for n in source.parents)
    if len(outermost) > 1 and not begins:  # arguments, on a line that goes on from the one above
        *first, last = pieces(outermost, 0, len(line))
        yield [indent + " ".join(first), indent + last]
    bracketed = []
    for node in nodes:
        (start, end), parts = span(node), _parts_of(node)
        if isinstance(node, _BRACKETED) and parts and line[end - 1] in ")]}":
            callee = getattr(node, "func", None) or getattr(node, "value", None)
            at = line.find("([{"[")]}".index(line[end - 1])], span(callee)[1] if callee else start)
            if callee or (at == start < span(parts[0])[0] and span(parts[-1])[1] < end):
                bracketed.append(
                    (end - at, line[: at + 1], parts, at + 1, end - 1, line[end - 1 :])
                )
                continue
        if _is_value(source, node) and not isinstance(source.parents[node], ast.Expr):
            rank = end - start if isinstance(node, (ast.BoolOp, ast.Tuple)) else 0
            bracketed.append((rank, f"{line[:start]}(", parts, start, end, f"){line[end:]}"))
    for way in sorted(bracketed, key=lambda way: -way[0]):
        yield from opened(*way[1:])


def _is_value(source: Source, node: ast.AST) -> bool:
    """What a statement assigns, returns or tests."""
    statement = source.parents[node]
    value = getattr(statement, "value", None) or getattr(statement, "test", None)
    return isinstance(statement, ast.stmt) and node is value


def _parts_of(node: ast.AST) -> list[ast.AST]:
    if isinstance(node, ast.Call):
        return [*node.args, *node.keywords]
    if isinstance(node, ast.Subscript):
        return [node.slice]
    return list(getattr(node, "values" if isinstance(node, ast.Dict) else "elts", ()))
