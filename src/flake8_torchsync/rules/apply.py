"""Runs the rules over one file's analysis."""

from flake8_torchsync.findings import Edit, Finding
from flake8_torchsync.rules import RULES
from flake8_torchsync.rules.analysis import Analysis


def findings_of(analysis: Analysis) -> list[Finding]:
    locator = analysis.locator
    findings = []
    seen: set[object] = set()
    for rule in RULES.values():
        if rule.strict and not analysis.strict:
            continue
        for report in rule.check(analysis):
            # One finding for a node, and one for what a statement does several times over.
            keys = report.node, (locator.statement(report.node), report.topic or report.problem)
            if not seen.isdisjoint(keys):
                continue
            seen.update(keys)
            *span, scope, snippet = locator.place(report.node)
            text = rule.code, report.problem, report.evidence, report.advice, scope, snippet
            finding = Finding._make((*span, *text, "", None))
            if rewrite := report.rewrite:
                edit = Edit(rewrite.kind, locator.address(rewrite.target), rewrite.text)
                finding = finding._replace(fix="safe" if rewrite.safe else "unsafe", edit=edit)
            findings.append(finding)
    return sorted(findings, key=lambda finding: finding[:-1])
