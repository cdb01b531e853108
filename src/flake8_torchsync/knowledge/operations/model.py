"""The vocabulary of the operation table."""

from typing import Literal, NamedTuple

Result = Literal["tensor", "tensors", "number", "bool", "none", "other"]
# "self": in place. "either": a view or the input itself when it can be, else a copy.
Memory = Literal["copy", "view", "self", "either"]
# "same": boolean for boolean inputs, integer for integer ones. "counts": as "same", but integer
# for boolean inputs. "pair": values like the input, then integer indices.
Dtype = Literal["bool", "int", "float", "same", "counts", "pair", "unknown"]
# "same": as the inputs broadcast. "reduce": 0-dim unless `dim` is given. "0", "1", "2": fixed.
Rank = Literal["same", "reduce", "0", "1", "2", "unknown"]


class Parameter(NamedTuple):
    """Where a call passes an argument. A method's receiver has position 0."""

    name: str
    position: int | None = None  # None: by keyword only


class WaitCondition(NamedTuple):
    """When and why an operation on a GPU tensor makes the host wait.

    It waits if every condition that is set holds.
    """

    # "read": it returns a Python value. "shape": the result's size depends on the data.
    # "check": it validates or steers on the host.
    cause: Literal["read", "shape", "check"]
    advice: str = ""  # without any, it depends on what the result is used for
    unless_given: Parameter | None = None
    if_tensor: Parameter | None = None
    if_equal: tuple[Parameter, tuple[object, ...]] | None = None
    max_arguments: int | None = None
    curable: bool = False  # the advice can be followed mechanically
    selects: bool = False  # by a mask, so that it has a form which keeps the full shape


class Operation(NamedTuple):
    name: str  # "torch.add", "Tensor.add", "torch.nn.functional.relu", "torch.linalg.inv"
    result: Result
    memory: Memory
    dtype: Dtype
    rank: Rank
    # Builds a tensor from no tensor: on the host unless `device=` says otherwise.
    factory: bool = False
    # Where `dim` goes, for reductions.
    dim: Parameter | None = None
    # Parameters that want a Python number, or a list of them, and read a tensor passed there.
    numbers: tuple[Parameter, ...] = ()
    # From this position on, every positional argument is a size, as in `view(2, n, -1)`.
    sizes_from: int | None = None
    # Its first argument can only be a tensor, so passing a value there proves it one.
    takes_tensor: bool = False
    # A method that NumPy arrays and scalars, pandas objects, modules and builtins lack.
    tensor_only: bool = False
    wait: WaitCondition | None = None
