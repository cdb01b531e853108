"""Runs the rules over one file's analysis."""

from collections.abc import Iterator

from flake8_torchsync.findings import Edit, Finding
from flake8_torchsync.rules import RULES
from flake8_torchsync.rules.analysis import Analysis


def findings_of(analysis: Analysis, strict: bool) -> list[Finding]:
    seen: set[object] = set()
    findings = list(_new_findings(analysis, seen))
    if strict:
        analysis.strict = True
        findings += _new_findings(analysis, seen)
    return sorted(findings, key=lambda finding: finding[:8])


def _new_findings(analysis: Analysis, seen: set[object]) -> Iterator[Finding]:
    locator = analysis.locator
    for rule in sorted(RULES.values(), key=lambda rule: not rule.overrules):
        for report in rule.check(analysis) if analysis.strict or not rule.strict else ():
            # One finding for a node, and one for what a statement does several times over.
            keys = report.node, (locator.statement(report.node), report.topic or report.problem)
            if not seen.isdisjoint(keys):
                continue
            seen.update(keys)
            line, column, end_line, end_column, scope, snippet = locator.place(report.node)
            fix, edit = "", None
            if rewrite := report.rewrite:
                fix = "safe" if rewrite.safe else "unsafe"
                edit = Edit(rewrite.kind, locator.address(rewrite.target), rewrite.text)
            span = line, column, end_line, end_column
            text = rule.code, report.problem, report.evidence, report.advice, scope, snippet
            way = analysis.way_to(report.node)
            yield Finding(*span, *text, fix, edit, *way, analysis.strict, report.former)
