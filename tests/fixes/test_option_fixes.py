"""Which call gets the argument that ends its wait, and how several rewrites go together."""

import textwrap
from pathlib import Path

import pytest
from fixing import fix_one, fixed, outcome

from flake8_torchsync.config import Settings
from flake8_torchsync.cures.plans import Checked
from flake8_torchsync.cures.rounds import NOT_PYTHON, fix
from flake8_torchsync.engine import check
from flake8_torchsync.findings import Edit

MODULE = """\
import lightning, torch, torchmetrics


class Model(lightning.LightningModule):
    def training_step(self, batch, stage):
        loss = torch.mean(batch)
{}
"""
BAR = "self.log({}, loss, prog_bar={{}})\n"
OTHER = "self.log({}, 0.0, prog_bar=True)"


def module(lines):
    return MODULE.format(textwrap.indent(lines, " " * 8).replace("        def ", "    def "))


def is_wanted(finding):
    return finding.code in ("TSY106", "TSY109") and "torch.full" not in finding.advice


@pytest.mark.parametrize(
    "lines",
    [
        BAR.format('"loss"') + "def on_train_end(self):\n" + OTHER.format('"loss"'),
        BAR.format('"train_loss"') + OTHER.format('"mean_train_loss"'),
        BAR.format('f"train_{{stage}}"') + OTHER.format('f"val_{{stage}}"'),
    ],
)
def test_a_value_leaves_the_bar(lines):
    before, after = (module(lines.format(shown)) for shown in (True, False))
    assert fix_one(before, unsafe=True, wanted=is_wanted).source == after


@pytest.mark.parametrize(
    "lines",
    [
        'hits = torchmetrics.Recall("binary"{})\nhits.update(loss, loss)',
        'hits = torchmetrics.Recall("binary"{}).cuda()\nhits(loss, loss)',
    ],
)
def test_a_metric_stops_validating(lines):
    before, after = (module(lines.format(option)) for option in ("", ", validate_args=False"))
    assert fix_one(before, unsafe=True, wanted=is_wanted).source == after


LEFT = {
    "the same name, with a bar by position": (
        BAR.format('"loss"').format(True) + 'self.log("loss", 0.0, True)'
    ),
    **{
        f"{first} may be {second}": BAR.format(first).format(True) + OTHER.format(second)
        for first, second in [('f"{{stage}}_loss"', '"train_loss"'), ("stage", 'f""')]
    },
    "a renamed distribution": "Wait = torch.distributions.Exponential\nWait(loss, stage)",
    "an inverse as a method": "loss.inverse()",
    "an inverse into a buffer": "torch.linalg.inv(loss, out=batch)",
}
REPLACED_METRIC = """\
import torch, torchmetrics
class Regressor(torch.nn.Module):
    def __init__(self):
        self.score = torchmetrics.R2Score()
    def forward(self, x):
        return self.score(x, x)
class Classifier(Regressor):
    def __init__(self):
        self.score = torchmetrics.Recall("binary")
def train_step(x: torch.Tensor):
    return Classifier()(x)
"""


@pytest.mark.parametrize(
    "source", [*map(module, LEFT.values()), REPLACED_METRIC], ids=[*LEFT, "a replaced metric"]
)
def test_a_call_stays_as_it_is(source):
    assert any(map(is_wanted, check(source, Settings(strict=True))))
    assert fix_one(source, unsafe=True, wanted=is_wanted) == (source, [])


def test_two_rewrites_share_an_edit():
    source = """\
import torch
x, total = torch.arange(4.0, device="cuda"), 0.0
for step in range(9):
    x.requires_grad_().sum().backward()
    total += x.min().item() + x.max().item()
result = total
"""
    kept = "total += x.min().detach() + x.max().detach()"
    after = source.replace("total += x.min().item() + x.max().item()", kept)
    after = after.replace("result", "total = float(total)\nresult")
    assert fixed(source, unsafe=True) == after
    assert outcome(after, "cpu") == outcome(source, "cpu")


@pytest.mark.parametrize(
    ("read", "kept"),
    [("out[0].item()", "out[0]"), ("float(out.abs())", "out.abs()"), ("float(out)", "")],
)
def test_what_a_model_returns_is_kept_if_it_is_a_tensor(read, kept):
    source = f"""\
import torch
def evaluate(model, loader):
    total = 0.0
    for batch in loader:
        out = model(batch.cuda())
        total += {read}
"""
    assert [finding.code for finding in check(source, Settings())] == ["TSY103"]
    line = f"total += {kept}.detach()" if kept else f"total += {read}"
    assert fixed(source, unsafe=True) == source.replace(f"total += {read}", line)


def test_a_file_that_cannot_be_rewritten_holds_up_no_other():
    head = "import time, torch\nx = torch.ones(3, device='cuda')\n"
    timer = "torch.cuda.synchronize()\nstart = time.time()\nx @ x\nprint(time.time() - start)\n"

    sources = {Path("timer"): head + timer, Path("walk"): head + "any(x)\n"}
    broken = (Edit(1, 0, 1, 0, "("),)

    def findings(texts):
        found = {path: check(text, Settings()) for path, text in {**sources, **texts}.items()}
        found[Path("timer")] = [f._replace(edits=broken) for f in found[Path("timer")]]
        return {path: Checked(each, each) for path, each in found.items()}

    result = fix(sources.__getitem__, findings, unsafe=True)
    assert result.texts == {Path("walk"): head + "bool(x.any())\n"}
    assert [why for _, why in result.left_out] == [NOT_PYTHON]
