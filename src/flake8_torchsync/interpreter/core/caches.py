"""Branches that change what their own test reads, and so rarely run again.

They fill a cache, or reset the counter of a throttle.
"""

import libcst as cst

from flake8_torchsync.model.bindings import Changes
from flake8_torchsync.model.regions import Pace, Region
from flake8_torchsync.model.values import Kind, Mark, Value

Names = tuple[str, ...]
_ONE = cst.Integer("1")
_THRESHOLDS = (cst.Equal, cst.GreaterThan, cst.GreaterThanEqual)


def tested_by(
    test: cst.BaseExpression, attributes: list[str], in_loop: bool
) -> tuple[Names, Names]:
    """What the true and the false branch may be filling, given the attributes that `test` read."""
    names, present = list(attributes), isinstance(test, cst.Attribute)
    if isinstance(test, cst.UnaryOperation) and isinstance(test.expression, cst.Name):
        names.append(f"{test.expression.value}[]")
    elif isinstance(test, cst.Comparison):
        operator, right = test.comparisons[0].operator, test.comparisons[0].comparator
        present = isinstance(operator, (cst.IsNot, cst.In))
        container = right if isinstance(operator, (cst.In, cst.NotIn)) else measured_by(test.left)
        if isinstance(container, cst.Name):
            names.append(f"{container.value}[]")
        if in_loop and isinstance(operator, _THRESHOLDS):
            sides = [measured_by(side) or side for side in (test.left, right)]
            names += [side.value for side in sides if isinstance(side, cst.Name)]
    return ((), tuple(names)) if present else (tuple(names), ())


def measured_by(node: cst.BaseExpression) -> cst.BaseExpression | None:
    """The `x` of `len(x)`."""
    if isinstance(node, cst.Call) and isinstance(node.func, cst.Name) and node.func.value == "len":
        return node.args[0].value if node.args else None
    return None


def note_store(region: Region, target: cst.BaseExpression) -> None:
    if isinstance(target, cst.Tuple) and target.elements:
        target = target.elements[0].value
    owner = target.value if isinstance(target, cst.Subscript) else target
    if isinstance(owner, cst.Attribute):
        name = owner.attr.value
    elif isinstance(owner, cst.Name) and owner is not target:
        name = f"{owner.value}[]"
    else:
        return
    _note(region, name)


def may_count(value: Value) -> bool:
    return value.kind is Kind.NUMBER or (value.kind is Kind.UNKNOWN and not value.may_be_tensor)


def sets_back(node: cst.BaseExpression, value: Value) -> bool:
    """`0`, `[]`, `step` or `step + interval`."""
    adds = (
        isinstance(node, cst.BinaryOperation)
        and isinstance(node.operator, cst.Add)
        and not node.right.deep_equals(_ONE)
    )
    starts = adds or value.const == 0 or bool(value.marks & Mark.COUNTER)
    return value.items == () or (starts and may_count(value))


def note_reset(region: Region, target: cst.BaseExpression) -> None:
    """A counter or a window is set back, or a threshold is moved on."""
    if isinstance(target, cst.Name):
        _note(region, target.value)
    elif isinstance(target, cst.Attribute):
        _note(region, target.attr.value)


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
            region.pace = max(region.pace, Pace.RARE)
        region = region.parent


def is_lazy_set_up(node: cst.If) -> bool:
    """`if self.table is None: self.build()`, where the store happens in the method."""
    test, first = node.test, node.body.body[0]
    if isinstance(test, cst.Comparison) and isinstance(test.comparisons[0].operator, cst.Is):
        missing = test.left
    elif isinstance(test, cst.UnaryOperation) and isinstance(test.operator, cst.Not):
        missing = test.expression
    else:
        return False
    call = first.body[0] if isinstance(first, cst.SimpleStatementLine) else first
    return (
        len(node.body.body) == 1
        and node.orelse is None
        and isinstance(missing, cst.Attribute)
        and missing.attr.value != "training"
        and isinstance(call, cst.Expr)
        and isinstance(call.value, cst.Call)
        and isinstance(call.value.func, cst.Attribute)
        and call.value.func.value.deep_equals(missing.value)
    )
