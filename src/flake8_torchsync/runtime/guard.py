"""Blocks that record, forbid or allow syncs, for the user's own tests."""

import inspect
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ContextDecorator, contextmanager
from types import TracebackType
from typing import Any, TypeVar

from flake8_torchsync.runtime.allowances import Allowed, matcher
from flake8_torchsync.runtime.records import Recording, Sync
from flake8_torchsync.runtime.watching import frames, watcher
from flake8_torchsync.runtime.watching.watcher import ObservedWait
from flake8_torchsync.runtime.wording import describe, times

_Function = TypeVar("_Function", bound=Callable[..., Any])

# For each open `forbid_syncs`, the threads that have since entered `allow_syncs`, once for each.
_exempt: dict[object, list[int]] = {}


class SyncError(AssertionError):
    """The host waited for the GPU inside `forbid_syncs()`. `syncs` says where, worst first."""

    def __init__(self, syncs: list[Sync], budget: int = 0) -> None:
        super().__init__(syncs)
        self.syncs, self.budget = syncs, budget

    def __str__(self) -> str:
        head = "the host waited for the GPU"
        if self.budget:
            head += f" {times(_total(self.syncs))}, over the budget of {self.budget}"
        return "\n".join([head, *map(describe, self.syncs)])


def record_syncs() -> AbstractContextManager[list[Sync]]:
    """Yield a list that fills with the waits of all threads, and is sorted worst first at the end.

    Without a GPU the block runs unwatched, with a `RuntimeWarning`.
    """
    return _recording(lambda wait: True, depth=3)


@contextmanager
def _recording(counts: Callable[[ObservedWait], bool], depth: int) -> Iterator[list[Sync]]:
    recording = Recording()

    def listen(wait: ObservedWait) -> None:
        if counts(wait):
            recording.add(wait.place, wait.kind, wait.seconds)

    if obstacle := watcher.obstacle():
        warnings.warn(f"syncs are not being checked: {obstacle}", RuntimeWarning, stacklevel=depth)
        yield recording.syncs
        return
    try:
        with watcher.watching(listen):
            yield recording.syncs
    finally:
        recording.sort()


class _Block(ContextDecorator):
    """A context manager and decorator. Each use runs a new generator, so it can be re-entered."""

    def __init__(self) -> None:
        self._open: dict[int, list[AbstractContextManager[None]]] = {}

    def _run(self) -> AbstractContextManager[None]:
        raise NotImplementedError

    def __enter__(self) -> None:
        block = self._run()
        block.__enter__()
        self._open.setdefault(threading.get_ident(), []).append(block)

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        __tracebackhide__ = True  # pytest then shows the user's block as the place of failure
        try:
            self._open[threading.get_ident()].pop().__exit__(None, None, None)
        except SyncError as failure:
            if error is None:
                raise failure.with_traceback(None) from None

    def __call__(self, function: _Function) -> _Function:
        if (
            inspect.isclass(function)
            or inspect.isgeneratorfunction(function)
            or inspect.iscoroutinefunction(function)
            or inspect.isasyncgenfunction(function)
        ):
            name = type(self).__name__
            raise TypeError(
                f"@{name}() would check nothing, because calling {function!r} "
                f"does not run its body; use `with {name}():` inside it"
            )
        return super().__call__(function)


class forbid_syncs(_Block):
    """A context manager and decorator that raises `SyncError` at its end if the host waited.

    Waits on or below what `allow` names do not count: lines as "train.py:42", and functions as
    themselves or by name. Up to `budget` other waits pass. An exception from the block itself
    takes precedence.
    """

    def __init__(self, *, allow: Allowed | Iterable[Allowed] = (), budget: int = 0) -> None:
        super().__init__()
        if isinstance(budget, bool) or not isinstance(budget, int) or budget < 0:
            raise ValueError(f"budget must be a number of waits, 0 or more, not {budget!r}")
        several = isinstance(allow, Iterable) and not isinstance(allow, str) and not callable(allow)
        self._allowed = [matcher(each) for each in (allow if several else [allow])]  # type: ignore[union-attr]
        self._budget = budget

    @contextmanager
    def _run(self) -> Iterator[None]:
        def counts(wait: ObservedWait) -> bool:
            callers = list(frames.callers(wait.frame))
            return not (
                (exempt and any(frames.acts_for(thread, callers) for thread in exempt))
                or any(allows(frame) for frame in callers for allows in self._allowed)
            )

        exempt = _exempt[counts] = []
        try:
            with _recording(counts, depth=6) as syncs:
                yield
        finally:
            del _exempt[counts]
        if _total(syncs) > self._budget:
            raise SyncError(syncs, self._budget)


class allow_syncs(_Block):
    """A context manager and decorator that exempts this thread from the guards that are open."""

    @contextmanager
    def _run(self) -> Iterator[None]:
        thread, guards = threading.get_ident(), list(_exempt.values())
        for exempt in guards:
            exempt.append(thread)
        try:
            yield
        finally:
            for exempt in guards:
                exempt.remove(thread)


def _total(syncs: list[Sync]) -> int:
    return sum(sync.count for sync in syncs)
