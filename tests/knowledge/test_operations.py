"""The operation table as the analysis sees it. Nothing here needs torch."""

import subprocess
import sys
from typing import get_args

import pytest

from flake8_torchsync.knowledge.operations import lookup, model, names
from flake8_torchsync.knowledge.operations.model import Parameter
from flake8_torchsync.knowledge.operations.waits import WAITS


def test_lookup_does_not_import_torch():
    program = (
        "import sys; from flake8_torchsync.knowledge.operations import lookup;"
        "assert lookup('torch.add'); assert not {'torch', 'numpy'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.parametrize("name", ["", "add", "torch.nothing", "torch.Tensor", "# name"])
def test_an_unknown_name_has_no_row(name):
    assert lookup(name) is None


def test_every_row_keeps_to_the_vocabulary():
    for name in names():
        operation = lookup(name)
        assert operation.name == name
        assert operation.result in get_args(model.Result), name
        assert operation.memory in get_args(model.Memory), name
        assert operation.dtype in get_args(model.Dtype), name
        assert operation.rank in get_args(model.Rank), name
        assert (operation.rank == "reduce") == (operation.dim is not None), name


def test_every_wait_has_a_row_and_a_short_clause_of_advice():
    for name, wait in WAITS.items():
        assert lookup(name).wait is wait
        assert len(wait.advice) < 130, name
        assert wait.advice[:1].islower() or (wait.cause, wait.advice) == ("read", ""), name
        assert not wait.advice.endswith("."), name


# Written from torch's documentation, so that a fault in the generator cannot confirm itself.
@pytest.mark.parametrize(
    "row",
    [
        "torch.add tensor copy same same",
        "Tensor.add_ tensor self same same",
        "torch.div tensor copy float same",
        "Tensor.isnan tensor copy bool same",
        "Tensor.any tensor copy bool reduce",
        "Tensor.sum tensor copy counts reduce",
        "Tensor.argmax tensor copy int reduce",
        "Tensor.max tensor copy pair reduce",
        "torch.topk tensors copy pair same",
        "Tensor.nonzero tensor copy int 2",
        "Tensor.chunk tensors view same same",
        "Tensor.view tensor view same unknown",
        "Tensor.squeeze tensor view same unknown",
        "Tensor.reshape tensor either same unknown",
        "Tensor.contiguous tensor either same same",
        "Tensor.half tensor either float same",
        "Tensor.long tensor either int same",
        "torch.randperm tensor copy int 1",
        "torch.linalg.det tensor copy float unknown",
        "torch.nn.functional.embedding tensor copy float unknown",
        "torch.nn.functional.cross_entropy tensor copy float reduce",
        "torch.nn.init.zeros_ tensor self same same",
        "Tensor.item number copy unknown unknown",
        "Tensor.size other copy unknown unknown",
        "torch.equal bool copy unknown unknown",
        "Tensor.backward none copy unknown unknown",
    ],
)
def test_results(row):
    assert " ".join(lookup(row.split()[0])[:5]) == row


@pytest.mark.parametrize(
    ("name", "numbers"),
    [
        ("torch.full", [("size", 0), ("fill_value", 1)]),
        ("Tensor.topk", [("k", 1), ("dim", 2)]),
        ("Tensor.masked_fill", [("value", 2)]),
        ("Tensor.add_", [("alpha", None)]),
        ("torch.max", [("dim", None)]),  # the second place may hold another tensor
        ("torch.nn.functional.pad", [("pad", 1), ("value", 3)]),
        *((name, []) for name in ("torch.clamp", "Tensor.fill_", "torch.pow", "torch.where")),
    ],
)
def test_numbers(name, numbers):
    assert lookup(name).numbers == tuple(Parameter(*each) for each in numbers)


@pytest.mark.parametrize(
    ("field", "yes", "no"),
    [
        ("factory", "torch.zeros torch.tensor torch.from_numpy", "torch.zeros_like torch.cat"),
        (
            "takes_tensor",
            "torch.isnan torch.sum torch.nn.functional.relu",
            "torch.pow torch.add torch.tensor torch.cat torch.is_tensor torch.normal torch.where",
        ),
        (
            "tensor_only",
            "Tensor.unsqueeze Tensor.masked_fill Tensor.add_",
            "Tensor.item Tensor.cuda Tensor.split Tensor.log Tensor.backward torch.unsqueeze",
        ),
        ("sizes_from", "Tensor.view Tensor.expand Tensor.new_zeros", "Tensor.topk Tensor.std"),
    ],
)
def test_flags(field, yes, no):
    flagged = [name for name in f"{yes} {no}".split() if getattr(lookup(name), field)]
    assert flagged == yes.split()
