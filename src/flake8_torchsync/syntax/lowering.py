"""Turns the statements of LibCST's tree into plain nodes."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal

import libcst as cst

from flake8_torchsync.syntax import nodes
from flake8_torchsync.syntax.comments import declares_no_sync
from flake8_torchsync.syntax.lowering_expressions import ExpressionLowering, operator_of
from flake8_torchsync.syntax.nodes import AnyExpression, AnyStatement, Block


def statements_of(lines: Sequence[cst.CSTNode]) -> Iterator[cst.CSTNode]:
    """Each statement by itself, also where several share a line."""
    for line in lines:
        if type(line) is cst.SimpleStatementLine:
            yield from line.body
        else:
            yield line


def _dotted(node: cst.CSTNode | None) -> str:
    if isinstance(node, cst.Attribute):
        return f"{_dotted(node.value)}.{node.attr.value}"
    return node.value if isinstance(node, cst.Name) else ""


class Lowering(ExpressionLowering):
    """Lowers one top-level statement."""

    def __init__(self, first_id: int, keep_text: bool) -> None:
        super().__init__(first_id, keep_text)
        self._stores: set[str] = set()

    def statement(self, node: Any) -> AnyStatement:
        handler = _STATEMENTS.get(type(node).__name__)
        return handler(self, node) if handler else nodes.Pass(self.id())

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

    def assign(self, node: cst.Assign) -> AnyStatement:
        targets = tuple([self.target(target.target) for target in node.targets])
        value = self.expression(node.value)
        return nodes.Assign(self.id(), targets, value)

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


def _captures(pattern: cst.CSTNode) -> Iterator[str]:
    name = getattr(pattern, "name", None) or getattr(pattern, "rest", None)
    if isinstance(name, cst.Name):
        yield name.value
    for child in pattern.children:
        yield from _captures(child)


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
        to.id(), to.target(n.target), operator_of(n.operator), to.expression(n.value)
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
