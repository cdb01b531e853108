"""Assignment, to every kind of target."""

import libcst as cst

from flake8_torchsync.interpreter.core import caches
from flake8_torchsync.interpreter.core.annotations import annotated
from flake8_torchsync.interpreter.core.attributes import store_attribute
from flake8_torchsync.interpreter.core.effects import BUFFERS, read_on_host
from flake8_torchsync.interpreter.core.frame import Frame, key_of
from flake8_torchsync.interpreter.core.iteration import element_of
from flake8_torchsync.interpreter.expressions.indexing import store_item
from flake8_torchsync.interpreter.expressions.operators import arithmetic
from flake8_torchsync.model.events import Averaged, PinLost
from flake8_torchsync.model.regions import Guard
from flake8_torchsync.model.steps import Act
from flake8_torchsync.model.symbols import Class
from flake8_torchsync.model.values import (
    SEQUENCES,
    UNKNOWN,
    Device,
    Kind,
    Mark,
    Value,
    innermost,
    many,
    refine,
)


def execute_assign(frame: Frame, node: cst.Assign) -> None:
    value = frame.evaluate(node.value)
    for target in node.targets:
        caches.note_store(frame.region, target.target)
        if caches.sets_back(node.value, value):
            caches.note_reset(frame.region, target.target)
        assign(frame, target.target, value, node.value)


def execute_annotated_assign(frame: Frame, node: cst.AnnAssign) -> None:
    note = node.annotation.annotation
    if frame.defining and isinstance(node.target, cst.Name):
        frame.defining.fields[node.target.value] = note
    if node.value:
        value = refine(annotated(frame, note), frame.evaluate(node.value))
        assign(frame, node.target, value, node.value)


def evaluate_walrus(frame: Frame, node: cst.NamedExpr) -> Value:
    value = frame.evaluate(node.value)
    assign(frame, node.target, value, node.value)
    return value


def execute_augmented_assign(frame: Frame, node: cst.AugAssign) -> None:
    target = node.target
    old, operand = frame.evaluate(target), frame.evaluate(node.value)
    if operand.kind is Kind.NUMBER and operand.sites and frame.region.loop:
        frame.record(Averaged(operand.sites))
    if old.kind in BUFFERS and old.device is Device.HOST:
        read_on_host(frame, node.value, node.value, operand)
        frame.touch(Act.WRITE, target, target, old)
        if operand.device is not Device.GPU:
            return  # in place, so it stays the same memory
    new = arithmetic(frame, node, node.operator, target, old, node.value, operand)
    if caches.may_count(old) and operand.const != 1:
        caches.note_reset(frame.region, target)
    if old.kind is Kind.NUMBER and new.kind is Kind.NUMBER:
        new = new._replace(const=None, sites=frozenset())
        if operand.const == 1 and frame.open_loops:
            new = new.marked(Mark.COUNTER)
    if old.kind is Kind.TENSOR:
        new = new._replace(rank=old.rank, dtype=old.dtype)
    if not isinstance(target, cst.Subscript):
        assign(frame, target, new)
    elif old.kind is Kind.NUMBER:
        store_item(frame, target, new, node.value)


def assign(
    frame: Frame, target: cst.BaseExpression, value: Value, source: cst.BaseExpression | None = None
) -> None:
    if isinstance(target, (cst.Tuple, cst.List)):
        _unpack(frame, target, value, source)
        return
    if isinstance(value.ref, Guard):
        # What a test says of other variables may be stale by the time it is used.
        value = value._replace(ref=Guard(*(side._replace(narrowed=()) for side in value.ref)))
    if value.lost:
        _note_lost_pin(frame, target, value)
    if isinstance(target, cst.Name):
        frame.bind(target.value, value, target)
    elif isinstance(target, cst.Attribute):
        store_attribute(frame, target, value)
    elif isinstance(target, cst.Subscript):
        store_item(frame, target, value, source or target)


def _unpack(
    frame: Frame, target: cst.Tuple | cst.List, value: Value, source: cst.BaseExpression | None
) -> None:
    targets = target.elements
    starred = any(isinstance(element, cst.StarredElement) for element in targets)
    known = value.items if value.kind in SEQUENCES and not starred else None
    sources = source.elements if isinstance(source, cst.Tuple) else ()
    for index, element in enumerate(targets):
        item = known[index] if known and len(known) == len(targets) else element_of(value)
        if isinstance(element, cst.StarredElement):
            item = many(Kind.LIST, item)
        part = sources[index].value if len(sources) == len(targets) else source
        assign(frame, element.value, item, part)


def _note_lost_pin(frame: Frame, target: cst.BaseExpression, value: Value) -> None:
    old = innermost(_current(frame, target))
    if value.lost and old.pinned and old.marks & Mark.STAGING:
        frame.record(PinLost(*value.lost, rebound=target))


def _current(frame: Frame, target: cst.BaseExpression) -> Value:
    """What a target holds before it is assigned."""
    key = key_of(target)
    if isinstance(target, cst.Name):
        return frame.lookup(target.value)
    if key in frame.names.values:
        return frame.names.values[key]
    if isinstance(target, cst.Attribute) and isinstance(target.value, cst.Name):
        owner = frame.lookup(target.value.value)
        if isinstance(owner.ref, Class):
            return owner.ref.attribute(target.attr.value).value()
        return owner if target.attr.value == "data" else UNKNOWN
    if isinstance(target, cst.Subscript):
        return _current(frame, target.value).element or UNKNOWN
    return UNKNOWN
