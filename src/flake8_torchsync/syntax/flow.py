"""Which statements may have given a variable its value, as far as the layout of the code tells."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from flake8_torchsync.syntax import nodes
from flake8_torchsync.syntax.nodes import Node

_ENDS = (nodes.Return, nodes.Raise, nodes.Continue)


class Binding(NamedTuple):
    target: Node  # a name, an attribute or a parameter
    source: Node | None  # what is assigned, run over or entered. A parameter has none.


def bound_by(statement: Node) -> list[Binding]:
    """The targets of a statement's own head, which may each hold several variables."""
    if isinstance(statement, nodes.Assign):
        return [Binding(target, statement.value) for target in statement.targets]
    if isinstance(statement, nodes.AnnAssign) and statement.value:
        return [Binding(statement.target, statement.value)]
    if isinstance(statement, nodes.AugAssign):
        return [Binding(statement.target, statement)]
    if isinstance(statement, nodes.For):
        return [Binding(statement.target, statement.iter)]
    if isinstance(statement, nodes.With):
        return [Binding(item.target, item.manager) for item in statement.items if item.target]
    return []


def variables_in(target: Node) -> Iterator[Node]:
    if isinstance(target, (nodes.Tuple, nodes.List, nodes.Starred)):
        for part in nodes.children(target):
            yield from variables_in(part)
    elif nodes.dotted(target):
        yield target


def inner_variables(statement: Node) -> set[str]:
    """What the comprehensions, lambdas and `:=` of a statement bind."""
    found = set[str]()
    for node in nodes.walk(statement):
        if isinstance(node, (nodes.Clause, nodes.Walrus)):
            found.update(map(nodes.dotted, variables_in(node.target)))
        elif isinstance(node, nodes.Lambda):
            found.update(param.name for param in node.params)
    return found


def bindings_of(name: str, statement: Node) -> list[Binding]:
    """Those in a statement's own head. The name may be dotted."""
    found = []
    for whole, source in bound_by(statement):
        pairs = [(whole, source)]
        if isinstance(whole, nodes.Tuple) and isinstance(source, nodes.Tuple):
            parts = (*whole.elements, *source.elements)
            is_plain = not any(isinstance(part, nodes.Starred) for part in parts)
            if is_plain and isinstance(statement, nodes.Assign):
                pairs = list(zip(whole.elements, source.elements, strict=False))
        for target, part in pairs:
            found += [Binding(v, part) for v in variables_in(target) if nodes.dotted(v) == name]
    return found


def reaching(
    name: str, block: Sequence[Node], use: Node | None, before: list[Binding]
) -> list[Binding]:
    """The bindings in force at the statement `use` or at the end, less those of earlier turns."""
    return _follow(name, block, use, before)[0]


def _follow(
    name: str, block: Sequence[Node], use: Node | None, current: list[Binding]
) -> tuple[list[Binding], bool]:
    for statement in block:
        if statement is use:
            return current, True
        current = bindings_of(name, statement) or current
        if ways := _ways_through(statement):
            after: list[Binding] = []
            for way in ways:
                found, arrived = _follow(name, way, use, current)
                if arrived:
                    return found, True
                if not (way and isinstance(way[-1], _ENDS)):
                    after += found
            current = list(dict.fromkeys(after))
    return current, False


def _ways_through(statement: Node) -> list[Sequence[Node]]:
    if isinstance(statement, (nodes.If, nodes.For, nodes.While)):
        return [statement.body, statement.orelse]
    if isinstance(statement, nodes.With):
        return [statement.body]
    if isinstance(statement, nodes.Try):
        ways = [(*statement.body, *statement.orelse), *(h.body for h in statement.handlers)]
        return [(*way, *statement.cleanup) for way in ways]
    if isinstance(statement, nodes.Match):
        return [*(case.body for case in statement.cases), ()]
    return []
