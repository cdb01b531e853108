"""Steps for the tests: recorded on a GPU, or written out."""

import gzip
import json
from pathlib import Path

import msgspec

from flake8_torchsync.runtime.records import Sync
from flake8_torchsync.runtime.replay import kineto
from flake8_torchsync.runtime.replay.outcome import Outcome, TimedStep
from flake8_torchsync.runtime.replay.play import play
from flake8_torchsync.runtime.replay.timeline import GpuWork, HostCall, Notes, WaitMark

RECORDED = Path(__file__).with_name("recorded")


def load(name):
    """A recording, the profiler's events in it, and the tracer's notes."""
    stored = json.loads((RECORDED / f"{name}.json").read_text())
    fields = ("cat", "name", "ts", "dur", "tid", "args")
    events = [{"ph": "X", **dict(zip(fields, row, strict=True))} for row in stored["events"]]
    marks = [WaitMark(*mark) for mark in stored["marks"]]
    return stored, events, Notes(stored["anchors"], stored["steps"], marks, [], [])


def recorded(name):
    stored, events, notes = load(name)
    return outcome(kineto.read(events, notes).steps, stored["waits"], stored["step_seconds"])


def handed_in(name):
    """What the tracer saw of a program of tools/payoff/slow.py, on an H100 with torch 2.11."""
    return msgspec.json.decode(
        gzip.decompress((RECORDED / f"{name}.json.gz").read_bytes()), type=Outcome
    )


def outcome(profile, sources, seconds=None, rank=None):
    """A process that made 30 such steps. Each source is on the line of its length."""
    counts = [
        30 * sum(call.site == site and call.waits_for is not None for call in profile[0])
        for site in range(len(sources))
    ]
    syncs = [
        Sync("train.py", len(source), source, "sync", None, count, 0.1)
        for source, count in zip(sources, counts, strict=True)
    ]
    in_steps = [(count, 0.1) for count in counts]
    times = [TimedStep(seconds or play(profile), age) for age in range(11, 31)]
    return Outcome(rank, True, syncs, in_steps, "SGD.step()", 40, 30, times, profile)


def step(text):
    """`h3`: 3 ms of the host. `g5`: 5 ms of GPU work. `n5`: a collective. `w0`: site 0 waits."""
    calls = []
    for word in text.split():
        number = float(word[1:])
        if word[0] == "w":
            calls.append(HostCall(0.0, 0, waits_for=((0, 0),), site=int(number)))
        elif word[0] == "h":
            calls.append(HostCall(number / 1000, 0))
        else:
            name = "nccl" if word[0] == "n" else "kernel"
            calls.append(HostCall(0.0, 0, (GpuWork(0, number / 1000, name),)))
    return calls
