"""Runs the rules over one file's analysis."""

from collections.abc import Iterator

from flake8_torchsync.findings import Finding
from flake8_torchsync.rules import RULES
from flake8_torchsync.rules.analysis import Analysis, Fix
from flake8_torchsync.rules.rule import Report, Rule


def findings_of(analysis: Analysis, strict: bool) -> list[Finding]:
    findings: list[Finding] = []
    seen: dict[object, int] = {}  # the index of the finding that stands for each key
    for analysis.strict in (False, True) if strict else (False,):
        for rule, report in _reports(analysis):
            # One finding for a node, and one for what a statement does several times over.
            keys = report.node, (analysis.statement(report.node), report.topic or report.problem)
            index = next((seen[key] for key in keys if key in seen), None)
            if index is None:
                seen.update(dict.fromkeys(keys, len(findings)))
                findings.append(_finding(analysis, rule, report))
            elif findings[index].former == rule.code and not findings[index].former_mode:
                mode = "strict" if analysis.strict else "default"
                findings[index] = findings[index]._replace(former_mode=mode)
    return sorted(findings, key=lambda finding: finding[:8])


def _reports(analysis: Analysis) -> Iterator[tuple[Rule, Report]]:
    for rule in sorted(RULES.values(), key=lambda rule: not rule.overrules):
        if analysis.strict or not rule.strict:
            yield from ((rule, report) for report in rule.check(analysis))


def _finding(analysis: Analysis, rule: Rule, report: Report) -> Finding:
    locator = analysis.locator
    line, column, end_line, end_column, scope, snippet = locator.place(report.node)
    edits, level, private, if_named = report.fix or Fix((), "")
    span = line, column, end_line, end_column
    text = rule.code, report.problem, report.evidence, report.advice, scope, snippet
    way = analysis.way_to(report.node)
    finding = Finding(*span, *text, level, edits, *way, analysis.strict, report.former)
    return finding._replace(former_mode="", private=private, fix_if_named=if_named)
