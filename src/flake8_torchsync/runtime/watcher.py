"""Feeds the open recordings. Torch is hooked for as long as there is one."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from types import FrameType

from flake8_torchsync.runtime.frames import blame
from flake8_torchsync.runtime.records import Kind, Recording

# Reentrant, because a signal handler or a finalizer can sync in the middle of a report.
_lock = threading.RLock()
_recordings: list[Recording] = []
_hooks = ExitStack()


def obstacle() -> str | None:
    """Why no GPU can be watched here, if that is so. Imports torch."""
    try:
        import torch
    except ImportError as error:
        return f"torch cannot be imported ({error})"
    if not torch.cuda.is_available():
        return f"torch {torch.__version__} finds no CUDA GPU"
    if not hasattr(torch._C._dynamo.eval_frame, "set_code_exec_strategy"):
        return f"torch {torch.__version__} is older than 2.7"
    return None


@contextmanager
def watching(recording: Recording) -> Iterator[None]:
    from flake8_torchsync.runtime import hooks

    with _lock:
        if not _recordings:
            _hooks.enter_context(hooks.install(_report))
        _recordings.append(recording)
    try:
        yield
    finally:
        with _lock:
            _recordings.remove(recording)
            recording.sort()
            if not _recordings:
                _hooks.close()


def _report(frame: FrameType, kind: Kind, seconds: float) -> None:
    place = blame(frame)
    with _lock:
        for recording in _recordings:
            recording.add(place, kind, seconds)
