"""What `forbid_syncs(allow=...)` can name."""

import functools
import inspect
import os
import re
from collections.abc import Callable
from types import FrameType

from flake8_torchsync.runtime.watching.frames import function_of

Allowed = str | Callable[..., object]


def matcher(allowed: object) -> Callable[[FrameType], bool]:
    """A test for whether a frame is at the line, or in the function, that is allowed."""
    if isinstance(allowed, str):
        if place := re.fullmatch(r"(.+):(\d+)", allowed):
            return _line(os.path.normpath(place[1]), int(place[2]))
        if all(map(str.isidentifier, allowed.split("."))) and not allowed.endswith(".py"):
            return lambda frame: f".{function_of(frame)}".endswith(f".{allowed}")
        raise ValueError(f'allow: {allowed!r} is neither "FILE:LINE" nor the name of a function')
    function = allowed.func if isinstance(allowed, functools.partial) else allowed
    code = getattr(inspect.unwrap(function), "__code__", None) if callable(function) else None
    if code is None:
        raise TypeError(f"allow: {allowed!r} is neither a string nor a function written in Python")
    return lambda frame: frame.f_code is code


def _line(file: str, line: int) -> Callable[[FrameType], bool]:
    ending = os.path.join(os.sep, file)
    return lambda frame: (
        frame.f_lineno == line and os.path.abspath(frame.f_code.co_filename).endswith(ending)
    )
