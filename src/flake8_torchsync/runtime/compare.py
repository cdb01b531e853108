"""`torchsync compare`: what changed between two reports of `torchsync trace`."""

import argparse
import contextlib
import dataclasses
import json
import math
import string
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from flake8_torchsync.config import ConfigError
from flake8_torchsync.outputs import beside
from flake8_torchsync.runtime.delivery import CRASHED
from flake8_torchsync.runtime.reporting import report, speed
from flake8_torchsync.runtime.reporting.comparison import (
    Length,
    ReportComparison,
    compare,
    count_of,
)
from flake8_torchsync.runtime.reporting.report import ReportedWait, TraceReport
from flake8_torchsync.runtime.reporting.speed import Change
from flake8_torchsync.runtime.wording import describe, duration, frequency, times
from flake8_torchsync.terminal import counted, printable, tell

_MEASURES = {
    "steps": "steps",
    "cuda_seconds": "the time since CUDA started",
    "seconds": "the time with start-up",
}


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="torchsync compare",
        description="Show the change in throughput between two JSON reports of `torchsync trace`, "
        "and the waits that went and came. It needs neither torch nor a GPU.",
        epilog="The exit status is 1 if a wait that is not harmless is new or more frequent, or "
        "with --max-slowdown if the step is too slow. It is 2 after an error or for a run that "
        "crashed, and otherwise 0.",
        allow_abbrev=False,
    )
    parser.add_argument("old", type=Path, metavar="OLD.json")
    parser.add_argument("new", type=Path, metavar="NEW.json")
    parser.add_argument("--format", choices=("text", "json"), default="text", help="default: text")
    parser.add_argument(
        "--max-slowdown",
        type=_percent,
        metavar="PERCENT",
        help="fail only if a step takes more than this much longer, beyond the noise",
    )
    return parser


def _percent(text: str) -> float:
    with contextlib.suppress(ValueError):
        if 0 <= (number := float(text.removesuffix("%"))) < math.inf:
            return number
    raise argparse.ArgumentTypeError(f"must be a percentage such as 5 or 2.5, not {text!r}")


class _Verdict(NamedTuple):
    speed: Change | None
    harmless: list[ReportedWait]
    max_slowdown: float | None
    fails: bool


def run(argv: list[str]) -> int:
    options = make_parser().parse_args(argv)
    old, new = _load(options.old), _load(options.new)
    crashed = beside(options.new, CRASHED)
    if crashed.is_file() and crashed.stat().st_mtime > options.new.stat().st_mtime:
        tell(f"warning: {options.new} is not of the latest run, which crashed; see {crashed}")
    changes = compare(old, new)
    verdict = _judge(changes, speed.change(old, new), options.max_slowdown)
    render = _as_json if options.format == "json" else _as_text
    sys.stdout.write(render(old, new, changes, verdict))
    return int(verdict.fails)


def _judge(changes: ReportComparison, change: Change | None, limit: float | None) -> _Verdict:
    worse = [*changes.new, *(entry for _, entry in changes.more_often)]
    harmless = [entry for entry in worse if speed.is_harmless(entry, change)]
    if limit is None:
        return _Verdict(change, harmless, limit, len(harmless) < len(worse))
    if change is None:
        raise ConfigError(
            "--max-slowdown needs timed steps in both reports; trace with enough --steps, and name "
            "them with --step FILE:LINE if none are found"
        )
    return _Verdict(change, harmless, limit, change.slowdown * 100 > limit and not change.is_noise)


def _load(path: Path) -> TraceReport:
    loaded = report.load(path)
    if loaded.crash:
        cause = f"{path} is of a run that crashed ({loaded.crash})"
        raise ConfigError(f"{cause}; mend the program, and trace it again")
    if not loaded.watched:
        raise ConfigError(f"{path} is of a run in which no GPU work was watched")
    return loaded


def _as_text(
    old: TraceReport, new: TraceReport, changes: ReportComparison, verdict: _Verdict
) -> str:
    tally = f"{counted(len(changes.gone), 'wait')} went, {len(changes.new)} came"
    tally += f", {len(changes.more_often)} grew" if changes.more_often else ""
    tally += f", {len(changes.less_often)} became rarer" if changes.less_often else ""
    if changes.with_length:
        tally += f", {len(changes.with_length)} changed with the run's length"
    head = f"torchsync compare: {tally}, {len(changes.kept)} stayed"
    pace = [*_pace(old, new, verdict.speed), *_gate(verdict)]
    blocks = ["\n".join([head, *pace, *_basis(changes.length)])]

    def titled(title: str, entry: ReportedWait) -> str:
        return f"{title}, and harmless" if entry in verdict.harmless else title

    for title, entries in (("New", changes.new), ("Gone", changes.gone)):
        blocks += (f"{titled(title, each)}: {describe(each, _how_often(each))}" for each in entries)
    for title, pairs in (
        ("More often", changes.more_often),
        ("Less often", changes.less_often),
        ("With the run's length", changes.with_length),
    ):
        blocks += (f"{titled(title, b)}: {describe(b, _change(a, b))}" for a, b in pairs)
    blocks += (printable(f"Of the new run: {note}") for note in new.notes)
    return "\n\n".join(blocks) + "\n"


def _how_often(entry: ReportedWait) -> str:
    return frequency(entry.per_step) if entry.per_step else times(entry.count)


def _change(old: ReportedWait, new: ReportedWait) -> str:
    if old.per_step is None or new.per_step is None:
        return f"{times(count_of(new))}, was {times(count_of(old))}"
    return f"{frequency(new.per_step)}, was {frequency(old.per_step)}"


def _basis(length: Length | None) -> Iterator[str]:
    if length:
        yield "Where a run lacks counted steps, waits are judged by their counts in the whole run."
        ratio = f"{length.ratio:,.2f} times as long, by {_MEASURES[length.by]}"
        yield f"That allows for a new run {ratio}."
        yield "For a firmer verdict, trace both with --step FILE:LINE and the same --steps."


def _gate(verdict: _Verdict) -> Iterator[str]:
    if verdict.max_slowdown is not None and verdict.speed:
        limit = f"the slowdown of {verdict.max_slowdown:g}% that is allowed"
        if verdict.speed.slowdown * 100 <= verdict.max_slowdown:
            yield f"That is within {limit}."
        elif verdict.fails:
            yield f"That exceeds {limit}."
        else:
            yield f"The noise is wider than {limit}, so this passes. Trace more steps."


def _pace(old: TraceReport, new: TraceReport, change: Change | None) -> Iterator[str]:
    before, after = old.steps, new.steps
    if not (before and after and change):
        seconds = f"{duration(old.seconds)} and {duration(new.seconds)}"
        yield f"Steps were not timed in both runs. With start-up, the runs took {seconds}."
        return
    then, now = duration(change.old_seconds), duration(change.new_seconds)
    direction = "more" if change.slowdown > 0 else "less"
    yield f"A step took {then}, and now takes {now} ({abs(change.slowdown):.0%} {direction})."
    interval = f"95% interval: {change.low:+.1%} to {change.high:+.1%}"
    noise = ", which is within the noise" if change.is_noise else ""
    yield f"Throughput changed by {change.gain:+.1%} ({interval}){noise}."
    if not change.by_mean:
        yield "These are medians, which miss a loader's stalls. Trace the older run again."
    if old.prediction and any(entry.group is not None for entry in old.syncs):
        yield f"Without any waits, {duration(old.prediction.seconds)} was predicted."
    if before.name.rstrip(string.digits) != after.name.rstrip(string.digits):  # a line may move
        yield printable(f"The steps may differ: they were {before.name}, and are {after.name}.")


def _as_json(
    old: TraceReport, new: TraceReport, changes: ReportComparison, verdict: _Verdict
) -> str:
    change = verdict.speed
    content = {
        "version": 1,
        "old_step_seconds": change.old_seconds if change else old.steps and old.steps.seconds,
        "new_step_seconds": change.new_seconds if change else new.steps and new.steps.seconds,
        "throughput": change
        and {
            "change": change.gain,
            "interval": [change.low, change.high],
            "within_noise": change.is_noise,
            "by": "mean" if change.by_mean else "median",
        },
        "failed": verdict.fails,
        "harmless": verdict.harmless,
        "gone": changes.gone,
        "new": changes.new,
        "more_often": [entry for _, entry in changes.more_often],
        "less_often": [entry for _, entry in changes.less_often],
        "kept": [entry for _, entry in changes.kept + changes.with_length],
        "with_length": [entry for _, entry in changes.with_length],
        "length": changes.length and changes.length._asdict(),
    }
    return json.dumps(content, indent=2, default=dataclasses.asdict) + "\n"
