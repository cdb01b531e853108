"""Decides what a call is a call of."""

import sys

from flake8_torchsync.knowledge import facts, guesses, operations
from flake8_torchsync.streams import containers, cuda, tensors
from flake8_torchsync.streams.attributes import attribute_of, bound
from flake8_torchsync.streams.functions import call_routine, construct
from flake8_torchsync.streams.machine import Machine, as_tensor, place_of, tensors_in
from flake8_torchsync.streams.objects import (
    CONSTANTS,
    HOST,
    MISSING,
    Bound,
    CallArguments,
    Factory,
    Graph,
    HeapClass,
    HeapEvent,
    ImportedName,
    Inert,
    Instance,
    Items,
    Layer,
    Listing,
    Mapping,
    Memory,
    Operand,
    Optimizer,
    Routine,
    Stream,
    Tensor,
    Thing,
    Unknown,
)
from flake8_torchsync.syntax import nodes

# Code that is given one of these may use or wait for our streams.
_POWERFUL = (Bound, HeapEvent, Instance, Routine, Stream)


def evaluate_call(machine: Machine, node: nodes.Call) -> object:
    func = node.func
    if not isinstance(func, nodes.Attribute):
        return call(machine, machine.operand(func), _arguments(machine, node))
    if isinstance(func.value, nodes.Call) and nodes.dotted(func.value.func) == "super":
        return _call_super(machine, func.attr, _arguments(machine, node))
    receiver = machine.operand(func.value)
    return _call_method(machine, func, receiver, _arguments(machine, node))


def _arguments(machine: Machine, node: nodes.Call) -> CallArguments:
    positional: list[Operand] = []
    keywords: list[tuple[str, Operand]] = []
    is_open = False
    for arg in node.args:
        operand = machine.operand(arg.value)
        value = operand.value
        if arg.keyword:
            keywords.append((arg.keyword, operand))
        elif arg.star == "**" and isinstance(value, Mapping):
            keywords += [(str(key), Operand(item, arg.value)) for key, item in value.entries()]
            is_open |= value.is_open
        elif arg.star == "*" and isinstance(value, Listing) and not is_open:
            positional += [Operand(item, arg.value) for item in value.items.known]
            is_open = value.items.is_open
        elif arg.star or is_open:
            machine.heap.give_away([value])
            is_open = True
        else:
            positional.append(operand)
    return CallArguments(node, positional, tuple(keywords), is_open)


def call(machine: Machine, callee: Operand, given: CallArguments) -> object:
    value = callee.value
    if isinstance(value, Bound):
        fixed = value.given
        given = given._replace(keywords=given.keywords + fixed.keywords).after(*fixed.positional)
        return call(machine, Operand(value.callee, callee.node), given)
    if isinstance(value, Routine):
        return call_routine(machine, value, given)
    if isinstance(value, HeapClass):
        return construct(machine, value, given, call)
    if isinstance(value, ImportedName):
        return _call_imported(machine, value.dotted, given)
    if isinstance(value, (Instance, Layer)) and (
        any(kind in value.slots for kind in facts.FORWARD_HOOKS)
    ):
        return _call_with_hooks(machine, value, callee, given)
    return _call_object(machine, callee, given)


def _call_with_hooks(
    machine: Machine, module: Thing, callee: Operand, given: CallArguments
) -> object:
    def run(kind: str, *values: object) -> object:
        hooks, result = module.slots.get(kind), values[-1]
        for hook in hooks.known if isinstance(hooks, Items) else ():
            operands = [Operand(value, given.node) for value in (*values[:-1], result)]
            changed = call(
                machine, Operand(hook, callee.node), CallArguments(given.node, [callee, *operands])
            )
            result = result if changed is None else changed
        return result

    before, after = facts.FORWARD_HOOKS
    inputs = Listing([operand.value for operand in given.positional])
    changed = run(before, inputs)
    if changed is not inputs:
        items = changed.items.known if isinstance(changed, Listing) else [changed]
        given = given._replace(positional=[Operand(item, given.node) for item in items])
    return run(after, inputs, _call_object(machine, callee, given))


def _call_object(machine: Machine, callee: Operand, given: CallArguments) -> object:
    value = callee.value
    if isinstance(value, Instance):
        for name in ("__call__", "forward"):
            if isinstance(method := value.cls.member(name), Routine):
                return call_routine(machine, method, given.after(callee))
    if isinstance(value, Layer) and isinstance(layers := value.slots.get("layers"), Listing):
        for layer in layers.items.known:
            result = Operand(call(machine, Operand(layer, callee.node), given), given.node)
            machine.frame.held.append(result.value)
            given = CallArguments(given.node, [result])
        if layers.items.is_open:
            machine.order.drain()
        return tensors.call_model(machine, Operand(None, callee.node), given)
    is_powerful = any(isinstance(operand.value, _POWERFUL) for operand in given.all())
    current = machine.order.current_stream()
    # Nobody switches streams for a call that queues nothing.
    has_work = tensors.uses_in(given) or (
        current and current.spelled and (given.all() or given.is_open)
    )
    if isinstance(value, Layer) or (has_work and not is_powerful):
        if machine.heap.shares_streams and not isinstance(value, Layer):
            machine.order.drain()
        return tensors.call_model(machine, callee, given)
    return _call_opaque(machine, "", given)


def _call_super(machine: Machine, name: str, given: CallArguments) -> object:
    frame = machine.frame
    owner = frame.routine and frame.routine.owner
    own = frame.given.positional[:1] if frame.given else ()
    if owner and own and isinstance(instance := own[0].value, Instance):
        method = instance.cls.member(name, after=owner)
        if method is not MISSING:
            return call(machine, Operand(bound(method, own[0]), given.node), given)
    return None if name == "__init__" else _call_opaque(machine, name, given.after(*own))


def _call_imported(machine: Machine, name: str, given: CallArguments) -> object:
    module, _, last = name.rpartition(".")
    if handler := containers.FUNCTIONS.get(name):
        return handler(machine, given)
    if name in facts.CLOCKS:
        return machine.order.moment(given.node)
    if name == "torch.device":
        return cuda.new_device(machine, given)
    if module in facts.DEVICE_MODULES and last in cuda.TORCH_FUNCTIONS:
        if last in cuda.FUNCTIONS and last != "Stream":
            machine.heap.note_streams()
        return cuda.TORCH_FUNCTIONS[last](machine, given)
    if module == "torch.distributed" and last in facts.COLLECTIVES:
        return cuda.call_collective(machine, last, given)
    if name == "torch.distributed.P2POp":
        return Listing([given.value("op", 0), given.value("tensor", 1)])
    if name == "torch.distributed.batch_isend_irecv":
        return cuda.call_batch(machine, given)
    if name == "dataclasses.field":
        return given.value("default_factory") and Factory(make=given.value("default_factory"))
    if name in facts.SAVERS and (saved := given.get("obj", 0)):
        machine.read_back(given.node, list(tensors_in(saved)))
        return Inert()
    package = name.partition(".")[0]
    if package == "torch" and (known := _call_torch(machine, name, last, given)) is not MISSING:
        return known
    if (package in sys.stdlib_module_names or package == "numpy") and last != "sleep":
        return _call_python(machine, name, given)
    return _call_opaque(machine, last, given)


def _call_torch(machine: Machine, name: str, last: str, given: CallArguments) -> object:
    if last in facts.CHANGE_GRADIENTS:
        return tensors.change_gradients(machine, given)
    if op := operations.lookup(name):
        return tensors.apply_operation(machine, op, given)
    if name in facts.WRAP_MODEL or last in facts.PARALLEL_WRAPPERS:
        return given.value("module", 0) if given.positional else Unknown()
    if last == "Parameter":
        parameter = Tensor(Memory(None))
        parameter.slots["is_parameter"] = True
        return parameter
    if last == "ModuleList":
        return containers.FUNCTIONS["builtins.list"](machine, given)
    if name.startswith("torch.nn.") and last[0].isupper():
        held = Listing([operand.value for operand in given.positional], given.is_open)
        if last == "Sequential":
            return Layer(layers=held)
        is_plain = not any(
            isinstance(each.value, (Instance, Listing, Mapping)) for each in given.all()
        )
        return Layer(weight=Tensor(Memory(None))) if is_plain else Unknown(held=held)
    if name.startswith("torch.optim.") and last[0].isupper():
        return Optimizer(parameters=given.value("params", 0))
    if name.endswith(facts.NO_STREAMS):
        return Inert()
    return MISSING


def _call_python(machine: Machine, name: str, given: CallArguments) -> object:
    uses, values = tensors.uses_in(given), [operand.value for operand in given.all()]
    if uses and name in facts.READING_BUILTINS:
        machine.read_back(given.node, uses)
    elif name in ("builtins.isinstance", "builtins.hasattr", "builtins.id", "builtins.type"):
        return Inert()
    elif name == "builtins.getattr" and len(values) > 1 and isinstance(values[1], str):
        found = attribute_of(machine, given.positional[0], values[1])
        return Unknown() if found is None else found
    elif name.startswith("numpy.") and place_of(uses) == HOST:
        machine.use(given.node, uses)
    elif any(isinstance(value, _POWERFUL) for value in values):
        machine.lose_track(*values)
    machine.heap.give_away(values if name not in facts.READING_BUILTINS else ())
    is_plain = all(isinstance(value, (*CONSTANTS, Inert)) for value in values)
    return Inert() if is_plain and name != "contextlib.ExitStack" else Unknown()


def _call_method(
    machine: Machine, func: nodes.Attribute, receiver: Operand, given: CallArguments
) -> object:
    name, value = func.attr, receiver.value
    if isinstance(value, (Stream, HeapEvent)):
        machine.heap.note_streams()
        if isinstance(value, HeapEvent):
            return cuda.call_event_method(machine, name, value, given)
        return cuda.call_stream_method(machine, name, receiver, given)
    if isinstance(value, Graph) and name == "replay":
        cuda.replay(machine, value, given)
        return None
    if isinstance(value, Listing):
        return containers.call_list_method(machine, name, value, given)
    if isinstance(value, Mapping):
        return containers.call_mapping_method(machine, name, value, given)
    if isinstance(value, str):
        return Inert()
    if isinstance(value, Optimizer) and name == "step" and not given.all():
        tensors.step(machine, value, receiver.node, given)
        return None
    if isinstance(value, HeapClass) and name == "apply" and value.member(name) is MISSING:
        context = [] if value.member("setup_context") is not MISSING else [Operand(Unknown(), func)]
        return call(machine, Operand(value.member("forward"), func), given.after(*context))
    if isinstance(value, (ImportedName, HeapClass)) or _has(value, name):
        return call(machine, Operand(attribute_of(machine, receiver, name), func), given)
    if isinstance(value, (Instance, Layer)):
        found = tensors.call_module_method(machine, name, value, given)
        return found or _call_opaque(machine, name, given.after(receiver))
    if (op := operations.lookup(f"Tensor.{name}")) and _is_tensor(
        value, op.tensor_only, name, given
    ):
        return tensors.apply_operation(machine, op, given.after(receiver))
    if name in cuda.FUNCTIONS and (
        name != "stream" or isinstance(given.value("stream", 0), Stream)
    ):
        machine.heap.note_streams()  # a device's module, such as `torch.get_device_module()` gives
        return cuda.FUNCTIONS[name](machine, given)
    if name == "stream" or name == "forward":
        return call(machine, Operand(Unknown(), receiver.node), given)
    machine.heap.give_away([value] if isinstance(value, Tensor) else ())
    return _call_opaque(
        machine, name, given, isinstance(value, Inert) and name not in guesses.WAITING_WORDS
    )


def _has(value: object, name: str) -> bool:
    if isinstance(value, Instance):
        return name in value.slots or value.cls.member(name) is not MISSING
    return isinstance(value, Unknown) and not isinstance(value.slots.get(name, value), Unknown)


def _is_tensor(value: object, is_tensor_only: bool, method: str, given: CallArguments) -> bool:
    if as_tensor(value):
        return True
    if method in ("cpu", "cuda", "to"):  # modules have these too, but are not moved this way
        return isinstance(value, Unknown) and given.get("non_blocking") is not None
    return isinstance(value, Unknown) and (is_tensor_only or method in facts.MOVING_METHODS)


def _call_opaque(
    machine: Machine, name: str, given: CallArguments, is_quiet: bool = False
) -> object:
    """Code that we cannot see queues work if it has tensors, and else may well wait."""
    values, uses = [operand.value for operand in given.all()], tensors.uses_in(given)
    words = name.lower().split("_")
    waits = not guesses.WAITING_WORDS.isdisjoint(words) or "sync" in name or "stream" in words
    is_quiet |= name in guesses.QUIET_METHODS and "stream" not in words and "wait" not in words
    is_step = name in ("step", "replay") and not values
    machine.heap.give_away(values)
    if is_quiet:
        return Inert()
    if (
        machine.heap.shares_streams
        or any(isinstance(value, _POWERFUL) for value in values)
        or (not is_step and (waits or not uses))
    ):
        machine.order.drain()
    elif is_step or place_of(uses) != HOST:
        machine.run(given.node, None, ())
    return Unknown()
