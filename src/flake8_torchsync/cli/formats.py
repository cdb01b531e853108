"""The output formats."""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from urllib.parse import quote

from flake8_torchsync import __version__
from flake8_torchsync.reporting.reports import Report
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
    yield _dump(list(map(_as_object, reports)))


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


def sarif(reports: Sequence[Report]) -> Iterator[Styled]:
    from flake8_torchsync.rules import RULES

    rules = [
        {
            "id": rule.code,
            "name": rule.name,
            "shortDescription": {"text": rule.summary},
            "help": {"text": rule.page, "markdown": rule.page},
        }
        for _, rule in sorted(RULES.items())
    ]
    results: list[dict[str, object]] = []
    for report in reports:
        message, region = _in_file(report)
        names = ("startLine", "startColumn", "endLine", "endColumn")
        location = _location(report.path, dict(zip(names, region, strict=True)))
        results.append(
            {
                "ruleId": report.finding.code,
                "level": report.finding.severity,
                # SARIF reads `[text](target)` as a link.
                "message": {"text": re.sub(r"\[([^\[\]]*)\](?=\()", r"\\[\1\\]", message)},
                "locations": [location],
            }
        )
        if report.way:
            stops = [_location(s.path, {"startLine": 1 if s.cell else s.line}) for s in report.way]
            flow = {"locations": [{"location": stop} for stop in (*stops, location)]}
            results[-1]["codeFlows"] = [{"threadFlows": [flow]}]
    driver = {"name": "torchsync", "version": __version__, "rules": rules}
    run = {"tool": {"driver": driver}, "columnKind": "unicodeCodePoints", "results": results}
    schema = "https://json.schemastore.org/sarif-2.1.0.json"
    yield _dump({"$schema": schema, "version": "2.1.0", "runs": [run]})


def _location(name: str, region: dict[str, int]) -> dict[str, object]:
    path = Path(name)
    uri = path.as_uri() if path.is_absolute() else quote(name, errors="surrogateescape")
    return {"physicalLocation": {"artifactLocation": {"uri": uri}, "region": region}}


def github(reports: Sequence[Report]) -> Iterator[Styled]:
    def escape(text: str) -> str:
        return printable(text).replace("%", "%25")

    for report in reports:
        message, (line, column, end_line, end_column) = _in_file(report)
        file = escape(report.path).replace(":", "%3A").replace(",", "%2C")
        place = f"file={file},line={line},endLine={end_line}"
        if line == end_line:  # GitHub takes columns only within one line
            place += f",col={column},endColumn={end_column}"
        code = report.finding.code
        # The job's log shows only the text, so that repeats the place.
        text = escape(f"{report.path}:{line}:{column}: {code} {message}")
        yield f"::error title={code},{place}::{text}\n", ""


def statistics(reports: Sequence[Report]) -> Iterator[Styled]:
    from flake8_torchsync.rules import RULES

    counts = Counter(report.finding.code for report in reports)
    for code, count in sorted(counts.items(), key=lambda item: (-item[1], item[0])):
        yield f"{count:5}  ", "bold"
        yield code, "bold red"
        yield f"  {RULES[code].name}\n", ""


FORMATS: dict[str, Callable[[Sequence[Report]], Iterator[Styled]]] = {
    "full": full,
    "concise": concise,
    "json": as_json,
    "sarif": sarif,
    "github": github,
}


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


def _in_file(report: Report) -> tuple[str, tuple[int, int, int, int]]:
    """The message and 1-based region for tools that know files but not cells."""
    found = report.finding
    if report.cell:
        return f"cell {report.cell}, line {found.line}: {found.message}", (1, 1, 1, 1)
    return found.message, (found.line, found.column + 1, found.end_line, found.end_column + 1)


def _dump(document: object) -> Styled:
    # The same JSON value, without what GitHub's runner would take for a command.
    return json.dumps(document, indent=2).replace("##[", "##\\u005b") + "\n", ""
