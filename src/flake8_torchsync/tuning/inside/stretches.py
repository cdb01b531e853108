"""Which steps of a trial are timed, so that one stretch of them can be compared with another.

A *turn* is a step in which an epoch ends, a model is evaluated or a checkpoint is saved. It can
take longer than a whole stretch. So a stretch has none, or spans whole periods of frequent ones.
"""

from flake8_torchsync.tuning.records import CHECKED_STEPS

SETTLING = 5  # steps after a rest or a turn, in which the GPU's queue fills again


class Stretches:
    """Times are taken at the ends of the steps `first` and `last`."""

    def __init__(self, steps: int, has_more: bool) -> None:
        """Unless the program `has_more` than so many steps, no stretch is put off."""
        self.first = max(CHECKED_STEPS, steps // 3)
        self.length = self._usual_length = steps - self.first - 1
        self._steps, self._has_more = steps, has_more
        self._may_start_over = has_more
        self._latest_turn, self._period = 1, 0

    @property
    def last(self) -> int:
        return self.first + self.length

    @property
    def end(self) -> int:
        """One more, since the step before a turn often has a smaller batch to plan for."""
        return self.last + 1

    def note_turn(self, step: int) -> None:
        period = step - self._latest_turn
        if period <= SETTLING:
            return  # a part of the last one
        self._latest_turn = step
        if period == self._period or not self._may_start_over:
            return
        # Only once, or irregular turns would put it off for ever.
        self._may_start_over = step <= self.first
        self.first = max(self.first, step + SETTLING)
        self._period = period if period < self._steps else 0
        unit = self._period or 1
        self.length = max(self._usual_length // unit, 1) * unit

    def begin_next(self) -> None:
        self.first, self._may_start_over = self.end + SETTLING, self._has_more
