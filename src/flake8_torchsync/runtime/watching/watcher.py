"""Tells the listeners of each wait. Torch is hooked for as long as there is one."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from types import FrameType
from typing import NamedTuple

from flake8_torchsync.runtime.records import Kind, Place
from flake8_torchsync.runtime.replay.timeline import Heard
from flake8_torchsync.runtime.watching import frames
from flake8_torchsync.runtime.watching.stopwatch import Stopwatch


class ObservedWait(NamedTuple):
    place: Place
    kind: Kind
    seconds: float
    frame: FrameType  # valid only during the listener's call
    heard: Heard
    at: float  # when the hook took over, by `perf_counter`


# Reentrant, because a signal handler or a finalizer can sync in the middle of a report.
_lock = threading.RLock()
_listeners: list[Callable[[ObservedWait], None]] = []
_hooks = ExitStack()
_unwatched: set[int] = set()
_stopwatch: Stopwatch


def obstacle() -> str | None:
    """Why no GPU can be watched here, if that is so. Imports torch."""
    try:
        import torch
    except ImportError as error:
        return f"torch cannot be imported ({error})"
    if not torch.cuda.is_available():
        return f"torch {torch.__version__} finds no CUDA GPU"
    return None if can_hook() else f"torch {torch.__version__} is older than 2.7"


def can_hook() -> bool:
    """Unlike `obstacle`, this leaves the GPUs alone."""
    import torch

    compiler = getattr(getattr(torch._C, "_dynamo", None), "eval_frame", None)
    return hasattr(compiler, "set_code_exec_strategy") and hasattr(torch._C, "_cuda_synchronize")


@contextmanager
def watching(listener: Callable[[ObservedWait], None]) -> Iterator[Stopwatch]:
    from flake8_torchsync.runtime.watching import hooks

    global _stopwatch
    try:
        with _lock:
            _listeners.append(listener)
            if len(_listeners) == 1:
                _stopwatch = hooks.install(_report, _hooks)
        yield _stopwatch
    finally:
        with _lock:
            _listeners.remove(listener)
            if not _listeners:
                _hooks.close()


@contextmanager
def unwatched() -> Iterator[None]:
    """For this thread's waits that are ours and not the program's."""
    _unwatched.add(threading.get_ident())
    try:
        yield
    finally:
        _unwatched.discard(threading.get_ident())


def _report(frame: FrameType | None, kind: Kind, seconds: float, heard: Heard, at: float) -> None:
    if threading.get_ident() in _unwatched:
        return
    if frame is None:
        frame = sys._current_frames()[threading.main_thread().ident or 0]
        place = frames.blame_native(frame)
    else:
        place = frames.blame(frame)
    wait = ObservedWait(place, kind, seconds, frame, heard, at)
    with _lock:
        for listener in _listeners:
            listener(wait)
