"""Tells whether the program crashed, in any of its processes.

The first crash or stop decides. What fails after a stop, such as a rank whose peers have left, is
an effect of the stop.
"""

import contextlib
import functools
import os
import signal
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from flake8_torchsync.runtime.watching.imports import AfterImport

_CAUSE_LIMIT = 200
_INTERRUPTED = 128 + signal.SIGINT
_ENDING_SIGNALS = (signal.SIGINT, signal.SIGTERM, getattr(signal, "SIGKILL", None))


class Ending:
    """Kept in the trace's folder, which all processes share."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._file = folder, folder / "ending"

    def settle(self, crash: str | None) -> None:
        """Note a crash, or with None a stop, unless either came before."""
        with (
            contextlib.suppress(OSError),
            open(self._file, "x", encoding="utf-8", errors="backslashreplace") as file,
        ):
            file.write(crash or "")

    def crash(self) -> str | None:
        with contextlib.suppress(OSError):
            return self._file.read_text(encoding="utf-8") or None
        return None

    def has_died(self, pid: int) -> bool:
        """Of a process that has handed nothing in."""
        return not is_running(pid) and self._counts(pid)

    def follow(self, on_error: Callable[[BaseException], None]) -> None:
        """Watch the ways for a process to end that its exit handlers do not see."""
        kill, leave = os.kill, os._exit

        @functools.wraps(kill)
        def watched_kill(pid: int, number: int, /) -> None:
            # A pool ends its workers so, and multiprocessing its daemons.
            if number in _ENDING_SIGNALS and pid != os.getpid():
                self._dismiss(pid)
            kill(pid, number)

        @functools.wraps(leave)
        def watched_exit(status: int) -> Any:
            try:
                on_error(SystemExit(status))
                self._dismiss(os.getpid())
            finally:
                leave(status)

        # In their own module too, which is where pickle looks for them.
        for module in (os, sys.modules[os.name]):
            vars(module).update(kill=watched_kill, _exit=watched_exit)
        AfterImport("multiprocessing.process", lambda: _follow_workers(on_error)).install()
        AfterImport("subprocess", self._follow_children).install()

    def _follow_children(self) -> None:
        """Only its parent sees the status that an interpreter exits with."""

        def watch(method: Callable[..., int | None]) -> Callable[..., int | None]:
            @functools.wraps(method)
            def watched(child: Any, *args: Any, **kwargs: Any) -> int | None:
                status = method(child, *args, **kwargs)
                if status and status > 0 and self._counts(child.pid):
                    stopped = status == _INTERRUPTED or is_interruption(sys.exc_info()[1])
                    self.settle(None if stopped else f"a child process exited with status {status}")
                return status

            return watched

        popen = sys.modules["subprocess"].Popen
        popen.poll, popen.wait = watch(popen.poll), watch(popen.wait)

    def _counts(self, pid: int) -> bool:
        """Whether it used CUDA, and the program has not ended it on purpose."""
        began, dismissed = (self._folder / f"{pid}.{state}" for state in ("began", "dismissed"))
        return os.path.exists(began) and not os.path.exists(dismissed)

    def _dismiss(self, pid: int) -> None:
        if self._counts(pid):
            with contextlib.suppress(OSError):
                (self._folder / f"{pid}.dismissed").touch()


def is_interruption(error: BaseException | None) -> bool:
    """Also where it was turned into another: Lightning exits with 1, and torchrun raises."""
    return any(
        isinstance(each, KeyboardInterrupt)
        or (isinstance(each, SystemExit) and each.code == _INTERRUPTED)
        or vars(each).get("sigval") == signal.SIGINT
        for each in chain(error)
    )


def failure(error: BaseException) -> str | None:
    """What a process did that ends with this error, unless that is to succeed."""
    if not isinstance(error, SystemExit):
        return f"raised {_summary(error)}"
    if error.code in (None, 0):
        return None
    status = error.code if isinstance(error.code, int) else 1
    after = f" after {_summary(error.__context__)}" if error.__context__ else ""
    return f"exited with status {status}{after}"


def is_running(pid: int) -> bool:
    if os.name != "posix":
        return True  # there, the question would end the process
    # A child that has not been waited for still takes signals.
    with contextlib.suppress(ChildProcessError, AttributeError):
        return not os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    try:
        os.kill(pid, 0)
    except OSError:
        return False
    return True


def _follow_workers(on_error: Callable[[BaseException], None]) -> None:
    """Multiprocessing catches a worker's error, and the parent need not look at its status."""
    process = sys.modules["multiprocessing.process"].BaseProcess
    bootstrap = process._bootstrap

    def watched_bootstrap(self: Any, *args: Any, **kwargs: Any) -> Any:
        run = type(self).run

        def watched_run(self: Any) -> Any:
            try:
                return run(self)
            except BaseException as error:
                on_error(error)
                raise

        type(self).run = watched_run  # only in the worker's own process
        return bootstrap(self, *args, **kwargs)

    process._bootstrap = watched_bootstrap


def chain(error: BaseException | None) -> Iterator[BaseException]:
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__context__


def _summary(error: BaseException) -> str:
    with contextlib.suppress(Exception):  # its `__str__` is the program's
        if message := str(error).strip().partition("\n")[0]:
            return f"{type(error).__name__}: {message}"[:_CAUSE_LIMIT]
    return type(error).__name__
