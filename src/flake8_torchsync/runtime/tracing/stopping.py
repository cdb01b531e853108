"""Ends a program from within, also one that catches everything."""

import sys
from types import FrameType

from flake8_torchsync.runtime.tracing import ending
from flake8_torchsync.runtime.watching import frames


class Stopped(SystemExit):
    """An exit, so that `finally` blocks run and `except Exception` does not hold it up.

    If the program goes on after catching it, the next line of a running function raises another.
    """

    made = 0

    def __init__(self) -> None:
        super().__init__(0)
        self.number = Stopped.made = Stopped.made + 1
        _insist()

    def __del__(self) -> None:
        _insist()  # Python drops a trace function that has raised


def _insist() -> None:
    for frame in frames.stack_of(sys._getframe()):
        if frames.is_users(frame.f_code.co_filename, frames.module_of(frame)):
            frame.f_trace = _stop_again
            sys.settrace(_ignore)


def _ignore(*_: object) -> None:
    return None


def _stop_again(frame: FrameType, event: str, _: object) -> None:
    stops = (each for each in ending.chain(sys.exc_info()[1]) if isinstance(each, Stopped))
    is_cleaning_up = any(each.number == Stopped.made for each in stops)
    if event == "line" and not is_cleaning_up:
        raise Stopped
