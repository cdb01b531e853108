"""Writing for people. rich is slow to import, so only a terminal pays for it."""

import os
import sys
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TextIO, TypeVar

T = TypeVar("T")

Styled = tuple[str, str]  # text, and a rich style or ""

PROGRESS_AFTER_SECONDS = 1.0

# Controls, invisible formatting such as bidi overrides, surrogates and line breaks.
_UNSAFE = frozenset(("Cc", "Cf", "Cs", "Zl", "Zp"))


def printable(text: str) -> str:
    """Text from a user's files as one line that neither a terminal nor a CI runner obeys."""
    if not text.isprintable():
        import unicodedata  # only now, since it would hide a traced program's module of that name

        text = "".join(ascii(c)[1:-1] if unicodedata.category(c) in _UNSAFE else c for c in text)
    # GitHub's runner obeys `##[command]` anywhere in a line and `::command` at its start.
    text = text.replace("##[", "##\\x5b")
    return text.replace(":", "\\x3a", 1) if text.lstrip().startswith("::") else text


def width(text: str) -> int:
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


def shown(path: Path) -> str:
    """An absolute path as output gives it: relative if it is under the current folder."""
    here = Path.cwd()
    return (path.relative_to(here) if path.is_relative_to(here) else path).as_posix()


def counted(number: int, noun: str, plural: str = "") -> str:
    return f"{number} {noun if number == 1 else plural or noun + 's'}"


def tell(message: str) -> None:
    """Say something about the run. Standard output is kept for the findings."""
    if sys.stderr:  # if it is closed, `print` would take standard output
        print(printable(message), file=sys.stderr)


def has_colour(stream: TextIO) -> bool:
    return stream.isatty() and not os.environ.get("NO_COLOR")


def write(pieces: Iterable[Styled], stream: TextIO) -> None:
    if has_colour(stream):
        from rich.console import Console
        from rich.segment import Segment, Segments
        from rich.style import Style

        segments = Segments(Segment(text, Style.parse(style)) for text, style in pieces)
        Console(file=stream, no_color=False).print(segments, crop=False)
    else:
        stream.writelines(text for text, _ in pieces)
    stream.flush()


def with_progress(items: Iterator[T], total: int, label: str) -> Iterator[T]:
    """Pass `items` on, with a progress bar on a terminal once the run has proved long."""
    started = time.monotonic()
    done = 0
    for item in items:
        done += 1
        yield item
        is_long = time.monotonic() - started >= PROGRESS_AFTER_SECONDS
        if is_long and sys.stderr and sys.stderr.isatty():
            break
    if done == total:
        return
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress

    columns = (label, BarColumn(), MofNCompleteColumn())
    # No refresh thread: replacing a dead worker forks this process.
    with Progress(
        *columns, console=Console(stderr=True), transient=True, auto_refresh=False
    ) as bar:
        task = bar.add_task("", total=total, completed=done)
        drawn = 0.0
        for item in items:
            bar.advance(task)
            if time.monotonic() - drawn > 0.1:
                bar.refresh()
                drawn = time.monotonic()
            yield item
