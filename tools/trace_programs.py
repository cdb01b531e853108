"""Hold the reports of `torchsync trace` on public programs against untraced runs.

Usage: python tools/trace_programs.py lay-out FOLDER CLONES
       python tools/trace_programs.py measure FOLDER [--keep FOLDER] [NAME ...]

CLONES has a clone of each repository under its name. Measuring needs a GPU, but no network, and
torchvision, pandas, SciPy, scikit-image, OpenCV, Matplotlib, pycocotools and ConfigArgParse.
"""

import argparse
import importlib
import shutil
import statistics
import tempfile
from pathlib import Path

from public_programs import catalogue
from public_programs.next_steps import NEXT_STEPS

# Imported once here, and not by each run.
SLOW_IMPORTS = "torch._dynamo torchvision pandas scipy.optimize matplotlib.pyplot skimage.io"
HEADER = """
| Program | Untraced | Error: separate runs | Error: paired | Idle | Explained | Loader: direct, traced | First entry | Gain: predicted, real |
|---|---|---|---|---|---|---|---|---|"""  # noqa: E501


def lay_out(folder, clones):
    for program in catalogue.PROGRAMS:
        clone = clones / program.repository.rpartition("/")[2]
        git_dir = clone / ".git" if (clone / ".git").exists() else clone
        catalogue.lay_out(program, git_dir, folder / program.name)


def measure(program, folder, scratch, rounds, before_steps):
    """Returns a function that gives its row, once the reports are written."""
    from public_programs.runs import Run, paired, traced, untraced

    def copy(name, edits):
        root = shutil.copytree(folder / program.name, scratch / program.name / name)
        catalogue.apply_edits(root, edits)
        program.make_data(root)
        return root

    next_step, root = NEXT_STEPS.get(program.name), copy("published", {})
    kinds = {"traced": (traced, root), "untraced": (untraced, root)}
    if next_step:
        kinds["cured"] = untraced, copy("cured", next_step.edits)
    runs = [
        (name, Run(kind, program, where, f"{name}{number}"))
        for number in range(rounds)
        for name, (kind, where) in list(kinds.items())[
            :: -1 if number % 2 else 1
        ]  # so that drift cancels
    ]
    runs.append(("paired", Run(paired, program, root, "paired")))
    for _, run in runs:
        run.await_ready()
    before_steps()
    for stage in (Run.take_steps, Run.finish):
        for _, run in runs:
            stage(run)
    return lambda: row(program, next_step, [(name, run.read()) for name, run in runs])


def row(program, next_step, results):
    def mean(kind, figure):
        return statistics.fmean(figure(result) for each, result in results if each == kind)

    def idle(report):
        return report["steps"]["mean"] - report["account"]["gpu"]

    untraced = mean("untraced", lambda run: run["step"])
    traced = mean("traced", lambda report: report["steps"]["mean"])
    unexplained = mean("traced", lambda report: report["account"]["unexplained"] / idle(report))
    direct = mean("untraced", lambda run: run["loader"]) / untraced
    loader = mean("traced", lambda report: report["steps"]["loader_seconds"]) / traced
    cells = [
        program.name + " (held out)" * program.held_out,
        f"{untraced * 1000:.1f} ms",
        f"{traced / untraced - 1:+.1%}",
        "{excess:+.1%} ± {error:.1%}".format(**dict(results)["paired"]),
        f"{mean('traced', idle) / traced:.0%}",
        f"{1 - unexplained:.0%}",
        f"{direct:.0%}, {loader:.0%}",
    ]
    if next_step:
        share = mean("traced", lambda report: first_is(next_step, report))
        predicted = mean("traced", lambda report: saving(next_step, report)) / traced
        real = 1 - mean("cured", lambda run: run["step"]) / untraced
        doubt = "" if share == 1 else f" (first in {share:.0%} of the traces)"
        cells += [next_step.title + doubt, f"{predicted:.0%}, {real:.0%}"]
    return f"| {' | '.join(cells)} |"


def saving(next_step, report):
    """Where two entries are nearly tied, the cure's may come second."""
    if first_is(next_step, report):
        return report["prediction"]["groups"][0]
    entries = (
        each for each in (*report["costs"], *report["syncs"]) if next_step.says[0] in str(each)
    )
    return next((each["saves_alone"] or 0.0 for each in entries), 0.0)


def first_is(next_step, report):
    first = [each for each in (*report["costs"], *report["syncs"]) if each["group"] == 0]
    return all(words in str(first) for words in next_step.says)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    commands = parser.add_subparsers(dest="command", required=True)
    laying, measuring = commands.add_parser("lay-out"), commands.add_parser("measure")
    for command in (laying, measuring):
        command.add_argument("folder", type=Path)
    laying.add_argument("clones", type=Path)
    measuring.add_argument("names", nargs="*", help="default: all")
    measuring.add_argument("--rounds", type=int, default=2)
    measuring.add_argument("--keep", type=Path, help="a new folder for the reports")
    options = parser.parse_args()
    if options.command == "lay-out":
        return lay_out(options.folder, options.clones)
    programs = {program.name: program for program in catalogue.PROGRAMS}
    if unknown := set(options.names) - programs.keys():
        parser.error(f"no such program: {', '.join(unknown)}")
    for name in SLOW_IMPORTS.split():
        importlib.import_module(name)
    pending = []

    def print_rows():
        while pending:
            print(pending.pop()(), flush=True)

    print(HEADER)
    with tempfile.TemporaryDirectory() as temporary:
        scratch = (options.keep or Path(temporary)).resolve()
        for name in options.names or programs:
            try:
                pending.append(
                    measure(programs[name], options.folder, scratch, options.rounds, print_rows)
                )
            except RuntimeError as error:
                print(error, flush=True)
        print_rows()
    torch = importlib.import_module("torch")
    print(f"\n{torch.cuda.get_device_name()}, torch {torch.__version__}")


if __name__ == "__main__":
    main()
