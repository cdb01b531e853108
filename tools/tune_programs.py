"""Run `torchsync tune` on public programs, and check each patch by separate untraced runs.

Usage: python tools/tune_programs.py FOLDER [--rounds N] [--keep FOLDER] [NAME ...] [-- OPTION ...]

`trace_programs.py lay-out` fills FOLDER, and says what the programs need. The options go to `tune`.
"""

import argparse
import importlib
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from public_programs import catalogue
from trace_programs import SLOW_IMPORTS

COMPARED = 15  # of the first losses
HEADER = """
| Program | Step | Kept | Saved: stated, checked | Losses differ: original, patched | Time |
|---|---|---|---|---|---|"""


def tune(program, root, options):
    """Applies the patch. Returns what `tune` said."""
    command = [sys.executable, "-m", "flake8_torchsync", "tune", "--apply", *options]
    (root / "pyproject.toml").touch()
    said, patch = root.with_name("tune.txt"), root.with_name("tune.patch")
    # Straight into files, so that a run that is cut off leaves its progress.
    with said.open("wb") as errors, patch.open("wb") as output:
        done = subprocess.run(
            [*command, *program.command], cwd=root / program.folder, stdout=output, stderr=errors
        )
    if done.returncode:
        raise RuntimeError(f"{program.name}: {said.read_text()[-2000:]}")
    return said.read_text()


def check(program, roots, rounds):
    """For each root, the results of its runs."""
    from public_programs.runs import Run, untraced

    turns = [root for number in range(rounds) for root in roots[:: -1 if number % 2 else 1]]
    runs = [(root, Run(untraced, program, root, f"run{n}")) for n, root in enumerate(turns)]
    for stage in (Run.await_ready, Run.take_steps, Run.finish):
        for _, run in runs:
            stage(run)
    return [[run.read() for each, run in runs if each == root] for root in roots]


def apart(first, second):
    pairs = list(zip(first["losses"], second["losses"], strict=True))[:COMPARED]
    return sum(abs(a - b) for a, b in pairs) / sum(abs(a) for a, _ in pairs)


def row(program, folder, scratch, rounds, options):
    roots = [scratch / program.name / name for name in ("published", "tuned")]
    for root in roots:
        program.make_data(shutil.copytree(folder / program.name, root))
    began = time.monotonic()
    said = tune(program, roots[1], options)
    seconds = time.monotonic() - began
    stated = re.search(r"which saves (\d+%)", said)
    kept = re.findall(r"^(.+?)  .*  kept: ", said, re.MULTILINE) if stated else ["Nothing"]
    cells = ["", "; ".join(kept), "", ""]
    if stated:
        old, new = check(program, roots, rounds)
        before, after = (statistics.fmean(run["step"] for run in runs) for runs in (old, new))
        cells[0], cells[2] = f"{before * 1000:.1f} ms", f"{stated[1]}, {1 - after / before:.0%}"
        cells[3] = f"{apart(*old[:2]):.2%}, {apart(old[0], new[0]):.2%}"
    return f"| {' | '.join([program.name, *cells, f'{seconds:.0f} s'])} |"


def main():
    words = sys.argv[1:]
    split = words.index("--") if "--" in words else len(words)
    programs = {program.name: program for program in catalogue.PROGRAMS}
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", help="default: all")
    parser.add_argument("--rounds", type=int, default=3, choices=range(2, 10))
    parser.add_argument("--keep", type=Path, help="a new folder for the runs")
    options = parser.parse_intermixed_args(words[:split])
    if unknown := set(options.names) - programs.keys():
        parser.error(f"no such program: {', '.join(unknown)}")
    for name in SLOW_IMPORTS.split():
        importlib.import_module(name)
    print(HEADER)
    with tempfile.TemporaryDirectory() as temporary:
        scratch = (options.keep or Path(temporary)).resolve()
        for name in options.names or programs:
            try:
                arguments = options.folder, scratch, options.rounds, words[split + 1 :]
                print(row(programs[name], *arguments), flush=True)
            except RuntimeError as error:
                print(error, flush=True)


if __name__ == "__main__":
    main()
