"""Runs the rules over one parsed file."""

import ast

import libcst as cst

from flake8_torchsync.config import Settings
from flake8_torchsync.findings import Finding
from flake8_torchsync.rules import RULES
from flake8_torchsync.rules.analysis import Analysis
from flake8_torchsync.rules.rule import Rewrite
from flake8_torchsync.syntax.locator import Locator


def lint(
    module: cst.Module, tree: ast.Module, lines: list[str], settings: Settings
) -> dict[Finding, Rewrite | None]:
    """The findings in order, each with the rewrite that mends it."""
    locator = Locator(module, tree, lines)
    analysis = Analysis(module, locator, settings)
    findings: dict[Finding, Rewrite | None] = {}
    seen: set[object] = set()
    for rule in RULES.values():
        if rule.strict and not settings.strict:
            continue
        for report in rule.check(analysis):
            # One finding for a node, and one for what a statement does several times over.
            keys = report.node, (locator.statement(report.node), report.topic or report.problem)
            if not seen.isdisjoint(keys):
                continue
            seen.update(keys)
            *span, scope, snippet = locator.place(report.node)
            rewrite = report.rewrite
            fix = "" if rewrite is None else "safe" if rewrite.safe else "unsafe"
            text = rule.code, report.problem, report.evidence, report.advice, scope, snippet, fix
            findings[Finding._make((*span, *text))] = rewrite
    return dict(sorted(findings.items(), key=lambda item: item[0]))
