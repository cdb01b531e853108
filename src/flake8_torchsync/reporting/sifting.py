"""From the engine's findings in one document to what is shown of them."""

from typing import NamedTuple

from flake8_torchsync.findings import UNANALYSED, Finding, unanalysed
from flake8_torchsync.reporting import baseline
from flake8_torchsync.reporting.noqa import unsuppressed
from flake8_torchsync.reporting.policy import Policy
from flake8_torchsync.reporting.reports import Report
from flake8_torchsync.syntax.notebook import NotANotebook, Notebook
from flake8_torchsync.syntax.text import Content, as_text, is_utf16, split_lines


class Sifted(NamedTuple):
    reports: list[Report]  # what is shown
    accepted: int  # findings that the baseline hid
    unmatched: list[baseline.Entry]
    analysed: bool  # all of it, so an unmatched entry is really gone


def sift(policy: Policy, content: Content, findings: list[Finding]) -> Sifted:
    """Apply `noqa`, the selection and the baseline, and move a notebook's findings to its cells."""
    reports = _reports(policy, content, findings)
    analysed = all(report.finding.code != UNANALYSED for report in reports)
    selected = [r._replace(finding=f) for r in reports if (f := policy.codes.shown(r.finding))]
    new, unmatched = baseline.compare(selected, policy.accepted)
    return Sifted([selected[i] for i in new], len(selected) - len(new), unmatched, analysed)


def _reports(policy: Policy, content: Content, findings: list[Finding]) -> list[Report]:
    name = policy.name
    if policy.path.suffix == ".ipynb":
        return _in_notebook(name, content, findings)
    if is_utf16(content):
        failure = unanalysed("it is UTF-16, which Python cannot run", "save it as UTF-8")
        return [Report(name, failure)]
    if not findings:
        return []
    text = as_text(content)
    lines = dict(enumerate(split_lines(text), 1))
    return [
        Report(name, f, lines.get(f.line, "").rstrip("\n")) for f in unsuppressed(findings, text)
    ]


def _in_notebook(name: str, content: Content, findings: list[Finding]) -> list[Report]:
    try:
        notebook = Notebook(content)
    except NotANotebook as error:
        return [Report(name, unanalysed(str(error), "save it again from Jupyter or exclude it"))]
    if not notebook.source and findings:
        return [Report(name, finding) for finding in findings]
    placed = [*map(notebook.place, unsuppressed(findings, notebook.source)), *notebook.broken]
    return [Report(name, *found) for found in sorted(placed, key=lambda found: found.cell)]
