"""Has the kernel refuse a trial's writes to the user's files, also by a shell or native code.

Landlock needs no privileges, and holds for all that the process starts.
"""

import ctypes
import os
import struct
import sys
from collections.abc import Sequence

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446  # on every architecture
_ASK_VERSION, _PATH_BENEATH, _NO_NEW_PRIVILEGES = 1, 1, 38
# The rights to write, remove and make files. Version 2 adds that to move, and 3 that to truncate.
_CHANGING = {1: 0x1FF2, 2: 0x3FF2, 3: 0x7FF2}


def can_confine() -> bool:
    try:
        return _call("syscall", _CREATE_RULESET, None, 0, _ASK_VERSION) > 0
    except OSError:
        return False


def launcher(writable: Sequence[str]) -> list[str]:
    """The words to put before a command."""
    return [sys.executable, "-I", "-S", __file__, *writable, "--"]


def _confine(writable: Sequence[str]) -> None:
    version = _call("syscall", _CREATE_RULESET, None, 0, _ASK_VERSION)
    rights = _CHANGING[min(version, max(_CHANGING))]
    handled = struct.pack("=Q", rights)
    rules = _call("syscall", _CREATE_RULESET, handled, len(handled), 0)
    for folder in filter(os.path.isdir, writable):
        opened = os.open(folder, os.O_PATH)
        _call("syscall", _ADD_RULE, rules, _PATH_BENEATH, struct.pack("=Qi", rights, opened), 0)
        os.close(opened)
    _call("prctl", _NO_NEW_PRIVILEGES, 1, 0, 0, 0)
    _call("syscall", _RESTRICT_SELF, rules, 0)
    os.close(rules)


def _call(function: str, *arguments: int | bytes | None) -> int:
    words = (ctypes.c_long(each) if isinstance(each, int) else each for each in arguments)
    result: int = ctypes.CDLL(None, use_errno=True)[function](*words)
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


if __name__ == "__main__":
    _end = sys.argv.index("--")
    _confine(sys.argv[1:_end])
    os.execv(sys.argv[_end + 1], sys.argv[_end + 1 :])
