"""The advice for libraries' waits, which the models, their fixes and the tracer share.

Followed to the letter, each computes the same as before, or says what changes.
"""

from enum import Enum


class Advice(Enum):
    # Loggers and progress bars
    EVERY_N_STEPS = "do it every N steps"
    LOG_LESS = "log it every N steps, or at the `debug` level"
    POSTFIX_LESS = "set it every N steps; `refresh=False` reads it too"

    # Lightning
    NO_BAR = "drop `prog_bar=True`, which only takes the value off the progress bar"
    EPOCH_ONLY = (
        "pass `on_step=False, on_epoch=True`, which logs only the epoch's value, "
        "under a name without `_epoch`"
    )
    LOG_A_TENSOR = "log `torch.full((), float(value), device=self.device)`, or log it less often"
    LOG_INTERVAL = "raise `log_every_n_steps`, which logs fewer steps"
    NO_ANOMALY = "drop `detect_anomaly=True` when you are not debugging"
    BF16_MIXED = 'use `precision="bf16-mixed"`, which needs no scaler but rounds more coarsely'
    PIN = "give the `DataLoader` `pin_memory=True`"

    # transformers and Accelerate
    NO_NAN_FILTER = (
        "pass `logging_nan_inf_filter=False`, which lets a NaN into the logged loss, "
        "and in new versions into `eval_loss`"
    )
    LOGGING_STEPS = "raise `logging_steps`, which logs the mean loss of that many steps"
    NO_TOKEN_COUNT = "drop `include_num_input_tokens_seen`, which stops the count of tokens"
    TRAINER_UPLOADS = 'pass `accelerator_config={"non_blocking": True}`, and keep memory pinned'
    LOADER_UPLOADS = (
        "pass `dataloader_config=DataLoaderConfiguration(non_blocking=True)`, "
        "and give the `DataLoader` `pin_memory=True`"
    )
    FIXED_LENGTH = "pad to a length that all processes know beforehand, which may add more padding"

    # TorchMetrics
    KEEP_NANS = (
        'unless it is given weights, create the metric with `nan_strategy="disable"` '
        "(1.6.2 or newer), which lets a NaN into the result"
    )
    OWN_TOTALS = (
        "add up the weighted values and the weights in `float32` totals of your own, "
        "which lets a NaN into the result"
    )
    NO_VALIDATION = "give the metric `validate_args=False`, which no longer rejects bad labels"
    ONCE_AN_EPOCH = (
        "keep the inputs on the GPU and give it all of them once an epoch, "
        "which leaves no value for each step"
    )

    # torchvision
    NORMALIZE = (
        "write `x = (x - mean) / std`, with `mean` and `std` kept on the GPU, "
        "in the dtype of `x` and shaped `(C, 1, 1)`"
    )
    VALUE_RANGE = (
        "make it every N steps, or pass a fixed `value_range=`, which replaces the images' own"
    )
    ONE_NMS = (
        "call `batched_nms` once for many images, with indices that keep them apart; "
        "it returns their boxes mixed, by score"
    )
    BOX_MASK = "keep all boxes and a mask of the large ones, if the code that follows allows"
    SAVE_LATER = "keep the images on the GPU, and convert or save them after the loop"

    # torch. Fused SGD is left out: if a scaler skips its first step, its momentum is garbage.
    FUSED = (
        "give an Adam or AdamW `fused=True` and no `foreach`, which rounds differently; "
        "with another optimizer, train in bfloat16 without a scaler, which rounds more coarsely"
    )
    FUSED_ADAM = "give the optimizer `fused=True` and no `foreach`, which rounds differently"
    BFLOAT16 = "train in bfloat16 without a scaler, which rounds more coarsely"
    SCALE_LESS = "if it is only logged, read the scale every N steps"
    PLATEAU = "step it once an epoch with the mean loss, which makes `patience` count epochs"
    SEND_TENSORS = "send tensors of one shape instead, or exchange the objects once after the loop"
    NO_CHECKS = "create the distribution with `validate_args=False`, which lets bad values through"
    NO_FINITE_CHECK = "drop `error_if_nonfinite=True`, which lets such gradients through"
    MOMENTUM = "give the batch norm a `momentum`, which makes its statistics favour recent batches"
    CAUSAL = (
        "pass `is_causal=False`, or `True` only if the mask is causal; "
        "a decoder calls it `tgt_is_causal`, and a `Transformer` also has `src_is_causal`"
    )
