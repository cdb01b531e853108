"""Traces every other stretch of a loop's steps, so that the host's drift falls on both alike."""

import statistics

import torch

from flake8_torchsync.runtime.replay import pace
from flake8_torchsync.runtime.tracing.tracer import Tracer

SETTLING = 3  # steps at the start of a stretch, which are left out


class Pairing:
    """Call `step` once in each step. A stretch has `length` timed steps."""

    def __init__(self, length):
        self._length, self._count = length, 0
        self.plain, self.traced, self.reported = [], [], []

    def step(self):
        stretch, at = divmod(self._count, SETTLING + self._length + 1)
        self._count += 1
        if stretch % 2 and at == 0:
            # This limit gives such a warm-up, and no profile. Nothing stops at it.
            self._tracer = Tracer(4 * SETTLING)
        elif at == SETTLING:
            self._start = _now()
        elif at == SETTLING + self._length:
            end = _now()
            if stretch % 2:
                self.reported.append(pace.measure(self._tracer.finish()).mean)
            end.synchronize()
            seconds = self._start.elapsed_time(end) / 1000 / self._length
            (self.traced if stretch % 2 else self.plain).append(seconds)

    def excess(self, times):
        """Over the untraced stretch before each: the mean share, and its standard error."""
        shares = [each / plain - 1 for each, plain in zip(times, self.plain, strict=False)]
        return statistics.fmean(shares), statistics.stdev(shares) / len(shares) ** 0.5


def _now():
    event = torch.cuda.Event(enable_timing=True)
    event.record()
    return event
