"""Calls that make a tensor from sizes, numbers or arrays."""

from math import prod

from flake8_torchsync.interpreter.calls.copies import upload
from flake8_torchsync.interpreter.calls.offloading import marks_of_place
from flake8_torchsync.interpreter.calls.pinning import with_pin_option
from flake8_torchsync.interpreter.calls.transfers import (
    as_dtype,
    device_argument,
    device_named,
    legacy_type,
)
from flake8_torchsync.interpreter.core.arguments import Arguments
from flake8_torchsync.interpreter.core.effects import new_on_host, read_on_host
from flake8_torchsync.interpreter.core.frame import Frame
from flake8_torchsync.knowledge import facts
from flake8_torchsync.knowledge.operations.model import Operation
from flake8_torchsync.model.events import FROM_LIST, Cause
from flake8_torchsync.model.steps import Signal
from flake8_torchsync.model.values import (
    DTYPE,
    SEQUENCES,
    SHAPE,
    UNKNOWN,
    Argument,
    Device,
    Kind,
    Mark,
    Value,
    innermost,
    tensor,
)
from flake8_torchsync.syntax import nodes

FROM_DATA = frozenset(
    {"Tensor.new_tensor", "torch.as_tensor", "torch.asarray", "torch.from_numpy", "torch.tensor"}
)


# They return their argument if it is a fitting tensor already.
_CONVERTERS = ("torch.as_tensor", "torch.asarray")
FIXED_RANKS = {"0": 0, "1": 1, "2": 2}


# Below 1 MB, an upload from pageable memory does not stall, and pinning first gains nothing.
TINY_ELEMENTS = 2**18 - 1
_LARGE_RANK = 3


def dtype_option(frame: Frame, arguments: Arguments) -> Value | None:
    option = arguments.keywords.get("dtype")
    if option:
        frame.prove(option.node, option.value, DTYPE)
    return as_dtype(option.value) if option else None


def sizes_of(op: Operation, arguments: Arguments) -> list[Value] | None:
    if arguments.unplaced:
        return None
    start = 1 if op.name.startswith("Tensor.") or op.name == "torch.reshape" else 0
    size = arguments.get("size", start)
    if size and size.value.kind in SEQUENCES:
        return None if size.value.items is None else list(size.value.items)
    if not op.name.endswith(tuple(facts.SIZED_BY_ARGUMENTS)):
        return None
    sizes = [argument.value for argument in arguments.positional[start:]]
    return None if len(sizes) < 2 and not (sizes and sizes[0].kind is Kind.NUMBER) else sizes


def create(frame: Frame, op: Operation, name: str, arguments: Arguments) -> Value:
    """A factory, or an operation that takes only a shape and a device from its input."""
    model = None if op.factory else arguments.first
    given = arguments.keywords.get("device")
    device = model.device if model else frame.program.default_device
    if model and not model.is_data:
        device = Device.UNKNOWN
    # An empty tensor is where data is received, which says nothing of where the program runs.
    receives = given and "empty" in name and given.value.marks & Mark.HOST_NAMED
    if given:
        device = (device_named if receives else device_argument)(frame, given)
    elif arguments.open_keywords or "out" in arguments.keywords:
        device = max(device, Device.UNKNOWN)

    if option := dtype_option(frame, arguments):
        exact, dtype = option.const, facts.dtype_class(option.const)
    elif model:
        exact, dtype = model.const, model.dtype
    else:
        exact = "float32" if name in facts.FLOAT_FACTORIES else None
        dtype = op.dtype if op.dtype in ("int", "float") else None
        if name == "arange" and all(a.value.dtype != "float" for a in arguments.positional):
            dtype = "int"
    if name.endswith("_like"):
        sizes, rank = None, arguments.first.rank
    else:
        sizes = sizes_of(op, arguments)
        rank = FIXED_RANKS.get(op.rank, None if sizes is None else len(sizes))
    result = tensor(device, dtype, rank)
    if device is not Device.HOST:
        return result.marked(marks_of_place(given, arguments) | Mark.HOST_NAMED * bool(receives))

    marks = _size_marks(sizes, arguments) | Mark.RANDOM * (name in facts.RANDOM_FACTORIES)
    # A host generator is how people get the same numbers on every device.
    movable = op.factory and "generator" not in arguments.keywords
    result = result.but(
        pinned=False,
        const=exact,
        marks=result.marks | marks,
        built_in=frame.region.enclosing_loop() if movable else None,
    )
    if model and model.pinned and model.marks & Mark.STAGING:
        result = result.but(lost=new_on_host(arguments.node, result, [model]).lost)
    return with_pin_option(frame, arguments, result)


def _size_marks(sizes: list[Value] | None, arguments: Arguments) -> int:
    counts = [size.const for size in sizes or () if isinstance(size.const, int)]
    if sizes is not None and len(counts) == len(sizes):
        return Mark.TINY if prod(counts) <= TINY_ELEMENTS else Mark.LARGE
    has_many_dimensions = sizes is not None and len(sizes) - counts.count(1) >= _LARGE_RANK
    is_shaped_like_data = any(argument.value is SHAPE for argument in arguments.all())
    return Mark.LARGE * (has_many_dimensions or is_shaped_like_data)


def from_data(frame: Frame, name: str, arguments: Arguments) -> Value:
    """`torch.tensor`, `as_tensor`, `asarray`, `from_numpy`, `new_tensor` and the legacy types."""
    node, legacy = arguments.node, legacy_type(name)
    is_method = name == "Tensor.new_tensor"
    source = arguments.get("data", int(is_method))
    device = _destination(frame, name, arguments, source.value if source else UNKNOWN)
    if source is None:
        return tensor(device)
    value, inner = source.value, innermost(source.value)
    option = arguments.get("dtype", 1 + is_method)
    dtype = facts.dtype_class(as_dtype(option.value).const) if option else (legacy or inner).dtype
    if value.items == () or (legacy and (value.kind is Kind.NUMBER or value is SHAPE)):
        return tensor(device, dtype)  # nothing to copy, or sizes rather than data
    if value.kind in SEQUENCES and inner.is_device_data:
        frame.wait(Cause.READ, node, source.node, inner, FROM_LIST)
        return tensor(device, dtype)
    result = tensor(device, dtype, value.depth if inner.kind is Kind.NUMBER else value.rank)
    if value.is_device_data:
        return result
    if value.kind is Kind.UNKNOWN and name in _CONVERTERS:
        frame.steps.append(Signal.MAY_WAIT)  # it may be there already
        return result
    host = _host_source(frame, name, node, source, result.but(device=Device.HOST))
    if device is Device.HOST:
        return with_pin_option(frame, arguments, host)
    upload(frame, node, Argument(host, source.node), False, device)
    return result


def _destination(frame: Frame, name: str, arguments: Arguments, source: Value) -> Device:
    given = arguments.get("device", 2 if name == "torch.as_tensor" else None)
    if given:
        return device_argument(frame, given)
    if legacy := legacy_type(name):
        follows = name == "torch.Tensor" and frame.program.has_default_type
        device = frame.program.default_device if follows else legacy.device
    elif name == "torch.from_numpy":
        device = Device.HOST
    elif name == "Tensor.new_tensor":
        device = arguments.first.device
    elif source.is_data or (source.kind is Kind.UNKNOWN and name in _CONVERTERS):
        device = source.device
    else:
        device = frame.program.default_device
    return max(device, Device.UNKNOWN) if arguments.open_keywords else device


def _host_source(frame: Frame, name: str, node: nodes.Call, source: Argument, host: Value) -> Value:
    """The tensor as it is on the host, before any upload."""
    value = source.value
    is_memory = value.is_data or value.kind is Kind.ARRAY
    if name == "torch.from_numpy" or (name in _CONVERTERS and is_memory):
        # The same memory. An array that we did not see made may be a view of a pinned tensor.
        pinned = bool(value.pinned) if value.kind is Kind.ARRAY else value.pinned
        may_be_large = Mark.LARGE * (value.kind is Kind.ARRAY and host.dtype != "int")
        return host.but(pinned=pinned, sites=value.sites).marked(
            value.marks & (Mark.PART | Mark.SPACED) | may_be_large
        )
    if is_memory:
        read_on_host(frame, node, source.node, value)
        return new_on_host(node, host, [value]).but(built_in=None, marks=Mark.TORCH)
    host = host.but(pinned=False)
    if innermost(value).kind is not Kind.NUMBER and value.items is None:
        return host.marked(Mark.TINY * (host.dtype == "int"))  # indices or lengths
    # A list that is long enough for pinning to matter takes far longer to convert than to send.
    marks = (
        Mark.FROM_NUMBERS | Mark.TINY | innermost(value).marks & Mark.LITERAL * bool(value.items)
    )
    return host.but(built_in=frame.region.enclosing_loop()).marked(marks)
