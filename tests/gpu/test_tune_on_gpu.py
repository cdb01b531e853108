"""`torchsync tune` on a real GPU, for each way to start a program."""

import re
import subprocess
import sys

import pytest

from flake8_torchsync.machine import cores
from flake8_torchsync.tuning.inside.confining import can_confine

pytestmark = [
    pytest.mark.cuda,
    pytest.mark.skipif(cores() < 4, reason="workers are advised only for cores that are free"),
]

# Its loader is slow by a wide margin, so that no noise decides the outcome.
DATA = """\
import time

import torch


class Rows(torch.utils.data.Dataset):
    def __len__(self):
        return 40_000

    def __getitem__(self, index):
        time.sleep(0.005)
        return torch.full((64,), index % 7.0)


loader = torch.utils.data.DataLoader(Rows(), batch_size=8)
"""
PLAIN = """
model = torch.nn.Linear(64, 1).cuda()
{wrap}
optimizer = torch.optim.SGD(model.parameters(), lr=1e-4)
for x in loader:
    optimizer.zero_grad()
    model(x.cuda()).square().mean().backward()
    optimizer.step()
    torch.save(model.state_dict(), "last.pt")
"""
DISTRIBUTED = """\
torch.distributed.init_process_group("nccl")
model = torch.nn.parallel.DistributedDataParallel(model)"""
LIGHTNING = """
import lightning


class Task(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.net = torch.nn.Linear(64, 1)

    def training_step(self, x):
        return self.net(x).square().mean()

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=1e-4)


lightning.Trainer(accelerator="gpu", devices=1, max_epochs=1).fit(Task(), loader)
"""
STARTS = {
    "module": (PLAIN.format(wrap=""), "-m train"),
    "torchrun": (PLAIN.format(wrap=DISTRIBUTED), "torchrun --standalone train.py"),
    "lightning": (LIGHTNING, "train.py"),
}
# Launches take all of its time, so CUDA graphs gain. But each overwrites its last result.
KEEPS_RESULTS = """\
import torch


class Net(torch.nn.ModuleList):
    def forward(self, x):
        for layer in self:
            x = x + layer(x).tanh()
        return x


model = Net(torch.nn.Linear(64, 64) for _ in range(24)).cuda()
optimizer = torch.optim.SGD(model.parameters(), lr=1e-4, fused=True)
loader = torch.utils.data.DataLoader(torch.rand(40_000, 64).cuda(), batch_size=4)
for epoch in range(9):
    for x in loader:
        optimizer.zero_grad()
        model(x).square().mean().backward()
        optimizer.step()
    with torch.no_grad():
        print(torch.cat([model(x) for x in loader]).mean())
"""


def tune(folder, *words):
    options = ["--steps=40", *["--unconfined"] * (not can_confine())]
    command = [sys.executable, "-m", "flake8_torchsync", "tune", *options, *words]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done


def test_cuda_graphs_are_dropped_if_the_evaluation_keeps_their_results(tmp_path):
    (tmp_path / "train.py").write_text(KEEPS_RESULTS)
    done = tune(tmp_path, "--inexact", "train.py")
    assert re.search("CUDA graphs .* dropped: at the end of an epoch .*overwritten", done.stderr)
    assert "reduce-overhead" not in done.stdout


@pytest.mark.parametrize("start", STARTS)
def test_it_gives_a_slow_loader_workers_and_changes_no_file(start, tmp_path):
    rest, words = STARTS[start]
    if start == "lightning":
        pytest.importorskip("lightning")
    files = {"train.py": DATA + rest, "last.pt": "what the user has", "pyproject.toml": ""}
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    done = tune(tmp_path, "--budget=100", *words.split())
    assert "num_workers=" in done.stdout, done.stderr
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == files
    subprocess.run(["git", "apply"], input=done.stdout, cwd=tmp_path, text=True, check=True)
