"""Prefetch four batches on a side stream for a slow consumer."""

import torch


def faulty(batches):
    side, seen = torch.cuda.Stream(), []
    for batch in batches:
        with torch.cuda.stream(side):
            sent = batch.to("cuda", non_blocking=True)
        torch.cuda.current_stream().wait_stream(side)
        torch.cuda._sleep(50_000_000)
        seen.append(sent.max())
    return torch.stack(seen)


def fixed(batches):
    side, seen = torch.cuda.Stream(), []
    for batch in batches:
        with torch.cuda.stream(side):
            sent = batch.to("cuda", non_blocking=True)
        torch.cuda.current_stream().wait_stream(side)
        sent.record_stream(torch.cuda.current_stream())
        torch.cuda._sleep(50_000_000)
        seen.append(sent.max())
    return torch.stack(seen)
