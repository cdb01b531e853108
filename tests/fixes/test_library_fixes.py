"""Where a library's curing argument is written, and where it is not. advice/ runs the results."""

import inspect
import textwrap

import pytest
import torch
from fixing import fix_one, fixed

from flake8_torchsync.config import Settings
from flake8_torchsync.engine import check

MODULE = """\
import lightning, torch, torchmetrics, transformers


class Model(lightning.LightningModule):
    def __init__(self):
        self.accuracy = torchmetrics.Accuracy("binary"{})

    def training_step(self, batch):
        loss = torch.mean(batch)
        self.accuracy(batch, batch)
        self.log("loss", loss, prog_bar={})


transformers.TrainingArguments("out"{})
"""


def test_a_library_call_gets_its_curing_argument():
    after = MODULE.format(", validate_args=False", False, ", logging_nan_inf_filter=False")
    before = MODULE.format("", True, "")
    assert fixed(before) == before
    assert fixed(before, unsafe=True) == after
    assert not check(after, Settings(strict=True))


def module(step, rest=""):
    return f"""\
import lightning, torch, torchmetrics, transformers
from torch.distributions import Exponential, Normal


class Model(lightning.LightningModule):
    def training_step(self, batch, stage, options):
        loss = torch.mean(batch)
{textwrap.indent(step, " " * 8)}

{textwrap.indent(rest, " " * 4)}
"""


BAR = 'self.log("loss", loss, prog_bar=True)'
VALIDATION = "def validation_step(self, batch):\n    self.log({})"

FIXED = {
    "another name": module(f'{BAR}\nself.log("loss_scale", 1.0, prog_bar=True)'),
    "another ending": module(f'{BAR}\nself.log(f"{{stage}}_rate", 1.0, prog_bar=True)'),
    "another hook": module(BAR, VALIDATION.format('"loss", batch.mean(), prog_bar=True')),
    "a logger": module('self.log("loss", loss, prog_bar=True, logger=True)'),
    "one parameter": module("Exponential(loss)"),
    "two parameters": module("Normal(loss, loss)"),
}
LEFT = {
    "the same name in another branch": module(
        f'if stage:\n    {BAR}\nelse:\n    self.log("loss", 0.0, prog_bar=True)'
    ),
    "a name that may be the same": module(f"{BAR}\nself.log(stage, 0.0, prog_bar=True)"),
    "a helper with the same name": module(
        BAR, 'def note(self, options):\n    self.log("loss", 0.0, **options)'
    ),
    "a bar that is read": module(f'{BAR}\nself.trainer.progress_bar_metrics["loss"]'),
    "only a bar": module('self.log("loss", loss, prog_bar=True, logger=False)'),
    "a bar by position": module('self.log("loss", loss, True)'),
    "a bar by a variable": module('shown = True\nself.log("loss", loss, prog_bar=shown)'),
    "an own log": module(
        'self.log("loss", loss)',
        "def log(self, name, value):\n    super().log(name, value, prog_bar=True)",
    ),
    "a name that would lose _epoch": module(
        "pass", VALIDATION.format('"loss", batch.mean(), on_step=True')
    ),
    # One NaN would cost the whole metric, and older versions refuse the option.
    "a check for NaNs": module("mean = torchmetrics.MeanMetric()\nmean(loss)"),
    "chosen validation": module(
        'torchmetrics.functional.recall(loss, loss, "binary", validate_args=True)'
    ),
    "validation by position": module(
        "from torchmetrics.functional.classification import binary_recall\n"
        'binary_recall(loss, loss, 0.5, "global", None, True)'
    ),
    "validation that is relied on": module(
        'try:\n    torchmetrics.functional.recall(loss, loss, "binary")\nexcept OSError:\n    pass'
    ),
    "a collection": module(
        'both = torchmetrics.MetricCollection([torchmetrics.Recall("binary")])\nboth(loss, loss)'
    ),
    "a chosen filter": module("transformers.TrainingArguments(logging_nan_inf_filter=True)"),
    "a distribution's check by position": module("Exponential(loss, stage)"),
}


def is_wanted(finding):
    return finding.code in ("TSY106", "TSY109")


def assert_found_and_left(source):
    assert any(map(is_wanted, check(source, Settings(strict=True))))
    assert fix_one(source, unsafe=True, wanted=is_wanted) == (source, [])


@pytest.mark.parametrize("source", FIXED.values(), ids=FIXED)
def test_a_fix_is_offered(source):
    assert fix_one(source, unsafe=True, wanted=is_wanted).source != source


@pytest.mark.parametrize("source", LEFT.values(), ids=LEFT)
def test_a_finding_has_no_fix(source):
    assert_found_and_left(source)


def test_a_bar_that_another_file_reads_is_left():
    reader = 'def show(trainer):\n    print(trainer.progress_bar_metrics["loss"])\n'
    assert fixed(module(BAR), unsafe=True) != module(BAR)
    assert fixed(module(BAR), unsafe=True, beside=reader) == module(BAR)


def test_no_distribution_is_given_validate_args_twice():
    calls = []
    for name in torch.distributions.__all__:
        made = getattr(torch.distributions, name)
        parameters = list(inspect.signature(made).parameters) if inspect.isclass(made) else []
        if "validate_args" in parameters:
            given = ", ".join(["loss"] * (parameters.index("validate_args") + 1))
            calls.append(f"torch.distributions.{name}({given})")
    assert_found_and_left(module("\n".join(calls)))
