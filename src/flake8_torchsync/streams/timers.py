"""Judges a timer by whether its end waits for the streams that the work is on."""

from typing import NamedTuple

from flake8_torchsync.model.hazards import MissedWork
from flake8_torchsync.streams.objects import Moment, Stream
from flake8_torchsync.streams.order import Order
from flake8_torchsync.syntax.nodes import Expression, Node


class StreamWork(NamedTuple):
    node: Node
    time: int
    stream: Stream
    spelled: Expression | None
    is_sure: bool  # to be work, and to be on that stream


class Timers:
    def __init__(self, order: Order) -> None:
        self._order = order
        self.work: list[StreamWork] = []
        self._missed: dict[int, tuple[StreamWork, MissedWork]] = {}  # by the time of the start

    @property
    def hazards(self) -> list[MissedWork]:
        return list({miss.node: miss for _, miss in self._missed.values()}.values())

    def measure(self, start: Moment, stop: Moment) -> None:
        def is_covered(work: StreamWork) -> bool:
            return work.time <= max(stop.floor, stop.clock.get(work.stream, 0))

        if start.time in self._missed and is_covered(self._missed[start.time][0]):
            del self._missed[start.time]  # the earlier stop was a lap
        between = [work for work in self.work if start.time < work.time < stop.time]
        covered = {work.stream.gpu for work in between if is_covered(work)}
        awaited = {work.node for work in between if is_covered(work)}
        for work in reversed(between):
            # Events are for one GPU, but a clock is for all.
            is_overlap = covered if stop.stream else work.stream.gpu in covered
            if work.node in awaited and not (stop.stream or is_covered(work)):
                is_overlap = False  # the same work is awaited on another stream
            if work.is_sure and not is_overlap and (miss := self._miss(work, stop)):
                self._missed.setdefault(start.time, (work, miss))
                return

    def _miss(self, work: StreamWork, stop: Moment) -> MissedWork | None:
        wait, awaited = None, stop.stream
        if awaited is None:
            waits = (w for w in self._order.waits if work.time < w.time < stop.time)
            by_host = {w.awaited: w.node for w in waits if w.waiter is None and w.awaited}
            if not by_host or work.stream in by_host:
                return None  # no wait at all, or one for earlier work, is not a matter of streams
            awaited, wait = next(iter(by_host.items()))
        gpu = work.stream.gpu if work.stream.gpu != awaited.gpu else None
        return MissedWork(stop.node, work.node, work.spelled, gpu, wait)
