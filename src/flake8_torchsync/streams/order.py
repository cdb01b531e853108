"""Which work is sure to come before which: a vector clock for each stream, and one for the host."""

from typing import NamedTuple

from flake8_torchsync.streams.heap import Heap
from flake8_torchsync.streams.objects import Clock, Moment, Stream, Thing
from flake8_torchsync.syntax.nodes import Node

_GPU = "gpu"


class Waited(NamedTuple):
    node: Node
    time: int
    waiter: Stream | None  # None: the host
    awaited: Stream | None  # None: an event that was never recorded


class Order:
    """A stream of None is one that is not known. A wait that involves it counts for all."""

    def __init__(self, heap: Heap) -> None:
        self._heap = heap
        self.time = 0
        self.floor = 0  # all work until then is taken to be done
        self.host: Clock = {}
        self.waits: list[Waited] = []
        self.collectives = Stream(0)
        self.tells_gpus_apart = True  # until an index is not known
        self.has_unplaced_work = False
        self.current = Thing(gpu=0)  # the current GPU, and by index each GPU's current stream
        self._defaults: dict[int, Stream] = {}
        self._busy: dict[Stream, None] = {}

    def tick(self) -> int:
        self.time += 1
        return self.time

    def gpu(self, place: int | None = None) -> int:
        """The index of a GPU, or of the current one."""
        index = self.current.slots[_GPU] if place is None else place
        if not isinstance(index, int):
            self.tells_gpus_apart = False
            return 0
        return index if self.tells_gpus_apart else 0

    def default_stream(self, place: int | None) -> Stream:
        gpu = self.gpu(place)
        return self._defaults.setdefault(gpu, Stream(gpu, is_default=True))

    def current_stream(self, place: int | None = None) -> Stream | None:
        default = self.default_stream(place)
        stream = self.current.slots.setdefault(default.gpu, default)
        return stream if isinstance(stream, Stream) else None

    def set_gpu(self, gpu: object) -> None:
        self._heap.store(self.current, _GPU, gpu)

    def set_stream(self, stream: object) -> None:
        if isinstance(stream, Stream):
            self.set_gpu(stream.gpu)
        self.current_stream()  # so that a branch has something to go back to
        self._heap.store(self.current, self.gpu(), stream)

    @property
    def uses_other_gpus(self) -> bool:
        return any(stream.gpu for stream in self._busy)

    def launch(self, stream: Stream) -> int:
        _advance(stream.clock, self.host)
        stream.clock[stream] = self.tick()
        self._busy[stream] = None
        return self.time

    def is_before(self, stream: Stream, time: int, clock: Clock) -> bool:
        return time <= max(self.floor, clock.get(stream, 0), self.host.get(stream, 0))

    def moment(self, node: Node, stream: Stream | None = None) -> Moment:
        """Of a stream, or else of the host."""
        clock = dict(self.host)
        _advance(clock, stream.clock if stream else {})
        return Moment(node, self.tick(), clock, self.floor, stream)

    def follow(self, waiter: Stream | None, moment: Moment) -> None:
        """What a stream, or else the host, does from now on comes after the moment."""
        _advance(waiter.clock if waiter else self.host, moment.clock)
        self.floor = max(self.floor, moment.floor)

    def wait(self, node: Node, waiter: Stream | None, moment: Moment | None) -> None:
        """A wait that the user wrote. Without a moment, there is nothing to wait for."""
        if moment:
            self.follow(waiter, moment)
        self.waits.append(Waited(node, self.tick(), waiter, moment.stream if moment else None))

    def wait_for_stream(self, node: Node, stream: Stream | None) -> None:
        if stream is None:
            self.drain()
        else:
            self.wait(node, None, self.moment(node, stream))

    def wait_for_gpu(self, node: Node, place: int | None) -> None:
        gpu = self.gpu(place)
        if not self.tells_gpus_apart or (place and self.has_unplaced_work):
            self.drain()
        streams = (stream for stream in self._busy if stream.gpu == gpu)
        for stream in (self.default_stream(gpu), self.collectives, *streams):
            self.wait_for_stream(node, stream)

    def drain(self) -> None:
        self.floor = self.tick()


def _advance(clock: Clock, other: Clock) -> None:
    for stream, time in other.items():
        if time > clock.get(stream, 0):
            clock[stream] = time
