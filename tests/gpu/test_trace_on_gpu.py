"""`torchsync trace` on whole programs."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.cuda

EXAMPLES = Path(__file__).parents[2] / "examples"
TRACE = [sys.executable, "-m", "flake8_torchsync", "trace"]


def trace(folder, script, *options):
    """The program's standard output, and its waits."""
    stdout, report = report_of(folder, script, *options)
    assert {sync["file"] for sync in report["syncs"]} == {str(script)}
    return stdout, report["syncs"]


def report_of(folder, script, *options):
    output = folder / "trace.json"
    command = [*TRACE, "--format", "json", "--output", output, *options, script]
    environment = {**os.environ, "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    result = subprocess.run(
        command, cwd=folder, env=environment, capture_output=True, text=True, timeout=180
    )
    assert result.returncode == 0, result.stderr
    assert "called a synchronizing" not in result.stderr
    return result.stdout, json.loads(output.read_text())


def summary(syncs):
    return {
        sync["source"].partition("  #")[0]: (
            sync["kind"],
            sync["count"],
            sync["rule"] and sync["rule"]["code"],
        )
        for sync in syncs
    }


def write(folder, source):
    script = folder / "program.py"
    script.write_text(source)
    return script


def test_training_example(tmp_path):
    stdout, syncs = trace(tmp_path, EXAMPLES / "train.py")
    assert "mean loss" in stdout
    assert summary(syncs) == {
        "model = Classifier(64, width, 10).to(device)": ("upload", 6, None),
        "temperature = torch.tensor(0.5, device=inputs.device)": ("sync", 200, "TSY107"),
        "if torch.isnan(loss):": ("sync", 200, "TSY102"),
        "total_loss += loss.item()": ("sync", 200, "TSY103"),
        'print(f"step {step}: loss {loss:.3f}")': ("sync", 2, None),
    }


def test_pipeline_example(tmp_path):
    assert summary(trace(tmp_path, EXAMPLES / "pipeline.py")[1]) == {
        "model.cuda()": ("upload", 4, None),
        'inputs = scaled.to("cuda", non_blocking=True)': ("unpinned-upload", 50, "TSY201"),
        "scores[index].copy_(outputs, non_blocking=True)": ("unpinned-download", 50, "TSY202"),
        "torch.cuda.synchronize()": ("synchronize", 1, None),
    }


def test_benchmark_example(tmp_path):
    assert summary(trace(tmp_path, EXAMPLES / "benchmark.py")[1]) == {
        "torch.cuda.synchronize()": ("synchronize", 1, None),
        'print(f"largest entry {product.max().item():.1f}")': ("sync", 1, None),
    }


GENERATE = """\
import torch
from transformers import LlamaConfig, LlamaForCausalLM

config = LlamaConfig(
    vocab_size=1000, hidden_size=64, intermediate_size=128, num_hidden_layers=2,
    num_attention_heads=4,
)
with torch.device("cuda"):
    model = LlamaForCausalLM(config).eval()
prompt = torch.randint(3, 1000, (2, 8), device="cuda")
tokens = model.generate(prompt, min_new_tokens=32, max_new_tokens=32, pad_token_id=0)
print(tokens.shape[1])
"""


def test_transformers_generate(tmp_path):
    pytest.importorskip("transformers")
    stdout, report = report_of(tmp_path, write(tmp_path, GENERATE))
    assert stdout == "40\n"
    assert (report["steps"]["name"], report["steps"]["seen"]) == ("calls of LlamaForCausalLM", 32)
    most = max(report["syncs"], key=lambda sync: sync["count"])
    assert most["source"].startswith("tokens = model.generate(")
    assert most["call"].startswith("transformers.") and most["call"].endswith(".generate")
    assert most["count"] >= 32  # it asks after each token whether all sequences have ended
    assert "transformers" in most["library"]["file"]


ENDLESS = """\
import warnings
import torch

total = torch.zeros((), device="cuda")
total.tolist()
warnings.simplefilter("error")
print("started", flush=True)
while True:
    torch.cuda._sleep(10_000_000)
    total.item()
"""


def test_ctrl_c_during_a_wait_gives_the_report(tmp_path):
    command = [*TRACE, write(tmp_path, ENDLESS)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, **pipes) as process:
        try:
            assert process.stdout.readline() == "started\n"
            process.send_signal(signal.SIGINT)
            stderr = process.communicate(timeout=60)[1]
        finally:
            process.kill()
    assert process.returncode == 130
    assert "total.tolist()" in stderr.partition("KeyboardInterrupt\n")[2]


def test_seconds_stops_an_endless_loop(tmp_path):
    _, syncs = trace(tmp_path, write(tmp_path, ENDLESS), "--seconds", "20")
    assert syncs[0]["source"] == "total.item()"


def test_the_program_can_still_choose_its_gpus(tmp_path):
    source = "import os\nos.environ['CUDA_VISIBLE_DEVICES'] = ''\nimport torch\n"
    script = write(tmp_path, source + "print(torch.cuda.is_available())\n")
    result = subprocess.run([*TRACE, script], capture_output=True, text=True, timeout=120)
    assert result.stdout == "False\n"
    assert result.stderr.startswith("torchsync trace: no GPU work was watched")


COMPILED = """\
import torch

if __name__ == "__main__":
    model = torch.compile(torch.nn.Sequential(torch.nn.LazyLinear(8), torch.nn.ReLU()).to("cuda"))
    data = torch.rand(16, 4)
    loader = torch.utils.data.DataLoader(
        data, 4, num_workers=1, pin_memory=True, multiprocessing_context="spawn"
    )
    for batch in loader:
        loss = model(batch.to("cuda", non_blocking=True)).sum()
        loss.backward()
        loss.item()
"""


def test_a_compiled_model_with_spawned_workers(tmp_path):
    _, syncs = trace(tmp_path, write(tmp_path, COMPILED))
    assert summary(syncs)["loss.item()"][:2] == ("sync", 4)


def test_torchrun_gives_one_file_per_rank(tmp_path):
    source = "import os, torch\nfor _ in range(int(os.environ['RANK']) + 1):\n"
    script = write(tmp_path, source + "    torch.ones(1, device='cuda').item()\n")
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--standalone"]
    torchrun += ["--local-addr=127.0.0.1", "--nproc-per-node=2"]
    options = ["--format", "json", "--output", tmp_path / "trace.json"]
    subprocess.run([*torchrun, *TRACE[1:], *options, script], check=True, timeout=180)
    for rank in (0, 1):
        report = json.loads((tmp_path / f"trace.rank{rank}.json").read_text())
        assert report["rank"] == rank
        assert [sync["count"] for sync in report["syncs"]] == [rank + 1]


STEPS = """\
import time, torch
model = torch.nn.Linear(4, 4).cuda()
optimizer = torch.optim.SGD(model.parameters())
for step in range(45):
    time.sleep(0.02)
    loss = model(torch.ones(4, device="cuda")).sum()
    loss.backward()
    optimizer.step()
    torch.cuda._sleep(60_000_000)
    loss.item()
"""


@pytest.mark.parametrize("options", [[], ["--steps=24", "--step=program.py:5"]])
def test_the_gain_is_predicted_and_drawn(tmp_path, options):
    _, report = report_of(tmp_path, write(tmp_path, STEPS), "--timeline=timeline.json", *options)
    assert report["steps"]["seen"] == (24 if options else 45)
    read = report["syncs"][0]
    assert (read["source"], read["per_step"], read["group"]) == ("loss.item()", 1, 0)
    assert read["saves_alone"] > 0.005 and not report["prediction"]["unnamed_waits"]
    events = json.loads((tmp_path / "timeline.json").read_text())["traceEvents"]
    assert "program.py:10: loss.item()" in {event["name"] for event in events}


@pytest.mark.parametrize("start", [3, 33, 42])
def test_the_programs_own_profiler_works(tmp_path, start):
    source = f"""{STEPS}\
    if step == {start}:
        with torch.profiler.profile() as mine:
            torch.cuda._sleep(1000)
print(any("spin" in event.name for event in mine.events()))
"""
    stdout, report = report_of(tmp_path, write(tmp_path, source))
    assert stdout == "True\n"
    if start < 38:  # later, ours is over
        assert report["prediction"] is None and "its own profiler" in report["notes"][0]


GRAPHED = """\
import torch
torch.manual_seed(0)
model, inputs = torch.nn.Linear(4, 4).cuda(), torch.ones(4, device="cuda")
optimizer = torch.optim.SGD(model.parameters())

def step():
    optimizer.zero_grad()
    loss = model(inputs.to(torch.float32)).square().sum()
    loss.backward()
    optimizer.step()
    return loss.detach()

side, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
with torch.cuda.stream(side):
    for _ in range(12):
        step()
with torch.cuda.graph(graph):
    loss = step()
for _ in range(50):
    graph.replay()
    print(loss.item())
"""


@pytest.mark.parametrize("options", [[], ["--step=program.py:20"]])
def test_a_step_can_be_captured_in_a_cuda_graph(tmp_path, options):
    script = write(tmp_path, GRAPHED)
    stdout, report = report_of(tmp_path, script, *options)
    assert stdout == subprocess.check_output([sys.executable, script], text=True)
    assert bool(report["prediction"]) == bool(options)


# Gloo, because NCCL wants a GPU for each rank.
RANKS = """\
import os, sys, torch

def train(rank):
    store = "file://" + os.path.abspath("store")
    torch.distributed.init_process_group("gloo", store, rank=rank, world_size=2)
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(4, 4).cuda())
    optimizer = torch.optim.SGD(model.parameters())
    while True:
        loss = model(torch.ones(4, device="cuda")).sum()
        loss.backward()
        optimizer.step()
        if rank == 0:
            loss.item()

if __name__ == "__main__":
    if "RANK" in os.environ:
        train(int(os.environ["RANK"]))
    torch.multiprocessing.spawn(train, nprocs=2)
"""
LIGHTNING = """\
import lightning, torch
from lightning.pytorch.strategies import DDPStrategy

class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(4, 4)

    def training_step(self, batch):
        loss = self.layer(batch).sum()
        if self.global_rank == 0:
            loss.item()
        return loss

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters())

gpus = [torch.device("cuda", 0)] * 2
strategy = DDPStrategy(parallel_devices=gpus, process_group_backend="gloo")
trainer = lightning.Trainer(strategy=strategy, logger=False, enable_checkpointing=False)
trainer.fit(Model(), torch.utils.data.DataLoader(torch.rand(200, 4), pin_memory=True))
"""
TORCHRUN = ["torchrun", "--standalone", "--local-addr=127.0.0.1", "--nproc-per-node=2"]


@pytest.mark.parametrize(
    ("source", "launcher"),
    [(RANKS, []), (RANKS, TORCHRUN), (LIGHTNING, [])],
    ids=["spawn", "torchrun", "lightning"],
)
def test_ranks_are_merged(tmp_path, source, launcher):
    if source is LIGHTNING:
        pytest.importorskip("lightning")
    _, report = report_of(tmp_path, write(tmp_path, source), "--steps=24", *launcher)
    assert [(each["rank"], each["steps"]["seen"]) for each in report["processes"]] == [
        (0, 24),
        (1, 24),
    ]
    [read] = [sync for sync in report["syncs"] if sync["source"] == "loss.item()"]
    assert read["by_process"][0] >= 23 and read["by_process"][1] == 0
    assert report["prediction"]


def test_ranks_go_on_after_the_profile(tmp_path):
    source = RANKS.replace("while True", "for _ in range(200)")
    _, report = report_of(tmp_path, write(tmp_path, source))
    assert [each["steps"]["seen"] for each in report["processes"]] == [200, 200]


def test_accelerate_launch(tmp_path):
    pytest.importorskip("accelerate")
    _, report = report_of(tmp_path, write(tmp_path, STEPS), "--steps=24", "accelerate", "launch")
    assert report["syncs"][0]["source"] == "loss.item()" and report["prediction"]
