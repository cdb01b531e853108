"""Decides what a call is a call of."""

import libcst as cst

from flake8_torchsync.interpreter.calls.callees import call_model, call_opaque, call_value
from flake8_torchsync.interpreter.calls.methods import call_method
from flake8_torchsync.interpreter.core.arguments import Argument, Arguments, evaluate_arguments
from flake8_torchsync.interpreter.core.attributes import attribute_of
from flake8_torchsync.interpreter.core.frame import Frame
from flake8_torchsync.interpreter.core.functions import call_function
from flake8_torchsync.model.values import NONE, UNKNOWN, Kind, Value


def evaluate_call(frame: Frame, node: cst.Call) -> Value:
    func = node.func
    if not isinstance(func, cst.Attribute):
        callee = frame.evaluate(func)
        return call_value(frame, callee, _arguments(frame, node))
    if _is_super(func.value):
        return _call_super(frame, func.attr.value, _arguments(frame, node))
    base = frame.evaluate(func.value)
    if base.kind is Kind.NAME:
        callee = attribute_of(frame, func, base)
        if not _is_imported_tensor(str(base.ref), func.attr.value):
            return call_value(frame, callee, _arguments(frame, node))
        base = UNKNOWN
    return call_method(frame, func, Argument(base, func.value), _arguments(frame, node))


def _arguments(frame: Frame, node: cst.Call) -> Arguments:
    tested = frame.tested
    arguments = evaluate_arguments(frame, node)
    frame.tested = tested
    return arguments


def _is_super(node: cst.BaseExpression) -> bool:
    return (
        isinstance(node, cst.Call)
        and isinstance(node.func, cst.Name)
        and node.func.value == "super"
    )


def _is_imported_tensor(name: str, method: str) -> bool:
    return (
        method in ("cpu", "cuda", "item", "to")
        and not name.startswith(("torch.", "builtins."))
        and name != "torch"
    )


def _call_super(frame: Frame, name: str, arguments: Arguments) -> Value:
    function = frame.run.function
    method = function.owner.method(name, skip=1) if function and function.owner else None
    if function and method and function.positional:
        instance = frame.lookup(function.positional[0].name.value)
        return call_function(frame, arguments.node, method, arguments, instance)
    if name == "forward":
        return call_model(frame, UNKNOWN, arguments)
    return NONE if name == "__init__" else call_opaque(frame, name, arguments)
