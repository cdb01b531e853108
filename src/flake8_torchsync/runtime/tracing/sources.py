"""Reports what may be the end of a step: an optimizer's step, a module's call or a line."""

import os
import sys
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from time import perf_counter
from types import FrameType, MethodType
from typing import Any

import torch
from torch.optim.optimizer import register_optimizer_step_post_hook

from flake8_torchsync.runtime.tracing.following import Detail, Follower
from flake8_torchsync.runtime.tracing.steps import StepSignal
from flake8_torchsync.runtime.watching import frames, patches
from flake8_torchsync.runtime.watching.patches import hide_from_compiler
from flake8_torchsync.runtime.wording import short

Tick = Callable[[StepSignal], None]


def optimizers(tick: Tick, made: Callable[[], None], undo: ExitStack) -> None:
    def stepped(optimizer: torch.optim.Optimizer, *_: object) -> None:
        if not torch.compiler.is_compiling() and not frames.in_backward():
            since = perf_counter()
            weights = (each for group in optimizer.param_groups for each in group["params"])
            name = f"{type(optimizer).__name__}.step()"
            tick(StepSignal("optimizer", id(optimizer), name, lambda: _gpu_of(weights), since))

    def initialise(*args: Any, **kwargs: Any) -> None:
        made()
        original(*args, **kwargs)

    hide_from_compiler(stepped.__code__)
    undo.callback(register_optimizer_step_post_hook(stepped).remove)
    original = torch.optim.Optimizer.__init__
    wrapper = patches.wrapper_of(original, initialise)
    patches.replace(undo, torch.optim.Optimizer, "__init__", wrapper)


def modules(tick: Tick, undo: ExitStack) -> None:
    """Not by forward hooks, which change what torch.compile traces and turn fast paths off."""
    base = torch.nn.Module
    outer, inner = base.__call__, base._call_impl

    def called(module: torch.nn.Module) -> None:
        since = perf_counter()
        frame: FrameType | None = sys._getframe(1)
        while frame is not None and frame.f_code is not inner.__code__:
            frame = frame.f_back
        if frame is None and not frames.in_backward() and (gpu := _gpu_of(base.parameters(module))):
            name = f"calls of {type(module._modules.get('_orig_mod', module)).__name__}"
            tick(StepSignal("module", id(module), name, lambda: gpu, since))

    # `__call__` may be looked up once and called often, but it looks this up each time.
    def bind_inner(module: torch.nn.Module) -> MethodType:
        if sys._getframe(2).f_code is outer.__code__:
            called(module)
        return MethodType(inner, module)

    # Except after `module.compile()`.
    def bind_outer(module: torch.nn.Module) -> MethodType:
        if module._compiled_call_impl is not None:
            called(module)
        return MethodType(outer, module)

    hide_from_compiler(bind_inner.__code__, bind_outer.__code__)
    patches.replace_method(undo, base, "_call_impl", bind_inner)
    patches.replace_method(undo, base, "__call__", bind_outer)


def _gpu_of(tensors: Iterable[torch.Tensor]) -> torch.device | None:
    with torch._C.DisableTorchFunction():
        return next((tensor.device for tensor in tensors if tensor.is_cuda), None)


def line(file: str, number: int, tick: Tick, undo: ExitStack) -> None:
    name = f"{short(file)}:{number}"

    def in_file(frame: FrameType) -> Detail:
        is_it = os.path.realpath(frame.f_code.co_filename) == file
        return Detail.LINES if is_it else Detail.NONE

    def reached(frame: FrameType, at: int) -> bool:
        if at == number:
            since = perf_counter()
            # A statement of several lines comes back to its first, at another instruction.
            key = hash((frame.f_code.co_name, frame.f_lasti))
            tick(StepSignal("line", key, name, lambda: None, since))
        return at == number

    Follower(in_file, reached).follow(undo)
