"""Times a trial's steps and notes its first losses. In the timed steps it only records an event."""

import dataclasses
import json
import os
import threading
import time
from contextlib import ExitStack
from typing import Any

import torch

from flake8_torchsync.runtime.tracing import gpu, sources
from flake8_torchsync.runtime.tracing.processes import rank_from_environment
from flake8_torchsync.runtime.tracing.steps import Finder, StepSignal
from flake8_torchsync.runtime.watching.patches import replace, wrapper_of
from flake8_torchsync.tuning.inside.surveying import Surveyor
from flake8_torchsync.tuning.records import CHECKED_STEPS, Measurement, Order


class Probe:
    def __init__(self, folder: str, order: Order) -> None:
        self._folder, self._steps = folder, order.steps
        self._warm = max(CHECKED_STEPS, order.steps // 3)
        self._finder = Finder(order.steps)
        self._losses: list[torch.Tensor] = []
        self._trains = False
        self._undo, self._early, self._modules = ExitStack(), ExitStack(), ExitStack()
        self._surveyor = Surveyor(self._early, self._undo) if order.surveys else None
        original = torch.autograd.backward

        def backward(tensors: Any, *args: Any, **kwargs: Any) -> Any:
            if isinstance(tensors, torch.Tensor) and tensors.numel() == 1 and gpu.is_running():
                self._losses.append(tensors.detach().clone())
                if self._surveyor:
                    self._surveyor.note_backward()
            return original(tensors, *args, **kwargs)

        replace(self._early, torch.autograd, "backward", wrapper_of(original, backward))
        if order.line:
            sources.line(*order.line, self._tick, self._undo)
        else:
            sources.optimizers(self._tick, self._note_optimizer, self._undo)
            sources.modules(self._tick, self._modules)

    def _note_optimizer(self) -> None:
        self._trains = True

    def _tick(self, source: StepSignal) -> None:
        if not gpu.is_running() or not self._finder.accepts(source):
            return
        if source.kind == "module" and self._trains:
            return  # such as an evaluation before the training
        number = self._finder.ticks
        if number == 1 and source.kind == "optimizer":
            self._modules.close()
        if number == CHECKED_STEPS:
            self._early.close()
        if number == self._warm:
            self._start, self._ready = self._now(source), time.time()
        elif number == self._steps:
            self._hand_in(self._now(source))
            threading.Event().wait()  # to be killed, before it can save anything

    def _now(self, source: StepSignal) -> Any:
        event = torch.cuda.Event(enable_timing=True)  # type: ignore[no-untyped-call]
        event.record(torch.cuda.current_stream(source.device()))
        return event

    def _hand_in(self, end: Any) -> None:
        end.synchronize()
        measurement = Measurement(
            gpu.rank() or rank_from_environment() or 0,
            self._start.elapsed_time(end) / 1000 / (self._steps - self._warm),
            [float(loss) for loss in self._losses],
            self._surveyor.finish() if self._surveyor else None,
            self._ready,
        )
        draft = os.path.join(self._folder, f"{os.getpid()}.draft")
        with open(draft, "w", encoding="utf-8") as file:
            json.dump(dataclasses.asdict(measurement), file)
        os.rename(draft, os.path.join(self._folder, f"{measurement.rank}.measured"))
