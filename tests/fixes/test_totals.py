"""A running total stays on the GPU only where each use still gets the same number."""

import pytest
from stepping import assert_left_alone, assert_rewritten, mended, step

READ = "TSY103"
LOOP = "n = {}\nfor i in range(4):\n    {}\n"
KEPT = "x.max().detach()"
ADD, ADDED = "n += x.max().item()", f"n += {KEPT}"
# The start, what a turn adds before and after, and the type of the total.
ADDITIONS = [
    ("0.0", "n += x.max().detach().item()", ADDED, "float"),
    ("0.0", "n += x.max().detach().cpu().item()", ADDED, "float"),
    ("0.0", "n = n + x.max().item()", f"n = n + {KEPT}", "float"),
    ("0.0", "n -= x.max().item() + 1", f"n -= {KEPT} + 1", "float"),
    ("0.0", "n += -x.max().item()", f"n += -{KEPT}", "float"),
    ("0.0", f"{ADD} / 4", f"{ADDED} / 4", "float"),
    ("0.0", f"{ADD} * (len(x) + 1)", f"{ADDED} * (len(x) + 1)", "float"),
    ("0.0", f"{ADD} * x.ndim", f"{ADDED} * x.ndim", "float"),
    ("0.0", f"{ADD} + x.min().item()", f"{ADDED} + x.min().detach()", "float"),
    (
        "0",
        "n += x.float().max().item()\n    n *= 0.5",
        "n += x.float().max().detach()\n    n *= 0.5",
        "float",
    ),
    ("0.0", "n += ids.sum().item()", "n += ids.sum().double()", "float"),
    ("0", "n += ids.sum().item() / 2", "n += ids.sum().double() / 2", "float"),
    ("0", "n += x.float().max().item() ** 2", "n += x.float().max().detach() ** 2", "float"),
    ("0", "n += (x > i).sum().item()", "n += (x > i).sum()", "int"),
    ("0", "n += ids.char().max().item() * 99", "n += ids.char().max().long() * 99", "int"),
    ("9", "n -= x.any().item()", "n -= x.any().long()", "int"),
    ("0", "k = (x > i).sum().item()\n    n += k", "k = (x > i).sum()\n    n += k", "int"),
    (
        "0.0",
        "n += x.float().max().item()\n    n += x.float()[:1].item()",
        "n += x.float().max().detach()\n    n += x.float()[:1].detach().squeeze()",
        "float",
    ),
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
    "print(n)\nreturn n",
    "return [n * k for k in (1, 2)]",
    "return f'{n=}'",
    "n = best = n + 1\nreturn best",
]
LEFT_ALONE = [
    LOOP.format("0.0", "n += x.max().cpu().numpy()"),
    LOOP.format("0.0", "n += float(x.max().item())"),
    LOOP.format("0.0", f"{ADD} ** 0.5"),
    LOOP.format("0.0", f"{ADD} * (WEIGHTS[i] * 2)"),
    LOOP.format("0.0", f"{ADD} * (2 * WEIGHTS[i])"),
    LOOP.format("0.0", f"{ADD} * ids.float()") + "return n",
    LOOP.format("0.0", "meter.total += x.max().item() * 2"),
    "global n\n" + LOOP.format("0.0", ADD),
    LOOP.format("restore()", ADD) + "print(n)\nn = 0.0",
    # The count may be no whole number.
    LOOP.format("0", "n += ids.sum().item()\n    n += 0.5") + "return n",
    LOOP.format("0", ADD) + "return n",
    # It changes in place, and so would the copy.
    LOOP.format("0.0", f"last = n\n    {ADD}") + "return last",
    # The value is read anyway.
    LOOP.format("0.0", f"{ADD}\n    print(x.min().item())"),
    LOOP.format("0.0", f"{ADD}\n    assert x.min() < 9"),
    # Each turn needs the number.
    LOOP.format("0.0", f"{ADD}\n    n = WEIGHTS[i] * n"),
    LOOP.format("0.0", f"{ADD}\n    if n > 9:\n        break"),
    LOOP.format("0.0", f"{ADD}\n    for _ in 'ab':\n        print(n)"),
    LOOP.format("0.0", f"if i:\n        {ADD}\n        print(n)"),
    LOOP.format("0.0", f"{ADD}\n    if not i:\n        pass\n    elif n > 9:\n        break"),
]


@pytest.mark.parametrize(("start", "before", "after", "kind"), ADDITIONS)
def test_the_total_is_read_after_the_loop(start, before, after, kind):
    before, after = LOOP.format(start, before), LOOP.format(start, after)
    assert_rewritten(step(f"{before}return n"), step(f"{after}return {kind}(n)"), READ)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("print(n / 2)", "print(float(n) / 2)"),
        ("print(f'{n/2:.1f}')\n        n = 0.0", "print(f'{float(n)/2:.1f}')\n        n = 0.0"),
        ("print(f'{n=}')", "n = float(n)\n        print(f'{n=}')"),
        ("n /= 2\n        print(n)", "n = float(n)\n        n /= 2\n        print(n)"),
    ],
)
def test_the_total_is_read_in_a_rare_branch(before, after):
    loop = LOOP.format("0.0", "{}\n    if i % 2 == 0:\n        {}")
    assert_rewritten(step(loop.format(ADD, before)), step(loop.format(ADDED, after)), READ)


def test_a_total_of_unknown_type_may_only_be_divided_or_shown_with_decimals():
    uses = "print('%d %.1f' % (n, n), '{:.2f}'.format(2 * n))\nreturn n / 3"
    after = LOOP.format("0", ADDED) + "n = float(n)\n"
    assert_rewritten(step(LOOP.format("0", ADD) + uses), step(after + uses), READ)


def test_the_entries_of_a_dict_are_totals_too():
    loop = "n = {{'top': 0.0, 'turns': 0}}\nfor i in range(4):\n    n['turns'] += 1\n    {}\n"
    before = loop.format("n['top'] += x.max().item()")
    after = loop.format(f"n['top'] += {KEPT}") + "n['top'] = float(n['top'])\n"
    assert_rewritten(step(f"{before}return n"), step(f"{after}return n"), READ)


def test_a_list_is_read_at_once():
    loop = "found = []\nfor i in range(turns):\n    y = x.sum() * i\n    found.append({})\n"
    loop += "    y += 1\n"
    read = "if found:\n    found = torch.stack(found).tolist()\n"
    before, after = loop.format("y.item()"), loop.format("y.detach().clone()") + read
    for turns in ("turns = 4", "turns = int('0')"):
        assert_rewritten(
            step(f"{before}return found", turns), step(f"{after}return found", turns), READ
        )


@pytest.mark.parametrize(
    ("start", "turn"),
    [
        ("found = []\nother = found", ""),
        ("found = [1.0]", ""),
        ("found = []", "print(found[-1])"),
        ("found = []", "found.append(0.0)"),
        ("found = []", "if i % 2 == 0:\n        print(found)"),
    ],
)
def test_a_list_that_others_see_meanwhile_stays(start, turn):
    body = (
        f"{start}\nfor i in range(4):\n    found.append(x.max().item())\n    {turn}\nreturn found"
    )
    assert_left_alone(step(body), READ)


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
    kept = f"total += loss.detach(){factor}"
    after = TRAINING.format("", "total = 0", backward, kept).replace("n total", "n float(total)")
    assert_rewritten(before, after, READ, runs=False)


def test_a_total_is_widened_where_another_file_turns_on_half_precision():
    source = TRAINING.format("", "total = 0", "loss.backward()", "total += loss.item()")
    after = mended(source, READ, unsafe=True, beside="model.to(torch.bfloat16)")
    assert "total += loss.detach().float()" in after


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
    assert "total += x.mean().detach()" in mended(source, READ, unsafe=True)
    assert mended(source, READ, unsafe=True, beside="torch.jit.script(net)") == source
    other = source.replace("forward", "evaluate")
    assert mended(other, READ, unsafe=True, beside="torch.jit.script(net)") != other


def test_another_file_may_use_a_global_total():
    start = 'import torch\nx = result = torch.ones(3, device="cuda")\n'
    before, after = LOOP.format("0.0", ADD), LOOP.format("0.0", ADDED) + "n = float(n)\n"
    assert_rewritten(start + before, start + after, READ)
