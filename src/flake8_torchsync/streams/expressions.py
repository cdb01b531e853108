"""Expressions other than calls, and assignment."""

import builtins
import operator
from collections.abc import Callable
from typing import Any

from flake8_torchsync.streams import containers
from flake8_torchsync.streams.attributes import attribute_of, store_attribute
from flake8_torchsync.streams.functions import call_routine, file_scope, look_up
from flake8_torchsync.streams.heap import Condition
from flake8_torchsync.streams.machine import Machine, as_tensor, place_of, tensors_in
from flake8_torchsync.streams.objects import (
    CONSTANTS,
    HOST,
    MISSING,
    CallArguments,
    ImportedName,
    Inert,
    Instance,
    Item,
    Listing,
    Mapping,
    Moment,
    Operand,
    Routine,
    Stream,
    Tensor,
    Unknown,
)
from flake8_torchsync.streams.tensors import copy_into
from flake8_torchsync.syntax import nodes
from flake8_torchsync.syntax.nodes import Expression

_WORDS: dict[str, object] = {"None": None, "True": True, "False": False}
_ARITHMETIC: dict[str, Callable[[Any, Any], object]] = {
    **{"+": operator.add, "-": operator.sub, "*": operator.mul, "//": operator.floordiv},
    **{"%": operator.mod, "&": operator.and_, "^": operator.xor},
}
_COMPARISONS: dict[str, Callable[[Any, Any], bool]] = {
    **{"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge},
}
_MAX_NUMBER = 1 << 40


def evaluate_name(machine: Machine, node: nodes.Name) -> object:
    name = node.value
    found = _WORDS[name] if name in _WORDS else look_up(machine, machine.frame.scope, name)
    if found is not MISSING:
        return found
    return (
        ImportedName(f"builtins.{name}")
        if name[0] != "_" and hasattr(builtins, name)
        else Unknown()
    )


def evaluate_literal(machine: Machine, node: nodes.Number | nodes.String) -> object:
    return Inert() if node.value is None else node.value


def evaluate_parts(machine: Machine, node: Expression) -> object:
    """An expression whose value does not matter, though its parts may do something."""
    parts = [child for child in nodes.children(node) if isinstance(child, Expression)]
    values = [machine.evaluate(part) for part in parts]
    if not isinstance(node, nodes.Interpolated):
        machine.lose_track(*values)
    elif node.start == "cuda:" and [type(value) for value in values] == [int]:
        return f"cuda:{values[0]}"
    return Unknown()


def evaluate_display(machine: Machine, node: nodes.List | nodes.Tuple) -> object:
    known: list[object] = []
    is_open = False
    for element in node.elements:
        if isinstance(element, nodes.Starred):
            items, more = containers.items_of(machine, machine.operand(element.value))
        else:
            items, more = (machine.evaluate(element),), False
        machine.heap.give_away(items if is_open else ())
        known += () if is_open else items
        is_open |= more
    return Listing(known, is_open)


def evaluate_dict(machine: Machine, node: nodes.Dict) -> object:
    mapping = Mapping()
    for entry in node.entries:
        key = machine.evaluate(entry.key) if entry.key else Unknown()
        containers.store_item(machine, mapping, key, machine.evaluate(entry.value))
    return mapping


def evaluate_attribute(machine: Machine, node: nodes.Attribute) -> object:
    return attribute_of(machine, machine.operand(node.value), node.attr)


def _index(machine: Machine, node: nodes.Subscript) -> list[Operand]:
    def part(each: Expression) -> object:
        if not isinstance(each, nodes.Slice):
            return ... if isinstance(each, nodes.Dots) else machine.evaluate(each)
        bounds = [
            bound and machine.evaluate(bound) for bound in (each.lower, each.upper, each.step)
        ]
        is_known = all(bound is None or type(bound) is int for bound in bounds) and bounds[2] != 0
        return slice(*bounds) if is_known else Inert()

    return [Operand(part(each), each) for each in node.parts]


def _piece(tensor: Tensor, index: list[Operand]) -> Tensor:
    values = [value for value, _ in index]
    if all(value in (None, ..., slice(None)) for value in values):
        return tensor
    is_known = all(value is ... or isinstance(value, (int, slice)) for value in values)
    return tensor.piece((values[0] if len(values) == 1 else values) if is_known else None)


def _key(index: list[Operand]) -> object:
    values = [value for value, _ in index]
    return values[0] if len(values) == 1 else Inert()


def evaluate_subscript(machine: Machine, node: nodes.Subscript) -> object:
    base, index = machine.operand(node.value), _index(machine, node)
    if tensor := as_tensor(base.value):
        piece = _piece(tensor, index)
        indices = [use for part in index for use in tensors_in(part)]
        uses = [(piece, base.node), *indices]
        return machine.make(node, place_of(uses), uses) if indices else piece
    if isinstance(base.value, Instance):
        method = base.value.cls.member("__getitem__")
        if isinstance(method, Routine):
            return call_routine(
                machine, method, CallArguments(node, [base, Operand(_key(index), node)])
            )
    return containers.item_of(base.value, _key(index))


def arithmetic(
    machine: Machine, node: nodes.Node, op: str, left: Operand, right: Operand
) -> object:
    a, b = left.value, right.value
    if isinstance(a, Moment) or isinstance(b, Moment):
        if isinstance(a, Moment) and isinstance(b, Moment) and op == "-":
            machine.timers.measure(b, a)
        return a if op in ("*", "/") and isinstance(b, (int, float)) else Inert()
    if isinstance(a, Listing) and isinstance(b, int) and op == "*" and not a.items.is_open:
        known = a.items.known * min(b, containers.MAX_ITEMS + 1)
        return Listing(known[: containers.MAX_ITEMS], len(known) > containers.MAX_ITEMS)
    if isinstance(a, Listing) or isinstance(b, Listing):
        machine.heap.give_away([a, b])
        return Unknown()
    if uses := [*tensors_in(left), *tensors_in(right)]:
        return machine.make(node, place_of(uses), uses)
    # The last turn stands for many, so it leaves counters unknown.
    is_known = isinstance(a, int) and isinstance(b, int) and not machine.heap.in_last_turn
    if is_known and op in _ARITHMETIC and (b or op not in ("//", "%")):
        result = _ARITHMETIC[op](a, b)
        return result if isinstance(result, int) and abs(result) < _MAX_NUMBER else Inert()
    return Unknown()


def evaluate_binary(machine: Machine, node: nodes.Binary) -> object:
    left = machine.operand(node.left)
    return arithmetic(machine, node, node.operator, left, machine.operand(node.right))


def evaluate_unary(machine: Machine, node: nodes.Unary) -> object:
    if node.operator == "not":
        holds = truth(machine, machine.operand(node.operand))
        return Inert() if holds is None else not holds
    operand = machine.operand(node.operand)
    op = "-" if node.operator == "-" else "~"
    return arithmetic(machine, node, op, Operand(0, node), operand)


def evaluate_comparison(machine: Machine, node: nodes.Comparison) -> object:
    left, right, *rest = (machine.operand(each) for each in (node.left, *node.others))
    op, a, b = node.operators[0], left.value, right.value
    if rest:
        return Inert()
    if op in ("in", "not in"):
        is_in = isinstance(b, Mapping) and Item(_key([left])) in b.slots
        return op == "in" if is_in else Inert()
    if op not in ("is", "is not") and (as_tensor(a) or as_tensor(b)):
        return arithmetic(machine, node, op, left, right)
    if op in _COMPARISONS:
        return _COMPARISONS[op](a, b) if isinstance(a, int) and isinstance(b, int) else Inert()
    comparable = all(isinstance(v, CONSTANTS) for v in (a, b)) or type(a) is type(b) is Stream
    if comparable or (
        None in (a, b) and not any(isinstance(v, (ImportedName, Unknown)) for v in (a, b))
    ):
        return (a == b) == (op in ("==", "is"))
    return Inert()


def truth(machine: Machine, operand: Operand) -> bool | None:
    """None if it cannot be decided."""
    value = operand.value
    if isinstance(value, CONSTANTS):
        return bool(value)
    if isinstance(value, Listing):
        return bool(value.items.known) or (None if value.items.is_open else False)
    if as_tensor(value):
        machine.read_back(operand.node, list(tensors_in(operand)))
    elif not isinstance(value, (Instance, Mapping, ImportedName, Unknown)):
        return True
    return None


def condition_of(machine: Machine, test: Expression, holds: bool) -> Condition:
    """Tests that are spelled alike are taken to come out alike."""
    if isinstance(test, nodes.Unary) and test.operator == "not":
        return condition_of(machine, test.operand, not holds)
    known = machine.known.spellings
    if test not in known:
        known[test] = repr(nodes.spelling(test))
    return known[test], holds


def evaluate_boolean(machine: Machine, node: nodes.Boolean) -> object:
    left, decisive = machine.operand(node.left), node.operator == "or"
    holds = truth(machine, left)
    if holds is decisive:
        return left.value
    right = machine.evaluate(node.right)
    if holds is not None or (isinstance(right, CONSTANTS) and bool(right) is decisive):
        return right if holds is not None or not decisive else Unknown()
    return machine.heap.join([left.value, right, Unknown()])


def evaluate_conditional(machine: Machine, node: nodes.IfExp) -> object:
    holds, heap = truth(machine, machine.operand(node.test)), machine.heap
    if holds is not None:
        return machine.evaluate(node.body if holds else node.orelse)
    values, paths = [], []
    for holds, side in ((True, node.body), (False, node.orelse)):
        heap.open(condition_of(machine, node.test, holds))
        values.append(machine.evaluate(side))
        paths.append(heap.close())
    heap.merge(paths)
    return heap.join(values)


def evaluate_walrus(machine: Machine, node: nodes.Walrus) -> object:
    value = machine.operand(node.value)
    assign(machine, node.target, value)
    return value.value


def evaluate_lambda(machine: Machine, node: nodes.Lambda) -> object:
    return Routine(node, machine.frame.defines_in, None)


def bind(machine: Machine, name: str, value: object) -> None:
    frame = machine.frame
    scope = frame.scope
    if name in frame.shared and scope.outer:
        scope = scope.outer
        look_up(machine, scope, name)
        while name not in scope.slots and scope.outer:
            scope = scope.outer
        scope = scope if scope.outer else file_scope(machine, scope.path)
    machine.heap.store(scope, name, value)


def assign(machine: Machine, target: Expression, source: Operand) -> None:
    """A value of MISSING deletes."""
    value = source.value
    if isinstance(target, nodes.Name):
        bind(machine, target.value, value)
    elif isinstance(target, nodes.Attribute):
        store_attribute(machine, machine.evaluate(target.value), target.attr, value)
    elif isinstance(target, nodes.Subscript):
        _store_item(machine, target, source)
    elif isinstance(target, (nodes.Tuple, nodes.List)):
        has_star = any(isinstance(element, nodes.Starred) for element in target.elements)
        items = None if has_star else containers.cursor_of(machine, source).rest
        machine.heap.give_away([] if items else [value])
        for element in target.elements:
            item = value if value is MISSING else next(items, Unknown()) if items else Unknown()
            assign(machine, element, Operand(item, source.node))
    elif isinstance(target, nodes.Starred):
        assign(machine, target.value, source)


def _store_item(machine: Machine, target: nodes.Subscript, source: Operand) -> None:
    base, index = machine.evaluate(target.value), _index(machine, target)
    tensor = as_tensor(base)
    if tensor is None:
        containers.store_item(machine, base, _key(index), source.value)
        return
    piece = _piece(tensor, index)
    if piece.memory.place == HOST and not as_tensor(source.value):
        machine.use(target, (), [(piece, target.value)])
    else:
        copy_into(machine, "", piece, CallArguments(target, [Operand(piece, target.value), source]))
    if target in machine.known.waits:
        machine.order.wait_for_stream(target, machine.order.current_stream())
