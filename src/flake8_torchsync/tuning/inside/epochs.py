"""Cuts epochs short, so that a trial comes to what a program does between them."""

from collections.abc import Iterator
from contextlib import ExitStack
from itertools import islice
from typing import Any

from torch.utils.data import DataLoader

from flake8_torchsync.runtime.watching.patches import replace

_BATCHES = 16  # so that the fewest steps of a trial hold two ends


class _FirstBatches:
    def __init__(self, sampler: Any) -> None:
        self._sampler = sampler

    def __iter__(self) -> Iterator[object]:
        return islice(self._sampler, _BATCHES)

    def __len__(self) -> int:
        return min(len(self._sampler), _BATCHES)


def cut_short(undo: ExitStack) -> None:
    """At the sampler, so that `len(loader)` is right, by which a loop tells its last batch."""
    sampler_of = vars(DataLoader)["_index_sampler"].fget
    replace(undo, DataLoader, "_index_sampler", property(lambda it: _FirstBatches(sampler_of(it))))
