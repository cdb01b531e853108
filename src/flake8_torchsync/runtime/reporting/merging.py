"""Makes one report of what the processes of a program saw."""

import dataclasses
import statistics
from collections.abc import Callable, Sequence
from typing import NamedTuple

from flake8_torchsync.runtime.outcome import Outcome
from flake8_torchsync.runtime.records import Sync
from flake8_torchsync.runtime.replay import gains, ranks
from flake8_torchsync.runtime.replay.calibration import calibrated
from flake8_torchsync.runtime.replay.play import Lanes, gpu_seconds, host_seconds, play
from flake8_torchsync.runtime.replay.timeline import Step
from flake8_torchsync.runtime.reporting.report import (
    VERSION,
    LintFinding,
    Prediction,
    Process,
    ReportedWait,
    Steps,
    TraceReport,
)
from flake8_torchsync.terminal import counted

_NO_STEPS = (
    "No steps were found, so nothing is predicted. Name a line that runs once in each step with "
    "--step FILE:LINE."
)


class ProcessReplay(NamedTuple):
    """One process's replayed steps. A site in them is an index into `entries`."""

    process: int
    now: Lanes
    predicted: Lanes
    entries: Sequence[ReportedWait]


def merge(
    outcomes: Sequence[Outcome],
    lost: int,
    seconds: float,
    lint: Callable[[Sync], LintFinding | None],
) -> tuple[TraceReport, list[ProcessReplay]]:
    """The report, and a view of each profiled process, the slowest first."""
    outcomes = sorted(
        (each for each in outcomes if each.used_gpu),
        key=lambda each: (each.rank is None, each.rank),
    )
    entries, sites = _entries(outcomes)
    for entry in entries:
        entry.rule = lint(entry)
    processes = [
        Process(each.rank, sum(sync.count for sync in each.syncs), _steps(each))
        for each in outcomes
    ]
    found = [process.steps for process in processes if process.steps]
    steps = max(found, key=lambda each: each.seconds or 0.0, default=None)
    report = TraceReport(VERSION, None, seconds, entries, bool(outcomes), steps, None, processes)
    report.cuda_seconds = max(filter(None, (each.cuda_seconds for each in outcomes)), default=None)

    profiles = {
        index: calibrated(_renumbered(outcome.profile, sites[index]), process.steps.seconds)
        for index, (outcome, process) in enumerate(zip(outcomes, processes, strict=True))
        if outcome.profile and process.steps and process.steps.seconds
    }
    obstacles = dict.fromkeys(filter(None, (each.obstacle for each in outcomes)))
    views: list[ProcessReplay] = []
    if profiles and steps and steps.seconds and not obstacles:
        report.prediction, views = _predict(profiles, steps.seconds, entries)
    report.notes += [f"Nothing is predicted: {obstacle}." for obstacle in obstacles]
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


def _steps(outcome: Outcome) -> Steps | None:
    if outcome.step is None:
        return None
    times = outcome.step_seconds
    steps = Steps(outcome.step, outcome.seen, outcome.counted, len(times), None, None)
    if len(times) > 1:
        low, steps.seconds, high = statistics.quantiles(times, method="inclusive")
        steps.quartiles = low, high
    return steps


def _renumbered(steps: Sequence[Step], sites: Sequence[int]) -> list[Step]:
    return [
        [call if call.site is None else call._replace(site=sites[call.site]) for call in step]
        for step in steps
    ]


def _predict(
    profiles: dict[int, list[Step]], seconds: float, entries: list[ReportedWait]
) -> tuple[Prediction, list[ProcessReplay]]:
    replayed = ranks.without_peers(list(profiles.values()))
    now = ranks.slowest(replayed)
    views = {}
    blocked: dict[int, float] = {}
    for process, steps in zip(profiles, replayed, strict=True):
        view = ProcessReplay(process, Lanes([], []), Lanes([], []), entries)
        views[-play(steps, (), view.now), process] = view
        play(steps, range(len(entries)), view.predicted)
        for site, time in _blocked(view.now).items():
            blocked[site] = max(time, blocked.get(site, 0.0))

    def saves(removed: frozenset[int]) -> float:
        return max(0.0, 1 - ranks.slowest(replayed, removed) / now)

    sites = sorted(blocked, key=lambda site: -blocked[site])
    for site in sites:
        entries[site].seconds_per_step = blocked[site]  # exact, where the hooks only sample
        entries[site].saves_alone = seconds * saves(frozenset([site]))
    groups = gains.groups(sites, saves)
    for number, group in enumerate(groups):
        for site in group.sites:
            entries[site].group = number
    host, gpu = (max(map(each, replayed)) * seconds / now for each in (host_seconds, gpu_seconds))
    prediction = Prediction(
        seconds=seconds * (1 - saves(frozenset(sites))),
        bound_by="host" if host > gpu else "gpu",
        host_seconds=host,
        gpu_seconds=gpu,
        groups=[seconds * group.saves for group in groups],
        unnamed_waits=max(map(_unnamed, replayed)),
    )
    return prediction, [views[key] for key in sorted(views)]


def _blocked(lanes: Lanes) -> dict[int, float]:
    blocked: dict[int, float] = {}
    for span in lanes.spans:
        if span.site is not None and span.start >= lanes.steps[0][0]:
            share = (span.end - span.start) / len(lanes.steps)
            blocked[span.site] = blocked.get(span.site, 0.0) + share
    return blocked


def _unnamed(steps: Sequence[Step]) -> float:
    calls = (call for step in steps for call in step)
    return sum(call.waits_for is not None and call.site is None for call in calls) / len(steps)
