"""On PYTHONPATH, gives a CPU build of torch just enough of a GPU to be traced.

`torch.cuda.init()` starts it, and `torch.wait()` warns as a wait does. There is no profiler.
"""

import os
import time
import warnings

from flake8_torchsync.runtime.watching.imports import AfterImport
from flake8_torchsync.runtime.watching.warning_tap import SYNC_WARNING


class Event:
    def __init__(self, enable_timing=False):
        pass

    def record(self, stream):
        self.time = time.perf_counter()

    def synchronize(self):
        pass

    def elapsed_time(self, other):
        return (other.time - self.time) * 1000


def pretend():
    import torch

    started, queued = [], []

    def is_initialized():
        return started == [os.getpid()]

    def init():
        started[:] = [os.getpid()]
        while queued:
            queued.pop(0)()

    def wait():
        warnings.warn(SYNC_WARNING, stacklevel=1)

    def no_profiler(device=None):
        raise RuntimeError("there is none")

    # Its frame is to be torch's, as that of the real thing is.
    torch.wait = type(wait)(wait.__code__, {**globals(), "__name__": "torch._tensor"})
    for name in ("synchronize", "emptyCache", "set_sync_debug_mode", "get_sync_debug_mode"):
        setattr(torch._C, f"_cuda_{name}", lambda *_: 0)
    vars(torch.cuda).update(
        Event=Event,
        _lazy_call=lambda call, **seed: call() if is_initialized() else seed or queued.append(call),
        current_stream=lambda device=None: None,
        device_count=lambda: 1,
        init=init,
        is_current_stream_capturing=lambda: False,
        is_initialized=is_initialized,
        max_memory_reserved=lambda device: 1,
        synchronize=no_profiler,
    )
    from flake8_torchsync.runtime.tracing import sources
    from flake8_torchsync.runtime.watching import watcher

    sources._gpu_of = lambda tensors: next((each.device for each in tensors), None)
    watcher.obstacle = lambda: None


AfterImport("torch", pretend).install()
