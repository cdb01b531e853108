"""How waits, places and times are put into words."""

import os
from typing import Protocol

from flake8_torchsync.runtime.records import Sync
from flake8_torchsync.terminal import printable

UNANNOUNCED = "a wait that torch does not announce"


class Located(Protocol):
    @property
    def file(self) -> str: ...
    @property
    def line(self) -> int: ...


def place(at: Located) -> str:
    return f"{short(at.file)}:{at.line}"


def describe(sync: Sync, how_often: str = "") -> str:
    """Where, what, how often and how long, with the source, library line and cure below."""
    how_often = how_often or f"{times(sync.count)}, {duration(sync.seconds)}"
    inside = f" inside {sync.call}" if sync.call else ""
    lines = [f"{place(sync)}: {sync.kind}{inside}, {how_often}", sync.source]
    if library := sync.library:
        lines.append(f"at {in_package(library.file)}:{library.line}: {library.source}")
    if sync.cure:
        lines.append(f"cure: {sync.cure}")
    return "\n    ".join(printable(line) for line in lines if line)


def label(sync: Sync) -> str:
    """The innermost line that waited, in one line."""
    if library := sync.library:
        return f"{in_package(library.file)}:{library.line}: {library.source}"
    return f"{place(sync)}: {sync.source}"


def times(count: float) -> str:
    digits = f"{count:,.1f}".removesuffix(".0")
    return "once" if digits == "1" else f"{digits} times"


def frequency(per_step: float) -> str:
    if per_step > 0.5:
        return f"{times(per_step)} a step"
    return f"once in {1 / per_step:,.0f} steps" if per_step else "never in a step"


def duration(seconds: float) -> str:
    if seconds >= 1:
        return f"{seconds:.2f} s"
    if 0 < seconds < 1e-4:
        return f"{seconds * 1e6:.0f} us"
    return f"{seconds * 1000:.{1 if round(seconds, 5) >= 0.01 else 2}f} ms"


def short(file: str) -> str:
    try:
        return file.removeprefix(os.path.join(os.getcwd(), ""))
    except FileNotFoundError:  # the program removed its working directory
        return file


def in_package(file: str) -> str:
    return file.rpartition(f"-packages{os.sep}")[2]
