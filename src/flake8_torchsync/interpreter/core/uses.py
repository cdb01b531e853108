"""What a waited-for value is for, as far as its statement and the next few show."""

from collections.abc import Mapping
from itertools import pairwise

from flake8_torchsync.interpreter.core.branch_uses import use_of_test
from flake8_torchsync.interpreter.core.spots import (
    OTHER,
    Found,
    Place,
    Spot,
    called,
    is_logging,
    later_uses,
    spot_of,
    target_of,
)
from flake8_torchsync.knowledge import facts, guesses
from flake8_torchsync.model.events import Cause, Use
from flake8_torchsync.syntax import nodes
from flake8_torchsync.syntax.nodes import Expression, Node

_MAX_HOPS = 3  # from one variable to the next
# Of several uses, the one that is hardest to do without decides.
_HARDEST_FIRST = (
    Use.NEEDED, Use.SIZE, Use.STOP, Use.FACTOR, Use.CHECK, Use.TOTAL, Use.STASHED, Use.COLLECTED,
    Use.METERED, Use.LOGGED, Use.REPORTED,
)  # fmt: skip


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
    found = OTHER
    if place and cause in (Cause.READ, Cause.CONDITION, Cause.COMPARE, Cause.SHAPE):
        spot = spot_of(node, place)
        found = _at(spot, cause) if spot else OTHER
    is_open = found[0] in (Use.OTHER, Use.SIZE, Use.NEEDED) and cause in (Cause.READ, Cause.NUMBER)
    return (Use.UNCHANGED, None) if is_open and loop and _outlasts(subject, loop) else found


def _at(spot: Spot, cause: Cause) -> Found:
    if cause is Cause.SHAPE:
        target = target_of(spot.path[0])
        filled = (
            target.value
            if isinstance(target, nodes.Subscript) and _shares_mask(spot.path, target)
            else None
        )
        return (Use.MASKED, filled) if _needs_no_shape(spot, _MAX_HOPS) else OTHER
    if cause is Cause.CONDITION:
        return use_of_test(spot.path)
    if cause is Cause.COMPARE:
        found = _of_read(spot, _MAX_HOPS, is_download=False)
        return found if found[0] is Use.SIZE else OTHER  # then the host needs the result anyway
    if _goes_back(spot.path):
        return Use.COMPUTED, None
    found = _of_read(spot, _MAX_HOPS, _is_download(spot.path))
    return (Use.LISTED, None) if found is OTHER and _is_listed(spot.path) else found


def _goes_back(path: list[Node]) -> bool:
    """`torch.multinomial(odds.cpu(), 1).to(device)`."""
    calls = [node for node in path if isinstance(node, nodes.Call)]
    if len(calls) < 3 or called(calls[-1]) != "cpu" or called(calls[0]) not in ("cuda", "to"):
        return False
    return all(nodes.dotted(call.func).startswith(("F.", "torch.")) for call in calls[1:-1])


def _is_listed(path: list[Node]) -> bool:
    """`[t.item() for t in tensors]`."""
    listing = path[-2]
    is_element = isinstance(listing, nodes.Comprehension) and listing.element is path[-1]
    return is_element and called(path[-1]) in ("float", "int", "item")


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
        elif isinstance(
            part, (nodes.AnnAssign, nodes.AugAssign, nodes.Clause, nodes.For, nodes.Walrus)
        ):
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


def _is_host_code(call: nodes.Call) -> bool:
    """Anything but a log line, or arithmetic that could as well be done on the GPU."""
    names = {nodes.dotted(call.func).partition(".")[0], called(call)}
    return not is_logging(call) and names.isdisjoint(
        guesses.ARITHMETIC_NAMES | guesses.LOGGING_WORDS
    )


def _is_download(path: list[Node]) -> bool:
    """A whole tensor is moved, and not in order to read one number."""
    reads_number = any(isinstance(n, nodes.Attribute) and n.attr == "item" for n in path)
    return called(path[-1]) in ("cpu", "numpy", "to") and not reads_number


def _is_only_converted(path: list[Node]) -> bool:
    """Nothing on the way down to a read would raise, or give another value, for a tensor."""
    return all(
        called(node) in facts.SAME_VALUE or (node is path[-1] and called(node) == "int")
        if isinstance(node, nodes.Call)
        else isinstance(node, (nodes.Arg, nodes.Attribute, nodes.Binary, nodes.Name, nodes.Unary))
        for node in path
    )


def _of_read(spot: Spot, hops: int, is_download: bool) -> Found:
    if found := _by_what_takes_it(spot, is_download):
        return found
    statement = spot.path[0]
    is_plain = _is_only_converted(spot.path[1:])
    if is_plain and isinstance(statement, nodes.AugAssign) and statement.operator in "+-":
        return Use.COLLECTED if "tolist" in map(called, spot.path) else Use.TOTAL, statement.target
    if is_plain and isinstance(statement, nodes.Assign) and type(statement.value) is nodes.Binary:
        terms = (node for node in nodes.walk(statement.value) if node not in spot.path)
        target = statement.targets[0]
        if statement.value.operator == "+" and any(nodes.alike(term, target) for term in terms):
            return Use.TOTAL, target
    if isinstance(statement, (nodes.If, nodes.While, nodes.Assert)):
        return use_of_test(spot.path)
    later = [_of_read(each, hops - 1, is_download) for each in later_uses(spot)] if hops else []
    if hops < _MAX_HOPS and _divides_statistic(spot.path) and not is_download:
        return Use.FACTOR, None
    if not later:
        return (Use.REPORTED, None) if _hands_on_statistic(spot.path) and not is_download else OTHER
    is_known = all(use in _HARDEST_FIRST for use, _ in later)
    kinds = {use for use, _ in later}
    if is_known and len(kinds - {Use.REPORTED}) > 1 and kinds.isdisjoint(_HARDEST_FIRST[:4]):
        return Use.REPORTED, None  # no cure for one of them would do
    for use in _HARDEST_FIRST if is_known else (Use.NEEDED, Use.SIZE):
        if found := next((each for each in later if each[0] is use), None):
            if use is Use.LOGGED or (use in (Use.TOTAL, Use.COLLECTED) and not is_plain):
                return (
                    (Use.REPORTED, None)
                    if use is Use.LOGGED or _names_statistic(spot.path)
                    else OTHER
                )
            return found
    return OTHER


def _by_what_takes_it(spot: Spot, is_download: bool) -> Found | None:
    for outer, inner in zip(spot.path[-2::-1], spot.path[::-1], strict=False):
        if isinstance(outer, nodes.Interpolated) or _is_template(outer):
            return Use.LOGGED, None
        if isinstance(outer, nodes.Yield) and _names_statistic([outer]):
            return Use.REPORTED, None
        if isinstance(outer, nodes.Yield) or (is_download and isinstance(outer, nodes.Return)):
            is_extra = _hands_on_statistic(spot.path) or _is_one_of_several(inner, spot.path)
            return (Use.REPORTED if is_extra else Use.NEEDED), None
        if isinstance(outer, nodes.Slice):
            return Use.SIZE, None
        is_key = isinstance(outer, (nodes.Comprehension, nodes.Entry)) and inner is outer.key
        if is_key or (isinstance(outer, nodes.Subscript) and inner is not outer.value):
            return OTHER
        if not isinstance(outer, nodes.Call) or inner is outer.func:
            continue
        name = called(outer)
        owner = outer.func.value if isinstance(outer.func, nodes.Attribute) else None
        if name == "step" and owner and not isinstance(spot.path[0], nodes.Expr):
            return Use.NEEDED, None
        if name in ("append", "extend") and owner:
            is_plain = _is_only_converted(spot.path[spot.path.index(outer) + 1 :])
            is_bulky = is_download and not _names_statistic(spot.path)
            return (Use.STASHED if is_bulky else Use.COLLECTED, owner) if is_plain else OTHER
        is_sent = not guesses.SENDING_WORDS.isdisjoint(guesses.words_of(name))
        if is_sent or ((is_download or called(spot.path[-1]) == "tolist") and _is_host_code(outer)):
            return Use.NEEDED, None
        if is_logging(outer) and nodes.dotted(owner) not in guesses.ARITHMETIC_NAMES:
            return Use.LOGGED, None
        if name == "format" and owner:
            return Use.LOGGED, None
        is_statement = isinstance(spot.path[0], nodes.Expr) and outer is spot.path[1]
        records = not guesses.RECORDING_WORDS.isdisjoint(guesses.words_of(name))
        if owner and records and is_statement and not (is_download or name.endswith("_")):
            return (Use.METERED, owner) if name != "add" or _names_statistic(spot.path) else OTHER
        if name in facts.SIZED_BY_ARGUMENTS or name in ("arange", "full", "range", "split"):
            return Use.SIZE, None
    return None


def _is_one_of_several(results: Node, path: list[Node]) -> bool:
    """`return out, weights, counts.cpu()`, where the results proper stay on the GPU."""
    others = [e for e in results.elements if e not in path] if type(results) is nodes.Tuple else []
    return len(others) > 1 and all(type(other) is nodes.Name for other in others)


def _is_template(node: Node) -> bool:
    return type(node) is nodes.Binary and node.operator == "%" and type(node.left) is nodes.String


def _hands_on_statistic(path: list[Node]) -> bool:
    """It is returned, or stored outside the function's own variables."""
    is_stored = isinstance(target_of(path[0]), (nodes.Attribute, nodes.Subscript))
    calls = (node for node in path[1:-1] if isinstance(node, nodes.Call))
    is_whole = all(called(call) in ("dict", "float") for call in calls)
    if not (is_whole and (is_stored or isinstance(path[0], nodes.Return))):
        return False
    # Of a tuple or a dict, the other items say nothing of this one.
    items = (item for held, item in pairwise(path) if isinstance(held, (nodes.Dict, nodes.Tuple)))
    return _names_statistic([next(items, path[0])])


def _divides_statistic(path: list[Node]) -> bool:
    """`loss / max(count, 1)`."""
    way = [n for n in path if not (isinstance(n, nodes.Arg) or called(n) in ("max", "min"))]
    division = way[-2]
    if not (isinstance(division, nodes.Binary) and division.operator == "/"):
        return False
    return division.right in path and _names_statistic([division.left])


def _names_statistic(path: list[Node]) -> bool:
    for node in nodes.walk(path[0]):
        name = node.value if isinstance(node, nodes.String) else nodes.last_name(node)
        if name and not guesses.STATISTICS.isdisjoint(guesses.words_of(name)):
            return True
    return False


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


def _needs_no_shape(spot: Spot, hops: int) -> bool:
    """Whether a selection, or the indices for one, only feeds a reduction or an assignment."""
    target = target_of(spot.path[0])
    if target in spot.path:
        return not _packs(spot.path[0], spot.path[-1])
    for outer, inner in zip(spot.path[-2:0:-1], spot.path[::-1], strict=False):
        name = outer.attr if isinstance(outer, nodes.Attribute) else called(outer)
        if isinstance(outer, nodes.Call) and inner is outer.func:
            continue  # judged at its attribute
        if name in facts.REDUCTIONS or name.endswith(guesses.LOSS_ENDINGS):
            return True
        passes = (nodes.Arg, nodes.Binary, nodes.Unary, nodes.Comparison, nodes.Subscript)
        if name not in facts.ELEMENTWISE and not isinstance(outer, passes):
            return False
    if isinstance(target, nodes.Subscript):
        return _shares_mask(spot.path, target)
    later = list(later_uses(spot)) if hops else []
    return bool(later) and all(_needs_no_shape(each, hops - 1) for each in later)
