"""Calls that compile, export or capture what they are given."""

from flake8_torchsync.interpreter.core import regimes
from flake8_torchsync.interpreter.core.arguments import Arguments
from flake8_torchsync.interpreter.core.effects import (
    tensors_in,
)
from flake8_torchsync.interpreter.core.frame import Frame
from flake8_torchsync.model.regions import Mode, Regime
from flake8_torchsync.model.steps import Act
from flake8_torchsync.model.values import (
    MODULE,
    UNKNOWN,
    Device,
    Kind,
    Value,
    named,
)


def compile_function(frame: Frame, name: str, arguments: Arguments) -> Value:
    model = arguments.get("model", 0)
    if model is None:  # it returns a decorator
        return Value(Kind.PARTIAL, element=named(name), given=arguments.after_callee())
    value = model.value
    mode = Mode.ONE_GRAPH if arguments.flag("fullgraph") else Mode.COMPILED
    if arguments.flag("disable") is False:
        regimes.put_in(frame, value, Regime(mode, arguments.node))
    if function := frame.function_of(value):
        function.compiled = True
    elif value.kind is not Kind.INSTANCE and value.kind is not Kind.MODULE:
        value = MODULE.but(device=max(value.device, Device.UNKNOWN))
    value = value.but(sites=frozenset({arguments.node}))
    frame.touch(Act.COMPILE, arguments.node, model.node, value)
    return value


def export(frame: Frame, name: str, arguments: Arguments) -> Value:
    if model := arguments.get("mod", 0):
        regimes.put_in(frame, model.value, Regime(Mode.ONE_GRAPH, arguments.node))
    return UNKNOWN


def make_graphed(frame: Frame, name: str, arguments: Arguments) -> Value:
    given = arguments.get("callables", 0)
    for value in tensors_in(given.value) if given else ():
        regimes.put_in(frame, value, Regime(Mode.CAPTURED, arguments.node))
    return given.value if given else UNKNOWN
