"""Carries out edits in one source, and leaves every other byte as it was."""

import ast
from collections.abc import Sequence
from typing import Any

import libcst as cst

from flake8_torchsync.findings import Edit
from flake8_torchsync.fixes.builders import BUILDERS
from flake8_torchsync.syntax.lowering import Lowering, statements_of
from flake8_torchsync.syntax.nodes import AnyExpression, AnyStatement
from flake8_torchsync.syntax.parsing import REJECTIONS
from flake8_torchsync.syntax.reading import room_to_work


class CannotFix(Exception):
    """The file is left as it is, for the reason given."""


def rewrite(source: str, edits: Sequence[Edit]) -> tuple[str, int]:
    """The new source, and how many of the edits it holds."""
    try:
        with room_to_work():
            return _rewrite(source, edits)
    except (RecursionError, KeyError):
        # LibCST turns some overflows into a KeyError.
        raise CannotFix("its code is nested too deeply for LibCST to rewrite") from None


def _rewrite(source: str, edits: Sequence[Edit]) -> tuple[str, int]:
    try:
        module = cst.parse_module(source)
    except REJECTIONS:
        raise CannotFix("LibCST cannot parse it as it is written") from None
    if module.code != source:
        raise CannotFix("LibCST does not reproduce it byte for byte")
    statements = list(statements_of(module.body))
    origins = {index: _Origins(statements[index]) for index in {e.address[0] for e in edits}}
    transformer = _Rewriter({origins[e.address[0]].of[e.address[1]]: e for e in edits})
    try:
        fixed = module.visit(transformer).code
        ast.parse(fixed)
    except (cst.CSTValidationError, SyntaxError):
        raise CannotFix("a rewrite would not be valid Python there") from None
    return fixed, transformer.applied


class _Origins(Lowering):
    """Lowers a statement again, to learn which of LibCST's nodes each number stands for."""

    def __init__(self, statement: cst.CSTNode) -> None:
        super().__init__(0, set())
        self.of: dict[int, cst.CSTNode] = {}
        self.statement(statement)

    def statement(self, node: Any) -> AnyStatement:
        lowered = super().statement(node)
        self.of[lowered.id] = node
        return lowered

    def expression(self, node: Any) -> AnyExpression:
        lowered = super().expression(node)
        self.of.setdefault(lowered.id, node)
        return lowered


class _Rewriter(cst.CSTTransformer):
    def __init__(self, edits: dict[cst.CSTNode, Edit]) -> None:
        self._edits = edits
        self.applied = 0

    def on_leave(  # type: ignore[override]
        self, original_node: cst.CSTNode, updated_node: cst.CSTNode
    ) -> cst.CSTNode | cst.FlattenSentinel[cst.CSTNode]:
        edit = self._edits.get(original_node)
        if edit and edit.kind in BUILDERS:
            self.applied += 1
            return BUILDERS[edit.kind](updated_node, edit.text)
        if isinstance(original_node, cst.SimpleStatementLine):
            edit = self._edits.get(original_node.body[0])
            if edit and edit.kind == "insert":
                self.applied += 1
                # Blank lines and comments stay above both statements.
                added = cst.parse_statement(edit.text)
                added = added.with_changes(leading_lines=original_node.leading_lines)
                return cst.FlattenSentinel([added, updated_node.with_changes(leading_lines=())])
        return updated_node
