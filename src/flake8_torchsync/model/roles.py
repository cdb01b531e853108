"""What a function is for, by the conventions of PyTorch and the frameworks around it."""

from collections.abc import Iterable
from fnmatch import fnmatchcase
from functools import cache

from flake8_torchsync.model.regions import Work
from flake8_torchsync.model.symbols import Function, Run

_LIGHTNING_STEPS = frozenset({"predict_step", "test_step", "training_step", "validation_step"})
_STEP_FUNCTIONS = _LIGHTNING_STEPS | frozenset(
    "compute_loss eval_step optimizer_step prediction_step train_step val_step".split()
)
_EPOCH_HOOKS = ("_epoch_begin", "_epoch_end", "_epoch_start")
_RUN_HOOKS = frozenset(
    f"on_{stage}_{moment}"
    for stage in ("fit", "predict", "test", "train", "validation")
    for moment in ("begin", "end", "start")
)
_STEP_METHODS = frozenset(
    "forward step on_after_backward on_before_backward on_before_optimizer_step "
    "on_before_zero_grad on_predict_batch_end on_step_begin on_step_end on_test_batch_end "
    "on_train_batch_end on_train_batch_start on_validation_batch_end".split()
)
# A function with one of these words in its name sets up, stores or shows something.
_SET_UP_WORDS = frozenset(
    "configure convert fuse deserialize display draw dump export init initialize load plot "
    "preprocess pretrained save serialize setup show summary teardown visualise visualize".split()
)
_SET_UP_NAMES = frozenset(
    "__del__ __getstate__ __init__ __new__ __setstate__ __str__ reset_parameters set_up setUp "
    "setUpClass state_dict".split()
)
_OCCASIONAL_WORDS = frozenset({"checkpoint", "checkpoints", "prepare", "print", "report"})
# Fewer than `facts.OTHER_BACKENDS`: in a name, `meta` or `mps` often means something else.
_BACKEND_WORDS = frozenset({"hpu", "npu", "tpu", "xla", "xpu"})
_KERNEL_DECORATORS = frozenset({"jit", "kernel", "njit", "prim_func"})
_TEST_FOLDERS = frozenset({"test", "tests"})
_CACHES = frozenset({"cache", "cached_property"})


def is_kernel(function: Function) -> bool:
    """Triton, Numba or JAX compiles it, so its "tensors" are not torch's."""
    return not _KERNEL_DECORATORS.isdisjoint(function.decorators)


def serves_another_backend(function: Function) -> bool:
    return not _BACKEND_WORDS.isdisjoint(function.name.split("_"))


def runs_every_step(function: Function) -> bool:
    name, owner = function.name, function.owner
    if function.compiled or function.hook or name in _STEP_FUNCTIONS:
        return True
    if owner is None:
        return False
    return (
        name in _STEP_METHODS
        or (name == "backward" and owner.method("forward") is not None)
        or (name == "update" and owner.derives_from("Metric"))
    )


def takes_batch_index(function: Function) -> bool:
    """Lightning's `training_step(self, batch, batch_idx)` and its relatives."""
    return (
        function.name in _LIGHTNING_STEPS
        and function.takes_instance
        and len(function.positional) > 2
    )


def sets_up(function: Function) -> bool:
    name = function.name
    return (
        name in _SET_UP_NAMES
        or name in _RUN_HOOKS
        or name.endswith(_EPOCH_HOOKS)
        or any(word in _CACHES or "lru_cache" in word for word in function.decorators)
    )


def named_for_set_up(function: Function) -> bool:
    words = function.name.split("_")
    return "loss" not in words and not _SET_UP_WORDS.isdisjoint(words)


def named_for_occasions(function: Function) -> bool:
    """Unless a caller shows otherwise, it runs once for each request, report or test."""
    return is_test(function) or not _OCCASIONAL_WORDS.isdisjoint(function.name.split("_"))


def adapts_another_runtime(run: Run) -> bool:
    """A `forward` outside any module that runs no model and hands its input on as NumPy arrays."""
    owner = run.function.owner if run.function and run.function.name == "forward" else None
    is_foreign = owner is not None and owner.imported_bases and not owner.derives_from("Module")
    return bool(is_foreign and run.exports_input and not run.region.work & Work.RUNS_MODEL)


def prepares_data(function: Function) -> bool:
    """It runs in a DataLoader, on the host."""
    owner = function.owner
    return (
        function.collates
        or "collate" in function.name
        or (owner is not None and owner.derives_from("Dataset"))
        or (owner is not None and owner.derives_from("Sampler") and "__iter__" in owner.members)
        or (function.name == "__getitem__" and owner is not None and "__len__" in owner.members)
    )


def is_test(function: Function) -> bool:
    return function.name.startswith("test_") and function.name not in _STEP_FUNCTIONS


def matches(function: Function, patterns: Iterable[str]) -> bool:
    names = [function.name]
    if function.owner:
        names.append(f"{function.owner.name}.{function.name}")
    return any(fnmatchcase(name, pattern) for pattern in patterns for name in names)


@cache
def is_test_file(path: str) -> bool:
    *folders, name = path.split("/")
    named = (
        name.startswith("test_")
        or name.endswith(("_test.py", "_tests.py"))
        or name == "conftest.py"
    )
    return named or not _TEST_FOLDERS.isdisjoint(folders)
