"""What a data set holds that a worker's copy of it would get wrong."""

import contextlib
import fcntl
import inspect
import os
import stat
from collections.abc import Iterator

_DEPTH = 6  # a subset, its data set, a chain of transforms, their list and one of them
_MOST_LISTED = 32  # a longer list holds samples
_GENERATORS = ("Generator", "Random", "RandomState")


def _parts(held: object, depth: int, seen: set[int]) -> Iterator[object]:
    if id(held) in seen or inspect.ismodule(held) or inspect.isclass(held) or not depth:
        return
    seen.add(id(held))
    yield held
    members = held[:_MOST_LISTED] if isinstance(held, (list, tuple)) else _state(held).values()
    for member in list(members):
        yield from _parts(member, depth - 1, seen)


def _state(held: object) -> dict[str, object]:
    try:
        return dict(object.__getattribute__(held, "__dict__"))
    except AttributeError:
        return {}


def has_generator(data: object) -> bool:
    """Of random numbers. Each worker would draw the same from it, in each epoch."""
    return any(type(part).__name__ in _GENERATORS for part in _parts(data, _DEPTH, set()))


def handles(data: object) -> tuple[list[str], list[str]]:
    """The attributes and the methods by which a program could change it between epochs."""
    parts = list(_parts(data, _DEPTH, set()))
    sets = [part for part in parts if _state(part) and hasattr(type(part), "__getitem__")]
    classes = {cls for each in (data, *sets) for cls in type(each).__mro__}
    own = (cls for cls in classes if cls.__module__.partition(".")[0] not in ("builtins", "torch"))
    members = [(name, member) for cls in own for name, member in vars(cls).items()]
    methods = {name for name, member in members if inspect.isfunction(member)}
    attributes = {name for part in parts for name in _state(part)} | dict(members).keys()
    return sorted(attributes), sorted(name for name in methods if not name.startswith("_"))


def offsets() -> dict[tuple[int, int], int]:
    """Of the files that are open for reading. Forked workers would all move the same one."""
    found = {}
    for number in map(int, os.listdir("/proc/self/fd")):
        with contextlib.suppress(OSError):
            status, mode = os.fstat(number), fcntl.fcntl(number, fcntl.F_GETFL) & os.O_ACCMODE
            if stat.S_ISREG(status.st_mode) and mode != os.O_WRONLY:
                found[number, status.st_ino] = os.lseek(number, 0, os.SEEK_CUR)
    return found
