"""A message names the operand that matters, and advises only what that operand can do."""

import textwrap

import pytest

from flake8_torchsync.config import Settings
from flake8_torchsync.engine import check

HEAD = """\
import functools, time, torch
def swapped(a, b):
    for first, second in zip(a, b):
        yield second, first
def train_step(x: torch.Tensor, y: torch.Tensor, losses: list[torch.Tensor]):
"""


def only_finding(body):
    (finding,) = check(HEAD + textwrap.indent(body, "    "), Settings())
    return finding


def test_a_store_quotes_what_is_stored():
    assert "storing `0.5`" in only_finding("x[y.argmax(1)] = 0.5").problem


def test_the_tensor_behind_a_loop_variable_is_named():
    assert "`y.tolist()`" in only_finding("for a, b in zip(x, y): b.item()").advice


@pytest.mark.parametrize(
    "loop",
    [
        "for each in list(x): each.item()",
        "for each in x:\n    each = each * y.sum()\n    each.item()",
        "for _, each in enumerate(list(x)): each.item()",
        "rows = list(x)\nfor _, each in enumerate(rows): each.item()",
        "for _, each in enumerate([a.sum() for a in losses]): each.item()",
        "for each, _ in swapped(x, y): each.item()",
    ],
)
def test_tolist_is_not_advised_for_what_the_loop_does_not_take_apart(loop):
    assert not only_finding(loop).advice.startswith("read them all")


@pytest.mark.parametrize(
    ("device", "is_current"), [("cuda", True), ("cuda:0", True), ("cuda:1", False)]
)
def test_a_timer_is_told_of_other_gpus_only_if_one_is_named(device, is_current):
    body = f"start = time.time()\ntorch.ones(9, device='{device}') @ x\nprint(time.time() - start)"
    assert ("synchronize()" in only_finding(body).advice) == is_current


@pytest.mark.parametrize("decorator", ["functools.partial", "functools.partial()"])
def test_a_half_typed_decorator_hides_nothing(decorator):
    assert only_finding(f"@{decorator}\ndef inner(): pass\nx.item()").code == "TSY103"
