"""Runs the rules over one file's analysis."""

from collections.abc import Iterator

from flake8_torchsync.findings import Cost, Finding
from flake8_torchsync.rules import RULES
from flake8_torchsync.rules.analysis import Analysis, Fix
from flake8_torchsync.rules.rule import Rule, Violation


def findings_of(analysis: Analysis, strict: bool) -> list[Finding]:
    findings: dict[object, Finding] = {}
    seen: set[object] = set()
    for analysis.strict in (False, True) if strict else (False,):
        for rule, report in _reports(analysis):
            # One finding for a node, and one for what a statement does several times over.
            deed = analysis.statement(report.node), report.topic or report.problem
            if report.node in seen:
                continue
            if deed not in findings:
                seen.add(report.node)
                findings[deed] = _finding(analysis, rule, report)
            elif (fix := report.cure.fix) and fix.level == findings[deed].fix and not fix.private:
                findings[deed] = findings[deed]._replace(edits=findings[deed].edits + fix.edits)
    return sorted(findings.values(), key=lambda finding: finding[:8])


def _reports(analysis: Analysis) -> Iterator[tuple[Rule, Violation]]:
    for rule in sorted(RULES.values(), key=lambda rule: not rule.overrules):
        if analysis.can_have(rule.needs):
            yield from ((rule, report) for report in rule.check(analysis))


def _finding(analysis: Analysis, rule: Rule, report: Violation) -> Finding:
    locator = analysis.locator
    line, column, end_line, end_column, scope, snippet = locator.place(report.node)
    cure = report.cure
    edits, level, private, if_named, moves_read = cure.fix or Fix((), "")
    span = line, column, end_line, end_column
    text = rule.code, report.problem, report.evidence, cure.words, scope, snippet
    ways = analysis.ways_to(report.node)
    finding = Finding(*span, *text, level, edits, ways, analysis.strict, private, if_named)
    finding = finding._replace(lull=analysis.lull_of(report.node), moves_read=moves_read)
    cost = analysis.cost_of(report.node)
    if cost is None:
        return finding._replace(cost=Cost.of_fault(rule.code))
    ties = analysis.ties_of(report.node) + (f"{scope} {cure.words}",) * cure.is_shared
    return finding._replace(cost=cost, ties=ties if rule.merges else ())
