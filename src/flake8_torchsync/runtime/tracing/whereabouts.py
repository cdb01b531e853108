"""Notes where the program is: at which of the user's lines, and in which part of a library."""

import gc
import linecache
import math
import os
import sys
import threading
from bisect import bisect_right
from contextlib import ExitStack
from time import perf_counter
from types import CodeType, FrameType
from typing import Any

import torch

from flake8_torchsync.runtime.replay.outcome import Caller, OptimizerFacts, Role, Stack
from flake8_torchsync.runtime.replay.timeline import Derivative, Move, Notes
from flake8_torchsync.runtime.tracing.following import Detail, Follower
from flake8_torchsync.runtime.watching import frames, patches

BACKWARD = "_engine_run_backward"
_LANDMARKS: dict[tuple[str, str], Role] = {
    ("torch.utils.data.dataloader", "__iter__"): "loader",
    ("torch.utils.data.dataloader", "__next__"): "loader",
    ("torch.autograd.graph", BACKWARD): "backward",
    ("torch.optim.optimizer", "wrapper"): "optimizer",
    ("torch._dynamo.eval_frame", "compile_wrapper"): "compiled",
    ("torch._dynamo.eval_frame", "_fn"): "library",
}
# A shorter stay launches nothing, and is added to the next. That bounds the notes of a hot loop.
_SHORTEST_STAY = 3e-6
# A line that was that short so often in a row is in a loop of plain Python, and no longer followed.
_HOT_RUNS = 100
# What Python takes to call us, before we can start to time ourselves.
_DISPATCH_SECONDS = 0.5e-6


class Stacks:
    """Gives each stack a number. 0 is the empty one."""

    def __init__(self) -> None:
        self.known: list[Stack] = [()]
        self.optimizers: dict[int, OptimizerFacts] = {}
        self._numbers: dict[tuple[int, int, int], int] = {}
        self._roles: dict[int, tuple[Role | None, CodeType]] = {}
        self._lock = threading.RLock()

    def role(self, frame: FrameType) -> Role | None:
        code = frame.f_code
        if id(code) not in self._roles:
            self._roles[id(code)] = _role(frame), code
        return self._roles[id(code)][0]

    def of(self, frame: FrameType) -> int:
        return self.leading_to(frame)[-1]

    def leading_to(self, frame: FrameType) -> list[int]:
        numbers = [0]
        for each in reversed(list(frames.callers(frame))):
            if self.role(each):
                numbers.append(self.entered(numbers[-1], each))
        return numbers

    def entered(self, outer: int, frame: FrameType) -> int:
        """A user's frame is at its present line, and a library's at its first."""
        line = frame.f_lineno if self.role(frame) == "user" else None
        return self.below(outer, frame, line or frame.f_code.co_firstlineno)

    def below(self, outer: int, frame: FrameType, line: int) -> int:
        key = outer, id(frame.f_code), line
        return self._numbers.get(key) or self._add(key, frame)

    def _add(self, key: tuple[int, int, int], frame: FrameType) -> int:
        line = key[-1]
        file, role = frame.f_code.co_filename, self.role(frame) or "library"
        source = linecache.getline(file, line).strip() if role == "user" else ""
        caller = Caller(file, line, frames.function_of(frame), source, role)
        number = self._append(key, caller)
        if role == "optimizer" and (arguments := frame.f_locals.get("args")):
            self.optimizers[number] = _facts_of(arguments[0])
        return number

    def collecting(self, outer: int) -> int:
        """The garbage collector has no frame."""
        key = outer, 0, 0
        return self._numbers.get(key) or self._append(
            key, Caller("", 0, "gc.collect", "", "library")
        )

    def _append(self, key: tuple[int, int, int], caller: Caller) -> int:
        with self._lock:
            number = self._numbers[key] = len(self.known)
            self.known.append((*self.known[key[0]], caller))
        return number


def _role(frame: FrameType) -> Role | None:
    code, module = frame.f_code, frames.module_of(frame)
    if frames.is_users(code.co_filename, module):
        return "user"
    if role := _LANDMARKS.get((module, code.co_name)):
        return role
    packages = {frames.module_of(each).partition(".")[0] for each in (frame, frame.f_back or frame)}
    is_entry = len(packages) > 1 and "flake8_torchsync" not in packages
    is_telling = code.co_name == "forward" or (is_entry and not frames.is_plumbing(frame))
    return "library" if is_telling and code.co_name != "__getattr__" else None


def _facts_of(optimizer: torch.optim.Optimizer) -> OptimizerFacts:
    options = getattr(optimizer, "defaults", {})
    fused = bool(options["fused"]) if "fused" in options else None
    foreach = options["foreach"] is not False if "foreach" in options else None
    return OptimizerFacts(type(optimizer).__name__, fused, foreach)


class Sampler:
    """Adds up the stopwatch's rare looks at one thread, which show what makes a step long."""

    def __init__(self, stacks: Stacks, undo: ExitStack) -> None:
        self.thread = threading.get_ident()
        self._stacks = stacks
        self._seconds: dict[int, float] = {}
        self._collection = 0.0, 0.0  # the start and end of the latest full one
        patches.hide_from_compiler(self._on_collection.__code__)
        gc.callbacks.append(self._on_collection)
        undo.callback(gc.callbacks.remove, self._on_collection)

    def look(self, threads: dict[int, FrameType], gap: float) -> None:
        now, (start, end) = perf_counter(), self._collection
        if frame := threads.get(self.thread):
            stack, seconds = self._stacks.of(frame), self._seconds
            if min(now, end) - max(now - gap, start) > gap / 2:
                stack = self._stacks.collecting(stack)
            seconds[stack] = seconds.get(stack, 0.0) + gap

    def take(self) -> tuple[tuple[int, float], ...]:
        seconds, self._seconds = self._seconds, {}
        return tuple(seconds.items())

    def _on_collection(self, phase: str, about: dict[str, int]) -> None:
        if about["generation"] == 2:
            now = perf_counter()
            self._collection = (now, math.inf) if phase == "start" else (self._collection[0], now)


class Trail:
    """Adds each move of this thread to the notes of a profile."""

    def __init__(self, stacks: Stacks, notes: Notes, undo: ExitStack) -> None:
        self._stacks, self._notes = stacks, notes
        self._thread = threading.get_ident()
        self._path = stacks.leading_to(sys._getframe())
        self._since, self._own = perf_counter(), 0.0
        self._line: object = None  # where the latest event was, if it was a line's
        self._arrived = self._since
        self._short_runs: dict[object, int] = {}
        # The number that autograd was to give its next node, at each move.
        self._numbered: list[tuple[int, int]] | None = None
        following = undo.enter_context(ExitStack())
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=following.close)
        Follower(self._detail, self._on_line, self._on_enter, self._on_leave).follow(following)

    def follow_derivatives(self, undo: ExitStack) -> None:
        """Also note which line made each node that `backward()` runs. That slows it down."""
        numbered = self._numbered = []
        undo.callback(setattr, self, "_numbered", None)
        original = getattr(torch.autograd, BACKWARD)

        def note(name: str, stack: int) -> None:
            self._notes.derivatives.append(Derivative(perf_counter(), name, stack))

        def run(outputs: Any, *args: Any, **kwargs: Any) -> Any:
            with ExitStack() as hooks:
                hooks.callback(note, "", 0)
                for node in _nodes(outputs):
                    made = bisect_right(numbered, node._sequence_nr(), key=lambda each: each[0])
                    facts = node.name(), numbered[made - 1][1] if made else 0
                    hooks.enter_context(node.register_prehook(lambda _, of=facts: note(*of)))
                return original(outputs, *args, **kwargs)

        patches.replace(undo, torch.autograd, BACKWARD, patches.wrapper_of(original, run))

    def _detail(self, frame: FrameType) -> Detail:
        role = self._stacks.role(frame)
        return Detail.LINES if role == "user" else Detail.CALLS if role else Detail.NONE

    def _on_line(self, frame: FrameType, line: int) -> bool:
        now, path = perf_counter(), self._path
        if threading.get_ident() != self._thread or len(path) < 2:
            return True
        # By instruction, so that the way into a loop is still followed, and is charged with it.
        here, runs = (id(frame.f_code), frame.f_lasti), self._short_runs
        is_short = now - self._arrived < _SHORTEST_STAY
        runs[self._line] = runs.get(self._line, 0) + 1 if is_short else 0
        self._leave(now)
        path[-1] = self._stacks.below(path[-2], frame, line)
        self._arrive(now, here)
        return runs.get(here, 0) < _HOT_RUNS

    def _on_enter(self, frame: FrameType) -> None:
        now, path = perf_counter(), self._path
        if threading.get_ident() == self._thread:
            self._leave(now)
            path.append(self._stacks.entered(path[-1], frame))
            self._arrive(now)

    def _on_leave(self) -> None:
        now = perf_counter()
        if threading.get_ident() == self._thread and len(self._path) > 1:
            self._leave(now)
            self._path.pop()
            self._arrive(now)

    def _leave(self, now: float) -> None:
        if now - self._since - self._own >= _SHORTEST_STAY:
            self._notes.moves.append(Move(self._since, self._own, self._path[-1]))
            self._since, self._own = now, 0.0

    def _arrive(self, now: float, line: object = None) -> None:
        if self._numbered is not None:
            self._numbered.append((torch._C._autograd._get_sequence_nr(), self._path[-1]))
        self._line, self._arrived = line, perf_counter()
        self._own += self._arrived - now + _DISPATCH_SECONDS


def _nodes(outputs: Any) -> set[Any]:
    pending = [getattr(each, "grad_fn", None) for each in outputs]
    found = set()
    while pending:
        node = pending.pop()
        if node is not None and node not in found:
            found.add(node)
            pending += (following for following, _ in node.next_functions)
    return found
