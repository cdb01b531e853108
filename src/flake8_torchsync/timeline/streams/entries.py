"""Decides where walks begin."""

from collections.abc import Iterator
from itertools import islice

from flake8_torchsync.interpreter.imports import Sources
from flake8_torchsync.model.events import Cause, Event, Wait
from flake8_torchsync.model.symbols import Function, Inference, Run, leading_to
from flake8_torchsync.syntax import nodes
from flake8_torchsync.timeline.streams import objects
from flake8_torchsync.timeline.streams.attributes import bound
from flake8_torchsync.timeline.streams.calls import call
from flake8_torchsync.timeline.streams.containers import MAX_ITEMS
from flake8_torchsync.timeline.streams.functions import construct, file_scope, look_up
from flake8_torchsync.timeline.streams.handlers import HANDLERS
from flake8_torchsync.timeline.streams.heap import Frame
from flake8_torchsync.timeline.streams.machine import Known, Machine
from flake8_torchsync.timeline.streams.objects import (
    Class,
    Cursor,
    Given,
    Instance,
    Operand,
    Routine,
    Stream,
    Unknown,
    Variables,
)


def find_stream_hazards(
    path: str, inference: Inference, sources: Sources
) -> Iterator[tuple[Run, list[Event]]]:
    """From each root that leads to a use of streams, then from each such function that is left."""
    watched = leading_to([run for run in inference.runs if run.leaves_stream], inference.runs)
    if not watched:
        return
    waits = (event for run in inference.runs for event, _ in run.events if isinstance(event, Wait))
    known = Known(
        sources,
        HANDLERS,
        {wait.node for wait in waits if wait.cause not in (Cause.IDLE, Cause.WALK)},
        {run.function.node for run in watched if run.function},
        set(),
        {},
    )
    for run in dict.fromkeys((*inference.roots, *reversed(inference.runs))):
        function = run.function
        if run not in watched or (
            function and (function.path != path or function.node in known.played)
        ):
            continue
        machine = Machine(known)
        scope = file_scope(machine, path)
        machine.heap.frames.append(Frame(scope, None, None))
        if function:
            _call_without_caller(machine, scope, function)
        else:
            scope.slots["__name__"] = "__main__"
            list(machine.execute(sources.statements(path)))
        yield run, [*machine.accesses.hazards.values(), *machine.timers.hazards]


def _call_without_caller(machine: Machine, scope: Variables, function: Function) -> None:
    node, owner = function.node, function.owner
    place = nodes.Name(node.id, function.name)
    anything = Given(place, is_open=True)
    callee: object = Routine(node, scope, None)
    if function.closure.parent:
        return  # what it closes over is known only to the walk of the function around it
    if owner is None:
        callee = look_up(machine, scope, function.name)
    elif isinstance(cls := look_up(machine, scope, owner.name), Class):
        instance = (
            Instance(cls)
            if function.name == "__init__"
            else _some_instance(machine, cls, function, anything)
        )
        callee = bound(cls.member(function.name), Operand(instance, place))
    machine.known.watched.add(node)
    result = call(machine, Operand(callee, place), anything)
    if isinstance(result, Cursor):
        list(islice(result.rest, MAX_ITEMS))


def _some_instance(machine: Machine, cls: Class, method: Function, anything: Given) -> object:
    """One that has its streams and events. Of what its other methods change, nothing is known."""
    played = set(machine.known.played)
    machine.frame.is_muted = True
    instance = construct(machine, cls, anything)
    machine.frame.is_muted = False
    machine.known.played.intersection_update(played)
    machine.order.drain()
    machine.heap.shares_streams = False
    if not isinstance(instance, Instance):
        return instance
    for base in method.owner.lineage if method.owner else ():
        for name, setters in base.setters.items():
            is_fixed = all(setter.name == "__init__" for setter in setters)
            if not (is_fixed or isinstance(instance.slots.get(name), (Stream, objects.Event))):
                instance.slots[name] = Unknown()
    for value in instance.slots.values():
        if isinstance(value, objects.Event):
            value.recorded = machine.order.moment(anything.node)
        elif isinstance(value, objects.Listing):
            value.slots["items"] = value.items._replace(is_open=True)
        elif isinstance(value, objects.Mapping):
            value.is_open = True
    machine.frame.held.append(instance)
    return instance
