"""Ends a program from within, also one that catches everything."""

import linecache
import re
import sys
from types import FrameType

from flake8_torchsync.runtime.tracing import ending
from flake8_torchsync.runtime.watching import frames

# At any other line, an exception could skip a `finally` block or the exit of a `with`.
_LOOP = re.compile(r"\s*(async\s+)?(for|while)\b")


class Stopped(SystemExit):
    """An exit, so that `finally` blocks run and `except Exception` does not hold it up.

    If the program catches it and goes on, the next turn of a running loop raises another.
    """

    made = 0

    def __init__(self) -> None:
        super().__init__(0)
        self.number = Stopped.made = Stopped.made + 1
        self._running = {(id(frame), frame.f_code) for frame in _users_frames()}
        self._insist()

    def __del__(self) -> None:
        self._insist()  # Python drops a trace function that has raised

    def _insist(self) -> None:
        for frame in _users_frames():
            if (id(frame), frame.f_code) in self._running:
                frame.f_trace = _stop_again
                sys.settrace(lambda *_: None)


def _users_frames() -> list[FrameType]:
    stack = frames.stack_of(sys._getframe(2))
    return [f for f in stack if frames.is_users(f.f_code.co_filename, frames.module_of(f))]


def _stop_again(frame: FrameType, event: str, _: object) -> None:
    if event == "line" and _LOOP.match(linecache.getline(frame.f_code.co_filename, frame.f_lineno)):
        stops = (each for each in ending.chain(sys.exc_info()[1]) if isinstance(each, Stopped))
        if all(each.number != Stopped.made for each in stops):  # else it is cleaning up
            raise Stopped
