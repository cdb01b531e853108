"""The changes to torch that make its waits visible.

The sync debug mode reports most waits. It misses `synchronize()`, `empty_cache()`, `barrier()` and
`non_blocking` copies with unpinned memory, so those calls are wrapped.
"""

import functools
import inspect
import sys
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from types import FrameType, MethodType
from typing import Any, TypeGuard

import torch

from flake8_torchsync.runtime.records import Kind
from flake8_torchsync.runtime.replay.timeline import Heard
from flake8_torchsync.runtime.watching import native_tap, patches, warning_tap
from flake8_torchsync.runtime.watching.patches import replace, wrapper_of
from flake8_torchsync.runtime.watching.stopwatch import Stopwatch

# Takes the frame, if the thread runs Python code, and the wait's kind, length and end.
Report = Callable[[FrameType | None, Kind, float, Heard, float], None]
# Judges a finished call by its arguments, its result, and whether torch warned of a sync in it.
Judge = Callable[[tuple[Any, ...], dict[str, Any], Any, bool], Kind | None]

_WARN = 1  # the sync debug modes are 0 (off), 1 and 2 (raise)


class _Thread(threading.local):
    # Whether torch has warned during the wrapped call in progress; None outside such a call.
    warned: bool | None = None
    # How long the `torch.ops` call took whose warnings are being raised now.
    operator_seconds = 0.0
    # The time that the wrappers took where there was no wait to report.
    wrapper_seconds = 0.0


_thread = _Thread()


def take_wrapper_seconds() -> float:
    seconds, _thread.wrapper_seconds = _thread.wrapper_seconds, 0.0
    return seconds


def install(report: Report, undo: ExitStack) -> Stopwatch:
    """Call `report` for each wait in any thread, until `undo` is closed."""
    stopwatch = Stopwatch(warning_tap.ENTRY_POINTS)
    undo.callback(stopwatch.stop)
    # Until CUDA starts nothing can wait, and the process may still fork.
    torch.cuda._lazy_call(stopwatch.start)  # type: ignore[no-untyped-call]
    mode = _DebugMode()

    def hear(frame: FrameType, text: str) -> None:
        if _thread.warned is None:
            end = time.perf_counter()
            seconds = max(stopwatch.take(frame), _thread.operator_seconds)
            report(frame, "sync", seconds, "after", end)
            _thread.operator_seconds = 0.0
        else:
            _thread.warned = True
        if mode.wanted == _WARN:
            warning_tap.pass_on(text)

    def hear_native() -> bool:
        if _thread.warned is None:
            report(sys._getframe(1).f_back, "sync", 0.0, "before", time.perf_counter())
        else:
            _thread.warned = True
        return mode.wanted == _WARN

    patches.hide_from_compiler(*warning_tap.ENTRY_POINTS)
    patches.compiler.follow(undo)
    undo.callback(warning_tap.install(hear))
    undo.callback(native_tap.install(warning_tap.SYNC_WARNING, hear_native))
    mode.install(undo)
    _wrap_copies(report, undo)
    _wrap_synchronize(report, undo)
    _wrap_empty_cache(report, undo)
    _wrap_barrier(report, undo)
    _wrap_operators(undo)
    return stopwatch


def _wrap_copies(report: Report, undo: ExitStack) -> None:
    for name in ("to", "cuda", "cpu", "copy_"):
        judge = _judge_copy if name == "copy_" else _judge_move
        watched = _watch(getattr(torch.Tensor, name), judge, report)
        patches.replace_method(undo, torch.Tensor, name, functools.partial(MethodType, watched))


def _wrap_synchronize(report: Report, undo: ExitStack) -> None:
    # The private functions, so that `from torch.cuda import synchronize` is seen as well.
    for owner, name in (
        (torch._C, "_cuda_synchronize"),
        (torch._C, "_accelerator_synchronizeDevice"),
        (torch.cuda.Event, "synchronize"),
        (torch.cuda.Stream, "synchronize"),
    ):
        replace(undo, owner, name, _watch(getattr(owner, name), lambda *_: "synchronize", report))


def _wrap_empty_cache(report: Report, undo: ExitStack) -> None:
    """It waits only if there is memory to give back."""
    original = torch._C._cuda_emptyCache

    def empty_cache() -> bool:
        before = torch.cuda.memory_reserved()
        original()
        return torch.cuda.memory_reserved() < before

    watched = _watch(
        empty_cache, lambda _, __, freed, ___: "synchronize" if freed else None, report
    )
    replace(undo, torch._C, "_cuda_emptyCache", watched)


def _wrap_barrier(report: Report, undo: ExitStack) -> None:
    """Torch 2.11 waits in the group's `barrier`, where the debug mode warns.

    Some versions do so in `wait()`, which for the other collectives only orders streams.
    """

    def if_warned(_: object, __: object, ___: object, warned: bool) -> Kind | None:
        return "synchronize" if warned else None

    def judge(*_: object) -> Kind | None:
        caller = sys._getframe(2)
        if caller.f_code is not barrier or caller.f_locals["opts"].device.type != "cuda":
            return None
        # The group's own backend reads "undefined" if torch chose it, so ask by device.
        with suppress(TypeError, ValueError):  # torch has no record of a hand-made group
            if "cuda:nccl" in torch.distributed.get_backend_config(caller.f_locals["group"]):
                return "synchronize"
        return None

    if torch.distributed.is_available():
        barrier = inspect.unwrap(torch.distributed.barrier).__code__
        group, work = torch.distributed.ProcessGroup, torch.distributed.Work
        replace(undo, group, "barrier", _watch(group.barrier, if_warned, report))
        replace(undo, work, "wait", _watch(work.wait, judge, report))


def _wrap_operators(undo: ExitStack) -> None:
    for owner in (torch._ops.OpOverload, torch._ops.OpOverloadPacket):
        replace(undo, owner, "__call__", _with_python_warnings(owner.__call__))


def _with_python_warnings(original: Callable[..., Any]) -> Callable[..., Any]:
    """Calls through `torch.ops` warn from C++ before they wait, unless a binding encloses them."""

    def call(*args: Any, **kwargs: Any) -> Any:
        began, results = time.perf_counter(), []
        ended = began

        def run() -> Iterator[int]:
            nonlocal ended
            start = time.perf_counter()
            results.append(original(*args, **kwargs))
            ended = time.perf_counter()
            _thread.operator_seconds = ended - start
            _thread.wrapper_seconds += start - began
            yield 0

        try:
            # A binding that runs Python code, by iterating over it, and changes nothing.
            torch.Size(run())
            if _thread.operator_seconds:  # else a wait was reported, which has its own account
                _thread.wrapper_seconds += time.perf_counter() - ended
        finally:
            _thread.operator_seconds = 0.0
        return results[0]

    return wrapper_of(original, call)


class _DebugMode:
    """Keeps the debug mode on, while the program sets and reads a mode of its own."""

    def __init__(self) -> None:
        self._set = torch._C._cuda_set_sync_debug_mode
        self.wanted = torch._C._cuda_get_sync_debug_mode()

    def install(self, undo: ExitStack) -> None:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Synchronization debug mode is a prototype")
            self._want(self.wanted)
        undo.callback(self._set, self.wanted)
        replace(undo, torch._C, "_cuda_set_sync_debug_mode", self._want)
        replace(undo, torch._C, "_cuda_get_sync_debug_mode", lambda: self.wanted)

    def _want(self, mode: int) -> None:
        self._set(mode or _WARN)
        self.wanted = mode


def _watch(original: Callable[..., Any], judge: Judge, report: Report) -> Callable[..., Any]:
    def watched(*args: Any, **kwargs: Any) -> Any:
        began = time.perf_counter()
        outer, _thread.warned = _thread.warned, False
        was_running = torch.cuda._initialized
        start = time.perf_counter()
        try:
            result = original(*args, **kwargs)
        finally:
            warned, _thread.warned = _thread.warned, outer
        end = time.perf_counter()
        # The call that starts CUDA up takes long, but there is no GPU work to wait for yet.
        seconds = end - start if was_running else 0.0
        if kind := judge(args, kwargs, result, warned):
            report(sys._getframe().f_back, kind, seconds, "around", end)
        else:
            _thread.wrapper_seconds += time.perf_counter() - end + start - began
        return result

    return wrapper_of(original, watched)


def _judge_move(
    args: tuple[Any, ...], kwargs: dict[str, Any], result: Any, warned: bool
) -> Kind | None:
    may_wait = warned or len(args) > 2 or "non_blocking" in kwargs  # most are only casts
    return _transfer(args[0], result, warned) if may_wait and result is not args[0] else None


def _judge_copy(
    args: tuple[Any, ...], kwargs: dict[str, Any], _: object, warned: bool
) -> Kind | None:
    return _transfer(args[1] if len(args) > 1 else kwargs.get("other"), args[0], warned)


def _transfer(source: object, target: object, blocking: bool) -> Kind | None:
    # These questions must not reach the program's tensor subclasses and modes.
    with torch._C.DisableTorchFunction():
        if _is_real(source) and _is_real(target):
            up, down = source.is_cpu and target.is_cuda, source.is_cuda and target.is_cpu
            if blocking and (up or down):
                return "upload" if up else "download"
            if up and _pageable(source):
                return "unpinned-upload"
            if down and _pageable(target):
                return "unpinned-download"
    return "sync" if blocking else None


def _is_real(value: object) -> TypeGuard[torch.Tensor]:
    """False for fake tensors and other wrappers, whose device says nothing about a copy."""
    return (
        isinstance(value, torch.Tensor)
        and type(value).__torch_dispatch__ is torch.Tensor.__torch_dispatch__
    )


def _pageable(host: torch.Tensor) -> bool:
    """Torch copies a pinned view with gaps through a temporary that is not pinned."""
    with torch._C._DisableTorchDispatch():
        if host.layout != torch.strided or host.is_nested or not host.numel():
            return False
        return not host.is_pinned() or _has_gaps(host)


def _has_gaps(tensor: torch.Tensor) -> bool:
    if tensor.is_contiguous():
        return False
    widest_first = sorted(range(tensor.dim()), key=tensor.stride, reverse=True)
    return not tensor.detach().permute(widest_first).is_contiguous()
