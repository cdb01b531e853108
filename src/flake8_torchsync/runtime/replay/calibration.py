"""Takes the profiler's own cost, and chance, out of profiled steps."""

import statistics
from collections.abc import Sequence

from flake8_torchsync.runtime.replay.play import is_large, play
from flake8_torchsync.runtime.replay.timeline import HostCall, Step

_TYPICAL = 3
# What the profiler adds to each CUDA call, in microseconds: the values tried, and the usual one.
_COSTS = (*range(13), 15, 20, 30, 50, 100)
_USUAL, _USUAL_SPREAD = 6, 3
_TIMING_SPREAD = 0.01
_LEAST_LEFT = 0.3
# Being told of a move slows the program down about so much, compared with a CUDA call.
_A_MOVE = 0.25


def calibrated(steps: Sequence[Step], seconds: float) -> list[Step]:
    """The most typical of the steps, as they would run without the profiler, taking `seconds`.

    The time of a step bound by the GPU says little of the host, so the usual cost counts too.
    """
    times = [play([step]) for step in steps]
    middle = statistics.median(times)
    nearest = sorted(range(len(steps)), key=lambda index: abs(times[index] - middle))
    typical = [steps[index] for index in sorted(nearest[:_TYPICAL])]

    def misfit(cost: int) -> float:
        error = play(_without(typical[:1] if is_large(typical) else typical, cost)) / seconds - 1
        return (error / _TIMING_SPREAD) ** 2 + ((cost - _USUAL) / _USUAL_SPREAD) ** 2

    return _without(typical, min(_COSTS, key=misfit))


def _without(steps: Sequence[Step], microseconds: int) -> list[Step]:
    def left(call: HostCall) -> float:
        cost = (call.profiled + call.arrives * _A_MOVE) * microseconds / 1e6
        return max(call.seconds - cost, call.seconds * _LEAST_LEFT)

    return [[call._replace(seconds=left(call)) for call in step] for step in steps]
