"""What the text shows of an operand. It is enough for an unsafe fix not to crash, and no proof."""

import ast

from flake8_torchsync.knowledge import conventions, operations
from flake8_torchsync.rewrites.source import number_in
from flake8_torchsync.rewrites.workplace import Workplace


def is_always_tensor(at: Workplace, node: ast.expr) -> bool:
    """Inference has seen a tensor here. Another caller may pass a list or a number."""
    return not _is_up_to_callers(at, node, set()) or at.proof.tensor(node) is not None


def _is_up_to_callers(at: Workplace, node: ast.AST | None, seen: set[ast.AST]) -> bool:
    if node is None or node in seen:
        return False
    seen.add(node)
    if isinstance(node, ast.Subscript):
        return _is_up_to_callers(at, node.value, seen)
    if isinstance(node, (ast.BinOp, ast.Compare, ast.UnaryOp)):
        parts = (each for each in ast.iter_child_nodes(node) if isinstance(each, ast.expr))
        return all(_is_up_to_callers(at, part, seen) for part in parts if number_in(part) is None)
    variable = isinstance(node, ast.Name) and at.scopes.variable(node.id, node)
    if not variable or any(_needs_tensor(at, each) for each in at.scopes.mentions(variable)):
        return False
    return any(
        not _is_declared_tensor(at, binding)
        if isinstance(binding, ast.arg)
        else _is_up_to_callers(at, at.scopes.value_of(binding), seen)
        for binding in at.scopes.bindings(variable)
    )


def _is_declared_tensor(at: Workplace, param: ast.arg) -> bool:
    if param.annotation:
        return at.scopes.imported(param.annotation) == "torch.Tensor"
    return getattr(at.scopes.scope_of(param), "name", "") in conventions.CHAINED_METHODS


def _needs_tensor(at: Workplace, mention: ast.Name) -> bool:
    parent = at.parent(mention)
    if isinstance(parent, ast.Attribute):
        op = operations.lookup(f"Tensor.{parent.attr}")
        return bool(op and op.tensor_only)
    if isinstance(parent, ast.Call) and parent.args[:1] == [mention]:
        op = operations.lookup(at.scopes.imported(parent.func))
        return bool(op and op.takes_tensor)
    return False


def is_parameter(at: Workplace, node: ast.expr) -> bool:
    variable = isinstance(node, ast.Name) and at.scopes.variable(node.id, node)
    return bool(variable and any(isinstance(b, ast.arg) for b in at.scopes.bindings(variable)))


def values_of(at: Workplace, node: ast.expr) -> list[ast.expr | None]:
    """All that this file assigns to a variable, or to any attribute of that name."""
    bindings: list[ast.AST] = []
    if isinstance(node, ast.Attribute):
        alike = (n for n in at.source.parents if getattr(n, "attr", "") == node.attr)
        bindings = [each for each in alike if isinstance(getattr(each, "ctx", None), ast.Store)]
    elif isinstance(node, ast.Name) and (variable := at.scopes.variable(node.id, node)):
        bindings = at.scopes.bindings(variable)
    return [at.scopes.value_of(binding) for binding in bindings] or [None]


def is_always_stream(at: Workplace, node: ast.expr) -> bool:
    """`torch.cuda.stream` also takes None, which code passes where there is no GPU."""
    return at.proof.is_stream(node) or all(v and at.proof.is_stream(v) for v in values_of(at, node))
