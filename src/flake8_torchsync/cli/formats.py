"""The output formats."""

import json
from collections import Counter
from collections.abc import Callable, Iterator, Sequence

from flake8_torchsync.selection.reports import Report
from flake8_torchsync.terminal import Styled, printable, width

EXCERPT_BEFORE, EXCERPT_AFTER = 100, 160  # characters kept around a finding's start
FIX_FLAGS = {"safe": "--fix", "unsafe": "--fix --unsafe-fixes"}


def full(reports: Sequence[Report]) -> Iterator[Styled]:
    for report in sorted(reports, key=lambda report: report.finding.severity != "error"):
        finding = report.finding
        yield from _heading(report, finding.problem)
        margin = " " * (len(str(finding.line)) + 2)
        if report.text.strip():
            before, marked, after = _excerpt(report)
            yield f" {finding.line} | ", "blue"
            yield before + marked + after + "\n", ""
            yield f"{margin}| {' ' * width(before)}", "blue"
            yield "^" * max(1, width(marked)), "bold red"
            yield "\n", ""
        way = report.way if finding.calls else []
        for label, text in (
            *(("from", f"{stop.place}: {stop.code}") for stop in way),
            ("note", "" if way else finding.evidence),
            ("help", finding.advice),
            ("fix", FIX_FLAGS.get(finding.fix)),
        ):
            if text:
                yield f"{margin}= {label}: ", "cyan"
                yield printable(text) + "\n", ""
        yield "\n", ""


def concise(reports: Sequence[Report]) -> Iterator[Styled]:
    for report in reports:
        yield from _heading(report, report.finding.message)


def as_json(reports: Sequence[Report]) -> Iterator[Styled]:
    yield dump(list(map(_as_object, reports)))


def _as_object(report: Report) -> dict[str, object]:
    finding = report.finding
    return {
        "path": report.path,
        "cell": report.cell,
        "line": finding.line,
        "column": finding.column + 1,
        "end_line": finding.end_line,
        "end_column": finding.end_column + 1,
        "code": finding.code,
        "message": finding.message,
        "fix": finding.fix or None,
        "severity": finding.severity,
        "chain": [
            {"path": s.path, "cell": s.cell, "line": s.line, "function": s.scope, "source": s.code}
            for s in report.way
        ],
    }


def statistics(reports: Sequence[Report]) -> Iterator[Styled]:
    from flake8_torchsync.cli.rule_pages import PAGES

    counts = Counter(report.finding.code for report in reports)
    for code, count in sorted(counts.items(), key=lambda item: (-item[1], item[0])):
        yield f"{count:5}  ", "bold"
        yield code, "bold red"
        yield f"  {PAGES[code].name}\n", ""


FORMATS: dict[str, Callable[[Sequence[Report]], Iterator[Styled]]] = {
    "full": full,
    "concise": concise,
    "json": as_json,
}


def dump(document: object) -> Styled:
    # The same JSON value, without what GitHub's runner would take for a command.
    return json.dumps(document, indent=2).replace("##[", "##\\u005b") + "\n", ""


def _heading(report: Report, text: str) -> Iterator[Styled]:
    finding = report.finding
    cell = f"cell {report.cell}:" if report.cell else ""
    yield printable(f"{report.path}:{cell}{finding.line}:{finding.column + 1}: "), "bold"
    yield finding.code, "bold red"
    yield f" {printable(text)}\n", ""


def _excerpt(report: Report) -> tuple[str, str, str]:
    """The source line before, in and after the finding."""
    finding, text = report.finding, report.text
    first = max(0, finding.column - EXCERPT_BEFORE)
    last = finding.column + EXCERPT_AFTER
    end = min(last, finding.end_column) if finding.end_line == finding.line else last
    before, marked, after = (
        printable(part.replace("\t", "    "))
        for part in (text[first : finding.column], text[finding.column : end], text[end:last])
    )
    return ("..." if first else "") + before, marked, after + ("..." if len(text) > last else "")
