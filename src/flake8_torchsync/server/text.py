"""A document's text, between the engine's places and the protocol's positions."""

import io
from collections.abc import Iterator
from difflib import SequenceMatcher

from lsprotocol import types

_BOM = "\ufeff"
# For each encoding of columns: a codec, and its bytes to a unit.
_UNITS = {"utf-8": ("utf-8", 1), "utf-16": ("utf-16-le", 2), "utf-32": ("utf-32-le", 4)}


def python_in(source: str) -> str:
    return source.removeprefix(_BOM)


def lines_of(source: str) -> list[str]:
    """With their ends. As in Python, and unlike in `str.splitlines`, a form feed ends none."""
    return io.StringIO(source, newline="").readlines()


def same_lines(old: str, new: str) -> dict[int, int]:
    """Where each line that is left as it was has gone. Lines count from 1."""
    pairs = (pair for tag, *pair in _differences(lines_of(old), lines_of(new)) if tag == "equal")
    return {a + n + 1: b + n + 1 for a, end, b, _ in pairs for n in range(end - a)}


class Text:
    """Our lines count from 1, and our columns count characters, without a byte order mark."""

    def __init__(self, source: str, encoding: str) -> None:
        self._mark = source[: len(source) - len(python_in(source))]
        self.source = python_in(source)
        self.lines = lines_of(self.source)
        if self.source[-1:] in ("", "\n", "\r"):
            self.lines.append("")
        self._codec, self._width = _UNITS[encoding]

    def line(self, number: int) -> str:
        """Without its end."""
        return self.lines[number - 1].rstrip("\r\n")

    def position(self, line: int, column: int) -> types.Position:
        if line > len(self.lines):
            line, column = len(self.lines), len(self.lines[-1])
        before = (self._mark if line == 1 else "") + self.line(line)[:column]
        return types.Position(line - 1, len(self._encoded(before)) // self._width)

    def range(self, line: int, column: int, end_line: int, end_column: int) -> types.Range:
        return types.Range(self.position(line, column), self.position(end_line, end_column))

    def place(self, position: types.Position) -> tuple[int, int]:
        """A position beyond the end of its line, or of the text, means that end."""
        if position.line >= len(self.lines):
            return len(self.lines), len(self.lines[-1])
        text = self.line(position.line + 1)
        left = position.character * self._width
        left -= 0 if position.line else len(self._encoded(self._mark))
        for column, character in enumerate(text):
            left -= len(self._encoded(character))
            if left < 0:
                return position.line + 1, column
        return position.line + 1, len(text)

    def replaced(self, span: types.Range, new: str) -> str:
        """The whole source, as the editor has it, after an edit."""
        start, end = (
            sum(map(len, self.lines[: line - 1])) + column
            for line, column in map(self.place, (span.start, span.end))
        )
        mark = "" if span.start == types.Position(0, 0) != span.end else self._mark
        return mark + self.source[:start] + new + self.source[end:]

    def edits_to(self, source: str) -> list[types.TextEdit]:
        lines = lines_of(source)
        return [
            types.TextEdit(self.range(a + 1, 0, end + 1, 0), "".join(lines[b:stop]))
            for tag, a, end, b, stop in _differences(lines_of(self.source), lines)
            if tag != "equal"
        ]

    def _encoded(self, text: str) -> bytes:
        return text.encode(self._codec, "surrogatepass")


def _differences(old: list[str], new: list[str]) -> Iterator[tuple[str, int, int, int, int]]:
    yield from SequenceMatcher(None, old, new).get_opcodes()
