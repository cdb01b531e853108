"""What inference knows about one value, and how two such facts combine."""

from collections.abc import Iterable, Sequence
from enum import IntEnum, auto
from functools import reduce
from typing import NamedTuple, TypeVar

from libcst import CSTNode

T = TypeVar("T")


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
    MODULE = auto()  # a torch.nn.Module whose class is not in this file
    LOADER = auto()
    OPTIMIZER = auto()
    SCALER = auto()
    DISTRIBUTION = auto()
    CLOCK = auto()  # a clock reading
    EVENT = auto()
    PROFILER = auto()
    NAME = auto()  # imported or built in; `ref` is the dotted name
    FUNCTION = auto()  # `ref` is a Function, `element` the bound instance
    CLASS = auto()
    INSTANCE = auto()
    CONTEXT = auto()  # the result of calling a @contextmanager; `ref` is its Run


class Device(IntEnum):
    """Ordered, since what is on the GPU on one path may be on the GPU."""

    HOST = 0
    UNKNOWN = 1
    GPU = 2


class Mark:
    """Bits of `Value.marks`. Plain integers, because `IntFlag` arithmetic is slow."""

    # These hold if they hold on any path.
    TORCH = 1 << 0  # came from tensors: if it is used as an array, it is a tensor
    NUMPY = 1 << 1  # may be a NumPy value, which cancels TORCH
    PART = 1 << 2  # one piece of a buffer, or one buffer or event among several
    PREFIX = 1 << 3  # the start of a buffer
    RING = 1 << 4  # a PART picked by a remainder, so it comes round again
    ANY_PATH = TORCH | NUMPY | PART | PREFIX | RING
    # These hold only if they hold on every path.
    TINY = 1 << 5  # too small for pinning to matter
    ITEM = 1 << 6  # taken from an iterable that we know nothing of
    SIZE = 1 << 7  # a length or a dimension
    COUNTER = 1 << 8  # a loop's index
    STRIDED = 1 << 9  # not contiguous
    STAGING = 1 << 10  # pinned by an explicit request
    UNTIMED = 1 << 11  # an event without `enable_timing`
    FROM_NUMBERS = 1 << 12  # `torch.tensor` of Python numbers


class Value(NamedTuple):
    """`None` in a field means "not known", except that an `element` of `None` means "empty"."""

    kind: Kind
    device: Device = Device.HOST
    marks: int = 0
    dtype: str | None = None  # "bool", "int" or "float"
    rank: int | None = None
    pinned: bool | None = None
    # A literal's value, a dict's keys, or the exact dtype of a tensor.
    const: object = None
    # What the kind refers to. A truth value may carry a Guard, and a tensor built on the host
    # from nothing but numbers the Region that built it.
    ref: object = None
    items: "tuple[Value, ...] | None" = None
    element: "Value | None" = None
    depth: int = 0
    # Identity, as the nodes that may have made it: of pinned memory, a clock reading, a duration,
    # an event or a compiled function.
    sites: frozenset[CSTNode] = frozenset()
    # For an unpinned result of pinned memory: the operation, and where the memory was pinned.
    lost: tuple[CSTNode, CSTNode | None] | None = None
    # The binding of an unknown value, or the DataLoader of a batch.
    origin: CSTNode | None = None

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

    def marked(self, marks: int) -> "Value":
        return self._replace(marks=self.marks | marks)


UNKNOWN = Value(Kind.UNKNOWN, Device.UNKNOWN)
FROM_TENSORS = Value(Kind.UNKNOWN, Device.UNKNOWN, Mark.TORCH)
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
OPTIMIZER = Value(Kind.OPTIMIZER)
GPU_DEVICE = Value(Kind.DEVICE, Device.GPU)
SHAPE = Value(Kind.TUPLE, marks=Mark.SIZE, element=SIZE, depth=1)

SEQUENCES = (Kind.LIST, Kind.TUPLE)
CONTAINERS = (*SEQUENCES, Kind.DICT)
# Bounds that keep values small whatever the program builds.
MAX_ITEMS = 16
MAX_DEPTH = 3
MAX_SITES = 64
_WIDER = {Kind.TENSOR: Kind.DATA, Kind.TUPLE: Kind.LIST, Kind.TEXT: Kind.DEVICE}


def tensor(device: Device, dtype: str | None = None, rank: int | None = None) -> Value:
    return Value(Kind.TENSOR, device, Mark.TORCH, dtype, rank)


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


def refine(declared: Value, actual: Value) -> Value:
    """Combine an annotation with what inference saw, which wins where it knows more."""
    if declared.kind is Kind.UNKNOWN:
        return actual.marked(declared.marks) if actual.kind is Kind.UNKNOWN else actual
    if declared.kind is Kind.TENSOR and actual.kind in (Kind.UNKNOWN, Kind.DATA):
        return actual._replace(
            kind=Kind.TENSOR,
            marks=actual.marks & ~Mark.NUMPY | Mark.TORCH,
            dtype=actual.dtype or declared.dtype,
        )
    if actual.kind in (Kind.UNKNOWN, Kind.NONE, Kind.DATA):
        return declared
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
    if a is b or b.kind is Kind.NONE:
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
        _agreed(a.dtype, b.dtype),
        _agreed(a.rank, b.rank),
        _agreed(a.pinned, b.pinned),
        _agreed(a.const, b.const),
        _agreed(a.ref, b.ref),
        items,
        element,
        depth,
        a.sites | b.sites if len(a.sites) + len(b.sites) <= MAX_SITES else frozenset(),
        _agreed(a.lost, b.lost),
        _agreed(a.origin, b.origin),
    )


def join_all(values: Iterable[Value]) -> Value:
    return reduce(join, values, NONE)


def _agreed(a: T, b: T) -> T | None:
    return a if a == b else None
