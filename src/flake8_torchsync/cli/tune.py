"""`torchsync tune`: from a slow program to a patch with a measured gain."""

import argparse
import contextlib
import os
import signal
import sys
import tempfile
import time
from collections import defaultdict
from functools import cache
from pathlib import Path

from flake8_torchsync.cli import patches, tune_table
from flake8_torchsync.config import ConfigError
from flake8_torchsync.outputs import NotWritten, write_together
from flake8_torchsync.project.roots import Roots
from flake8_torchsync.runtime import command
from flake8_torchsync.runtime.reporting import speed
from flake8_torchsync.runtime.reporting.report import TraceReport
from flake8_torchsync.runtime.wording import duration
from flake8_torchsync.terminal import counted, shown, tell
from flake8_torchsync.tuning import candidates, records
from flake8_torchsync.tuning.editing import Editor
from flake8_torchsync.tuning.search import NO_EDIT, Outcome, Row, Run, Search, Version
from flake8_torchsync.tuning.sources import Sources
from flake8_torchsync.tuning.trials import Failed, Program, Trials

_BUDGET, _INEXACT_BUDGET = 280, 900
_TRACED_STEPS = 60
_MOST_STEPS = 600
_STEP_SECONDS = 6.0  # that the steps of a run take together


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
        "--budget",
        type=command.positive,
        metavar="SECONDS",
        help=f"the time that it may take (default: {_BUDGET}, or {_INEXACT_BUDGET} with --inexact)",
    )
    add(
        "--steps",
        type=command.count,
        metavar="N",
        help=f"of each run (default: those of about {_STEP_SECONDS:.0f} s)",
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
    options.budget = options.budget or (_INEXACT_BUDGET if options.inexact else _BUDGET)
    program = Program(options.program, options.is_module, _project_of(options), options.step)
    tell(
        f"The program will be started many times, for up to {options.budget:.0f} s in all, and "
        "stopped after a few steps each time. It runs in a copy of the project, and the "
        "checkpoints and logs that it writes are thrown away. What it sends to a server is not."
    )
    with contextlib.ExitStack() as undo:
        for number in (signal.SIGHUP, signal.SIGTERM):  # so that the copy is removed
            undo.callback(signal.signal, number, signal.signal(number, signal.default_int_handler))
        scratch = undo.enter_context(tempfile.TemporaryDirectory(prefix="torchsync-"))
        session = _Session(options, program, Path(scratch).resolve(), began)
        try:
            outcome = session.search()
        except Failed as failure:
            raise ConfigError(f"the program cannot be measured as it is: {failure}") from None
    for line in tune_table.lines(outcome, session.promising):
        tell(line)
    changes = {
        p: (session.sources.content(p), new) for p, new in session.files(outcome.kept).items()
    }
    for path, (before, after) in sorted(changes.items()):
        name = Path(os.path.relpath(path)).as_posix()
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


class _Session:
    def __init__(
        self, options: argparse.Namespace, program: Program, scratch: Path, began: float
    ) -> None:
        self._options, self._began = options, began
        self._trials = Trials(program, scratch)
        self.sources = Sources(program.project)
        self.promising: list[str] = []  # with --inexact
        self.files = cache(self._files)
        self._edits: dict[str, candidates.Candidate] = {}
        self._waits = defaultdict[Path, set[int]](set)

    def search(self) -> Outcome:
        self._say("tracing")
        wanted = self._options.steps
        report = self._trials.trace(wanted or _TRACED_STEPS, self._left() / 3)
        self._steps = wanted or self._steps_for(report)
        for wait in report.syncs:
            if wait.per_step:
                self._waits[self._trials.original(wait.file)].add(wait.line)
        self._say("the original")
        left = self._left()
        first, start_up = self._measure_first(report)
        run_seconds = left - self._left()
        survey = first.survey or records.Survey()
        editor = Editor(self.sources.text, self._trials.original, self.sources.debug_lines, survey)
        rows = self._choose(candidates.candidates(candidates.Clues(report, survey, editor)))
        original = Run(first.seconds, first.losses, start_up)
        search = Search(
            self._run, self._left, original, run_seconds, speed.drift(report, first.seconds) / 2
        )
        outcome = search.find([each.idea.option for each in self._edits.values()])
        return outcome._replace(rows=outcome.rows + rows)

    def _steps_for(self, report: TraceReport) -> int:
        steps = report.steps
        if not (steps and steps.mean and steps.seen >= records.FEWEST_STEPS):
            seen = counted(steps.seen if steps else 0, "step")
            raise Failed(
                f"it made {seen} on a GPU in {report.seconds:.0f} s, and {records.FEWEST_STEPS} "
                "are needed. Let it run longer, raise --budget, or name a line with --step"
            )
        if steps.seen < _TRACED_STEPS:
            return steps.seen
        return max(_TRACED_STEPS, min(round(_STEP_SECONDS / steps.mean), _MOST_STEPS))

    def _measure_first(self, report: TraceReport) -> tuple[records.Measurement, float]:
        try:
            return self._trials.measure({}, self._steps, self._left(), surveys=True)
        except Failed:
            if not report.steps or report.steps.seen >= self._steps:
                raise
            self._steps = report.steps.seen  # it has no more, or fails after them
            return self._trials.measure({}, self._steps, self._left(), surveys=True)

    def _choose(self, found: list[candidates.Candidate]) -> list[Row]:
        """Returns the rows of those that cannot be tried."""
        rows = []
        for candidate in found:
            option = candidate.idea.option
            if candidate.idea.is_inexact and not self._options.inexact:
                self.promising += [option.title] * (not option.replaces or not self.promising)
                continue
            self._edits[option.title] = candidate
            if candidate.edits is None or not self.files((option,)):
                del self._edits[option.title]
                rows.append(Row(option.title, None, False, NO_EDIT))
        return rows

    def _files(self, version: Version) -> dict[Path, bytes]:
        edits = [edit for option in version for edit in self._edits[option.title].edits or ()]
        has_plans = any(option.title == candidates.LOOP_PLANS for option in version)
        return self.sources.changed(edits, self._waits if has_plans else {})

    def _run(self, version: Version, seconds: float) -> Run:
        name = (
            "the original"
            if not version
            else version[-1].title + " (with those kept)" * bool(version[1:])
        )
        try:
            measured, start_up = self._trials.measure(self.files(version), self._steps, seconds)
        except Failed as failure:
            self._say(f"{name}: {failure}")
            raise
        self._say(f"{name}: {duration(measured.seconds)} a step")
        return Run(measured.seconds, measured.losses, start_up)

    def _left(self) -> float:
        return float(self._options.budget - (time.monotonic() - self._began))

    def _say(self, text: str) -> None:
        tell(f"[{time.monotonic() - self._began:3.0f} of {self._options.budget:.0f} s] {text}")
