"""Shows a finding in unchanged code at the changed lines that lead to it."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from difflib import SequenceMatcher
from functools import cached_property

from flake8_torchsync.findings import Finding, Stop
from flake8_torchsync.selection.comments import Comment, comments_in
from flake8_torchsync.selection.policy import Policy
from flake8_torchsync.selection.reports import Report
from flake8_torchsync.syntax.notebook import NotANotebook, Notebook, is_notebook
from flake8_torchsync.syntax.text import Content, as_text, split_lines


class ChangedFile:
    """A line is named by its cell and its number in that."""

    def __init__(self, policy: Policy, before: Content | None, after: Content) -> None:
        self._policy = policy
        self._before = before or ""
        self._after = after

    def has_written(self, cell: int | None, line: int) -> bool:
        return (cell, line) in self._written

    def text_of(self, stop: Stop) -> str:
        return self._written[stop.cell, stop.line][1]

    def silences(self, stop: Stop, code: str) -> bool:
        number = self._written[stop.cell, stop.line][0]
        is_silenced = any(comment.silences(number, code) for comment in self._comments)
        return is_silenced or code not in self._policy.codes

    @cached_property
    def _comments(self) -> list[Comment]:
        return comments_in(self._parsed(self._after)[0])

    @cached_property
    def _written(self) -> dict[tuple[int | None, int], tuple[int, str]]:
        """The lines that the change wrote, each with its number in the whole file and its text."""
        (before, _), (after, notebook) = map(self._parsed, (self._before, self._after))
        old, new = ([line.rstrip() for line in split_lines(text)] for text in (before, after))
        blocks = SequenceMatcher(None, old, new, False).get_opcodes()
        written = (n + 1 for kind, _, _, *span in blocks if kind != "equal" for n in range(*span))
        return {
            notebook.cell_and_line(n) if notebook else (None, n): (n, new[n - 1]) for n in written
        }

    def _parsed(self, content: Content) -> tuple[str, Notebook | None]:
        try:
            notebook = Notebook(content) if is_notebook(self._policy.path) else None
        except NotANotebook:
            return "", None
        return notebook.source if notebook else as_text(content), notebook


def at_causes(
    reports: Iterable[Report], changed: Mapping[str, ChangedFile]
) -> tuple[list[Report], list[Report]]:
    """Those that stay where they are, and one report for each line that causes others."""
    staying, caused = [], defaultdict[Stop, list[Report]](list)
    for report in reports:
        stops = _causes_of(report, changed)
        if not stops:
            staying.append(report)
        for stop in stops:
            if not changed[stop.path].silences(stop, report.finding.code):
                caused[stop].append(report)
    return staying, [
        _standing_for(stop, changed[stop.path].text_of(stop), waits)
        for stop, waits in caused.items()
    ]


def _causes_of(report: Report, changed: Mapping[str, ChangedFile]) -> list[Stop]:
    """On each new way to it, the nearest changed line."""

    def is_written(path: str, cell: int | None, line: int) -> bool:
        return path in changed and changed[path].has_written(cell, line)

    if is_written(report.path, report.cell, report.finding.line):
        return []
    ways, causes = report.finding.ways, {}
    for way in ways[: len(ways) - report.known_ways]:
        stops = (report.as_shown(stop) for stop in (*reversed(way.calls), way.start) if stop)
        if stop := next((s for s in stops if is_written(s.path, s.cell, s.line)), None):
            causes[stop.path, stop.cell, stop.line] = stop
    return list(causes.values())


def _standing_for(stop: Stop, text: str, waits: list[Report]) -> Report:
    waits.sort(key=lambda w: (w.finding.severity == "error", w.finding.cost), reverse=True)
    worst, more = waits[0].finding, len(waits) - 1
    cell = f" of cell {waits[0].cell}" if waits[0].cell else ""
    where = f"on line {worst.line}{cell} of {waits[0].path}" + f", and {more} more" * bool(more)
    span = stop.line, len(text) - len(text.lstrip()), stop.line, len(text)
    words = worst.code, f"through this line, {worst.problem}", where, f"there, {worst.advice}"
    finding = Finding(*span, *words, stop.scope, stop.code, cost=worst.cost)
    lead = Report(stop.path, finding, text, stop.cell)
    return lead._replace(parts=(lead, *waits))
