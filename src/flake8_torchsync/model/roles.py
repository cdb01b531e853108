"""What a function is for, as far as its definition shows."""

from collections.abc import Iterable
from fnmatch import fnmatchcase

from flake8_torchsync.knowledge import guesses
from flake8_torchsync.model.summaries import Level
from flake8_torchsync.model.symbols import Function


def is_kernel(function: Function) -> bool:
    """Triton, Numba or JAX compiles it, so its "tensors" are not torch's."""
    return not guesses.KERNEL_DECORATORS.isdisjoint(function.decorators)


def is_cached(function: Function) -> bool:
    return any(word in guesses.CACHES or "lru_cache" in word for word in function.decorators)


def serves_another_backend(function: Function) -> bool:
    return not guesses.BACKEND_WORDS.isdisjoint(guesses.words_of(function.name))


def runs_every_step(function: Function) -> bool:
    name, owner = function.name, function.owner
    if function.compiled or function.hook or name in guesses.STEP_FUNCTIONS:
        return True
    if owner is None or function.is_model or name in guesses.HOST_HOOKS:
        return False
    words = guesses.words_of(name)
    return (
        name in ("forward", "step")
        or (words[0] == "on" and not guesses.STEP_WORDS.isdisjoint(words))
        or (name == "backward" and owner.method("forward") is not None)
        or (name == "update" and owner.derives_from("Metric"))
    )


def may_run_every_step(function: Function) -> bool:
    """A module's loss, or a metric's `compute`, which each call of the metric leads to."""
    owner = function.owner
    if owner is None or not owner.is_module:
        return False
    is_metric = function.name == "compute" and owner.derives_from("Metric")
    return is_metric or "loss" in guesses.words_of(function.name)


def is_model_code(function: Function) -> bool:
    owner = function.owner
    if owner is None or function.name == "forward":
        return owner is not None
    # A class that has its own evaluation step also has the helpers for that.
    is_task = any(map(owner.method, guesses.SCORING_FUNCTIONS))
    return owner.is_module and not (is_task or runs_every_step(function))


def takes_context(function: Function) -> bool:
    """The first parameter of an autograd function's static methods lasts from one to the other."""
    owner = function.owner
    if owner is None or not owner.derives_from("Function"):
        return False
    has_own_set_up = "setup_context" in owner.methods
    return function.name in ("backward", "setup_context" if has_own_set_up else "forward")


def level_by_name(function: Function) -> Level:
    """How often it runs at most, for want of better evidence."""
    words = guesses.words_of(function.name)
    if function.name in guesses.SET_UP_NAMES or (words[0] == "on" and function.owner):
        return Level.SET_UP
    if "loss" not in words and not guesses.SET_UP_WORDS.isdisjoint(words):
        return Level.RARE
    return Level.HOT if guesses.OCCASIONAL_WORDS.isdisjoint(words) else Level.OCCASIONAL


def prepares_data(function: Function) -> bool:
    """It runs on the host, in a DataLoader or just after it."""
    owner = function.owner
    return (
        function.collates
        or "collate" in function.name
        or function.name in guesses.HOST_HOOKS
        or (owner is not None and owner.derives_from("Dataset", "Collator"))
        or (owner is not None and owner.derives_from("Sampler") and "__iter__" in owner.members)
        or (function.name == "__getitem__" and owner is not None and "__len__" in owner.members)
    )


def is_test(function: Function) -> bool:
    return function.name.startswith("test_") and function.name not in guesses.STEP_FUNCTIONS


def matches(function: Function, patterns: Iterable[str]) -> bool:
    names = [function.name]
    if function.owner:
        names.append(f"{function.owner.name}.{function.name}")
    return any(fnmatchcase(name, pattern) for pattern in patterns for name in names)
