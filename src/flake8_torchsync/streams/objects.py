"""What a variable can hold. Numbers, strings and None stand for themselves."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec import Struct

from flake8_torchsync.syntax import nodes
from flake8_torchsync.syntax.nodes import Expression, Node

HOST = -1  # as a place. A GPU is its index, and None is a place that is not known.
CONSTANTS = (int, float, str, type(None))


class Thing:
    """An object with an identity. All that it keeps alive is in its slots."""

    def __init__(self, **slots: object) -> None:
        self.slots: dict[object, object] = dict(slots.items())


class Unknown(Thing):
    """It has any attribute and item, and becomes a tensor if it is used as one."""


class Inert(Unknown):
    """Made by Python or by torch, and known to have nothing to do with streams."""


class Items(NamedTuple):
    known: tuple[object, ...]
    is_open: bool = False  # more may follow


class Listing(Thing):
    """A list or a tuple."""

    def __init__(self, known: Sequence[object], is_open: bool = False) -> None:
        super().__init__(items=Items(tuple(known), is_open))

    @property
    def items(self) -> Items:
        items = self.slots["items"]
        return items if isinstance(items, Items) else Items((), True)


class Item(NamedTuple):
    """The slot of `mapping[key]`."""

    key: object


class Mapping(Thing):
    is_open = False  # it may have more entries

    def entries(self) -> list[tuple[object, object]]:
        return [(slot.key, value) for slot, value in self.slots.items() if isinstance(slot, Item)]


class Cursor(Thing):
    """An iterator. Unless it runs the project's code, it may be endless."""

    def __init__(self, rest: Iterator[object], runs_code: bool, *sources: object) -> None:
        super().__init__(sources=Items(sources))
        self.rest = rest
        self.runs_code = runs_code


class ImportedName(NamedTuple):
    """Something imported or built in. `module` is set for one of the project's modules."""

    dotted: str
    module: str | None = None


class Variables(Thing):
    """A scope inside a file. Globals are looked up by `path`."""

    def __init__(self, path: str, outer: "Variables | None" = None) -> None:
        super().__init__()
        self.path = path
        self.outer = outer
        self.slots[Item("outer")] = outer


class Routine(Thing):
    def __init__(self, node: nodes.Definition, scope: Variables, owner: "HeapClass | None") -> None:
        super().__init__(scope=scope if scope.outer else None)
        self.node = node
        self.scope = scope
        self.owner = owner
        self.decorators: frozenset[str] = frozenset()


class HeapClass(Thing):
    def __init__(self, bases: "Sequence[HeapClass]") -> None:
        super().__init__()
        self.lineage: list[HeapClass] = [self, *(each for base in bases for each in base.lineage)]
        self.fields: list[str] = [name for base in bases for name in base.fields]

    def member(self, name: str, after: "HeapClass | None" = None) -> object:
        start = self.lineage.index(after) + 1 if after in self.lineage else 0
        return next((c.slots[name] for c in self.lineage[start:] if name in c.slots), MISSING)


class Instance(Thing):
    def __init__(self, cls: HeapClass) -> None:
        super().__init__()
        self.cls = cls


class Operand(NamedTuple):
    value: object
    node: Expression


class CallArguments(NamedTuple):
    """The arguments of a call."""

    node: Expression
    positional: Sequence[Operand] = ()
    keywords: tuple[tuple[str, Operand], ...] = ()
    is_open: bool = False  # there may be more

    def get(self, name: str, position: int | None = None) -> Operand | None:
        if position is not None and position < len(self.positional):
            return self.positional[position]
        return next((operand for key, operand in self.keywords if key == name), None)

    def value(self, name: str, position: int | None = None) -> object:
        operand = self.get(name, position)
        return operand.value if operand else Unknown() if self.is_open else None

    def all(self) -> list[Operand]:
        return [*self.positional, *(operand for _, operand in self.keywords)]

    def after(self, *first: Operand) -> "CallArguments":
        return self._replace(positional=[*first, *self.positional])


class Bound(Thing):
    """A bound method, or the result of `functools.partial`."""

    def __init__(self, callee: object, given: CallArguments) -> None:
        super().__init__(held=Items((callee, *(operand.value for operand in given.all()))))
        self.callee = callee
        self.given = given


Clock = dict["Stream", int]


class Stream(Thing):
    def __init__(self, gpu: int, is_default: bool = False) -> None:
        super().__init__()
        self.gpu = gpu
        self.is_default = is_default
        self.clock: Clock = {}  # up to when each stream's work comes before this one's next
        self.spelled: Expression | None = None


class Moment(Struct, frozen=True, eq=False):
    """What is sure to be done when a clock is read, or when an event is reached."""

    node: Node
    time: int
    clock: Clock
    floor: int  # all work until then is done
    stream: Stream | None = None


class HeapEvent(Thing):
    recorded: Moment | None = None


class Handle(HeapEvent):
    """That of an asynchronous collective."""

    on_host = False


class Switch(Thing):
    """A context manager that makes a stream or a GPU the current one."""


class HeapDevice(NamedTuple):
    place: int | None


class Conditions(NamedTuple):
    """Tests that were not decided, each with the outcome that leads here."""

    entered: frozenset[tuple[object, bool]]
    passed: frozenset[tuple[object, bool]]  # those, and the early exits that were not taken

    def go_with(self, other: "Conditions") -> bool:
        """Only if one implies the other: separate tests may exclude each other."""
        if any((test, not holds) in other.passed for test, holds in self.passed):
            return False
        return self.entered <= other.entered or other.entered <= self.entered


class Access(NamedTuple):
    stream: Stream
    spelled: Expression | None
    time: int
    node: Node
    subject: Expression
    writes: bool
    part: tuple[object, ...]
    conditions: Conditions
    names_tensor: bool = False  # the subject is the tensor, not something that holds it


class Memory(Thing):
    def __init__(self, place: int | None, is_pinned: bool = False) -> None:
        super().__init__()
        self.place = place
        self.is_pinned = is_pinned
        self.dtype: str | None = None
        self.made: Access | None = None  # if we saw its allocation
        self.accesses: list[Access] = []
        self.recorded: dict[Stream, Node] = {}  # by `record_stream`


class Tensor(Thing):
    """A view of memory. `part` lists the indices that led to it from the whole."""

    def __init__(self, memory: Memory, part: tuple[object, ...] = ()) -> None:
        super().__init__(memory=memory)
        self.memory = memory
        self.part = part

    def piece(self, index: object = None) -> "Tensor":
        """Without an index, a piece that is apart from all others."""
        return Tensor(self.memory, (*self.part, object() if index is None else index))


class Graph(Thing):
    """A CUDA graph, with what its replay reads and writes."""

    def __init__(self) -> None:
        super().__init__()
        self.reads: list[tuple[Tensor, Expression]] = []
        self.writes: list[tuple[Tensor, Expression]] = []


class Layer(Thing):
    """One of torch's modules."""


class Factory(Thing):
    """A dataclass's `field(default_factory=...)`."""


class Optimizer(Thing):
    pass


MISSING = Thing()
