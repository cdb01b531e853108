"""`torchsync compare`."""

import dataclasses
import json
import os
import sys

import pytest
from samples import FOLDER

from flake8_torchsync.cli.main import main
from flake8_torchsync.runtime.records import LibraryLine
from flake8_torchsync.runtime.reporting import report
from flake8_torchsync.runtime.reporting.comparison import compare
from flake8_torchsync.runtime.reporting.report import (
    Prediction,
    Process,
    ReportedWait,
    Steps,
    TraceReport,
)

# Format 1 as it was first written, and with the fields for steps, libraries and processes.
STORED, STORED_WITH_STEPS = (FOLDER / "stored" / f"trace-1{end}.json" for end in ("", "-steps"))


def wait(source, line=1, file="/old/train.py", kind="sync", inner=None, per_step=1.0):
    library = inner and LibraryLine("/site-packages/lib/loop.py", line, "lib.loop.run", inner)
    return ReportedWait(
        file, line, source, kind, inner and "lib.fit", 9, 0.1, library, per_step=per_step
    )


def run_of(*waits, seconds=0.010, name="SGD.step()"):
    steps = Steps(
        name, 40, 30, 20, seconds, (seconds * 0.99, seconds * 1.01), seconds, seconds / 100
    )
    return TraceReport(1, None, 5.0, list(waits), True, steps, None, [Process(None, 9, steps)])


def changes(old, new):
    found = compare(run_of(*old), run_of(*new))
    return [each.line for each in found.gone], [each.line for each in found.new]


@pytest.mark.parametrize(
    "moved",
    [
        wait("total += loss.item()", 40),
        wait("total += loss.item()", 40, "/new/checkout/train.py"),
        wait("total += loss.item()", 40, "/old/loops.py"),
        wait("total  +=  loss.item()  # for the log", 40),
        wait("total_loss += loss.item()", 40),
    ],
)
def test_a_wait_is_the_same_after_a_move_or_a_small_edit(moved):
    assert changes([wait("total += loss.item()", 12)], [moved]) == ([], [])


@pytest.mark.parametrize(
    "other",
    [
        wait("if grads.isnan().any():", 12),
        wait("correct += hits.item()", 12),
        wait("total += loss.item()", 12, kind="upload"),
    ],
)
def test_another_wait_on_the_same_line_is_new(other):
    assert changes([wait("total += loss.item()", 12)], [other]) == ([12], [12])


def test_lines_that_read_the_same_are_counted():
    once, again = wait("loss.item()", 3), wait("loss.item()", 8)
    assert changes([once], [once, again]) == ([], [8])
    assert changes([once, again], [once]) == ([8], [])


def test_a_copy_in_another_file_is_the_new_one():
    kept, copy = wait("loss.item()", 3), wait("loss.item()", 8, "/old/a.py")
    assert changes([kept], [copy, kept]) == ([], [8])


def test_a_librarys_waits_are_matched_by_its_own_lines():
    old = [wait("fit(a)", 1, inner="if isnan(loss):"), wait("fit(a)", 2, inner="batch.to(device)")]
    new = [wait("fit(b, c=2)", 7, inner="batch.to(device)"), wait("fit(a)", 8, inner="n.item()")]
    assert changes(old, new) == ([1], [8])


def test_a_report_without_library_lines_covers_all_the_lines_of_its_call():
    whole = TraceReport(
        1, None, 5.0, [ReportedWait("/old/train.py", 1, "fit()", "sync", "lib.fit", 18, 0.1)]
    )
    split = run_of(wait("fit()", 4, inner="a.item()"), wait("fit()", 5, inner="bool(b)"))
    for found in (compare(whole, split), compare(split, whole)):
        assert (found.gone, found.new, len(found.kept)) == ([], [], 2)


@pytest.fixture
def command(tmp_path, capsys):
    def command(old, new, *options):
        paths = [tmp_path / "old.json", tmp_path / "new.json"]
        for path, content in zip(paths, (old, new), strict=True):
            path.write_bytes(
                content if isinstance(content, bytes) else report.as_json(content).encode()
            )
        return main(["compare", *options, *map(str, paths)]), "".join(capsys.readouterr())

    return command


def test_a_cure_shows_its_gain(command):
    status, text = command(run_of(wait("loss.item()")), run_of(seconds=0.008))
    assert status == 0
    assert "1 wait went, 0 came" in text and "Gone: /old/train.py:1: sync, once a step" in text
    assert "took 10.0 ms, and now takes 8.00 ms (20% less)." in text


def test_a_test_that_is_made_rare_is_no_new_wait(command):
    rare = wait("if step % 100 == 0 and torch.isnan(loss):", per_step=0.01)
    status, text = command(run_of(wait("if torch.isnan(loss):")), run_of(rare))
    assert status == 0 and "Less often: " in text and "once in 100 steps, was once a step" in text


def test_a_change_within_the_noise_or_of_another_step_says_so(command):
    text = command(run_of(), run_of(seconds=0.0101, name="calls of Net"))[1]
    assert "within the noise" in text and "The steps may differ" in text


@pytest.mark.parametrize(
    ("before", "after", "status"),
    [(None, 1, 1), (1, 2, 1), (0.02, 1, 1), (0.02, 0.05, 0), (2, 1, 0)],
)
def test_a_new_or_more_frequent_wait_fails(command, before, after, status):
    old = run_of(*[wait("loss.item()", per_step=before)] * bool(before))
    new = run_of(wait("loss.item()", per_step=after))
    assert command(old, new)[0] == status
    found = json.loads(command(old, new, "--format=json")[1])
    assert len(found["new"] + found["more_often"]) == status


def test_the_mean_decides_where_the_median_hides_a_loaders_stalls(command):
    old, new = run_of(seconds=0.077), run_of(seconds=0.052)
    old.steps.seconds = 0.050
    assert "(32% less).\nThroughput changed by +48.1% (95% interval: +3" in command(old, new)[1]
    found = json.loads(command(old, new, "--format=json")[1])["throughput"]
    assert found["interval"][0] < found["change"] < found["interval"][1]
    assert (found["by"], found["within_noise"]) == ("mean", False)


def test_against_a_report_without_a_mean_both_medians_are_taken(command):
    new = run_of(seconds=0.2)
    new.steps.seconds = 0.033
    text = command(STORED_WITH_STEPS.read_bytes(), new)[1]
    assert "took 66.0 ms, and now takes 33.0 ms" in text and "These are medians" in text


def test_a_step_that_the_gpu_paces_is_compared_more_finely(command):
    runs = run_of(seconds=0.0100), run_of(seconds=0.0104)
    assert "within the noise" in command(*runs)[1]
    for run in runs:
        run.prediction = Prediction(run.steps.mean, "gpu", 0.002, run.steps.mean, [], 0)
    assert "within the noise" not in command(*runs)[1]


@pytest.mark.parametrize(
    ("seconds", "limit", "status", "words"),
    [
        (0.013, "20", 1, "exceeds the slowdown of 20%"),
        (0.013, "35%", 0, "is within the slowdown"),
        (0.0103, "1", 0, "The noise is wider"),
        (0.008, "0", 0, "is within the slowdown"),
    ],
)
def test_max_slowdown_judges_by_time_alone(command, seconds, limit, status, words):
    found = command(run_of(), run_of(wait("a.item()"), seconds=seconds), f"--max-slowdown={limit}")
    assert found[0] == status and words in found[1]


def test_max_slowdown_does_not_pass_what_it_cannot_judge(command):
    status, text = command(STORED.read_bytes(), run_of(), "--max-slowdown=5")
    assert status == 2 and "needs timed steps" in text


@pytest.mark.parametrize("limit", ["-1", "nan", "five", "2,5"])
def test_max_slowdown_takes_only_a_percentage(command, capsys, limit):
    with pytest.raises(SystemExit):
        command(run_of(), run_of(), f"--max-slowdown={limit}")
    assert "must be a percentage" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("facts", "faster", "same", "slower"),
    [
        ({"kind": "unpinned-upload", "blocks": False}, 0, 0, 1),
        ({"per_step": 0.0}, 0, 0, 1),  # hoisted out of the loop
        ({"blocks": True, "idle_seconds": 0.00002}, 0, 1, 1),
        ({"blocks": True, "idle_seconds": 0.001}, 1, 1, 1),
        ({"per_step": 0.01, "seconds_per_step": 0.00002}, 0, 1, 1),
    ],
)
def test_a_harmless_wait_passes(command, facts, faster, same, slower):
    new = dataclasses.replace(wait("scale = upload(scale)"), **facts)
    results = [command(run_of(), run_of(new, seconds=each)) for each in (0.008, 0.010, 0.013)]
    assert [status for status, _ in results] == [faster, same, slower]
    assert all(("New, and harmless: " in text) == (not status) for status, text in results)


def stepless(count, seconds, ranks=1, **more):
    entry = ReportedWait(
        "gen.py", 4, "t.item()", "sync", None, count * ranks, by_process=[count] * ranks
    )
    return TraceReport(1, None, seconds, [entry], **more)


def uncounted(seen):
    return Steps("SGD.step()", seen, 0, 0, None, None)


@pytest.mark.parametrize(
    ("old", "new", "verdict"),
    [
        (stepless(6, 3.8), stepless(6000, 34), "more_often"),
        (stepless(100, 9), stepless(200, 9), "more_often"),
        (stepless(6000, 34), stepless(6, 3.8), "less_often"),
        (stepless(100, 9), stepless(100, 3), "kept"),
        (stepless(100, 3), stepless(110, 9), "kept"),
        (stepless(1, 9), stepless(2, 9), "kept"),
        (stepless(100, 9), stepless(100, 9, ranks=8), "kept"),
        (stepless(100, 10), stepless(1000, 100), "with_length"),
        (stepless(1000, 100), stepless(100, 10), "with_length"),
        (stepless(20, 10, cuda_seconds=2), stepless(120, 20, cuda_seconds=12), "with_length"),
        (stepless(6, 3, cuda_seconds=0.0005), stepless(6000, 3.5, cuda_seconds=0.5), "more_often"),
        (stepless(3, 9, steps=uncounted(3)), stepless(9, 9, steps=uncounted(9)), "with_length"),
        (run_of(wait("t.item()")), stepless(6000, 34), "more_often"),
        (stepless(6000, 34), run_of(wait("t.item()")), "less_often"),
    ],
)
def test_without_steps_counts_are_held_against_the_runs_length(command, old, new, verdict):
    found = compare(old, new)._asdict()
    assert found.pop("length")
    assert [name for name, waits in found.items() if waits] == [verdict]
    assert command(old, new)[0] == (verdict == "more_often")


def test_a_verdict_without_steps_says_what_it_rests_on(command):
    runs = stepless(6, 4), stepless(6000, 34)
    text = command(*runs)[1]
    assert "1 grew, 0 stayed" in text and "sync, 6,000 times, was 6 times" in text
    assert "8.50 times as long, by the time with start-up" in text
    length = json.loads(command(*runs, "--format=json")[1])["length"]
    assert length == {"ratio": 8.5, "by": "seconds"}


def test_a_count_that_follows_the_runs_length_is_shown_and_has_not_stayed(command):
    text = command(stepless(6, 4), stepless(600, 400))[1]
    assert "1 changed with the run's length, 0 stayed" in text and "600 times, was 6 times" in text


@pytest.mark.parametrize(("written", "warns"), [(2**31 - 1, True), (0, False)])
def test_a_report_that_a_crash_left_in_place_is_pointed_out(tmp_path, command, written, warns):
    (tmp_path / "new.crashed.json").touch()
    os.utime(tmp_path / "new.crashed.json", (written, written))
    assert ("not of the latest run" in command(run_of(), run_of())[1]) == warns


def test_the_users_text_cannot_drive_the_terminal(command):
    text = command(run_of(), run_of(wait("\x1b[2J", file="a\udcff\n.py"), name="\x07"))[1]
    assert text.replace("\n", "").isprintable() and r"a\udcff\n.py" in text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_stored_report_of_format_1_opens(command, encoding):
    status, text = command(STORED.read_bytes(), STORED.read_text().encode(encoding))
    assert status == 0 and "0 waits went, 0 came, 3 stayed" in text


def test_a_stored_report_with_steps_is_compared_by_them(command):
    status, text = command(STORED_WITH_STEPS.read_bytes(), STORED_WITH_STEPS.read_bytes())
    assert status == 0 and "0 came, 2 stayed\nA step took 66.0 ms" in text
    assert "judged by their counts" not in text


@pytest.mark.parametrize("file", [STORED, STORED_WITH_STEPS], ids=lambda file: file.name)
def test_every_field_of_format_1_is_still_written(file):
    def holds(new, old):
        if isinstance(old, dict):
            return all(key in new and holds(new[key], each) for key, each in old.items())
        if isinstance(old, list):
            return len(new) == len(old) and all(map(holds, new, old))
        return new == old

    assert holds(json.loads(report.as_json(report.load(file))), json.loads(file.read_text()))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"torchsync trace: no waits", "is not a report"),
        (b"", "is not a report"),
        (b"[]", "is not a report"),
        (b'{"version": 1, "rank": null, "seconds": 1}', "`syncs`"),
        (b'{"version": 2}', "has format 2"),
        (TraceReport(1, None, 1.0, [], watched=False), "no GPU work was watched"),
        (
            TraceReport(1, None, 1.0, [], False, crash="it raised OSError"),
            "crashed (it raised OSError)",
        ),
    ],
)
def test_what_cannot_be_compared_is_an_error(command, content, cause):
    status, text = command(run_of(), content)
    assert status == 2 and "new.json" in text and cause in text


def test_it_needs_no_torch(tmp_path, run):
    (tmp_path / "torch.py").write_text("raise SystemExit('torch was imported')")
    result = run(sys.executable, "-m", "flake8_torchsync", "compare", STORED, STORED)
    assert (result.returncode, result.stderr) == (0, "")
