"""From what the processes saw to the report, its picture and its timeline."""

import dataclasses
import json
from itertools import pairwise

import pytest
from timelines import outcome, recorded, step

from flake8_torchsync.config import Settings
from flake8_torchsync.runtime import Sync, wording
from flake8_torchsync.runtime.outcome import Outcome
from flake8_torchsync.runtime.records import LibraryLine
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
        ("h30 g50 w0", "takes 80.0 ms, and would take 50.0 ms without its waits (38% less)"),
        ("g50 h30 w0", "takes 50.0 ms and is bound by the GPU; its waits cost nothing"),
        ("g30 h50 w0", "takes 50.0 ms and is bound by the host; its waits cost nothing"),
        ("h30 g50", "takes 50.0 ms, is bound by the GPU, and typically has no waits"),
    ],
)
def test_the_verdict_comes_first(steps, verdict):
    shown = text.as_text(*merge(process(steps, "loss.item()")))
    assert shown.startswith(f"torchsync trace: a step {verdict}\n")


def test_lines_are_ranked_by_gain_and_not_by_the_time_blocked():
    merged, views = merge(process("h4 g50 w0 g9 w1 w2", "long()", "second()", "the_third()"))
    assert [(each.source, each.group) for each in merged.syncs] == [
        ("second()", 0),
        ("the_third()", 0),
        ("long()", None),
    ]
    shown = text.as_text(merged, views)
    assert "1. Remove these 2 together to save 4.0" in shown and "alone saves 0.00 ms" in shown
    assert "These gain nothing:\n\n[c] train.py:6: sync, once a step, blocked 50.0 ms" in shown


def test_a_wait_without_a_line_is_kept_and_mentioned():
    steps = [[*step("h30 g50 w0"), HostCall(0, 0, waits_for=((0, 0),))]] * 3
    shown = text.as_text(*merge(outcome(steps, ["loss.item()"])))
    assert "its waits cost nothing" not in shown and "does not announce" in shown


def test_the_picture_shows_both_lanes_now_and_as_predicted():
    shown = text.as_text(*merge(process("h20 g44 w0", "loss.item()")), unicode=False)
    assert shown.splitlines()[2:6] == [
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
        (8, "unpinned-download", "not found statically"),
        (3, "sync", "not found statically"),
        (8, "synchronize", "explicit"),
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
