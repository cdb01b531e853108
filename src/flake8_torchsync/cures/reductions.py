"""Builtins and branches that become one tensor operation."""

import ast

from flake8_torchsync.cures.operands import is_always_tensor, is_error_caught
from flake8_torchsync.cures.source import (
    Rewrite,
    method_call,
    number_in,
    plain_arguments,
    require,
)
from flake8_torchsync.cures.workplace import Workplace


def reduce_in_torch(at: Workplace, call: ast.expr, builtin: str) -> Rewrite:
    """`any(t)` to `t.any()`, and its relatives."""
    require(builtin != "sorted" and at.calls(call, builtin))
    (argument,) = plain_arguments(call, 1)
    require(is_always_tensor(at, argument))
    operand, tensor = at.source.operand(argument), at.proof.tensor(argument)
    # With another rank, the builtin raises or gives another shape.
    is_safe = tensor is not None and tensor.rank == 1
    if builtin in ("all", "any"):
        text = f"{operand}.{builtin}()"
        if not _is_tested(at, call):
            is_safe &= at.proof.is_never_scripted(call)
            is_free = at.scopes.imported(ast.Name("bool"), call) == "builtins.bool"
            text, is_safe = (f"bool({text})", is_safe) if is_free else (f"{text}.item()", False)
    elif builtin == "sum":
        # torch adds floats in another order, and widens small integers.
        text = f"{operand}.sum(0)"
        is_safe &= bool(tensor and tensor.is_filled and tensor.dtype in ("bool", "int64"))
    else:
        # Python can skip a NaN that torch returns, and its result is a view.
        text = f"{operand}.{builtin}(0).values"
        is_exact = tensor and tensor.is_filled and tensor.dtype in ("bool", "int32", "int64")
        is_safe &= bool(is_exact) and (at.proof.is_fresh(argument) or _is_used_up(at, call))
        require(is_safe or not is_error_caught(at, call))  # an empty tensor raises another
    return Rewrite([at.source.replace(call, text)], is_safe)


def _is_tested(at: Workplace, node: ast.expr) -> bool:
    parent = at.parent(node)
    if isinstance(parent, ast.BoolOp):
        return _is_tested(at, parent)
    is_negated = isinstance(parent, ast.UnaryOp) and isinstance(parent.op, ast.Not)
    return is_negated or getattr(parent, "test", None) is node or node in getattr(parent, "ifs", ())


def _is_used_up(at: Workplace, node: ast.expr) -> bool:
    """At once, so that nothing can change in between what it is a view of."""
    parent = at.parent(node)
    if isinstance(parent, ast.Call) and at.calls(parent, "float", "int", "print"):
        return all(arg is node or isinstance(arg, (ast.Constant, ast.Name)) for arg in parent.args)
    if isinstance(parent, (ast.BinOp, ast.Compare)):
        others = (each for each in ast.iter_child_nodes(parent) if isinstance(each, ast.expr))
        return all(each is node or number_in(each) is not None for each in others)
    return method_call(at.parent(parent), "item") is node


def bound_in_torch(at: Workplace, call: ast.expr, count: ast.expr, builtin: str) -> Rewrite:
    """`x / max(count, 1)` to `x / count.clamp(min=1)`, where a tensor does as well as the number.

    Only for integers: with floats, `clamp` lets a NaN through, also in the gradient.
    """
    require(at.calls(call, builtin))
    first, second = plain_arguments(call, 2)
    bound = number_in(second if count is first else first)
    require(type(bound) is int and is_always_tensor(at, count))
    user = at.parent(call)
    require(isinstance(user, ast.BinOp) and isinstance(user.op, ast.Div) and user.right is call)
    side = "min" if builtin == "max" else "max"
    return Rewrite([at.source.replace(call, f"{at.source.operand(count)}.clamp({side}={bound})")])
