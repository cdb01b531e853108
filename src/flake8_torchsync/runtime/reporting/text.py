"""The trace report for a terminal: the verdict, where the step goes, and the lines by gain."""

import textwrap
from collections.abc import Iterable, Sequence

from flake8_torchsync.runtime.reporting import entries, picture, summary
from flake8_torchsync.runtime.reporting.entries import Entry
from flake8_torchsync.runtime.reporting.predicting import ProcessReplay
from flake8_torchsync.runtime.reporting.report import TraceReport
from flake8_torchsync.runtime.wording import duration
from flake8_torchsync.terminal import printable

_BAR = 48


def as_text(
    report: TraceReport, views: Sequence[ProcessReplay] = (), *, unicode: bool = True
) -> str:
    who = "torchsync trace" if report.rank is None else f"torchsync trace, rank {report.rank}"
    first, *more = summary.verdict(report)
    head = [f"{who}: {first}"]
    if report.crash:
        head = [f"{who}: the program crashed: {report.crash}", f"Until then: {first}"]
    blocks = [_lines([*head, *more]), _lines(_bars(report, "█" if unicode else "#"))]
    if views and (letters := entries.letters(report)):
        waits = enumerate(views[0].entries)
        marks = {site: letters.get((wait.file, wait.line), "*") for site, wait in waits}
        blocks.append(_lines(picture.draw(views[0], marks, unicode=unicode)))
    for heading, listed in entries.sections(report):
        blocks += [heading, *map(_entry, listed)]
    if outside := list(entries.outside_steps(report)):
        blocks.append(_lines(["Outside the counted steps:", *outside], "  "))
    blocks.append(_lines(summary.processes(report)))
    blocks.append("\n".join(textwrap.fill(printable(each), 100) for each in summary.method(report)))
    return "\n\n".join(filter(None, blocks)) + "\n"


def _lines(lines: Iterable[str], indent: str = "") -> str:
    return f"\n{indent}".join(printable(line) for line in lines if line)


def _bars(report: TraceReport, block: str) -> Iterable[str]:
    for cause, name, seconds, share in summary.shares(report):
        label = name if cause == "gpu" else f"idle: {name}"
        bar = block * round(share * _BAR)
        yield f"{label:19}{duration(seconds):>9} {share:4.0%} {bar}".rstrip()


def _entry(entry: Entry) -> str:
    title = f"[{entry.letter}] {entry.title}" if entry.letter else entry.title
    return _lines([title, entry.source, *entry.details], "    ")
