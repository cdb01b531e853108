"""What a branch on a tensor is for."""

from collections.abc import Sequence

from flake8_torchsync.interpreter.core.uses.spots import (
    OTHER,
    Found,
    Spot,
    called,
    is_logging,
    target_of,
)
from flake8_torchsync.knowledge import facts, guesses
from flake8_torchsync.model.events import Use
from flake8_torchsync.syntax import nodes
from flake8_torchsync.syntax.nodes import Expression, Node

_FUNCTIONS = ("F.", "torch.")  # what is called on these is no method


def use_of_test(spot: Spot) -> Found:
    path = spot.path
    found = _by_branch(path)
    state = _state_in(path[-1]) if found[0] in (Use.OTHER, Use.SELECT, Use.SHORTCUT) else None
    return (Use.STATE, state) if state else found


def _by_branch(path: list[Node]) -> Found:
    statement = path[0]
    choice = next((node for node in reversed(path[:-1]) if isinstance(node, nodes.IfExp)), None)
    if choice:
        return (Use.SELECT, None) if _same_shape(choice.body, choice.orelse) else OTHER
    if isinstance(statement, nodes.Assert):
        return Use.CHECK, None
    if isinstance(statement, nodes.While):
        return Use.STOP, None
    if not isinstance(statement, nodes.If):
        return OTHER
    last = statement.body[-1]
    exits = isinstance(last, nodes.Expr) and called(last.value) in guesses.EXITS | {"_assert"}
    if exits or isinstance(last, nodes.Raise):
        return Use.CHECK, None
    if isinstance(last, nodes.Break):
        return Use.STOP, None
    if _is_clamp(statement):
        return Use.CLAMP, statement.test
    work = [s for s in statement.body if not (isinstance(s, nodes.Expr) and is_logging(s.value))]
    if not (work or statement.orelse):
        return Use.LOGGED, None
    if not statement.orelse and all(_fills_mask_in(statement.test, each) for each in work):
        return Use.SKIP, None
    steps = [*_without_settings(statement.body), *statement.orelse]
    if all(map(_keeps_shape, steps)) or _scales_by_tested(statement):
        return Use.SELECT, None
    return (Use.SHORTCUT, None) if _is_shortcut(path[-1], work, statement.orelse) else OTHER


def _scales_by_tested(branch: nodes.If) -> bool:
    """`if excess > 1: scale = excess * base`."""
    test, (first, *rest) = branch.test, (*branch.body, *branch.orelse)
    if rest or not (isinstance(test, nodes.Comparison) and isinstance(first, nodes.Assign)):
        return False
    terms = nodes.children(first.value) if isinstance(first.value, nodes.Binary) else []
    return all(map(nodes.dotted, terms)) and any(nodes.alike(test.left, term) for term in terms)


def _is_shortcut(test: Node, body: Sequence[Node], orelse: Sequence[Node]) -> bool:
    """It only works out values, under `mask.any()`, `count == 0` or `not mask.sum()`."""
    if any(nodes.last_name(part) in guesses.ALARMS for part in nodes.walk(test)):
        return False
    if isinstance(test, nodes.Comparison):
        asks_if_any = isinstance(test.others[0], nodes.Number) and test.others[0].value == 0
    else:
        asks_if_any = not (orelse or {"all", "any", "sum"}.isdisjoint(called(test).split("_")))
    return asks_if_any and all(map(_only_computes, (*body, *orelse)))


def _only_computes(statement: Node) -> bool:
    if isinstance(statement, nodes.Return):
        return nodes.dotted(statement.value) != "None" and statement.value is not None
    if isinstance(statement, nodes.If):
        return all(map(_only_computes, (*statement.body, *statement.orelse)))
    target = target_of(statement)
    is_entry = isinstance(target, nodes.Subscript) and type(target.parts[0]) in (
        nodes.String,
        nodes.Interpolated,
    )
    return target is not None and not is_entry


def _without_settings(body: Sequence[Node]) -> Sequence[Node]:
    """A last statement, without the one before that only names a bound for it."""
    first, last = body[0], body[-1]
    clamps = isinstance(last, nodes.Assign) and called(last.value) in ("clamp", "nan_to_num")
    return (
        [last] if clamps and len(body) == 2 and isinstance(target_of(first), nodes.Name) else body
    )


def _state_in(test: Node) -> Expression | None:
    """The `self.flag` of `self.flag`, `self.flag.item()` or `self.flag == 0`."""
    if isinstance(test, nodes.Comparison) and isinstance(test.others[0], nodes.Number):
        test = test.left
    if isinstance(test, nodes.Call) and called(test) == "item":
        test = nodes.children(test.func)[0]
    is_own = isinstance(test, nodes.Attribute) and nodes.dotted(test.value) == "self"
    return test if is_own and isinstance(test, nodes.Attribute) else None


def _fills_mask_in(test: Node, statement: Node) -> bool:
    """`t[mask] = 0`, under a test such as `mask.any()` or `mask.sum() > 0`."""
    target = target_of(statement)
    if isinstance(test, nodes.Comparison) and test.operators in ((">",), ("!=",)):
        bound = test.others[0]
        test = test.left if isinstance(bound, nodes.Number) and bound.value == 0 else test
    counts = False
    while isinstance(test, nodes.Call) and called(test) in ("any", "item", "sum"):
        counts = True
        test = test.args[0].value if test.args else (nodes.children(test.func) or [test.func])[0]
    return counts and isinstance(target, nodes.Subscript) and nodes.alike(target.parts[0], test)


def _is_clamp(branch: nodes.If) -> bool:
    """`if t > limit: t = limit`."""
    test, (first, *rest) = branch.test, (*branch.body, *branch.orelse)
    return (
        not rest
        and isinstance(test, nodes.Comparison)
        and test.operators in (("<",), ("<=",), (">",), (">=",))
        and isinstance(first, nodes.Assign)
        and nodes.alike(first.targets[0], test.left)
        and nodes.alike(_unwrapped(first.value), test.others[0])
    )


def _unwrapped(value: Expression) -> Expression:
    """The `limit` of `torch.tensor(limit)`."""
    if isinstance(value, nodes.Call) and value.args and called(value) in facts.FROM_DATA:
        return value.args[0].value
    return value


def _keeps_shape(statement: Node) -> bool:
    if isinstance(statement, nodes.If):  # as an `elif` is
        return all(map(_keeps_shape, (*statement.body, *statement.orelse)))
    if isinstance(statement, nodes.AugAssign):
        return statement.operator != "@" and not isinstance(statement.value, nodes.List)
    return isinstance(statement, nodes.Assign) and _same_shape(
        statement.targets[0], statement.value
    )


def _same_shape(first: Node, second: Node) -> bool:
    """Both are elementwise work on one and the same tensor, or on none."""
    bases = [_base(first), _base(second)]
    tensors = [base for base in bases if not isinstance(base, nodes.Number)]
    if not all(nodes.dotted(base) not in ("", "None") for base in tensors):
        return False
    return len(tensors) < 2 or nodes.alike(*tensors)


def _base(node: Node) -> Node:
    while True:
        if isinstance(node, nodes.Binary) and node.operator != "@":
            node = node.right if isinstance(node.left, nodes.Number) else node.left
        elif (
            isinstance(node, nodes.Call)
            and nodes.dotted(node.func) in ("max", "min")
            and node.args[1:]
        ):
            node = node.args[isinstance(node.args[0].value, nodes.Number)].value
        elif isinstance(node, nodes.Unary):
            node = node.operand
        elif isinstance(node, nodes.Call) and called(node) in facts.ELEMENTWISE:
            func = node.func
            if isinstance(func, nodes.Attribute) and not nodes.dotted(func).startswith(_FUNCTIONS):
                node = func.value
            else:
                node = node.args[0].value if node.args else func
        else:
            return node
