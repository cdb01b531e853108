"""The trace report for people: the verdict, a picture, and the lines in order of gain."""

import string
import textwrap
from collections.abc import Iterator, Sequence

from flake8_torchsync.runtime.replay.gains import WORTHWHILE
from flake8_torchsync.runtime.reporting import picture
from flake8_torchsync.runtime.reporting.merging import ProcessReplay
from flake8_torchsync.runtime.reporting.report import Prediction, ReportedWait, Steps, TraceReport
from flake8_torchsync.runtime.wording import (
    describe,
    duration,
    frequency,
    in_package,
    printable,
    short,
    times,
)
from flake8_torchsync.terminal import counted

_BOUND = {"gpu": "the GPU", "host": "the host"}


def as_text(
    report: TraceReport, views: Sequence[ProcessReplay] = (), *, unicode: bool = True
) -> str:
    who = "torchsync trace" if report.rank is None else f"torchsync trace, rank {report.rank}"
    replayed = [entry for entry in report.syncs if entry.saves_alone is not None]
    letters = dict(zip(map(id, replayed), string.ascii_lowercase, strict=False))
    blocks = [f"{who}: {_verdict(report)}"]
    if report.crash:
        crash = printable(f"{who}: the program crashed: {report.crash}")
        blocks = [f"{crash}\nUntil then: {_verdict(report)}"]
    if views and replayed:
        marks = {site: letters.get(id(entry), "*") for site, entry in enumerate(views[0].entries)}
        blocks.append("\n".join(picture.draw(views[0], marks, unicode=unicode)))
    # Start-up can have many waits, which would push the verdict off the screen.
    outside = [entry for entry in report.syncs if entry.per_step == 0]
    for heading, entries in _sections(report):
        blocks += [heading] if heading and entries else []
        blocks += (_entry(report, entry, letters.get(id(entry))) for entry in entries)
    if outside:
        blocks.append("\n  ".join(["Outside the counted steps:", *map(_briefly, outside)]))
    if len(report.processes) > 1:
        blocks.append("\n".join(_processes(report)))
    if closing := [*_method(report), *report.notes]:
        blocks.append("\n".join(textwrap.fill(printable(each), 100) for each in closing))
    return "\n\n".join(blocks) + "\n"


def _verdict(report: TraceReport) -> str:
    if not report.watched:
        return f"no GPU work was watched in {duration(report.seconds)}, so nothing was checked"
    steps, prediction = report.steps, report.prediction
    if not (steps and steps.seconds and prediction):
        return _totals(report)
    now, bound = duration(steps.seconds), _BOUND[prediction.bound_by]
    saved = 1 - prediction.seconds / steps.seconds
    if not any(entry.saves_alone is not None for entry in report.syncs):
        none = (
            "no wait that could be replayed" if _has_other_waits(report, prediction) else "no waits"
        )
        return f"a step takes {now}, is bound by {bound}, and typically has {none}"
    if saved < WORTHWHILE and _has_other_waits(report, prediction):
        return f"a step takes {now}, and no less while the waits that were not replayed remain"
    if saved < WORTHWHILE:
        return f"a step takes {now} and is bound by {bound}; its waits cost nothing"
    then = duration(prediction.seconds)
    return f"a step takes {now}, and would take {then} without its waits ({saved:.0%} less)"


def _has_other_waits(report: TraceReport, prediction: Prediction) -> bool:
    return bool(prediction.unnamed_waits) or _has_unreplayed(report)


def _has_unreplayed(report: TraceReport) -> bool:
    return any(each.saves_alone is None and (each.per_step or 0) >= 1 for each in report.syncs)


def _totals(report: TraceReport) -> str:
    if not report.syncs:
        return f"no waits for the GPU in {duration(report.seconds)}"
    waits = sum(entry.count for entry in report.syncs)
    waited = sum(entry.seconds for entry in report.syncs)
    return (
        f"{waits:,} wait{'' if waits == 1 else 's'} for the GPU "
        f"took {duration(waited)} of {duration(report.seconds)}"
    )


def _sections(report: TraceReport) -> Iterator[tuple[str, list[ReportedWait]]]:
    steps, left = report.steps, report.syncs
    if steps and steps.seconds and report.prediction:
        for number, seconds in enumerate(report.prediction.groups):
            group = [entry for entry in left if entry.group == number]
            yield _advice(number, group, seconds, steps.seconds), group
        left = [entry for entry in left if entry.group is None]
        yield "These gain nothing:", [entry for entry in left if entry.saves_alone is not None]
        left = [entry for entry in left if entry.saves_alone is None]
    if steps and steps.counted:
        heading = "In the steps, but not in the replay:" if report.prediction else "In the steps:"
        yield heading, [entry for entry in left if entry.per_step]
        yield "In processes without steps:", [entry for entry in left if entry.per_step is None]
    else:
        yield "", left


def _advice(number: int, group: list[ReportedWait], seconds: float, step: float) -> str:
    what = "this" if len(group) == 1 else f"these {len(group)} together"
    verb = "Then remove" if number else "Remove"
    share = f"{seconds / step:.0%}" if seconds >= WORTHWHILE * step else "under 1%"
    return f"{number + 1}. {verb} {what} to save {duration(seconds)} a step ({share}):"


def _entry(report: TraceReport, entry: ReportedWait, letter: str | None) -> str:
    how_often = ""
    if entry.per_step:
        how_often = frequency(entry.per_step)
        if entry.seconds_per_step and entry.per_step >= 1:
            how_often += f", blocked {duration(entry.seconds_per_step)}"
    shares = entry.group is not None and (
        entry.group or sum(other.group == entry.group for other in report.syncs) > 1
    )
    if shares and entry.saves_alone is not None:
        how_often += f"{', ' if how_often else ''}alone saves {duration(entry.saves_alone)}"
    lines = [(f"[{letter}] " if letter else "") + describe(entry, how_often)]
    if len(set(entry.by_process)) > 1:
        lines.append(_spread(report, entry))
    if rule := entry.rule:
        lines.append(printable(f"{rule.code}{' (strict)' if rule.strict else ''} {rule.message}"))
    elif not entry.cure:
        explicit = entry.kind == "synchronize"
        lines.append("explicit, so no rule applies" if explicit else "not found statically")
    return "\n    ".join(lines)


def _briefly(entry: ReportedWait) -> str:
    inner = entry.library
    what = f"at {in_package(inner.file)}:{inner.line}" if inner else f"in {entry.source}"
    return printable(
        f"{short(entry.file)}:{entry.line}: {entry.kind}, {times(entry.count)}, {what}"
    )


def _spread(report: TraceReport, entry: ReportedWait) -> str:
    counts = {process_name(report, index): each for index, each in enumerate(entry.by_process)}
    waiting = {name: count for name, count in counts.items() if count}
    if len(set(waiting.values())) == 1:
        return f"only in {', '.join(waiting)}"
    return "differs: " + ", ".join(f"{times(count)} in {name}" for name, count in waiting.items())


def process_name(report: TraceReport, index: int) -> str:
    ranks = [process.rank for process in report.processes]
    named = ranks[index] is not None and ranks.count(ranks[index]) == 1
    return f"rank {ranks[index]}" if named else f"process {index + 1}"


def _processes(report: TraceReport) -> Iterator[str]:
    for index, process in enumerate(report.processes):
        steps = process.steps
        pace = f"{counted(steps.seen, 'step')}" if steps else "no steps"
        pace += f" of {duration(steps.seconds)}" if steps and steps.seconds else ""
        yield f"{process_name(report, index)}: {counted(process.waits, 'wait')}, {pace}"


def _method(report: TraceReport) -> Iterator[str]:
    if steps := report.steps:
        yield _timing(steps)
    if prediction := report.prediction:
        yield from _load(prediction)
        if _has_unreplayed(report):
            yield (
                "Waits on other threads are not replayed. If the step stands still for them, that "
                "counts as the host's work."
            )
        yield f"In all, {_totals(report)}."


def _timing(steps: Steps) -> str:
    found = f"Steps: {steps.name}, {steps.seen:,} seen, {steps.counted:,} counted."
    if not (steps.seconds and steps.quartiles):
        return found
    low, high = map(duration, steps.quartiles)
    return f"{found} Of {steps.timed} timed, the middle half took {low} to {high}."


def _load(prediction: Prediction) -> Iterator[str]:
    host, gpu = duration(prediction.host_seconds), duration(prediction.gpu_seconds)
    yield f"In a step, the host works for {host} and the GPU for {gpu}."
    if prediction.unnamed_waits:
        yield (
            f"The host also waits {times(prediction.unnamed_waits)} a step where torch does not "
            f"announce it ({picture.UNNAMED} in a picture). The prediction leaves that in."
        )
