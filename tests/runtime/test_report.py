"""From what the processes saw to the report, its picture and its timeline."""

import dataclasses
import json
from itertools import pairwise

import pytest
from timelines import outcome, recorded, step

from flake8_torchsync.config import Settings
from flake8_torchsync.runtime import Sync, wording
from flake8_torchsync.runtime.records import LibraryLine
from flake8_torchsync.runtime.replay.outcome import Caller, Outcome
from flake8_torchsync.runtime.replay.timeline import HostCall
from flake8_torchsync.runtime.reporting import merging, perfetto, report, text
from flake8_torchsync.runtime.reporting.findings import Linter


def merge(*outcomes, lint=lambda sync: None):
    return merging.merge(outcomes, 0, 9.0, lint)


def process(steps, *sources, **more):
    return outcome([step(steps)] * 3, sources, **more)


@pytest.mark.parametrize(
    ("steps", "verdict"),
    [
        ("h30 g50 w0", "With only its waits removed, it would take 50.0 ms (38% less)."),
        ("g50 h30 w0", "It is bound by the GPU.\nRemoving only its waits gains nothing."),
        ("g30 h50 w0", "the GPU is idle for 40% of it\nRemoving only its waits gains nothing."),
        ("h30 g50", "It is bound by the GPU.\nIt typically has no waits."),
    ],
)
def test_the_verdict_comes_first(steps, verdict):
    head = text.as_text(*merge(process(steps, "loss.item()"))).partition("\n\n")[0]
    assert head.startswith("torchsync trace: a step takes ") and head.endswith(verdict)


def test_lines_are_ranked_by_gain_and_not_by_the_time_blocked():
    merged, views = merge(process("h4 g50 w0 g9 w1 w2", "long()", "second()", "the_third()"))
    assert [(each.source, each.group) for each in merged.syncs] == [
        ("second()", 0),
        ("the_third()", 0),
        ("long()", None),
    ]
    shown = text.as_text(merged, views)
    assert "1. Cure these 2 together to save 4.0" in shown and "alone saves 0.00 ms" in shown
    assert (
        "gain nothing as things stand:\n\n[c] train.py:6: sync, once a step, blocked 50.0 ms"
        in shown
    )


def test_a_wait_without_a_line_is_kept_and_mentioned():
    steps = [[*step("h30 g50 w0"), HostCall(0, 0, waits_for=((0, 0),))]] * 3
    shown = text.as_text(*merge(outcome(steps, ["loss.item()"])))
    assert "while those that were not replayed remain" in shown and "does not announce" in shown


def test_the_picture_shows_both_lanes_now_and_as_predicted():
    shown = text.as_text(*merge(process("h20 g44 w0", "loss.item()")), unicode=False)
    assert shown.split("\n\n")[2].splitlines()[:4] == [
        "now      host " + "#" * 20 + "a" * 44,
        "         GPU  " + "." * 20 + "#" * 44,
        "no waits host " + "#" * 20 + "." * 24,
        "         GPU  " + "#" * 44,
    ]
    assert shown.isascii()


def test_the_timeline_names_each_wait_and_its_slices_nest():
    events = json.loads(perfetto.as_json(*merge(recorded("prefetching"))))["traceEvents"]
    titles = {each["args"]["name"] for each in events if each["ph"] == "M"}
    assert titles == {"now", "no waits", "host", "GPU 0, stream 7", "GPU 0, stream 13"}
    waits = [(each["pid"], each["name"]) for each in events if each.get("cat") == "wait"]
    assert (
        waits
        == [
            (1, "train.py:28: side.synchronize()  # stream"),
            (1, "train.py:19: loss.item()  # loss"),
        ]
        * 3
    )
    slices = [each for each in events if each["ph"] == "X" and each["name"] != "step"]
    for a, b in pairwise(sorted(slices, key=lambda each: (each["pid"], each["tid"], each["ts"]))):
        assert (a["pid"], a["tid"]) != (b["pid"], b["tid"]) or a["ts"] + a["dur"] <= b["ts"] + 1e-6


def test_ranks_are_merged_by_line_whatever_order_they_met_them_in():
    first = process("h3 g5 n1 w0 w1", "log()", "check_all()", rank=0)
    second = process("h3 g5 n1 w0", "check_all()", rank=1)
    merged, views = merge(second, Outcome(), first)
    assert {each.source: each.by_process for each in merged.syncs} == {
        "log()": [30, 0],
        "check_all()": [30, 30],
    }
    assert merged.prediction.seconds == pytest.approx(0.006, rel=0.01)
    assert "only in rank 0" in text.as_text(merged, views)


def test_if_one_rank_has_no_profile_nothing_is_predicted():
    blind = dataclasses.replace(process("h3 g5 w0", "log()", rank=1), profile=[], obstacle="why")
    merged, views = merge(process("h3 g5 w0", "log()", rank=0), blind)
    assert (merged.prediction, views, merged.notes) == (None, [], ["Nothing is predicted: why."])


def test_a_written_report_reads_back_the_same(tmp_path):
    seen = recorded("unpinned_batches")
    seen.syncs[0].library = LibraryLine("a\udcff.py", 3, "a.f", "x.to(y)")
    merged, _ = merge(seen)
    (tmp_path / "report.json").write_text(report.as_json(merged))
    assert report.load(tmp_path / "report.json") == merged


PROGRAM = """\
import torch

pinned = torch.empty(1 << 24, pin_memory=True)
for step in range(100):
    scaled = pinned / 255
    inputs = scaled.to("cuda", non_blocking=True)
    kept = inputs.unique()
    print(kept.sum().item())
"""


@pytest.mark.parametrize(
    ("line", "kind", "verdict"),
    [
        (6, "unpinned-upload", "TSY201 `"),
        (7, "sync", "TSY106 (strict) "),
        (8, "sync", "TSY103 `"),
        (8, "unpinned-download", "cure: copy into a contiguous tensor"),
        (3, "sync", "cure: a value is read"),
        (8, "synchronize", "cure: it is explicit"),
    ],
)
def test_the_report_names_the_rule_that_predicts_a_wait(tmp_path, line, kind, verdict):
    (tmp_path / "program.py").write_text(PROGRAM)
    sync = Sync(str(tmp_path / "program.py"), line, "source", kind, None, 1, 0.5)
    merged, _ = merge(Outcome(None, True, [sync], [(0, 0.0)]), lint=Linter(Settings()))
    assert f"\n    source\n    {verdict}" in text.as_text(merged)


def test_the_users_text_carries_no_terminal_escapes():
    sync = Sync("a\x1b[2J\n.py", 1, "x  # \x1b]0;é\x07\x9b\u202e", "sync", "f\r", 1200, 1.5)
    assert wording.describe(sync).split("\n") == [
        r"a\x1b[2J\n.py:1: sync inside f\r, 1,200 times, 1.50 s",
        r"    x  # \x1b]0;é\x07\x9b\u202e",
    ]
    sync.library = LibraryLine("\x1b", 1, "f", "\x07")
    merged, _ = merge(Outcome(None, True, [sync], [(0, 0.0)], "calls of \x1b", 12, 2))
    for shown in (text.as_text(merged), report.as_json(merged)):
        assert shown.replace("\n", "").isprintable()
    assert json.loads(report.as_json(merged))["syncs"][0]["source"] == sync.source


def shown_for(tmp_path, source, line, *callers, **more):
    """The report of a wait on each step, under callers that are lines of the same file."""
    file = tmp_path / "program.py"
    file.write_text(source)
    sync = Sync(
        str(file), line, source.splitlines()[line - 1].strip(), "sync", None, 30, 0.5, **more
    )
    stack = tuple(Caller(str(file), each, "f", "", "user") for each in (*callers, line))
    seen = Outcome(None, True, [sync], [(30, 0.5)], "SGD.step()", 40, 30)
    seen.stacks, seen.reached = [(), stack], {0: 1}
    return text.as_text(merge(seen, lint=Linter(Settings()))[0]).replace(f"{tmp_path}/", "")


TWO_CALLERS = """\
import torch

def count(scores: torch.Tensor):
    return scores.sum().item()

def evaluate(model, loader):
    for batch in loader:
        model(batch.cuda()).sum().backward()
        print(count(model(batch.cuda())))

def train(model, batch, callback):
    callback(model(batch))
"""


def test_the_way_that_ran_is_cited_and_not_the_linters(tmp_path):
    shown = shown_for(tmp_path, TWO_CALLERS, 4, 12)
    assert "called from program.py:12\n    TSY10" in shown and "evaluate" not in shown


def test_a_line_that_the_linter_takes_for_cold_gets_its_cure_and_the_reason(tmp_path):
    source = (
        "import torch\n\ndef setup(x: torch.Tensor):\n    return x.cuda().unique()\n\nsetup(X)\n"
    )
    assert "TSY106 (the linter does not see that it repeats)" in shown_for(tmp_path, source, 4)


@pytest.mark.parametrize(
    ("source", "cure"),
    [
        ("kept = found().nonzero()", "`nonzero` waits; use `torch.nonzero_static`"),
        ("ten = Tensor([10.0])", "a value from the host is uploaded"),
        ("kept = boxes[valid]", "a mask is counted"),
        ("assert (boxes[:, 0] > 0).all()", "a value is read"),
        ("loss.backward()", "a derivative waits"),
    ],
)
def test_a_wait_that_the_linter_cannot_see_gets_the_cure_of_its_operation(tmp_path, source, cure):
    assert cure in shown_for(tmp_path, source, 1)


def test_a_users_line_is_shown_once_however_many_lines_of_a_library_wait_under_it():
    inner = [LibraryLine("/site-packages/lib.py", line, "lib.f", "x.item()") for line in range(22)]
    syncs = [Sync("train.py", 7, "fit()", "sync", "lib.fit", 30, 0.1, each) for each in inner]
    syncs[-1].cure = "turn it off"
    merged, _ = merge(Outcome(None, True, syncs, [(30, 0.1)] * 22, "SGD.step()", 40, 30))
    shown = text.as_text(merged)
    assert shown.count("train.py:7") == 1 and "22 times a step" in shown
    assert "18 more lines" in shown and "lib.py:21 (once a step" in shown and "turn it off" in shown
