import torch
from torch.utils.data import DataLoader, TensorDataset


def make_loader():
    features = torch.randn(4096, 512)
    return DataLoader(TensorDataset(features, features[:, :10].argmax(1)), batch_size=256)
