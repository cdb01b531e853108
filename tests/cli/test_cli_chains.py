"""Why a line is hot, and which findings belong together."""

import json

import pytest
from cli_samples import put

MAIN = """\
import time
import torch
from kit.steps import score

model = torch.nn.Linear(1, 1).cuda()
for x in torch.utils.data.DataLoader([]):
    (out := model(x.cuda())).backward()
    score(out)
for _ in range(9):
    score(model(out))
start = time.time()
model(out)
print(time.time() - start)
"""
STEPS = "def score(out):\n    return read(out)\n\n\ndef read(out):\n    return float(out)\n"


@pytest.fixture(autouse=True)
def project(in_empty_project):
    put("main.py", MAIN)
    put("kit/steps.py", STEPS)


def test_full_gives_the_chain_and_puts_wrong_timers_first(torchsync):
    out = torchsync("check").out
    assert out.startswith("main.py:13:7: TSY301")
    assert [line.partition("from: ")[2] for line in out.splitlines() if "from: " in line] == [
        "main.py:6: for x in torch.utils.data.DataLoader([]):",
        "main.py:8: score(out)",
        "kit/steps.py:2: return read(out)",
    ]


def test_json_and_sarif_give_the_chain_and_the_rank(torchsync, findings):
    (severity, chain), timer = findings(fields="severity chain")
    assert (severity, timer) == ("warning", ("error", []))
    way = [("main.py", 6), ("main.py", 8), ("kit/steps.py", 2)]
    assert [(stop["path"], stop["line"]) for stop in chain] == way
    wait, timer = json.loads(torchsync("check", "--format=sarif").out)["runs"][0]["results"]
    flow = [
        s["location"]["physicalLocation"]
        for s in wait["codeFlows"][0]["threadFlows"][0]["locations"]
    ]
    places = [(stop["artifactLocation"]["uri"], stop["region"]["startLine"]) for stop in flow]
    assert places == [*way, ("kit/steps.py", 6)]
    assert (wait["level"], timer["level"]) == ("warning", "error")


def test_by_loop_lists_a_wait_under_each_loop_with_the_strict_ones(torchsync):
    status, out, _ = torchsync("check", "--by-loop")
    assert status == 1
    assert [" ".join(line.split()[:2]) for line in out.splitlines() if line] == [
        "main.py:6: for",
        "2 waits",
        "kit/steps.py:6:12: TSY103",
        "main.py:7:19: TSY108",
        "main.py:9: for",
        "1 wait",
        "kit/steps.py:6:12: TSY103",
    ]
    assert torchsync("check", "--by-loop", "--format=json").status == 2
