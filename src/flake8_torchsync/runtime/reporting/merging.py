"""Makes one report of what the processes of a program saw."""

import dataclasses
import statistics
from collections.abc import Callable, Sequence

from flake8_torchsync.runtime.replay import pace
from flake8_torchsync.runtime.replay.forecast import Forecast, Profiled
from flake8_torchsync.runtime.replay.outcome import Outcome, Stack, users_line
from flake8_torchsync.runtime.replay.pace import Pace
from flake8_torchsync.runtime.replay.play import gpu_seconds
from flake8_torchsync.runtime.reporting import costs, findings
from flake8_torchsync.runtime.reporting.predicting import ProcessReplay, predict
from flake8_torchsync.runtime.reporting.report import (
    VERSION,
    ForwardLine,
    LintFinding,
    Process,
    ReportedWait,
    SourceLine,
    Steps,
    TraceReport,
)
from flake8_torchsync.terminal import counted

_NO_STEPS = (
    "No steps were found, so nothing is predicted. Name a line that runs once in each step with "
    "--step FILE:LINE."
)


def merge(
    outcomes: Sequence[Outcome],
    lost: int,
    seconds: float,
    lint: Callable[[ReportedWait], LintFinding | None],
) -> tuple[TraceReport, list[ProcessReplay]]:
    """The report, and a view of each profiled process, the slowest first."""
    outcomes = sorted(
        (each for each in outcomes if each.used_gpu),
        key=lambda each: (each.rank is None, each.rank),
    )
    entries, sites = _entries(outcomes)
    _explain(entries, outcomes, sites, lint)
    paces = [
        pace.measure(each, min((gpu_seconds([step]) for step in each.profile), default=0.0))
        for each in outcomes
    ]
    processes = [
        Process(each.rank, sum(sync.count for sync in each.syncs), _steps(each, measured))
        for each, measured in zip(outcomes, paces, strict=True)
    ]
    found = [process.steps for process in processes if process.steps]
    steps = max(found, key=lambda each: each.mean or 0.0, default=None)
    report = TraceReport(VERSION, None, seconds, entries, bool(outcomes), steps, None, processes)
    report.cuda_seconds = max(filter(None, (each.cuda_seconds for each in outcomes)), default=None)

    profiled = {
        index: Profiled(outcome, measured, sites[index])
        for index, (outcome, measured) in enumerate(zip(outcomes, paces, strict=True))
        if outcome.profile and measured
    }
    slowest_first = sorted(profiled, key=lambda index: -profiled[index].pace.mean)
    obstacles = dict.fromkeys(filter(None, (each.obstacle for each in outcomes)))
    views: list[ProcessReplay] = []
    if profiled and not obstacles:
        forecast = Forecast([profiled[index] for index in slowest_first], len(entries))
        views = predict(report, forecast, slowest_first)
    for outcome in outcomes[:1] if not profiled else [outcomes[slowest_first[0]]]:
        report.costs += costs.outside_the_split(outcome, report.costs)
    report.notes += [f"Nothing is predicted: {obstacle}." for obstacle in obstacles]
    if lacking := max((each.lacking for each in paces if each), default=0):
        report.notes.append(
            "The loader's prefetch had not run out, so a step may take longer than this. "
            f"Trace {counted(lacking, 'step')} more."
        )
    if outcomes and not steps:
        report.notes.append(_NO_STEPS)
    if lost:
        report.notes.append(
            f"{counted(lost, 'process', 'processes')} used the GPU, but handed nothing in, "
            "as after a kill. Those waits are missing here."
        )
    report.syncs = sorted(entries, key=_priority)
    return report, views


def _priority(entry: ReportedWait) -> tuple[object, ...]:
    by_gain = entry.group is None, entry.group, -(entry.saves_alone or 0.0)
    return *by_gain, -entry.seconds, -entry.count, entry.file, entry.line


def _entries(outcomes: Sequence[Outcome]) -> tuple[list[ReportedWait], list[list[int]]]:
    """Also returns, for each process, the entry that each of its records went into."""
    entries: list[ReportedWait] = []
    index: dict[object, int] = {}
    sites: list[list[int]] = []
    for process, outcome in enumerate(outcomes):
        sites.append([])
        for sync, (count, seconds) in zip(outcome.syncs, outcome.in_steps, strict=True):
            blank = dataclasses.replace(sync, count=0, seconds=0.0)
            site = index.setdefault(dataclasses.astuple(blank), len(entries))
            if site == len(entries):
                entries.append(ReportedWait(**vars(blank), by_process=[0] * len(outcomes)))
            sites[-1].append(site)
            entry = entries[site]
            entry.count += sync.count
            entry.seconds += sync.seconds
            entry.by_process[process] += sync.count
            if outcome.counted and count / outcome.counted >= (entry.per_step or 0.0):
                entry.per_step = count / outcome.counted
                entry.seconds_per_step = seconds / outcome.counted
    return entries, sites


def _explain(
    entries: Sequence[ReportedWait],
    outcomes: Sequence[Outcome],
    sites: Sequence[Sequence[int]],
    lint: Callable[[ReportedWait], LintFinding | None],
) -> None:
    uploads = set()
    for outcome, numbers in zip(outcomes, sites, strict=True):
        for site, stack in outcome.reached.items():
            entries[numbers[site]].callers = _lines(outcome.stacks[stack])[:-1]
        for site, name, stack in outcome.origins:
            entry = entries[numbers[site]]
            if at := users_line(outcome.stacks[stack]):
                line = ForwardLine(at.file, at.line, at.source, name)
                entry.forward += [line] * (line not in entry.forward)
        for call in (call for step in outcome.profile for call in step):
            if call.site is not None:
                entry = entries[numbers[call.site]]
                entry.blocks = entry.blocks or call.waits_for is not None
                uploads |= {id(entry) for work in call.work if "HtoD" in work.name}
    for entry in entries:
        entry.rule = None if entry.forward else lint(entry)
        if not (entry.rule or entry.cure):
            entry.advice = findings.advice_for(entry, id(entry) in uploads)


def _lines(stack: Stack) -> list[SourceLine]:
    return [SourceLine(each.file, each.line, each.source) for each in stack if each.role == "user"]


def _steps(outcome: Outcome, measured: Pace | None) -> Steps | None:
    if outcome.step is None:
        return None
    steps = Steps(outcome.step, outcome.seen, outcome.counted, len(outcome.timed), None, None)
    if measured:
        low, steps.seconds, high = statistics.quantiles(measured.times, method="inclusive")
        steps.timed, steps.quartiles = len(measured.times), (low, high)
        steps.mean, steps.margin = measured.mean, measured.margin
        steps.loader_seconds = sum(measured.in_loader.values())
    return steps
