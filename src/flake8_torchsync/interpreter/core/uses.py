"""What a waited-for value is for, as far as its statement and the next few show."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from flake8_torchsync.knowledge import facts, guesses
from flake8_torchsync.model.events import Cause, Use
from flake8_torchsync.syntax import nodes
from flake8_torchsync.syntax.nodes import Expression, Node

Found = tuple[Use, Expression | None]
_OTHER: Found = Use.OTHER, None
_FUNCTIONS = ("F.", "torch.")  # what is called on these is no method
_MAX_FOLLOWING = 24  # statements
_MAX_HOPS = 3  # from one variable to the next


class _Spot(NamedTuple):
    path: list[Node]  # from a statement down to a node
    following: Sequence[Node]

    @property
    def variable(self) -> str | None:
        """The name that the statement assigns its whole value to."""
        statement = self.path[0]
        targets = statement.targets if isinstance(statement, nodes.Assign) else ()
        return (
            targets[0].value if len(targets) == 1 and isinstance(targets[0], nodes.Name) else None
        )


def use_of(
    node: Node,
    subject: Expression,
    cause: Cause,
    statement: Node | None,
    block: Sequence[Node],
    loop_variables: Mapping[str, Expression | None],
) -> Found:
    reads_one = cause in (Cause.READ, Cause.NUMBER, Cause.CONDITION, Cause.FORMAT)
    if reads_one and _called(node) not in ("cpu", "to"):
        whole = _taken_apart(subject, loop_variables)
        if whole:
            return Use.ELEMENT, whole
    if statement is None or cause not in (Cause.READ, Cause.CONDITION, Cause.SHAPE):
        return _OTHER
    path = next(_paths(statement, node), None)
    if path is None:
        return _OTHER
    start = block.index(statement) + 1 if len(block) < 1000 else len(block)
    spot = _Spot(path, block[start : start + _MAX_FOLLOWING])
    if cause is Cause.SHAPE:
        return (Use.MASKED, None) if _needs_no_shape(spot, _MAX_HOPS) else _OTHER
    return (
        _of_test(path)
        if cause is Cause.CONDITION
        else _of_read(spot, _MAX_HOPS, _is_download(path))
    )


def _paths(top: Node, wanted: Node | str) -> Iterator[list[Node]]:
    """The ways down to a node, or to each mention of a name, from the nearest statement."""
    stack = [[top]]
    while stack:
        path = stack.pop()
        node = path[-1]
        if node is wanted or (type(node) is nodes.Name and node.value == wanted):
            yield path
        for child in reversed(nodes.children(node)):
            if not isinstance(child, nodes.Statement):
                stack.append([*path, child])
            elif isinstance(wanted, str):
                stack.append([child])


def _later(spot: _Spot) -> Iterator[_Spot]:
    """Where the statement's variable is used, until it is assigned again."""
    name = spot.variable
    if name is None:
        return
    for index, statement in enumerate(spot.following):
        rest = spot.following[index + 1 :]
        for path in _paths(statement, name):
            if _Spot(path, rest).variable != name or path[1] is not path[-1]:
                yield _Spot(path, rest)
        if _Spot([statement], ()).variable == name:
            return


def _called(node: Node) -> str:
    """The last part of what a call calls."""
    if not isinstance(node, nodes.Call):
        return ""
    return node.func.attr if isinstance(node.func, nodes.Attribute) else nodes.dotted(node.func)


def _taken_apart(
    subject: Node, loop_variables: Mapping[str, Expression | None]
) -> Expression | None:
    """The `t` of `t[i]`, or of `for x in t`."""
    if isinstance(subject, nodes.Comparison):
        subject = subject.left
    if isinstance(subject, nodes.Name):
        return loop_variables.get(subject.value)
    if not (isinstance(subject, nodes.Subscript) and nodes.dotted(subject.value)):
        return None
    names = [n.value for part in subject.parts for n in nodes.walk(part) if type(n) is nodes.Name]
    if nodes.dotted(subject.value).partition(".")[0] in loop_variables:
        return loop_variables.get(nodes.dotted(subject.value))
    return subject.value if any(name in loop_variables for name in names) else None


def _is_host_code(call: nodes.Call) -> bool:
    """Anything but a log line, or arithmetic that could as well be done on the GPU."""
    words = {nodes.dotted(call.func).partition(".")[0], *_called(call).lower().split("_")}
    return words.isdisjoint(guesses.ARITHMETIC_NAMES | guesses.LOGGING_WORDS)


def _is_download(path: list[Node]) -> bool:
    """A whole tensor is moved, and not in order to read one number."""
    reads_number = any(isinstance(n, nodes.Attribute) and n.attr == "item" for n in path)
    return _called(path[-1]) in ("cpu", "numpy", "to") and not reads_number


def _is_only_converted(path: list[Node]) -> bool:
    """Nothing on the way down to a read would raise, or give another value, for a tensor."""
    return all(
        _called(node) in facts.SAME_VALUE or (node is path[-1] and _called(node) == "int")
        if isinstance(node, nodes.Call)
        else isinstance(node, (nodes.Arg, nodes.Attribute, nodes.Binary, nodes.Name, nodes.Unary))
        for node in path
    )


def _of_read(spot: _Spot, hops: int, is_download: bool) -> Found:
    statement = spot.path[0]
    for outer, inner in zip(spot.path[-2::-1], spot.path[::-1], strict=False):
        if isinstance(outer, nodes.Interpolated):
            return Use.LOGGED, None
        if isinstance(outer, nodes.Slice):
            return Use.SIZE, None
        if isinstance(outer, nodes.Call) and inner is not outer.func:
            name = _called(outer)
            owner = outer.func.value if isinstance(outer.func, nodes.Attribute) else None
            if name == "step" and owner and not isinstance(statement, nodes.Expr):
                return Use.NEEDED, None
            if name in ("append", "extend"):
                is_plain = _is_only_converted(spot.path[spot.path.index(outer) + 1 :])
                return (Use.COLLECTED, owner) if is_plain else _OTHER
            if is_download and _is_host_code(outer):
                return Use.NEEDED, None
            if not guesses.LOGGING_WORDS.isdisjoint(name.lower().split("_")):
                return Use.LOGGED, None
            if name in facts.SIZED_BY_ARGUMENTS or name in ("arange", "full", "range", "split"):
                return Use.SIZE, None
    is_plain = _is_only_converted(spot.path[1:])
    if is_plain and isinstance(statement, nodes.AugAssign) and statement.operator in "+-":
        return Use.COLLECTED if "tolist" in map(_called, spot.path) else Use.TOTAL, statement.target
    if is_plain and isinstance(statement, nodes.Assign) and type(statement.value) is nodes.Binary:
        terms = (node for node in nodes.walk(statement.value) if node not in spot.path)
        target = statement.targets[0]
        if statement.value.operator == "+" and any(nodes.alike(term, target) for term in terms):
            return Use.TOTAL, target
    if isinstance(statement, (nodes.If, nodes.While, nodes.Assert)):
        return _of_test(spot.path)
    found = [_of_read(later, hops - 1, is_download) for later in _later(spot)] if hops else []
    # Of several uses, the one that is hardest to do without decides.
    is_known = all(use is not Use.OTHER for use, _ in found)
    for use in (Use.NEEDED, Use.SIZE, Use.STOP, Use.CHECK, Use.TOTAL, Use.COLLECTED, Use.LOGGED):
        for each in found:
            if each[0] is use and (is_known or use in (Use.NEEDED, Use.SIZE)):
                return each if is_plain or use not in (Use.TOTAL, Use.COLLECTED) else _OTHER
    return _OTHER


def _of_test(path: list[Node]) -> Found:
    statement = path[0]
    choice = next((node for node in reversed(path[:-1]) if isinstance(node, nodes.IfExp)), None)
    if choice:
        return (Use.SELECT, None) if _same_shape(choice.body, choice.orelse) else _OTHER
    if isinstance(statement, nodes.Assert):
        return Use.CHECK, None
    if isinstance(statement, nodes.While):
        return Use.STOP, None
    if not isinstance(statement, nodes.If):
        return _OTHER
    last = statement.body[-1]
    if isinstance(last, nodes.Raise):
        return Use.CHECK, None
    if isinstance(last, nodes.Break):
        return Use.STOP, None
    if _is_clamp(statement):
        return Use.CLAMP, statement.test
    if isinstance(last, nodes.Expr) and not guesses.LOGGING_WORDS.isdisjoint(
        _called(last.value).split("_")
    ):
        return Use.LOGGED, None
    if _only_works_on_mask(statement):
        return Use.SKIP, None
    if all(map(_keeps_shape, (*statement.body, *statement.orelse))):
        return Use.SELECT, None
    return _OTHER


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
    if isinstance(value, nodes.Call) and value.args and _called(value) in facts.FROM_DATA:
        return value.args[0].value
    return value


def _only_works_on_mask(branch: nodes.If) -> bool:
    """`if mask.any(): t[mask] = 0`."""
    test = branch.test
    if branch.orelse or _called(test) != "any" or not isinstance(test, nodes.Call):
        return False
    mask = test.args[0].value if test.args else nodes.children(test.func)[0]
    return all(
        isinstance(target := _target(statement), nodes.Subscript)
        and nodes.alike(target.parts[0], mask)
        for statement in branch.body
    )


def _target(statement: Node) -> Node | None:
    if isinstance(statement, nodes.AugAssign):
        return statement.target
    return statement.targets[0] if isinstance(statement, nodes.Assign) else None


def _keeps_shape(statement: Node) -> bool:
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
        elif isinstance(node, nodes.Unary):
            node = node.operand
        elif isinstance(node, nodes.Call) and _called(node) in facts.ELEMENTWISE:
            func = node.func
            if isinstance(func, nodes.Attribute) and not nodes.dotted(func).startswith(_FUNCTIONS):
                node = func.value
            else:
                node = node.args[0].value if node.args else func
        else:
            return node


def _needs_no_shape(spot: _Spot, hops: int) -> bool:
    """Whether a selection, or the indices for one, only feeds a reduction or an assignment."""
    target = _target(spot.path[0])
    if target in spot.path:
        return True
    for outer, inner in zip(spot.path[-2:0:-1], spot.path[::-1], strict=False):
        name = outer.attr if isinstance(outer, nodes.Attribute) else _called(outer)
        if isinstance(outer, nodes.Call) and inner is outer.func:
            continue  # judged at its attribute
        if name in facts.REDUCTIONS or name.endswith(guesses.LOSS_ENDINGS):
            return True
        passes = (nodes.Arg, nodes.Binary, nodes.Unary, nodes.Comparison, nodes.Subscript)
        if name not in facts.ELEMENTWISE and not isinstance(outer, passes):
            return False
    if isinstance(target, nodes.Subscript):
        # `a[mask] = b[mask] + 1`
        masks = [
            part for node in spot.path if isinstance(node, nodes.Subscript) for part in node.parts
        ]
        return any(nodes.alike(mine, theirs) for mine in masks for theirs in target.parts)
    later = list(_later(spot)) if hops else []
    return bool(later) and all(_needs_no_shape(each, hops - 1) for each in later)
