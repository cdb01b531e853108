"""Decides which of the user's lines, and which line of a library, is to blame for a wait."""

import functools
import inspect
import linecache
import os
import sys
import threading
from collections.abc import Iterator, Sequence
from types import FrameType

from flake8_torchsync.runtime.records import LibraryLine, Place
from flake8_torchsync.runtime.watching.cures import cure_for

_STDLIB = os.path.dirname(inspect.__file__) + os.sep
_INSTALLED = frozenset({"site-packages", "dist-packages"})
# Plumbing that stands between a caller and the function it meant to call.
_RELAYS = frozenset({"__call__", "_call_impl", "_wrapped_call_impl"})
# Operations that happen to be written in Python. Their caller's line says more than their own.
_OPERATIONS = tuple(
    f"torch.{name}."
    for name in "_jit_internal _ops _tensor _tensor_str accelerator autograd cuda functional "
    "nn.functional overrides utils._device".split()
)
_REMEMBERED = 4096
# What lies beyond it started `trace`, and is no part of the program.
_LAUNCHER = "flake8_torchsync.runtime.tracing.program"

_program_paths: list[str] = []
_places: dict[tuple[object, ...], Place] = {}


def count_as_users(path: str) -> None:
    """Treat a file or folder as the user's code even though it is installed."""
    _program_paths.append(os.path.join(path, "") if os.path.isdir(path) else path)
    is_users.cache_clear()
    _places.clear()


def blame(frame: FrameType) -> Place:
    """The user's line nearest to `frame`, the library function that it called, and where in it."""
    library: list[FrameType] = []
    user = None
    for each in callers(frame):
        module = module_of(each)
        if is_users(each.f_code.co_filename, module):
            user = each
            break
        if not module.startswith("flake8_torchsync."):
            library.append(each)
    if not library:
        return Place((user or frame).f_code.co_filename, (user or frame).f_lineno or 0, None)
    # This runs while the GPU stands idle, so each path is worked out once.
    path = tuple((each.f_code.co_filename, each.f_lineno) for each in (*library, user or frame))
    if path not in _places:
        if len(_places) == _REMEMBERED:
            _places.clear()
        _places[path] = _place(user, library)
    return _places[path]


def blame_native(main: FrameType) -> Place:
    """A thread of C++ has no lines, so its waits go to the one that the main thread is at."""
    return Place(*blame(main)[:2], "a C++ thread of torch")


def _place(user: FrameType | None, library: list[FrameType]) -> Place:
    lines = [_line(frame) for frame in library]
    if user is None:  # a library's own thread
        return Place(lines[0].file, lines[0].line, None, None, cure_for(lines))
    innermost = next((line for line in lines if not line.function.startswith(_OPERATIONS)), None)
    file, line = user.f_code.co_filename, user.f_lineno or 0
    return Place(file, line, _entry(library), innermost, cure_for(lines))


def _line(frame: FrameType) -> LibraryLine:
    file, line = frame.f_code.co_filename, frame.f_lineno or 0
    return LibraryLine(file, line, function_of(frame), linecache.getline(file, line).strip())


def callers(frame: FrameType) -> Iterator[FrameType]:
    yield from stack_of(frame)
    # Autograd runs Python hooks on threads of its own, for the thread that called backward().
    if in_backward():
        for other in list(sys._current_frames().values()):
            if other.f_code.co_name == "_engine_run_backward":
                yield from stack_of(other)


def acts_for(thread: int, frames: Sequence[FrameType]) -> bool:
    """Whether the current wait, with these callers, is the thread's own or made on its behalf."""
    return thread == threading.get_ident() or sys._current_frames().get(thread) in frames


def in_backward() -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and torch._C._current_graph_task_id() != -1


def function_of(frame: FrameType) -> str:
    name = getattr(frame.f_code, "co_qualname", frame.f_code.co_name)  # new in Python 3.11
    return f"{module_of(frame)}.{name}".lstrip(".")


def stack_of(frame: FrameType | None) -> Iterator[FrameType]:
    while frame is not None and frame.f_globals.get("__name__") != _LAUNCHER:
        yield frame
        frame = frame.f_back


def module_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__", ""))


@functools.lru_cache(maxsize=_REMEMBERED)
def is_users(file: str, module: str) -> bool:
    # By name, because torch.compile writes its modules to a cache folder.
    if module.partition(".")[0] in ("torch", "flake8_torchsync"):
        return False
    if file.startswith(tuple(_program_paths)):
        return True
    if file.startswith("<"):
        return module == "__main__"
    return not file.startswith(_STDLIB) and _INSTALLED.isdisjoint(file.split(os.sep))


def is_plumbing(frame: FrameType) -> bool:
    """Whether its caller's line says all that there is to say."""
    return frame.f_code.co_name in _RELAYS or function_of(frame).startswith(_OPERATIONS)


def _entry(library: list[FrameType]) -> str:
    """Name the outermost of these frames, looking through decorators and `Module.__call__`."""
    named = (
        frame
        for frame in reversed(library)
        if frame.f_code.co_name not in _RELAYS and not frame.f_code.co_flags & inspect.CO_NESTED
    )
    return function_of(next(named, library[-1]))
