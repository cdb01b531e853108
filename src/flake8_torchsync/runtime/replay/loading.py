"""How fast a loader's workers can deliver, and how many it would take."""

import math
from typing import NamedTuple

from flake8_torchsync.runtime.replay.outcome import LoaderFacts, Outcome
from flake8_torchsync.runtime.replay.pace import Pace

# Enough for a step that later cures make twice as fast.
_RESERVE = 2
# For the stepping thread and the one that pins.
_OWN_CORES = 2


class Supply(NamedTuple):
    """Of the loader that takes most time."""

    loader: LoaderFacts
    work: float  # that it takes to make the batches of a step; 0 if unknown
    free_cores: int  # for each process
    wanted: int  # workers
    is_short: bool  # of cores, for the workers to keep up

    def least_step(self, *, cured: bool) -> float:
        if cured and self.is_short and self.wanted == self.loader.workers:
            return 0.0  # the only cure is less work, and enough less
        workers = self.wanted if cured else self.loader.workers
        return self.work / workers if workers else 0.0


def supply(outcome: Outcome, pace: Pace, processes: int, unstalled: float) -> Supply | None:
    """`unstalled` is the time of a step if its batches were ready."""
    if not pace.in_loader:
        return None
    number = max(pace.in_loader, key=pace.in_loader.__getitem__)
    loader, paced = outcome.loaders[number], pace.ordinary + pace.bursts
    if not loader.workers:
        work = pace.in_loader[number]
    elif pace.is_stalled:
        work = paced * loader.workers
    else:
        work = min(loader.work * pace.batches[number], paced * loader.workers)
    free = max(0, outcome.cores // processes - _OWN_CORES - loader.workers)
    needed = math.ceil(_RESERVE * work / max(unstalled, 1e-4))
    wanted = max(loader.workers, min(needed, loader.workers + free))
    return Supply(loader, work, free, wanted, work > wanted * unstalled)
