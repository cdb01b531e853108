"""Capture a normalisation in a CUDA graph, and replay it."""

import torch


def faulty():
    values, graph = torch.arange(1.0, 5.0, device="cuda"), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        scaled = values / values.max().item()
    graph.replay()
    return scaled.clone()


def fixed():
    values, graph = torch.arange(1.0, 5.0, device="cuda"), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        scaled = values / values.max()
    graph.replay()
    return scaled.clone()
