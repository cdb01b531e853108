"""Applies the rewrites that rules offer, and leaves every other byte as it was."""

import ast
from collections.abc import Callable
from typing import NamedTuple

import libcst as cst

from flake8_torchsync.config import Settings
from flake8_torchsync.engine import check, read, room_to_work
from flake8_torchsync.findings import Finding
from flake8_torchsync.rules.apply import lint
from flake8_torchsync.rules.rule import Rewrite
from flake8_torchsync.syntax.parsing import REJECTIONS

# One rewrite can uncover another, as when a sync at one timer moves the fault to the next.
MAX_ROUNDS = 10


class CannotFix(Exception):
    """The file is left as it is, for the reason given."""


class Fixed(NamedTuple):
    source: str
    count: int  # type: ignore[assignment]


def fix(
    source: str,
    settings: Settings,
    wanted: Callable[[list[Finding], str], list[Finding]],
    unsafe: bool,
) -> Fixed:
    """Rewrite the findings that `wanted` keeps, until none is left that can be rewritten."""
    levels = ("safe", "unsafe") if unsafe else ("safe",)
    count = 0
    for _ in range(MAX_ROUNDS):
        chosen = [f for f in wanted(check(source, settings), source) if f.fix in levels]
        if not chosen:
            break
        try:
            with room_to_work():
                source, applied = _apply(source, settings, chosen)
        except (RecursionError, KeyError):
            # LibCST turns some overflows into a KeyError.
            raise CannotFix("its code is nested too deeply for LibCST to rewrite") from None
        if not applied:
            break
        count += applied
    return Fixed(source, count)


def _apply(source: str, settings: Settings, chosen: list[Finding]) -> tuple[str, int]:
    try:
        module = cst.parse_module(source)
    except REJECTIONS:
        raise CannotFix("LibCST cannot parse it as it is written") from None
    if module.code != source:
        raise CannotFix("LibCST does not reproduce it byte for byte")
    rewrites = lint(module, *read(source), settings)
    transformer = _Rewriter([rewrite for finding in chosen if (rewrite := rewrites.get(finding))])
    try:
        fixed = module.visit(transformer).code
        ast.parse(fixed)
    except (cst.CSTValidationError, SyntaxError):
        raise CannotFix("a rewrite would not be valid Python there") from None
    return fixed, transformer.applied


class _Rewriter(cst.CSTTransformer):
    def __init__(self, rewrites: list[Rewrite]) -> None:
        self._replace = {r.target: r for r in rewrites if not r.before}
        self._before = {r.target: r for r in rewrites if r.before}
        self.applied = 0

    def on_leave(  # type: ignore[override]
        self, original_node: cst.CSTNode, updated_node: cst.CSTNode
    ) -> cst.CSTNode | cst.FlattenSentinel[cst.CSTNode]:
        if original_node in self._replace:
            self.applied += 1
            return self._replace[original_node].build(updated_node)
        if isinstance(original_node, cst.SimpleStatementLine):
            first = original_node.body[0]
            if first in self._before:
                self.applied += 1
                # Blank lines and comments stay above both statements.
                added = self._before[first].build(first)
                added = added.with_changes(leading_lines=original_node.leading_lines)
                return cst.FlattenSentinel([added, updated_node.with_changes(leading_lines=())])
        return updated_node
