"""Which uploads are rewritten, and which operands count as tensors and as numbers."""

import json
import textwrap

import pytest
from fixing import fix_one, fixed, outcome
from samples import check_files, lay_out

from flake8_torchsync.config import Settings
from flake8_torchsync.engine import check

SCRIPT = """\
import torch


def train_step(x: torch.Tensor, scale: float, device):
    t = torch.zeros(8, device=device)
{}


for _ in range(2):
    result = train_step(torch.arange(4.0, device="cuda"), 0.5, torch.device("cuda"))
"""

SAFE = {
    **{
        f"return torch.{made}).to(device)": f"return torch.{made}, device=device)"
        for made in ("arange(len(x)", "arange(0, 6, 2", "zeros(len(x), 2")
    },
    "return torch.ones(3).to(device=device)": "return torch.ones(3, device=device)",
    "return torch.tensor(\n    0.5,\n    device=device,\n)": (
        "return torch.full(\n    (),\n    0.5,\n    device=device,\n)"
    ),
}
UNSAFE = {
    "return torch.arange(0, 1, 0.1).to(device)": "return torch.arange(0, 1, 0.1, device=device)",
    "return torch.arange(9, dtype=torch.half).to(device)": (
        "return torch.arange(9, dtype=torch.half, device=device)"
    ),
    **{
        f"return torch.tensor({n}, device=device)": f"return torch.full((), {n}, device=device)"
        for n in ("True", "scale", "x.numel()", "x.size(dim=0)", "x.shape[x.ndim - 1]")
    },
    "for i, _ in enumerate('ab'):\n    t[i] = 1\nreturn t": (
        "for i, _ in enumerate('ab'):\n    t[i].fill_(1)\nreturn t"
    ),
}
LEFT = [
    "return torch.tensor((scale + 1), device=device)",
    "return torch.tensor(  # half\n    0.5, device=device\n)",
    "return x.copy_(torch.tensor([1, 2, 3, 4]))",
    "return x.abs().new_tensor([1, 2])",
    "return x.new_tensor([1, 2], device=device)",
    "t[0] = x.numel()",  # it may not fit
    "sizes = [1, 2]\nreturn torch.tensor(sizes[0], device=device)",
    "t = t if scale else None\nt[0] = 1",
    "t[0], n = 1, 2",
    "t[0] = n = 1",
    # An index that may be a list would make `t[i]` a copy.
    "places = [1, 2]\nt[places[0]] = 1",
    "for i, _ in [(1, 'a'), (2, 'b')]:\n    t[i] = 1",
    "global place\nplace = 1\nt[place] = 1",
    "i = 0\nfor step in (1, 2):\n    i = i + step\n    t[i] = 1",
]


def script(body):
    return SCRIPT.format(textwrap.indent(body, "    "))


def assert_rewritten(before, after, is_safe):
    assert fixed(before) == (after if is_safe else before)
    assert fixed(before, unsafe=True) == after
    old = outcome(before, "cpu")
    assert not isinstance(old[1], type)
    assert outcome(after, "cpu") == old


def assert_left(source, code):
    assert code in [finding.code for finding in check(source, Settings(strict=True))]
    assert fix_one(source, unsafe=True, wanted=lambda f: f.code == code) == (source, [])


@pytest.mark.parametrize(("before", "after"), (SAFE | UNSAFE).items())
def test_it_is_built_on_the_device(before, after):
    assert_rewritten(script(before), script(after), before in SAFE)


@pytest.mark.parametrize("body", LEFT)
def test_it_is_still_built_on_the_host(body):
    assert_left(script(body), "TSY107")


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("torch.ones(3).to(device=device)", "torch.ones(3, device=device)"),
        ("torch.tensor(0.5, device=device)", "torch.full((), 0.5, device=device)"),
    ],
)
def test_a_star_import_may_replace_torch(before, after):
    before, after = (f"from math import *\n{script(f'return {text}')}" for text in (before, after))
    assert_rewritten(before, after, is_safe=False)


FLAGS = """\
import torch


def forward_pass({}):
    {}
    return any(flags)


result = forward_pass(flags=torch.ones(3, device="cuda"))
steps = [forward_pass]
"""


@pytest.mark.parametrize(
    ("parameters", "line"),
    [
        ("flags", "flags.unsqueeze(0)"),
        ("flags", "torch.isnan(flags)"),
        ("flags: torch.Tensor, strict=True", "pass"),
        ("*, flags: torch.Tensor", "pass"),
        ("flags: torch.Tensor", "flags = flags - 1"),
    ],
)
def test_a_parameter_that_is_always_a_tensor(parameters, line):
    before = FLAGS.format(parameters, line)
    assert_rewritten(before, before.replace("any(flags)", "bool(flags.any())"), is_safe=False)


@pytest.mark.parametrize(
    ("parameters", "line"),
    [
        ("flags: torch.Tensor = ()", "pass"),
        ("flags", "flags.sum()"),
        ("flags", "torch.as_tensor(flags)"),
        ("flags", "torch.tile(torch.ones(3), flags)"),
    ],
)
def test_a_parameter_that_may_be_something_else(parameters, line):
    assert_left(FLAGS.format(parameters, line), "TSY101")


def test_an_element_that_is_also_scaled_stays_a_tensor():
    assert_left(script("for v in x:\n    print(v.item(), float(v * 0.1))"), "TSY103")


def test_a_pair_from_enumerate_is_no_counter():
    body = "for pair in enumerate('ab'):\n    print(x[pair[0]].item())"
    assert_left(script(body), "TSY103")


LOADING = """\
import torch


def train(model, rows, device):
    bias, large, staging = torch.ones(3), torch.ones(2**20), torch.ones(3).pin_memory()
    for batch in {}:
        {}
        model({}).backward()
"""


def test_a_batch_that_may_be_on_the_gpu_is_only_hurried_towards_it():
    pin = "batch = batch.pin_memory() if torch.numel(batch) > 9 else batch"
    assert_left(LOADING.format("rows", pin, "batch.to(device)"), "TSY108")
    source = LOADING.format("rows", pin, "batch.cuda()")
    assert fixed(source, unsafe=True) == source.replace("cuda()", "cuda(non_blocking=True)")


@pytest.mark.parametrize(
    ("line", "upload"),
    [
        ("pass", "large.cuda()"),
        ("host = torch.mm(rows, rows).cpu()", "host.cuda()"),
        ("pass", "staging.cuda()"),
        ("torch.zeros(9, device=device)[:3] = bias", ""),
        ("state = rows.to('cpu', non_blocking=True); torch.cuda.synchronize()", "state.cuda()"),
    ],
)
def test_an_upload_has_no_fix(line, upload):
    findings = check(LOADING.format("rows", line, upload), Settings(strict=True))
    assert [finding.fix for finding in findings if finding.code == "TSY108"] == [""]


def test_a_small_tensor_needs_no_pinning():
    source = LOADING.format("rows", "pass", "bias.cuda()")
    source += "class Pair:\n    def cuda(self): ...\n"  # a tensor is no such object
    assert fixed(source, unsafe=True) == source.replace("cuda()", "cuda(non_blocking=True)")


@pytest.mark.parametrize(("option", "code"), [("", "TSY108"), ("non_blocking=True", "TSY203")])
def test_a_loader_in_another_file_is_pinned(tmp_path, option, code):
    data = "import torch\ndef batches(rows):\n    return torch.utils.data.DataLoader(rows, 4)\n"
    train = LOADING.format("data.batches(rows)", "pass", f"batch.cuda({option})")
    lay_out(tmp_path, {"data.py": data, "train.py": f"import data\n{train}"})
    (finding,) = check_files(tmp_path, ["train.py"], strict=True)["train.py"]
    assert finding.code == code
    assert finding.edits[-1][-2:] == (", pin_memory=True", "data.py")
    assert finding.advice.endswith("give the loader `pin_memory=True`")


def test_a_notebook_is_not_rewritten(tmp_path):
    cell = {"cell_type": "code", "source": script("return torch.ones(3).to(device)")}
    lay_out(tmp_path, {"a.ipynb": json.dumps({"cells": [cell], "nbformat": 4, "metadata": {}})})
    (finding,) = check_files(tmp_path, ["a.ipynb"])["a.ipynb"]
    assert (finding.code, finding.edits) == ("TSY107", ())


def test_a_batch_that_is_sent_by_its_type_is_pinned_too():
    source = LOADING.format(
        "torch.utils.data.DataLoader(rows, 4)", "pass", "batch.type(torch.cuda.FloatTensor)"
    )
    after = fixed(source, unsafe=True)
    assert "FloatTensor, non_blocking=True)" in after
    assert "DataLoader(rows, 4, pin_memory=True)" in after


HELPED = """\
import torch
from torch.utils.data import DataLoader


def loss_of(model, x, device):
    x = x.to(device)
    return model(x).sum()


def train(model, rows, is_small):
    if is_small:
        loader = DataLoader(rows, 4, pin_memory=True)
    else:
        loader = DataLoader(rows, 8, pin_memory=True)
    for x in loader:
        loss_of(model, x, torch.device("cuda")).backward()
"""


def test_a_helper_that_computes_sends_the_batch_of_either_loader():
    assert fixed(HELPED, unsafe=True) == HELPED.replace("(device)", "(device, non_blocking=True)")
    mover = HELPED.replace("return model(x).sum()", "return x, model(x)")
    assert fixed(mover, unsafe=True) == mover


def test_a_matrix_of_tokens_needs_no_pinning_unless_it_was_pinned_for_its_size():
    def codes(options):
        source = step_over_tokens.format(options)
        return [finding.code for finding in check(source, Settings(strict=True))]

    step_over_tokens = (
        "import torch\ndef train(model, n):\n    ids = torch.zeros(8, n, dtype=torch.long{})\n"
        "    for i in range(n):\n        model(ids[:, :i].cuda(non_blocking=True)).backward()\n"
    )
    assert (codes(""), codes(", pin_memory=True")) == ([], ["TSY203"])
