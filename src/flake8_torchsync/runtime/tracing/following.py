"""Tells when this thread enters and leaves chosen functions, and runs their lines."""

import sys
import threading
from collections.abc import Callable
from contextlib import ExitStack
from enum import IntEnum
from types import CodeType, FrameType
from typing import Any

from flake8_torchsync.runtime.watching.frames import stack_of
from flake8_torchsync.runtime.watching.patches import hide_from_compiler


class Detail(IntEnum):
    NONE = 0
    CALLS = 1
    LINES = 2


class Follower:
    def __init__(
        self,
        choose: Callable[[FrameType], Detail],
        on_line: Callable[[FrameType, int], bool],
        on_enter: Callable[[FrameType], None] = lambda frame: None,
        on_leave: Callable[[], None] = lambda: None,
    ) -> None:
        """`choose` is asked once for each function. `on_line` says if that line is of interest."""
        self._choose, self._on_line = choose, on_line
        self._on_enter, self._on_leave = on_enter, on_leave
        # By id, since a hash of code reads all of it. The code is kept so that the id stays its.
        self._chosen: dict[int, tuple[Detail, CodeType]] = {}

    def detail(self, frame: FrameType) -> Detail:
        code = frame.f_code
        if id(code) not in self._chosen:
            self._chosen[id(code)] = self._choose(frame), code
        return self._chosen[id(code)][0]

    if sys.version_info >= (3, 12):

        def follow(self, undo: ExitStack) -> None:
            monitoring, events = sys.monitoring, sys.monitoring.events

            def line(_: CodeType, number: int) -> object:
                frame = sys._getframe(1)
                wanted = self.detail(frame) is Detail.LINES and self._on_line(frame, number)
                return None if wanted else monitoring.DISABLE

            def enter(*_: object) -> object:
                frame = sys._getframe(1)
                return self._on_enter(frame) if self.detail(frame) else monitoring.DISABLE

            def leave(*_: object) -> object:
                return self._on_leave() if self.detail(sys._getframe(1)) else monitoring.DISABLE

            # These two cannot be disabled.
            def throw(*_: object) -> None:
                if self.detail(sys._getframe(1)):
                    self._on_enter(sys._getframe(1))

            def unwind(*_: object) -> None:
                if self.detail(sys._getframe(1)):
                    self._on_leave()

            callbacks: dict[int, Callable[..., object]] = {
                events.LINE: line,
                events.PY_START: enter,
                events.PY_RESUME: enter,
                events.PY_THROW: throw,
                events.PY_RETURN: leave,
                events.PY_YIELD: leave,
                events.PY_UNWIND: unwind,
            }
            tool = next(each for each in (4, 3, 2, 1, 0) if monitoring.get_tool(each) is None)
            monitoring.use_tool_id(tool, "torchsync")
            undo.callback(monitoring.free_tool_id, tool)
            for event, callback in callbacks.items():
                hide_from_compiler(callback.__code__)
                monitoring.register_callback(tool, event, callback)
            monitoring.set_events(tool, sum(callbacks))
            undo.callback(monitoring.set_events, tool, 0)
            monitoring.restart_events()  # what an earlier user of this id disabled

    else:

        def follow(self, undo: ExitStack) -> None:
            """A thread has one trace function, so that of another follower is called from ours."""
            earlier = sys.gettrace()
            following = threading.Event()

            def watching(inner: Any, detail: Detail) -> Any:
                def on_event(frame: FrameType, event: str, argument: object) -> None:
                    if inner:
                        inner(frame, event, argument)
                    if event == "line" and detail is Detail.LINES and following.is_set():
                        self._on_line(frame, frame.f_lineno)
                    elif event == "return" and following.is_set():
                        self._on_leave()

                return on_event

            def on_call(frame: FrameType, event: Any, argument: object) -> Any:
                inner = earlier and earlier(frame, event, argument)
                if detail := self.detail(frame):
                    self._on_enter(frame)
                    return watching(inner, detail)
                return inner

            hide_from_compiler(on_call.__code__, watching(None, Detail.NONE).__code__)
            following.set()
            undo.callback(following.clear)
            undo.callback(sys.settrace, earlier)
            for frame in stack_of(sys._getframe()):
                if detail := self.detail(frame):
                    frame.f_trace = watching(frame.f_trace, detail)
            sys.settrace(on_call)
