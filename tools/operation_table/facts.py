"""What the table needs and neither a schema nor a call on the CPU can show."""

from typing import Any

from flake8_torchsync.knowledge.operations.model import Parameter


def _each(groups: dict[str, Any]) -> dict[str, Any]:
    return {name: fact for group, fact in groups.items() for name in group.split()}


_MOVE = {"result": "tensor", "memory": "either", "dtype": "same", "rank": "same"}

# Fields that replace what the generator finds.
STATED = _each(
    {
        "Tensor.cpu Tensor.cuda Tensor.xpu Tensor.ipu Tensor.mtia Tensor.pin_memory": _MOVE,
        "Tensor.share_memory_": _MOVE | {"memory": "copy"},  # it moves to new, unpinned memory
        "Tensor.apply_ Tensor.map_ Tensor.map2_": _MOVE | {"memory": "self"},
        "Tensor.to Tensor.type Tensor.type_as": {"rank": "same"},
        # The input itself if it has that dtype already.
        "Tensor.bfloat16 Tensor.byte Tensor.cdouble Tensor.cfloat Tensor.chalf Tensor.char "
        "Tensor.half Tensor.int Tensor.short": {"memory": "either"},
        "Tensor.coalesce": {"memory": "either"},
        "Tensor.item": {"result": "number"},
        "Tensor.tolist": {"result": "other"},
        # A pair once `dim` is given.
        "torch.max torch.min torch.median torch.nanmedian "
        "Tensor.max Tensor.min Tensor.median Tensor.nanmedian": {"dtype": "pair"},
        "torch.tensor torch.as_tensor torch.asarray": {"factory": True},
        "torch.from_numpy torch.frombuffer": {"memory": "view"},
        "torch.normal torch.get_rng_state": {"factory": False},
        "torch.where": {"takes_tensor": False},
        "torch.seed": {"result": "number"},
        "torch.set_flush_denormal": {"result": "bool"},
        "torch.use_deterministic_algorithms": {"result": "none"},
        # Neither a sample nor a schema reaches these.
        "torch.dsmm torch.hsmm torch.spmm torch.saddmm Tensor.module_load "
        "torch.nn.functional.grouped_mm "
        "torch.nn.functional.scaled_mm torch.nn.functional.scaled_grouped_mm": {"result": "tensor"},
    }
)

# These have an overload for a tensor, which reads it to the host all the same.
TENSOR_OVERLOADS_THAT_READ = _each(
    {
        "torch.masked_fill Tensor.masked_fill Tensor.masked_fill_": (Parameter("value", 2),),
        "torch.index_fill Tensor.index_fill Tensor.index_fill_": (Parameter("value", 3),),
        "torch.linspace torch.logspace": (Parameter("start", 0), Parameter("end", 1)),
        "torch.randint_like": (Parameter("low", 1), Parameter("high", 2)),
        "torch.narrow Tensor.narrow": (Parameter("start", 2),),
    }
)

# Methods that take sizes one by one and have no schema that says so.
SIZES_FROM = {"Tensor.new": 1, "Tensor.resize": 1}

# Methods that unrelated objects have too often to prove a tensor: loggers, plots, accelerators,
# queues, optimizers, and models with a layer of that name.
_COMMON = """
angle backward bernoulli bool coalesce cross dequantize det dist divide eig equal fix frac gather
get_device histogram indices inner inverse is_complex is_distributed is_inference is_shared
is_signed istft log lstsq lu map_ module_load multinomial multiply neg negative new norm positive
prelu qr register_hook reinforce relu scatter select set_ sign solve stft storage stride subtract
svd t tile unfold
"""
COMMON_METHODS = set(_COMMON.split())
