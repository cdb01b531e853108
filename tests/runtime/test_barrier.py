"""Which barriers wait for the GPU. Gloo does the work here; NCCL is tested in gpu/."""

from contextlib import ExitStack

import pytest
import torch
from torch import distributed
from torch.distributed import distributed_c10d as c10d

from flake8_torchsync.runtime.watching import hooks

pytestmark = pytest.mark.filterwarnings("ignore:.*(barrier|device id)")


@pytest.fixture
def waits(tmp_path):
    """The kinds that are reported, in a group of one."""
    heard = []
    distributed.init_process_group("gloo", f"file://{tmp_path}/s", rank=0, world_size=1)
    with ExitStack() as undo:
        undo.callback(distributed.destroy_process_group)
        hooks._wrap_barrier(lambda _, kind, *__: heard.append(kind), undo)
        yield heard


def test_gloo_waits_for_no_gpu(waits):
    distributed.barrier()
    assert waits == []


@pytest.mark.parametrize(
    ("backend", "device_ids", "waited"),
    [
        ("undefined", None, True),  # a bare `init_process_group()`
        ("nccl", None, True),
        ("cpu:gloo,cuda:nccl", [0], True),
        ("cpu:gloo,cuda:nccl", None, False),
        ("gloo", [0], False),
        (None, [0], False),  # a group that torch has no record of
    ],
)
def test_a_barrier_waits_if_nccl_serves_its_device(waits, monkeypatch, backend, device_ids, waited):
    group, real = distributed.group.WORLD, distributed.ProcessGroup.barrier
    on_cpu = distributed.BarrierOptions()
    on_cpu.device = torch.device("cpu")
    with monkeypatch.context() as patch:
        # What torch records and chooses where it finds a GPU.
        patch.setattr(torch._C, "_get_accelerator", lambda: torch.device("cuda"))
        config = backend and str(c10d.BackendConfig(backend))
        patch.setitem(c10d._world.pg_map, group, (backend, None))
        patch.setitem(c10d._world.pg_backend_config, group, config)
        patch.setattr(c10d, "_get_object_coll_device", lambda _: config.partition(":")[0])
        patch.setattr(distributed.ProcessGroup, "barrier", lambda self, opts: real(self, on_cpu))
        distributed.barrier(device_ids=device_ids)
    assert waits == ["synchronize"] * waited
