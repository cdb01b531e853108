"""Pick a token under a ban on waits."""

import torch

from flake8_torchsync.runtime import forbid_syncs


@forbid_syncs()
def faulty(logits: torch.Tensor):
    return logits.argmax().item()


@forbid_syncs()
def fixed(logits: torch.Tensor):
    return logits.argmax()
