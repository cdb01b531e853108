"""Rewrites that pin memory, or keep it pinned."""

import ast

from flake8_torchsync.cures.operands import needs_gradient, values_of
from flake8_torchsync.cures.source import (
    LOOPS,
    CannotRewrite,
    Rewrite,
    method_call,
    number_in,
    require,
)
from flake8_torchsync.cures.workplace import Workplace
from flake8_torchsync.knowledge import facts

_SIGNS = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/"}
_READING_METHODS = ("cuda", "is_pinned", "mean", "sum", "to", "tolist")
_PIN_MEMORY_POSITION = 7


def work_in_place(at: Workplace, operation: ast.expr) -> Rewrite:
    """`p = p + 1` to `p += 1`, which also changes the pinned memory for whoever else holds it."""
    statement, source = at.parent(operation), at.source
    if not (isinstance(statement, ast.Assign) and isinstance(operation, ast.BinOp)):
        raise CannotRewrite
    require([ast.unparse(t) for t in statement.targets] == [ast.unparse(operation.left)])
    require(type(operation.op) in _SIGNS and statement.lineno == statement.end_lineno)
    # In place, the result could take neither another shape nor another dtype, nor a gradient.
    tensor = at.proof.tensor(operation.left)
    if tensor is None or number_in(operation.right) is None or not tensor.is_constant:
        raise CannotRewrite
    require(facts.dtype_class(tensor.dtype) in ("float", "int"))  # the proof covers the result too
    values = values_of(at, operation.left)
    require(all(v and (at.proof.is_fresh(v) or method_call(v, "pin_memory")) for v in values))
    left, right = source.text(operation.left), source.argument(operation.right)
    return Rewrite([source.replace(statement, f"{left} {_SIGNS[type(operation.op)]}= {right}")])


def keep_pinned_copy(at: Workplace, call: ast.expr) -> Rewrite:
    """`x.pin_memory()` to `x = x.pin_memory()`."""
    statement, subject = at.parent(call), method_call(call, "pin_memory")
    owner = subject.value if isinstance(subject, ast.Attribute) else subject
    if not (subject and isinstance(owner, ast.Name) and isinstance(statement, ast.Expr)):
        raise CannotRewrite
    # A property may have no setter, a parameter takes no tensor, and a loop's variable is lost.
    is_data = isinstance(subject, ast.Attribute) and subject.attr == "data"
    require(is_data or all(v and not needs_gradient(v) for v in values_of(at, subject)))
    start = at.source.start(statement)
    edits = [at.source.edit(start, start, f"{ast.unparse(subject)} = ")]
    if owner is not subject:
        return Rewrite(edits)
    variable = at.scopes.variable(owner.id, owner)
    # Assigning would make a new local variable.
    if variable is None or variable[0] is not at.scopes.scope_of(owner):
        raise CannotRewrite
    tensor, bindings = at.proof.tensor(owner), at.scopes.bindings(variable)
    values = [at.scopes.value_of(binding) for binding in bindings]
    is_own = all(value and at.proof.is_fresh(value) for value in values)
    # A write would be missed by another name for it, or would race with a copy that now overlaps.
    is_only_read = all(
        mention is owner or mention in bindings or _is_read(at, mention)
        for mention in at.scopes.mentions(variable)
    )
    repeats = any(isinstance(each, LOOPS) for each in at.source.above(statement))
    return Rewrite(
        edits, bool(tensor and tensor.is_constant and is_own and is_only_read and not repeats)
    )


def _is_read(at: Workplace, mention: ast.Name) -> bool:
    parent = at.parent(mention)
    call = at.source.parents.get(parent)
    if isinstance(call, ast.Call) and method_call(call, "to"):
        # It may return the tensor itself, unless it goes to a GPU.
        return any("cuda" in str(getattr(arg, "value", "")) for arg in call.args[:1])
    is_operand = isinstance(parent, (ast.BinOp, ast.Compare)) or at.calls(parent, "len", "print")
    return is_operand or method_call(call, *_READING_METHODS) is mention


def pin_batches(at: Workplace, loader: ast.expr) -> Rewrite:
    if not isinstance(loader, ast.Call):
        raise CannotRewrite
    value = true_on_cuda(at, loader, at.backends.keep_source)
    return Rewrite([at.source.add_keyword(loader, "pin_memory", value, _PIN_MEMORY_POSITION)])


def true_on_cuda(at: Workplace, node: ast.expr, is_harmless_elsewhere: bool) -> str:
    return (
        "True" if is_harmless_elsewhere else f"{at.scopes.spell('torch', node)}.cuda.is_available()"
    )
