"""Reports what may be the end of a step: an optimizer's step, a module's call or a line."""

import os
import sys
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from types import CodeType, FrameType, MethodType
from typing import Any

import torch
from torch.optim.optimizer import register_optimizer_step_post_hook

from flake8_torchsync.runtime.tracing.steps import StepSignal
from flake8_torchsync.runtime.watching import frames, patches
from flake8_torchsync.runtime.watching.patches import hide_from_compiler
from flake8_torchsync.runtime.wording import short

Tick = Callable[[StepSignal], None]


def optimizers(tick: Tick, made: Callable[[], None], undo: ExitStack) -> None:
    def stepped(optimizer: torch.optim.Optimizer, *_: object) -> None:
        if not torch.compiler.is_compiling() and not frames.in_backward():
            weights = (each for group in optimizer.param_groups for each in group["params"])
            name = f"{type(optimizer).__name__}.step()"
            tick(StepSignal("optimizer", id(optimizer), name, lambda: _gpu_of(weights)))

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
        frame: FrameType | None = sys._getframe(1)
        while frame is not None and frame.f_code is not inner.__code__:
            frame = frame.f_back
        if frame is None and not frames.in_backward() and (gpu := _gpu_of(base.parameters(module))):
            name = f"calls of {type(module._modules.get('_orig_mod', module)).__name__}"
            tick(StepSignal("module", id(module), name, lambda: gpu))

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
    name, known = f"{short(file)}:{number}", dict[str, bool]()

    def in_file(code: CodeType) -> bool:
        if code.co_filename not in known:
            known[code.co_filename] = os.path.realpath(code.co_filename) == file
        return known[code.co_filename]

    def reached(frame: FrameType) -> None:
        # A statement of several lines comes back to its first, at another instruction.
        tick(StepSignal("line", hash((frame.f_code.co_name, frame.f_lasti)), name, lambda: None))

    if sys.version_info >= (3, 12):
        monitoring = sys.monitoring

        def on_line(code: CodeType, at: int) -> object:
            if at != number or not in_file(code):
                return monitoring.DISABLE
            reached(sys._getframe(1))
            return None

        hide_from_compiler(on_line.__code__)
        tool = next(each for each in (4, 3, 2, 1, 0) if monitoring.get_tool(each) is None)
        monitoring.use_tool_id(tool, "torchsync")
        undo.callback(monitoring.free_tool_id, tool)
        monitoring.register_callback(tool, monitoring.events.LINE, on_line)
        monitoring.set_events(tool, monitoring.events.LINE)
        undo.callback(monitoring.set_events, tool, 0)
    else:

        def on_event(frame: FrameType, event: str, _: object) -> Any:
            if event == "call" and not in_file(frame.f_code):
                return None
            if event == "line" and frame.f_lineno == number:
                reached(frame)
            return on_event

        hide_from_compiler(on_event.__code__)
        undo.callback(sys.settrace, sys.gettrace())
        sys.settrace(on_event)
        for frame in frames.callers(sys._getframe()):
            if in_file(frame.f_code):
                frame.f_trace = on_event
