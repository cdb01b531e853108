"""The parts of the tracer that work without a GPU. What CUDA does is tested in gpu/."""

import contextlib
import ctypes
import json
import pickle
import sys
import time
import warnings

import pytest
import torch
from samples import FOLDER

from flake8_torchsync.config import Settings
from flake8_torchsync.runtime import Sync, SyncError, forbid_syncs, hooks, report, warning_tap
from flake8_torchsync.runtime.frames import blame
from flake8_torchsync.runtime.predictions import Prediction, Predictor
from flake8_torchsync.runtime.records import Place, Recording
from flake8_torchsync.runtime.stopwatch import Stopwatch


@pytest.mark.parametrize(
    "change",
    [
        "pass",
        "warnings.simplefilter('error')",
        "warnings.simplefilter('ignore')",
        "warnings.resetwarnings()",
        "warnings.filters = [('error', None, Warning, None, 0)]",
        "warnings.filters.insert(0, ('once', None, Warning, None, 0))",
        "warnings.filters = pickle.loads(pickle.dumps(warnings.filters))",
        "warnings.showwarning = None",
    ],
)
def test_the_tap_hears_each_warning_whatever_the_program_does(change):
    heard = []
    with warnings.catch_warnings(record=True) as shown, contextlib.ExitStack() as undo:
        undo.callback(warning_tap.install(lambda frame, _: heard.append(frame.f_code.co_name)))
        exec(change)
        for _ in range(3):
            warnings.warn(warning_tap.SYNC_WARNING, stacklevel=1)
    assert heard == [sys._getframe().f_code.co_name] * 3
    assert shown == []


def test_the_tap_leaves_other_warnings_alone_and_no_trace():
    warnings.simplefilter("error")
    before = type(warnings), list(warnings.filters)
    remove = warning_tap.install(pytest.fail)
    try:
        with pytest.raises(UserWarning, match="mine"):
            warnings.warn("mine", stacklevel=1)
    finally:
        remove()
    assert (type(warnings), warnings.filters) == before


@pytest.mark.skipif(sys.platform == "win32", reason="calls the C library's usleep")
@pytest.mark.parametrize("library", [ctypes.CDLL, ctypes.PyDLL], ids=["GIL free", "GIL held"])
def test_the_stopwatch_times_only_the_current_instruction(library):
    def take(_):
        return stopwatch.take(sys._getframe(1))

    def wait_then_take(microseconds):
        # One instruction does both, as when torch waits and then warns.
        return next(map(take, map(library(None).usleep, [microseconds])))

    stopwatch = Stopwatch([take.__code__])
    try:
        time.sleep(0.3)
        assert 0.15 < wait_then_take(200_000) < 0.45
    finally:
        stopwatch.stop()


def test_a_wait_is_blamed_on_the_nearest_line_outside_libraries():
    library = {"__name__": "library", "blame": blame, "sys": sys}
    source = (
        "def decorate(function):\n"
        "    def wrapper(): return function()\n"
        "    return wrapper\n"
        "def inner(): return blame(sys._getframe())\n"
        "@decorate\n"
        "def entry(): return inner()\n"
    )
    exec(compile(source, "/env/site-packages/library.py", "exec"), library)
    assert library["entry"]() == (__file__, sys._getframe().f_lineno, "library.entry")


def test_a_recording_sums_by_line_and_sorts_by_time():
    recording = Recording()
    for line, seconds in [(1, 1.0), (1, 1.0), (3, 5.0)]:
        recording.add(Place(__file__, line, None), "sync", seconds)
    recording.sort()
    assert [(s.line, s.count, s.seconds) for s in recording.syncs] == [(3, 1, 5.0), (1, 2, 2.0)]
    assert recording.syncs[0].source == "import contextlib"


@contextlib.contextmanager
def wrapped():
    with contextlib.ExitStack() as undo:
        hooks._wrap_copies(pytest.fail, undo)
        hooks._wrap_operators(undo)
        yield


def test_wrapped_methods_keep_their_identity_on_the_class():
    original = torch.Tensor.to
    with wrapped():
        assert torch.Tensor.to is original
        assert torch.nn.LazyLinear(2).to(torch.float64).weight.dtype == torch.float64
    assert "to" not in vars(torch.Tensor)


def test_the_compiler_does_not_see_the_wrappers():
    def function(inputs):
        inputs = torch.ops.aten.sin(inputs.to(torch.float64))
        return torch.compiler.disable(torch.neg)(inputs).cpu() + inputs.sum().item()

    def graphs():
        built = []
        torch.compiler.reset()
        torch.compile(function, backend=lambda graph, _: built.append(graph) or graph)(
            torch.ones(2)
        )
        return [graph.code for graph in built]

    with wrapped():
        watched = graphs()
    assert watched == graphs() != []


def test_warnings_and_errors_of_operators_reach_python(capfd):
    with wrapped():
        with pytest.warns(UserWarning, match="degrees of freedom"):
            assert torch.ops.aten.std(torch.ones(1)).isnan()
        with pytest.raises(IndexError):
            torch.ops.aten.select.int(self=torch.ones(1), dim=0, index=5)
    assert capfd.readouterr().err == ""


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
    text = report.as_text([(sync, Predictor(Settings())(sync))], 2.0, None)
    assert text.splitlines()[-1].strip().startswith(verdict)


def test_the_users_text_carries_no_terminal_escapes():
    sync = Sync("a\x1b[2J\n.py", 1, "x  # \x1b]0;é\x07\x9b\u202e", "sync", "f\r", 1200, 1.5)
    assert report.describe(sync).split("\n") == [
        r"a\x1b[2J\n.py:1: sync inside f\r, 1,200 times, 1.50 s",
        r"    x  # \x1b]0;é\x07\x9b\u202e",
    ]
    as_json = report.as_json([(sync, None)], 2.0, None)
    assert as_json.replace("\n", "").isprintable()
    assert json.loads(as_json)["syncs"][0]["source"] == sync.source


def test_a_report_of_format_1_is_what_is_still_written():
    stored = json.loads((FOLDER / "stored" / "trace-1.json").read_text())
    rows = [
        (
            Sync(**{k: v for k, v in row.items() if k != "rule"}),
            row["rule"] and Prediction(**row["rule"]),
        )
        for row in stored["syncs"]
    ]
    assert json.loads(report.as_json(rows, stored["seconds"], stored["rank"])) == stored


def test_the_error_survives_pickling():
    error = SyncError([Sync("a.py", 1, "t.item()", "sync", None, 1, 0.0)])
    assert "a.py:1: sync, once" in str(pickle.loads(pickle.dumps(error)))


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
def test_without_a_gpu_the_guard_says_that_it_checks_nothing():
    with pytest.warns(RuntimeWarning, match="not being checked.*no CUDA GPU"):
        assert forbid_syncs()(lambda: 7)() == 7


def test_the_guard_refuses_what_it_could_not_check():
    async def coroutine():
        pass

    for target in (coroutine, lambda: (yield), Recording):
        with pytest.raises(TypeError, match="would check nothing"):
            forbid_syncs()(target)
