"""The next step for each way to leave the GPU idle, other than the waits that rules report."""

import re
from collections.abc import Sequence

from flake8_torchsync.knowledge.libraries.advice import Advice

LIGHTER_BATCHES = (
    "do less for each sample: prepare what is the same in each epoch once, and transform whole "
    "batches on the GPU"
)
GRAPH = (
    "replay it as a CUDA graph, by `torch.cuda.make_graphed_callables(model, sample_inputs)` or "
    '`torch.compile(model, mode="reduce-overhead")`; a larger batch also spreads the cost'
)
GRAPH_COMPILED = 'compile it with `mode="reduce-overhead"`, which replays it as a CUDA graph'
JOIN_GRAPH = "move it into a function under `torch.compile`, or into the step's CUDA graph"
BATCH = "do it for all tensors at once: stack them, or use the `torch._foreach_` operations"
FUSE = Advice.FUSED_ADAM.value
FOREACH = "give the optimizer `foreach=True`, which needs more memory"
CAPTURE_OPTIMIZER = "capture the step in a CUDA graph; most optimizers then need `capturable=True`"
OWN_OPTIMIZER = "update all weights at once with the `torch._foreach_` operations"
TF32 = '`torch.set_float32_matmul_precision("high")` allows TF32, which rounds more coarsely'
# The names of cuBLAS's kernels for float32 on the ordinary cores.
FLOAT32_PRODUCT = r"sgemm|gemm_f32f32_f32f32"

# The layers and kernels for which cuDNN makes a plan, once for each shape.
PLANNED = re.compile(r"cudnn|\.conv\.|fprop|dgrad|wgrad|cutlass|xmma")
# The kernels that list a mask's elements and gather them, which a form at full shape does without.
LISTING_A_MASK = re.compile(r"DeviceSelect|write_indices")
UNDER_A_MASK = re.compile(r"cub::|write_indices|index_elementwise")
FIXED_SHAPES = "pad the inputs to a few fixed sizes; until then, leave `cudnn.benchmark` off"

# By the library function that runs, or else by the line's text. The first that matches is taken.
_HOST_WORK = (
    (
        r"torch\.serialization|\.save\w*\(|save_checkpoint|safetensors|pickle\b|imwrite|savefig",
        "saving",
        "save less often, or copy to the host and write the file on another thread",
    ),
    (
        r"\bprint\(|logging\.|logger\.|tqdm|wandb|tensorboard|mlflow|\.add_scalars?\(|\bself\.log(_dict)?\(|\.write\(",
        "logging",
        "do it every N steps",
    ),
    (r"\bsleep\(", "sleeping", "drop it"),
    (
        r"^gc\.collect$",
        "Python's garbage collector",
        "call `gc.freeze()` after the set-up, so that it passes over what is there by then",
    ),
    (r"\bgc\.collect\(", "collecting garbage", "do it every few hundred steps"),
    (
        r"^queue\.|^threading\.|^concurrent\.|^multiprocessing\.",
        "waiting for another thread or process",
        "give what it waits for more workers, or let it work further ahead",
    ),
    (
        r"\b(np|numpy)\.random\b",
        "drawing numbers with NumPy",
        "draw them with `torch.randint`, `randperm` or `randn` and `device=`, which gives others",
    ),
    (
        r"^PIL\.|\bcv2\.|\bImage\.|imread|\.load\(|memmap|\bopen\(|tokenizer",
        "reading or decoding data",
        "do it once, or in the workers of a `DataLoader`",
    ),
    (
        r"\b(np|numpy|scipy|sklearn|pandas)\.",
        "NumPy or a library built on it",
        "if the result repeats, compute it once; else use torch on the GPU, or a loader's workers",
    ),
    (
        r"torch\.(zeros|ones|full|empty|rand\w*|arange|tensor|stack|cat|\w*Tensor|from_numpy)\("
        r"|\.(float|half|fill_|pin_memory|clone|contiguous)\(",
        "filling a tensor on the host",
        "make it on the GPU with `device=`, or once before the loop, or in a loader's workers",
    ),
    (
        r"Module\.(zero_grad|parameters)$|\.parameters\(\)",
        "walking through all modules",
        "keep the weights in a list, and call `zero_grad()` on the optimizer",
    ),
    (r"\.zero_grad\(", "dropping the gradients", JOIN_GRAPH),
    (r"\b(eval\w*|test\w*|valid\w*)\(", "evaluation", "do it less often, or on fewer batches"),
)
# Their cures put the result on the GPU, so its upload goes too.
MAKING_VALUES = (
    "drawing numbers with NumPy",
    "NumPy or a library built on it",
    "filling a tensor on the host",
)
_OTHER_WORK = "work on the host", "do it once or less often, or move it to a loader's workers"


# These run the whole loop under one line of the user's, whose text then says nothing.
_FRAMEWORK = re.compile(
    r"(lightning|transformers\.trainer|ignite|mmengine|fastai)\b.*\.(fit|train|run)$"
)
_FRAMEWORKS_WORK = (
    "the framework's own work",
    "it is the same for any batch, so use larger ones, or fewer callbacks and progress bars",
)


def for_host_work(inside: Sequence[str], source: str) -> tuple[str, str]:
    """What a slow line does, and its cure. `inside` are its costliest functions of libraries."""
    is_framework = any(map(_FRAMEWORK.search, inside))
    for text in inside[:1] if is_framework else [*inside, source]:
        for pattern, what, cure in _HOST_WORK:
            if re.search(pattern, text):
                return what, cure
    return _FRAMEWORKS_WORK if is_framework else _OTHER_WORK


def for_break(reason: str) -> str:
    if re.search(r"\bitem\b|tolist|[Dd]ata.dependent|generic_jump", reason):
        return (
            "keep the value in a tensor, with `torch.where` in place of a branch, or read it later"
        )
    if re.search(r"[Dd]ynamic shape", reason):
        return "keep the full shape, and use a mask"
    return "move that call out of the compiled function"


def for_recompile(guard: str) -> str:
    if re.search(r"size mismatch|stride mismatch|\.size\(\)", guard):
        return (
            "mark that dimension with `torch._dynamo.mark_dynamic`, or pad the inputs to a few "
            "fixed sizes"
        )
    if re.search(r"GLOBAL_STATE|\.training|requires_grad", guard):
        return "one for each mode, such as evaluation, is normal; avoid switching more than that"
    return "pass a value that changes as a tensor, or keep it out of the compiled function"


# For a wait in `backward()`, by the start of the name of autograd's node.
_DERIVATIVES = {
    "Cumprod": "it looks for zeros; for positive values, use `x.log().cumsum(dim).exp()`",
    "Prod": "it looks for zeros; for positive values, use `x.log().sum(dim).exp()`",
    "Index": "for a mask, use `torch.where` at full shape; else keep the indices on the GPU",
    "Masked": "it counts the mask again; keep the full shape with `torch.where`",
}


def for_derivative(node: str) -> str:
    other = "use another operation there, or `detach()` its input if that needs no gradient"
    return next((cure for name, cure in _DERIVATIVES.items() if node.startswith(name)), other)
