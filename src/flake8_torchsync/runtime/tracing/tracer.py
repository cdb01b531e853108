"""Watches one process: its waits, its steps, and a profile of a few of those."""

import threading
import time
from collections.abc import Callable
from contextlib import ExitStack

from flake8_torchsync.runtime.outcome import Outcome
from flake8_torchsync.runtime.records import Recording, Site
from flake8_torchsync.runtime.replay.timeline import WARNING_SECONDS, WaitMark
from flake8_torchsync.runtime.tracing import gpu, sources, steps
from flake8_torchsync.runtime.tracing.steps import Finder, Schedule, StepSignal
from flake8_torchsync.runtime.watching import frames, stopwatch, watcher
from flake8_torchsync.runtime.watching.patches import compiler
from flake8_torchsync.runtime.watching.watcher import ObservedWait

OWN_PROFILER = "the program runs its own profiler, and torch allows only one"


class Tracer:
    def __init__(
        self,
        limit: int | None = None,
        line: tuple[str, int] | None = None,
        at_limit: Callable[[], None] = lambda: None,
    ) -> None:
        self._limit, self._at_limit = limit, at_limit
        self._recording = Recording()
        self._sites: dict[Site, int] = {}
        self._finder = Finder(limit or steps.WARM_UP + steps.TIMED + steps.PROFILED)
        self._schedule = Schedule.for_limit(limit)
        self._outcome = Outcome()
        self._trains = self._starting_profiler = self._has_own_profiler = False
        self._clock: gpu.Clock | None = None
        self._profile: gpu.Profile | None = None
        self._thread = threading.get_ident()
        self._counted: dict[int, tuple[int, float]] = {}
        self._begin_step()

        self._undo, self._undo_modules = ExitStack(), ExitStack()
        self._stopwatch = self._undo.enter_context(watcher.watching(self._hear))
        self._undo.callback(self._undo_modules.close)
        gpu.before_profilers(self._yield_profiler, self._undo)
        if line:
            sources.line(*line, self._tick, self._undo)
        else:
            sources.optimizers(self._tick, self._note_optimizer, self._undo)
            sources.modules(self._tick, self._undo_modules)

    @property
    def has_steps(self) -> bool:
        return self._finder.source is not None

    def finish(self) -> Outcome:
        self._stop_measuring()
        self._undo.close()
        outcome, syncs = self._outcome, self._recording.syncs
        outcome.syncs = syncs
        outcome.in_steps = [self._counted.get(site, (0, 0.0)) for site in range(len(syncs))]
        outcome.used_gpu = bool(syncs) or self.has_steps or gpu.was_used()
        if outcome.rank is None:
            outcome.rank = gpu.rank()
        if self.has_steps and not outcome.profile:
            outcome.obstacle = outcome.obstacle or self._schedule.why_no_profile(outcome.seen)
        return outcome

    def _hear(self, wait: ObservedWait) -> None:
        self._recording.add(wait.place, wait.kind, wait.seconds)
        site = self._sites.setdefault((wait.place, wait.kind), len(self._sites))
        count, seconds = self._in_step.get(site, (0, 0.0))
        self._in_step[site] = count + 1, seconds + wait.seconds
        if self._outcome.rank is None and not self.has_steps:
            self._outcome.rank = gpu.rank()  # the group may be gone at the end
        if threading.get_ident() == self._thread or frames.in_backward():
            end = time.perf_counter()
            self._overhead += end - wait.at + (WARNING_SECONDS if wait.heard == "after" else 0)
            if self._profile:
                mark = WaitMark(site, wait.heard, wait.at - wait.seconds, wait.at, end)
                self._profile.notes.marks.append(mark)

    def _note_optimizer(self) -> None:
        self._trains = True

    def _tick(self, source: StepSignal) -> None:
        if not gpu.is_running() or not self._finder.accepts(source):
            return
        number = self._finder.ticks
        if number == 1:
            self._start_over(source)
        self._end_step(number)
        self._begin_step()
        # Modules are called many times before a training program's first step.
        if self._limit and number >= self._limit and not (source.kind == "module" and self._trains):
            self._at_limit()

    def _start_over(self, source: StepSignal) -> None:
        self._stop_measuring()
        if source.kind == "optimizer":
            self._undo_modules.close()
        obstacle = OWN_PROFILER if self._has_own_profiler else None
        self._outcome = Outcome(rank=gpu.rank(), step=source.name, obstacle=obstacle)
        self._counted.clear()
        self._thread, self._device = threading.get_ident(), source.device()
        self._clock = gpu.Clock(self._device)

    def _begin_step(self) -> None:
        self._in_step: dict[int, tuple[int, float]] = {}
        self._overhead, self._compilations = 0.0, compiler.runs
        self._began = time.perf_counter()

    def _end_step(self, number: int) -> None:
        warm, timed = self._schedule
        counts = number > warm and compiler.runs == self._compilations
        self._outcome.seen = number
        if counts:
            self._outcome.counted += 1
            for site, (count, seconds) in list(self._in_step.items()):
                before = self._counted.get(site, (0, 0.0))
                self._counted[site] = before[0] + count, before[1] + seconds
        if number == warm:
            self._stopwatch.period = stopwatch.COARSE
        if self._clock and number >= warm:
            self._clock.end_step(self._overhead if counts else None)
        if timed is None:
            return
        if self._profile and counts and number > timed + 1:
            self._profile.notes.steps.append((self._began, time.perf_counter()))
        if number in (timed, timed + steps.PROFILED):
            self._stop_measuring(detach=self._limit is None)
        if number == timed and not self._has_own_profiler:
            self._start_profile()

    def _start_profile(self) -> None:
        self._starting_profiler = True
        try:
            self._profile = gpu.Profile(self._device)
        except Exception as error:  # the program must go on
            self._outcome.obstacle = f"torch's profiler did not start ({error})"
        finally:
            self._starting_profiler = False

    def _stop_measuring(self, *, detach: bool = False) -> None:
        clock, profile, self._clock, self._profile = self._clock, self._profile, None, None
        try:
            if clock:
                self._outcome.step_seconds = clock.read()
            if profile:
                self._outcome.profile = profile.stop(detach=detach)
        except Exception as error:
            # The program must go on. If the GPU had a fault, that is for the program to report.
            cause = str(error).partition("\n")[0]
            self._outcome.obstacle = f"the steps could not be measured ({cause})"

    def _yield_profiler(self) -> None:
        if self._starting_profiler or self._has_own_profiler:
            return
        self._has_own_profiler = True
        if self._profile or not self._outcome.profile:
            if self._profile:
                self._stop_measuring()
            self._outcome.profile, self._outcome.obstacle = [], OWN_PROFILER
