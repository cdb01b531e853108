"""What a value that is read to the host is for."""

from itertools import pairwise

from flake8_torchsync.interpreter.core.uses.branches import use_of_test
from flake8_torchsync.interpreter.core.uses.spots import (
    MAX_HOPS,
    OTHER,
    Found,
    Spot,
    called,
    is_logging,
    later_uses,
    target_of,
)
from flake8_torchsync.knowledge import facts, guesses
from flake8_torchsync.model.events import Use
from flake8_torchsync.syntax import nodes
from flake8_torchsync.syntax.nodes import Node

# Of several uses, the one that is hardest to do without decides.
_AT_ONCE = (Use.NEEDED, Use.SIZE, Use.STOP, Use.FACTOR)
_LATER = (Use.CHECK, Use.TOTAL, Use.STASHED, Use.COLLECTED, Use.METERED, Use.LOGGED, Use.REPORTED)
_REPORTED: Found = Use.REPORTED, None


def use_of_read(spot: Spot) -> Found:
    if _goes_back(spot.path):
        return Use.COMPUTED, None
    found = _follow(spot, MAX_HOPS, _is_download(spot.path))
    return (Use.LISTED, None) if found is OTHER and _is_listed(spot.path) else found


def use_of_bound(spot: Spot) -> Found:
    """Python's `max` or `min` can be done in torch, unless the host needs its result anyway."""
    found = _follow(spot, MAX_HOPS, is_download=False)
    return found if found[0] is Use.SIZE else OTHER


def _follow(spot: Spot, hops: int, is_download: bool) -> Found:
    if found := _by_what_takes_it(spot, is_download) or _as_total(spot.path):
        return found
    if isinstance(spot.path[0], (nodes.If, nodes.While, nodes.Assert)):
        return use_of_test(spot)
    if hops < MAX_HOPS and not is_download and _divides_statistic(spot.path):
        return Use.FACTOR, None
    later = [_follow(each, hops - 1, is_download) for each in later_uses(spot)] if hops else []
    if later:
        return _hardest(later, spot.path)
    return _REPORTED if _hands_on_statistic(spot.path) and not is_download else OTHER


def _as_total(path: list[Node]) -> Found | None:
    statement = path[0]
    if not _is_only_converted(path[1:]):
        return None
    if isinstance(statement, nodes.AugAssign) and statement.operator in "+-":
        return Use.COLLECTED if "tolist" in map(called, path) else Use.TOTAL, statement.target
    if isinstance(statement, nodes.Assign) and type(statement.value) is nodes.Binary:
        terms = (node for node in nodes.walk(statement.value) if node not in path)
        target = statement.targets[0]
        if statement.value.operator == "+" and any(nodes.alike(term, target) for term in terms):
            return Use.TOTAL, target
    return None


def _hardest(later: list[Found], path: list[Node]) -> Found:
    """For the variable that the read at `path` is assigned to."""
    by_use = dict(reversed(later))
    is_known = by_use.keys() <= {*_AT_ONCE, *_LATER}
    candidates = (*_AT_ONCE, *_LATER) if is_known else (Use.NEEDED, Use.SIZE)
    use = next((use for use in candidates if use in by_use), Use.OTHER)
    if use in _LATER and (use is Use.LOGGED or len(by_use.keys() - {Use.REPORTED}) > 1):
        return _REPORTED  # the cure is not at the read alone
    if use in (Use.TOTAL, Use.COLLECTED) and not _is_only_converted(path[1:]):
        return _REPORTED if _names_statistic(path[0]) else OTHER
    return (use, by_use[use]) if use in by_use and use is not Use.OTHER else OTHER


def _by_what_takes_it(spot: Spot, is_download: bool) -> Found | None:
    for outer, inner in zip(spot.path[-2::-1], spot.path[::-1], strict=False):
        if isinstance(outer, nodes.Interpolated) or _is_template(outer):
            return Use.LOGGED, None
        if isinstance(outer, nodes.Yield) and _names_statistic(outer):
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
            if isinstance(owner, nodes.Subscript) and _names_statistic(owner) and not is_download:
                return _REPORTED  # other code shows such a list, and may empty it
            is_bulky = is_download and not _names_statistic(spot.path[0])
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
            if any(isinstance(n, nodes.Dict) or called(n) == "dict" for n in spot.path):
                return _REPORTED  # one dict is updated with another
            return (
                (Use.METERED, owner) if name != "add" or _names_statistic(spot.path[0]) else OTHER
            )
        if name in facts.SIZED_BY_ARGUMENTS or name in ("arange", "full", "range", "split"):
            return Use.SIZE, None
    return None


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
    return _names_statistic(next(items, path[0]))


def _divides_statistic(path: list[Node]) -> bool:
    """`loss / max(count, 1)`."""
    way = [n for n in path if not (isinstance(n, nodes.Arg) or called(n) in ("max", "min"))]
    division = way[-2]
    if not (isinstance(division, nodes.Binary) and division.operator == "/"):
        return False
    return division.right in path and _names_statistic(division.left)


def _names_statistic(top: Node) -> bool:
    for node in nodes.walk(top):
        name = node.value if isinstance(node, nodes.String) else nodes.last_name(node)
        if name and not guesses.STATISTICS.isdisjoint(guesses.words_of(name)):
            return True
    return False
