"""Run work in other processes.

The standard pools hang or lose all pending work when a worker dies, and cannot say which item
killed it. Here each worker holds one item at a time, so a death costs only that.
"""

import contextlib
import gc
import multiprocessing
import signal
import sys
from collections.abc import Callable, Generator, Sequence
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeVar

# Importing it registers an exit handler, which under `trace` has to come after our own.
if TYPE_CHECKING:
    from multiprocessing.connection import Connection

T = TypeVar("T")
Work = Callable[[Any, Any], bytes]

_FORKS = sys.platform == "linux"
_GRACE_SECONDS = 5
_PULSE_SECONDS = 0.01
_FILES_PER_WORKER = 3
_SPARE_FILES = 24  # for the streams, the cache, imports and the start of a worker


class Death(NamedTuple):
    cause: str


class _Worker:
    def __init__(self, work: Work, shared: object) -> None:
        context = (
            multiprocessing.get_context("fork") if _FORKS else multiprocessing.get_context("spawn")
        )
        self.pipe, theirs = context.Pipe()
        arguments = work, shared, theirs, self.pipe
        self.process = context.Process(target=_serve, args=arguments, daemon=True)
        # flake8's own workers are daemons, which may have no children. Ours end with their pipe.
        parent = multiprocessing.current_process()
        was_daemon, parent.daemon = parent.daemon, False
        gc.freeze()  # a collection in the worker would copy the pages that it shares
        try:
            self.process.start()
        finally:
            gc.unfreeze()
            parent.daemon = was_daemon
        theirs.close()

    def stop(self) -> None:
        self.process.kill()
        self.process.join()
        self.pipe.close()


class Pool(Generic[T]):
    """Workers that go on with their items while nobody asks for results."""

    def __init__(self, work: Work, shared: object, count: int) -> None:
        self.work, self.shared = work, shared
        self._count = _affordable(count)
        self._idle: list[_Worker] = []
        self._busy: dict[object, tuple[_Worker, T]] = {}

    def run(
        self, items: Sequence[T], pulse: Callable[[], None] | None
    ) -> Generator[tuple[T, bytes | Death], None, None]:
        """Each item with `work(shared, item)`, as they finish. With no workers it is done here.

        `pulse` is called often, and may raise. An item that is under way is not begun again.
        """
        busy, begun = self._busy, [item for _, item in self._busy.values()]
        pending = [item for item in reversed(items) if item not in begun]
        unwanted = [item for item in begun if item not in items]
        while pending or len(busy) > len(unwanted):
            if pulse:
                pulse()
            if not self._count:
                item = pending.pop()
                yield item, self.work(self.shared, item)
                continue
            from multiprocessing.connection import wait

            self._hand_out(pending)
            pipes = [worker.pipe for worker, _ in busy.values()]
            for pipe in wait(pipes, _PULSE_SECONDS if pulse else None) if pipes else ():
                item, result = self._take_result(pipe)
                if item in unwanted:
                    unwanted.remove(item)
                else:
                    yield item, result

    def close(self) -> None:
        for worker in (*self._idle, *(worker for worker, _ in self._busy.values())):
            worker.stop()

    def _hand_out(self, pending: list[T]) -> None:
        while pending and len(self._busy) < self._count:
            try:
                worker = self._idle.pop() if self._idle else _Worker(self.work, self.shared)
            except OSError:  # out of processes or memory
                self._count = len(self._busy)
                break
            item = pending.pop()
            self._busy[worker.pipe] = worker, item
            with contextlib.suppress(OSError):  # a dead worker shows up with the results
                worker.pipe.send(item)

    def _take_result(self, pipe: object) -> tuple[T, bytes | Death]:
        worker, item = self._busy[pipe]
        result: bytes | Death
        try:
            result = worker.pipe.recv_bytes()
            self._idle.append(worker)
        except (EOFError, OSError):
            worker.process.join(_GRACE_SECONDS)
            worker.stop()
            result = _death(worker.process.exitcode)
        del self._busy[pipe]
        return item, result


def _affordable(count: int) -> int:
    """As many of the workers as leave this process, and them, enough files to open."""
    if sys.platform == "win32":
        return count
    import resource

    limit, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    if limit == resource.RLIM_INFINITY:
        return count
    return max(0, min(count, (limit - _SPARE_FILES) // _FILES_PER_WORKER))


def _serve(work: Work, shared: object, pipe: "Connection", parents_end: "Connection") -> None:
    parents_end.close()  # or this worker would outlive a killed parent
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    with contextlib.suppress(EOFError, OSError):
        while True:
            pipe.send_bytes(work(shared, pipe.recv()))


def _death(status: int | None) -> Death:
    if status is not None and status < 0:
        return Death(f"its worker process died of signal {-status} ({signal.strsignal(-status)})")
    return Death(f"its worker process ended with status {status}")
