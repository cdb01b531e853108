"""Puts an operation's row together from its samples, its schemas and the stated facts."""

import functools
import pathlib
import re

import numpy as np
import pandas as pd
import PIL.Image
import torch

from flake8_torchsync.knowledge.operations.model import Operation

from . import catalog, facts, parameters, results
from .samples import Sample, plain_samples, samples

LOOK_ALIKES = (
    *(np.ndarray, np.float64, np.int64, pd.DataFrame, pd.Series, pd.Index),
    *(torch.nn.Module, PIL.Image.Image, pathlib.Path),
    *(list, tuple, dict, set, str, bytes, int, float),
)
SCHEMA_RESULTS = {"Tensor": "tensor", "List[Tensor]": "tensors", "bool": "bool"}
SCHEMA_RESULTS |= dict.fromkeys(("int", "float", "number"), "number")


def describe(name: str) -> Operation:
    """Everything but `wait`, which takes a GPU to find out."""
    every = samples(name)
    plain = plain_samples(name)
    operation = _measured(name, every) if every else _declared(name)
    dim = parameters.dim(name) if operation.rank == "0" else None
    operation = operation._replace(
        rank="reduce" if dim else operation.rank,
        dim=dim,
        factory=operation.result == "tensor" and _is_factory(name, plain),
        numbers=tuple(parameters.numbers(name, plain)),
        sizes_from=parameters.sizes_from(name),
        takes_tensor=parameters.takes_tensor(plain),
        tensor_only=catalog.is_method(name) and is_tensor_only(name.removeprefix("Tensor.")),
    )
    return operation._replace(**facts.STATED.get(name, {}))


def is_tensor_only(method: str) -> bool:
    return method not in facts.COMMON_METHODS and not any(hasattr(t, method) for t in LOOK_ALIKES)


def _measured(name: str, every: list[Sample]) -> Operation:
    seen = [results.observe(sample) for sample in every]
    varied = any(re.search(r"\b(x|xi|square)\b", sample.arguments) for sample in every)
    return Operation(
        name,
        results.result(seen),
        results.memory(seen),
        results.dtype(seen),
        results.rank(seen, varied),
    )


def _declared(name: str) -> Operation:
    """An operation that no sample reaches: all there is to go by is its schema."""
    unknown = functools.partial(Operation, name, dtype="unknown", rank="unknown")
    if name.startswith("torch.set_"):
        return unknown("none", "copy")
    if not catalog.overloads(name):
        return unknown("other", "copy")
    returns = catalog.overloads(name)[0]._schema.returns
    types = [str(each.real_type) for each in returns]
    if len(types) == 1:
        result = SCHEMA_RESULTS.get(types[0], "other")
    else:
        result = "none" if not types else "tensors" if set(types) == {"Tensor"} else "other"
    alias = returns[0].alias_info if returns else None
    return unknown(result, "copy" if not alias else "self" if alias.is_write else "view")


def _is_factory(name: str, plain: list[Sample]) -> bool:
    if plain:
        return not any(results.tensors_in(sample.build().args) for sample in plain)
    return any(
        not any("Tensor" in a.type for a in signature)
        and any(a.name == "device" for a in signature)
        for signature in catalog.signatures(name)
    )
