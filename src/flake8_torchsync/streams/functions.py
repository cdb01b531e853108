"""Calls of the project's functions and classes, and the look-up of names."""

from collections.abc import Callable, Iterator

from flake8_torchsync.knowledge import guesses
from flake8_torchsync.streams.heap import CallFrame, Flow
from flake8_torchsync.streams.machine import Machine, Playing
from flake8_torchsync.streams.objects import (
    CONSTANTS,
    MISSING,
    CallArguments,
    Cursor,
    Factory,
    HeapClass,
    HeapDevice,
    ImportedName,
    Instance,
    Item,
    Listing,
    Mapping,
    Operand,
    Routine,
    Thing,
    Unknown,
    Variables,
)
from flake8_torchsync.syntax import nodes

_MAX_DEPTH = 16
_FUEL_ASIDE = 600  # for a call that leads to no use of streams


def file_scope(machine: Machine, path: str) -> Variables:
    if path not in machine.files:
        machine.files[path] = Variables(path)
        machine.heap.kept.add(machine.files[path])
    return machine.files[path]


def look_up(machine: Machine, scope: Variables, name: str) -> object:
    """A global is worked out when it is first needed, from the statements that bind it."""
    while name not in scope.slots and scope.outer:
        scope = scope.outer
    if name not in scope.slots:
        sources = machine.known.sources
        origin = sources.origin(scope.path, name)
        if origin is None:
            return MISSING
        if origin != scope.path:
            return look_up(machine, file_scope(machine, origin), name)
        scope.slots[name] = Unknown()  # what an import cycle sees
        scope.slots[name] = _work_out(machine, scope, name)
    return scope.slots[name]


def _work_out(machine: Machine, scope: Variables, name: str) -> object:
    # It happened at import, in no branch, and long enough ago for its work to be done.
    heap, order = machine.heap, machine.order
    frames, floor, current = heap.frames, order.floor, order.current
    frame = CallFrame(Variables(scope.path, scope), None, None)
    frame.is_muted, frame.defines_in, frame.wanted = True, scope, name
    heap.frames, order.current = [frame], Thing(gpu=0)
    for statement in machine.known.sources.definition(scope.path, name):
        _finish(machine.execute([statement]))
        if isinstance(frame.scope.slots.get(name), ImportedName):
            break  # the others only call into the module
    heap.frames, order.floor, order.current = frames, floor, current
    return frame.scope.slots.get(name, Unknown())


def member_of_module(machine: Machine, module: ImportedName, name: str) -> object:
    sources, dotted = machine.known.sources, f"{module.dotted}.{name}"
    if module.module is None:
        return ImportedName(dotted)
    path = sources.file_of(module.module)
    inner = sources.submodule(module.module, name)
    found = look_up(machine, file_scope(machine, path), name) if path else MISSING
    return (
        ImportedName(dotted, inner)
        if found is MISSING or (inner and type(found) is Unknown)
        else found
    )


def call_routine(machine: Machine, routine: Routine, given: CallArguments) -> object:
    node, heap = routine.node, machine.heap
    if machine.fuel <= 0 or len(heap.frames) >= _MAX_DEPTH or _is_foreign(routine):
        machine.lose_track(*(operand.value for operand in given.all()))
        return Unknown()
    is_cached = any("cache" in word for word in routine.decorators)
    # Arguments that we do not know are taken to be the same as before.
    key = (
        node,
        *(a.value for a in given.all() if isinstance(a.value, (*CONSTANTS, HeapDevice, Instance))),
    )
    if is_cached and key in machine.memos:
        return machine.memos[key]
    frame = CallFrame(Variables(routine.scope.path, routine.scope), routine, given)
    frame.knows_streams = node in machine.known.watched or not heap.frames
    machine.known.played.add(node)
    heap.frames.append(frame)
    _bind(machine, node, given)
    if isinstance(node, nodes.FunctionDef) and _is_generator(machine, node):
        heap.frames.pop()
        return Cursor(_resume(machine, frame, machine.execute(node.body)), True, frame)
    reserve = 0 if frame.knows_streams else max(machine.fuel - _FUEL_ASIDE, 0)
    machine.fuel -= reserve
    if isinstance(node, nodes.Lambda):
        frame.results.append(machine.evaluate(node.body))
    elif _finish(machine.execute(node.body)) is None:
        frame.results.append(None)
    machine.fuel += reserve
    heap.rejoin(Flow.RETURN)
    heap.frames.pop()
    result = heap.join(frame.results) if frame.results else Unknown()
    if is_cached:
        machine.memos[key] = result
        heap.kept.add(Thing(result=result))
    return result


def _is_foreign(routine: Routine) -> bool:
    return not guesses.KERNEL_DECORATORS.isdisjoint(routine.decorators)


def _finish(playing: Playing) -> Flow | None:
    try:
        while True:
            next(playing)
    except StopIteration as end:
        return end.value and Flow(end.value)


def _resume(machine: Machine, frame: CallFrame, playing: Playing) -> Iterator[object]:
    while True:
        machine.heap.frames.append(frame)
        value = next(playing, MISSING)
        machine.heap.frames.pop()
        if value is MISSING:
            return
        yield value


def _is_generator(machine: Machine, function: nodes.FunctionDef) -> bool:
    known = machine.known.generators
    if function not in known:
        known[function] = False
        pending: list[nodes.Node] = list(function.body)
        while pending:
            node = pending.pop()
            known[function] |= isinstance(node, nodes.Yield)
            if not isinstance(node, (nodes.FunctionDef, nodes.ClassDef, nodes.Lambda)):
                pending += nodes.children(node)
    return known[function]


def _bind(machine: Machine, function: nodes.Definition, given: CallArguments) -> None:
    variables = machine.frame.scope.slots
    positional = [operand.value for operand in given.positional]
    keywords = {name: operand.value for name, operand in given.keywords}
    for param in function.params:
        value: object
        if param.form == "*":
            value, positional = Listing(positional, given.is_open), []
        elif param.form == "**":
            value = Mapping()
            value.slots.update({Item(name): item for name, item in keywords.items()})
            value.is_open = given.is_open
        elif param.form == "positional" and positional:
            value = positional.pop(0)
        elif param.name in keywords:
            value = keywords.pop(param.name)
        elif param.default and not given.is_open:
            value = machine.evaluate(param.default)
        else:
            value = Unknown()
        variables[param.name] = value


def construct(
    machine: Machine,
    cls: HeapClass,
    given: CallArguments,
    call: Callable[[Machine, Operand, CallArguments], object],
) -> object:
    if cls.member("__new__") is not MISSING:
        machine.lose_track(*(operand.value for operand in given.all()))
        return Unknown()  # it may be a singleton
    instance = Instance(cls)
    machine.frame.held.append(instance)
    own = CallArguments(given.node, [Operand(instance, given.node)])
    if isinstance(init := cls.member("__init__"), Routine):
        call_routine(machine, init, given.after(*own.positional))
        return instance
    named = (*zip(cls.fields, given.positional, strict=False), *given.keywords)
    instance.slots.update({name: Unknown() for name in cls.fields if given.is_open})
    instance.slots.update({name: operand.value for name, operand in named})
    for name in cls.fields:
        if name not in instance.slots and isinstance(field := cls.member(name), Factory):
            maker = Operand(field.slots["make"], given.node)
            instance.slots[name] = call(machine, maker, CallArguments(given.node))
    instance.slots[Item("rest")] = Listing([operand.value for operand in given.positional])
    if isinstance(finish := cls.member("__post_init__"), Routine):
        call_routine(machine, finish, own)
    return instance
