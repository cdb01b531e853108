"""What a report says of the run as a whole: the verdict, where the step goes, and the method."""

import dataclasses
from collections.abc import Iterator
from typing import NamedTuple

from flake8_torchsync.runtime.replay.gains import WORTHWHILE
from flake8_torchsync.runtime.reporting.entries import process_name
from flake8_torchsync.runtime.reporting.picture import UNNAMED
from flake8_torchsync.runtime.reporting.report import Prediction, Steps, TraceReport
from flake8_torchsync.runtime.wording import duration, times
from flake8_torchsync.terminal import counted

_NAMES = {
    "gpu": "GPU busy",
    "waits": "waits",
    "loader": "the loader",
    "launches": "launches",
    "host": "host work",
    "compilation": "graph breaks",
    "unexplained": "unexplained",
}


class Share(NamedTuple):
    cause: str
    name: str
    seconds: float
    share: float


def verdict(report: TraceReport) -> list[str]:
    if not report.watched:
        return [f"no GPU work was watched in {duration(report.seconds)}, so nothing was checked"]
    steps, prediction = report.steps, report.prediction
    if not (steps and steps.mean and prediction):
        return [_totals(report)]
    idle = 1 - prediction.gpu_seconds / steps.mean
    lines = [f"a step takes {_mean(steps)}, and the GPU is idle for {idle:.0%} of it"]
    if (saved := sum(prediction.groups)) >= WORTHWHILE * steps.mean:
        then = f"{duration(steps.mean - saved)} ({saved / steps.mean:.0%} less)"
        lines.append(f"With the cures below, it would take {then}.")
    elif prediction.bound_by == "gpu":
        lines.append("It is bound by the GPU.")
    lines.append(_of_waits(report, prediction, steps.mean))
    return lines + [f"On the GPU, {each}." for each in prediction.on_gpu]


def _mean(steps: Steps) -> str:
    return f"{duration(steps.mean or 0.0)} +/- {duration(steps.margin or 0.0)}"


def _of_waits(report: TraceReport, prediction: Prediction, mean: float) -> str:
    saved = 1 - prediction.seconds / mean
    has_others = bool(prediction.unnamed_waits) or _has_unreplayed(report)
    if not any(entry.saves_alone is not None for entry in report.syncs):
        return f"It typically has {'no wait that could be replayed' if has_others else 'no waits'}."
    if saved >= WORTHWHILE:
        then = f"{duration(prediction.seconds)} ({saved:.0%} less)"
        return f"With only its waits removed, it would take {then}."
    if has_others:
        return "Removing waits gains nothing while those that were not replayed remain."
    return "Removing only its waits gains nothing."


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


def shares(report: TraceReport) -> list[Share]:
    """The GPU's work, and then the causes of its idle time, the largest first."""
    if not report.account:
        return []
    seconds = dataclasses.asdict(report.account)
    total = sum(seconds.values())
    found = [Share(key, _NAMES[key], each, each / total) for key, each in seconds.items()]
    idle = sorted((each for each in found[1:] if each.share >= 0.001), key=lambda e: -e.seconds)
    return [found[0], *idle]


def processes(report: TraceReport) -> Iterator[str]:
    for index, process in enumerate(report.processes if len(report.processes) > 1 else ()):
        steps = process.steps
        pace = f"{counted(steps.seen, 'step')}" if steps else "no steps"
        pace += f" of {duration(steps.mean)}" if steps and steps.mean else ""
        yield f"{process_name(report, index)}: {counted(process.waits, 'wait')}, {pace}"


def method(report: TraceReport) -> Iterator[str]:
    if steps := report.steps:
        yield from _timing(steps, with_mean=not report.prediction)
    if prediction := report.prediction:
        yield from _load(prediction)
        if _has_unreplayed(report):
            yield (
                "Waits on other threads are not replayed. If the step stands still for them, that "
                "counts as the host's work."
            )
        yield f"In all, {_totals(report)}."
    yield from report.notes


def _timing(steps: Steps, with_mean: bool) -> Iterator[str]:
    found = f"Steps: {steps.name}, {steps.seen:,} seen, {steps.counted:,} counted."
    if steps.quartiles:
        low, high = map(duration, steps.quartiles)
        found += f" Of {steps.timed} timed, the middle half took {low} to {high}."
    yield found
    if steps.mean and with_mean:
        loading = f", of which {duration(steps.loader_seconds or 0.0)} in the loader"
        yield f"A step takes {_mean(steps)}{loading if steps.loader_seconds else ''}."


def _load(prediction: Prediction) -> Iterator[str]:
    host, gpu = duration(prediction.host_seconds), duration(prediction.gpu_seconds)
    kernels = counted(round(prediction.kernels or 0), "kernel")
    yield (
        f"In a step, the host works for {host} and the GPU for {gpu}, on {kernels} of "
        f"{duration(prediction.kernel_seconds or 0.0)} on average."
    )
    if prediction.unnamed_waits:
        yield (
            f"The host also waits {times(prediction.unnamed_waits)} a step where torch does not "
            f"announce it ({UNNAMED} in a picture). The prediction leaves that in."
        )
