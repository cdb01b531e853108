"""The settings that cure libraries' waits, by the code that is running when they wait."""

import ast
import re
from collections.abc import Sequence
from itertools import starmap
from typing import NamedTuple

from flake8_torchsync.knowledge import libraries
from flake8_torchsync.runtime.records import LibraryLine


class Known(NamedTuple):
    # Each is a package, and part of a function's dotted name or of its line. All must be callers.
    callers: tuple[tuple[str, str], ...]
    cure: str  # `{}` stands for the words of the library's model that name `setting`
    setting: str


def _known(package: str, code: str, cure: str, setting: str = "", under: str = "") -> Known:
    return Known(((package, code), *([(under, "")] if under else [])), cure, setting)


_ARGUMENTS = "in `TrainingArguments`, "
_PIN = "give the `DataLoader` `pin_memory=True`"

# The first that matches is taken.
KNOWN = (
    _known("lightning", 'metrics["pbar"]', "in `self.log`, {}", "prog_bar"),
    _known("lightning", "__to_tensor", "in `self.log`, {}", "log a tensor"),
    _known("lightning", "scalar_metrics =", "in `Trainer`, raise `log_every_n_steps`"),
    _known("lightning", "transfer_batch_to_device", _PIN),
    _known("transformers", "isnan(tr_loss_step)", _ARGUMENTS + "{}", "nan_inf_filter"),
    _known("transformers", "tr_loss_scalar =", _ARGUMENTS + "{}", "logging_steps"),
    _known("transformers", 'logs["grad_norm"] =', _ARGUMENTS + "{}", "logging_steps"),
    _known("transformers", "input_tokens", _ARGUMENTS + "drop `include_num_input_tokens_seen`"),
    _known(
        "accelerate.data_loader",
        "send_to_device(",
        _ARGUMENTS + 'pass `accelerator_config={"non_blocking": True}`, and keep memory pinned',
        under="transformers.trainer",
    ),
    _known(
        "accelerate.data_loader",
        "send_to_device(",
        "in `Accelerator`, pass `dataloader_config=DataLoaderConfiguration(non_blocking=True)`, "
        f"and {_PIN}",
    ),
    _known("torch.amp", "found_inf_per_device", "{}", "fused=True"),
    _known("torch.amp", "get_scale", "{}", "read the scale"),
    _known("torch.optim", "float(metrics)", "{}", "once an epoch"),
    _known("torch.distributed.distributed_c10d", "_object", "{}", "send a tensor"),
    _known("torch.distributions", "(valid)", "create the distribution with `validate_args=False`"),
    _known("torch.nn.utils", "error_if_nonfinite", "drop `error_if_nonfinite=True`"),
    _known("torch.nn.modules", "num_batches_tracked", "give the batch norm a `momentum`"),
    _known("torch.nn.modules", "_detect_is_causal_mask", "pass `is_causal=True`"),
    _known("torchmetrics", "nan_check", "{}", "nan_strategy"),
    _known("torchmetrics", "tensor_validation", "{}", "validate_args"),
)


def cure_for(callers: Sequence[LibraryLine]) -> str | None:
    def runs(package: str, code: str) -> bool:
        return any(
            _canonical(each.function).startswith(f"{package}.")
            and (code in each.function or code in each.source)
            for each in callers
        )

    return next((words(each) for each in KNOWN if all(starmap(runs, each.callers))), None)


def words(known: Known) -> str | None:
    if not known.setting:
        return known.cure
    model = libraries.model_for(known.callers[0][0]) or ""
    for node in ast.walk(ast.parse(libraries.source_of(model))):
        if isinstance(node, ast.Constant) and known.setting in str(node.value):
            return known.cure.format(node.value)
    return None


def _canonical(function: str) -> str:
    return re.sub(r"^(pytorch_lightning|lightning_fabric)\.", "lightning.", function)
