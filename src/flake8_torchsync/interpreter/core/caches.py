"""Branches that change what their own test reads, and so rarely run again.

They fill a cache, or reset the counter of a throttle.
"""

from collections.abc import Container

from flake8_torchsync.interpreter.core.frame import Frame
from flake8_torchsync.model.bindings import Changes
from flake8_torchsync.model.regions import Rarity, Region
from flake8_torchsync.model.symbols import Run
from flake8_torchsync.model.values import Kind, Mark, Value
from flake8_torchsync.syntax import nodes
from flake8_torchsync.syntax.nodes import Expression

Names = tuple[str, ...]

_MAX_NAMES = 64
_THRESHOLDS = ("==", ">", ">=")


def tested_by(
    test: Expression, attributes: list[str], in_loop: bool, lasting: Container[str]
) -> tuple[Names, Names]:
    """What the true and the false branch may be filling, given the attributes that `test` read."""
    names, present = list(attributes), isinstance(test, nodes.Attribute)
    if isinstance(test, nodes.Unary) and isinstance(test.operand, nodes.Name):
        names += [f"{test.operand.value}[]", f"{test.operand.value}="]
    elif isinstance(test, nodes.Comparison):
        operator, right = test.operators[0], test.others[0]
        present = operator in ("is not", "in")
        container = right if operator in ("in", "not in") else measured_by(test.left)
        if isinstance(container, nodes.Name):
            names.append(f"{container.value}[]")
        if operator in ("is", "is not") and isinstance(test.left, nodes.Name):
            names.append(f"{test.left.value}=")
        if in_loop and operator in _THRESHOLDS:
            terms = (*_terms(test.left), *_terms(right))
            sides = [measured_by(term) or term for term in terms]
            names += [side.value for side in sides if isinstance(side, nodes.Name)]
    # A variable that is set anew on each call is no cache.
    names = [name for name in names if not name.endswith("=") or name[:-1] in lasting]
    if isinstance(test, nodes.Comparison) and test.operators[0] in ("<", "<="):
        return tuple(names), tuple(
            attributes
        )  # a cache that is too small, or a counter that is due
    return ((), tuple(names)) if present else (tuple(names), ())


def _terms(node: Expression) -> tuple[Expression, ...]:
    """Those of `step - last` or `last + interval`."""
    if isinstance(node, nodes.Binary) and node.operator in ("+", "-"):
        return node.left, node.right
    return (node,)


def measured_by(node: Expression) -> Expression | None:
    """The `x` of `len(x)`."""
    if isinstance(node, nodes.Call) and nodes.dotted(node.func) == "len":
        return node.args[0].value if node.args else None
    return None


def note_store(frame: Frame, target: Expression) -> None:
    for part in target.elements if isinstance(target, nodes.Tuple) else [target]:
        owner = part.value if isinstance(part, nodes.Subscript) else part
        if isinstance(owner, nodes.Attribute):
            note_attribute(frame, owner.attr)
        elif isinstance(owner, nodes.Name):
            _note(frame.region, f"{owner.value}[]" if owner is not part else f"{owner.value}=")


def may_count(value: Value) -> bool:
    return value.kind is Kind.NUMBER or (value.kind is Kind.UNKNOWN and not value.may_be_tensor)


def sets_back(node: Expression, value: Value) -> bool:
    """`0`, `[]`, `step` or `step + interval`."""
    adds = (
        isinstance(node, nodes.Binary)
        and node.operator == "+"
        and not (isinstance(node.right, nodes.Number) and node.right.value == 1)
    )
    starts = adds or value.const == 0 or bool(value.marks & Mark.COUNTER)
    return value.items == () or (starts and may_count(value))


def note_reset(region: Region, target: Expression) -> None:
    """A counter or a window is set back, or a threshold is moved on."""
    if isinstance(target, nodes.Name):
        _note(region, target.value)
    elif isinstance(target, nodes.Attribute):
        _note(region, target.attr)


def filled_entries(region: Region, changes: Changes) -> Changes:
    """What a branch put into the mapping that it tested. Other paths find that there already."""
    return {
        key: value
        for key, value in changes.items()
        if isinstance(key, tuple) and f"{key[0]}[]" in region.tested
    }


def _note(region: Region, name: str) -> None:
    while region.parent:
        if name in region.tested:
            region.rarity = max(region.rarity, Rarity.RARE)
        region = region.parent


def note_call(frame: Frame, callee: Run) -> None:
    """What a function reads or sets, it does for the test or the branch that calls it."""
    if callee is frame.run:
        return
    frame.attributes_tested += callee.reads
    for name in callee.sets:
        note_attribute(frame, name)


def note_attribute(frame: Frame, name: str) -> None:
    if len(frame.run.sets) < _MAX_NAMES:
        frame.run.sets.add(name)
    _note(frame.region, name)
