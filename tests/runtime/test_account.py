"""Where a step goes: on recordings from a GPU, and from end to end on the fake one."""

import dataclasses
import json
import re

import pytest
from payoff.slow import SLOW
from timelines import handed_in, outcome, step

from flake8_torchsync.knowledge import remedies
from flake8_torchsync.runtime.replay.outcome import Caller, OptimizerFacts
from flake8_torchsync.runtime.replay.timeline import GpuWork, HostCall
from flake8_torchsync.runtime.reporting import merging, page, report, text


def merge(*outcomes):
    return merging.merge(outcomes, 0, 9.0, lambda wait: None)


@pytest.mark.parametrize("name", SLOW)
def test_a_recorded_program_gets_its_cause_in_parts_that_add_up(name, tmp_path):
    merged, views = merge(handed_in(name))
    shown, account = text.as_text(merged, views), dataclasses.asdict(merged.account)
    assert [words for words in SLOW[name].says if words not in shown] == [], shown
    assert sum(account.values()) == pytest.approx(merged.steps.mean)
    with_lines = sum(each.idle_seconds or 0 for each in (*merged.costs, *merged.syncs))
    assert with_lines == pytest.approx(merged.steps.mean - account["gpu"], abs=1e-5)
    (tmp_path / "report.json").write_text(report.as_json(merged))
    assert report.load(tmp_path / "report.json") == merged


@pytest.mark.parametrize(
    ("name", "cause"), [("loader", "loader"), ("launches", "launches"), ("host_work", "host")]
)
def test_the_largest_cause_comes_first(name, cause):
    merged, _ = merge(handed_in(name))
    assert [each.cause for each in merged.costs if each.group == 0] == [cause]
    assert getattr(merged.account, cause) > 0.7 * merged.steps.mean


def test_behind_a_stalling_loader_nothing_else_gains():
    merged, _ = merge(handed_in("loader"))
    assert merged.steps.seconds < merged.steps.mean / 2
    assert [each.cause for each in merged.costs if each.saves_alone] == ["loader"]


def test_ranks_share_their_entries():
    ranks = [dataclasses.replace(handed_in("launches"), rank=rank) for rank in (0, 1)]
    assert merge(*ranks)[0].costs == merge(ranks[0])[0].costs


def at(line, function="train", role="user"):
    return Caller("train.py", line, function, f"line {line}", role)


def launches(stack, count, seconds=20e-6, name="kernel", blocks=1):
    return [HostCall(seconds, 0, (GpuWork(0, 2e-6, name, blocks=blocks),), stack=stack)] * count


def model_of(steps, *waits, inner=()):
    seen = outcome(steps, waits)
    seen.stacks = [(), (at(3), at(10, "net.Net.forward"), *inner)]
    return seen


def test_a_cuda_graph_is_ranked_only_with_the_waits_that_block_it():
    wait = step("w0")[0]._replace(stack=1)
    merged, _ = merge(model_of([[*launches(1, 500), wait]] * 3, "x.item()"))
    [model], [read] = merged.costs, merged.syncs
    assert (model.line, model.saves_alone, model.group, read.group) == (3, 0, 0, 0)
    assert "a CUDA graph is blocked by the waits at train.py:8" in model.details


@pytest.mark.parametrize(("sizes", "first"), [((1, 2, 3), "planning"), ((1, 1, 1), "the model")])
def test_with_changing_shapes_planning_is_ranked_and_a_cuda_graph_is_not(sizes, first):
    steps = [[*launches(1, 500), *launches(1, 20, 1e-3, "cudnn::x", size)] for size in sizes]
    merged, _ = merge(model_of(steps, inner=[at(1, "torch.nn.Conv2d.forward", "library")]))
    assert [each.what[: len(first)] for each in merged.costs if each.group is not None] == [first]


def test_the_kernels_that_list_a_mask_go_with_its_wait():
    listing = [*launches(1, 4, name="cub::DeviceSelect"), *launches(1, 1, name="index_elementwise")]
    turn = [step("w0")[0]._replace(stack=1), *listing, *launches(2, 5)]
    seen = outcome([turn * 50] * 3, ["x[mask]"])
    seen.stacks = [(), (at(7),), (at(8),)]
    merged, _ = merge(seen)
    assert merged.prediction.seconds == pytest.approx(50 * 6 * 20e-6, rel=0.02)


@pytest.mark.parametrize(("source", "together"), [("torch.ones(n)", True), ("print(n)", False)])
def test_a_tensor_that_is_filled_on_the_host_is_cured_with_its_upload(source, together):
    upload = HostCall(0, 0, (GpuWork(0, 0.002, "Memcpy HtoD", (), 0.0),), ((0, 0),), 0, 0, 2)
    seen = outcome([[HostCall(0.03, 0, stack=1), upload, *launches(2, 5)]] * 3, ["x.cuda()"])
    seen.stacks = [(), (at(7)._replace(source=source),), (at(8),)]
    merged, _ = merge(seen)
    assert (merged.costs[0].group, merged.syncs[0].group) == (0, 0 if together else 1)


def test_a_forward_in_an_optimizers_closure_is_the_models():
    stepping = at(3), at(1, "torch.optim.optimizer.wrapper", "optimizer")
    seen = outcome([[*launches(1, 100), *launches(2, 500)]] * 3, [])
    seen.stacks = [(), stepping, (*stepping, at(20, "training_step"), at(10, "Net.forward"))]
    seen.optimizers = {1: OptimizerFacts("RMSprop", None, False)}
    model, optimizer = merge(seen)[0].costs
    assert (model.line, model.what[:22]) == (20, "the model launches 500")
    assert optimizer.what.startswith("RMSprop launches 100") and "foreach=True" in optimizer.cure


@pytest.mark.parametrize(
    ("inside", "source", "what"),
    [
        (["lightning.pytorch.trainer.Trainer.fit"], "fit(torch.rand(9))", "the framework's"),
        (["tqdm.std.tqdm.update", "transformers.trainer.Trainer.train"], "train()", "logging"),
        (["copy.deepcopy"], "self.log('loss', loss)", "logging"),
        ([], "y = np.exp(x).log()", "NumPy"),
        (["queue.Queue.get"], "batch = ready.get()", "waiting for another"),
        ([], "update(table)", "work on the host"),
    ],
)
def test_host_work_is_named_by_what_runs_and_then_by_the_lines_text(inside, source, what):
    assert remedies.for_host_work(inside, source)[0].startswith(what)


PROGRAM = """\
import time, torch
torch.cuda.init()

class Slow(torch.utils.data.Dataset):
    def __len__(self):
        return 1000

    def __getitem__(self, index):
        time.sleep(0.005)
        return torch.ones(2), "to" in vars(torch.Tensor)

class Block(torch.nn.Linear):
    def forward(self, x):
        for _ in range(50):
            torch.launch()
        torch.wait()
        return super().forward(x)

def batches():
    yield from torch.utils.data.DataLoader(Slow(), 2, num_workers=WORKERS)

model = torch.nn.Sequential(Block(2, 2))
optimizer = torch.optim.Adam(model.parameters())
for x, is_hooked in batches():
    model(x).sum().backward()
    time.sleep(0.004)  # </script><b>\x1b`
    optimizer.step()
    print(is_hooked.any().item())
"""


@pytest.mark.parametrize("options", [[], ["--step=program.py:27"]])
def test_the_recorder_finds_each_line(traced, options):
    found, _ = traced(PROGRAM.replace("WORKERS", "0"), "--steps=24", *options)
    costs = {each["line"]: each for each in found["costs"] if each["saves_alone"] is not None}
    assert costs[20]["cause"] == "loader" and "program.py:9" in costs[20]["details"][1]
    assert costs[26]["what"] == "sleeping"
    assert found["steps"]["loader_seconds"] >= 0.01 and found["prediction"]["kernels"] == 50
    assert [each["line"] for each in found["syncs"][0]["callers"]] == [25]


def test_a_loaders_workers_run_without_our_hooks(traced):
    found, result = traced(PROGRAM.replace("WORKERS", "1"), "--steps=24")
    assert set(result.stdout.split()) == {"False"}
    assert any(
        each["details"][0].startswith("1 worker,") for each in found["costs"] if each["details"]
    )


def test_the_page_holds_the_users_text_only_as_data(traced, tmp_path):
    traced(PROGRAM.replace("WORKERS", "0"), "--steps=24", "--html=page.html")
    html = (tmp_path / "page.html").read_text()
    data = json.loads(re.search(r'type="application/json">(.*?)</script>', html)[1])
    sources = [entry[2] for _, entries in data["sections"] for entry in entries]
    assert r"time.sleep(0.004)  # </script><b>\x1b`" in sources
    assert "<b>" not in html and not re.search(r"innerHTML|https?:|src=|href=", html)
    assert [lane["title"] for lane in data["lanes"]][:2] == ["Now: host", "Now: GPU"]


def test_a_report_without_a_profile_still_has_a_page():
    assert "no GPU work was watched" in page.as_html(*merge())
