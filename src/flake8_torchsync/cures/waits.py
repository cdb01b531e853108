"""Rewrites that add a missing wait."""

import ast
from itertools import chain

from flake8_torchsync.cures.operands import is_always_stream
from flake8_torchsync.cures.source import CannotRewrite, Rewrite, is_within, require
from flake8_torchsync.cures.workplace import Workplace


def synchronize_before(
    at: Workplace, node: ast.expr, work: ast.AST | None, one_gpu: bool, read: ast.expr | None = None
) -> Rewrite:
    """`work` is what must be waited for, if it is in this file. `read` is what `node` reads."""
    source, statement = at.source, _simple_statement(at, node)
    require(work is None or source.statement(work) is not statement)
    if work is None or at.scopes.scope_of(work) is not at.scopes.scope_of(node):
        calls = (each for each in ast.walk(statement) if isinstance(each, ast.Call))
        needed = _end(read) if read else (node.lineno, node.col_offset)
        # One of them may be what queues the work.
        require(not any(_end(call) <= needed for call in calls))
    torch = at.scopes.spell("torch", statement)
    if one_gpu:
        require(at.backends.drains)
        pairs = ((f"if {torch}.{test}:", f"\t{torch}.{call}") for test, call in at.backends.drains)
        return Rewrite([source.insert_before(statement, *chain(*pairs))], not at.scopes.is_open)
    require(at.backends.is_cuda_only)
    # A bare `synchronize()` is for the current GPU, which may be another.
    for name in ast.walk(work) if work else ():
        if (
            isinstance(name, ast.Name)
            and _is_in_sight(at, name, statement)
            and at.proof.tensor(name)
        ):
            lines = f"if {name.id}.is_cuda:", f"\t{torch}.cuda.synchronize({name.id}.device)"
            return Rewrite(
                [source.insert_before(statement, *lines)], _stays_bound(at, name, statement)
            )
    raise CannotRewrite


def _end(node: ast.expr) -> tuple[int, int]:
    return node.end_lineno or 0, node.end_col_offset or 0


def _simple_statement(at: Workplace, node: ast.expr) -> ast.stmt:
    """That of a node which runs at once, not on each turn or when a lambda is called."""
    statement = at.source.statement(node)
    require(not isinstance(statement, ast.While))
    require(at.scopes.scope_of(node) is at.scopes.scope_of(statement))
    return statement


def _is_in_sight(at: Workplace, node: ast.expr, statement: ast.stmt) -> bool:
    """Whether a name, or a path below one, means the same at another statement."""
    root = node
    while isinstance(root, ast.Attribute):
        root = root.value
    if not isinstance(root, ast.Name):
        return False
    here, there = (at.scopes.variable(root.id, place) for place in (statement, root))
    if here and there and root.id == "self":
        return at.scopes.scope_of(here[0]) is at.scopes.scope_of(there[0])
    return here == there


def _stays_bound(at: Workplace, name: ast.expr, statement: ast.stmt) -> bool:
    """It is bound once, by a statement that is sure to run before this one."""
    variable = isinstance(name, ast.Name) and at.scopes.variable(name.id, statement)
    bindings = at.scopes.bindings(variable) if variable else []
    if len(bindings) != 1:
        return False
    binding = at.source.statement(bindings[0])
    way = [statement, *at.source.above(statement)]
    block: list[ast.AST] = getattr(at.parent(binding), "body", [])
    later = block[block.index(binding) + 1 :] if binding in block else []
    return isinstance(bindings[0], ast.arg) or any(each in later for each in way)


def await_download(
    at: Workplace, node: ast.expr, read: ast.expr | None, copy: ast.expr | None, one_gpu: bool
) -> Rewrite:
    """Wait before the read, or where that cannot be done, let the copy itself wait."""
    try:
        require(one_gpu)
        return synchronize_before(at, node, copy, one_gpu, read)
    except CannotRewrite:
        if not isinstance(copy, ast.Call) or all(k.arg != "non_blocking" for k in copy.keywords):
            raise
    return Rewrite([at.source.add_keyword(copy, "non_blocking", "False", None)])


def await_stream(at: Workplace, read: ast.expr, stream: ast.expr | None) -> Rewrite:
    if stream is None:
        raise CannotRewrite
    statement = _simple_statement(at, read)
    require(_is_in_sight(at, stream, statement) and is_always_stream(at, stream))
    edit = at.source.insert_before(statement, f"{ast.unparse(stream)}.synchronize()")
    return Rewrite([edit], at.proof.is_stream(stream) and _stays_bound(at, stream, statement))


def wait_stream(
    at: Workplace,
    use: ast.expr,
    earlier: ast.AST | None,
    waiter: ast.expr | None,
    other: ast.expr | None,
) -> Rewrite:
    """A stream of None is the one that the code starts on."""
    source, statement = at.source, _simple_statement(at, use)
    current = f"{at.scopes.spell('torch', statement)}.cuda.current_stream()"
    if waiter and not other:
        # Before the switch, while the current stream is still the other one.
        statement = source.statement(waiter)
        require(is_within(use, statement))
    require(not any(node is earlier for node in ast.walk(statement)))
    streams = [stream for stream in (waiter, other) if stream]
    require(all(_is_in_sight(at, s, statement) and is_always_stream(at, s) for s in streams))
    first, second = (ast.unparse(stream) if stream else current for stream in (waiter, other))
    is_safe = all(at.proof.is_stream(s) and _stays_bound(at, s, statement) for s in streams)
    return Rewrite([source.insert_before(statement, f"{first}.wait_stream({second})")], is_safe)


def record_stream(
    at: Workplace, use: ast.expr, tensor: ast.expr, stream: ast.expr | None, owner: ast.expr | None
) -> Rewrite:
    statement = _simple_statement(at, use)
    require(all(is_always_stream(at, each) for each in (stream, owner) if each))
    require(_is_in_sight(at, tensor, statement))
    require(not any(isinstance(each, ast.comprehension) for each in ast.walk(statement)))
    named = f"{at.scopes.spell('torch', statement)}.cuda.current_stream()"
    if stream:
        require(_is_in_sight(at, stream, statement))
        named = ast.unparse(stream)
    line = f"{ast.unparse(tensor)}.record_stream({named})"
    return Rewrite([at.source.insert_before(statement, line)])
