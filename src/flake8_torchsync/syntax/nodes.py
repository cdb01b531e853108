"""The syntax that inference reads: LibCST's tree without its layout, as small plain nodes.

Nodes compare by identity. They hold no positions, so an edit leaves the nodes of other statements
as they were. Fields are in source order.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Literal

from msgspec import Struct, structs

# The high bits of a node's id name its top-level statement, and these count within it.
ORDINAL_BITS = 20


class Node:
    __slots__ = ()
    id: int


class Expression(Node):
    __slots__ = ()


class Statement(Node):
    __slots__ = ()


class _Stored(Struct, array_like=True, eq=False, gc=False, tag=True):
    id: int


class Name(_Stored, Expression):
    value: str


class Number(_Stored, Expression):
    value: int | float | None  # None: imaginary, or huge
    is_integer: bool


class String(_Stored, Expression):
    value: str | None  # None: too long to matter


class Dots(_Stored, Expression):
    pass


class Interpolated(_Stored, Expression):
    """An f-string, a t-string, or adjacent strings of which one is."""

    start: str  # the text before the first field
    fields: tuple[AnyExpression, ...]
    lazy: bool  # a t-string formats nothing yet


class Quoted(_Stored, Expression):
    """An annotation that stands in a string or a comment."""

    value: AnyExpression


class Starred(_Stored, Expression):
    value: AnyExpression


class Tuple(_Stored, Expression):
    elements: tuple[AnyExpression, ...]


class List(_Stored, Expression):
    elements: tuple[AnyExpression, ...]


class Set(_Stored, Expression):
    elements: tuple[AnyExpression, ...]


class Entry(_Stored, Node):
    key: AnyExpression | None  # None: `**value`
    value: AnyExpression


class Dict(_Stored, Expression):
    entries: tuple[Entry, ...]


class Attribute(_Stored, Expression):
    value: AnyExpression
    attr: str


class Slice(_Stored, Expression):
    lower: AnyExpression | None
    upper: AnyExpression | None
    step: AnyExpression | None


class Subscript(_Stored, Expression):
    value: AnyExpression
    parts: tuple[AnyExpression, ...]


class Arg(_Stored, Node):
    value: AnyExpression
    keyword: str  # may be empty
    star: str  # "", "*" or "**"


class Call(_Stored, Expression):
    func: AnyExpression
    args: tuple[Arg, ...]


class Unary(_Stored, Expression):
    operator: str  # as it is written, like those below
    operand: AnyExpression


class Binary(_Stored, Expression):
    left: AnyExpression
    operator: str
    right: AnyExpression


class Boolean(_Stored, Expression):
    left: AnyExpression
    operator: str
    right: AnyExpression


class Comparison(_Stored, Expression):
    left: AnyExpression
    operators: tuple[str, ...]
    others: tuple[AnyExpression, ...]


class IfExp(_Stored, Expression):
    body: AnyExpression
    test: AnyExpression
    orelse: AnyExpression


class Walrus(_Stored, Expression):
    target: AnyExpression
    value: AnyExpression


class Await(_Stored, Expression):
    value: AnyExpression


class Yield(_Stored, Expression):
    value: AnyExpression | None
    delegates: bool  # `yield from`


class Clause(_Stored, Node):
    target: AnyExpression
    iter: AnyExpression
    tests: tuple[AnyExpression, ...]


class Comprehension(_Stored, Expression):
    form: Literal["list", "set", "dict", "generator"]
    key: AnyExpression | None
    element: AnyExpression
    clauses: tuple[Clause, ...]


class Param(_Stored, Node):
    name: str
    form: Literal["positional", "keyword", "*", "**"]
    annotation: AnyExpression | None
    default: AnyExpression | None


class Lambda(_Stored, Expression):
    params: tuple[Param, ...]
    body: AnyExpression


class Expr(_Stored, Statement):
    value: AnyExpression


class Assign(_Stored, Statement):
    targets: tuple[AnyExpression, ...]
    value: AnyExpression


class AnnAssign(_Stored, Statement):
    target: AnyExpression
    annotation: AnyExpression
    value: AnyExpression | None


class AugAssign(_Stored, Statement):
    target: AnyExpression
    operator: str  # without the `=`
    value: AnyExpression


class Return(_Stored, Statement):
    value: AnyExpression | None


class Raise(_Stored, Statement):
    error: AnyExpression | None
    cause: AnyExpression | None


class Assert(_Stored, Statement):
    test: AnyExpression
    message: AnyExpression | None


class Break(_Stored, Statement):
    pass


class Continue(_Stored, Statement):
    pass


class Delete(_Stored, Statement):
    target: AnyExpression


class Pass(_Stored, Statement):
    """Any statement that does nothing to values."""


class Share(_Stored, Statement):
    """`global` or `nonlocal`."""

    names: tuple[str, ...]


class Alias(_Stored, Node):
    name: str  # dotted in an `import`; "*" for all
    bound: str  # what `as` names, or empty


class Import(_Stored, Statement):
    module: str | None  # what follows `from`, with its leading dots
    aliases: tuple[Alias, ...]


class If(_Stored, Statement):
    test: AnyExpression
    body: Block
    orelse: Block


class For(_Stored, Statement):
    target: AnyExpression
    iter: AnyExpression
    body: Block
    orelse: Block
    no_sync: bool  # a comment on its line declares it free of waits, as below


class While(_Stored, Statement):
    test: AnyExpression
    body: Block
    orelse: Block
    no_sync: bool


class Handler(_Stored, Node):
    errors: AnyExpression | None
    name: str  # may be empty
    body: Block


class Try(_Stored, Statement):
    body: Block
    handlers: tuple[Handler, ...]
    orelse: Block
    cleanup: Block


class WithItem(_Stored, Node):
    manager: AnyExpression
    target: AnyExpression | None


class With(_Stored, Statement):
    items: tuple[WithItem, ...]
    body: Block
    no_sync: bool


class Case(_Stored, Node):
    captures: tuple[str, ...]
    matches: Literal["anything", "literal", "pattern"]
    guard: AnyExpression | None
    body: Block


class Match(_Stored, Statement):
    subject: AnyExpression
    cases: tuple[Case, ...]


class FunctionDef(_Stored, Statement):
    decorators: tuple[AnyExpression, ...]
    name: str
    params: tuple[Param, ...]
    returns: AnyExpression | None
    body: Block
    # The attributes that it assigns to, as `owner.name`, and as `name[]` the containers that it
    # fills.
    stores: tuple[str, ...]
    switches: tuple[str, ...]  # the parameters that decide whether it pins, blocks or what it calls
    no_sync: bool


class ClassDef(_Stored, Statement):
    decorators: tuple[AnyExpression, ...]
    name: str
    bases: tuple[Arg, ...]
    body: Block


AnyExpression = (
    Name | Number | String | Dots | Interpolated | Quoted | Starred | Tuple | List | Set | Dict
    | Attribute | Slice | Subscript | Call | Unary | Binary | Boolean | Comparison | IfExp | Walrus
    | Await | Yield | Comprehension | Lambda
)  # fmt: skip
AnyStatement = (
    Expr | Assign | AnnAssign | AugAssign | Return | Raise | Assert | Break | Continue | Delete
    | Pass | Share | Import | If | For | While | Try | With | Match | FunctionDef | ClassDef
)  # fmt: skip
Block = tuple[AnyStatement, ...]
Definition = FunctionDef | Lambda

COMPOUND = (If, For, While, Try, With, Match, FunctionDef, ClassDef)
# Expressions that take a `.method()` without brackets.
ATOMS = (Name, Attribute, Call, Subscript)


def children(node: Node) -> list[Node]:
    found: list[Node] = []
    for value in structs.astuple(node):  # type: ignore[arg-type]
        if isinstance(value, Node):
            found.append(value)
        elif type(value) is tuple and value and isinstance(value[0], Node):
            found += value
    return found


def walk(node: Node) -> Iterator[Node]:
    """The node and all below it, in source order."""
    stack = [node]
    while stack:
        node = stack.pop()
        yield node
        stack += reversed(children(node))


def dotted(node: Node | None) -> str:
    """`a.b.c` as text. Empty for anything else."""
    if isinstance(node, Attribute):
        owner = dotted(node.value)
        return owner and f"{owner}.{node.attr}"
    return node.value if isinstance(node, Name) else ""


def last_name(node: Node) -> str:
    """The `c` of `c` or of `a().b.c`. Empty for anything else."""
    if type(node) is Attribute:
        return node.attr
    return node.value if type(node) is Name else ""


def bound_name(alias: Alias) -> str:
    return alias.bound or alias.name.partition(".")[0]


def spelling(node: Node) -> tuple[object, ...]:
    """Equal for nodes that spell the same code."""
    fields = ((type(n), *structs.astuple(n)[1:]) for n in walk(node))  # type: ignore[arg-type]
    return tuple(f for row in fields for f in row if not isinstance(f, tuple | Node) or _is_text(f))


def _is_text(field: object) -> bool:
    return isinstance(field, tuple) and all(isinstance(each, str) for each in field)


def alike(first: Node, second: Node) -> bool:
    return spelling(first) == spelling(second)
