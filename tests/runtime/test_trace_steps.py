"""Finding, counting and ending steps."""

import pytest

from flake8_torchsync.runtime.tracing.steps import ENOUGH, PROFILED, Finder, Schedule, StepSignal

KINDS = {"m": "module", "o": "optimizer"}


@pytest.mark.parametrize(
    ("ticks", "step", "count"),
    [
        ("m1 m2 " * 5, "m1", 5),  # a model, and a loss with weights
        ("m1 m1 m1 o1 m1 m1 o1", "o1", 2),  # validation first, then accumulated gradients
        ("o1 o2 " * 30, "o1", 30),  # a generator and its critic
        ("m1" + " m2" * 10, "m2", 8),  # a text encoder, then a denoiser
        ("o1 " * 50 + "o2 " * 30, "o2", 11),  # a search for the learning rate comes first
        ("o1 " * 60 + "o2 " * 30, "o1", 60),  # what is measured already is kept
        ("o1 " * 50 + "o2 " * 5 + "o1", "o1", 51),
    ],
)
def test_the_step_is_found(ticks, step, count):
    finder = Finder(needed=60)
    for name in ticks.split():
        finder.accepts(StepSignal(KINDS[name[0]], int(name[1]), name, lambda: None))
    assert (finder.source.name, finder.ticks) == (step, count)


@pytest.mark.parametrize("limit", [ENOUGH, 38, 1000])
def test_a_limit_leaves_steps_to_time_and_ends_with_the_profile(limit):
    warm, timed = Schedule.for_limit(limit)
    assert warm >= 5 and timed - warm >= 5 and timed + PROFILED == limit


@pytest.mark.parametrize(
    ("limit", "seen", "advice"),
    [(5, 5, "--steps 20 or more"), (500, 25, "pass --steps 25"), (None, 90, "compiled")],
)
def test_a_missing_profile_is_explained(limit, seen, advice):
    assert advice in Schedule.for_limit(limit).why_no_profile(seen)


TRAINING = """\
import time, torch
torch.cuda.init()
model = torch.nn.Linear(2, 2)
optimizer = torch.optim.SGD(model.parameters())
torch.wait()  # set-up
for _ in range(30):
    model(torch.ones(2))
try:
    for step in range(100):
        time.sleep(0.3 if step == 0 else 0.01)
        for _ in range(2):
            model(torch.ones(2)).sum().backward()
            torch.wait()  # twice
        if step == 12:
            torch.compile(lambda t: t + 1, backend="eager")(torch.ones(1))
            torch.wait()  # compiling
        optimizer.step()
finally:
    print(step)
"""


def per_step(report):
    return {each["source"].partition("# ")[2]: each["per_step"] for each in report["syncs"]}


def test_optimizer_steps_are_counted_without_warm_up_and_compilation(traced):
    report, result = traced(TRAINING, "--steps=24")
    assert result.stdout == "23\n"
    steps = report["steps"]
    assert [steps[key] for key in ("name", "seen", "counted", "timed")] == ["SGD.step()", 24, 17, 8]
    assert 0.01 <= steps["seconds"] < 0.1
    assert per_step(report) == {"set-up": 0, "twice": 2, "compiling": 0}
    assert report["prediction"] is None and "holds no GPU work" in report["notes"][0]


INFERENCE = """\
import torch
torch.cuda.init()
model = torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.Linear(2, 2))
for step in range(15):
    inputs = torch.nn.Tanh()(torch.ones(2))
    print(
        model(inputs).shape,
    )
    torch.wait()  # once
"""


@pytest.mark.parametrize(
    "change",
    [
        "model = model.__call__",
        "model = torch.compile(model, backend='eager')",
        "model.compile(backend='eager')",
    ],
)
def test_without_an_optimizer_the_outermost_module_makes_the_step(traced, change):
    report, _ = traced(INFERENCE.replace("for step", f"{change}\nfor step"))
    assert (report["steps"]["name"], report["steps"]["seen"]) == ("calls of Sequential", 15)
    assert per_step(report) == {"once": 1}
    assert "ended after 15 of 38 steps" in report["notes"][0]


def test_a_line_can_be_named_even_if_its_statement_has_several(traced):
    report, result = traced(INFERENCE, "--step=program.py:6", "--steps=8")
    assert (report["steps"]["name"], report["steps"]["seen"]) == ("program.py:6", 8)
    assert len(result.stdout.splitlines()) == 7


def test_without_steps_the_report_says_how_to_name_them(traced):
    report, result = traced("import torch\ntorch.cuda.init()\ntorch.wait()")
    assert report["steps"] is None
    assert "1 wait for the GPU" in result.stderr and "--step" in result.stderr


def test_the_programs_own_profiler_is_left_to_it(traced):
    source = INFERENCE + "    with torch.profiler.profile() as mine:\n        model(inputs)\n"
    report, result = traced(source.replace("15", "25") + "print(len(mine.events()) > 0)")
    assert result.stdout.endswith("True\n")
    assert report["prediction"] is None and "its own profiler" in report["notes"][0]


def test_on_rocm_the_report_says_what_is_unsupported(traced):
    report, result = traced(
        TRAINING.replace("model =", "torch.version.hip = '6.4'\nmodel ="), "--steps=24"
    )
    assert "ROCm" in report["notes"][0] and "profiler" not in result.stderr
    assert report["steps"]["mean"] and per_step(report)["twice"] == 2


CATCHING = """\
import contextlib, torch
torch.cuda.init()
optimizer = torch.optim.SGD(torch.nn.Linear(2, 2).parameters())
errors = []
def train():
    for step in range(3000):
        {}
try:
    for attempt in range(3):
        try:
            train()
        except:
            continue
    print("went on")
finally:
    print("cleaned")
    print("up")
"""


@pytest.mark.parametrize(
    "body",
    [
        "try: optimizer.step()\n        except: continue",
        "try: optimizer.step()\n        except BaseException as error: errors.append(error)",
        "with contextlib.suppress(BaseException): optimizer.step()",
    ],
)
def test_a_loop_that_catches_everything_is_stopped(traced, body):
    report, result = traced(CATCHING.format(body), "--steps=5")
    assert (report["steps"]["seen"], report["crash"], result.stdout) == (5, None, "cleaned\nup\n")


CLEANING = """\
import contextlib, torch
torch.cuda.init()
optimizer = torch.optim.SGD(torch.nn.Linear(2, 2).parameters())
with contextlib.ExitStack() as outer, contextlib.ExitStack() as inner:
    outer.callback(print, "outer"), inner.callback(print, "inner")
    try:
        while True:
            with contextlib.ExitStack() as turn:
                turn.callback(print, "turn")
                try:
                    optimizer.step()
                {}:
                    pass
                finally:
                    print("step")
    finally:
        for word in ("all", "done"):
            print(word)
"""


@pytest.mark.parametrize("handler", ["except", "except ValueError"])
def test_a_stop_skips_no_clean_up(traced, handler):
    _, result = traced(CLEANING.format(handler), "--steps=2")
    assert result.stdout.split() == ["step", "turn"] * 2 + ["all", "done", "inner", "outer"]


def test_a_named_line_is_followed_in_a_fork(traced):
    source = "import multiprocessing, torch\ndef work():\n    torch.cuda.init()\n"
    source += "    for _ in range(9):\n        torch.wait()\n"
    source += "multiprocessing.get_context('fork').Process(target=work).start()"
    assert traced(source, "--step=program.py:5")[0]["steps"]["seen"] == 9
