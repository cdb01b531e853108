"""The mean step of a program, split by cause, and as it would be with causes removed."""

import functools
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from flake8_torchsync.runtime.replay import loading, parts, ranks
from flake8_torchsync.runtime.replay.calibration import calibrated
from flake8_torchsync.runtime.replay.outcome import Outcome, users_line
from flake8_torchsync.runtime.replay.pace import Pace
from flake8_torchsync.runtime.replay.parts import Part
from flake8_torchsync.runtime.replay.play import Lanes, busy_times, gpu_seconds, is_large, play
from flake8_torchsync.runtime.replay.timeline import HostCall, Step, Stretches


class Profiled(NamedTuple):
    outcome: Outcome
    pace: Pace
    sites: Sequence[int]  # the number that each of its sites has among those of all processes


class Forecast:
    """Sites and parts share one range of numbers. The first process stands for all in the split."""

    def __init__(self, processes: Sequence[Profiled], sites: int) -> None:
        self.outcome, self.pace, _ = processes[0]
        self.sites = frozenset(range(sites))
        self.parts: dict[int, Part] = {}
        self._numbers: dict[object, int] = {}
        self.steps: list[list[Step]] = []
        for process in processes:
            self.steps.append(self._charged(process))
            if len(self.steps) == 1:
                self._add_what_the_profile_lacks()
                self.own_parts = dict(self.parts)
        self._pauses = {
            number: sum(part.seconds.values())
            for number, part in self.own_parts.items()
            if part.kind == "pause"
        }
        self.stacks = [process.outcome.stacks for process in processes]
        self.steps = ranks.without_peers(self.steps)
        self._compact = [
            list(map(parts.compacted, steps[:1] if is_large(steps) else steps))
            for steps in self.steps
        ]
        self.scale = self.pace.ordinary / ranks.slowest(self._compact)
        self._played = functools.cache(lambda gone: ranks.slowest(self._compact, gone) * self.scale)
        self.loader, self.model = (self._numbers.get((kind,)) for kind in ("loader", "model"))
        unstalled = self._played(frozenset([self.loader] if self.loader is not None else []))
        self.supply = loading.supply(self.outcome, self.pace, len(processes), unstalled)

    def _number(self, part: Part) -> int:
        number = self._numbers.setdefault(part.key, len(self.sites) + len(self._numbers))
        self.parts.setdefault(number, part)
        return number

    def _charged(self, process: Profiled) -> list[Step]:
        outcome, pace, sites = process
        steps = [
            [call if call.site is None else call._replace(site=sites[call.site]) for call in step]
            for step in calibrated(parts.with_loader_at(outcome, pace.usual_fetch), pace.ordinary)
        ]
        found = parts.sort(steps, outcome)
        distinct = {id(part): part for step in found for part in step if part}
        left = {key: parts.left_when_cured(part, outcome) for key, part in distinct.items()}

        def charge(call: HostCall, part: Part | None) -> HostCall:
            if part is None:
                return call
            cured = call.seconds * left[id(part)]
            return call._replace(part=self._number(part), cured_seconds=cured)

        pairs = zip(steps, found, strict=True)
        return [parts.with_masks(list(map(charge, *pair))) for pair in pairs]

    def _add_what_the_profile_lacks(self) -> None:
        stacks = self.outcome.stacks
        for stack, seconds in self.pace.pauses.items():
            if line := users_line(stacks[stack]):
                number = self._number(Part("pause", line))
                self.parts[number].seconds[stack] += seconds
        for loader in self.pace.in_loader:
            if line := users_line(stacks[self.outcome.loaders[loader].stack]):
                self._number(Part("loader", line))

    def seconds(self, removed: frozenset[int]) -> float:
        """Of a mean step."""
        if self.model in removed and not self.parts[self.model].waits - {None} <= removed:
            removed -= {self.model}  # a CUDA graph cannot hold a wait
        pace, is_cured = self.pace, self.loader in removed
        played = self._played(removed) + (0.0 if is_cured or pace.is_stalled else pace.bursts)
        least = self.supply.least_step(cured=is_cured) if self.supply else 0.0
        cured = sum(seconds for number, seconds in self._pauses.items() if number in removed)
        pauses = sum(pace.pauses.values()) - cured
        return max(played, least) + pauses + (0.0 if is_cured else pace.restarts)

    @functools.cached_property
    def gpu_seconds(self) -> float:
        return min(max(map(gpu_seconds, self.steps)) * self.scale, self._played(self.sites))

    def idle(self, lines: Sequence[frozenset[int]]) -> tuple[list[float], dict[int | None, float]]:
        """The GPU's idle time in a step for each of these sets of sites, and by part.

        Waits answer for what would go with them. The rest goes by what the host does while the GPU
        stands idle without them, and under None if that is not known.
        """
        now, calm = self._played(frozenset()), self._played(self.sites)
        # A wait that gains nothing alone may be all that stands in the way when it is the last.
        weights = [
            max(0.0, now - self._played(line) + self._played(self.sites - line) - calm)
            for line in lines
        ]
        by_line = _shared(dict(enumerate(weights)), now - calm)
        lanes = Lanes.empty()
        play(self.steps[0], self.sites, lanes)
        by_part: dict[int | None, float] = defaultdict(float)
        by_part.update(_shared(_idle_by_part(lanes), calm - self.gpu_seconds).items())
        by_part[self.loader] += self.pace.bursts + self.pace.restarts
        for number, seconds in self._pauses.items():
            by_part[number] += seconds
        named = sum(by_line.values()) + sum(by_part.values())
        by_part[None] += max(0.0, self.pace.mean - self.gpu_seconds - named)
        return [by_line.get(index, 0.0) for index in range(len(lines))], by_part


def _shared(weights: dict[int, float], total: float) -> dict[int, float]:
    whole = sum(weights.values())
    return {key: total * weight / whole for key, weight in weights.items() if whole and key >= 0}


def _idle_by_part(lanes: Lanes) -> dict[int, float]:
    """-1 stands for time without a part."""
    idle_until = Stretches(busy_times(lanes.spans)).outside
    stays = [(start, end, call.part) for start, end, call in lanes.stays]
    stays += [(span.start, span.end, None) for span in lanes.spans if span.stream is None]
    idle: dict[int, float] = defaultdict(float)
    for start, end, part in stays:
        if start >= lanes.steps[0][0]:
            # To the picosecond, or rounding errors would give a busy GPU's time a part.
            seconds = round(idle_until(end) - idle_until(start), 12)
            idle[-1 if part is None else part] += max(0.0, seconds)
    return idle
