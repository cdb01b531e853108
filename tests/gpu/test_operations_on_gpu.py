"""The operation table against a real GPU: what waits, what reads a number, what keeps a pin."""

# ruff: noqa: E402
import functools

import pytest

torch = pytest.importorskip("torch")

from instruments import count_syncs, stalls
from operation_cases import ADVICE, cases, table_says_it_waits
from operation_table import catalog, parameters, results
from operation_table.samples import Call, Inputs, argument_lists, evaluate, plain_samples

from flake8_torchsync.knowledge.operations import lookup, names

pytestmark = pytest.mark.cuda

# The analysis follows these transfers itself, so their rows have no wait.
TRANSFERS = {"Tensor.cpu", "Tensor.numpy", "Tensor.new_tensor", "Tensor.pin_memory"}
TRANSFERS |= {"torch.tensor", "torch.as_tensor", "torch.asarray"}
NO_CUDA_KERNEL = {"Tensor.histogram", "torch.histogram", "torch.histogramdd"}
# It draws by rejection, which waits, only in newer versions of torch.
VARIES_BY_VERSION = {"torch.nn.init.trunc_normal_"}
# They upload their coefficients, and a wait cannot depend on `device=`.
WINDOWS = "blackman general_cosine general_hamming hamming hann kaiser nuttall"
UNLISTED = [f"torch.signal.windows.{window}" for window in WINDOWS.split()]

SAMPLED = [
    name
    for name in names()
    if name not in TRANSFERS | NO_CUDA_KERNEL | VARIES_BY_VERSION
    and catalog.resolve(name)
    and argument_lists(name)
]
QUIET = [name for name in SAMPLED if not lookup(name).wait and name not in UNLISTED]
BATCH = 25


def test_a_tensor_for_a_number_is_read_exactly_where_the_table_says(record_property):
    # Whether `clamp` and `normal` read depends on their other arguments, and the lengths of a
    # packed sequence are meant to be a host tensor.
    special = {"clamp", "clamp_", "clip", "clip_", "normal", "pack_padded_sequence"}
    special |= set(WINDOWS.split())
    wrong, tried = [], []
    for name in SAMPLED:
        for sample in plain_samples(name) if name.rpartition(".")[2] not in special else ():
            on_gpu = sample.on("cuda")
            for parameter, listed in parameters.candidates(lookup(name), sample).items():
                if all(parameters.accepts_tensor(each, parameter) for each in (sample, on_gpu)):
                    changed = parameters.with_tensor_for(on_gpu, parameter)
                    if not table_says_it_waits(changed):
                        tried.append(listed)
                        if (count_syncs(changed) > count_syncs(on_gpu.build())) != listed:
                            wrong.append(f"{sample}: {parameter.name}")
    record_property("read, not read", (tried.count(True), tried.count(False)))
    assert not wrong, "\n".join(wrong)
    assert tried.count(True) > 500 and tried.count(False) > 20


def pinned(value):
    if isinstance(value, list | tuple):
        return type(value)(map(pinned, value))
    return value.pin_memory() if torch.is_tensor(value) else value


def test_views_keep_a_pin_and_copies_lose_it(record_property):
    wrong, tried = [], set()
    for name in SAMPLED:
        operation = lookup(name)
        for sample in plain_samples(name) if operation.result in ("tensor", "tensors") else ():
            _, args, kwargs = sample.build()
            try:
                args = pinned(args)
                outputs = results.tensors_in(Call(name, args, kwargs)())
            except RuntimeError:  # pinned memory cannot grow, for one
                continue
            inputs = results.tensors_in(args)
            for output in outputs:
                # A conjugate view shares pinned memory, yet `is_pinned` denies it.
                plain = output.layout == torch.strided and output.numel() and not output.is_conj()
                if inputs and plain:
                    shared = any(results.shares_memory(output, each) for each in inputs)
                    kept = shared if operation.memory == "either" else operation.memory != "copy"
                    tried.add(name)
                    if output.is_pinned() != kept:
                        wrong.append(f"{sample}: {operation.memory}")
    record_property("operations", len(tried))
    assert not wrong, "\n".join(wrong)
    assert len(tried) > 1000


def warm_cases(name):
    # Only calls that the CPU accepts: a failed check in a kernel would end the whole process.
    found = [sample.on("cuda") for sample in cases(name)]
    for sample in found:
        sample.build()()
    return found


def stall(samples):
    # Arguments are built beforehand, and afresh for each attempt since a call may change them.
    attempts = [[sample.build() for sample in samples] for _ in range(2)]
    return stalls(lambda: [call() for call in attempts.pop()])


def stalling(samples):
    """Those that stall. Most do not, so many share one long kernel."""
    if not samples or not stall(samples):
        return []
    half = len(samples) // 2
    return stalling(samples[:half]) + stalling(samples[half:]) if half else [str(samples[0])]


@pytest.mark.parametrize("name", [name for name in SAMPLED if lookup(name).wait])
def test_a_listed_operation_waits_exactly_when_the_table_says(name):
    for sample in warm_cases(name):
        if table_says_it_waits(sample.build()):
            assert stall([sample]), str(sample)
        else:
            assert (count_syncs(sample.build()), stall([sample])) == (0, False), str(sample)


@pytest.mark.parametrize("start", range(0, len(QUIET), BATCH), ids=QUIET.__getitem__)
def test_no_other_operation_waits(start, record_property):
    samples = [sample for name in QUIET[start : start + BATCH] for sample in warm_cases(name)]
    record_property("operations", len({sample.name for sample in samples}))
    waiting = [str(sample) for sample in samples if count_syncs(sample.build())]
    waiting = waiting or stalling(samples)
    assert not waiting, "\n".join(waiting)


@pytest.mark.parametrize("name", UNLISTED)
def test_the_documented_gaps_are_real(name):
    assert stall(warm_cases(name))


@pytest.mark.parametrize(("faulty", "advised"), ADVICE)
def test_the_advice_removes_the_wait(faulty, advised):
    def waits(source):
        action = functools.partial(evaluate, source, Inputs(device="cuda"))
        action()
        return stalls(action)

    assert (waits(faulty), waits(advised)) == (True, False)
