"""What the front has sent, and whether it is reason to drop the work in hand."""

import os
import signal
import time
from typing import Any

from flake8_torchsync.server.messages import Cancelled, Progress, Request
from flake8_torchsync.terminal import counted

_LISTEN_EVERY_SECONDS = 0.008
_PROGRESS_EVERY_SECONDS = 0.2
# For so long after an edit, its diagnostics go before any request.
_HEAD_START_SECONDS = 0.5
_QUIET_SECONDS = 0.2


class Interrupted(BaseException):
    """No `Exception`, since the engine turns those into findings."""


class Inbox:
    """The editor, as the engine sees it."""

    def __init__(self, pipe: Any) -> None:
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # this process ends with its pipe
        self.requests: list[Request] = []
        self._pipe = pipe
        self._owner = os.getpid()
        self._changes: list[object] = []
        self._has_new_requests = False
        self._may_abandon = True  # for a request; only once in a row, or nothing would ever end
        self._changed = self._head_start_ends = self._listened = self._reported = 0.0

    @property
    def is_head_start(self) -> bool:
        return time.monotonic() < self._head_start_ends

    def end_head_start(self) -> None:
        self._head_start_ends = 0.0

    def take_changes(self) -> list[object]:
        self._listen()
        changes, self._changes, self._has_new_requests = self._changes, [], False
        if changes:
            self._changed, self._may_abandon = time.monotonic(), True
            self._head_start_ends = self._changed + _HEAD_START_SECONDS
        return changes

    def wait(self, seconds: float) -> bool:
        """Whether anything has come."""
        return bool(self._changes or self._has_new_requests or self._pipe.poll(seconds))

    def send(self, message: object) -> None:
        try:
            self._pipe.send(message)
        except OSError:
            raise SystemExit from None

    def pulse(self) -> None:
        # A forked worker has the pipe too.
        if time.monotonic() - self._listened > _LISTEN_EVERY_SECONDS and os.getpid() == self._owner:
            self._listen()
            if self._changes:
                raise Interrupted
            if self._has_new_requests and self._may_abandon and not self.is_head_start:
                self._may_abandon = False
                raise Interrupted

    def pause(self) -> None:
        self._may_abandon = True
        self._listen()
        if self._changes or (self._has_new_requests and not self.is_head_start):
            raise Interrupted

    def wait_for_quiet(self) -> None:
        while (left := self._changed + _QUIET_SECONDS - time.monotonic()) > 0:
            self._pipe.poll(left)
            self.pause()

    def progress(self, label: str, left: int) -> None:
        if time.monotonic() - self._reported > _PROGRESS_EVERY_SECONDS:
            self._reported = time.monotonic()
            self.send(Progress(f"{label}: {counted(left, 'file')} to go"))

    def end_progress(self) -> None:
        if self._reported:
            self._reported = 0.0
            self.send(Progress(""))

    def _listen(self) -> None:
        try:
            while self._pipe.poll():
                self._sort(self._pipe.recv())
        except (EOFError, OSError):
            raise SystemExit from None
        self._listened = time.monotonic()

    def _sort(self, message: object) -> None:
        if isinstance(message, Cancelled):
            self.requests = [r for r in self.requests if r.number != message.number]
        elif isinstance(message, Request):
            self.requests.append(message)
            self._has_new_requests = True
        else:
            self._changes.append(message)
