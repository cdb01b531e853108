"""Statements that define a name: imports, functions and classes."""

import libcst as cst

from flake8_torchsync.interpreter.core.annotations import resolve
from flake8_torchsync.interpreter.core.frame import Frame
from flake8_torchsync.interpreter.core.functions import wrapper_of
from flake8_torchsync.knowledge import facts
from flake8_torchsync.model.steps import Act
from flake8_torchsync.model.symbols import Class, Function
from flake8_torchsync.model.values import Device, Kind, Value

_MAX_LINEAGE = 16


def _dotted(node: cst.BaseExpression | None) -> str:
    if isinstance(node, cst.Attribute):
        return f"{_dotted(node.value)}.{node.attr.value}"
    return node.value if isinstance(node, cst.Name) else ""


def _note_package(frame: Frame, module: str) -> None:
    frame.program.uses_arrays |= module.partition(".")[0] in facts.ARRAY_LIBRARIES


def execute_import(frame: Frame, node: cst.Import) -> None:
    for alias in node.names:
        module = _dotted(alias.name)
        _note_package(frame, module)
        if alias.asname is None:
            name = module = module.partition(".")[0]
        else:
            name = _dotted(alias.asname.name)
        frame.bind(name, Value(Kind.NAME, ref=module), alias)


def execute_import_from(frame: Frame, node: cst.ImportFrom) -> None:
    module = "." * len(node.relative) + _dotted(node.module)
    _note_package(frame, module)
    if isinstance(node.names, cst.ImportStar):
        if module.startswith("torch"):
            frame.program.star_imports.append(module)
        return
    for alias in node.names:
        name = _dotted(alias.name)
        bound = _dotted(alias.asname.name) if alias.asname else name
        frame.bind(bound, Value(Kind.NAME, ref=f"{module}.{name}"), alias)


def _define(frame: Frame, node: cst.FunctionDef | cst.Lambda, owner: Class | None) -> Function:
    closure = frame.defining.closure if frame.defining else frame
    function = frame.program.functions.get(node)
    if function is None:
        function = frame.program.functions[node] = Function(node, closure, owner)
        frame.program.unvisited.append(function)
    elif function.closure is not closure:
        function.closure, function.runs = closure, {}
        frame.program.unvisited.append(function)
    return function


def evaluate_lambda(frame: Frame, node: cst.Lambda) -> Value:
    return Value(Kind.FUNCTION, ref=_define(frame, node, None))


def execute_function(frame: Frame, node: cst.FunctionDef) -> None:
    function = _define(frame, node, frame.defining)
    value = Value(Kind.FUNCTION, ref=function)
    if node.decorators:
        names = [_decorator_name(frame, decorator.decorator) for decorator in node.decorators]
        function.decorators = frozenset(name.rpartition(".")[2] for name in names)
        if "torch.compile" in names:
            function.compiled = True
            value = value._replace(sites=frozenset({node}))
            frame.touch(Act.COMPILE, node, node.name, value)
        outermost = resolve(frame, node.decorators[0].decorator).ref
        if isinstance(outermost, Function):
            function.wrapper = wrapper_of(frame, node, outermost)
        if "setter" in function.decorators:
            return
    frame.bind(function.name, value, node)


def _decorator_name(frame: Frame, node: cst.BaseExpression) -> str:
    callee = node.func if isinstance(node, cst.Call) else node
    named = resolve(frame, callee)
    return str(named.ref) if named.kind is Kind.NAME else _dotted(callee)


def execute_class(frame: Frame, node: cst.ClassDef) -> None:
    closure = frame.defining.closure if frame.defining else frame
    cls = frame.program.classes.get(node)
    if cls is None:
        cls = frame.program.classes[node] = Class(node, closure)
        for base in node.bases:
            _inherit(frame, cls, base.value)
    cls.closure = closure
    body = Frame(frame.program, frame.run, frame)
    body.defining, body.region, body.steps = cls, frame.region, frame.steps
    first_method = len(frame.program.unvisited)
    body.execute(node.body.body)
    cls.members = {key: value for key, value in body.names.values.items() if isinstance(key, str)}
    # The last in this list runs first. Public methods should, to bring arguments to the others.
    methods = frame.program.unvisited[first_method:]
    methods.sort(key=lambda f: (f.name in ("forward", "__call__"), not f.name.startswith("_")))
    frame.program.unvisited[first_method:] = methods
    frame.bind(cls.name, Value(Kind.CLASS, Device.UNKNOWN, ref=cls), node)


def _inherit(frame: Frame, cls: Class, node: cst.BaseExpression) -> None:
    base = resolve(frame, node.value if isinstance(node, cst.Subscript) else node).ref
    if isinstance(base, Class):
        cls.lineage = list(dict.fromkeys(cls.lineage + base.lineage))[:_MAX_LINEAGE]
        cls.imported_bases = list(dict.fromkeys(cls.imported_bases + base.imported_bases))
    elif base != "builtins.object":
        cls.imported_bases.append(str(base))
