"""`torchsync compare`: what changed between two reports of `torchsync trace`."""

import argparse
import dataclasses
import json
import string
import sys
from collections.abc import Iterator
from pathlib import Path

from flake8_torchsync.config import ConfigError
from flake8_torchsync.runtime.reporting import report
from flake8_torchsync.runtime.reporting.comparison import Comparison, compare
from flake8_torchsync.runtime.reporting.report import Entry, Report
from flake8_torchsync.runtime.wording import describe, duration, frequency, printable, times
from flake8_torchsync.terminal import counted


def run(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="torchsync compare",
        description="Show the waits that went and came between two JSON reports of `torchsync "
        "trace`, and the change in the time of a step. It needs neither torch nor a GPU.",
        epilog="The exit status is 1 if a wait is new or has become more frequent, 2 after an "
        "error, and otherwise 0.",
        allow_abbrev=False,
    )
    parser.add_argument("old", type=Path, metavar="OLD.json")
    parser.add_argument("new", type=Path, metavar="NEW.json")
    parser.add_argument("--format", choices=("text", "json"), default="text", help="default: text")
    options = parser.parse_args(argv)
    old, new = _load(options.old), _load(options.new)
    changes = compare(old, new)
    render = _as_json if options.format == "json" else _as_text
    sys.stdout.write(render(old, new, changes))
    return int(bool(changes.new or changes.more_often))


def _load(path: Path) -> Report:
    loaded = report.load(path)
    if not loaded.watched:
        raise ConfigError(f"{path} is of a run in which no GPU work was watched")
    return loaded


def _as_text(old: Report, new: Report, changes: Comparison) -> str:
    tally = f"{counted(len(changes.gone), 'wait')} went, {len(changes.new)} came"
    tally += f", {len(changes.more_often)} grew" if changes.more_often else ""
    tally += f", {len(changes.less_often)} became rarer" if changes.less_often else ""
    blocks = [
        "\n".join([f"torchsync compare: {tally}, {len(changes.kept)} stayed", *_pace(old, new)])
    ]
    for title, entries in (("New", changes.new), ("Gone", changes.gone)):
        blocks += (f"{title}: {describe(entry, _how_often(entry))}" for entry in entries)
    for title, pairs in (("More often", changes.more_often), ("Less often", changes.less_often)):
        for before, entry in pairs:
            now, then = (frequency(each.per_step or 0) for each in (entry, before))
            blocks.append(f"{title}: {describe(entry, f'{now}, was {then}')}")
    blocks += (printable(f"Of the new run: {note}") for note in new.notes)
    return "\n\n".join(blocks) + "\n"


def _how_often(entry: Entry) -> str:
    return frequency(entry.per_step) if entry.per_step else times(entry.count)


def _pace(old: Report, new: Report) -> Iterator[str]:
    before, after = old.steps, new.steps
    if not (before and before.seconds and after and after.seconds):
        seconds = f"{duration(old.seconds)} and {duration(new.seconds)}"
        yield f"Steps were not timed in both runs. With start-up, the runs took {seconds}."
        return
    saved = 1 - after.seconds / before.seconds
    change = f"{abs(saved):.0%} {'less' if saved >= 0 else 'more'}"
    if before.quartiles and after.quartiles:
        lows, highs = zip(before.quartiles, after.quartiles, strict=True)
        change += ", within the spread of the steps" if max(lows) <= min(highs) else ""
    then, now = duration(before.seconds), duration(after.seconds)
    yield f"A step took {then}, and now takes {now} ({change})."
    if old.prediction and old.prediction.groups:
        yield f"Without any waits, {duration(old.prediction.seconds)} was predicted."
    if before.name.rstrip(string.digits) != after.name.rstrip(string.digits):  # a line may move
        yield printable(f"The steps may differ: they were {before.name}, and are {after.name}.")


def _as_json(old: Report, new: Report, changes: Comparison) -> str:
    content = {
        "version": 1,
        "old_step_seconds": old.steps and old.steps.seconds,
        "new_step_seconds": new.steps and new.steps.seconds,
        "gone": changes.gone,
        "new": changes.new,
        "more_often": [entry for _, entry in changes.more_often],
        "less_often": [entry for _, entry in changes.less_often],
        "kept": [entry for _, entry in changes.kept],
    }
    return json.dumps(content, indent=2, default=dataclasses.asdict) + "\n"
