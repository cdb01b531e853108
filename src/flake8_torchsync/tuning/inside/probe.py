"""Times a trial's steps in stretches, and notes its first losses."""

import contextlib
import dataclasses
import json
import multiprocessing
import os
import resource
import signal
import time
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import torch
from torch.utils.data import DataLoader

from flake8_torchsync.runtime.tracing import gpu, loaders, sources
from flake8_torchsync.runtime.tracing.processes import rank_from_environment
from flake8_torchsync.runtime.tracing.steps import Finder, StepSignal
from flake8_torchsync.runtime.watching.patches import after_each_call, replace, wrapper_of
from flake8_torchsync.tuning.inside import epochs
from flake8_torchsync.tuning.inside.stretches import SETTLING, Stretches
from flake8_torchsync.tuning.inside.surveying import Surveyor
from flake8_torchsync.tuning.records import CHECKED_STEPS, Brief, Measurement

_TURNS = (
    (DataLoader, "__iter__"),
    (torch.nn.Module, "eval"),
    (torch.serialization, "_open_zipfile_writer"),
)
_POLL_SECONDS = 0.02
_RESERVE = 2  # an edit may need more memory
_CONTEXT_BYTES = 2**30


class Probe:
    def __init__(self, folder: str, order: Brief) -> None:
        self._folder, self._order = folder, order
        self._handed_in, self._has_turned = 0, False
        self._finder = Finder(order.steps)
        self._losses: list[torch.Tensor] = []
        self._trains = False
        self._undo, self._early, self._modules = ExitStack(), ExitStack(), ExitStack()
        self._surveying = ExitStack()
        self._surveyor = Surveyor(self._surveying, self._undo) if order.surveys else None
        original = torch.autograd.backward

        def backward(tensors: Any, *args: Any, **kwargs: Any) -> Any:
            if isinstance(tensors, torch.Tensor) and tensors.numel() == 1 and gpu.is_running():
                self._losses.append(tensors.detach().clone())
                if self._surveyor:
                    self._surveyor.note_backward()
            return original(tensors, *args, **kwargs)

        replace(self._early, torch.autograd, "backward", wrapper_of(original, backward))
        for owner, name in _TURNS:
            after_each_call(self._undo, owner, name, self._note_turn)
        if order.has_short_epochs:
            epochs.cut_short(self._undo)
        loaders.before_workers(self._leave, self._undo)
        if order.line:
            sources.line(*order.line, self._tick, self._undo)
        else:
            sources.optimizers(self._tick, self._note_optimizer, self._undo)
            sources.modules(self._tick, self._modules)

    def _leave(self) -> None:
        """In a worker the hooks would slow each transform down, and so flatter more workers."""
        for hooks in (self._modules, self._surveying, self._early, self._undo):
            hooks.close()

    def _note_turn(self, *_: object) -> None:
        self._has_turned = True

    def _note_optimizer(self) -> None:
        self._trains = True

    def _tick(self, source: StepSignal) -> None:
        if not gpu.is_running() or not self._finder.accepts(source):
            return
        if source.kind == "module" and self._trains:
            return  # such as an evaluation before the training
        number = self._finder.ticks
        if number == 1:
            self._stretches = Stretches(self._order.steps, self._order.has_more)
            if source.kind == "optimizer":
                self._modules.close()
        if self._surveyor and number < CHECKED_STEPS:
            self._surveyor.note_step()
        if number == CHECKED_STEPS - SETTLING:
            self._surveying.close()  # which may make torch compile again
        if number == CHECKED_STEPS:
            self._early.close()
        # Other ranks would rest at other steps than the first, which alone saves checkpoints.
        if not _rank():
            self._time(number, source)

    def _time(self, number: int, source: StepSignal) -> None:
        stretches = self._stretches
        if self._has_turned:
            self._has_turned = False
            stretches.note_turn(number)
        if number == stretches.first:
            self._start, self._ready = self._now(source), time.time()
        elif number == stretches.last:
            self._end = self._now(source)
        elif number == stretches.end:
            self._hand_in()
            self._handed_in += 1
            stretches.begin_next()
            self._rest()

    def _rest(self) -> None:
        """Until it is asked for another stretch, or killed before it can save anything."""
        workers = [each.pid for each in multiprocessing.active_children() if each.pid]
        _signal(workers, signal.SIGSTOP)  # or they would get ahead
        while not os.access(os.path.join(self._folder, f"{self._handed_in}.asked"), os.F_OK):
            time.sleep(_POLL_SECONDS)
        _signal(workers, signal.SIGCONT)

    def _now(self, source: StepSignal) -> Any:
        event = torch.cuda.Event(enable_timing=True)  # type: ignore[no-untyped-call]
        event.record(torch.cuda.current_stream(source.device()))
        return event

    def _hand_in(self) -> None:
        self._end.synchronize()
        measurement = Measurement(
            self._start.elapsed_time(self._end) / 1000 / self._stretches.length,
            [float(loss) for loss in self._losses],
            self._surveyor.finish() if self._surveyor else None,
            self._ready,
            _rank() is None and _has_room(),  # two launchers would want the same port
        )
        draft = os.path.join(self._folder, f"{os.getpid()}.draft")
        with open(draft, "w", encoding="utf-8") as file:
            json.dump(dataclasses.asdict(measurement), file)
        os.rename(draft, os.path.join(self._folder, f"{self._handed_in}.measured"))


def _rank() -> int | None:
    rank = gpu.rank()
    return rank_from_environment() if rank is None else rank


def _signal(pids: list[int], number: int) -> None:
    for pid in pids:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, number)


def _has_room() -> bool:
    free, _ = torch.cuda.mem_get_info()
    on_host = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    host = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    with contextlib.suppress(OSError, ValueError):  # no limit
        host = min(host, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    needed = _RESERVE * torch.cuda.max_memory_reserved(None) + _CONTEXT_BYTES
    return needed < free and 2 * _RESERVE * on_host < host
