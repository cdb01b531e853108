"""Runs of a program that start up side by side, and then take their steps one at a time."""

import atexit
import json
import multiprocessing
import os
import runpy
import sys
import time
import traceback
import types
from pathlib import Path

import torch
from torch.utils.data.dataloader import _BaseDataLoaderIter

from flake8_torchsync.runtime import command

# By this step, a program has loaded its kernels.
READY = 3
PATIENCE_SECONDS = 120


class Run:
    """Untraced, it gives the mean `step` and the `loader`'s part. Traced, it gives the report."""

    def __init__(self, program, root, name, steps, trace_options=None):
        self.result = root.parent / f"{name}.json"
        self._pipe, theirs = multiprocessing.Pipe()
        self._pid = os.fork()
        if not self._pid:
            _child(program, root, self.result, steps, trace_options, theirs)
        theirs.close()

    def await_ready(self):
        self._hear("ready")

    def take_steps(self):
        self._pipe.send("go")
        self._hear("done")
        time.sleep(0.3)  # its loader's workers are ending

    def read(self):
        os.waitpid(self._pid, 0)
        return json.loads(self.result.read_text())

    def _hear(self, word):
        if not self._pipe.poll(PATIENCE_SECONDS) or self._pipe.recv() != word:
            log = self.result.with_suffix(".log").read_text()
            raise RuntimeError(f"{self.result} failed:\n{log[-3000:]}")


def _child(program, root, result, steps, trace_options, pipe):
    try:
        atexit._clear()
        log = os.open(result.with_suffix(".log"), os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
        os.dup2(log, 1)
        os.dup2(log, 2)
        os.chdir(root / program.folder)
        if trace_options is None:
            _untraced(program, result, steps, pipe)
        else:
            _traced(program, result, steps, trace_options, pipe)
    except BaseException:
        traceback.print_exc()
        pipe.send("failed")
    finally:
        for worker in multiprocessing.active_children():
            worker.kill()
        os._exit(0)


def _on_each_step(action, pipe):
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
            action(calls[line])
        return original(*args, **kwargs)

    # The tracer is to take it for a part of torch.
    scope = {**globals(), "__name__": "torch._tensor"}
    torch.Tensor.backward = types.FunctionType(
        backward.__code__, scope, closure=backward.__closure__
    )


def _untraced(program, result, steps, pipe):
    fetch, loading, marks = _BaseDataLoaderIter.__next__, [0.0], []

    def timed_fetch(batches):
        start = time.perf_counter()
        batch = fetch(batches)
        loading[0] += time.perf_counter() - start
        return batch

    def on_step(number):
        if number in (steps // 3, steps):
            marks.append((torch.cuda.Event(enable_timing=True), loading[0]))
            marks[-1][0].record()
        if number == steps:
            raise SystemExit

    _BaseDataLoaderIter.__next__ = timed_fetch
    _on_each_step(on_step, pipe)
    sys.argv, sys.path[0] = program.command, str(Path(program.command[0]).resolve().parent)
    try:
        runpy.run_path(program.command[0], run_name="__main__")
    except SystemExit:
        (start, before), (end, after) = marks
    end.synchronize()
    count = steps - steps // 3
    step, loader = start.elapsed_time(end) / 1000 / count, (after - before) / count
    result.write_text(json.dumps({"step": step, "loader": loader}))
    pipe.send("done")


def _traced(program, result, steps, options, pipe):
    def on_step(number):
        if number > steps:  # only without --steps
            raise SystemExit

    _on_each_step(on_step, pipe)
    files = [f"--{each}={result.with_suffix(end)}" for each, end in _FILES.items()]
    if command.trace(command.parse([*options, *files, *program.command])):
        raise RuntimeError("the program failed")
    for worker in multiprocessing.active_children():
        worker.terminate()
    pipe.send("done")
    atexit._run_exitfuncs()


_FILES = {"save": ".json", "output": ".txt", "html": ".html"}
