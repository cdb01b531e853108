"""Which of the project's methods a call may reach, beyond the one that its receiver's class has."""

from flake8_torchsync.interpreter.core.arguments import Arguments
from flake8_torchsync.interpreter.core.frame import Frame
from flake8_torchsync.knowledge import operations
from flake8_torchsync.model.symbols import Class, Function
from flake8_torchsync.model.values import Kind, Mark, Value, innermost
from flake8_torchsync.syntax import nodes


def with_overrides(
    frame: Frame, cls: Class, name: str, own: Value | None, arguments: Arguments
) -> list[Value]:
    """`own`, and the methods of subclasses that may run in its place."""
    if cls.is_model or not _is_worth_a_search(frame, arguments):
        return [own] if own else []
    found = (frame.class_of(v) for v in frame.program.modules.subclasses_with(cls.name, name))
    overrides = [
        _bound(sub, name)
        for sub in found
        if sub and cls in sub.lineage[1:] and name in sub.methods
        if _takes(sub.methods[name], arguments)
    ]
    method = own and frame.function_of(own)
    if own is None or (overrides and method and _is_abstract(method)):
        return overrides
    return [own, *overrides]


def namesakes(frame: Frame, receiver: Value, name: str, arguments: Arguments) -> list[Value]:
    """For an object of unknown class, the methods of that name that take these arguments."""
    if receiver.marks & Mark.NUMPY or not _is_worth_a_search(frame, arguments):
        return []
    if not operations.is_told_by_name(name):
        return []
    may_be_ours = receiver.kind in (Kind.UNKNOWN, Kind.DATA) and not receiver.marks & Mark.FOREIGN
    found = (frame.class_of(v) for v in frame.program.modules.classes_with(frame.scope.path, name))
    return [
        _bound(cls, name)
        for cls in found
        if cls and (method := cls.methods.get(name)) and _takes(method, arguments)
        if not _is_abstract(method) and (cls.is_model or may_be_ours)
    ]


def _is_worth_a_search(frame: Frame, arguments: Arguments) -> bool:
    """In another file, only a call that may repeat or that has tensors at hand."""
    if frame.program.sketching or frame.is_model:
        return False
    if frame.scope.path == frame.program.path or frame.open_loops:
        return True
    values = [a.value for a in arguments.all()] + [value for _, value in frame.run.context]
    return any(value.marks & Mark.TORCH for value in map(innermost, values))


def _bound(cls: Class, name: str) -> Value:
    return cls.members[name].but(element=cls.instance)


def _is_abstract(method: Function) -> bool:
    return isinstance(method.node, nodes.FunctionDef) and all(
        isinstance(statement, (nodes.Pass, nodes.Raise))
        or (
            isinstance(statement, nodes.Expr)
            and type(statement.value) in (nodes.String, nodes.Dots)
        )
        for statement in method.node.body
    )


def _takes(method: Function, arguments: Arguments) -> bool:
    forms = {param.form for param in method.node.params}
    positional = method.positional[method.takes_instance :]
    if method.is_model:
        return True  # it names only the parameters that matter
    if len(arguments.positional) > len(positional) and "*" not in forms:
        return False
    if set(arguments.keywords) - {param.name for param in method.parameters} and "**" not in forms:
        return False
    rest = positional[len(arguments.positional) :]
    rest += (param for param in method.parameters if param.form == "keyword")
    return bool(arguments.unplaced) or all(p.default or p.name in arguments.keywords for p in rest)
