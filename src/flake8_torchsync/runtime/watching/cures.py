"""The settings that cure libraries' waits, by the code that is running when they wait."""

import re
from collections.abc import Sequence
from itertools import starmap
from typing import NamedTuple

from flake8_torchsync.knowledge.libraries.advice import Advice
from flake8_torchsync.runtime.records import LibraryLine


class LibraryWait(NamedTuple):
    # Each is a package, and part of a function's dotted name or of its line. All must be callers.
    callers: tuple[tuple[str, str], ...]
    cure: Advice
    where: str  # the call that takes the setting, if the line that waits does not show it

    @property
    def words(self) -> str:
        return f"in `{self.where}`, {self.cure.value}" if self.where else self.cure.value


def _known(package: str, code: str, cure: Advice, where: str = "", under: str = "") -> LibraryWait:
    return LibraryWait(((package, code), *([(under, "")] if under else [])), cure, where)


_ARGUMENTS = "TrainingArguments"
_LOADER = "accelerate.data_loader"

# The first that matches is taken.
KNOWN = (
    _known("lightning", 'metrics["pbar"]', Advice.NO_BAR, "self.log"),
    _known("lightning", "__to_tensor", Advice.LOG_A_TENSOR, "self.log"),
    _known("lightning", "update_eval_step_metrics", Advice.EPOCH_ONLY, "self.log"),
    _known("lightning", "update_train_step_metrics", Advice.LOG_INTERVAL, "Trainer"),
    _known("lightning", "transfer_batch_to_device", Advice.PIN),
    _known("transformers", "isnan(tr_loss_step)", Advice.NO_NAN_FILTER, _ARGUMENTS),
    # Before Python 3.12, that test counts as the first line of its condition.
    _known("transformers.trainer", "if (", Advice.NO_NAN_FILTER, _ARGUMENTS),
    _known("transformers", "tr_loss_scalar =", Advice.LOGGING_STEPS, _ARGUMENTS),
    _known("transformers", 'logs["grad_norm"] =', Advice.LOGGING_STEPS, _ARGUMENTS),
    _known("transformers.trainer", "input_tokens", Advice.NO_TOKEN_COUNT, _ARGUMENTS),
    _known(_LOADER, "send_to_device(", Advice.TRAINER_UPLOADS, _ARGUMENTS, "transformers.trainer"),
    _known(_LOADER, "send_to_device(", Advice.LOADER_UPLOADS, "Accelerator"),
    # With a fused optimizer Lightning refuses to clip, and Accelerate misses skipped steps.
    _known("torch.amp", "found_inf_per_device", Advice.BF16_MIXED, under="lightning"),
    _known("torch.amp", "found_inf_per_device", Advice.BFLOAT16, under="accelerate"),
    _known("torch.amp", "found_inf_per_device", Advice.FUSED),
    _known("torch.amp", "get_scale", Advice.SCALE_LESS),
    # Its counts of steps are on the GPU if that is the default device.
    _known("torch.optim.optimizer", "_get_value", Advice.FUSED_ADAM, under="torch.optim.adam"),
    _known("torch.optim", "float(metrics)", Advice.PLATEAU),
    _known("torch.distributed.distributed_c10d", "_object", Advice.SEND_TENSORS),
    _known("torch.distributions", "(valid)", Advice.NO_CHECKS),
    _known("torch.nn.utils", "error_if_nonfinite", Advice.NO_FINITE_CHECK),
    _known("torch.nn.modules", "num_batches_tracked", Advice.MOMENTUM),
    _known("torch.nn.modules", "_detect_is_causal_mask", Advice.CAUSAL),
    _known("torchmetrics", "nans.any()", Advice.KEEP_NANS),
    _known("torchmetrics", "tensor_validation", Advice.NO_VALIDATION),
    _known("torchmetrics", "torch.bincount(", Advice.ONCE_AN_EPOCH),
)


def cure_for(callers: Sequence[LibraryLine]) -> str | None:
    def runs(package: str, code: str) -> bool:
        return any(
            _canonical(each.function).startswith(f"{package}.")
            and (code in each.function or code in each.source)
            for each in callers
        )

    return next((each.words for each in KNOWN if all(starmap(runs, each.callers))), None)


def _canonical(function: str) -> str:
    return re.sub(r"^(pytorch_lightning|lightning_fabric)\.", "lightning.", function)
