"""Drives inference over one file: which function runs when, and how often."""

from collections import deque

import libcst as cst

from flake8_torchsync.interpreter.core.frame import Frame
from flake8_torchsync.interpreter.core.functions import execute_function, is_informative
from flake8_torchsync.interpreter.handlers import HANDLERS
from flake8_torchsync.model import roles
from flake8_torchsync.model.symbols import Class, Context, Function, Run
from flake8_torchsync.model.values import Device, innermost

# These keep the work linear in the size of the file.
MAX_CONTEXTS = 4
MAX_RUNS = 12
MAX_NESTED_RUNS = 12
ATTRIBUTE_ROUNDS = 2


class Program:
    handlers = HANDLERS

    def __init__(self, module: cst.Module) -> None:
        self.functions: dict[cst.CSTNode, Function] = {}
        self.classes: dict[cst.CSTNode, Class] = {}
        self.star_imports: list[str] = []
        self.default_device = Device.HOST
        self.uses_arrays = False
        self.validates_distributions = True
        self.unvisited: list[Function] = []
        self._finished: list[Run] = []
        self._guessed: list[Run] = []
        self._postponed: deque[Run] = deque()
        self._nesting = 0

        top = Run(None)
        frame = Frame(self, top, None)
        frame.execute(module.body)
        names = [key for key, value in frame.names.values.items() if value.ref == "torch"]
        self.torch_name = str(names[0]) if names else None
        self._run_uncalled()
        self._revisit_attribute_readers()
        self._run_uncalled()
        # The runs that nothing in the file is known to call, and all runs, callees first.
        self.roots, live = _live_runs(top, self._guessed)
        self._finished.append(top)
        self.runs = [run for run in self._finished if run in live]

    def release(self) -> None:
        """Break the reference cycles, so that the tree goes at once and no collector scans it."""
        for part in (*self.functions.values(), *self.classes.values(), *self._finished, self):
            vars(part).clear()

    def run_of(self, function: Function, context: Context) -> Run:
        """Analyse `function` for these arguments, unless that is done, under way or too much."""
        if context not in function.runs and (
            len(function.runs) >= MAX_CONTEXTS or function.run_count >= MAX_RUNS
        ):
            alike = (other for other in function.runs if _on_host(other) == _on_host(context))
            context = next(alike, ()) if _on_host(context) else ()
        run = function.runs.get(context)
        if run is None:
            run = function.runs[context] = Run(function, context)
            function.run_count += 1
            if self._nesting < MAX_NESTED_RUNS:
                self._execute(run)
            else:
                self._postponed.append(run)
        return run

    def guess(self, function: Function) -> None:
        """Analyse `function` without knowing a caller."""
        self._guessed.append(self.run_of(function, ()))

    def _execute(self, run: Run) -> None:
        self._nesting += 1
        execute_function(self, run)
        self._nesting -= 1
        self._finished.append(run)

    def _run_uncalled(self) -> None:
        # Last defined first: callers tend to follow their helpers, and bring the arguments.
        while self.unvisited or self._postponed:
            if self._postponed:
                self._execute(self._postponed.popleft())
                continue
            function = self.unvisited.pop()
            if not function.runs or _only_tried_on_host(function):
                self.guess(function)

    def _revisit_attribute_readers(self) -> None:
        """Run again what read an attribute before another method had set it."""
        for _ in range(ATTRIBUTE_ROUNDS):
            for run in list(self._finished):
                for attribute, seen in run.attributes_read.items():
                    now = attribute.value()
                    if now != seen and (is_informative(now) or is_informative(seen)):
                        execute_function(self, run)
                        break


def _on_host(context: Context) -> set[str]:
    held = ((name, innermost(value)) for name, value in context)
    return {name for name, value in held if value.is_data and value.device is Device.HOST}


def _only_tried_on_host(function: Function) -> bool:
    """A `forward` that this file only smoke-tests on the CPU still runs on the GPU elsewhere."""
    return roles.runs_every_step(function) and all(_on_host(c) for c in function.runs if c)


def _live_runs(top: Run, guessed: list[Run]) -> tuple[list[Run], set[Run]]:
    """Drop each guess at a function's arguments that a real call has since replaced."""
    roots: list[Run] = []
    live: set[Run] = set()
    called: set[Function | None] = set()
    for root in (top, *reversed(guessed)):
        function = root.function
        if root in live or (function and function in called and not _only_tried_on_host(function)):
            continue
        roots.append(root)
        stack = [root]
        while stack:
            run = stack.pop()
            if run not in live:
                live.add(run)
                called.add(run.function)
                stack += [call.callee for call in run.calls]
    return roots, live
