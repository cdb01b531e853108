"""Halve a tensor if it is too large, as one compiled graph."""

import torch


@torch.compile(fullgraph=True, backend="eager")
def faulty(values: torch.Tensor):
    return values / 2 if values.max() > 1 else values


@torch.compile(fullgraph=True, backend="eager")
def fixed(values: torch.Tensor):
    return torch.where(values.max() > 1, values / 2, values)
