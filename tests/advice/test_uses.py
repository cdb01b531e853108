"""The advice for a wait fits what its value is used for."""

from textwrap import indent

import pytest

from flake8_torchsync.config import Settings
from flake8_torchsync.engine import check

HEAD = """\
import math
import torch
import torch.nn.functional as F
from torch import Tensor
def train_step(x: Tensor, y: Tensor, mask: Tensor, parts: list[Tensor], env, total, limit):
"""
ANY_READ = "go on with `"
ANY_TEST = "decide it from what the host knows"
AT_ONCE = "read them all with one `x.tolist()`"
TOTAL = "and `float(total)`"
SIZE = "keep that number on the host"
LOG = "do it every N steps"
NEEDED = "the host needs it"
CLAMP = "use `x.clamp(max=limit)`"
SELECT = "select with `torch.where`"
SKIP = "drop the test"
FULL_SHAPE = "keep the full shape with `torch.where("
ANY_SHAPE = "if the code that follows allows"


def message_for(body):
    [finding] = check(HEAD + indent(body, "    ") + "\n", Settings(strict=True))
    return finding.message


@pytest.mark.parametrize(
    ("body", "advice"),
    [
        ("low, high = x.tolist()", ANY_READ),
        ("return sorted(range(8), key=lambda i: x[i].item())", ANY_READ),
        ("for row in x:\n    env.add(row.item())", AT_ONCE),
        ("for row in x:\n    env.last = row.cpu()", ANY_READ),
        ("for i in range(8):\n    env.add((x * i)[i].item())", ANY_READ),
        ("for part in parts[1:]:\n    env.add(part.item())", ANY_READ),
        ("env.draw(x.cpu())", NEEDED),
        ("env.draw(float(x))", ANY_READ),
        ("state = env.step(x.item())", NEEDED),
        ("state = env.scale(x.item())", ANY_READ),
        ("loss = step(x.item())", ANY_READ),
        ("env.scheduler.step(x.item())", ANY_READ),
        ("return y.view(x.item(), -1)", SIZE),
        ("return range(x.item())", SIZE),
        ("total += x.item()", TOTAL),
        ("total += int(x)", "and `int(total)`"),
        ("total += math.sqrt(x)", ANY_READ),
        ("total += round(x.item())", ANY_READ),
        ("total *= x.item()", ANY_READ),
        ("total = total + x.item()", TOTAL),
        ("total = total + round(x.item())", ANY_READ),
        ("total = total * x.item()", ANY_READ),
        ("total = limit + x.item()", ANY_READ),
    ],
)
def test_a_read(body, advice):
    assert advice in message_for(body)


@pytest.mark.parametrize(
    ("body", "advice"),
    [
        ("n = x.item()\nn = n + 1\nreturn range(n)", SIZE),
        ("n = x.item()\nn = 8\nreturn range(n)", ANY_READ),
        ("n = x.item()\nenv.sizes = range(n)\nreturn n", SIZE),
        ("n = x.item()\nprint(n)\ntotal += n", TOTAL),
        ("n = x.item()\nprint(n)\nreturn n", ANY_READ),
        ("n = round(x.item())\nprint(n)", LOG),
        ("n = round(x.item())\ntotal += n", ANY_READ),
    ],
)
def test_a_read_into_a_variable(body, advice):
    assert advice in message_for(body)


@pytest.mark.parametrize(
    ("body", "advice"),
    [
        ("if x > 0:\n    print('positive')", LOG),
        ("if x > 0:\n    env.reset()", ANY_TEST),
        ("if x > limit:\n    x = limit", CLAMP),
        ("if x > limit:\n    x = torch.tensor(limit)", CLAMP),
        ("if x > limit:\n    x = limit\n    env.reset()", ANY_TEST),
        ("if x != limit:\n    x = limit", ANY_TEST),
        ("if x > limit:\n    y = limit", ANY_TEST),
        ("if x > limit:\n    x = 0", SELECT),
        ("if x > limit:\n    x = env.draw(limit)", ANY_TEST),
        ("if x > limit:\n    x = env.tensor()", ANY_TEST),
        ("if mask.any():\n    x[mask] = 0", SKIP),
        ("if mask.any():\n    x[mask] = 0\nelse:\n    env.reset()", ANY_TEST),
        ("if mask.all():\n    x[mask] = 0", ANY_TEST),
        ("if mask.any():\n    x[:1] = 0", ANY_TEST),
        ("if mask.any():\n    x = x * 2", SELECT),
        ("if y:\n    x += 1", SELECT),
        ("if y:\n    x @= x", ANY_TEST),
        ("if y:\n    parts += [x]", ANY_TEST),
        ("if y:\n    x = x[:1]", ANY_TEST),
        ("if y:\n    x = x @ mask", ANY_TEST),
        ("if y:\n    x = x.sum()", ANY_TEST),
        ("if y:\n    x = x.clamp(0)", SELECT),
        ("if y:\n    x = torch.relu(x)", SELECT),
        ("if y:\n    x = F.relu(x)", SELECT),
        ("if y:\n    x = abs(x)", SELECT),
        ("if y:\n    x = float()", ANY_TEST),
        ("return x if y else mask", ANY_TEST),
        ("return F.relu(x) if y else F.relu(mask)", ANY_TEST),
    ],
)
def test_a_branch(body, advice):
    assert advice in message_for(body)


@pytest.mark.parametrize(
    ("body", "advice"),
    [
        ("for row in x:\n    total += row[row > 0].sum()", FULL_SHAPE),
        ("kept = x[y > 0]\nkept += 1\nreturn kept.sum()", FULL_SHAPE),
        ("kept = x[y > 0]\nkept += 1\nreturn kept", ANY_SHAPE),
        ("env.kept['x'] = x[y > 0]", ANY_SHAPE),
    ],
)
def test_a_selection(body, advice):
    assert advice in message_for(body)


def test_a_lost_pin_names_the_line_of_the_variable_that_loses_it():
    body = "a = torch.rand(8).pin_memory()\nb = torch.rand(8).pin_memory()\na = a + b"
    assert "`a` was pinned on line 6" in message_for(body)


LOOP = """\
import numpy as np, torch
def work(self, x: torch.Tensor, limit: torch.Tensor, parts: list[torch.Tensor]):
    total, sums, best = 0.0, np.zeros(8), 9.0
    for i in range(1000):
"""


@pytest.mark.parametrize(
    ("body", "advice"),
    [
        ("x[i].item()", "one `x.tolist()`"),
        ("parts[i].item()", ANY_READ),
        ("total += x.sum().item()", "`float(total)`"),
        ("self.total += x.sum().item()", "`float(self.total)`"),
        ("total += x.argmax().tolist()", ANY_READ),
        ("sums += x.sum().item()", ANY_READ),
        ("if x > limit:\n    x = limit", "`x.clamp(max=limit)`"),
        ("if x[0] < -1:\n    x[0] = -1", "`x[0].clamp(min=-1)`"),
        ("if best > limit:\n    best = limit", "`torch.where`"),
    ],
)
def test_what_the_neighbours_are(body, advice):
    [finding] = check(LOOP + indent(body, " " * 8), Settings())
    assert advice in finding.advice
