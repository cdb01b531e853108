"""What the tracer itself asks of the GPU: a clock, and a profile of a few steps."""

import json
import os
import tempfile
import time
import warnings
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import pairwise
from typing import Any

import torch

from flake8_torchsync.runtime.replay import kineto
from flake8_torchsync.runtime.replay.outcome import TimedStep
from flake8_torchsync.runtime.replay.timeline import Notes
from flake8_torchsync.runtime.watching.patches import replace, wrapper_of
from flake8_torchsync.runtime.watching.watcher import unwatched

_TIMED_AT_MOST = 500


def is_running() -> bool:
    """False before CUDA starts, and while a graph is captured, when nothing really runs."""
    return torch.cuda.is_initialized() and not torch.cuda.is_current_stream_capturing()  # type: ignore[no-untyped-call]


def was_used() -> bool:
    return torch.cuda.is_initialized() and any(  # type: ignore[no-untyped-call]
        map(torch.cuda.max_memory_reserved, range(torch.cuda.device_count()))
    )


def rank() -> int | None:
    joined = torch.distributed.is_available() and torch.distributed.is_initialized()
    return torch.distributed.get_rank() if joined else None


def is_rocm() -> bool:
    return torch.version.hip is not None


def can_detach_profiler() -> bool:
    """Before CUDA 12.6, torch warns that a later profile of a CUDA graph could crash."""
    return tuple(map(int, (torch.version.cuda or "0").split("."))) >= (12, 6)


class Clock:
    """Times steps by events on the GPU, since a host that never waits runs ahead of them."""

    def __init__(self, device: torch.device | None) -> None:
        self._device = device
        self._ends: deque[tuple[torch.cuda.Event, TimedStep | None]] = deque(
            maxlen=_TIMED_AT_MOST + 1
        )

    def end_step(self, step: TimedStep | None) -> None:
        """`step` lacks only its time. With None, it is left out."""
        event = torch.cuda.Event(enable_timing=True)  # type: ignore[no-untyped-call]
        event.record(torch.cuda.current_stream(self._device))
        self._ends.append((event, step))

    def read(self) -> list[TimedStep]:
        with unwatched():
            for event, _ in self._ends:
                event.synchronize()
        return [
            step._replace(seconds=start.elapsed_time(end) / 1000)
            for (start, _), (end, step) in pairwise(self._ends)
            if step
        ]


def _profiler() -> Any:
    """Only CUDA's calls and kernels are recorded. Recording operators would slow the host more."""
    # These events say which stream waits for another.
    config = torch._C._profiler._ExperimentalConfig(enable_cuda_sync_events=True)
    return torch.autograd.profiler.profile(
        use_device="cuda", use_cpu=False, use_kineto=True, experimental_config=config
    )


class Profile:
    def __init__(self, device: torch.device | None) -> None:
        self.notes = Notes([], [], [], [], [])
        self._device, self._profiler = device, _profiler()
        with self._quietly():
            self._profiler.__enter__()
        self._anchor()

    def stop(self, *, detach: bool) -> kineto.Reading:
        """Unless it is detached, CUDA's profiling library goes on slowing each launch."""
        self._anchor()
        with self._quietly(TEARDOWN_CUPTI=str(int(detach))):
            self._profiler.__exit__(None, None, None)
        for _ in range(10 * detach):  # a thread detaches it, during the next call of CUDA
            time.sleep(0.01)
            torch.cuda.current_stream(self._device).query()
        with tempfile.TemporaryDirectory() as folder:
            path = os.path.join(folder, "profile.json")
            self._profiler.kineto_results.save(path)
            with open(path, encoding="utf-8", errors="replace") as file:
                return kineto.read(json.load(file)["traceEvents"], self.notes)

    @contextmanager
    def _quietly(self, **variables: str) -> Iterator[None]:
        variables["KINETO_LOG_LEVEL"] = "6"  # below this, it prints its start and stop
        with unwatched(), warnings.catch_warnings(), ExitStack() as undo:
            warnings.simplefilter("ignore")
            for name in variables.keys() - os.environ.keys():
                os.environ[name] = variables[name]
                undo.callback(os.environ.pop, name)
            torch.cuda.synchronize(self._device)
            yield

    def _anchor(self) -> None:
        """Calls that show in the profile, to relate its clock to ours."""
        stream = torch.cuda.current_stream(self._device)
        for _ in range(kineto.ANCHORS):
            start = time.perf_counter()
            stream.query()
            self.notes.anchors.append((start, time.perf_counter()))


def before_profilers(action: Callable[[], None], undo: ExitStack) -> None:
    """Call `action` whenever a profiler is about to start. Torch can run only one at a time."""

    def announcing(original: Callable[..., Any]) -> Callable[..., Any]:
        def start(*args: Any, **kwargs: Any) -> Any:
            action()
            return original(*args, **kwargs)

        return wrapper_of(original, start)

    module = torch.autograd.profiler
    for name in ("_prepare_profiler", "_enable_profiler"):
        replace(undo, module, name, announcing(getattr(module, name)))
