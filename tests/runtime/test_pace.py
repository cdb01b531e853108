"""The mean step, its interval, and what makes steps long."""

import random

import pytest

from flake8_torchsync.runtime.replay import loading, pace
from flake8_torchsync.runtime.replay.outcome import Caller, Fetch, LoaderFacts, Outcome, TimedStep


def with_workers(workers, steps, work=0.24, step=0.01, warm=10):
    """A loop whose loader has got as far ahead as it can during a slow first step."""
    ready, free, now, timed = [0.0] * 2 * workers, [0.0] * workers, 0.0, []
    for number in range(steps):
        waited = max(0.0, ready[number] - now)
        now += waited
        free[number % workers] = max(now, free[number % workers]) + work
        ready.append(free[number % workers])
        now += step
        timed.append(TimedStep(waited + step, number + 1, 0.0, (Fetch(0, waited),)))
    loader = LoaderFacts(0, workers, 2 * workers, True, False, work)
    return Outcome(timed=timed[warm:], loaders=[loader], cores=64)


@pytest.mark.parametrize("workers", [1, 3, 12])
def test_a_stalling_loader_sets_the_mean_once_its_prefetch_is_gone(workers):
    measured = pace.measure(with_workers(workers, 70))
    assert measured.mean == pytest.approx(0.24 / workers, rel=0.01)
    assert measured.in_loader[0] == pytest.approx(0.24 / workers - 0.01, rel=0.02)
    assert measured.is_stalled and not measured.lacking and measured.margin < 1e-4


def test_too_few_steps_for_the_prefetch_are_admitted():
    lacking = pace.measure(with_workers(12, 22)).lacking
    assert lacking and not pace.measure(with_workers(12, 22 + lacking)).lacking


def test_workers_that_keep_up_still_limit_what_other_cures_can_gain():
    outcome = with_workers(3, 70, work=0.024)
    measured = pace.measure(outcome)
    supply = loading.supply(outcome, measured, 1, 0.01)
    assert not measured.is_stalled and supply.least_step(cured=False) == pytest.approx(0.008)


@pytest.mark.parametrize(("cores", "processes", "wanted"), [(64, 1, 48), (16, 1, 14), (16, 4, 3)])
def test_no_more_workers_are_named_than_there_are_cores(cores, processes, wanted):
    outcome = with_workers(3, 70)
    outcome.cores = cores
    supply = loading.supply(outcome, pace.measure(outcome), processes, 0.01001)
    assert (supply.wanted, supply.is_short) == (wanted, cores < 64)


def test_starting_workers_for_each_epoch_is_no_stall():
    fetches = [Fetch(0, 0.5, True) if age % 20 == 0 else Fetch(0, 0.0) for age in range(20, 100)]
    timed = [TimedStep(0.01 + f.seconds, age, 0.0, (f,)) for age, f in enumerate(fetches, 20)]
    measured = pace.measure(Outcome(timed=timed, loaders=[LoaderFacts(0, 2, 4, True, False)]))
    assert not measured.is_stalled
    assert (measured.restarts, measured.ordinary) == pytest.approx((0.025, 0.01))


def test_a_pause_goes_to_the_line_that_most_of_it_is_under():
    def at(*lines):
        return tuple(Caller("train.py", line, "f", "", "user") for line in lines)

    stacks = [(), at(1), at(1, 5), at(1, 5, 20), at(1, 5, 21), at(1, 9)]
    pause = TimedStep(1.01, 30, samples=((3, 0.5), (4, 0.5), (5, 0.02)))
    outcome = Outcome(timed=[*[TimedStep(0.01, 20)] * 19, pause], stacks=stacks)
    assert pace.measure(outcome).pauses == {2: pytest.approx(0.05)}


@pytest.mark.parametrize(("gpu_seconds", "mean"), [(0.002, 0.009), (0.010, 0.010)])
def test_the_tracers_time_comes_off_only_where_the_host_sets_the_pace(gpu_seconds, mean):
    outcome = Outcome(timed=[TimedStep(0.010, 20, own=0.001)] * 20)
    assert pace.measure(outcome, gpu_seconds).mean == pytest.approx(mean)


@pytest.mark.parametrize("steps", [7, 20, 100])
def test_the_interval_holds_the_true_mean_19_times_in_20(steps):
    chance, held = random.Random(0), 0
    for _ in range(400):
        timed = [TimedStep(chance.gauss(0.01, 0.001), 20) for _ in range(steps)]
        measured = pace.measure(Outcome(timed=timed))
        held += abs(measured.mean - 0.01) <= measured.margin
    assert 0.91 < held / 400 < 0.99
