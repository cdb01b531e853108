"""Stands in for the caller of a function that the project is not seen to call."""

from itertools import islice

from flake8_torchsync.knowledge import guesses
from flake8_torchsync.model import roles
from flake8_torchsync.model.symbols import Function
from flake8_torchsync.model.values import Device, Kind
from flake8_torchsync.streams.attributes import bound
from flake8_torchsync.streams.calls import call
from flake8_torchsync.streams.containers import MAX_ITEMS
from flake8_torchsync.streams.functions import construct, look_up
from flake8_torchsync.streams.machine import Machine, tensors_in
from flake8_torchsync.streams.objects import (
    CallArguments,
    Cursor,
    HeapClass,
    HeapEvent,
    Instance,
    Listing,
    Mapping,
    Memory,
    Operand,
    Stream,
    Tensor,
    Unknown,
    Variables,
)
from flake8_torchsync.syntax import nodes

_FUEL_TO_CONSTRUCT = 1_000


def call_unseen(machine: Machine, scope: Variables, function: Function) -> None:
    if function.closure.parent:
        return  # what it closes over is known only to the walk of the function around it
    place = nodes.Name(function.node.id, function.name)
    anything = CallArguments(place, is_open=True)
    callee = look_up(machine, scope, function.owner.name if function.owner else function.name)
    if function.owner:
        if not isinstance(callee, HeapClass):
            return
        is_new = function.name == "__init__"
        instance = (
            Instance(callee) if is_new else _some_instance(machine, callee, function, anything)
        )
        callee = bound(callee.member(function.name), Operand(instance, place))
    machine.known.watched.add(function.node)
    is_chained = function.owner is not None and function.name in guesses.CHAINED_METHODS
    tensors = tuple(_tensor_arguments(machine, function, place, is_chained))
    result = call(machine, Operand(callee, place), anything._replace(keywords=tensors))
    for each in islice(result.rest, MAX_ITEMS) if isinstance(result, Cursor) else [result]:
        if is_chained and machine.handed_out and not _brings_a_way_to_wait(each):
            node = machine.handed_out
            machine.frame.held[:] = [callee, each]
            machine.use(node, list(tensors_in(Operand(each, node))))


def _tensor_arguments(
    machine: Machine, function: Function, place: nodes.Name, is_chained: bool
) -> list[tuple[str, Operand]]:
    """What a layer is given, the one before has only just queued."""
    declared = function.declared or {}
    names = [name for name, value in declared.items() if value.kind is Kind.TENSOR]
    names = [
        name for name in names if name != "return" and declared[name].device is not Device.HOST
    ]
    inputs = function.positional[function.takes_instance or roles.takes_context(function) :][:1]
    first = next((p for p in inputs if is_chained and (p.name in names or not p.annotation)), None)
    tensors = {name: Tensor(Memory(None)) for name in names}
    if first:
        tensors[first.name] = tensor = Tensor(Memory(None))
        machine.use(function.node, (), [(tensor, place)])
        machine.timers.work.clear()
    return [(name, Operand(tensor, place)) for name, tensor in tensors.items()]


def _brings_a_way_to_wait(result: object) -> bool:
    parts = result.items.known if isinstance(result, Listing) else ()
    return not isinstance(result, (Listing, Tensor)) or any(
        isinstance(p, (HeapEvent, Stream)) for p in parts
    )


def _some_instance(
    machine: Machine, cls: HeapClass, method: Function, anything: CallArguments
) -> object:
    """One that has its streams and events. Of what its other methods change, nothing is known."""
    played = set(machine.known.played)
    machine.frame.is_muted = True
    reserve = max(machine.fuel - _FUEL_TO_CONSTRUCT, 0)
    machine.fuel -= reserve
    instance = construct(machine, cls, anything, call)
    machine.fuel = max(machine.fuel + reserve, _FUEL_TO_CONSTRUCT)
    machine.frame.is_muted = False
    machine.known.played.intersection_update(played)
    machine.order.drain()
    machine.heap.shares_streams = False
    if not isinstance(instance, Instance):
        return instance
    for base in method.owner.lineage if method.owner else ():
        for name, setters in base.setters.items():
            is_fixed = all(setter.name == "__init__" for setter in setters)
            if not (is_fixed or isinstance(instance.slots.get(name), (Stream, HeapEvent))):
                instance.slots[name] = Unknown()
    for value in instance.slots.values():
        if isinstance(value, HeapEvent):
            value.recorded = machine.order.moment(anything.node)
        elif isinstance(value, Listing):
            value.slots["items"] = value.items._replace(is_open=True)
        elif isinstance(value, Mapping):
            value.is_open = True
    machine.frame.held.append(instance)
    return instance
