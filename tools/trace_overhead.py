"""Measure how much the tracer slows training down. Needs a GPU, torchvision and transformers.

Usage: python tools/trace_overhead.py

Traced and untraced stretches of each loop take turns.
Every step uploads a batch and reads the loss, so there is something to record.
"""

import statistics

import torch
import torchvision
import transformers
from payoff.pairing import Pairing
from torch import nn

PAIRS = 11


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


# With the steps of a stretch.
LOOPS = {
    "ResNet-50, 64 images": (resnet, 6),
    "GPT-2, 8 x 512 tokens": (gpt2, 6),
    "Two-layer perceptron, bound by the host": (perceptron, 100),
}


def main():
    if not torch.cuda.is_available():
        raise SystemExit("This benchmark needs a CUDA GPU.")
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}")
    print(f"Means and standard errors of {PAIRS} pairs\n")
    print(
        "| Training loop | Step | Slower under `trace` | Error of its report |\n|---|---|---|---|"
    )
    for name, (build, length) in LOOPS.items():
        step, pairing = build(), Pairing(length)
        while len(pairing.reported) < PAIRS:
            pairing.step()
            step()
        shares = (pairing.excess(times) for times in (pairing.traced, pairing.reported))
        cells = " | ".join(f"{mean:+.1%} ± {error:.1%}" for mean, error in shares)
        print(f"| {name} | {statistics.fmean(pairing.plain) * 1000:.1f} ms | {cells} |")


if __name__ == "__main__":
    main()
