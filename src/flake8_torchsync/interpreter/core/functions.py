"""Calls to the file's own functions and classes, and the execution of their bodies."""

from typing import TYPE_CHECKING

import libcst as cst

from flake8_torchsync.interpreter.core.annotations import annotated, parse_quoted
from flake8_torchsync.interpreter.core.arguments import Arguments
from flake8_torchsync.interpreter.core.frame import Frame
from flake8_torchsync.model import roles
from flake8_torchsync.model.regions import Guard
from flake8_torchsync.model.steps import Act, Enter, ReadClock
from flake8_torchsync.model.symbols import Call, Class, Context, Function, Run
from flake8_torchsync.model.values import (
    CONTAINERS,
    COUNTER,
    FROM_TENSORS,
    SHAPE,
    UNKNOWN,
    Device,
    Kind,
    Mark,
    Value,
    fixed,
    join_all,
    many,
    refine,
)

if TYPE_CHECKING:
    from flake8_torchsync.interpreter.program import Program

_PLAIN_KINDS = frozenset({Kind.NONE, Kind.OTHER, Kind.NAME, Kind.CLASS, Kind.CONTEXT})


# Stands for whichever function a decorator is applied to.
WRAPPED = Value(Kind.FUNCTION)


def is_informative(value: Value) -> bool:
    """Could knowing this value change what is found? If not, it is not worth another run."""
    kind = value.kind
    if value is SHAPE:
        return True
    if kind in CONTAINERS:
        return any(map(is_informative, value.items or [value.element or UNKNOWN]))
    if kind is Kind.TEXT:
        return value.device is not Device.UNKNOWN
    if kind is Kind.UNKNOWN:
        return value.device is not Device.UNKNOWN or value.may_be_tensor
    if kind is Kind.NUMBER:
        return isinstance(value.ref, Guard) or bool(value.sites)
    return kind not in _PLAIN_KINDS


def _for_callee(value: Value) -> Value:
    """Drop the details that would make every call a context of its own."""
    if value.kind in CONTAINERS and value is not SHAPE:
        if value.items:
            keys = value.const if isinstance(value.const, tuple) else None
            return fixed(value.kind, [_for_callee(item) for item in value.items], keys)
        return many(value.kind, value.element and _for_callee(value.element))
    if value.kind is Kind.UNKNOWN:
        return Value(Kind.UNKNOWN, value.device, value.marks & Mark.ANY_PATH, value.dtype)
    if value.is_data:
        rank = value.rank if value.rank in (0, 1) else None
        dtype = None if value.dtype == "float" else value.dtype
        return value._replace(ref=None, const=None, rank=rank, dtype=dtype)
    if value.kind is Kind.NUMBER and isinstance(value.ref, Guard):
        return value._replace(ref=Guard(*(side._replace(narrowed=()) for side in value.ref)))
    return value


def _declared(function: Function) -> dict[str, Value]:
    """The annotations of a function, by parameter name and under "return"."""
    if function.declared is None:
        frame, node = function.closure, function.node
        notes = {p.name.value: p.annotation.annotation for p in function.parameters if p.annotation}
        if isinstance(node, cst.FunctionDef):
            notes = notes or _type_comment(function, node)
            if node.returns:
                notes["return"] = node.returns.annotation
        function.declared = {name: annotated(frame, note) for name, note in notes.items()}
    return function.declared


def _type_comment(function: Function, node: cst.FunctionDef) -> dict[str, cst.BaseExpression]:
    """TorchScript code still says `# type: (Tensor, int) -> Tensor`."""
    if not isinstance(node.body, cst.IndentedBlock):
        return {}
    lines = getattr(node.body.body[0], "leading_lines", ())
    for comment in (node.body.header.comment, *(line.comment for line in lines)):
        if comment and comment.value.startswith("# type: ("):
            listed = comment.value.removeprefix("# type:").rpartition("->")[0].strip()
            types = parse_quoted(f"[{listed[1:-1]}]")
            if isinstance(types, cst.List):
                pairs = zip(function.parameters[::-1], types.elements[::-1], strict=False)
                return {param.name.value: element.value for param, element in pairs}
    return {}


def execute_function(program: "Program", run: Run) -> None:
    known = len(run.proven)
    if _execute_once(program, run).doubtful and len(run.proven) > known:
        _execute_once(program, run)


def _execute_once(program: "Program", run: Run) -> Frame:
    function = run.function
    assert function is not None
    if function.owner and function.name != "__init__":
        initialize(program, function.owner)
    run.clear()
    frame = Frame(program, run, function.closure)
    _bind_parameters(frame, function, dict(run.context))
    node = function.node
    if isinstance(node, cst.Lambda):
        frame.results.append(frame.evaluate(node.body))
    else:
        frame.execute(node.body.body)
    run.is_generator = bool(frame.yields)
    if frame.yields:
        run.result = many(Kind.LIST, join_all(frame.yields))
    else:
        inferred = join_all(frame.results) if frame.results else UNKNOWN
        declared = _declared(function).get("return", UNKNOWN)
        if declared.is_data and any(result.kind in CONTAINERS for result in frame.results):
            declared = UNKNOWN  # the annotation is out of date
        run.result = refine(declared, inferred)
    return frame


def initialize(program: "Program", cls: Class) -> None:
    """Make sure that the attributes which `__init__` sets are known."""
    init = cls.method("__init__")
    if init and not init.runs:
        program.guess(init)


def _bind_parameters(frame: Frame, function: Function, given: dict[str, Value]) -> None:
    declared = _declared(function)
    fallback = FROM_TENSORS if roles.runs_every_step(function) else UNKNOWN
    for param in function.parameters:
        name = param.name.value
        value = given.get(name) or declared.get(name) or _from_default(frame, param) or fallback
        frame.bind(name, value, param)
        frame.parameters.add(name)
    if function.takes_instance and function.positional:
        kind = Kind.CLASS if "classmethod" in function.decorators else Kind.INSTANCE
        name = function.positional[0].name.value
        frame.bind(
            name, given.get(name) or Value(kind, Device.UNKNOWN, ref=function.owner), function.node
        )
    if roles.takes_batch_index(function):
        frame.bind(function.positional[2].name.value, COUNTER, function.node)
    params = function.node.params
    for rest, kind in ((params.star_arg, Kind.TUPLE), (params.star_kwarg, Kind.DICT)):
        if isinstance(rest, cst.Param):
            each = annotated(frame, rest.annotation.annotation) if rest.annotation else fallback
            frame.bind(rest.name.value, many(kind, each), rest)


def _from_default(frame: Frame, param: cst.Param) -> Value | None:
    """A default shows the kind of a parameter, but not its value."""
    if not isinstance(
        param.default, (cst.Integer, cst.Float, cst.Name, cst.Attribute, cst.SimpleString)
    ):
        return None
    default = frame.evaluate(param.default)
    if default.kind is Kind.TEXT:
        return Value(Kind.TEXT, max(default.device, Device.UNKNOWN))
    return Value(default.kind) if default.kind in (Kind.NUMBER, Kind.DTYPE) else None


def _context(function: Function, arguments: Arguments | None, bound: Value | None) -> Context:
    names = [param.name.value for param in function.positional]
    given: dict[str, Value] = {}
    if bound is not None and function.takes_instance and names:
        receiver = names.pop(0)
        # A subclass may override what the method calls and set what it reads.
        if (
            bound.kind is Kind.INSTANCE
            and bound.ref is not function.owner
            and function.name != "__init__"
        ):
            given[receiver] = Value(Kind.INSTANCE, Device.UNKNOWN, ref=bound.ref)
    if arguments:
        declared = _declared(function)
        for name, argument in (
            *zip(names, arguments.positional, strict=False),
            *arguments.keywords.items(),
        ):
            if is_informative(argument.value):
                expected = declared.get(name, UNKNOWN)
                value = _for_callee(refine(expected, argument.value))
                if value != expected:
                    given[name] = value
    if not given:
        return ()
    return tuple(
        (p.name.value, given[p.name.value]) for p in function.parameters if p.name.value in given
    )


def wrapper_of(frame: Frame, node: cst.CSTNode, decorator: Function) -> Function | None:
    """The inner function that one of the file's own decorators returns."""
    if len(decorator.positional) != 1:
        return None
    context = ((decorator.positional[0].name.value, WRAPPED),)
    wrapper = link(frame, node, decorator, context).result.ref
    return wrapper if isinstance(wrapper, Function) else None


def link(frame: Frame, node: cst.CSTNode, function: Function, context: Context = ()) -> Run:
    """Note that the code here leads to `function`, which passes its heat on."""
    run = frame.program.run_of(function, context)
    frame.run.calls.append(Call(node, frame.region, run))
    return run


def call_function(
    frame: Frame,
    node: cst.BaseExpression,
    function: Function,
    arguments: Arguments | None = None,
    bound: Value | None = None,
) -> Value:
    run = link(frame, node, function, _context(function, arguments, bound))
    if "contextmanager" in function.decorators:
        return Value(Kind.CONTEXT, ref=run)
    result = run.result
    if run.is_generator:
        return result._replace(ref=run)  # it runs when a loop takes from it
    if function.wrapper:
        frame.steps.append(Enter(node, link(frame, node, function.wrapper), [Enter(node, run)]))
    else:
        frame.steps.append(Enter(node, run))
    if len(result.sites) == 1 and result.sites <= run.allocated:
        # Each call makes a reading, an event or a buffer of its own.
        result = result._replace(sites=frozenset({node}))
        frame.run.allocated.add(node)
        if result.kind is Kind.CLOCK:
            frame.steps.append(ReadClock(node))
        else:
            frame.touch(Act.ALLOCATE, node, node, result)
    return result


def construct(frame: Frame, cls: Class, arguments: Arguments) -> Value:
    instance = Value(Kind.INSTANCE, Device.UNKNOWN, ref=cls)
    init = cls.method("__init__")
    if init:
        call_function(frame, arguments.node, init, arguments, instance)
        return instance
    fields = [name for base in reversed(cls.lineage) for name in base.fields]
    for name, argument in (
        *zip(fields, arguments.positional, strict=False),
        *arguments.keywords.items(),
    ):
        if name in fields:
            cls.attribute(name).store(argument.node, frame.run, argument.value)
    return instance
