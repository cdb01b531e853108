"""Fills a report with where a step's time goes, and with the gain from removing each cause."""

import statistics
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from flake8_torchsync.knowledge.remedies import MAKING_VALUES
from flake8_torchsync.runtime.replay import gains
from flake8_torchsync.runtime.replay.forecast import Forecast
from flake8_torchsync.runtime.replay.outcome import Stack
from flake8_torchsync.runtime.replay.play import Lanes, host_seconds, play
from flake8_torchsync.runtime.replay.timeline import Step
from flake8_torchsync.runtime.reporting import costs
from flake8_torchsync.runtime.reporting.report import (
    Account,
    Cost,
    Prediction,
    ReportedWait,
    TraceReport,
)
from flake8_torchsync.runtime.wording import duration

# Of a step. A line that takes less of the host's time is not worth a cure of its own.
_RANKED = 0.03


class ProcessReplay(NamedTuple):
    """One process's replayed steps. A site in them is an index into `entries`."""

    process: int
    now: Lanes
    predicted: Lanes  # without waits
    entries: Sequence[ReportedWait]
    costs: Mapping[int, Cost]  # by part
    stacks: Sequence[Stack]


def predict(report: TraceReport, forecast: Forecast, order: Sequence[int]) -> list[ProcessReplay]:
    """`order` has the number of each of the forecast's processes."""
    entries, now = list(report.syncs), forecast.pace.mean
    found = {n: costs.cost_of(part, forecast, entries) for n, part in forecast.own_parts.items()}
    views = []
    blocked: dict[int, float] = defaultdict(float)
    for process, steps, stacks in zip(order, forecast.steps, forecast.stacks, strict=True):
        view = ProcessReplay(process, Lanes.empty(), Lanes.empty(), entries, found, stacks)
        play(steps, (), view.now)
        play(steps, forecast.sites, view.predicted)
        views.append(view)
        for site, seconds in _blocked(view.now).items():
            blocked[site] = max(seconds, blocked[site])

    def saves(removed: frozenset[int]) -> float:
        return max(0.0, forecast.seconds(frozenset()) - forecast.seconds(removed))

    # The waits of one line go together.
    by_line: dict[tuple[str, int], frozenset[int]] = defaultdict(frozenset)
    for site, seconds in blocked.items():
        by_line[entries[site].file, entries[site].line] |= {site}
        entries[site].seconds_per_step = seconds  # exact, where the hooks only sample
        entries[site].saves_alone = saves(frozenset([site]))
    lines = list(by_line.values())
    idle_by_line, idle_by_part = forecast.idle(lines)
    likely = dict(zip(lines, idle_by_line, strict=True))
    for line, idle in likely.items():
        for site in line:
            entries[site].idle_seconds = idle / len(line)
    for number, cost in found.items():
        cost.idle_seconds = idle_by_part.pop(number, 0.0)
        is_loader = number == forecast.loader  # it may set the pace once the rest is faster
        if is_loader or max(cost.idle_seconds, cost.seconds_per_step) >= _RANKED * now:
            cost.saves_alone = saves(frozenset([number]))
            if forecast.parts[number].varies:  # no single cure gets there, so it is not ranked
                cleared = forecast.sites & forecast.parts[number].waits
                most = duration(saves(cleared | {number}) - saves(cleared))
                cost.details.append(f"once that is cleared, it would save {most} a step")
                cost.saves_alone = 0.0
            else:
                feeds = forecast.parts[number].feeds if cost.what in MAKING_VALUES else set()
                unit = frozenset([number]).union(*(line for line in lines if line & feeds))
                likely[unit] = now if is_loader else cost.idle_seconds

    units = sorted(likely, key=lambda unit: (-likely[unit], -max(blocked.get(n, 0) for n in unit)))
    groups = gains.groups(
        range(len(units)), lambda gone: saves(frozenset().union(*(units[n] for n in gone))) / now
    )
    for index, group in reversed(list(enumerate(groups))):  # a wait may be in several units
        for number in (number for unit in group.sites for number in units[unit]):
            (found.get(number) or entries[number]).group = index

    report.costs = sorted(
        (cost for cost in found.values() if cost.idle_seconds or cost.saves_alone is not None),
        key=lambda cost: (cost.group is None, cost.group, -(cost.idle_seconds or 0.0)),
    )
    by_cause = {
        cause: sum(cost.idle_seconds or 0.0 for cost in report.costs if cost.cause == cause)
        for cause in ("loader", "launches", "host", "compilation")
    }
    gpu, host = forecast.gpu_seconds, max(map(host_seconds, forecast.steps)) * forecast.scale
    report.account = Account(
        gpu, sum(idle_by_line), **by_cause, unexplained=sum(idle_by_part.values())
    )
    kernels = [work.seconds for step in forecast.steps[0] for call in step for work in call.work]
    report.prediction = Prediction(
        seconds=now - saves(forecast.sites),
        bound_by="host" if host + forecast.pace.bursts > gpu else "gpu",
        host_seconds=host,
        gpu_seconds=gpu,
        groups=[now * group.saves for group in groups],
        unnamed_waits=max(map(_unnamed, forecast.steps)),
        kernels=len(kernels) / len(forecast.steps[0]),
        kernel_seconds=statistics.fmean(kernels or [0.0]),
        on_gpu=list(costs.on_gpu(forecast)),
    )
    return views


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
