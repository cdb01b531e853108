"""Each rewrite is checked by its text, and by running the code before and after under torch."""

import textwrap

import pytest

from flake8_torchsync.config import Settings
from flake8_torchsync.engine import check
from flake8_torchsync.fixes.rounds import fix

torch = pytest.importorskip("torch")

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)]
HEAD = """\
import time
import torch


def train_step(x: torch.Tensor, device: torch.device):
    flat, table = x.float().flatten(), x.long().view(2, 3)
"""

SAFE = {
    "return any(flat > 4)": "return bool((flat > 4).any())",
    "return all(flat)": "return bool(flat.all())",
    "return 1 if any(flat) else 0": "return 1 if flat.any() else 0",
    "return (not all(-flat))": "return (not (-flat).all())",
    "return sum(flat)": "return flat.sum(0)",
    "return sum(table > 2)": "return (table > 2).sum(0)",
    "return 2 * (max(flat.long()))": "return 2 * (flat.long().max(0).values)",
    "return min(table[:, :1])": "return table[:, :1].min(0).values",
    "return any(flat\n        .abs())": "return bool((flat\n        .abs()).any())",
    "return torch.zeros(2, 3).to(device)": "return torch.zeros(2, 3, device=device)",
    "return torch.arange(4).to(x.device)": "return torch.arange(4, device=x.device)",
    "return torch.full((2,), 7, dtype=torch.half).to(device)": (
        "return torch.full((2,), 7, dtype=torch.half, device=device)"
    ),
    "return torch.ones(\n        2,\n        3,\n    ).to(device)": (
        "return torch.ones(\n        2,\n        3,\n        device=device,\n    )"
    ),
    "return torch.tensor(0.5, device=device)": "return torch.full((), 0.5, device=device)",
    "return torch.tensor(-3, device=device)": "return torch.full((), -3, device=device)",
}
UNSAFE = {
    "return torch.tensor(1e6, device=device, dtype=x.dtype)": (
        "return torch.full((), 1e6, device=device, dtype=x.dtype)"
    ),
    "return max(flat)": "return flat.max(0).values",
    "return sum(x)": "return x.sum(0)",
    "return torch.linspace(0, 1, 3).to(device)": "return torch.linspace(0, 1, 3, device=device)",
}
LEFT_ALONE = [
    "return sorted(flat)",
    "return sum(flat, 1)",
    "return max(flat, default=0)",
    "return any(  # why\n        flat\n    )",
    "return torch.zeros(3, requires_grad=True).to(device)",
    "return torch.zeros(3).to(device, torch.half)",
    "return torch.zeros(3).to(x)",
    "return torch.tensor([1, 2], device=device)",
]


def fix_one(source, unsafe=False, wanted=lambda finding: True):
    def findings(texts):
        return {"a": list(filter(wanted, check(texts["a"], Settings())))}

    return fix({"a": source}, findings, unsafe)["a"]


def fixed(source, unsafe=False):
    result = fix_one(source, unsafe)
    assert fix_one(result.source, unsafe) == (result.source, 0, "")
    return result.source


def run(source, device):
    names = {}
    exec(source, names)
    return names["train_step"](torch.arange(6.0, device=device), torch.device(device))


def assert_same_result(before, after, device):
    old, new = run(before, device), run(after, device)
    assert type(old) is type(new)
    torch.testing.assert_close(new, old, rtol=0, atol=0)


def program(body):
    return f"{HEAD}    {body}\n"


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(("before", "after"), SAFE.items())
def test_safe_rewrite(before, after, device):
    assert fixed(program(before)) == program(after)
    assert_same_result(program(before), program(after), device)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(("before", "after"), UNSAFE.items())
def test_unsafe_rewrite(before, after, device):
    assert fixed(program(before)) == program(before)
    assert fixed(program(before), unsafe=True) == program(after)
    assert_same_result(program(before), program(after), device)


@pytest.mark.parametrize("body", LEFT_ALONE)
def test_no_rewrite(body):
    assert check(program(body), Settings())
    assert fixed(program(body), unsafe=True) == program(body)


TIMED = """\
import time
import torch as th


def train_step(x, device: th.device):
\tx = x.to(device)
\ty = x @ x
\tstart = time.time()
\ty.cpu()
\tfirst = time.time() - start
\tstart = time.time()
\ty = x @ x

\t# how long?
\tsecond = time.time() - start  # seconds
\treturn y * (first >= 0 and second >= 0)
"""


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_synchronize_is_guarded_and_follows_the_layout(newline, device):
    guard = "\tif th.cuda.is_available():\n\t\tth.cuda.synchronize()\n"
    after = TIMED.replace("\tstart", guard + "\tstart", 1).replace("\tsecond", guard + "\tsecond")
    assert fixed(TIMED.replace("\n", newline)) == after.replace("\n", newline)
    assert_same_result(TIMED, after, device)


@pytest.mark.parametrize(
    "line",
    [
        "x @ x; took = time.time() - start",
        "y, took = x @ x, time.time() - start",
        "x @ x\nif start: took = time.time() - start",
    ],
)
def test_no_synchronize_where_it_would_come_before_the_work(line):
    source = f"import time, torch\nx = torch.rand(3).cuda()\nstart = time.time()\n{line}\n"
    assert [finding.code for finding in check(source, Settings())] == ["TSY301"]
    assert fixed(source) == source


PINNING = textwrap.dedent("""\
    import torch


    def train_step(x, device):
        host = torch.ones(6)
        {}
        host = {}
        return host, torch.tensor(host.is_pinned())
""")


def test_pinned_copy_is_kept():
    before = PINNING.format("host.pin_memory()", "host")
    assert fixed(before) == PINNING.format("host = host.pin_memory()", "host")


def test_in_place_form_needs_unsafe():
    before = PINNING.format("host = host.pin_memory()", "host * 2 ** 3")
    assert fixed(before) == before
    assert fixed(before, unsafe=True) == before.replace("host = host * ", "host *= ")


@pytest.mark.cuda
@pytest.mark.parametrize(
    "lines", [("host.pin_memory()", "host"), ("host = host.pin_memory()", "host + 1")]
)
def test_pin_rewrites_keep_the_values_and_the_pin(lines):
    before = PINNING.format(*lines)
    old, was_pinned = run(before, "cuda")
    new, is_pinned = run(fixed(before, unsafe=True), "cuda")
    assert torch.equal(old, new)
    assert is_pinned and not was_pinned


@pytest.mark.parametrize(
    "source",
    [
        "import torch\ndef f(x: torch.Tensor):\n    x.pin_memory()\n",
        "import torch\ndef f(xs: list[torch.Tensor]):\n    for x in xs:\n        x.pin_memory()\n",
        "import torch\nx = torch.ones(3)[1:]\nx.pin_memory()\n",
        "import torch\nx = torch.ones(3)\ndef f():\n    x.pin_memory()\n",
    ],
)
def test_shared_tensors_are_not_rebound_by_a_safe_fix(source):
    assert [finding.code for finding in check(source, Settings())] == ["TSY206"]
    assert fixed(source) == source


@pytest.mark.parametrize(
    ("body", "calls"),
    [
        ("any(given)", "train_step(torch.ones(3)), train_step([True])"),
        ("torch.zeros(3).to(given)", "train_step(torch.device(0)), train_step(torch.half)"),
    ],
)
def test_a_rewrite_that_fits_only_some_callers_is_not_safe(body, calls):
    source = f"import torch\ndef train_step(given):\n    return {body}\nwhile True: {calls}\n"
    assert [finding.fix for finding in check(source, Settings())] == ["unsafe"]


def test_only_wanted_findings_are_rewritten():
    source = program("a = any(flat)\n    return all(flat)")
    result = fix_one(source, wanted=lambda finding: finding.line == 8)
    assert result == (program("a = any(flat)\n    return bool(flat.all())"), 1, "")


@pytest.mark.parametrize(
    ("prefix", "reason"),
    [
        ("try:\n    pass\nexcept OSError \\\n:\n    pass\n", "byte for byte"),
        ("(count): int = 1\n", "cannot parse"),
    ],
)
def test_a_file_that_would_change_elsewhere_is_refused(prefix, reason):
    source = prefix + program("return any(flat)")
    assert fix_one(source).source == source
    assert reason in fix_one(source).obstacle
