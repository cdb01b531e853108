"""How the time of a step differs between two reports, and whether chance explains that."""

import math
from typing import NamedTuple

from flake8_torchsync.runtime.replay.gains import WORTHWHILE
from flake8_torchsync.runtime.reporting.report import ReportedWait, Steps, TraceReport

# Two runs of one program differ by more than the steps within each suggest. These are 95% margins
# for a run, as shares of the time that the host paces, and of any.
_HOST_DRIFT, _LEAST_DRIFT = 0.06, 0.005
# Turns the spread between the quartiles into a median's 95% margin.
_NOTCH = 1.58


class Change(NamedTuple):
    """`gain` is in throughput: 1.0 is twice as many steps a second."""

    old_seconds: float
    new_seconds: float
    gain: float
    low: float
    high: float
    by_mean: bool  # older reports have only the median

    @property
    def is_noise(self) -> bool:
        return self.low <= 0 <= self.high

    @property
    def slowdown(self) -> float:
        return self.new_seconds / self.old_seconds - 1


def change(old: TraceReport, new: TraceReport) -> Change | None:
    if not (old.steps and old.steps.seconds and new.steps and new.steps.seconds):
        return None
    by_mean = bool(old.steps.mean and new.steps.mean)
    before, old_margin = _estimate(old, old.steps, by_mean)
    after, new_margin = _estimate(new, new.steps, by_mean)
    ratio, spread = before / after, math.exp(math.hypot(old_margin / before, new_margin / after))
    return Change(before, after, ratio - 1, ratio / spread - 1, ratio * spread - 1, by_mean)


def _estimate(report: TraceReport, steps: Steps, by_mean: bool) -> tuple[float, float]:
    low, high = steps.quartiles or (0.0, 0.0)
    seconds, within = steps.seconds or 0.0, _NOTCH * (high - low) / math.sqrt(steps.timed or 1)
    if by_mean:
        seconds, within = steps.mean or 0.0, steps.margin or 0.0
    return seconds, math.hypot(within, drift(report, seconds) * seconds)


def drift(report: TraceReport, seconds: float) -> float:
    """The 95% margin for another run of a program whose step takes so long, as a share of that."""
    paced = seconds
    if report.prediction and report.prediction.bound_by == "gpu":
        paced -= min(seconds, report.prediction.gpu_seconds)
    return math.hypot(_HOST_DRIFT * paced / seconds, _LEAST_DRIFT)


def is_harmless(wait: ReportedWait, speed: Change | None) -> bool:
    """Of a wait that is new, or more frequent."""
    if speed is None or speed.high < 0:
        return False
    if wait.per_step == 0 or wait.blocks is False:
        return True
    # In a run that is no faster, one that is free on this machine may still cost on another.
    costs = wait.idle_seconds if wait.idle_seconds is not None else wait.saves_alone
    if costs is None and (wait.per_step or 1) < 0.5:
        costs = wait.seconds_per_step
    return speed.low > 0 and costs is not None and costs < WORTHWHILE * speed.new_seconds
