"""What a waited-for value is for, as far as its statement and the next few show."""

from collections.abc import Mapping

from flake8_torchsync.interpreter.core.uses.branches import use_of_test
from flake8_torchsync.interpreter.core.uses.masks import use_of_selection
from flake8_torchsync.interpreter.core.uses.reads import use_of_bound, use_of_read
from flake8_torchsync.interpreter.core.uses.spots import OTHER, Found, Place, called, spot_of
from flake8_torchsync.knowledge import facts
from flake8_torchsync.model.events import Cause, Use
from flake8_torchsync.syntax import nodes
from flake8_torchsync.syntax.nodes import Expression, Node

_BINDERS = (nodes.AnnAssign, nodes.AugAssign, nodes.Clause, nodes.For, nodes.Walrus)
_BY_CAUSE = {
    Cause.COMPARE: use_of_bound,
    Cause.CONDITION: use_of_test,
    Cause.READ: use_of_read,
    Cause.SHAPE: use_of_selection,
}


def use_of(
    node: Node,
    subject: Expression,
    cause: Cause,
    place: Place | None,
    loop: Node | None,
    loop_variables: Mapping[str, Expression | None],
) -> Found:
    reads_one = cause in (Cause.READ, Cause.NUMBER, Cause.CONDITION, Cause.FORMAT)
    if reads_one and called(node) not in ("cpu", "to"):
        whole = _taken_apart(subject, loop_variables)
        if whole:
            return Use.ELEMENT, whole
    spot = spot_of(node, place) if place and cause in _BY_CAUSE else None
    found = _BY_CAUSE[cause](spot) if spot else OTHER
    is_open = found[0] in (Use.OTHER, Use.SIZE, Use.NEEDED) and cause in (Cause.READ, Cause.NUMBER)
    return (Use.UNCHANGED, None) if is_open and loop and _outlasts(subject, loop) else found


def _taken_apart(
    subject: Node, loop_variables: Mapping[str, Expression | None]
) -> Expression | None:
    """The `t` of `t[i]`, or of `for x in t`."""
    if isinstance(subject, nodes.Comparison):
        subject = subject.left
    while isinstance(subject, nodes.Binary) and nodes.Number in map(type, nodes.children(subject)):
        subject = subject.right if isinstance(subject.left, nodes.Number) else subject.left
    if isinstance(subject, nodes.Attribute) and subject.attr == "data":
        subject = subject.value
    if isinstance(subject, nodes.Name):
        return loop_variables.get(subject.value)
    if not (isinstance(subject, nodes.Subscript) and nodes.dotted(subject.value)):
        return None
    names = [n.value for part in subject.parts for n in nodes.walk(part) if type(n) is nodes.Name]
    if nodes.dotted(subject.value).partition(".")[0] in loop_variables:
        return loop_variables.get(nodes.dotted(subject.value))
    return subject.value if any(name in loop_variables for name in names) else None


def _outlasts(subject: Expression, loop: Node) -> bool:
    """It is made of variables that the loop neither sets nor trains."""
    methods = {call.func for call in nodes.walk(subject) if isinstance(call, nodes.Call)}
    names = set()
    for part in nodes.walk(subject):
        is_attribute = isinstance(part, nodes.Attribute)
        if is_attribute != (part in methods) or (is_attribute and not _is_arithmetic(part)):
            return False  # a call or an attribute may give something else each time
        names.add(part.value if isinstance(part, nodes.Name) else "")
    for part in nodes.walk(loop):
        changed: tuple[Node, ...] = ()
        if isinstance(part, nodes.Assign):
            changed = part.targets
        elif isinstance(part, _BINDERS):
            changed = (part.target,)
        elif isinstance(part, nodes.Expr) and isinstance(part.value, nodes.Call):
            if called(part.value) == "backward":
                return False
            changed = (part.value.func,)  # called for its effect
        if any(type(n) is nodes.Name and n.value in names for t in changed for n in nodes.walk(t)):
            return False
    return True


def _is_arithmetic(method: Node) -> bool:
    return nodes.last_name(method) in facts.REDUCTIONS | facts.ELEMENTWISE | facts.SAME_VALUE
