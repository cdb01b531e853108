"""A running total of `.item()` that stays on the GPU until it is used."""

import ast
import re
from typing import TypeGuard

from flake8_torchsync.cures import operands
from flake8_torchsync.cures.source import (
    LOOPS,
    CannotRewrite,
    Rewrite,
    is_within,
    method_call,
    number_in,
    plain_arguments,
    require,
)
from flake8_torchsync.cures.workplace import Workplace
from flake8_torchsync.findings import Edit

_ARITHMETIC = (ast.Add, ast.Sub, ast.Mult, ast.Div)
_COMPLEX = r"complex|cfloat|cdouble|fft|\dj\b"


def keep_on_gpu(at: Workplace, read: ast.expr, is_tensor: bool, dtype: str | None) -> Rewrite:
    """Inference says whether a tensor is read, and its kind of dtype."""
    source, scopes = at.source, at.scopes
    if method_call(read, "cpu"):  # which is what waits in `t.cpu().item()`
        read = source.item_call(read) or read
    tensor = method_call(read, "item")
    if tensor is None:
        require(at.calls(read, "float"))
        (tensor,), dtype = plain_arguments(read, 1), "float"
        require(operands.is_always_tensor(at, tensor))
    tensor = method_call(tensor, "cpu") or tensor
    tensor = method_call(tensor, "detach") or tensor
    require(is_tensor or _is_loss(at, tensor))
    addition = source.statement(read)
    total = _total_of(addition)
    require(_is_plain_arithmetic(at, read, total) and not _may_be_scripted(at, read))
    variable = scopes.variable(total.id, total) if total else None
    if total is None or variable is None or not scopes.bindings(variable):
        raise CannotRewrite
    mentions = scopes.mentions(variable)
    require(all(scopes.scope_of(mention) is variable[0] for mention in mentions))
    adding = {
        s for m in mentions if (t := _total_of(s := source.statement(m))) and t.id == total.id
    }
    # What is assigned once the total has been read, such as its mean, starts no new one.
    values = [number_in(scopes.value_of(mention)) for mention in mentions]
    starts = [value for value in values if value is not None]
    require(values[0] is not None)
    uses = [m for m in mentions if source.statement(m) not in adding and not _is_reset(at, m)]
    require(not any(isinstance(at.parent(use), ast.Attribute) for use in uses))  # NumPy's
    for outer in source.above(addition):
        # An exception would skip the read after the loop.
        if _outlives_errors(outer, at) and _has_loop_around(at, outer, addition):
            require(all(any(is_within(use, part) for part in outer.body) for use in uses))

    name, kept = total.id, source.operand(tensor)
    is_float = dtype == "float" or _is_loss(at, tensor) or all(type(s) is float for s in starts)
    is_count = dtype in ("bool", "int") and all(type(start) is int for start in starts)
    if is_count and adding == {addition} and getattr(addition, "value", None) is read:
        kept += "" if method_call(tensor, "sum") else ".long()"
        number = scopes.spell("builtins.int", read)
    else:
        require(is_float or _serves_as_float(at, uses))  # or a count would become a float
        require(_is_loss(at, tensor) or not source.mentions(_COMPLEX))
        # Python adds in doubles, and a sum of half floats would soon stop growing.
        kept += "" if dtype in ("bool", "int") else ".detach()"
        kept += ".double()" if at.backends.have_doubles else ".float()"
        number = scopes.spell("builtins.float", read)
    reads = _reads(at, addition, mentions, uses, f"{name} = {number}({name})")
    return Rewrite([*_not_in_place(at, addition), source.replace(read, kept), *reads])


def _is_plain_arithmetic(at: Workplace, read: ast.expr, total: ast.Name | None) -> bool:
    """All that the statement does with the number, it can do with a GPU tensor."""
    for outer in (each for each in at.source.above(read) if isinstance(each, ast.expr)):
        if not (isinstance(outer, ast.BinOp) and isinstance(outer.op, _ARITHMETIC)):
            return False
        if isinstance(outer.op, ast.Div) and operands.is_error_caught(at, outer):
            return False  # a tensor divides by zero without raising
        other = outer.right if is_within(read, outer.left) else outer.left
        is_total = total and getattr(other, "id", "") == total.id
        if not (is_total or _is_factor(at, other)):
            return False
    return True


def _is_factor(at: Workplace, node: ast.expr) -> bool:
    """A number, or a setting that is taken for one. An array or a host tensor would raise."""
    if isinstance(node, ast.BinOp):
        return _is_factor(at, node.left) and _is_factor(at, node.right)
    is_setting = isinstance(node, ast.Attribute) or operands.is_parameter(at, node)
    return is_setting or operands.is_always_number(at, node)


def _may_be_scripted(at: Workplace, node: ast.expr) -> bool:
    """In TorchScript a variable keeps its type."""
    function = at.scopes.scope_of(node)
    if any("script" in ast.unparse(each) for each in getattr(function, "decorator_list", ())):
        return True
    return getattr(function, "name", "") == "forward" and not at.proof.is_never_scripted(node)


def _is_loss(at: Workplace, tensor: ast.expr) -> bool:
    """Only floats have gradients. It may go through a scaler or an accelerator."""
    variable = isinstance(tensor, ast.Name) and at.scopes.variable(tensor.id, tensor)
    users = map(at.parent, at.scopes.mentions(variable) if variable else ())
    return any(
        getattr(user, "attr", "") == "backward" or method_call(user, "backward", "scale")
        for user in users
    )


def _serves_as_float(at: Workplace, uses: list[ast.Name]) -> bool:
    """It is only divided or shown with decimals, so it is all one whether it is an `int`."""
    for user in map(at.parent, uses):
        spec = isinstance(user, ast.FormattedValue) and user.format_spec
        has_decimals = spec and ast.unparse(spec)[-2] in "ef%"
        if not (has_decimals or isinstance(getattr(user, "op", None), ast.Div)):
            return False
        if isinstance(user, ast.AugAssign):
            break  # from here on it is a float in any case
    return True


def _outlives_errors(block: ast.AST, at: Workplace) -> TypeGuard[ast.Try | ast.With]:
    if isinstance(block, ast.With):
        made = (getattr(item.context_expr, "func", block) for item in block.items)
        return "contextlib.suppress" in map(at.scopes.imported, made)
    return hasattr(block, "finalbody")


def _has_loop_around(at: Workplace, block: ast.stmt, addition: ast.stmt) -> bool:
    return any(
        isinstance(each, LOOPS) and is_within(each, block) for each in at.source.above(addition)
    )


def _not_in_place(at: Workplace, addition: ast.stmt) -> list[Edit]:
    """In place, a tensor could not take another shape or device, nor leave inference mode."""
    if not isinstance(addition, ast.AugAssign):
        return []
    source, name = at.source, ast.unparse(addition.target)
    sign = "+" if isinstance(addition.op, ast.Add) else "-"
    is_sum = isinstance(getattr(addition.value, "op", None), (ast.Add, ast.Sub))
    require(sign == "+" or not is_sum)
    line, column = source.end(addition.target)
    spelled = re.match(r"\s*[+-]=", source.lines[line - 1][column:])
    require(spelled)
    return [
        Edit(line, column, line, column + len(spelled[0] if spelled else ""), f" = {name} {sign}")
    ]


def _total_of(statement: ast.stmt) -> ast.Name | None:
    """The `n` of `n += ...` or of `n = ... n ... + ...`."""
    if isinstance(statement, ast.AugAssign) and isinstance(statement.op, (ast.Add, ast.Sub)):
        return statement.target if isinstance(statement.target, ast.Name) else None
    if not (isinstance(statement, ast.Assign) and isinstance(statement.value, ast.BinOp)):
        return None
    target, *others = statement.targets
    if others or not isinstance(target, ast.Name) or not isinstance(statement.value.op, ast.Add):
        return None
    names = (node.id for node in ast.walk(statement.value) if isinstance(node, ast.Name))
    return target if target.id in names else None


def _is_reset(at: Workplace, mention: ast.Name) -> bool:
    return not isinstance(mention.ctx, ast.Load) and not isinstance(
        at.parent(mention), ast.AugAssign
    )


def _reads(
    at: Workplace, addition: ast.stmt, mentions: list[ast.Name], uses: list[ast.Name], line: str
) -> list[Edit]:
    """One after the loop, and one in each branch inside it that uses the total."""
    source, scope = at.source, at.scopes.scope_of(addition)
    around = (each for each in source.above(addition) if isinstance(each, LOOPS))
    loops = [loop for loop in around if at.scopes.scope_of(loop) is scope]
    require(loops)
    inside = [mention for mention in mentions if is_within(mention, loops[0])]
    loop = next(o for o in reversed(loops) if inside == [m for m in mentions if is_within(m, o)])
    first_uses: dict[tuple[ast.If, bool], ast.stmt] = {}
    for use in (use for use in uses if use in inside):
        way = [use, *source.above(use)]
        way = way[: way.index(loop)]
        branches = (
            n for n in reversed(way) if isinstance(n, ast.If) and not is_within(addition, n)
        )
        branch = next(branches, None)
        part = way[way.index(branch) - 1] if branch else None
        if not (branch and isinstance(part, ast.stmt)):
            raise CannotRewrite  # each turn needs it, so nothing would be gained
        first_uses.setdefault((branch, part in branch.body), part)
    edits = [source.insert_before(statement, line) for statement in first_uses.values()]
    is_used_later = scope is source.tree or any(use not in inside for use in uses)
    return [*edits, source.insert_after(loop, line)] if is_used_later else edits
