"""Names, literals, strings and displays."""

from collections.abc import Sequence

import libcst as cst

from flake8_torchsync.interpreter.core.effects import formatted, give_out
from flake8_torchsync.interpreter.core.frame import Frame
from flake8_torchsync.interpreter.core.iteration import element_of
from flake8_torchsync.knowledge import facts
from flake8_torchsync.model.steps import Signal
from flake8_torchsync.model.values import (
    NONE,
    NUMBER,
    OTHER,
    TEXT,
    UNKNOWN,
    Device,
    Kind,
    Value,
    fixed,
    join_all,
    many,
)

_CONSTANTS = {
    "None": NONE,
    "True": Value(Kind.NUMBER, dtype="bool", const=True),
    "False": Value(Kind.NUMBER, dtype="bool", const=False),
}
_FLOAT = Value(Kind.NUMBER, dtype="float")
_MAX_CONSTANT_LENGTH = 40


def evaluate_name(frame: Frame, node: cst.Name) -> Value:
    name = node.value
    return frame.names.values.get(name) or _CONSTANTS.get(name) or frame.lookup(name)


def evaluate_integer(frame: Frame, node: cst.Integer) -> Value:
    if len(node.value) > _MAX_CONSTANT_LENGTH:
        return NUMBER
    return Value(Kind.NUMBER, Device.HOST, 0, "int", None, None, int(node.value, 0))


def evaluate_float(frame: Frame, node: cst.BaseExpression) -> Value:
    return _FLOAT


def evaluate_ellipsis(frame: Frame, node: cst.Ellipsis) -> Value:
    return OTHER


def _device_named(text: str) -> Device:
    backend = text.partition(":")[0]
    if backend == "cuda":
        return Device.GPU
    return Device.HOST if backend == "cpu" or backend in facts.OTHER_BACKENDS else Device.UNKNOWN


def evaluate_string(frame: Frame, node: cst.SimpleString) -> Value:
    if len(node.value) > _MAX_CONSTANT_LENGTH:
        return TEXT
    text = node.raw_value
    return Value(Kind.TEXT, _device_named(text), 0, None, None, None, text)


def evaluate_concatenated(frame: Frame, node: cst.ConcatenatedString) -> Value:
    rest: cst.BaseExpression = node
    while isinstance(rest, cst.ConcatenatedString):
        frame.evaluate(rest.left)
        rest = rest.right
    frame.evaluate(rest)
    return TEXT


def evaluate_formatted_string(frame: Frame, node: cst.FormattedString) -> Value:
    _interpolate(frame, node.parts)
    first = node.parts[0] if node.parts else None
    if isinstance(first, cst.FormattedStringText):
        return Value(Kind.TEXT, _device_named(first.value))
    return TEXT


def _interpolate(frame: Frame, parts: Sequence[cst.BaseFormattedStringContent]) -> None:
    for part in parts:
        if isinstance(part, cst.FormattedStringExpression):
            inner = part.expression
            formatted(frame, inner, inner, frame.evaluate(inner), "formatting")
            _interpolate(frame, part.format_spec or ())


def evaluate_display(frame: Frame, node: cst.List | cst.Tuple | cst.Set) -> Value:
    items, unpacked = [], False
    for element in node.elements:
        value = frame.evaluate(element.value)
        if type(element) is cst.StarredElement:
            value, unpacked = element_of(value), True
        items.append(value)
    if isinstance(node, cst.Set):
        return fixed(Kind.OTHER, [Value(item.kind, const=item.const) for item in items])
    kind = Kind.LIST if isinstance(node, cst.List) else Kind.TUPLE
    return many(kind, join_all(items)) if unpacked else fixed(kind, items)


def evaluate_dict(frame: Frame, node: cst.Dict) -> Value:
    keys, items = [], []
    for element in node.elements:
        if isinstance(element, cst.DictElement):
            keys.append(frame.evaluate(element.key).const)
            items.append(frame.evaluate(element.value))
        else:
            keys.append(None)
            items.append(frame.evaluate(element.value).element or UNKNOWN)
    if None in keys:
        return many(Kind.DICT, join_all(items))
    return fixed(Kind.DICT, items, tuple(keys))


def evaluate_starred(frame: Frame, node: cst.StarredElement) -> Value:
    frame.evaluate(node.value)
    return UNKNOWN


def evaluate_await(frame: Frame, node: cst.Await) -> Value:
    value = frame.evaluate(node.expression)
    frame.steps.append(Signal.MAY_WAIT)
    return value


def evaluate_yield(frame: Frame, node: cst.Yield) -> Value:
    if isinstance(node.value, cst.From):
        frame.yields.append(element_of(frame.evaluate(node.value.item)))
    elif node.value is None:
        frame.yields.append(NONE)
    else:
        value = frame.evaluate(node.value)
        give_out(frame, node.value, value)
        frame.yields.append(value)
    frame.steps.append(Signal.YIELD)
    return UNKNOWN
