"""A running total stays on the GPU only where each use still gets the same number."""

import pytest
from stepping import assert_left_alone, assert_rewritten, mended, step

READ = "TSY103"
LOOP = "n = {}\nfor i in range(4):\n    {}\n"
KEPT = "x.max().detach().double()"
ADD, ADDED = "n += x.max().item()", f"n = n + {KEPT}"
# The start, what a turn adds before and after, and the type of the total.
ADDITIONS = [
    ("0.0", "n += x.max().detach().item()", ADDED, "float"),
    ("0.0", "n += x.max().detach().cpu().item()", ADDED, "float"),
    ("0.0", "n = n + x.max().item()", ADDED, "float"),
    ("0.0", "n -= x.max().item()", f"n = n - {KEPT}", "float"),
    ("0.0", f"{ADD} / 4", f"{ADDED} / 4", "float"),
    ("0.0", f"{ADD} * (len(x) + 1)", f"{ADDED} * (len(x) + 1)", "float"),
    ("0.0", f"{ADD} * x.ndim", f"{ADDED} * x.ndim", "float"),
    ("0.0", f"{ADD} + x.min().item()", f"{ADDED} + x.min().detach().double()", "float"),
    ("0.0", "n += ids.sum().item()", "n = n + ids.sum().double()", "float"),
    ("0", "n += x.float().max().item()", "n = n + x.float().max().detach().double()", "float"),
    ("0", "n += x.any().item()", "n = n + x.any().long()", "int"),
    ("9", "n -= x.any().item()", "n = n - x.any().long()", "int"),
    (
        "0.0",
        f"try:\n        {ADD} * 2\n    except OSError:\n        pass",
        f"try:\n        {ADDED} * 2\n    except OSError:\n        pass",
        "float",
    ),
]
# Each needs the number, after the loop.
LATER = [
    "n /= 4\nreturn n",
    "n = n / 4\nreturn n",
    "grand = 1.0\ngrand += n\nreturn grand",
    "seen = {}\nseen['n'] = n + 1\nreturn seen",
    "n = best = n + 1\nreturn best",
]
LEFT_ALONE = [
    LOOP.format("0.0", "n += x.max().cpu().numpy()"),
    LOOP.format("0.0", "n += float(x.max().item())"),
    LOOP.format("0.0", "n += -x.max().item()"),
    LOOP.format("0.0", f"{ADD} ** 0.5"),
    LOOP.format("0.0", "n -= x.max().item() + 1"),
    LOOP.format("0.0", f"{ADD} * (WEIGHTS[i] * 2)"),
    LOOP.format("0.0", f"{ADD} * (2 * WEIGHTS[i])"),
    LOOP.format("0.0", f"{ADD} * ids.float()") + "return n",
    LOOP.format("0.0", "meter.total += x.max().item() * 2"),
    "global n\n" + LOOP.format("0.0", ADD),
    LOOP.format("restore()", ADD) + "print(n)\nn = 0.0",
    # The count may be no whole number.
    LOOP.format("0", "n += ids.sum().item() / 2") + "return n",
    LOOP.format("0", "n += ids.sum().item()\n    n += 0.5") + "return n",
    # Each turn needs the number.
    LOOP.format("0.0", f"{ADD}\n    n *= 0.9"),
    LOOP.format("0.0", f"{ADD}\n    n = WEIGHTS[i] * n"),
    LOOP.format("0.0", f"{ADD}\n    if n > 9:\n        break"),
    LOOP.format("0.0", f"{ADD}\n    for _ in 'ab':\n        print(n)"),
    LOOP.format("0.0", f"if i:\n        {ADD}\n        print(n)"),
    LOOP.format("0.0", f"{ADD}\n    if not i:\n        pass\n    elif n > 9:\n        break"),
]


@pytest.mark.parametrize(("start", "before", "after", "kind"), ADDITIONS)
def test_the_total_is_read_after_the_loop(start, before, after, kind):
    before, after = LOOP.format(start, before), LOOP.format(start, after) + f"n = {kind}(n)\n"
    assert_rewritten(step(f"{before}return n"), step(f"{after}return n"), READ)


@pytest.mark.parametrize("use", LATER)
def test_the_total_is_read_before_its_first_use(use):
    before, after = LOOP.format("0.0", ADD), LOOP.format("0.0", ADDED) + "n = float(n)\n"
    assert_rewritten(step(before + use), step(after + use), READ)


@pytest.mark.parametrize("body", LEFT_ALONE)
def test_the_total_stays_on_the_host(body):
    assert_left_alone(step(body), READ)


TRAINING = """\
import torch


def train(model, batches, accelerator, weight{}):
    {}
    for batch in batches:
        loss = model.spectral_loss(batch, fft_size=512)
        {}
        {}
    return total
"""


@pytest.mark.parametrize(
    ("backward", "factor"), [("loss.backward()", " * weight"), ("accelerator.backward(loss)", "")]
)
def test_what_has_gradients_is_a_tensor_of_floats(backward, factor):
    before = TRAINING.format("", "total = 0", backward, f"total += loss.item(){factor}")
    kept = f"total = total + loss.detach().double(){factor}\n    total = float(total)"
    assert_rewritten(before, TRAINING.format("", "total = 0", backward, kept), READ, runs=False)


def test_a_total_that_the_caller_starts_may_be_anything():
    source = TRAINING.format(", total", "", "loss.backward()", "total += loss.item()")
    assert_left_alone(source, READ)


def test_a_forward_keeps_its_types_only_if_it_may_be_scripted():
    source = """\
import torch


class Net(torch.nn.Module):
    def forward(self, x: torch.Tensor):
        total = 0.0
        for i in range(4):
            total += x.mean().item()
        return total
"""
    assert "total = total + x.mean().detach().double()" in mended(source, READ, unsafe=True)
    assert mended(source, READ, unsafe=True, beside="torch.jit.script(net)") == source
    other = source.replace("forward", "evaluate")
    assert mended(other, READ, unsafe=True, beside="torch.jit.script(net)") != other


def test_another_file_may_use_a_global_total():
    start = 'import torch\nx = result = torch.ones(3, device="cuda")\n'
    before, after = LOOP.format("0.0", ADD), LOOP.format("0.0", ADDED) + "n = float(n)\n"
    assert_rewritten(start + before, start + after, READ)
