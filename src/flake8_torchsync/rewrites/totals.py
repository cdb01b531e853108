"""A running total of `.item()` that stays on the GPU until it is used."""

import ast
import re

from flake8_torchsync.findings import Edit
from flake8_torchsync.rewrites.source import (
    LOOPS,
    CannotRewrite,
    Rewrite,
    is_within,
    method_call,
    number_in,
    plain_arguments,
    require,
)
from flake8_torchsync.rewrites.workplace import Workplace

_ARITHMETIC = (ast.Add, ast.Sub, ast.Mult, ast.Div)


def keep_on_gpu(at: Workplace, read: ast.expr, counts: bool) -> Rewrite:
    """`counts`: inference takes the tensor to hold integers."""
    source, scopes = at.source, at.scopes
    tensor = method_call(read, "item")
    if tensor is None:
        require(at.calls(read, "float"))
        (tensor,) = plain_arguments(read, 1)
    tensor = method_call(tensor, "cpu") or tensor
    tensor = method_call(tensor, "detach") or tensor
    addition = source.statement(read)
    total = _total_of(addition)
    way = [each for each in source.above(read) if isinstance(each, ast.expr)]
    require(all(isinstance(each, ast.BinOp) and isinstance(each.op, _ARITHMETIC) for each in way))
    variable = scopes.variable(total.id, total) if total else None
    if total is None or variable is None or not scopes.bindings(variable):
        raise CannotRewrite
    mentions = scopes.mentions(variable)
    require(all(scopes.scope_of(mention) is variable[0] for mention in mentions))
    starts = [number_in(scopes.value_of(b) or b) for b in scopes.bindings(variable)]
    require(any(start is not None for start in starts))

    adding = {
        s for m in mentions if (t := _total_of(s := source.statement(m))) and t.id == total.id
    }
    uses = [m for m in mentions if source.statement(m) not in adding and not _is_reset(at, m)]
    for outer in source.above(addition):
        # An exception would skip the read after the loop.
        if isinstance(outer, ast.Try) and outer.handlers and _has_loop_around(at, outer, addition):
            require(all(any(is_within(use, part) for part in outer.body) for use in uses))

    name, kept = total.id, source.operand(tensor)
    if not (counts and method_call(read, "item")):
        # Python adds in doubles, and a sum of half floats would soon stop growing.
        has_doubles = not any(re.search(r"\bmps\b|\.accelerator", line) for line in source.lines)
        kept += ".detach().double()" if has_doubles else ".detach().float()"
        number = f"{scopes.spell('builtins.float', read)}({name})"
    elif (
        adding == {addition}
        and getattr(addition, "value", None) is read
        and float not in map(type, starts)
    ):
        number = f"{scopes.spell('builtins.int', read)}({name})"
    else:
        number = f"{name}.item() if {scopes.spell('torch', read)}.is_tensor({name}) else {name}"
    reads = _reads(at, addition, mentions, uses, f"{name} = {number}")
    return Rewrite([*_not_in_place(at, addition), source.replace(read, kept), *reads])


def _has_loop_around(at: Workplace, block: ast.Try, addition: ast.stmt) -> bool:
    return any(
        isinstance(each, LOOPS) and is_within(each, block) for each in at.source.above(addition)
    )


def _not_in_place(at: Workplace, addition: ast.stmt) -> list[Edit]:
    """In place, a tensor could not broadcast, nor leave inference mode."""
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
        if not (branch and isinstance(part, ast.stmt)) or source.is_elif(part):
            raise CannotRewrite  # each turn needs it, so nothing would be gained
        first_uses.setdefault((branch, part in branch.body), part)
    edits = [source.insert_before(statement, line) for statement in first_uses.values()]
    is_used_later = scope is source.tree or any(use not in inside for use in uses)
    return [*edits, source.insert_after(loop, line)] if is_used_later else edits
