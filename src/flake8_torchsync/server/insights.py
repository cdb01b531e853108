"""Hovers and inlay hints."""

import re
from collections.abc import Callable

from lsprotocol import types

from flake8_torchsync.findings import Stop, unanalysed
from flake8_torchsync.ide.hints import hints_of
from flake8_torchsync.ide.hovers import Hovers, Note
from flake8_torchsync.ide.views import Viewer
from flake8_torchsync.rules import RULES
from flake8_torchsync.server.drafts import Draft, OpenFile
from flake8_torchsync.syntax.locator import Span
from flake8_torchsync.syntax.notebook import Notebook
from flake8_torchsync.syntax.text import split_lines
from flake8_torchsync.terminal import printable

_SILENCER = re.compile(r"#\s*(noqa|torchsync:\s*ignore)", re.IGNORECASE)
_CODE = re.compile(r"TSY\d+")
_MAX_STOPS = 3


def rule_at(draft: Draft, position: types.Position, markdown: bool) -> types.Hover | None:
    line, column = draft.text.place(position)
    text = draft.text.line(line)
    comment = _SILENCER.search(text)
    for code in _CODE.finditer(text, comment.end()) if comment else ():
        if code.start() <= column < code.end() and code[0] in RULES:
            span = draft.text.range(line, code.start(), line, code.end())
            return _hover(RULES[code[0]].page, span, markdown)
    return None


def name_at(
    viewer: Viewer, file: OpenFile, draft: Draft, position: types.Position, markdown: bool
) -> types.Hover | None:
    typed, column = draft.text.place(position)
    line, shift = _Lines(file, draft).analysed.get(typed, (0, 0))
    insight = Hovers(viewer).at(line, column - shift) if line else None
    if insight is None:
        return None
    lines = (", ".join(_worded(note, file) for note in notes) for notes in insight.lines)
    span = draft.text.range(typed, insight.span[1] + shift, typed, insight.span[3] + shift)
    return _hover(("  \n" if markdown else "\n").join(lines), span, markdown)


def hints_in(
    viewer: Viewer, file: OpenFile, draft: Draft, within: types.Range
) -> list[types.InlayHint]:
    lines, found = _Lines(file, draft), []
    for span, wait in hints_of(viewer):
        if (end := lines.end_of(span)) and within.start <= end <= within.end:
            label = printable(f"waits {_place(wait, file, str)}")
            tooltip = printable(f"The host waits for the GPU at {wait.code}")
            found.append(types.InlayHint(end, label, tooltip=tooltip, padding_left=True))
    return found


class _Lines:
    """Between a file or a cell as it is typed, and the source that was analysed."""

    def __init__(self, file: OpenFile, draft: Draft) -> None:
        self._draft = draft
        if file.is_notebook:
            notebook, cell = Notebook(file.content), file.drafts.index(draft) + 1
            blank = unanalysed("", "")
            own = [
                (number, placed.finding.line, placed.finding.column)
                for number in range(1, notebook.source.count("\n") + 1)
                if (placed := notebook.place(blank._replace(line=number))).cell == cell
            ]
        else:
            own = [(number, number, 0) for number in range(1, len(split_lines(draft.good)) + 1)]
        # By each typed line: the analysed one, and how far right of that its code stands.
        self.analysed = {
            typed: (number, shift) for number, line, shift in own if (typed := draft.line_now(line))
        }

    def end_of(self, span: Span) -> types.Position | None:
        for typed, (line, shift) in self.analysed.items():
            if line == span[2]:
                return self._draft.text.position(typed, span[3] + shift)
        return None


def _hover(text: str, span: types.Range, markdown: bool) -> types.Hover:
    kind = types.MarkupKind.Markdown if markdown else types.MarkupKind.PlainText
    return types.Hover(types.MarkupContent(kind, text), span)


def _worded(note: Note, file: OpenFile) -> str:
    stops = [
        " ".join(
            filter(
                None, (stop.code and _quoted(stop.code), _scope(stop), _place(stop, file, _quoted))
            )
        )
        for stop in note.stops[:_MAX_STOPS]
    ]
    if more := len(note.stops[_MAX_STOPS:]):
        stops.append(f"{more} more")
    return f"{note.words} {' or '.join(stops)}".rstrip()


def _scope(stop: Stop) -> str:
    return f"of {_quoted(stop.scope)}" if stop.scope else ""


def _place(stop: Stop, file: OpenFile, quote: Callable[[str], str]) -> str:
    if stop.path != file.path.name:
        return f"in {quote(stop.place)}"
    return f"on line {stop.line}" + (f" of cell {stop.cell}" if stop.cell else "")


def _quoted(code: str) -> str:
    """A code span that nothing in it can end."""
    fence = "`" * (1 + max(map(len, re.findall("`+", code)), default=0))
    padding = " " if len(fence) > 1 else ""
    return f"{fence}{padding}{printable(code)}{padding}{fence}"
