"""The mean time of the timed steps, and what makes some of them long."""

import math
import statistics
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from flake8_torchsync.runtime.replay.outcome import Outcome, Stack, TimedStep

# Student's t for 95%, by the number of batches that the steps are cut into.
_T = {2: 12.71, 3: 4.30, 4: 3.18, 5: 2.78, 6: 2.57, 7: 2.45, 8: 2.36, 9: 2.31, 10: 2.26}
# A `next` that takes longer has waited for the workers. Without pinning, it unpacks the batch too.
_READY_SECONDS = {True: 0.4e-3, False: 1.5e-3}
# Of a step: a stall, and one that is too long to be the unpacking of many tensors.
_STALL, _SURE_STALL = 0.02, 0.25
_BUSY_WORKERS = 0.7
# A step that takes twice the usual time, and at least this much more, has had a pause.
_PAUSE_SECONDS = 0.05
_MOST_OF_A_PAUSE = 0.6
_FEWEST_STEPS = 5


class Pace(NamedTuple):
    """Times are means over the steps. The mean is `ordinary` plus the last three."""

    times: list[float]
    margin: float
    lacking: int  # how many more steps it would take to empty the loaders' prefetch
    in_loader: dict[int, float]  # by loader
    batches: dict[int, float]  # by loader, in a step
    is_stalled: bool  # the workers set the pace
    usual_fetch: float  # of an ordinary step
    ordinary: float
    bursts: float  # from stalls of a loader
    restarts: float  # of its workers
    pauses: dict[int, float]  # by stack

    @property
    def mean(self) -> float:
        return statistics.fmean(self.times)


def measure(outcome: Outcome, gpu_seconds: float = 0.0) -> Pace | None:
    """`gpu_seconds` is the least that a step can take, if that is known."""
    if len(outcome.timed) < 2:
        return None
    steps, burst, lacking = _settled(outcome)
    raw = statistics.fmean(step.seconds for step in steps)
    is_stalled = _is_stalled(outcome, steps)
    # The tracer's own time lengthens a step only where the host sets the pace.
    own = statistics.fmean(step.own for step in steps)
    felt = 0.0 if is_stalled or not own else min(1.0, max(0.0, raw - gpu_seconds) / own)
    times = [max(step.seconds - felt * step.own, 1e-6) for step in steps]

    fetching = [_fetching(step, restarts=False) for step in steps]
    middle = statistics.median_low(fetching)
    calm = [index for index, seconds in enumerate(fetching) if seconds <= middle]
    usual, usual_fetch = (statistics.median(each[i] for i in calm) for each in (times, fetching))
    bursts = restarts = 0.0
    pauses: dict[int, float] = defaultdict(float)
    for step, time, fetch in zip(steps, times, fetching, strict=True):
        excess = max(0.0, time - usual)
        restart = min(excess, _fetching(step, restarts=True))
        stall = min(excess - restart, max(0.0, fetch - usual_fetch))
        bursts, restarts = bursts + stall / len(steps), restarts + restart / len(steps)
        pause = excess - restart - stall
        if pause > max(usual, _PAUSE_SECONDS) and (stack := _paused_at(step, outcome.stacks)):
            pauses[stack] += pause / len(steps)

    in_loader: dict[int, float] = defaultdict(float)
    batches: dict[int, float] = defaultdict(float)
    for each in (each for step in steps for each in step.fetches):
        in_loader[each.loader] += each.seconds / len(steps)
        batches[each.loader] += 1 / len(steps)
    ordinary = statistics.fmean(times) - bursts - restarts - sum(pauses.values())
    loading = dict(in_loader), dict(batches), is_stalled, usual_fetch
    return Pace(
        times, _margin(times, burst), lacking, *loading, ordinary, bursts, restarts, dict(pauses)
    )


def student(freedom: int) -> float:
    """The half width of a 95% interval, in standard errors."""
    return _T[min(freedom + 1, max(_T))]


def _fetching(step: TimedStep, *, restarts: bool) -> float:
    return sum(each.seconds for each in step.fetches if each.restarts == restarts)


def _stall(outcome: Outcome, step: TimedStep) -> float:
    loaders = ((outcome.loaders[each.loader], each) for each in step.fetches if not each.restarts)
    return sum(
        max(0.0, fetch.seconds - _READY_SECONDS[loader.pinned])
        for loader, fetch in loaders
        if loader.workers
    )


def _is_stalled(outcome: Outcome, steps: Sequence[TimedStep]) -> bool:
    total = sum(step.seconds for step in steps)
    stall = sum(_stall(outcome, step) for step in steps) / total
    loaders = (outcome.loaders[each.loader] for step in steps for each in step.fetches)
    busy = sum(each.work / each.workers for each in loaders if each.workers) / total
    return stall > (_SURE_STALL if 0 < busy < _BUSY_WORKERS else _STALL)


def _settled(outcome: Outcome) -> tuple[list[TimedStep], int, int]:
    """The steps after the prefetch has run out, the length of a burst, and the steps lacking.

    Workers get ahead in each halt. That lead is gone at the first stall, and no longer matters
    after twice their prefetch. They then deliver in rounds, so only whole rounds count.
    """
    steps = outcome.timed
    batches = [outcome.loaders[each.loader] for step in steps for each in step.fetches]
    if not batches:
        return steps, 1, 0
    per_step = max(1, round(statistics.median(len(step.fetches) for step in steps)))
    loader = statistics.mode(batches)
    lead, burst = 2 * loader.ahead // per_step, max(1, loader.workers // per_step)
    settled, has_stalled, age = [], False, 0
    for step in steps:
        has_stalled &= step.age > age
        if has_stalled or step.age > lead:
            settled.append(step)
        has_stalled |= _stall(outcome, step) > _SURE_STALL * step.seconds
        age = step.age
    enough = min(len(steps), max(_FEWEST_STEPS, 2 * burst))
    if len(settled) < enough:
        return steps[-enough:], burst, max(1, lead + 2 * burst - steps[-1].age)
    return settled[len(settled) % burst if len(settled) > burst else 0 :], burst, 0


def _margin(times: Sequence[float], burst: int) -> float:
    """By the means of batches, since neighbouring steps are not independent."""
    count = min(max(_T), max(min(_T), len(times) // max(2, burst)))
    size = len(times) // count
    size -= size % burst if size > burst else 0
    starts = range(0, len(times) - size + 1, size)
    means = [statistics.fmean(times[start : start + size]) for start in starts]
    means[-1] = statistics.fmean(times[starts[-1] :])
    return student(len(means) - 1) * statistics.stdev(means) / math.sqrt(len(means))


def _paused_at(step: TimedStep, stacks: Sequence[Stack]) -> int:
    """The deepest stack under which most of the step's time outside the loader was spent."""
    under: dict[Stack, float] = defaultdict(float)
    for number, seconds in step.samples:
        stack = stacks[number]
        if all(each.role != "loader" for each in stack):
            for depth in range(len(stack) + 1):
                under[stack[:depth]] += seconds
    most = [stack for stack, seconds in under.items() if seconds >= _MOST_OF_A_PAUSE * under[()]]
    if deepest := max(most, key=len, default=()):
        return stacks.index(deepest)
    outside = [each for each in step.samples if stacks[each[0]] in under]
    return max(outside, key=lambda each: each[1], default=(0, 0.0))[0]
