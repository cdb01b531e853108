"""Profiled steps, reduced to what the host did and made the GPU do. Times are in seconds."""

from bisect import bisect_left
from collections.abc import Iterable
from itertools import accumulate
from typing import Literal, NamedTuple

# When a hook learned of a wait: by timing the call around it, or by a warning after or before it.
Heard = Literal["around", "after", "before"]
# Work to wait for: pairs of a stream, and how many places before the latest one queued on it.
Needs = tuple[tuple[int, int], ...]
# What torch takes to raise its warning, before the tracer can start to time itself.
WARNING_SECONDS = 8e-6
# With about so much work queued on a stream, a launch blocks.
QUEUE_DEPTH = 1024
# A copy and a wait that are closer together than this were made by one operation.
ONE_OPERATION = 20e-6


class WaitMark(NamedTuple):
    """A wait as the hooks saw it, by the host's clock."""

    site: int
    heard: Heard
    start: float
    at: float  # from here to `end`, the time is the tracer's own
    end: float


class Move(NamedTuple):
    """From this time on, the stepping thread was at this stack."""

    at: float
    own: float  # the tracer's time, from then to the next move
    stack: int


class Derivative(NamedTuple):
    """A node of autograd's graph began to run."""

    at: float
    name: str
    stack: int  # that made it, in the forward pass


class Origin(NamedTuple):
    """The derivative that a wait in `backward()` was in."""

    site: int
    name: str
    stack: int


class Notes(NamedTuple):
    """What the tracer noted while the profiler ran, by the host's clock."""

    anchors: list[tuple[float, float]]  # around each of its own `cudaStreamQuery` calls
    steps: list[tuple[float, float]]
    marks: list[WaitMark]
    moves: list[Move]
    derivatives: list[Derivative]


class GpuWork(NamedTuple):
    stream: int
    seconds: float
    name: str
    needs: Needs = ()
    cured_seconds: float | None = None  # of a copy, with pinned memory
    blocks: int = 0  # of a kernel's grid


class HostCall(NamedTuple):
    """The host runs for a time, then queues work, and then may wait."""

    seconds: float
    profiled: int  # the CUDA calls in that time, each of which the profiler slowed down
    work: tuple[GpuWork, ...] = ()
    waits_for: Needs | None = None
    cost: float = 0.0  # what the wait takes even when the GPU is done
    site: int | None = None  # none for a launch, or a wait that no hook saw
    stack: int = 0  # where the host ran
    arrives: bool = False  # it has just moved there
    part: int | None = None  # what its time is charged to; numbered after the sites
    cured_seconds: float = 0.0  # what is left of `seconds` without that


Step = list[HostCall]


class Stretches:
    """Stretches of time that do not overlap."""

    def __init__(self, stretches: Iterable[tuple[float, float]]) -> None:
        self._stretches = sorted(stretches)
        self._before = [0.0, *accumulate(end - start for start, end in self._stretches)]

    def outside(self, time: float) -> float:
        """This time by a clock that stands still during them."""
        begun = bisect_left(self._stretches, (time,))
        to_come = max(0.0, self._stretches[begun - 1][1] - time) if begun else 0.0
        return time - (self._before[begun] - to_come)
