"""Carries out edits in one source, and leaves every other character as it was."""

import re
from collections.abc import Iterable

from flake8_torchsync.findings import Edit
from flake8_torchsync.syntax.limits import Unanalysable
from flake8_torchsync.syntax.reading import read, room_to_work

_LINE_END = re.compile(r"\r\n?|\n")


def collide(first: Edit, second: Edit) -> bool:
    """Fixes may share an edit, and may insert at one place."""
    return first != second and first[:2] < second[2:4] and second[:2] < first[2:4]


def apply(source: str, edits: Iterable[Edit]) -> str:
    ends = list(_LINE_END.finditer(source))
    starts = [0, *(end.end() for end in ends)]
    pieces, done = [], 0
    for line, column, end_line, end_column, text, _ in sorted(
        dict.fromkeys(edits), key=lambda edit: edit[:4]
    ):
        newline = ends[min(line, len(ends)) - 1][0] if ends else "\n"
        pieces += [source[done : starts[line - 1] + column], text.replace("\n", newline)]
        done = starts[end_line - 1] + end_column
    return "".join(pieces) + source[done:]


def is_valid(source: str) -> bool:
    try:
        with room_to_work():
            read(source)
    except Unanalysable:
        return False
    return True
