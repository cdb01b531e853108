"""What a selection by a mask is for."""

from flake8_torchsync.interpreter.core.uses.spots import (
    MAX_HOPS,
    OTHER,
    Found,
    Spot,
    called,
    later_uses,
    target_of,
)
from flake8_torchsync.knowledge import facts, guesses
from flake8_torchsync.model.events import Use
from flake8_torchsync.syntax import nodes
from flake8_torchsync.syntax.nodes import Node


def use_of_selection(spot: Spot) -> Found:
    if not _needs_no_shape(spot, MAX_HOPS, isinstance(spot.path[-1], nodes.Subscript)):
        return OTHER
    target = target_of(spot.path[0])
    if isinstance(target, nodes.Subscript) and _shares_mask(spot.path, target):
        return Use.MASKED, target.value
    return Use.MASKED, None


def _needs_no_shape(spot: Spot, hops: int, are_values: bool) -> bool:
    """Whether a selection, or the indices for one, only feeds a reduction or an assignment."""
    target = target_of(spot.path[0])
    if target in spot.path:
        is_index = (
            are_values and hops < MAX_HOPS and target is not spot.path[-1]
        )  # a filler among them would be stored to
        return not (is_index or _packs(spot.path[0], spot.path[-1]))
    for outer, inner in zip(spot.path[-2:0:-1], spot.path[::-1], strict=False):
        name = outer.attr if isinstance(outer, nodes.Attribute) else called(outer)
        if isinstance(outer, nodes.Call) and inner is outer.func:
            continue  # judged at its attribute
        if isinstance(outer, nodes.Call) and name.endswith(guesses.LOSS_ENDINGS):
            # Its other argument must be selected too, and not be packed already.
            return len({type(arg.value) for arg in outer.args[:2] if not arg.keyword}) < 2
        if name in facts.REDUCTIONS:
            return True
        passes = (nodes.Arg, nodes.Binary, nodes.Unary, nodes.Comparison, nodes.Subscript)
        if name not in facts.ELEMENTWISE and not isinstance(outer, passes):
            return False
    if isinstance(target, nodes.Subscript):
        return _shares_mask(spot.path, target)
    later = list(later_uses(spot)) if hops else []
    return bool(later) and all(_needs_no_shape(each, hops - 1, are_values) for each in later)


def _shares_mask(path: list[Node], target: nodes.Subscript) -> bool:
    """`a[mask] = b[mask] + 1`."""
    masks = (part for node in path if isinstance(node, nodes.Subscript) for part in node.parts)
    return any(nodes.alike(mine, theirs) for mine in masks for theirs in target.parts)


def _packs(assignment: Node, store: Node) -> bool:
    """`a[mask] = work(b[mask])`, which selects in order to spare that work."""
    masks = store.parts if isinstance(store, nodes.Subscript) else ()
    calls = (n for n in nodes.walk(assignment) if isinstance(n, nodes.Call))
    work = (call for call in calls if called(call) not in facts.ELEMENTWISE)
    given = (arg.value for call in work for arg in call.args)
    parts = (part for value in given if isinstance(value, nodes.Subscript) for part in value.parts)
    return any(nodes.alike(part, mask) for part in parts for mask in masks)
