"""Parses with LibCST, also the valid code that it rejects."""

import ast
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import libcst as cst

from flake8_torchsync.syntax.limits import Unanalysable

REJECTIONS = (cst.ParserSyntaxError, cst.CSTValidationError)
_ONE_AT_A_TIME = threading.RLock()


def parse(source: str, tree: ast.Module) -> cst.Module:
    """Positions come from `tree`, so the layout of the text that LibCST sees does not matter."""
    try:
        return cst.parse_module(source)
    except REJECTIONS:
        pass
    try:
        return cst.parse_module(_normalized(tree))
    except REJECTIONS:
        raise Unanalysable(
            "LibCST cannot parse it", "upgrade LibCST, or exclude the file"
        ) from None


@contextmanager
def without_validation() -> Iterator[None]:
    """LibCST checks each node as it is made, though `ast` has accepted the source already.

    Keep it off for as long as the tree is used: `children` makes nodes anew.
    """
    with _ONE_AT_A_TIME:
        validate = cst.CSTNode.__post_init__
        cst.CSTNode.__post_init__ = lambda self: None  # type: ignore[method-assign]
        try:
            yield
        finally:
            cst.CSTNode.__post_init__ = validate  # type: ignore[method-assign]


def _normalized(tree: ast.Module) -> str:
    for node in ast.walk(tree):
        if isinstance(node, ast.AnnAssign) and isinstance(node.target, ast.Name):
            node.simple = 1
    return ast.unparse(tree)
