"""Hears the warnings that torch prints from C++, where no Python binding collects them.

That is so on torch's own threads, and in DistributedDataParallel. Such warnings go to one C++
object, whose virtual method `process` is pointed at a function of ours.
"""

import ctypes
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from flake8_torchsync.runtime.watching.patches import hide_from_compiler

_Process = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p)
# The class's table: offset, type, two destructors, `process`. An object points at the third.
_Table = ctypes.c_void_p * 5
_FIRST_METHOD = 2 * ctypes.sizeof(ctypes.c_void_p)

# Never freed: a thread may still be in a call when the tap is removed.
_in_use: dict[str, Any] = {}


def install(text: str, listener: Callable[[], bool]) -> Callable[[], None]:
    """Print a warning that starts with `text` only if `listener` says so. Returns the undoing.

    Does nothing where torch's library is not laid out as in its builds for Linux.
    """
    try:
        c10 = ctypes.PyDLL(str(Path(torch.__file__).with_name("lib") / "libc10.so"))
        current = c10["_ZN3c1012WarningUtils19get_warning_handlerEv"]
        message = c10["_ZNK3c107Warning3msgB5cxx11Ev"]
        printer = ctypes.cast(
            c10["_ZN3c1014WarningHandler7processERKNS_7WarningE"], ctypes.c_void_p
        ).value
        table = _Table.in_dll(c10, "_ZTVN3c1014WarningHandlerE")
    except (OSError, AttributeError, ValueError):
        return lambda: None
    current.restype = ctypes.POINTER(ctypes.c_void_p)
    message.argtypes, message.restype = [ctypes.c_void_p], ctypes.POINTER(ctypes.c_char_p)
    # A new thread has no handler of its own, so it is given the one that prints.
    found: list[Any] = []
    asking = threading.Thread(target=lambda: found.append(current()))
    asking.start()
    asking.join()
    [handler] = found
    plain = ctypes.addressof(table) + _FIRST_METHOD
    if handler[0] != plain or table[4] != printer:
        return lambda: None

    def process(this: int, warning: int) -> None:
        wanted, listen = _in_use["listener"]
        if not message(warning)[0].startswith(wanted) or listen():
            _Process(table[4] or 0)(this, warning)

    def remove() -> None:
        handler[0] = plain

    _in_use["listener"] = text.encode(), listener
    if "table" not in _in_use:
        hide_from_compiler(process.__code__)
        _in_use["process"] = _Process(process)
        _in_use["table"] = _Table(*table[:4], ctypes.cast(_in_use["process"], ctypes.c_void_p))
    handler[0] = ctypes.addressof(_in_use["table"]) + _FIRST_METHOD
    return remove
