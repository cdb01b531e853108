"""What the models say is compared with what the libraries do."""

import ast
import importlib
import inspect
import warnings

import pytest
import torch
from gpu.instruments import count_syncs
from torch.utils._python_dispatch import TorchDispatchMode

from flake8_torchsync.config import Settings
from flake8_torchsync.engine import check
from flake8_torchsync.knowledge import libraries
from flake8_torchsync.knowledge.libraries.advice import Advice

HEAD = """\
import torch, torchmetrics
import torchmetrics.classification as classes
import torchmetrics.functional.classification as functions
scores = torch.rand(8, 4, device="cuda")
labels = torch.arange(8, device="cuda") % 4
"""
TASKS = {
    "binary": ({}, "scores[:, 0], labels % 2"),
    "multiclass": ({"num_classes": 4}, "scores, labels"),
    "multilabel": ({"num_labels": 4}, "scores, (scores > 0.5).long()"),
}
OPTIONS = [{}, {"average": "micro"}, {"average": None}, {"ignore_index": -1}, {"thresholds": 5}]


def names_in(model):
    tree = ast.parse(libraries.source_of(libraries.model_for(model)))
    defined = {node.name for node in tree.body if hasattr(node, "name")}
    aliases = (n for node in tree.body if isinstance(node, ast.Assign) for n in ast.walk(node))
    return defined | {node.id for node in aliases if isinstance(node, ast.Name)}


def metric_calls():
    """Each modelled metric, with the options and the inputs to try."""
    owners = {
        "classes": importlib.import_module("torchmetrics.classification"),
        "functions": importlib.import_module("torchmetrics.functional.classification"),
    }
    for name in sorted(names_in("torchmetrics") - {"Metric", "MetricCollection"}):
        if name[0] == "_" or name.endswith("Metric"):
            continue
        owner = "classes" if name[0].isupper() else "functions"
        real = getattr(owners[owner], name)
        own_task = [task for task in TASKS if name.lower().startswith(task)]
        for task in own_task or TASKS:
            prefix = "" if own_task else task.title() if owner == "classes" else f"{task}_"
            if specific := getattr(owners[owner], prefix + name, None):
                for options, data in variants(name, task, specific, real is not specific):
                    yield f"{owner}.{name}", options, data


def variants(name, task, specific, takes_task):
    taken = inspect.signature(specific.__init__ if name[0].isupper() else specific).parameters
    sizes, data = TASKS[task]
    sizes = sizes | ({"task": task} if takes_task else {})
    sizes |= {"beta": 2.0} if "beta" in taken else {}
    is_curve = "thresholds" in taken
    for options in OPTIONS:
        if taken.keys() >= options.keys() and not (is_curve and "average" in options):
            yield sizes | options, data
    if task == "multiclass" and not is_curve:
        yield sizes, "scores.argmax(1), labels"
    if task == "multiclass" and "top_k" in taken:
        yield sizes | {"top_k": 2}, data


def statements(callee, options, data):
    written = ", ".join(f"{name}={value!r}" for name, value in options.items())
    if callee.startswith("functions"):
        return [("pass", f"{callee}({data}, {written})")]
    made = f'metric = {callee}({written}).to("cuda")'
    return [(made, f"metric.update({data})"), (made, f"metric({data})")]


class SizeFromData(TorchDispatchMode):
    """Stands in for a GPU. Plain reads are left out, since the library has more on the CPU."""

    seen = False

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        name = function.__name__
        masks = name.startswith("index.") and any(
            index is not None and index.dtype == torch.bool for index in args[1]
        )
        self.seen |= masks or any(word in name for word in ("bincount", "nonzero", "unique"))
        return function(*args, **(kwargs or {}))


def waits(names, made, used, device):
    exec(made.replace('"cuda"', repr(device)), names)
    if device == "cuda":
        exec(used, names)
        return count_syncs(lambda: exec(used, names)) > 0
    with SizeFromData() as mode:
        exec(used, names)
    return mode.seen


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def test_a_metric_is_reported_if_it_waits_and_by_default_if_the_cure_works(device):
    names, real, program = {}, {}, HEAD
    exec(HEAD.replace('"cuda"', repr(device)), names)
    for callee, options, data in metric_calls():
        cured = statements(callee, options | {"validate_args": False}, data)
        for plain, unchecked in zip(statements(callee, options, data), cured, strict=True):
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                before, after = waits(names, *plain, device), waits(names, *unchecked, device)
            for (made, used), verdict in (plain, before and "default"), (unchecked, False):
                program += f"def forward_{len(real)}():\n    {made}\n    {used}\n"
                real[len(real)] = made, used, "strict" if after else verdict
    found = check(program, Settings(strict=True, hot=("forward_*",)))
    said = {
        (each.line - HEAD.count("\n") - 1) // 3: "strict" if each.strict else "default"
        for each in found
        if each.code == "TSY109"
    }
    assert len(real) > 1000
    assert [row for key, row in real.items() if said.get(key, False) != row[2]] == []


def test_a_lightning_hook_is_reported_if_it_logs_each_step():
    validator = importlib.import_module(
        "lightning.pytorch.trainer.connectors.logger_connector.fx_validator"
    )
    hooks = {name: each for name, each in validator._FxValidator.functions.items() if each}

    def reported(options):
        program = "import lightning, torch\nclass Net(lightning.LightningModule):\n"
        for name in hooks:
            program += f"    def {name}(self):\n"
            program += f'        self.log("a", torch.ones((), device="cuda"), {options})\n'
        return {each.scope.removeprefix("Net.") for each in check(program, Settings())}

    by_default = {name for name, each in hooks.items() if each["default_on_step"]}
    on_request = {name for name, each in hooks.items() if True in each["allowed_on_step"]}
    assert reported("prog_bar=True") == by_default
    assert reported("on_step=True") == on_request - by_default


def advice_for_scaling(optimizer):
    program = f"""\
import torch
def training_step(model):
    torch.amp.GradScaler().step(torch.optim.{optimizer}(model.parameters()))
"""
    return [each.advice for each in check(program, Settings(strict=True))]


def test_fusing_is_advised_only_for_adam():
    optimizers = {name for name in names_in("torch.optim") if hasattr(torch.optim, name)}
    advised = {name for name in optimizers if advice_for_scaling(name) == [Advice.FUSED.value]}
    assert advised == {"Adam", "AdamW"}
    assert all(advice_for_scaling(name) == [Advice.BFLOAT16.value] for name in optimizers - advised)
