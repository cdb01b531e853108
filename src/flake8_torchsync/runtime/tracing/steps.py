"""Decides what the program's step is, and what to do in each one."""

from collections import Counter
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

WARM_UP = 10
TIMED = 20
# The first of them bears the profiler's start, and is not used.
PROFILED = 8
# After a profile or a compilation, this many steps are not timed.
RECOVERY = 1
ENOUGH = 20  # the fewest steps that can be divided among the three
_PATIENCE = 20


class StepSignal(NamedTuple):
    kind: Literal["module", "optimizer", "line"]
    key: int
    name: str
    device: Callable[[], Any]
    since: float = 0.0  # when the hook took over, by `perf_counter`


class Finder:
    """An optimizer goes before a module.

    Among equals the first holds, unless it falls silent with fewer steps than are `needed`.
    """

    def __init__(self, needed: int) -> None:
        self._needed = needed
        self.source: StepSignal | None = None
        self.ticks = 0
        self._others: Counter[int] = Counter()

    def accepts(self, source: StepSignal) -> bool:
        """Whether this tick ends a step. If `ticks` is then 1, the steps before it were wrong."""
        held = self.source
        if held is not None and held[:2] == source[:2]:
            self._others.clear()
            self.ticks += 1
            return True
        if held is not None and source.kind == held.kind:
            if self.ticks >= self._needed:
                return False
            self._others[source.key] += 1
            if self._others[source.key] < min(self.ticks + 2, _PATIENCE):
                return False
        elif held is not None and source.kind == "module":
            return False
        self._others.clear()
        self.source, self.ticks = source, 1
        return True


class Schedule(NamedTuple):
    """By numbers of steps and not by time, so that all ranks profile the same steps."""

    warm: int  # the last step of the warm-up
    timed: int | None  # the last one before the profile, if there is to be one

    @classmethod
    def for_limit(cls, limit: int | None) -> "Schedule":
        if limit is None:
            return cls(WARM_UP, WARM_UP + TIMED)
        return cls(min(WARM_UP, max(1, limit // 4)), limit - PROFILED if limit >= ENOUGH else None)

    def why_no_profile(self, seen: int) -> str:
        if self.timed is None:
            return f"that needs --steps {ENOUGH} or more"
        if seen >= self.timed + PROFILED:
            return "the program compiled in each of the profiled steps"
        fewer = (
            f"pass --steps {seen}" if seen >= ENOUGH else f"{ENOUGH} are the fewest that will do"
        )
        return f"the program ended after {seen} of {self.timed + PROFILED} steps; {fewer}"
