"""Finds the uses of memory that nothing orders: races, and reuse that comes too early."""

from flake8_torchsync.model.events import Event
from flake8_torchsync.model.hazards import (
    EarlyRead,
    EarlyReuse,
    Flaw,
    Overwrite,
    Race,
    UnfinishedCollective,
)
from flake8_torchsync.streams.heap import Heap
from flake8_torchsync.streams.objects import HOST, Access, Clock, Memory
from flake8_torchsync.streams.order import Order
from flake8_torchsync.syntax.nodes import Node

# Older ones are forgotten, which can only lose findings.
_MAX_ACCESSES = 24
_MAX_LENT = 16


class Accesses:
    def __init__(self, heap: Heap, order: Order) -> None:
        self._heap = heap
        self._order = order
        self._lent: dict[Memory, None] = {}  # to a stream other than the one that allocated it
        self.hazards: dict[Node, Event] = {}

    def on_stream(self, memory: Memory, access: Access) -> None:
        for earlier in self._unordered(memory, access, access.stream.clock):
            self.hazards.setdefault(access.node, self._race(memory, earlier, access))
            # As if it were cured, so that a fault is reported once.
            access.stream.clock[earlier.stream] = earlier.stream.clock[earlier.stream]
        memory.accesses = [*memory.accesses[-_MAX_ACCESSES:], access]
        if memory.made and memory.place != HOST and memory.made.stream is not access.stream:
            self._lent[memory] = None
            if len(self._lent) > _MAX_LENT:
                del self._lent[next(iter(self._lent))]

    def on_host(self, memory: Memory, access: Access) -> None:
        order = self._order
        for copy in self._unordered(memory, access, order.host):
            wait = next((w.node for w in reversed(order.waits) if w.time > copy.time), None)
            node, subject = access.node, access.subject
            if copy.stream is order.collectives:
                self.hazards.setdefault(node, UnfinishedCollective(node, subject, copy.node))
            elif wait is None:
                pass  # that needs no knowledge of streams, and the queue's replay finds it
            elif copy.writes:
                self.hazards.setdefault(
                    node, EarlyRead(node, subject, copy.node, copy.spelled, wait)
                )
            else:
                write = Overwrite(node, subject, copy.node, False, copy.spelled, wait)
                self.hazards.setdefault(node, write)
            order.host[copy.stream] = copy.stream.clock[copy.stream]

    def allocate(self, new: Access) -> None:
        """A stream takes memory and writes to it. That may be any that it has freed."""
        uses = {memory: self._use_at_risk(memory, new) for memory in self._lent}
        alive = self._heap.alive() if any(uses.values()) else set()
        for memory, use in uses.items():
            if use and memory.made and memory not in alive:
                record = next(iter(memory.recorded.values()), None)
                made = memory.made.node, memory.made.spelled
                used = use.node, use.subject, use.names_tensor, use.spelled
                reuse = EarlyReuse(*used, *made, new.node, record)
                if not any(getattr(h, "made", None) is made[0] for h in self.hazards.values()):
                    self.hazards.setdefault(use.node, reuse)
                del self._lent[memory]

    def _use_at_risk(self, memory: Memory, new: Access) -> Access | None:
        if memory.made is None or memory.made.stream is not new.stream:
            return None
        for use in memory.accesses:
            # A collective holds on to its tensors by itself.
            is_held = use.stream in memory.recorded or use.stream is self._order.collectives
            is_done = self._order.is_before(use.stream, use.time, new.stream.clock)
            if not (is_held or is_done) and use.conditions.go_with(new.conditions):
                return use
        return None

    def _unordered(self, memory: Memory, access: Access, clock: Clock) -> list[Access]:
        return [
            earlier
            for earlier in reversed(memory.accesses)
            if (earlier.writes or access.writes)
            and not self._order.is_before(earlier.stream, earlier.time, clock)
            and all(a == b for a, b in zip(earlier.part, access.part, strict=False))
            and earlier.conditions.go_with(access.conditions)
        ]

    def _race(self, memory: Memory, earlier: Access, later: Access) -> Event:
        if earlier.stream is self._order.collectives:
            return UnfinishedCollective(later.node, later.subject, earlier.node)
        there = earlier.node, earlier.writes, earlier.spelled
        flaw = self._flaw(memory, earlier, later)
        return Race(later.node, later.subject, later.writes, later.spelled, *there, *flaw)

    def _flaw(
        self, memory: Memory, earlier: Access, later: Access
    ) -> tuple[Node, Flaw] | tuple[()]:
        """The call that was most likely meant to order the two."""
        for node, time, waiter, awaited in reversed(self._order.waits):
            is_between = time > earlier.time
            if waiter is later.stream and awaited is earlier.stream:
                return node, Flaw.EARLY
            if is_between and waiter is earlier.stream and awaited is later.stream:
                return node, Flaw.REVERSED
            if is_between and (waiter is later.stream or (waiter is None and awaited)):
                return node, Flaw.OTHER_STREAM if awaited else Flaw.UNRECORDED
            if not is_between and waiter is not earlier.stream:
                break
        record = memory.recorded.get(later.stream)
        return (record, Flaw.MEMORY_ONLY) if record else ()
