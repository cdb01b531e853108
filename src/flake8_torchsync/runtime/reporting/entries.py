"""The ranked lines of a report, in words. The text and the page show the same ones."""

import string
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from flake8_torchsync.runtime.replay.gains import WORTHWHILE
from flake8_torchsync.runtime.reporting.report import Cost, ReportedWait, SourceLine, TraceReport
from flake8_torchsync.runtime.wording import duration, frequency, in_package, place, times

_LISTED = 3
# Of a step. What leaves the GPU idle for so long is shown even if its cure gains nothing.
_LARGE = 0.05


class Entry(NamedTuple):
    cause: str
    title: str
    source: str
    details: list[str]
    letter: str = ""  # of a wait, in the picture


class Section(NamedTuple):
    heading: str
    entries: list[Entry]


Waits = list[ReportedWait]  # of one line


def by_line(waits: Iterable[ReportedWait]) -> list[Waits]:
    lines: dict[tuple[str, int], Waits] = {}
    for wait in waits:
        lines.setdefault((wait.file, wait.line), []).append(wait)
    return list(lines.values())


def letters(report: TraceReport) -> dict[tuple[str, int], str]:
    replayed = by_line(wait for wait in report.syncs if wait.saves_alone is not None)
    places = ((line[0].file, line[0].line) for line in replayed)
    return dict(zip(places, string.ascii_lowercase, strict=False))


def sections(report: TraceReport) -> list[Section]:
    return [each for each in _sections(report) if each.entries]


def _sections(report: TraceReport) -> Iterator[Section]:
    steps, marks = report.steps, letters(report)
    left = by_line(wait for wait in report.syncs if wait.per_step != 0)

    def shown(lines: Iterable[Waits], alone: bool = False) -> list[Entry]:
        return [_of_waits(report, line, marks, alone) for line in lines]

    if steps and steps.mean and report.prediction:
        gains = report.prediction.groups
        worthwhile = [n for n, seconds in enumerate(gains) if seconds >= WORTHWHILE * steps.mean]
        ranked = max(worthwhile, default=-1) + 1
        for number in range(min(ranked + 1, len(gains))):
            groups = range(number, len(gains) if number == ranked else number + 1)
            lines = [line for line in left if any(wait.group in groups for wait in line)]
            costs = [cost for cost in report.costs if cost.group in groups]
            alone = bool(number) or len(lines) + len(costs) > 1
            entries = [*(_of_cost(cost, alone) for cost in costs), *shown(lines, alone)]
            saved = sum(gains[each] for each in groups)
            yield Section(_heading(number, len(entries), saved, steps.mean), entries)
        left = [line for line in left if all(wait.group is None for wait in line)]
        replayed = [line for line in left if any(wait.saves_alone is not None for wait in line)]
        least = _LARGE * steps.mean
        large = (c for c in report.costs if c.group is None and (c.idle_seconds or 0.0) >= least)
        hidden = [_of_cost(cost, False) for cost in large if cost.cause != "compilation"]
        yield Section("These gain nothing as things stand:", [*hidden, *shown(replayed)])
        left = [line for line in left if line not in replayed]
    compiled = (c for c in report.costs if c.cause == "compilation" and c.group is None)
    yield Section("From `torch.compile`:", [_of_cost(cost, False) for cost in compiled])
    if steps and steps.counted:
        heading = "In the steps, but not in the replay:" if report.prediction else "In the steps:"
        yield Section(heading, shown(line for line in left if any(w.per_step for w in line)))
        stepless = (line for line in left if not any(wait.per_step for wait in line))
        yield Section("In processes without steps:", shown(stepless))
    else:
        yield Section("", shown(left))


def _heading(number: int, count: int, seconds: float, step: float) -> str:
    what = "this" if count == 1 else f"these {count} together"
    verb = "Then cure" if number else "Cure"
    share = f"{seconds / step:.0%}" if seconds >= WORTHWHILE * step else "under 1%"
    return f"{number + 1}. {verb} {what} to save {duration(seconds)} a step ({share}):"


def _of_cost(cost: Cost, alone: bool) -> Entry:
    title = f"{place(cost)}: {cost.what}"
    if cost.seconds_per_step:
        title += f", {duration(cost.seconds_per_step)} a step"
        title += {"loader": " in `next`", "host": ""}.get(cost.cause, " on the host")
    if alone and cost.saves_alone is not None:
        title += f", alone saves {duration(cost.saves_alone)}"
    return Entry(cost.cause, title, cost.source, [*cost.details, f"cure: {cost.cure}"])


def _of_waits(
    report: TraceReport, waits: Waits, marks: dict[tuple[str, int], str], alone: bool
) -> Entry:
    first = waits[0]
    calls = list(dict.fromkeys(wait.call for wait in waits if wait.call))
    kinds = " and ".join(dict.fromkeys(wait.kind for wait in waits))
    title = f"{place(first)}: {kinds}{f' inside {calls[0]}' if len(calls) == 1 else ''}"
    title += f", {_how_often(waits)}"
    if alone and len(waits) == 1 and first.saves_alone is not None:
        title += f", alone saves {duration(first.saves_alone)}"
    details = [f"called from {_way(first.callers)}"] if first.callers else []
    by_cure: dict[str, Waits] = {}
    for wait in waits:
        by_cure.setdefault(_cure(wait), []).append(wait)
    for cure, alike in by_cure.items():
        details += [*_inner_lines(alike, len(waits) > 1), cure]
    counts = [sum(each) for each in zip(*(wait.by_process for wait in waits), strict=True)]
    if len(set(counts)) > 1:
        details.append(_spread(report, counts))
    return Entry("waits", title, first.source, details, marks.get((first.file, first.line), ""))


def _how_often(waits: Waits) -> str:
    if not (per_step := sum(wait.per_step or 0.0 for wait in waits)):
        count, seconds = sum(wait.count for wait in waits), sum(wait.seconds for wait in waits)
        return f"{times(count)}, {duration(seconds)}"
    blocked = sum(wait.seconds_per_step or 0.0 for wait in waits)
    return frequency(per_step) + (
        f", blocked {duration(blocked)}" * bool(blocked and per_step >= 1)
    )


def _way(callers: Sequence[SourceLine]) -> str:
    """Where the step begins says most, and then the nearest callers."""
    places = list(map(place, reversed(callers)))
    return " < ".join(places if len(places) <= 5 else [*places[:2], "...", *places[-3:]])


def _inner_lines(waits: Waits, with_counts: bool) -> Iterator[str]:
    inner = [wait for wait in waits if wait.library]
    for wait in inner[:_LISTED]:
        if line := wait.library:
            how_often = f" ({_how_often([wait])})" if with_counts else ""
            yield f"at {in_package(line.file)}:{line.line}{how_often}: {line.source}"
    if inner[_LISTED:]:
        yield f"and at {len(inner) - _LISTED} more lines of libraries"
    for made in (line for wait in waits for line in wait.forward[:_LISTED]):
        yield f"for {place(made)}: {made.source}"


def _cure(wait: ReportedWait) -> str:
    if wait.cure or not wait.rule:
        return f"cure: {wait.cure or wait.advice}"
    rule = wait.rule
    mode = " (the linter does not see that it repeats)" if rule.presumed else ""
    return f"{rule.code}{mode or ' (strict)' * rule.strict} {rule.message}"


def _spread(report: TraceReport, counts: Sequence[int]) -> str:
    waiting = {process_name(report, index): each for index, each in enumerate(counts) if each}
    if len(set(waiting.values())) == 1:
        return f"only in {', '.join(waiting)}"
    return "differs: " + ", ".join(f"{times(count)} in {name}" for name, count in waiting.items())


def process_name(report: TraceReport, index: int) -> str:
    ranks = [process.rank for process in report.processes]
    named = ranks[index] is not None and ranks.count(ranks[index]) == 1
    return f"rank {ranks[index]}" if named else f"process {index + 1}"


def outside_steps(report: TraceReport) -> Iterator[str]:
    """Briefly, since start-up can have many waits."""
    for waits in by_line(wait for wait in report.syncs if wait.per_step == 0):
        first, kinds = waits[0], " and ".join(dict.fromkeys(wait.kind for wait in waits))
        inner = first.library
        what = f"at {in_package(inner.file)}:{inner.line}" if inner else f"in {first.source}"
        what += f" and {len(waits) - 1} more" if inner and waits[1:] else ""
        yield f"{place(first)}: {kinds}, {times(sum(wait.count for wait in waits))}, {what}"
