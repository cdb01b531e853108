"""What the timeline reports to the rules."""

from typing import NamedTuple

from libcst import BaseExpression, CSTNode


class EarlyRead(NamedTuple):
    node: CSTNode
    subject: BaseExpression
    copy: CSTNode


class Overwrite(NamedTuple):
    node: CSTNode
    subject: BaseExpression
    copy: CSTNode
    next_turn: bool


class EarlyStop(NamedTuple):
    clock: CSTNode
    work: CSTNode


class EarlyStart(NamedTuple):
    clock: CSTNode
    work: CSTNode | None  # None: only the `synchronize()` right after it shows that work is pending


class UnfinishedEvent(NamedTuple):
    node: CSTNode
    record: CSTNode
    subject: BaseExpression


class ColdCall(NamedTuple):
    node: CSTNode
    subject: BaseExpression
    start: CSTNode
    profiled: bool
    # If each turn of a loop is timed apart, the first matters only when these are averaged.
    lap: CSTNode | None


Hazard = EarlyRead | Overwrite | EarlyStop | EarlyStart | UnfinishedEvent | ColdCall
