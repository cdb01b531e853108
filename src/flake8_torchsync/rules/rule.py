"""What a rule is made of."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from flake8_torchsync.rules.analysis import Analysis, Fix
from flake8_torchsync.syntax.nodes import Node


class Violation(NamedTuple):
    node: Node
    problem: str
    evidence: str
    advice: str
    fix: Fix | None = None
    # Of the reports in one statement with the same topic, or else problem, the first is enough.
    topic: str = ""


class Rule(NamedTuple):
    code: str
    name: str
    summary: str
    documentation: str  # Markdown. Its first example must fire, and its second must not.
    check: Callable[[Analysis], Iterable[Violation]]
    strict: bool = False
    overrules: bool = False  # what it reports, the other rules do not

    @property
    def page(self) -> str:
        mode = " Reported in strict mode only." if self.strict else ""
        return f"## {self.code} {self.name}\n\n{self.summary}{mode}\n{self.documentation}"
