"""Take gradients, step by step."""

import torch


def faulty():
    weight = torch.ones(8, device="cuda", requires_grad=True)
    for _ in range(100):
        weight.square().sum().backward()
        torch.cuda.synchronize()
    return weight.grad


def fixed():
    weight = torch.ones(8, device="cuda", requires_grad=True)
    for _ in range(100):
        weight.square().sum().backward()
    return weight.grad
