"""Each rewrite is checked by its text, and by running the code before and after under torch."""

import textwrap

import pytest
from fixing import fix_one, fixed, outcome
from samples import lay_out

from flake8_torchsync.config import Settings
from flake8_torchsync.engine import Document, Engine, check

cuda = pytest.mark.cuda
DEVICES = ["cpu", pytest.param("cuda", marks=cuda)]
SCRIPT = """\
import time
import torch


def train_step(x, device):
    ids = torch.arange(6, device=device)
{}


for _ in range(2):
    result = train_step(torch.arange(4, device="cuda") * 1.5 - 1.5, torch.device("cuda"))
"""

SAFE = {
    "return any(x > 4)": "return bool((x > 4).any())",
    "return all(x)": "return bool(x.all())",
    "return 1 if any(x)else 0": "return 1 if x.any()else 0",
    "return (not all(-x))": "return (not (-x).all())",
    "return sum(ids)": "return ids.sum(0)",
    "return sum(x > 2)": "return (x > 2).sum(0)",
    "return 2 * (max(ids))": "return 2 * (ids.max(0).values)",
    "return min(ids + 1)if True else 0": "return (ids + 1).min(0).values if True else 0",
    "return any(x\n    .abs())": "return bool((x\n    .abs()).any())",
    "return torch.zeros(2, 3).to(device)": "return torch.zeros(2, 3, device=device)",
    "return torch.arange(4).to(x.device)": "return torch.arange(4, device=x.device)",
    "return torch.full((2,), 7, dtype=torch.half).to(device)": (
        "return torch.full((2,), 7, dtype=torch.half, device=device)"
    ),
    "return torch.ones(\n    2,  # rows\n    3,\n).to(device)": (
        "return torch.ones(\n    2,  # rows\n    3,\n    device=device,\n)"
    ),
    "return torch.tensor(0.5, device=device)": "return torch.full((), 0.5, device=device)",
    "return torch.tensor(-3, device=device)": "return torch.full((), -3, device=device)",
    "return [each.item() for each in x]": "return x.tolist()",
    "return[each.item() for each in x]": "return x.tolist()",
    "return f'{any(x)}'": "return f'{bool(x.any())}'",
    "return 'é', any(x)": "return 'é', bool(x.any())",
}
UNSAFE = {
    "return torch.tensor(600, device=device, dtype=x.dtype)": (
        "return torch.full((), 600, device=device, dtype=x.dtype)"
    ),
    "return torch.tensor(len(x), device=device)": "return torch.full((), len(x), device=device)",
    "return x.new_tensor(2)": "return x.new_full((), 2)",
    "return max(x)": "return x.max(0).values",
    "return max(ids)": "return ids.max(0).values",
    "return sum(x)": "return x.sum(0)",
    "return min(ids[ids > 2] + 1)": "return (ids[ids > 2] + 1).min(0).values",
    "bool = 1\nreturn any(x)": "bool = 1\nreturn x.any().item()",
    "return torch.linspace(0, 1, 3).to(device)": "return torch.linspace(0, 1, 3, device=device)",
    "return torch.tensor([1, 2], dtype=x.dtype, device=device)": (
        "return torch.tensor([1, 2], dtype=x.dtype).to(device, non_blocking=True)"
    ),
    "return x.new_tensor([1, 2])": (
        "return torch.tensor([1, 2], dtype=x.dtype).to(x.device, non_blocking=True)"
    ),
    "return torch.tensor([1, 2]).to(device)": (
        "return torch.tensor([1, 2]).to(device, non_blocking=True)"
    ),
    "ids[2] = 9\nreturn ids": "ids[2].fill_(9)\nreturn ids",
    "return x / max((x > 9).sum(), 1)": "return x / (x > 9).sum().clamp(min=1)",
    "return [n + v.item() for n, v in enumerate(x)]": (
        "return [n + v for n, v in enumerate(x.tolist())]"
    ),
    "out = []\nfor n in ids:\n    out.append('abcdefg'[n:])\nreturn out": (
        "out = []\nfor n in ids.tolist():\n    out.append('abcdefg'[n:])\nreturn out"
    ),
    "out = []\nfor i in range(4):\n    out.append(x[i].item())\nreturn out": (
        "out = []\nx_values = x.tolist()\nfor i in range(4):\n"
        "    out.append(x_values[i])\nreturn out"
    ),
    "return torch.tensor(\n    [1, 2],\n    device=device,\n    dtype=x.dtype,\n)": (
        "return torch.tensor(\n    [1, 2],\n    dtype=x.dtype,\n).to(device, non_blocking=True)"
    ),
    "for v in x:\n    print(f'{v.item():.1f}')": "for v in x.tolist():\n    print(f'{v:.1f}')",
    "return torch.distributions.Normal(x, 1.0).log_prob(x)": (
        "return torch.distributions.Normal(x, 1.0, validate_args=False).log_prob(x)"
    ),
    "return torch.linalg.inv(torch.diag(x + 2))": (
        "return torch.linalg.inv_ex(torch.diag(x + 2))[0]"
    ),
}
LEFT_ALONE = [
    "return sorted(x)",
    "n = 0\nfor i in range(3):\n    n += ids.sum()\nreturn x / max(n, 1)",
    "y = x * 2 if len(x) else None\nfor i in range(len(x)):\n    y[i].item()",
    "n = 0.0\nfor i in range(3):\n    n += (x * 1j).sum().item()",
    "return x / max(x.sum(), 1)",
    "return round(max(ids.sum(), 99), 2)",
    "top = x.max()\nif top > 2:\n    top = 2\nreturn top",
    "try:\n    return max(x)\nexcept ValueError:\n    return None",
    "return torch.tensor(-1e9, device=device, dtype=x.dtype)",
    "y = torch.zeros(3, device=device).half()\ny[0] = -1e9",
    "y = x.view(-1)\nfor i in range(3):\n    y[i].item()\n    x.mul_(2)",
    "y = x.view(-1)\nfor v in y:\n    v.item()\n    x[0] += 1",
    "w = torch.ones(3, device=device, requires_grad=True)\nfor i in range(3):\n"
    "    w[i].item()\n    optimizer.step()",
    "n = 0.0\nfor i in range(3):\n    try:\n        n += 1 / x.sum().item()\n"
    "    except ZeroDivisionError:\n        pass",
    "n = 0.0\nfor i in range(3):\n    n += WEIGHTS[i] * x.sum().item()",
    "return sum(x, 1)",
    "return max(x, default=0)",
    "return any(  # why\n    x\n)",
    "return f'{max(ids)=}'",
    "return torch.zeros(3, requires_grad=True).to(device)",
    "return torch.zeros(3).to(device, torch.half)",
    "return torch.tensor([1.0], device=device, requires_grad=True)",
    "return [(v.item(), v.shape) for v in x]",
    "for i in range(3):\n    x[i + 1] += x[i].item()",
    "total = 0\nfor i in range(3):\n    total += x.sum().item()\n    print(total)",
    "total = 0\nfor i in range(3):\n    total += x.sum().item()\nreturn lambda: total",
    "total = 0\ntry:\n    while True:\n        total += x.sum().item()\nexcept OSError:\n    total",
    "for v in x:\n    if v >= 0.7:\n        break",
    "for v in x:\n    v.item()\nreturn v.shape",
    "for i in range(3):\n    if x is None:\n        continue\n    x[i].item()",
    "for i in range(3):\n    x[i].item()\n    update(x)",
    "try:\n    return torch.linalg.cholesky(x)\nexcept RuntimeError:\n    return None",
    "float = total = 0.0\nfor i in range(3):\n    total += x.sum().item()\nreturn total",
]


def script(body):
    return SCRIPT.format(textwrap.indent(body, "    "))


def assert_same_result(before, after, device):
    old = outcome(before, device)
    assert not isinstance(old[1], type)
    assert outcome(after, device) == old


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(("before", "after"), SAFE.items())
def test_safe_rewrite(before, after, device):
    assert fixed(script(before)) == script(after)
    assert_same_result(script(before), script(after), device)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(("before", "after"), UNSAFE.items())
def test_unsafe_rewrite(before, after, device):
    assert fixed(script(before)) == script(before)
    assert fixed(script(before), unsafe=True) == script(after)
    assert_same_result(script(before), script(after), device)


@pytest.mark.parametrize("body", LEFT_ALONE)
def test_no_rewrite(body):
    assert check(script(body), Settings())
    assert fixed(script(body), unsafe=True) == script(body)


def test_a_total_of_half_floats_keeps_growing():
    body = "total = 0.0\nfor _ in range(600):\n    total += x.bfloat16().sum().item()\nreturn total"
    after = fixed(script(body), unsafe=True)
    assert ".item()" not in after
    assert_same_result(script(body), after, "cpu")


@pytest.mark.parametrize(
    "more",
    [
        "train_step([True], 'cpu')",
        "list(map(train_step, [[True]], ['cpu']))",
        "train_step(*ARGUMENTS)",
        "from anywhere import *",
        "globals()['train' + '_step']([True], 'cpu')",
        "class Steps:\n    train_step = staticmethod(train_step)",
        "scripted = torch.jit.script(other)",
        "other = torch.ones(3)\nother.unsqueeze_(0)",
    ],
)
def test_a_parameter_is_proven_only_by_every_use_of_its_function(more):
    source = script("return any(x)") + f"{more}\n"
    assert fixed(source) == source
    declared = source.replace("(x, device)", "(x: torch.Tensor, device)")
    assert fixed(declared) == declared != fixed(declared, unsafe=True)


def test_a_function_that_another_file_names_has_unknown_callers():
    source = script("return any(x), sum(ids)")
    after = fixed(source, beside="import script\nhandlers = [script.train_step]\n")
    assert after == script("return any(x), ids.sum(0)")
    assert [finding.fix for finding in check(source, Settings())] == ["", "safe"]


@pytest.mark.parametrize("caller", ["main.py", "lib/jobs/main.py"])
def test_a_loose_script_may_be_called_from_the_folders_around_it(tmp_path, caller):
    source = script("return any(x)").replace("(x, device)", "(x: torch.Tensor, device)")
    path = tmp_path / "lib" / "steps.py"
    lay_out(tmp_path, {"lib/steps.py": source}, marker="")

    def level():
        return Engine(0, False).check([Document(path, source, Settings())])[0][0].fix

    assert level() == "safe"
    lay_out(tmp_path, {caller: "steps.train_step([True], None)"}, marker="")
    assert level() == "unsafe"


def test_an_annotation_is_no_proof():
    source = "import torch\ndef forward(x: torch.Tensor):\n    return any(x)\n"
    assert fixed(source) == source != fixed(source, unsafe=True)


TIMED = """\
import time
import torch as th


def measure(x, device: th.device):
\tx = x.to(device)
\ty = x @ x
\tstart = time.time()
\ty.cpu()
\tfirst = time.time() - start
\tstart = time.time()
\ty = x @ x

\t# pylint: disable-next=unused-variable
\tsecond = time.time() - start  # seconds
\treturn y * (first >= 0 and second >= 0)


result = measure(th.ones(3), "cuda")
"""


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_synchronize_is_guarded_and_follows_the_layout(newline, device):
    guard = "\tif th.cuda.is_initialized():\n\t\tth.cuda.synchronize()\n"
    after = TIMED.replace("\tstart", guard + "\tstart", 1).replace("\t# py", guard + "\t# py")
    assert fixed(TIMED.replace("\n", newline)) == after.replace("\n", newline)
    assert_same_result(TIMED, after, device)


def timer(device, lines):
    return f"import time, torch\nx = torch.rand(3, device={device})\nstart = time.time()\n{lines}\n"


@pytest.mark.parametrize(
    "lines",
    [
        "x @ x; took = time.time() - start",
        "y, took = x @ x, time.time() - start",
        "x @ x\nif start: took = time.time() - start",
        "def f(torch):\n    start = time.time()\n    x @ x\n    return time.time() - start",
        "def f():\n    time.time()\n    return x @ x\ny, took = f(), time.time() - start",
        "@torch.compile\ndef f():\n    t = time.time()\n    x @ x\n    return time.time() - t",
    ],
)
def test_no_synchronize_where_it_would_not_help_or_would_break(lines):
    source = timer("'cuda'", lines)
    assert [finding.code for finding in check(source, Settings())] == ["TSY301"]
    assert fixed(source, unsafe=True) == source


def test_a_timer_inside_a_capture_is_left_alone():
    lines = "with torch.cuda.graph(graph):\n    x @ x\n    took = time.time() - start"
    assert not check(timer("'cuda'", lines), Settings())


@pytest.mark.parametrize("device", ["'cuda:1'", "f'cuda:{rank}'", "torch.device('cuda', rank)"])
def test_synchronize_is_for_the_gpu_of_the_work(device):
    before, wait = "x @ x\ntook = time.time() - start", "torch.cuda.synchronize(x.device)"
    after = before.replace("took", f"if x.is_cuda:\n    {wait}\ntook")
    assert fixed(timer(device, before)) == timer(device, after)
    assert not check(timer(device, after), Settings())


PINNING = """\
import torch

host = torch.ones(6)
{}
result = host.to("cuda", non_blocking=True), host.is_pinned()
"""
LOADING = """\
import torch
from torch.utils.data import DataLoader

result = []
for batch in DataLoader(list(torch.arange(8.0)), 4{}):
    result = [batch.to("cuda", non_blocking=True), batch.is_pinned()]
"""
PINNED = {
    PINNING.format("host.pin_memory()"): (PINNING.format("host = host.pin_memory()"), "safe"),
    PINNING.format("host = host.pin_memory()\nhost = host * 8"): (
        PINNING.format("host = host.pin_memory()\nhost *= 8"),
        "unsafe",
    ),
    LOADING.format(""): (LOADING.format(", pin_memory=True"), "unsafe"),
}


@pytest.mark.parametrize("before", PINNED)
def test_pin_rewrites(before):
    after, level = PINNED[before]
    assert fixed(before, unsafe=True) == after
    assert fixed(before) == (after if level == "safe" else before)


@cuda
@pytest.mark.parametrize("before", PINNED)
def test_pin_rewrites_keep_the_values_and_the_pin(before):
    (old, was_pinned), (new, is_pinned) = (
        outcome(s, "cuda")[1] for s in (before, PINNED[before][0])
    )
    assert old == new
    assert (was_pinned[1], is_pinned[1]) == ("False", "True")


@pytest.mark.filterwarnings("ignore:.*pin_memory")
def test_a_pinning_loader_works_without_a_gpu():
    assert (
        outcome(LOADING.format(", pin_memory=True"), "cpu")[1][0]
        == (outcome(LOADING.format(""), "cpu")[1][0])
    )


@pytest.mark.parametrize(
    "source",
    [
        "def f(x: torch.Tensor):\n    x.pin_memory()",
        "def f(xs: list[torch.Tensor]):\n    for x in xs:\n        x.pin_memory()",
        "x = torch.ones(3)[1:]\nx.pin_memory()",
        "x = torch.ones(3)\ndef f():\n    x.pin_memory()",
        "x = torch.ones(3)\nalias = x\nx.pin_memory()",
        "x = torch.ones(3)\nx.pin_memory()\nx.zero_()",
        "x = torch.ones(3, requires_grad=True)\nx.pin_memory()",
    ],
)
def test_shared_tensors_and_leaves_are_not_rebound_by_a_safe_fix(source):
    source = f"import torch\n{source}\n"
    assert [finding.code for finding in check(source, Settings())] == ["TSY206"]
    assert fixed(source) == source


ORDERED = """\
import torch

x = torch.zeros(1 << 16, device="cuda")
side = torch.cuda.Stream()
torch.cuda.synchronize()
{}
torch.cuda.synchronize()
"""
SLOW = "torch.cuda._sleep(40_000_000)"
MAIN = "torch.cuda.current_stream()"
# A line with a plus is the fix. Each leaves 7 in `result`.
WAITS = [
    f"""{SLOW}
host = x.fill_(7).to("cpu", non_blocking=True)
+if torch.cuda.is_initialized():
+    torch.cuda.synchronize()
result = host.max()""",
    f"""with torch.cuda.stream(side):
    {SLOW}
    host = x.fill_(7).to("cpu", non_blocking=True)
{MAIN}.synchronize()
+side.synchronize()
result = host.max()""",
    f"""with torch.cuda.stream(side):
    {SLOW}
    x.fill_(7)
+{MAIN}.wait_stream(side)
result = x.max()""",
    f"""{SLOW}
x.fill_(7)
+side.wait_stream({MAIN})
with torch.cuda.stream(side):
    result = x.max()""",
    f"""with torch.cuda.stream(side):
    y = torch.full_like(x, 7)
{MAIN}.wait_stream(side)
{SLOW}
+y.record_stream({MAIN})
result = y.max()
del y
with torch.cuda.stream(side):
    z = torch.zeros_like(x)""",
]


def sides(lines):
    before = (line for line in lines.splitlines() if line[0] != "+")
    return ORDERED.format("\n".join(before)), ORDERED.format(lines.replace("\n+", "\n"))


@pytest.mark.parametrize("lines", WAITS)
def test_the_missing_wait_is_added(lines):
    before, after = sides(lines)
    assert fixed(before, unsafe="record_stream" in lines) == after
    assert not check(after, Settings())


@cuda
@pytest.mark.parametrize("lines", WAITS)
def test_the_added_wait_gives_the_right_value(lines):
    before, after = sides(lines)
    assert {outcome(after, "cuda")[1][0] for _ in range(33)} == {"7.0"}
    # Another number, since the memory of the last download may come again.
    runs = (outcome(before.replace("7", str(n)), "cuda")[1][0] == f"{n}.0" for n in range(8, 12))
    assert not all(runs)


def test_a_download_that_is_read_at_once_waits_by_itself():
    source = 'import torch\nx = torch.ones(3).cuda()\nprint(x.to("cpu", non_blocking=True))\n'
    assert fixed(source, unsafe=True).count("non_blocking=False") == 1


def test_only_wanted_findings_are_rewritten():
    result = fix_one(script("a = any(x)\nreturn all(x)"), wanted=lambda finding: finding.line == 8)
    assert result == (script("a = any(x)\nreturn bool(x.all())"), [])


def test_nested_findings_are_mended_in_turn():
    before, after = "return any(ids > sum(ids))", "return bool((ids > ids.sum(0)).any())"
    assert fixed(script(before), unsafe=True) == script(after)


@pytest.mark.parametrize(
    "prefix", ["try:\n    pass\nexcept OSError \\\n:\n    pass\n", "(count): int = 1\n", "\f\n"]
)
def test_the_rest_of_the_file_stays_as_it_is(prefix):
    assert fixed(prefix + script("return any(x)")) == prefix + script("return bool(x.any())")
