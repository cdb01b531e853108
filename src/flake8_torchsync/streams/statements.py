"""Statements, and the loops that comprehensions share with them."""

from collections.abc import Callable, Iterator, Sequence
from itertools import count, islice

from flake8_torchsync.streams import containers, cuda
from flake8_torchsync.streams.expressions import arithmetic, assign, condition_of, truth
from flake8_torchsync.streams.functions import call_routine
from flake8_torchsync.streams.heap import Flow
from flake8_torchsync.streams.machine import Machine, Playing, as_tensor, tensors_in
from flake8_torchsync.streams.objects import (
    MISSING,
    CallArguments,
    Cursor,
    Graph,
    Inert,
    Instance,
    Listing,
    Mapping,
    Operand,
    Routine,
    Stream,
    Switch,
    Unknown,
    Variables,
)
from flake8_torchsync.syntax import nodes
from flake8_torchsync.syntax.nodes import Expression

# The turns of a loop that are played as they are, by how many loops are around it.
_TURNS = (4, 2, 1)
_MAX_YIELDS = 32


def _value_of(machine: Machine, node: Expression) -> Playing:
    """Evaluate a statement's expression, which may yield. The value is the last that is held."""
    if not isinstance(node, nodes.Yield):
        machine.evaluate(node)
        return None
    if node.value and node.delegates:
        yield from containers.items_of(machine, machine.operand(node.value)).known
    else:
        value = node.value and machine.evaluate(node.value)
        machine.handed_out = node.value
        yield value
    machine.frame.held.append(Unknown())
    return None


def execute_expression(machine: Machine, node: nodes.Expr) -> Playing:
    return _value_of(machine, node.value)


def execute_assign(machine: Machine, node: nodes.Assign | nodes.AnnAssign) -> Playing:
    if node.value:
        yield from _value_of(machine, node.value)
        source = Operand(machine.frame.held[-1], node.value)
        for target in node.targets if isinstance(node, nodes.Assign) else [node.target]:
            assign(machine, target, source)
    return None


def execute_augmented_assign(machine: Machine, node: nodes.AugAssign) -> None:
    target, operand = machine.operand(node.target), machine.operand(node.value)
    if tensor := as_tensor(target.value):
        machine.use(node.target, list(tensors_in(operand)), [(tensor, node.target)])
    elif isinstance(target.value, Listing):
        containers.call_list_method(
            machine, "extend", target.value, CallArguments(node.value, [operand])
        )
    elif isinstance(target.value, Unknown) and as_tensor(operand.value):
        machine.use(node.target, list(tensors_in(operand)))  # in place or not
    else:
        result = arithmetic(machine, node, node.operator, target, operand)
        assign(machine, node.target, Operand(result, node.value))


def execute_delete(machine: Machine, node: nodes.Delete) -> None:
    assign(machine, node.target, Operand(MISSING, node.target))


def execute_return(machine: Machine, node: nodes.Return) -> Flow:
    value = node.value and machine.evaluate(node.value)
    machine.handed_out = node.value
    machine.frame.results.append(value)
    return Flow.RETURN


def execute_raise(machine: Machine, node: nodes.Raise) -> Flow:
    machine.order.drain()  # we do not follow it to its handler
    return Flow.RETURN


def execute_assert(machine: Machine, node: nodes.Assert) -> None:
    truth(machine, machine.operand(node.test))


def execute_if(machine: Machine, node: nodes.If) -> Playing:
    holds = truth(machine, machine.operand(node.test))
    for failing, body in ((True, node.body), (False, node.orelse)):
        if holds is None and body and isinstance(body[-1], nodes.Raise):
            holds = not failing
    if holds is not None:
        return (yield from machine.execute(node.body if holds else node.orelse))
    heap, frame = machine.heap, machine.frame
    sides = []
    for holds, body in ((True, node.body), (False, node.orelse)):
        condition = condition_of(machine, node.test, holds)
        heap.open(condition)
        passed, was_muted = len(frame.passed), frame.is_muted
        flow = yield from machine.execute(body)
        if flow:
            del frame.passed[passed:]
            frame.is_muted = was_muted
        sides.append((flow or 0, condition, heap.close()))
    (flow_on, going, kept), (flow_out, _, left) = sorted(sides, key=lambda side: side[0])
    if flow_on == flow_out:
        heap.merge([kept, left])
    else:
        heap.merge([kept])
        heap.kept.add(Listing(list(left.values())))
        frame.exits.append((Flow(flow_out), left))
        frame.passed.append(going)
        frame.is_muted |= frame.in_last_turn
    return Flow(flow_on) if flow_on else None


def _turns(machine: Machine, cursor: Cursor) -> Iterator[object]:
    """A loop's first items, and then an unknown one for all the rest."""
    frame = machine.frame
    depth = sum(each.loops for each in machine.heap.frames)
    limit = _MAX_YIELDS if cursor.runs_code else _TURNS[min(depth, len(_TURNS) - 1)]
    for turn, item in enumerate(cursor.rest):
        if turn >= limit or machine.fuel <= 0:
            machine.heap.give_away([item])
            if cursor.runs_code or machine.fuel <= 0:
                machine.order.drain()
            frame.in_last_turn = True
            if machine.fuel > 0:
                yield Unknown()
            return
        yield item


def _loop(machine: Machine, cursor: Cursor, turn: Callable[[object], Playing]) -> Playing:
    frame, heap = machine.frame, machine.heap
    outer, exits, frame.exits = (frame.in_last_turn, frame.is_muted), frame.exits, []
    flow = None
    for item in _turns(machine, cursor):
        frame.loops += 1
        flow = yield from turn(item)
        frame.loops -= 1
        heap.rejoin(Flow.CONTINUE)
        if flow in (Flow.BREAK, Flow.RETURN):
            break
    heap.rejoin(Flow.BREAK)
    frame.in_last_turn, frame.is_muted = outer
    frame.exits = exits + frame.exits
    return flow if flow is Flow.RETURN else None


def execute_for(machine: Machine, node: nodes.For) -> Playing:
    cursor = containers.cursor_of(machine, machine.operand(node.iter))
    machine.frame.held.append(cursor)

    def turn(item: object) -> Playing:
        assign(machine, node.target, Operand(item, node.iter))
        return (yield from machine.execute(node.body))

    flow = yield from _loop(machine, cursor, turn)
    _skip(machine, node.orelse)
    return flow


def execute_while(machine: Machine, node: nodes.While) -> Playing:
    held = machine.frame.held

    def turn(_: object) -> Playing:
        size = len(held)
        holds = truth(machine, machine.operand(node.test))
        del held[size:]
        return Flow.BREAK if holds is False else (yield from machine.execute(node.body))

    flow = yield from _loop(machine, Cursor(count(), False), turn)
    _skip(machine, node.orelse)
    return flow


def _skip(machine: Machine, block: Sequence[nodes.Node]) -> None:
    if block:
        machine.lose_track(machine.frame.scope)


def execute_match(machine: Machine, node: nodes.Match) -> None:
    _skip(machine, node.cases)
    for each in nodes.walk(node):
        for target in each.targets if isinstance(each, nodes.Assign) else ():
            assign(machine, target, Operand(Unknown(), target))


def evaluate_comprehension(machine: Machine, node: nodes.Comprehension) -> object:
    frame = machine.frame
    result = Mapping() if node.form == "dict" else Listing(())
    frame.held.append(result)

    def produce(clauses: Sequence[nodes.Clause]) -> Playing:
        if not clauses:
            key, element = node.key and machine.evaluate(node.key), machine.operand(node.element)
            if isinstance(result, Mapping):
                containers.store_item(machine, result, key, element.value)
            else:
                containers.call_list_method(
                    machine, "append", result, CallArguments(node, [element])
                )
            return None
        clause = clauses[0]

        def turn(item: object) -> Playing:
            assign(machine, clause.target, Operand(item, clause.iter))
            if all(truth(machine, machine.operand(test)) is not False for test in clause.tests):
                yield from produce(clauses[1:])
            return None

        cursor = containers.cursor_of(machine, machine.operand(clause.iter))
        return (yield from _loop(machine, cursor, turn))

    outer, frame.scope = frame.scope, Variables(frame.scope.path, frame.scope)
    list(produce(node.clauses))
    frame.scope = outer
    return result


def execute_try(machine: Machine, node: nodes.Try) -> Playing:
    flow = yield from machine.execute([*node.body, *node.orelse])
    return (yield from machine.execute(node.cleanup)) or flow


def execute_with(machine: Machine, node: nodes.With) -> Playing:
    ways_out = []
    for item in node.items:
        entered, leave = _enter(machine, machine.operand(item.manager))
        ways_out.append(leave)
        if item.target:
            assign(machine, item.target, Operand(entered, item.manager))
    exits = len(machine.frame.exits)
    flow = yield from machine.execute(node.body)
    for _, changes in machine.frame.exits[exits:]:
        for place in [place for place in changes if place[0] is machine.order.current]:
            del changes[place]  # they pass through the exit too
    for leave in reversed(ways_out):
        leave()
    return flow


def _enter(machine: Machine, manager: Operand) -> tuple[object, Callable[[], object]]:
    value, own = manager.value, CallArguments(manager.node, [manager])
    if value is None or isinstance(value, Inert):
        return Inert(), lambda: None
    if isinstance(value, Cursor):
        return next(value.rest, Unknown()), lambda: list(islice(value.rest, _MAX_YIELDS))
    if isinstance(value, Instance):
        enter, leave = (value.cls.member(name) for name in ("__enter__", "__exit__"))
        if isinstance(enter, Routine) and isinstance(leave, Routine):
            no_error = own._replace(positional=[manager, *[Operand(None, manager.node)] * 3])
            return call_routine(machine, enter, own), lambda: call_routine(machine, leave, no_error)
    if not isinstance(value, (Graph, Stream, Switch)):
        machine.lose_track(value)
    return value if isinstance(value, Stream) else Unknown(), cuda.enter(machine, manager)
