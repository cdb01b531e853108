"""Reports as the protocol's diagnostics."""

import contextlib
from collections.abc import Iterator, Mapping
from functools import cache
from pathlib import Path

from lsprotocol import types

from flake8_torchsync.config import absolute
from flake8_torchsync.engine.cache import cache_folder
from flake8_torchsync.findings import Stop
from flake8_torchsync.rules import RULES
from flake8_torchsync.selection.reports import Report
from flake8_torchsync.server.drafts import Draft, OpenFile
from flake8_torchsync.terminal import printable

SOURCE = "torchsync"
_SEVERITIES = {"error": types.DiagnosticSeverity.Error, "warning": types.DiagnosticSeverity.Warning}


def moved(file: OpenFile, reports: list[Report]) -> Iterator[Report]:
    """The reports on the good text, at their places in what is typed. Edited lines have none."""
    for report in reports:
        draft, finding = file.draft_of(report.cell), report.finding
        if (
            draft
            and (line := draft.line_now(finding.line))
            and (end := draft.line_now(finding.end_line))
        ):
            yield report._replace(finding=finding._replace(line=line, end_line=end))


def diagnostic_of(
    report: Report, draft: Draft, file: OpenFile, files: Mapping[Path, OpenFile]
) -> types.Diagnostic:
    finding = report.finding
    page = _page_of(finding.code)
    way = (*finding.loops[:1], *finding.calls)
    related = [
        types.DiagnosticRelatedInformation(_location(stop, file, files), _caption(stop, role))
        for role, stops in (("", way), ("also reached from ", finding.loops[1:]))
        for stop in stops
    ]
    for other in (part.finding for part in report.parts[1:]):
        place = types.Location(draft.part.uri, draft.text.range(*other[:4]))
        related.append(
            types.DiagnosticRelatedInformation(
                place, printable(f"also {other.code} {other.message}")
            )
        )
    return types.Diagnostic(
        range=draft.text.range(*finding[:4]),
        message=printable(finding.message),
        severity=_SEVERITIES[finding.severity],
        code=finding.code,
        code_description=types.CodeDescription(page) if page else None,
        source=SOURCE,
        related_information=related or None,
    )


def _caption(stop: Stop, role: str) -> str:
    cell = f"cell {stop.cell}, line {stop.line}, " if stop.cell else ""
    scope = f"in {stop.scope}" if stop.scope else "at the top level"
    return printable(f"{role}{stop.code} ({cell}{scope})")


def _location(stop: Stop, file: OpenFile, files: Mapping[Path, OpenFile]) -> types.Location:
    path = absolute(file.path.parent / stop.path)
    draft = files[path].draft_of(stop.cell) if path in files else None
    if draft:
        uri, line = draft.part.uri, draft.line_now(stop.line) or stop.line
    else:
        uri, line = path.as_uri(), 1 if stop.cell else stop.line
    start = types.Position(line - 1, 0)
    return types.Location(uri, types.Range(start, start))


@cache
def _page_of(code: str) -> str | None:
    """The rule's page as a file, since the installed version's pages are at no address."""
    with contextlib.suppress(OSError, KeyError):
        page, file = RULES[code].page, cache_folder() / "rules" / f"{code}.md"
        cache_folder().mkdir(parents=True, exist_ok=True, mode=0o700)
        file.parent.mkdir(exist_ok=True)
        file.write_text(page, encoding="utf-8")
        return file.as_uri()
    return None
