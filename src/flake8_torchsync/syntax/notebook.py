"""A Jupyter notebook as one Python module, and the way back to its cells."""

import json
import re
from pathlib import PurePath
from typing import Any, NamedTuple

from flake8_torchsync.config import decode
from flake8_torchsync.findings import Finding, unanalysed
from flake8_torchsync.syntax import ipython
from flake8_torchsync.syntax.text import Content, as_text, spells_torch, split_lines

# Quoted code is matched only so that it is passed over.
_LINE_MENTION = re.compile(r"`[^`]*`|\bline (\d+)\b(?! of )")


class NotANotebook(Exception):
    """The text says why."""


class Origin(NamedTuple):
    cell: int  # from 1, Markdown cells included
    line: int
    shift: int
    text: str


class Placed(NamedTuple):
    finding: Finding  # its lines count from the top of the cell
    text: str  # the line that it starts on
    cell: int


def is_notebook(path: str | PurePath) -> bool:
    return str(path).lower().endswith(".ipynb")


def without_outputs(content: Content) -> Content:
    """A notebook with only its code, in the same cells. Pictures can be most of the file."""
    try:
        sources = dict(_python_cells(content))
    except NotANotebook:
        return content
    numbers = range(1, max(sources, default=0) + 1)
    return json.dumps(
        {"cells": [{"cell_type": "code", "source": sources.get(n, "")} for n in numbers]}
    )


def python_of(path: str, content: Content) -> str:
    """The source that is analysed for a file of either kind."""
    return Notebook(content).source if is_notebook(path) else as_text(content)


class Notebook:
    def __init__(self, content: Content) -> None:
        self.broken: list[Placed] = []  # a TSY001 for each cell that is left out
        self._origins: list[Origin] = []
        code: list[str] = []
        cells = _python_cells(content)
        for cell, text in cells:
            typed = split_lines(text)
            lines = ipython.to_python(typed)
            python = "".join(line.code for line in lines)
            error = ipython.syntax_error(python)
            if error:
                number = max(1, min(error[0], len(typed)))
                reason = f"it is not valid Python ({error[1]})"
                finding = unanalysed(reason, "fix it", number, what="cell")
                self.broken.append(Placed(finding, typed[number - 1].rstrip("\n"), cell))
                continue
            code.append(python)
            self._origins += (
                Origin(cell, index + 1, line.shift, typed[index].rstrip("\n"))
                for index, line in enumerate(lines)
            )
        self.source = "".join(code)
        if not any(spells_torch(text) for _, text in cells):
            self.broken = []  # as for a script, a syntax error matters only where torch is used

    def place(self, finding: Finding) -> Placed:
        """Move a finding in `source` to its cell."""
        start, end = self._origin(finding.line), self._origin(finding.end_line)
        placed = finding._replace(
            line=start.line,
            column=finding.column + start.shift,
            end_line=end.line,
            end_column=finding.end_column + end.shift,
            problem=_LINE_MENTION.sub(self._mention, finding.problem),
            evidence=_LINE_MENTION.sub(self._mention, finding.evidence),
            advice=_LINE_MENTION.sub(self._mention, finding.advice),
            fix="",
            edits=(),
        )
        return Placed(placed, start.text, start.cell)

    def cell_and_line(self, line: int) -> tuple[int, int]:
        return self._origin(line)[:2]

    def line_in_words(self, line: int) -> str:
        return "{1} of cell {0}".format(*self.cell_and_line(line))

    def _origin(self, line: int) -> Origin:
        return self._origins[max(1, min(line, len(self._origins))) - 1]

    def _mention(self, match: re.Match[str]) -> str:
        return match[0] if match[1] is None else f"line {self.line_in_words(int(match[1]))}"


def _python_cells(content: Content) -> list[tuple[int, str]]:
    text = content if isinstance(content, str) else decode(content)
    if not text.strip():  # what an editor's "New file" leaves
        return []
    try:
        document = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise NotANotebook(f"it is not valid JSON ({error})") from None
    if _get(document, "worksheets") is not None:
        raise NotANotebook("its format is older than nbformat 4")
    cells = _get(document, "cells")
    if not isinstance(cells, list):
        raise NotANotebook("it has no list of cells")
    if not _is_python(
        _get(document, "metadata", "kernelspec", "language")
        or _get(document, "metadata", "language_info", "name")
    ):
        return []
    found = []
    for number, cell in enumerate(cells, 1):
        kind = _get(cell, "cell_type")
        if not isinstance(kind, str):
            raise NotANotebook(f"cell {number} has no cell_type")
        if kind != "code" or not _is_python(_get(cell, "metadata", "vscode", "languageId")):
            continue
        source = cell.get("source") or ""
        parts = source if isinstance(source, list) else [source]
        if not all(isinstance(part, str) for part in parts):
            raise NotANotebook(f"the source of cell {number} is not text")
        found.append((number, "".join(parts)))
    return found


def _is_python(language: object) -> bool:
    return not (isinstance(language, str) and language) or "python" in language.lower()


def _get(value: Any, *keys: str) -> Any:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value
