"""`torchsync trace`: run a program, then list the lines that waited for the GPU."""

import argparse
import atexit
import contextlib
import os
import subprocess
import sys
import threading
import time
import warnings
from pathlib import Path

from flake8_torchsync import config
from flake8_torchsync.config import Settings
from flake8_torchsync.runtime import program, report, watcher
from flake8_torchsync.runtime.predictions import Predictor
from flake8_torchsync.runtime.records import Recording

_ASK_OBSTACLE = f"from {watcher.__name__} import obstacle; print('\\n', obstacle() or '')"


def run(argv: list[str]) -> int:
    options = parse(argv)
    if obstacle := _obstacle():
        return _refuse(f"tracing needs torch and a CUDA GPU, but {obstacle}")
    return trace(options)


def parse(argv: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="torchsync trace",
        usage="torchsync trace [options] (SCRIPT | -m MODULE) [ARGUMENT ...]",
        description="Run a program unchanged, then list its lines that made the host wait for "
        "the GPU, worst first. The report goes to standard error unless --output is given.",
        epilog="The exit status is the program's own, or 2 if it could not be started. "
        "With several ranks: torchrun [its options] -m flake8_torchsync trace [options] SCRIPT",
        allow_abbrev=False,
    )
    parser.add_argument(
        "-m", dest="is_module", action="store_true", help="run a module, as `python -m` does"
    )
    parser.add_argument(
        "--seconds", type=_positive, metavar="N", help="stop the program after N seconds"
    )
    parser.add_argument("--format", choices=("text", "json"), default="text", help="default: text")
    parser.add_argument(
        "--output",
        type=config.absolute,  # the program may change its working directory
        metavar="FILE",
        help="write the report to FILE; under torchrun, trace.json becomes trace.rank0.json, ...",
    )
    parser.add_argument("program", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)
    options = parser.parse_args(argv)
    if options.program[:1] == ["--"]:
        del options.program[0]
    if not options.program:
        parser.error("name the script to run, or a module after -m")
    if not options.is_module and not os.path.isfile(options.program[0]):
        parser.error(f"there is no script {options.program[0]!r}")
    if options.seconds and os.name != "posix":
        parser.error("--seconds needs POSIX signals; stop the program with Ctrl-C")
    if options.output and (options.output.is_dir() or not _is_writable(options.output)):
        parser.error(f"--output: cannot write a file at {str(options.output)!r}")
    return options


def trace(options: argparse.Namespace) -> int:
    """Run the program. The report follows when the interpreter exits."""
    target, *arguments = options.program
    try:
        settings = config.load(Path("." if options.is_module else target)).settings
        run = _Run(options, settings)
        # Registered first, it runs last: after the program's threads and its own exit handlers.
        atexit.register(run.finish)
        return program.run(target, arguments, is_module=options.is_module)
    except config.ConfigError as error:
        return _refuse(str(error))
    except program.NotRunnable as error:
        atexit.unregister(run.finish)
        return _refuse(str(error))


class _Run:
    def __init__(self, options: argparse.Namespace, settings: Settings) -> None:
        self._options, self._settings = options, settings
        # The program may change any of these, or fork.
        self._pid, self._path, self._stderr = os.getpid(), list(sys.path), os.dup(2)
        rank = os.environ.get("RANK", "")
        self._rank = int(rank) if rank.isdecimal() else None

        self._recording = Recording()
        self._undo = contextlib.ExitStack()
        # The program imports torch itself, because it may set variables that torch reads then.
        program.AfterImport("torch", self._watch).install()
        if options.seconds:
            self._undo.callback(program.exit_after(options.seconds))
        self._start = time.perf_counter()

    def _watch(self) -> None:
        self._undo.enter_context(watcher.watching(self._recording))

    def finish(self) -> None:
        if os.getpid() != self._pid:
            return
        seconds = time.perf_counter() - self._start
        self._undo.close()
        # The linter's imports must not find the program's modules, nor trip its warning filters.
        sys.path[:] = self._path
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            predict = Predictor(self._settings)
            rows = [(sync, predict(sync)) for sync in self._recording.syncs]
        render = report.as_json if self._options.format == "json" else report.as_text
        self._deliver(render(rows, seconds, self._rank))

    def _deliver(self, text: str) -> None:
        if output := self._options.output:
            if self._rank is not None:
                output = output.with_name(f"{output.stem}.rank{self._rank}{output.suffix}")
            try:
                output.write_text(text, encoding="utf-8")
                return
            except OSError as error:
                # A long run's result should not be lost.
                text = f"torchsync trace: cannot write {str(output)!r}: {error.strerror}\n{text}"
        for stream in (sys.__stdout__, sys.__stderr__):
            if stream is not None:
                with contextlib.suppress(OSError, ValueError):  # the program closed it
                    stream.flush()
        with open(self._stderr, "w", errors="backslashreplace") as stderr:
            stderr.write(text)


def _obstacle() -> str | None:
    if "torch" in sys.modules:
        return watcher.obstacle()
    # Asked in another process. Here it would fix CUDA_VISIBLE_DEVICES before the program can
    # set it, and make CUDA unusable in processes that the program forks.
    answer = subprocess.run(
        [sys.executable, "-c", _ASK_OBSTACLE],
        env={**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
    )
    if answer.returncode:
        cause = answer.stderr.strip().rpartition("\n")[2] or f"exit status {answer.returncode}"
        return f"importing torch failed ({cause})"
    return answer.stdout.splitlines()[-1].strip() or None


def _positive(text: str) -> float:
    with contextlib.suppress(ValueError):
        if 0 < float(text) < threading.TIMEOUT_MAX:
            return float(text)
    raise argparse.ArgumentTypeError(f"must be a number above 0, not {text!r}")


def _is_writable(file: Path) -> bool:
    if file.exists():
        return os.access(file, os.W_OK)
    return file.parent.is_dir() and os.access(file.parent, os.W_OK)


def _refuse(cause: str) -> int:
    print(report.printable(f"torchsync trace: {cause}."), file=sys.stderr)
    return 2
