"""`torchsync trace`: run a program, then say where the time of its steps goes."""

import argparse
import atexit
import contextlib
import os
import shutil
import subprocess
import sys
import threading
import time
import warnings
from pathlib import Path
from types import CodeType

from flake8_torchsync import config
from flake8_torchsync.config import Settings
from flake8_torchsync.runtime import delivery
from flake8_torchsync.runtime.tracing import processes, program, steps
from flake8_torchsync.runtime.watching import watcher
from flake8_torchsync.terminal import printable

_ASK_OBSTACLE = f"from {watcher.__name__} import obstacle; print('\\n', obstacle() or '')"


def run(argv: list[str]) -> int:
    options = parse(argv)
    if cause := obstacle():
        return _refuse(f"tracing needs torch and a CUDA GPU, but {cause}")
    return trace(options)


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="torchsync trace",
        usage="torchsync trace [options] (SCRIPT | LAUNCHER | -m MODULE) [ARGUMENT ...]",
        description="Run a program unchanged, then list the lines that left the GPU idle, and "
        "what curing each would save. The report goes to standard error unless --output is given.",
        epilog="The exit status is the program's own, or 2 if it could not be started. Child "
        "processes are followed, so a launcher can be traced: torchsync trace torchrun ... SCRIPT",
        allow_abbrev=False,
    )
    add_program_options(parser)
    parser.add_argument(
        "--seconds", type=positive, metavar="N", help="stop the program after N seconds"
    )
    parser.add_argument(
        "--steps",
        type=count,
        metavar="N",
        help=f"stop the program after N steps; a prediction needs {steps.ENOUGH} or more",
    )
    parser.add_argument("--format", choices=("text", "json"), default="text", help="default: text")
    parser.add_argument(
        "--output",
        type=config.absolute,  # the program may change its working directory
        metavar="FILE",
        help="write the report to FILE",
    )
    parser.add_argument(
        "--save",
        type=config.absolute,
        metavar="FILE",
        help="also write the report to FILE as JSON, for `torchsync compare`",
    )
    parser.add_argument(
        "--timeline",
        type=config.absolute,
        metavar="FILE",
        help="write the profiled steps, now and as predicted, as a trace that Perfetto opens",
    )
    parser.add_argument(
        "--html",
        type=config.absolute,
        metavar="FILE",
        help="also write the report to FILE as one page, with a timeline",
    )
    return parser


def add_program_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-m", dest="is_module", action="store_true", help="run a module, as `python -m` does"
    )
    parser.add_argument(
        "--step",
        type=_line,
        metavar="FILE:LINE",
        help="a line that runs once in each step (default: an optimizer's step, or else a call "
        "of the outermost module)",
    )
    parser.add_argument("program", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)


def parse(argv: list[str]) -> argparse.Namespace:
    parser = make_parser()
    options = parser.parse_args(argv)
    options.rank = processes.rank_from_environment()
    try:
        options.outputs = delivery.outputs_of(options, options.rank)
    except config.ConfigError as error:
        parser.error(printable(str(error)))
    find_program(parser, options)
    if options.seconds and os.name != "posix":
        parser.error("--seconds needs POSIX signals; stop the program with Ctrl-C")
    return options


def find_program(parser: argparse.ArgumentParser, options: argparse.Namespace) -> None:
    """Gives a launcher its path."""
    if options.program[:1] == ["--"]:
        del options.program[0]
    if not options.program:
        parser.error("name the script to run, or a module after -m")
    if not options.is_module and not os.path.isfile(options.program[0]):
        launcher = shutil.which(options.program[0])
        if not launcher:
            parser.error(f"there is no script {options.program[0]!r}")
        if not _is_python(launcher):
            parser.error(f"{options.program[0]!r} is not a Python script; name the script itself")
        options.program[0] = launcher


def trace(options: argparse.Namespace) -> int:
    """Run the program. The report follows when the interpreter exits."""
    target, *arguments = options.program
    try:
        settings = config.load(Path("." if options.is_module else target)).settings
        run = _Run(options, settings)
        # Registered first, it runs last: after the program's threads and its own exit handlers.
        atexit.register(run.finish)
        return program.run(target, arguments, is_module=options.is_module, on_error=run.on_error)
    except config.ConfigError as error:
        return _refuse(str(error))
    except program.NotRunnable as error:
        atexit.unregister(run.finish)
        run.collect()
        return _refuse(str(error))


class _Run:
    def __init__(self, options: argparse.Namespace, settings: Settings) -> None:
        self._options, self._settings = options, settings
        # The program may change any of these, or fork.
        self._pid, self._imports = os.getpid(), program.OwnImports()
        self._delivery = delivery.Delivery()
        deadline = options.seconds and time.time() + options.seconds
        plan = processes.Plan(self._pid, options.steps, options.step, deadline)
        self._folder, self._member = processes.begin(plan)
        self._start = time.perf_counter()

    def on_error(self, error: BaseException) -> None:
        self._member.on_error(error)

    def collect(self) -> processes.Collected:
        self._member.hand_in()
        return processes.collect(self._folder)

    def finish(self) -> None:
        if os.getpid() != self._pid:
            return
        seconds, options = time.perf_counter() - self._start, self._options
        collected = self.collect()
        self._imports.restore()
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # the program's filters may turn them into errors
            # Not before now, or what this imports would hide the program's modules of those names.
            from flake8_torchsync.runtime.reporting import results

            for option, content in results.render(collected, seconds, options, self._settings):
                output = options.outputs.get(option)
                self._delivery.send(content, output, crashed=bool(collected.crash))


def obstacle() -> str | None:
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


def positive(text: str) -> float:
    with contextlib.suppress(ValueError):
        if 0 < float(text) < threading.TIMEOUT_MAX:
            return float(text)
    raise argparse.ArgumentTypeError(f"must be a number above 0, not {text!r}")


def count(text: str) -> int:
    if text.isdecimal() and int(text):
        return int(text)
    raise argparse.ArgumentTypeError(f"must be a whole number above 0, not {text!r}")


def _line(text: str) -> tuple[str, int]:
    file, _, number = text.rpartition(":")
    if not file or not number.isdecimal():
        raise argparse.ArgumentTypeError(f"must be FILE:LINE, not {text!r}")
    try:
        codes = [compile(Path(file).read_bytes(), file, "exec", dont_inherit=True)]
    except (OSError, SyntaxError, ValueError) as error:
        raise argparse.ArgumentTypeError(f"cannot read {file!r}: {error}") from None
    for code in codes:
        if any(line and line == int(number) for _, _, line in code.co_lines()):
            return os.path.realpath(file), int(number)
        codes.extend(each for each in code.co_consts if isinstance(each, CodeType))
    raise argparse.ArgumentTypeError(f"line {number} of {file!r} has no code that runs")


def _is_python(command: str) -> bool:
    with open(command, "rb") as file:
        start = file.read(512)
    return start.startswith(b"#!") and b"python" in b"".join(start.splitlines()[:2])


def _refuse(cause: str) -> int:
    print(printable(f"torchsync trace: {cause}."), file=sys.stderr)
    return 2
