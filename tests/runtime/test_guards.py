"""What the guards allow. The waits are made up here; real ones are tested in gpu/."""

import contextlib
import functools
import pickle
import sys
import threading

import pytest
import torch

from flake8_torchsync.runtime import Sync, SyncError, allow_syncs, forbid_syncs, record_syncs
from flake8_torchsync.runtime.watching import hooks, watcher

LIBRARY = {"__name__": "library.logs", "watcher": watcher, "sys": sys}
SOURCE = "def wait(): watcher._report(sys._getframe(), 'sync', 0.0, 'after', 0)\ndef log(): wait()"
exec(compile(SOURCE, "/env/site-packages/library/logs.py", "exec"), LIBRARY)
wait = LIBRARY["log"]


@pytest.fixture
def gpu(monkeypatch):
    monkeypatch.setattr(watcher, "obstacle", lambda: None)
    monkeypatch.setattr(hooks, "install", lambda report, undo: None)


@torch.no_grad()
def report():
    wait()  # report


def step():
    report()
    wait()  # step


def failures(guard, action):
    try:
        with guard:
            action()
    except SyncError as error:
        return {sync.source.partition("# ")[2] for sync in error.syncs}
    return set()


LINE = step.__code__.co_firstlineno + 1


@pytest.mark.parametrize(
    ("allow", "left"),
    [
        ([], {"report", "step"}),
        (report, {"step"}),
        ([functools.partial(report)], {"step"}),
        ("report", {"step"}),
        (["port", "guards.report"], {"report", "step"}),
        ([f"test_guards.py:{LINE}"], {"step"}),
        ([f"./runtime/test_guards.py:{LINE + 1}", f"{__file__}:{LINE}"], set()),
        ([f"guards.py:{LINE}"], {"report", "step"}),
        (["library.logs.log"], set()),
        (["library/logs.py:1"], set()),
    ],
)
def test_lines_and_functions_can_be_allowed(gpu, allow, left):
    assert failures(forbid_syncs(allow=allow), step) == left


def test_the_budget_is_for_each_use_and_for_what_is_not_allowed(gpu):
    guarded = forbid_syncs(budget=2)(step)
    guarded(), guarded()
    assert not failures(forbid_syncs(allow=report, budget=1), step)
    with pytest.raises(SyncError, match="2 times, over the budget of 1"):
        forbid_syncs(budget=1)(step)()


def test_the_error_names_the_librarys_line(gpu):
    with pytest.raises(SyncError, match=r"inside library.logs.log.*\n.*\n +at library/logs.py:1"):
        forbid_syncs()(report)()


def test_a_block_is_exempt_from_the_guards_around_it_only(gpu):
    def action():
        with contextlib.suppress(KeyError), allow_syncs():
            wait()  # exempt
            assert failures(forbid_syncs(), report) == {"report"}
            raise KeyError
        allow_syncs()(step)()
        wait()  # after

    with record_syncs() as syncs:
        assert failures(forbid_syncs(), action) == {"after"}
    assert sum(sync.count for sync in syncs) == 5


def test_a_block_does_not_exempt_other_threads(gpu):
    @allow_syncs()
    def action():
        thread = threading.Thread(target=report)
        thread.start()
        thread.join()

    assert failures(forbid_syncs(), action) == {"report"}


def test_the_blocks_own_exception_goes_first(gpu):
    with pytest.raises(KeyError), forbid_syncs():
        wait()
        raise KeyError


@pytest.mark.parametrize(
    "arguments",
    [
        {"budget": -1},
        {"budget": "1"},
        {"allow": "train.py"},
        {"allow": ["loss.item()"]},
        {"allow": [12]},
        {"allow": print},
    ],
)
def test_what_would_match_nothing_is_refused(arguments):
    with pytest.raises((TypeError, ValueError), match=next(iter(arguments))):
        forbid_syncs(**arguments)


def test_the_error_survives_pickling():
    error = SyncError([Sync("a.py", 1, "t.item()", "sync", None, 3, 0.0)], 2)
    assert str(pickle.loads(pickle.dumps(error))) == str(error)
    assert "a.py:1: sync, 3 times" in str(error)


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
@pytest.mark.parametrize("block", [forbid_syncs, record_syncs])
def test_without_a_gpu_the_guard_says_that_it_checks_nothing(block):
    with pytest.warns(RuntimeWarning, match="not being checked.*no CUDA GPU") as caught, block():
        pass
    assert caught[0].filename == __file__


def test_the_guard_refuses_what_it_could_not_check():
    async def coroutine():
        pass

    for target in (coroutine, lambda: (yield), Sync):
        with pytest.raises(TypeError, match="would check nothing"):
            forbid_syncs()(target)
