"""What a rule is made of."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import libcst as cst

from flake8_torchsync.rules.analysis import Analysis


class Rewrite(NamedTuple):
    """Replaces `target` by what `build` makes of it, or puts that statement on a line before it."""

    target: cst.CSTNode
    build: Callable[[cst.CSTNode], cst.CSTNode]
    safe: bool
    before: bool = False


class Report(NamedTuple):
    node: cst.CSTNode
    problem: str
    evidence: str
    advice: str
    rewrite: Rewrite | None = None
    # Of the reports in one statement with the same topic, or else problem, the first is enough.
    topic: str = ""


class Rule(NamedTuple):
    code: str
    name: str
    summary: str
    documentation: str  # Markdown. Its first example must fire, and its second must not.
    check: Callable[[Analysis], Iterable[Report]]
    strict: bool = False

    @property
    def page(self) -> str:
        mode = " Reported in strict mode only." if self.strict else ""
        return f"## {self.code} {self.name}\n\n{self.summary}{mode}\n{self.documentation}"
