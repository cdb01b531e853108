"""What each torch operation returns and when it waits for the GPU, known without importing torch.

`table.tsv` is written by `tools/generate_operations.py`; `waits.py` is kept by hand.
"""

import functools
import os
from collections.abc import Iterable
from typing import cast

from flake8_torchsync.knowledge import guesses

from .model import Dtype, Memory, Operation, Parameter, Rank, Result
from .waits import WAITS

__all__ = ["lookup", "names"]


def lookup(name: str) -> Operation | None:
    """The operation with a name such as "torch.add", "Tensor.add" or "torch.linalg.inv"."""
    return _parse(name) if name in _rows() else None


def names() -> Iterable[str]:
    return _rows().keys()


@functools.cache
def _rows() -> dict[str, str]:
    # A file uses few operations, so rows stay text until they are asked for.
    with open(os.path.join(os.path.dirname(__file__), "table.tsv"), encoding="utf-8") as file:
        return dict(line.split("\t", 1) for line in file.read().splitlines() if line[0] != "#")


@functools.cache
def _parse(name: str) -> Operation:
    cells = ["" if cell == "-" else cell for cell in _rows()[name].split("\t")]
    result, memory, dtype, rank, flags, dim, sizes_from, numbers = cells
    return Operation(
        name,
        cast(Result, result),
        cast(Memory, memory),
        cast(Dtype, dtype),
        cast(Rank, rank),
        factory="factory" in flags,
        dim=_parameter(dim) if dim else None,
        numbers=tuple(map(_parameter, numbers.split())),
        sizes_from=int(sizes_from) if sizes_from else None,
        takes_tensor="takes_tensor" in flags,
        tensor_only="tensor_only" in flags,
        wait=WAITS.get(name),
    )


def _parameter(text: str) -> Parameter:
    name, _, position = text.partition("@")
    return Parameter(name, int(position) if position else None)


def is_told_by_name(method: str) -> bool:
    """Whether a call of it on an unknown object is likely one of the project's own methods."""
    return not (
        method[0] == "_" or method in guesses.EVERYDAY_METHODS or lookup(f"Tensor.{method}")
    )
