"""What several kinds of syntax do alike to the values they are given."""

from collections.abc import Iterable, Iterator

from flake8_torchsync.interpreter.core.frame import Frame
from flake8_torchsync.knowledge import facts
from flake8_torchsync.knowledge.operations.waits import NUMBER_CURES
from flake8_torchsync.model.events import Averaged, Cause, EachWeight, HostRead
from flake8_torchsync.model.regions import Activity
from flake8_torchsync.model.steps import Act, Signal
from flake8_torchsync.model.values import CONTAINERS, Device, Kind, Mark, Value, innermost
from flake8_torchsync.syntax import nodes
from flake8_torchsync.syntax.nodes import Expression, Node

BUFFERS = (Kind.TENSOR, Kind.DATA, Kind.ARRAY)
_MAYBE_OTHER = Mark.MAYBE_MODULE | Mark.ROW  # what a loop takes from an output may be a key


def formatted(frame: Frame, node: Node, subject: Expression, value: Value, what: str) -> None:
    if isinstance(subject, nodes.Tuple) and value.items:
        for element, item in zip(subject.elements, value.items, strict=False):
            formatted(frame, element, element, item, what)
        return
    parts = [innermost(item) for item in value.items or [value]]
    inner = next((part for part in parts if part.is_device_data), parts[0])
    if inner.is_device_data and (inner.kind is Kind.TENSOR or not inner.marks & _MAYBE_OTHER):
        frame.wait(Cause.FORMAT, node, subject, inner, what)
    frame.doubt(inner)
    read_on_host(frame, node, subject, value)


def as_number(frame: Frame, subject: Expression, value: Value, what: str) -> None:
    """Python or torch wants a number here, or a list of them."""
    if isinstance(subject, (nodes.Tuple, nodes.List)) and value.items:
        for element, item in zip(subject.elements, value.items, strict=False):
            as_number(frame, element, item, what)
        return
    inner = innermost(value)
    if inner.is_device_tensor:
        frame.wait(Cause.NUMBER, subject, subject, inner, what, curable=what in NUMBER_CURES)
    elif inner.sites:
        read_on_host(frame, subject, subject, inner)
    frame.doubt(inner)


def read_on_host(frame: Frame, node: Node, subject: Expression, value: Value) -> None:
    """The CPU reads this memory, which matters if a copy may still be filling it."""
    if value.kind in CONTAINERS:
        value = innermost(value)
    if value.kind in BUFFERS:
        frame.touch(Act.READ, node, subject, value)


def value_taken(
    frame: Frame, node: Node, subject: Expression, value: Value, is_test: bool = False
) -> None:
    if value.kind is Kind.TENSOR and value.device is Device.HOST:
        frame.record(HostRead(node, subject, is_test))


def change_weight(frame: Frame, node: Node, operation: str) -> None:
    """An operation on a GPU tensor. What matters is how often the loop around it is run."""
    if operation in facts.FOREACH:
        loop = frame.region.enclosing_loop()
        if loop.work & Activity.TAKES_WEIGHTS and loop.loop and loop.parent:
            frame.run.events.append((EachWeight(node, loop.loop, operation), loop.parent))


def give_out(frame: Frame, node: Expression, value: Value) -> None:
    """Whoever gets host memory will read it, and without an event cannot know when to."""
    parts = list(tensors_in(value))
    if any(part.kind is Kind.EVENT for part in parts):
        return
    for part in parts:
        # Who copies into a buffer of their own, or asks for `non_blocking`, knows to wait.
        if part.kind is Kind.ARRAY or (
            part.is_data and not part.marks & (Mark.STAGING | Mark.BY_CHOICE)
        ):
            frame.touch(Act.GIVE_OUT, node, node, part)


def tensors_in(value: Value) -> Iterator[Value]:
    """The value itself, or each thing that its containers hold."""
    if value.kind not in CONTAINERS:
        yield value
    for item in value.items or (
        [value.element] if value.element and value.kind in CONTAINERS else ()
    ):
        yield from tensors_in(item)


def train(frame: Frame, node: Node, device: Device) -> None:
    frame.region.enclosing_loop().work |= Activity.TRAINS
    frame.steps.append(Signal.TRAIN)
    frame.launch(node, device, heavy=True)


def device_of(operands: Iterable[Value]) -> Device:
    """Where an operation on these values runs. Only a 0-dim host tensor mixes with GPU ones."""
    on_host = has_host_tensor = False
    surely = maybe = Device.HOST  # by the other tensors, and by what may be one
    for value in operands:
        if value.kind in CONTAINERS:
            value = innermost(value)
        if value.is_data or value.kind is Kind.UNKNOWN:
            if value.device is Device.GPU:
                return Device.GPU
            if value.device is Device.HOST:
                has_host_tensor = has_host_tensor or value.may_be_tensor
                on_host = on_host or (value.is_data and value.rank != 0)
            elif value.is_data:
                surely = max(surely, value.device)
            elif value.marks & Mark.TORCH or value.device is Device.UNPLACED:
                maybe = max(maybe, value.device)
    if on_host:
        return Device.HOST
    if has_host_tensor:
        return surely or min(maybe, Device.UNPLACED)
    return max(surely, maybe) or Device.UNKNOWN


def row_mark(operands: Iterable[Value]) -> int:
    """The result of work on nothing but rows could as well be had for all rows at once."""
    tensors = [value for value in operands if value.is_data or value.may_be_tensor]
    return Mark.ROW if tensors and all(value.marks & Mark.ROW for value in tensors) else 0


def spaced_mark(operands: Iterable[Value]) -> int:
    others = [value for value in operands if value.kind is not Kind.NUMBER]
    return Mark.SPACED if others and all(value.marks & Mark.SPACED for value in others) else 0


def new_on_host(node: Node, result: Value, operands: Iterable[Value]) -> Value:
    """An operation's fresh host tensor: pageable, whatever it was made from."""
    lost = built_in = None
    tiny, kept = Mark.TINY, 0
    from_numbers = True
    for value in map(innermost, operands):
        if value.is_data:
            if value.pinned and lost is None:
                lost = node, next(iter(value.sites)) if len(value.sites) == 1 else value.origin
            lost = lost or value.lost
            tiny &= value.marks
            kept |= value.marks & (Mark.RANDOM | Mark.LARGE)
            built_in = value.built_in
            from_numbers = from_numbers and built_in is not None
    if result.rank == 0:
        lost, tiny, kept = None, Mark.TINY, kept & ~Mark.LARGE
    return result.but(
        pinned=False,
        lost=lost,
        marks=result.marks | tiny | kept,
        built_in=built_in if from_numbers else None,
    )


def add_up(frame: Frame, number: Value) -> None:
    """If the number is a duration, it is added to others of its kind."""
    if number.kind is Kind.NUMBER:
        for duration in sorted(number.sites, key=lambda node: node.id):
            frame.record(Averaged(duration))
