"""One finding for waits that one change removes, or that have no real GPU work between them.

It comes after comments, the selection and the baseline, so each of those covers its own line only.
"""

import re
from collections.abc import Sequence

from flake8_torchsync.findings import Finding
from flake8_torchsync.selection.reports import Report

_CODE = re.compile("`[^`]*`")


def merged(reports: Sequence[Report]) -> list[Report]:
    """Of one file, in order. A notebook's cells are kept apart, as each has its own lines."""
    leads = list(range(len(reports)))

    def lead_of(index: int) -> int:
        while leads[index] != index:
            index = leads[index]
        return index

    holders: dict[tuple[int | None, str], int] = {}
    for index, report in enumerate(reports):
        for tie in report.finding.ties:
            first, second = sorted(
                map(lead_of, (index, holders.setdefault((report.cell, tie), index)))
            )
            leads[second] = first
    groups: dict[int, list[Report]] = {}
    for index, report in enumerate(reports):
        groups.setdefault(lead_of(index), []).append(report)
    return [
        group[0]._replace(finding=_standing_for([r.finding for r in group]), parts=tuple(group))
        if group[1:]
        else group[0]
        for group in groups.values()
    ]


def _standing_for(findings: list[Finding]) -> Finding:
    lead = findings[0]
    # Cures that differ only in the names are one, and are named once.
    distinct: dict[str, Finding] = {}
    for finding in findings:
        distinct.setdefault(_CODE.sub("", finding.advice), finding)
    others = list(distinct.values())[1:]
    advice = lead.advice + "".join(f"; on line {other.line}, {other.advice}" for other in others)
    if lines := sorted({finding.line for finding in findings} - {lead.line}):
        advice += f" (also line{'s' * (len(lines) > 1)} {', '.join(map(str, lines))})"
    return lead._replace(advice=advice, cost=max(finding.cost for finding in findings))
