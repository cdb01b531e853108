"""From the engine's findings in one document to what is shown of them."""

from collections import Counter
from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import NamedTuple

from flake8_torchsync.cures.plans import Checked
from flake8_torchsync.findings import UNANALYSED, Finding, unanalysed
from flake8_torchsync.selection.comments import comments_in
from flake8_torchsync.selection.entries import (
    ACROSS_FILES,
    WITHIN_A_FILE,
    Entry,
    if_hotter,
    pair_up,
)
from flake8_torchsync.selection.policy import Policy
from flake8_torchsync.selection.reports import Report
from flake8_torchsync.selection.unused import unused
from flake8_torchsync.syntax.notebook import NotANotebook, Notebook, is_notebook
from flake8_torchsync.syntax.text import Content, as_text, is_utf16, split_lines


class Unmatched(NamedTuple):
    """The baseline's entries that accept none of the findings that were asked for."""

    stale: list[Entry]
    kept: list[Entry]  # this run does not look for them
    unasked: Sequence[Report] = ()  # findings without an entry that this run does not show
    moved: Mapping[Entry, int] = MappingProxyType({})  # in the whole run, to other files

    def strict_only(self, policy: Policy) -> list[Finding]:
        """What `--strict` would add to the run."""
        return [report.finding for report in self.unasked if report.finding.code in policy.codes]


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
    paired, left = pair_up([*asked, *others], policy.accepted, WITHIN_A_FILE)
    new, accepted = _split(asked, paired)
    stale = [entry for entry in left if analysed and entry.code in policy.codes]
    kept = [entry for index, entry in paired.items() if index >= len(asked)]
    kept += (entry for entry in left if not (analysed and entry.code in policy.codes))
    unasked = [report for index, report in enumerate(others, len(asked)) if index not in paired]
    if idle and analysed:
        new = sorted(new + idle, key=lambda report: (report.cell or 0, report.finding[:2]))
    return Sifted(new, accepted, Unmatched(stale, kept, unasked), analysed)


def sift_alone(policy: Policy, content: Content, findings: list[Finding]) -> list[Report]:
    """What is shown of a document when no other is looked at."""
    return follow_moves([policy], [sift(policy, content, findings)])[0].reports


def to_mend(policy: Policy, content: Content, findings: list[Finding]) -> Checked:
    """The same for a fix, which needs the findings of strict mode."""
    (sifted,) = follow_moves([policy], [sift(policy, content, findings)])
    shown = [report.finding for report in sifted.reports]
    return Checked(findings, shown, sifted.unmatched.strict_only(policy))


def follow_moves(policies: Sequence[Policy], sifted: Sequence[Sifted]) -> list[Sifted]:
    """Let an entry that has left one file accept what is new in another."""
    found = list(sifted)
    for file in dict.fromkeys(policy.baseline for policy in policies):
        numbers = [n for n, policy in enumerate(policies) if policy.baseline == file]
        gone = [entry for n in numbers for entry in found[n].unmatched.stale]
        gone += policies[numbers[0]].orphans
        fresh = {
            n: [report for report in found[n].reports if not report.is_hotter] for n in numbers
        }
        reports = [report for n in numbers for report in fresh[n]]
        reports += (report for n in numbers for report in found[n].unmatched.unasked)
        paired, _ = pair_up(reports, gone, ACROSS_FILES)
        entry_of = {id(reports[index]): entry for index, entry in paired.items()}
        moved = Counter(paired.values())
        for n in numbers if paired else ():
            own, unmatched = found[n].reports, found[n].unmatched
            here = {i: entry_of[id(r)] for i, r in enumerate(own) if id(r) in entry_of}
            new, accepted = _split(own, here)
            stale = list((Counter(unmatched.stale) - moved).elements())
            unmatched = unmatched._replace(stale=stale, moved=moved)
            found[n] = Sifted(new, found[n].accepted + accepted, unmatched, found[n].analysed)
    return found


def _split(
    reports: Sequence[Report], entries: dict[int, Entry]
) -> tuple[list[Report], list[Report]]:
    """Those that are new or hotter, and those that their entries accept."""
    new, accepted = [], []
    for index, report in enumerate(reports):
        if shown := if_hotter(report, entries[index]) if index in entries else report:
            new.append(shown)
        else:
            accepted.append(report)
    return new, accepted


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
