"""DistributedDataParallel in spawned processes, one for each GPU."""

import tempfile

import torch
from torch import distributed, nn
from turns import take_turn


def train(rank, ranks, store):
    device = torch.device("cuda", rank)
    torch.cuda.set_device(device)
    distributed.init_process_group("nccl", store, world_size=ranks, rank=rank, device_id=device)
    layers = [nn.Linear(256, 4096), nn.GELU(), nn.Linear(4096, 4096), nn.GELU(), nn.Linear(4096, 8)]
    model = nn.parallel.DistributedDataParallel(nn.Sequential(*layers).to(device))
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4)
    losses = []
    try:
        for _ in range(500):
            batch = torch.randn(4096, 256, pin_memory=True).to(device, non_blocking=True)
            loss = model(batch).square().mean()
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            losses.append(loss.item())
        print(f"mean loss {sum(losses) / len(losses):.3f}")
    finally:
        distributed.destroy_process_group()


if __name__ == "__main__":
    take_turn()
    with tempfile.TemporaryDirectory() as folder:
        ranks = torch.cuda.device_count()
        torch.multiprocessing.spawn(train, (ranks, f"file://{folder}/store"), nprocs=ranks)
