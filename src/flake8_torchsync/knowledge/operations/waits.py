"""The operations that make the host wait for the GPU, and the way out of each.

Transfers, indexing and tensors passed as numbers are not here: the analysis knows those itself.
"""

from .model import Parameter, WaitCondition

ASSERT_ASYNC = "`torch._assert_async`, whose failure comes later and cannot be recovered from"
_MASK = "keep the full shape with `torch.where(mask, a, b)`, if the code that follows allows"
_RARELY = "call it less often, or once on a whole batch"
_STATIC = "use `torch.nonzero_static` with a fixed `size=`, which pads with -1 and drops the rest"
_COUNT = "count into a tensor of fixed size with `scatter_add_`"
_SINGULAR = "which does not raise for a matrix that it cannot handle"
_FILL = "make the tensor with `torch.empty` or `empty_like`, and `copy_` the value into it"
# For a tensor that serves as a Python number, by what it serves as.
NUMBER_CURES = {
    "an index into a host tensor": "keep the index on the host, or `index_select` from a GPU copy",
    "an argument of `masked_fill`": "use `torch.where`, or a plain number",
    "an argument of `full`": _FILL,
    "an argument of `full_like`": _FILL,
}


def _use(replacement: str) -> WaitCondition:
    return WaitCondition("check", f"use `{replacement}`, {_SINGULAR}", curable=True)


def _check_if(
    name: str, position: int | None, values: tuple[object, ...], advice: str
) -> WaitCondition:
    return WaitCondition(
        "check", advice, if_equal=(Parameter(name, position), values), curable=advice is not _RARELY
    )


# A bare name stands for the function in `torch` and the method alike.
_GROUPS: dict[str, WaitCondition] = {
    "Tensor.item Tensor.tolist is_nonzero": WaitCondition("read"),
    "equal": WaitCondition(
        "read", "if their shapes are the same, keep `(a == b).all()` on the GPU"
    ),
    "allclose": WaitCondition(
        "read", "keep `torch.isclose(...).all()` on the GPU, with these arguments"
    ),
    "torch._assert": WaitCondition("read", f"use {ASSERT_ASYNC}", curable=True),
    "nonzero argwhere": WaitCondition("shape", _STATIC, selects=True),
    "torch.where": WaitCondition("shape", _MASK, max_arguments=1, selects=True),
    "masked_select": WaitCondition("shape", _MASK, selects=True),
    "unique": WaitCondition(
        "shape", f"for small integers, {_COUNT}, which also lists the absent ones"
    ),
    "unique_consecutive": WaitCondition(
        "shape", "if a mask will do, `t[1:] != t[:-1]` marks where each later run starts"
    ),
    "bincount": WaitCondition("shape", f"{_COUNT}, long enough for the largest value"),
    "repeat_interleave": WaitCondition(
        "shape",
        "pass the sum of the repeats as `output_size=`, if the host knows it",
        if_tensor=Parameter("repeats", 1),
        unless_given=Parameter("output_size"),
        curable=True,
    ),
    "torch.nn.functional.one_hot": WaitCondition(
        "shape",
        "pass `num_classes=`, which fixes the result's width",
        unless_given=Parameter("num_classes", 1),
        curable=True,
    ),
    "torch.combinations": WaitCondition(
        "shape", "for pairs, use `t[torch.triu_indices(len(t), len(t), 1, device=t.device).T]`"
    ),
    "Tensor.to_sparse Tensor.to_sparse_coo Tensor.to_sparse_csr Tensor.to_sparse_csc "
    "Tensor.to_sparse_bsr Tensor.to_sparse_bsc": WaitCondition(
        "shape", "convert once and keep the result"
    ),
    "Tensor.coalesce": WaitCondition("shape", "coalesce once and keep the result"),
    "torch.segment_reduce": WaitCondition(
        "check",
        "pass `unsafe=True`, after which wrong lengths no longer raise",
        if_tensor=Parameter("lengths"),
        unless_given=Parameter("unsafe"),
        curable=True,
    ),
    "torch.nn.init.dirac torch.nn.init.dirac_ "
    "torch.nn.init.sparse torch.nn.init.sparse_": WaitCondition(
        "check", "initialize the tensor before it moves to the GPU, which draws other numbers"
    ),
    "histc": WaitCondition(
        "check", "pass `min=` and `max=`, which fix the bins", unless_given=Parameter("max", 3)
    ),
    "torch.normal": WaitCondition(
        "check",
        "use `(mean + std * torch.randn_like(mean + std)).detach()`, which takes no generator "
        "and does not raise for a negative `std`",
        if_tensor=Parameter("std", 1),
        unless_given=Parameter("size", 2),
        curable=True,
    ),
    # One number among the bounds selects the overload that wants two.
    "clamp clamp_ clip clip_": WaitCondition(
        "check",
        "apply the lower and then the upper bound, in two calls",
        if_equal=(Parameter("min", 1), (0, 1, -1)),
        if_tensor=Parameter("max", 2),
        curable=True,
    ),
    "torch.unravel_index": WaitCondition("check", "compute the coordinates with `//` and `%`"),
    "cov corrcoef": WaitCondition("check", "center the data and use a matrix product"),
    "istft": WaitCondition("check", _RARELY),
    "torch.ctc_loss torch.nn.functional.ctc_loss": WaitCondition("check", _RARELY),
    "torch.nn.functional.gaussian_nll_loss": WaitCondition(
        "check",
        "write its formula out, without the check that `var` is not negative",
        if_tensor=Parameter("var", 2),
    ),
    "torch.nn.utils.clip_grad_norm_": _check_if(
        "error_if_nonfinite",
        3,
        (True,),
        "drop `error_if_nonfinite=True`, after which a NaN no longer raises",
    ),
    "torch.nn.utils.rnn.pack_padded_sequence": WaitCondition(
        "check",
        "sort the batch by falling length on the host and drop `enforce_sorted=False`, which "
        "reorders the results",
        if_equal=(Parameter("enforce_sorted", 3), (False,)),
    ),
    "inverse torch.linalg.inv": _use("torch.linalg.inv_ex(...)[0]"),
    "torch.linalg.cholesky": _use("torch.linalg.cholesky_ex(...)[0]"),
    "cholesky": _use("torch.linalg.cholesky_ex(a, upper=upper)[0]"),
    "torch.linalg.solve": _use("torch.linalg.solve_ex(...)[0]"),
    "torch.linalg.lu_factor": _use("torch.linalg.lu_factor_ex(...)[:2]"),
    "torch.linalg.tensorinv torch.linalg.tensorsolve": WaitCondition("check", _RARELY),
    "torch.linalg.ldl_factor torch.linalg.ldl_factor_ex torch.linalg.ldl_solve": WaitCondition(
        "check", _RARELY
    ),
    "torch.linalg.inv_ex torch.linalg.cholesky_ex torch.linalg.solve_ex "
    "torch.linalg.lu_factor_ex": _check_if(
        "check_errors",
        None,
        (True,),
        "drop `check_errors=True`, after which a bad matrix no longer raises",
    ),
    "svd pinverse matrix_exp torch.svd_lowrank torch.pca_lowrank torch.lobpcg torch.nuclear_norm "
    "torch.linalg.svd torch.linalg.svdvals torch.linalg.pinv torch.linalg.cond "
    "torch.linalg.eig torch.linalg.eigvals torch.linalg.eigh torch.linalg.eigvalsh "
    "torch.linalg.lstsq torch.linalg.matrix_rank torch.linalg.matrix_exp": WaitCondition(
        "check", _RARELY
    ),
    "matrix_power torch.linalg.matrix_power": _check_if(
        "n",
        1,
        (-1, -2, -3, -4),
        f"take the positive power of `torch.linalg.inv_ex(a)[0]`, {_SINGULAR}",
    ),
    "norm": _check_if("p", 1, ("nuc",), _RARELY),
    # With `ord=2` it waits for a matrix but not for a vector, which a call does not show.
    "torch.linalg.norm": _check_if("ord", 1, ("nuc",), _RARELY),
    "torch.linalg.matrix_norm": _check_if("ord", 1, ("nuc", 2, -2), _RARELY),
}

WAITS: dict[str, WaitCondition] = {
    name: wait
    for group, wait in _GROUPS.items()
    for word in group.split()
    for name in ((word,) if "." in word else (f"torch.{word}", f"Tensor.{word}"))
}
