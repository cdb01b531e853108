"""Replaces attributes of torch, in ways that torch.compile does not notice."""

import functools
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack
from types import CodeType
from typing import Any

import torch

from flake8_torchsync.runtime.watching.imports import AfterImport

_COMPILER = "torch._dynamo.convert_frame"
_ABSENT = object()


class _Patch:
    def __init__(self, owner: object, name: str, value: object) -> None:
        self._owner, self._name, self._value = owner, name, value
        self._before = vars(owner).get(name, _ABSENT)

    def apply(self) -> None:
        if vars(self._owner).get(self._name, _ABSENT) is self._before:
            setattr(self._owner, self._name, self._value)

    def lift(self) -> None:
        # What the program has put in its place since then stays.
        if vars(self._owner).get(self._name) is not self._value:
            return
        if self._before is _ABSENT:
            delattr(self._owner, self._name)
        else:
            setattr(self._owner, self._name, self._before)


class _Method:
    """A method that is replaced on instances but not on their class.

    Lazy modules, torchvision and the guards of compiled code recognise `Tensor.to` by identity.
    """

    def __init__(self, original: object, bind: Callable[[Any], object]) -> None:
        self._original, self._bind = original, bind

    def __get__(self, instance: object, owner: type | None = None) -> object:
        return self._original if instance is None else self._bind(instance)


class _Compiler:
    """torch.compile reads the dictionaries of classes, so methods are put back while it works."""

    def __init__(self) -> None:
        self.methods: list[_Patch] = []
        self.runs = 0
        self.seconds: dict[CodeType, list[float]] = {}  # of each run, by what it compiled
        self._depth = 0

    def follow(self, undo: ExitStack) -> None:
        self.seconds.clear()

        def wrap() -> None:
            module = sys.modules[_COMPILER]
            # Exporting goes straight to the second, which older releases lack.
            for name in vars(module).keys() & {"_compile", "compile_frame"}:
                replace(undo, module, name, self._followed(getattr(module, name)))

        undo.callback(AfterImport(_COMPILER, wrap).install())

    def _followed(self, original: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(original)
        def work(code: CodeType, *args: Any, **kwargs: Any) -> Any:
            self.runs += 1
            self._depth += 1
            for patch in self.methods:
                patch.lift()
            start = time.perf_counter()
            try:
                return original(code, *args, **kwargs)
            finally:
                self._depth -= 1
                if not self._depth:
                    self.seconds.setdefault(code, []).append(time.perf_counter() - start)
                    for patch in self.methods:
                        patch.apply()

        return work


compiler = _Compiler()


def replace(undo: ExitStack, owner: object, name: str, value: object) -> None:
    patch = _Patch(owner, name, value)
    patch.apply()
    undo.callback(patch.lift)


def replace_method(undo: ExitStack, cls: type, name: str, bind: Callable[[Any], object]) -> None:
    """Make `instance.name` give `bind(instance)`."""
    hide_from_compiler(_Method.__get__.__code__)
    patch = _Patch(cls, name, _Method(getattr(cls, name), bind))
    patch.apply()
    undo.callback(patch.lift)
    compiler.methods.append(patch)
    undo.callback(compiler.methods.remove, patch)


def wrapper_of(original: Callable[..., Any], wrapper: Callable[..., Any]) -> Callable[..., Any]:
    hide_from_compiler(wrapper.__code__)
    return functools.wraps(original)(wrapper)


def after_each_call(undo: ExitStack, owner: object, name: str, note: Callable[..., None]) -> None:
    """Tell `note` of each call of a function, with its first argument and its result."""
    original = getattr(owner, name)

    def noted(instance: object, *args: Any, **kwargs: Any) -> Any:
        result = original(instance, *args, **kwargs)
        if not torch.compiler.is_compiling():
            note(instance, result)
        return result

    replace(undo, owner, name, wrapper_of(original, noted))


def hide_from_compiler(*codes: CodeType) -> None:
    """Around a graph break, torch.compile would compile every Python function that runs."""
    # `torch.compiler.disable` would add a frame, and take seconds to import the compiler.
    frames = torch._C._dynamo.eval_frame
    skip = frames._FrameAction.SKIP
    for code in codes:
        frames.set_code_exec_strategy(code, frames._FrameExecStrategy(skip, skip))
