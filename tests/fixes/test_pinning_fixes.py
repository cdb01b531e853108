"""When a tensor is kept pinned by a rewrite. They need a GPU to run, so only the text counts."""

import pytest
from fixing import fixed

from flake8_torchsync.config import Settings
from flake8_torchsync.engine import Document, Engine, check

FLOATS, INTEGERS = "torch.ones(4).pin_memory()", "torch.arange(4).pin_memory()"


def rebinding(made, value):
    return f"import torch\nhost = {made}\nhost = {value}\n"


def level_of(source, code):
    (finding,) = check(source, Settings())
    assert finding.code == code
    return finding.fix


@pytest.mark.parametrize("made", [INTEGERS, "torch.ones(4, pin_memory=True)"])
def test_a_whole_number_is_added_in_place(made):
    source = rebinding(made, "host + 1")
    assert fixed(source, unsafe=True) == source.replace("= host + 1", "+= 1")


@pytest.mark.parametrize(
    ("made", "value"),
    [
        (FLOATS, "host.clone()"),
        (FLOATS, "host ** 2"),
        (FLOATS, "(\n    host + 1\n)"),
        (FLOATS, "host + torch.ones(4, 4)"),
        (INTEGERS, "host * 0.5"),
        (INTEGERS, "host / 2"),
        ("torch.ones(4, dtype=torch.bool).pin_memory()", "host + 1"),
        ("torch.ones(1).pin_memory().expand(4)", "host + 1"),
        (f"{FLOATS}[:2]", "host + 1"),
    ],
)
def test_an_operation_stays_out_of_place(made, value):
    source = rebinding(made, value)
    assert level_of(source, "TSY201") == ""
    assert fixed(source, unsafe=True) == source


def test_a_host_that_wants_no_fixes_still_gets_the_rewrite_as_advice(tmp_path):
    document = Document(tmp_path / "script.py", rebinding(FLOATS, "host + 1"), Settings())
    ((finding,),) = Engine(0, False, with_fixes=False).check([document])
    assert finding.advice.startswith("use `host += 1`")


@pytest.mark.parametrize(
    ("lines", "level"),
    [
        ("x = torch.ones(3)\n{}x.pin_memory()\ny = x * 2", "safe"),
        ("x = torch.ones(3)\n{}x.pin_memory()\nprint(x)", "safe"),
        ("x = torch.ones(3)\nfor _ in range(2):\n    {}x.pin_memory()", "unsafe"),
        ("x = torch.ones(3) * weight\n{}x.pin_memory()", "unsafe"),
        ("x = torch.mm(inputs, weight)\n{}x.pin_memory()", "unsafe"),
    ],
)
def test_the_pinned_copy_is_kept(lines, level):
    before, after = (f"import torch\n{lines.format(start)}\n" for start in ("", "x = "))
    assert level_of(before, "TSY206") == level
    assert fixed(before, unsafe=True) == after


def test_a_parameter_is_pinned_through_its_data():
    lines = "import torch\nfor p in torch.nn.Linear(2, 2).parameters():\n    {}p.data.pin_memory()"
    assert fixed(lines.format(""), unsafe=True) == lines.format("p.data = ")


@pytest.mark.parametrize(
    "lines",
    [
        "pair = torch.ones(3), torch.ones(3)\npair[0].pin_memory()",
        "weights = torch.nn.Linear(2, 2).parameters()\nnext(weights).data.pin_memory()",
        "x = torch.ones(3)\ndef pin():\n    x.pin_memory()",
    ],
)
def test_the_pinned_copy_has_nowhere_to_go(lines):
    source = f"import torch\n{lines}\n"
    assert level_of(source, "TSY206") == ""
    assert fixed(source, unsafe=True) == source
