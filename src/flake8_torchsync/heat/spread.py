"""How often each region of code runs: one pass up the file's call graph, and one down."""

from collections import defaultdict
from enum import IntEnum
from typing import NamedTuple

from libcst import CSTNode

from flake8_torchsync.config import Settings
from flake8_torchsync.interpreter.program import Program
from flake8_torchsync.model import roles
from flake8_torchsync.model.regions import Over, Pace, Region
from flake8_torchsync.model.symbols import Function, Run


class Level(IntEnum):
    NO_GPU = 0
    DECLARED_COLD = 1  # the user says so, or it runs in a DataLoader or on other hardware
    SET_UP = 2
    RARE = 3
    ONCE = 4
    UNKNOWN = 5  # nothing in the file calls it
    HOT = 6


class Heat(NamedTuple):
    level: Level
    # It is hot as part of a `forward` or the like, rather than through a loop.
    per_step: bool = False
    # If it is hot only through a caller: that function's name (None for the module), and the call.
    caller: tuple[str | None, CSTNode] | None = None
    # It is hot only through a loop over the inputs of a function that the file never calls.
    per_input: bool = False

    @property
    def strength(self) -> tuple[Level, bool, bool]:
        return self.level, self.per_step, not self.per_input


_EVERY_STEP = Heat(Level.HOT, per_step=True)


class HeatMap:
    def __init__(self, program: Program, settings: Settings) -> None:
        self._settings = settings
        self._request_loops = _find_request_loops(program)  # before calls are counted in
        self._epoch_loops = _find_epoch_loops(program.runs)
        self._of_run: dict[Run, Heat] = {}
        self._of_region: dict[Run, dict[Region, Heat]] = {}
        self._overrides = _uncalled_overrides(program.roots)
        overriding = {run for runs in self._overrides.values() for run in runs}
        for root in program.roots:
            if root not in overriding:
                self._spread(root, Heat(self._without_caller(root)))
        for root in program.roots:
            if root not in self._of_run:
                self._spread(root, Heat(Level.UNKNOWN))

    def of(self, run: Run, region: Region) -> Heat:
        known = self._of_region.setdefault(run, {})
        own = heat = self._of_run[run]
        chain = []
        current: Region | None = region
        while current is not None and current not in known:
            chain.append(current)
            current = current.parent
        if current is not None:
            heat = known[current]
        for inner in reversed(chain):
            heat = known[inner] = self._inside(inner, heat, own, known)
        return heat

    def _without_caller(self, root: Run) -> Level:
        if root.function is None or root.region in self._epoch_loops:
            return Level.ONCE  # what holds the loop over batches is not itself called in one
        if root.function.owner and any(loop.runs_model for loop in root.loops):
            # A pipeline or a sampler: what surrounds its loop runs once for each request.
            return Level.UNKNOWN if self._settings.strict else Level.RARE
        return Level.UNKNOWN

    def _spread(self, root: Run, heat: Heat) -> None:
        work = [(root, heat)]
        while work:
            run, offered = work.pop()
            heat = self._on_entry(run, offered)
            if run in self._of_run and self._of_run[run].strength >= heat.strength:
                continue
            self._of_run[run] = heat
            self._of_region.pop(run, None)
            name = run.function.name if run.function else None
            for call in reversed(run.calls):
                at_call = self.of(run, call.region)
                if at_call.level is Level.HOT and at_call.caller is None:
                    at_call = at_call._replace(caller=(name, call.node))
                work.append((call.callee, at_call))
            work += [(override, offered) for override in self._overrides.get(run.function, ())]

    def _on_entry(self, run: Run, offered: Heat) -> Heat:
        function = run.function
        if function is None:
            return offered
        if roles.is_kernel(function):
            return Heat(Level.NO_GPU)
        if roles.matches(function, self._settings.cold):
            return Heat(Level.DECLARED_COLD)
        if roles.matches(function, self._settings.hot):
            return _EVERY_STEP
        if roles.runs_every_step(function) and not roles.adapts_another_runtime(run):
            return _EVERY_STEP
        if roles.prepares_data(function) or roles.serves_another_backend(function):
            return Heat(min(offered.level, Level.DECLARED_COLD))
        if roles.sets_up(function):
            return Heat(min(offered.level, Level.SET_UP))
        if roles.named_for_set_up(function) and not offered.per_step:
            return Heat(min(offered.level, Level.RARE))
        if offered.level is Level.UNKNOWN and roles.named_for_occasions(function):
            return offered if self._settings.strict else Heat(Level.RARE)
        return offered

    def _inside(self, region: Region, outer: Heat, own: Heat, known: dict[Region, Heat]) -> Heat:
        if region.pace is Pace.NO_GPU:
            return Heat(Level.NO_GPU)
        if region.pace is Pace.LAST_TURN or (region.pace is Pace.FEW_ITERATIONS and own.per_step):
            # Once for each run of a small loop, such as that over the layers in a `forward`.
            loop = region.enclosing_loop()
            if loop.parent and not _takes_batches(loop):
                return min(outer, known[loop.parent], key=lambda heat: heat.strength)
        if region.pace is Pace.FALLBACK:
            return outer if outer.level < Level.HOT else Heat(Level.UNKNOWN)
        if region.pace is not Pace.USUAL:
            return Heat(min(outer.level, Level.RARE))
        if region.loop is None or outer.level <= Level.DECLARED_COLD:
            return outer
        if region.over is Over.PARTS and not (region.runs_model or region.trains):
            return outer
        if region in self._epoch_loops and not outer.per_step:
            return Heat(min(outer.level, Level.RARE))
        if region in self._request_loops and not (outer.per_step or _takes_batches(region)):
            return Heat(Level.UNKNOWN) if outer.level >= Level.RARE else outer
        needed = (
            Level.SET_UP
            if _takes_batches(region)
            else Level.RARE
            if region.runs_model
            else Level.ONCE
        )
        if outer.level < needed:
            return outer
        per_input = needed is Level.ONCE and region.over is Over.INPUTS
        per_input &= outer.level is Level.UNKNOWN or outer.per_input
        return Heat(Level.HOT, outer.per_step, per_input=per_input)


def _takes_batches(loop: Region) -> bool:
    return loop.feeds or loop.trains or (loop.uploads_items and loop.runs_model)


def _find_epoch_loops(runs: list[Run]) -> set[Region]:
    """Loops that hold a loop over batches and take none. `runs` has callees first."""
    around_batches: set[Region] = set()

    def mark_above(region: Region | None) -> None:
        while region is not None and region not in around_batches:
            around_batches.add(region)
            region = region.parent if region.pace is Pace.USUAL else None

    for run in runs:
        for call in run.calls:
            callee, loop = call.callee.region, call.region.enclosing_loop()
            loop.trains |= callee.trains
            loop.steps |= callee.steps
            if call.callee.function and call.callee.function.name != "forward":
                loop.runs_model |= callee.runs_model  # a `forward` may be just one layer's
            loop.uploads_items |= callee.uploads_items
            if callee in around_batches:
                mark_above(call.region)
        for loop in run.loops:
            if _takes_batches(loop):
                mark_above(loop.parent)
            if loop.trains and not loop.steps and loop.parent:
                outer = loop.parent.enclosing_loop()
                outer.trains |= outer.steps  # the inner loop accumulates gradients for it
    return {r for r in around_batches if not (r.feeds or r.trains or r.uploads_items)}


def _find_request_loops(program: Program) -> set[Region]:
    """Loops that hold a model's loop, such as a sampler's."""
    inner = [loop for run in program.runs for loop in run.loops if loop.runs_model]
    outer = {loop.parent.enclosing_loop() for loop in inner if loop.parent}
    outer = {loop for loop in outer if not loop.runs_model}
    # An uncalled function that hands each of its inputs to a sampler.
    samplers = {run for run in program.runs if any(loop.runs_model for loop in run.loops)}
    for call in (call for root in program.roots if root.function for call in root.calls):
        loop, callee = call.region.enclosing_loop(), call.callee.function
        if call.callee not in samplers or callee is None or callee.name == "forward":
            continue  # a loop in a `forward` is a recurrence
        around = loop.parent.enclosing_loop() if loop.parent else loop
        if loop.over is Over.INPUTS and not (loop.steps or around.steps):
            outer.add(loop)
    return outer


def _uncalled_overrides(roots: list[Run]) -> dict[Function | None, list[Run]]:
    """Whoever calls a method may get one of these in its place."""
    overrides = defaultdict[Function | None, list[Run]](list)
    for run in roots:
        function = run.function
        if function and function.owner and not function.name.startswith("__"):
            overridden = function.owner.method(function.name, skip=1)
            if overridden:
                overrides[overridden].append(run)
    return overrides
