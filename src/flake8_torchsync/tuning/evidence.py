"""Whether one version of a program is faster than another, and whether it computes the same."""

import math
import statistics
from collections.abc import Iterable, Sequence
from enum import Enum
from itertools import combinations, pairwise
from typing import NamedTuple

from flake8_torchsync.runtime.replay.pace import student

# Until the runs show it, so much of them is taken to be known about how far runs differ.
_PRIOR_RUNS = 3
# Runs that differ by chance alone seldom do so by more than this many times what two others did.
_LEEWAY = 3
_ROUNDING = 1e-4  # of float32, as it adds up over the checked steps
_COARSE_ROUNDING = 0.02

Times = Sequence[tuple[int, float]]  # for each run, its process and its mean step


class Gain(NamedTuple):
    """As shares of the time that a step took before, with a 95% interval."""

    share: float
    low: float
    high: float

    @property
    def is_real(self) -> bool:
        return self.low > 0

    @property
    def is_likely(self) -> bool:
        """It is at least half of what it would take to be sure."""
        return self.share + self.low > 0


class Noise(NamedTuple):
    """Of the logarithm of a run's mean step."""

    deviation: float
    freedom: int
    lasting: float  # the part that stays the same within one start of the program

    @classmethod
    def of(cls, versions: Iterable[Times], expected: float) -> "Noise":
        """Each version's times vary around a mean of their own."""
        logs = [[math.log(time) for _, time in times] for times in versions if len(times) > 1]
        squares = sum(statistics.variance(each) * (len(each) - 1) for each in logs)
        freedom = _PRIOR_RUNS + sum(len(each) - 1 for each in logs)
        return cls(
            math.sqrt((squares + _PRIOR_RUNS * expected**2) / freedom), freedom, expected / 2
        )

    def gain(self, before: Times, after: Times) -> Gain:
        old, new = (statistics.geometric_mean(time for _, time in each) for each in (before, after))
        error = math.sqrt(self._variance(before) + self._variance(after))
        ratio, spread = new / old, math.exp(student(self.freedom) * error)
        return Gain(1 - ratio, 1 - ratio * spread, 1 - ratio / spread)

    def is_settled(self, before: Times, after: Times, margin: float) -> bool:
        """As far as more runs of the same processes could narrow the interval."""
        gain = self._replace(lasting=0.0).gain(before, after)
        return gain.high - gain.low < 2 * margin

    def _variance(self, times: Times) -> float:
        """Of their mean. What a process brings with it does not cancel over its own runs."""
        processes = len({process for process, _ in times})
        return self.deviation**2 / len(times) + self.lasting**2 * (1 / processes - 1 / len(times))


class Fidelity(Enum):
    """What an edit keeps of the losses, from the most to the least. The values say how it shows."""

    SAME = "the losses agree"
    ROUNDED = "the losses agree within 2%"
    RESHUFFLED = "it may draw other random numbers, so only the level of the losses was compared"


class Agreement(NamedTuple):
    holds: bool
    words: str


def agreement(
    before: Sequence[float],
    after: Sequence[float],
    repeats: Iterable[Sequence[float]],
    promised: Fidelity,
) -> Agreement:
    """`repeats` are the losses of the original's runs."""
    if not before:
        return Agreement(not after, "it has no loss to compare")
    if len(before) != len(after):
        return Agreement(False, f"it has {len(after)} losses in place of {len(before)}")
    distance = _distance(before, after)
    usual = max((_distance(*pair) for pair in combinations(repeats, 2)), default=0.0)
    if distance <= max(_LEEWAY * usual, _ROUNDING):
        if usual > _COARSE_ROUNDING:
            return Agreement(True, f"the original's own losses differ by {usual:.0%} between runs")
        return Agreement(True, Fidelity.SAME.value)
    if promised is not Fidelity.SAME and distance <= _COARSE_ROUNDING:
        is_rounded = promised is Fidelity.ROUNDED
        return Agreement(True, (Fidelity.ROUNDED if is_rounded else promised).value)
    if promised is Fidelity.RESHUFFLED and _is_level(before, after):
        return Agreement(True, promised.value)
    return Agreement(False, f"the losses differ by {distance:.2%}, the original's by {usual:.2%}")


def _distance(first: Sequence[float], second: Sequence[float]) -> float:
    """The mean difference, as a share of the mean loss. A NaN agrees only with a NaN."""
    pairs = [pair for pair in zip(first, second, strict=False) if any(map(math.isfinite, pair))]
    if not all(math.isfinite(loss) for pair in pairs for loss in pair):
        return math.inf
    apart, size = sum(abs(a - b) for a, b in pairs), sum(abs(a) for a, _ in pairs)
    return apart / size if size else math.inf if apart else 0.0


def _is_level(before: Sequence[float], after: Sequence[float]) -> bool:
    """Their differences are what other batches would make: no larger, and not all to one side."""
    differences = [a - b for a, b in zip(before, after, strict=True)]
    if len(differences) < 2 or not all(map(math.isfinite, differences)):
        return False
    scatter = statistics.fmean(abs(a - b) for a, b in pairwise(before))
    size = statistics.fmean(map(abs, before))
    bias = _LEEWAY * statistics.stdev(differences) / math.sqrt(len(differences))
    is_close = statistics.fmean(map(abs, differences)) <= _LEEWAY * scatter
    return is_close and abs(statistics.fmean(differences)) <= max(bias, _COARSE_ROUNDING * size)
