"""A loop's plan across files: made whole or not at all, with a word on what is left."""

from pathlib import Path

import pytest
from cli_samples import put

from flake8_torchsync import outputs

TRAIN = """\
from data import batches
from parts import Meter


def train(model, rows):
    losses = Meter()
    for x in batches(rows):
        loss = model(x.float().cuda())
        loss.backward()
        losses.update(loss.item())
    return losses.sum
"""
CURED = (
    TRAIN.replace("x.float().cuda()", "x.cuda(non_blocking=True).float()")
    .replace("loss.item()", "loss.detach()")
    .replace("losses.sum", "float(losses.sum)")
)
DATA = "import torch\n\n\ndef batches(rows):\n    return torch.utils.data.DataLoader(rows, 4)\n"
PINNED = DATA.replace("4)", "4, pin_memory=True)")
METER = """\
class Meter:
    def __init__(self):
        self.sum = 0

    def update(self, value):
        self.sum += value
"""
FIX = "check", "--fix", "--unsafe-fixes"
ONLY_THE_METER = CURED.replace("x.cuda(non_blocking=True).float()", "x.float().cuda()")


@pytest.fixture(autouse=True)
def project():
    put("train.py", TRAIN)
    put("data.py", DATA)
    put("parts/__init__.py", "from .meters import *\n")
    put("parts/meters.py", METER)


def texts():
    return Path("train.py").read_text(), Path("data.py").read_text()


def test_the_plan_takes_in_strict_findings_and_other_files(torchsync):
    assert "TSY108" not in torchsync("check").out
    status, _, err = torchsync(*FIX)
    assert (status, texts()) == (0, (CURED, PINNED))
    assert "no wait is left in 1 of 1 changed loop\n" in err
    assert torchsync("check", "--strict", "--diff", "--unsafe-fixes")[:2] == (0, "")


def test_a_loop_with_only_strict_findings_needs_strict(torchsync):
    put("train.py", ONLY_THE_METER)
    torchsync(*FIX)
    assert texts() == (ONLY_THE_METER, DATA)
    torchsync(*FIX, "--strict")
    assert texts() == (CURED, PINNED)


def test_a_file_that_is_not_checked_is_not_written(torchsync):
    err = torchsync(*FIX, "train.py").err
    assert texts() == (ONLY_THE_METER, DATA)
    assert "data.py would have to change too, and is not being checked" in err
    assert "the loop at train.py:7 still waits at train.py:8 (TSY108)" in err


def test_what_is_ignored_or_silenced_stays(torchsync):
    torchsync(*FIX, "--ignore=TSY108")
    assert texts() == (ONLY_THE_METER, DATA)
    silenced = TRAIN.replace(".cuda())", ".cuda())  # noqa: TSY108")
    put("train.py", silenced)
    torchsync(*FIX)
    assert "non_blocking" not in texts()[0] != silenced


def test_a_read_stays_beside_one_that_is_silenced(torchsync):
    twice = TRAIN.replace(
        "    return", "        peak = loss.max().item()  # noqa: TSY103\n    return"
    )
    put("train.py", twice)
    torchsync(*FIX, "--strict")
    assert "losses.update(loss.item())" in texts()[0] != twice


@pytest.mark.parametrize("stuck", ["data.py", "train.py"])
def test_half_a_cure_is_never_left(torchsync, stuck):
    Path(stuck).chmod(0o444)
    assert f"{stuck} was not fixed: the file is read-only" in torchsync(*FIX).err
    assert texts() == (ONLY_THE_METER if stuck == "data.py" else TRAIN, DATA)


def test_an_interrupt_between_two_files_undoes_the_first(torchsync, monkeypatch):
    write, calls = outputs.write_atomically, []

    def interrupted(path, data):
        calls.append(path)
        if len(calls) == 2:
            raise KeyboardInterrupt
        write(path, data)

    monkeypatch.setattr(outputs, "write_atomically", interrupted)
    torchsync(*FIX)
    assert (len(calls), texts()) == (3, (TRAIN, DATA))


def test_a_cached_fix_follows_the_files_that_it_rests_on(torchsync):
    def diff():
        return torchsync("check", "--diff", "--unsafe-fixes").out

    assert "loss.detach())" in diff()
    put("launch.py", "precision = 'bfloat16'\n")
    assert "loss.detach().float())" in diff()
    put("parts/meters.py", METER + "\n    def __str__(self):\n        return str(self.sum)\n")
    assert "detach" not in diff()


def test_each_loader_of_a_helper_is_pinned(torchsync):
    put("data.py", DATA + DATA.replace("batches", "others"))
    source = TRAIN.replace("t batches", "t batches, others").replace("batches(rows)", "rows")
    put("train.py", source + "\n\ntrain(make(), batches(a))\ntrain(make(), others(b))\n")
    torchsync(*FIX)
    assert texts()[1].count("pin_memory=True") == 2
