"""Copies under a mask, which wait for the GPU to count it."""

import ast

from flake8_torchsync.cures.operands import is_always_tensor
from flake8_torchsync.cures.source import CannotRewrite, Rewrite, require
from flake8_torchsync.cures.workplace import Workplace


def copy_at_full_shape(at: Workplace, node: ast.expr) -> Rewrite:
    """`a[m] = b[m]` to `a.copy_(torch.where(m, b, a))`, which every alias of `a` sees too."""
    match at.source.statement(node):
        case ast.Assign(
            [ast.Subscript(ast.Name() as target, ast.Name() as mask)],
            ast.Subscript(ast.Name() as origin, ast.Name() as other),
        ) as copy if mask.id == other.id:
            # A mask of fewer dimensions would line up with the first ones, and in `where` the last.
            require(not _compared_for(at, mask, copy).isdisjoint({target.id, origin.id}))
            require(is_always_tensor(at, target) and is_always_tensor(at, origin))
            where = f"{at.scopes.spell('torch', copy)}.where({mask.id}, {origin.id}, {target.id})"
            return Rewrite([at.source.replace(copy, f"{target.id}.copy_({where})")])
    raise CannotRewrite


def _compared_for(at: Workplace, mask: ast.Name, use: ast.stmt) -> set[str]:
    """The variables that the mask is a comparison of, and that are the same at its use."""
    block, assigned = at.source.block_of(use), set[str]()
    for statement in reversed(block[: block.index(use)]):
        match statement:
            case ast.Assign([ast.Name(name)], ast.Compare(left, _, [right])) if name == mask.id:
                compared = {each.id for each in (left, right) if isinstance(each, ast.Name)}
                return set() if name in assigned else compared - assigned - {name}
        names = (each for each in ast.walk(statement) if isinstance(each, ast.Name))
        assigned.update(each.id for each in names if not isinstance(each.ctx, ast.Load))
    return set()
