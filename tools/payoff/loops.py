"""Loops whose waits can be switched off one by one.

Each builder returns a step, which takes the names of the waits to make. A wait's line ends with
its name.
"""

import time
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import torch
import torchvision
from torch import nn
from torch.nn.functional import cross_entropy


class Loop(NamedTuple):
    title: str
    build: Callable
    waits: str
    removals: tuple[str, ...] = ()  # each is measured, besides the removal of all


def load_batch(milliseconds):
    until = time.perf_counter() + milliseconds / 1000
    while time.perf_counter() < until:
        pass


def updater(model, optimizer=torch.optim.SGD):
    optimizer = optimizer(model.cuda().parameters(), lr=1e-6)

    def update(loss):
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()

    return update


def encoder(width, depth=6):
    layer = nn.TransformerEncoderLayer(width, 8, 4 * width, batch_first=True)
    return nn.TransformerEncoder(layer, depth)


def perceptron(*widths):
    layers = [(nn.Linear(a, b), nn.ReLU()) for a, b in pairwise(widths)]
    return nn.Sequential(*[each for pair in layers for each in pair][:-1])


def logged(make_model, shape, host=0):
    model, inputs = make_model(), torch.rand(shape, device="cuda")
    update = updater(model)

    def step(waits):
        load_batch(host)
        loss = model(inputs).mean()
        update(loss)
        if "loss" in waits:
            loss.item()  # loss

    return step


def tested_layers(width, rows, small_operations=0):
    weight = torch.rand(width, width, device="cuda") / width
    inputs = torch.rand(rows, width, device="cuda")

    def step(waits):
        hidden = inputs
        for _ in range(24):
            hidden = hidden @ weight
            positive = hidden[0, 0] > 0
            if "test" in waits:
                bool(positive)  # test
            for _ in range(small_operations):
                positive = ~positive

    return step


def three_waits():
    model, batch = encoder(1024, 3), torch.rand(16, 256, 1024).pin_memory()
    update = updater(model)

    def step(waits):
        load_batch(8)
        inputs = batch.to("cuda", non_blocking="upload" not in waits)  # upload
        loss = model(inputs).mean()
        broken = loss.isnan()
        if "nan" in waits:
            bool(broken)  # nan
        update(loss)
        if "loss" in waits:
            loss.item()  # loss

    return step


def unpinned_batches():
    model, pageable = perceptron(4096, 4096, 4096, 10), torch.rand(4096, 4096)
    update, pinned = updater(model), pageable.pin_memory()

    def step(waits):
        load_batch(4)
        inputs = (pageable if "upload" in waits else pinned).cuda(non_blocking=True)  # upload
        loss = model(inputs).mean()
        update(loss)
        if "loss" in waits:
            loss.item()  # loss

    return step


def prefetched():
    model, batch = perceptron(4096, 4096, 4096, 10), torch.rand(4, 4096, 4096).pin_memory()
    update, side, ahead = updater(model), torch.cuda.Stream(), [batch.cuda()]

    def step(waits):
        main, inputs = torch.cuda.current_stream(), ahead.pop()
        main.wait_stream(side)
        inputs.record_stream(main)
        with torch.cuda.stream(side):
            ahead.append(batch.cuda(non_blocking=True))
        if "stream" in waits:
            side.synchronize()  # stream
        load_batch(3)
        loss = model(inputs[0]).mean()
        update(loss)
        if "loss" in waits:
            loss.item()  # loss

    return step


def classifier_with_metrics():
    model = torchvision.models.resnet34()
    update = updater(model, torch.optim.AdamW)
    images, labels = torch.rand(128, 3, 224, 224).pin_memory(), torch.randint(1000, (128,)).cuda()

    def step(waits):
        load_batch(6)
        logits = model(images.cuda(non_blocking=True))
        right = (logits.argmax(1) == labels).sum()
        if "accuracy" in waits:
            int(right)  # accuracy
        loss = cross_entropy(logits, labels)
        update(loss)
        if "loss" in waits:
            float(loss.detach())  # loss

    return step


def decoding():
    model, embedding = perceptron(*[8192] * 9).cuda(), nn.Embedding(8192, 8192).cuda()
    tokens = [torch.zeros(64, dtype=torch.long, device="cuda")]

    @torch.no_grad()
    def step(waits):
        tokens[0] = model(embedding(tokens[0])).argmax(1)
        finished = (tokens[0] == 0).all()
        if "end" in waits:
            bool(finished)  # end
        load_batch(0.5)

    return step


def constants_in_layers():
    layers = nn.ModuleList(nn.Linear(2048, 2048) for _ in range(12))
    update, inputs = updater(layers, torch.optim.Adam), torch.rand(2048, 2048, device="cuda")

    def step(waits):
        hidden = inputs
        for layer in layers:
            if "constant" in waits:
                scale = torch.tensor(0.5, device="cuda")  # constant
            else:
                scale = torch.full((), 0.5, device="cuda")
            hidden = layer(hidden).tanh() * scale
        update(hidden.mean())
        if "synchronize" in waits:
            torch.cuda.synchronize()  # synchronize

    return step


def offloaded_results():
    model, inputs = encoder(768, 4).cuda().eval(), torch.rand(32, 256, 768, device="cuda")
    side, results = torch.cuda.Stream(), torch.empty(inputs.shape).pin_memory()

    @torch.no_grad()
    def step(waits):
        load_batch(5)
        outputs = model(inputs)
        side.wait_stream(torch.cuda.current_stream())
        outputs.record_stream(side)
        with torch.cuda.stream(side):
            results.copy_(outputs, non_blocking=True)
        arrived = side.record_event()
        if "event" in waits:
            arrived.synchronize()  # event

    return step


def recurrent():
    model, inputs = nn.LSTM(512, 512, 2), torch.rand(64, 32, 512, device="cuda")
    update = updater(model, torch.optim.Adam)

    def step(waits):
        loss = model(inputs)[0].square().mean()
        update(loss)
        if "loss" in waits:
            loss.detach().cpu()  # loss

    return step


_RESNET = partial(logged, torchvision.models.resnet50, (128, 3, 224, 224))
_TRANSFORMER = partial(logged, partial(encoder, 1024), (16, 256, 1024))

# The replay was developed on these.
TUNED = [
    Loop("ResNet-50, 128 images", _RESNET, "loss"),
    Loop("ResNet-50, 30 ms of loading", partial(_RESNET, 30), "loss"),
    Loop(
        "ResNet-18, 8 tiny images",
        partial(logged, torchvision.models.resnet18, (8, 3, 32, 32)),
        "loss",
    ),
    Loop("Transformer", _TRANSFORMER, "loss"),
    Loop("Transformer, 20 ms of loading", partial(_TRANSFORMER, 20), "loss"),
    Loop("Small perceptron", partial(logged, partial(perceptron, 64, 64, 1), (64, 64)), "loss"),
    Loop("24 tiny layers", partial(tested_layers, 64, 8), "test"),
    Loop("24 medium layers and small operations", partial(tested_layers, 2048, 1024, 20), "test"),
    Loop("24 large layers", partial(tested_layers, 4096, 2048), "test"),
]
PARTIAL = [
    Loop("Transformer with three waits", three_waits, "upload nan loss", ("loss", "upload loss")),
    Loop("Unpinned batches of 64 MB", unpinned_batches, "upload loss", ("upload", "loss")),
    Loop("Prefetching on a side stream", prefetched, "stream loss", ("stream", "loss")),
]
# Never change the replay for the sake of one of these without replacing it.
HELD_OUT = [
    Loop("ResNet-34 with metrics", classifier_with_metrics, "accuracy loss", ("accuracy", "loss")),
    Loop("Decoding, token by token", decoding, "end"),
    Loop(
        "A constant in each layer",
        constants_in_layers,
        "constant synchronize",
        ("constant", "synchronize"),
    ),
    Loop("Downloading on a side stream", offloaded_results, "event"),
    Loop("LSTM", recurrent, "loss"),
]
