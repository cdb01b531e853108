"""Each library's advice is followed in a program, which is run with the real library."""

import os
import sys
import warnings
from unittest import mock

import pytest
import torch
from fixes.fixing import fix_one
from gpu.instruments import count_syncs
from library_cases import CASES

from flake8_torchsync.config import Settings
from flake8_torchsync.engine import check
from flake8_torchsync.knowledge.libraries.advice import Advice
from flake8_torchsync.runtime import record_syncs
from flake8_torchsync.runtime.watching.cures import KNOWN
from flake8_torchsync.runtime.watching.frames import blame

each_device = pytest.mark.parametrize(
    "device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)]
)


def each_case(condition=lambda case: True):
    chosen = {name: case for name, case in CASES.items() if condition(case)}
    return pytest.mark.parametrize("case", chosen.values(), ids=chosen)


@pytest.fixture(autouse=True)
def leave_no_trace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with mock.patch.dict(os.environ, HF_HUB_OFFLINE="1"), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        yield


def run(program, device, steps=4):
    if "torchvision" in program:
        pytest.importorskip("torchvision")
    if state := sys.modules.get("accelerate.state"):
        state.AcceleratorState._reset_state(reset_partial_state=True)
    program = program.replace('"cuda"', repr(device)).replace("STEPS = 4", f"STEPS = {steps}")
    names = {"__name__": "__main__"}
    torch.manual_seed(0)
    exec(program, names)
    return names["result"]


def assert_same(case, program, device):
    if case.needs_gpu and device == "cpu":
        pytest.skip("the advice is for a GPU")
    before, after = run(case.before, device), run(program, device)
    torch.testing.assert_close(after, before, atol=case.tolerance, rtol=0)


def findings_in(program):
    return [each for each in check(program, Settings(strict=True)) if each.code == "TSY109"]


def test_advice_that_names_code_has_a_case():
    assert {cure for cure in Advice if "`" in cure.value} <= {case.cure for case in CASES.values()}


def test_each_cure_of_the_tracer_has_a_case():
    traced = {case.cure for case in CASES.values() if case.traced}
    assert {known.cure for known in KNOWN} == traced


@each_device
@each_case()
def test_the_cured_program_computes_the_same(case, device):
    assert_same(case, case.after, device)


@each_case(lambda case: case.linted)
def test_the_finding_goes(case):
    (finding,) = findings_in(case.before)
    assert finding.advice == case.cure.value
    # Strict mode also reports what is left after the loop, or on every Nth step.
    assert all(each.strict and not each.loops for each in findings_in(case.after))


def with_fix(case):
    return fix_one(case.before, unsafe=True, wanted=lambda each: each.code == "TSY109").source


@each_case(lambda case: case.linted and not case.fixed)
def test_there_is_no_fix_that_is_not_run(case):
    assert with_fix(case) == case.before


@each_device
@each_case(lambda case: case.fixed)
def test_the_fix_computes_the_same(case, device):
    fixed = with_fix(case)
    assert not findings_in(fixed)
    assert_same(case, fixed, device)


class WouldWait(torch.overrides.TorchFunctionMode):
    """Collects the tracer's cures for the calls that may wait if there is a GPU."""

    CALLS = ("__bool__", "__float__", "bincount", "item", "tensor", "to", "unique")

    def __init__(self):
        self.cures = set()

    def __torch_function__(self, function, types, args=(), kwargs=None):
        if function.__name__ in self.CALLS:
            self.cures.add(blame(sys._getframe(1)).cure or "")
        return function(*args, **(kwargs or {}))


@each_case(lambda case: case.traced == "cpu")
def test_the_tracer_knows_the_librarys_lines(case):
    with WouldWait() as seen:
        run(case.before, "cpu")
    assert any(cure.endswith(case.cure.value) for cure in seen.cures)


def waits_in_four_steps(case, program):
    """By torch's own count, and those to which the tracer gives this cure."""

    def count(steps):
        with record_syncs() as syncs:
            run(program, "cuda", steps)
        cured = sum(s.count for s in syncs if (s.cure or "").endswith(case.cure.value))
        return count_syncs(lambda: run(program, "cuda", steps)), cured

    run(program, "cuda")
    return tuple(many - few for many, few in zip(count(8), count(4), strict=True))


@pytest.mark.cuda
@each_case()
def test_the_wait_goes(case):
    counted, traced = waits_in_four_steps(case, case.before)
    assert counted >= 4 or case.cure is Advice.PIN  # torch does not count a copy of pageable memory
    assert traced >= 4 or not case.traced
    assert waits_in_four_steps(case, case.after) == (0, 0)
