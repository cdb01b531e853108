"""Follows every Python process of the program, and gathers what they saw in one folder.

A new interpreter joins through a `sitecustomize` on its PYTHONPATH. A fork has joined already.
"""

import atexit
import contextlib
import json
import os
import pickle
import shutil
import signal
import sys
import tempfile
import threading
import time
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, NamedTuple

from flake8_torchsync.runtime.replay.outcome import Outcome
from flake8_torchsync.runtime.tracing import ending, program
from flake8_torchsync.runtime.tracing.stopping import Stopped
from flake8_torchsync.runtime.watching import watcher
from flake8_torchsync.runtime.watching.imports import AfterImport

if TYPE_CHECKING:
    from flake8_torchsync.runtime.tracing.tracer import Tracer

# How long the first process waits for others that used the GPU to hand in.
PATIENCE_SECONDS = 20.0


class Plan(NamedTuple):
    first_pid: int
    steps: int | None
    line: tuple[str, int] | None
    deadline: float | None  # by `time.time`


class Collected(NamedTuple):
    outcomes: list[Outcome]
    lost: int  # how many processes used CUDA and handed nothing in
    crash: str | None


class Member:
    """This process's part in a trace."""

    def __init__(self, folder: Path, plan: Plan) -> None:
        self._folder, self._plan = folder, plan
        self._tracer: Tracer | None = None
        self._pid: int | None = None  # of the process in which CUDA started
        self._handed_in = False
        self._due = self._leaving = False
        if os.name == "posix" and (plan.steps or plan.deadline):
            # A signal also ends a sleep or a join. SIGINT and SIGALRM stay the program's own.
            signal.signal(signal.SIGVTALRM, lambda *_: self._on_signal())
        ending.Ending(folder).follow(self.on_error)
        # The program imports torch itself, because it may set variables that torch reads then.
        AfterImport("torch", self._watch).install()

    def _watch(self) -> None:
        if watcher.can_hook():
            import torch

            from flake8_torchsync.runtime.tracing.tracer import Tracer

            self._tracer = Tracer(self._plan.steps, self._plan.line, self._stop)
            torch.cuda._lazy_call(self._enrol)  # type: ignore[no-untyped-call]

    def _enrol(self) -> None:
        """Only processes that start CUDA take part, which leaves out a loader's workers."""
        import multiprocessing.util

        self._pid, self._enrolled = os.getpid(), time.perf_counter()
        with contextlib.suppress(OSError):  # the trace is over
            (self._folder / f"{self._pid}.began").touch()
        if self._pid != self._plan.first_pid:
            program.count_main_as_users()
            atexit.register(self._at_exit)
            # The forks of multiprocessing end without exit handlers.
            multiprocessing.util.Finalize(None, self.hand_in, exitpriority=-100)
            self.start_timer()

    def on_error(self, error: BaseException) -> None:
        """This process ends with `error`. That of a helper without CUDA is the program's affair."""
        if os.getpid() not in (self._pid, self._plan.first_pid):
            return
        if ending.is_interruption(error):
            _settle(self._folder)
        elif failure := ending.failure(error):
            rank = rank_from_environment()
            child = "a child process" if rank is None else f"rank {rank}"
            who = "it" if os.getpid() == self._plan.first_pid else child
            ending.Ending(self._folder).settle(f"{who} {failure}")

    def _at_exit(self) -> None:
        if (uncaught := getattr(sys, "last_value", None)) is not None:
            self.on_error(uncaught)
        self.hand_in()

    def hand_in(self) -> None:
        if self._tracer is None or self._pid != os.getpid() or self._handed_in:
            return
        self._handed_in = True
        seconds = time.perf_counter() - self._enrolled
        outcome = self._tracer.finish()
        outcome.cuda_seconds = seconds
        if outcome.rank is None:
            outcome.rank = rank_from_environment()
        draft = self._folder / f"{self._pid}.draft"
        with contextlib.suppress(OSError):
            draft.write_bytes(pickle.dumps(outcome))
            draft.rename(draft.with_suffix(".outcome"))

    def start_timer(self) -> None:
        def expire() -> None:
            _settle(self._folder)
            if self._pid != os.getpid():
                await_others(self._folder)  # a launcher kills its workers as it exits
            self._interrupt()

        if self._plan.deadline:
            timer = threading.Timer(self._plan.deadline - time.time(), expire)
            timer.daemon = True
            timer.start()
            atexit.register(timer.cancel)

    def _interrupt(self) -> None:
        self._due = True
        signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGVTALRM)

    def _on_signal(self) -> None:
        # When the workers have stopped, a process with steps of its own gets there by itself.
        has_steps = self._tracer is not None and self._tracer.has_steps
        if (
            (self._due or not has_steps)
            and not self._leaving
            and threading.main_thread().is_alive()
        ):
            self._leaving = True
            if os.getpid() != self._plan.first_pid:
                self.hand_in()
            raise Stopped

    def _stop(self) -> None:
        _settle(self._folder)
        self.hand_in()
        if os.name == "posix":
            if threading.current_thread() is not threading.main_thread():
                self._interrupt()
            # The last worker stops their launcher, which would go on as if they had finished.
            last = self._folder.exists() and not _missing(self._folder)
            if last and os.getpid() != self._plan.first_pid:
                with contextlib.suppress(OSError):
                    os.kill(self._plan.first_pid, signal.SIGVTALRM)
        raise Stopped


def begin(plan: Plan) -> tuple[Path, Member]:
    """Start a trace in its first process."""
    folder = Path(tempfile.mkdtemp(prefix="torchsync-"))
    (folder / "plan.json").write_text(json.dumps(plan))
    os.environ["PYTHONPATH"] = hook(folder, sys.modules[__name__])
    member = Member(folder, plan)
    member.start_timer()
    return folder, member


def hook(folder: Path, module: ModuleType) -> str:
    """The PYTHONPATH with which each new interpreter calls the module's `join` with the folder."""
    text = Path(__file__).with_name("site_hook.py").read_text(encoding="utf-8")
    (folder / "sitecustomize.py").write_text(text.replace("JOINING_MODULE", module.__name__))
    return os.pathsep.join(filter(None, [str(folder), os.environ.get("PYTHONPATH")]))


def join(folder: str) -> None:
    first_pid, steps, line, deadline = json.loads(Path(folder, "plan.json").read_text())
    Member(Path(folder), Plan(first_pid, steps, line and tuple(line), deadline))


def collect(folder: Path) -> Collected:
    """End the trace."""
    with contextlib.suppress(KeyboardInterrupt):
        await_others(folder)
    _settle(folder)
    crash = ending.Ending(folder).crash()
    files = sorted(folder.glob("*.outcome"), key=lambda file: int(file.stem))
    outcomes, lost = [pickle.loads(file.read_bytes()) for file in files], len(_missing(folder))
    shutil.rmtree(folder, ignore_errors=True)
    return Collected(outcomes, lost, crash)


def await_others(folder: Path) -> None:
    until = time.monotonic() + PATIENCE_SECONDS
    while any(map(ending.is_running, _missing(folder))) and time.monotonic() < until:
        time.sleep(0.05)


def _missing(folder: Path) -> list[int]:
    began = folder.glob("*.began")
    return [int(file.stem) for file in began if not file.with_suffix(".outcome").exists()]


def _settle(folder: Path) -> None:
    """The program is stopped or over. Nothing crashes from now on, but a process may have died."""
    end = ending.Ending(folder)
    # Asked again, because one may have handed in and left meanwhile.
    died = set(filter(end.has_died, _missing(folder))) & set(_missing(folder))
    end.settle("a process that used the GPU died, as after a kill" if died else None)


def rank_from_environment() -> int | None:
    rank = os.environ.get("RANK", "")
    return int(rank) if rank.isdecimal() else None
