"""The events that depend on order, which the timeline finds."""

from flake8_torchsync.model.events import Event
from flake8_torchsync.syntax.nodes import Expression, Node


class EarlyRead(Event, frozen=True):
    subject: Expression
    copy: Node


class Escape(Event, frozen=True):
    """A download is returned to code that we do not see."""

    subject: Expression
    copy: Node


class Overwrite(Event, frozen=True):
    subject: Expression
    copy: Node
    next_turn: bool


class EarlyStop(Event, frozen=True):
    work: Node
    in_library: bool = False  # the node is a call that reads the clock itself


class EarlyStart(Event, frozen=True):
    work: Node | None  # None: only the `synchronize()` right after it shows that work is pending


class UnfinishedEvent(Event, frozen=True):
    record: Node
    subject: Expression


class ColdCall(Event, frozen=True):
    subject: Expression
    start: Node
    profiled: bool
    # If each turn of a loop is timed apart, the first matters only when these are averaged.
    lap: Node | None
