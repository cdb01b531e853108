"""Each piece of advice, followed to the letter: the program runs, and computes the same."""

import re
import textwrap

import pytest
import torch
from advice_cases import ON_CUDA, OTHERS, WAITS
from samples import FIXTURES

from flake8_torchsync.config import Settings
from flake8_torchsync.engine import check
from flake8_torchsync.knowledge.operations import waits

pytestmark = pytest.mark.filterwarnings("ignore:.*(pin_memory|deprecated)")
cuda = pytest.mark.cuda
HEAD = """\
import contextlib, time, timeit
import torch
import torch.nn.functional as F
from torch.utils.data import DataLoader

SMALL, LARGE = torch.ones(4), torch.ones(2**20)


class Meter:
    total = 0

    def update(self, value):
        self.total += value


class Tables(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.table = LARGE


class Buffered(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("table", LARGE, persistent=False)


BUFFERED = dict(cpu=Buffered(), cuda=Buffered().cuda())


class Flags:
    def __init__(self, x):
        self.is_set, self.copy = torch.zeros((), dtype=torch.long, device=x.device), False
        self.gain = torch.full((1,), 2.0, dtype=torch.float32, device=x.device)


def {}(x: torch.Tensor):
    ids = torch.arange(6, device=x.device) // 2
    m = x[:4].view(2, 2) @ x[:4].view(2, 2).T + torch.eye(2, device=x.device)
"""
SHORTHANDS = {"**AHEAD": "non_blocking=True", "**TIMED": "enable_timing=True", "DEVICE": "'cuda'"}


def sides(case):
    """Before and after. A function that holds no loop and no clock is itself a step."""
    body = case[1]
    for short, long in SHORTHANDS.items():
        body = body.replace(short, long)
    head = HEAD.format("work" if re.search(r"\bfor .*:|time", body) else "train_step")
    for dropped in "+-":
        lines = (line.lstrip("+-") for line in body.splitlines() if line[0] != dropped)
        yield head + textwrap.indent("\n".join(lines), "    ") + "\n"


def advice_in(source, strict=True):
    return [finding.advice for finding in check(source, Settings(strict))]


def runner(source, device):
    if device == "cpu":
        source = source.replace(".cuda()", "").replace("'cuda'", "'cpu'")
    names = {}
    exec(source, names)
    return names.get("work") or names["train_step"]


def argument(device):
    return torch.arange(1.0, 7.0, device=device).requires_grad_()


def computed(source, device):
    """The numbers in the result, and the gradient that they give."""
    torch.manual_seed(0)
    x = argument(device)
    result = runner(source, device)(x)
    if device == "cuda":
        torch.cuda.synchronize()
    parts = result if isinstance(result, (list, tuple)) else [result]
    numbers = torch.cat([torch.as_tensor(part).double().flatten().cpu() for part in parts])
    if numbers.requires_grad:
        numbers.square().sum().backward()
    return numbers.detach(), torch.zeros(6) if x.grad is None else x.grad.cpu()


def cases(*groups, marks=()):
    return [pytest.param(case, id=case[0][:60], marks=marks) for group in groups for case in group]


@pytest.mark.parametrize("case", cases(WAITS, OTHERS, ON_CUDA))
def test_the_advice_is_given_and_ends_the_finding(case):
    before, after = sides(case)
    given = [advice for advice in advice_in(before) if advice.startswith(case[0])]
    assert given, advice_in(before)
    assert set(given).isdisjoint(advice_in(after, strict="every" not in case[0]))
    # To read a list is still one wait.
    assert len(advice_in(after, strict=False)) <= (".tolist()`" in given[0])


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=cuda)])
@pytest.mark.parametrize("case", cases(WAITS, OTHERS))
def test_results_and_gradients_stay(case, device):
    before, after = sides(case)
    torch.testing.assert_close(
        computed(after, device), computed(before, device), rtol=1e-4, atol=1e-5
    )


@pytest.mark.parametrize("case", cases(ON_CUDA, marks=cuda))
def test_results_stay_with_streams_and_events(case):
    before, after = sides(case)
    torch.testing.assert_close(computed(after, "cuda"), computed(before, "cuda"))


@pytest.mark.parametrize("case", cases(WAITS, marks=cuda))
def test_the_waits_become_fewer(case):
    from gpu.instruments import count_syncs

    torch.distributions.Distribution.set_default_validate_args(True)  # compiling turns it off

    def waits_in(source):
        function, x = runner(source, "cuda"), argument("cuda")
        function(x)
        return count_syncs(lambda: function(x))

    before, after = sides(case)
    if ".sum(0)`" not in case[0]:  # Python's `sum` is slow, but never waited
        assert waits_in(after) < waits_in(before)


def shape(advice):
    return re.sub("`[^`]*`", "`", advice)


def test_all_advice_that_names_code_has_a_case():
    # test_library_advice.py has TSY109.
    found = (f for path in FIXTURES for f in check(path.read_text(), Settings(strict=True)))
    in_fixtures = {shape(finding.advice) for finding in found if finding.code != "TSY109"}
    in_table = {wait.advice for wait in waits.WAITS.values()}
    tried = {
        advice
        for case in (*WAITS, *OTHERS, *ON_CUDA)
        for advice in advice_in(next(sides(case)))
        if advice.startswith(case[0])
    }
    untried = (in_table - tried) | (in_fixtures - set(map(shape, tried)))
    assert sorted(advice for advice in untried if "`" in advice) == []


@pytest.mark.parametrize(
    ("body", "unfit"),
    [
        *(
            (f"if x.max() > 1:\n    {branch}\nreturn x", "where")
            for branch in ("x = x[:2]", "x = x.sum()", "x = torch.cat([x, x])", "x = None")
        ),
        ("if x.max() > 1:\n    return None\nreturn x", "where"),
        ("top = x.max()\nif top > 2:\n    top = -2\nreturn top", "clamp"),
        ("top = x.max()\nif top > 2:\n    top = math.log(2)\nreturn top", "clamp"),
        ("n = 0\nfor i in range(3):\n    n += math.exp(x.max().item())", "detach"),
        ("n = 0\nfor i in range(3):\n    n += int(x.max().item() / 2)", "detach"),
        ("out = []\nfor i in range(3):\n    out.append(round(x.max().item(), 2))", "stack"),
        ("out = []\nfor i in range(3):\n    out.append((i, x.max().item()))", "stack"),
        ("parts = [x.max(), x.min()]\nfor i in range(2):\n    use(parts[i].item())", "tolist"),
        ("named = {'a': x.max()}\nfor key in keys:\n    use(named[key].item())", "tolist"),
        ("return torch.linalg.tensorinv(m.view(2, 1, 2), 2)", "inv_ex"),
    ],
)
def test_advice_is_not_given_where_it_would_compute_something_else(body, unfit):
    source, _ = sides(("", body))
    (advice,) = advice_in(source)
    assert unfit not in advice


def test_a_transform_checks_no_arguments():
    source, _ = sides(("", "return torch.distributions.AffineTransform(x, x)"))
    assert advice_in(source) == []
