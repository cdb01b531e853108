"""Reading and setting attributes."""

from flake8_torchsync.knowledge import facts
from flake8_torchsync.knowledge.libraries import signs
from flake8_torchsync.streams.functions import call_routine, member_of_module
from flake8_torchsync.streams.machine import Machine, as_tensor
from flake8_torchsync.streams.objects import (
    HOST,
    MISSING,
    Bound,
    CallArguments,
    HeapClass,
    HeapDevice,
    HeapEvent,
    ImportedName,
    Inert,
    Instance,
    Operand,
    Routine,
    Stream,
    Tensor,
    Thing,
    Unknown,
)
from flake8_torchsync.streams.tensors import gradient_of


def attribute_of(machine: Machine, owner: Operand, name: str) -> object:
    value = owner.value
    if isinstance(value, ImportedName):
        return member_of_module(machine, value, name)
    if isinstance(value, HeapDevice):
        return ("cpu" if value.place == HOST else "cuda") if name == "type" else Inert()
    if isinstance(value, Stream) and name == "device":
        return HeapDevice(value.gpu)
    if isinstance(value, (Stream, HeapEvent)):
        machine.lose_track(value)  # a raw handle, or a method to be called later
    if not isinstance(value, Thing):
        return Unknown()
    if name in ("data", "grad") and not (name == "grad" and "own grad" in value.slots):
        tensor = as_tensor(value, presume=name == "grad")
        if tensor or isinstance(value, Unknown):
            return gradient_of(machine, tensor) if tensor and name == "grad" else tensor or value
    if isinstance(value, Tensor) and (tensor := as_tensor(value)):
        place = tensor.memory.place
        if name in facts.TENSOR_VIEWS or name in signs.OUTPUT_TENSORS:
            return tensor
        if name in ("device", "is_cuda") and place is not None:
            return HeapDevice(place) if name == "device" else place != HOST
    if isinstance(value, (HeapClass, Instance)) and (
        isinstance(value, HeapClass) or name not in value.slots
    ):
        member = (value if isinstance(value, HeapClass) else value.cls).member(name)
        if isinstance(member, Routine) and any("property" in word for word in member.decorators):
            return call_routine(machine, member, CallArguments(owner.node, [owner]))
        if member is not MISSING:
            return bound(member, owner)
    return value.slots.setdefault(name, Inert() if isinstance(value, Tensor) else Unknown())


def bound(member: object, owner: Operand) -> object:
    if not isinstance(member, Routine) or "staticmethod" in member.decorators:
        return member
    if "classmethod" in member.decorators:
        cls = owner.value.cls if isinstance(owner.value, Instance) else owner.value
        return Bound(member, CallArguments(owner.node, [Operand(cls, owner.node)]))
    return (
        member
        if isinstance(owner.value, HeapClass)
        else Bound(member, CallArguments(owner.node, [owner]))
    )


def store_attribute(machine: Machine, owner: object, name: str, value: object) -> None:
    if not isinstance(owner, (Instance, Tensor)):
        machine.heap.give_away([value])  # we do not know who else has the owner
    if isinstance(owner, Thing):
        if name == "data" and isinstance(owner, (Tensor, Unknown)):
            value = as_tensor(value, presume=True) or value
        if name == "grad":
            machine.heap.store(owner, "own grad", True)
        machine.heap.store(owner, name, value)
