"""Comments that silence findings: flake8's `noqa`, read as flake8 reads it, and our own."""

import contextlib
import re
import tokenize
from collections.abc import Iterator
from typing import NamedTuple

from flake8_torchsync.findings import UNANALYSED
from flake8_torchsync.syntax.text import split_lines

# The group matches if no list of codes follows.
_IGNORE = re.compile(r"#\s*torchsync:\s*ignore(?![\w-])\s*(?:[\[(:=]|(?=TSY)|())", re.IGNORECASE)
_SIGN = re.compile(r"noqa|torchsync:", re.IGNORECASE)
_LAYOUT = (tokenize.COMMENT, tokenize.NL, tokenize.NEWLINE, tokenize.INDENT, tokenize.DEDENT)


class Comment(NamedTuple):
    is_noqa: bool
    prefixes: tuple[str, ...]  # of codes; just "" if it names none
    lines: range  # those that it silences
    # Where it stands, unless it is a `noqa` inside a string, which flake8 obeys too.
    place: tuple[int, int, int] | None  # line, column, end column

    def silences(self, line: int, code: str) -> bool:
        # A file's TSY001 has a line, but is about more than the statement there.
        applies = self.is_noqa or code != UNANALYSED
        return applies and line in self.lines and code.startswith(self.prefixes)


class _Statement(NamedTuple):
    """A simple statement, a decorator, or the head of a block."""

    first: int
    last: int
    column: int
    is_decorator: bool


def comments_in(source: str) -> list[Comment]:
    if not _SIGN.search(source):
        return []
    from flake8.defaults import NOQA_FILE  # type: ignore[import-untyped]

    lines = split_lines(source)
    if any(map(NOQA_FILE.match, lines)):
        return [Comment(True, ("",), range(1, len(lines) + 1), None)]
    tokens: list[tokenize.TokenInfo] = []
    with contextlib.suppress(tokenize.TokenError, SyntaxError, ValueError):
        tokens += tokenize.generate_tokens(iter(lines).__next__)
    return [*_noqas(lines, tokens), *_ignores(tokens)]


def _noqas(lines: list[str], tokens: list[tokenize.TokenInfo]) -> Iterator[Comment]:
    from flake8.defaults import NOQA_INLINE_REGEXP

    starts = dict(token.start for token in tokens if token.type == tokenize.COMMENT)
    # Lines that a string or a backslash joins share one comment.
    ends = [token.start[0] for token in tokens if token.type in (tokenize.NL, tokenize.NEWLINE)]
    ends += range(max(ends, default=0) + 1, len(lines) + 1)
    for before, last in zip([0, *ends], ends, strict=False):
        joined = lines[before:last]
        if match := NOQA_INLINE_REGEXP.search("".join(joined)):
            column = match.start() - sum(map(len, joined[:-1]))
            is_comment = last in starts and column >= starts[last]
            place = (last, column, column + len(match[0].rstrip())) if is_comment else None
            yield Comment(True, _split(match["codes"] or ""), range(before + 1, last + 1), place)


def _ignores(tokens: list[tokenize.TokenInfo]) -> Iterator[Comment]:
    statements = list(_statements(tokens))
    for token in tokens:
        if token.type == tokenize.COMMENT and (match := _IGNORE.search(token.string)):
            rest = token.string[match.end() :] if match[1] is None else ""
            named = re.split(r"[\])#]", rest)[0]
            end = match.end() + len(named) + rest.startswith(("]", ")"), len(named))
            line, column = token.start
            place = line, column + match.start(), column + len(token.string[:end].rstrip())
            yield Comment(False, _split(named.upper()), _reach(statements, line, column), place)


def _statements(tokens: list[tokenize.TokenInfo]) -> Iterator[_Statement]:
    first = None
    for token in tokens:
        if token.type == tokenize.NEWLINE and first:
            yield _Statement(first.start[0], token.start[0], first.start[1], first.string == "@")
            first = None
        elif token.type not in _LAYOUT:
            first = first or token


def _reach(statements: list[_Statement], line: int, column: int) -> range:
    """The lines of the statement at or after `line`, with its block or what it decorates."""
    ahead = (statement for statement in statements if statement.last >= line)
    head = next(ahead, None)
    if head is None or (line < head.first and column > head.column):  # it ends a block
        return range(0)
    last = head
    for statement in ahead:
        if statement.column <= head.column and not last.is_decorator:
            break
        last = statement
    return range(min(line, head.first), last.last + 1)


def _split(codes: str) -> tuple[str, ...]:
    return tuple(codes.replace(",", " ").split()) or ("",)
