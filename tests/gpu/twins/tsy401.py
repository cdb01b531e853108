"""Fill a tensor on a side stream, and add it up on the main one."""

import torch


def faulty():
    values, side = torch.zeros(1024, device="cuda"), torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        torch.cuda._sleep(50_000_000)
        values.fill_(1)
    return values.sum()


def fixed():
    values, side = torch.zeros(1024, device="cuda"), torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        torch.cuda._sleep(50_000_000)
        values.fill_(1)
    torch.cuda.current_stream().wait_stream(side)
    return values.sum()


def faulty_collective(values: torch.Tensor):
    gathered = torch.zeros_like(values)
    handle = torch.distributed.all_gather_into_tensor(gathered, values, async_op=True)
    total = gathered[-1].clone()
    handle.wait()
    return total


def fixed_collective(values: torch.Tensor):
    gathered = torch.zeros_like(values)
    handle = torch.distributed.all_gather_into_tensor(gathered, values, async_op=True)
    handle.wait()
    return gathered[-1].clone()
