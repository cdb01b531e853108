"""From the files of a run to their reports: the engine, then `noqa`, selection and the baseline."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from flake8_torchsync.cli import baseline
from flake8_torchsync.cli.noqa import unsuppressed
from flake8_torchsync.cli.reports import Report
from flake8_torchsync.config import Settings
from flake8_torchsync.engine import Document, Engine
from flake8_torchsync.findings import UNANALYSED, Finding, unanalysed
from flake8_torchsync.syntax.notebook import NotANotebook, Notebook
from flake8_torchsync.syntax.text import Content, as_text, is_utf16, split_lines


class Job(NamedTuple):
    path: Path
    name: str  # as shown to the user
    settings: Settings
    codes: frozenset[str]  # those selected for this file
    accepted: list[baseline.Entry]
    stdin: bytes | None


class Result(NamedTuple):
    reports: list[Report]
    accepted: int  # findings that the baseline hid
    unmatched: list[baseline.Entry]
    analysed: bool  # all of it, so an unmatched entry is really gone
    before: bytes = b""
    fixes: int = 0
    after: bytes = b""  # only for fixes that were not written
    warning: str = ""


def run(engine: Engine, jobs: Sequence[Job]) -> list[Result]:
    contents, results = {}, {}
    for index, job in enumerate(jobs):
        try:
            contents[index] = job.path.read_bytes() if job.stdin is None else job.stdin
        except OSError as error:
            reason = f"it cannot be read ({error.strerror})"
            failure = unanalysed(reason, "make it readable or exclude it")
            results[index] = _result(job, [Report(job.name, failure)])
    for index, result in check(engine, jobs, contents).items():
        results[index] = result._replace(before=contents[index])
    return [results[index] for index in range(len(jobs))]


def check(
    engine: Engine, jobs: Sequence[Job], contents: Mapping[int, Content]
) -> dict[int, Result]:
    """The results of those jobs whose content is given, by index."""
    documents = [
        Document(jobs[i].path, content, jobs[i].settings) for i, content in contents.items()
    ]
    return {
        index: _result(jobs[index], _reports(jobs[index], contents[index], findings))
        for index, findings in zip(contents, engine.check(documents), strict=True)
    }


def _reports(job: Job, content: Content, findings: list[Finding]) -> list[Report]:
    if job.path.suffix == ".ipynb":
        return _in_notebook(job, content, findings)
    if is_utf16(content):
        return [
            Report(
                job.name, unanalysed("it is UTF-16, which Python cannot run", "save it as UTF-8")
            )
        ]
    if not findings:
        return []
    text = as_text(content)
    lines = dict(enumerate(split_lines(text), 1))
    return [
        Report(job.name, f, lines.get(f.line, "").rstrip("\n"))
        for f in unsuppressed(findings, text)
    ]


def _in_notebook(job: Job, content: Content, findings: list[Finding]) -> list[Report]:
    try:
        notebook = Notebook(content)
    except NotANotebook as error:
        return [
            Report(job.name, unanalysed(str(error), "save it again from Jupyter or exclude it"))
        ]
    placed = [*map(notebook.place, unsuppressed(findings, notebook.source)), *notebook.broken]
    return [Report(job.name, *found) for found in sorted(placed, key=lambda found: found.cell)]


def _result(job: Job, reports: list[Report]) -> Result:
    analysed = all(report.finding.code != UNANALYSED for report in reports)
    selected = [report for report in reports if report.finding.code in job.codes]
    new, unmatched = baseline.compare(selected, job.accepted)
    return Result([selected[i] for i in new], len(selected) - len(new), unmatched, analysed)
