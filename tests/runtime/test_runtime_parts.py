"""The parts that see waits and work without a GPU. What CUDA does is tested in gpu/."""

import contextlib
import ctypes
import pickle
import sys
import time
import warnings

import pytest
import torch

from flake8_torchsync.runtime.records import LibraryLine, Place, Recording
from flake8_torchsync.runtime.watching import cures, hooks, native_tap, warning_tap
from flake8_torchsync.runtime.watching.frames import blame
from flake8_torchsync.runtime.watching.stopwatch import Stopwatch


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
        exec(change, {"warnings": warnings, "pickle": pickle})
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
    stopwatch.start()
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
    place, line = library["entry"](), sys._getframe().f_lineno
    assert place[:3] == (__file__, line, "library.entry")
    assert place.library == LibraryLine("/env/site-packages/library.py", 4, "library.inner", "")


def test_a_recording_sums_by_line_and_sorts_by_time():
    recording = Recording()
    for line, seconds in [(1, 1.0), (1, 1.0), (3, 5.0)]:
        recording.add(Place(__file__, line, None), "sync", seconds)
    recording.sort()
    assert [(s.line, s.count, s.seconds) for s in recording.syncs] == [(3, 1, 5.0), (1, 2, 2.0)]
    assert recording.syncs[0].source == "import contextlib"


@pytest.mark.skipif(sys.platform != "linux", reason="relies on the layout of torch's library")
def test_the_native_tap_takes_only_its_warnings_from_the_terminal(capfd):
    def printed():
        torch.ops.aten.std(torch.ones(1))
        torch.ops.aten.var(torch.ones(1))
        text = capfd.readouterr().err
        return "std()" in text, "var()" in text

    heard = []
    remove = native_tap.install("std()", lambda: heard.append(True))
    try:
        assert (printed(), heard) == ((False, True), [True])
    finally:
        remove()
    assert (printed(), heard) == ((True, True), [True])


@pytest.mark.parametrize(
    ("view", "has_gaps"),
    [
        ("p[:2]", False),
        ("p.T", False),
        ("p[:1, :2]", False),
        ("p[:, :2]", True),
        ("p[::2].T", True),
    ],
)
def test_gaps_in_a_view_are_found(view, has_gaps):
    assert hooks._has_gaps(eval(view, {"p": torch.ones(4, 4)})) == has_gaps


@pytest.mark.parametrize("known", cures.KNOWN, ids=lambda known: known.callers[0][1])
def test_each_cure_is_reached(known):
    callers = [LibraryLine("", 1, f"{package}.f", code) for package, code in known.callers]
    assert cures.cure_for(callers) == known.words


def test_a_cure_is_found_from_torchs_real_frames():
    class Reading(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            if function.__name__ == "__bool__":
                found.append(blame(sys._getframe(1)))
            return function(*args, **(kwargs or {}))

    found = []
    with Reading():
        torch.distributions.Normal(0.0, 1.0, validate_args=True)
    assert found[0].library.file.endswith("distribution.py")
    assert "validate_args=False" in found[0].cure
