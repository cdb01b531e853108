"""Arithmetic and comparisons."""

import operator
from collections.abc import Callable
from typing import Any

from flake8_torchsync.interpreter.core import guards
from flake8_torchsync.interpreter.core.conditions import truth
from flake8_torchsync.interpreter.core.effects import (
    as_number,
    device_of,
    formatted,
    new_on_host,
    read_on_host,
    row_mark,
    spaced_mark,
)
from flake8_torchsync.interpreter.core.frame import Frame
from flake8_torchsync.interpreter.core.iteration import dict_of, entries_of
from flake8_torchsync.model.events import Cause
from flake8_torchsync.model.steps import Elapsed, Meter
from flake8_torchsync.model.values import (
    ARRAY,
    BOOLEAN,
    NUMBER,
    SEQUENCES,
    TEXT,
    UNKNOWN,
    Device,
    Kind,
    Mark,
    Value,
    join_all,
    many,
    tensor,
)
from flake8_torchsync.syntax import nodes
from flake8_torchsync.syntax.nodes import Expression, Node

_BITWISE = ("&", "|", "^")
_FOLDS: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
}
_MAX_FOLDED = 1 << 40


def evaluate_binary(frame: Frame, node: nodes.Binary) -> Value:
    left = frame.evaluate(node.left)
    if left.kind is Kind.TEXT and isinstance(node.right, nodes.Tuple):  # only `%` takes these
        for element in node.right.elements:
            inner = element.value if isinstance(element, nodes.Starred) else element
            formatted(frame, inner, inner, frame.evaluate(inner), "formatting")
        return left.but(const=None)
    right = frame.evaluate(node.right)
    return arithmetic(frame, node, node.operator, node.left, left, node.right, right)


def arithmetic(
    frame: Frame,
    node: Node,
    op: str,
    left_node: Expression,
    left: Value,
    right_node: Expression,
    right: Value,
) -> Value:
    if left.kind is Kind.NUMBER and right.kind is Kind.NUMBER:
        return _numeric(op, left, right)
    if left.kind is Kind.TEXT:
        if op == "%":
            formatted(frame, right_node, right_node, right, "formatting")
        return left.but(const=None)
    if right.kind is Kind.TEXT:
        return TEXT
    if Kind.DICT in (left.kind, right.kind):
        return dict_of(entries_of(left) + entries_of(right))
    if op == "*":
        for sequence, count_node, count in ((left, right_node, right), (right, left_node, left)):
            if sequence.kind in SEQUENCES:
                as_number(frame, count_node, count, "a repeat count")
                return many(sequence.kind, sequence.element)
    if left.kind in SEQUENCES or right.kind in SEQUENCES:
        parts = [v.element if v.kind in SEQUENCES else UNKNOWN for v in (left, right)]
        kind = left.kind if left.kind in SEQUENCES else right.kind
        return many(kind, join_all(part for part in parts if part))
    if left.kind is Kind.CLOCK or right.kind is Kind.CLOCK:
        return _clock_arithmetic(frame, node, op, left, right)
    if op == "/":
        dtype: str | None = "float"
    elif op in _BITWISE:
        dtype = left.dtype or right.dtype or "bool"  # tensors are rarely used as bit fields
    elif left.dtype == right.dtype:
        dtype = left.dtype
    else:
        dtype = "float" if "float" in (left.dtype, right.dtype) else None
        if {left.dtype, right.dtype} == {"bool", "int"}:
            dtype = "int"
    result = _elementwise(frame, node, (left_node, left), (right_node, right), dtype)
    if op == "@" and result.is_data:
        frame.launch(node, result.device, heavy=True)
        return result.but(rank=None)
    if op == "%" and result.kind is Kind.UNKNOWN:
        return result.but(guard=guards.remainder(left, right)).marked(Mark.RING)
    return result


def _numeric(op: str, left: Value, right: Value) -> Value:
    if op == "%":
        return Value(Kind.NUMBER, marks=Mark.RING, guard=guards.remainder(left, right))
    fold = _FOLDS.get(op)
    if fold and type(left.const) is int and type(right.const) is int:
        const = fold(left.const, right.const)
        return Value(Kind.NUMBER, dtype="int", const=const if abs(const) < _MAX_FOLDED else None)
    marks = (left.marks | right.marks) & (Mark.SIZE | Mark.COUNTER)
    origin = left.origin or right.origin
    return Value(Kind.NUMBER, marks=marks, sites=left.sites or right.sites, origin=origin)


def _clock_arithmetic(frame: Frame, node: Node, op: str, left: Value, right: Value) -> Value:
    if left.kind is right.kind:
        if (left.marks ^ right.marks) & Mark.NEGATED:
            left, right = (right, left) if left.marks & Mark.NEGATED else (left, right)
        elif op != "-":
            return NUMBER
        frame.steps.append(Elapsed(node, Meter.CLOCK, right.sites, left.sites))
        return Value(Kind.NUMBER, sites=frozenset({node}))
    if op == "-" and right.kind is Kind.CLOCK:
        return right.marked(Mark.NEGATED)  # `total -= clock()`, which a later `+=` completes
    # A reading in other units is still a reading.
    return (left if left.kind is Kind.CLOCK else right) if op in ("*", "/") else NUMBER


def _elementwise(
    frame: Frame,
    node: Node,
    first: tuple[Expression, Value],
    second: tuple[Expression, Value],
    dtype: str | None,
) -> Value:
    left, right = first[1], second[1]
    if left.sites or right.sites:
        read_on_host(frame, node, *first)
        read_on_host(frame, node, *second)
    if not (left.is_data or right.is_data):
        if left.kind is Kind.ARRAY or right.kind is Kind.ARRAY:
            return ARRAY.but(dtype=dtype).marked(spaced_mark((left, right)))
        marks = (left.marks | right.marks) & (Mark.TORCH | Mark.NUMPY | Mark.SIZE | Mark.COUNTER)
        return Value(Kind.UNKNOWN, max(left.device, right.device), marks, dtype)
    ranks = [0 if v.kind is Kind.NUMBER else v.rank for v in (left, right)]
    rank = None if None in ranks else max(r for r in ranks if r is not None)
    result = tensor(device_of((left, right)), dtype, rank)
    if result.device is Device.HOST:
        return new_on_host(node, result, (left, right))
    frame.launch(node, result.device)
    return result.marked(row_mark((left, right)))


def evaluate_unary(frame: Frame, node: nodes.Unary) -> Value:
    if node.operator == "not":
        return BOOLEAN.but(guard=truth(frame, node.operand, "`not`").negated())
    value = frame.evaluate(node.operand)
    if value.kind is Kind.NUMBER:
        negated = node.operator == "-" and type(value.const) is int
        return value.but(const=-value.const if negated else None)  # type: ignore[operator]
    if value.kind is Kind.CLOCK:
        return value.marked(Mark.NEGATED)
    operand = node.operand, value
    dtype = value.dtype or ("bool" if node.operator == "~" else None)
    result = _elementwise(frame, node, operand, operand, dtype)
    return result.but(guard=value.guard.negated()) if value.guard else result


def evaluate_comparison(frame: Frame, node: nodes.Comparison) -> Value:
    left_node, left = node.left, frame.evaluate(node.left)
    result = BOOLEAN
    for op, right_node in zip(node.operators, node.others, strict=True):
        if result.is_device_tensor:
            frame.wait(Cause.CONDITION, node, node, result, "a chained comparison")
        right = frame.evaluate(right_node)
        result = _compare(frame, node, op, (left_node, left), (right_node, right))
        left_node, left = right_node, right
    # The wait is reported once, so the caller gets no tensor to test again.
    return result if len(node.others) == 1 else BOOLEAN


def _compare(
    frame: Frame,
    node: nodes.Comparison,
    op: str,
    first: tuple[Expression, Value],
    second: tuple[Expression, Value],
) -> Value:
    left, right = first[1], second[1]
    if op in ("is", "==") and (guard := guards.exact_type_test(frame, first[0], second[0])):
        return BOOLEAN.but(guard=guard)
    if op in ("is", "is not"):
        if left.marks & Mark.OFF and (right.kind is Kind.NONE or right.const is False):
            return BOOLEAN.but(guard=guards.TURNED_ON.negated() if op == "is" else guards.TURNED_ON)
        if left.marks & Mark.GIVEN and right.kind is Kind.NONE:
            return BOOLEAN.but(guard=guards.TURNED_ON if op == "is" else guards.TURNED_ON.negated())
        return BOOLEAN
    if op in ("in", "not in"):
        if right.is_device_tensor and left.kind is not Kind.TEXT:
            frame.wait(Cause.CONDITION, node, second[0], right, "`in`")
        elif left.is_device_tensor and right.kind in SEQUENCES:
            frame.wait(Cause.CONDITION, node, first[0], left, "`in`")
        return BOOLEAN.but(guard=guards.membership(op, left, right))
    if left.kind is Kind.TEXT or right.kind is Kind.TEXT or left.kind is Kind.DEVICE:
        return BOOLEAN.but(guard=guards.backend_test(frame, op, first, second))
    if Kind.NONE in (left.kind, right.kind) or left.kind in SEQUENCES or right.kind in SEQUENCES:
        return BOOLEAN
    last = frame.steps[-1] if frame.steps else None
    if isinstance(last, Elapsed) and last.node in (first[0], second[0]):
        frame.steps.pop()  # a deadline, which measures nothing
    guard = guards.throttle(op, left, right) or guards.emptiness(frame, op, first, right)
    read = left.origin if left.kind is Kind.NUMBER else None
    if right.kind is Kind.NUMBER:
        read = read or right.origin
    if left.kind is right.kind is Kind.NUMBER or (read and Kind.UNKNOWN in (left.kind, right.kind)):
        return BOOLEAN.but(guard=guard, origin=read) if guard or read else BOOLEAN
    result = _elementwise(frame, node, first, second, "bool")
    return result if result.is_data else result.but(guard=guard)
