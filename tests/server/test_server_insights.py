"""Hovers and inlay hints."""

import pytest
from server_samples import HELPERS, MAIN, hints, hover

DATA = """\
import torch

def staging():
    return torch.empty(4, 4, pin_memory=True)
"""
TRAIN = """\
import torch
from data import staging

class Net(torch.nn.Module):
    def __init__(self):
        self.scale = torch.ones(1, device="cuda")
    def forward(self, inputs):
        return inputs * self.scale

def unused(thing, count: int):
    return thing

def typed(given: torch.Tensor):
    return given

def save_plot(picture):
    pass

def measure(value):
    return inner(value)

def inner(value):
    return value.item()

model = Net().cuda()
buffer = staging()
halved = buffer.half()
for step in range(100):
    x = buffer.cuda()
    note = "😀"; out = model(x)
    if step > 3:
        picked = torch.zeros(2, device="cuda")
        early = picked
    else:
        picked = torch.ones(2, device="cuda")
        late = picked
    both = [picked]
    odd = torch.rand(1, device="cuda") + len("``")
    measure(out)
    measure(odd)  # noqa: E501, TSY103
    if step % 50 == 0:
        measure(x)
        save_plot(out)
    [x for x in (out,)]
measure(out)
"""
ZEROS = "`torch.zeros(2, device='cuda')` on line 32"
ONES = "`torch.ones(2, device='cuda')` on line 35"


@pytest.mark.parametrize(
    ("word", "parts"),
    [
        ("measure(^out)", ["GPU tensor", ", from `model(x)` on line 30"]),
        ("; ^out", ["GPU tensor", ", from `model(x)` on line 30"]),
        ("x = ^buffer", ["host tensor", "from `staging()` on line 26, pinned in `data.py:4`"]),
        ("halved", ["host tensor", "no longer pinned after `buffer.half()` on line 27"]),
        ("early = ^picked", [f", from {ZEROS}$"]),
        ("late = ^picked", [f", from {ONES}$"]),
        ("[^picked]", [f", from {ZEROS} or {ONES}$"]),
        ("both", ["list of GPU tensors"]),
        ("* self.^scale", ["GPU tensor", "from `torch.ones(1, device='cuda')` on line 6"]),
        ("self, ^inputs", ["GPU tensor", "passed by `model(x)` on line 30"]),
        ("return ^given", ["tensor on an unknown device$"]),
        ("measure(^odd)", ["from ``` torch.rand(1, device='cuda') + len('``') ``` on line 38"]),
        ("[^x for", ["GPU tensor (float)$"]),
        (
            "def ^inner",
            [
                "Runs on every step  \nin the loop `for step in range(100):` on line 28  \n",
                "through `measure(",
                "through `inner(value)` of `measure` on line 20",
            ],
        ),
        ("def ^save_plot", ["Runs rarely  \ncalled by `save_plot(out)` on line 43$"]),
        ("= ^staging()", ["Runs once"]),
        ("E501, ^TSY103", ["## TSY103 host-read"]),
        ("^E501", []),
        ("def ^unused", []),
        ("return ^thing", []),
        ("^note", []),
        ("^import torch", []),
    ],
)
def test_hover(editor, project, word, parts):
    path, _ = project(train=TRAIN, data=DATA)
    editor.open(path)
    editor.settle()
    said = hover(editor, path, TRAIN, word)
    assert (said is None) == (not parts)
    for part in parts:
        assert part in said + "$"


def test_hover_follows_callers_in_other_files_and_edits_to_them(editor, project):
    main, helpers = project(main=MAIN, helpers=HELPERS)
    editor.open(helpers)
    editor.open(main)
    editor.settle()
    said = hover(editor, helpers, HELPERS, "print(^loss")
    assert said.startswith("GPU tensor")
    assert said.endswith("passed by `digest(loss)` in `main.py:7`")
    assert hover(editor, helpers, HELPERS, "digest").startswith("Runs on every step")
    editor.change(main, MAIN.replace("    digest(loss)", "digest(loss.cpu())"))
    editor.settle()
    assert hover(editor, helpers, HELPERS, "print(^loss").startswith("host tensor")
    assert hover(editor, helpers, HELPERS, "digest").startswith("Runs once")
    assert editor.sent("workspace/inlayHint/refresh")


def test_hints_mark_each_call_in_a_loop_that_leads_to_a_wait(editor, project):
    path, _ = project(train=TRAIN, data=DATA)
    editor.open(path)
    editor.settle()
    assert hints(editor, path) == [(39, 16, "waits on line 23"), (40, 16, "waits on line 23")]


def test_hints_in_a_loop_whose_tensors_another_file_supplies(editor, project):
    loop = "from helpers import digest\ndef run(x):\n    for _ in range(9):\n        digest(x)\n"
    main = "import torch, loop\nloop.run(torch.rand(1, device='cuda'))\n"
    path, *_ = project(loop=loop, helpers=HELPERS, main=main)
    editor.open(path)
    assert hints(editor, path) == [(4, 17, "waits in helpers.py:2")]


def test_in_half_typed_text_the_other_lines_still_speak(editor, project):
    main, _ = project(main=MAIN, helpers=HELPERS)
    editor.open(main)
    typed = MAIN.replace("    digest(loss)", "    half = loss.\n    digest(loss)")
    editor.change(main, typed)
    editor.settle()
    assert hover(editor, main, typed, "digest(^loss)").startswith("GPU tensor")
    assert hover(editor, main, typed, "= ^loss.") is None
    assert hints(editor, main) == [(8, 16, "waits in helpers.py:2")]
