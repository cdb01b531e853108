"""The search and its statistics, on a simulated machine."""

import math
import random
import statistics

import pytest

from flake8_torchsync.cli import tune_table
from flake8_torchsync.tuning.evidence import Fidelity, Noise, agreement
from flake8_torchsync.tuning.search import NO_TIME, Option, Search, Timing
from flake8_torchsync.tuning.trials import Failed, Overdue

LOSSES = [2.3 * 0.97**step + 0.1 * math.sin(7 * step) for step in range(20)]
START_SECONDS, STRETCH_SECONDS = 12, 2
both_ways = pytest.mark.parametrize("has_room", [False, True])


class Machine:
    """Each edit has a factor on the step's time, or is a text with which it fails."""

    def __init__(self, edits, noise=0.03, seed=0, budget=280, has_room=False, **more):
        self.edits, self.noise, self.budget, self.has_room = edits, noise, budget, has_room
        self.drift, self.losses = more.get("drift", 0.0), more.get("losses", {})
        self.late = more.get("late", {})  # how an edit, or "" for none, crashes after an epoch
        self.random, self.clock, self.loaded = random.Random(seed), 0.0, {}

    def factor(self, version):
        return math.prod(self.edits[option.title] for option in version)

    def run(self, version):
        faults = [fault for option in version if isinstance(fault := self.edits[option.title], str)]
        self.clock += (
            min(self.seconds_left(), 56) if "it hung" in faults else self.cost([version], 1)
        )
        if faults:
            raise (Overdue if "it hung" in faults else Failed)(faults[0])
        if not (self.has_room and version in self.loaded):
            self.loaded[version] = self.clock, self.random.gauss(0, self.noise / 3)
        process, lasting = self.loaded[version]
        chance = self.random.gauss(lasting, self.noise) + self.drift * self.clock
        scale = math.prod(self.losses.get(option.title, 1) for option in version)
        return Timing(
            self.factor(version) * math.exp(chance), [scale * x for x in LOSSES], 1, process
        )

    def crash_between_epochs(self, version):
        if (seconds := self.cost([version], 1, anew=True)) > self.seconds_left():
            return ""
        self.clock += seconds
        names = [*(option.title for option in version), ""]
        return next((self.late[name] for name in names if name in self.late), "")

    def clear(self):
        self.loaded.clear()

    def cost(self, versions, runs, anew=False):
        starts = (anew or each not in self.loaded if self.has_room else runs for each in versions)
        return sum(START_SECONDS * count + STRETCH_SECONDS * runs for count in starts)

    def seconds_left(self):
        return self.budget - self.clock

    def tune(self, options=None):
        return Search(self, self.run(()), 0.03).find(options or list(map(Option, self.edits)))


def titles(outcome):
    return [option.title for option in outcome.kept]


@both_ways
def test_it_keeps_what_gains_and_says_why_the_rest_went(has_room):
    edits = {"good": 0.6, "slow": 1.4, "idle": 1.0, "bad": "it crashed", "wrong": 0.3, "too": 0.7}
    outcome = Machine(edits, noise=0, has_room=has_room, losses={"wrong": 1.01}).tune()
    assert titles(outcome) == ["good", "too"]
    assert [row.words for row in outcome.rows] == [
        "the losses agree",
        "slower",
        "within the noise",
        "it crashed",
        "the losses differ by 1.00%, the original's by 0.00%",
        "the losses agree",
    ]
    assert outcome.gain.low < 1 - 0.6 * 0.7 < outcome.gain.high


@both_ways
@pytest.mark.parametrize("noise", [0.01, 0.03, 0.06])
def test_chance_alone_seldom_gives_a_patch(noise, has_room):
    edits = dict.fromkeys("abcde", 1.0)
    machines = (Machine(edits, noise, seed, has_room=has_room) for seed in range(300))
    assert sum(bool(machine.tune().kept) for machine in machines) <= 6


def test_a_machine_that_speeds_up_gives_no_patch():
    machines = (Machine(dict.fromkeys("abcde", 1.0), 0.01, n, drift=-0.001) for n in range(100))
    assert not any(machine.tune().kept for machine in machines)


@both_ways
def test_the_stated_gain_is_unbiased_and_its_interval_holds(has_room):
    errors, covered = [], []
    for seed in range(300):
        machine = Machine({"a": 0.88, "b": 1.0, "c": 0.9}, 0.04, seed, 400, has_room)
        if (outcome := machine.tune()).kept:
            real = 1 - machine.factor(outcome.kept)
            errors.append(outcome.gain.share - real)
            covered.append(outcome.gain.low <= real <= outcome.gain.high)
    assert len(errors) > 270
    assert abs(statistics.fmean(errors)) < 0.005
    assert statistics.fmean(abs(error) < 0.05 for error in errors) > 0.95
    assert statistics.fmean(covered) > 0.9


def test_gains_that_are_too_small_alone_are_tried_together():
    outcome = Machine(dict.fromkeys("abc", 0.982), noise=0.0, budget=900).tune()
    assert titles(outcome) == ["a", "b", "c"]
    assert [row.is_kept for row in outcome.rows] == [False, False, False, True]


@pytest.mark.parametrize("budget", [25, 60, 100, 280])
@both_ways
def test_it_keeps_to_its_budget(budget, has_room):
    machine = Machine(
        {"a": 0.5, "hang": "it hung", **dict.fromkeys("bcdefghijklm", 0.8)}, 0, 0, budget, has_room
    )
    outcome = machine.tune()
    assert machine.clock <= budget
    assert outcome.rows[-1].words == NO_TIME
    assert bool(outcome.kept) == (budget > 25)


def test_it_says_that_nothing_helped_only_if_it_tried_everything():
    edits = {"a": 1.0, "b": 1.0, "c": 1.0}
    ample, short = (Machine(edits, noise=0, budget=budget).tune() for budget in (900, 100))
    assert list(tune_table.lines(ample, []))[-1].startswith("Nothing helped.")
    assert list(tune_table.lines(short, []))[-2:] == [
        "The budget ran out before a gain was found.",
        "A larger --budget would also try: b; c.",
    ]


def test_a_second_choice_is_tried_only_if_the_first_fails():
    options = [Option("graphs"), Option("plain", replaces="graphs")]
    assert titles(Machine({"graphs": 0.5, "plain": 0.5}).tune(options)) == ["graphs"]
    assert titles(Machine({"graphs": "it crashed", "plain": 0.5}).tune(options)) == ["plain"]
    assert len(Machine({"graphs": "it hung", "plain": 0.5}).tune(options).rows) == 1


@pytest.mark.parametrize("own", [{}, {"": "it crashed: too few rows"}])
def test_an_edit_that_crashes_after_an_epoch_is_dropped(own):
    late = {"graphs": "it crashed: overwritten", **own}
    machine = Machine({"graphs": 0.4, "plain": 0.5}, noise=0, late=late)
    outcome = machine.tune([Option("graphs"), Option("plain", replaces="graphs")])
    assert titles(outcome) == ["plain"]
    assert outcome.rows[0].words == "at the end of an epoch it crashed: overwritten"


def test_a_crash_that_the_program_has_by_itself_costs_only_one_more_start():
    machines = [
        Machine({"a": 0.5, "b": 0.5, "c": 0.5}, noise=0, budget=999, late=late)
        for late in ({}, {"": "it crashed: too few rows"})
    ]
    assert [titles(machine.tune()) for machine in machines] == [["a", "b", "c"]] * 2
    assert machines[1].clock - machines[0].clock == START_SECONDS + STRETCH_SECONDS


def test_the_last_runs_end_when_more_would_tell_little():
    machine = Machine({"a": 0.6}, noise=0.01, has_room=True)
    outcome = Search(machine, machine.run(()), expected_noise=0.05).find([Option("a")])
    assert outcome.gain.high - outcome.gain.low > 0.05  # what a start brings with it stays
    assert len(outcome.after) < 7


@pytest.mark.parametrize(
    ("factor", "budget", "starts"), [(0.8, 280, 1), (0.96, 280, 2), (0.96, 120, 0), (1.0, 280, 0)]
)
def test_a_gain_that_is_likely_but_not_sure_gets_more_starts(factor, budget, starts):
    machine = Machine({"a": 0.8}, noise=0, budget=budget, has_room=True)
    # This comes between the runs that choose an edit and the last ones.
    machine.crash_between_epochs = lambda _: machine.edits.update(a=factor) or ""
    outcome = Search(machine, machine.run(()), expected_noise=0.03).find([Option("a")])
    assert len({run.process for run in outcome.after}) == starts
    assert outcome.rows[0].is_kept
    assert machine.clock <= budget


def test_the_first_start_of_an_edit_counts_for_how_long_it_takes_to_get_going():
    machine, start_ups = Machine({"a": 0.6}, noise=0), iter([1, 1, 50])
    run = machine.run
    machine.run = lambda version: run(version)._replace(start_up=next(start_ups, 1))
    assert "It takes up to 49 s longer to get going." in tune_table.lines(machine.tune(), [])


def test_an_interval_narrows_with_more_runs_and_widens_with_their_scatter():
    def width(times, processes=range(99)):
        runs = list(zip(processes, times, strict=False))
        gain = Noise.of([runs], 0.01).gain(runs, [(process, each / 2) for process, each in runs])
        assert gain.share == pytest.approx(0.5)
        return gain.high - gain.low

    assert width([1, 1.02] * 4) < width([1, 1.02] * 4, [0] * 8) < width([1, 1.02]) < width([1, 1.2])


def test_taking_turns_finds_gains_that_separate_starts_miss():
    def found(has_room):
        machines = (Machine(dict.fromkeys("abc", 0.9), 0.06, n, 280, has_room) for n in range(100))
        return sum(len(machine.tune().kept) for machine in machines)

    assert found(has_room=True) > 1.2 * found(has_room=False)


def jittered(size, seed):
    chance = random.Random(seed)
    return [loss + chance.gauss(0, size) for loss in LOSSES]


SAME, ROUNDED, RESHUFFLED = Fidelity


@pytest.mark.parametrize(
    ("after", "repeat", "promised", "holds"),
    [
        (jittered(1e-6, 1), LOSSES, SAME, True),
        (jittered(1e-2, 1), LOSSES, SAME, False),
        (jittered(1e-2, 1), jittered(1e-2, 2), SAME, True),
        (jittered(1e-2, 1), LOSSES, ROUNDED, True),
        (jittered(0.1, 1), LOSSES, ROUNDED, False),
        (jittered(0.1, 1), LOSSES, RESHUFFLED, True),
        ([loss + 0.15 for loss in LOSSES], LOSSES, RESHUFFLED, False),
        (jittered(2, 1), LOSSES, RESHUFFLED, False),
        ([*LOSSES[:-1], math.nan], LOSSES, RESHUFFLED, False),
        (LOSSES[:-1], LOSSES, SAME, False),
    ],
)
def test_losses_agree_as_far_as_the_edit_promises(after, repeat, promised, holds):
    assert agreement(LOSSES, after, [LOSSES, repeat], promised).holds == holds


def test_it_says_what_it_could_not_check():
    assert "only the level" in agreement(LOSSES, jittered(0.1, 1), [LOSSES], RESHUFFLED).words
    assert "no loss" in agreement([], [], [[]], SAME).words
    unseeded = [LOSSES, jittered(0.2, 2)]
    assert "own losses differ" in agreement(LOSSES, jittered(0.2, 1), unseeded, SAME).words
