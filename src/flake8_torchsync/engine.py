"""The one entry that the plugin and the command share."""

import ast
import gc
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from flake8_torchsync.config import Settings
from flake8_torchsync.findings import Finding
from flake8_torchsync.syntax import limits

_SIGNS_OF_TORCH = ("torch", ".cuda(", "non_blocking")
# Room for the deepest code that the limits allow, well within an 8 MB stack.
_RECURSION_LIMIT = 8000


def uses_torch(source: str) -> bool:
    """A cheap screen. Nothing is reported for a file that fails it."""
    return any(sign in source for sign in _SIGNS_OF_TORCH)


def check(source: str, settings: Settings, tree: ast.Module | None = None) -> list[Finding]:
    """The findings in `source`, in order. What goes wrong becomes one TSY001."""
    if not uses_torch(source):
        return []
    try:
        with room_to_work():
            tree, lines = read(source, tree)
            # LibCST takes a quarter of a second to import, so only files that need it pay.
            from flake8_torchsync.rules.apply import lint
            from flake8_torchsync.syntax.parsing import parse, without_validation

            with without_validation():
                return list(lint(parse("\n".join(lines), tree), tree, lines, settings))
    except limits.Unanalysable as error:
        failure = error
    except (RecursionError, MemoryError):
        failure = limits.too_deep()
    except Exception as error:
        # Only the type: formatting some of LibCST's errors recurses without end.
        reason = f"flake8-torchsync failed with {type(error).__name__}"
        failure = limits.Unanalysable(reason, "please report it, with the file")
    problem = f"this file could not be analysed because {failure}"
    return [Finding(failure.line, 0, failure.line, 0, "TSY001", problem, "", failure.advice)]


def read(source: str, tree: ast.Module | None = None) -> tuple[ast.Module, list[str]]:
    """The `ast` and the lines of a source that is within the limits."""
    limits.check_size(source)
    lines = source.replace("\r\n", "\n").replace("\r", "\n").split("\n")
    if tree is None:
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                tree = ast.parse("\n".join(lines))
        except (SyntaxError, ValueError) as error:
            cause = error.msg if isinstance(error, SyntaxError) else error
            line = min(getattr(error, "lineno", None) or 1, len(lines))
            reason = f"it is not valid Python {sys.version_info[0]}.{sys.version_info[1]} ({cause})"
            raise limits.Unanalysable(reason, "fix it, or lint with a newer Python", line) from None
    limits.check_shape(tree, lines)
    return tree, lines


@contextmanager
def room_to_work() -> Iterator[None]:
    """Allow deep recursion, and spare the collector from scanning the tree again and again."""
    limit, collecting = sys.getrecursionlimit(), gc.isenabled()
    sys.setrecursionlimit(max(limit, _RECURSION_LIMIT))
    gc.disable()
    try:
        yield
    finally:
        sys.setrecursionlimit(limit)
        if collecting:
            gc.enable()
