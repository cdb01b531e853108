"""`record_syncs` and `forbid_syncs` against real waits."""

import contextlib
import gc
import logging
import pickle
import threading
import time
import tracemalloc
import warnings
import weakref

import pytest
import torch
from instruments import count_syncs, queue_long_kernel, stalls
from torch.cuda import synchronize

from flake8_torchsync.runtime import SyncError, allow_syncs, forbid_syncs, record_syncs

pytestmark = pytest.mark.cuda

WAITS = {
    "t.sum().item()": "sync",
    "t.tolist()": "sync",
    "bool(t[0])": "sync",
    "t[t > 0]": "sync",
    "t[n]": "sync",
    "torch.zeros(n)": "sync",
    "torch.tensor(1.0, device='cuda')": "sync",
    "torch.ops.aten.nonzero.default(t)": "sync",
    "torch.ops.aten.item(t[0])": "sync",
    "torch.Tensor.cpu(t)": "sync",
    "t.cpu()": "download",
    "t.to('cpu')": "download",
    "pinned.copy_(t)": "download",
    "pinned.cuda()": "upload",
    "t.copy_(pageable)": "upload",
    "pageable.copy_(t, non_blocking=True)": "unpinned-download",
    "pageable.copy_(other=t, non_blocking=True)": "unpinned-download",
    "wide[:, :4].copy_(t.view(4, 4), non_blocking=True)": "unpinned-download",
    "huge[:, ::2].to('cuda', non_blocking=True)": "unpinned-upload",
    "(torch.empty(1 << 26, device='cuda').shape, torch.cuda.empty_cache())": "synchronize",
    "large.to('cuda', non_blocking=True)": "unpinned-upload",
    "large.cuda(None, True)": "unpinned-upload",
    "torch.cuda.synchronize()": "synchronize",
    "synchronize()": "synchronize",
    "torch.accelerator.synchronize()": "synchronize",
    "torch.cuda.current_stream().synchronize()": "synchronize",
    "torch.cuda.current_stream().record_event().synchronize()": "synchronize",
}
LOOK_ALIKES = [
    "t.sum()",
    "t.to('cuda')",
    "t.to(torch.float16)",
    "t.copy_(t + 1)",
    "t.copy_(2.0 * t, non_blocking=True)",
    "t.to('cpu', non_blocking=True)",
    "pinned.to('cuda', non_blocking=True)",
    "pinned.copy_(t, non_blocking=True)",
    "wide.T.to('cuda', non_blocking=True)",
    "wide[:2].copy_(t.view(2, 8), non_blocking=True)",
    "torch.cuda.empty_cache()",
    "pageable.cpu().sum().item()",
    "pageable.copy_(pinned, non_blocking=True)",
    "pageable[:0].to('cuda', non_blocking=True)",
]


@pytest.fixture
def t():
    return torch.rand(16, device="cuda")


def action_for(statement):
    names = {
        "torch": torch,
        "synchronize": synchronize,
        "t": torch.rand(16, device="cuda"),
        "n": torch.tensor(3, device="cuda"),
        "pinned": torch.rand(16).pin_memory(),
        "pageable": torch.rand(16),
        "large": torch.empty(1 << 24),
        "wide": torch.rand(4, 8).pin_memory(),
        "huge": torch.empty(4, 1 << 22, pin_memory=True),
    }
    action = eval(compile(f"lambda: {statement}", "statement.py", "eval"), names)
    action()
    return action


@pytest.mark.parametrize(("statement", "kind"), WAITS.items())
def test_a_wait_is_recorded_with_its_kind_and_time(statement, kind, capfd):
    action = action_for(statement)
    finished = queue_long_kernel()
    with record_syncs() as syncs:
        start = time.perf_counter()
        action()
        seconds = time.perf_counter() - start
    assert finished.query()
    assert [(sync.file, sync.kind, sync.count) for sync in syncs] == [("statement.py", kind, 1)]
    assert syncs[0].seconds == pytest.approx(seconds, rel=0.25)
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("statement", LOOK_ALIKES)
def test_what_does_not_wait_is_allowed(statement):
    action = action_for(statement)
    assert not stalls(action)
    with forbid_syncs():
        action()


def test_the_time_goes_to_the_line_that_waited_and_it_comes_first(t):
    t.sum().item()
    with record_syncs() as syncs:
        for _ in range(3):
            time.sleep(0.1)
            t[0].item()
        torch.cuda._sleep(500_000_000)
        t[1].item()
    assert [(sync.source, sync.count) for sync in syncs] == [("t[1].item()", 1), ("t[0].item()", 3)]
    assert syncs[0].seconds > 0.1 > syncs[1].seconds


def test_the_guard_names_the_offending_lines(t):
    with pytest.raises(SyncError) as failure, forbid_syncs():
        t.tolist()
        t.cpu()
    assert {sync.source for sync in failure.value.syncs} == {"t.tolist()", "t.cpu()"}
    assert f"test_guard_on_gpu.py:{failure.value.syncs[0].line}: " in str(failure.value)


def test_the_guard_decorates_a_recursive_function(t):
    @forbid_syncs()
    def total(depth, read):
        return total(depth - 1, read) if depth else read(t.sum())

    assert total(2, torch.neg) == -t.sum()
    with pytest.raises(SyncError):
        total(2, float)
    assert total(2, torch.neg) == -t.sum()


def test_blocks_nest(t):
    with record_syncs() as outer:
        t[0].item()
        with pytest.raises(SyncError) as failure, forbid_syncs():
            t[1].item()
        t[2].item()
    t[3].item()
    assert [sync.source for sync in failure.value.syncs] == ["t[1].item()"]
    assert {sync.source for sync in outer} == {"t[0].item()", "t[1].item()", "t[2].item()"}


@pytest.mark.parametrize("mode", [0, 1, 2])
def test_state_is_restored_after_an_exception(mode):
    def state():
        owners = torch.Tensor, torch.cuda.Event, torch.cuda.Stream, torch._C
        return (
            [dict(vars(owner)) for owner in owners],
            torch.cuda.get_sync_debug_mode(),
            type(warnings),
            list(warnings.filters),
            threading.active_count(),
        )

    torch.cuda.init()
    torch.cuda.set_sync_debug_mode(mode)
    try:
        before = state()
        with pytest.raises(KeyError), forbid_syncs(), record_syncs():
            torch.cuda.synchronize()
            raise KeyError
        assert state() == before
    finally:
        torch.cuda.set_sync_debug_mode(0)


@pytest.mark.parametrize("action", ["error", "ignore", "once", "default"])
def test_warning_filters_change_nothing(t, action):
    with record_syncs() as syncs, warnings.catch_warnings(record=True) as shown:
        warnings.simplefilter(action)
        for _ in range(3):
            t[0].item()
    assert [sync.count for sync in syncs] == [3]
    assert shown == []


def test_logging_gets_the_programs_warnings_and_none_of_ours(t, caplog):
    with warnings.catch_warnings(), record_syncs() as syncs:
        logging.captureWarnings(True)
        t[0].item()
        warnings.warn("the program's own", stacklevel=1)
        logging.captureWarnings(False)
    assert len(syncs) == 1
    assert ["the program's own" in record.getMessage() for record in caplog.records] == [True]


def test_the_program_keeps_its_own_debug_mode(t):
    with record_syncs() as syncs:
        assert count_syncs(t[0].item) == 1
        assert torch.cuda.get_sync_debug_mode() == 0
        t[1].item()
    assert sum(sync.count for sync in syncs) == 2


def test_a_library_wait_is_charged_to_the_callers_line(t):
    layer = torch.nn.Linear(16, 16).cuda()
    layer(t).sum().backward()
    with record_syncs() as syncs:
        torch.nn.utils.clip_grad_norm_(layer.parameters(), 1.0, error_if_nonfinite=True)
    [sync] = syncs
    assert sync.source.startswith("torch.nn.utils.clip_grad_norm_(")
    assert sync.call == "torch.nn.utils.clip_grad.clip_grad_norm_"
    assert sync.library.file.endswith("clip_grad.py") and "isnan" in sync.library.source
    assert sync.cure.startswith("drop `error_if_nonfinite=True`")


def test_allowed_blocks_functions_and_a_budget(t):
    def log():
        print(t)

    loss = Peek.apply(t.clone().requires_grad_()).sum()
    with forbid_syncs(allow=log, budget=1):
        log()
        with allow_syncs():
            loss.backward()  # waits on autograd's thread
        t[0].item()
    with pytest.raises(SyncError, match="over the budget"), forbid_syncs(allow=log, budget=1):
        t[0].item(), t[1].item()


@pytest.mark.parametrize("backend", ["nccl", "gloo"])
def test_distributed_waits_are_recorded_and_not_printed(t, backend, tmp_path, capfd):
    device = {"device_id": t.device} if backend == "nccl" else {}
    distributed = torch.distributed
    distributed.init_process_group(backend, f"file://{tmp_path}/s", rank=0, world_size=1, **device)
    try:
        model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(16, 4).cuda())
        with record_syncs() as syncs:
            for _ in range(3):
                outputs = model(t)
                outputs.sum().backward()
                distributed.all_reduce(t)
                distributed.barrier()
    finally:
        distributed.destroy_process_group()
    assert "synchroniz" not in capfd.readouterr().err
    sources = {sync.source for sync in syncs}
    assert "outputs = model(t)" in sources  # it shares its buckets' order, once, from C++
    if backend == "nccl":
        assert sources == {"outputs = model(t)", "distributed.barrier()"}
    else:
        assert "a C++ thread of torch" in {sync.call for sync in syncs}


@pytest.mark.filterwarnings("ignore:.*(barrier|device id)")
@pytest.mark.parametrize("bound", [False, True], ids=["no device_id", "device_id"])
@pytest.mark.parametrize("backend", [None, "nccl", "cpu:gloo,cuda:nccl"])
def test_a_barrier_is_recorded_if_it_waits_for_the_gpu(t, backend, bound, tmp_path):
    device = {"device_id": t.device} if bound else {}
    distributed = torch.distributed
    distributed.init_process_group(backend, f"file://{tmp_path}/s", rank=0, world_size=1, **device)
    try:
        distributed.barrier()  # the first one connects
        queue_long_kernel()
        with record_syncs() as syncs:
            distributed.barrier()
        waited = torch.cuda.current_stream().query()
    finally:
        distributed.destroy_process_group()
    # Given the choice and no device, torch takes Gloo.
    assert waited == (bound or backend != "cpu:gloo,cuda:nccl")
    assert [sync.kind for sync in syncs] == ["synchronize"] * waited


class Peek(torch.autograd.Function):
    @staticmethod
    def forward(context, inputs):
        return inputs.clone()

    @staticmethod
    def backward(context, gradient):
        return gradient * gradient.max().item()


def test_a_wait_in_a_custom_backward_is_charged_to_its_line(t):
    loss = Peek.apply(t.requires_grad_()).sum()
    queue_long_kernel()
    with record_syncs() as syncs:
        loss.backward()
    [sync] = syncs
    assert sync.source == "return gradient * gradient.max().item()"


def test_a_wait_in_a_builtin_backward_is_charged_to_the_backward_call(t):
    loss = t.requires_grad_().prod()  # its gradient looks for zeros on the host
    with record_syncs() as syncs:
        loss.backward()
    [sync] = syncs
    assert sync.source == "loss.backward()"
    assert sync.call.endswith("backward")


def test_a_wait_in_a_librarys_hook_is_charged_to_the_backward_call(t):
    library = {"__name__": "library"}
    exec(compile("def hook(g): g.cpu()", "/lib/site-packages/library.py", "exec"), library)
    t.requires_grad_().register_hook(library["hook"])
    with record_syncs() as syncs:
        t.sum().backward()
    assert [(sync.source, sync.kind) for sync in syncs] == [("t.sum().backward()", "download")]


def test_other_threads_are_watched(t):
    def read():
        t[0].item()

    with record_syncs() as syncs:
        thread = threading.Thread(target=read)
        thread.start()
        thread.join()
    assert [sync.source for sync in syncs] == ["t[0].item()"]


def test_the_compiler_builds_the_same_graphs_and_the_wait_is_seen(t):
    def function(inputs):
        scale = inputs.to(torch.float64).sum()
        if scale > 0:
            inputs = inputs * 2
        return inputs.cpu() + 1

    def graphs(watch):
        built = []
        torch.compiler.reset()
        compiled = torch.compile(function, backend=lambda graph, _: built.append(graph) or graph)
        with watch as syncs:
            for _ in range(2):
                result = compiled(t)
        assert torch.equal(result, function(t))
        return [graph.code for graph in built], syncs

    watched, syncs = graphs(record_syncs())
    assert watched == graphs(contextlib.nullcontext())[0]
    assert sorted((sync.kind, sync.count) for sync in syncs) == [("download", 2), ("sync", 2)]
    assert {sync.file for sync in syncs} == {__file__}


def test_a_cuda_graph_can_be_captured(t):
    graph = torch.cuda.CUDAGraph()
    with record_syncs(), torch.cuda.graph(graph):
        doubled = (t * 2).to(torch.float64)
    with forbid_syncs():
        graph.replay()
    assert torch.equal(doubled, t.double() * 2)


@pytest.mark.parametrize("pin", [False, True])
def test_a_data_loader_with_workers_is_judged_by_its_pinning(pin):
    loader = torch.utils.data.DataLoader(torch.rand(8, 4), 2, num_workers=2, pin_memory=pin)
    with record_syncs() as syncs:
        batches = [batch.to("cuda", non_blocking=True) for batch in loader]
    assert len(batches) == 4
    assert [(sync.kind, sync.count) for sync in syncs] == ([] if pin else [("unpinned-upload", 4)])


def test_tensors_can_be_pickled(t):
    with record_syncs():
        assert torch.equal(pickle.loads(pickle.dumps(t)), t)


def test_memory_does_not_grow_with_steps(t):
    def steps(count):
        for _ in range(count):
            t[0].item()

    with record_syncs() as syncs:
        steps(100)
        tracemalloc.start()
        steps(10_000)
        grown = tracemalloc.get_traced_memory()[0]
        tracemalloc.stop()
    assert [sync.count for sync in syncs] == [10_100]
    assert grown < 40_000


def test_no_tensor_is_kept_alive():
    def step():
        local = torch.ones(1, device="cuda")
        time.sleep(0.01)
        local.item(), local.cpu()
        return weakref.ref(local)

    gc.disable()
    try:
        with record_syncs():
            assert step()() is None
    finally:
        gc.enable()
