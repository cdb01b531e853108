"""Tries candidates one by one on top of those that were kept, then measures the result afresh."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

from flake8_torchsync.tuning.evidence import Fidelity, Gain, Noise, agreement
from flake8_torchsync.tuning.trials import Failed

_MOST_PAIRS = 3  # of runs, for one candidate
_LEAST_GAIN = 0.01  # that is worth a change
_FEWEST_FINAL_PAIRS, _MOST_FINAL_PAIRS = 2, 6
_FINAL_MARGIN = 0.025
# A run that takes so many times the original's time, and so many seconds more, has hung.
_PATIENCE, _GRACE = 3, 20.0
NO_TIME = "the budget left no time for it"
NO_EDIT = "no edit could be written for this code"


class Option(NamedTuple):
    """What the search knows of a candidate."""

    title: str
    fidelity: Fidelity = Fidelity.SAME
    start_up: float = 0.0  # seconds that its first run may take more
    replaces: str = ""  # the title of one that it is only tried in place of


Version = tuple[Option, ...]


class Run(NamedTuple):
    seconds: float  # of a step
    losses: Sequence[float]
    start_up: float


class Row(NamedTuple):
    title: str
    gain: Gain | None
    is_kept: bool
    words: str


class Outcome(NamedTuple):
    rows: list[Row]
    kept: Version
    gain: Gain | None = None
    before: Sequence[Run] = ()
    after: Sequence[Run] = ()


class Search:
    def __init__(
        self,
        run: Callable[[Version, float], Run],
        seconds_left: Callable[[], float],
        first: Run,
        run_seconds: float,
        expected_noise: float,
    ) -> None:
        """`run` is given a time limit, and raises Failed. `first` is a run of the original."""
        self._run, self._seconds_left = run, seconds_left
        self._run_seconds, self._expected_noise = run_seconds, expected_noise
        self._runs = defaultdict[Version, list[Run]](list, {(): [first]})
        self._costs: dict[Version, float] = {}
        self._rows: dict[str, Row] = {}
        self._kept: Version = ()

    def find(self, options: Sequence[Option]) -> Outcome:
        """Raises Failed if the original does."""
        if options and self._has_time(((),)):
            self._measure(())  # for how far two runs differ
        close = []
        for option in options:
            if any(option.replaces == kept.title for kept in self._kept):
                continue
            row = self._try((option,), option.title)
            if (
                row.gain
                and not row.is_kept
                and row.gain.share > 0
                and row.words.startswith("within")
            ):
                close.append(option)
        # Gains that are each too small to show may add up, and one may need another.
        close = [
            each for each in close if all(each.replaces != o.title for o in (*close, *self._kept))
        ]
        if close[1:]:
            self._try(tuple(close), f"Together: {'; '.join(each.title for each in close)}")
        return self._confirmed()

    def _try(self, options: Version, title: str) -> Row:
        base, version = self._kept, self._kept + options
        row = Row(title, None, False, NO_TIME)
        for pairs in range(1, _MOST_PAIRS + 1):
            needed = (version, base) if pairs > 1 else (version,)
            if not self._has_time(needed, version if row.gain else base):
                break
            try:
                latest = self._measure(version)
            except Failed as failure:
                row = Row(title, None, False, str(failure))
                break
            fidelity = max((each.fidelity for each in options), key=list(Fidelity).index)
            repeats = [run.losses for run in self._runs[()]]
            losses = agreement(self._runs[base][-1].losses, latest.losses, repeats, fidelity)
            if pairs > 1:
                self._measure(base)
            # The machine's speed drifts, so only the base's latest runs count.
            gain = self._gain(self._runs[base][-pairs - 1 :], self._runs[version])
            is_kept = losses.holds and gain.is_real and gain.share >= _LEAST_GAIN
            words = "slower" if gain.high < 0 else "within the noise"
            row = Row(title, gain, is_kept, losses.words if is_kept or not losses.holds else words)
            # Unless it gains more than the margin that further runs would leave, they are in vain.
            is_hopeless = gain.share < max(_LEAST_GAIN, (gain.share - gain.low) / 3)
            if is_kept or is_hopeless or not losses.holds:
                break
        if row.is_kept:
            self._kept = version
        self._rows[title] = row
        return row

    def _confirmed(self) -> Outcome:
        """By new runs. Those that chose the candidates flatter them."""
        kept, rows = self._kept, list(self._rows.values())
        before, after = list[Run](), list[Run]()
        while (
            kept
            and len(after) < _MOST_FINAL_PAIRS
            and self._cost((kept, ())) < self._seconds_left()
        ):
            turns = [((), before), (kept, after)]
            try:
                for version, runs in reversed(turns) if len(after) % 2 else turns:
                    runs.append(self._measure(version))
            except Failed as failure:
                return Outcome([*rows, Row("All that was kept", None, False, str(failure))], ())
            gain = self._gain(before, after)
            if len(after) >= _FEWEST_FINAL_PAIRS and gain.high - gain.low < 2 * _FINAL_MARGIN:
                break
        if not kept:
            return Outcome(rows, ())
        if len(after) < _FEWEST_FINAL_PAIRS:
            before, after = self._runs[()], self._runs[kept]
        gain = self._gain(before, after)
        if not gain.is_real:
            return Outcome([*rows, Row("All that was kept", gain, False, "not in new runs")], ())
        return Outcome(rows, kept, gain, before, after)

    def _measure(self, version: Version) -> Run:
        left = self._seconds_left()
        patience = _PATIENCE * self._run_seconds + _GRACE + 3 * sum(o.start_up for o in version)
        run = self._run(version, min(left, patience))
        self._costs[version] = left - self._seconds_left()
        self._runs[version].append(run)
        return run

    def _gain(self, before: Sequence[Run], after: Sequence[Run]) -> Gain:
        def times(runs: Sequence[Run]) -> list[float]:
            return [run.seconds for run in runs]

        noise = Noise.of(map(times, self._runs.values()), self._expected_noise)
        return noise.gain(times(before), times(after))

    def _cost(self, versions: Sequence[Version]) -> float:
        def guess(version: Version) -> float:
            return self._run_seconds + sum(o.start_up for o in version if o not in self._kept)

        return sum(self._costs.get(version) or guess(version) for version in versions)

    def _has_time(self, versions: Sequence[Version], best: Version = ()) -> bool:
        """For these runs, and for the last ones of the best version so far, if there is one."""
        final = _FEWEST_FINAL_PAIRS * self._cost(((), best)) if best else 0.0
        return self._cost(versions) + final < self._seconds_left()
