"""Reading profiles, playing them again, and choosing what to remove."""

import pytest
from timelines import RECORDED, load, step

from flake8_torchsync.runtime.replay import gains, kineto, ranks
from flake8_torchsync.runtime.replay.calibration import calibrated
from flake8_torchsync.runtime.replay.play import host_seconds, play
from flake8_torchsync.runtime.replay.timeline import GpuWork, HostCall, Notes

NAMES = sorted(file.stem for file in RECORDED.glob("*.json"))


def read(events, notes):
    return kineto.read(events, notes).steps


def milliseconds(value):
    return pytest.approx(value / 1000, rel=0.01)


@pytest.mark.parametrize("name", NAMES)
def test_a_recorded_loop_is_predicted_within_five_points(name):
    stored, events, notes = load(name)
    steps = calibrated(read(events, notes), stored["step_seconds"])
    assert play(steps) == pytest.approx(stored["step_seconds"], rel=0.15)
    tags = [source.rpartition("# ")[2] for source in stored["waits"]]
    for removed, real in stored["real_gains"].items():
        predicted = 1 - play(steps, set(map(tags.index, removed.split()))) / play(steps)
        assert predicted == pytest.approx(real, abs=0.05), removed


@pytest.mark.parametrize(
    ("name", "sites"),
    [("large_layers", [0] * 24), ("prefetching", [0, 1]), ("unpinned_batches", [0, 1])],
)
def test_each_wait_in_a_profile_gets_its_line(name, sites):
    for calls in read(*load(name)[1:]):
        assert [call.site for call in calls if call.waits_for is not None] == sites


def test_a_wait_that_no_hook_saw_is_not_given_to_the_next_line():
    _, events, notes = load("prefetching")
    notes = notes._replace(marks=[mark for mark in notes.marks if mark.site == 1])
    for calls in read(events, notes):
        assert [call.site for call in calls if call.waits_for is not None] == [None, 1]


def test_warnings_that_come_late_and_together_name_the_waits_before_them():
    _, events, notes = load("large_layers")
    late = [notes.marks[index // 24 * 24 + 23] for index in range(len(notes.marks))]
    for calls in read(events, notes._replace(marks=late)):
        assert [call.site for call in calls if call.waits_for is not None] == [0] * 24


def test_a_stream_that_waits_for_another_is_read_so():
    first = next(call for call in read(*load("prefetching")[1:])[0][1:] if call.work).work[0]
    assert (first.stream, (13, 1) in first.needs) == (7, True)  # the copy of the step before


def test_a_profile_without_gpu_work_is_refused():
    _, events, notes = load("prefetching")
    with pytest.raises(ValueError, match="no GPU work"):
        read([each for each in events if each["cat"] == "cuda_runtime"], notes)


def test_standing_before_a_full_queue_is_not_the_hosts_work():
    def event(kind, name, start, length, number):
        facts = {"correlation": number}
        return {"ph": "X", "cat": kind, "name": name, "ts": start, "dur": length, "args": facts}

    events, time = [], 100
    for number in range(3000):  # kernels of 1 ms, launches of 10 microseconds
        end = max(time, 110 + (number - 1024) * 1000) + 10
        events.append(event("cuda_runtime", "cudaLaunchKernel", time, end - time, number))
        events.append(event("kernel", "long", 110 + number * 1000, 1000, number))
        time = end
    anchors = [*range(5), *range(time + 10, time + 15)]
    events += [event("cuda_runtime", "cudaStreamQuery", each, 0, -each - 1) for each in anchors]
    notes = Notes([(each / 1e6, each / 1e6) for each in anchors], [(50e-6, time / 1e6)], [], [], [])
    assert host_seconds(read(events, notes)) == milliseconds(30)


@pytest.mark.parametrize(
    ("text", "removed", "now", "then"),
    [
        ("h3 g5 w0", {0}, 8, 5),
        ("h5 g3 w0", {0}, 8, 5),
        ("g5 h3 w0", {0}, 5, 5),
        ("h3 g5 w0 w1", {0}, 8, 8),  # the next wait inherits it
        ("h3 g5 w0 h1 g4 w1", {1}, 13, 10),
    ],
)
def test_a_step_is_played_with_and_without_a_wait(text, removed, now, then):
    assert (play([step(text)]), play([step(text)], removed)) == (
        milliseconds(now),
        milliseconds(then),
    )


def test_streams_overlap_unless_one_needs_the_other():
    def streams(forth, back):
        return [
            [HostCall(0, 0, (GpuWork(1, 0.004, "copy", back), GpuWork(0, 0.005, "kernel", forth)))]
        ]

    assert play(streams(((1, 0),), ())) == milliseconds(5)
    assert play(streams(((1, 0),), ((0, 0),))) == milliseconds(9)


def test_a_hiccup_among_the_profiled_steps_is_left_out():
    steps = [step("h3 g5 w0")] * 3 + [step("h90 g5 w0")] + [step("h3 g5 w0")] * 3
    assert play(calibrated(steps, 0.008)) == milliseconds(8)


def test_the_profilers_cost_comes_off_the_launches_and_not_off_the_loading():
    steps = [[HostCall(0.010, 1), *[HostCall(20e-6, 1)] * 1000]]
    [[loading, launch, *_]] = calibrated(steps, 0.020)
    assert (loading.seconds, launch.seconds) == (milliseconds(10), milliseconds(0.01))


@pytest.mark.parametrize(
    ("text", "plan"),
    [
        ("h3 g5 w0 w1 w2", [([0, 1, 2], 3)]),
        ("h4 g9 w0 h1 g9 w1", [([1], 4), ([0], 1)]),
        ("h4 g9 w0 g9 w1 w2", [([1, 2], 4)]),
        ("g5 h3 w0", []),
        ("h3 g5 " + " ".join(f"w{site}" for site in range(20)), [(list(range(20)), 3)]),
    ],
)
def test_waits_are_grouped_by_what_must_go_together(text, plan):
    steps = [step(text)]
    found = gains.groups(range(text.count("w")), lambda gone: 1 - play(steps, gone) / play(steps))
    assert [(each.sites, round(each.saves * play(steps) * 1000)) for each in found] == plan


def test_one_ranks_wait_is_not_taken_for_the_others_work():
    logging, other = [step("h3 g5 n1 w0")], [step("h3 g5 n4")]
    both = ranks.without_peers([logging, other])
    assert (ranks.slowest(both), ranks.slowest(both, {0})) == (milliseconds(9), milliseconds(6))
