"""Following a thread through the user's lines."""

import gc
import sys
import threading
import time
from contextlib import ExitStack

import pytest
import torch

from flake8_torchsync.runtime.replay.outcome import users_line
from flake8_torchsync.runtime.replay.timeline import Notes
from flake8_torchsync.runtime.tracing.whereabouts import Sampler, Stacks, Trail


def followed(function, derivatives=False):
    stacks, notes = Stacks(), Notes([], [], [], [], [])
    with ExitStack() as undo:
        trail = Trail(stacks, notes, undo)
        if derivatives:
            trail.follow_derivatives(undo)
        function()
    return stacks.known, notes


def tags(stack):
    return [each.source.partition("# ")[2] for each in stack if "# " in each.source]


def test_returns_yields_and_errors_lead_back_to_the_caller():
    def numbers():
        yield time.sleep(0.01)  # generator

    def failing():
        raise ValueError(time.sleep(0.01))  # failing

    def main():
        for _ in numbers():  # loop
            try:
                failing()  # call
            except ValueError:
                time.sleep(0.01)  # handler
        threading.Thread(target=lambda: time.sleep(0.01)).start()
        time.sleep(0.02 * len([next(numbers())]))  # last

    stacks, notes = followed(main)
    ends = [move.at for move in notes.moves[1:]] + [time.perf_counter()]
    long = [m for m, end in zip(notes.moves, ends, strict=True) if end - m.at > 0.009]
    assert [found for move in long if (found := tags(stacks[move.stack]))] == [
        ["loop", "generator"],
        ["call", "failing"],
        ["handler"],
        ["last", "generator"],
        ["last"],
    ]


@pytest.mark.skipif(sys.version_info < (3, 12), reason="it takes sys.monitoring")
def test_a_loop_of_plain_python_is_soon_left_alone_and_still_has_its_time():
    def spin():
        for _ in range(3_000_000):  # header
            pass

    def main():
        spin()
        spin()

    stacks, notes = followed(main)
    ends = [move.at for move in notes.moves[1:]] + [time.perf_counter()]
    stays = sorted((end - m.at, m.stack) for m, end in zip(notes.moves, ends, strict=True))
    assert len(notes.moves) < 1000
    assert [stacks[stack][-1].function[-4:] for _, stack in stays[-2:]] == ["spin", "spin"]


def test_each_derivative_is_traced_to_its_forward_line():
    def main():
        x = torch.ones(3, requires_grad=True) * 2  # scaled
        y = x.cumprod(0)  # product
        y.sum().backward()  # total

    stacks, notes = followed(main, derivatives=True)
    lines = {each.name: users_line(stacks[each.stack]) for each in notes.derivatives}
    found = [tags([lines[f"{name}Backward0"]]) for name in ("Sum", "Cumprod", "Mul")]
    assert found == [["total"], ["product"], ["scaled"]]


def test_a_look_that_the_garbage_collector_held_up_is_charged_to_it():
    stacks = Stacks()
    with ExitStack() as undo:
        sampler = Sampler(stacks, undo)
        start = time.perf_counter()
        gc.collect()
        sampler.look({threading.get_ident(): sys._getframe()}, time.perf_counter() - start)
    [(stack, _)] = sampler.take()
    assert stacks.known[stack][-1].function == "gc.collect"
