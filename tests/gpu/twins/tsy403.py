"""Time large matrix products on a side stream, and on a second GPU."""

import time

import torch


def faulty():
    matrix, side = torch.eye(8192, device="cuda"), torch.cuda.Stream()
    start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
    torch.cuda.synchronize()
    start.record()
    with torch.cuda.stream(side):
        product = matrix @ matrix @ matrix
    end.record()
    torch.cuda.synchronize()
    return product, start.elapsed_time(end) / 1000


def fixed():
    matrix, side = torch.eye(8192, device="cuda"), torch.cuda.Stream()
    start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
    torch.cuda.synchronize()
    start.record(side)
    with torch.cuda.stream(side):
        product = matrix @ matrix @ matrix
    end.record(side)
    torch.cuda.synchronize()
    return product, start.elapsed_time(end) / 1000


def faulty_on_second_gpu():
    matrix = torch.eye(8192, device="cuda:1")
    torch.cuda.synchronize(1)
    start = time.perf_counter()
    product = matrix @ matrix @ matrix
    torch.cuda.synchronize()
    return product, time.perf_counter() - start


def fixed_on_second_gpu():
    matrix = torch.eye(8192, device="cuda:1")
    torch.cuda.synchronize(1)
    start = time.perf_counter()
    product = matrix @ matrix @ matrix
    torch.cuda.synchronize(1)
    return product, time.perf_counter() - start
