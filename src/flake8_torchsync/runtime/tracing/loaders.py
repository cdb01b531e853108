"""Times what the stepping thread spends in torch's data loaders."""

import contextlib
import os
import sys
import threading
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from time import perf_counter
from typing import Any
from weakref import WeakKeyDictionary

from torch.utils.data._utils import worker
from torch.utils.data.dataloader import DataLoader, _BaseDataLoaderIter

from flake8_torchsync import machine
from flake8_torchsync.runtime.replay.outcome import Fetch, LoaderFacts, Stack, users_line
from flake8_torchsync.runtime.tracing.whereabouts import Stacks
from flake8_torchsync.runtime.watching.patches import replace, wrapper_of

# The workers' CPU time is read after the first so many batches, and then at each doubling.
_FIRST_READING = 8
_KEPT = 1000


@dataclass
class _Pass:
    loader: int
    batches: int = 0
    cpu_seconds: float = 0.0  # at the first reading


class Loaders:
    def __init__(self, stacks: Stacks, undo: ExitStack) -> None:
        self.thread = threading.get_ident()
        self.known: list[LoaderFacts] = []
        self._stacks = stacks
        self._numbers: dict[object, int] = {}
        self._passes = WeakKeyDictionary[object, _Pass]()
        self._fetches: list[Fetch] = []
        self._since_iter = 0.0
        self._is_inside = False
        for owner, name, note in (
            (DataLoader, "__iter__", self._note_iter),
            (_BaseDataLoaderIter, "__next__", self._note_next),
        ):
            replace(undo, owner, name, self._timed(getattr(owner, name), note))

    def take(self) -> tuple[Fetch, ...]:
        """Those since the last call."""
        fetches, self._fetches = tuple(self._fetches), []
        return fetches

    def _timed(
        self, original: Callable[[Any], Any], note: Callable[[Any, float], None]
    ) -> Callable[..., Any]:
        def timed(subject: Any) -> Any:
            if self._is_inside or threading.get_ident() != self.thread:
                return original(subject)
            self._is_inside, start = True, perf_counter()
            try:
                return original(subject)
            finally:
                self._is_inside = False
                note(subject, perf_counter() - start)

        return wrapper_of(original, timed)

    def _note_iter(self, loader: object, seconds: float) -> None:
        self._since_iter += seconds

    def _note_next(self, batches: Any, seconds: float) -> None:
        if batches not in self._passes:
            self._passes[batches] = _Pass(self._number(batches))
        this = self._passes[batches]
        workers = getattr(batches, "_workers", ())
        # Workers are stopped in the `next` that finds no more batches.
        restarts = bool(workers and (self._since_iter or batches._shutdown))
        fetch = Fetch(this.loader, seconds + self._since_iter, restarts)
        self._since_iter = 0.0
        if len(self._fetches) == _KEPT:  # a long evaluation, or a program without steps
            last = self._fetches.pop()
            fetch = fetch._replace(seconds=fetch.seconds + last.seconds)
        self._fetches.append(fetch)
        this.batches += 1
        if workers and this.batches >= _FIRST_READING and this.batches.bit_count() == 1:
            self._read_work(this, [each.pid for each in workers])

    def _read_work(self, this: _Pass, workers: list[int]) -> None:
        with contextlib.suppress(OSError):  # they have ended, or this is not Linux
            seconds = sum(map(_cpu_seconds, workers))
            if this.batches == _FIRST_READING:
                this.cpu_seconds = seconds
            else:
                work = (seconds - this.cpu_seconds) / (this.batches - _FIRST_READING)
                self.known[this.loader] = self.known[this.loader]._replace(work=work)

    def _number(self, batches: Any) -> int:
        """A loader that is made anew for each epoch is still the same one."""
        stack = self._stacks.of(sys._getframe())
        workers = batches._num_workers
        ahead = workers * getattr(batches, "_prefetch_factor", 0)
        facts = LoaderFacts(stack, workers, ahead, batches._pin_memory, batches._persistent_workers)
        number = self._numbers.setdefault(
            (_line(self._stacks.known[stack]), facts[1:]), len(self.known)
        )
        if number == len(self.known):
            self.known.append(facts)
        return number


def before_workers(action: Callable[[], None], undo: ExitStack) -> None:
    """Call `action` in each worker's process, before it loads anything."""
    original = worker._worker_loop

    def work(*args: Any, **kwargs: Any) -> None:
        action()
        original(*args, **kwargs)

    replace(undo, worker, "_worker_loop", wrapper_of(original, work))


def _line(stack: Stack) -> object:
    return (line := users_line(stack)) and line[:2]


def _cpu_seconds(pid: int) -> float:
    user, system = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def cores() -> int:
    """Those that this process may use, also in a container."""
    count = machine.cores()
    with contextlib.suppress(OSError, ValueError):  # no quota
        quota, period = map(int, Path("/sys/fs/cgroup/cpu.max").read_text().split())
        return max(1, min(count, quota // period))
    return count
