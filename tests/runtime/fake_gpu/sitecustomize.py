"""On PYTHONPATH, gives a CPU build of torch just enough of a GPU to be traced.

`torch.cuda.init()` starts it, `torch.launch()` runs a short kernel, and `torch.wait()` warns as a
wait does.
"""

import itertools
import json
import os
import threading
import time
import types
import warnings

from flake8_torchsync.runtime.watching.imports import AfterImport
from flake8_torchsync.runtime.watching.warning_tap import SYNC_WARNING

events = []
numbers = itertools.count()


def call(name, kernel=None):
    facts = {"correlation": next(numbers)}
    event = {"ph": "X", "ts": time.perf_counter() * 1e6, "dur": 1, "args": facts}
    events.append({**event, "cat": "cuda_runtime", "name": name, "tid": threading.get_ident()})
    if kernel:
        events.append({**event, "cat": "kernel", "name": kernel})


class Event:
    def __init__(self, enable_timing=False):
        pass

    def record(self, stream):
        self.time = time.perf_counter()

    def synchronize(self):
        pass

    def elapsed_time(self, other):
        return (other.time - self.time) * 1000


class Profiler:
    def __init__(self):
        self.kineto_results = self

    def __enter__(self):
        events.clear()

    def __exit__(self, *_):
        self.events = list(events)

    def save(self, path):
        with open(path, "w") as file:
            json.dump({"traceEvents": self.events}, file)


def pretend():
    import torch

    started, queued = [], []

    def is_initialized():
        return started == [os.getpid()]

    def init():
        started[:] = [os.getpid()]
        while queued:
            queued.pop(0)()

    def launch(name="kernel"):
        call("cudaLaunchKernel", name)

    def wait():
        call("cudaStreamSynchronize")
        warnings.warn(SYNC_WARNING, stacklevel=1)

    # Their frames are to be torch's, as those of the real things are.
    scope = {**globals(), "__name__": "torch._tensor"}
    scope["call"] = types.FunctionType(call.__code__, scope, argdefs=call.__defaults__)
    torch.wait = types.FunctionType(wait.__code__, scope)
    torch.launch = types.FunctionType(launch.__code__, scope, argdefs=launch.__defaults__)
    stream = types.SimpleNamespace(query=lambda: call("cudaStreamQuery"))
    for name in ("synchronize", "emptyCache", "set_sync_debug_mode", "get_sync_debug_mode"):
        setattr(torch._C, f"_cuda_{name}", lambda *_: 0)
    vars(torch.cuda).update(
        Event=Event,
        _lazy_call=lambda call, **seed: call() if is_initialized() else seed or queued.append(call),
        current_stream=lambda device=None: stream,
        device_count=lambda: 1,
        init=init,
        is_current_stream_capturing=lambda: False,
        is_initialized=is_initialized,
        mem_get_info=lambda: (2**35, 2**35),
        max_memory_reserved=lambda device: 1,
        synchronize=lambda device=None: None,
    )
    from flake8_torchsync.runtime.tracing import gpu, sources
    from flake8_torchsync.runtime.watching import watcher

    gpu._profiler = Profiler
    sources._gpu_of = lambda tensors: next((each.device for each in tensors), None)
    watcher.obstacle = lambda: None


AfterImport("torch", pretend).install()
