"""Indices from the host, each of which is an upload."""

import ast
from itertools import pairwise

from flake8_torchsync.cures import operands
from flake8_torchsync.cures.source import CannotRewrite, Rewrite, index_parts, number_in, require
from flake8_torchsync.cures.uploads import queued_move
from flake8_torchsync.cures.workplace import Workplace
from flake8_torchsync.findings import Edit

_COMPUTED = (ast.BinOp, ast.Compare, ast.UnaryOp)


def write_in_place(at: Workplace, index: ast.expr) -> Rewrite:
    indexed = _indexed_by(at, index)
    if isinstance(index, ast.List):
        return _as_slice(at, index, indexed)
    if not (isinstance(index, ast.Call) and index.args):
        raise CannotRewrite
    edits = [at.source.add_keyword(index, "device", _device_of(at, indexed), None)]
    if at.calls(index, "range"):
        edits.append(at.source.replace(index.func, f"{at.scopes.spell('torch', index)}.arange"))
    else:
        require(at.scopes.imported(index.func) == "torch.arange")
    return Rewrite(edits)


def _as_slice(at: Workplace, index: ast.List, indexed: ast.Subscript) -> Rewrite:
    """`v[:, [-1]]` to `v[:, -1:]`."""
    numbers = [n for n in map(number_in, index.elts) if type(n) is int]
    require(numbers and len(numbers) == len(index.elts) and len({n < 0 for n in numbers}) == 1)
    require(all(later == earlier + 1 for earlier, later in pairwise(numbers)))
    for part in index_parts(indexed):
        is_dots = isinstance(part, ast.Constant) and part.value in (..., None)
        require(part is index or is_dots or isinstance(part, ast.Slice))
    text = f"{numbers[0] or ''}:{numbers[-1] + 1 or ''}"
    edits = [at.source.replace(index, text)]
    if not isinstance(indexed.ctx, ast.Load):
        # What is stored may be a view of the same memory.
        value = getattr(at.source.statement(indexed), "value", None)
        require(number_in(value) is not None or isinstance(value, ast.BinOp))
    elif operands.may_change(at, indexed.value) or not isinstance(at.parent(indexed), _COMPUTED):
        # A view would change along with its base, and has gaps.
        end = at.source.end(indexed)
        dense = f"memory_format={at.scopes.spell('torch', index)}.contiguous_format"
        is_permuted = at.source.mentions(r"permute|transpose|channels_last|\.m?[tT]\b")
        edits.append(Edit(*end, *end, f".clone({dense * is_permuted})"))
    return Rewrite(edits)


def upload_once(
    at: Workplace, index: ast.Name, uploaded: list[ast.expr | None], is_tensor: bool
) -> Rewrite:
    """Where a variable is assigned that only serves as an index of GPU tensors."""
    variable = at.scopes.variable(index.id, index)
    binding, *uses = at.scopes.mentions(variable) if variable else [index]
    value = at.scopes.value_of(binding)
    if not (variable and value and at.scopes.bindings(variable) == [binding]):
        raise CannotRewrite
    require(all(use in uploaded for use in uses) and not at.scopes.is_reflective_at(index))
    first = _indexed_by(at, uses[0])
    # The tensor has to be there already, and so has its device.
    assignment, statement = at.source.statement(binding), at.source.statement(first)
    require(at.parent(assignment) is at.parent(statement))
    for name in (node for node in ast.walk(first.value) if isinstance(node, ast.Name)):
        owner = at.scopes.variable(name.id, name)
        lines = [getattr(each, "lineno", 0) for each in at.scopes.bindings(owner)] if owner else []
        require(not any(assignment.lineno <= line < statement.lineno for line in lines))
    torch = at.scopes.spell("torch", value)
    sent = (
        at.source.operand(value) if is_tensor else f"{torch}.as_tensor({at.source.argument(value)})"
    )
    return Rewrite([at.source.replace(value, sent + queued_move(at, value, _device_of(at, first)))])


def _indexed_by(at: Workplace, index: ast.expr) -> ast.Subscript:
    indexed = next(each for each in at.source.above(index) if not isinstance(each, ast.Tuple))
    if not (isinstance(indexed, ast.Subscript) and index in index_parts(indexed)):
        raise CannotRewrite
    return indexed


def _device_of(at: Workplace, indexed: ast.Subscript) -> str:
    require(
        not any(isinstance(node, (ast.Call, ast.NamedExpr)) for node in ast.walk(indexed.value))
    )
    return f"{at.source.operand(indexed.value)}.device"
