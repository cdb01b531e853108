"""Seeded programs on both sides of each safe fix's conditions, run before and after `--fix`."""

import random
import textwrap

import pytest
import torch
from fixing import fixed, outcome

VALUES = [
    *("torch.arange(5, device=device)", "torch.arange(0)", "torch.arange(3, 1, -1)"),
    *("torch.tensor([3, 0, -2])", "torch.tensor([True, False])", "torch.tensor([[1, 0], [2, 3]])"),
    *("torch.tensor([1.0, float('nan'), 0.5])", "torch.rand(300) * 1e4", "torch.tensor(3)"),
    *("torch.zeros(0)", "torch.ones(2, 1)", "torch.ones(4)", "torch.randint(5, (4,))"),
    *("torch.full((3,), 100, dtype=torch.int8)", "torch.ones(3, dtype=torch.uint8)"),
    *("torch.ones(3, requires_grad=True)", "torch.tensor([2, 1]).to(device)", "torch.zeros(shape)"),
    *("[True, False]", "[]", "numpy.array([1, 0])", "{'a': torch.ones(2)}.get('b', [])"),
]
STEPS = [
    *("", "", "", "", "t = t > 0", "t = t[t > 9]", "t = t[1:]", "t = t[0]", "t = t.flatten()"),
    *("t = t * 2", "t = t / 2", "t = t.long()", "t = t.float()", "t = t.to(device)", "t += 1"),
    *("t.unsqueeze_(0)", "t.resize_(0)", "shrink(t)", "t.data = torch.zeros(0)", "alias = t"),
    *("t.requires_grad_()", "t = t.tolist()", "bool = str", "torch.zeros(0, out=t)"),
    "if not torch.cuda.is_available():\n    t = {value}",
    "try:\n    t = t.missing\nexcept AttributeError:\n    t = {value}",
    "for t in [{value}]:\n    pass",
    "def swap():\n    nonlocal t\n    t = {value}\nswap()",
    "t = t if flag else {value}",
]
USES = [
    *(f"out = {name}(t)" for name in ("any", "all", "sum", "max", "min")),
    *("out = int(max(t))", "out = min(t + 1)", "out = sum(t > 0)", "out = any(t) or 5"),
    *("out = 1 if all(t) else 2", "out = f'{any(t)=}'", "out = [v.item() for v in t]"),
    *("out = max(t)\nt += 1", "out = min(t)\nout += 1", "out = any(t.flatten())"),
    *("t.pin_memory()\nout = t * 2", "t.pin_memory()\nt[0] = 9\nout = alias"),
    *("out = torch.zeros(2).to(target)", "out = torch.arange(0.1, 2).to(target)"),
    *("out = torch.rand(2).to(device)", "out = torch.ones(2, dtype=torch.half).to(device)"),
    "out = torch.tensor({number}, device=device)",
    "out = torch.tensor({number}, device=device, dtype=torch.{dtype})",
]
CALLS = [
    "train_step({value}, device, {target})",
    "train_step({value}, device, {target}), train_step({value}, device, device)",
    "train_step({value}, device, device), list(map(train_step, [{value}], [device], [{target}]))",
]
SCRIPT = """\
import numpy
import torch

shape, flag = (2, 0), False
device = torch.device("cuda")


def shrink(tensor):
    tensor.resize_(0)


def train_step(given{annotation}, device, target):
    alias = None
    t = {start}
{body}
    if torch.is_tensor(out) and out.requires_grad:
        out.sum().backward()
    return out, {kept}


for _ in range(2):
    result = {call}
"""


def program(seed):
    rng = random.Random(seed)
    options = {
        "{value}": VALUES,
        "{target}": ["device", "device", "torch.half", "torch.ones(1).long()"],
        "{number}": ["0", "-3", "0.1", "100.5", "300", "7e4", "1e39", "True"],
        "{dtype}": ["half", "bfloat16", "uint8", "int8", "bool", "long"],
    }
    lines = [rng.choice(STEPS) for _ in range(rng.randint(0, 2))] + [rng.choice(USES)]
    source = SCRIPT.format(
        annotation=rng.choice(["", ": torch.Tensor"]),
        start=rng.choice(["given", "{value}"]),
        body=textwrap.indent("\n".join(filter(None, lines)), "    "),
        kept=rng.choice(["None", "t", "t.grad"]),
        call=rng.choice(CALLS),
    )
    for hole, fillings in options.items():
        while hole in source:
            source = source.replace(hole, rng.choice(fillings), 1)
    return source


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
@pytest.mark.parametrize("first", range(0, 600, 150))
def test_results_exceptions_and_gradients_stay(first, device, monkeypatch):
    if not torch.cuda.is_available():
        monkeypatch.setattr(torch.Tensor, "pin_memory", torch.Tensor.clone)
    changed = broken_by_unsafe = 0
    for before in map(program, range(first, first + 150)):
        old, after = outcome(before, device), fixed(before)
        assert outcome(after, device) == old, before
        changed += after != before
        broken_by_unsafe = broken_by_unsafe or outcome(fixed(before, unsafe=True), device) != old
    assert changed >= 10 and broken_by_unsafe
