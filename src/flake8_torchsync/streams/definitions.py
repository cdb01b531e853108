"""Statements that define a name: imports, functions and classes."""

from flake8_torchsync.streams.expressions import bind
from flake8_torchsync.streams.functions import call_routine, member_of_module
from flake8_torchsync.streams.heap import CallFrame
from flake8_torchsync.streams.machine import Machine
from flake8_torchsync.streams.objects import (
    CallArguments,
    HeapClass,
    ImportedName,
    Operand,
    Routine,
    Variables,
)
from flake8_torchsync.syntax import nodes


def execute_import(machine: Machine, node: nodes.Import) -> None:
    frame, sources = machine.frame, machine.known.sources
    if frame.scope.outer is None:
        return  # a global is looked up when it is used
    for alias in node.aliases:
        name = nodes.bound_name(alias)
        if frame.wanted not in ("", name):
            continue
        dotted = node.module or (alias.name if alias.bound else name)
        module = ImportedName(dotted, sources.find(frame.scope.path, dotted))
        bind(
            machine, name, member_of_module(machine, module, alias.name) if node.module else module
        )


def execute_share(machine: Machine, node: nodes.Share) -> None:
    machine.frame.shared.update(node.names)


def execute_function(machine: Machine, node: nodes.FunctionDef) -> None:
    frame = machine.frame
    routine = Routine(node, frame.defines_in, frame.defines)
    named = (d.func if isinstance(d, nodes.Call) else d for d in node.decorators)
    routine.decorators = frozenset(map(nodes.last_name, named))
    if "setter" in routine.decorators:
        return
    for decorator in reversed(node.decorators):
        callee = decorator.func if isinstance(decorator, nodes.Call) else decorator
        if isinstance(machine.evaluate(callee), Routine):  # the project's own may switch or wait
            maker = machine.evaluate(decorator)
            given = CallArguments(decorator, [Operand(routine, decorator)])
            made = isinstance(maker, Routine) and call_routine(machine, maker, given)
            if isinstance(made, Routine) and made is not routine:
                made.decorators = routine.decorators & {"classmethod", "property", "staticmethod"}
                routine = made
    bind(machine, node.name, routine)


def execute_class(machine: Machine, node: nodes.ClassDef) -> None:
    outer = machine.frame
    bases = [machine.evaluate(base.value) for base in node.bases if not base.keyword]
    cls = HeapClass([base for base in bases if isinstance(base, HeapClass)])
    fields = (each.target for each in node.body if isinstance(each, nodes.AnnAssign))
    cls.fields += map(nodes.dotted, fields)
    frame = CallFrame(Variables(outer.scope.path, outer.scope), None, None)
    frame.defines, frame.defines_in = cls, outer.defines_in
    machine.heap.frames.append(frame)
    list(machine.execute(node.body))
    machine.heap.frames.pop()
    cls.slots = {name: value for name, value in frame.scope.slots.items() if isinstance(name, str)}
    bind(machine, node.name, cls)
