"""Tries candidates one by one on top of those that were kept, then measures the result afresh."""

import contextlib
from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple, Protocol

from flake8_torchsync.tuning.evidence import Fidelity, Gain, Noise, Times, agreement
from flake8_torchsync.tuning.trials import Failed, Overdue

_MOST_PAIRS = 8  # of runs, for one candidate
_PAIRS_SECONDS = 45.0  # after which a third is the last
_LEAST_GAIN = 0.01  # that is worth a change
_FEWEST_FINAL_PAIRS, _MOST_FINAL_PAIRS = 2, 12
_FINAL_MARGIN = 0.025
_MOST_FINAL_STARTS = 3  # of each version, for a gain that is likely but not yet sure
_SLACK = 1.2  # on the time that is set aside for them
_ALL = "All that was kept"
_NOISE = "within the noise"
NO_TIME = "the budget left no time for it"
NO_EDIT = "no edit could be written for this code"
NO_WORKERS = "each would use the same stream, open file or random generator"
NO_COMPILING = "it does not work with DataParallel on several GPUs"
NOT_TRIED = NO_EDIT, NO_TIME, NO_WORKERS, NO_COMPILING


class Option(NamedTuple):
    """What the search knows of a candidate."""

    title: str
    fidelity: Fidelity = Fidelity.SAME
    start_up: float = 0.0  # seconds that its first run may take more
    replaces: str = ""  # the title of one that it is tried in place of, unless that took too long


Version = tuple[Option, ...]


class Timing(NamedTuple):
    seconds: float  # of a step
    losses: Sequence[float]
    start_up: float  # of its process
    process: int


class Bench(Protocol):
    def run(self, version: Version) -> Timing:
        """It may go on where the version's last run stopped. Raises Failed."""

    def crash_between_epochs(self, version: Version) -> str:
        """How it crashes if its epochs are cut short, or "" if it was not seen to."""

    def clear(self) -> None:
        """Each version's next run starts the program anew."""

    def cost(self, versions: Sequence[Version], runs: int, anew: bool = False) -> float:
        """The seconds that so many runs of each would take."""

    def seconds_left(self) -> float: ...


class Row(NamedTuple):
    title: str
    gain: Gain | None
    is_kept: bool
    words: str


class Conclusion(NamedTuple):
    rows: list[Row]
    kept: Version
    gain: Gain | None = None
    before: Sequence[Timing] = ()
    after: Sequence[Timing] = ()
    longest_start_up: float = 0.0  # with any of what was kept, as when it first compiles


class Search:
    def __init__(self, bench: Bench, first: Timing, expected_noise: float) -> None:
        """`first` is a run of the original."""
        self._bench, self._expected_noise = bench, expected_noise
        self._runs = defaultdict[Version, list[Timing]](list, {(): [first]})
        self._kept: Version = ()
        self._tried = 0
        self._overdue: list[Option] = []
        self._late_crash = cache(bench.crash_between_epochs)

    def find(self, options: Sequence[Option]) -> Conclusion:
        """Raises Failed if the original does."""
        if options and self._bench.cost([()], 2, anew=True) < self._bench.seconds_left():
            self._bench.clear()
            self._measure(())  # for how far the losses of two starts differ
        rows, close = [], []
        for option in options:
            if all(option.replaces != each.title for each in (*self._kept, *self._overdue)):
                rows.append(row := self._try((option,), option.title))
                close += [option] * bool(row.words == _NOISE and row.gain and row.gain.is_likely)
        # Gains that are each too small to show may add up, and one may need another.
        others = {option.title for option in (*close, *self._kept)}
        close = [option for option in close if option.replaces not in others]
        if close[1:]:
            rows.append(self._try(tuple(close), "Those within the noise, together"))
        return self._confirmed(rows)

    def _try(self, options: Version, title: str) -> Row:
        base, version, bench = self._kept, self._kept + options, self._bench
        row, began = Row(title, None, False, NO_TIME), bench.seconds_left()
        fidelity = max((each.fidelity for each in options), key=list(Fidelity).index)
        for pairs in range(1, _MOST_PAIRS + 1):
            # Where a run is dear, the first of the candidate's may settle it.
            is_paired = pairs > 1 or bench.cost([base], 1) < bench.cost([base], 1, anew=True)
            final = bench.cost([(), base], _FEWEST_FINAL_PAIRS, anew=True) * _SLACK
            final += bench.cost([version], 1, anew=True)  # through the end of an epoch
            # On a budget that has room for no more, the first candidate gets it all.
            final *= bool(self._tried)
            if bench.cost([version, *[base] * is_paired], 1) + final > bench.seconds_left():
                break
            try:
                latest = self._measure(version)
            except Failed as failure:
                row = Row(title, None, False, str(failure))
                self._overdue += options * isinstance(failure, Overdue)
                break
            if is_paired:
                with contextlib.suppress(Failed):  # as at the end of the budget
                    self._measure(base)
            repeats = [run.losses for run in self._runs[()]]
            losses = agreement(self._runs[base][-1].losses, latest.losses, repeats, fidelity)
            # The machine's speed drifts, so only the base's latest runs count.
            gain = self._gain(self._runs[base][-pairs - 1 :], self._runs[version])
            is_kept = losses.holds and gain.is_real and gain.share >= _LEAST_GAIN
            words = "slower" if gain.high < 0 else _NOISE
            row = Row(title, gain, is_kept, losses.words if is_kept or not losses.holds else words)
            is_spent = pairs >= 3 and began - bench.seconds_left() > _PAIRS_SECONDS
            is_sure = is_kept and (pairs >= 3 or gain.low > gain.share / 2)
            is_hopeless = gain.high < 0 or (pairs > 1 and gain.share < (gain.high - gain.share) / 3)
            if is_sure or is_spent or is_hopeless or not losses.holds:
                break
        self._tried += 1
        if not row.is_kept:
            return row
        # Short epochs may be too much for the program itself.
        crash = self._late_crash(version)
        if crash and crash != self._late_crash(base):
            return row._replace(is_kept=False, words=f"at the end of an epoch {crash}")
        self._kept = version
        return row

    def _confirmed(self, rows: list[Row]) -> Conclusion:
        """By new runs, over the same steps. Those that chose the candidates flatter them."""
        kept, bench = self._kept, self._bench
        if not kept:
            return Conclusion(rows, ())
        before, after = list[Timing](), list[Timing]()
        # What a start brings with it is not averaged out by its own runs, but by another start.
        for _ in range(_MOST_FINAL_STARTS):
            if bench.cost([(), kept], _FEWEST_FINAL_PAIRS, anew=True) >= bench.seconds_left():
                break
            try:
                old, new = self._final_runs()
            except Failed as failure:
                return Conclusion([*rows, Row(_ALL, None, False, str(failure))], ())
            if min(len(old), len(new)) < _FEWEST_FINAL_PAIRS:
                break
            before, after = before + old, after + new
            if (gain := self._gain(before, after)).is_real or not gain.is_likely:
                break
        if not after:
            before, after = self._runs[()], self._runs[kept]
        gain = self._gain(before, after)
        if not gain.is_real:
            return Conclusion([*rows, Row(_ALL, gain, False, "new runs did not bear it out")], ())
        parts = (kept[:count] for count in range(1, len(kept) + 1))
        start_up = max(run.start_up for part in parts for run in self._runs[part])
        return Conclusion(rows, kept, gain, before, after, start_up)

    def _final_runs(self) -> tuple[list[Timing], list[Timing]]:
        """Of the original and of what was kept, from new starts. Raises Failed."""
        kept, bench = self._kept, self._bench
        before, after = list[Timing](), list[Timing]()
        bench.clear()
        while len(after) < _MOST_FINAL_PAIRS and bench.cost([(), kept], 1) < bench.seconds_left():
            turns = [((), before), (kept, after)]
            try:
                for version, runs in reversed(turns) if len(after) % 2 else turns:
                    runs.append(self._measure(version))
            except Failed:
                if bench.seconds_left() > 0:
                    raise
                break
            is_settled = self._noise().is_settled(_times(before), _times(after), _FINAL_MARGIN)
            if len(after) >= _FEWEST_FINAL_PAIRS and is_settled:
                break
        return before, after

    def _measure(self, version: Version) -> Timing:
        run = self._bench.run(version)
        self._runs[version].append(run)
        return run

    def _gain(self, before: Sequence[Timing], after: Sequence[Timing]) -> Gain:
        return self._noise().gain(_times(before), _times(after))

    def _noise(self) -> Noise:
        return Noise.of(map(_times, self._runs.values()), self._expected_noise)


def _times(runs: Sequence[Timing]) -> Times:
    return [(run.process, run.seconds) for run in runs]
