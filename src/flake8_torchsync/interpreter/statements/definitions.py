"""Statements that define a name: imports, functions and classes."""

from flake8_torchsync.interpreter.core import regimes
from flake8_torchsync.interpreter.core.annotations import resolve
from flake8_torchsync.interpreter.core.frame import Frame
from flake8_torchsync.interpreter.core.functions import function_returned_by, wrapper_of
from flake8_torchsync.model.regions import Mode, Regime
from flake8_torchsync.model.steps import Act
from flake8_torchsync.model.symbols import Class, Function
from flake8_torchsync.model.values import Device, Kind, Value
from flake8_torchsync.syntax import nodes
from flake8_torchsync.syntax.nodes import Expression

_MAX_LINEAGE = 16


def execute_import(frame: Frame, node: nodes.Import) -> None:
    modules, path = frame.program.modules, frame.scope.path
    for alias in node.aliases:
        name = nodes.bound_name(alias)
        if name == "*" or frame.wanted not in ("", name):
            continue  # these are looked up when they are used
        if node.module is None:
            value = modules.find(path, alias.name, whole=bool(alias.bound))
        else:
            value = modules.member(modules.find(path, node.module), alias.name)
        frame.bind(name, value, alias)


def _define(frame: Frame, node: nodes.Definition, owner: Class | None) -> Function:
    function = frame.program.functions.get(node)
    if function is None:
        function = frame.program.functions[node] = Function(node, frame.closure, owner)
        frame.program.unvisited.append(function)
    elif function.closure is not frame.closure:
        function.closure, function.runs, function.sketches = frame.closure, {}, {}
        frame.program.unvisited.append(function)
    return function


def evaluate_lambda(frame: Frame, node: nodes.Lambda) -> Value:
    _define(frame, node, None)
    return Value(Kind.FUNCTION, function=node)


def execute_function(frame: Frame, node: nodes.FunctionDef) -> None:
    function = _define(frame, node, frame.defining)
    value = Value(Kind.FUNCTION, function=node)
    if node.no_sync:
        function.put_in(Regime(Mode.DECLARED, node))
    if node.decorators:
        names = [_decorator_name(frame, decorator) for decorator in node.decorators]
        function.decorators = frozenset(name.rpartition(".")[2] for name in names)
        for decorator, name in zip(node.decorators, names, strict=True):
            regimes.decorate(function, decorator, name)
        if "torch.compile" in names:
            function.compiled = True
            value = value.but(sites=frozenset({node}))
            frame.touch(Act.COMPILE, node, node.decorators[0], value)
        if outermost := _decorator(frame, node.decorators[0]):
            function.wrapper = wrapper_of(frame, node, outermost)
        if "setter" in function.decorators:
            return
    frame.bind(function.name, value, node)


def _decorator(frame: Frame, node: Expression) -> Function | None:
    """One of the project's decorators, be it named or made by a call."""
    if not isinstance(node, nodes.Call):
        return frame.function_of(resolve(frame, node))
    maker = frame.function_of(resolve(frame, node.func))
    return maker and function_returned_by(frame, node, maker)


def _decorator_name(frame: Frame, node: Expression) -> str:
    callee = node.func if isinstance(node, nodes.Call) else node
    name = resolve(frame, callee).name or nodes.dotted(callee)
    if name == "functools.partial" and isinstance(node, nodes.Call) and node.args:
        return _decorator_name(frame, node.args[0].value)
    return name


def execute_class(frame: Frame, node: nodes.ClassDef) -> None:
    program = frame.program
    cls = program.classes.get(node)
    if cls is None:
        cls = program.classes[node] = Class(node, frame.closure)
        if cls.is_model:
            cls.imported_bases.append("")  # the library's class has more than its model
        for base in node.bases:
            if not base.keyword:
                _inherit(frame, cls, base.value)
    cls.closure = frame.closure
    body = frame.within(frame.scope.inner())
    body.defining, body.closure = cls, frame.closure
    body.region, body.steps = frame.region, frame.steps
    first_method = len(program.unvisited)
    body.execute(node.body)
    cls.members = {key: value for key, value in body.names.values.items() if isinstance(key, str)}
    cls.methods = {k: method for k, v in cls.members.items() if (method := frame.function_of(v))}
    # The last in this list runs first. Public methods should, to bring arguments to the others.
    methods = program.unvisited[first_method:]
    methods.sort(key=lambda f: (f.name in ("forward", "__call__"), not f.name.startswith("_")))
    program.unvisited[first_method:] = methods
    frame.bind(cls.name, Value(Kind.CLASS, Device.UNKNOWN, cls=node), node)


def _inherit(frame: Frame, cls: Class, node: Expression) -> None:
    found = resolve(frame, node.value if isinstance(node, nodes.Subscript) else node)
    if base := frame.class_of(found):
        cls.lineage = list(dict.fromkeys(cls.lineage + base.lineage))[:_MAX_LINEAGE]
        cls.imported_bases = list(dict.fromkeys(cls.imported_bases + base.imported_bases))
    elif found.name != "builtins.object":
        cls.imported_bases.append(found.name or "")
