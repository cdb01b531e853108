"""The comment that declares a statement free of waits."""

import re
from collections.abc import Iterator
from typing import Any

import libcst as cst

_NO_SYNC = re.compile(r"#\s*torchsync\s*:\s*no[-_]?sync\b", re.IGNORECASE)


def declares_no_sync(node: cst.FunctionDef | cst.For | cst.While | cst.With) -> bool:
    comments = (getattr(end, "comment", None) for end in _line_ends(node))
    return any(_NO_SYNC.search(comment.value) for comment in comments if comment)


def _line_ends(node: Any) -> Iterator[object]:
    """Where the header ends, and where its first line does if a bracket breaks it."""
    yield getattr(node.body, "header", None) or node.body.trailing_whitespace
    if type(node) is cst.FunctionDef:
        yield getattr(node.whitespace_before_params, "first_line", None)
        return
    first = node.items[0].item if type(node) is cst.With else getattr(node, "iter", None)
    first = first or node.test
    brackets = (getattr(node, "lpar", None), *first.lpar, getattr(first, "lbracket", None))
    for space in (getattr(bracket, "whitespace_after", None) for bracket in brackets):
        yield getattr(space, "first_line", None)
    yield getattr(getattr(first, "whitespace_before_args", None), "first_line", None)
