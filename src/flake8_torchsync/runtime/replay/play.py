"""Plays steps again: the host queues work and waits, and each stream runs its work in order."""

from collections import defaultdict
from collections.abc import Container, Iterable, Sequence
from typing import NamedTuple

from flake8_torchsync.runtime.replay.timeline import QUEUE_DEPTH, HostCall, Needs, Step

# Played first, so that the queues are as full as in the middle of a run.
_LEAD_IN = 3
_LARGE = 4 * QUEUE_DEPTH  # calls
# From a launch to its kernel on an idle GPU, and between two kernels on a busy one.
_LATENCY = 8e-6
_GAP = 1.5e-6


class Span(NamedTuple):
    start: float
    end: float
    stream: int | None  # None for a wait of the host
    name: str = ""
    site: int | None = None


class Lanes(NamedTuple):
    steps: list[tuple[float, float]]  # when the host began each, and when it was through with it
    spans: list[Span]
    stays: list[tuple[float, float, HostCall]]  # the host's own work

    @classmethod
    def empty(cls) -> "Lanes":
        return cls([], [], [])


def is_large(steps: Sequence[Step]) -> bool:
    """Such a step fills the queues by itself, and can stand for the others in a search."""
    return len(steps[0]) > _LARGE


def play(
    steps: Sequence[Step], removed: Container[int | None] = (), lanes: Lanes | None = None
) -> float:
    """The time of a step, if these steps were repeated for ever without these sites and parts."""
    ends: dict[int, list[float]] = defaultdict(list)

    def ready(needs: Needs, time: float) -> float:
        for stream, back in needs:
            if back < len(ends[stream]):
                time = max(time, ends[stream][-1 - back])
        return time

    host, lead_in = 0.0, 1 if is_large(steps) else _LEAD_IN
    through: list[float] = []
    done: list[float] = []
    for index in range(-lead_in, len(steps)):
        if len(done) > 1:
            host = max(host, done[-2])  # further ahead, the host would gain nothing
        began = host
        for call in steps[index % len(steps)]:
            start = host
            host += call.cured_seconds if call.part in removed else call.seconds
            if lanes:
                lanes.stays.append((start, host, call))
            cured = call.site is not None and call.site in removed
            for stream, seconds, name, needs, cured_seconds, _ in call.work:
                if cured and cured_seconds is not None:
                    seconds = min(seconds, cured_seconds)
                queue = ends[stream]
                if len(queue) >= QUEUE_DEPTH and len(call.work) == 1:  # a graph is one launch
                    host = max(host, queue[-QUEUE_DEPTH])
                start = max(host + _LATENCY, queue[-1] + _GAP if queue else 0.0)
                if needs:
                    start = ready(needs, start)
                queue.append(start + seconds)
                if lanes:
                    lanes.spans.append(Span(start, start + seconds, stream, name))
            if not cured and (call.cost or call.waits_for is not None):
                start, host = host, ready(call.waits_for or (), host) + call.cost
                if lanes:
                    lanes.spans.append(Span(start, host, None, site=call.site))
        through.append(host)
        done.append(max([queue[-1] for queue in ends.values() if queue], default=0.0))
        if lanes and index >= 0:
            lanes.steps.append((began, host))
    return max(each[-1] - each[lead_in - 1] for each in (through, done)) / len(steps)


def host_seconds(steps: Sequence[Step]) -> float:
    return sum(call.seconds for step in steps for call in step) / len(steps)


def gpu_seconds(steps: Sequence[Step]) -> float:
    """The time of a step if the host took none."""
    return play([[HostCall(0.0, 0, call.work) for call in step if call.work] for step in steps])


def busy_times(spans: Iterable[Span]) -> list[tuple[float, float]]:
    """When any stream has work."""
    joined: list[tuple[float, float]] = []
    for start, end in sorted(span[:2] for span in spans if span.stream is not None):
        if joined and start <= joined[-1][1] + _GAP * 1.01:
            joined[-1] = joined[-1][0], max(end, joined[-1][1])
        else:
            joined.append((start, end))
    return joined
