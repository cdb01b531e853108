"""Source text as Python's own parser sees it: the judge of validity, limits and positions."""

import ast
import gc
import sys
import threading
import warnings
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from hashlib import blake2b

from flake8_torchsync.syntax import limits
from flake8_torchsync.syntax.nodes import ORDINAL_BITS

# Room for the deepest code that the limits allow, well within an 8 MB stack.
_RECURSION_LIMIT = 8000
_ONE_AT_A_TIME = threading.RLock()


def read(source: str) -> tuple[ast.Module, list[str]]:
    """The `ast` and the lines of a source. Raises Unanalysable."""
    limits.check_size(source)
    lines = source.replace("\r\n", "\n").replace("\r", "\n").split("\n")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return ast.parse("\n".join(lines)), lines
    except (SyntaxError, ValueError) as error:
        cause = error.msg if isinstance(error, SyntaxError) else error
        line = min(getattr(error, "lineno", None) or 1, len(lines))
        reason = f"it is not valid Python {sys.version_info[0]}.{sys.version_info[1]} ({cause})"
        raise limits.Unanalysable(reason, "fix it, or lint with a newer Python", line) from None


def statements_in(top: ast.AST) -> Iterator[tuple[ast.stmt, str]]:
    """Every statement in source order, with the `Class.function` that it is in."""
    stack: list[tuple[ast.AST, str]] = [(top, "")]
    while stack:
        node, scope = stack.pop()
        if isinstance(node, ast.stmt):
            yield node, scope
        if isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)):
            scope = f"{scope}.{node.name}" if scope else node.name
        if hasattr(node, "body") or hasattr(node, "cases"):
            for block in ("cases", "finalbody", "orelse", "handlers", "body"):
                stack += [(child, scope) for child in reversed(getattr(node, block, ()))]


def first_ids(path: str, tree: ast.Module, lines: list[str]) -> list[int]:
    """Where the node ids of each top-level statement begin.

    They derive from the statement's first line, so they outlast edits to the rest of the file.
    """
    seen = Counter[str]()
    ids = []
    for statement in tree.body:
        start = lines[statement.lineno - 1][:200]
        seen[start] += 1
        label = f"{path}\n{start}\n{seen[start]}".encode(errors="replace")
        number = int.from_bytes(blake2b(label, digest_size=8).digest(), "big")
        ids.append(number >> ORDINAL_BITS << ORDINAL_BITS)
    return ids


@contextmanager
def room_to_work() -> Iterator[None]:
    """Allow deep recursion, and spare the collector from scanning trees again and again.

    Both settings belong to the process, so threads take turns.
    """
    with _ONE_AT_A_TIME:
        limit, collecting = sys.getrecursionlimit(), gc.isenabled()
        sys.setrecursionlimit(max(limit, _RECURSION_LIMIT))
        gc.disable()
        try:
            yield
        finally:
            sys.setrecursionlimit(limit)
            if collecting:
                gc.enable()
