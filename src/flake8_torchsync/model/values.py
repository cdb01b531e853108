"""What inference knows about one value, and how two such facts combine."""

from collections.abc import Iterable, Sequence
from enum import IntEnum, auto
from functools import reduce
from typing import Any, NamedTuple

from msgspec import Struct, structs

from flake8_torchsync.model.regions import Key, Rarity, Region
from flake8_torchsync.syntax import nodes
from flake8_torchsync.syntax.nodes import Expression, Node


class Kind(IntEnum):
    UNKNOWN = auto()
    NONE = auto()
    NUMBER = auto()
    TEXT = auto()
    OTHER = auto()  # anything else that is surely no tensor
    ARRAY = auto()  # NumPy
    TENSOR = auto()
    DATA = auto()  # a batch or a model's output: a tensor, or something that holds tensors
    LIST = auto()
    TUPLE = auto()
    DICT = auto()
    DEVICE = auto()
    DTYPE = auto()
    MODULE = auto()  # a torch.nn.Module whose class is not in the project
    LOADER = auto()

    DISTRIBUTION = auto()
    CLOCK = auto()  # a clock reading
    EVENT = auto()
    PROFILER = auto()
    NAME = auto()  # imported or built in
    FUNCTION = auto()  # `element` is the bound instance
    PARTIAL = auto()  # `element` is the callee
    CLASS = auto()
    INSTANCE = auto()
    CONTEXT = auto()  # the result of calling a @contextmanager


class Device(IntEnum):
    """Ordered, since what is on the GPU on one path may be on the GPU."""

    HOST = 0
    UNPLACED = 1  # nothing speaks for the GPU, as with what an unknown library returns
    UNKNOWN = 2  # it is presumed to be there, as an argument or a module's result is
    GPU = 3


class Mark:
    """Bits of `Value.marks`. Plain integers, because `IntFlag` arithmetic is slow."""

    # These hold if they hold on any path.
    TORCH = 1 << 0  # came from tensors: if it is used as an array, it is a tensor
    NUMPY = 1 << 1  # may be a NumPy value, which cancels TORCH
    PART = 1 << 2  # one piece of a buffer, or one buffer or event among several
    PREFIX = 1 << 3  # the start of a buffer
    RING = 1 << 4  # a PART picked by a remainder, so it comes round again
    HOST_NAMED = 1 << 21  # a device that may be the host, or an empty tensor on one
    OFFLOAD = 1 << 31  # a device that is the host where offloading is on
    COUNTS_STEPS = 1 << 32  # an optimizer's state, or a part of it
    RANDOM = 1 << 22  # drawn by the host's generator
    MAY_BE_OBJECT = 1 << 23  # a batch whose collate function may put more than tensors in it
    REPEATS = 1 << 24  # an expanded view, which cannot be pinned
    OPTIONAL = 1 << 29  # an optional parameter with no caller in sight
    LARGE = 1 << 25  # a host tensor that has many elements, or the shape of other data
    ANY_PATH = (
        TORCH
        | NUMPY
        | PART
        | PREFIX
        | RING
        | HOST_NAMED
        | OFFLOAD
        | COUNTS_STEPS
        | RANDOM
        | MAY_BE_OBJECT
        | REPEATS
        | LARGE
        | OPTIONAL
    )
    # These hold only if they hold on every path.
    TINY = 1 << 5  # too small for pinning to matter
    ITEM = 1 << 6  # taken from an iterable that we know nothing of
    BATCH = 1 << 36  # taken from a DataLoader
    SIZE = 1 << 7  # a length or a dimension
    COUNTER = 1 << 8  # a loop's index

    SPACED = 1 << 35  # worked out from NumPy's evenly spaced numbers: a schedule, or indices
    STRIDED = 1 << 9  # not contiguous
    STAGING = 1 << 10  # pinned by an explicit request
    UNTIMED = 1 << 11  # an event without `enable_timing`
    FROM_NUMBERS = 1 << 12  # `torch.tensor` of Python numbers
    FOREIGN = 1 << 13  # an instance of a class from outside the project
    OFF = 1 << 14  # an option that nothing in the project turns on
    LITERAL = 1 << 15  # a number that is written out, or a host tensor of such
    GAPS = 1 << 16  # a view that skips parts of its memory
    UNPINNABLE = 1 << 17  # a batch of a class that a loader does not know how to pin
    MAYBE_MODULE = 1 << 18  # all that is known is that it was moved to a device
    NEGATED = 1 << 19  # a clock reading that was subtracted from a total
    GIVEN = 1 << 28  # an optional parameter, for which the caller has a tensor
    ROW = 1 << 26  # computed from the piece of a tensor that a loop's turn takes
    IF_TENSOR = 1 << 27  # nothing but an `isinstance` suggests that it is one
    OFFLOADED = 1 << 34  # a tensor that was put on an OFFLOAD device, and not pinned
    KEPT = 1 << 33  # host memory that an object holds
    CUDA_OR_HOST = 1 << 30  # a device that is no other accelerator, or a function only for CUDA
    BY_CHOICE = 1 << 20  # downloaded under a `non_blocking` that the caller decides


class Consequence(NamedTuple):
    """What follows from a test coming out one way."""

    rarity: Rarity = Rarity.USUAL
    narrowed: "tuple[tuple[Key, Value], ...]" = ()
    outside: int = 0  # the modes in which it does not come out this way


class Guard(NamedTuple):
    true: Consequence = Consequence()
    false: Consequence = Consequence()

    def negated(self) -> "Guard":
        return Guard(self.false, self.true)

    def rarities_only(self) -> "Guard":
        """What a test says of other variables may be stale by the time it is used."""
        return Guard(self.true._replace(narrowed=()), self.false._replace(narrowed=()))


class Argument(NamedTuple):
    value: "Value"
    node: Expression


class Given(NamedTuple):
    """The arguments that `functools.partial` has fixed."""

    positional: tuple[Argument, ...]
    keywords: tuple[tuple[str, Argument], ...]
    unplaced: tuple[Argument, ...]
    open_keywords: bool


class Value(Struct, frozen=True, gc=False):
    """`None` in a field means "not known", except that an `element` of `None` means "empty"."""

    kind: Kind
    device: Device = Device.HOST
    marks: int = 0
    dtype: str | None = None  # "bool", "int" or "float"
    rank: int | None = None
    pinned: bool | None = None
    # A literal's value, a dict's keys, or the exact dtype of a tensor.
    const: object = None

    items: "tuple[Value, ...] | None" = None
    element: "Value | None" = None
    depth: int = 0
    # Identity, as the nodes that may have made it: of pinned memory, a clock reading, a duration,
    # an event or a compiled function.
    sites: frozenset[Node] = frozenset()
    # For an unpinned result of pinned memory: the operation, and where the memory was pinned.
    lost: tuple[Node, Node | None] | None = None
    # The binding of an unknown value, the DataLoader of a batch, or the wait that read a number.
    origin: Node | None = None
    guard: Guard | None = None  # what the truth of it says
    built_in: Region | None = None  # the loop that built this host tensor from nothing but numbers
    name: str | None = None  # dotted, of something imported or built in
    module: str | None = None  # if that is one of the project's modules, its path without a suffix
    function: nodes.Definition | None = None
    cls: nodes.ClassDef | None = None  # of a class or an instance
    run: int | None = None  # what a generator or a context manager will run
    given: Given | None = None
    # If it is one of a few functions, classes, instances or imports: each of them.
    targets: "tuple[Value, ...]" = ()

    def but(self, **changes: Any) -> "Value":
        return structs.replace(self, **changes)

    @property
    def is_data(self) -> bool:
        return self.kind is Kind.TENSOR or self.kind is Kind.DATA

    @property
    def may_be_tensor(self) -> bool:
        """True if using it as an array is evidence enough that it is a tensor."""
        return self.marks & (Mark.TORCH | Mark.NUMPY) == Mark.TORCH

    @property
    def is_device_tensor(self) -> bool:
        return self.kind is Kind.TENSOR and self.device is not Device.HOST

    @property
    def is_device_data(self) -> bool:
        return self.is_data and self.device is not Device.HOST

    @property
    def wrapped(self) -> "Value | None":
        """The project's module inside a `DataParallel` or its like."""
        return self.element if self.name == PARALLEL else None

    def marked(self, marks: int) -> "Value":
        return structs.replace(self, marks=self.marks | marks)


PARALLEL = "<parallel>"
UNKNOWN = Value(Kind.UNKNOWN, Device.UNKNOWN)
FROM_TENSORS = Value(Kind.UNKNOWN, Device.UNKNOWN, Mark.TORCH)
UNPLACED = Value(Kind.UNKNOWN, Device.UNPLACED)
NONE = Value(Kind.NONE)
NUMBER = Value(Kind.NUMBER)
BOOLEAN = Value(Kind.NUMBER, dtype="bool")
SIZE = Value(Kind.NUMBER, marks=Mark.SIZE)
COUNTER = Value(Kind.NUMBER, marks=Mark.COUNTER)
TEXT = Value(Kind.TEXT, Device.UNKNOWN)
OTHER = Value(Kind.OTHER)
ARRAY = Value(Kind.ARRAY, marks=Mark.NUMPY)
TENSOR = Value(Kind.TENSOR, Device.UNKNOWN, Mark.TORCH)
DTYPE = Value(Kind.DTYPE)
MODULE = Value(Kind.MODULE, Device.UNKNOWN)

GPU_DEVICE = Value(Kind.DEVICE, Device.GPU)
SHAPE = Value(Kind.TUPLE, marks=Mark.SIZE, element=SIZE, depth=1)

NEUTRAL = Guard()
RARELY = Guard(Consequence(Rarity.RARE))
ON_GPU = Guard(false=Consequence(Rarity.NO_GPU))

SEQUENCES = (Kind.LIST, Kind.TUPLE)
CONTAINERS = (*SEQUENCES, Kind.DICT)
# Bounds that keep values small whatever the program builds.
MAX_ITEMS = 16
MAX_DEPTH = 3
MAX_SITES = 64
MAX_TARGETS = 8
_IDENTIFIED = frozenset(
    {Kind.NAME, Kind.FUNCTION, Kind.PARTIAL, Kind.CLASS, Kind.INSTANCE, Kind.MODULE}
)
_WIDER = {Kind.TENSOR: Kind.DATA, Kind.TUPLE: Kind.LIST, Kind.TEXT: Kind.DEVICE}


def tensor(device: Device, dtype: str | None = None, rank: int | None = None) -> Value:
    return Value(Kind.TENSOR, device, Mark.TORCH, dtype, rank)


def named(name: str) -> Value:
    return Value(Kind.NAME, name=name)


def data(device: Device) -> Value:
    return Value(Kind.DATA, device, Mark.TORCH)


def many(kind: Kind, element: Value | None) -> Value:
    """A container of unknown length."""
    if element is None:
        return Value(kind, depth=1)
    if element.depth >= MAX_DEPTH:
        element = UNKNOWN
    return Value(kind, element=element, depth=element.depth + 1)


def fixed(kind: Kind, items: Sequence[Value], keys: tuple[object, ...] | None = None) -> Value:
    """A container whose items are known one by one."""
    element = join_all(items) if items else None
    depth = max([item.depth for item in items], default=0)
    if len(items) > MAX_ITEMS or depth >= MAX_DEPTH:
        return many(kind, element)
    return Value(kind, const=keys, items=tuple(items), element=element, depth=depth + 1)


def innermost(value: Value) -> Value:
    """The value itself, or what its nested containers hold."""
    while value.kind in CONTAINERS and value.element is not None:
        value = value.element
    return value


def is_pageable(value: Value) -> bool:
    """On the host, at least where offloading is on, and not pinned."""
    return value.is_data and (value.pinned is False or bool(value.marks & Mark.OFFLOADED))


def refine(declared: Value, actual: Value) -> Value:
    """Combine an annotation with what inference saw, which wins where it knows more."""
    if declared.kind is Kind.UNKNOWN:
        return actual.marked(declared.marks) if actual.kind is Kind.UNKNOWN else actual
    if declared.kind is Kind.TENSOR and actual.kind in (Kind.UNKNOWN, Kind.DATA):
        return actual.but(
            kind=Kind.TENSOR,
            marks=actual.marks & ~Mark.NUMPY | Mark.TORCH,
            dtype=actual.dtype or declared.dtype,
        )
    if actual.kind in (Kind.UNKNOWN, Kind.NONE, Kind.DATA) and not actual.targets:
        if declared.kind is Kind.DEVICE:
            declared = declared.marked(actual.marks & (Mark.HOST_NAMED | Mark.OFFLOAD))
        return declared.but(guard=actual.guard) if actual.guard else declared
    if actual.kind in CONTAINERS and declared.element is not None:
        if declared.items and actual.items:
            if len(declared.items) != len(actual.items):
                return actual
            return fixed(actual.kind, list(map(refine, declared.items, actual.items)))
        if actual.element is None or actual.element.kind is Kind.UNKNOWN:
            return many(actual.kind, refine(declared.element, actual.element or UNKNOWN))
    return actual


def join(a: Value, b: Value) -> Value:
    """What is true of a value that may be either. `None` joins away: nobody computes with it."""
    if a is b or b.kind is Kind.NONE or a == b:
        return a
    if a.kind is Kind.NONE:
        return b
    kind: Kind = a.kind
    if kind is not b.kind:
        kind = _WIDER.get(kind, kind)
        if kind is not _WIDER.get(b.kind, b.kind):
            kind = Kind.UNKNOWN
    items, element, depth = None, None, 0
    if kind is not Kind.UNKNOWN:
        depth = max(a.depth, b.depth)
        element = join(a.element, b.element) if a.element and b.element else a.element or b.element
        if a.items and b.items and len(a.items) == len(b.items) and a.const == b.const:
            items = tuple(map(join, a.items, b.items))
        elif a.items == b.items == ():
            items = ()
    return Value(
        kind,
        max(a.device, b.device),
        (a.marks | b.marks) & Mark.ANY_PATH | a.marks & b.marks,
        a.dtype if a.dtype == b.dtype else None,
        a.rank if a.rank == b.rank else None,
        a.pinned if a.pinned == b.pinned else a.pinned or b.pinned or None,
        a.const if a.const == b.const else None,
        items,
        element,
        depth,
        a.sites | b.sites if len(a.sites) + len(b.sites) <= MAX_SITES else frozenset(),
        a.lost if a.lost == b.lost else None,
        a.origin if a.origin is b.origin else None,
        _guard(a, b),
        a.built_in if a.built_in is b.built_in else None,
        a.name if a.name == b.name else None,
        a.module if a.module == b.module else None,
        a.function if a.function is b.function else None,
        a.cls if a.cls is b.cls else None,
        a.run if a.run == b.run else None,
        a.given if a.given == b.given else None,
        _targets(a, b) if (a.kind in _IDENTIFIED or a.targets) else (),
    )


def _guard(a: Value, b: Value) -> Guard | None:
    """A flag that is otherwise `False` is true no more often than the test that sets it."""
    if a.guard == b.guard:
        return a.guard
    other = b if a.const is False else a if b.const is False else None
    is_rare = other and other.guard and Rarity.OFF <= other.guard.true.rarity <= Rarity.RARE
    return (
        Guard(Consequence(other.guard.true.rarity)) if is_rare and other and other.guard else None
    )


def _identity(value: Value) -> tuple[object, ...]:
    node = value.function or value.cls
    callee = _identity(value.element) if value.given and value.element else ()
    return value.kind, value.name or "", node.id if node else 0, callee


def _options(value: Value) -> tuple[Value, ...]:
    is_known = value.name or value.function or value.cls or value.given or value.kind is Kind.MODULE
    return value.targets or ((value,) if is_known else ())


def _targets(a: Value, b: Value) -> tuple[Value, ...]:
    first, second = _options(a), _options(b)
    if not (first and second) or not (a.targets or b.targets or _identity(a) != _identity(b)):
        return ()
    merged: dict[tuple[object, ...], Value] = {}
    for option in (*first, *second):
        key = _identity(option)
        merged[key] = join(merged.get(key, option), option)
    return tuple(merged[key] for key in sorted(merged)) if len(merged) <= MAX_TARGETS else ()


def join_all(values: Iterable[Value]) -> Value:
    return reduce(join, values, NONE)
