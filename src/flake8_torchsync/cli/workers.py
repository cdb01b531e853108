"""Run jobs in worker processes.

The standard pools hang or lose all pending work when a worker dies, and cannot say which job
killed it. Here each worker holds one job at a time, so a death costs only that file.
"""

import contextlib
import gc
import multiprocessing
import signal
import sys
from collections.abc import Generator, Sequence
from multiprocessing.connection import Connection, wait

from flake8_torchsync import engine
from flake8_torchsync.cli import jobs as lint

_FORKS = sys.platform == "linux"
_GRACE_SECONDS = 5
_BUG = "please report it, with the file"


class _Worker:
    def __init__(self) -> None:
        context = (
            multiprocessing.get_context("fork") if _FORKS else multiprocessing.get_context("spawn")
        )
        self.pipe, theirs = context.Pipe()
        self.process = context.Process(target=_serve, args=(theirs, self.pipe), daemon=True)
        self.process.start()
        theirs.close()

    def stop(self) -> None:
        self.process.terminate()
        self.process.join(_GRACE_SECONDS)
        self.process.kill()  # native code does not see the request
        self.process.join()
        self.pipe.close()


def run_all(jobs: Sequence[lint.Job], count: int) -> Generator[tuple[int, lint.Result], None, None]:
    """Each job's index and result, in the order they finish."""
    if _FORKS and min(count, len(jobs)) > 1:
        _warm_up(jobs)
    pending = list(enumerate(jobs))[::-1]
    idle: list[_Worker] = []
    busy: dict[object, tuple[_Worker, int]] = {}
    try:
        while pending or busy:
            while pending and len(busy) < count:
                worker = idle.pop() if idle else _Worker()
                index, job = pending.pop()
                busy[worker.pipe] = worker, index
                with contextlib.suppress(OSError):  # a dead worker shows up below
                    worker.pipe.send(job)
            for pipe in wait([worker.pipe for worker, _ in busy.values()]):
                worker, index = busy[pipe]
                try:
                    result = worker.pipe.recv()
                    idle.append(worker)
                except (EOFError, OSError):
                    worker.process.join(_GRACE_SECONDS)
                    worker.stop()
                    result = lint.failed(jobs[index], _death(worker.process.exitcode), _BUG)
                del busy[pipe]
                yield index, result
    finally:
        for worker in (*idle, *(worker for worker, _ in busy.values())):
            worker.stop()


def _warm_up(jobs: Sequence[lint.Job]) -> None:
    """Load LibCST and the rules once before forking, not once in each worker."""
    for job in jobs:
        with contextlib.suppress(OSError):
            if job.path.is_file() and b"torch" in job.path.read_bytes():
                engine.check("import torch\n", job.settings)
                break
    gc.freeze()  # a collection in a worker would copy the pages that it shares


def _serve(pipe: Connection, parents_end: Connection) -> None:
    parents_end.close()  # or this worker would outlive a killed parent
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    with contextlib.suppress(KeyboardInterrupt, EOFError, OSError):
        # Unwind when stopped, so that a write in progress leaves no temporary file.
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        while True:
            job = pipe.recv()
            try:
                result = lint.run(job)
            except Exception as error:
                result = lint.failed(job, f"torchsync failed with {type(error).__name__}", _BUG)
            pipe.send(result)


def _death(status: int | None) -> str:
    if status is not None and status < 0:
        return f"its worker process died of signal {-status} ({signal.strsignal(-status)})"
    return f"its worker process ended with status {status}"
