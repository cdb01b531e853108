"""Calls to the project's functions and classes, and the execution of their bodies."""

from collections.abc import Iterator

from flake8_torchsync.interpreter.core.annotations import annotated
from flake8_torchsync.interpreter.core.arguments import Arguments
from flake8_torchsync.interpreter.core.frame import Frame, Program
from flake8_torchsync.model import roles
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
    innermost,
    join_all,
    many,
    refine,
)
from flake8_torchsync.syntax import nodes
from flake8_torchsync.syntax.nodes import Expression, Node

_PLAIN_KINDS = frozenset({Kind.NONE, Kind.OTHER, Kind.NAME, Kind.CONTEXT})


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
        return value.device is not Device.UNKNOWN or value.may_be_tensor or bool(value.targets)
    if kind is Kind.NUMBER:
        return bool(value.guard or value.sites)
    return kind not in _PLAIN_KINDS


def _tells_callee(frame: Frame, value: Value) -> bool:
    """A module's class does not: its `forward` is known to run, whoever builds it."""
    cls = frame.class_of(value) if value.kind is Kind.CLASS else None
    return not cls.is_module if cls else is_informative(value)


def _for_callee(value: Value) -> Value:
    """Drop the details that would make every call a context of its own."""
    if value.kind in CONTAINERS and value is not SHAPE:
        if value.items:
            keys = value.const if isinstance(value.const, tuple) else None
            return fixed(value.kind, [_for_callee(item) for item in value.items], keys)
        return many(value.kind, value.element and _for_callee(value.element))
    if value.kind is Kind.UNKNOWN:
        marks = value.marks & Mark.ANY_PATH
        return Value(Kind.UNKNOWN, value.device, marks, value.dtype, targets=value.targets)
    if value.is_data:
        rank = value.rank if value.rank in (0, 1) else None
        dtype = None if value.dtype == "float" else value.dtype
        return value.but(built_in=None, guard=None, const=None, rank=rank, dtype=dtype)
    if value.kind is Kind.NUMBER and value.guard:
        return value.but(guard=value.guard.paces_only())
    return value


def _declared(frame: Frame, function: Function) -> dict[str, Value]:
    """The annotations of a function, by parameter name and under "return"."""
    if function.declared is None:
        notes = {p.name: p.annotation for p in function.parameters if p.annotation}
        if isinstance(function.node, nodes.FunctionDef) and function.node.returns:
            notes["return"] = function.node.returns
        outer = frame.within(function.closure)
        function.declared = {name: annotated(outer, note) for name, note in notes.items()}
    return function.declared


def execute_run(program: Program, run: Run) -> None:
    known = len(run.proven)
    if _execute_once(program, run).doubtful and len(run.proven) > known:
        _execute_once(program, run)


def _execute_once(program: Program, run: Run) -> Frame:
    function = run.function
    assert function is not None
    if function.owner and function.name != "__init__":
        initialize(program, function.owner)
    run.clear()
    frame = Frame(program, run, function.closure.inner())
    _bind_parameters(frame, function, dict(run.context))
    node = function.node
    if isinstance(node, nodes.Lambda):
        frame.results.append(frame.evaluate(node.body))
    else:
        frame.execute(node.body)
    run.is_generator = bool(frame.yields)
    if frame.yields:
        run.result = many(Kind.LIST, join_all(frame.yields))
    else:
        inferred = join_all(frame.results) if frame.results else UNKNOWN
        declared = _declared(frame, function).get("return", UNKNOWN)
        if declared.is_data and any(result.kind in CONTAINERS for result in frame.results):
            declared = UNKNOWN  # the annotation is out of date
        run.result = refine(declared, inferred)
    return frame


def initialize(program: Program, cls: Class) -> None:
    """Make sure that the attributes which `__init__` sets are known."""
    init = cls.method("__init__")
    if init and not init.runs:
        program.guess(init)


def _bind_parameters(frame: Frame, function: Function, given: dict[str, Value]) -> None:
    declared = _declared(frame, function)
    fallback = FROM_TENSORS if roles.runs_every_step(function) else UNKNOWN
    for param in function.parameters:
        name = param.name
        value = given.get(name) or declared.get(name) or _from_default(frame, param) or fallback
        frame.bind(name, value, param)
        frame.parameters.add(name)
    if function.owner and function.takes_instance and function.positional:
        kind = Kind.CLASS if "classmethod" in function.decorators else Kind.INSTANCE
        name = function.positional[0].name
        frame.bind(name, given.get(name) or function.owner.instance.but(kind=kind), function.node)
    if roles.takes_batch_index(function):
        frame.bind(function.positional[2].name, COUNTER, function.node)
    for rest in function.node.params:
        if rest.form in ("*", "**"):
            each = annotated(frame, rest.annotation) if rest.annotation else fallback
            kind = Kind.TUPLE if rest.form == "*" else Kind.DICT
            frame.bind(rest.name, given.get(rest.name) or many(kind, each), rest)


def _from_default(frame: Frame, param: nodes.Param) -> Value | None:
    """A default shows the kind of a parameter, but not its value."""
    if not isinstance(param.default, (nodes.Number, nodes.Name, nodes.Attribute, nodes.String)):
        return None
    default = frame.evaluate(param.default)
    if default.kind is Kind.TEXT:
        return Value(Kind.TEXT, max(default.device, Device.UNKNOWN))
    return Value(default.kind) if default.kind in (Kind.NUMBER, Kind.DTYPE) else None


def _context(
    frame: Frame, function: Function, arguments: Arguments | None, bound: Value | None
) -> Context:
    names = [param.name for param in function.positional]
    given: dict[str, Value] = {}
    if bound is not None and function.takes_instance and names:
        receiver = names.pop(0)
        # A subclass may override what the method calls and set what it reads.
        if (
            bound.kind is Kind.INSTANCE
            and frame.class_of(bound) is not function.owner
            and function.name != "__init__"
        ):
            given[receiver] = Value(Kind.INSTANCE, Device.UNKNOWN, cls=bound.cls)
    if arguments:
        declared = _declared(frame, function)
        for name, argument in (
            *zip(names, arguments.positional, strict=False),
            *arguments.keywords.items(),
        ):
            if _tells_callee(frame, argument.value):
                expected = declared.get(name, UNKNOWN)
                value = _for_callee(refine(expected, argument.value))
                if value != expected:
                    given[name] = value
        if len(function.node.params) > len(function.parameters) and not arguments.unplaced:
            given.update(_collected(function, arguments, len(names)))
    if not given:
        return ()
    return tuple((p.name, given[p.name]) for p in function.node.params if p.name in given)


def _collected(function: Function, arguments: Arguments, named: int) -> Iterator[tuple[str, Value]]:
    """What `*args` and `**kwargs` get."""
    known = {param.name for param in function.parameters}
    keywords = {name: a for name, a in arguments.keywords.items() if name not in known}
    for param in function.node.params:
        if param.form in ("*", "**"):
            rest = arguments.positional[named:] if param.form == "*" else keywords.values()
            items = [_for_callee(a.value) if is_informative(a.value) else UNKNOWN for a in rest]
            if any(item is not UNKNOWN for item in items):
                if param.form == "*":
                    yield param.name, fixed(Kind.TUPLE, items)
                else:
                    yield param.name, fixed(Kind.DICT, items, tuple(keywords))


def wrapper_of(frame: Frame, node: Node, decorator: Function) -> Function | None:
    """The inner function that one of the project's decorators returns."""
    if len(decorator.positional) != 1:
        return None
    context = ((decorator.positional[0].name, WRAPPED),)
    return frame.function_of(link(frame, node, decorator, context).result)


def link(frame: Frame, node: Node, function: Function, context: Context = ()) -> Run:
    """Note that the code here leads to `function`, which passes its heat on."""
    run = frame.program.run_of(function, context, frame.run)
    frame.run.calls.append(Call(node, frame.region, run))
    return run


def link_call(
    frame: Frame, node: Node, function: Function, arguments: Arguments | None, bound: Value | None
) -> Run:
    return link(frame, node, function, _context(frame, function, arguments, bound))


def call_function(
    frame: Frame,
    node: Expression,
    function: Function,
    arguments: Arguments | None = None,
    bound: Value | None = None,
) -> Value:
    run = link_call(frame, node, function, arguments, bound)
    if "contextmanager" in function.decorators:
        return Value(Kind.CONTEXT, run=run.id)
    result = run.result
    if run.is_generator:
        return result.but(run=run.id)  # it runs when a loop takes from it
    if function.wrapper:
        wrapper = link(frame, node, function.wrapper)
        frame.steps.append(Enter(node, wrapper.id, [Enter(node, run.id)]))
    else:
        frame.steps.append(Enter(node, run.id))
    if len(result.sites) == 1 and result.sites <= run.allocated:
        # Each call makes a reading, an event or a buffer of its own.
        result = result.but(sites=frozenset({node}))
        frame.run.allocated.add(node)
        if result.kind is Kind.CLOCK:
            frame.steps.append(ReadClock(node))
        else:
            frame.touch(Act.ALLOCATE, node, node, result)
    return result


def construct(frame: Frame, cls: Class, arguments: Arguments) -> Value:
    instance = cls.instance
    init = cls.method("__init__")
    cls.given_tensors |= any(innermost(argument.value).is_data for argument in arguments.all())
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
