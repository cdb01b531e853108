"""Operations on tensors: what each reads, writes and allocates."""

from collections.abc import Iterator
from itertools import islice

from flake8_torchsync.knowledge import facts
from flake8_torchsync.knowledge.operations.model import Operation
from flake8_torchsync.streams.cuda import place_named
from flake8_torchsync.streams.machine import Machine, Use, as_tensor, place_of, tensors_in
from flake8_torchsync.streams.objects import (
    HOST,
    CallArguments,
    ImportedName,
    Inert,
    Instance,
    Item,
    Items,
    Layer,
    Listing,
    Mapping,
    Memory,
    Operand,
    Optimizer,
    Stream,
    Tensor,
    Thing,
    Unknown,
)
from flake8_torchsync.syntax.nodes import Expression

_MAX_PIECES = 8
_MAX_PARAMETERS = 8


def uses_in(given: CallArguments) -> list[Use]:
    return [use for operand in given.all() for use in tensors_in(operand)]


def apply_operation(machine: Machine, op: Operation, given: CallArguments) -> object:
    """For a method, the receiver is the first argument."""
    name, node, operands = op.name.rpartition(".")[2], given.node, given.all()
    is_method = op.name.startswith("Tensor.")
    first = as_tensor(operands[0].value, op.takes_tensor or is_method) if operands else None
    if op.factory or name.endswith("_like") or name.startswith("new_"):
        return _create(machine, name, None if op.factory else first, given)
    if first and name in _METHODS:
        return _METHODS[name](machine, name, first, given)
    uses = uses_in(given)
    if op.wait or op.result not in ("tensor", "tensors"):
        if op.wait:
            machine.read_back(node, uses)
        return Unknown()
    out = given.get("out") or (operands[0] if op.memory == "self" and operands else None)
    if out:
        if name not in facts.RESHAPE_IN_PLACE:
            reads = [
                use for operand in operands if operand is not out for use in tensors_in(operand)
            ]
            machine.use(node, reads, list(tensors_in(out)))
        return out.value
    if first and first.memory.dtype and facts.DTYPES.get(name) == first.memory.dtype:
        return first
    if op.memory == "copy" or name in facts.DTYPES:
        result = machine.make(node, place_of(uses), uses)
        return (
            result if op.result == "tensor" else Listing([result.piece(0), result.piece(1)], True)
        )
    if first is None:
        return Unknown()
    if op.result == "tensors":
        return _pieces(first, given.value("chunks", 1) if name == "chunk" else None)
    return first.piece() if name in facts.TAKE_A_PIECE else Tensor(first.memory, first.part)


def _pieces(tensor: Tensor, count: object) -> Listing:
    if isinstance(count, int) and count <= _MAX_PIECES:
        return Listing([tensor.piece() for _ in range(count)])
    return Listing([tensor.piece() for _ in range(_MAX_PIECES)], is_open=True)


def _create(machine: Machine, name: str, model: Tensor | None, given: CallArguments) -> Tensor:
    device = given.value("device")
    place = place_named(machine, device)
    if device is None:
        place = model.memory.place if model else None if name.endswith("_like") else HOST
    if place == HOST:
        return Tensor(Memory(HOST, is_pinned=given.value("pin_memory") is True))
    if "empty" in name:  # which queues nothing
        tensor = Tensor(Memory(place))
        tensor.memory.made = machine.run(given.node, place, ())
        if tensor.memory.made:
            machine.timers.work.pop()
        return tensor
    tensor = machine.make(given.node, place)
    if name in facts.FLOAT_FACTORIES and given.value("dtype") is None:
        tensor.memory.dtype = "float32"
    if name in facts.FROM_DATA:
        machine.order.wait_for_stream(given.node, machine.order.current_stream(place))
    return tensor


def _move(machine: Machine, name: str, tensor: Tensor, given: CallArguments) -> object:
    order, node, source = machine.order, given.node, tensor.memory.place
    uses = [(tensor, given.positional[0].node)]
    device = given.value("device", 1)
    if name != "to":
        device = device if name == "cuda" and device is not None else name
    if device is None or (isinstance(device, ImportedName) and device.dotted.startswith("torch.")):
        return machine.make(node, source, uses)  # a cast
    target, is_async = place_named(machine, device), given.value("non_blocking") is True
    if target is not None and target == source:
        return tensor
    if target == HOST:
        result = Tensor(Memory(HOST, is_pinned=is_async))
        machine.run(node, source, uses, [(result, node)])
    elif source == HOST or (source is None and is_async):
        result = machine.make(node, target, uses if tensor.memory.is_pinned else ())
    else:
        # It stays where it is, or torch orders the current streams of two GPUs for it.
        machine.lose_track(tensor)
        return Tensor(Memory(target))
    if not is_async:
        order.wait_for_stream(node, order.current_stream(source if target == HOST else target))
    return result


def copy_into(machine: Machine, name: str, tensor: Tensor, given: CallArguments) -> object:
    node, (into, subject), source = given.node, given.positional[0], given.get("src", 1)
    reads = list(tensors_in(source)) if source else []
    memories = [each.memory for each in (tensor, *(read for read, _ in reads))]
    places = {memory.place for memory in memories}
    gpus = places - {HOST, None}
    is_async = given.value("non_blocking", 2)
    if len(gpus) > 1:
        machine.lose_track()
    elif places == {HOST} and (reads or not is_async):
        machine.run(node, HOST, reads, [(tensor, subject)])
    else:
        place = next(iter(gpus), None)
        staged = [use for use in reads if use[0].memory.place != HOST or use[0].memory.is_pinned]
        machine.run(node, place, staged, [(tensor, subject)])
        is_pageable = tensor.memory.place == HOST and not tensor.memory.is_pinned
        may_cross = HOST in places or None in places or not reads
        if is_pageable or (may_cross and is_async is not True and (HOST in places or is_async)):
            machine.order.wait_for_stream(node, machine.order.current_stream(place))
    return into


def _record_stream(machine: Machine, name: str, tensor: Tensor, given: CallArguments) -> None:
    stream = given.value("stream", 1)
    if isinstance(stream, Stream):
        tensor.memory.recorded[stream] = given.node
    else:
        machine.heap.give_away([tensor])


def _pin(machine: Machine, name: str, tensor: Tensor, given: CallArguments) -> Tensor:
    return tensor if tensor.memory.is_pinned else Tensor(Memory(HOST, is_pinned=True))


def _backward(machine: Machine, name: str, tensor: Tensor, given: CallArguments) -> None:
    """Each part runs on the stream of its forward, and the current one waits for them all."""
    made = tensor.memory.made
    if made is None or made.stream is not machine.order.current_stream(tensor.memory.place):
        machine.order.drain()
    machine.backward = machine.run(given.node, tensor.memory.place, ())


_METHODS = {
    **dict.fromkeys(("cpu", "cuda", "to"), _move),
    "backward": _backward,
    "copy_": copy_into,
    "numpy": lambda machine, name, tensor, given: tensor,
    "pin_memory": _pin,
    "record_stream": _record_stream,
}


def gradient_of(machine: Machine, tensor: Tensor) -> object:
    """Each backward pass may have made it anew."""
    if "grad" not in tensor.slots or tensor.slots.get("pass") is not machine.backward:
        memory = Memory(tensor.memory.place)
        memory.accesses = [machine.backward] if machine.backward else []
        tensor.slots.update({"grad": Tensor(memory), "pass": machine.backward})
    return tensor.slots["grad"]


def parameters_of(module: Thing) -> list[Tensor]:
    def walk(value: object, seen: set[Thing]) -> Iterator[Tensor]:
        if isinstance(value, (Instance, Layer, Listing, Mapping)) and value not in seen:
            seen.add(value)
            weight = value.slots.get("weight")
            if isinstance(value, Layer) and isinstance(weight, Tensor):
                yield weight
            for inner in value.items.known if isinstance(value, Listing) else value.slots.values():
                if isinstance(inner, Tensor) and "is_parameter" in inner.slots:
                    yield inner
                yield from walk(inner, seen)

    return list(islice(walk(module, set()), _MAX_PARAMETERS))


def call_model(machine: Machine, model: Operand, given: CallArguments) -> Tensor:
    """A module, or code that we cannot see, works on its arguments."""
    weights = Listing(parameters_of(model.value) if isinstance(model.value, Layer) else [])
    uses = uses_in(given)
    return machine.make(
        given.node, place_of(uses), [*uses, *tensors_in(Operand(weights, model.node))]
    )


def call_module_method(machine: Machine, name: str, module: Thing, given: CallArguments) -> object:
    """The methods that every `nn.Module` has. None for any other."""
    if name in ("cpu", "cuda", "to"):
        machine.order.drain()
        place = place_named(machine, given.value("device", 0) or name)
        for parameter in parameters_of(module) if place is not None else ():
            parameter.memory.place = place
        return module
    if name in facts.FORWARD_HOOKS and not given.keywords:
        hooks = module.slots.get(name)
        earlier = hooks.known if isinstance(hooks, Items) else ()
        machine.heap.store(module, name, Items((*earlier, given.value("hook", 0))))
        return Unknown()
    if name == "state_dict":
        state = Mapping()
        state.slots.update({Item(Inert()): each for each in parameters_of(module)})
        state.is_open = True
        return state
    if name in facts.MODULE_SELF:
        return module
    if name == "parameters":
        return Listing(parameters_of(module), is_open=True)
    if name == "named_parameters":
        return Listing([Listing([Inert(), each]) for each in parameters_of(module)], is_open=True)
    if name in facts.STATE_REGISTRARS and isinstance(attribute := given.value("name", 0), str):
        # It goes wherever the module does.
        machine.heap.store(module, attribute, Tensor(Memory(None)))
        return Inert()
    return None


def _with_gradients(machine: Machine, held: object) -> tuple[Listing, Listing]:
    known = held.items.known if isinstance(held, Listing) else ()
    parameters = [each for each in known if isinstance(each, Tensor)]
    return Listing(parameters), Listing([gradient_of(machine, each) for each in parameters])


def step(machine: Machine, optimizer: Optimizer, subject: Expression, given: CallArguments) -> None:
    both = _with_gradients(machine, optimizer.slots["parameters"])
    writes, reads = (list(tensors_in(Operand(each, subject))) for each in both)
    machine.run(given.node, place_of(writes), reads, writes)


def change_gradients(machine: Machine, given: CallArguments) -> Tensor:
    """As clipping does, which gives their norm."""
    held = given.get("parameters", 0) or Operand(None, given.node)
    uses = list(tensors_in(Operand(_with_gradients(machine, held.value)[1], held.node)))
    return machine.make(given.node, machine.use(given.node, (), uses))
