"""Reads the events of torch's profiler into steps, and names the waits among them."""

import math
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, NamedTuple

from flake8_torchsync.runtime.replay.timeline import (
    ONE_OPERATION,
    QUEUE_DEPTH,
    WARNING_SECONDS,
    Derivative,
    GpuWork,
    HostCall,
    Move,
    Needs,
    Notes,
    Origin,
    Step,
    Stretches,
    WaitMark,
)

ANCHORS = 5

_HOST = ("cuda_runtime", "cuda_driver")
_GPU = ("kernel", "gpu_memcpy", "gpu_memset")
_STREAM_WAIT = "cudaStreamSynchronize"
_WAITS = (_STREAM_WAIT, "cudaDeviceSynchronize", "cudaEventSynchronize", "cudaFree")
# A smaller upload from unpinned memory is staged, and does not wait for the queue.
_STAGED_BYTES = 2 << 20
_PINNED_BYTES_A_SECOND = 25e9
# The clocks of host and GPU agree to about this.
_SLACK = 5e-6
_LAUNCH = 10e-6


@dataclass
class _Event:
    name: str
    start: float
    end: float
    thread: object
    facts: dict[str, Any]
    work: list["_Event"] = field(default_factory=list)
    site: int | None = None

    @property
    def stream(self) -> int:
        return int(self.facts.get("device", 0)) << 16 | int(self.facts.get("stream", 0))

    @property
    def waits(self) -> bool:
        return self.name in _WAITS or any(
            "Pageable" in each.name
            and ("DtoH" in each.name or each.facts.get("bytes", 0) > _STAGED_BYTES)
            for each in self.work
        )


class Reading(NamedTuple):
    steps: list[Step]
    origins: list[Origin]


def read(events: Iterable[dict[str, Any]], notes: Notes) -> Reading:
    """Raises `ValueError` if the profile holds too little."""
    by_kind: dict[str, list[_Event]] = defaultdict(list)
    for each in events:
        if each.get("ph") == "X":
            start, end = each["ts"] / 1e6, (each["ts"] + each["dur"]) / 1e6
            event = _Event(each["name"], start, end, each.get("tid"), each.get("args", {}))
            by_kind[each.get("cat", "")].append(event)
    calls = sorted((each for kind in _HOST for each in by_kind[kind]), key=lambda each: each.start)
    by_id = {call.facts.get("correlation"): call for call in calls}
    for work in sorted((each for kind in _GPU for each in by_kind[kind]), key=lambda e: e.start):
        if call := by_id.get(work.facts.get("correlation")):
            call.work.append(work)
    for sync in by_kind["cuda_sync"]:
        if call := by_id.get(sync.facts.get("correlation")):
            call.facts = sync.facts

    anchors = [call for call in calls if call.name == "cudaStreamQuery"]
    if len(anchors) < 2 * ANCHORS or not any(call.work for call in calls):
        raise ValueError("the profile holds no GPU work; another profiler may be attached")
    clock = _clock(anchors[:ANCHORS] + anchors[-ANCHORS:], notes.anchors)
    # Autograd's threads launch kernels while the stepping thread waits for them.
    threads = {anchors[0].thread} | {call.thread for call in calls if "Launch" in call.name}
    marks = [WaitMark(site, heard, *map(clock, times)) for site, heard, *times in notes.marks]
    _name_waits([call for call in calls if call.thread in threads], marks)
    moves = [Move(clock(at), own, stack) for at, own, stack in notes.moves]
    builder = _Builder(calls, threads, _Whereabouts(marks, moves))
    derivatives = [Derivative(clock(at), name, stack) for at, name, stack in notes.derivatives]
    return Reading(
        builder.steps([(clock(start), clock(end)) for start, end in notes.steps]),
        _origins([call for call in calls if call.name == _STREAM_WAIT], derivatives),
    )


def _origins(waits: list[_Event], derivatives: list[Derivative]) -> list[Origin]:
    """A derivative without a name stands for the end of `backward()`."""
    found = []
    for wait in waits:
        began = bisect_right(derivatives, wait.start, key=lambda each: each.at)
        if began and wait.site is not None and derivatives[began - 1].name:
            found.append(Origin(wait.site, *derivatives[began - 1][1:]))
    return list(dict.fromkeys(found))


def _clock(calls: list[_Event], around: list[tuple[float, float]]) -> Callable[[float], float]:
    """Turns our times into the profile's, by the tightest anchor at each end."""
    pairs = [
        (end - start - (call.end - call.start), (start + end) / 2, (call.start + call.end) / 2)
        for call, (start, end) in zip(calls, around, strict=True)
    ]
    (_, ours, theirs), (_, ours_last, theirs_last) = min(pairs[:ANCHORS]), min(pairs[ANCHORS:])
    rate = (theirs_last - theirs) / (ours_last - ours)
    return lambda time: theirs + (time - ours) * rate


def _name_waits(calls: list[_Event], marks: Sequence[WaitMark]) -> None:
    starts, ends = [call.start for call in calls], [call.end for call in calls]
    for mark in sorted(marks, key=lambda mark: mark.heard != "around"):
        here = bisect_right(starts, mark.at)
        if mark.heard == "around":
            for call in calls[bisect_left(ends, mark.start, hi=here) : here]:
                if call.waits or any("Pageable" in each.name for each in call.work):
                    call.site = mark.site
            continue
        # Torch warns once for each such call, and may save its warnings up.
        nearest = range(here - 1, -1, -1) if mark.heard == "after" else range(here, len(calls))
        for index in nearest:
            if calls[index].name == _STREAM_WAIT and calls[index].site is None:
                calls[index].site = mark.site
                break
    # The copy that a wait is for goes with it.
    for copy, wait in pairwise(calls):
        is_pair = (copy.name, wait.name) == ("cudaMemcpyAsync", _STREAM_WAIT)
        if is_pair and wait.start - copy.end < ONE_OPERATION and copy.site is None:
            copy.site = wait.site


class _Whereabouts:
    """Where the host was at each time, and how much of that time was the tracer's."""

    def __init__(self, marks: Sequence[WaitMark], moves: Sequence[Move]) -> None:
        self._moves = [Move(-math.inf, 0.0, 0), *moves]
        self._times = [move.at for move in self._moves]
        heard = [(each.at - WARNING_SECONDS * (each.heard == "after"), each.end) for each in marks]
        self._own = Stretches([*heard, *((move.at, move.at + move.own) for move in moves)])

    def between(self, start: float, end: float) -> list[HostCall]:
        """One for each stack. The last is where the host is at the end."""
        start = min(start, end)
        first, last = bisect_right(self._times, start), bisect_right(self._times, end)
        times = [start, *self._times[first:last], end]
        clean = map(self._own.outside, times)
        return [
            HostCall(max(0.0, then - now), 0, stack=move.stack, arrives=bool(index))
            for index, ((now, then), move) in enumerate(
                zip(pairwise(clean), self._moves[first - 1 : last], strict=True)
            )
        ]


class _Builder:
    def __init__(self, calls: list[_Event], threads: set[object], host: _Whereabouts) -> None:
        self._calls, self._threads, self._host = calls, threads, host
        self._queued: dict[int, list[_Event]] = defaultdict(list)
        self._ordered: dict[int, dict[int, int]] = {}

    def steps(self, spans: list[tuple[float, float]]) -> list[Step]:
        steps: list[Step] = []
        calls = self._calls[::-1]
        for start, end in spans:
            while calls and calls[-1].start < start:
                self._queue(calls.pop())
            step, clock, profiled = [], start, 0
            while calls and calls[-1].start < end:
                call = calls.pop()
                work = self._queue(call)
                on_host = call.thread in self._threads
                profiled += on_host
                waits = on_host and call.waits
                if not work and not waits:
                    continue
                *before, last = self._host.between(clock, call.start)
                last = last._replace(profiled=profiled, work=work)
                if waits or (on_host and call.site is not None):
                    needs = self._waited_for(call) if waits else None
                    ends = [self._queued[stream][-1 - back].end for stream, back in needs or ()]
                    cost = max(0.0, call.end - max([call.start, *ends]))
                    last = last._replace(waits_for=needs, cost=cost, site=call.site)
                    clock = max(clock, call.end)
                else:
                    clock = max(clock, call.start, self._room(call) if on_host else 0.0)
                step += [*before, last]
                profiled = 0
            *before, last = self._host.between(clock, end)
            steps.append([*step, *before, last._replace(profiled=profiled)])
        return steps

    def _room(self, call: _Event) -> float:
        """Until when a launch stood before a full queue, which is no work of the host's."""
        queued, depth = self._queued[call.work[0].stream], QUEUE_DEPTH // 2
        is_deep = len(queued) > depth and queued[-depth].end > call.start
        return call.end - _LAUNCH if is_deep else 0.0

    def _queue(self, call: _Event) -> tuple[GpuWork, ...]:
        if call.name == "cudaStreamWaitEvent" and "stream" in call.facts:
            self._ordered[call.stream] = {key: len(each) for key, each in self._queued.items()}
        work = []
        for each in call.work:
            needs = self._done_by(each.start, self._ordered.pop(each.stream, {}))
            cured = None
            if "Pageable" in each.name:
                cured = each.facts.get("bytes", 0) / _PINNED_BYTES_A_SECOND
            seconds, blocks = each.end - each.start, math.prod(each.facts.get("grid", [0]))
            work.append(GpuWork(each.stream, seconds, each.name, needs, cured, blocks))
            self._queued[each.stream].append(each)
        return tuple(work)

    def _waited_for(self, call: _Event) -> Needs:
        if call.work:
            return ((call.work[-1].stream, 0),)
        if call.name == _STREAM_WAIT and "stream" in call.facts:
            return ((call.stream, 0),) if self._queued.get(call.stream) else ()
        return self._done_by(call.end, {key: len(each) for key, each in self._queued.items()})

    def _done_by(self, time: float, lengths: dict[int, int]) -> Needs:
        """The latest work of each stream, among its first so many, that had ended by then."""
        needs = []
        for stream, length in lengths.items():
            queued = self._queued[stream]
            done = bisect_right(queued, time + _SLACK, hi=length, key=lambda each: each.end)
            if done:
                needs.append((stream, len(queued) - done))
        return tuple(needs)
