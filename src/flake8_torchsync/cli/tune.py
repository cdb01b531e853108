"""`torchsync tune`: from a slow program to a patch with a measured gain."""

import argparse
import contextlib
import os
import signal
import sys
import tempfile
import time
from pathlib import Path

from flake8_torchsync.cli import patches, tune_table
from flake8_torchsync.config import ConfigError
from flake8_torchsync.outputs import NotWritten, write_together
from flake8_torchsync.project.roots import Roots
from flake8_torchsync.runtime import command
from flake8_torchsync.terminal import counted, shown, tell
from flake8_torchsync.tuning import records
from flake8_torchsync.tuning.inside.confining import can_confine
from flake8_torchsync.tuning.session import STEP_SECONDS, Session
from flake8_torchsync.tuning.starts import Starts
from flake8_torchsync.tuning.trials import Failed, Invocation

_BUDGET, _INEXACT_BUDGET = 280, 900


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="torchsync tune",
        usage="torchsync tune [options] (SCRIPT | LAUNCHER | -m MODULE) [ARGUMENT ...]",
        description="Run a program many times, each time for a few steps and in a copy of its "
        "project, and keep the edits that make it faster and leave its losses as they are. The "
        "table goes to standard error, and the patch to standard output.",
        epilog="The exit status is 0, also if nothing helped, or 2 if the program could not be "
        "measured.",
        allow_abbrev=False,
    )
    command.add_program_options(parser)
    add = parser.add_argument
    add("--apply", action="store_true", help="write the patch to the project's files")
    add("--inexact", action="store_true", help="also try TF32, autocast and torch.compile")
    add(
        "--unconfined",
        action="store_true",
        help="run where the kernel cannot keep the program's shell commands from your files",
    )
    add(
        "--budget",
        type=command.positive,
        metavar="SECONDS",
        help=f"the time that it may take (default: {_BUDGET}, or {_INEXACT_BUDGET} with --inexact)",
    )
    add(
        "--steps",
        type=command.count,
        metavar="N",
        help=f"of each run (default: those of about {STEP_SECONDS:.0f} s)",
    )
    return parser


def run(argv: list[str]) -> int:
    began, parser = time.monotonic(), make_parser()
    options = parser.parse_args(argv)
    command.find_program(parser, options)
    if options.steps and options.steps < records.FEWEST_STEPS:
        parser.error(f"--steps must be at least {records.FEWEST_STEPS}")
    if sys.platform != "linux":
        raise ConfigError("tuning works only on Linux")
    if obstacle := command.obstacle():
        raise ConfigError(f"tuning needs torch and a CUDA GPU, but {obstacle}")
    if not (options.unconfined or can_confine()):
        raise ConfigError(
            "this kernel has no Landlock, so a shell command or a native library that the program "
            "calls could change your files. If it calls none that would, pass --unconfined"
        )
    options.budget = options.budget or (_INEXACT_BUDGET if options.inexact else _BUDGET)
    program = Invocation(
        options.program,
        options.is_module,
        _project_of(options),
        options.step,
        not options.unconfined,
    )
    tell(
        f"The program will be started many times, for up to {options.budget:.0f} s in all, and "
        "stopped after a few steps each time. It runs in a copy of the project, and the "
        "checkpoints and logs that it writes are thrown away. What it sends to a server is not."
    )
    with contextlib.ExitStack() as undo:
        for number in (signal.SIGHUP, signal.SIGTERM):  # so that the copy is removed
            undo.callback(signal.signal, number, signal.signal(number, signal.default_int_handler))
        scratch = undo.enter_context(tempfile.TemporaryDirectory(prefix="torchsync-"))
        bench = Starts(program, Path(scratch).resolve(), began, options.budget, tell)
        undo.callback(bench.clear)
        session = Session(bench, program.project, options.inexact)
        try:
            outcome = session.search(options.steps)
        except Failed as failure:
            raise ConfigError(f"the program cannot be measured as it is: {failure}") from None
    for line in tune_table.lines(outcome, session.promising):
        tell(line)
    changes = {
        p: (session.sources.content(p), new) for p, new in session.files(outcome.kept).items()
    }
    # `git apply` takes no path that leads upwards.
    base = Path(os.path.commonpath([Path.cwd(), *changes]))
    if base != Path.cwd():
        tell(f"The patch is to be applied in {base}.")
    for path, (before, after) in sorted(changes.items()):
        name = path.relative_to(base).as_posix()
        sys.stdout.buffer.write(patches.patch(name, before, after))
    if options.apply and changes:
        try:
            write_together(changes)
        except NotWritten as error:
            raise ConfigError(
                f"no file was changed, since {shown(error.path)} could not be: {error}"
            ) from None
        tell(f"Changed {counted(len(changes), 'file')}.")
    return 0


def _project_of(options: argparse.Namespace) -> Path:
    """That of the script, which a launcher has among its arguments, or else of this folder."""
    here = Path.cwd()
    named = [] if options.is_module else options.program
    scripts = [
        Path(word).resolve() for word in named if word.endswith(".py") and os.path.isfile(word)
    ]
    folder = scripts[0].parent if scripts else here
    roots = Roots([here]).of(folder)
    project = roots[0].base if roots else folder
    if project == project.parent:
        raise ConfigError(
            "the program must be in a folder of its own, which is copied for each run"
        )
    return project
