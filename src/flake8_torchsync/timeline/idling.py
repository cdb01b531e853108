"""Whether a wait finds the GPU idle, whatever is cured before it."""

from flake8_torchsync.model.events import Cause, Event, Halt, Use, Wait
from flake8_torchsync.syntax.nodes import Node
from flake8_torchsync.timeline.lulls import Lull


class Lasting:
    """The waits of one program that no finding will remove."""

    def __init__(self) -> None:
        self._needed: set[Node] = set()
        self._downloads: set[Node] = set()  # they have no known cure, like the next
        self._others: set[Node] = set()
        self._followed: set[Node] = set()  # the first of each lull that such a wait comes in

    def add(self, event: Event, lull: Lull) -> None:
        """A `synchronize()` or the like must be one that serves a purpose."""
        if isinstance(event, Wait) and not event.curable and lull.first:
            self._followed.add(lull.first)
        if not isinstance(event, Wait):
            self._needed.update([event.node] if isinstance(event, Halt) else ())
        elif event.use is Use.NEEDED or event.cause is Cause.IDLE:
            self._needed.add(event.node)
        elif not event.curable and event.moves_data:
            self._downloads.add(event.node)
        elif not event.curable or (event.cause is Cause.UPLOAD and not event.is_large):
            self._others.add(event.node)

    def surely_precede(self, wait: Wait, lull: Lull) -> bool:
        """One that has to stay has just emptied the queue."""
        return wait.costs_only_its_wait and not self._needed.isdisjoint(lull.waits)

    def likely_precede(self, wait: Wait, lull: Lull) -> bool:
        """The same for a download that has no known cure, or for an upload beside any such wait."""
        is_beside = (lull.first or wait.node) in self._followed and not wait.is_large
        is_drained = wait.is_upload and (is_beside or not self._others.isdisjoint(lull.waits))
        return wait.costs_only_its_wait and (
            is_drained or not self._downloads.isdisjoint(lull.waits)
        )
