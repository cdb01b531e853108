"""Lowers LibCST's expressions. Handlers go by a type's name, since older releases lack some."""

from collections.abc import Callable, Iterator, Sequence
from itertools import count
from typing import Any, Literal

import libcst as cst

from flake8_torchsync.syntax import nodes
from flake8_torchsync.syntax.nodes import AnyExpression
from flake8_torchsync.syntax.parsing import REJECTIONS

_MAX_LITERAL_LENGTH = 40
_MAX_QUOTED_LENGTH = 300
_SWITCHES = ("non_blocking", "pin_memory")
_OPERATORS = {
    **{"Add": "+", "Subtract": "-", "Multiply": "*", "Divide": "/", "FloorDivide": "//"},
    **{"Modulo": "%", "Power": "**", "MatrixMultiply": "@", "LeftShift": "<<", "RightShift": ">>"},
    **{"BitAnd": "&", "BitOr": "|", "BitXor": "^", "BitInvert": "~", "Plus": "+", "Minus": "-"},
    **{"And": "and", "Or": "or", "Not": "not", "Is": "is", "IsNot": "is not", "In": "in"},
    **{"NotIn": "not in", "Equal": "==", "NotEqual": "!=", "LessThan": "<", "GreaterThan": ">"},
    **{"LessThanEqual": "<=", "GreaterThanEqual": ">="},
}


def operator_of(node: cst.CSTNode) -> str:
    return _OPERATORS[type(node).__name__.removesuffix("Assign")]


class ExpressionLowering:
    """Ids count up from `first_id`."""

    def __init__(self, first_id: int, keep_text: bool) -> None:
        self._longest = _MAX_QUOTED_LENGTH if keep_text else _MAX_LITERAL_LENGTH
        self._switches = set(_SWITCHES)
        self.id = count(first_id).__next__
        self._in_annotation = False

    def expression(self, node: Any) -> AnyExpression:
        if type(node) is cst.Name:
            return nodes.Name(self.id(), node.value)
        return _EXPRESSIONS[type(node).__name__](self, node)

    def optional(self, node: Any) -> AnyExpression | None:
        return None if node is None else self.expression(node)

    def each(self, parts: Sequence[Any]) -> tuple[AnyExpression, ...]:
        return tuple([self.expression(part) for part in parts])

    def annotation(self, note: cst.Annotation | None) -> AnyExpression | None:
        if note is None:
            return None
        self._in_annotation = True
        lowered = self.expression(note.annotation)
        self._in_annotation = False
        return lowered

    def quoted(self, text: str) -> AnyExpression | None:
        if len(text) > _MAX_QUOTED_LENGTH:
            return None
        try:
            return self.expression(cst.parse_expression(text.strip()))
        except REJECTIONS:
            return None

    def number(self, node: Any) -> AnyExpression:
        is_integer = type(node) is cst.Integer
        fits = len(node.value) <= _MAX_LITERAL_LENGTH and type(node) is not cst.Imaginary
        value = (int(node.value, 0) if is_integer else float(node.value)) if fits else None
        return nodes.Number(
            self.id(), value if value is None or value < 2**63 else None, is_integer
        )

    def string(self, node: cst.SimpleString) -> AnyExpression:
        if self._in_annotation and (note := self.quoted(node.raw_value)):
            return nodes.Quoted(self.id(), note)
        if len(node.value) > self._longest:
            return nodes.String(self.id(), None)
        return nodes.String(self.id(), _plain(node.raw_value))

    def strings(self, node: Any) -> AnyExpression:
        pieces: list[Any] = []
        while type(node) is cst.ConcatenatedString:
            pieces.append(node.left)
            node = node.right
        pieces = [piece for piece in (*pieces, node) if type(piece) is not cst.SimpleString]
        if not pieces:
            return nodes.String(self.id(), None)
        parts = [part for piece in pieces for part in piece.parts]
        start = getattr(parts[0], "value", "")[:_MAX_LITERAL_LENGTH] if parts else ""
        lazy = type(pieces[0]) is not cst.FormattedString
        return nodes.Interpolated(self.id(), _plain(start), self.each(list(_fields(parts))), lazy)

    def elements(self, node: Any) -> tuple[AnyExpression, ...]:
        return self.each([e.value if type(e) is cst.Element else e for e in node.elements])

    def entry(self, node: Any) -> nodes.Entry:
        key = self.optional(getattr(node, "key", None))
        return nodes.Entry(self.id(), key, self.expression(node.value))

    def subscript(self, node: cst.Subscript) -> AnyExpression:
        value, parts = self.expression(node.value), self.each([part.slice for part in node.slice])
        if len(parts) == 1 and isinstance(parts[0], nodes.Tuple):
            parts = parts[0].elements  # `t[(a, b)]` is `t[a, b]`
        return nodes.Subscript(self.id(), value, parts)

    def index(self, node: cst.Index) -> AnyExpression:
        value = self.expression(node.value)
        return nodes.Starred(self.id(), value) if node.star else value

    def argument(self, node: cst.Arg) -> nodes.Arg:
        value = self.expression(node.value)
        if node.keyword is None:
            return nodes.Arg(self.id(), value, "", node.star)
        keyword = node.keyword.value
        if keyword in _SWITCHES:
            self._switches.add(nodes.dotted(value))
        return nodes.Arg(self.id(), value, keyword, "")

    def arguments(self, args: Sequence[cst.Arg]) -> tuple[nodes.Arg, ...]:
        return tuple([self.argument(arg) for arg in args])

    def call(self, node: cst.Call) -> AnyExpression:
        call = nodes.Call(self.id(), self.expression(node.func), self.arguments(node.args))
        if type(call.func) is nodes.Name and call.func.value == "getattr" and len(call.args) > 1:
            self._switches.add(nodes.dotted(call.args[1].value))
        return call

    def comparison(self, node: cst.Comparison) -> AnyExpression:
        operators = tuple([operator_of(target.operator) for target in node.comparisons])
        others = [target.comparator for target in node.comparisons]
        return nodes.Comparison(self.id(), self.expression(node.left), operators, self.each(others))

    def yield_(self, node: cst.Yield) -> AnyExpression:
        if isinstance(node.value, cst.From):
            return nodes.Yield(self.id(), self.expression(node.value.item), True)
        return nodes.Yield(self.id(), self.optional(node.value), False)

    def comprehension(
        self, node: Any, form: Literal["list", "set", "dict", "generator"]
    ) -> AnyExpression:
        key = self.optional(getattr(node, "key", None))
        element = self.expression(node.value if form == "dict" else node.elt)
        clauses, clause = [], node.for_in
        while clause:
            target, source = self.expression(clause.target), self.expression(clause.iter)
            tests = self.each([test.test for test in clause.ifs])
            clauses.append(nodes.Clause(self.id(), target, source, tests))
            clause = clause.inner_for_in
        return nodes.Comprehension(self.id(), form, key, element, tuple(clauses))

    def parameters(self, node: cst.Parameters) -> tuple[nodes.Param, ...]:
        groups: list[tuple[Any, Sequence[object]]] = [
            ("positional", (*node.posonly_params, *node.params)),
            ("*", (node.star_arg,)),
            ("keyword", node.kwonly_params),
            ("**", (node.star_kwarg,)),
        ]
        return tuple(
            nodes.Param(
                self.id(),
                p.name.value,
                form,
                self.annotation(p.annotation),
                self.optional(p.default),
            )
            for form, group in groups
            for p in group
            if type(p) is cst.Param
        )


def _plain(text: str) -> str:
    return text if text.isascii() else text.encode(errors="replace").decode()


def _fields(parts: Sequence[Any]) -> Iterator[cst.BaseExpression]:
    for part in parts:
        if hasattr(part, "expression"):
            yield part.expression
            yield from _fields(part.format_spec or ())


_EXPRESSIONS: dict[str, Callable[[ExpressionLowering, Any], AnyExpression]] = {
    **dict.fromkeys(("Integer", "Float", "Imaginary"), ExpressionLowering.number),
    **dict.fromkeys(
        ("ConcatenatedString", "FormattedString", "TemplatedString"), ExpressionLowering.strings
    ),
    **dict.fromkeys(("DictComp", "StarredDictComp"), lambda to, n: to.comprehension(n, "dict")),
    "Attribute": lambda to, n: nodes.Attribute(to.id(), to.expression(n.value), n.attr.value),
    "Await": lambda to, n: nodes.Await(to.id(), to.expression(n.expression)),
    "BinaryOperation": lambda to, n: nodes.Binary(
        to.id(), to.expression(n.left), operator_of(n.operator), to.expression(n.right)
    ),
    "BooleanOperation": lambda to, n: nodes.Boolean(
        to.id(), to.expression(n.left), operator_of(n.operator), to.expression(n.right)
    ),
    "Call": ExpressionLowering.call,
    "Comparison": ExpressionLowering.comparison,
    "Dict": lambda to, n: nodes.Dict(to.id(), tuple(map(to.entry, n.elements))),
    "Ellipsis": lambda to, n: nodes.Dots(to.id()),
    "GeneratorExp": lambda to, n: to.comprehension(n, "generator"),
    "IfExp": lambda to, n: nodes.IfExp(to.id(), *to.each([n.body, n.test, n.orelse])),
    "Index": ExpressionLowering.index,
    "Lambda": lambda to, n: nodes.Lambda(to.id(), to.parameters(n.params), to.expression(n.body)),
    "List": lambda to, n: nodes.List(to.id(), to.elements(n)),
    "ListComp": lambda to, n: to.comprehension(n, "list"),
    "NamedExpr": lambda to, n: nodes.Walrus(to.id(), *to.each([n.target, n.value])),
    "Set": lambda to, n: nodes.Set(to.id(), to.elements(n)),
    "SetComp": lambda to, n: to.comprehension(n, "set"),
    "SimpleString": ExpressionLowering.string,
    "Slice": lambda to, n: nodes.Slice(to.id(), *map(to.optional, (n.lower, n.upper, n.step))),
    "StarredElement": lambda to, n: nodes.Starred(to.id(), to.expression(n.value)),
    "Subscript": ExpressionLowering.subscript,
    "Tuple": lambda to, n: nodes.Tuple(to.id(), to.elements(n)),
    "UnaryOperation": lambda to, n: nodes.Unary(
        to.id(), operator_of(n.operator), to.expression(n.expression)
    ),
    "Yield": ExpressionLowering.yield_,
}
