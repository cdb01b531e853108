"""How often each region of code runs: one pass up the call graph, and one down."""

from typing import NamedTuple

from flake8_torchsync.config import Settings
from flake8_torchsync.heat.loops import Loops
from flake8_torchsync.model import roles
from flake8_torchsync.model.regions import Over, Pace, Region, Work
from flake8_torchsync.model.summaries import Level
from flake8_torchsync.model.symbols import Inference, Run
from flake8_torchsync.syntax.nodes import Node


class Heat(NamedTuple):
    level: Level
    # It is hot as part of a `forward` or the like, rather than through a loop.
    per_step: bool = False
    # If it is hot only through callers: the calls, outermost first.
    chain: tuple[tuple[Run, Node], ...] = ()
    # It is hot only through a loop over the inputs of a function that nothing calls.
    per_input: bool = False

    @property
    def strength(self) -> tuple[Level, bool, bool]:
        return self.level, self.per_step, not self.per_input


_EVERY_STEP = Heat(Level.HOT, per_step=True)
MAX_CHAIN = 16  # of the calls that are shown


class HeatMap:
    def __init__(self, inference: Inference, settings: Settings, wanted: set[Run]) -> None:
        """Heat goes only to the `wanted` runs."""
        self._settings = settings
        self._wanted = wanted
        self._loops = Loops(inference)
        self._of_run: dict[Run, Heat] = {}
        self._of_region: dict[Run, dict[Region, Heat]] = {}

    def spread_from(self, root: Run) -> None:
        """From now on, `of` gives the heat that comes from this root alone."""
        self._of_run, self._of_region = {}, {}
        self._spread(root, Heat(self._without_caller(root)))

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
        if root.function is None or root.region in self._loops.around_batches:
            return Level.ONCE  # what holds the loop over batches is not itself called in one
        if root.function.owner and any(
            self._loops.does(loop, Work.RUNS_MODEL) for loop in root.loops
        ):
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
            for call in reversed(run.calls):
                if call.callee in self._wanted:
                    at_call = self.of(run, call.region)
                    if at_call.level is Level.HOT and len(at_call.chain) < MAX_CHAIN:
                        at_call = at_call._replace(chain=(*at_call.chain, (run, call.node)))
                    work.append((call.callee, at_call))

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
            if loop.parent and not self._loops.takes_batches(loop):
                return min(outer, known[loop.parent], key=lambda heat: heat.strength)
        if region.pace is Pace.FALLBACK:
            return outer if outer.level < Level.HOT else Heat(Level.UNKNOWN)
        if region.pace is not Pace.USUAL:
            return Heat(min(outer.level, Level.RARE))
        if region.loop is None or outer.level <= Level.DECLARED_COLD:
            return outer
        if region.over is Over.PARTS and not self._loops.does(
            region, Work.RUNS_MODEL | Work.TRAINS
        ):
            return outer
        if region in self._loops.around_batches and not outer.per_step:
            return Heat(min(outer.level, Level.RARE))
        if region in self._loops.around_requests and not (
            outer.per_step or self._loops.takes_batches(region)
        ):
            return Heat(Level.UNKNOWN) if outer.level >= Level.RARE else outer
        needed = (
            Level.SET_UP
            if self._loops.takes_batches(region)
            else Level.RARE
            if self._loops.does(region, Work.RUNS_MODEL)
            else Level.ONCE
        )
        if outer.level < needed:
            return outer
        per_input = needed is Level.ONCE and region.over is Over.INPUTS
        per_input &= outer.level is Level.UNKNOWN or outer.per_input
        return Heat(Level.HOT, outer.per_step, per_input=per_input)
