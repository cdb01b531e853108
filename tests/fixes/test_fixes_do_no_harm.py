"""Ordinary programs that a careless rewrite would crash, slow down or corrupt."""

import textwrap

import pytest
from fixing import fix_one, fixed, outcome
from samples import check_files, lay_out

from flake8_torchsync.config import Settings
from flake8_torchsync.cures.plans import WAIT_IS_NEEDED
from flake8_torchsync.engine import check

pytestmark = pytest.mark.filterwarnings("ignore:.*pin_memory")
DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)]
HEAD = """\
import contextlib, json, time, typing
import numpy, torch
from torch.utils.data import DataLoader

device = torch.device("cuda")
model = torch.nn.Linear(4, 1).to(device)
rows = torch.arange(32.0).view(8, 4)
"""


def program(text):
    return HEAD + textwrap.dedent(text).lstrip("\n")


def codes(source):
    return {finding.code for finding in check(source, Settings(strict=True))}


# Each has a finding of this code, which no rewrite may touch.
NO_FIX = {
    "bytes divided in place": (
        "TSY201",
        """
        for x in DataLoader(rows.byte(), 4, pin_memory=True):
            x = x / 255.0
            result = model(x.to(device, non_blocking=True))
        """,
    ),
    "a broadcast in place": (
        "TSY201",
        """
        x = torch.ones(4, pin_memory=torch.cuda.is_available())
        x = x + rows
        result = x.to(device, non_blocking=True)
        """,
    ),
    "a leaf changed in place": (
        "TSY201",
        """
        x = torch.ones(4, requires_grad=True, pin_memory=torch.cuda.is_available())
        x = x + 1
        result = x.to(device, non_blocking=True)
        """,
    ),
    "a batch with a `to` of its own": (
        "TSY108",
        """
        class Pair(typing.NamedTuple):
            x: torch.Tensor

            def to(self, device):
                return Pair(self.x.to(device))

        for batch in DataLoader([Pair(row) for row in rows], 4, pin_memory=True):
            result = model(batch.to(device).x)
        """,
    ),
    "a batch that a library collates": (
        "TSY108",
        """
        for batch in DataLoader(rows, 4, pin_memory=True, collate_fn=eval("torch.stack")):
            result = model(batch.to(device))
        """,
    ),
    "a helper that also downloads": (
        "TSY108",
        """
        def move(x, where):
            return x.to(where)

        for batch in DataLoader(rows, 4, pin_memory=True):
            result = model(move(batch, device))
        result = move(result, "cpu")
        """,
    ),
    "a source that is on either side": (
        "TSY108",
        """
        def copy_weights(weights, where):
            return [model(weight.to(where)) for weight in weights]

        result = eval("copy_weights")(rows, device)
        """,
    ),
    "a staging buffer that is filled again": (
        "TSY108",
        """
        staging, result = torch.empty(4, pin_memory=torch.cuda.is_available()), []
        for step in range(9):
            result.append(model(staging.fill_(step).to(device)))
        """,
    ),
    "a count of unknown dtype": (
        "TSY103",
        """
        def evaluate(batches):
            tokens = 0
            for batch in batches:
                tokens += batch.to(device).sum().item()
            return f"{tokens:,d}"

        result = evaluate(eval("rows.long()"))
        """,
    ),
    "a total that `finally` uses": (
        "TSY103",
        """
        def train():
            total = 0.0
            try:
                for step in range(9):
                    total += model(rows.to(device)).mean().item()
                    if step == 3:
                        return
            finally:
                print(json.dumps(total), total)

        result = train()
        """,
    ),
    "a total that outlives a suppressed error": (
        "TSY103",
        """
        total, x = 0.0, rows.to(device)
        with contextlib.suppress(ZeroDivisionError):
            for step in range(9):
                total += model(x).mean().item()
                1 / (step - 3)
        result = json.dumps(total)
        """,
    ),
    "a total of NumPy's numbers": (
        "TSY103",
        """
        def evaluate(score):
            total = 0.0
            for step in range(9):
                total += score(step).item()
            return total

        result = evaluate(eval("numpy.float32"))
        """,
    ),
    "elements of a list": (
        "TSY103",
        """
        losses, result = [model(row.to(device)) for row in rows], []
        for i in range(8):
            result.append(round(losses[i].item()))
        """,
    ),
    "what a module that is passed in returns": (
        "TSY101",
        """
        class One(torch.nn.Module):
            def forward(self, x):
                return torch.abs(x)

        def add_up(judge, x):
            parts = judge(x)
            return sum(parts)

        for step in range(9):
            result = add_up(One(), rows.to(device)), add_up(eval("list"), rows.to(device))
        """,
    ),
    "a helper that also takes lists": (
        "TSY101",
        """
        def is_over(flags):
            return any(flags)

        result = is_over(rows[0] > 9), is_over([True])
        """,
    ),
    "a helper that also takes numbers": (
        "TSY101",
        """
        def positive(value):
            return max(value - 1, 0)

        result = positive(rows.to(device).sum()), positive(3)
        """,
    ),
    "an index that is a number only by default": (
        "TSY107",
        """
        def train_step(x: torch.Tensor, banned=0):
            scores = torch.ones(4, device=x.device)
            scores[banned] = 0.0
            return scores

        for step in range(9):
            result = train_step(rows.to(device)), train_step(rows.to(device), eval("[1, 2]"))
        """,
    ),
    "a value that is a number only by default": (
        "TSY107",
        """
        def train_step(x: torch.Tensor, scale=1.0):
            return x * x.new_tensor(scale)

        for step in range(9):
            result = train_step(rows.to(device)), train_step(rows.to(device), eval("[2.0] * 4"))
        """,
    ),
}


@pytest.mark.parametrize("name", NO_FIX)
def test_no_rewrite_where_its_condition_is_not_shown(name):
    code, text = NO_FIX[name]
    source = program(text)
    assert code in codes(source)
    assert fix_one(source, unsafe=True, wanted=lambda f: f.code == code).source == source


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", NO_FIX)
def test_the_other_rewrites_keep_the_result(name, device):
    source = program(NO_FIX[name][1])
    before = outcome(source, device)
    assert not isinstance(before[1], type)
    assert outcome(fixed(source, unsafe=True), device) == before


LOADING = """
    for batch in DataLoader(rows, 4{}):
        result = model(batch.to(device{}))
    """


@pytest.mark.parametrize("device", DEVICES)
def test_an_upload_and_its_loader_change_together(device):
    before = program(LOADING.format("", ""))
    after = fix_one(before, unsafe=True, wanted=lambda f: f.code == "TSY108").source
    assert after == program(LOADING.format(", pin_memory=True", ", non_blocking=True"))
    assert outcome(after, device) == outcome(before, device)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    "dataset",
    [
        "Resident()",
        "torch.utils.data.Subset(Resident(), [0, 1])",
        "torch.utils.data.random_split(rows.to(device), [4, 4])[0]",
    ],
)
def test_a_dataset_on_the_gpu_is_not_pinned(dataset, device):
    source = program(f"""
        class Resident(torch.utils.data.Dataset):
            def __init__(self):
                self.rows = rows.to(device)

            def __len__(self):
                return 8

            def __getitem__(self, index):
                return self.rows[index]

        for batch in DataLoader({dataset}, 4):
            result = model(batch.to(device))
        """)
    after = fixed(source, unsafe=True)
    assert "pin_memory" not in after
    assert outcome(after, device) == outcome(source, device)


@pytest.mark.parametrize(
    "source",
    [
        "self.w = torch.nn.Parameter(torch.ones(3))\n        self.w.pin_memory()",
        "self.inherited.pin_memory()",
        "for x in [torch.ones(3)] * 9:\n            x.pin_memory()",
    ],
)
def test_a_pinned_copy_is_kept_only_where_it_can_be_stored(source):
    source = f"import torch\nclass Net(Base):\n    def __init__(self):\n        {source}\n"
    assert codes(source) == {"TSY206"}
    assert fixed(source, unsafe=True) == source


@pytest.mark.parametrize(
    "body", ["out = x[i].item()", "total += x.mean().item()"], ids=["elements", "total"]
)
def test_torchscript_is_not_given_what_it_cannot_compile(body):
    def source(decorator):
        return program(f"""
            {decorator}
            def work(x: torch.Tensor):
                total = 0.0
                for i in range(4):
                    {body}
                return total
            """)

    assert fixed(source("@other"), unsafe=True) != source("@other")
    assert fixed(source("@torch.jit.script"), unsafe=True) == source("@torch.jit.script")


def test_a_total_of_losses_with_several_shapes_and_devices_stays():
    source = program("""
        total, x = 0.0, rows.to(device)
        for step in range(4):
            loss = model(x).mean() if step > 1 else torch.tensor(0.0)
            total += loss.item()
        result = total
        """)
    assert ".item()" in fixed(source, unsafe=True)
    assert ".item()" not in fixed(source.replace("torch.tensor(0.0)", "x.sum()"), unsafe=True)


def test_an_expanded_batch_is_not_pinned():
    source = program("""
        def collate(samples):
            return torch.arange(4.0).expand(len(samples), -1)

        for batch in DataLoader(rows, 4, collate_fn=collate):
            result = model(batch.to(device))
        """)
    assert "pin_memory" not in fixed(source, unsafe=True)
    assert "pin_memory" in fixed(source.replace("expand(len(samples), -1)", "neg()"), unsafe=True)


@pytest.mark.parametrize(
    ("call", "handler"),
    [
        ("torch.linalg.cholesky(x)", "torch.linalg.LinAlgError"),
        ("torch.linalg.inv(x)", "(OSError, RuntimeError) as error"),
        ("torch.distributions.Normal(x, x)", "ValueError"),
    ],
)
def test_an_error_that_a_caller_may_catch_stays(call, handler):
    source = f"import torch\ndef train_step(x: torch.Tensor):\n    return {call}\n"
    caller = f"try:\n    run()\nexcept {handler}:\n    pass\n"
    assert fixed(source, unsafe=True) != source
    assert fixed(source, unsafe=True, beside=caller) == source
    assert fixed(source + caller, unsafe=True) == source + caller


STREAMS = """
    side = {}
    side.wait_stream(torch.cuda.current_stream())
    for step in range(9):
        with torch.cuda.stream(side):
            x = {}
        {}
        model(x)
    """


@pytest.mark.parametrize(
    ("code", "parts"),
    [
        ("TSY401", ("torch.cuda.Stream() if on_gpu else None", "rows.cuda() * 2", "pass")),
        (
            "TSY402",
            (
                "torch.cuda.Stream()",
                "{'rows': torch.ones(4, device=device)}",
                "torch.cuda.current_stream().wait_stream(side)",
            ),
        ),
    ],
)
def test_no_call_on_what_may_be_no_stream_or_no_tensor(code, parts):
    source = program(STREAMS.format(*parts))
    assert code in codes(source)
    assert fix_one(source, unsafe=True, wanted=lambda f: f.code == code).source == source


def test_what_follows_a_use_takes_nothing_from_its_proof():
    text = "done = torch.rand(4, device=device) > 2\nresult = {}\nunknown(done)\n"
    assert fixed(program(text.format("any(done)"))) == program(text.format("bool(done.any())"))


@pytest.mark.parametrize(
    "text",
    [
        "for _ in range(2):\n    result = any(done)\n    unknown(done)",
        "def later():\n    return 0\nresult = (any(done) for _ in range(2))\nunknown(done)",
        "change()\nresult = any(done)\ndef change():\n    unknown(done)",
        "alias = done.contiguous()\nunknown(done)\nresult = any(alias)",
    ],
)
def test_what_follows_in_the_text_may_run_first(text):
    source = program(f"done = torch.rand(4, device=device) > 2\n{text}\n")
    assert fixed(source) == source != fixed(source, unsafe=True)


TIMED_STEP = """
    def measure(x):
        start = time.time()
        y = model(x)
        print(time.time() - start)
        return y

    x = rows.to(device)
    {}
    """


@pytest.mark.parametrize(
    ("caller", "level"),
    [
        ("measure(x)", "safe"),
        ("for step in range(99):\n        measure(x).sum().backward()", "unsafe"),
    ],
)
def test_a_wait_in_a_step_loop_is_no_safe_fix(caller, level):
    (finding,) = check(program(TIMED_STEP.format(caller)), Settings())
    assert (finding.code, finding.fix) == ("TSY301", level)
    assert ("every step" in finding.advice) == (level == "unsafe")


@pytest.mark.parametrize("test", ["True", "step % 100 == 0"])
def test_nor_is_a_wait_for_a_download_there(test):
    source = program(f"""
        x = rows.to(device)
        for step in range(99):
            y = model(x).to("cpu", non_blocking=True)
            if {test}:
                print(y + 1)
        """)
    assert fixed(source) == source != fixed(source, unsafe=True)


RELIED_ON = {
    "a timer": """
        total, x = 0.0, rows.to(device)
        for step in range(9):
            start = time.time()
            total += model(x).mean().item()
            print(time.time() - start)
            {}
        """,
    "a download": """
        for step in range(9):
            host = model.weight.detach().to("cpu", non_blocking=True)
            scale = torch.tensor(0.5, device=device)
            print(host + 1)
            {}
        """,
}


@pytest.mark.parametrize("name", RELIED_ON)
def test_a_wait_stays_if_something_relies_on_it(name):
    before, after = (
        program(RELIED_ON[name].format(line))
        for line in ("model(torch.ones(4).to(device))", "model(torch.ones(4, device=device))")
    )
    # Also if the rule that would then report the fault is not selected.
    result = fix_one(before, unsafe=True, wanted=lambda finding: finding.code < "TSY2")
    assert result == (after, [WAIT_IS_NEEDED])


STEPS = """\
import time, torch


def train(model, loader, device):
    total = 0.0
    for x in loader:
        loss = model(x * torch.tensor([1.0, len(x)], device=device)).mean()
        loss.backward()
        total += loss.item()
    return total


def measure(model):
    x = torch.ones(4).cuda()
    start = time.time()
    model(x)
    return time.time() - start
"""
CUDA, MPS, XPU, ANY = (f"torch.{b}.synchronize()" for b in ("cuda", "mps", "xpu", "accelerator"))


@pytest.mark.parametrize("marker", ["pyproject.toml", ""])
@pytest.mark.parametrize(
    ("elsewhere", "written"),
    [
        ("device = 'cuda'", {"non_blocking=True", ".double()", CUDA}),
        ("add_argument('--device', type=int)", {"non_blocking=True", ".double()", CUDA}),
        ("device = 'cuda' if on_linux else 'mps'", {".float()", CUDA, MPS}),
        ("device = 'cuda'  # or 'mps'", {".float()", CUDA, MPS}),
        ("import torch\ntorch.xpu.set_device(0)", {"non_blocking=True", ".float()", CUDA, XPU}),
        ("import torch_xla", {"non_blocking=True", ".float()"}),
        ("import torch\ntorch.accelerator.current_accelerator()", {".float()", ANY}),
        ("from accelerate import Accelerator\nAccelerator()", {".float()"}),
        ("class Net(lightning.LightningModule): ...", {".float()"}),
        ("add_argument('--device', default='cuda')", {".float()"}),
    ],
)
def test_a_caller_may_choose_the_backend(tmp_path, marker, elsewhere, written):
    lay_out(tmp_path, {"steps.py": STEPS, "other.py": f"import steps\n{elsewhere}"}, marker)
    findings = check_files(tmp_path, ["steps.py"])["steps.py"]
    edits = "".join(e.text for f in findings for e in f.edits if not f.moves_read)
    every = ("non_blocking=True", ".double()", ".float()", CUDA, MPS, XPU, ANY)
    assert {text for text in every if text in edits} == written - {".double()", ".float()"}
    advice = " ".join(finding.advice for finding in findings)
    assert {text for text in every if text in advice} - {ANY} == written - {ANY}


@pytest.mark.parametrize(
    ("steps", "main", "has_doubles"),
    [
        (STEPS, "import steps, devices", False),
        (f"import devices\n{STEPS}", "", False),
        (STEPS, "import devices", True),  # another program
        (STEPS.replace(".cuda()", ""), "import devices", False),  # it may be loaded by its name
    ],
)
def test_a_backend_counts_for_the_programs_that_name_it(tmp_path, steps, main, has_doubles):
    lay_out(tmp_path, {"steps.py": steps, "main.py": main, "devices.py": "best = 'mps'"})
    findings = check_files(tmp_path, ["steps.py"])["steps.py"]
    assert any(".double()" in finding.advice for finding in findings) == has_doubles


def test_cached_findings_follow_a_backend_that_another_file_adds(tmp_path):
    def advice(elsewhere):
        lay_out(tmp_path, {"steps.py": STEPS, "other.py": f"import steps\n{elsewhere}"})
        findings = check_files(tmp_path, ["steps.py"], cached=True)["steps.py"]
        return " ".join(finding.advice for finding in findings)

    assert ".double()" in advice("")
    assert ".double()" not in advice("device = 'mps'")


def test_a_device_that_is_shown_to_be_cuda_needs_no_care():
    source = program("""
        fallback = "mps"
        for step in range(9):
            model(torch.tensor([1.0, 2.0, 3.0, step], device=device))
        """)
    assert ".to(device, non_blocking=True)" in fixed(source, unsafe=True)
