"""From the engine's findings in one document to what is shown of them."""

from typing import NamedTuple

from flake8_torchsync.findings import UNANALYSED, Finding, unanalysed
from flake8_torchsync.selection import baseline
from flake8_torchsync.selection.comments import comments_in
from flake8_torchsync.selection.policy import Policy
from flake8_torchsync.selection.reports import Report
from flake8_torchsync.selection.unused import unused
from flake8_torchsync.syntax.notebook import NotANotebook, Notebook, is_notebook
from flake8_torchsync.syntax.text import Content, as_text, is_utf16, split_lines


class Unmatched(NamedTuple):
    """The baseline's entries that accept none of the findings that were asked for."""

    stale: list[baseline.Entry]
    kept: list[baseline.Entry]  # this run does not look for them


class Sifted(NamedTuple):
    reports: list[Report]  # what is shown
    accepted: list[Report]  # what the baseline hides
    unmatched: Unmatched
    analysed: bool  # all of the document


def sift(policy: Policy, content: Content, findings: list[Finding]) -> Sifted:
    """Apply comments, the selection and the baseline, and move a notebook's findings to its cells.

    To tell stale entries and unused comments, it needs the findings of `policy.widest`.
    """
    reports, idle, analysed = _unsilenced(policy, content, findings)
    asked, others = [], []
    for report in reports:
        finding = report.finding
        if finding.code in policy.codes and (policy.settings.strict or not finding.strict):
            asked.append(report)
        else:
            others.append(report)
    new, accepted, left = baseline.compare(asked, policy.accepted)
    missing = baseline.compare(others, left)[2] if analysed else []
    stale = [entry for entry in missing if entry.code in policy.codes]
    for entry in stale:
        left.remove(entry)
    if idle and analysed:
        new = sorted(new + idle, key=lambda report: (report.cell or 0, report.finding[:2]))
    return Sifted(new, accepted, Unmatched(stale, left), analysed)


def _unsilenced(
    policy: Policy, content: Content, findings: list[Finding]
) -> tuple[list[Report], list[Report], bool]:
    """What no comment silences, the comments that silence nothing, and if all was analysed."""
    name, notebook = policy.name, None
    if is_notebook(policy.path) and content:
        try:
            notebook = Notebook(content)
        except NotANotebook as error:
            failure = unanalysed(str(error), "save it again from Jupyter or exclude it")
            return [Report(name, failure)], [], False
    elif is_utf16(content):
        failure = unanalysed("it is UTF-16, which Python cannot run", "save it as UTF-8")
        return [Report(name, failure)], [], False
    elif not (findings or policy.report_unused):
        return [], [], True

    source = notebook.source if notebook else as_text(content)
    lines = dict(enumerate(split_lines(source), 1))

    def placed(finding: Finding) -> Report:
        if notebook and source:
            return Report(name, *notebook.place(finding))
        return Report(name, finding, lines.get(finding.line, "").rstrip("\n"))

    comments = comments_in(source)
    reports = [
        placed(finding)
        for finding in findings
        if not any(comment.silences(finding.line, finding.code) for comment in comments)
    ]
    broken = [Report(name, *cell) for cell in notebook.broken] if notebook else []
    idle = unused(comments, findings, policy.codes) if policy.report_unused else ()
    analysed = not broken and all(finding.code != UNANALYSED for finding in findings)
    return sorted(reports + broken, key=lambda r: r.cell or 0), [*map(placed, idle)], analysed
