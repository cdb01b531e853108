"""What can be proven of a tensor, and what a factory's arguments prove."""

import ast
from collections.abc import Iterable
from typing import NamedTuple

from flake8_torchsync.cures.scopes import Scopes
from flake8_torchsync.cures.source import number_in
from flake8_torchsync.knowledge import facts

# Each dimension's size, if it is written out. None if not even their number is known.
Sizes = list[int | float | None] | None
SOME_FLOAT = "float"  # as a dtype: torch's default, which the program may change


class ProvenTensor(NamedTuple):
    """A tensor for sure. None or False in a field means that this much is not proven."""

    dtype: str | None = None
    rank: int | None = None
    is_filled: bool = False  # no dimension is empty
    is_constant: bool = False  # it needs no gradient


def meet(tensors: Iterable[ProvenTensor | None]) -> ProvenTensor | None:
    """What holds for all of them."""
    found = list(tensors)
    proven = [tensor for tensor in found if tensor]
    if not proven or len(proven) < len(found):
        return None
    dtypes, ranks, filled, constant = (set(field) for field in zip(*proven, strict=True))
    first = proven[0]
    return ProvenTensor(
        first.dtype if len(dtypes) == 1 else None,
        first.rank if len(ranks) == 1 else None,
        all(filled),
        all(constant),
    )


def made_by(
    scopes: Scopes, factory: str, args: list[ast.expr], options: dict[str | None, ast.expr]
) -> ProvenTensor:
    sizes, dtype = _sizes_and_dtype(factory, args) if args else (None, None)
    if factory in facts.FLOAT_FACTORIES:
        dtype = SOME_FLOAT
    if "dtype" in options:
        dtype = facts.DTYPES.get(scopes.imported(options["dtype"]).removeprefix("torch."))
    is_constant = "requires_grad" not in options and factory not in ("as_tensor", "asarray")
    return ProvenTensor(
        dtype, len(sizes) if sizes else None, bool(sizes and all(sizes)), is_constant
    )


def _sizes_and_dtype(factory: str, args: list[ast.expr]) -> tuple[Sizes, str | None]:
    if factory == "arange" and len(args) < 3:
        bounds = [number for number in map(number_in, args) if type(number) is int]
        is_known = len(bounds) == len(args)
        return ([len(range(*bounds)[:1])], "int64") if is_known else ([None], None)
    if factory == "tensor" and (numbers := _listed(args[0])) is not None and None not in numbers:
        kinds = set(map(type, numbers))
        return [len(numbers)], "bool" if kinds == {bool} else "int64" if kinds == {int} else None
    if factory == "randint":
        return _listed(args[-1]), "int64"
    if factory == "full":
        return _listed(args[0]), None
    if factory not in facts.SIZED_BY_ARGUMENTS:
        return None, None
    # A lone argument that is no number may be a whole shape.
    is_spread = len(args) > 1 or number_in(args[0]) is not None
    return list(map(number_in, args)) if is_spread else _listed(args[0]), None


def _listed(node: ast.expr) -> Sizes:
    if not isinstance(node, (ast.List, ast.Tuple)):
        return None
    is_unpacked = any(isinstance(element, ast.Starred) for element in node.elts)
    return None if is_unpacked else list(map(number_in, node.elts))
