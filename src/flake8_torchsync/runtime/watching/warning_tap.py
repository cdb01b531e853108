"""Hears torch's sync warnings ahead of whatever warning filters the program sets.

For each warning, Python fetches `warnings.filters` and calls `match` on each filter's pattern.
Ours is an object whose `match` reports the sync, and its action is "ignore", so the warning
reaches neither the program's filters nor its `showwarning`. A property on the module moves the
filter back to the front on each fetch, however the list was changed or replaced.
"""

import re
import sys
import warnings
from collections.abc import Callable
from types import FrameType, ModuleType
from typing import Any

SYNC_WARNING = "called a synchronizing CUDA operation"
# Marks a sync warning that has been heard already and is now meant for the program.
_PASSED_ON = " "


class _Matcher:
    """Stands in for a compiled expression, also for libraries that copy or pickle filters."""

    pattern = SYNC_WARNING
    listener: Callable[[FrameType, str], None] | None = None

    def match(self, text: str) -> bool:
        listener = self.listener
        if listener is None or not text.startswith(SYNC_WARNING) or text.endswith(_PASSED_ON):
            return False
        # A thread that was started from C++ may have no caller.
        here = sys._getframe()
        try:
            listener(here.f_back or here, text)
        finally:
            del here  # a frame that holds itself would keep its callers' tensors alive
        return True

    def __reduce__(self) -> tuple[Any, ...]:
        return re.compile, (self.pattern,)


_PATTERN = _Matcher()
_FILTER = ("ignore", _PATTERN, UserWarning, None, 0)


def _get_filters(module: ModuleType) -> list[Any]:
    filters: list[Any] = vars(module)["filters"]
    if not filters or filters[0] is not _FILTER:
        filters[:] = [_FILTER, *(each for each in filters if each is not _FILTER)]
    return filters


def _set_filters(module: ModuleType, filters: list[Any]) -> None:
    vars(module)["filters"] = filters


class _TappedModule(ModuleType):
    filters = property(_get_filters, _set_filters)


# What Python calls when torch warns.
ENTRY_POINTS = (_get_filters.__code__, _Matcher.match.__code__)


def install(listener: Callable[[FrameType, str], None]) -> Callable[[], None]:
    """Pass the frame and text of each sync warning to `listener`. Returns the undoing."""
    plain = type(warnings)

    def remove() -> None:
        warnings.__class__ = plain
        _PATTERN.listener = None
        filters = vars(warnings)["filters"]
        filters[:] = [each for each in filters if each is not _FILTER]

    # Python asks no filter about a line that has warned before. This makes it forget those.
    with warnings.catch_warnings():
        pass
    _PATTERN.listener = listener
    warnings.__class__ = _TappedModule
    return remove


def pass_on(text: str) -> None:
    """From within a listener, raise the warning for the program after all."""
    warnings.warn(text + _PASSED_ON, UserWarning, stacklevel=4)
