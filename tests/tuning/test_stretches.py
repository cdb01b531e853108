"""Which steps are timed, where epochs end and evaluations run between them."""

import itertools

import pytest

from flake8_torchsync.tuning.inside.stretches import Stretches

STEPS = 90


def timed(turns, has_more=True, count=30):
    """The steps of each stretch."""
    stretches, found = Stretches(STEPS, has_more), []
    for step in range(1, 20_000):
        if step in turns:
            stretches.note_turn(step)
        if step == stretches.end:
            found.append(range(stretches.first + 1, stretches.last + 1))
            stretches.begin_next()
    assert len(found) >= count
    return found[:count]


def every(period, offset=1):
    return set(range(offset, 20_000, period))


@pytest.mark.parametrize("period", range(STEPS, 400, 7))
def test_a_rare_turn_is_never_timed_nor_the_step_before_it(period):
    slow = every(period) | every(period, period)
    assert slow.isdisjoint(itertools.chain(*timed(every(period))))


@pytest.mark.parametrize("period", range(1, STEPS))
def test_frequent_turns_have_their_true_share_of_each_stretch(period):
    turns = every(period)
    stretches = timed(turns)
    assert {len(each) / len(turns.intersection(each)) for each in stretches} == {period}


def test_the_first_turn_is_not_timed_since_it_loads_and_plans_what_later_ones_reuse():
    assert all(period + 1 not in timed(every(period))[0] for period in range(6, STEPS))


def test_a_turn_that_takes_two_steps_is_one():
    ends = every(40, 41)
    assert {len(each) for each in timed(ends | every(40, 42))} == {40}


def test_an_early_evaluation_does_not_make_later_ones_frequent():
    turns = every(500, 10)
    assert turns.isdisjoint(itertools.chain(*timed(turns)))


def test_irregular_turns_put_a_stretch_off_only_once():
    stretches = timed(every(30) | every(47))
    assert all(b.stop - a.stop < 2 * STEPS for a, b in itertools.pairwise(stretches))


def test_a_program_without_more_steps_is_timed_within_them():
    assert timed(every(50), has_more=False)[0] == range(31, STEPS)
