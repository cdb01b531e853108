"""Measure how much the tracer slows training down. Needs a GPU, torchvision and transformers.

Usage: python tools/trace_overhead.py

Two processes run each loop in turn. One is never traced. The other is first left alone too, which
shows how the two differ by chance, and is then traced: before its steps are profiled, and after.
Every step uploads a batch and reads the loss, so there is something to record.
"""

import multiprocessing
import statistics
import time

import torch
import torchvision
import transformers
from torch import nn

from flake8_torchsync.runtime.tracing import steps
from flake8_torchsync.runtime.tracing.tracer import Tracer

PAIRS = 11
SECONDS_PER_RUN = 0.15


def training_step(model, batch, loss_of):
    model.cuda()
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-5)
    batch = [tensor.pin_memory() for tensor in batch]

    def step():
        tensors = [tensor.to("cuda", non_blocking=True) for tensor in batch]
        with torch.autocast("cuda", torch.bfloat16):
            loss = loss_of(model, *tensors)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        return loss.item()

    return step


def classify(model, inputs, labels):
    return nn.functional.cross_entropy(model(inputs), labels)


def resnet():
    batch = torch.randn(64, 3, 224, 224), torch.randint(1000, (64,))
    return training_step(torchvision.models.resnet50(), batch, classify)


def gpt2():
    model = transformers.GPT2LMHeadModel(transformers.GPT2Config())
    batch = [torch.randint(50_000, (8, 512))]
    return training_step(model, batch, lambda model, tokens: model(tokens, labels=tokens).loss)


def perceptron():
    model = nn.Sequential(nn.Linear(784, 128), nn.ReLU(), nn.Linear(128, 10))
    return training_step(model, (torch.randn(64, 784), torch.randint(10, (64,))), classify)


LOOPS = {
    "ResNet-50, 64 images": resnet,
    "GPT-2, 8 x 512 tokens": gpt2,
    "Two-layer perceptron, bound by the host": perceptron,
}


class Worker:
    def __init__(self):
        self._steps = {name: build() for name, build in LOOPS.items()}
        for name in LOOPS:
            self.time(name, 3)

    def time(self, name, count):
        start = time.perf_counter()
        for _ in range(count):
            self._steps[name]()
        return (time.perf_counter() - start) / count

    def trace(self, name, profiled):
        # A limit puts the profile off until just before it.
        self._tracer = Tracer(None if profiled else 10**9)
        self.time(name, steps.WARM_UP + profiled * (steps.TIMED + steps.PROFILED))

    def finish(self, profiled):
        outcome = self._tracer.finish()
        assert outcome.counted >= PAIRS and bool(outcome.profile) == profiled


def serve(pipe):
    worker = Worker()
    while True:
        method, *arguments = pipe.recv()
        pipe.send(getattr(worker, method)(*arguments))


def start():
    ours, theirs = multiprocessing.Pipe()
    multiprocessing.get_context("fork").Process(target=serve, args=[theirs], daemon=True).start()
    theirs.close()
    return lambda *request: ours.send(request) or ours.recv()


def main():
    if not torch.cuda.device_count():
        raise SystemExit("This benchmark needs a CUDA GPU.")
    plain, traced = start(), start()

    def ratios(name):
        count = max(3, round(SECONDS_PER_RUN / seconds[name]))
        return [traced("time", name, count) / plain("time", name, count) for _ in range(PAIRS)]

    traced("time", next(iter(LOOPS)), 1)  # returns once that process has started up
    seconds = {name: plain("time", name, 5) for name in LOOPS}
    chance = {name: statistics.median(ratios(name)) for name in LOOPS}
    cells = {name: [f"{seconds[name] * 1000:.1f} ms"] for name in LOOPS}
    for profiled in (False, True):
        for name in LOOPS:
            traced("trace", name, profiled)
            low, middle, high = statistics.quantiles(r / chance[name] - 1 for r in ratios(name))
            cells[name].append(f"{middle:+.1%} ({low:+.1%} to {high:+.1%})")
            traced("finish", profiled)
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}")
    print(f"Medians and quartiles of {PAIRS} pairs\n")
    print("| Training loop | Step | Before the profile | After it |\n|---|---|---|---|")
    for name, row in cells.items():
        print(f"| {name} | {' | '.join(row)} |")


if __name__ == "__main__":
    main()
