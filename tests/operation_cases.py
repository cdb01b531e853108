"""Calls that exercise the table's waits, shared by the CPU and the GPU tests.

They use the variables of `tools/operation_table/samples.py`.
"""

import torch
from operation_table.samples import Call, Sample, plain_samples

from flake8_torchsync.knowledge.operations import lookup

# With the plain samples, these put each condition of each wait to the test both ways.
CONDITIONS = {
    "torch.where": ["mask"],
    "torch.repeat_interleave Tensor.repeat_interleave": ["v, idx", "v, idx, output_size=6"],
    "torch.nn.functional.one_hot": ["idx", "idx, num_classes=4"],
    "torch.histc Tensor.histc": ["x, 4, 0, 8", "x, bins=4, min=0, max=8"],
    "torch.clamp Tensor.clamp torch.clamp_ Tensor.clamp_ "
    "torch.clip Tensor.clip torch.clip_ Tensor.clip_": ["x, 0, v[1]", "x, max=v[1]"],
    "torch.segment_reduce": [
        "v, 'sum', lengths=idx * 0 + 1, unsafe=True",
        "v, 'sum', offsets=idx",
    ],
    "torch.normal": ["x, y", "0.0, y"],
    "torch.nn.functional.gaussian_nll_loss": ["x, y, z"],
    "torch.nn.utils.clip_grad_norm_": ["leaf, 1.0, error_if_nonfinite=True"],
    "torch.nn.utils.rnn.pack_padded_sequence": ["m, [1, 2, 3, 4], enforce_sorted=False"],
    "torch.linalg.inv_ex torch.linalg.cholesky_ex torch.linalg.lu_factor_ex": [
        "m, check_errors=True"
    ],
    "torch.linalg.solve_ex": ["m, v, check_errors=True"],
    "torch.matrix_power Tensor.matrix_power torch.linalg.matrix_power": ["m, -1", "m, -4"],
    "torch.norm Tensor.norm torch.linalg.norm": ["m, 'nuc'", "m, 'fro'", "v, 2"],
    "torch.linalg.matrix_norm": ["m, 'nuc'", "m, 2", "m, -2", "m, 1"],
}

# An expression that waits, and the same result got by following the advice.
ADVICE = [
    ("torch.equal(x, y)", "(x == y).all()"),
    ("torch.allclose(x, y)", "torch.isclose(x, y).all()"),
    ("torch.nonzero(v)", "torch.nonzero_static(v, size=4)"),
    ("x.masked_select(x > 2).sum()", "torch.where(x > 2, x, 0).sum()"),
    ("idx.bincount()", "torch.zeros_like(idx).scatter_add_(0, idx, torch.ones_like(idx))"),
    (
        "idx.unique(return_counts=True)[1]",
        "torch.zeros_like(idx).scatter_add_(0, idx, torch.ones_like(idx))",
    ),
    ("len(v.unique_consecutive())", "(v[1:] != v[:-1]).sum() + 1"),
    ("v.repeat_interleave(idx)", "v.repeat_interleave(idx, output_size=6)"),
    ("F.one_hot(idx)", "F.one_hot(idx, num_classes=4)"),
    ("torch.combinations(v)", "v[torch.triu_indices(4, 4, 1, device=dev).T]"),
    ("v.histc(4)", "v.histc(4, min=1, max=4)"),
    ("x.clamp(1, v[2])", "x.clamp(min=1).clamp(max=v[2])"),
    ("torch.normal(x, y * 0)", "x + y * 0 * torch.randn_like(y)"),
    ("torch.stack(torch.unravel_index(idx, (2, 2)))", "torch.stack([idx // 2, idx % 2])"),
    ("x.cov()", "(x - x.mean(1, True)) @ (x - x.mean(1, True)).T / 3"),
    ("F.gaussian_nll_loss(x, m, z)", "(0.5 * (z.log() + (x - m) ** 2 / z)).mean()"),
    ("torch.linalg.inv(m)", "torch.linalg.inv_ex(m)[0]"),
    ("torch.linalg.cholesky(m)", "torch.linalg.cholesky_ex(m)[0]"),
    ("torch.linalg.solve(m, v)", "torch.linalg.solve_ex(m, v)[0]"),
    ("torch.linalg.lu_factor(m)[0]", "torch.linalg.lu_factor_ex(m)[0]"),
    ("m.matrix_power(-2)", "torch.linalg.inv_ex(m)[0].matrix_power(2)"),
]


def cases(name: str) -> list[Sample]:
    extra = [calls for group, calls in CONDITIONS.items() if name in group.split()]
    return plain_samples(name) + [Sample(name, call) for calls in extra for call in calls]


def conditions(call: Call) -> dict[str, bool]:
    """Whether the call meets each condition of its operation's wait."""
    wait = lookup(call.name).wait
    absent = object()

    def given(parameter):
        if parameter.position is not None and parameter.position < len(call.args):
            return call.args[parameter.position]
        return call.kwargs.get(parameter.name, absent)

    checks = {
        "unless_given": lambda parameter: given(parameter) is absent,
        "if_tensor": lambda parameter: torch.is_tensor(given(parameter)),
        "if_equal": lambda pair: not torch.is_tensor(given(pair[0])) and given(pair[0]) in pair[1],
        "max_arguments": lambda most: len(call.args) + len(call.kwargs) <= most,
    }
    return {
        field: check(getattr(wait, field))
        for field, check in checks.items()
        if getattr(wait, field) is not None
    }


def table_says_it_waits(call: Call) -> bool:
    return lookup(call.name).wait is not None and all(conditions(call).values())
