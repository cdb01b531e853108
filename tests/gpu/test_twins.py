"""Each rule's faulty program and its fixed twin, in `twins/`: linted, then run.

What a test passes to `observe` goes into docs/verification.md.
"""

import importlib
import statistics
import time
from functools import partial
from pathlib import Path

import pytest
import torch
from instruments import count_syncs, queue_long_kernel, stalls
from torch.utils._python_dispatch import TorchDispatchMode

from flake8_torchsync.config import Settings
from flake8_torchsync.engine import check
from flake8_torchsync.findings import CODES

cuda = pytest.mark.cuda
STRICT_ONLY = ("TSY108",)


def twins(code):
    return importlib.import_module(f"twins.{code.lower()}")


def both(code, *arguments):
    """The faulty and the fixed program, warmed up."""
    programs = [partial(each, *arguments) for each in (twins(code).faulty, twins(code).fixed)]
    for program in programs:
        program()
    return programs


def same(first, second):
    first, second = torch.as_tensor(first).cpu(), torch.as_tensor(second).cpu()
    return torch.equal(first, second)


def milliseconds(seconds):
    return f"{seconds * 1000:,.2f} ms"


def cost(program):
    """The median time until the program's GPU work is done. Reported, never asserted."""
    times = []
    for _ in range(9):
        torch.cuda.synchronize()
        start = time.perf_counter()
        program()
        torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return milliseconds(statistics.median(times))


@pytest.fixture
def observe(record_property):
    def observe(code, faulty, fixed, programs=()):
        record_property("twins", [code, faulty, fixed, " / ".join(map(cost, programs))])

    return observe


class Operators(TorchDispatchMode):
    """Lists the operators that reach the dispatcher."""

    def __init__(self, action):
        super().__init__()
        self.seen = []
        with self:
            action()

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        self.seen.append(operator.overloadpacket.__name__)
        return operator(*args, **(kwargs or {}))


@pytest.mark.parametrize("code", [code for code in CODES if code != "TSY001"])
def test_the_rule_fires_on_the_faulty_program_only(code):
    module = twins(code)
    source = Path(module.__file__).read_text()
    expected = {(name, code) for name in vars(module) if name.startswith("faulty")}
    for strict in (False, True):
        found = {(each.scope, each.code) for each in check(source, Settings(strict=strict))}
        assert found == (expected if strict or code not in STRICT_ONLY else set())


@pytest.mark.parametrize(
    ("code", "operator", "in_faulty", "in_fixed"),
    [
        ("TSY101", "_local_scalar_dense", 100, 0),
        ("TSY101", "add", 100, 0),
        ("TSY102", "_local_scalar_dense", 100, 0),
        ("TSY103", "_local_scalar_dense", 100, 0),
        ("TSY104", "_local_scalar_dense", 100, 0),
        ("TSY105", "_local_scalar_dense", 100, 1),
        ("TSY106", "index", 100, 0),
        ("TSY107", "lift_fresh", 100, 0),
        ("TSY109", "_local_scalar_dense", 100, 1),
    ],
)
def test_on_the_cpu_the_dispatcher_shows_the_fault(code, operator, in_faulty, in_fixed):
    faulty, fixed = both(code, "cpu")
    assert Operators(faulty).seen.count(operator) == in_faulty
    assert Operators(fixed).seen.count(operator) == in_fixed
    assert same(faulty(), fixed())


@cuda
@pytest.mark.parametrize("code", [f"TSY10{n}" for n in range(1, 10)])
def test_the_fault_syncs_each_time(code, observe):
    argument = [torch.full((1024,), 1.0 * n) for n in range(100)] if code == "TSY108" else "cuda"
    faulty, fixed = both(code, argument)
    left = 1 if code in ("TSY105", "TSY109") else 0  # its twin still logs once
    assert (count_syncs(faulty), count_syncs(fixed)) == (100, left)
    assert stalls(faulty)
    assert stalls(fixed) == bool(left)
    assert same(faulty(), fixed())
    observe(code, "100 syncs", "1 sync" if left else "no sync", (faulty, fixed))


@cuda
def test_a_synchronize_on_every_step_stalls(observe):
    faulty, fixed = both("TSY110")
    assert stalls(faulty) and not count_syncs(faulty)
    assert not stalls(fixed)
    assert same(faulty(), fixed())
    observe("TSY110", "the host stalls, unseen by the debug mode", "no stall", (faulty, fixed))


@cuda
def test_a_lost_pin_makes_the_upload_stall(observe):
    faulty, fixed = both("TSY201")
    assert not faulty()[0].is_pinned() and stalls(faulty)
    assert fixed()[0].is_pinned() and not stalls(fixed)
    assert same(faulty()[1], fixed()[1])
    observe("TSY201", "not pinned; the host stalls", "pinned; no stall", (faulty, fixed))


@cuda
@pytest.mark.parametrize("code", ["TSY202", "TSY203"])
def test_a_copy_with_unpinned_memory_stalls(code, observe):
    faulty, fixed = both(code)
    assert stalls(faulty) and not stalls(fixed)
    assert count_syncs(faulty) == 0
    results = faulty(), fixed()
    torch.cuda.synchronize()
    assert same(*results)
    observe(code, "the host stalls, unseen by the debug mode", "no stall", (faulty, fixed))


@cuda
def test_a_download_read_too_early_is_wrong(observe):
    both("TSY204", 1.0)
    queue_long_kernel()
    assert twins("TSY204").faulty(2.0) != [2.0] * 4
    queue_long_kernel()
    assert twins("TSY204").fixed(3.0) == [3.0] * 4
    observe("TSY204", "reads what was in the buffer before", "reads the result")


@cuda
def test_a_buffer_overwritten_in_flight_uploads_wrong_data(observe):
    faulty, fixed = both("TSY205")
    queue_long_kernel()
    assert faulty().tolist() == [3, 3, 3, 3]
    queue_long_kernel()
    assert fixed().tolist() == [0, 1, 2, 3]
    observe("TSY205", "uploads 3, 3, 3, 3", "uploads 0, 1, 2, 3")


@cuda
def test_a_discarded_pin_pins_nothing(observe):
    faulty, fixed = both("TSY206")
    assert not faulty().is_pinned() and fixed().is_pinned()
    assert same(faulty(), fixed())
    observe("TSY206", "not pinned", "pinned")


def best_reading(program):
    """The result and the least of three readings, so that a hiccup of the host does no harm."""
    return min((program() for _ in range(3)), key=lambda outcome: outcome[1])


@cuda
def test_a_timer_stopped_early_misses_the_work(observe):
    faulty, fixed = both("TSY301")
    faulty()
    assert not torch.cuda.current_stream().query()
    fixed()
    assert torch.cuda.current_stream().query()
    (first, short), (second, true) = best_reading(faulty), best_reading(fixed)
    assert short < true / 10
    assert torch.equal(first, second)
    observe("TSY301", f"reads {milliseconds(short)}, work pending", f"reads {milliseconds(true)}")


@cuda
def test_a_timer_started_early_counts_earlier_work(observe):
    (first, long), (second, true) = map(best_reading, both("TSY302"))
    assert long > true * 10
    assert same(first, second)
    observe("TSY302", f"reads {milliseconds(long)}", f"reads {milliseconds(true)}")


@cuda
def test_elapsed_time_raises(observe):
    module = twins("TSY303")
    module.fixed()
    queue_long_kernel()
    with pytest.raises(RuntimeError, match=r"must be completed|not ready"):
        module.faulty()
    with pytest.raises((ValueError, RuntimeError), match=r"enable_timing|invalid resource"):
        module.faulty_without_timing()
    queue_long_kernel()
    total, elapsed = module.fixed()
    assert total == 16 and elapsed > 0
    observe("TSY303", "raises; so do events without `enable_timing`", "returns the time")


@pytest.mark.parametrize(
    ("device", "compiler"), [("cpu", "eager"), pytest.param("cuda", "inductor", marks=cuda)]
)
def test_compilation_falls_inside_the_timed_region(device, compiler, observe):
    def run(program):
        moments = []

        def backend(graph, inputs):
            moments.append(time.perf_counter())
            return torch._dynamo.lookup_backend(compiler)(graph, inputs)

        torch.compiler.reset()
        outputs, start, seconds = program(device, backend)
        [moment] = moments
        return outputs, seconds, start < moment < start + seconds

    first, long, inside = run(twins("TSY304").faulty)
    assert inside
    second, true, inside = run(twins("TSY304").fixed)
    assert not inside
    assert same(first, second)
    if device == "cuda":
        observe("TSY304", f"compiles; reads {milliseconds(long)}", f"reads {milliseconds(true)}")
