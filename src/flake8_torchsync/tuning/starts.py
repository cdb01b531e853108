"""Gives the search its runs, from as few starts of the program as it can.

A start costs far more than the steps that are timed, and a machine's speed drifts within seconds.
So where memory allows, two versions stay loaded and take turns.
"""

import itertools
import re
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from flake8_torchsync.runtime.reporting.report import TraceReport
from flake8_torchsync.runtime.wording import duration
from flake8_torchsync.tuning.records import FEWEST_STEPS, Measurement
from flake8_torchsync.tuning.search import NO_TIME, Timing, Version
from flake8_torchsync.tuning.trials import Crashed, Extent, Failed, Invocation, Overdue, Trial

# A run that takes so many times the original's time, and so many seconds more, has hung.
_PATIENCE, _GRACE = 3, 20.0
_CROWDED = re.compile(r"memory|in use|lock", re.IGNORECASE)


class _Resting(NamedTuple):
    trial: Trial
    first: Timing


class Starts:
    def __init__(
        self,
        program: Invocation,
        scratch: Path,
        began: float,
        budget: float,
        say: Callable[[str], None],
    ) -> None:
        self.files: Callable[[Version], Mapping[Path, bytes]] = lambda _: {}
        self._program, self._scratch = program, scratch
        self._began, self._budget, self._say = began, budget, say
        self._resting: dict[Version, _Resting] = {}  # the latest last
        self._has_room = self._has_loaders = False
        self._numbers = itertools.count()
        self._extent = Extent(0)
        self._stretch_seconds = 0.0  # of the original
        self._start_seconds: dict[Version, float] = {}

    def seconds_left(self) -> float:
        return self._budget - (time.monotonic() - self._began)

    def trace(self, steps: int) -> TraceReport:
        self._report("tracing")
        trial = Trial(self._program, self._scratch)
        try:
            return trial.trace(steps, self.seconds_left() / 3)
        finally:
            trial.end()

    def survey(self, steps: int, has_more: bool = True) -> tuple[Timing, Measurement]:
        """The first run of the original, which fixes the steps of all others."""
        self._extent = Extent(steps, has_more)
        run, measured = self._start((), self.seconds_left(), surveys=True)
        self._has_room = measured.has_room
        self._has_loaders = bool(measured.survey and measured.survey.loaders)
        self._stretch_seconds = self._start_seconds[()] - run.start_up
        self._report(f"the original: {duration(run.seconds)} a step")
        return run, measured

    def run(self, version: Version) -> Timing:
        name = _name(version)
        try:
            run = self._go_on(version) or self._start_anew(version)
        except Failed as failure:
            self._report(f"{name}: {failure}")
            raise
        self._report(f"{name}: {duration(run.seconds)} a step")
        return run

    def crash_between_epochs(self, version: Version) -> str:
        seconds = self.cost([version], 1, anew=True)
        if not self._has_loaders or seconds > self.seconds_left():
            return ""
        self._report(f"{_name(version)}: through the end of an epoch")
        self._make_room(version)
        trial = Trial(self._program, self._scratch)
        # An evaluation compiles the model once more.
        seconds += sum(option.start_up for option in version) + _GRACE
        try:
            extent = Extent(FEWEST_STEPS, has_more=False, has_short_epochs=True)
            trial.start(self.files(version), extent, surveys=False)
            trial.measure(min(self.seconds_left(), seconds))
        except Failed as failure:  # to end, or to evaluate at length, is no fault
            return str(failure) * isinstance(failure, Crashed)
        finally:
            trial.end()
        return ""

    def clear(self) -> None:
        while self._resting:
            self._resting.popitem()[1].trial.end()

    def cost(self, versions: Sequence[Version], runs: int, anew: bool = False) -> float:
        seconds = 0.0
        for version in versions:
            known = max((v for v in self._start_seconds if v == version[: len(v)]), key=len)
            start = self._start_seconds[known] + sum(o.start_up for o in version[len(known) :])
            starts = (anew or version not in self._resting) if self._has_room else runs
            seconds += starts * start + (runs - starts) * self._stretch_seconds
        return seconds

    def _go_on(self, version: Version) -> Timing | None:
        if not (self._has_room and version in self._resting):
            return None
        resting = self._resting[version] = self._resting.pop(version)
        try:
            limit = min(self.seconds_left(), _PATIENCE * self._stretch_seconds + _GRACE)
            return resting.first._replace(seconds=resting.trial.measure(limit).seconds)
        except Failed as failure:
            self._resting.pop(version).trial.end()
            if version and isinstance(failure, Crashed):
                raise
            return None  # it has come to its end, or to a long evaluation

    def _make_room(self, version: Version) -> None:
        while len(self._resting) > self._has_room:
            # What was kept is needed again, where the last candidate is not.
            spare = max(self._resting, key=lambda each: (each != version[: len(each)], -len(each)))
            self._resting.pop(spare).trial.end()

    def _start_anew(self, version: Version) -> Timing:
        self._make_room(version)
        if (left := self.seconds_left()) <= 0:
            raise Overdue(NO_TIME)
        patience = min(_PATIENCE * self.cost([version], 1, anew=True) + _GRACE, left)
        compiles = version not in self._start_seconds and version[-1].start_up > _GRACE
        if compiles:
            # How long it compiles is only a guess, so a larger budget waits longer.
            patience = max(patience, left / _PATIENCE)
            self._report(f"{_name(version)}: its first start may take up to {patience:.0f} s")
        try:
            return self._start(version, patience)[0]
        except Failed as failure:
            if compiles and isinstance(failure, Overdue):
                raise Overdue(f"{failure}; a larger --budget waits longer") from failure
            if not (self._resting and _CROWDED.search(str(failure))):
                raise
            self._has_room = False
            return self._start_anew(version)

    def _start(
        self, version: Version, seconds: float, surveys: bool = False
    ) -> tuple[Timing, Measurement]:
        contents, trial, began = (
            self.files(version),
            Trial(self._program, self._scratch),
            time.time(),
        )
        try:
            trial.start(contents, self._extent, surveys)
            measured = trial.measure(seconds)
        except BaseException:
            trial.end()
            raise
        run = Timing(measured.seconds, measured.losses, measured.ready - began, next(self._numbers))
        self._resting[version] = _Resting(trial, run)
        self._start_seconds[version] = time.time() - began
        return run, measured

    def _report(self, text: str) -> None:
        self._say(f"[{time.monotonic() - self._began:3.0f} of {self._budget:.0f} s] {text}")


def _name(version: Version) -> str:
    return " + ".join(option.title for option in version) or "the original"
