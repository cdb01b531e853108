"""Open files, each with the last text of it that was valid Python."""

import json
from collections.abc import Iterable
from functools import cached_property

from flake8_torchsync.findings import Finding
from flake8_torchsync.selection.policy import Policy
from flake8_torchsync.selection.reports import Report
from flake8_torchsync.server.messages import Buffer, Part
from flake8_torchsync.server.text import Text, python_in, same_lines
from flake8_torchsync.syntax import ipython
from flake8_torchsync.syntax.notebook import is_notebook
from flake8_torchsync.syntax.outlining import failure_to_read
from flake8_torchsync.syntax.text import split_lines

# Of the versions that were typed while the analyst was busy, so many are tried.
_MAX_BACKLOG = 50


class Draft:
    """One version of a file or a cell. While it is half typed, an earlier one is analysed."""

    def __init__(self, part: Part, encoding: str, is_cell: bool, earlier: "Draft | None") -> None:
        self.part = part
        self.is_cell = is_cell
        self._encoding = encoding
        # Newest first. The last is known to be valid, unless none has been.
        self._versions: list[str] = [python_in(part.text), *(earlier._versions if earlier else ())]
        del self._versions[_MAX_BACKLOG:-1]
        self._typed = self._versions[0]

    @cached_property
    def text(self) -> Text:
        return Text(self.part.text, self._encoding)

    @cached_property
    def good(self) -> str:
        found = next(filter(self._is_valid, self._versions), None)
        self._versions = [] if found is None else [found]
        return self._typed if found is None else found

    @property
    def is_half_typed(self) -> bool:
        return self.good != self._typed

    def line_now(self, line: int) -> int | None:
        """Where a line of the good text is, unless it has been edited."""
        return self._same_lines.get(line) if self.is_half_typed else line

    def python(self) -> str:
        """What is typed, line for line, without IPython's additions."""
        return _without_magics(self._typed) if self.is_cell else self._typed

    @cached_property
    def _same_lines(self) -> dict[int, int]:
        return same_lines(self.good, self._typed)

    def _is_valid(self, source: str) -> bool:
        if not self.is_cell:
            return failure_to_read(source) is None
        return self.part.language != "python" or not ipython.syntax_error(_without_magics(source))


class OpenFile:
    def __init__(self, buffer: Buffer, encoding: str, earlier: "OpenFile | None") -> None:
        self.path = buffer.path
        self.is_alone = buffer.is_alone
        self.is_notebook = is_notebook(buffer.path)
        known = {draft.part.uri: draft for draft in earlier.drafts} if earlier else {}
        self.drafts: list[Draft] = []
        for part in buffer.parts:
            draft = known.get(part.uri)
            is_same = draft and draft.part == part
            self.drafts.append(
                draft if draft and is_same else Draft(part, encoding, self.is_notebook, draft)
            )
        self.policy: Policy | None = earlier.policy if earlier else None  # None: it is not checked
        self.reports: list[Report] | None = None  # those last published for this version

    @cached_property
    def content(self) -> str:
        """What is analysed."""
        return self._joined(draft.good for draft in self.drafts)

    @property
    def typed(self) -> str:
        return self._joined(draft.text.source for draft in self.drafts)

    @property
    def is_half_typed(self) -> bool:
        return any(draft.is_half_typed for draft in self.drafts)

    def syntax_errors(self) -> list[Finding]:
        """Those of a notebook are found as its findings are placed."""
        failure = None if self.is_notebook else failure_to_read(self.typed)
        return [failure] if failure else []

    def draft_of(self, cell: int | None) -> Draft | None:
        number = cell or 1
        return self.drafts[number - 1] if number <= len(self.drafts) else None

    def _joined(self, sources: Iterable[str]) -> str:
        if not self.is_notebook:
            return "".join(sources)
        cells = [
            {"cell_type": "code" if draft.part.language == "python" else "raw", "source": source}
            for draft, source in zip(self.drafts, sources, strict=True)
        ]
        return json.dumps({"cells": cells})


def _without_magics(source: str) -> str:
    return "".join(line.code for line in ipython.to_python(split_lines(source)))
