"""Runs of a program that start up side by side, and then take their steps one at a time."""

import atexit
import contextlib
import json
import multiprocessing
import os
import random
import runpy
import statistics
import sys
import time
import traceback
import types
from pathlib import Path

import numpy
import torch
from payoff.pairing import Pairing
from torch.utils.data.dataloader import _BaseDataLoaderIter

from flake8_torchsync.runtime import command

# By this step, a program has loaded its kernels.
READY = 3
PATIENCE_SECONDS = 120
# These keep a paired run within the first epoch.
FIRST_PAIRED, STRETCH, STEPS_FOR_A_PAIR = 10, 12, 15


class Run:
    """`kind` is one of `untraced`, `traced` and `paired`, below."""

    def __init__(self, kind, program, root, name):
        self.result = root.parent / f"{name}.json"
        self._pipe, theirs = multiprocessing.Pipe()
        self._pid = os.fork()
        if not self._pid:
            _child(kind, program, root, self.result, theirs)
        theirs.close()

    def await_ready(self):
        self._hear("ready")

    def take_steps(self):
        self._pipe.send("go")
        self._hear("done")
        time.sleep(0.3)  # its loader's workers are ending

    def finish(self):
        """Writing a report would disturb the runs that follow, so it waits for this."""
        self._pipe.send("finish")

    def read(self):
        os.waitpid(self._pid, 0)
        return json.loads(self.result.read_text())

    def _hear(self, word):
        if not self._pipe.poll(PATIENCE_SECONDS) or self._pipe.recv() != word:
            log = self.result.with_suffix(".log").read_text()
            raise RuntimeError(f"{self.result} failed:\n{log[-3000:]}")


def _child(kind, program, root, result, pipe):
    try:
        atexit._clear()
        log = os.open(result.with_suffix(".log"), os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
        os.dup2(log, 1)
        os.dup2(log, 2)
        os.chdir(root / program.folder)
        kind(program, result, pipe)
        for worker in multiprocessing.active_children():
            worker.terminate()
        pipe.send("done")
        pipe.recv()
        atexit._run_exitfuncs()
    except BaseException:
        traceback.print_exc()
        pipe.send("failed")
    finally:
        for worker in multiprocessing.active_children():
            worker.kill()
        os._exit(0)


def _on_each_step(pipe, action=None):
    """A step is counted where the program first calls `backward()`."""
    original, calls = torch.Tensor.backward, {}

    def backward(*args, **kwargs):
        line = sys._getframe(1).f_lineno
        calls[line] = calls.get(line, 0) + 1
        if line == next(iter(calls)):
            if calls[line] == READY:
                torch.cuda.current_stream().query()
                pipe.send("ready")
                pipe.recv()
            if action:
                action(calls[line], args[0])
        return original(*args, **kwargs)

    # The tracer is to take it for a part of torch.
    scope = {**globals(), "__name__": "torch._tensor"}
    torch.Tensor.backward = types.FunctionType(
        backward.__code__, scope, closure=backward.__closure__
    )


def _run(program):
    sys.argv, sys.path[0] = program.command, str(Path(program.command[0]).resolve().parent)
    with contextlib.suppress(SystemExit):
        runpy.run_path(program.command[0], run_name="__main__")


def untraced(program, result, pipe):
    """Gives the mean `step`, the time in the `loader`, and the first `losses`."""
    steps, losses = program.steps, []
    for seed in (random.seed, numpy.random.seed, torch.manual_seed):
        seed(0)
    fetch, loading, marks = _BaseDataLoaderIter.__next__, [0.0], []

    def timed_fetch(batches):
        start = time.perf_counter()
        batch = fetch(batches)
        loading[0] += time.perf_counter() - start
        return batch

    def on_step(number, loss):
        if number < steps // 3:
            losses.append(loss.detach().clone())
        if number in (steps // 3, steps):
            marks.append((torch.cuda.Event(enable_timing=True), loading[0]))
            marks[-1][0].record()
        if number == steps:
            raise SystemExit

    _BaseDataLoaderIter.__next__ = timed_fetch
    _on_each_step(pipe, on_step)
    _run(program)
    (start, before), (end, after) = marks
    end.synchronize()
    count = steps - steps // 3
    step, loader = start.elapsed_time(end) / 1000 / count, (after - before) / count
    figures = {"step": step, "loader": loader, "losses": list(map(float, losses))}
    result.write_text(json.dumps(figures))


def traced(program, result, pipe):
    """Gives the report."""
    _on_each_step(pipe)
    ends = {"save": ".json", "output": ".txt", "html": ".html"}
    files = [f"--{option}={result.with_suffix(end)}" for option, end in ends.items()]
    if command.trace(command.parse([f"--steps={program.steps}", *files, *program.command])):
        raise RuntimeError("the program failed")


def paired(program, result, pipe):
    """Gives the untraced `step`, the `excess` of the reported one over it, and its `error`."""
    pairing = Pairing(STRETCH)

    def on_step(number, _):
        if number > FIRST_PAIRED:
            pairing.step()
        if len(pairing.reported) == program.steps // STEPS_FOR_A_PAIR:
            raise SystemExit

    _on_each_step(pipe, on_step)
    _run(program)
    excess, error = pairing.excess(pairing.reported)
    result.write_text(
        json.dumps({"step": statistics.fmean(pairing.plain), "excess": excess, "error": error})
    )
