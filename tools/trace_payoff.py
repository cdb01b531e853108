"""Compare the gain that `torchsync trace` predicts with the gain from really removing the waits.

Usage: python tools/trace_payoff.py [--keep FOLDER] [GROUP ...]

Needs a GPU with 60 GB, torchvision, Lightning and transformers. Everything starts up at once, and
is then measured alone.
"""

import argparse
import multiprocessing
import statistics
import sys
import tempfile
from pathlib import Path

import torch
from payoff import loops, programs

from flake8_torchsync.runtime.replay import pace
from flake8_torchsync.runtime.replay.calibration import calibrated
from flake8_torchsync.runtime.replay.play import Lanes, play
from flake8_torchsync.runtime.tracing import steps
from flake8_torchsync.runtime.tracing.tracer import Tracer

GROUPS = {"basic": loops.TUNED, "partial": loops.PARTIAL, "held-out": loops.HELD_OUT}
ROUNDS = 5
SECONDS_PER_RUN = 0.04
LEAST_STEPS = 3


def seconds_per_step(step, waits, count):
    """By the GPU's clock, after two steps that fill its queue."""
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    for number in range(-2, count):
        if number == 0:
            start.record()
        step(waits)
    end.record()
    end.synchronize()
    return start.elapsed_time(end) / 1000 / count


def repeat(step, waits, count):
    for _ in range(count):
        step(waits)


def traced(step, waits):
    tracer = Tracer(line=(str(Path(__file__).resolve()), repeat.__code__.co_firstlineno + 2))
    repeat(step, waits, steps.WARM_UP + steps.TIMED + steps.PROFILED)
    return tracer.finish()


def predictions(outcome, removals):
    """For each set of waits, its predicted gain and the share of the time blocked in it."""
    profile = calibrated(outcome.profile, pace.measure(outcome).ordinary)
    lanes = Lanes.empty()
    now = play(profile, (), lanes)
    for names in removals:
        tags = [sync.source.rpartition("# ")[2] for sync in outcome.syncs]
        sites = {tags.index(name) for name in names}
        waits = [each for each in lanes.spans if each.site in sites]
        blocked = sum(each.end - each.start for each in waits if each.start >= lanes.steps[0][0])
        yield 1 - play(profile, sites) / now, blocked / len(profile) / now


def measure(loop, pipe):
    step, waits = loop.build(), frozenset(loop.waits.split())
    removals = [*(frozenset(each.split()) for each in loop.removals), waits]
    for kept in (waits, ()):
        seconds_per_step(step, kept, 1)
    torch.cuda.empty_cache()
    pipe.send(None)
    pipe.recv()
    count = max(LEAST_STEPS, round(SECONDS_PER_RUN / seconds_per_step(step, waits, 1)))
    rounds = [
        [seconds_per_step(step, waits - removed, count) for removed in (set(), *removals)]
        for _ in range(ROUNDS)
    ]
    seconds = statistics.median(times[0] for times in rounds)
    rows = []
    for index, estimates in enumerate(predictions(traced(step, waits), removals)):
        real = statistics.median(1 - times[index + 1] / times[0] for times in rounds)
        which = " and ".join(sorted(removals[index]))
        title = f"{loop.title}: {which} only" if removals[index] != waits else loop.title
        rows.append((title, seconds, real, *estimates))
    pipe.send(rows)


def start(loop):
    """A process for each loop, because a profiler leaves its process a little slower."""
    ours, theirs = multiprocessing.Pipe()
    process = multiprocessing.get_context("fork").Process(
        target=measure, args=(loop, theirs), daemon=True
    )
    process.start()
    theirs.close()
    return process, ours


def rows_of_loop(process, pipe):
    pipe.send(None)
    rows = pipe.recv()
    process.join()
    return rows


def show(group, rows):
    print(f"\n| {group} | Step | Real gain | Predicted | Blocked |\n|---|---|---|---|---|")
    for title, seconds, *shares in rows:
        cells = " | ".join(f"{share * 100:.1f}%" for share in shares)
        print(f"| {title} | {seconds * 1000:.1f} ms | {cells} |")
    errors, naive = ([abs(row[column] - row[2]) * 100 for row in rows] for column in (3, 4))
    print(
        f"\nMean error {statistics.mean(errors):.1f} points, against {statistics.mean(naive):.1f} "
        f"for the time blocked. Within 5 points: {sum(each <= 5 for each in errors)} of "
        f"{len(errors)}.",
        flush=True,
    )


def main():
    names = [*GROUPS, "programs"]
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("groups", nargs="*", help=f"of {', '.join(names)}; default: all")
    parser.add_argument("--keep", type=Path, help="a new folder for the programs' reports")
    options = parser.parse_args()
    groups = options.groups or names
    if unknown := set(groups) - set(names):
        parser.error(f"no such group: {', '.join(unknown)}")
    if not torch.cuda.device_count():  # unlike `is_available`, this allows a fork afterwards
        sys.exit("This benchmark needs a CUDA GPU.")
    with tempfile.TemporaryDirectory() as scratch:
        folder = (options.keep or Path(scratch)).resolve()
        workers = {name: list(map(start, GROUPS[name])) for name in groups if name in GROUPS}
        runs = [
            (program, *(programs.Run(program, folder, cured) for cured in (False, True)))
            for program in (programs.PROGRAMS if "programs" in groups else ())
        ]
        for _, pipe in (worker for group in workers.values() for worker in group):
            pipe.recv()
        for _, old, new in runs:
            old.await_ready()
            new.await_ready()
        for name, group in workers.items():
            show(name, [row for worker in group for row in rows_of_loop(*worker)])
        if runs:
            show("programs", [(run[0].title, *programs.measure(*run)) for run in runs])
    print(f"\n{torch.cuda.get_device_name()}, torch {torch.__version__}")


if __name__ == "__main__":
    main()
