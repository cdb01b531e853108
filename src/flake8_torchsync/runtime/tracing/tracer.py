"""Watches one process: its waits, its steps, and a profile of a few of those."""

import gc
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from flake8_torchsync.runtime.records import Recording, Site
from flake8_torchsync.runtime.replay.outcome import Outcome, TimedStep
from flake8_torchsync.runtime.replay.timeline import WARNING_SECONDS, WaitMark
from flake8_torchsync.runtime.tracing import compilations, gpu, loaders, sources, steps, whereabouts
from flake8_torchsync.runtime.tracing.steps import Finder, Schedule, StepSignal
from flake8_torchsync.runtime.watching import frames, hooks, stopwatch, watcher
from flake8_torchsync.runtime.watching.patches import compiler
from flake8_torchsync.runtime.watching.watcher import ObservedWait

OWN_PROFILER = "the program runs its own profiler, and torch allows only one"
ROCM = "profiles of AMD GPUs (ROCm) are not supported, only the waits and the times of steps"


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
        self._stacks = whereabouts.Stacks()
        self._reached: dict[int, int] = {}
        self._waits_in_backward = False
        self._age = 0
        self._own = 0.0
        self._begin_step()

        self._undo, self._undo_modules = ExitStack(), ExitStack()
        self._undo_trail, self._undo_derivatives = ExitStack(), ExitStack()
        self._loaders = loaders.Loaders(self._stacks, self._undo)
        self._sampler = whereabouts.Sampler(self._stacks, self._undo)
        self._stopwatch = self._undo.enter_context(watcher.watching(self._hear))
        self._undo.callback(self._undo_modules.close)
        loaders.before_workers(self._leave, self._undo)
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
        self._stop_profile()
        self._read_clock()
        self._undo.close()
        outcome, syncs = self._outcome, self._recording.syncs
        outcome.syncs = syncs
        outcome.in_steps = [self._counted.get(site, (0, 0.0)) for site in range(len(syncs))]
        outcome.stacks, outcome.optimizers = self._stacks.known, self._stacks.optimizers
        outcome.reached, outcome.loaders = self._reached, self._loaders.known
        outcome.compilations, outcome.cores = compilations.found(), loaders.cores()
        outcome.used_gpu = bool(syncs) or self.has_steps or gpu.was_used()
        if outcome.rank is None:
            outcome.rank = gpu.rank()
        if self.has_steps and not outcome.profile:
            outcome.obstacle = outcome.obstacle or self._schedule.why_no_profile(outcome.seen)
        return outcome

    def _leave(self) -> None:
        """In a loader's worker, where the hooks would only slow each sample down."""
        self._undo.close()

    def _hear(self, wait: ObservedWait) -> None:
        self._recording.add(wait.place, wait.kind, wait.seconds)
        site = self._sites.setdefault((wait.place, wait.kind), len(self._sites))
        count, seconds = self._in_step.get(site, (0, 0.0))
        self._in_step[site] = count + 1, seconds + wait.seconds
        if not count and site not in self._counted:  # so that a way through the steps wins
            self._reached[site] = self._stacks.of(wait.frame)
            self._waits_in_backward |= wait.frame.f_code.co_name == whereabouts.BACKWARD
        if self._outcome.rank is None and not self.has_steps:
            self._outcome.rank = gpu.rank()  # the group may be gone at the end
        if threading.get_ident() == self._thread or frames.in_backward():
            end = time.perf_counter()
            self._own += end - wait.at + (WARNING_SECONDS if wait.heard == "after" else 0)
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
        self._own = time.perf_counter() - source.since
        # Modules are called many times before a training program's first step.
        if self._limit and number >= self._limit and not (source.kind == "module" and self._trains):
            self._at_limit()

    def _start_over(self, source: StepSignal) -> None:
        self._stop_profile()
        if source.kind == "optimizer":
            self._undo_modules.close()
        obstacle = ROCM if gpu.is_rocm() else OWN_PROFILER if self._has_own_profiler else None
        self._outcome = Outcome(rank=gpu.rank(), step=source.name, obstacle=obstacle)
        self._counted.clear()
        self._thread, self._device = threading.get_ident(), source.device()
        self._loaders.thread = self._sampler.thread = self._thread
        self._age = 0
        self._clock = gpu.Clock(self._device)

    def _begin_step(self) -> None:
        self._in_step: dict[int, tuple[int, float]] = {}
        self._compilations = compiler.runs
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
            self._stopwatch.period, self._stopwatch.onlooker = stopwatch.COARSE, self._sampler.look
        self._time_step(number >= warm, counts)
        if timed is None:
            return
        if number == 2:
            # Start-up leaves a full collection due, which our notes would set off in a timed step.
            gc.collect()
        if self._profile and counts and number > timed + 1:
            self._profile.notes.steps.append((self._began, time.perf_counter()))
        if number == timed and not self._outcome.obstacle:
            self._start_profile()
        elif number == timed + 1:
            self._undo_derivatives.close()
        elif number == timed + steps.PROFILED:
            self._stop_profile(goes_on=self._limit is None)

    def _time_step(self, is_warm: bool, counts: bool) -> None:
        is_halt = self._profile is not None or compiler.runs != self._compilations
        self._age = 0 if is_halt else self._age + 1
        own = self._own + hooks.take_wrapper_seconds()
        step = TimedStep(0.0, self._age, own, self._loaders.take(), self._sampler.take())
        if self._clock and is_warm:
            is_timed = counts and self._age > steps.RECOVERY
            self._clock.end_step(step if is_timed else None)

    def _start_profile(self) -> None:
        self._starting_profiler = True
        try:
            self._profile = gpu.Profile(self._device)
            trail = whereabouts.Trail(self._stacks, self._profile.notes, self._undo_trail)
            if self._waits_in_backward:
                trail.follow_derivatives(self._undo_derivatives)
        except Exception as error:  # the program must go on
            self._outcome.obstacle = f"torch's profiler did not start ({error})"
        finally:
            self._starting_profiler = False

    def _stop_profile(self, *, goes_on: bool = False) -> None:
        self._undo_derivatives.close()
        self._undo_trail.close()
        profile, self._profile = self._profile, None
        if profile:
            detach = goes_on and gpu.can_detach_profiler()
            if not detach:
                self._read_clock()  # later steps are slower than they would be
            with self._measuring():
                self._outcome.profile, self._outcome.origins = profile.stop(detach=detach)

    def _read_clock(self) -> None:
        clock, self._clock = self._clock, None
        if clock:
            with self._measuring():
                self._outcome.timed = clock.read()

    @contextmanager
    def _measuring(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            # The program must go on. If the GPU had a fault, that is for the program to report.
            cause = str(error).partition("\n")[0]
            self._outcome.obstacle = f"the steps could not be measured ({cause})"

    def _yield_profiler(self) -> None:
        if self._starting_profiler or self._has_own_profiler:
            return
        self._has_own_profiler = True
        if not self._outcome.profile and self._outcome.obstacle != ROCM:
            self._stop_profile()
            self._outcome.profile, self._outcome.obstacle = [], OWN_PROFILER
