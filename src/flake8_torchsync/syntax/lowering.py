"""Turns LibCST's tree into plain nodes. Handlers go by the name of a node's type, since LibCST's
older releases lack some."""

from collections.abc import Callable, Iterator, Sequence
from itertools import count
from typing import Any, Literal

import libcst as cst

from flake8_torchsync.syntax import nodes
from flake8_torchsync.syntax.comments import declares_no_sync
from flake8_torchsync.syntax.nodes import AnyExpression, AnyStatement, Block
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


def statements_of(lines: Sequence[cst.CSTNode]) -> Iterator[cst.CSTNode]:
    """Each statement by itself, also where several share a line."""
    for line in lines:
        if type(line) is cst.SimpleStatementLine:
            yield from line.body
        else:
            yield line


def _operator(node: cst.CSTNode) -> str:
    return _OPERATORS[type(node).__name__.removesuffix("Assign")]


def _dotted(node: cst.CSTNode | None) -> str:
    if isinstance(node, cst.Attribute):
        return f"{_dotted(node.value)}.{node.attr.value}"
    return node.value if isinstance(node, cst.Name) else ""


class Lowering:
    """Lowers one top-level statement. Ids count up from `first_id`."""

    def __init__(self, first_id: int, keep_text: bool = False) -> None:
        self._longest = _MAX_QUOTED_LENGTH if keep_text else _MAX_LITERAL_LENGTH
        self._switches = set(_SWITCHES)
        self.id = count(first_id).__next__
        self._stores: set[str] = set()
        self._in_annotation = False

    def statement(self, node: Any) -> AnyStatement:
        handler = _STATEMENTS.get(type(node).__name__)
        return handler(self, node) if handler else nodes.Pass(self.id())

    def expression(self, node: Any) -> AnyExpression:
        if type(node) is cst.Name:
            return nodes.Name(self.id(), node.value)
        return _EXPRESSIONS[type(node).__name__](self, node)

    def optional(self, node: Any) -> AnyExpression | None:
        return None if node is None else self.expression(node)

    def each(self, parts: Sequence[Any]) -> tuple[AnyExpression, ...]:
        return tuple([self.expression(part) for part in parts])

    def block(self, suite: Any) -> Block:
        return tuple([self.statement(node) for node in statements_of(suite.body)])

    def clause_body(self, clause: Any) -> Block:
        if type(clause) is cst.If:
            return (self.statement(clause),)
        return () if clause is None else self.block(clause.body)

    def target(self, node: Any) -> AnyExpression:
        target = self.expression(node)
        parts = target.elements if isinstance(target, nodes.Tuple) else (target,)
        self._stores.update(
            nodes.dotted(part) for part in parts if isinstance(part, nodes.Attribute)
        )
        if isinstance(target, nodes.Subscript):
            self._stores.add(f"{nodes.dotted(target.value)}[]")
        return target

    def expression_statement(self, node: cst.Expr) -> AnyStatement:
        value = self.expression(node.value)
        if isinstance(value, nodes.Call):
            owner, _, method = nodes.dotted(value.func).rpartition(".")
            if method == "append":
                self._stores.add(f"{owner}[]")
        return nodes.Expr(self.id(), value)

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

    def assign(self, node: cst.Assign) -> AnyStatement:
        targets = tuple([self.target(target.target) for target in node.targets])
        value = self.expression(node.value)
        return nodes.Assign(self.id(), targets, value)

    def comparison(self, node: cst.Comparison) -> AnyExpression:
        operators = tuple([_operator(target.operator) for target in node.comparisons])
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

    def function(self, node: cst.FunctionDef) -> AnyStatement:
        decorators = self.each([decorator.decorator for decorator in node.decorators])
        params, returns = self.parameters(node.params), self.annotation(node.returns)
        if not any(param.annotation for param in params):
            named = [param for param in params if param.form in ("positional", "keyword")]
            for param, note in zip(named[::-1], self.commented_types(node)[::-1], strict=False):
                param.annotation = nodes.Quoted(self.id(), note)
        outer, self._stores = self._stores, set()
        body = self.block(node.body)
        stores = tuple(sorted(self._stores))
        self._stores |= outer
        return nodes.FunctionDef(
            self.id(),
            decorators,
            node.name.value,
            params,
            returns,
            body,
            stores,
            tuple(p.name for p in params if p.name in self._switches),
            declares_no_sync(node),
        )

    def commented_types(self, node: cst.FunctionDef) -> tuple[AnyExpression, ...]:
        """TorchScript code still says `# type: (Tensor, int) -> Tensor`."""
        if type(node.body) is not cst.IndentedBlock:
            return ()
        lines = getattr(node.body.body[0], "leading_lines", ())
        for comment in (node.body.header.comment, *(line.comment for line in lines)):
            if comment and comment.value.startswith("# type: ("):
                listed = comment.value.removeprefix("# type:").rpartition("->")[0].strip()
                if isinstance(types := self.quoted(f"[{listed[1:-1]}]"), nodes.List):
                    return types.elements
        return ()

    def class_(self, node: cst.ClassDef) -> AnyStatement:
        decorators = self.each([decorator.decorator for decorator in node.decorators])
        bases = self.arguments([*node.bases, *node.keywords])
        return nodes.ClassDef(self.id(), decorators, node.name.value, bases, self.block(node.body))

    def annotated_assign(self, node: cst.AnnAssign) -> AnyStatement:
        target, note = self.target(node.target), self.annotation(node.annotation)
        assert note is not None
        return nodes.AnnAssign(self.id(), target, note, self.optional(node.value))

    def import_(self, node: Any) -> AnyStatement:
        module = None
        if hasattr(node, "relative"):
            module = "." * len(node.relative) + _dotted(node.module)
        if type(node.names) is cst.ImportStar:
            names = [("*", "")]
        else:
            names = [(_dotted(a.name), _dotted(a.asname and a.asname.name)) for a in node.names]
        return nodes.Import(self.id(), module, tuple(nodes.Alias(self.id(), *n) for n in names))

    def try_(self, node: Any) -> AnyStatement:
        body = self.block(node.body)
        handlers = tuple(
            nodes.Handler(
                self.id(),
                self.optional(h.type),
                _dotted(h.name and h.name.name),
                self.block(h.body),
            )
            for h in node.handlers
        )
        orelse, cleanup = self.clause_body(node.orelse), self.clause_body(node.finalbody)
        return nodes.Try(self.id(), body, handlers, orelse, cleanup)

    def with_(self, node: cst.With) -> AnyStatement:
        items = tuple(
            nodes.WithItem(
                self.id(), self.expression(i.item), self.optional(i.asname and i.asname.name)
            )
            for i in node.items
        )
        return nodes.With(self.id(), items, self.block(node.body), declares_no_sync(node))

    def case(self, node: cst.MatchCase) -> nodes.Case:
        pattern = node.pattern
        matches: Literal["anything", "literal", "pattern"] = "pattern"
        if isinstance(pattern, cst.MatchAs) and not pattern.pattern:
            matches = "anything"
        elif isinstance(pattern, cst.MatchValue):
            matches = "literal"
        captures, guard = tuple(_captures(pattern)), self.optional(node.guard)
        return nodes.Case(self.id(), captures, matches, guard, self.block(node.body))


def _plain(text: str) -> str:
    return text if text.isascii() else text.encode(errors="replace").decode()


def _fields(parts: Sequence[Any]) -> Iterator[cst.BaseExpression]:
    for part in parts:
        if hasattr(part, "expression"):
            yield part.expression
            yield from _fields(part.format_spec or ())


def _captures(pattern: cst.CSTNode) -> Iterator[str]:
    name = getattr(pattern, "name", None) or getattr(pattern, "rest", None)
    if isinstance(name, cst.Name):
        yield name.value
    for child in pattern.children:
        yield from _captures(child)


_EXPRESSIONS: dict[str, Callable[[Lowering, Any], AnyExpression]] = {
    **dict.fromkeys(("Integer", "Float", "Imaginary"), Lowering.number),
    **dict.fromkeys(("ConcatenatedString", "FormattedString", "TemplatedString"), Lowering.strings),
    **dict.fromkeys(("DictComp", "StarredDictComp"), lambda to, n: to.comprehension(n, "dict")),
    "Attribute": lambda to, n: nodes.Attribute(to.id(), to.expression(n.value), n.attr.value),
    "Await": lambda to, n: nodes.Await(to.id(), to.expression(n.expression)),
    "BinaryOperation": lambda to, n: nodes.Binary(
        to.id(), to.expression(n.left), _operator(n.operator), to.expression(n.right)
    ),
    "BooleanOperation": lambda to, n: nodes.Boolean(
        to.id(), to.expression(n.left), _operator(n.operator), to.expression(n.right)
    ),
    "Call": Lowering.call,
    "Comparison": Lowering.comparison,
    "Dict": lambda to, n: nodes.Dict(to.id(), tuple(map(to.entry, n.elements))),
    "Ellipsis": lambda to, n: nodes.Dots(to.id()),
    "GeneratorExp": lambda to, n: to.comprehension(n, "generator"),
    "IfExp": lambda to, n: nodes.IfExp(to.id(), *to.each([n.body, n.test, n.orelse])),
    "Index": Lowering.index,
    "Lambda": lambda to, n: nodes.Lambda(to.id(), to.parameters(n.params), to.expression(n.body)),
    "List": lambda to, n: nodes.List(to.id(), to.elements(n)),
    "ListComp": lambda to, n: to.comprehension(n, "list"),
    "NamedExpr": lambda to, n: nodes.Walrus(to.id(), *to.each([n.target, n.value])),
    "Set": lambda to, n: nodes.Set(to.id(), to.elements(n)),
    "SetComp": lambda to, n: to.comprehension(n, "set"),
    "SimpleString": Lowering.string,
    "Slice": lambda to, n: nodes.Slice(to.id(), *map(to.optional, (n.lower, n.upper, n.step))),
    "StarredElement": lambda to, n: nodes.Starred(to.id(), to.expression(n.value)),
    "Subscript": Lowering.subscript,
    "Tuple": lambda to, n: nodes.Tuple(to.id(), to.elements(n)),
    "UnaryOperation": lambda to, n: nodes.Unary(
        to.id(), _operator(n.operator), to.expression(n.expression)
    ),
    "Yield": Lowering.yield_,
}
_STATEMENTS: dict[str, Callable[[Lowering, Any], AnyStatement]] = {
    **dict.fromkeys(("Import", "ImportFrom", "LazyImport", "LazyImportFrom"), Lowering.import_),
    **dict.fromkeys(("Try", "TryStar"), Lowering.try_),
    **dict.fromkeys(
        ("Global", "Nonlocal"),
        lambda to, n: nodes.Share(to.id(), tuple(item.name.value for item in n.names)),
    ),
    "AnnAssign": Lowering.annotated_assign,
    "Assert": lambda to, n: nodes.Assert(to.id(), to.expression(n.test), to.optional(n.msg)),
    "Assign": Lowering.assign,
    "AugAssign": lambda to, n: nodes.AugAssign(
        to.id(), to.target(n.target), _operator(n.operator), to.expression(n.value)
    ),
    "Break": lambda to, n: nodes.Break(to.id()),
    "ClassDef": Lowering.class_,
    "Continue": lambda to, n: nodes.Continue(to.id()),
    "Del": lambda to, n: nodes.Delete(to.id(), to.expression(n.target)),
    "Expr": Lowering.expression_statement,
    "For": lambda to, n: nodes.For(
        to.id(),
        to.expression(n.target),
        to.expression(n.iter),
        to.block(n.body),
        to.clause_body(n.orelse),
        declares_no_sync(n),
    ),
    "FunctionDef": Lowering.function,
    "If": lambda to, n: nodes.If(
        to.id(), to.expression(n.test), to.block(n.body), to.clause_body(n.orelse)
    ),
    "Match": lambda to, n: nodes.Match(
        to.id(), to.expression(n.subject), tuple(map(to.case, n.cases))
    ),
    "Raise": lambda to, n: nodes.Raise(
        to.id(), to.optional(n.exc), to.optional(n.cause and n.cause.item)
    ),
    "Return": lambda to, n: nodes.Return(to.id(), to.optional(n.value)),
    "While": lambda to, n: nodes.While(
        to.id(),
        to.expression(n.test),
        to.block(n.body),
        to.clause_body(n.orelse),
        declares_no_sync(n),
    ),
    "With": Lowering.with_,
}
