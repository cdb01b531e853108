"""Whether a wait finds the GPU idle, or leaves it so, whatever is cured around it."""

from flake8_torchsync.model.events import Cause, Event, Halt, Use, Wait
from flake8_torchsync.syntax.nodes import Node
from flake8_torchsync.timeline.lulls import Lull


class Lasting:
    """The waits of one program that no finding will remove."""

    def __init__(self) -> None:
        self._needed: set[Node] = set()
        self._incurable: set[Node] = set()
        self._uploads: set[Node] = set()  # of batches and the like, which are strict
        self._ahead: set[Node] = set()  # other waits that come just before an incurable one

    def add(self, event: Event, lull: Lull, is_sure: bool) -> None:
        """A `synchronize()` must be one with a purpose. `is_sure`: no branch may skip the event."""
        if isinstance(event, Halt):
            self._needed.add(event.node)
        if not (isinstance(event, Wait) and event.on_gpu):
            return
        if event.use is Use.NEEDED or event.cause is Cause.IDLE:
            self._needed.add(event.node)
        if not event.curable:
            self._incurable.add(event.node)
            self._ahead.update(lull.waits if is_sure else ())
        elif event.cause is Cause.UPLOAD and not event.is_large:
            self._uploads.add(event.node)

    def surely_precede(self, wait: Wait, lull: Lull) -> bool:
        """One that has to stay has just emptied the queue."""
        return wait.costs_only_its_wait and not self._needed.isdisjoint(lull.waits)

    def are_beside(self, wait: Wait, lull: Lull, after_other_file: bool) -> bool:
        """One without a known cure takes its place, if it goes. For an upload, so does another
        upload, or a wait that is reported in another file."""
        follows_upload = wait.is_upload and (
            after_other_file or not self._uploads.isdisjoint(lull.waits)
        )
        follows = follows_upload or not self._incurable.isdisjoint(lull.waits)
        return wait.costs_only_its_wait and (
            follows or (wait.node in self._ahead and not wait.is_large)
        )
