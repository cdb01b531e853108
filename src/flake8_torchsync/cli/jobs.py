"""All the work on one file. It runs in a worker process."""

import codecs
from pathlib import Path
from typing import NamedTuple

from flake8_torchsync import engine
from flake8_torchsync.cli import baseline, sources
from flake8_torchsync.cli.noqa import unsuppressed
from flake8_torchsync.cli.notebook import NotANotebook, Notebook
from flake8_torchsync.cli.reports import UNANALYSED, Report, unanalysed
from flake8_torchsync.config import Settings
from flake8_torchsync.findings import Finding


class Job(NamedTuple):
    path: Path
    name: str  # as shown to the user
    settings: Settings
    codes: frozenset[str]  # those selected for this file
    accepted: list[baseline.Entry]
    stdin: bytes | None
    fix: bool
    unsafe: bool
    write: bool  # whether fixes go to the file


class Result(NamedTuple):
    reports: list[Report]
    accepted: int  # findings that the baseline hid
    unmatched: list[baseline.Entry]
    analysed: bool  # all of it, so an unmatched entry is really gone
    fixes: int = 0
    before: bytes = b""  # these two only for fixes that were not written
    after: bytes = b""
    warning: str = ""


def run(job: Job) -> Result:
    try:
        data = job.path.read_bytes() if job.stdin is None else job.stdin
    except OSError as error:
        return failed(
            job, f"it cannot be read ({error.strerror})", "make it readable or exclude it"
        )
    if job.path.suffix == ".ipynb":
        return _notebook(job, data)
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return failed(job, "it is UTF-16, which Python cannot run", "save it as UTF-8")
    source = sources.decode(data)
    result = _script(job, source.text)
    if job.fix and any(_fixable(report.finding, job) for report in result.reports):
        return _fix(job, data, source, result)
    return result


def failed(job: Job, reason: str, advice: str) -> Result:
    return _result(job, [Report(job.name, unanalysed(reason, advice))])


def _script(job: Job, text: str) -> Result:
    return _result(job, _reports(job, engine.check(text, job.settings), text))


def _reports(job: Job, findings: list[Finding], text: str) -> list[Report]:
    findings = unsuppressed(findings, text)
    lines = dict(enumerate(sources.split_lines(text), 1)) if findings else {}
    return [Report(job.name, f, lines.get(f.line, "").rstrip("\n")) for f in findings]


def _notebook(job: Job, data: bytes) -> Result:
    try:
        notebook = Notebook(job.name, data)
    except NotANotebook as error:
        return failed(job, str(error), "save it again from Jupyter or exclude it")
    findings = unsuppressed(engine.check(notebook.source, job.settings), notebook.source)
    reports = [*map(notebook.place, findings), *notebook.broken]
    return _result(job, sorted(reports, key=lambda report: report.cell or 0))


def _result(job: Job, reports: list[Report]) -> Result:
    analysed = all(report.finding.code != UNANALYSED for report in reports)
    selected = [report for report in reports if report.finding.code in job.codes]
    new, unmatched = baseline.compare(selected, job.accepted)
    return Result([selected[i] for i in new], len(selected) - len(new), unmatched, analysed)


def _fixable(finding: Finding, job: Job) -> bool:
    return finding.fix == "safe" or (job.unsafe and finding.fix == "unsafe")


def _fix(job: Job, data: bytes, source: sources.Source, unfixed: Result) -> Result:
    from flake8_torchsync.fixes import rounds as fixes

    def wanted(findings: list[Finding], text: str) -> list[Finding]:
        return [report.finding for report in _result(job, _reports(job, findings, text)).reports]

    def left_alone(reason: object) -> Result:
        return unfixed._replace(warning=f"{job.name} was not fixed: {reason}")

    try:
        if source.encode(source.text) != data:
            return left_alone(f"its bytes would change when written as {source.encoding}")
        fixed = fixes.fix(source.text, job.settings, wanted, job.unsafe)
        after = source.encode(fixed.source)
    except (fixes.CannotFix, UnicodeError) as error:
        return left_alone(error)
    if after == data:
        return unfixed
    result = _script(job, fixed.source)._replace(fixes=fixed.count)
    if not job.write:
        return result._replace(before=data, after=after)
    try:
        if job.path.read_bytes() != data:
            return left_alone("it changed during the run")
        sources.write_atomically(job.path, after)
    except OSError as error:
        return left_alone(error.strerror)
    return result
