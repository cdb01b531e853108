"""Each kind of advice, followed to the letter: the result stays, and the finding goes."""

import textwrap

import pytest

from flake8_torchsync.config import Settings
from flake8_torchsync.engine import check

torch = pytest.importorskip("torch")

HEAD = """\
import torch

def train_step(x: torch.Tensor, limit: torch.Tensor):
    total, kept, lines = 0, [], []
"""
# The advice, the code that gets it, and the code that follows it.
CURES = {
    "add `loss.detach()` to `total`, and read that after the loop": (
        "for i in range(3):\n    loss = x.mean()\n    total += loss.item()\nreturn total",
        "for i in range(3):\n    loss = x.mean()\n    total += loss.detach()\nreturn total",
    ),
    "add `x.max().detach()` to `total`, and read that after the loop": (
        "for i in range(3):\n    top = x.max().item()\n    total = total + top\nreturn total",
        "for i in range(3):\n    top = x.max().detach()\n    total = total + top\nreturn total",
    ),
    "append `x.sum().detach()`, and read `torch.stack(kept)` after the loop": (
        "for i in range(3):\n    kept.append(x.sum().item())\nreturn kept",
        "for i in range(3):\n    kept.append(x.sum().detach())\nreturn torch.stack(kept)",
    ),
    "append `x.detach()`, and move them all after the loop, if they fit on the GPU": (
        "for i in range(3):\n    kept.append(x.cpu())\nreturn torch.cat(kept)",
        "for i in range(3):\n    kept.append(x.detach())\nreturn torch.cat(kept)",
    ),
    "do it every N steps, or after the loop": (
        "for i in range(3):\n    print('%f' % x.sum().item())\nreturn x",
        "for i in range(3):\n    if i % 50 == 0:\n        print('%f' % x.sum().item())\nreturn x",
    ),
    "use `top.clamp(max=limit)`": (
        "top = x.max()\nif top > limit:\n    top = limit\nreturn top",
        "top = x.max()\ntop = top.clamp(max=limit)\nreturn top",
    ),
    "select with `torch.where`": (
        "if x.max() > 1:\n    x = x / 2\nreturn x",
        "x = torch.where(x.max() > 1, x / 2, x)\nreturn x",
    ),
    "test it only every few turns": (
        "for i in range(99):\n    x = (x - 1).relu()\n"
        "    if x.max() == 0:\n        break\nreturn x",
        "for i in range(99):\n    x = (x - 1).relu()\n"
        "    if i % 8 == 0 and x.max() == 0:\n        break\nreturn x",
    ),
    "drop the test, and use `torch.where` or `masked_fill_`, which need none": (
        "big = x > 2\nif big.any():\n    x[big] = 0.0\nreturn x",
        "big = x > 2\nx.masked_fill_(big, 0.0)\nreturn x",
    ),
    "use `torch._assert_async`, or check it every N steps": (
        "if x.min() < 0:\n    raise ValueError\nreturn x",
        "torch._assert_async(x.min() >= 0)\nreturn x",
    ),
    "keep that number on the host, or work at a fixed size with a mask": (
        "return x[: int(limit)].sum()",
        "return (x * (torch.arange(len(x), device=x.device) < limit)).sum()",
    ),
    "keep the full shape with `torch.where(big, ...)`, and for a mean divide by `big.sum()`": (
        "big = x > 2\nreturn x[big].mean()",
        "big = x > 2\nreturn torch.where(big, x, 0).sum() / big.sum()",
    ),
    "read them all with one `x.tolist()` before the loop": (
        "for i in range(6):\n    lines.append(x[i].item())\nreturn lines",
        "values = x.tolist()\nfor i in range(6):\n    lines.append(values[i])\nreturn lines",
    ),
}


def program(body):
    # The function holds the loop, if there is one. Else it is itself a step.
    head = HEAD.replace("train_step", "work") if "for " in body else HEAD
    return head + textwrap.indent(body, "    ") + "\n"


def result(source):
    names = {}
    exec(source, names)
    function = names.get("work") or names["train_step"]
    return torch.as_tensor(function(torch.arange(6.0), torch.tensor(3.0)), dtype=torch.float)


@pytest.mark.parametrize("advice", CURES)
def test_following_the_advice(advice):
    before, after = map(program, CURES[advice])
    assert [finding.advice for finding in check(before, Settings())] == [advice]
    assert check(after, Settings()) == []
    torch.testing.assert_close(result(after), result(before))


@pytest.mark.parametrize(
    "branch", ["x = x[:2]", "x = x.sum()", "x = torch.cat([x, x])", "return None", "x = None"]
)
def test_where_is_not_offered_for_a_branch_that_changes_a_shape(branch):
    [finding] = check(program(f"if x.max() > 1:\n    {branch}\nreturn x"), Settings())
    assert "where" not in finding.advice
