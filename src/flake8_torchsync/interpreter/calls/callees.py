"""Calls of a value: a function, a class, a model, or something that we cannot see into."""

import sys

import libcst as cst

from flake8_torchsync.interpreter.calls.libraries import call_library
from flake8_torchsync.interpreter.core.arguments import Arguments, Partial
from flake8_torchsync.interpreter.core.effects import device_of, read_on_host
from flake8_torchsync.interpreter.core.frame import Frame, key_of
from flake8_torchsync.interpreter.core.functions import WRAPPED, call_function, construct, link
from flake8_torchsync.knowledge import facts
from flake8_torchsync.model.steps import Act, Signal
from flake8_torchsync.model.symbols import Class, Function
from flake8_torchsync.model.values import (
    CONTAINERS,
    NONE,
    UNKNOWN,
    Device,
    Kind,
    Mark,
    Value,
    data,
    innermost,
    tensor,
)

_CALLABLES = (Kind.FUNCTION, Kind.MODULE, Kind.INSTANCE)


def call_value(frame: Frame, callee: Value, arguments: Arguments) -> Value:
    node, ref = arguments.node, callee.ref
    if "return_tensors" in arguments.keywords and not isinstance(ref, Function):
        # A Hugging Face tokenizer or processor, which works on the host.
        return data(Device.UNKNOWN if "device" in arguments.keywords else Device.HOST)
    if isinstance(ref, Partial):
        ref.fill(arguments)
        return call_value(frame, ref.callee, arguments)
    if ref == "functools.partial" and arguments.first.kind is Kind.NAME:
        return Value(Kind.OTHER, ref=Partial(arguments.first, arguments))
    if callee.kind is Kind.NAME:
        known = call_library(frame, str(ref), arguments)
        if known is not None:
            return known
        package, last = str(ref).partition(".")[0], str(ref).rpartition(".")[2]
        if package in sys.stdlib_module_names:
            hand_over(frame, arguments)
            if last == "sleep":
                frame.steps.append(Signal.MAY_WAIT)
            return UNKNOWN
        return call_opaque(frame, last, arguments)
    if callee == WRAPPED:
        frame.steps.append(Signal.YIELD)
        return UNKNOWN
    if callee.sites and callee.kind in _CALLABLES:
        frame.touch(Act.CALL_COMPILED, node, node.func, callee)
    if isinstance(ref, Function):
        result = call_function(frame, node, ref, arguments, callee.element)
        if callee.element and isinstance(node.func, cst.Attribute):
            frame.names.forget_paths(key_of(node.func.value) or "")
        return result
    if isinstance(ref, Class):
        if callee.kind is Kind.CLASS:
            return construct(frame, ref, arguments)
        method = ref.method("__call__") or ref.method("forward")
        if method and not ref.is_module:
            return call_function(frame, node, method, arguments, callee)
        return call_model(frame, callee, arguments, method)
    return call_model(frame, callee, arguments)


def call_model(
    frame: Frame, model: Value, arguments: Arguments, forward: Function | None = None
) -> Value:
    """A call of a module, or of a variable that is given tensors and so is likely to hold one."""
    operands = [innermost(argument.value) for argument in arguments.all()]
    is_module = model.kind in (Kind.MODULE, Kind.INSTANCE) or model.device is Device.GPU
    if not is_module and not any(value.is_data or value.may_be_tensor for value in operands):
        return call_opaque(frame, "", arguments)
    device = Device.GPU if model.device is Device.GPU else device_of(operands)
    result = data(device)
    if forward:
        returned = call_function(frame, arguments.node, forward, arguments, model)
        if returned.kind in CONTAINERS or returned.kind in (Kind.TENSOR, Kind.INSTANCE):
            result = _placed(returned, device)
    elif model.kind is Kind.MODULE and model.const:
        result = tensor(device, rank=model.rank)
    if device is Device.HOST:
        for value, node in arguments.all():
            read_on_host(frame, arguments.node, node, value)
    if not _varies_by_turn(frame, arguments.node.func):
        frame.region.enclosing_loop().runs_model = True
    frame.launch(arguments.node, device, heavy=True)
    return result


def _varies_by_turn(frame: Frame, node: cst.BaseExpression) -> bool:
    """`layer(x)`, `block.attention(x)` or `self.layers[i](x)`."""
    while isinstance(node, cst.Attribute):
        node = node.value
    return not isinstance(node, cst.Name) or node.value in frame.loop_variables


def _placed(value: Value, device: Device) -> Value:
    """A model's output is where its input is, unless its code says otherwise."""
    if device is Device.UNKNOWN:
        return value
    if value.kind in CONTAINERS:
        items = value.items and tuple(_placed(item, device) for item in value.items)
        return value._replace(items=items, element=value.element and _placed(value.element, device))
    unplaced = value.device is Device.UNKNOWN and (value.is_data or value.may_be_tensor)
    return value._replace(device=device) if unplaced else value


def hand_over(frame: Frame, arguments: Arguments) -> None:
    """Code that we cannot see gets these arguments, and may call or read them."""
    with_event = any(argument.value.kind is Kind.EVENT for argument in arguments.all())
    for value, node in arguments.all():
        if isinstance(value.ref, Function):
            link(frame, node, value.ref)
        if value.kind in _CALLABLES:
            frame.touch(Act.HAND_OVER, arguments.node, node, value)
        elif value.kind is Kind.ARRAY and not with_event:
            read_on_host(frame, arguments.node, node, value)


def call_opaque(frame: Frame, name: str, arguments: Arguments, receiver: Value = NONE) -> Value:
    hand_over(frame, arguments)
    operands = [receiver, *(innermost(argument.value) for argument in arguments.all())]
    tensors = [value for value in operands if value.is_data or value.may_be_tensor]
    reaches_gpu = any(
        (value.device is not Device.HOST and value.kind is not Kind.TEXT)
        or value.kind in (Kind.EVENT, Kind.FUNCTION)
        for value in operands[1:]
    )
    named_wait = any(word in name for word in facts.WAITING_WORDS)
    if name not in facts.QUIET_METHODS and (named_wait or reaches_gpu or len(operands) == 1):
        frame.steps.append(Signal.MAY_WAIT)
    if not tensors:
        return UNKNOWN
    return Value(Kind.UNKNOWN, device_of(tensors), Mark.TORCH)
