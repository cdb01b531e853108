"""The state of one walk, and its dispatch on node type."""

from collections.abc import Callable, Generator, Iterator, Sequence
from typing import Any, NamedTuple

from flake8_torchsync.interpreter.imports import Sources
from flake8_torchsync.streams.accesses import Accesses
from flake8_torchsync.streams.heap import CallFrame, Flow, Heap
from flake8_torchsync.streams.objects import (
    HOST,
    Access,
    Graph,
    Listing,
    Mapping,
    Memory,
    Operand,
    Stream,
    Tensor,
    Unknown,
    Variables,
)
from flake8_torchsync.streams.order import Order
from flake8_torchsync.streams.timers import StreamWork, Timers
from flake8_torchsync.syntax import nodes
from flake8_torchsync.syntax.nodes import Expression, Node

# It yields what the code yields, and returns how the code was left, if not by its end.
Playing = Generator[object, None, Flow | None]
Use = tuple[Tensor, Expression]


class WalkContext(NamedTuple):
    """What all walks from one file share."""

    sources: Sources
    handlers: dict[type, Callable[["Machine", Any], Any]]
    waits: set[Node]  # where inference found that the host waits
    watched: set[Node]  # the functions that lead to a use of streams
    played: set[Node]
    generators: dict[Node, bool]
    spellings: dict[Node, object]


class Machine:
    def __init__(self, known: WalkContext, fuel: int) -> None:
        self.known = known
        self.heap = Heap()
        self.order = Order(self.heap)
        self.accesses = Accesses(self.heap, self.order)
        self.timers = Timers(self.order)
        self.files: dict[str, Variables] = {}
        self.memos: dict[object, object] = {}  # of cached functions
        self.backward: Access | None = None  # the last, which wrote all gradients
        self.handed_out: Expression | None = None  # what was last returned or yielded
        self.capturing: Graph | None = None
        self.fuel = fuel  # the expressions left, before it stops entering calls and loops
        self._values: dict[Node, object] = {}  # the last of each expression

    @property
    def frame(self) -> CallFrame:
        return self.heap.frames[-1]

    def evaluate(self, node: Expression) -> object:
        self.fuel -= 1
        handler = self.known.handlers.get(type(node))
        value = handler(self, node) if handler else Unknown()
        self.frame.held.append(value)
        self._values[node] = value
        if node in self.known.waits:
            self.read_back(node, list(tensors_in(Operand(value, node))))
        return value

    def operand(self, node: Expression) -> Operand:
        return Operand(self.evaluate(node), node)

    def execute(self, statements: Sequence[Node]) -> Playing:
        held = self.frame.held
        for statement in statements:
            handler, size = self.known.handlers.get(type(statement)), len(held)
            flow = handler(self, statement) if handler else None
            if isinstance(flow, Generator):
                flow = yield from flow
            del held[size:]
            if flow:
                return Flow(flow)
        return None

    def lose_track(self, *values: object) -> None:
        """Code that we cannot follow has these, and may wait for anything."""
        self.heap.give_away(values)
        self.order.drain()

    def read_back(self, node: Node, uses: Sequence[Use]) -> None:
        """The host needs a value, and waits for the current stream."""
        place = self.use(node, uses)
        if place != HOST or not uses:
            self.order.wait_for_stream(node, self.order.current_stream(place if uses else None))

    def use(self, node: Node, reads: Sequence[Use], writes: Sequence[Use] = ()) -> int | None:
        """An operation runs where its tensors are, and that place is returned."""
        place = place_of([*writes, *reads])
        if reads or writes:
            self.run(node, place, reads, writes)
        return place

    def run(
        self,
        node: Node,
        place: int | None,
        reads: Sequence[Use],
        writes: Sequence[Use] = (),
        stream: Stream | None = None,
    ) -> Access | None:
        """Work on the host, on the current stream of a GPU, or on `stream`."""
        order, conditions = self.order, self.heap.conditions()
        on_host = place == HOST and stream is None
        stream = stream or order.current_stream(None if on_host else place)
        if self.capturing and not on_host:
            self.capturing.reads += reads
            self.capturing.writes += writes
            return None
        if stream is None or conditions is None:
            return None
        if place is None and stream.is_default and order.uses_other_gpus:
            return None  # it may be on any of them
        if not on_host and any(tensor.memory.place == HOST for tensor, _ in writes):
            self.heap.note_streams()
        time = order.time if on_host else order.launch(stream)
        site, subject = self._site(node, None)
        work = Access(stream, stream.spelled, time, site, subject, True, (), conditions)
        if not on_host:
            order.has_unplaced_work |= place is None
            is_sure = place is not None or (stream.spelled and (reads or writes))
            is_timed = bool(is_sure) and stream is not order.collectives
            self.timers.work.append(StreamWork(site, time, stream, stream.spelled, is_timed))
        for memory in (tensor.memory for tensor, _ in writes):
            # `empty` queues nothing, so its memory is taken over only now.
            if memory.made and memory.made.stream is stream and not memory.accesses:
                self.accesses.allocate(work)
        for uses, is_write in ((reads, False), (writes, True)):
            for tensor, subject in uses:
                subject = subject if site is node else self._site(node, tensor)[1]
                access = work._replace(subject=subject, writes=is_write, part=tensor.part)
                if as_tensor(self._values.get(subject)):
                    access = access._replace(names_tensor=True)
                (self.accesses.on_host if on_host else self.accesses.on_stream)(
                    tensor.memory, access
                )
        return work

    def make(self, node: Node, place: int | None, reads: Sequence[Use] = ()) -> Tensor:
        """The result of an operation, in new memory."""
        memory = Memory(place)
        made = self.run(node, place, reads)
        if made and place != HOST:
            self.accesses.allocate(made)
            memory.made, memory.accesses = made, [made]
        elif self.capturing and isinstance(node, Expression):
            self.capturing.writes.append((Tensor(memory), node))
        return Tensor(memory)

    def _site(self, node: Node, tensor: Tensor | None) -> tuple[Node, Any]:
        """What happens in code that knows nothing of streams is put down to the call of it."""
        given = next((f.given for f in self.heap.frames if not f.knows_streams), None)
        if given is None:
            return node, node
        for operand in given.all() if tensor else ():
            if tensor and any(held.memory is tensor.memory for held, _ in tensors_in(operand)):
                return given.node, operand.node
        return given.node, given.node.func if isinstance(given.node, nodes.Call) else given.node


def as_tensor(value: object, presume: bool = False) -> Tensor | None:
    """The tensor that a value is. With `presume`, an unknown value becomes one."""
    if isinstance(value, Unknown):
        if presume:
            value.slots.setdefault("data", Tensor(Memory(None)))
    elif not isinstance(value, Tensor):
        return None
    data = value.slots.get("data", value)
    return data if isinstance(data, Tensor) else None


def tensors_in(operand: Operand, depth: int = 3) -> Iterator[Use]:
    value, node = operand
    if tensor := as_tensor(value):
        yield tensor, node
    elif depth and isinstance(value, (Listing, Mapping)):
        items = value.items.known if isinstance(value, Listing) else dict(value.entries()).values()
        spelled = node.elements if isinstance(node, (nodes.List, nodes.Tuple)) else ()
        for index, item in enumerate(items):
            inner = spelled[index] if len(spelled) == len(items) else node
            yield from tensors_in(Operand(item, inner), depth - 1)


def place_of(uses: Sequence[Use]) -> int | None:
    places = [tensor.memory.place for tensor, _ in uses]
    on_gpu = next((place for place in places if place not in (None, HOST)), None)
    return HOST if on_gpu is None and HOST in places else on_gpu
