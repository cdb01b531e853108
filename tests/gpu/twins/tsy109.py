"""Log a loss."""

import io
import logging

import torch

logger = logging.Logger("twin")
logger.addHandler(logging.StreamHandler(io.StringIO()))


def faulty(device):
    for step in range(100):
        loss = torch.full((8,), float(step), device=device).mean()
        logger.warning("loss %.3f", loss)
    return loss


def fixed(device):
    for step in range(100):
        loss = torch.full((8,), float(step), device=device).mean()
        if step % 100 == 0:
            logger.warning("loss %.3f", loss)
    return loss
