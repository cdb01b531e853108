"""Carries out edits in one source, and leaves every other character as it was."""

import re
from collections.abc import Sequence

from flake8_torchsync.findings import Edit
from flake8_torchsync.syntax.limits import Unanalysable
from flake8_torchsync.syntax.reading import read, room_to_work

_LINE_END = re.compile(r"\r\n?|\n")


class CannotFix(Exception):
    """The file is left as it is, for the reason given."""


def rewrite(source: str, fixes: Sequence[Sequence[Edit]]) -> tuple[str, int]:
    """The new source, and how many fixes it holds. One that meets an earlier one has to wait."""
    chosen: list[Sequence[Edit]] = []
    for fix in fixes:
        if not any(_collide(new, old) for new in fix for other in chosen for old in other):
            chosen.append(fix)
    if not _is_valid(_apply(source, chosen)):
        chosen = [fix for fix in chosen if _is_valid(_apply(source, [fix]))][:1]
        if not chosen:
            raise CannotFix("a rewrite would not be valid Python there")
    return _apply(source, chosen), len(chosen)


def _collide(first: Edit, second: Edit) -> bool:
    """Fixes may share an edit, and may insert at one place."""
    return first != second and first[:2] < second[2:4] and second[:2] < first[2:4]


def _apply(source: str, fixes: Sequence[Sequence[Edit]]) -> str:
    ends = list(_LINE_END.finditer(source))
    starts = [0, *(end.end() for end in ends)]
    edits = dict.fromkeys(edit for fix in fixes for edit in fix)
    pieces, done = [], 0
    for line, column, end_line, end_column, text in sorted(edits, key=lambda edit: edit[:4]):
        newline = ends[min(line, len(ends)) - 1][0] if ends else "\n"
        pieces += [source[done : starts[line - 1] + column], text.replace("\n", newline)]
        done = starts[end_line - 1] + end_column
    return "".join(pieces) + source[done:]


def _is_valid(source: str) -> bool:
    try:
        with room_to_work():
            read(source)
    except Unanalysable:
        return False
    return True
