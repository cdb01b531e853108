"""Runs a program in a copy of its project, and stops it after its steps."""

import contextlib
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec

from flake8_torchsync.runtime.reporting import report
from flake8_torchsync.runtime.tracing import processes
from flake8_torchsync.terminal import counted
from flake8_torchsync.tuning import mirror
from flake8_torchsync.tuning.inside import confining, kin, member
from flake8_torchsync.tuning.records import FEWEST_STEPS, Brief, Line, Measurement

_POLL_SECONDS = 0.05
_LAST_WORDS = 200  # characters
_ERROR = re.compile(r"^[^:]*Error(:|$)|Error: ")
_LAUNCHERS_ERROR = "ChildFailedError"  # which follows the real one
# `trace` without its look for a GPU, which has been had.
_TRACE = (
    "import sys; from flake8_torchsync.runtime import command; "
    "sys.exit(command.trace(command.parse(sys.argv[1:])))"
)
# No trial is to show up among the user's experiments.
_OFFLINE = {"WANDB_MODE": "offline", "COMET_MODE": "offline", "NEPTUNE_MODE": "offline"}


class Invocation(NamedTuple):
    words: Sequence[str]  # the script, launcher or module, and its arguments
    is_module: bool
    project: Path
    line: Line | None  # that marks a step
    is_confined: bool


class Extent(NamedTuple):
    steps: int
    has_more: bool = True
    has_short_epochs: bool = False


class Failed(Exception):
    """The text says how the run went, as in "it crashed"."""


class Overdue(Failed):
    pass


class Crashed(Failed):
    pass


class Trial:
    """One start of the program. Each has a new copy, or it might resume from a checkpoint."""

    def __init__(self, program: Invocation, scratch: Path) -> None:
        self._program, self._scratch = program, scratch
        self._folder = Path(tempfile.mkdtemp(prefix="trial-", dir=scratch))
        self._tree = self._folder / "tree"
        self._process: subprocess.Popen[bytes] | None = None
        self._stretches = 0

    def trace(self, steps: int, seconds: float) -> report.TraceReport:
        """It ends after so many steps or seconds."""
        saved = self._folder / "report.json"
        options = [f"--steps={steps}", f"--seconds={seconds}", f"--save={saved}"]
        options += [f"--output={self._folder / 'report.txt'}"]
        options += [f"--step={line[0]}:{line[1]}"] if (line := self._line()) else []
        self._start(["-c", _TRACE, *options], {}, Extent(0), surveys=False)
        deadline = time.monotonic() + seconds
        self._await(saved, seconds + 2 * processes.PATIENCE_SECONDS)
        traced = report.load(saved)
        if traced.crash:
            # Only an exception's text is in the report.
            raise Failed(traced.crash + self._last_words() * ("exited" in traced.crash))
        seen = traced.steps.seen if traced.steps else 0
        if seen < FEWEST_STEPS:
            made = f"{counted(seen, 'step')} on a GPU, of the {FEWEST_STEPS} that are needed"
            if time.monotonic() < deadline:
                raise Failed(f"it ended after {made}{self._last_words()}")
            hint = self._last_error() or ". Raise --budget, or name a line with --step"
            raise Failed(f"in {seconds:.0f} s it made {made}{hint}")
        return traced

    def start(self, contents: Mapping[Path, bytes], extent: Extent, surveys: bool) -> None:
        """With these files changed."""
        self._start([], contents, extent, surveys)

    def measure(self, seconds: float) -> Measurement:
        """The next stretch of steps, after which the program rests."""
        number, self._stretches = self._stretches, self._stretches + 1
        (self._folder / f"{number}.asked").touch()
        result = self._folder / f"{number}.measured"
        self._await(result, seconds)
        return msgspec.convert(json.loads(result.read_bytes()), Measurement)

    def _line(self) -> Line | None:
        line = self._program.line
        return line and (str(mirror.within(self._tree, Path(line[0]))), line[1])

    def _start(
        self, options: list[str], contents: Mapping[Path, bytes], extent: Extent, surveys: bool
    ) -> None:
        words, is_module, project, _, is_confined = self._program
        mirror.lay_out(project, self._tree, contents)
        writable = [str(self._scratch), *mirror.writable(project)]
        folders = str(self._tree), str(project)
        order = Brief(os.getpid(), writable, *folders, self._line(), surveys, **extent._asdict())
        (self._folder / "order.json").write_text(json.dumps(order), encoding="utf-8")
        here, temporary = mirror.within(self._tree, Path.cwd()), self._scratch / "tmp"
        temporary.mkdir(exist_ok=True)  # for all trials, since torch.compile has its cache there
        environment = {"PYTHONHASHSEED": "0", **os.environ, **_OFFLINE, "PWD": str(here)}
        environment[kin.VARIABLE] = str(self._folder)
        environment.update(TMPDIR=str(temporary), PYTHONPATH=processes.hook(self._folder, member))
        arguments = [*options, *["-m"] * is_module, *map(self._mirrored, words)]
        with open(self._folder / "output", "wb") as output:
            self._process = subprocess.Popen(
                [*confining.launcher(writable) * is_confined, sys.executable, *arguments],
                cwd=here,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )

    def _mirrored(self, word: str) -> str:
        """An absolute path into the project, also after `=`, leads into the copy."""
        project = self._program.project
        head, _, path = word.rpartition("=") if word[:1] != os.sep else ("", "", word)
        is_inside = os.path.isabs(path) and Path(os.path.realpath(path)).is_relative_to(project)
        if not is_inside or Path(path).is_relative_to(sys.prefix):
            return word
        return f"{head}{'=' * bool(head)}{self._tree}{os.path.realpath(path)}"

    def _await(self, result: Path, seconds: float) -> None:
        assert self._process
        deadline = time.monotonic() + seconds
        while self._process.poll() is None and not result.exists():
            if time.monotonic() > deadline:
                raise Overdue(f"it had not finished after {seconds:.0f} s{self._last_error()}")
            time.sleep(_POLL_SECONDS)
        if not result.exists():
            if not (status := self._process.returncode):
                raise Failed(f"it ended before its last step{self._last_words()}")
            how = f" ({signal.strsignal(-status)})" if status < 0 else ""
            raise Crashed(f"it crashed{how}{self._last_words()}")

    def _last_words(self) -> str:
        return self._last_error() or _last_of(self._output())

    def _last_error(self) -> str:
        """One in a thread or a worker can leave the program waiting for ever."""
        errors = filter(_ERROR.search, self._output())
        return _last_of([line for line in errors if _LAUNCHERS_ERROR not in line])

    def _output(self) -> list[str]:
        text = (self._folder / "output").read_text(encoding="utf-8", errors="replace")
        return text.replace(str(self._tree), "").strip().splitlines()

    def end(self) -> None:
        """And wait until all have gone, since they hold the GPU's memory and a launcher's port."""
        if (process := self._process) is None:
            return
        self._process = None
        with contextlib.suppress(OSError):
            os.killpg(process.pid, signal.SIGKILL)
        killed, deadline = {process.pid}, time.monotonic() + processes.PATIENCE_SECONDS
        while time.monotonic() < deadline:
            killed.update(kin.kill_others(str(self._folder)))
            if not any(map(_is_alive, killed)):
                break
            time.sleep(_POLL_SECONDS)
        process.poll()  # `wait` can hang on its lock after Ctrl-C
        shutil.rmtree(self._folder, ignore_errors=True)


def original(file: str) -> Path:
    """The path that the user knows a trial's file by."""
    return Path(os.path.abspath(re.sub(r"^.*/trial-\w+/tree/", "/", file)))


def _last_of(lines: list[str]) -> str:
    if not lines:
        return ""
    why = " (a trial may not change your files)" * ("Permission denied" in lines[-1])
    return f": {lines[-1].strip()[:_LAST_WORDS]}{why}"


def _is_alive(pid: int) -> bool:
    """One that nobody waits for, as in a container without an init, has let go of everything."""
    try:
        return Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[0] != b"Z"
    except OSError:
        return False
