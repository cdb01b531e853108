"""The advice follows from what a value is for, and from what its neighbours are."""

import textwrap

import pytest

from flake8_torchsync.config import Settings
from flake8_torchsync.engine import check

HEAD = """\
import numpy as np, torch
def work(self, x: torch.Tensor, limit: torch.Tensor, parts: list[torch.Tensor]):
    total, sums, best = 0.0, np.zeros(8), 9.0
    for i in range(1000):
"""


@pytest.mark.parametrize(
    ("body", "advice"),
    [
        ("x[i].item()", "one `x.tolist()`"),
        ("parts[i].item()", "read it less often"),
        ("total += x.sum().item()", "`float(total)`"),
        ("self.total += x.sum().item()", "`float(self.total)`"),
        ("sums += x.sum().item()", "read it less often"),
        ("if x > limit:\n    x = limit", "`x.clamp(max=limit)`"),
        ("if x[0] < -1:\n    x[0] = -1", "`x[0].clamp(min=-1)`"),
        ("if best > limit:\n    best = limit", "`torch.where`"),
    ],
)
def test_advice(body, advice):
    [finding] = check(HEAD + textwrap.indent(body, " " * 8), Settings())
    assert advice in finding.advice
